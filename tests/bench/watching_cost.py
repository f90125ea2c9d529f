# SPDX-License-Identifier: MIT
"""What an agent costs that watches eight PyTorch ranks, with all their stacks taken every 10 s.

The job runs throughout. Spells with the agent take turns with spells without it.
"""

import argparse
import statistics
import sys
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "system"))

import pytest
from services import end
from watching import WatchedCluster, descendants, memory_kb

RANKS = 8
SETTLE_S = 15  # for the agent to find the job and read its symbols
CPU_MAX_PERCENT, MEMORY_MAX_MB = 0.5, 64


def cpu_s(pids):
    stats = (path for pid in pids for path in Path(f"/proc/{pid}/task").glob("*/schedstat"))
    return sum(int(path.read_text().split()[0]) for path in stats) / 1e9


def time_steps(cluster, seconds):
    log = cluster.home / "steps"
    first = len(log.read_text().split())
    time.sleep(seconds)
    return [float(word) for word in log.read_text().split()[first:-1]]


def watched_spell(cluster, seconds):
    agent = cluster.agents["gpu1"]
    cluster.wait(lambda: cluster.probe_count() >= RANKS, "the probes")
    time.sleep(SETTLE_S)
    stored = len(cluster.history()["entries"])
    before = cpu_s(descendants(agent.pid))
    steps = time_steps(cluster, seconds)
    pids = descendants(agent.pid)
    percent = 100 * (cpu_s(pids) - before) / seconds
    assert len(cluster.history()["entries"]) - stored >= seconds // 10 - 1, "samples are missing"
    sizes = [
        sum(memory_kb(pid, kind) for pid in pids) / 1024 for kind in ("Pss", "Anonymous", "Rss")
    ]
    print(
        f"agent: {percent:.2f}% of a core; {len(pids)} processes; "
        "{:.0f} MB proportional, {:.0f} MB anonymous, {:.0f} MB as a sum of RSS".format(*sizes),
        flush=True,
    )
    return percent, sizes[0], steps


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=int, default=40, help="of each spell")
    parser.add_argument("--spells", type=int, default=2, help="of each kind")
    args = parser.parse_args()
    percents, sizes, with_agent, without = [], [], [], []
    with WatchedCluster(1, {"HANGDX_SAMPLE_INTERVAL": "10s"}) as cluster:
        cluster.env["STEP_LOG"] = str(cluster.home / "steps")
        cluster.start_job("bench", ranks_per_host=RANKS)
        for spell in range(args.spells):
            if spell:
                cluster.start_agent(cluster.hosts[0])
            percent, size, steps = watched_spell(cluster, args.seconds)
            percents, sizes, with_agent = [*percents, percent], [*sizes, size], with_agent + steps
            end(cluster.agents["gpu1"])
            without += time_steps(cluster, args.seconds)
    watched, alone = statistics.median(with_agent), statistics.median(without)
    print(
        f"median step: {watched * 1e3:.2f} ms watched, {alone * 1e3:.2f} ms alone, "
        f"ratio {watched / alone:.3f}"
    )
    print(
        f"at most {max(percents):.2f}% of a core (limit {CPU_MAX_PERCENT}) "
        f"and {max(sizes):.0f} MB (limit {MEMORY_MAX_MB})"
    )


if __name__ == "__main__":
    try:
        main()
    except pytest.skip.Exception as reason:
        print(f"skipped: {reason}")
