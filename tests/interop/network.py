"""Machines with a network and a /run of their own, and a switch between them that loses packets."""

import ctypes
import fcntl
import json
import os
import random
import select
import socket
import struct
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from lab import BINARY, PATIENCE, REPOSITORY, until

CLONE_NEWNET, TUNSETIFF, IFF_TUN, IFF_NO_PI = 0x40000000, 0x400454CA, 0x1, 0x1000

# It is the machine's first process, so all others end with it. Any user can reach /run/bin/allot.
BOOT = """
mount --types tmpfs --options mode=755 run /run
mkdir /run/bin && mkdir --mode=1777 /run/work && touch /run/bin/allot
mount --bind "$1" /run/bin/allot
cp "$2" /run/hosts && mount --bind /run/hosts /etc/hosts
hostname "$3"
echo up
exec cat
"""

NODE = (
    (REPOSITORY / "examples/lab.toml")
    .read_text()
    .replace('name = "lab"', "scratch = '/run/scratch'")
)
NOBODY = ["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"]


class Machine:
    """Its commands run in /run/work, which no other machine sees."""

    def __init__(self, name, address, folder):
        self.name, self.address, self.folder, self.started = name, address, folder, []
        self.env = {"PATH": f"/run/bin:{os.environ['PATH']}", "HOME": "/run/work"}
        self.env["ALLOT_CLAIM_DIR"] = "/run/claims"
        unshare = ["unshare", "--mount", "--net", "--pid", "--uts", "--kill-child", "--mount-proc"]
        boot = [*unshare, "sh", "-ec", BOOT, "boot", BINARY, folder / "hosts", name]
        self.first = subprocess.Popen(boot, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        assert self.first.stdout.readline() == b"up\n"
        spaces = f"/proc/{self.first.pid}/ns"
        self.enter = ["nsenter", f"--target={self.first.pid}", "--mount", "--net", "--uts"]
        self.enter += [f"--pid={spaces}/pid_for_children", "env", "--chdir=/run/work"]
        with ThreadPoolExecutor(1) as thread:
            self.wire = thread.submit(plug_in, f"{spaces}/net").result()
        self.sh(f"ip link set lo up; ip address add {address}/24 dev wire; ip link set wire up")

    def spawn(self, script, user=(), env=None, **streams):
        command = [*self.enter, *user, "sh", "-ec", script]
        streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE} | streams
        self.started.append(subprocess.Popen(command, env=self.env | (env or {}), **streams))
        return self.started[-1]

    def attempt(self, script, **options):
        process = self.spawn(script, stderr=subprocess.PIPE, text=True, **options)
        output, errors = process.communicate(timeout=PATIENCE)
        return subprocess.CompletedProcess(script, process.returncode, output.strip(), errors)

    def sh(self, script, **options):
        ran = self.attempt(script, **options)
        assert ran.returncode == 0, ran.stdout + ran.stderr
        return ran.stdout

    def json(self, words):
        return json.loads(self.sh(f"allot {words} --json"))

    def daemon(self, words, config, **options):
        """`kill $(cat /run/daemon)` ends it."""
        file = self.folder / f"{self.name}.toml"
        file.write_text(config)
        script = f"echo $$ >/run/daemon; ALLOT_CONFIG={file} exec allot {words}"
        with (self.folder / f"{self.name}.log").open("a") as log:
            self.spawn(script, stdout=log, stderr=log, **options)

    def close(self):
        self.first.stdin.close()
        for process in [*self.started, self.first]:
            with process:
                process.wait(PATIENCE)
        os.close(self.wire)
        for log in self.folder.glob(f"{self.name}.log"):
            print(f"== {log.name}", log.read_text(), sep="\n")


def plug_in(namespace):
    """Moves the calling thread there for good."""
    with Path(namespace).open() as file:
        assert ctypes.CDLL(None).setns(file.fileno(), CLONE_NEWNET) == 0
    wire = os.open("/dev/net/tun", os.O_RDWR)
    fcntl.ioctl(wire, TUNSETIFF, struct.pack("16sH22x", b"wire", IFF_TUN | IFF_NO_PI))
    return wire


class Network:
    """The share `loss` of all packets is dropped, and every one to or from a machine in `cut`."""

    def __init__(self, folder):
        addresses = {"head": "10.9.0.1", "a": "10.9.0.2", "b": "10.9.0.3"}
        hosts = [f"{address} {name}\n" for name, address in addresses.items()]
        (folder / "hosts").write_text("".join(["127.0.0.1 localhost\n", *hosts]))
        self.machines = [Machine(name, address, folder) for name, address in addresses.items()]
        self.head, self.a, self.b = self.machines
        self.loss, self.cut, self.lost, self.is_on = 0, set(), 0, True
        self.switch = threading.Thread(target=self._forward)
        self.switch.start()

    def _forward(self):
        senders = {machine.wire: machine for machine in self.machines}
        receivers = {socket.inet_aton(machine.address): machine for machine in self.machines}
        while self.is_on:
            for wire in select.select(senders, [], [], 0.1)[0]:
                packet = os.read(wire, 1 << 16)
                receiver = receivers.get(packet[16:20])
                if random.random() < self.loss or self.cut & {senders[wire], receiver}:
                    self.lost += 1
                elif receiver:
                    os.write(receiver.wire, packet)

    def serve(self):
        config = "node.runs_tasks = false\nserver = { listen = '0.0.0.0:7466', silence = '3s' }"
        self.head.daemon("serve", config)
        until("it serves", lambda: self.head.attempt("allot nodes").returncode == 0)

    def join(self, machine, flags=""):
        token = self.head.sh(f"allot token create --agent {flags}")
        machine.daemon("agent", NODE, env={"ALLOT_TOKEN": token})
        until(f"{machine.name} has joined", lambda: machine.name in self.connected())

    def connected(self):
        return [node["name"] for node in self.head.json("nodes")]

    def close(self):
        self.loss, self.cut = 0, set()
        self.head.attempt("timeout 60 allot shutdown --cancel")
        for machine in self.machines:
            machine.attempt("kill $(cat /run/daemon)")
        self.is_on = False
        self.switch.join()
        for machine in self.machines:
            machine.close()


@pytest.fixture
def network(tmp_path):
    if os.geteuid() != 0 or not Path("/dev/net/tun").exists():
        assert "ALLOT_TEST_NO_SKIP" not in os.environ
        pytest.skip("a network needs root, and /dev/net/tun")
    network = Network(tmp_path)
    try:
        network.serve()
        yield network
    finally:
        network.close()
