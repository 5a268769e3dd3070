import java.time.Duration;
import java.util.Collection;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.Future;
import org.apache.kafka.clients.consumer.ConsumerRebalanceListener;
import org.apache.kafka.clients.consumer.CooperativeStickyAssignor;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.clients.consumer.RangeAssignor;
import org.apache.kafka.clients.consumer.RoundRobinAssignor;
import org.apache.kafka.clients.consumer.SubscriptionPattern;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.serialization.ByteArrayDeserializer;

/** The Java client program's {@code member} command. */
final class Member implements ConsumerRebalanceListener {
    /** {@code line} has the group, the topic, the style and perhaps an instance id. */
    static void run(String address, String[] line, Future<?> leave) {
        String style = line[2];
        Map<String, Object> config = new HashMap<>(Map.of(
                "bootstrap.servers", address,
                "group.id", line[0],
                "auto.offset.reset", "earliest",
                "auto.commit.interval.ms", 200));
        String strategy = "partition.assignment.strategy";
        switch (style) {
            case "eager" -> config.put(strategy, List.of(RangeAssignor.class));
            case "roundrobin" -> config.put(strategy, List.of(RoundRobinAssignor.class));
            case "cooperative" -> config.put(strategy, List.of(CooperativeStickyAssignor.class));
            case "consumer", "regex" -> config.put("group.protocol", "consumer");
            default -> throw new IllegalArgumentException("unknown style " + style);
        }
        if (config.containsKey(strategy)) {
            config.put("heartbeat.interval.ms", 300);
        }
        if (line.length > 3) {
            config.put("group.instance.id", line[3]);
        }

        var bytes = new ByteArrayDeserializer();
        try (var consumer = new KafkaConsumer<>(config, bytes, bytes)) {
            if (style.equals("regex")) {
                consumer.subscribe(new SubscriptionPattern(line[1] + ".*"), new Member());
            } else {
                consumer.subscribe(List.of(line[1]), new Member());
            }
            while (!leave.isDone()) {
                for (var record : consumer.poll(Duration.ofMillis(100))) {
                    System.out.println("read " + Client.line(record));
                }
            }
        }
    }

    @Override
    public void onPartitionsAssigned(Collection<TopicPartition> partitions) {
        print("assigned", partitions);
    }

    @Override
    public void onPartitionsRevoked(Collection<TopicPartition> partitions) {
        print("revoked", partitions);
    }

    private static void print(String event, Collection<TopicPartition> partitions) {
        for (var each : partitions) {
            System.out.println(event + " " + each.topic() + " " + each.partition());
        }
    }
}
