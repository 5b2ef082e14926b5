import java.io.BufferedReader;
import java.io.IOException;
import java.io.PrintWriter;
import java.lang.management.ManagementFactory;
import java.lang.ref.Reference;
import java.nio.file.Files;
import java.nio.file.Path;

/** YARN's side: {@code Replay WORKLOAD LOG}. The formats are in workload.rs and audit.rs. */
public final class Replay {
    private Replay() {}

    public static void main(String[] arguments) {
        // The scheduler's threads would keep Java running.
        try (var input = Files.newBufferedReader(Path.of(arguments[0]));
                var log = new PrintWriter(Files.newBufferedWriter(Path.of(arguments[1])))) {
            replay(input, log);
        } catch (Throwable failure) {
            failure.printStackTrace();
            System.exit(1);
        }
        System.exit(0);
    }

    private static void replay(BufferedReader input, PrintWriter log) throws IOException {
        var cluster = Cluster.read(input);
        var yarn = new Yarn(cluster);
        var books = new Books(cluster, yarn, log);
        var driver = new Driver(cluster, yarn, books);
        for (String line; (line = input.readLine()) != null; ) {
            String[] words = line.split(" ");
            switch (words[0]) {
                case "arrive" -> books.arrive(
                        Long.parseLong(words[1]),
                        Integer.parseInt(words[2]),
                        Integer.parseInt(words[3]));
                case "end" -> books.end(Long.parseLong(words[1]));
                case "pass" -> {
                    driver.pass();
                    log.println("pass " + yarn.takeTime());
                }
                case "round" -> log.println("round " + System.nanoTime() + " " + cpuTime());
                default -> throw new IOException("not an event: " + line);
            }
        }
        log.println("heartbeats " + yarn.heartbeats);
        log.println("peak " + peakMemory());
        System.gc();
        log.println("heap " + ManagementFactory.getMemoryMXBean().getHeapMemoryUsage().getUsed());
        Reference.reachabilityFence(driver);
    }

    private static long cpuTime() {
        return ProcessHandle.current().info().totalCpuDuration().orElseThrow().toNanos();
    }

    private static long peakMemory() throws IOException {
        var status = Files.readAllLines(Path.of("/proc/self/status"));
        var line = status.stream().filter(each -> each.startsWith("VmHWM:")).findAny();
        return 1024 * Long.parseLong(line.orElseThrow().replaceAll("\\D", ""));
    }
}
