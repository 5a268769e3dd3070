import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.nio.charset.StandardCharsets;
import java.time.Duration;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.HexFormat;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.StringJoiner;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.Future;
import java.util.function.Function;
import org.apache.kafka.clients.admin.Admin;
import org.apache.kafka.clients.admin.NewTopic;
import org.apache.kafka.clients.consumer.ConsumerRecord;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.clients.consumer.OffsetAndTimestamp;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.clients.producer.RecordMetadata;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.header.Header;
import org.apache.kafka.common.protocol.Errors;
import org.apache.kafka.common.serialization.ByteArrayDeserializer;
import org.apache.kafka.common.serialization.ByteArraySerializer;

/** The client program for Apache Kafka's Java client. docs/testing.md has its contract. */
public final class Client {
    private final String address;
    private final Iterable<String[]> lines;

    private Client(String address) {
        this.address = address;
        var input = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
        this.lines = input.lines().map(line -> line.split(" "))::iterator;
    }

    public static void main(String[] args) throws ExecutionException, InterruptedException {
        var client = new Client(args[1]);
        switch (args[0]) {
            case "produce" -> client.produce();
            case "consume" -> client.consume();
            case "offsets" -> client.offsets();
            case "create" -> client.create();
            case "delete" -> client.delete();
            case "member" -> client.member();
            default -> throw new IllegalArgumentException("unknown command " + args[0]);
        }
    }

    private void produce() throws ExecutionException, InterruptedException {
        Map<String, KafkaProducer<byte[], byte[]>> producers = new HashMap<>();
        List<Future<RecordMetadata>> results = new ArrayList<>();
        for (String[] line : lines) {
            var record = new ProducerRecord<>(
                    line[1], Integer.valueOf(line[2]), Long.valueOf(line[4]),
                    bytes(line[5]), bytes(line[6]));
            for (int i = 7; i < line.length; i += 2) {
                record.headers().add(line[i], bytes(line[i + 1]));
            }
            results.add(producers.computeIfAbsent(line[0], this::producer).send(record));
        }
        producers.values().forEach(KafkaProducer::close);
        for (var result : results) {
            System.out.println(result.get().offset());
        }
    }

    private void consume() {
        List<TopicPartition> partitions = new ArrayList<>();
        long left = 0;
        for (String[] line : lines) {
            partitions.add(partition(line));
            left += Long.parseLong(line[2]);
        }
        try (var consumer = consumer()) {
            consumer.assign(partitions);
            consumer.seekToBeginning(partitions);
            while (left > 0) {
                for (var record : consumer.poll(Duration.ofSeconds(1))) {
                    System.out.println(line(record));
                    left--;
                }
            }
        }
    }

    private void offsets() {
        try (var consumer = consumer()) {
            for (String[] line : lines) {
                var query = Map.of(partition(line), Long.valueOf(line[2]));
                OffsetAndTimestamp found = consumer.offsetsForTimes(query).get(partition(line));
                System.out.println(found == null ? -1 : found.offset());
            }
        }
    }

    private void create() throws InterruptedException {
        try (var admin = admin()) {
            printErrorCodes(line -> {
                var partitions = Optional.of(Integer.valueOf(line[1]));
                var topic = new NewTopic(line[0], partitions, Optional.empty());
                return admin.createTopics(List.of(topic)).all();
            });
        }
    }

    private void delete() throws InterruptedException {
        try (var admin = admin()) {
            printErrorCodes(line -> admin.deleteTopics(List.of(line[0])).all());
        }
    }

    private void member() {
        var input = lines.iterator();
        Member.run(address, input.next(), CompletableFuture.supplyAsync(input::hasNext));
    }

    private void printErrorCodes(Function<String[], Future<Void>> call)
            throws InterruptedException {
        for (String[] line : lines) {
            try {
                call.apply(line).get();
                System.out.println(0);
            } catch (ExecutionException error) {
                System.out.println(Errors.forException(error.getCause()).code());
            }
        }
    }

    private KafkaProducer<byte[], byte[]> producer(String codec) {
        return new KafkaProducer<>(
                Map.of("bootstrap.servers", address, "compression.type", codec),
                new ByteArraySerializer(), new ByteArraySerializer());
    }

    private KafkaConsumer<byte[], byte[]> consumer() {
        return new KafkaConsumer<>(
                Map.of("bootstrap.servers", address, "auto.offset.reset", "none"),
                new ByteArrayDeserializer(), new ByteArrayDeserializer());
    }

    private Admin admin() {
        return Admin.create(Map.of("bootstrap.servers", address));
    }

    private static TopicPartition partition(String[] line) {
        return new TopicPartition(line[0], Integer.parseInt(line[1]));
    }

    static String line(ConsumerRecord<byte[], byte[]> record) {
        var line = new StringJoiner(" ")
                .add(record.topic())
                .add(Integer.toString(record.partition()))
                .add(Long.toString(record.offset()))
                .add(Long.toString(record.timestamp()))
                .add(field(record.key()))
                .add(field(record.value()));
        for (Header header : record.headers()) {
            line.add(header.key()).add(field(header.value()));
        }
        return line.toString();
    }

    private static String field(byte[] data) {
        return data == null ? "-" : "x" + HexFormat.of().formatHex(data);
    }

    private static byte[] bytes(String field) {
        return field.equals("-") ? null : HexFormat.of().parseHex(field, 1, field.length());
    }
}
