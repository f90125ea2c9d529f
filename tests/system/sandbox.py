# SPDX-License-Identifier: MIT
"""A cluster on one machine: hosts that share a private loopback, and an ordinary user."""

import contextlib
import json
import os
import shutil
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest
from harness import COMMAND_LIMIT_S, HANGDX, wait_until

PROGRAMS = Path(__file__).with_name("discovery")
USER, UID = "trainer", 45871
CULPRIT = 2  # of discovery/stall.py
NETWORK = "198.51.100"  # reserved for examples by RFC 5737
LOGIN_ADDRESS = f"{NETWORK}.254"


class Host:
    """PID, mount and UTS namespaces. Everything in them ends with them."""

    def __init__(self, sandbox, name, outer=None, flags=()):
        self.sandbox, self.name, self.children = sandbox, name, []
        # The first process is a shell that reaps orphans, and ends when its input does.
        script = f"hostname {name}; printf init > /proc/self/comm; echo; read end"
        unshare = ["unshare", "--pid", "--fork", "--kill-child", "--mount-proc", "--uts", *flags]
        joined = ["nsenter", f"--target={outer.holder.pid}", "--net", "--mount"] if outer else []
        self.holder = subprocess.Popen(
            [*joined, *unshare, "bash", "-c", script],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=sandbox.env,
        )
        if not self.holder.stdout.readline():
            pytest.skip("this machine does not allow new namespaces")

    def enter(self, root=False):
        """The start of a command that runs on this host."""
        pid = self.holder.pid
        command = ["nsenter", f"--target={pid}", "--net", "--mount", "--uts"]
        command += [f"--pid=/proc/{pid}/ns/pid_for_children", f"--wd={self.sandbox.home}"]
        return command if root else [*command, f"--setuid={UID}", f"--setgid={UID}"]

    def start(self, *command, env=None, root=False):
        with self.sandbox.log.open("a") as log:
            child = subprocess.Popen(
                [*self.enter(root), *map(str, command)],
                env=self.sandbox.env | (env or {}),
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )
        self.children.append(child)
        return child

    def run(self, *command, env=None, root=False, expect=0):
        run = subprocess.run(
            [*self.enter(root), *map(str, command)],
            env=self.sandbox.env | (env or {}),
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=COMMAND_LIMIT_S,
        )
        assert expect in (None, run.returncode), (run.returncode, run.stdout, run.stderr)
        return run

    def hangdx(self, *args, **options):
        return self.run(self.sandbox.hangdx, *args, **options)

    def hangdx_json(self, *args, **options):
        return json.loads(self.hangdx(*args, "--json", **options).stdout)

    def close(self):
        self.holder.stdin.close()
        for child in self.children:
            child.send_signal(signal.SIGCONT)  # nsenter stops itself when its command is stopped
        for process in [*self.children, self.holder]:
            process.wait()
        self.holder.stdout.close()


class Sandbox(contextlib.ExitStack):
    """A login host with no network but loopback, where USER can run hangdx and this Python."""

    def __init__(self):
        super().__init__()
        if os.geteuid() != 0:
            pytest.skip("making hosts and users needs root")
        self.folder = Path(self.enter_context(tempfile.TemporaryDirectory(prefix="hangdx-")))
        self.folder.chmod(0o755)
        self.log, self.home = self.folder / "log", self.user_folder("home")
        self.ready = self.user_folder("ready")
        self.hangdx = shutil.copy(HANGDX, self.user_folder("bin"))
        self.programs = shutil.copytree(PROGRAMS, self.folder / "programs")
        self.python = os.path.realpath(sys.executable)
        packages = {
            path: self.user_folder(f"packages{index}")
            for index, path in enumerate(sys.path)
            if path.endswith("site-packages") and os.path.isdir(path)
        }
        self.env = {
            "PATH": f"{self.folder}/bin:/usr/sbin:/usr/bin:/sbin:/bin",
            "HOME": str(self.home),
            "TMPDIR": str(self.home),
            "PYTHONPATH": ":".join(map(str, packages.values())),
            "READY_DIR": str(self.ready),
            "GLOO_SOCKET_IFNAME": "lo",
            "OMP_NUM_THREADS": "1",
            "HANGDX_NO_WATCH": "1",
        }
        self.login = Host(self, "login", flags=["--net"])
        self.callback(self.login.close)
        self.login.run("ip", "link", "set", "lo", "up", root=True)
        # With only 127.0.0.1, getaddrinfo(AI_ADDRCONFIG) resolves nothing.
        self.login.run("ip", "address", "add", f"{LOGIN_ADDRESS}/24", "dev", "lo", root=True)
        for path, readable in packages.items():
            self.login.run("mount", "--bind", path, readable, root=True)
        self.extend("/etc/passwd", f"{USER}:*:{UID}:{UID}::{self.home}:/bin/sh\n")
        self.extend("/etc/group", f"{USER}:*:{UID}:\n")
        self.extend("/etc/hosts", f"{LOGIN_ADDRESS} login\n")
        self.host_count = 0

    def user_folder(self, name):
        path = self.folder / name
        path.mkdir()
        os.chown(path, UID, UID)
        return path

    def extend(self, path, text):
        """Add to a file of the system, for the sandbox only."""
        copy = self.folder / Path(path).name
        if not copy.exists():
            shutil.copy(path, copy)
            self.login.run("mount", "--bind", copy, path, root=True)
        with copy.open("a") as file:
            file.write(text)

    def add_host(self, name, flags=()):
        """A host that sees only its own processes, and that the login host does not see."""
        self.host_count += 1
        self.extend("/etc/hosts", f"{NETWORK}.{self.host_count} {name}\n")
        host = Host(self, name, outer=self.login, flags=flags)
        self.callback(host.close)
        return host

    def torchrun(self, node, nodes=2, master="gpu1"):
        """The command of one host of a job in which rank CULPRIT stalls."""
        command = [self.python, "-m", "torch.distributed.run", "--nproc-per-node=2"]
        command += [f"--nnodes={nodes}", f"--node-rank={node}", f"--master-addr={master}"]
        return [*command, "--rdzv-id=pretrain", str(self.programs / "stall.py")]

    def wait(self, condition, what):
        try:
            return wait_until(condition, what)
        except AssertionError as error:
            raise AssertionError(f"{error}\n{self.log.read_text()[-3000:]}") from None

    def wait_ready(self, count):
        self.wait(lambda: len(list(self.ready.iterdir())) >= count, f"{count} ranks")


def rank_pids(run, folder, selector, count):
    """Take a short capture with `run`, a function like `hangdx`, and give each rank's PID."""
    capture = Path(folder, "ranks.hdx")
    run("snapshot", *selector, "--duration=100ms", "-o", capture, expect=None)
    pids = []
    for rank in range(count):
        shown = json.loads(run("show", capture, f"--rank={rank}", "--json", expect=None).stdout)
        pids += [process["pid"] for process in shown["processes"] if process["role"] == "rank"]
    return pids


def reported_pids(ready):
    """The PIDs that the programs in discovery/ wrote to their READY_DIR, in order of rank."""
    files = sorted(ready.iterdir())
    return [int(wait_until(file.read_text, f"the PID in {file}")) for file in files]


def assert_stall_is_diagnosed(run, host):
    """Check the text report of `snapshot` on discovery/stall.py."""
    assert "4 of 4 ranks" in run.stdout, run.stdout
    assert f"rank {CULPRIT} on {host}" in run.stdout, run.stdout
    assert "wait_for_data" in run.stdout, run.stdout
