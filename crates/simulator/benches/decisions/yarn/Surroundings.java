import java.util.Set;
import java.util.function.Consumer;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.yarn.api.records.ApplicationAttemptId;
import org.apache.hadoop.yarn.api.records.Container;
import org.apache.hadoop.yarn.api.records.ContainerId;
import org.apache.hadoop.yarn.api.records.ExecutionType;
import org.apache.hadoop.yarn.api.records.LogAggregationContext;
import org.apache.hadoop.yarn.api.records.NMToken;
import org.apache.hadoop.yarn.api.records.NodeId;
import org.apache.hadoop.yarn.api.records.Priority;
import org.apache.hadoop.yarn.api.records.Resource;
import org.apache.hadoop.yarn.api.records.Token;
import org.apache.hadoop.yarn.event.Dispatcher;
import org.apache.hadoop.yarn.event.Event;
import org.apache.hadoop.yarn.event.EventHandler;
import org.apache.hadoop.yarn.server.api.ContainerType;
import org.apache.hadoop.yarn.server.resourcemanager.RMContextImpl;
import org.apache.hadoop.yarn.server.resourcemanager.ahs.RMApplicationHistoryWriter;
import org.apache.hadoop.yarn.server.resourcemanager.metrics.NoOpSystemMetricPublisher;
import org.apache.hadoop.yarn.server.resourcemanager.nodelabels.RMNodeLabelsManager;
import org.apache.hadoop.yarn.server.resourcemanager.placement.PlacementManager;
import org.apache.hadoop.yarn.server.resourcemanager.rmapp.attempt.RMAppAttemptEvent;
import org.apache.hadoop.yarn.server.resourcemanager.rmapp.attempt.RMAppAttemptEventType;
import org.apache.hadoop.yarn.server.resourcemanager.rmcontainer.AllocationExpirationInfo;
import org.apache.hadoop.yarn.server.resourcemanager.rmcontainer.ContainerAllocationExpirer;
import org.apache.hadoop.yarn.server.resourcemanager.scheduler.SchedulerNode;
import org.apache.hadoop.yarn.server.resourcemanager.scheduler.capacity.CapacityScheduler;
import org.apache.hadoop.yarn.server.resourcemanager.scheduler.constraint.AllocationTagsManager;
import org.apache.hadoop.yarn.server.resourcemanager.scheduler.placement.MultiNodeSortingManager;
import org.apache.hadoop.yarn.server.resourcemanager.security.NMTokenSecretManagerInRM;
import org.apache.hadoop.yarn.server.resourcemanager.security.RMContainerTokenSecretManager;
import org.apache.hadoop.yarn.util.resource.ResourceUtils;

/**
 * The rest of a ResourceManager, doing nothing: no token is signed, nothing is stored or published,
 * and no port is opened.
 */
final class Surroundings {
    private Surroundings() {}

    /** {@code allocated} hears of each application that has got a container. */
    static CapacityScheduler start(Configuration conf, Consumer<ApplicationAttemptId> allocated) {
        ResourceUtils.resetResourceTypes(conf);
        var dispatcher = new Listener(allocated);
        // Only this constructor takes the parts that have no public setter.
        var context = new RMContextImpl(
                dispatcher, new NoExpiry(dispatcher), null, null, null, null,
                new NoContainerTokens(conf), new NoNodeTokens(conf), null);
        var labels = new RMNodeLabelsManager();
        var sorter = new MultiNodeSortingManager<SchedulerNode>();
        labels.init(conf);
        sorter.setRMContext(context);
        context.setYarnConfiguration(conf);
        context.setNodeLabelManager(labels);
        context.setQueuePlacementManager(new PlacementManager());
        context.setMultiNodeSortingManager(sorter);
        context.setAllocationTagsManager(new AllocationTagsManager(context));
        context.setRMApplicationHistoryWriter(new RMApplicationHistoryWriter());
        context.setSystemMetricsPublisher(new NoOpSystemMetricPublisher());

        var scheduler = new CapacityScheduler();
        context.setScheduler(scheduler);
        scheduler.setConf(conf);
        scheduler.setRMContext(context);
        scheduler.init(conf);
        scheduler.start();
        sorter.init(conf);
        sorter.start();
        return scheduler;
    }

    @SuppressWarnings("rawtypes") // As Hadoop declares them.
    private record Listener(Consumer<ApplicationAttemptId> allocated) implements Dispatcher {
        @Override
        public EventHandler<Event> getEventHandler() {
            return event -> {
                if (event.getType() == RMAppAttemptEventType.CONTAINER_ALLOCATED) {
                    allocated.accept(((RMAppAttemptEvent) event).getApplicationAttemptId());
                }
            };
        }

        @Override
        public void register(Class<? extends Enum> type, EventHandler handler) {}
    }

    private static final class NoExpiry extends ContainerAllocationExpirer {
        NoExpiry(Dispatcher dispatcher) {
            super(dispatcher);
        }

        @Override
        public void register(AllocationExpirationInfo container) {}

        @Override
        public void unregister(AllocationExpirationInfo container) {}
    }

    private static final class NoContainerTokens extends RMContainerTokenSecretManager {
        NoContainerTokens(Configuration conf) {
            super(conf);
        }

        @Override
        public Token createContainerToken(
                ContainerId id, int version, NodeId node, String user, Resource size,
                Priority priority, long created, LogAggregationContext logs, String label,
                ContainerType type, ExecutionType execution, long request, Set<String> tags) {
            return null;
        }
    }

    private static final class NoNodeTokens extends NMTokenSecretManagerInRM {
        NoNodeTokens(Configuration conf) {
            super(conf);
        }

        @Override
        public NMToken createAndGetNMToken(String user, ApplicationAttemptId id, Container given) {
            return null;
        }
    }
}
