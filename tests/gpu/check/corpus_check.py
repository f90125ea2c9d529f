# SPDX-License-Identifier: MIT
"""Run the NCCL corpus on this machine's GPUs, with its labels from the simulated device."""

import json
import shutil
import subprocess
import sys
import time
from pathlib import Path

from runner import BROKEN, Runner, torch_release
from truth import RIGHT, USUAL_RANKS, read_cases

START_LIMIT_S = 45
# Those that say most about a GPU come first, since time may run out.
DEFAULT_CASES = [
    "nccl_ddp_endless_kernel",
    "nccl_ddp_loader_blocked",
    "nccl_ddp_rare_syncs_healthy",
    "nccl_mesh_endless_kernel",
    "nccl_pipeline_endless_kernel",
    "nccl_ddp_other_size",
    "nccl_batch_loader_blocked",
    "nccl_ddp_backward_blocked",
    "nccl_ddp_far_ahead_endless_kernel",
    "nccl_graph_transfers_healthy",
    "nccl_fsdp_endless_kernel",
    "nccl_ddp_slow_gpu",
    "nccl_replica_loader_blocked",
    "nccl_*",
]
SIMULATED_FAULTS = {
    "cut_link": "only the simulated device can cut a link",
    "lost_data": "only the simulated device can lose one rank's data",
}
# NCCL refuses two ranks on one GPU of one host, unless it is told otherwise or sees several hosts.
MULTI_RANK = {"NCCL_MULTI_RANK_GPU_ENABLE": "1"}
SEVERAL_HOSTS = {"HOST_PER_RANK": "1", "NCCL_NET": "Socket"}
WAYS_TO_SHARE = {
    "NCCL_MULTI_RANK_GPU_ENABLE=1": MULTI_RANK,
    "an NCCL_HOSTID for each rank": SEVERAL_HOSTS,
    "both NCCL_MULTI_RANK_GPU_ENABLE=1 and NCCL_HOSTID": MULTI_RANK | SEVERAL_HOSTS,
}


def trains(runner, log):
    with runner.start(read_cases()["nccl_ddp_healthy"]) as job:
        try:
            return job.wait_ready(USUAL_RANKS, START_LIMIT_S)
        except AssertionError:
            return False
        finally:
            shutil.copyfile(job.log, log)


def find_runner(results, report):
    """Return a runner whose ranks can train on the GPUs here, or None; and the survey."""
    command = [sys.executable, Path(__file__).with_name("survey.py")]
    try:
        run = subprocess.run(command, capture_output=True, text=True, timeout=START_LIMIT_S)
        assert run.returncode == 0, run.stderr.strip()[-500:]
    except (AssertionError, subprocess.TimeoutExpired) as error:
        report("FAIL", "ranks_train", f"PyTorch cannot use a GPU: {error}")
        return None, None
    survey = json.loads(run.stdout.splitlines()[-1])
    found = "GPUs: {gpus}, at {cycles_per_s:.3g} cycles a second".format(**survey)
    env = {"CYCLES_PER_S": str(survey["cycles_per_s"]), "NCCL_SOCKET_IFNAME": "lo"}
    env["NCCL_DEBUG"] = "WARN"
    ways = {"a GPU for each rank": {}} if survey["gpus"] >= USUAL_RANKS else WAYS_TO_SHARE
    for number, (way, settings) in enumerate(ways.items(), 1):
        runner, log = Runner(env | settings, start_limit_s=START_LIMIT_S), f"way-{number}.log"
        if trains(runner, results / log):
            report("PASS", "ranks_train", f"with {way} ({found})")
            return runner, survey
        report("NOTE", "ranks_train", f"not with {way}; see {log}")
    report("FAIL", "ranks_train", f"{USUAL_RANKS} ranks cannot train here ({found})")
    return None, survey


def run_corpus(runner, cases, results, deadline, report):
    """Give `report` a result, a name and a detail for each case. None starts after `deadline`."""
    release, left = torch_release(), []
    for case in cases:
        if reason := SIMULATED_FAULTS.get(case.settings.get("FAULT")):
            report("SKIP", case.name, reason)
        elif time.monotonic() > deadline:
            left.append(case.name)
        else:
            case = case.on_release(release)
            outcome, why = runner.run(case, results)
            if outcome == BROKEN:
                why = f"the job differs from that on the simulated device: {why.strip()[-300:]}"
            elif outcome != RIGHT:
                why = f"{outcome}: {why}; the label is {'|'.join(case.statuses)}, {case.culprits}"
            report("PASS" if outcome == RIGHT else "FAIL", case.name, why)
    if left:
        report("SKIP", "out of time", f"go on with --skip '*' --cases {' '.join(left)}")
