/* consumer.c: fetches the assigned partitions into one bounded queue and hands out its records. */
#include "kafka/consumer_state.h"

#include "core/hash.h"

#include <inttypes.h>
#include <search.h>
#include <stdlib.h>

enum {
  LINE_BYTES = 64,
  MESSAGE_OVERHEAD_BYTES = 400, /* what librdkafka allocates for each */
  WAKE_AFTER_BYTES = 2 << 20,
  MOST_HELD_BYTES = 8 << 20, /* of messages that wait for a good moment to be freed */
  RING_SIZE = 32768,         /* more than can be held, with a batch and a take on top */
  TAKEN_AT_ONCE = 256,
  BATCH_BYTES = 4 << 20,
  QUIET_MS = 3000, /* after this long without a message, the brokers are asked if they are there */
};

/* At most the queue's limits and one fetch from each broker are held, however many partitions. */
/* clang-format off */
#define FETCHER_SETTINGS(wait_ms, bytes, partition_bytes) {                                        \
    "fetch.wait.max.ms", wait_ms,                                                                  \
    "fetch.max.bytes", bytes,                                                                      \
    "max.partition.fetch.bytes", partition_bytes,                                                  \
    "fetch.error.backoff.ms", "100",                                                               \
    "queued.min.messages", "30000",                                                                \
    "queued.max.messages.kbytes", "16384",                                                         \
    "enable.partition.eof", "true",                                                                \
    "auto.offset.reset", "error",                                                                  \
    "enable.auto.commit", "false",                                                                 \
    "auto.commit.enable", "false",                                                                 \
    "enable.auto.offset.store", "false",                                                           \
    NULL}
/* clang-format on */

/* The broker answers a waiting fetch as soon as a record arrives, so the wait adds no latency. It
 * only delays the news that a partition has ended, and the first fetch of a new assignment. */
static const char *const following_settings[] = FETCHER_SETTINGS("100", "1048576", "1048576");
static const char *const scanning_settings[] = FETCHER_SETTINGS("1", "1048576", "1048576");

static int open_consumer(const KsKafkaConfig *config, KsInterrupt interrupt,
                         const char *const *fetcher_settings, KsConsumer **out, KsError *err) {
  static const char *const no_settings[] = {NULL};
  *out = NULL;
  KsConsumer *consumer = ks_zalloc(sizeof *consumer);
  if (!consumer) return ks_oom(err);
  consumer->config = config;
  consumer->asker = (KsClient){config, interrupt, RD_KAFKA_CONSUMER, no_settings, NULL, 0};
  consumer->fetcher = consumer->group = consumer->asker;
  consumer->fetcher.settings = fetcher_settings;
  int rc = ks_topic_matcher_open(&consumer->arena, config, &consumer->matcher, err);
  if (rc == SQLITE_OK) *out = consumer;
  else ks_consumer_close(consumer);
  return rc;
}

int ks_consumer_open(const KsKafkaConfig *config, KsInterrupt interrupt, KsConsumer **out,
                     KsError *err) {
  return open_consumer(config, interrupt, following_settings, out, err);
}

/* A broker fills a fetch from the partitions in the order asked, and after each pause librdkafka
 * asks in the same order. So only a fetch with room for all of them serves them evenly. */
void ks_consumer_keep_abreast(KsConsumer *consumer, int partition_count) {
  enum { FETCH_BYTES = 4 << 20, LEAST_SHARE_BYTES = 16 << 10, MOST_SHARE_BYTES = 1 << 20 };
  if (partition_count < 2) return;
  int share = FETCH_BYTES / partition_count;
  if (share < LEAST_SHARE_BYTES) share = LEAST_SHARE_BYTES;
  if (share > MOST_SHARE_BYTES) share = MOST_SHARE_BYTES;
  sqlite3_snprintf(sizeof consumer->share, consumer->share, "%d", share);
  const char *const settings[] = FETCHER_SETTINGS("100", "4194304", consumer->share);
  _Static_assert(sizeof settings == sizeof consumer->abreast_settings, "one place for each");
  consumer->fetcher.settings = memcpy(consumer->abreast_settings, settings, sizeof settings);
}

int ks_consumer_open_scan(const KsKafkaConfig *config, KsInterrupt interrupt, KsConsumer **out,
                          KsError *err) {
  return open_consumer(config, interrupt, scanning_settings, out, err);
}

static void close_fetcher(KsConsumer *consumer) {
  ks_consumer_unassign(consumer);
  ks_client_close(&consumer->fetcher);
}

static void keep_name(void *name) { (void)name; }

void ks_consumer_close(KsConsumer *consumer) {
  if (!consumer) return;
  close_fetcher(consumer);
  ks_consumer_finish_reports(consumer);
  ks_client_close(&consumer->asker);
  ks_client_close(&consumer->group);
  tdestroy(consumer->topics, keep_name);
  ks_arena_free(&consumer->arena);
  sqlite3_free(consumer);
}

/* The assignment. */

static size_t memory_of(const rd_kafka_message_t *message) {
  return message->key_len + message->len + MESSAGE_OVERHEAD_BYTES;
}

static void free_oldest(KsAssignment *assignment) {
  enum { AHEAD = 4 };
  if (assignment->taken - assignment->freed > AHEAD) {
    /* librdkafka's own record of a message surrounds it. */
    const char *later = (const char *)assignment->ring[(assignment->freed + AHEAD) % RING_SIZE];
    for (int line = -2; line <= 2; line++) __builtin_prefetch(later + line * LINE_BYTES, 1);
  }
  rd_kafka_message_t *message = assignment->ring[assignment->freed++ % RING_SIZE];
  assignment->held_bytes -= memory_of(message);
  rd_kafka_message_destroy(message);
}

/* Freeing while the fetcher allocates makes both wait for malloc's lock, at thrice the cost. */
void ks_consumer_tidy(KsConsumer *consumer) {
  KsAssignment *assignment = &consumer->assignment;
  while (assignment->freed != assignment->spent &&
         (assignment->held_bytes > MOST_HELD_BYTES || ks_client_is_waiting(&consumer->fetcher)))
    free_oldest(assignment);
}

void ks_consumer_drop(KsConsumer *consumer, int index) {
  KsAssigned *assigned = &consumer->assignment.partitions.items[index];
  if (assigned->handle && ks_client_handle(&consumer->fetcher)) {
    rd_kafka_consume_stop(assigned->handle, assigned->partition);
    rd_kafka_topic_destroy(assigned->handle);
  }
  assigned->handle = NULL;
}

void ks_consumer_unassign(KsConsumer *consumer) {
  KsAssignment *assignment = &consumer->assignment;
  if (assignment->queue && ks_client_handle(&consumer->fetcher)) {
    while (assignment->freed != assignment->taken) free_oldest(assignment);
    for (int i = 0; i < assignment->partitions.count; i++) ks_consumer_drop(consumer, i);
    rd_kafka_queue_destroy(assignment->queue);
  }
  ks_arena_free(&assignment->arena);
  *assignment = (KsAssignment){0};
}

/* Left alone, the fetcher would learn of a new partition only minutes later. */
static int introduce(KsConsumer *consumer, const KsPartition *partition, KsError *err) {
  KsTopic *topic;
  KS_TRY(ks_consumer_topic(consumer, partition->topic, &topic, err));
  if (topic->fetcher_generation == consumer->fetcher.generation &&
      partition->partition < topic->fetcher_partitions)
    return SQLITE_OK;
  KsCall call = {0};
  int rc = ks_client_metadata(&consumer->fetcher, topic->name, &call, err);
  if (rc == SQLITE_OK) {
    topic->fetcher_generation = consumer->fetcher.generation;
    topic->fetcher_partitions = call.metadata->topics->partition_cnt;
  }
  ks_call_free(&call);
  return rc;
}

static int compare_assigned(const void *left_item, const void *right_item) {
  const KsAssigned *left = *(KsAssigned *const *)left_item,
                   *right = *(KsAssigned *const *)right_item;
  int order = strcmp(left->topic, right->topic);
  return order ? order : left->partition - right->partition;
}

static int list_assigned(KsConsumer *consumer, const KsPartitions *partitions,
                         const int64_t *offsets, KsError *err) {
  KsAssignment *assignment = &consumer->assignment;
  for (int i = 0; i < partitions->count; i++) {
    const KsPartition *partition = &partitions->items[i];
    KsTopic *topic;
    KS_TRY(ks_consumer_topic(consumer, partition->topic, &topic, err));
    if (offsets[i] >= 0) KS_TRY(introduce(consumer, partition, err));
    KsAssigned assigned = {NULL, topic->name, partition->partition, offsets[i]};
    if (!KS_PUSH(&assignment->arena, &assignment->partitions, assigned)) return ks_oom(err);
  }
  KS_EACH (assigned, assignment->partitions)
    if (!KS_PUSH(&assignment->arena, &assignment->sorted, assigned)) return ks_oom(err);
  if (partitions->count)
    qsort(assignment->sorted.items, (size_t)partitions->count, sizeof(KsAssigned *),
          compare_assigned);
  return SQLITE_OK;
}

static int start_fetching(KsConsumer *consumer, const KsPartitions *partitions, KsError *err) {
  KsAssignment *assignment = &consumer->assignment;
  rd_kafka_t *kafka = ks_client_handle(&consumer->fetcher);
  if (!(assignment->ring =
            ks_arena_alloc(&assignment->arena, RING_SIZE * sizeof(rd_kafka_message_t *))))
    return ks_oom(err);
  assignment->queue = rd_kafka_queue_new(kafka);
  assignment->checked_ms = ks_monotonic_ms();
  for (int i = 0; i < partitions->count; i++) {
    KsAssigned *assigned = &assignment->partitions.items[i];
    if (assigned->next < 0) continue;
    int64_t high = partitions->items[i].high, from = assigned->next < high ? assigned->next : high;
    rd_kafka_topic_t *handle = rd_kafka_topic_new(kafka, assigned->topic, NULL);
    if (handle &&
        !rd_kafka_consume_start_queue(handle, assigned->partition, from, assignment->queue)) {
      assigned->handle = handle;
      continue;
    }
    const char *reason = rd_kafka_err2str(rd_kafka_last_error());
    if (handle) rd_kafka_topic_destroy(handle);
    return ks_fail(err, "cannot read topic '%s' partition %d: %s", assigned->topic,
                   assigned->partition, reason);
  }
  return SQLITE_OK;
}

int ks_consumer_assign(KsConsumer *consumer, const KsPartitions *partitions, const int64_t *offsets,
                       KsError *err) {
  ks_consumer_unassign(consumer);
  int rc = ks_client_connect(&consumer->fetcher, err);
  if (rc == SQLITE_OK) rc = list_assigned(consumer, partitions, offsets, err);
  if (rc == SQLITE_OK) rc = start_fetching(consumer, partitions, err);
  if (rc != SQLITE_OK) ks_consumer_unassign(consumer);
  return rc;
}

/* Polling. */

/* A broker's thread that finds the queue full sleeps for a second, and before librdkafka 2.2 no
 * setting shortens that. Setting the credentials, to what they are, wakes all such threads. */
static void wake_fetcher(KsConsumer *consumer, rd_kafka_t *kafka) {
  const KsOptions *properties = &consumer->config->properties;
  rd_kafka_error_t *error =
      rd_kafka_sasl_set_credentials(kafka, ks_option_text(properties, "sasl.username", ""),
                                    ks_option_text(properties, "sasl.password", ""));
  if (error) rd_kafka_error_destroy(error);
  consumer->assignment.unwoken_bytes = 0;
}

/* Whether the brokers hold records that we have not had. */
static int ask_if_behind(KsConsumer *consumer, bool *behind, KsError *err) {
  const KsAssignment *assignment = &consumer->assignment;
  KsCall call = {.attempt = ks_attempt_list_offsets, .purpose = "find the ends of the partitions"};
  call.partitions = rd_kafka_topic_partition_list_new(assignment->partitions.count);
  KS_EACH (assigned, assignment->partitions)
    if (assigned->handle)
      rd_kafka_topic_partition_list_add(call.partitions, assigned->topic, assigned->partition)
          ->offset = RD_KAFKA_OFFSET_END;
  int rc = call.partitions->cnt ? ks_client_call(&consumer->asker, &call, err) : SQLITE_OK;
  int answer = 0;
  KS_EACH (assigned, assignment->partitions)
    if (rc == SQLITE_OK && assigned->handle)
      *behind |= call.partitions->elems[answer++].offset > assigned->next;
  ks_call_free(&call);
  return rc;
}

/* To the fetcher, a quiet topic and a dead broker look alike. */
static int check_silence(KsConsumer *consumer, KsError *err) {
  KsAssignment *assignment = &consumer->assignment;
  ks_client_poll(&consumer->fetcher, 0);
  int64_t now = ks_monotonic_ms();
  if (assignment->heard) assignment->checked_ms = now, assignment->behind_ms = 0;
  assignment->heard = false;
  if (now - assignment->checked_ms < QUIET_MS) return SQLITE_OK;

  bool behind = false;
  KS_TRY(ask_if_behind(consumer, &behind, err));
  if (!behind) assignment->behind_ms = 0;
  else if (!assignment->behind_ms) assignment->behind_ms = now;
  else if (now - assignment->behind_ms >= KS_SERVER_TIMEOUT_MS - QUIET_MS)
    return ks_client_silent(&consumer->fetcher, err);
  assignment->checked_ms = ks_monotonic_ms();
  return SQLITE_OK;
}

static bool take(KsAssignment *assignment, int wait_ms) {
  size_t at = assignment->taken % RING_SIZE, room = RING_SIZE - at;
  /* With a timeout, the call would wait until it has them all. */
  size_t most = wait_ms ? 1 : room < TAKEN_AT_ONCE ? room : TAKEN_AT_ONCE;
  ssize_t count =
      rd_kafka_consume_batch_queue(assignment->queue, wait_ms, assignment->ring + at, most);
  if (count <= 0) return false;
  assignment->taken += (size_t)count;
  return assignment->heard = true;
}

/* All that was polled before is spent. */
static int begin_poll(KsConsumer *consumer, int wait_ms, KsError *err) {
  KsAssignment *assignment = &consumer->assignment;
  if (!assignment->queue) return ks_sleep(wait_ms, consumer->fetcher.interrupt, err);
  rd_kafka_t *kafka = ks_client_handle(&consumer->fetcher);
  if (!kafka)
    return ks_outage(err, "the connection to Kafka stayed with the parent of this process");
  assignment->spent = assignment->polled;
  if (assignment->unwoken_bytes >= WAKE_AFTER_BYTES) wake_fetcher(consumer, kafka);
  ks_consumer_tidy(consumer);
  if (assignment->polled != assignment->taken || take(assignment, 0)) return SQLITE_OK;
  if (assignment->unwoken_bytes) wake_fetcher(consumer, kafka);
  return wait_ms && take(assignment, wait_ms) ? SQLITE_OK : check_silence(consumer, err);
}

/* NULL for a partition that is no longer read. */
static KsAssigned *assigned_for(KsAssignment *assignment, const rd_kafka_message_t *message) {
  KsAssigned *latest = assignment->latest;
  if (!message->rkt) return NULL;
  if (latest && latest->handle == message->rkt && latest->partition == message->partition)
    return latest;
  KsAssigned wanted = {.topic = rd_kafka_topic_name(message->rkt), .partition = message->partition};
  KsAssigned *key = &wanted;
  KsAssigned **found = bsearch(&key, assignment->sorted.items, (size_t)assignment->sorted.count,
                               sizeof(KsAssigned *), compare_assigned);
  return assignment->latest = found && (*found)->handle ? *found : NULL;
}

static int fetch_failed(const KsAssigned *assigned, const rd_kafka_message_t *message,
                        KsError *err) {
  rd_kafka_resp_err_t code = message->err;
  if (code == RD_KAFKA_RESP_ERR__AUTO_OFFSET_RESET || code == RD_KAFKA_RESP_ERR_OFFSET_OUT_OF_RANGE)
    return ks_fail(err,
                   "topic '%s' partition %d no longer holds offset %" PRId64
                   ": its records expired before they were read, or the topic was recreated",
                   assigned->topic, assigned->partition, assigned->next);
  return ks_fail_code(err, ks_kafka_passing(code) ? KS_OUTAGE : SQLITE_ERROR,
                      "cannot read topic '%s' partition %d at offset %" PRId64 ": %s",
                      assigned->topic, assigned->partition, assigned->next,
                      rd_kafka_message_errstr(message));
}

static int poll_taken(KsAssignment *assignment, KsPolled *out, KsError *err) {
  out->kind = KS_POLL_NOTHING;
  while (assignment->polled != assignment->taken) {
    const rd_kafka_message_t *message = assignment->ring[assignment->polled++ % RING_SIZE];
    assignment->held_bytes += memory_of(message);
    assignment->unwoken_bytes += memory_of(message);
    KsAssigned *assigned = assigned_for(assignment, message);
    if (!assigned) continue;
    out->index = (int)(assigned - assignment->partitions.items);
    if (message->err == RD_KAFKA_RESP_ERR__PARTITION_EOF) {
      if (assigned->next < message->offset) assigned->next = message->offset;
      out->kind = KS_POLL_END;
      out->record = (KsRecord){
          .topic = assigned->topic, .partition = assigned->partition, .offset = assigned->next};
      break;
    }
    if (message->err) return fetch_failed(assigned, message, err);
    if (message->offset < assigned->next) continue;
    assigned->next = message->offset + 1;
    out->kind = KS_POLL_RECORD;
    out->record = (KsRecord){.topic = assigned->topic,
                             .partition = assigned->partition,
                             .offset = message->offset,
                             .key = {message->key, message->key_len},
                             .value = {message->payload, message->len},
                             .message = message};
    break;
  }
  return SQLITE_OK;
}

int ks_consumer_poll(KsConsumer *consumer, int wait_ms, KsPolled *out, KsError *err) {
  KsAssignment *assignment = &consumer->assignment;
  out->kind = KS_POLL_NOTHING;
  if (assignment->polled == assignment->taken) KS_TRY(begin_poll(consumer, wait_ms, err));
  return poll_taken(assignment, out, err);
}

int ks_consumer_poll_batch(KsConsumer *consumer, int wait_ms, KsBatch *out, KsError *err) {
  KsAssignment *assignment = &consumer->assignment;
  out->count = 0;
  KS_TRY(begin_poll(consumer, wait_ms, err));
  if (assignment->polled == assignment->taken) return SQLITE_OK;
  size_t enough = assignment->held_bytes + BATCH_BYTES;
  while (out->count < KS_BATCH_RECORDS && assignment->held_bytes < enough &&
         (assignment->polled != assignment->taken || take(assignment, 0))) {
    KS_TRY(poll_taken(assignment, &out->items[out->count], err));
    if (out->items[out->count].kind == KS_POLL_NOTHING) break;
    out->count++;
  }
  return SQLITE_OK;
}

int64_t ks_consumer_fetched_end(const KsConsumer *consumer, int index) {
  rd_kafka_t *handle = ks_client_handle(&consumer->fetcher);
  if (!handle || index >= consumer->assignment.partitions.count) return KS_UNBOUNDED;
  const KsAssigned *assigned = &consumer->assignment.partitions.items[index];
  int64_t low, high = -1;
  if (assigned->handle)
    rd_kafka_get_watermark_offsets(handle, assigned->topic, assigned->partition, &low, &high);
  return high < 0 ? KS_UNBOUNDED : high;
}

int64_t ks_record_timestamp(const KsRecord *record) {
  return record->message ? rd_kafka_message_timestamp(record->message, NULL) : -1;
}

/* Bookmarks. The fingerprint is stored, so it is part of the file format. */

static uint64_t fingerprint(const KsRecord *record) {
  uint64_t hash = XXH3_64bits(record->value.bytes, record->value.size);
  if (record->key.size) hash += 3 * XXH3_64bits(record->key.bytes, record->key.size);
  return hash ^ (uint64_t)ks_record_timestamp(record);
}

void ks_bookmark_mark(KsBookmark *bookmark, const KsRecord *last) {
  bookmark->last = last->offset;
  bookmark->fingerprint = fingerprint(last);
}

static int recreated(const KsPartition *partition, int64_t offset, const char *evidence,
                     KsError *err) {
  return ks_fail(err,
                 "topic '%s' was recreated or truncated: offset %" PRId64
                 " of partition %d has been read, and now %s",
                 partition->topic, offset, partition->partition, evidence);
}

/* A record that has expired or was compacted away proves nothing either way. */
static int reread(KsConsumer *consumer, const KsPartitions *partitions, const KsBookmark *bookmarks,
                  int64_t *offsets, KsError *err) {
  int left = 0;
  for (int i = 0; i < partitions->count; i++) {
    const KsPartition *partition = &partitions->items[i];
    int64_t last = bookmarks[i].last;
    if (last >= partition->high) return recreated(partition, last, "it ends before that", err);
    offsets[i] = last >= partition->low ? last : -1;
    left += offsets[i] >= 0;
  }
  if (left) KS_TRY(ks_consumer_assign(consumer, partitions, offsets, err));
  while (left) {
    KsPolled polled;
    KS_TRY(ks_interrupt_check(consumer->fetcher.interrupt, err));
    KS_TRY(ks_consumer_poll(consumer, KS_WAIT_SLICE_MS, &polled, err));
    if (polled.kind == KS_POLL_NOTHING) continue;
    const KsBookmark *bookmark = &bookmarks[polled.index];
    if (polled.kind == KS_POLL_RECORD && polled.record.offset == bookmark->last &&
        fingerprint(&polled.record) != bookmark->fingerprint)
      return recreated(&partitions->items[polled.index], bookmark->last,
                       "another record stands there", err);
    ks_consumer_drop(consumer, polled.index);
    left--;
  }
  return SQLITE_OK;
}

int ks_consumer_verify(KsConsumer *consumer, const KsPartitions *partitions,
                       const KsBookmark *bookmarks, KsError *err) {
  int64_t *offsets = ks_zalloc(sizeof *offsets * (size_t)partitions->count);
  if (!offsets) return ks_oom(err);
  /* On a fetcher of its own: the last may remember a deleted topic, and the next should not wait
   * behind this one's fetch. */
  close_fetcher(consumer);
  int rc = reread(consumer, partitions, bookmarks, offsets, err);
  close_fetcher(consumer);
  sqlite3_free(offsets);
  return rc;
}
