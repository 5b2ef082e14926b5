"""A real server and real agents on each real manager: from no node, through a backlog, to none."""

import json
import os
import signal
from contextlib import suppress
from pathlib import Path

import pytest
from lab import BINARY, until
from pool_driver import toml
from yarn_cluster import GPU

GATED = 'echo "$ALLOT_RESOURCE_GPU" >gpu-$ALLOT_TASK_INDEX; until [ -e go ]; do sleep 0.1; done'


class Head:
    """A server with no node of its own, and a pool of up to five nodes with one GPU each."""

    def __init__(self, lab, sandbox=None, names=None, **keys):
        self.lab, self.node = lab, lab.folder / "node.toml"
        self.node.write_text(
            f"node.claim_dir = '{lab.folder}/claims'\n"
            "node.resources.gpu.addresses = ['0', '1', '2', '3']"
        )
        pool = {"name": "p", "cpus": 1, "memory": "512MiB", "gpus": 1, "max": 5}
        pool |= {"config": self.node, "idle_timeout": "2s"}
        lab.config.write_text(
            "node.runs_tasks = false\nserver.listen = '127.0.0.1:0'\n"
            f"yarn.names = {toml(names or {})}\npool = [{toml(pool | keys)}]"
        )
        if sandbox:
            lab.enter, lab.env = sandbox.enter, lab.env | sandbox.env
        self.servers = 0
        self.serve()

    def serve(self):
        self.servers += 1
        self.server = self.lab.start(
            f"server{self.servers}", [*self.lab.enter, BINARY, "serve"], {}
        )
        until("it serves", lambda: self.lab.attempt("nodes").returncode == 0)

    def restart(self):
        self.server.kill()
        self.server.wait()
        self.serve()

    def pool(self):
        return self.lab.json("pools")[0]

    def submit(self, *flags):
        return self.lab.ok("submit", "--gpus=1", *flags, "--", "sh", "-c", GATED)

    def running(self, job):
        """The node of each running task, by index."""
        return {task["index"]: task["node"] for task in self.lab.json("job", job)["running"]}

    def gpus(self, indices):
        files = [self.lab.folder / f"gpu-{index}" for index in indices]
        until("the tasks are up", lambda: all(it.exists() and it.read_text() for it in files))
        return sorted(file.read_text().strip() for file in files)

    def agents(self):
        """The process of each, by name. Only this test's are given its file."""
        found = {}
        for process in Path("/proc").glob("[0-9]*"):
            with suppress(OSError):
                words = (process / "cmdline").read_text(errors="replace").split("\0")
                if words[1:2] == ["agent"] and f"--config={self.node}" in words:
                    found[words[3].removeprefix("--name=")] = int(process.name)
        return found

    def finish(self, job, is_manager_empty):
        (self.lab.folder / "go").touch()
        self.lab.ok("wait", job)
        counts = ["target", "starting", "live", "leaving"]
        until("the pool is empty", lambda: not any(map(self.pool().get, counts)))
        until("the manager is empty", is_manager_empty)
        assert self.agents() == {}
        assert self.lab.json("nodes", "--all") == self.lab.json("token", "list") == []


def grows_and_shrinks(head, reason, is_manager_empty):
    """The manager has four GPUs, so the fifth task waits for it."""
    lab = head.lab
    assert (head.pool()["target"], lab.json("nodes")) == (0, [])
    job = head.submit("--array=1-5", "--retries=1")
    until("four tasks run", lambda: len(head.running(job)) == 4)
    first = head.running(job)
    assert head.gpus(first) == ["0", "1", "2", "3"]
    until("`why` has the manager's reason", lambda: reason in lab.ok("why", job))
    assert [head.pool()[count] for count in ["target", "starting", "live"]] == [5, 1, 4]

    lost, node = first.popitem()
    os.kill(head.agents()[node], signal.SIGKILL)
    until("its node is gone", lambda: node not in head.running(job).values())
    assert node in head.pool()["last_error"]

    head.restart()
    until("another has its GPU", lambda: len(head.running(job)) == 4)
    assert first.items() <= head.running(job).items()
    head.finish(job, is_manager_empty)
    for index in range(1, 6):
        kinds = [it["outcome"]["kind"] for it in lab.json("job", f"{job}.{index}")["attempts"]]
        assert kinds == ["node_gone"] * (index == lost) + ["exited"]


@pytest.mark.short
def test_kubernetes(kubernetes, lab):
    template = lab.folder / "pod.json"
    template.write_text(json.dumps(kubernetes.template(lab.folder)))
    keys = {"kubeconfig": kubernetes.kubeconfig, "template": template}
    head = Head(lab, kubernetes, kubernetes=keys)
    grows_and_shrinks(
        head, "Insufficient nvidia.com/gpu", lambda: not kubernetes.names("pods,secrets")
    )


@pytest.mark.short
def test_slurm(slurm, lab):
    grows_and_shrinks(Head(lab, slurm, slurm={}), "Resources", lambda: not slurm.jobs())


@pytest.mark.short
def test_yarn_with_only_a_custom_type(yarn, lab):
    head = Head(lab, names={"gpu": GPU}, yarn={"conf": yarn.conf})
    grows_and_shrinks(head, f"an agent needs 1 {GPU}", yarn.is_empty)


def test_agents_on_one_host_get_different_gpus_though_yarn_knows_none(yarn, lab):
    head = Head(lab, yarn={"conf": yarn.conf})
    job = head.submit("--array=1-2")
    assert len(set(head.gpus([1, 2]))) == 2
    assert yarn.state()["used"][GPU] == 0
    assert "no resource type yarn.io/gpu" in lab.ok("pools")
    head.finish(job, yarn.is_empty)


def test_a_task_starts_on_slurm_only_if_its_time_fits(slurm, lab):
    head = Head(lab, slurm, slurm={"time": "10m"})
    assert "at most 9m" in lab.attempt("submit", "--time=10m", "--", "true").stderr
    job = head.submit("--time=8m", "--nodes=2")
    until("it runs", lambda: head.running(job))
    assert [node["ends"] is not None for node in lab.json("nodes")] == [True, True]
    head.finish(job, lambda: not slurm.jobs())


def test_a_request_that_is_no_longer_needed_is_taken_back(slurm, lab):
    slurm.ok("sbatch", "--gres=gpu:4", "--mem=1", "--output=/dev/null", "--wrap=sleep inf")
    head = Head(lab, slurm, slurm={}, idle_timeout="1h")
    job = head.submit("--array=1-3")
    until("three are asked for", lambda: len(slurm.jobs()) == 4)
    lab.ok("cancel", job)
    until("they are taken back", lambda: len(slurm.jobs()) == 1)


def test_a_managers_refusal_reaches_why_and_a_reload_ends_it(slurm, lab):
    head = Head(lab, slurm, slurm={"partition": "nowhere"})
    job = head.submit()
    until("`why` has it", lambda: "invalid partition" in lab.ok("why", job).lower())
    lab.config.write_text(lab.config.read_text().replace("nowhere", "main"))
    until("it is reloaded", lambda: lab.attempt("reload").returncode == 0)
    head.finish(job, lambda: not slurm.jobs())
