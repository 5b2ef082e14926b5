import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.io.Writer;
import java.util.List;
import java.util.Map;
import java.util.TreeMap;
import org.apache.hadoop.ha.HAServiceProtocol.RequestSource;
import org.apache.hadoop.ha.HAServiceProtocol.StateChangeRequestInfo;
import org.apache.hadoop.metrics2.lib.DefaultMetricsSystem;
import org.apache.hadoop.shaded.com.fasterxml.jackson.databind.ObjectMapper;
import org.apache.hadoop.yarn.api.protocolrecords.KillApplicationRequest;
import org.apache.hadoop.yarn.api.records.ApplicationId;
import org.apache.hadoop.yarn.api.records.Resource;
import org.apache.hadoop.yarn.conf.YarnConfiguration;
import org.apache.hadoop.yarn.server.nodemanager.Context;
import org.apache.hadoop.yarn.server.nodemanager.LocalDirsHandlerService;
import org.apache.hadoop.yarn.server.nodemanager.NodeManager;
import org.apache.hadoop.yarn.server.nodemanager.ResourceView;
import org.apache.hadoop.yarn.server.nodemanager.webapp.WebServer;
import org.apache.hadoop.yarn.server.resourcemanager.ResourceManager;
import org.apache.hadoop.yarn.server.security.ApplicationACLsManager;

/**
 * Runs YARN's own daemons until standard input ends. Only the manager serves web pages, and only
 * with -Dweb=true.
 *
 * <pre>
 * YarnDaemons manager [HA_ID]
 * YarnDaemons nodes COUNT
 * </pre>
 *
 * The manager answers each line with its state: `show`, `kill APPLICATION`, or `keys METHOD`, which
 * takes a step of the daily change of keys.
 */
public final class YarnDaemons {
    private static final BufferedReader INPUT =
            new BufferedReader(new InputStreamReader(System.in));

    public static void main(String[] arguments) throws Exception {
        DefaultMetricsSystem.setMiniClusterMode(true);
        if (arguments[0].equals("manager")) {
            attempt(() -> manager(arguments.length > 1 ? arguments[1] : null));
        } else {
            // A node blocks until it finds its manager.
            new Thread(() -> attempt(() -> nodes(Integer.parseInt(arguments[1])))).start();
            INPUT.transferTo(Writer.nullWriter());
        }
        end(0);
    }

    private interface Work {
        void run() throws Exception;
    }

    private static void attempt(Work work) {
        try {
            work.run();
        } catch (Throwable failure) {
            failure.printStackTrace();
            end(1);
        }
    }

    /** Containers have sessions of their own, and would stay. */
    private static void end(int status) {
        ProcessHandle.current().descendants().forEach(ProcessHandle::destroyForcibly);
        Runtime.getRuntime().halt(status);
    }

    private static void manager(String id) throws Exception {
        var conf = new YarnConfiguration();
        if (id != null) {
            conf.set(YarnConfiguration.RM_HA_ID, id);
        }
        var manager = new ResourceManager() {
            @Override
            protected void startWepApp() {
                if (Boolean.getBoolean("web")) {
                    super.startWepApp();
                }
            }

            // So it can demand Kerberos of its clients, with no KDC of its own.
            @Override
            protected void doSecureLogin() {}
        };
        manager.init(conf);
        manager.start();
        if (id != null) {
            var request = new StateChangeRequestInfo(RequestSource.REQUEST_BY_USER);
            manager.getRMContext().getRMAdminService().transitionToActive(request);
        }
        for (String line; (line = INPUT.readLine()) != null; ) {
            obey(manager, line.split(" "));
            System.out.println(new ObjectMapper().writeValueAsString(state(manager)));
        }
    }

    private static void obey(ResourceManager manager, String[] words) throws Exception {
        if (words[0].equals("kill")) {
            var request = KillApplicationRequest.newInstance(ApplicationId.fromString(words[1]));
            manager.getClientRMService().forceKillApplication(request);
        } else if (words[0].equals("keys")) {
            var context = manager.getRMContext();
            var masters = context.getAMRMTokenSecretManager();
            for (var keys : List.of(masters, context.getNMTokenSecretManager())) {
                var method = keys.getClass().getDeclaredMethod(words[1]);
                method.setAccessible(true);
                method.invoke(keys);
            }
        }
    }

    private static Map<String, Object> state(ResourceManager manager) {
        var applications = new TreeMap<String, Object>();
        manager.getRMContext().getRMApps().forEach((id, it) -> applications.put(
                id.toString(),
                Map.of("state", it.createApplicationState(),
                        "queue", it.getQueue(),
                        "user", it.getUser())));
        var scheduler = manager.getResourceScheduler();
        var metrics = scheduler.getRootQueueMetrics();
        return Map.of(
                "nodes", scheduler.getNumClusterNodes(),
                "applications", applications,
                "containers", metrics.getAllocatedContainers(),
                "asks", metrics.getPendingContainers(),
                "used", amounts(metrics.getAllocatedResources()));
    }

    private static Map<String, Long> amounts(Resource resource) {
        var amounts = new TreeMap<String, Long>();
        for (var each : resource.getResources()) {
            amounts.put(each.getName(), each.getValue());
        }
        return amounts;
    }

    private static void nodes(int count) throws Exception {
        for (int index = 0; index < count; index++) {
            var conf = new YarnConfiguration();
            for (var key : List.of("yarn.nodemanager.local-dirs", "yarn.nodemanager.log-dirs")) {
                conf.set(key, conf.get(key) + "/" + index);
            }
            var node = new NodeManager() {
                @Override
                protected WebServer createWebServer(Context context, ResourceView view,
                        ApplicationACLsManager acls, LocalDirsHandlerService dirs) {
                    return new WebServer(context, view, acls, dirs) {
                        @Override
                        protected void serviceStart() {}
                    };
                }
            };
            node.init(conf);
            node.start();
        }
    }
}
