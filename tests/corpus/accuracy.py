# SPDX-License-Identifier: MIT
"""Start each job of the corpus, run hangdx on it, and score the verdict.

Exits 0 when every case is right, or is a known miss.
"""

import argparse
import collections
import os
import shutil
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "system"))
sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "gpu"))
sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "frameworks"))

import isolated
import neutral
import simulated
from network import NetworkRunner
from runner import BROKEN, SETTLE_S, Runner, torch_release
from truth import (
    CAPTURES,
    CORPUS,
    FRAMEWORKS,
    MISS,
    REAL_NCCL,
    RIGHT,
    WRONG,
    case_of,
    matching,
    show,
)


def parse_arguments():
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("cases", nargs="*", metavar="CASE", help="a name or pattern, as 'nccl_*' (default: all)")
    suite = parser.add_mutually_exclusive_group().add_argument
    suite("--frameworks", action="store_true", help="take the cases of tests/frameworks")
    suite("--real-nccl", action="store_true", help="take the cases on NCCL's real host code")
    add("--stripped", action="store_true", help="with --real-nccl: its copy without symbols")
    add("--faulty", type=int, help="the faulty rank (default: each case's own)")
    add("--ranks", type=int, help="even, and at least 4 (default: 4)")
    add("--flag", action="append", default=[], help="for snapshot, as in --flag=--backend=proc")
    add("--settle", type=float, default=SETTLE_S, help="seconds before the look (default: 2)")
    add("--spin", action="store_true", help="the simulated device's waits spin, as real ones do")
    add("--torch", type=Path, metavar="FOLDER", help="NCCL jobs import PyTorch from there")
    add("--keep", type=Path, metavar="FOLDER", help="leave each capture and job's log there")
    mode = parser.add_mutually_exclusive_group().add_argument
    mode("--record", action="store_true", help="save each capture in tests/corpus/captures")
    mode("--replay", action="store_true", help="score the saved captures, and start no job")
    mode("--jobs-only", action="store_true", help="check the jobs' labels, without hangdx")
    args = parser.parse_args()

    if args.ranks is not None and (args.ranks < 4 or args.ranks % 2):
        parser.error("--ranks must be even, and at least 4")
    if args.faulty is not None and not 0 <= args.faulty < (args.ranks or 4):
        parser.error(f"--faulty must be from 0 to {(args.ranks or 4) - 1}")
    if args.torch and not (args.torch / "torch").is_dir():
        parser.error(f"{args.torch} has no PyTorch")
    if args.stripped and (args.record or not args.real_nccl):
        parser.error("--stripped needs --real-nccl, and cannot be used with --record")
    if args.real_nccl and not args.replay and not (simulated.REAL / "env").exists():
        parser.error("--real-nccl needs `make real-nccl`")
    table = FRAMEWORKS if args.frameworks else REAL_NCCL if args.real_nccl else CORPUS
    try:
        cases = matching(args.cases or ["*"], suite=table)
    except LookupError as error:
        parser.error(str(error))
    args.cases = [case.varied(args.faulty, args.ranks) for case in cases]
    return args


def replay(args):
    for case in args.cases:
        captures = sorted((args.keep or CAPTURES).glob(f"{case.name}.*.hdx"))
        if not captures:
            yield case, BROKEN, "it has no capture"
        for capture in captures:
            recorded = case_of(capture)
            yield recorded, *recorded.score_run(show(capture, "--json"), show(capture).stdout)


def record(capture, private_words):
    leaked = neutral.leaks(neutral.unpack(capture), private_words)
    assert not leaked, f"not recorded: its capture holds {', '.join(leaked)}"
    shutil.copyfile(capture, CAPTURES / capture.name)


def corpus_jobs(args, runner):
    """Return each case with its runner, and the words that a recorded capture must not hold."""
    torch_folders = [args.torch.resolve()] if args.torch else []
    release, env = torch_release(torch_folders), simulated.environment(args.spin)
    if args.real_nccl:
        env |= simulated.real_environment(args.stripped)
    env["PYTHONPATH"] = os.pathsep.join([env["PYTHONPATH"], *map(str, torch_folders)])
    runner.nccl_env = env
    private_words = neutral.furnish(runner, torch_folders) if args.record else []
    return [(case.on_release(release), runner) for case in args.cases], private_words


def run(args):
    kind = NetworkRunner if args.real_nccl else Runner
    usual = kind(flags=args.flag, settle_s=args.settle, jobs_only=args.jobs_only)
    jobs, private_words = (
        isolated.furnish(args.cases, usual) if args.frameworks else corpus_jobs(args, usual)
    )
    for case, runner in jobs:
        with tempfile.TemporaryDirectory(prefix="corpus-") as folder:
            outcome, why = runner.run(case, Path(folder))
            capture = Path(folder, case.capture_name)
            if args.keep:
                shutil.copytree(folder, args.keep, dirs_exist_ok=True)
            if args.record and outcome != BROKEN and capture.exists():
                try:
                    record(capture, private_words)
                except AssertionError as failure:
                    outcome, why = BROKEN, str(failure)
        yield case, outcome, why


def main():
    args = parse_arguments()
    if args.frameworks and not args.replay and not neutral.is_inside():
        return isolated.run_inside()
    if args.record and not neutral.is_inside():
        return neutral.run_inside()

    totals, known = collections.Counter(), 0
    for case, outcome, why in (replay if args.replay else run)(args):
        totals[outcome] += 1
        if outcome == MISS and case.known_miss:
            known, why = known + 1, f"{why} (known: {case.known_miss})"
        print(f"{outcome:12} {case.name:37} {case.release:7} {why}", flush=True)
    count = sum(totals.values())
    print(
        f"{totals[RIGHT]} of {count} right, {totals[MISS]} missed, {totals[WRONG]} wrong"
        + (f", {totals[BROKEN]} broken" if totals[BROKEN] else "")
    )
    return int(totals[RIGHT] + known != count)


if __name__ == "__main__":
    sys.exit(main())
