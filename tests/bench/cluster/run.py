# SPDX-License-Identifier: MIT
"""Time a snapshot of a large simulated cluster against a bare ZeroMQ round trip of 1 KB replies.

The coordinator and the command are the real ones. The simulated agents send replies derived from a
real capture of job.py, over CURVE on loopback. model.h says how.
"""

import argparse
import contextlib
import os
import re
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[2] / "system"))
sys.path.insert(0, str(Path(__file__).resolve().parents[2] / "gpu"))
import simulated
from harness import HANGDX, IMPATIENT, ROOT, free_port, hangdx, hangdx_json, torchrun, wait_until

RANKS_PER_HOST = 8
AGENTS_PER_PROCESS = 4096
OLD_HOSTS = 256
OLD_BEATS = 600  # each queue has two chunks of 256 messages
SETTLE_S = 8  # for the real ranks' waits to be told from polling
RATIO_MAX = 2
MEMORY_MB_MAX = 300
FILE_MB_MAX = 30
GROWTH_MAX = 10


def capture_real_job(path):
    env = simulated.environment() | {"FAULTY_RANK": "0"}
    env["PYTHONPATH"] += f":{ROOT}/tests/corpus/cases"
    env["OMP_WAIT_POLICY"] = "passive"
    with torchrun(Path(__file__).with_name("job.py"), RANKS_PER_HOST, env) as job:
        job.wait_ready(RANKS_PER_HOST, 600)
        time.sleep(SETTLE_S)
        snapshot = ["snapshot", IMPATIENT, "--job", job.name, "-o", path]
        wait_until(lambda: hangdx(*snapshot, expect=None).returncode == 3, "the verdict")


@contextlib.contextmanager
def running(*command, **options):
    with subprocess.Popen(list(map(str, command)), text=True, **options) as process:
        try:
            yield process
        finally:
            process.kill()


def job_words(options, hosts):
    return [options.capture, hosts, options.age, "whole" if options.whole else "summary"]


def start_agents(stack, options, hosts, address, key, job=(), beats=0):
    for first in range(0, hosts, AGENTS_PER_PROCESS):
        share = first, min(first + AGENTS_PER_PROCESS, hosts)
        command = [options.simulate, "agents", *share, address, key, beats, *job]
        agents = stack.enter_context(running(*command, stdout=subprocess.PIPE))
        assert not beats or agents.stdout.readline()


def culprit_of(hosts):
    return hosts // 4 * RANKS_PER_HOST


def count_hosts_up(log):
    time.sleep(1)  # reading a long log more often would slow the agents down
    events = re.findall(r"(gpu\d+)( is up|: )", log.read_text())
    return list(dict(events).values()).count(" is up")


def memory_mb(pid, field):
    status = Path(f"/proc/{pid}/status").read_text()
    return int(re.search(rf"{field}:\s*(\d+)", status)[1]) * 1024 / 1e6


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
        empty = memory_mb(coordinator.pid, "VmRSS")
        job = job_words(options, OLD_HOSTS)
        start_agents(stack, options, OLD_HOSTS, address, folder / "agent", job, OLD_BEATS)
        each = (memory_mb(coordinator.pid, "VmRSS") - empty) / OLD_HOSTS
    print(f"An idle connection takes {each * 1e3:.0f} KB after {OLD_BEATS} heartbeats")


def take_snapshot(hosts, folder, flags):
    start = time.monotonic()
    with running(HANGDX, "snapshot", *flags, cwd=folder, stdout=subprocess.PIPE) as command:
        report = command.stdout.readline()  # the whole of it is one write
        verdict_s = time.monotonic() - start
        report += command.stdout.read()
        usage = os.wait4(command.pid, 0)[2]
        whole_s = time.monotonic() - start
    assert re.search(rf"CULPRIT  rank {culprit_of(hosts)} on .* blocked_network", report), report
    assert f"{hosts * RANKS_PER_HOST} of {hosts * RANKS_PER_HOST} ranks" in report, report
    (saved,) = folder.glob("*.hdx")
    file_mb = saved.stat().st_size / 1e6
    saved.unlink()
    command_mb = usage.ru_maxrss * 1024 / 1e6
    return {"verdict": verdict_s, "whole": whole_s, "command": command_mb, "file": file_mb}


def measure_cluster(options, hosts):
    with contextlib.ExitStack() as stack:
        coordinator, ours, folder = start_coordinator(stack)
        theirs = f"tcp://127.0.0.1:{free_port()}"
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        serve = [options.simulate, "bare", hosts, theirs, folder / "coordinator.key"]
        bare = stack.enter_context(running(*serve, **pipes))

        def round_trip():
            print(file=bare.stdin, flush=True)
            return float(bare.stdout.readline())

        start_agents(stack, options, hosts, theirs, folder / "agent")
        round_trip()
        start_agents(stack, options, hosts, ours, folder / "agent", job_words(options, hosts))
        wait_until(lambda: count_hosts_up(folder / "log") == hosts, "the agents", 240)
        route = ["--coordinator", ours, "--key", folder / "operator", "--timeout", 60]
        (job,) = hangdx_json("jobs", *route)["jobs"]

        runs = []
        for _ in range(options.repeats):
            time.sleep(1 + hosts / 8192)  # for the agents to hear that the last one is over
            run = {"bare": round_trip()}
            runs.append(run | take_snapshot(hosts, folder, ["--job", job["name"], *route]))
        return {key: statistics.median(run[key] for run in runs) for key in runs[0]} | {
            "memory": memory_mb(coordinator.pid, "VmHWM"),
            "bare_memory": memory_mb(bare.pid, "VmHWM"),
        }


def print_row(name, value, unit, most=None):
    target = f"{value / most:.2f} of the target, {most:g}" if most else ""
    if most and value > most:
        target += ": MISSED"
    print(f"  {name:42}{value:9.{0 if value >= 100 else 2}f} {unit:6}{target}".rstrip())


def report_clusters(options):
    print(f"Medians of {options.repeats} snapshots of a job that has hung for {options.age} s")
    previous = None
    for hosts in options.hosts:
        if resource.getrlimit(resource.RLIMIT_NOFILE)[1] < hosts + 64:
            print(f"skipped {hosts} agents: `ulimit -Hn` allows too few open files")
            continue
        got = measure_cluster(options, hosts)
        is_target = hosts == max(options.hosts)
        print(f"{hosts * RANKS_PER_HOST} ranks on {hosts} agents")
        for name, value, unit, most in [
            ("bare round trip", got["bare"], "s", None),
            ("from the command's start to its verdict", got["verdict"], "s", None),
            ("  against the bare round trip", got["verdict"] / got["bare"], "times", RATIO_MAX),
            ("to its end, with the capture saved", got["whole"], "s", None),
            ("bare peer's peak memory", got["bare_memory"], "MB", None),
            ("coordinator's, above that", got["memory"] - got["bare_memory"], "MB", MEMORY_MB_MAX),
            ("command's", got["command"], "MB", MEMORY_MB_MAX),
            ("saved capture", got["file"], "MB", FILE_MB_MAX),
        ]:
            print_row(name, value, unit, most if is_target else None)
        if previous and round(hosts / previous[0]) == GROWTH_MAX:
            growth = got["verdict"] / previous[1]
            print_row("time for ten times the ranks", growth, "times", GROWTH_MAX)
        previous = hosts, got["verdict"]


def report_merge(options, hosts):
    command = [options.simulate, "merge", *job_words(options, hosts)]
    *numbers, culprits = subprocess.check_output(list(map(str, command)), text=True).split()
    merge_s, judge_s, file_s, host_bytes, _, memory = map(float, numbers)
    assert culprits == str(culprit_of(hosts)), culprits
    print(f"Two rounds of {hosts * RANKS_PER_HOST} ranks, in CPU time and without sockets")
    print_row("merge", merge_s * 1e3, "ms")
    print_row("analysis", judge_s * 1e3, "ms")
    print_row("making the file", file_s * 1e3, "ms")
    print_row("from each host", host_bytes, "bytes")
    print_row("in memory for each rank", memory / hosts / RANKS_PER_HOST, "bytes")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("simulate")
    parser.add_argument("--capture", help="of job.py; made if absent")
    parser.add_argument("--hosts", type=int, nargs="*", default=[1638, 16384])
    parser.add_argument("--age", type=int, default=180, help="of the hang, in seconds")
    parser.add_argument("--whole", action="store_true", help="for a hub that wants no summaries")
    parser.add_argument("--repeats", type=int, default=5)
    options = parser.parse_args()
    sys.stdout.reconfigure(line_buffering=True)
    with tempfile.TemporaryDirectory() as folder:
        options.capture = options.capture or f"{folder}/real.hdx"
        if not Path(options.capture).exists():
            capture_real_job(options.capture)
        report_clusters(options)
        report_merge(options, min(options.hosts))
        report_old_connections(options)


main()
