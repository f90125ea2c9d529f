# SPDX-License-Identifier: MIT
"""Time `dump` and `snapshot` of a hung job beside py-spy, on each of the Pythons that are named."""

import argparse
import json
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

from harness import HANGDX, torchrun
from unwinding import PROGRAMS

RANKS = 4
RUNS = 9
STALL_S = 10
EXIT_HUNG = 3
PEER = "py-spy dump --native"
TARGETS = {"hangdx dump": 12, "hangdx snapshot": 1.5}


def run(command):
    """Return the command's time and its output."""
    with tempfile.TemporaryDirectory() as folder:  # for the capture
        start = time.perf_counter()
        done = subprocess.run(list(map(str, command)), capture_output=True, text=True, cwd=folder)
        seconds = time.perf_counter() - start
    assert done.returncode == (EXIT_HUNG if command[1] == "snapshot" else 0), done
    return seconds, done.stdout


def first_rank(job):
    (path,) = job.wait_ready(RANKS).ready.glob("0-*")
    return int(path.name.split("-")[1])


def check_answers(commands):
    (process,) = json.loads(run(commands["hangdx dump --json"])[1])["processes"]
    assert all(thread["complete"] for thread in process["threads"])
    for name, command in commands.items():
        assert "hung_ddp.py" in run(command)[1], name
    assert f"CULPRIT  rank {RANKS - 1} " in run(commands["hangdx snapshot"])[1]


def compare(python, py_spy):
    """py-spy wakes the threads that it stops, so snapshots are of a second job like the first."""
    start = [PROGRAMS / "hung_ddp.py", RANKS, {"PYTHONDONTWRITEBYTECODE": "1"}, python]
    with torchrun(*start) as dumped:
        pid = first_rank(dumped)
        with torchrun(*start) as untouched:
            untouched.wait_ready(RANKS)
            time.sleep(STALL_S)
            commands = {
                PEER: [py_spy, "dump", "--native", "--pid", pid],
                "py-spy dump": [py_spy, "dump", "--pid", pid],
                "hangdx dump": [HANGDX, "dump", "--pid", pid],
                "hangdx dump --json": [HANGDX, "dump", "--json", "--pid", pid],
                "hangdx snapshot": [HANGDX, "snapshot", "--job", untouched.name],
            }
            check_answers(commands)
            turns = [[run(command)[0] for command in commands.values()] for _ in range(RUNS)]
    return dict(zip(commands, map(statistics.median, zip(*turns))))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("py_spy", type=Path)
    parser.add_argument("pythons", nargs="+", type=Path)
    args = parser.parse_args()
    print(f"Medians of {RUNS} whole commands, in turn. A snapshot reads {RANKS} ranks, a dump one.")
    for python in args.pythons:
        print(python, flush=True)
        times = compare(python, args.py_spy)
        for name, seconds in times.items():
            target = f" (target {TARGETS[name]})" if name in TARGETS else ""
            ratio = times[PEER] / seconds
            print(f"  {name:22}{seconds * 1e3:8.1f} ms {ratio:7.1f} times as fast{target}")


if __name__ == "__main__":
    main()
