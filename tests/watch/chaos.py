# SPDX-License-Identifier: MIT
"""Let jobs hang while hangdx's own processes, disks and logs fail.

Each hang must be notified exactly once, and stored. Only where a fault leaves nothing that could
see the hang is it enough that the loss of the watch is reported. It needs root, FUSE and cgroup v1.
"""

import argparse
import contextlib
import os
import random
import re
import shutil
import subprocess
import sys
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "system"))

from chaos_plan import make_plan
from harness import HANGDX
from watching import WATCHDOG_FUNCTIONS, build_stand_in

HERE = Path(__file__).resolve().parent
CASE_MAX_S = 600
START_GAP_S = 1.5  # between the first cases, since starting is what costs CPU time
UNSHARE = ["unshare", "--pid", "--fork", "--kill-child", "--mount-proc", "--net", "--uts"]


def own_cgroup(controller):
    listed = Path("/proc/self/cgroup").read_text()
    found = re.search(rf"^\d+:(?:\w+,)*{controller}(?:,\w+)*:/(.*)", listed, re.M)
    if not found:
        sys.exit(f"this needs the {controller} controller of cgroup v1")
    return Path("/sys/fs/cgroup", controller, found[1])


@contextlib.contextmanager
def new_cgroup(controller, number):
    cgroup = own_cgroup(controller) / f"hangdx-chaos-{os.getpid()}-{number}"
    cgroup.mkdir()
    try:
        yield cgroup
    finally:
        for below in [*cgroup.glob("*/"), cgroup]:
            while (below / "tasks").read_text():
                time.sleep(0.1)
            below.rmdir()


def run_case(seed, number, top):
    """Return "failed", or the way in which it has passed."""
    folder = top / str(number)
    folder.mkdir()
    env = {"PATH": os.environ["PATH"], "HANGDX": str(top / "hangdx")}
    env |= {"HOME": str(folder), "TMPDIR": str(folder)}
    with (
        new_cgroup("cpu", number) as cpu,
        new_cgroup("freezer", number) as freezer,
        (folder / "account").open("w") as account,
    ):
        arguments = seed, number, top / "libtorch_cuda.so", WATCHDOG_FUNCTIONS[0], cpu, freezer
        # The shell reaps orphans. A frozen process would outlast the namespace's end.
        script = f'timeout -s KILL {CASE_MAX_S} "$@"; code=$?; for state in {freezer}/*/*.state; do'
        script += ' [ -e "$state" ] && echo THAWED > "$state"; done; exit $code'
        command = [*UNSHARE, "sh", "-c", script, "sh", sys.executable, HERE / "chaos_case.py"]
        streams = {"stdin": subprocess.DEVNULL, "stdout": account, "stderr": account}
        code = subprocess.call(
            [*command, *map(str, arguments)], cwd=folder, env=env, start_new_session=True, **streams
        )
    outcome = (folder / "account").read_text().splitlines()[-1]
    print(f"{'FAIL' if code else 'ok  '} {number:3} {make_plan(seed, number)}", flush=True)
    if code:
        repeat = f"make test-chaos WATCH_ARGS='--seed {seed} --only {number}'"
        print(f"         {outcome}\n         see {folder}; repeat with: {repeat}", flush=True)
    else:
        shutil.rmtree(folder)
    return "failed" if code else outcome


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=random.randrange(10**6))
    parser.add_argument("--count", type=int, default=100, help="of hangs")
    parser.add_argument("--only", type=int, nargs="+", metavar="NUMBER", help="run just these")
    parser.add_argument("--jobs", type=int, default=12, help="hangs at a time")
    args = parser.parse_args()
    if os.geteuid():
        sys.exit("this needs root")
    top = Path(tempfile.mkdtemp(prefix="hangdx-chaos-"))
    top.chmod(0o755)
    build_stand_in(top)
    shutil.copy(HERE / "chaos_rank.py", top)
    shutil.copy(HANGDX, top / "hangdx")
    print(f"seed {args.seed}", flush=True)
    began, cases = time.monotonic(), []
    pool = ThreadPoolExecutor(args.jobs)
    try:
        for number in args.only or range(args.count):
            cases.append(pool.submit(run_case, args.seed, number, top))
            time.sleep(START_GAP_S * (len(cases) < args.jobs))
        outcomes = Counter(case.result() for case in cases)
    finally:
        pool.shutdown(cancel_futures=True)
    summary = ", ".join(f"{count} {outcome}" for outcome, count in outcomes.most_common())
    print(f"seed {args.seed}: {summary}, in {(time.monotonic() - began) / 60:.1f} min")
    if not outcomes["failed"]:
        shutil.rmtree(top)
    return int(bool(outcomes["failed"]))


if __name__ == "__main__":
    sys.exit(main())
