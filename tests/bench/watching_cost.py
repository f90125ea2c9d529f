# SPDX-License-Identifier: MIT
"""What it costs to watch eight ranks of trainer.py on the simulated device, with default settings.

The cluster's services and `hangdx watch` each watch the same job at once, and are counted apart.

No difference of 0.1% between steps could be timed, so that cost is added up from its parts. What
hangdx runs inside a rank is a BPF program, at a probe or for a sample. The kernel counts those runs
and times them, and a rank times a probed call, with its trap, against an unprobed one. The rest is
hangdx's own CPU time, which delays a rank only if no core is free.
"""

import argparse
import contextlib
import ctypes
import os
import re
import shutil
import signal
import struct
import sys
import time
from collections import Counter
from pathlib import Path

sys.path[:0] = [str(Path(__file__).resolve().parents[1] / name) for name in ("system", "gpu")]

import pytest
import simulated
from services import end, pid_inside
from watching import WatchedCluster, descendants

RANKS = 8
SETTLE_S = 70  # until the first sample has laid the probes
PROBE_REMOVAL_S = 3
INTERVAL_S = 60  # of a watch's samples and snapshots
CPU_MAX_PERCENT, MEMORY_MAX_MB, STEP_MAX_PERCENT = 0.3, 32, 0.1
SYS_BPF = {"x86_64": 321, "aarch64": 280}[os.uname().machine]
BPF_ENABLE_STATS = 32
PROBE_TYPE, SAMPLE_TYPE = "2", "7"  # BPF_PROG_TYPE_KPROBE and BPF_PROG_TYPE_PERF_EVENT
libc = ctypes.CDLL(None)


def cpu_s(pid):
    """With that of its threads and children that have ended. The latter is in ticks of 10 ms."""
    clock = ctypes.c_int()
    libc.clock_getcpuclockid(pid, ctypes.byref(clock))
    reaped = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[13:15]
    return time.clock_gettime(clock.value) + sum(map(int, reaped)) / os.sysconf("SC_CLK_TCK")


def bpf_objects(pids):
    """The fields of each BPF program and map that the processes hold."""
    objects = {}
    for path in (path for pid in pids for path in Path(f"/proc/{pid}/fdinfo").iterdir()):
        with contextlib.suppress(OSError):
            fields = dict(re.findall(r"(\w+):\t(\d+)", path.read_text()))
            if "memlock" in fields:
                objects[fields.get("prog_id"), fields.get("map_id")] = fields
    return objects.values()


def runs_in_ranks(pids):
    """How often programs have run in the ranks, and the time of those that sample a running thread."""
    programs = [one for one in bpf_objects(pids) if "prog_type" in one]
    return (
        sum(
            int(one["run_cnt"]) for one in programs if one["prog_type"] in (PROBE_TYPE, SAMPLE_TYPE)
        ),
        sum(int(one["run_time_ns"]) for one in programs if one["prog_type"] == SAMPLE_TYPE) / 1e9,
    )


def is_alive(pid):
    return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"


def memory_mb(pids):
    """Private pages, and mapped files in full but once, whoever else maps them; and BPF's."""
    anonymous, files = 0, Counter()
    for pid in filter(is_alive, pids):
        rollup = Path(f"/proc/{pid}/smaps_rollup").read_text()
        anonymous += int(re.search(r"Pss_Anon: +(\d+)", rollup)[1])
        pattern = r"^\S+ \S+ (\S+ \S+ \d+) +/.*?^Rss: +(\d+).*?^Anonymous: +(\d+)"
        smaps, own = Path(f"/proc/{pid}/smaps").read_text(), Counter()
        for place, resident, copied in re.findall(pattern, smaps, re.M | re.S):
            own[place] += int(resident) - int(copied)
        files |= own
    kernel = sum(int(one["memlock"]) for one in bpf_objects(pids)) / 1024
    return [size / 1024 for size in (anonymous, sum(files.values()), kernel)]


def start_job(cluster):
    device = shutil.copytree(simulated.DEVICE, cluster.folder / "device", symlinks=True)
    env = simulated.environment(spin=True)
    env = {name: text.replace(str(simulated.DEVICE), str(device)) for name, text in env.items()}
    env["PYTHONPATH"] = f"{device}:{cluster.env['PYTHONPATH']}"
    program = shutil.copy(Path(__file__).with_name("trainer.py"), cluster.programs)
    command = [cluster.python, "-m", "torch.distributed.run", f"--nproc-per-node={RANKS}"]
    command += ["--rdzv-id=bench", "--master-addr=gpu1", program]
    launcher = cluster.hosts[0].start(*command, env=env)
    cluster.wait_ready(RANKS)
    return re.search(r"NSpid:.*\t(\d+)", Path(f"/proc/{pid_inside(launcher)}/status").read_text())[
        1
    ]


def totals(roots):
    pids = {name: descendants(root.pid) for name, root in roots.items()}
    return {name: (sum(map(cpu_s, own)), *runs_in_ranks(own)) for name, own in pids.items()}


def time_probe(cluster, second_watcher):
    """What one watcher's probe adds to a call."""
    result = cluster.home / "probe-cost"
    end(second_watcher, signal.SIGTERM)
    time.sleep(PROBE_REMOVAL_S)
    cluster.hosts[0].run("bash", "-c", f"kill -USR1 {rank_0_says(cluster)[0]:.0f}")
    return float(cluster.wait(lambda: result.exists() and result.read_text(), "a probe's cost"))


def rank_0_says(cluster):
    """Its process ID, and then the end of each step."""
    return [float(word) for word in (cluster.ready / "0").read_text().split()]


def show(what, figure, unit, limit, note=""):
    print(f"  {what:28}{figure:7.3f}{unit:3} {figure / limit:5.2f} of the limit  {note}".rstrip())


def measure(cluster, intervals):
    launcher = start_job(cluster)
    watch = [cluster.hangdx, "watch", "--pid", launcher, "--state-dir", cluster.folder / "watch"]
    watcher = cluster.hosts[0].start(*watch, root=True)
    roots = {
        "The host's agent": cluster.agents["gpu1"],
        "The coordinator, on another host": cluster.coordinator,
        "hangdx watch, which is both": watcher,
    }
    time.sleep(SETTLE_S)
    stored, began, before = len(cluster.history()["entries"]), time.monotonic(), totals(roots)
    time.sleep(intervals * INTERVAL_S)
    after, seconds = totals(roots), time.monotonic() - began
    sizes = {name: memory_mb(descendants(root.pid)) for name, root in roots.items()}
    assert len(cluster.history()["entries"]) - stored >= intervals, "samples are missing"
    assert not cluster.history("--incidents")["entries"], "the job has stalled"
    assert all(root.poll() is None for root in roots.values()), cluster.log.read_text()
    steps = sum(moment > began for moment in rank_0_says(cluster)[1:])
    probe_s = time_probe(cluster, watcher)
    print(f"{steps} steps in {seconds:.0f} s. A probe adds {probe_s * 1e6:.2f} us to a call.")
    for name in roots:
        cpu, runs, sampling = (
            100 * (last - first) / seconds for first, last in zip(before[name], after[name])
        )
        in_rank = (runs * probe_s + sampling) / RANKS
        parts = "{:.1f} private, {:.1f} of files, {:.1f} in BPF".format(*sizes[name])
        print(f"{name}, after {before[name][0]:.2f} s of CPU time to start")
        show("Of a core", cpu, "%", CPU_MAX_PERCENT)
        show("Memory", sum(sizes[name]), " MB", MEMORY_MAX_MB, parts)
        if runs:
            show("Of a step", in_rank, "%", STEP_MAX_PERCENT)
            show("At worst, with no free core", in_rank + cpu, "%", STEP_MAX_PERCENT)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=int, default=1)
    args = parser.parse_args()
    # The kernel times BPF programs for as long as this descriptor is open.
    assert libc.syscall(SYS_BPF, BPF_ENABLE_STATS, struct.pack("I", 0), 4) >= 0 or os.geteuid()
    with WatchedCluster(1) as cluster:
        measure(cluster, args.minutes)


if __name__ == "__main__":
    try:
        main()
    except pytest.skip.Exception as reason:
        print(f"skipped: {reason}")
