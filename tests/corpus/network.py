# SPDX-License-Identifier: MIT
"""Run a case on NCCL's real host code, with each rank in a network namespace of its own.

One more namespace holds torchrun and its store, and routes between the ranks. It can drop what it
forwards, of which neither end is told. None of them has a way to the host's network.
"""

import contextlib
import re
import subprocess
from dataclasses import dataclass

from harness import torchrun
from runner import Runner

SUBNET = "198.18"  # reserved for benchmarks
# NCCL looks an adapter up in /sys, which is still the host's, so the name must not be a usual one.
ADAPTER = "data0"
# Its arguments are Python, the program, and the process that holds each rank's namespace.
START_RANK = """program=$1; shift $((RANK + 1)); export NCCL_HOSTID=host$RANK
exec nsenter --net=/proc/$1/ns/net "$0" -u "$program"
"""


def address_of(rank):
    return f"{SUBNET}.{rank}.2"


def gateway_of(rank):
    return f"{SUBNET}.{rank}.1"


class Namespace:
    """A new network namespace. The process that holds it ends when its input is closed."""

    def __init__(self, stack):
        command = ["unshare", "--net", "sh", "-c", "echo && exec cat"]
        holder = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        stack.enter_context(holder)
        if not holder.stdout.readline():
            raise SystemExit("cannot make a network namespace: run this as root")
        self.pid = holder.pid
        self.prefix = ["nsenter", f"--net=/proc/{holder.pid}/ns/net"]
        self.ip("link set lo up")

    def run(self, *command, **options):
        return subprocess.check_output([*self.prefix, *command], text=True, **options)

    def ip(self, *lines):
        self.run("ip", "-batch", "-", input="\n".join([*lines, ""]))


class Network:
    def __init__(self, stack, ranks):
        self.router = Namespace(stack)
        self.hosts = [Namespace(stack) for _ in range(ranks)]
        self.router.run("tee", "/proc/sys/net/ipv4/ip_forward", input="1")
        for rank, host in enumerate(self.hosts):
            self.router.ip(
                f"link add name rank{rank} up type veth peer name {ADAPTER} netns {host.pid}",
                f"address add {gateway_of(rank)}/24 dev rank{rank}",
            )
            host.ip(
                f"address add {address_of(rank)}/24 dev {ADAPTER}",
                f"link set {ADAPTER} up",
                f"route add {SUBNET}.0.0/16 via {gateway_of(rank)}",
            )

    def data_ports(self, sender, receiver):
        """The ports of each connection on which `sender` only sends. Those of RAS go both ways."""
        sockets = self.hosts[sender].run("ss", "-HOnti", "dst", address_of(receiver))
        return [
            re.findall(rf"{SUBNET}[.\d]+:(\d+)", line)
            for line in sockets.splitlines()
            if "bytes_sent:" in line and "bytes_received:" not in line
        ]

    def cut(self, sender, receiver):
        """Drop the data from one rank to another. Data in the other direction still arrives."""
        connections = self.data_ports(sender, receiver)
        assert connections, f"rank {sender} sends nothing to rank {receiver}"
        rule = f"rule add from {address_of(sender)} to {address_of(receiver)} ipproto tcp"
        self.router.ip(*(f"{rule} sport {own} dport {peer} blackhole" for own, peer in connections))

    def reset(self, sender, receiver):
        """End those connections under `sender`, so that both ends meet an error."""
        connections = self.data_ports(sender, receiver)
        assert connections, f"rank {sender} sends nothing to rank {receiver}"
        for own, peer in connections:
            self.hosts[sender].run(
                "ss", "-HKt", "sport", own, "dst", f"{address_of(receiver)}:{peer}"
            )
        assert not self.data_ports(sender, receiver), "this kernel has no CONFIG_INET_DIAG_DESTROY"


BREAKS = {"CUT": Network.cut, "RESET": Network.reset}


@dataclass
class NetworkRunner(Runner):
    """With CUT=A>B or RESET=A>B, it breaks that link once every rank is at FAULT_STEP."""

    @contextlib.contextmanager
    def start(self, case, env=None):
        with contextlib.ExitStack() as stack:
            self.network = network = Network(stack, case.ranks)
            settings = {name: value for name, value in case.settings.items() if name not in BREAKS}
            settings |= {"FAULTY_RANK": str(case.faulty)} | (env or {})
            settings |= {"NCCL_SOCKET_IFNAME": ADAPTER, "GLOO_SOCKET_IFNAME": ADAPTER}
            rank = ["sh", "-c", START_RANK, self.python, self.cases / case.source.name]
            with torchrun(
                "--no-python",
                case.ranks,
                self.nccl_env | settings,
                self.python,
                args=[*rank, *(host.pid for host in network.hosts)],
                prefix=network.router.prefix,
                address=gateway_of(0),
            ) as job:
                yield job

    def settle(self, case, job):
        for setting, break_link in BREAKS.items():
            if link := case.settings.get(setting):
                job.wait_ready(case.ranks, self.start_limit_s)
                break_link(self.network, *map(int, link.split(">")))
        super().settle(case, job)
