"""Times `spark-submit --master yarn` on YARN and on allot, and weighs their idle daemons.

    target/venv/bin/python tests/interop/spark_start.py [--rounds N] [--only SYSTEM]

It needs what .ci/interop installs, and target/release/allot unless ALLOT_TEST_BINARY names another.
The two systems are up together and take turns, so that whatever else the host does slows both.
"""

import argparse
import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from http.client import HTTPConnection
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

os.environ.setdefault("ALLOT_TEST_BINARY", str(Path(__file__).parents[2] / "target/release/allot"))

import pyspark
from lab import BINARY, PATIENCE, Lab, until
from yarn_cluster import (
    GPU,
    LOOPBACK,
    SERVICES,
    WEB,
    WITH_GPUS,
    free_addresses,
    logging_jars,
    prefixed,
)
from yarn_oracle import HERE, JARS, write_xml

TIME_TARGET, MEMORY_TARGET = 0.8, 0.1

# Seconds without a job before a submission, and before memory is read. YARN deletes an
# application's files some time after it ends.
PAUSE, IDLE = 3, 10

SPARK_HOME = Path(pyspark.__file__).parent
VARIANTS = {
    "jars staged": {},
    "jars local": {"spark.yarn.jars": f"local:{SPARK_HOME}/jars/*"},
}

ALLOT_CONFIG = """\
[node]
cpus = 4
memory = "4GiB"
scratch = {scratch}

[node.resources.gpu]
addresses = ["0", "1"]

[yarn]
names = {{ gpu = "{gpu}" }}
"""

# All else is Hadoop's default, heartbeats included.
NODE_MANAGER = {
    "hostname": LOOPBACK,
    "resource.memory-mb": "4096",
    "resource.cpu-vcores": "4",
    # The default kills Spark's JVMs for address space that they never touch.
    "vmem-check-enabled": "false",
    "disk-health-checker.max-disk-utilization-per-disk-percentage": "100",
}


@dataclass
class System:
    daemons: list[subprocess.Popen]
    # What sends spark-submit to it.
    env: dict[str, str]

    def processes(self):
        return [pid for daemon in self.daemons for pid in family(daemon.pid)]

    def rest(self, seconds):
        """Waits for the last job's JVMs to exit, and then for so long."""

        def containers():
            below = set(self.processes()) - {daemon.pid for daemon in self.daemons}
            return [pid for pid in below if read_proc(f"{pid}/comm") == "java\n"]

        until("the containers have exited", lambda: not containers())
        time.sleep(seconds)

    def memory(self):
        """In MiB."""
        assert all(daemon.poll() is None for daemon in self.daemons), "a daemon has exited"
        text = "".join(read_proc(f"{pid}/smaps_rollup") for pid in self.processes())
        rows = [line.split() for line in text.splitlines()]
        return {
            kind: sum(int(row[1]) for row in rows if row[0] == f"{kind.title()}:") / 1024
            for kind in ("RSS", "PSS")
        }


def read_proc(path):
    """Empty if the process is gone."""
    try:
        return Path("/proc", path).read_text(errors="replace")
    except (FileNotFoundError, ProcessLookupError):
        return ""


def family(root):
    """A process and its descendants."""
    children = {}
    for entry in Path("/proc").iterdir():
        if entry.name.isdigit() and (stat := read_proc(f"{entry.name}/stat")):
            parent = int(stat.rpartition(")")[2].split()[1])
            children.setdefault(parent, []).append(int(entry.name))
    found = [root]
    for pid in found:
        found += children.get(pid, [])
    return found


@contextmanager
def running(command, env, log, **options):
    """Ends it and its descendants afterwards, and shows the end of its log after a failure."""
    with log.open("w") as output:
        options = {"stdin": subprocess.DEVNULL, "stdout": output, "stderr": output} | options
        with subprocess.Popen(command, cwd=log.parent, env=env, **options) as process:
            try:
                yield process
            except Exception:
                lines = log.read_text(errors="replace").splitlines()
                print(f"== {log.name}", *lines[-40:], sep="\n", file=sys.stderr)
                raise
            finally:
                for pid in family(process.pid) if process.poll() is None else []:
                    with suppress(ProcessLookupError):
                        os.kill(pid, signal.SIGKILL)


def await_start(what, daemons, look):
    def is_up():
        assert all(daemon.poll() is None for daemon in daemons), f"{what} has exited"
        return look()

    until(f"{what} is up", is_up)


def base_env():
    # Spark starts its containers with $JAVA_HOME/bin/java.
    java_home = os.environ.get("JAVA_HOME") or Path(shutil.which("java")).resolve().parents[1]
    return {"PATH": os.environ["PATH"], "JAVA_HOME": str(java_home)}


def active_nodes(web):
    connection = HTTPConnection(web, timeout=PATIENCE)
    try:
        connection.request("GET", "/ws/v1/cluster/metrics", headers={"Accept": "application/json"})
        return json.load(connection.getresponse())["clusterMetrics"]["activeNodes"]
    except (ConnectionError, json.JSONDecodeError):
        return 0
    finally:
        connection.close()


@contextmanager
def yarn(folder):
    """Hadoop's own main classes, in a JVM each, where the tests' YarnCluster is tuned for speed."""
    conf = folder / "conf"
    conf.mkdir()
    services = [f"resourcemanager.{service}" for service in [*SERVICES, WEB]]
    services += [f"nodemanager.{service}" for service in ["address", "localizer.address", WEB]]
    addresses = dict(zip(services, free_addresses(len(services)), strict=True))
    site = WITH_GPUS | prefixed("yarn.", addresses | {"resourcemanager.hostname": LOOPBACK})
    site |= prefixed("yarn.nodemanager.", NODE_MANAGER | {"log-dirs": f"{folder}/logs"})
    write_xml(conf / "yarn-site.xml", site)
    write_xml(conf / "core-site.xml", {"hadoop.tmp.dir": f"{folder}/tmp"})
    queues = {"root.queues": "default", "root.default.capacity": "100"}
    write_xml(conf / "capacity-scheduler.xml", prefixed("yarn.scheduler.capacity.", queues))
    # Java resolves no other name.
    (folder / "hosts").write_text(f"{LOOPBACK} localhost {socket.gethostname()}\n")

    env = base_env()
    classes = os.pathsep.join(map(str, [conf, *logging_jars(), JARS / "*"]))
    # Like Hadoop's scripts, this leaves the heap, the collector and the compiler to the JVM.
    java = [f"{env['JAVA_HOME']}/bin/java", "-Djava.net.preferIPv4Stack=true", "-cp", classes]
    java += [f"-Djdk.net.hosts.file={folder}/hosts", f"-Djava.io.tmpdir={folder}"]
    java += ["-Dlog4j2.simplelogLevel=INFO"]
    with ExitStack() as stack:
        daemons = []
        for name in ("ResourceManager", "NodeManager"):
            command = [*java, f"org.apache.hadoop.yarn.server.{name.lower()}.{name}"]
            daemons.append(stack.enter_context(running(command, env, folder / f"{name}.log")))
        await_start("YARN", daemons, lambda: active_nodes(addresses[f"resourcemanager.{WEB}"]))
        yield System(daemons, {"HADOOP_CONF_DIR": str(conf)})


@contextmanager
def allot(folder):
    lab = Lab(folder)
    lab.env |= base_env()
    scratch = folder / "scratch"
    scratch.mkdir()
    lab.config.write_text(ALLOT_CONFIG.format(scratch=json.dumps(str(scratch)), gpu=GPU))
    with running([BINARY, "serve"], lab.env, folder / "allot.log") as server:
        try:
            await_start("allot", [server], lambda: lab.attempt("nodes").returncode == 0)
            yield System([server], lab.json("spark", "env"))
        finally:
            lab.attempt("shutdown", "--cancel")


SYSTEMS = {"yarn": yarn, "allot": allot}


def first_task(system, folder, variant):
    """The seconds from starting spark-submit until its task starts."""
    script = folder / "list-gpus.sh"
    script.write_text("""#!/bin/sh\necho '{"name": "gpu", "addresses": ["0"]}'\n""")
    script.chmod(0o755)
    settings = {
        # Spark's default of two would not fit on the node.
        "executor.instances": 1,
        "executor.resource.gpu.amount": 1,
        "executor.resource.gpu.discoveryScript": script,
        "task.resource.gpu.amount": 1,
        "yarn.resourceGpuDeviceName": GPU,
        "yarn.stagingDir": (folder / "staging").as_uri(),
        "yarn.appMasterEnv.SPARK_LOCAL_IP": LOOPBACK,
        "driver.host": LOOPBACK,
        "local.dir": folder,
        "pyspark.python": sys.executable,
        "ui.enabled": "false",
    }
    settings = prefixed("spark.", settings) | VARIANTS[variant]
    command = [SPARK_HOME / "bin/spark-submit", "--master=yarn", "--deploy-mode=client"]
    command += [f"--conf={key}={value}" for key, value in settings.items()]
    command += [HERE / "spark_first_task.py"]
    env = {"HOME": str(folder), "SPARK_HOME": str(SPARK_HOME), "SPARK_LOCAL_IP": LOOPBACK}
    env |= base_env() | system.env

    submitted = time.time()
    with running(command, env, folder / "spark.log", stdout=subprocess.PIPE) as submit:
        output, _ = submit.communicate(timeout=PATIENCE)
        assert submit.returncode == 0, "spark-submit has failed"
    report = json.loads(output.splitlines()[-1])
    assert len(report["gpus"]) == 1, report
    return report["started"] - submitted


def idle_memory(systems, when):
    time.sleep(IDLE)
    rows = {}
    for name, system in systems.items():
        for kind, amount in system.memory().items():
            rows.setdefault(f"{kind} {when} (MiB)", {})[name] = [amount]
    return rows


def start_times(systems, folder, rounds):
    rows = {}
    for variant in VARIANTS:
        row = rows[f"first task, {variant} (s)"] = {name: [] for name in systems}
        for turn in range(rounds + 1):
            for name, system in systems.items():
                seconds = first_task(system, folder, variant)
                print(f"{variant}, {turn or 'warm-up'}, {name}: {seconds:.2f} s", file=sys.stderr)
                row[name] += [seconds] if turn else []
                system.rest(PAUSE)
    return rows


def summary(samples):
    spread = f" ({min(samples):.1f} to {max(samples):.1f})" if len(samples) > 1 else ""
    return f"{median(samples):.1f}{spread}"


def show(rows, target):
    for title, row in rows.items():
        cells = [f"{name} {summary(samples):22}" for name, samples in row.items()]
        if len(row) == len(SYSTEMS):
            ratio = median(row["allot"]) / median(row["yarn"])
            verdict = "met" if ratio <= target else "missed"
            cells.append(f"allot/yarn {ratio:.3f} (target {target}: {verdict})")
        print(f"{title:30}{''.join(cells)}".rstrip())


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--rounds", type=int, default=5, help="after one warm-up (default: 5)")
    parser.add_argument("--only", choices=SYSTEMS, help="leave the other system out")
    options = parser.parse_args()
    if options.rounds < 1:
        parser.error("--rounds must be at least 1")
    if options.only != "yarn" and not BINARY.exists():
        parser.error(f"{BINARY} is missing: build it, or set ALLOT_TEST_BINARY")
    # So that the daemons are ended then too.
    signal.signal(signal.SIGTERM, signal.default_int_handler)

    with ExitStack() as stack:
        folder = Path(stack.enter_context(TemporaryDirectory()))
        systems = {}
        for name in [options.only] if options.only else SYSTEMS:
            (folder / name).mkdir()
            systems[name] = stack.enter_context(SYSTEMS[name](folder / name))
        memory = idle_memory(systems, "before any job")
        times = start_times(systems, folder, options.rounds)
        memory |= idle_memory(systems, "after the jobs")

    cpus = len(os.sched_getaffinity(0))
    print(f"Spark {pyspark.__version__}, {cpus} CPUs, median and range of {options.rounds} rounds")
    show(times, TIME_TARGET)
    show(memory, MEMORY_TARGET)


if __name__ == "__main__":
    main()
