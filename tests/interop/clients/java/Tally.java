import java.io.IOException;
import java.util.Properties;
import java.util.concurrent.locks.LockSupport;
import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.streams.KafkaStreams;
import org.apache.kafka.streams.StreamsBuilder;
import org.apache.kafka.streams.kstream.Grouped;
import org.apache.kafka.streams.kstream.Materialized;

/**
 * A Streams application that counts the values of a topic by their last character, and writes
 * every new count as {@code CHARACTER:COUNT}. It runs as {@code Tally INPUT OUTPUT [KEY=VALUE]...}.
 *
 * <p>After any input, it stops for good at its next count, which it has then sent and not
 * committed, and prints {@code stalled after CHARACTER:COUNT}.
 */
public final class Tally {
    private static volatile boolean stalling;

    private Tally() {}

    public static void main(String[] args) throws IOException {
        var config = new Properties();
        config.put("default.key.serde", Serdes.StringSerde.class);
        config.put("default.value.serde", Serdes.StringSerde.class);
        for (int index = 2; index < args.length; index++) {
            String[] parts = args[index].split("=", 2);
            config.put(parts[0], parts[1]);
        }

        var builder = new StreamsBuilder();
        var counts = builder.<String, String>stream(args[0])
                .groupBy((key, value) -> value.substring(value.length() - 1), Grouped.as("characters"))
                .count(Materialized.as("counts"))
                .toStream()
                .mapValues((character, count) -> character + ":" + count);
        counts.to(args[1]);
        counts.foreach((character, count) -> stallIfAsked(count));

        var streams = new KafkaStreams(builder.build(), config);
        streams.setStateListener((state, before) -> {
            if (state == KafkaStreams.State.ERROR) {
                Runtime.getRuntime().halt(1);
            }
        });
        streams.start();
        while (System.in.read() >= 0) {
            stalling = true;
        }
        Runtime.getRuntime().halt(0);
    }

    private static void stallIfAsked(String count) {
        if (stalling) {
            System.out.println("stalled after " + count);
            while (true) {
                LockSupport.park();
            }
        }
    }
}
