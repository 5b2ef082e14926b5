"""Both ways to install, away from the checkout, and the package's units under real systemds."""

import json
import os
import re
import shlex
import subprocess
from contextlib import closing
from pathlib import Path

import pytest
from guest import Guest
from lab import REPOSITORY, until

INTEROP = REPOSITORY / "target/interop"
LAB = (REPOSITORY / "examples/lab.toml").read_text()
[MAIN_JOB] = re.findall(r"cargo run --release -- (.*)", (REPOSITORY / "README.md").read_text())
MANUAL = (REPOSITORY / "docs/install.md").read_text()

# `tail` keeps a line in memory until it ends.
HOG = "sh -c 'head -c 64M /dev/zero | tail -n 1 > /dev/null'"


def output(*command, **options):
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True, **options).stdout


def assert_main_job(printed):
    assert len(set(re.findall(r"^task (\d+) on GPU [0-3]$", printed, re.MULTILINE))) == 16, printed


def test_cargo_installs_from_a_git_url(lab, tmp_path):
    [command] = re.findall(r"^cargo install .*", MANUAL, re.MULTILINE)
    words = shlex.split(command.replace("$PWD", str(REPOSITORY)))
    # Optimizing would triple the time. The package's binary is the real thing.
    quick = {"OPT_LEVEL": "0", "LTO": "off", "CODEGEN_UNITS": "16"}
    env = os.environ | {f"CARGO_PROFILE_RELEASE_{key}": value for key, value in quick.items()}
    env["CARGO_TARGET_DIR"] = str(INTEROP / "install")
    output(*words, "--root", tmp_path, cwd=tmp_path, env=env)

    (tmp_path / "examples").mkdir()
    lab.config.rename(tmp_path / "examples/lab.toml")
    lab.config.symlink_to("examples/lab.toml")
    job = [tmp_path / "bin/allot", *shlex.split(MAIN_JOB)]
    assert_main_job(output(*job, cwd=tmp_path, env=lab.env))


@pytest.fixture(scope="module")
def package():
    given = os.environ.get("ALLOT_TEST_PACKAGE")
    return Path(given or output(REPOSITORY / "deploy/debian/build.sh").strip())


def test_apt_takes_the_package(package):
    assert "Inst allot-scheduler " in output("apt-get", "install", "--simulate", package)
    files = output("dpkg-deb", "--contents", package)
    for name in ["man1/allot-run.1.gz", "completions/allot", "_allot", "allot.schema.json"]:
        assert re.search(rf"^-rw-r--r-- root/root .*/{name}$", files, re.MULTILINE), name


class Machine:
    """A guest that sees nothing of the checkout, with the package installed."""

    def __init__(self, guest):
        self.ok, self.attempt = guest.ok, guest.attempt
        assert guest.read_line() == "ready"
        until("it has booted", lambda: self.attempt("systemctl is-active basic.target")[0] == 0)
        self.ok("/busybox ip link set lo up")
        self.version = int(self.ok("systemctl --version").split()[1])
        self.install()

    def install(self):
        # Its C library is the host's, of which its dpkg has no record.
        self.ok("dpkg --install --force-depends /opt/allot.deb")

    def write(self, path, text):
        self.ok(f"mkdir -p {Path(path).parent}; printf %s {shlex.quote(text)} > {path}")

    def ann(self, line):
        return f"cd /tmp; setpriv --reuid 1000 --regid 1000 --clear-groups allot {line}"

    def pid(self, unit):
        return self.ok(f"systemctl show --property MainPID --value {unit}")

    def await_nodes(self, count):
        def connected():
            code, nodes = self.attempt("allot nodes --json")
            return code == 0 and sum(node["connected"] for node in json.loads(nodes)) == count

        until(f"{count} nodes are connected", connected)

    def assert_tasks_outlive(self, unit, nodes, flags):
        script = "echo $$ > pid; until [ -e go ]; do sleep 1; done; echo done"
        self.ok("rm -f /tmp/pid /tmp/go")
        job = self.ok(self.ann(f"submit --gpus 1 --memory 32M {flags} -- sh -c '{script}'"))
        until("it runs", lambda: self.attempt("test -s /tmp/pid")[0] == 0)
        for upset in [
            lambda: self.ok(f"systemctl restart {unit}"),
            lambda: self.ok(f"kill -KILL {self.pid(unit)}"),
            self.install,
        ]:
            old = self.pid(unit)
            upset()
            until("it is back", lambda old=old: self.pid(unit) not in (old, "0"))
            self.await_nodes(nodes)
            self.ok("kill -0 $(cat /tmp/pid)")
        self.ok("touch /tmp/go")
        self.ok(self.ann(f"wait {job}"))
        assert self.ok(self.ann(f"logs {job}")) == "done"
        assert len(json.loads(self.ok(f"allot job {job}.0 --json"))["attempts"]) == 1


@pytest.fixture(scope="module", params=["own", "backports"])
def machine(request, package, tmp_path_factory):
    folder = tmp_path_factory.mktemp("guest")
    over = INTEROP / "systemd/usr" if request.param == "backports" else folder / "nothing"
    over.mkdir(exist_ok=True)
    with closing(Guest(folder, {"allot.deb": package}, over_usr=over)) as guest:
        machine = Machine(guest)
        assert (machine.version >= 254) == (request.param == "backports")
        machine.write("/etc/allot/allot.toml", f'{LAB}[server]\nlisten = "127.0.0.1:7466"\n')
        machine.ok("systemctl enable --now allot")
        machine.await_nodes(1)
        yield machine
        print(machine.attempt("journalctl --no-pager --lines 100")[1])


def test_the_package_runs_the_main_job(machine):
    assert_main_job(machine.ok(machine.ann(MAIN_JOB.replace("--config examples/lab.toml", ""))))
    machine.ok("systemctl reload allot; allot doctor; allot backup /tmp/copy")


def test_tasks_outlive_the_servers_restart_and_upgrade(machine):
    machine.assert_tasks_outlive("allot", 1, "")


def test_memory_is_capped_with_the_manuals_help_before_254(machine):
    if machine.version < 254:
        assert "DelegateSubgroup" in machine.ok("allot doctor")
        [drop_in] = re.findall(r"```ini\n(.*?)```", MANUAL, re.DOTALL)
        machine.write("/etc/systemd/system/allot.service.d/override.conf", drop_in)
        machine.ok("systemctl daemon-reload; systemctl restart allot")
        machine.assert_tasks_outlive("allot", 1, "")
    assert machine.attempt(machine.ann(f"run --memory 32M -- {HOG}"))[0] == 137


def test_tasks_outlive_the_agents_restart_and_upgrade(machine):
    machine.ok("allot token create --agent > /etc/allot/agent.token")
    # It shares this machine with the server, and needs a name and devices of its own.
    machine.write("/etc/allot/agent.toml", LAB.replace('"lab"', '"far"').replace("-claims", "-far"))
    drop_in = "[Service]\nEnvironment=ALLOT_CONFIG=/etc/allot/agent.toml\n"
    machine.write("/etc/systemd/system/allot-agent.service.d/override.conf", drop_in)
    machine.ok("systemctl enable --now allot-agent")
    machine.await_nodes(2)
    machine.assert_tasks_outlive("allot-agent", 2, "--node far")


def test_removal_stops_the_units_and_keeps_the_store(machine):
    machine.ok("dpkg --purge allot-scheduler; test -s /var/lib/allot/store.db")
    assert [machine.pid(unit) for unit in ("allot", "allot-agent")] == ["0", "0"]
