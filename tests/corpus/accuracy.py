# SPDX-License-Identifier: MIT
"""Start each job of the corpus, run hangdx on it, and score the verdict.

Exits 0 when every case is right.
"""

import argparse
import collections
import fnmatch
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "system"))

import neutral
from harness import hangdx, mpirun, torchrun, wait_until
from truth import CAPTURES, CASES, MISS, RIGHT, WRONG, case_of, read_cases

BROKEN = "BROKEN CASE"
VERDICT_LIMIT_S = 10
LOOK_S = 5  # as long as `hangdx snapshot` looks
PROGRESS_LIMIT_S = 60


class Runner:
    def __init__(self, args):
        self.args = args
        self.python, self.cases, self.private_words = sys.executable, CASES, []
        if args.record:
            self.python, self.cases, self.private_words = neutral.furnish()

    def start(self, case, folder):
        source, env = self.cases / case.source.name, {"FAULTY_RANK": str(case.faulty)}
        if source.suffix == ".py":
            return torchrun(source, case.ranks, env, self.python)
        subprocess.run(["mpicc", "-g", "-O1", source, "-o", folder / case.name], check=True)
        return mpirun(folder / case.name, case.ranks, env)

    def diagnose(self, case, job, capture):
        if self.args.jobs_only:
            time.sleep(LOOK_S)
            return RIGHT, "it hangs" if case.hangs else "it keeps running"
        command = ["snapshot", *(["--job", job.name] if job.name else ["--pid", job.pid])]
        command += ["--json", "-o", capture, *self.args.flag]
        try:
            run = hangdx(*command, expect=None, timeout=VERDICT_LIMIT_S)
        except subprocess.TimeoutExpired:
            return MISS, f"no verdict in {VERDICT_LIMIT_S} s"
        return case.score_run(run, capture)

    def keep(self, capture):
        leaked = neutral.leaks(neutral.unpack(capture), self.private_words)
        assert not leaked, f"not recorded: its capture holds {', '.join(leaked)}"
        CAPTURES.mkdir(exist_ok=True)
        shutil.copyfile(capture, CAPTURES / capture.name)

    def run(self, case):
        with tempfile.TemporaryDirectory(prefix="corpus-") as folder:
            capture = Path(folder, case.capture_name)
            try:
                with self.start(case, Path(folder)) as job:
                    job.wait_ready(case.ranks)
                    time.sleep(self.args.settle)
                    before = signals(job)
                    outcome = self.diagnose(case, job, capture)
                    check_label(case, job, before)
                if self.args.record and capture.exists():
                    self.keep(capture)
            except AssertionError as failure:
                return BROKEN, str(failure)
        return outcome


def signals(job):
    return [path.stat().st_mtime_ns for path in sorted(job.ready.iterdir())]


def check_label(case, job, before):
    """Check by the ranks' own signals, not by hangdx, that the job does what its label says."""

    def has_advanced():
        assert job.process.poll() is None, f"the job ended:\n{job.log.read_text()[-3000:]}"
        return [now != then for now, then in zip(signals(job), before)]

    if case.hangs:
        assert not any(has_advanced()), "the job is still running"
    else:
        wait_until(lambda: all(has_advanced()), "every rank's next step", PROGRESS_LIMIT_S)


def parse_arguments():
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("cases", nargs="*", metavar="CASE", help="a name or pattern, as 'mpi_*' (default: all)")
    add("--faulty", type=int, help="the faulty rank (default: each case's own)")
    add("--ranks", type=int, help="even, and at least 4 (default: 4)")
    add("--flag", action="append", default=[], help="for snapshot, as in --flag=--backend=proc")
    add("--settle", type=float, default=2, help="seconds from the fault to the look (default: 2)")
    mode = parser.add_mutually_exclusive_group().add_argument
    mode("--record", action="store_true", help="save each capture in tests/corpus/captures")
    mode("--replay", action="store_true", help="score the saved captures, and start no job")
    mode("--jobs-only", action="store_true", help="check the jobs' labels, without hangdx")
    args = parser.parse_args()

    if args.ranks is not None and (args.ranks < 4 or args.ranks % 2):
        parser.error("--ranks must be even, and at least 4")
    if args.faulty is not None and not 0 <= args.faulty < (args.ranks or 4):
        parser.error(f"--faulty must be from 0 to {(args.ranks or 4) - 1}")
    known, chosen = read_cases(), {}
    for pattern in args.cases or ["*"]:
        if not (names := fnmatch.filter(known, pattern)):
            parser.error(f"no case matches {pattern}; they are: {', '.join(known)}")
        chosen |= {name: known[name].varied(args.faulty, args.ranks) for name in names}
    args.cases = list(chosen.values())
    return args


def results(args):
    runner = Runner(args)
    for case in args.cases:
        if not args.replay:
            yield case.name, *runner.run(case)
            continue
        captures = sorted(CAPTURES.glob(f"{case.name}.*.hdx"))
        if not captures:
            yield case.name, BROKEN, "it has no capture"
        for capture in captures:
            yield capture.stem, *case_of(capture).replay(capture)


def main():
    args = parse_arguments()
    if args.record and not neutral.is_inside():
        return neutral.run_inside()

    totals = collections.Counter()
    for name, outcome, why in results(args):
        totals[outcome] += 1
        print(f"{outcome:13}{name:35}{why}", flush=True)
    count = sum(totals.values())
    print(
        f"{totals[RIGHT]} of {count} right, {totals[MISS]} missed, {totals[WRONG]} wrongly blamed"
        + (f", {totals[BROKEN]} broken" if totals[BROKEN] else "")
    )
    return int(totals[RIGHT] != count)


if __name__ == "__main__":
    sys.exit(main())
