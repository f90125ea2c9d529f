# SPDX-License-Identifier: MIT
"""A cluster whose agents watch, and a job on it that hangs when it is told to."""

import contextlib
import json
import os
import re
import shlex
import shutil
import signal
import subprocess
import sys
from pathlib import Path

from sandbox import CULPRIT
from services import Cluster

PROGRAMS = Path(__file__).with_name("watch")
OBEDIENT = PROGRAMS / "obedient.py"
PLACE = "wait_for_shard"  # where its faulty rank blocks
WATCHDOG_FUNCTIONS = [
    "_ZN4c10d5nccl216ProcessGroupNCCL21handleWatchdogFailure"
    "ERKNSt7__cxx1112basic_stringIcSt11char_traitsIcESaIcEEE",
    "_ZN4c10d16ProcessGroupNCCL8WorkNCCL12setExceptionENSt15__exception_ptr13exception_ptrE",
    "_ZN4c10d16ProcessGroupNCCL16HeartbeatMonitor29getNCCLWatchdogTimeoutExitMsg"
    "ERKNSt7__cxx1112basic_stringIcSt11char_traitsIcESaIcEEE",
]


class Orders:
    """The files through which watch/obedient.py is told what to do."""

    def __init__(self, folder):
        self.folder = folder
        os.mkfifo(folder / "gate")
        (folder / "gate").chmod(0o666)

    def give(self, order):
        (self.folder / "next").write_text(order)
        (self.folder / "next").replace(self.folder / "order")

    def release(self):
        self.give("")
        with open(self.folder / "gate", "wb", buffering=0) as gate:
            gate.write(b"x")


class WatchedCluster(Cluster):
    """Each notification of a hang adds a line to `notices`, and each of an end to `ends`."""

    def __init__(self, host_count, settings=None):
        self.settings = settings or {}
        super().__init__(host_count)
        self.obedient = shutil.copy(OBEDIENT, self.programs)
        self.orders = Orders(self.folder)
        self.launchers = []

    def start_coordinator(self):
        self.notices, self.ends = self.folder / "notices", self.folder / "ends"
        command = (
            f"(tr -d '\\n'; echo) > {self.notices}.$$; cat {self.notices}.$$ >> {self.notices}"
        )
        self.env |= {"HANGDX_ON_HANG": command, "HANGDX_NO_WATCH": ""} | self.settings
        self.env["HANGDX_ON_END"] = f"echo $HANGDX_INCIDENT $HANGDX_INCIDENT_EVENT >> {self.ends}"
        super().start_coordinator()
        self.env.pop("HANGDX_PATIENCE", None)  # jobs and commands would take it for their own

    def start_agent(self, host, *flags, **options):
        spool = ["--spool-dir", self.folder / f"spool-{host.name}"]
        return super().start_agent(host, *spool, *flags, **options)

    def start_job(self, name, ranks_per_host=1, culprit=CULPRIT):
        self.orders.give("")
        for stale in self.ready.iterdir():
            stale.unlink()
        command = [self.python, "-m", "torch.distributed.run", f"--rdzv-id={name}"]
        command += [f"--nproc-per-node={ranks_per_host}", f"--nnodes={len(self.hosts)}"]
        command += [f"--master-addr={self.hosts[0].name}", "--master-port=29500"]
        self.launchers = [
            host.start(
                *command, f"--node-rank={node}", self.obedient, env={"FAULTY_RANK": str(culprit)}
            )
            for node, host in enumerate(self.hosts)
        ]
        self.wait_ready(ranks_per_host * len(self.hosts))

    def kill_job(self):
        """End what is left of it, as a scheduler does once one of its hosts has failed."""
        for launcher in self.launchers:
            for pid in descendants(launcher.pid) if launcher.poll() is None else []:
                with contextlib.suppress(ProcessLookupError):
                    os.kill(pid, signal.SIGKILL)
            launcher.wait()

    def history(self, *flags):
        return self.ask_json("history", "--limit=1000", *flags)

    def incidents(self, job):
        return self.history("--incidents", "--job", job)["entries"]

    def notified(self):
        lines = self.notices.read_text().splitlines(keepends=True) if self.notices.exists() else []
        return [json.loads(line) for line in lines if line.endswith("\n")]

    def probe_count(self):
        return sum(probe_count(agent.pid) for agent in self.agents.values())


def descendants(pid):
    try:
        lists = Path(f"/proc/{pid}/task").glob("*/children")
        children = [child for listed in lists for child in listed.read_text().split()]
    except OSError:
        return []
    return [below for child in map(int, children) for below in (child, *descendants(child))]


def memory_kb(pid, kind):
    return int(
        re.search(rf"^{kind}: +(\d+)", Path(f"/proc/{pid}/smaps_rollup").read_text(), re.M)[1]
    )


def descriptors(pids):
    links = []
    for process in pids:
        try:
            links += [os.readlink(fd) for fd in Path(f"/proc/{process}/fd").iterdir()]
        except OSError:
            continue
    return links


def probe_count(pid):
    pids = descendants(pid)
    links = descriptors(pids)
    if tuple(map(int, re.findall(r"\d+", os.uname().release)[:2])) >= (5, 15):
        return sum(bool(re.search("bpf.link", link)) for link in links)
    # Before, a probe has no link. It is a perf event that has no buffer mapped.
    for process in pids:
        with contextlib.suppress(OSError, ValueError):
            for _ in range(Path(f"/proc/{process}/maps").read_text().count("[perf_event]")):
                links.remove("anon_inode:[perf_event]")
    return links.count("anon_inode:[perf_event]")


def build_library(source, library):
    subprocess.run(["gcc", "-shared", "-fPIC", "-O1", PROGRAMS / source, "-o", library], check=True)
    return library


def build_stand_in(folder):
    return build_library("torch_cuda.c", Path(folder, "libtorch_cuda.so"))


def light_job(name, library, ranks=2, program=PROGRAMS / "light_rank.py", python=sys.executable):
    """The command of a job of watch/light_rank.py, with the variables that torchrun sets."""
    rank = f"RANK=$r LOCAL_RANK=$r WORLD_SIZE={ranks} LOCAL_WORLD_SIZE={ranks}"
    rank += f" TORCHELASTIC_RUN_ID={shlex.quote(name)} MASTER_ADDR=localhost MASTER_PORT=1"
    loop = f'for r in $(seq 0 {ranks - 1}); do {rank} "$@" & done; wait'
    return ["sh", "-c", loop, "sh", python, program, library]
