import java.util.Comparator;
import java.util.HashSet;
import java.util.List;
import java.util.stream.IntStream;

/** Makes a scheduling pass of YARN's, which looks at a node only when that sends a heartbeat. */
final class Driver {
    private static final long PATIENCE_NANOSECONDS = 20_000_000;

    private final Cluster cluster;
    private final Yarn yarn;
    private final Books books;
    private final boolean inTurn = Boolean.getBoolean("heartbeats.in-turn");
    private int turn;

    Driver(Cluster cluster, Yarn yarn, Books books) {
        this.cluster = cluster;
        this.yarn = yarn;
        this.books = books;
    }

    void pass() {
        if (yarn.isAsynchronous()) {
            await();
        } else if (inTurn) {
            beatInTurn();
        } else {
            guide();
        }
    }

    /**
     * Foresees which task YARN will serve next, and sends a heartbeat from the node that fits it
     * best. So hardly any is wasted, and the search for a node costs YARN nothing.
     */
    private void guide() {
        Comparator<Books.Task> order = Comparator
                .<Books.Task>comparingDouble(task -> yarn.use(task.queue, true))
                .thenComparingDouble(task -> yarn.use(task.queue, false));
        var stuck = new HashSet<Books.Task>();
        while (true) {
            var next = books.candidates().stream().filter(task -> !stuck.contains(task)).min(order);
            if (next.isEmpty()) {
                return;
            }
            int node = nodeFor(next.get());
            if (node < 0 || !books.start(yarn.heartbeat(node))) {
                stuck.add(next.get());
            }
        }
    }

    private int nodeFor(Books.Task task) {
        Size size = books.size(task);
        int reserved = yarn.reservation(task.queue, task.id);
        if (reserved >= 0 && size.fits(books.free[reserved])) {
            return reserved;
        }
        int best = bestFit(size);
        // YARN cannot be told not to reserve. Let it take the node that will be free soonest.
        return best >= 0 || reserved >= 0 ? best : emptiest(size);
    }

    private int bestFit(Size size) {
        int best = -1;
        long least = Long.MAX_VALUE;
        for (int node = 0; node < books.free.length; node++) {
            Size free = books.free[node];
            if (free.gpu() < least && size.fits(free) && !yarn.isReserved(node)) {
                best = node;
                least = free.gpu();
            }
        }
        return best;
    }

    private int emptiest(Size size) {
        return IntStream.range(0, books.free.length)
                .filter(node -> size.fits(cluster.nodes().get(node)) && !yarn.isReserved(node))
                .boxed()
                .max(Comparator.comparingLong(node -> books.free[node].gpu()))
                .orElse(-1);
    }

    /** Nodes take turns as in a real cluster, except those in which nothing would fit. */
    private void beatInTurn() {
        List<Books.Task> candidates = books.candidates();
        for (int idle = 0; idle < books.free.length && !candidates.isEmpty(); idle++) {
            turn = (turn + 1) % books.free.length;
            if (anyFits(candidates, books.free[turn]) && books.start(yarn.heartbeat(turn))) {
                candidates = books.candidates();
                idle = 0;
            }
        }
    }

    private void await() {
        while (books.candidates().stream().anyMatch(task -> bestFit(books.size(task)) >= 0)) {
            if (!books.start(yarn.await(PATIENCE_NANOSECONDS))) {
                return;
            }
        }
    }

    private boolean anyFits(List<Books.Task> tasks, Size room) {
        return tasks.stream().anyMatch(task -> books.size(task).fits(room));
    }
}
