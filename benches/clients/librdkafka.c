/* librdkafka in the comparison of clients. drivers.py describes what it does. */

#include <librdkafka/rdkafka.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Delivery reports are served after this many records, which costs less than after each. */
enum { POLL_EVERY = 256 };

/* The other clients' max.poll.records. */
enum { MAX_POLL_RECORDS = 500 };

struct load {
  rd_kafka_t *client;
  rd_kafka_topic_t *topic;
  size_t size;
  size_t key_size;
  long share;
};

static atomic_long acknowledged;

static void fail(const char *why) {
  fprintf(stderr, "%s\n", why);
  exit(1);
}

static void count(rd_kafka_t *client, const rd_kafka_message_t *message, void *opaque) {
  (void)client;
  (void)opaque;
  atomic_fetch_add_explicit(&acknowledged, !message->err, memory_order_relaxed);
}

static void *send_share(void *argument) {
  const struct load *load = argument;
  char *key = load->key_size ? calloc(load->key_size, 1) : NULL;
  char *value = memset(malloc(load->size), 'v', load->size);
  for (long number = 0; number < load->share; number++) {
    if (key) {
      memcpy(key, &number, sizeof number);
    }
    while (rd_kafka_produce(load->topic, RD_KAFKA_PARTITION_UA, RD_KAFKA_MSG_F_COPY, value,
                            load->size, key, load->key_size, NULL) != 0) {
      if (rd_kafka_last_error() != RD_KAFKA_RESP_ERR__QUEUE_FULL) {
        fail(rd_kafka_err2str(rd_kafka_last_error()));
      }
      rd_kafka_poll(load->client, 5);
    }
    if (number % POLL_EVERY == 0) {
      rd_kafka_poll(load->client, 0);
    }
  }
  free(key);
  free(value);
  return NULL;
}

static void produce(rd_kafka_conf_t *config, const char *topic, struct load load, int threads) {
  char why[512];
  rd_kafka_conf_set_dr_msg_cb(config, count);
  load.client = rd_kafka_new(RD_KAFKA_PRODUCER, config, why, sizeof why);
  if (!load.client) {
    fail(why);
  }
  load.topic = rd_kafka_topic_new(load.client, topic, NULL);
  for (long records; scanf("%ld", &records) == 1;) {
    pthread_t senders[threads];
    load.share = records / threads;
    for (int i = 0; i < threads; i++) {
      if (pthread_create(&senders[i], NULL, send_share, &load) != 0) {
        fail("cannot start a thread");
      }
    }
    for (int i = 0; i < threads; i++) {
      pthread_join(senders[i], NULL);
    }
    rd_kafka_flush(load.client, -1);
    printf("%ld\n", atomic_exchange(&acknowledged, 0));
    fflush(stdout);
  }
  rd_kafka_topic_destroy(load.topic);
  rd_kafka_destroy(load.client);
}

struct reader {
  rd_kafka_t *client;
  rd_kafka_topic_partition_list_t *share;
  long records;
  size_t checksum;
};

static atomic_long consumed;

/* Takes records in batches, which costs less than rd_kafka_consumer_poll. */
static void *read_share(void *argument) {
  struct reader *reader = argument;
  rd_kafka_queue_t *queue = rd_kafka_queue_get_consumer(reader->client);
  rd_kafka_resp_err_t refusal = rd_kafka_assign(reader->client, reader->share);
  if (refusal) {
    fail(rd_kafka_err2str(refusal));
  }
  while (atomic_load(&consumed) < reader->records) {
    rd_kafka_message_t *polled[MAX_POLL_RECORDS];
    ssize_t count = rd_kafka_consume_batch_queue(queue, 10, polled, MAX_POLL_RECORDS);
    for (ssize_t i = 0; i < count; i++) {
      if (polled[i]->err) {
        fail(rd_kafka_message_errstr(polled[i]));
      }
      reader->checksum += polled[i]->key_len + polled[i]->len + *(char *)polled[i]->payload;
      rd_kafka_message_destroy(polled[i]);
    }
    atomic_fetch_add(&consumed, count);
  }
  rd_kafka_queue_destroy(queue);
  return NULL;
}

static void consume(rd_kafka_conf_t *config, const char *topic, int threads) {
  char why[512];
  struct reader readers[threads];
  /* The pause after a full queue. Older versions do not have it. */
  rd_kafka_conf_set(config, "fetch.queue.backoff.ms", "10", why, sizeof why);
  for (int i = 0; i < threads; i++) {
    rd_kafka_t *client = rd_kafka_new(RD_KAFKA_CONSUMER, rd_kafka_conf_dup(config), why, sizeof why);
    if (!client) {
      fail(why);
    }
    const struct rd_kafka_metadata *known;
    if (rd_kafka_metadata(client, 0, rd_kafka_topic_new(client, topic, NULL), &known, 30000)) {
      fail("no metadata");
    }
    readers[i] = (struct reader){.client = client, .share = rd_kafka_topic_partition_list_new(1)};
    for (int partition = i; partition < known->topics[0].partition_cnt; partition += threads) {
      rd_kafka_topic_partition_list_add(readers[i].share, topic, partition)->offset = 0;
    }
    rd_kafka_metadata_destroy(known);
  }
  for (long records; scanf("%ld", &records) == 1;) {
    pthread_t running[threads];
    for (int i = 0; i < threads; i++) {
      readers[i].records = records;
      if (pthread_create(&running[i], NULL, read_share, &readers[i]) != 0) {
        fail("cannot start a thread");
      }
    }
    for (int i = 0; i < threads; i++) {
      pthread_join(running[i], NULL);
    }
    printf("%ld\n", atomic_exchange(&consumed, 0));
    fflush(stdout);
  }
}

int main(int argc, char **argv) {
  if (argc == 2 && strcmp(argv[1], "version") == 0) {
    return puts(rd_kafka_version_str()) < 0;
  }
  if (argc < 6) {
    fail("expected VERB TOPIC SIZE KEY_SIZE THREADS KEY=VALUE...");
  }
  rd_kafka_conf_t *config = rd_kafka_conf_new();
  for (int i = 6; i < argc; i++) {
    char why[512];
    const char *key = strsep(&argv[i], "=");
    if (rd_kafka_conf_set(config, key, argv[i], why, sizeof why) != RD_KAFKA_CONF_OK) {
      fail(why);
    }
  }
  struct load load = {.size = atol(argv[3]), .key_size = atol(argv[4])};
  if (strcmp(argv[1], "produce") == 0) {
    produce(config, argv[2], load, atoi(argv[5]));
  } else if (strcmp(argv[1], "consume") == 0) {
    consume(config, argv[2], atoi(argv[5]));
  } else {
    fail("unknown verb");
  }
  return 0;
}
