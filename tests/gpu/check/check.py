#!/usr/bin/env python3
# SPDX-License-Identifier: MIT
"""Check hangdx on a real GPU. Run it as root, with a Python that has PyTorch.

It starts jobs of its own, hangs them, and ends them: first of one rank, then of four, and then
those of the NCCL corpus. It takes under 10 minutes. The exit code is 0 only if nothing fails.

`make gpu-check` packs it for a machine with one or more GPUs and no network. There:

    tar xzf hangdx-gpu-check.tar.gz
    sudo python3 hangdx-gpu-check/check.py --results FOLDER

It prints PASS, FAIL or SKIP for each check. FOLDER gets those lines, the captures and the jobs'
logs. If time runs out, the last line gives the flags with which to go on. With fewer than four GPUs
the ranks share them, and `ranks_train` says how.

A case that fails with `miss` or `WRONG` did as its label says, and the verdict differs: give its
capture to `hangdx show`. One that fails with "the job differs" ended, ran on or hung against its
label, so the simulated device is unlike this GPU or its NCCL. A case is skipped if its fault exists
only on the simulated device.

No check covers `hangdx run --nccl-kernel-events` between GPUs.
"""

import argparse
import fnmatch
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

from corpus_check import DEFAULT_CASES, find_runner, run_corpus  # noqa: E402
from harness import HANGDX, Job, hangdx, wait_until  # noqa: E402
from links_check import COUNTER_CHECKS, LINK_CHECKS, run_link_checks  # noqa: E402
from truth import matching  # noqa: E402

SLOWDOWN_MAX = 0.05  # with the default events, stacks included
KERNEL_TIME_ERROR_MAX = 0.05
WAIT_LIMIT_S = 45  # so that even checks that fail leave time for the rest


class Bench:
    """One job, and what the checks do to it."""

    def __init__(self, job, options):
        self.job, self.options, self.results = job, options, options.results
        self.history = ["--state-dir", self.results / "history"]
        self.watch = None
        self.plain = None  # what code() gives with no probe

    def fact(self, name):
        return json.loads((self.job.folder / "facts.json").read_text())[name]

    def steps(self):
        return int.from_bytes((self.job.folder / "steps").read_bytes(), sys.byteorder)

    def code(self):
        """The first instructions of a function, one of which a probe replaces."""
        with open(f"/proc/{self.job.pid}/mem", "rb", buffering=0) as memory:
            memory.seek(self.fact("probed"))
            return memory.read(16)

    def capture(self, name, command, *args):
        """Run a command on the job, and keep its capture and its report."""
        save = ["--save" if command == "gpu" else "-o", self.results / f"{name}.hdx"]
        run = hangdx(command, "--pid", self.job.pid, "--json", *save, *args, expect=None)
        (self.results / f"{name}.json").write_text(run.stdout)
        assert run.stdout, run.stderr.strip()
        return json.loads(run.stdout)

    def process_in(self, *capture):
        run = hangdx("show", "--rank", 0, "--json", *capture, expect=None)
        assert run.stdout, run.stderr.strip()
        return json.loads(run.stdout)["processes"][0]

    def pace(self):
        """Steps a second."""
        steps, start = self.steps(), time.monotonic()
        time.sleep(self.options.trace_seconds)
        return (self.steps() - steps) / (time.monotonic() - start)

    def traced_pace(self, *flags):
        """The same under a trace with these flags, once it has read the job's libraries."""
        command = [HANGDX, "gpu", "--pid", str(self.job.pid), "-d", "5m", *flags]
        with subprocess.Popen(command, stdout=subprocess.DEVNULL) as trace:
            try:
                wait_until(
                    lambda: trace.poll() or self.code() != self.plain, "probes", WAIT_LIMIT_S
                )
                assert trace.poll() is None, "the trace failed"
                time.sleep(self.options.trace_seconds / 2)
                return self.pace()
            finally:
                trace.kill()
                wait_until(lambda: self.code() == self.plain, "the probes to go", WAIT_LIMIT_S)

    def start_watch(self):
        command = [HANGDX, "watch", "--pid", self.job.pid, "--sample-interval=1s", *self.history]
        with (self.results / "watch.txt").open("w") as log:
            self.watch = subprocess.Popen(list(map(str, command)), stdout=log, stderr=log)
        wait_until(lambda: len(self.entries()) > 2, "the watch's samples", WAIT_LIMIT_S)

    def entries(self, *flags):
        run = hangdx("history", *self.history, "--json", *flags, expect=None)
        return json.loads(run.stdout)["entries"] if run.stdout else []

    def hang(self):
        (self.job.folder / "fault").touch()
        wait_until((self.job.folder / "stuck").exists, "the kernel's launch", WAIT_LIMIT_S)


def job_trains(bench):
    bench.job.wait_ready()
    bench.plain = bench.code()
    return f"pid {bench.job.pid}"


def in_workload(frames):
    return any(frame["file"].endswith("workload.py") for frame in frames)


def probes_fire(bench):
    gpu = bench.capture(
        "probes", "gpu", "-d", f"{2 * bench.options.trace_seconds}s", "--events", "all"
    )["gpu"]
    for event in ["collective", "launch", "graph", "sync"]:
        calls = [call for call in gpu["calls"] if call["event"] == event]
        assert calls, f"no {event} was seen"
        sites = [site for call in calls for site in call["sites"]]
        assert any(in_workload(site["frames"]) for site in sites), f"no {event} has its Python line"
    return ", ".join(f"{call['count']} {call['name']}" for call in gpu["calls"])


def probes_cost_little(bench):
    ways = {"default": [], "all": ["-e", "all"], "bare": ["-e", "all", "--no-stacks"]}
    rounds = [
        {"none": bench.pace()} | {way: bench.traced_pace(*flags) for way, flags in ways.items()}
        for _ in range(3)
    ]
    slowdown = {way: statistics.median(1 - r[way] / r["none"] for r in rounds) for way in ways}
    text = "steps are {default:.1%} fewer; with all events {all:.1%}, or {bare:.1%} without stacks"
    assert slowdown["default"] <= SLOWDOWN_MAX, text.format(**slowdown)
    return text.format(**slowdown)


def endless_kernel_is_a_hang(bench):
    try:
        bench.start_watch()
    finally:
        bench.hang()
        verdict = bench.capture("endless", "snapshot", "-d", "15s")["verdict"]
    thread = bench.process_in(bench.results / "endless.hdx")["threads"][0]
    assert any("libcuda.so" in frame.get("module", "") for frame in thread["frames"]), "not in CUDA"
    assert thread["complete"] and in_workload(thread["frames"]), "the stack is cut short"
    assert verdict["status"] in ("stalled", "hung"), verdict["summary"]
    return verdict["summary"]


def gpu_and_communicator_are_read(bench):
    """In the capture of the hang, whose verdict waits for nvidia-smi."""
    gpu = bench.process_in(bench.results / "endless.hdx")["gpu"]
    assert [bench.fact("uuid") in own["uuid"] for own in gpu["devices"]] == [True], gpu["devices"]
    assert [own["size"] for own in gpu["communicators"]] == [1], gpu["communicators"]
    return f"{gpu['devices'][0]['name']}; counters from {gpu['communicators'][0]['source']}"


def watchdog_timeout_is_caught(bench):
    def has_timed_out():
        return any(entry.get("timed_out") for entry in bench.entries())

    limit_s = bench.options.watchdog_seconds + WAIT_LIMIT_S
    wait_until(has_timed_out, "`hangdx watch` to record the timeout", limit_s)
    run = hangdx("show", bench.job.log, expect=None)
    assert "timed out" in run.stdout, f"the job's log is not understood: {run.stderr.strip()}"
    return "the watch recorded it, and the job's log is understood"


def watch_keeps_the_latest_calls(bench):
    incidents = bench.entries("--incidents")
    assert incidents, "the watch has no incident"
    calls = bench.process_in(incidents[0]["id"], *bench.history)["gpu"]["latest_calls"]
    assert "ncclAllReduce" in {call["name"] for call in calls or []}, calls
    return f"{len(calls)} calls, up to {calls[-1]['name']} {calls[-1]['details']}"


def line_in_workload(frames):
    """The text of the innermost line of the workload among `frames`."""
    source = (HERE / "workload.py").read_text().splitlines()
    lines = [frame["line"] for frame in frames if frame["file"].endswith("workload.py")]
    return source[lines[0] - 1].strip() if lines else ""


def kernel_times_match_events(bench):
    kernels = bench.capture("kernels", "gpu", "-d", f"{2 * bench.options.trace_seconds}s")["gpu"][
        "kernels"
    ]
    sites = [site for kernel in kernels for site in kernel["sites"]]
    timed = [site for site in sites if "TIMED_" in line_in_workload(site["frames"])]
    assert len(timed) == 1, f"{len(timed)} of {len(sites)} launch sites are at the timed line"
    assert any("replay" in line_in_workload(site["frames"]) for site in sites), "no graph's kernel"
    ours_ms = timed[0]["total_ns"] / timed[0]["count"] / 1e6
    times = (bench.job.folder / "times").read_text().split()
    events_ms = statistics.mean(map(float, times[-timed[0]["count"] :]))  # clocks change with heat
    text = f"{ours_ms:.2f} ms by hangdx, {events_ms:.2f} ms by CUDA events"
    assert abs(ours_ms / events_ms - 1) <= KERNEL_TIME_ERROR_MAX, text
    return text


def plugin_knows_the_communicator(bench):
    progress = bench.process_in(bench.results / "kernels.hdx")["progress"]
    assert progress and [own["size"] for own in progress["communicators"]] == [1], progress
    return "NCCL loaded it; one GPU cannot show its events"


def endless_kernel_is_named(bench):
    bench.hang()
    verdict = bench.capture("named", "snapshot", "-d", "15s")["verdict"]
    kernels = bench.process_in(bench.results / "named.hdx")["progress"]["unfinished_kernels"]
    assert verdict["cause"] == "kernel_stuck", verdict["summary"]
    endless = [kernel for kernel in kernels if "ENDLESS_" in line_in_workload(kernel["frames"])]
    assert len(endless) == 1, f"{len(endless)} of {len(kernels)} kernels are at the endless line"
    name = bench.fact("kernel")
    assert name in endless[0]["name"] and name in verdict["summary"], verdict["summary"]
    return verdict["summary"]


CHECKS = [
    probes_fire,
    probes_cost_little,
    endless_kernel_is_a_hang,
    gpu_and_communicator_are_read,
    watchdog_timeout_is_caught,
    watch_keeps_the_latest_calls,
]
# These need a second job, which `hangdx run` starts.
RUN_CHECKS = [kernel_times_match_events, plugin_knows_the_communicator, endless_kernel_is_named]
SEVERAL_RANK_CHECKS = LINK_CHECKS + COUNTER_CHECKS


class Summary:
    """Prints a line for each result, and keeps it in summary.txt."""

    def __init__(self, results):
        self.path, self.has_failure = results / "summary.txt", False

    def add(self, result, name, detail):
        self.has_failure |= result == "FAIL"
        line = f"{result}  {name}: {' '.join(str(detail).split())}"
        print(line, flush=True)
        with self.path.open("a") as summary:
            print(line, file=summary)


def run_check(check, bench, summary):
    try:
        passed, detail = True, check(bench)
    except Exception as error:
        passed, detail = False, error if isinstance(error, AssertionError) else repr(error)
    summary.add("PASS" if passed else "FAIL", check.__name__, detail)
    return passed


def run_job(name, prefix, env, checks, options, summary):
    wanted = [check for check in checks if check.__name__ not in options.skip]
    if not wanted:
        return
    with Job([*prefix, sys.executable, HERE / "workload.py"], env) as job:
        bench = Bench(job, options)
        try:
            if run_check(job_trains, bench, summary):
                for check in wanted:
                    run_check(check, bench, summary)
        finally:
            shutil.copy(job.log, options.results / f"{name}.log")
            if bench.watch:
                bench.watch.kill()
                bench.watch.wait()


def checks_matching(pattern):
    names = [check.__name__ for check in CHECKS + RUN_CHECKS + SEVERAL_RANK_CHECKS]
    if not fnmatch.filter(names, pattern):
        raise argparse.ArgumentTypeError(
            f"no check matches {pattern}; they are: {', '.join(names)}"
        )
    return fnmatch.filter(names, pattern)


def parse_arguments():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("--results", type=Path, help="a new folder (default: gpu-check-TIME)")
    add(
        "--skip",
        action="extend",
        default=[],
        type=checks_matching,
        metavar="CHECK",
        help="a name or pattern; '*' leaves only the corpus",
    )
    add(
        "--cases",
        nargs="*",
        default=DEFAULT_CASES,
        metavar="CASE",
        help="names or patterns of the corpus, in order; with none, it is left out (default: all)",
    )
    add("--minutes", type=float, default=8, help="no case starts later than this (default: 8)")
    add("--trace-seconds", type=float, default=3, metavar="N")
    add("--watchdog-seconds", type=int, default=25, metavar="N")
    options = parser.parse_args()
    try:
        options.cases = matching(options.cases, only_nccl=True)
    except LookupError as error:
        parser.error(str(error))
    results = options.results or Path(time.strftime("gpu-check-%Y%m%dT%H%M%S"))
    options.results = results.resolve()
    try:
        options.results.mkdir(parents=True)
    except OSError as error:
        parser.error(f"cannot make {options.results}: {error.strerror}")
    return options


def main():
    options = parse_arguments()
    deadline, summary = time.monotonic() + options.minutes * 60, Summary(options.results)
    (options.results / "doctor.txt").write_text(hangdx("doctor", expect=None).stdout)

    env = {"RANK": "0", "WORLD_SIZE": "1", "MASTER_ADDR": "127.0.0.1", "MASTER_PORT": "29500"}
    env |= {"TORCH_FR_BUFFER_SIZE": "2000", "NCCL_SOCKET_IFNAME": "lo"}
    env["WATCHDOG_S"] = str(options.watchdog_seconds)
    run_job("job", [], env, CHECKS, options, summary)
    env |= {"TIMES_A_KERNEL": "1", "WATCHDOG_S": "300"}
    run_job(
        "run",
        [HANGDX, "run", "--kernels", "--nccl-kernel-events", "--"],
        env,
        RUN_CHECKS,
        options,
        summary,
    )
    if options.cases or any(check.__name__ not in options.skip for check in SEVERAL_RANK_CHECKS):
        runner, survey = find_runner(options.results, summary.add)
        if runner:
            run_link_checks(runner, survey, options.skip, options.results, summary.add)
            run_corpus(runner, options.cases, options.results, deadline, summary.add)
    print(f"The captures are in {options.results}")
    return int(summary.has_failure)


if __name__ == "__main__":
    sys.exit(main())
