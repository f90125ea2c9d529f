# SPDX-License-Identifier: MIT
"""Time a snapshot of a large simulated cluster against a bare ZeroMQ round trip of the same bytes.

The coordinator and the command are the real ones. The simulated agents send replies derived from a
real eight-rank PyTorch job, over CURVE on loopback, to the coordinator and the bare peer in turn.
"""

import argparse
import contextlib
import re
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[2] / "system"))
from harness import HANGDX, IMPATIENT, ROOT, free_port, hangdx, hangdx_json, torchrun, wait_until

RANKS_PER_HOST = 8
CULPRIT = 2
AGENTS_PER_PROCESS = 4096
OLD_HOSTS = 256
OLD_AGE = 600  # each queue has two chunks of 256 messages
RATIO_MAX = 3
MEMORY_MAX = 1e9
BYTES_MAX = 8000
GROWTH_MAX = 10


def capture_real_job(path):
    with (
        tempfile.TemporaryDirectory() as data,
        torchrun(ROOT / "examples" / "dead_mount.py", RANKS_PER_HOST, args=[data]) as job,
    ):
        wait_until(lambda: any(file.is_fifo() for file in Path(data).iterdir()), "the hang")
        snapshot = ["snapshot", IMPATIENT, "--job", job.name, "-o", path]
        wait_until(lambda: hangdx(*snapshot, expect=None).returncode == 3, "the verdict")


@contextlib.contextmanager
def running(*command, **options):
    with subprocess.Popen(list(map(str, command)), text=True, **options) as process:
        try:
            yield process
        finally:
            process.kill()


def start_agents(stack, options, hosts, address, key, age=0):
    for first in range(0, hosts, AGENTS_PER_PROCESS):
        share = first, min(first + AGENTS_PER_PROCESS, hosts)
        command = [options.simulate, "agents", options.capture, hosts, *share, address, key]
        agents = stack.enter_context(running(*command, age, stdout=subprocess.PIPE))
        assert not age or agents.stdout.readline()


def culprit_of(hosts):
    return hosts // 2 * RANKS_PER_HOST + CULPRIT


def count_hosts_up(log):
    time.sleep(1)  # reading a long log more often would slow the agents down
    events = re.findall(r"(gpu\d+)( is up|: )", log.read_text())
    return list(dict(events).values()).count(" is up")


def memory(pid, field):
    return int(re.search(rf"{field}:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[1]) * 1024


def start_coordinator(stack):
    folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
    for role in "agent", "operator":
        hangdx("keygen", "--state-dir", folder, f"--{role}", "-o", folder / role)
    address = f"tcp://127.0.0.1:{free_port()}"
    serve = [HANGDX, "coordinator", "--listen", address, "--state-dir", folder]
    log = stack.enter_context((folder / "log").open("w"))
    coordinator = stack.enter_context(running(*serve, stderr=log))
    wait_until(lambda: "listening" in (folder / "log").read_text(), "the coordinator")
    return coordinator, address, folder


def report_old_connections(options):
    """libzmq touches the pages of a connection's queues one by one, as messages pass."""
    with contextlib.ExitStack() as stack:
        coordinator, address, folder = start_coordinator(stack)
        empty = memory(coordinator.pid, "VmRSS")
        start_agents(stack, options, OLD_HOSTS, address, folder / "agent", OLD_AGE)
        each = (memory(coordinator.pid, "VmRSS") - empty) / OLD_HOSTS
    print(f"An idle connection takes {each / 1e3:.0f} KB after {OLD_AGE} heartbeats")


def measure_cluster(options, hosts):
    with contextlib.ExitStack() as stack:
        coordinator, ours, folder = start_coordinator(stack)
        theirs = f"tcp://127.0.0.1:{free_port()}"
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        serve = [options.simulate, "bare", hosts, theirs, folder / "coordinator.key"]
        bare = stack.enter_context(running(*serve, **pipes))

        def round_trip():
            print(file=bare.stdin, flush=True)
            return bare.stdout.readline().split()

        start_agents(stack, options, hosts, theirs, folder / "agent")
        _, size, rounds = round_trip()
        start_agents(stack, options, hosts, ours, folder / "agent")
        wait_until(lambda: count_hosts_up(folder / "log") == hosts, "the agents", 900)
        route = ["--coordinator", ours, "--key", folder / "operator", "--timeout", 60]
        (job,) = hangdx_json("jobs", *route)["jobs"]

        idle = memory(coordinator.pid, "VmRSS")
        bare_s, whole_s = [], []
        for _ in range(options.repeats):
            bare_s.append(float(round_trip()[0]))
            start = time.monotonic()
            run = hangdx("snapshot", IMPATIENT, "--job", job["name"], *route, expect=3, cwd=folder)
            whole_s.append(time.monotonic() - start)
            assert f"rank {culprit_of(hosts)} on" in run.stdout, run.stdout
            assert f"{hosts * RANKS_PER_HOST} of {hosts * RANKS_PER_HOST} ranks" in run.stdout
        verdict_s = re.findall(r"captured .* in ([\d.]+) s: hung", (folder / "log").read_text())
        return {
            "rounds": int(rounds),
            "bytes": int(size),
            "bare": statistics.median(bare_s),
            "verdict": statistics.median(map(float, verdict_s)),
            "whole": statistics.median(whole_s),
            "idle": idle,
            "memory": memory(coordinator.pid, "VmHWM"),
            "bare_memory": memory(bare.pid, "VmHWM"),
        }


def measure_merge(options, hosts):
    """The least CPU time of the merge and of the analysis."""
    command = [options.simulate, "merge", options.capture, str(hosts)]
    runs = [subprocess.check_output(command, text=True).split() for _ in range(3)]
    assert all(run[2:] == [str(culprit_of(hosts))] for run in runs), runs
    return [min(float(run[column]) for run in runs) for column in range(2)]


def judged(value, most):
    return "" if value <= most else f"  OVER THE TARGET OF {most:g}"


def report_clusters(options):
    print(f"The median of {options.repeats} snapshots, without connecting and the window")
    previous = None
    for hosts in options.hosts:
        if resource.getrlimit(resource.RLIMIT_NOFILE)[1] * 7 // 8 < hosts + 64:
            print(f"skipped {hosts} agents: `ulimit -Hn` allows too few open files")
            continue
        got = measure_cluster(options, hosts)
        ratio = got["verdict"] / got["bare"]
        print(f"{hosts * RANKS_PER_HOST} ranks on {hosts} agents, {got['rounds']} rounds")
        print(f"  bytes from each agent   {got['bytes']:8}{judged(got['bytes'], BYTES_MAX)}")
        print(f"  bare round trip         {got['bare']:8.3f} s")
        print(f"  request to verdict      {got['verdict']:8.3f} s  {ratio:.2f} times bare", end="")
        print(judged(ratio, RATIO_MAX))
        print(f"  command, saved capture  {got['whole']:8.3f} s")
        print(f"  bare peer's peak        {got['bare_memory'] / 1e6:8.0f} MB")
        print(f"  coordinator, idle       {got['idle'] / 1e6:8.0f} MB")
        print(f"  coordinator's peak      {got['memory'] / 1e6:8.0f} MB", end="")
        print(judged(got["memory"], MEMORY_MAX))
        if previous and hosts == 8 * previous[0]:
            growth = got["verdict"] / previous[1]
            print(f"  for 8 times the ranks   {growth:8.1f} times{judged(growth, GROWTH_MAX)}")
        previous = hosts, got["verdict"]


def report_merges(options):
    print("CPU time without sockets, with three rounds at every size")
    previous = None
    for hosts in options.merge_hosts:
        merge_s, judge_s = measure_merge(options, hosts)
        line = (
            f"  {hosts * RANKS_PER_HOST:8} ranks: merge {merge_s:.3f} s, analysis {judge_s:.3f} s"
        )
        if previous and hosts == 8 * previous[0]:
            growth = (merge_s + judge_s) / previous[1]
            line += f", together {growth:.1f} times the size before{judged(growth, GROWTH_MAX)}"
        print(line)
        previous = hosts, merge_s + judge_s


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("simulate")
    parser.add_argument("--capture", help="of examples/dead_mount.py on 8 ranks; made if absent")
    parser.add_argument("--hosts", type=int, nargs="*", default=[2048, 16384])
    parser.add_argument("--merge-hosts", type=int, nargs="*", default=[2048, 16384, 131072])
    parser.add_argument("--repeats", type=int, default=5)
    options = parser.parse_args()
    sys.stdout.reconfigure(line_buffering=True)
    with tempfile.TemporaryDirectory() as folder:
        options.capture = options.capture or f"{folder}/real.hdx"
        if not Path(options.capture).exists():
            capture_real_job(options.capture)
        report_clusters(options)
        report_old_connections(options)
        report_merges(options)


main()
