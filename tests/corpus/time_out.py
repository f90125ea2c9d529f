# SPDX-License-Identifier: MIT
"""Leave each hang of the corpus to time out, and score `hangdx show` on what the job leaves behind.

Each line has the outcome for the whole folder, and then for the log alone. Exits 0 unless an
innocent rank is blamed or a case is broken.
"""

import argparse
import contextlib
import os
import re
import shutil
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor, as_completed
from dataclasses import dataclass, replace
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "system"))
sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "gpu"))

import left
import neutral
import simulated
from runner import BROKEN, Runner, torch_release
from truth import WRONG, matching

TIMEOUT_S = 20
JOBS = 4
ATTEMPTS = 2
# How long a job has to die after its timeout. torchrun gives a rank 30 s to obey SIGTERM, and
# before that the watchdog of PyTorch 2.14 waits 60 s for dumps.
GLOO_DEATH_S, NCCL_DEATH_S = 50, 120
SCHEDULER_GRACE_S = 45  # between SIGTERM and SIGKILL
DUMP_PREFIX = "comm_lib_trace_rank_"  # PyTorch's own
PICKLE_START = b"\x80"
TIMED_OUT = re.compile(rb"timed out|caught collective operation timeout|wait timeout", re.I)


def parse_arguments():
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("cases", nargs="*", metavar="CASE", help="a name or pattern, as 'nccl_*' (default: all)")
    add("--jobs", type=int, default=JOBS, help="how many run at a time (default: %(default)s)")
    add("--timeout", type=int, default=TIMEOUT_S, metavar="SECONDS", help="default: %(default)s")
    add("--torch", type=Path, metavar="FOLDER", help="NCCL jobs import PyTorch from there")
    add("--keep", type=Path, metavar="FOLDER", help="leave a folder for each case there")
    mode = parser.add_mutually_exclusive_group().add_argument
    mode("--record", action="store_true", help="save what each job leaves in tests/corpus/left")
    mode("--replay", action="store_true", help="score what was recorded or kept; start no job")
    args = parser.parse_args()

    if args.jobs < 1 or args.timeout < 1:
        parser.error("--jobs and --timeout must be at least 1")
    if args.torch and not (args.torch / "torch").is_dir():
        parser.error(f"{args.torch} has no PyTorch")
    try:
        cases = matching(args.cases or ["*"])
    except LookupError as error:
        parser.error(str(error))
    args.cases = sorted(filter(can_time_out, cases), key=lambda case: case.uses_nccl)
    if not args.cases:
        parser.error("none of those cases is a hang that torchrun starts")
    return args


def can_time_out(case):
    return case.hangs and not case.launcher and case.source.suffix == ".py"


def furnish(torch_folders):
    """Inside the namespaces: return a runner with neutral paths, and the words to keep out."""
    subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
    os.environ |= {"TZ": "UTC", "DO_NOT_TRACK": "1"}
    env = simulated.environment()
    env["PYTHONPATH"] = os.pathsep.join([env["PYTHONPATH"], *map(str, torch_folders)])
    runner = Runner(nccl_env=env)
    return runner, neutral.furnish(runner, torch_folders)


def holds(content, word):
    """Whether a log or a dump holds a path or a host name."""
    if word.startswith("/") or len(word) >= neutral.SHORT_NAME:
        return word.encode() in content
    name = re.escape(word.encode())
    if content.startswith(PICKLE_START):  # its numbers spell short names by chance
        return bool(re.search(rb"X%s\0\0\0%s" % (re.escape(bytes([len(word)])), name), content))
    return bool(re.search(rb"\b%s\b" % name, content))


def check_neutral(folder, private_words):
    contents = [path.read_bytes() for path in folder.rglob("*") if path.is_file()]
    leaked = [word for word in private_words if any(holds(one, word) for one in contents)]
    assert not leaked, f"not recorded: what it left holds {', '.join(leaked)}"


def let_die(job, limit_s):
    """Wait for a job's end, or end it as a scheduler does. Return whether it ended by itself."""
    with contextlib.suppress(subprocess.TimeoutExpired):
        job.process.wait(limit_s)
        return True
    job.process.terminate()
    with contextlib.suppress(subprocess.TimeoutExpired):
        job.process.wait(SCHEDULER_GRACE_S)
    return False


@dataclass
class TimeoutRunner:
    runner: Runner
    timeout_s: int
    # Only a job's start needs the processors, and more starts at once would only make each longer.
    starts = threading.Semaphore(os.cpu_count())

    def attempt(self, case, folder):
        env = {"TIMEOUT_S": str(self.timeout_s)}
        env["TORCH_FR_DUMP_TEMP_FILE"] = str(folder / DUMP_PREFIX)
        with contextlib.ExitStack() as stack:
            with self.starts:
                job = stack.enter_context(self.runner.start(case, env))
                job.wait_ready(case.ranks, self.runner.start_limit_s)
            assert not TIMED_OUT.search(job.log.read_bytes()), "it timed out before its fault"
            death_s = NCCL_DEATH_S if case.uses_nccl else GLOO_DEATH_S
            has_died = let_die(job, self.timeout_s + death_s)
            shutil.copy2(job.log, folder / left.LOG)
            return has_died

    def run(self, case, folder):
        """Fill `folder` with what the job leaves. Return whether it ended by itself."""
        for attempts_left in reversed(range(ATTEMPTS)):
            folder.mkdir()
            try:
                return self.attempt(case, folder)
            except AssertionError:
                if not attempts_left:
                    raise
                shutil.rmtree(folder)


def run(args):
    """Yield each case's result as it comes, with a note. A broken case has only the note."""
    torch_folders = [args.torch.resolve()] if args.torch else []
    release = torch_release(torch_folders)
    runner, private_words = furnish(torch_folders)
    timeouts = TimeoutRunner(runner, args.timeout)

    def run_case(case):
        case = replace(case, release=release) if case.uses_nccl else case
        folder = Path.home() / left.name_of(case)
        try:
            has_died = timeouts.run(case, folder)
            if args.keep:
                shutil.rmtree(args.keep / folder.name, ignore_errors=True)
                shutil.copytree(folder, args.keep / folder.name)
            if args.record:
                check_neutral(folder, private_words)
                left.pack(folder, left.LEFT / f"{folder.name}{left.ARCHIVE}")
        except AssertionError as failure:
            return None, f"{case.name}: {failure}"
        return left.score_folder(folder), "" if has_died else " (ended with SIGTERM)"

    pool = ThreadPoolExecutor(args.jobs)
    try:
        for done in as_completed([pool.submit(run_case, case) for case in args.cases]):
            yield done.result()
    finally:
        pool.shutdown(cancel_futures=True)


def replay(args):
    for case in args.cases:
        paths = sorted((args.keep or left.LEFT).glob(f"{case.name}.*-of-*"))
        if not paths:
            yield None, f"{case.name}: nothing of it was saved"
        for path in paths:
            yield (left.score_folder if path.is_dir() else left.score_archive)(path.resolve()), ""


def main():
    args = parse_arguments()
    if not args.replay and not neutral.is_inside():
        return neutral.run_inside("--net")

    results, broken = [], 0
    for result, note in (replay if args.replay else run)(args):
        if result:
            results.append(result)
        else:
            broken += 1
        print(result.line() + note if result else f"{BROKEN:19} {note}", flush=True)
    print("\n".join(left.totals(results) + ([f"{broken} broken"] if broken else [])))
    return int(bool(broken) or any(WRONG in result.outcomes for result in results))


if __name__ == "__main__":
    sys.exit(main())
