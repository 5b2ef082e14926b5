"""The YARN back end with no server above it, and a script in place of each agent."""

import json
import os
import subprocess
import sys
from pathlib import Path

from lab import until
from pool_driver import DRIVER

# It notes how it was started, and ends when a pipe tells it to.
AGENT = f"""#!{sys.executable} -S
import json, os, pathlib, sys
folder = pathlib.Path(__file__).parent
name = next(word for word in sys.argv if word.startswith("--name="))[7:]
os.mkfifo(folder / (name + ".pipe"))
seen = dict(pid=os.getpid(), arguments=sys.argv[1:], token=input(), env=dict(os.environ))
(folder / (name + ".new")).write_text(json.dumps(seen | dict(folder=os.getcwd())))
(folder / (name + ".new")).rename(folder / (name + ".json"))
print((folder / (name + ".pipe")).read_text(), file=sys.stderr)
sys.exit(3)
"""


class Driver:
    def __init__(self, folder):
        self.config, self.state = folder / "allot.toml", folder / "state"
        # Its name means something to YARN, and to each of its shells.
        self.agents = folder / 'it\'s "$HOME" `id` {{PWD}} <LOG_DIR> \\ é'
        self.program = self.agents / "agent"
        self.process = None
        self.state.mkdir()
        self.agents.mkdir()
        self.program.write_text(AGENT)
        self.program.chmod(0o755)

    def configure(self, table, names=None, **shape):
        """Starts it with these keys in [pool.yarn] and [[pool]], and these [yarn.names]."""
        pool = {"name": "p", "max": 9, "cpus": 1, "memory": "512MiB", "program": self.program}
        tables = {"[yarn.names]": names or {}, "[[pool]]": pool | shape, "[pool.yarn]": table}
        with self.config.open("w") as file:
            print('server.listen = "127.0.0.1:7466"  # required, and never opened', file=file)
            for header, keys in tables.items():
                print(header, file=file)
                for key, value in keys.items():
                    print(key, "=", json.dumps(value, default=str), file=file)
        self.restart()

    def restart(self):
        self.kill()
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        command = [DRIVER, self.config, "0123456789ab", self.state]
        self.process = subprocess.Popen(command, text=True, **pipes)

    def kill(self):
        if self.process:
            self.process.kill()
            self.process.communicate()
        self.process = None

    def attempt(self, *words):
        print(*words, file=self.process.stdin, flush=True)
        return json.loads(self.process.stdout.readline())

    def ok(self, *words):
        answer = self.attempt(*words)
        assert "error" not in answer, answer["error"]
        return answer

    def start(self, *names):
        for name in names:
            self.ok("start", name, f"secret-of-{name}")

    def stages(self):
        agents = self.ok("list")["agents"]
        return {name: ": ".join(filter(None, stage)) for name, stage in agents.items()}

    def reaches(self, name, stage):
        """Waits until its stage starts with that, and returns the whole of it."""

        def look():
            seen = self.stages()[name]
            assert seen.startswith(stage) or not seen.startswith("ended"), seen
            return seen.startswith(stage) and seen

        return until(f"{name} is {stage}", look)

    def running(self, name):
        """Waits until its process is there, and returns what that has seen."""
        note = self.agents / f"{name}.json"
        until(f"{name} runs", lambda: self.reaches(name, "running") and note.exists())
        return json.loads(note.read_text())

    def fail(self, name, words):
        (self.agents / f"{name}.pipe").write_text(words)
        until(f"{name} has exited", lambda: not self.is_alive(name))

    def is_alive(self, name):
        pid = json.loads((self.agents / f"{name}.json").read_text())["pid"]
        try:
            return os.fsencode(self.program) in Path(f"/proc/{pid}/cmdline").read_bytes()
        except OSError:
            return False

    def stop(self, *names):
        for name in names:
            self.ok("stop", name)
        until(f"{names} are gone", lambda: self.stages().keys().isdisjoint(names))
