import java.io.PrintWriter;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.LinkedHashSet;
import java.util.List;
import java.util.Map;
import java.util.Set;
import org.apache.hadoop.yarn.api.records.Container;
import org.apache.hadoop.yarn.api.records.ContainerId;

/** Hands tasks to YARN, logs their starts, and knows what waits and what is free. */
final class Books {
    static final class Task {
        final long id;
        final int queue;
        final int shape;
        private ContainerId container;
        private int node;

        private Task(long id, int queue, int shape) {
            this.id = id;
            this.queue = queue;
            this.shape = shape;
        }
    }

    final Size[] free;
    private final Size[] leftOfLimit;
    private final List<Set<Task>> lines = new ArrayList<>();
    private final Map<Long, Task> tasks = new HashMap<>();
    private final Cluster cluster;
    private final Yarn yarn;
    private final PrintWriter log;

    Books(Cluster cluster, Yarn yarn, PrintWriter log) {
        this.cluster = cluster;
        this.yarn = yarn;
        this.log = log;
        free = cluster.nodes().toArray(Size[]::new);
        leftOfLimit = cluster.leaves().stream().map(Cluster.Leaf::limit).toArray(Size[]::new);
        cluster.leaves().forEach(leaf -> lines.add(new LinkedHashSet<>()));
    }

    void arrive(long id, int queue, int shape) {
        var task = new Task(id, queue, shape);
        tasks.put(id, task);
        lines.get(queue).add(task);
        yarn.ask(queue, id, shape);
    }

    void end(long id) {
        Task task = tasks.remove(id);
        if (task.container == null) {
            lines.get(task.queue).remove(task);
            yarn.withdraw(task.queue, id, task.shape);
        } else {
            free[task.node] = free[task.node].plus(size(task));
            leftOfLimit[task.queue] = leftOfLimit[task.queue].plus(size(task));
            yarn.end(task.container);
        }
    }

    /** Returns whether there was any. */
    boolean start(List<Container> containers) {
        for (Container container : containers) {
            Task task = tasks.get(container.getAllocationRequestId());
            if (task == null) {
                // An asynchronous scheduler placed it as it was withdrawn.
                yarn.end(container.getId());
                continue;
            }
            task.container = container.getId();
            task.node = Yarn.index(container.getNodeId());
            lines.get(task.queue).remove(task);
            free[task.node] = free[task.node].minus(size(task));
            leftOfLimit[task.queue] = leftOfLimit[task.queue].minus(size(task));
            log.println("start " + task.id + " " + task.node);
        }
        return !containers.isEmpty();
    }

    /** The first task of each queue, if its limit lets it in. */
    List<Task> candidates() {
        var candidates = new ArrayList<Task>();
        for (int queue = 0; queue < leftOfLimit.length; queue++) {
            if (!lines.get(queue).isEmpty()) {
                Task first = lines.get(queue).iterator().next();
                if (size(first).fits(leftOfLimit[queue])) {
                    candidates.add(first);
                }
            }
        }
        return candidates;
    }

    Size size(Task task) {
        return cluster.shapes().get(task.shape);
    }
}
