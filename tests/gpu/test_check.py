# SPDX-License-Identifier: MIT
"""A rehearsal of `make gpu-check`, so that its first run on a GPU tests hangdx and not itself."""

import json
import os
import subprocess
import sys

from harness import HANGDX
from rig import HERE, HOST_PATH, needs_root
from simulated import environment, needs_device

# On a busy machine, the simulated device's thread is too late for these to pass every time.
TIMED = ("probes_cost_little", "kernel_times_match_events")


def check(folder, *flags):
    """Run the check as it is packed, on a host whose one GPU nvidia-smi gets wrong."""
    subprocess.run([HERE / "check/pack", folder], check=True)
    (folder / "host.json").write_text(json.dumps({"gpus": [{"uuid": "GPU-of-another-host"}]}))
    env = os.environ | environment() | {"HANGDX": HANGDX, "PATH": HOST_PATH}
    env |= {"SIM_HOST": str(folder / "host.json"), "SIM_DEVICES": "1"}
    command = [sys.executable, folder / "check.py", "--results", folder / "results", *flags]
    return subprocess.run(command, env=env, capture_output=True, text=True, timeout=400)


def results_of(run):
    return [line.split(":")[0] for line in run.stdout.splitlines()[:-1]]


@needs_device
@needs_root
def test_the_checks_of_one_rank_pass_and_fail_line_by_line(tmp_path):
    flags = ["--trace-seconds=1", "--watchdog-seconds=12", "--skip", TIMED[0], "--cases"]
    run = check(tmp_path, "--skip=*link*", "--skip=progress_*", *flags)
    assert [line for line in results_of(run) if TIMED[1] not in line] == [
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


@needs_device
def test_the_corpus_runs_with_all_ranks_on_one_gpu_and_skips_a_simulated_fault(tmp_path):
    cases = ["nccl_ddp_cut_link", "nccl_ddp_rank_stopped"]
    run = check(tmp_path, "--skip=*", "--cases", *cases)
    assert results_of(run) == [
        "PASS  ranks_train",
        "SKIP  nccl_ddp_cut_link",
        "PASS  nccl_ddp_rank_stopped",
    ], (run.stdout, run.stderr)
    assert "with NCCL_MULTI_RANK_GPU_ENABLE=1 (GPUs: 1," in run.stdout
    assert run.returncode == 0 and list(tmp_path.glob("results/nccl_ddp_rank_stopped.*.hdx"))


@needs_device
def test_the_checks_of_links_and_counters_say_why_they_cannot_apply(tmp_path):
    one_rank = ["probes_*", "gpu_*", "watch*", "kernel_*", "plugin_*", "*_a_hang", "*_named"]
    run = check(tmp_path, *(f"--skip={pattern}" for pattern in one_rank), "--cases")
    assert results_of(run) == [
        "PASS  ranks_train",
        "SKIP  link_ends_agree",
        "SKIP  endless_kernel_is_no_link",
        "SKIP  progress_counters_are_read",
    ], (run.stdout, run.stderr)
    assert run.returncode == 0 and "this stand-in for NCCL has no links" in run.stdout
