# SPDX-License-Identifier: MIT
"""Record in left/other what people collect from a hang with other tools than hangdx."""

import argparse
import os
import shutil
import subprocess
import sys
import time
from dataclasses import replace
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "system"))

import left
import neutral
import time_out
from harness import wait_until
from truth import read_cases

OTHER = left.LEFT / "other"
GLOO_CASE, NCCL_CASE = "dead_mount", "nccl_ddp_loader_blocked"
PY_SPY_FORMS = {
    "text": ("txt", []),
    "native": ("txt", ["--native"]),
    "locals": ("txt", ["--locals"]),
    "json": ("json", ["--json"]),
}
DEBUG_DUMPS = ["stacks", "pyspy_dump", "fr_trace"]
DEBUG_INTERVAL_S = 5
LAUNCHER_LIMIT_S = 240
# PET_FLAG is the same as torchrun's --flag. Where both attempts share a store, as by default, a
# Gloo rank of the second may read an address of the first, and fail to connect.
RESTARTS = {"PET_REDIRECTS": "3", "PET_MAX_RESTARTS": "1"}
LAYOUTS = {
    "redirects": RESTARTS | {"PET_STANDALONE": "1", "TORCH_DISABLE_SHARE_RDZV_TCP_STORE": "1"},
    "redirects-shared-store": RESTARTS,
    "tee": {"PET_TEE": "3"},
}


def with_debug_server(runner, case, folder):
    """Return a runner whose copy of the program starts torch.distributed.debug once it has joined.

    No line of the program moves.
    """
    cases = neutral.copy_cases(runner.cases, Path.home() / f"debug-{case.name}")
    program = cases / case.source.name
    joins = "\njoin()" if case.uses_nccl else '\ndist.init_process_group("gloo")'
    start = "import torch.distributed.debug as debug; debug.start_debug_server("
    start += f"dump_dir='{folder}', dump_interval={DEBUG_INTERVAL_S}, "
    start += f"enabled_dumps={set(DEBUG_DUMPS)})"
    program.write_text(program.read_text().replace(joins, f"{joins}; {start}"))
    return replace(runner, cases=cases)


def rank_pids(job):
    """The children of torchrun, by rank."""
    ranks = {}
    for pid in Path(f"/proc/{job.pid}/task/{job.pid}/children").read_text().split():
        variables = Path(f"/proc/{pid}/environ").read_text().split("\0")
        ranks |= {int(one[5:]): pid for one in variables if one.startswith("RANK=")}
    return ranks


def collect_stacks(runner, case, out):
    """Yield a folder for each form of `py-spy dump`, and one of torch.distributed.debug."""
    debug = out / f"debug.{left.name_of(case)}"
    with with_debug_server(runner, case, debug).start(case) as job:
        runner.settle(case, job)
        hung_at = time.time()

        def has_dumped(kind):
            return sum(path.stat().st_mtime > hung_at for path in debug.glob(f"{kind}_*")) >= 2

        wait_until(lambda: all(map(has_dumped, DEBUG_DUMPS)), "two dumps of each kind")
    yield debug

    with runner.start(case) as job:
        runner.settle(case, job)
        for form, (ending, flags) in PY_SPY_FORMS.items():
            folder = out / f"py-spy-{form}.{left.name_of(case)}"
            folder.mkdir()
            for rank, pid in rank_pids(job).items():
                with (folder / f"rank{rank}.{ending}").open("w") as file:
                    command = ["py-spy", "dump", "--pid", pid, *flags]
                    subprocess.run(command, stdout=file, check=True)
            yield folder


def collect_logs(runner, case, out):
    """Yield a folder for each layout of torchrun's logs."""
    for layout, flags in LAYOUTS.items():
        folder = out / f"{layout}.{left.name_of(case)}"
        folder.mkdir()
        env = {"TIMEOUT_S": str(time_out.TIMEOUT_S), "PET_LOG_DIR": str(folder / "logs")} | flags
        with runner.start(case, env) as job:
            job.wait_ready(case.ranks)
            # The second attempt makes the case's dead file again.
            wait_until(lambda job=job: list(job.folder.glob("*.bin")), "the fault")[0].unlink()
            assert time_out.let_die(job, LAUNCHER_LIMIT_S), "the job did not end"
            shutil.copy2(job.log, folder / left.LOG)
        yield folder


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tools", type=Path, help="a folder with py-spy, requests and tabulate")
    args = parser.parse_args()
    if not neutral.is_inside():
        return neutral.run_inside("--net")

    tools = neutral.bind(args.tools.resolve(), Path.home() / "tools")
    os.environ["PATH"] += f"{os.pathsep}{tools / 'bin'}"
    os.environ["PYTHONPATH"] = str(tools)
    runner, private_words = time_out.furnish([])
    cases = read_cases()
    gloo, nccl = cases[GLOO_CASE], replace(cases[NCCL_CASE], release=time_out.torch_release())
    OTHER.mkdir(parents=True, exist_ok=True)
    for collect, case in (collect_stacks, gloo), (collect_stacks, nccl), (collect_logs, gloo):
        for folder in collect(runner, case, Path.home()):
            time_out.check_neutral(folder, private_words)
            left.pack(folder, OTHER / f"{folder.name}{left.ARCHIVE}")
            print(folder.name, flush=True)
    return 0


if __name__ == "__main__":
    sys.exit(main())
