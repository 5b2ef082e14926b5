"""A real ResourceManager and NodeManagers, on this machine's loopback address."""

import json
import os
import socket
import subprocess
from contextlib import ExitStack
from importlib.util import find_spec
from pathlib import Path

import pytest
from lab import PATIENCE, until
from yarn_oracle import HERE, JARS, write_xml

GPU = "acme.com/gpu"
LOOPBACK = "127.0.0.1"
SERVICES = ["address", "scheduler.address", "resource-tracker.address", "admin.address"]
WEB = "webapp.address"
ENDED = {"FINISHED", "FAILED", "KILLED"}

QUEUES = {
    "root.queues": "default,small",
    "root.default.capacity": "90",
    "root.default.user-limit-factor": "2",
    "root.small.capacity": "10",
    "root.small.maximum-allocation-mb": "256",
}

WITH_GPUS = {
    "yarn.resource-types": GPU,
    f"yarn.nodemanager.resource-type.{GPU}": "2",
    "yarn.scheduler.capacity.resource-calculator": (
        "org.apache.hadoop.yarn.util.resource.DominantResourceCalculator"
    ),
}

RESOURCE_MANAGER = {
    "recovery.enabled": "true",
    "nodemanagers.heartbeat-interval-ms": "200",
    "connect.retry-interval.ms": "200",
    "work-preserving-recovery.scheduling-wait-ms": "0",
    "ha.automatic-failover.enabled": "false",
    "cluster-id": "test",
}

NODE_MANAGER = {
    "hostname": LOOPBACK,
    "localizer.address": f"{LOOPBACK}:0",
    "resource.memory-mb": "4096",
    "resource.cpu-vcores": "4",
    "vmem-check-enabled": "false",
    "disk-health-checker.enable": "false",
    "resource-monitor.interval-ms": "0",
}


def prefixed(prefix, settings):
    return {prefix + key: value for key, value in settings.items()}


def free_addresses(count):
    with ExitStack() as stack:
        sockets = [stack.enter_context(socket.create_server((LOOPBACK, 0))) for _ in range(count)]
        return [f"{LOOPBACK}:{it.getsockname()[1]}" for it in sockets]


def logging_jars():
    """Hadoop's jars come with nothing that writes a log, and PySpark's do."""
    jars = Path(find_spec("pyspark").origin).parent / "jars"
    names = ["slf4j-api", "log4j-slf4j2-impl", "log4j-api"]
    return [jar for name in names for jar in jars.glob(f"{name}-*.jar")]


class YarnCluster:
    """Each node has 4 vcores, 4 GiB and 2 of `GPU`, which is the only custom type.

    `conf` is its folder of Hadoop's files. Containers get `claims` as ALLOT_CLAIM_DIR. Without
    `gpus` it counts only memory, as YARN does by default. With `ha` it has two ResourceManagers, of
    which one runs. `core` goes into core-site.xml. With `web`, the attribute of that name is the
    `host:port` of the running ResourceManager's pages and REST API.
    """

    def __init__(self, folder, nodes=2, gpus=True, ha=False, core=None, web=False):
        self.folder, self.nodes = folder, nodes
        self.conf, self.claims, self.logs = folder / "conf", folder / "claims", folder / "logs"
        self.ids = ["rm1", "rm2"] if ha else []
        self.daemons = {}
        self.serves_web, self.web = web, None

        suffixes = [f".{name}" for name in self.ids] or [""]
        services = [*SERVICES, WEB] if web else SERVICES
        keys = [service + suffix for service in services for suffix in suffixes]
        self.addresses = dict(zip(keys, free_addresses(len(keys)), strict=True))
        manager = {f"hostname{suffix}": LOOPBACK for suffix in suffixes} | self.addresses
        manager |= {"ha.enabled": str(ha).lower(), "ha.rm-ids": ",".join(self.ids)}
        node = {
            "local-dirs": f"{folder}/local",
            "log-dirs": str(self.logs),
            "admin-env": f"ALLOT_CLAIM_DIR={self.claims}",
        }
        site = {"yarn.scheduler.minimum-allocation-mb": "128"} | (WITH_GPUS if gpus else {})
        site |= prefixed("yarn.resourcemanager.", RESOURCE_MANAGER | manager)
        site |= prefixed("yarn.nodemanager.", NODE_MANAGER | node)
        common = {"hadoop.tmp.dir": f"{folder}/tmp", "ipc.client.connect.max.retries": "0"}

        self.conf.mkdir(parents=True)
        write_xml(self.conf / "yarn-site.xml", site)
        write_xml(self.conf / "core-site.xml", common | (core or {}))
        queues = prefixed("yarn.scheduler.capacity.", QUEUES)
        write_xml(self.conf / "capacity-scheduler.xml", queues)
        # Java resolves no other name.
        (folder / "hosts").write_text(f"{LOOPBACK} localhost {socket.gethostname()}\n")

    def __enter__(self):
        with ExitStack() as stack:
            stack.push(self)
            self._run("nodes", str(self.nodes))
            self.start_manager()
            stack.pop_all()
        return self

    def __exit__(self, *_):
        for daemon in self.daemons.values():
            daemon.communicate(timeout=PATIENCE)

    def _run(self, name, *arguments):
        classes = os.pathsep.join(map(str, [self.conf, *logging_jars(), JARS / "*"]))
        java = ["java", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-cp", classes]
        java += [f"-Djdk.net.hosts.file={self.folder}/hosts", "-Dlog4j2.simplelogLevel=INFO"]
        java += ["-Djava.security.krb5.realm=TEST", f"-Djava.security.krb5.kdc={LOOPBACK}"]
        java += [f"-Dweb={self.serves_web}"]
        with (self.folder / f"{name}.log").open("a") as log:
            self.daemons[name] = subprocess.Popen(
                [*java, HERE / "YarnDaemons.java", name, *arguments],
                cwd=self.folder,
                env={key: os.environ[key] for key in ("PATH", "JAVA_HOME") if key in os.environ},
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                text=True,
            )

    def start_manager(self):
        """It recovers what the last one stored. With `ha`, the two take turns."""
        self._run("manager", *self.ids[:1])
        self.web = self.addresses.get(".".join([WEB, *self.ids[:1]]))
        self.ids.reverse()
        until("the nodes have joined", lambda: self.state()["nodes"] == self.nodes)

    def kill_manager(self):
        manager = self.daemons.pop("manager")
        manager.kill()
        manager.communicate(timeout=PATIENCE)

    def kill_nodes(self):
        """With their containers, and without a word to the ResourceManager."""
        self.daemons.pop("nodes").communicate(timeout=PATIENCE)

    def state(self, command="show"):
        """The ResourceManager's `nodes`, `applications`, `containers`, `asks` and `used`."""
        for name, daemon in self.daemons.items():
            assert daemon.poll() is None, (self.folder / f"{name}.log").read_text()
        manager = self.daemons["manager"]
        print(command, file=manager.stdin, flush=True)
        answer = manager.stdout.readline()
        assert answer, (self.folder / "manager.log").read_text()
        return json.loads(answer)

    def applications(self):
        """Those that have not ended, by id."""
        known = self.state()["applications"]
        return {name: it for name, it in known.items() if it["state"] not in ENDED}

    def kill_application(self, name):
        self.state(f"kill {name}")

    def announce_keys(self):
        """New keys for the tokens of masters and nodes, as YARN makes them each day."""

        def received():
            return (self.folder / "nodes.log").read_text().count("NMTokenSecretManagerInNM Rolling")

        expected = received() + self.nodes
        self.state("keys rollMasterKey")
        until("the nodes have the new key", lambda: received() == expected)

    def activate_keys(self):
        self.state("keys activateNextMasterKey")

    def is_empty(self):
        state = self.state()
        return not (self.applications() or state["containers"] or state["asks"])


@pytest.fixture(scope="module")
def yarn(tmp_path_factory):
    """One for all tests of a file, which should each leave it empty."""
    with YarnCluster(tmp_path_factory.mktemp("yarn")) as cluster:
        yield cluster
