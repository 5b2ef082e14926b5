"""NVIDIA's own driver, and CUDA programs on a real card. They need root and an idle GPU."""

import json
import os
import re
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from lab import REPOSITORY, until

pytestmark = pytest.mark.skipif(
    not (shutil.which("nvidia-smi") and os.geteuid() == 0), reason="needs root and an NVIDIA GPU"
)

CUDA = [sys.executable, str(Path(__file__).with_name("cuda_task.py"))]
READERS = {
    "nvml": "",
    "smi": '[[node.plugins]]\nname = "nvidia"\nsettings = { library = "/nonexistent" }\n',
}


def smi(query):
    command = ["nvidia-smi", "--id=0", f"--query-{query}", "--format=csv,noheader,nounits"]
    return subprocess.check_output(command, text=True).strip()


@pytest.fixture
def card():
    uuid, name, mebibytes, pci = smi("gpu=uuid,name,memory.total,pci.bus_id").split(", ")
    return {"uuid": uuid, "model": name, "memory": int(mebibytes) << 20, "pci": pci[4:].lower()}


@pytest.fixture
def serve(lab, card):
    """Starts a server on the first card alone."""
    lab.env |= {key: os.environ[key] for key in ["LD_LIBRARY_PATH"] if key in os.environ}

    def serve(config="", name="server"):
        lab.config.write_text(config)
        only_first = {"CUDA_VISIBLE_DEVICES": card["uuid"]}
        server = lab.start(name, [lab.env["ALLOT"], "serve"], only_first)
        until("it serves", lambda: server.poll() or lab.attempt("nodes").returncode == 0)
        assert server.poll() is None
        return server

    return serve


def gpu(lab):
    [node] = lab.json("nodes")
    [gpus] = [resource for resource in node["resources"] if resource["name"] == "gpu"]
    return gpus["devices"][0] | {"outages": node["outages"]}


def pid_when_up(lab, name):
    path = lab.folder / f"{name}.up"
    until(f"{name} is on the GPU", path.exists)
    return int(path.read_text())


def release(lab, name):
    (lab.folder / f"{name}.go").touch()


@pytest.mark.parametrize("reader", READERS)
def test_discovery_agrees_with_the_driver(lab, serve, card, reader):
    serve(READERS[reader])
    [found] = [it for it in lab.json("discover") if it["name"] == "gpu"]
    device = found["devices"][0]
    assert (found["found_by"], device["address"]) == ("nvidia", "0")
    assert {key: (device | device["attributes"])[key] for key in card} == card
    information = Path(f"/proc/driver/nvidia/gpus/{card['pci']}/information").read_text()
    minor = re.search(r"Device Minor:\s*(\d+)", information)[1]
    assert device["files"][0] == f"/dev/nvidia{minor}"


@pytest.mark.parametrize("visible_as", ["uuid", "index"])
@pytest.mark.parametrize("fence", ["required", "landlock", "off"])
def test_a_task_computes_on_the_card_it_was_granted(lab, serve, card, fence, visible_as):
    serve(f'[node]\nisolation.devices = "{fence}"\nresources.gpu.visible_as = "{visible_as}"')
    seen = json.loads(lab.ok("run", "--gpus", "1", "--", *CUDA, "show"))
    assert seen == {"answer": 42, "uuids": [card["uuid"]]}


@pytest.mark.parametrize("fence", ["required", "landlock", "off"])
def test_only_a_fence_stops_a_task_that_names_a_card_itself(lab, serve, card, fence):
    serve(f'node.isolation.devices = "{fence}"')
    assert "CUDA_ERROR_NO_DEVICE" in lab.attempt("run", "--", *CUDA, "show").stderr
    ran = lab.attempt("run", "--", "env", f"CUDA_VISIBLE_DEVICES={card['uuid']}", *CUDA, "show")
    listed = lab.attempt("run", "--", "nvidia-smi", "-L").stdout
    is_open = fence == "off"
    assert (ran.returncode == 0, card["uuid"] in listed) == (is_open, is_open), ran.stderr


def test_the_drivers_open_files_reach_no_task_and_no_keeper(lab, serve):
    server = serve()
    assert "/dev/nvidia" in subprocess.getoutput(f"ls -l /proc/{server.pid}/fd")
    assert "nvidia" not in lab.ok("run", "--", "sh", "-c", "ls -l /proc/$$/fd/ /proc/$PPID/fd/")


@pytest.mark.parametrize("reader", READERS)
def test_halves_share_a_card_and_an_excess_is_shown(lab, serve, card, reader):
    serve(READERS[reader])
    sizes = {"modest": card["memory"] // 4, "greedy": card["memory"] * 6 // 10}
    for name, size in sizes.items():
        lab.ok("submit", "--gpus", "0.5", "--", *CUDA, f"allocate={size}", f"spin={name}")
    lab.ok("submit", "--gpu-memory", "1G", "--", *CUDA, "show")
    pids = {pid_when_up(lab, name) for name in sizes}
    assert set(map(int, smi("compute-apps=pid").split())) == pids
    assert lab.json("job", "3")["waiting"]["kind"] == "room"

    [warning] = until("it is seen", lambda: lab.json("job", "2")["warnings"])
    assert (warning["kind"], warning["memory_share"]) == ("above_share", card["memory"] // 2)
    until("the card is busy", lambda: (gpu(lab)["utilization"] or 0) > 0.5)
    assert lab.json("job", "1")["warnings"] == []
    assert gpu(lab)["outages"] == []
    assert gpu(lab)["memory_used"] == pytest.approx(int(smi("gpu=memory.used")) << 20, abs=1 << 26)

    release(lab, "modest")
    lab.ok("wait", "1", "3")


def test_a_share_by_memory_can_be_allocated(lab, serve, card):
    serve()
    quarter = f"{card['memory'] // 4}B"
    fill = f"{' '.join(CUDA)} allocate=$((ALLOT_MEMORY_GPU * 9 / 10)) hold=$ALLOT_TASK_INDEX"
    lab.ok("submit", "--gpu-memory", quarter, "--array", "1-4", "--", "sh", "-c", fill)
    assert len({pid_when_up(lab, index) for index in "1234"}) == 4
    assert lab.json("job", "1")["warnings"] == []


FRAMEWORKS = {
    "torch": "take = lambda size: torch.empty(size // 4, device='cuda')",
    "jax": "from jax.numpy import zeros\n"
    "take = lambda size: zeros((size >> 22, 1 << 20)).block_until_ready()",
}


@pytest.mark.parametrize("framework", FRAMEWORKS)
def test_the_manual_keeps_a_framework_within_its_share(lab, serve, framework):
    pytest.importorskip(framework)
    serve()
    manual = (REPOSITORY / "docs/isolation.md").read_text()
    common, *parts = re.search(r"```python\n(.*?)```", manual, re.S)[1].split("\n# ")
    [part] = [part for part in parts if part.lower().removeprefix("py").startswith(framework)]
    script = f"""{common}\n# {part}\n{FRAMEWORKS[framework]}
granted = int(os.environ["ALLOT_MEMORY_GPU"])
kept = take(granted * 7 // 10)
print("within", flush=True)
take(granted * 3 // 10)
"""
    ran = lab.attempt("run", "--gpus", "0.25", "--", sys.executable, "-c", script)
    assert (ran.returncode, ran.stdout) == (1, "within\n"), ran.stderr
    assert "out of memory" in ran.stderr.lower()


@pytest.mark.parametrize("reader", READERS)
def test_a_card_waits_for_a_program_outside_allot(lab, serve, reader):
    serve(READERS[reader])
    lab.start("outsider", [*CUDA, "hold=outsider"], {})
    pid = pid_when_up(lab, "outsider")
    until("it is seen", lambda: gpu(lab)["outages"])
    lab.ok("submit", "--gpus", "1", "--", *CUDA, "show")
    [outage] = lab.json("why", "1")["waiting"]["outages"]
    assert (outage["kind"], outage["pid"]) == ("busy", pid)
    assert (
        lab.attempt("claim", "gpu", str(len(lab.json("discover")[0]["addresses"]))).returncode == 1
    )
    release(lab, "outsider")
    lab.ok("wait", "1")


def test_a_cards_memory_is_free_for_the_next_task_however_the_last_one_ended(lab, serve, card):
    serve()
    fill = f"{' '.join(CUDA)} allocate={card['memory'] * 9 // 10}"
    leave_a_daemon = f"setsid {fill} spin=daemon & until [ -e daemon.up ]; do sleep 0.05; done"
    for script in (f"{fill} spin=cancelled", f"exec {fill} spin=killed", leave_a_daemon, fill):
        lab.ok("submit", "--gpus", "1", "--", "sh", "-c", script)
    pid_when_up(lab, "cancelled")
    lab.ok("cancel", "1")
    os.kill(pid_when_up(lab, "killed"), signal.SIGKILL)
    lab.ok("wait", "3", "4")
    assert smi("compute-apps=pid") == ""


def test_a_team_gets_its_card_back_with_all_its_memory(lab, serve, card):
    serve('reclaim.grace = "1s"\nqueue = [{name = "owner", guarantee.gpu = 1}, {name = "guest"}]')
    fill = f"{' '.join(CUDA)} allocate={card['memory'] * 9 // 10}"
    stubborn = f"trap '' TERM; {fill} spin=guest"
    lab.ok("submit", "--queue", "guest", "--gpus", "1", "--", "sh", "-c", stubborn)
    pid_when_up(lab, "guest")
    lab.ok("run", "--queue", "owner", "--gpus", "1", "--", "sh", "-c", f"{fill} && touch guest.go")
    lab.ok("wait", "1")
    assert lab.json("job", "1")["reclaims"]["suffered"] == 1


def test_a_programs_own_fault_quarantines_nothing(lab, serve):
    serve()
    crashed = lab.attempt("run", "--gpus", "1", "--", *CUDA, "crash")
    assert "CUDA_ERROR_ILLEGAL_ADDRESS" in crashed.stderr
    assert json.loads(lab.ok("run", "--gpus", "1", "--", *CUDA, "show"))["answer"] == 42
    assert gpu(lab)["outages"] == []


def test_a_task_computes_through_the_death_of_its_server(lab, serve):
    server = serve()
    lab.ok("submit", "--gpus", "0.5", "--", *CUDA, "spin=task", "show")
    pid_when_up(lab, "task")
    server.kill()
    server.wait()
    serve(name="successor")
    lab.ok("run", "--gpus", "0.5", "--", *CUDA, "show")
    release(lab, "task")
    lab.ok("wait", "1")
    assert json.loads(lab.ok("logs", "1"))["answer"] == 42
