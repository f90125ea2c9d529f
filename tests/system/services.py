# SPDX-License-Identifier: MIT
"""A sandbox with a coordinator on its login host, and hosts that each have their own network."""

import os
import signal
import subprocess
from pathlib import Path

import pytest
from sandbox import LOGIN_ADDRESS, NETWORK, UID, Sandbox

PORT = 7400
OTHER_UID = UID + 1


def pid_inside(child):
    """The process that Host.start() began: nsenter forks to enter the PID namespace."""
    return int(Path(f"/proc/{child.pid}/task/{child.pid}/children").read_text())


def end(child, how=signal.SIGKILL):
    os.kill(pid_inside(child), how)
    return child.wait()


class Cluster(Sandbox):
    def __init__(self, host_count):
        super().__init__()
        self.env["GLOO_SOCKET_IFNAME"] = "eth0"
        self.tcp, self.ipc = f"tcp://login:{PORT}", f"ipc://{self.folder}/socket"
        self.state, self.keys = self.folder / "state", self.user_folder("keys")
        self.keygen("agent", "--agent")
        self.keygen("operator", "--operator")
        self.login.run("ip", "address", "del", f"{LOGIN_ADDRESS}/24", "dev", "lo", root=True)
        self.switch("link", "add", "name", "switch", "up", "type", "bridge")
        self.switch("address", "add", f"{LOGIN_ADDRESS}/24", "dev", "switch")
        self.hosts = [self.plug_in(number + 1) for number in range(host_count)]
        self.start_coordinator()
        self.agents = {}
        for host in self.hosts:
            self.start_agent(host)

    def switch(self, *arguments):
        """Run `ip` in the login host's network, where the IDs of all hosts' processes are valid."""
        command = ["nsenter", f"--target={self.login.holder.pid}", "--net", "ip", *arguments]
        run = subprocess.run(command, env=self.env, capture_output=True, text=True)
        if "Unknown device type" in run.stderr or "not supported" in run.stderr:
            pytest.skip("this kernel has no veth or bridge")
        assert run.returncode == 0, run.stderr

    def plug_in(self, number):
        host = self.add_host(f"gpu{number}", flags=["--net"])
        cable = ["type", "veth", "peer", "name", "eth0", "netns", str(host.holder.pid)]
        self.switch("link", "add", "name", host.name, "up", "master", "switch", *cable)
        host.run("ip", "address", "add", f"{NETWORK}.{number}/24", "dev", "eth0", root=True)
        for device in "lo", "eth0":
            host.run("ip", "link", "set", device, "up", root=True)
        return host

    def cut_off(self, host):
        self.switch("link", "set", host.name, "nomaster")

    def reconnect(self, host):
        self.switch("link", "set", host.name, "master", "switch")

    def keygen(self, name, *role, state=None):
        flags = ["--state-dir", state or self.state, *role, "-o", self.keys / name]
        self.login.hangdx("keygen", *flags, root=True)
        os.chown(self.keys / name, UID, UID)

    def start_coordinator(self):
        flags = ["--listen", f"tcp://*:{PORT}", "--listen", self.ipc, "--state-dir", self.state]
        started = self.logged("is listening on ipc")
        self.coordinator = self.login.start(self.hangdx, "coordinator", *flags, root=True)
        self.wait_for_log("is listening on ipc", started + 1)

    def start_agent(self, host, *flags, key="agent", env=None):
        command = [self.hangdx, "agent", *self.route(key), *flags]
        self.agents[host.name] = host.start(*command, env=env, root=True)
        return self.agents[host.name]

    def route(self, key="operator"):
        return ["--coordinator", self.tcp, "--key", self.keys / key]

    def ask(self, *args, key="operator", **options):
        """Run a command as the ordinary user of the login host."""
        return self.login.hangdx(*args, *self.route(key), **options)

    def ask_json(self, *args, key="operator", **options):
        return self.login.hangdx_json(*args, *self.route(key), **options)

    def ask_in_background(self, *args, key="operator"):
        command = [*self.login.enter(), self.hangdx, *map(str, args), *self.route(key)]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        return subprocess.Popen(command, env=self.env, **pipes)

    def answering(self):
        return [node["name"] for node in self.ask_json("nodes")["nodes"] if node["answers"]]

    def wait_for_agents(self):
        names = [host.name for host in self.hosts]
        self.wait(lambda: self.answering() == names, "every agent")

    def logged(self, text):
        return self.log.read_text().count(text) if self.log.exists() else 0

    def wait_for_log(self, text, count=1):
        self.wait(lambda: self.logged(text) >= count, repr(text))
