import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.Queue;
import java.util.Set;
import java.util.concurrent.ConcurrentLinkedQueue;
import java.util.concurrent.locks.LockSupport;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.net.NodeBase;
import org.apache.hadoop.yarn.api.records.ApplicationAttemptId;
import org.apache.hadoop.yarn.api.records.ApplicationId;
import org.apache.hadoop.yarn.api.records.ApplicationSubmissionContext;
import org.apache.hadoop.yarn.api.records.Container;
import org.apache.hadoop.yarn.api.records.ContainerId;
import org.apache.hadoop.yarn.api.records.ContainerState;
import org.apache.hadoop.yarn.api.records.ContainerStatus;
import org.apache.hadoop.yarn.api.records.NodeId;
import org.apache.hadoop.yarn.api.records.NodeState;
import org.apache.hadoop.yarn.api.records.Priority;
import org.apache.hadoop.yarn.api.records.Resource;
import org.apache.hadoop.yarn.api.records.ResourceRequest;
import org.apache.hadoop.yarn.server.resourcemanager.rmapp.RMAppImpl;
import org.apache.hadoop.yarn.server.resourcemanager.rmcontainer.RMContainer;
import org.apache.hadoop.yarn.server.resourcemanager.rmcontainer.RMContainerEventType;
import org.apache.hadoop.yarn.server.resourcemanager.rmnode.RMNodeImpl;
import org.apache.hadoop.yarn.server.resourcemanager.scheduler.capacity.CapacityScheduler;
import org.apache.hadoop.yarn.server.resourcemanager.scheduler.common.fica.FiCaSchedulerApp;
import org.apache.hadoop.yarn.server.resourcemanager.scheduler.common.fica.FiCaSchedulerNode;
import org.apache.hadoop.yarn.server.resourcemanager.scheduler.event.AppAddedSchedulerEvent;
import org.apache.hadoop.yarn.server.resourcemanager.scheduler.event.AppAttemptAddedSchedulerEvent;
import org.apache.hadoop.yarn.server.resourcemanager.scheduler.event.NodeAddedSchedulerEvent;
import org.apache.hadoop.yarn.server.resourcemanager.scheduler.event.NodeUpdateSchedulerEvent;

/**
 * The CapacityScheduler with one application in each queue, reached by the shortest calls that it
 * has. Only the time inside those calls counts.
 */
final class Yarn {
    private static final Priority PRIORITY = Priority.newInstance(0);
    private static final String USER = "user";

    private final CapacityScheduler scheduler;
    private final List<FiCaSchedulerNode> nodes = new ArrayList<>();
    private final List<FiCaSchedulerApp> applications = new ArrayList<>();
    private final List<Resource> shapes;
    private final Queue<ApplicationAttemptId> served = new ConcurrentLinkedQueue<>();
    private long nanoseconds;
    long heartbeats;

    Yarn(Cluster cluster) {
        Configuration conf = Tuning.of(cluster);
        scheduler = Surroundings.start(conf, served::add);
        shapes = cluster.shapes().stream().map(Yarn::resource).toList();
        cluster.nodes().forEach(this::addNode);
        cluster.leaves().forEach(leaf -> addApplication(leaf.path(), conf));
    }

    /** Each task is an ask of its own, and so a queue's tasks are served in their order. */
    void ask(int queue, long task, int shape) {
        long began = System.nanoTime();
        setAsk(queue, task, shape, 1);
        nanoseconds += System.nanoTime() - began;
    }

    void withdraw(int queue, long task, int shape) {
        long began = System.nanoTime();
        setAsk(queue, task, shape, 0);
        for (RMContainer reserved : applications.get(queue).getReservedContainers()) {
            if (reserved.getContainer().getAllocationRequestId() == task) {
                scheduler.killReservedContainer(reserved);
            }
        }
        nanoseconds += System.nanoTime() - began;
    }

    void end(ContainerId id) {
        long began = System.nanoTime();
        var status = ContainerStatus.newInstance(id, ContainerState.COMPLETE, "", 0);
        RMContainer container = scheduler.getRMContainer(id);
        scheduler.completedContainer(container, status, RMContainerEventType.FINISHED);
        nanoseconds += System.nanoTime() - began;
    }

    List<Container> heartbeat(int node) {
        heartbeats++;
        long began = System.nanoTime();
        scheduler.handle(new NodeUpdateSchedulerEvent(nodes.get(node).getRMNode()));
        List<Container> containers = pull();
        nanoseconds += System.nanoTime() - began;
        return containers;
    }

    /** Waits for the scheduler's own threads. A wait that brings nothing does not count. */
    List<Container> await(long patience) {
        long began = System.nanoTime();
        while (served.isEmpty()) {
            if (System.nanoTime() - began > patience) {
                return List.of();
            }
            LockSupport.parkNanos(100_000);
        }
        List<Container> containers = pull();
        nanoseconds += System.nanoTime() - began;
        return containers;
    }

    /** The time that has counted since the last call. */
    long takeTime() {
        long taken = nanoseconds;
        nanoseconds = 0;
        return taken;
    }

    boolean isAsynchronous() {
        return scheduler.getConfiguration().getScheduleAynschronously();
    }

    /** The scheduler serves the parent with the least of this first, and then the leaf. */
    float use(int queue, boolean ofParent) {
        var leaf = applications.get(queue).getCSLeafQueue();
        return (ofParent ? leaf.getParent() : leaf).getUsedCapacity();
    }

    boolean isReserved(int node) {
        return nodes.get(node).getReservedContainer() != null;
    }

    /** The node that is reserved for a task, or -1. */
    int reservation(int queue, long task) {
        for (RMContainer reserved : applications.get(queue).getReservedContainers()) {
            if (reserved.getContainer().getAllocationRequestId() == task) {
                return index(reserved.getReservedNode());
            }
        }
        return -1;
    }

    /** A node's port, which is never opened, is its index. */
    static int index(NodeId node) {
        return node.getPort();
    }

    private List<Container> pull() {
        var containers = new ArrayList<Container>();
        for (ApplicationAttemptId id; (id = served.poll()) != null; ) {
            var application = applications.get(id.getApplicationId().getId());
            containers.addAll(application.pullNewlyAllocatedContainers());
        }
        return containers;
    }

    private void setAsk(int queue, long task, int shape, int count) {
        Resource size = shapes.get(shape);
        var ask = ResourceRequest.newInstance(PRIORITY, ResourceRequest.ANY, size, count);
        ask.setAllocationRequestId(task);
        applications.get(queue).updateResourceRequests(List.of(ask));
    }

    private void addNode(Size size) {
        String host = "node" + nodes.size();
        var id = NodeId.newInstance(host, nodes.size());
        var place = new NodeBase(host, "/rack");
        var context = scheduler.getRMContext();
        var node = new RMNodeImpl(id, context, host, 1, 1, place, resource(size), "") {
            @Override
            public NodeState getState() {
                return NodeState.RUNNING;
            }
        };
        scheduler.handle(new NodeAddedSchedulerEvent(node));
        nodes.add(scheduler.getNode(id));
    }

    private void addApplication(String queue, Configuration conf) {
        var context = scheduler.getRMContext();
        var id = ApplicationId.newInstance(1, applications.size());
        var attempt = ApplicationAttemptId.newInstance(id, 1);
        // Unmanaged, so that it needs no container for a master.
        var submission = ApplicationSubmissionContext.newInstance(
                id, queue, queue, PRIORITY, null, true, false, 1, null);
        var application = new RMAppImpl(
                id, context, conf, queue, USER, queue, submission, scheduler,
                null, 0, "", Set.of(), null);
        context.getRMApps().put(id, application);
        scheduler.handle(new AppAddedSchedulerEvent(id, queue, USER));
        scheduler.handle(new AppAttemptAddedSchedulerEvent(attempt, false));
        applications.add(scheduler.getApplicationAttempt(attempt));
    }

    private static Resource resource(Size size) {
        var gpus = Map.of(Tuning.GPU, size.gpu());
        return Resource.newInstance(size.memory(), (int) size.cpu(), gpus);
    }
}
