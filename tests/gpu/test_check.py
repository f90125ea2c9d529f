# SPDX-License-Identifier: MIT
"""A rehearsal of `make gpu-check`, so that its first run on a GPU tests hangdx and not itself."""

import json
import os
import subprocess
import sys

from harness import HANGDX, ROOT
from rig import HERE, STANDINS, needs_root, needs_standins


@needs_standins
@needs_root
def test_check_passes_and_fails_line_by_line(tmp_path):
    (tmp_path / "host.json").write_text(json.dumps({"gpus": [{"uuid": "GPU-of-another-host"}]}))
    env = os.environ | {
        "HANGDX": HANGDX,
        "HANGDX_CUPTI": str(STANDINS / "libcupti.so.13"),
        "PATH": f"{HERE / 'standins'}:{os.environ['PATH']}",
        "PYTHONPATH": f"{HERE}:{ROOT / 'tests/system'}",
        "STANDINS": str(STANDINS),
        "STANDIN_NCCL": str(STANDINS / "libnccl.so.2"),
        "STANDIN_HOST": str(tmp_path / "host.json"),
    }
    command = [sys.executable, HERE / "check/check.py", "--results", tmp_path / "results"]
    command += [
        "--trace-seconds=1.5",
        "--time-error=1",  # the host's clock stands in for events, and runs on while it waits
        "--skip=probes_cost_little",
        "--skip=watchdog_timeout_is_caught",
    ]
    run = subprocess.run(command, env=env, capture_output=True, text=True, timeout=120)

    assert [line.split(":")[0] for line in run.stdout.splitlines()[:-1]] == [
        "PASS  job_trains",
        "PASS  probes_fire",
        "FAIL  gpu_and_communicator_are_read",
        "PASS  endless_kernel_is_a_hang",
        "PASS  job_trains",
        "PASS  kernel_times_match_events",
        "PASS  plugin_knows_the_communicator",
        "PASS  endless_kernel_is_named",
    ], (run.stdout, run.stderr)
    assert run.returncode == 1 and (tmp_path / "results/endless.hdx").exists()
