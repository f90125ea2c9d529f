#!/usr/bin/env python3
# SPDX-License-Identifier: MIT
"""Check hangdx on a real GPU. Run it as root, with a Python that has PyTorch. It takes 4 minutes.

It starts jobs of its own, hangs them, and ends them. The exit code is 0 only if every check passes.
"""

import argparse
import json
import os
import shutil
import statistics
import subprocess
import sys
import time
from pathlib import Path

HERE = Path(__file__).resolve().parent
os.environ.setdefault("HANGDX", str(HERE / "hangdx"))

from harness import HANGDX, Job, hangdx, wait_until  # noqa: E402

SLOWDOWN_MAX = 0.05  # with the default events, stacks included
TIMEOUT_LIMIT_S = 150
KERNEL_TIME_ERROR_MAX = 0.05


class Bench:
    def __init__(self, job, results, trace_s, time_error_max):
        self.job, self.results, self.trace_s = job, results, trace_s
        self.time_error_max = time_error_max
        self.watch = None

    def steps(self):
        return int.from_bytes((self.job.folder / "steps").read_bytes(), sys.byteorder)

    def capture(self, name, command, *args):
        """Run a command on the job, and keep its capture and its report."""
        save = ["--save" if command == "gpu" else "-o", self.results / f"{name}.hdx"]
        run = hangdx(command, "--pid", self.job.pid, "--json", *save, *args, expect=None)
        (self.results / f"{name}.json").write_text(run.stdout)
        assert run.stdout, run.stderr.strip()
        return json.loads(run.stdout)

    def process_in(self, name):
        run = hangdx("show", "--rank", 0, "--json", self.results / f"{name}.hdx", expect=None)
        return json.loads(run.stdout)["processes"][0]

    def pace(self, *flags):
        """Steps a second, in the middle of a trace with these flags; with none, of no trace."""
        command = [HANGDX, "gpu", "--pid", str(self.job.pid), "-d", f"{2 * self.trace_s}s", *flags]
        trace = flags and subprocess.Popen(command, stdout=subprocess.DEVNULL)
        time.sleep(self.trace_s / 2)
        steps, start = self.steps(), time.monotonic()
        time.sleep(self.trace_s)
        pace = (self.steps() - steps) / (time.monotonic() - start)
        assert not trace or trace.wait() == 0, "the trace failed"
        return pace


def in_workload(frames):
    return any(frame["file"].endswith("workload.py") for frame in frames)


def probes_fire(bench):
    gpu = bench.capture("probes", "gpu", "-d", f"{bench.trace_s}s", "--events", "all")["gpu"]
    for event in ["collective", "launch", "graph", "sync"]:
        calls = [call for call in gpu["calls"] if call["event"] == event]
        assert calls, f"no {event} was seen"
        sites = [site for call in calls for site in call["sites"]]
        assert any(in_workload(site["frames"]) for site in sites), f"no {event} has its Python line"
    return ", ".join(f"{call['count']} {call['name']}" for call in gpu["calls"])


def gpu_and_communicator_are_read(bench):
    gpu = bench.process_in("probes")["gpu"]
    uuid = (bench.job.folder / "uuid").read_text()
    assert [uuid in device["uuid"] for device in gpu["devices"]] == [True], gpu["devices"]
    assert [own["size"] for own in gpu["communicators"]] == [1], gpu["communicators"]
    return f"{gpu['devices'][0]['name']}; counters from {gpu['communicators'][0]['source']}"


def probes_cost_little(bench):
    ways = {"default": ["--json"], "all": ["-e", "all"], "bare": ["-e", "all", "--no-stacks"]}
    paces = {way: [] for way in ["none", *ways]}
    for _ in range(3):
        for way, found in paces.items():
            found.append(bench.pace(*ways.get(way, [])))
    slowdown = {
        way: 1 - statistics.median(paces[way]) / statistics.median(paces["none"]) for way in ways
    }
    text = "steps are {default:.1%} fewer; with all events {all:.1%}, or {bare:.1%} without stacks"
    assert slowdown["default"] <= SLOWDOWN_MAX, text.format(**slowdown)
    return text.format(**slowdown)


def endless_kernel_is_a_hang(bench):
    state = ["--state-dir", bench.results / "history"]
    with (bench.results / "watch.txt").open("w") as log:
        command = [HANGDX, "watch", "--pid", bench.job.pid, *state]
        bench.watch = subprocess.Popen(list(map(str, command)), stdout=log, stderr=log)
    time.sleep(bench.trace_s)
    (bench.job.folder / "fault").touch()
    wait_until((bench.job.folder / "stuck").exists, "the kernel's launch", TIMEOUT_LIMIT_S)

    verdict = bench.capture("endless", "snapshot", "-d", "8s")["verdict"]
    thread = bench.process_in("endless")["threads"][0]
    assert any("libcuda" in frame.get("module", "") for frame in thread["frames"]), "not in CUDA"
    assert thread["complete"] and in_workload(thread["frames"]), "the stack is cut short"
    assert verdict["status"] == "hung", verdict["summary"]
    return verdict["summary"]


def watchdog_timeout_is_caught(bench):
    def has_timed_out():
        run = hangdx("history", "--state-dir", bench.results / "history", "--json", expect=None)
        return run.stdout and any(
            entry.get("timed_out") for entry in json.loads(run.stdout)["entries"]
        )

    wait_until(has_timed_out, "`hangdx watch` to record the timeout", TIMEOUT_LIMIT_S)
    run = hangdx("show", bench.job.log, expect=None)
    assert "timed out" in run.stdout, f"the job's log is not understood: {run.stderr.strip()}"
    return "the watch recorded it, and the job's log is understood"


def line_in_workload(frames):
    """The text of the innermost line of the workload among `frames`."""
    source = (HERE / "workload.py").read_text().splitlines()
    lines = [frame["line"] for frame in frames if frame["file"].endswith("workload.py")]
    return source[lines[0] - 1].strip() if lines else ""


def kernel_times_match_events(bench):
    kernels = bench.capture("kernels", "gpu", "-d", f"{2 * bench.trace_s}s")["gpu"]["kernels"]
    sites = [site for kernel in kernels for site in kernel["sites"]]
    timed = [site for site in sites if "TIMED_" in line_in_workload(site["frames"])]
    assert len(timed) == 1, f"{len(timed)} of {len(sites)} launch sites are at the timed line"
    assert any("replay" in line_in_workload(site["frames"]) for site in sites), "no graph's kernel"
    ours_ms = timed[0]["total_ns"] / timed[0]["count"] / 1e6
    events_ms = statistics.mean(map(float, (bench.job.folder / "times").read_text().split()[1:]))
    text = f"{ours_ms:.2f} ms by hangdx, {events_ms:.2f} ms by CUDA events"
    assert abs(ours_ms / events_ms - 1) <= bench.time_error_max, text
    return text


def plugin_knows_the_communicator(bench):
    progress = bench.process_in("kernels")["progress"]
    assert progress and [own["size"] for own in progress["communicators"]] == [1], progress
    return "NCCL loaded it; one GPU cannot show its events"


def endless_kernel_is_named(bench):
    (bench.job.folder / "fault").touch()
    wait_until((bench.job.folder / "stuck").exists, "the kernel's launch", TIMEOUT_LIMIT_S)
    verdict = bench.capture("named", "snapshot", "-d", "15s")["verdict"]
    kernels = bench.process_in("named")["progress"]["unfinished_kernels"]
    assert verdict["cause"] == "kernel_stuck", verdict["summary"]
    endless = [kernel for kernel in kernels if "ENDLESS_" in line_in_workload(kernel["frames"])]
    assert len(endless) == 1, f"{len(endless)} of {len(kernels)} kernels are at the endless line"
    name = (bench.job.folder / "kernel").read_text()
    assert name in endless[0]["name"] and name in verdict["summary"], verdict["summary"]
    return verdict["summary"]


CHECKS = [
    probes_fire,
    gpu_and_communicator_are_read,
    probes_cost_little,
    endless_kernel_is_a_hang,
    watchdog_timeout_is_caught,
]
# These need a second job, which `hangdx run` starts.
RUN_CHECKS = [kernel_times_match_events, plugin_knows_the_communicator, endless_kernel_is_named]


def report(results, line):
    print(line, flush=True)
    with (results / "summary.txt").open("a") as summary:
        print(line, file=summary)


def run_check(check, bench):
    try:
        passed, detail = True, check(bench)
    except Exception as error:
        passed, detail = False, error if isinstance(error, AssertionError) else repr(error)
    report(bench.results, f"{'PASS' if passed else 'FAIL'}  {check.__name__}: {detail}")
    return passed


def run_job(name, prefix, env, checks, results, options):
    wanted = [check for check in checks if check.__name__ not in options.skip]
    if not wanted:
        return True
    with Job([*prefix, sys.executable, HERE / "workload.py"], env) as job:
        bench = Bench(job, results, options.trace_seconds, options.time_error)

        def job_trains(_):
            return job.wait_ready() and f"pid {job.pid}"

        try:
            return run_check(job_trains, bench) and all([run_check(c, bench) for c in wanted])
        finally:
            shutil.copy(job.log, results / f"{name}.log")
            if bench.watch:
                bench.watch.kill()
                bench.watch.wait()


def main():
    names = [check.__name__ for check in CHECKS + RUN_CHECKS]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--results", type=Path, help="a new folder (default: gpu-check-TIME)")
    parser.add_argument("--skip", action="append", default=[], choices=names, metavar="CHECK")
    parser.add_argument("--trace-seconds", type=float, default=3, metavar="N")
    parser.add_argument("--time-error", type=float, default=KERNEL_TIME_ERROR_MAX, metavar="SHARE")
    options = parser.parse_args()
    results = (options.results or Path(time.strftime("gpu-check-%Y%m%dT%H%M%S"))).resolve()
    try:
        results.mkdir(parents=True)
    except OSError as error:
        parser.error(f"cannot make {results}: {error.strerror}")
    (results / "doctor.txt").write_text(hangdx("doctor", expect=None).stdout)

    env = {"RANK": "0", "WORLD_SIZE": "1", "MASTER_ADDR": "127.0.0.1", "MASTER_PORT": "29500"}
    env |= {"TORCH_FR_BUFFER_SIZE": "2000", "NCCL_SOCKET_IFNAME": "lo"}
    passed = run_job("job", [], env, CHECKS, results, options)
    run = [HANGDX, "run", "--kernels", "--"]
    passed &= run_job("run", run, env | {"TIMES_A_KERNEL": "1"}, RUN_CHECKS, results, options)
    print(f"The captures are in {results}")
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main())
