import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStreamReader;
import java.nio.charset.StandardCharsets;
import java.time.Duration;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.ExecutionException;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.clients.consumer.OffsetAndMetadata;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.errors.ProducerFencedException;
import org.apache.kafka.common.serialization.StringDeserializer;
import org.apache.kafka.common.serialization.StringSerializer;

/** Runs the steps of transactions as they are read. transactor.py has the contract. */
public final class Transactor {
    /** The longest that a test keeps a transaction open. */
    private static final int TRANSACTION_TIMEOUT_MS = 300_000;
    private static final Duration POLL = Duration.ofMillis(50);

    private final KafkaProducer<String, String> producer;
    private final Map<String, Object> reading;
    private KafkaConsumer<String, String> member;

    private Transactor(String bootstrap, String name) {
        Map<String, Object> writing = Map.of(
                "bootstrap.servers", bootstrap,
                "transactional.id", name,
                "transaction.timeout.ms", TRANSACTION_TIMEOUT_MS);
        producer = new KafkaProducer<>(writing, new StringSerializer(), new StringSerializer());
        reading = Map.of(
                "bootstrap.servers", bootstrap,
                "group.id", name,
                "isolation.level", "read_committed",
                "auto.offset.reset", "earliest",
                "enable.auto.commit", false,
                "fetch.max.wait.ms", 10,
                "max.poll.records", 1);
    }

    public static void main(String[] args) throws IOException, ExecutionException, InterruptedException {
        var transactor = new Transactor(args[0], args[1]);
        var steps = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
        for (String line; (line = steps.readLine()) != null; ) {
            try {
                System.out.println(String.join(" ", transactor.run(line.split(" "))));
            } catch (ProducerFencedException fenced) {
                System.out.println("fenced");
            }
        }
    }

    private List<String> run(String[] words) throws ExecutionException, InterruptedException {
        switch (words[0]) {
            case "init" -> producer.initTransactions();
            case "begin" -> producer.beginTransaction();
            case "commit" -> producer.commitTransaction();
            case "abort" -> abort();
            case "send" -> producer.send(new ProducerRecord<>(words[1], Integer.valueOf(words[2]), null, words[3])).get();
            case "take" -> {
                return take(words[1], Integer.parseInt(words[2]));
            }
            case "read" -> {
                return read(new TopicPartition(words[1], Integer.parseInt(words[2])));
            }
            default -> throw new IllegalArgumentException("unknown step " + words[0]);
        }
        return List.of();
    }

    private void abort() {
        producer.abortTransaction();
        if (member != null) {
            member.close();
            member = null;
        }
    }

    private List<String> take(String topic, int count) {
        if (member == null) {
            member = consumer();
            member.subscribe(List.of(topic));
        }
        List<String> values = new ArrayList<>();
        Map<TopicPartition, OffsetAndMetadata> next = new HashMap<>();
        while (values.size() < count) {
            var records = member.poll(POLL);
            records.forEach(record -> values.add(record.value()));
            next.putAll(records.nextOffsets());
        }
        producer.sendOffsetsToTransaction(next, member.groupMetadata());
        return values;
    }

    private List<String> read(TopicPartition partition) {
        List<String> values = new ArrayList<>();
        try (var consumer = consumer()) {
            consumer.assign(List.of(partition));
            consumer.seekToBeginning(List.of(partition));
            long stable = consumer.endOffsets(List.of(partition)).get(partition);
            while (consumer.position(partition) < stable) {
                consumer.poll(POLL).forEach(record -> values.add(record.value()));
            }
        }
        return values;
    }

    private KafkaConsumer<String, String> consumer() {
        return new KafkaConsumer<>(reading, new StringDeserializer(), new StringDeserializer());
    }
}
