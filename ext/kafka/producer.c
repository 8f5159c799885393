/* producer.c: sends batches and waits until each message is acknowledged.
 *
 * For exactly-once, a batch's transaction also commits its number and digest, as the offset of a
 * consumer group that bears the transactional id. Any failure closes the clients, and the next
 * ones begin by settling whatever transaction was left open. */
#include "kafka/producer.h"

#include "core/hash.h"
#include "kafka/batch.h"
#include "kafka/client.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum { MOST_UNACKNOWLEDGED = 50000, DIGEST_CHARACTERS = 16 };

typedef struct Destination {
  const char *topic;
  int partitions;
} Destination;

struct KsProducer {
  const KsKafkaConfig *config;
  KsClient sender, marks; /* the second reads committed batch numbers */
  const char *sender_settings[15], *marks_settings[5];
  char max_message_bytes[24];
  uint64_t random; /* names its transactions when no stream does */

  KsArena arena; /* what follows lasts until the clients close */
  const char *transaction_id;
  KS_LIST(Destination) destinations;
  int64_t last_number; /* committed under that id; 0 for none */
  uint64_t last_digest;

  int64_t unacknowledged;
  int64_t heard_ms;
};

static void disconnect(KsProducer *producer) {
  rd_kafka_t *kafka = ks_client_handle(&producer->sender);
  if (kafka)
    rd_kafka_purge(kafka, RD_KAFKA_PURGE_F_QUEUE | RD_KAFKA_PURGE_F_INFLIGHT |
                              RD_KAFKA_PURGE_F_NON_BLOCKING);
  ks_client_close(&producer->sender);
  ks_client_close(&producer->marks);
  ks_arena_free(&producer->arena);
  producer->transaction_id = NULL;
  memset(&producer->destinations, 0, sizeof producer->destinations);
  producer->last_number = producer->unacknowledged = 0;
}

int ks_producer_open(const KsKafkaConfig *config, KsInterrupt interrupt, KsProducer **out,
                     KsError *err) {
  KsProducer *producer = *out = ks_zalloc(sizeof *producer);
  if (!producer) return ks_oom(err);
  producer->config = config;
  sqlite3_randomness(sizeof producer->random, &producer->random);
  producer->sender =
      (KsClient){config, interrupt, RD_KAFKA_PRODUCER, producer->sender_settings, NULL, 0};
  producer->marks =
      (KsClient){config, interrupt, RD_KAFKA_CONSUMER, producer->marks_settings, NULL, 0};
  snprintf(producer->max_message_bytes, sizeof producer->max_message_bytes, "%" PRId64,
           config->max_message_bytes);
  return SQLITE_OK;
}

void ks_producer_close(KsProducer *producer) {
  if (!producer) return;
  disconnect(producer);
  sqlite3_free(producer);
}

/* As in Flink, a script's sink lets the broker create its topic. */
static bool creates_topics(const KsProducer *producer) {
  return producer->config->table->dialect == KS_FLINK;
}

static int connect_sender(KsProducer *producer, KsError *err) {
  const char *id = producer->transaction_id;
  /* clang-format off */
  const char *sender[] = {
      "partitioner", "murmur2_random",
      "enable.idempotence", "true",
      "linger.ms", "1",
      "message.max.bytes", producer->max_message_bytes,
      "allow.auto.create.topics", creates_topics(producer) ? "true" : "false",
      id ? "transactional.id" : NULL, id,
      NULL};
  const char *marks[] = {"group.id", id, "enable.auto.commit", "false", NULL};
  /* clang-format on */
  memcpy(producer->sender_settings, sender, sizeof sender);
  memcpy(producer->marks_settings, marks, sizeof marks);
  return ks_client_connect(&producer->sender, err);
}

static int count_partitions(KsProducer *producer, Destination *destination, KsError *err) {
  KsCall call = {.awaits_topic = creates_topics(producer)};
  int rc = ks_client_metadata(&producer->sender, destination->topic, &call, err);
  if (rc == SQLITE_OK) destination->partitions = call.metadata->topics->partition_cnt;
  ks_call_free(&call);
  return rc;
}

/* An empty `topic` is the table's first. */
static int find_destination(KsProducer *producer, KsSlice topic, Destination **out, KsError *err) {
  if (!topic.size && !producer->config->topics.count)
    return ks_fail(err,
                   "a message that waits to be sent names no topic, and the table has several");
  if (!topic.size) topic = ks_slice(producer->config->topics.items[0]);
  KS_EACH (known, producer->destinations) {
    *out = known;
    if (ks_slice_equals(topic, ks_slice(known->topic))) return SQLITE_OK;
  }
  Destination added = {ks_arena_text(&producer->arena, topic.bytes, topic.size), 0};
  if (!added.topic || !KS_PUSH(&producer->arena, &producer->destinations, added))
    return ks_oom(err);
  *out = &producer->destinations.items[producer->destinations.count - 1];
  return count_partitions(producer, *out, err);
}

/* Sending. */

typedef struct Outgoing {
  KsSlice topic, key, value;
  int64_t partition, timestamp; /* -1 for none */
  uint64_t header_count;
  KsReader headers;
} Outgoing;

static int read_outgoing(KsReader *reader, Outgoing *out, KsError *err) {
  out->topic = ks_read_sized(reader);
  out->partition = (int64_t)(ks_read_varint(reader) - 1);
  out->timestamp = (int64_t)(ks_read_varint(reader) - 1);
  out->key = ks_read_nullable(reader);
  out->value = ks_read_nullable(reader);
  out->header_count = ks_read_varint(reader);
  out->headers = *reader;
  for (uint64_t i = 0; i < out->header_count && !reader->failed; i++)
    ks_read_sized(reader), ks_read_nullable(reader);
  return ks_reader_check(reader, err);
}

/* Finds a missing topic or partition before anything has been sent. */
static int check_destinations(KsProducer *producer, KsSlice batch, KsError *err) {
  for (KsReader reader = ks_reader(batch); reader.next != reader.end;) {
    Outgoing message;
    Destination *destination;
    KS_TRY(read_outgoing(&reader, &message, err));
    KS_TRY(find_destination(producer, message.topic, &destination, err));
    if (message.partition < destination->partitions) continue;
    KS_TRY(count_partitions(producer, destination, err));
    if (message.partition >= destination->partitions)
      return ks_fail(err, "topic '%s' has no partition %" PRId64 "; its last is %d",
                     destination->topic, message.partition, destination->partitions - 1);
  }
  return SQLITE_OK;
}

static int not_delivered(const char *topic, rd_kafka_resp_err_t code, KsError *err) {
  /* A new client cures the last three. */
  bool passing = ks_kafka_passing(code) || code == RD_KAFKA_RESP_ERR__FATAL ||
                 code == RD_KAFKA_RESP_ERR__PURGE_QUEUE || code == RD_KAFKA_RESP_ERR__STATE;
  return ks_fail_code(err, passing ? KS_OUTAGE : SQLITE_ERROR, "cannot write to topic '%s': %s",
                      topic, rd_kafka_err2str(code));
}

static int await_report(KsProducer *producer, KsError *err) {
  KS_TRY(ks_interrupt_check(producer->sender.interrupt, err));
  rd_kafka_event_t *event = ks_client_poll(&producer->sender, KS_WAIT_SLICE_MS);
  if (!event) {
    bool silent = ks_monotonic_ms() - producer->heard_ms >= KS_SERVER_TIMEOUT_MS;
    return silent ? ks_client_silent(&producer->sender, err) : SQLITE_OK;
  }
  int rc = SQLITE_OK;
  for (const rd_kafka_message_t *report; (report = rd_kafka_event_message_next(event));) {
    producer->unacknowledged--;
    if (report->err && rc == SQLITE_OK)
      rc = not_delivered(rd_kafka_topic_name(report->rkt), report->err, err);
  }
  rd_kafka_event_destroy(event);
  producer->heard_ms = ks_monotonic_ms();
  return rc;
}

static rd_kafka_resp_err_t enqueue(rd_kafka_t *kafka, const char *topic, const Outgoing *message) {
  rd_kafka_headers_t *headers = message->header_count ? rd_kafka_headers_new(8) : NULL;
  KsReader reader = message->headers;
  for (uint64_t i = 0; i < message->header_count; i++) {
    KsSlice name = ks_read_sized(&reader), value = ks_read_nullable(&reader);
    rd_kafka_header_add(headers, name.bytes, (ssize_t)name.size, value.bytes, (ssize_t)value.size);
  }
  rd_kafka_resp_err_t code = rd_kafka_producev(
      kafka, RD_KAFKA_V_TOPIC(topic), RD_KAFKA_V_PARTITION((int32_t)message->partition),
      RD_KAFKA_V_TIMESTAMP(message->timestamp < 0 ? 0 : message->timestamp),
      RD_KAFKA_V_KEY(message->key.bytes, message->key.size),
      RD_KAFKA_V_VALUE((void *)message->value.bytes, message->value.size),
      RD_KAFKA_V_MSGFLAGS(RD_KAFKA_MSG_F_COPY), RD_KAFKA_V_HEADERS(headers), RD_KAFKA_V_END);
  if (code && headers) rd_kafka_headers_destroy(headers);
  return code;
}

static int produce(KsProducer *producer, KsSlice batch, KsError *err) {
  rd_kafka_t *kafka = ks_client_handle(&producer->sender);
  producer->heard_ms = ks_monotonic_ms();
  for (KsReader reader = ks_reader(batch); reader.next != reader.end;) {
    Outgoing message;
    Destination *destination;
    KS_TRY(read_outgoing(&reader, &message, err));
    KS_TRY(find_destination(producer, message.topic, &destination, err));
    rd_kafka_resp_err_t code;
    while ((code = enqueue(kafka, destination->topic, &message)) == RD_KAFKA_RESP_ERR__QUEUE_FULL)
      KS_TRY(await_report(producer, err));
    if (code) return not_delivered(destination->topic, code, err);
    for (producer->unacknowledged++; producer->unacknowledged >= MOST_UNACKNOWLEDGED;)
      KS_TRY(await_report(producer, err));
  }
  while (producer->unacknowledged) KS_TRY(await_report(producer, err));
  return SQLITE_OK;
}

/* Transactions. */

static rd_kafka_resp_err_t code_of(rd_kafka_error_t *error) {
  if (!error) return RD_KAFKA_RESP_ERR_NO_ERROR;
  rd_kafka_resp_err_t code = rd_kafka_error_code(error);
  rd_kafka_error_destroy(error);
  return code;
}

static rd_kafka_resp_err_t attempt_init(rd_kafka_t *kafka, KsCall *call, int timeout_ms) {
  (void)call;
  return code_of(rd_kafka_init_transactions(kafka, timeout_ms));
}

static rd_kafka_resp_err_t attempt_commit(rd_kafka_t *kafka, KsCall *call, int timeout_ms) {
  rd_kafka_error_t *error = NULL;
  if (call->partitions)
    error =
        rd_kafka_send_offsets_to_transaction(kafka, call->partitions, call->group, timeout_ms / 2);
  return code_of(error ? error : rd_kafka_commit_transaction(kafka, timeout_ms / 2));
}

/* Batch numbers are kept against the first partition of the table's first topic. */
static rd_kafka_topic_partition_t *add_mark(const KsProducer *producer, KsCall *call) {
  call->partitions = rd_kafka_topic_partition_list_new(1);
  return rd_kafka_topic_partition_list_add(call->partitions, producer->config->topics.items[0], 0);
}

static int read_mark(KsProducer *producer, KsError *err) {
  KsCall call = {.attempt = ks_attempt_committed, .purpose = "read the last batch's number"};
  add_mark(producer, &call);
  int rc = ks_client_call(&producer->marks, &call, err);
  if (rc == SQLITE_OK && call.partitions->elems->metadata_size == DIGEST_CHARACTERS) {
    char digest[DIGEST_CHARACTERS + 1] = "";
    memcpy(digest, call.partitions->elems->metadata, DIGEST_CHARACTERS);
    producer->last_number = call.partitions->elems->offset;
    producer->last_digest = strtoull(digest, NULL, 16);
  }
  ks_call_free(&call);
  ks_client_close(&producer->marks);
  return rc;
}

/* Without a `stream_id`, transactions have a random id and no numbers. */
static int connect_transactional(KsProducer *producer, const char *stream_id, KsError *err) {
  const char *prefix = producer->config->transaction_prefix;
  uint64_t random = producer->random + (uint64_t)getpid();
  producer->transaction_id = stream_id
                                 ? ks_arena_printf(&producer->arena, "%s-%s", prefix, stream_id)
                                 : ks_arena_printf(&producer->arena, "%s-%" PRIx64, prefix, random);
  if (!producer->transaction_id) return ks_oom(err);
  KS_TRY(connect_sender(producer, err));
  Destination *first;
  KS_TRY(find_destination(producer, ks_slice(""), &first, err));
  KsCall call = {.attempt = attempt_init, .purpose = "start transactions", .once = true};
  KS_TRY(ks_client_call(&producer->sender, &call, err));
  return stream_id ? read_mark(producer, err) : SQLITE_OK;
}

static int commit(KsProducer *producer, int64_t number, uint64_t digest, KsError *err) {
  KsCall call = {.attempt = attempt_commit, .purpose = "commit a transaction", .once = true};
  if (number) {
    rd_kafka_topic_partition_t *mark = add_mark(producer, &call);
    call.group = rd_kafka_consumer_group_metadata_new(producer->transaction_id);
    mark->offset = number;
    mark->metadata = rd_kafka_mem_malloc(NULL, DIGEST_CHARACTERS + 1);
    mark->metadata_size = (size_t)sprintf(mark->metadata, "%016" PRIx64, digest);
  }
  int rc = ks_client_call(&producer->sender, &call, err);
  ks_call_free(&call);
  if (rc == SQLITE_OK) producer->last_number = number, producer->last_digest = digest;
  return rc;
}

/* Readers wait for an open transaction, and starting again under the same id aborts it. */
static void abort_transaction(KsProducer *producer, const char *stream_id) {
  KsError ignored;
  disconnect(producer);
  connect_transactional(producer, stream_id, &ignored);
}

static int transact(KsProducer *producer, const char *stream_id, int64_t number, KsSlice batch,
                    KsError *err) {
  uint64_t digest = XXH3_64bits(batch.bytes, batch.size);
  if (number && number == producer->last_number && digest == producer->last_digest)
    return SQLITE_OK;
  if (number && number <= producer->last_number)
    return ks_fail(err,
                   "Kafka is ahead of this file, as after restoring a backup or running a copy: it "
                   "has had batch %" PRId64 " and this is a new batch %" PRId64
                   ". To go on and repeat those rows, delete consumer group '%s'",
                   producer->last_number, number, producer->transaction_id);
  rd_kafka_resp_err_t code =
      code_of(rd_kafka_begin_transaction(ks_client_handle(&producer->sender)));
  if (code) return not_delivered(producer->config->topics.items[0], code, err);
  int rc = produce(producer, batch, err);
  if (rc == SQLITE_ERROR) abort_transaction(producer, stream_id);
  return rc == SQLITE_OK ? commit(producer, number, digest, err) : rc;
}

static int deliver(KsProducer *producer, const char *stream_id, int64_t number, KsSlice batch,
                   KsError *err) {
  bool transactional = producer->config->transaction_prefix;
  if (!ks_client_handle(&producer->sender)) {
    disconnect(producer);
    KS_TRY(transactional ? connect_transactional(producer, stream_id, err)
                         : connect_sender(producer, err));
  }
  KS_TRY(check_destinations(producer, batch, err));
  return transactional ? transact(producer, stream_id, number, batch, err)
                       : produce(producer, batch, err);
}

int ks_producer_deliver(KsProducer *producer, const char *stream_id, int64_t number, KsSlice batch,
                        KsError *err) {
  int rc = batch.size ? deliver(producer, stream_id, number, batch, err) : SQLITE_OK;
  if (rc != SQLITE_OK) disconnect(producer);
  return rc;
}

int ks_producer_send(KsProducer *producer, KsSlice batch, KsError *err) {
  return ks_producer_deliver(producer, NULL, 0, batch, err);
}
