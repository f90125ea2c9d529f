# SPDX-License-Identifier: MIT
"""Verdicts from PyTorch's own Flight Recorder, on jobs whose ranks all spin at the same line."""

import pytest
from harness import hangdx_json
from rig import (
    GpuJob,
    assert_blames_faulty_rank,
    assert_same_stacks,
    hung_side_by_side,
    needs_root,
    needs_standins,
    snapshot_once_hung,
)

pytestmark = [needs_standins, needs_root]


def recorded_job(**env):
    return GpuJob(ranks=3, env={"WATCHDOG_S": "600", **env})


def has_history(job):
    recorder = hangdx_json("dump", "--pid", job.pid_of(0))["processes"][0]["recorder"]
    return recorder and recorder["issued"] > 20


@pytest.fixture(scope="module")
def hung():
    timing = {"TORCH_NCCL_ENABLE_TIMING": "1"}
    jobs = {
        "endless_before_collective": recorded_job(**timing),
        "endless_kernel": recorded_job(),
        "deaf": recorded_job(),
        "cut_fabric": recorded_job(**timing),
    }
    with hung_side_by_side(jobs, has_history):
        yield jobs


@pytest.mark.parametrize(
    ("fault", "cause", "words"),
    [
        ("endless_before_collective", "gpu_behind", "all_reduce #"),
        ("endless_kernel", "gpu_wait", "never entered all_reduce #"),
        ("deaf", "fell_behind", "all_reduce #"),
    ],
)
def test_faulty_rank_is_blamed(hung, fault, cause, words):
    report = snapshot_once_hung(hung[fault])
    assert_blames_faulty_rank(report, cause)
    assert words in report["verdict"]["summary"]


def test_no_rank_is_blamed_if_every_gpu_has_begun(hung):
    report = snapshot_once_hung(hung["cut_fabric"])
    assert (report["verdict"]["cause"], report["verdict"]["culprits"]) == ("operation_stuck", [])
    assert_same_stacks(report)
