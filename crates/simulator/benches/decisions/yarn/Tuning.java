import java.util.List;
import java.util.TreeMap;
import java.util.stream.Collectors;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.yarn.conf.YarnConfiguration;
import org.apache.hadoop.yarn.util.resource.DominantResourceCalculator;

/** YARN's settings. A system property that begins with "yarn." overrides them. */
final class Tuning {
    static final String GPU = "yarn.io/gpu";
    private static final String PREFIX = "yarn.scheduler.capacity.";

    private Tuning() {}

    static Configuration of(Cluster cluster) {
        var conf = new YarnConfiguration();
        conf.set("yarn.resource-types", GPU);
        conf.setInt("yarn.scheduler.minimum-allocation-mb", 1);
        conf.setInt("yarn.scheduler.maximum-allocation-mb", Integer.MAX_VALUE);
        conf.setInt("yarn.scheduler.maximum-allocation-vcores", Integer.MAX_VALUE);
        conf.setBoolean(
                YarnConfiguration.APPLICATION_HISTORY_SAVE_NON_AM_CONTAINER_META_INFO, false);
        // Or asynchronous scheduling would take a node that sends no heartbeat for dead.
        conf.setLong(YarnConfiguration.RM_NM_HEARTBEAT_INTERVAL_MS, 3_600_000);

        conf.set(PREFIX + "resource-calculator", DominantResourceCalculator.class.getName());
        conf.setInt(PREFIX + "maximum-applications", 1_000_000);
        conf.setInt(PREFIX + "node-locality-delay", 0);
        conf.setBoolean(PREFIX + "schedule-asynchronously.enable", false);
        conf.setBoolean(PREFIX + "per-node-heartbeat.multiple-assignments-enabled", false);
        describeQueues(conf, cluster);

        for (String key : System.getProperties().stringPropertyNames()) {
            if (key.startsWith("yarn.")) {
                conf.set(key, System.getProperty(key));
            }
        }
        return conf;
    }

    private static void describeQueues(Configuration conf, Cluster cluster) {
        Size total = cluster.nodes().stream().reduce(Size.NONE, Size::plus);
        var families = cluster.leaves().stream().collect(
                Collectors.groupingBy(Cluster.Leaf::parent, TreeMap::new, Collectors.toList()));
        conf.set(PREFIX + "root.queues", String.join(",", families.keySet()));
        families.forEach((parent, leaves) -> {
            List<String> names = leaves.stream().map(Cluster.Leaf::name).toList();
            conf.set(PREFIX + "root." + parent + ".queues", String.join(",", names));
            Size sum = leaves.stream().map(Cluster.Leaf::guarantee).reduce(Size.NONE, Size::plus);
            describe(conf, "root." + parent, sum, total);
            for (var leaf : leaves) {
                describe(conf, leaf.path(), leaf.guarantee(), leaf.limit());
                // By default a user cannot borrow.
                conf.setInt(PREFIX + leaf.path() + ".user-limit-factor", -1);
            }
        });
    }

    private static void describe(Configuration conf, String path, Size guarantee, Size limit) {
        conf.set(PREFIX + path + ".capacity", vector(guarantee));
        conf.set(PREFIX + path + ".maximum-capacity", vector(limit));
    }

    private static String vector(Size size) {
        return "[memory=%s,vcores=%s,%s=%s]".formatted(size.memory(), size.cpu(), GPU, size.gpu());
    }
}
