"""A pool's back end with no server, through crates/pools/examples/drive_pool.rs, and a script in
place of its agents."""

import json
import secrets
import select
import subprocess
from pathlib import Path

import pytest
from lab import BINARY, PATIENCE, until

DRIVER = BINARY.parent / "examples/drive_pool"

# No shell or manager may make anything of it.
AWKWARD = "a b'c\"$(HOME)$$`id`;*é"

STAND_IN = """#!/bin/sh
for word; do
    case $word in
    --name=*) report=${0%/*}/${word#*=} ;;
    --token-file=-) token=$(cat) ;;
    esac
done
trap 'touch "$report.terminated"; [ -e "$report.lingers" ] || exit 0' TERM
printf %s "${token:-$ALLOT_TOKEN}" >"$report.token"
printf '%s\\0' "$@" >"$report.arguments"
env -0 >"$report.variables"
touch "$report.started"
until [ -e "$report.exits" ]; do sleep 0.1; done
echo "these are my last words" >&2
exit 3
"""


class Refusal(Exception):
    pass


class Agent:
    """What one run of the stand-in has reported."""

    def __init__(self, folder, name):
        self.name, self.token, self.report = name, secrets.token_hex(), folder / name

    def file(self, kind):
        return Path(f"{self.report}.{kind}")

    def wait_until(self, kind):
        until(f"{self.name} has {kind}", self.file(kind).exists)

    def words(self, kind):
        self.wait_until("started")
        return self.file(kind).read_text().split("\0")[:-1]

    def variables(self):
        return dict(word.split("=", 1) for word in self.words("variables"))


class Pool:
    def __init__(self, command, env, folder, reports):
        self.command, self.env, self.folder, self.reports = command, env, folder, reports
        self.open()

    def open(self):
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        self.process = subprocess.Popen(self.command, env=self.env, text=True, **pipes)

    def close(self):
        self.process.kill()
        self.process.communicate()

    def restart(self):
        self.close()
        self.open()

    def call(self, *words):
        print(*words, file=self.process.stdin, flush=True)
        assert select.select([self.process.stdout], [], [], PATIENCE)[0], "the back end hangs"
        answer = json.loads(self.process.stdout.readline())
        if "error" in answer:
            raise Refusal(answer["error"])
        return answer

    def start(self, name, token=None):
        agent = Agent(self.reports, name)
        agent.token = token or agent.token
        self.call("start", name, agent.token)
        return agent

    def stop(self, name):
        self.call("stop", name)

    def agents(self):
        return {name: tuple(stage) for name, stage in self.call("list")["agents"].items()}

    def stages(self):
        return {name: stage for name, (stage, _) in self.agents().items()}

    def wait_for(self, name, stage, saying=""):
        """Returns what is said of the agent. It must be listed all the while."""

        def look():
            seen, words = self.agents()[name]
            assert seen != "ended" or stage == "ended", words
            return seen == stage and saying in (words or "") and [words]

        return until(f"{name} is {stage}, saying {saying!r}", look)[0]

    def wait_until_empty(self):
        until("no agent is listed", lambda: not self.agents())


class Pools:
    """Opens pools of one installation, whose agents report in `reports`."""

    def __init__(self, folder):
        self.folder, self.installation, self.opened = folder, secrets.token_hex(6), []
        self.reports = folder / AWKWARD
        self.reports.mkdir()
        self.stand_in = self.reports / "stand-in"
        self.stand_in.write_text(STAND_IN)
        self.stand_in.chmod(0o755)

    def open(self, enter, env, *, installation=None, folder=None, driver=DRIVER, **keys):
        """`keys` go under [[pool]]. One that is None is left out."""
        usual = {"name": "p", "cpus": 1, "memory": "128MiB", "max": 9, "program": self.stand_in}
        folder = folder or self.folder / f"pool-{len(self.opened)}"
        folder.mkdir(exist_ok=True)
        config = folder.with_name(f"pool-{len(self.opened)}.toml")
        config.write_text(f"server.listen = '127.0.0.1:7466'\npool = [{toml(usual | keys)}]")
        command = [*enter, driver, config, installation or self.installation, folder]
        self.opened.append(Pool(command, env, folder, self.reports))
        return self.opened[-1]


def toml(value):
    if isinstance(value, dict):
        pairs = [f'"{key}" = {toml(item)}' for key, item in value.items() if item is not None]
        return "{" + ", ".join(pairs) + "}"
    return json.dumps(value, default=str)


@pytest.fixture
def pools(tmp_path):
    pools = Pools(tmp_path)
    yield pools
    for pool in pools.opened:
        pool.close()
