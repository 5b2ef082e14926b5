"""Running `spark-submit --master yarn` against allot."""

import json
import sys
from contextlib import suppress
from pathlib import Path

import pyspark
import pytest
from lab import PATIENCE, REPOSITORY, until

HERE = Path(__file__).parent
PROBE = HERE / "spark_probe.py"
NEW = Path(pyspark.__file__).parent
OLD = REPOSITORY / "target/interop/spark-3.5/pyspark"
QUICK = "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC"

GPUS = {"spark.executor.resource.gpu.amount": 1, "spark.task.resource.gpu.amount": 1}


def settings(home):
    """They make for a quick start, and change nothing that allot is asked."""
    return {
        "spark.yarn.jars": f"local:{home}/jars/*",
        "spark.pyspark.python": sys.executable,
        "spark.executor.instances": 1,
        "spark.ui.enabled": "false",
        "spark.yarn.am.extraJavaOptions": QUICK,
        "spark.driver.extraJavaOptions": QUICK,
        "spark.executor.extraJavaOptions": QUICK,
    }


def flags(conf):
    return [f"--conf={key}={value}" for key, value in conf.items() if value is not None]


class Run:
    """One `spark-submit`, with a folder for its probe."""

    def __init__(self, folder, process, log):
        self.folder, self.process, self.log = folder, process, log

    def until(self, what, look):
        def seen():
            is_over = self.process.poll() is not None
            found = look()
            assert found or not is_over, f"Spark has ended before {what}"
            return found

        return until(what, seen)

    def step(self, name):
        file = self.folder / f"{name}.json"
        self.until(f"the step {name} is done", file.exists)
        return json.loads(file.read_text())

    def holders(self, count):
        """The tasks of allot's in which Spark's tasks are waiting for `go`."""

        def found():
            tasks = {int(file.name.removeprefix("holds-")) for file in self.folder.glob("holds-*")}
            return tasks if len(tasks) >= count else None

        return self.until(f"{count} executors hold tasks", found)

    def open(self, gate):
        (self.folder / gate).touch()

    def succeeds(self):
        assert self.process.wait(PATIENCE) == 0

    def fails(self):
        """Returns all that its terminal shows."""
        assert self.process.wait(PATIENCE) != 0
        return self.log.read_text()


class Spark:
    def __init__(self, lab):
        self.lab, self.home, self.count = lab, NEW, 0
        self.scratch = lab.folder / "scratch"
        self.base = lab.config.read_text().replace("[node]", f"[node]\nscratch = '{self.scratch}'")
        self.configure("")

    def configure(self, more):
        self.lab.config.write_text(f"{self.base}\n{more}")

    def env(self):
        own = {"SPARK_HOME": str(self.home), "SPARK_LOCAL_IP": "127.0.0.1"}
        own |= {"PYSPARK_PYTHON": sys.executable, "SPARK_LOCAL_DIRS": str(self.lab.folder)}
        return own | self.lab.json("spark", "env")

    def start(self, command, env):
        """`command` makes its words from the run's folder."""
        self.count += 1
        folder = self.lab.folder / f"run{self.count}"
        folder.mkdir()
        process = self.lab.start(folder.name, command(folder), env)
        return Run(folder, process, folder.with_suffix(".log"))

    def submit(self, *words, conf, program="spark-submit"):
        """In `words`, `FOLDER` stands for the run's."""
        conf = settings(self.home) | {"spark.yarn.appMasterEnv.SPARK_LOCAL_IP": "127.0.0.1"} | conf
        first = [self.home / "bin" / program, "--master=yarn", *flags(conf)]
        return self.start(
            lambda folder: [*first, *(str(it).replace("FOLDER", str(folder)) for it in words)],
            self.env(),
        )

    def probe(self, steps, *options, conf=GPUS):
        return self.submit(*options, PROBE, "FOLDER", *steps.split(), conf=conf)

    def gpus_in_use(self, job):
        running = self.lab.json("job", str(job))["running"]
        return sum(part["resource"] == "gpu" for task in running for part in task["grant"])

    def leaves_nothing(self, job, state="succeeded"):
        self.lab.attempt("wait", str(job))
        assert self.lab.json("job", str(job))["state"] == state
        staging = self.lab.folder / ".local/state/allot-spark/staging"
        until("its files are gone", lambda: not list(self.scratch.glob("*")))
        until("its staged files are gone", lambda: not list(staging.glob("*/.sparkStaging/*")))
        assert not processes_in(self.scratch)


def processes_in(folder):
    found = []
    for link in (it / "cwd" for it in Path("/proc").iterdir() if it.name.isdigit()):
        # It has ended, or is none of ours.
        with suppress(OSError):
            found += [link] if link.readlink().is_relative_to(folder) else []
    return found


@pytest.fixture
def spark(lab):
    return Spark(lab)
