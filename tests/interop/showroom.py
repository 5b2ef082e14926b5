"""Three teams on four real agents with make-believe GPUs. Run, it takes the manual's pictures:

ALLOT_TEST_BINARY=target/debug/allot target/venv/bin/python tests/interop/showroom.py docs
"""

import json
import sys
import time
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory

from browser import launch, visit
from lab import BINARY, Lab, until

SERVER = """
node.runs_tasks = false
server.listen = "127.0.0.1:0"
queue = [
    { name = "research", guarantee.gpu = 22 },
    { name = "research.vision", guarantee.gpu = 8 },
    { name = "research.speech", guarantee.gpu = 14 },
    { name = "product", guarantee.gpu = 10, limit.gpu = 16 },
]
scheduling.default_queue = ""
reclaim.grace = "1h"
"""
MODELS = {"gpu1": "H100", "gpu2": "H100", "gpu3": "A100", "gpu4": "A100"}

# Each with its queue, its flags, and how busy it keeps a GPU.
JOBS = {
    "asr-large": ("speech", "--gpus 8 --cpus 48 --memory 512G --node gpu1", 96),
    "detector": ("vision", "--gpus 4 --cpus 24 --memory 256G --node gpu2", 88),
    "ranker": ("product", "--gpus 2 --cpus 8 --memory 128G --node gpu2", 71),
    "notebook": ("vision", "--gpus 1 --cpus 4 --memory 32G --node gpu2", 0),
    "lr-sweep": ("vision", "--gpus 0.5 --cpus 4 --memory 32G --node gpu3 --array 1-40%9", 83),
    "embed": ("product", "--gpus 0.25 --cpus 2 --memory 16G --node gpu3 --array 1-5", 54),
    "vocoder": ("speech", "--gpus 1 --cpus 8 --memory 64G --node gpu3", 77),
    "segment": ("vision", "--gpus 4 --cpus 24 --memory 256G --node gpu4", 92),
}
# It takes its time over a reclaim, until the lab is closed.
WORK = """echo "epoch 1 loss 0.412"; trap '' TERM; exec flock --shared gate true"""


class Showroom:
    def __init__(self, lab):
        self.lab = lab
        lab.config.write_text(SERVER)
        token = lab.ok("token", "create", "--agent")
        self.gate = lab.start("gate", ["flock", "gate", "cat"], {})
        for node, model in MODELS.items():
            self.report(node, [])
            plugin = [sys.executable, str(Path(__file__).with_name("gauge_plugin.py")), node, model]
            config = lab.folder / f"{node}.toml"
            config.write_text(f"""
                node = {{ name = "{node}", cpus = 64, memory = "1TiB", plugins = [
                    {{ name = "gauges", resources = ["gpu"], command = {json.dumps(plugin)} }}] }}
            """)
            own = {"ALLOT_CONFIG": str(config), "ALLOT_CLAIM_DIR": f"{lab.folder}/{node}-claims"}
            lab.start(node, [BINARY, "agent"], own | {"ALLOT_TOKEN": token})
        until("all have joined", lambda: len(lab.json("nodes")) == len(MODELS))

    def report(self, node, devices):
        draft = self.lab.folder / "draft"
        draft.write_text(json.dumps(devices))
        draft.rename(self.lab.folder / f"{node}.json")

    def submit(self, name, queue, flags):
        words = ["submit", f"--name={name}", f"--queue={queue}", *flags.split()]
        return self.lab.ok(*words, "--", "sh", "-c", WORK)

    def fill(self, pause=0):
        for name, (queue, flags, _) in JOBS.items():
            job = self.submit(name, queue, flags)
            until("it runs", lambda job=job: self.lab.ok("logs", job))
            time.sleep(pause)
        for node, devices in self.gpus().items():
            health = [self.health(device) for device in devices]
            if node == "gpu4":
                health[7]["fault"] = "Xid 79"
            self.report(node, health)

        def is_measured():
            every = [device for devices in self.gpus().values() for device in devices]
            return all(device["utilization"] is not None for device in every)

        until("all are measured", is_measured)

    def health(self, device):
        busy = max((JOBS[holder["name"]][2] for holder in device["holders"]), default=0)
        busy = busy and busy + int(device["address"]) * 5 % 7 - 3
        used = int(device["booked"] * (busy or 30) / 112 * device["memory"])
        return {"address": device["address"], "utilization": busy, "memory_used": used}

    def gpus(self):
        every = ((node, it) for node in self.lab.json("nodes") for it in node["resources"])
        return {node["name"]: it["devices"] for node, it in every if it["name"] == "gpu"}

    def claim(self):
        """Has `product` ask for what `vision` borrows."""
        return self.submit("retrain", "product", "--gpus 6 --node gpu4")

    def close(self):
        self.gate.stdin.close()
        self.gate.stdin = None
        self.lab.ok("shutdown", "--cancel")


def photograph(folder):
    with (
        TemporaryDirectory() as scratch,
        closing(Lab(Path(scratch))) as lab,
        closing(Showroom(lab)) as showroom,
        launch() as chromium,
    ):
        # Long enough for the charts to have a course, and for a GPU to count as idle.
        showroom.fill(pause=16)
        showroom.claim()
        time.sleep(45)
        for view, scheme in [("devices", "light"), ("queues", "dark")]:
            with visit(chromium, lab.json("dashboard")["url"], color_scheme=scheme) as page:
                page.goto(f"/{view}")
                page.locator(".tiles").wait_for()
                page.screenshot(path=folder / f"{view}.png", full_page=True)


if __name__ == "__main__":
    photograph(Path(sys.argv[1]))
