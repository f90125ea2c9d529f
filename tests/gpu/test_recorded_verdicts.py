# SPDX-License-Identifier: MIT
"""Verdicts from PyTorch's own Flight Recorder, on jobs whose ranks all spin at the same line."""

import pytest
from harness import HANGDX, hangdx_json, wait_until
from rig import (
    FAULTY_RANK,
    GpuJob,
    assert_blames_faulty_rank,
    assert_same_stacks,
    for_all_at_once,
    hung_side_by_side,
    needs_root,
    snapshot_once_hung,
)
from simulated import needs_device

pytestmark = [needs_device, needs_root]


def seen(job, rank):
    return hangdx_json("dump", "--pid", job.pid_of(rank))["processes"][0]


def has_history(job):
    recorder = seen(job, 0)["recorder"]
    return recorder and recorder["issued"] > 20


def report_on(job):
    """Under `run --kernels`, wait for the forced flush, and add the kernels that it found."""
    kernels = seen(job, FAULTY_RANK)["progress"] and wait_until(
        lambda: seen(job, FAULTY_RANK)["progress"]["unfinished_kernels"], "the forced flush"
    )
    return snapshot_once_hung(job) | {"kernels": kernels}


@pytest.fixture(scope="module")
def reports():
    faults = "endless_before_collective", "endless_kernel", "deaf", "cut_fabric"
    jobs = {fault: GpuJob(ranks=3, torch=True) for fault in faults}
    for fault in "endless_before_collective", "cut_fabric":
        prefix = [HANGDX, "run", "--kernels", "--"]
        jobs[f"{fault}/kernels"] = GpuJob(ranks=3, torch=True, prefix=prefix)
    with hung_side_by_side(jobs, has_history):
        yield for_all_at_once(report_on, jobs)


@pytest.mark.parametrize(
    ("fault", "cause", "words"),
    [
        ("endless_before_collective", "gpu_behind", "all_reduce #"),
        ("endless_kernel", "gpu_wait", "has not issued all_reduce #"),
        ("deaf", "fell_behind", "all_reduce #"),
    ],
)
def test_faulty_rank_is_blamed(reports, fault, cause, words):
    report = reports[fault].result()
    assert_blames_faulty_rank(report, cause)
    assert words in report["verdict"]["summary"]


def test_no_rank_is_blamed_if_every_gpu_has_begun(reports):
    report = reports["cut_fabric"].result()
    assert (report["verdict"]["cause"], report["verdict"]["culprits"]) == ("operation_stuck", [])
    assert_same_stacks(report)


def test_stuck_kernel_is_named_without_the_nccl_plugin(reports):
    report = reports["endless_before_collective/kernels"].result()
    assert "spin_kernel" in report["kernels"][0]["name"]
    assert_blames_faulty_rank(report, "kernel_stuck")
    assert "spin_kernel" in report["verdict"]["summary"]


def test_kernel_that_waits_for_a_collective_on_another_stream_is_not_blamed(reports):
    report = reports["cut_fabric/kernels"].result()
    assert [kernel["name"] for kernel in report["kernels"]] == ["ncclDevKernel_Generic"]
    assert (report["verdict"]["cause"], report["verdict"]["culprits"]) == ("operation_stuck", [])
