# SPDX-License-Identifier: MIT
"""Time hangdx beside py-spy, eu-stack and pystack. The argument is the folder with those two.

The target is a hung eight-rank DDP job on Gloo. Times are medians of whole commands. A cold run
loads the BPF programs and parses every file; only the page cache is warm. A spinning Python process
measures its own longest pause, without the time that it waits for a core.
"""

import ctypes
import json
import os
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from harness import HANGDX, Job, torchrun
from unwinding import PROGRAMS, build, running_agent, started, wait_asleep, why_no_bpf

RANKS = 8
ROUNDS = 5
PR_SET_CHILD_SUBREAPER = 36
PEERS = Path(sys.argv[1])
BACKEND = "proc" if why_no_bpf() else "bpf"
PAUSE_ROUNDS = 9
PAUSE_WINDOW_S = 0.4

# For each line of input, print the longest that its loop was held up since the line before.
# Its clock leaves out waiting for a core, which other work causes; a stop or a lock still counts.
STOPWATCH = """
import os, select, time
schedstat = os.open("/proc/self/schedstat", os.O_RDONLY)
def queued(): return int(os.pread(schedstat, 99, 0).split()[1]) / 1e9
def clock():
    while True:
        before, now = queued(), time.perf_counter()
        if before == queued(): return now - before
os.mkdir(os.environ["READY_DIR"] + "/r")
longest, last = 0, clock()
while True:
    now = clock()
    longest, last = max(longest, now - last), now
    if select.select([0], [], [], 0)[0]:
        os.read(0, 1)
        print(longest, flush=True)
        longest, last = 0, clock()
"""


def ours(pid, *flags):
    return [HANGDX, "dump", "--json", "--backend", BACKEND, "--pid", pid, *flags]


def py_spy(pid):
    return [PEERS / "py-spy", "dump", "--native", "--pid", pid]


def tools(pid):
    return {
        "hangdx": ours(pid),
        "py-spy": py_spy(pid),
        "eu-stack": ["eu-stack", "-p", pid],
        "pystack": [PEERS / "pystack", "remote", "--native-all", pid],
    }


def run(command, stdout=subprocess.DEVNULL):
    return subprocess.run(list(map(str, command)), check=True, stdout=stdout).stdout


def median_seconds(contenders):
    """Each contender is a list of commands. They take turns, so that noise falls on all alike."""
    times = {name: [] for name in contenders}
    for _ in range(1 + ROUNDS):
        for name, commands in contenders.items():
            start = time.perf_counter()
            for command in commands:
                run(command)
            times[name].append(time.perf_counter() - start)
    return {name: statistics.median(values[1:]) for name, values in times.items()}


def peak_mb(command):
    """Add up the peaks of the command and of the processes that it leaves to end by themselves."""
    read, write = os.pipe()
    if (measurer := os.fork()) == 0:
        ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
        # A process started from here would count this one's memory as its own.
        quiet = ["sh", "-c", '"$@" >/dev/null &', "sh", *map(str, command)]
        subprocess.run(quiet, check=True)
        total = 0
        try:
            while True:
                total += os.wait3(0)[2].ru_maxrss
        except ChildProcessError:
            os.write(write, str(total).encode())
        os._exit(0)
    os.waitpid(measurer, 0)
    return int(os.read(read, 64)) / 1024


def show(what, figures, unit="ms", scale=1000):
    print(what)
    for name, figure in figures.items():
        ratio = figure / next(iter(figures.values()))
        print(f"  {name:22} {figure * scale:10.2f} {unit}  {ratio:8.1f}x", flush=True)


def check_whole(command, count):
    processes = json.loads(run(command, subprocess.PIPE))["processes"]
    assert len(processes) == count
    assert all(t["complete"] for process in processes for t in process["threads"])


def cpu_seconds(command, agent=None):
    """Those of the agent's processes, if one is given, and otherwise those of the command."""

    def used():
        if not agent:
            return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
        files = (file for pid in pids for file in Path(f"/proc/{pid}/task").glob("*/schedstat"))
        return sum(int(file.read_text().split()[0]) for file in files) / 1e9

    pids = agent.pids() if agent else []
    before = used()
    for _ in range(ROUNDS):
        run(command)
    return (used() - before) / ROUNDS


def hung_ranks(route, agent):
    with torchrun(PROGRAMS / "hung_ddp.py", RANKS, {"PYTHONDONTWRITEBYTECODE": "1"}) as job:
        names = sorted(path.name for path in job.wait_ready(RANKS).ready.iterdir())
        pids = [int(name.split("-")[1]) for name in names]
        first, whole_job = tools(pids[0]), ours(job.pid, "-s")
        check_whole(whole_job, RANKS + 1)
        show("One rank, cold", median_seconds({name: [one] for name, one in first.items()}))
        show("Peak memory", {name: peak_mb(one) for name, one in first.items()}, "MB", 1)
        times = median_seconds(
            {
                "cold": [whole_job],
                "warm": [whole_job + route],
                "py-spy": [py_spy(pid) for pid in pids],
            }
        )
        cpu = {"hangdx": cpu_seconds(whole_job + route, agent) / RANKS}
        cpu["py-spy"] = cpu_seconds(first["py-spy"])
    peer = times["py-spy"]
    show("Eight ranks, cold", {"hangdx (and launcher)": times["cold"], "py-spy in turn": peer})
    show("A running agent, per rank", {"hangdx": times["warm"] / RANKS, "py-spy": peer / RANKS})
    show("A running agent's own CPU time, per rank", cpu)


def pauses():
    """The target has one core, and the tools the others."""
    own, *others = sorted(os.sched_getaffinity(0))
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with Job(["taskset", "-c", own, sys.executable, "-c", STOPWATCH], **pipes) as job:
        job.wait_ready()

        def lap():
            job.process.stdin.write(b"\n")
            job.process.stdin.flush()
            return float(job.process.stdout.readline())

        longest = {}
        for _ in range(PAUSE_ROUNDS):
            for name, command in ({"nothing": ["true"]} | tools(job.pid)).items():
                lap()
                end = time.monotonic() + PAUSE_WINDOW_S
                run(["taskset", "-c", ",".join(map(str, others or [own])), *command])
                time.sleep(max(0, end - time.monotonic()))
                longest.setdefault(name, []).append(lap())
    show("The target's longest pause", {n: statistics.median(v) for n, v in longest.items()})


def scaling(agent):
    with tempfile.TemporaryDirectory() as folder:
        program = build("native_states.c", Path(folder, "states"))
        for what, sizes in (("threads", [(200, 8), (2000, 8)]), ("depth", [(8, 400), (8, 4000)])):
            small, large = (started(program, "sleepers", *size) for size in sizes)
            with small as few, large as many:
                wait_asleep(many.wait_ready(2).pid)
                for how, flags in (("cold", []), ("running agent", agent)):
                    contenders = {
                        f"{count} x {depth} frames": [ours(job.pid, *flags)]
                        for (count, depth), job in zip(sizes, (few, many))
                    }
                    show(f"Ten times the {what}, {how}", median_seconds(contenders))


print(f"Backend {BACKEND}; medians of {ROUNDS} runs; each ratio is to the first line of its block")
with running_agent() as (agent_route, agent_job):
    hung_ranks(agent_route, agent_job)
    scaling(agent_route)
pauses()
