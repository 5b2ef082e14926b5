"""A make-believe host with four GPUs for one test, and ways to wait for things to happen."""

import json
import os
import signal
import subprocess
import time
from contextlib import suppress
from pathlib import Path

REPOSITORY = Path(__file__).resolve().parents[2]
BINARY = Path(os.environ["ALLOT_TEST_BINARY"]).resolve()

# In seconds. Only a test that is failing ever waits this long.
PATIENCE = int(os.environ.get("ALLOT_TEST_PATIENCE", "600"))


def until(what, look):
    """Returns the first true value of `look()`."""
    deadline = time.monotonic() + PATIENCE
    while not (seen := look()):
        assert time.monotonic() < deadline, f"gave up waiting until {what}"
        time.sleep(0.05)
    return seen


class Lab:
    def __init__(self, folder):
        self.folder = folder
        self.config = folder / "allot.toml"
        self.config.write_text((REPOSITORY / "examples/lab.toml").read_text())
        self.processes = {}
        # What goes before each command, to run it in another network.
        self.enter = []
        # Nothing of the tester's own set-up.
        self.env = {key: os.environ[key] for key in ("PATH", "JAVA_HOME") if key in os.environ}
        self.env |= {
            "HOME": str(folder),
            "ALLOT": str(BINARY),
            "ALLOT_CONFIG": str(self.config),
            "ALLOT_HOME": str(folder / "home"),
            "ALLOT_CLAIM_DIR": str(folder / "claims"),
        }

    def attempt(self, *arguments):
        return subprocess.run(
            [*self.enter, BINARY, *arguments],
            cwd=self.folder,
            env=self.env,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=PATIENCE,
        )

    def ok(self, *arguments):
        ran = self.attempt(*arguments)
        assert ran.returncode == 0, ran.stderr
        return ran.stdout.strip()

    def json(self, *arguments):
        return json.loads(self.ok(*arguments, "--json"))

    def start(self, name, command, env):
        """Runs a peer until the test is over. What it prints is shown if the test fails."""
        log = self.folder / f"{name}.log"
        with log.open("w") as output:
            self.processes[log] = subprocess.Popen(
                command,
                cwd=self.folder,
                env=self.env | env,
                stdin=subprocess.PIPE,
                stdout=output,
                stderr=output,
                process_group=0,
            )
        return self.processes[log]

    def close(self):
        for log, process in self.processes.items():
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.communicate()
            print(f"== {log.name}", log.read_text(errors="replace"), sep="\n")
        self.attempt("shutdown", "--cancel")
