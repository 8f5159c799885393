/* consume.c: the limit for anything built on librdkafka. `consume BROKERS TOPIC PARTITIONS` reads
 * the topic to its end, does nothing with the records, and prints how many there were. */
#include <librdkafka/rdkafka.h>
#include <stdio.h>
#include <stdlib.h>

enum { BATCH = 256, WAKE_AFTER_RECORDS = 4096 };

static void fail(const char *reason) {
  fprintf(stderr, "consume: %s\n", reason);
  exit(EXIT_FAILURE);
}

static rd_kafka_t *new_consumer(const char *brokers) {
  /* A short queue keeps its memory in the processor's cache, which more than doubles the rate. */
  const char *const settings[][2] = {{"bootstrap.servers", brokers},
                                     {"enable.partition.eof", "true"},
                                     {"fetch.wait.max.ms", "10"},
                                     {"fetch.max.bytes", "1048576"},
                                     {"queued.min.messages", "30000"}};
  char reason[512];
  rd_kafka_conf_t *config = rd_kafka_conf_new();
  for (size_t i = 0; i < sizeof settings / sizeof *settings; i++)
    if (rd_kafka_conf_set(config, settings[i][0], settings[i][1], reason, sizeof reason))
      fail(reason);
  rd_kafka_t *consumer = rd_kafka_new(RD_KAFKA_CONSUMER, config, reason, sizeof reason);
  if (!consumer) fail(reason);
  return consumer;
}

static long count_records(rd_kafka_t *consumer, rd_kafka_queue_t *queue, int partitions) {
  long records = 0, woken_at = 0;
  while (partitions) {
    rd_kafka_message_t *batch[BATCH];
    ssize_t count = rd_kafka_consume_batch_queue(queue, 0, batch, BATCH);
    if (count <= 0 || records - woken_at >= WAKE_AFTER_RECORDS) {
      /* A fetcher that found the queue full would sleep for a second. This wakes it. */
      rd_kafka_sasl_set_credentials(consumer, "", "");
      woken_at = records;
    }
    if (count <= 0 && (count = rd_kafka_consume_batch_queue(queue, 30000, batch, 1)) <= 0)
      fail("the broker is silent");
    for (ssize_t i = 0; i < count; i++) {
      if (!batch[i]->err) records++;
      else if (batch[i]->err == RD_KAFKA_RESP_ERR__PARTITION_EOF) partitions--;
      else fail(rd_kafka_message_errstr(batch[i]));
      rd_kafka_message_destroy(batch[i]);
    }
  }
  return records;
}

int main(int count, char **words) {
  if (count != 4) fail("usage: consume BROKERS TOPIC PARTITIONS");
  int partitions = (int)strtol(words[3], NULL, 10);
  rd_kafka_t *consumer = new_consumer(words[1]);
  rd_kafka_topic_t *topic = rd_kafka_topic_new(consumer, words[2], NULL);
  /* Starting before the leaders are known would cost half a second. */
  const struct rd_kafka_metadata *metadata;
  if (rd_kafka_metadata(consumer, 0, topic, &metadata, 30000)) fail("the broker is silent");
  rd_kafka_queue_t *queue = rd_kafka_queue_new(consumer);
  for (int partition = 0; partition < partitions; partition++)
    if (rd_kafka_consume_start_queue(topic, partition, 0, queue))
      fail(rd_kafka_err2str(rd_kafka_last_error()));
  printf("%ld\n", count_records(consumer, queue, partitions));
  return EXIT_SUCCESS;
}
