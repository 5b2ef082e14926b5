"""A cluster in namespaces and cgroups of its own: see sandbox.sh."""

import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest
from lab import PATIENCE, until

HERE = Path(__file__).parent


class Sandbox:
    """`enter` goes before a command that is to use the cluster's network, and `env` lets that find
    the cluster. Any user can reach `folder`, and the cluster sees the machine's files."""

    def __init__(self):
        if os.geteuid() != 0 or not Path("/sys/fs/cgroup/freezer").exists():
            assert "ALLOT_TEST_NO_SKIP" not in os.environ
            pytest.skip("a cluster needs root, and version 1 of cgroups")
        self.folder = Path(tempfile.mkdtemp(prefix="allot-cluster-"))
        self.folder.chmod(0o755)
        self.env = {"PATH": os.environ["PATH"]}
        self.process = None

    def start(self, script, **variables):
        with (self.folder / "sandbox.log").open("w") as log:
            self.process = subprocess.Popen(
                ["bash", HERE / "sandbox.sh", HERE / script],
                cwd=self.folder,
                env=self.env | {"HOME": str(self.folder)} | variables,
                umask=0o022,
                stdin=subprocess.PIPE,
                stdout=log,
                stderr=log,
            )

        def is_ready():
            assert self.process.poll() is None, "the cluster did not start"
            return (self.folder / "ready").exists()

        until("the cluster is ready", is_ready)
        pid = (self.folder / "pid").read_text().strip()
        self.enter = ["nsenter", f"--target={pid}", "--net"]
        # This one also joins the node's processes and mounts.
        self.on_node = [*self.enter, "--mount", "--uts", f"--pid=/proc/{pid}/ns/pid_for_children"]

    def attempt(self, *command, input="", enter=None):
        return subprocess.run(
            [*(enter or self.enter), *command],
            cwd=self.folder,
            env=self.env | {"HOME": str(self.folder)},
            input=input,
            capture_output=True,
            text=True,
            timeout=PATIENCE,
        )

    def ok(self, *command, **options):
        ran = self.attempt(*command, **options)
        assert ran.returncode == 0, ran.stderr
        return ran.stdout.strip()

    def logs(self):
        paths = [self.folder / "sandbox.log", *sorted(self.folder.glob("logs/*.log"))]
        return {path.name: path.read_text(errors="replace") for path in paths}

    def close(self):
        if self.process:
            self.process.communicate(timeout=PATIENCE)
            for name, text in self.logs().items():
                print(f"== {name}", *text.splitlines()[-15:], sep="\n")
        shutil.rmtree(self.folder)
        assert not self.process or self.process.returncode == 0
