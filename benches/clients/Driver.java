import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.time.Duration;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Properties;
import java.util.Scanner;
import java.util.concurrent.atomic.AtomicLong;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.clients.producer.Callback;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.serialization.ByteArrayDeserializer;
import org.apache.kafka.common.serialization.ByteArraySerializer;

/** Kafka's Java client in the comparison of clients. drivers.py describes what it does. */
public final class Driver {
  private record Load(String topic, int size, int keySize, int threads) {}

  private static final AtomicLong ACKNOWLEDGED = new AtomicLong();

  /** Keeps the compiler from leaving out the look at each record. */
  private static volatile long checksum;

  private Driver() {}

  public static void main(String[] args) throws InterruptedException {
    var load =
        new Load(
            args[1],
            Integer.parseInt(args[2]),
            Integer.parseInt(args[3]),
            Integer.parseInt(args[4]));
    var config = new Properties();
    for (String setting : Arrays.copyOfRange(args, 5, args.length)) {
      String[] parts = setting.split("=", 2);
      config.put(parts[0], parts[1]);
    }
    switch (args[0]) {
      case "produce" -> produce(config, load);
      case "consume" -> consume(config, load);
      default -> throw new IllegalArgumentException("unknown verb " + args[0]);
    }
  }

  private static void produce(Properties config, Load load) throws InterruptedException {
    var bytes = new ByteArraySerializer();
    try (var producer = new KafkaProducer<>(config, bytes, bytes);
        var rounds = new Scanner(System.in)) {
      while (rounds.hasNextLong()) {
        long share = rounds.nextLong() / load.threads();
        var senders = new ArrayList<Thread>();
        for (int i = 0; i < load.threads(); i++) {
          senders.add(new Thread(() -> sendShare(producer, load, share)));
          senders.get(i).start();
        }
        for (Thread sender : senders) {
          sender.join();
        }
        producer.flush();
        System.out.println(ACKNOWLEDGED.getAndSet(0));
      }
    }
  }

  private static void sendShare(KafkaProducer<byte[], byte[]> producer, Load load, long share) {
    Callback count = (metadata, failure) -> ACKNOWLEDGED.addAndGet(failure == null ? 1 : 0);
    var key = ByteBuffer.allocate(load.keySize()).order(ByteOrder.LITTLE_ENDIAN);
    byte[] value = new byte[load.size()];
    Arrays.fill(value, (byte) 'v');
    for (long number = 0; number < share; number++) {
      byte[] keyBytes = load.keySize() == 0 ? null : key.putLong(0, number).array();
      producer.send(new ProducerRecord<>(load.topic(), keyBytes, value), count);
    }
  }

  private static void consume(Properties config, Load load) throws InterruptedException {
    var consumers = new ArrayList<KafkaConsumer<byte[], byte[]>>();
    for (int i = 0; i < load.threads(); i++) {
      var bytes = new ByteArrayDeserializer();
      var consumer = new KafkaConsumer<>(config, bytes, bytes);
      var share = new ArrayList<TopicPartition>();
      int partitions = consumer.partitionsFor(load.topic()).size();
      for (int partition = i; partition < partitions; partition += load.threads()) {
        share.add(new TopicPartition(load.topic(), partition));
      }
      consumer.assign(share);
      consumers.add(consumer);
    }
    try (var rounds = new Scanner(System.in)) {
      while (rounds.hasNextLong()) {
        long records = rounds.nextLong();
        var count = new AtomicLong();
        var readers = new ArrayList<Thread>();
        for (var consumer : consumers) {
          readers.add(new Thread(() -> readShare(consumer, count, records)));
        }
        readers.forEach(Thread::start);
        for (Thread reader : readers) {
          reader.join();
        }
        System.out.println(count.get());
      }
    }
    consumers.forEach(KafkaConsumer::close);
  }

  private static void readShare(
      KafkaConsumer<byte[], byte[]> consumer, AtomicLong count, long records) {
    consumer.assignment().forEach(partition -> consumer.seek(partition, 0));
    while (count.get() < records) {
      var polled = consumer.poll(Duration.ofMillis(10));
      long sum = 0;
      for (var record : polled) {
        sum += (record.key() == null ? 0 : record.key().length);
        sum += record.value().length + record.value()[0];
      }
      checksum = sum;
      count.addAndGet(polled.count());
    }
  }
}
