# SPDX-License-Identifier: MIT
"""A rehearsal of `make gpu-check`, so that its first run on a GPU tests hangdx and not itself."""

import json
import os
import shutil
import subprocess
import sys

from harness import HANGDX, ROOT
from rig import HERE, HOST_PATH, STANDINS, needs_root, needs_standins

# On a busy machine, the stand-ins' threads are too late for these to pass every time.
TIMED = ("probes_cost_little", "kernel_times_match_events")


@needs_standins
@needs_root
def test_check_passes_and_fails_line_by_line(tmp_path):
    for packed in [*HERE.glob("check/*.py"), ROOT / "tests/system/harness.py"]:
        shutil.copy(packed, tmp_path)
    (tmp_path / "host.json").write_text(json.dumps({"gpus": [{"uuid": "GPU-of-another-host"}]}))
    env = os.environ | {
        "HANGDX": HANGDX,
        "HANGDX_CUPTI": str(STANDINS / "libcupti.so.13"),
        "PATH": HOST_PATH,
        "PYTHONPATH": str(HERE),
        "STANDINS": str(STANDINS),
        "STANDIN_NCCL": str(STANDINS / "libnccl.so.2"),
        "STANDIN_HOST": str(tmp_path / "host.json"),
    }
    command = [sys.executable, tmp_path / "check.py", "--results", tmp_path / "results"]
    command += ["--trace-seconds=1", "--watchdog-seconds=12", "--skip", TIMED[0]]
    run = subprocess.run(command, env=env, capture_output=True, text=True, timeout=240)

    lines = run.stdout.splitlines()[:-1]
    assert [line.split(":")[0] for line in lines if TIMED[1] not in line] == [
        "PASS  job_trains",
        "PASS  probes_fire",
        "PASS  endless_kernel_is_a_hang",
        "FAIL  gpu_and_communicator_are_read",
        "PASS  watchdog_timeout_is_caught",
        "PASS  watch_keeps_the_latest_calls",
        "PASS  job_trains",
        "PASS  plugin_knows_the_communicator",
        "PASS  endless_kernel_is_named",
    ], (run.stdout, run.stderr)
    assert "ms by CUDA events" in run.stdout and "GPU-of-another-host" in run.stdout
    assert run.returncode == 1 and (tmp_path / "results/endless.hdx").exists()
