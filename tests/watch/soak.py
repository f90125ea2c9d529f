# SPDX-License-Identifier: MIT
"""Start and end jobs under a watching agent for a long time, and see whether anything grows.

Each cycle has one PyTorch job that stalls, recovers and times out; light jobs, every other one of
which passes a probe; and many short ones. What is held is measured between cycles, with no job
running. Caches fill during the first half. In the second, nothing may grow with the count of jobs.
"""

import argparse
import shutil
import sys
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "system"))

from watching import (
    PROGRAMS,
    WATCHDOG_FUNCTIONS,
    WatchedCluster,
    build_stand_in,
    descendants,
    descriptors,
    light_job,
    memory_kb,
)

LIGHT_JOBS = 6  # in a cycle
LIGHT_LIFE_S = 8
SHORT_JOBS, SHORT_AT_ONCE, SHORT_LIFE_S = 72, 4, 4
CYCLE_JOBS = 1 + LIGHT_JOBS + SHORT_JOBS
CYCLES_MIN = 8  # the history's cache takes some 300 jobs to fill
JOB_GROWTH_MAX_KB = 1


def run_light_jobs(cluster, cycle, library, program):
    for number in range(LIGHT_JOBS):
        (cluster.folder / "call").write_text("")
        command = light_job(f"light{cycle}-{number}", library, 2, program, cluster.python)
        job = cluster.hosts[0].start(*command, env={"LIFE_S": str(LIGHT_LIFE_S)})
        time.sleep(LIGHT_LIFE_S - 2)
        (cluster.folder / "call").write_text(WATCHDOG_FUNCTIONS[0] * (number % 2))
        job.wait()


def run_short_jobs(cluster, cycle, program):
    (cluster.folder / "call").write_text("")
    for first in range(0, SHORT_JOBS, SHORT_AT_ONCE):
        jobs = [
            cluster.hosts[0].start(
                *light_job(f"short{cycle}-{number}", "libc.so.6", 2, program, cluster.python),
                env={"LIFE_S": str(SHORT_LIFE_S)},
            )
            for number in range(first, first + SHORT_AT_ONCE)
        ]
        for job in jobs:
            job.wait()


def role_of(pid):
    name = Path(f"/proc/{pid}/comm").read_text().strip().removeprefix("hangdx-")
    awaits_probes = "anon_inode:[eventpoll]" in descriptors([pid])
    return {"hangdx": "agent", "worker": "monitor" if awaits_probes else name}.get(name, name)


def run_torch_job(cluster, cycle):
    name = f"torch{cycle}"
    cluster.start_job(name, ranks_per_host=2, culprit=1)
    time.sleep(4)
    cluster.orders.give("stall")
    cluster.wait(lambda: any(e["raised"] for e in cluster.incidents(name)), "the incident")
    cluster.orders.release()
    time.sleep(4)
    cluster.orders.give("timeout 3")
    cluster.launchers[0].wait()


def measure(cluster):
    """Workers come and go with the load, so each role is measured by its largest process."""
    cluster.wait(lambda: cluster.probe_count() == 0, "the probes to go")
    time.sleep(12)
    roles = {"coordinator": descendants(cluster.coordinator.pid)}
    for pid in descendants(cluster.agents["gpu1"].pid):
        roles.setdefault(role_of(pid), []).append(pid)
    held = {"probes": cluster.probe_count()}
    for role in "coordinator", "agent", "monitor", "worker", "symbols":
        held[f"{role} kB"] = max(memory_kb(pid, "Anonymous") for pid in roles[role])
        held[f"{role} fds"] = max(len(descriptors([pid])) for pid in roles[role])
    return held | {"workers": len(roles["worker"])}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=float, default=30)
    args = parser.parse_args()
    began, rows = time.monotonic(), []
    with WatchedCluster(1, {"HANGDX_SAMPLE_INTERVAL": "2s", "HANGDX_PATIENCE": "5s"}) as cluster:
        library = build_stand_in(cluster.folder)
        program = shutil.copy(PROGRAMS / "light_rank.py", cluster.programs)
        while time.monotonic() < began + args.minutes * 60 or len(rows) < CYCLES_MIN:
            run_torch_job(cluster, len(rows))
            run_light_jobs(cluster, len(rows), library, program)
            run_short_jobs(cluster, len(rows), program)
            rows.append(measure(cluster))
            print(f"{(time.monotonic() - began) / 60:5.1f} min  {rows[-1]}", flush=True)
        print(f"{len(rows) * CYCLE_JOBS} jobs, {len(cluster.notified())} notifications")
    half = len(rows) // 2
    growth = {key: rows[-1][key] - max(row[key] for row in rows[:half]) for key in rows[0]}
    jobs = (len(rows) - half) * CYCLE_JOBS
    for_each_job = {key: round(kb / jobs, 2) for key, kb in growth.items() if key.endswith("kB")}
    print(f"growth for each job in the second half: {for_each_job}")
    grown = [key for key, kb in for_each_job.items() if kb > JOB_GROWTH_MAX_KB]
    grown += [
        key for key in growth.keys() - for_each_job.keys() if growth[key] > 2 * (key != "probes")
    ]
    print(f"grown: {', '.join(grown) or 'nothing'}")
    return int(bool(grown))


if __name__ == "__main__":
    sys.exit(main())
