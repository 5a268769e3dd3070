import java.io.IOException;
import java.time.Duration;
import java.util.Arrays;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.StringJoiner;
import org.apache.kafka.clients.consumer.CommitFailedException;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.clients.consumer.OffsetAndMetadata;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.KafkaException;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.errors.RebalanceInProgressException;
import org.apache.kafka.common.errors.RetriableException;
import org.apache.kafka.common.errors.StaleMemberEpochException;
import org.apache.kafka.common.serialization.StringDeserializer;
import org.apache.kafka.common.serialization.StringSerializer;

/** Works until its input ends, and reports all that happens. steady.py has the contract. */
public final class Steady {
    private static final long COMMIT_INTERVAL_MS = 500;
    private static final Duration COMMIT_TIMEOUT = Duration.ofSeconds(1);
    private static final int TRANSACTION_RECORDS = 4;
    private static final int ABORT_EVERY = 4;
    private static final int DROP_EVERY = 25;

    private final String name;
    private final String topic;
    private final Map<String, Object> config = new HashMap<>();
    private volatile boolean running = true;
    private int transactions;
    private boolean lastCommitted;

    private Steady(String name, String topic) {
        this.name = name;
        this.topic = topic;
    }

    public static void main(String[] args) throws InterruptedException {
        var client = new Steady(args[1], args[2]);
        for (String setting : Arrays.copyOfRange(args, 5, args.length)) {
            String[] parts = setting.split("=", 2);
            client.config.put(parts[0], parts[1]);
        }
        var input = new Thread(client::awaitEndOfInput);
        input.setDaemon(true);
        input.start();
        switch (args[0]) {
            case "produce" -> client.produce(args[3].split(","), Long.parseLong(args[4]));
            case "transact" -> client.transact(args[3].split(","), Long.parseLong(args[4]));
            case "consume" -> client.consume();
            default -> throw new IllegalArgumentException("unknown role " + args[0]);
        }
    }

    private void produce(String[] partitions, long pauseMs) throws InterruptedException {
        var text = new StringSerializer();
        try (var producer = new KafkaProducer<>(config, text, text)) {
            for (int number = 0; running; number++) {
                var partition = Integer.valueOf(partitions[number % partitions.length]);
                String value = name + "-" + number;
                long sent = System.currentTimeMillis();
                producer.send(new ProducerRecord<>(topic, partition, null, value), (stored, error) -> {
                    if (error == null) {
                        report("acked", partition, stored.offset(), value, sent);
                    } else {
                        report("failed", partition, -1, value, sent, error.getClass().getSimpleName());
                    }
                });
                Thread.sleep(pauseMs);
            }
        }
    }

    private void transact(String[] partitions, long pauseMs) throws InterruptedException {
        var text = new StringSerializer();
        config.put("transactional.id", name);
        while (running || !lastCommitted) {
            var producer = new KafkaProducer<>(config, text, text);
            try {
                producer.initTransactions();
                boolean goesOn = true;
                while (goesOn && (running || !lastCommitted)) {
                    goesOn = runTransaction(producer, partitions, pauseMs);
                }
            } catch (KafkaException | IllegalStateException error) {
                error.printStackTrace();
                report("dropped", -1, -1, "-", 0, cause(error));
            } finally {
                // With any time to spare, this would abort an open transaction.
                producer.close(Duration.ZERO);
            }
        }
    }

    /** Returns whether the producer is to be used again. */
    private boolean runTransaction(KafkaProducer<String, String> producer, String[] partitions, long pauseMs)
            throws InterruptedException {
        int first = transactions++ * TRANSACTION_RECORDS;
        String reason = "";
        lastCommitted = false;
        producer.beginTransaction();
        try {
            for (int number = first; number < first + TRANSACTION_RECORDS; number++) {
                var partition = Integer.valueOf(partitions[number % partitions.length]);
                String value = name + "-" + number;
                report("sending", partition, -1, value);
                producer.send(new ProducerRecord<>(topic, partition, null, value));
            }
            producer.flush();
            Thread.sleep(pauseMs);
            if (transactions % DROP_EVERY == 0) {
                report("dropped", -1, -1);
                return false;
            }
            if (transactions % ABORT_EVERY != 0) {
                report("committing", -1, -1);
                producer.commitTransaction();
                report("committed", -1, -1);
                lastCommitted = true;
                return true;
            }
        } catch (KafkaException error) {
            error.printStackTrace();
            reason = cause(error);
        }
        producer.abortTransaction();
        report("aborted", -1, -1, "-", 0, reason);
        return true;
    }

    private static String cause(Throwable error) {
        return error.getCause() == null ? error.getClass().getSimpleName() : cause(error.getCause());
    }

    private void consume() {
        var text = new StringDeserializer();
        Map<TopicPartition, OffsetAndMetadata> next = new HashMap<>();
        try (var consumer = new KafkaConsumer<>(config, text, text)) {
            consumer.subscribe(List.of(topic));
            long lastCommit = 0;
            while (running) {
                var records = consumer.poll(Duration.ofMillis(100));
                for (var record : records) {
                    report("read", record.partition(), record.offset(), record.value());
                }
                next.putAll(records.nextOffsets());
                if (!next.isEmpty() && System.currentTimeMillis() - lastCommit > COMMIT_INTERVAL_MS) {
                    commit(consumer, next);
                    lastCommit = System.currentTimeMillis();
                }
            }
        }
    }

    private static void commit(
            KafkaConsumer<String, String> consumer, Map<TopicPartition, OffsetAndMetadata> next) {
        try {
            var stored = consumer.committed(next.keySet(), COMMIT_TIMEOUT);
            stored.forEach((at, found) -> report("found", at.partition(), found == null ? -1 : found.offset()));
            next.forEach((at, offset) -> report("committing", at.partition(), offset.offset()));
            consumer.commitSync(next, COMMIT_TIMEOUT);
            next.forEach((at, offset) -> report("committed", at.partition(), offset.offset()));
        } catch (RetriableException | CommitFailedException | RebalanceInProgressException
                | StaleMemberEpochException error) {
            System.err.println("no commit: " + error);
        }
    }

    private void awaitEndOfInput() {
        try {
            System.in.readAllBytes();
        } catch (IOException error) {
            error.printStackTrace();
        }
        running = false;
    }

    private static void report(Object... fields) {
        var line = new StringJoiner(" ").add(Long.toString(System.currentTimeMillis()));
        for (Object field : fields) {
            line.add(field.toString());
        }
        System.out.println(line);
    }
}
