import java.io.BufferedReader;
import java.io.ByteArrayInputStream;
import java.io.ByteArrayOutputStream;
import java.io.IOException;
import java.io.InputStreamReader;
import java.io.PrintStream;
import java.lang.reflect.InvocationTargetException;
import java.nio.charset.StandardCharsets;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.HexFormat;
import java.util.concurrent.CompletableFuture;
import org.apache.kafka.common.utils.internals.Exit;

/**
 * Runs the main methods of Kafka's tools one after another, which saves a JVM start for each.
 *
 * <p>An input line has a tool's standard input, its class and its arguments. The output line has
 * its exit status, standard output and standard error. All but the status are in hex.
 */
public final class Tools {
    private static final HexFormat HEX = HexFormat.of();

    private Tools() {}

    public static void main(String[] args) throws IOException {
        var commands = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
        PrintStream replies = System.out;
        var out = new ByteArrayOutputStream();
        var err = new ByteArrayOutputStream();
        System.setOut(new PrintStream(out, true, StandardCharsets.UTF_8));
        System.setErr(new PrintStream(err, true, StandardCharsets.UTF_8));

        for (String line; (line = commands.readLine()) != null; ) {
            String[] fields = line.split(" ", -1);
            String[] words = Arrays.stream(fields)
                    .map(field -> new String(HEX.parseHex(field), StandardCharsets.UTF_8))
                    .toArray(String[]::new);
            System.setIn(new ByteArrayInputStream(HEX.parseHex(fields[0])));
            int status = run(words[1], Arrays.copyOfRange(words, 2, words.length));
            replies.println(status + " " + drain(out) + " " + drain(err));
        }
    }

    /** A tool's exit ends its thread's work, and its shutdown hooks then run as the JVM's would. */
    private static int run(String mainClass, String[] args) {
        var status = new CompletableFuture<Integer>();
        var exited = new CompletableFuture<Void>();
        var hooks = new ArrayList<Runnable>();
        Exit.setShutdownHookAdder((name, hook) -> hooks.add(hook));
        Exit.setExitProcedure((code, message) -> {
            status.complete(code);
            // Throwing would land in the tool's own handlers, which a real exit never reaches.
            exited.join();
        });
        var tool = new Thread(() -> {
            try {
                Class.forName(mainClass).getMethod("main", String[].class).invoke(null, (Object) args);
                status.complete(0);
            } catch (ReflectiveOperationException error) {
                (error instanceof InvocationTargetException ? error.getCause() : error).printStackTrace();
                status.complete(1);
            }
        });
        tool.setDaemon(true);
        tool.start();
        int code = status.join();
        hooks.forEach(Runnable::run);
        return code;
    }

    private static String drain(ByteArrayOutputStream stream) {
        String hex = HEX.formatHex(stream.toByteArray());
        stream.reset();
        return hex;
    }
}
