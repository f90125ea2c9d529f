# SPDX-License-Identifier: MIT
"""Verdicts on jobs whose ranks all spin at the same line, so that stacks say nothing."""

import pytest
from harness import free_port
from rig import (
    FAULTY_RANK,
    GpuJob,
    assert_blames_faulty_rank,
    assert_same_stacks,
    needs_root,
    snapshot,
)
from simulated import needs_device

pytestmark = [needs_device, needs_root]


@pytest.fixture(scope="module")
def all_inside():
    with GpuJob() as job:
        yield job.hang("cut_fabric")


def test_job_that_launches_collectives_is_healthy_despite_an_xid():
    with GpuJob() as job:
        job.log_xid(FAULTY_RANK, "48, An uncorrectable double bit error (DBE) has been detected")
        verdict = snapshot(job, expect=0)["verdict"]
    assert (verdict["status"], verdict["culprits"]) == ("healthy", [])


def test_rank_that_never_entered_a_collective_is_blamed():
    with GpuJob(env={"PAIRS": "1"}) as job:
        report = snapshot(job.hang("skip"))
        assert_blames_faulty_rank(report, "collective_mismatch")
    assert "skipped all_reduce #" in report["text"]


def test_rank_in_another_collective_is_blamed():
    with GpuJob() as job:
        report = snapshot(job.hang("other_collective"))
        assert_blames_faulty_rank(report, "collective_mismatch")
    assert "has issued all_gather #" in report["text"]


def test_gpu_stuck_in_earlier_work_is_blamed_through_ras():
    ras = {"NCCL_RAS_ADDR": f"localhost:{free_port()}"}
    with GpuJob(nccl="stripped/libnccl.so.2", env=ras) as job:
        job.host["gpus"][FAULTY_RANK]["ecc.errors.uncorrected.volatile.total"] = 3
        report = snapshot(job.hang("endless_kernel"))
        assert_blames_faulty_rank(report, "gpu_wait")
    assert "has not issued all_reduce #" in report["text"]
    assert "GPU 0000:12:00 of rank 2" in report["text"]
    assert "3 uncorrected memory errors" in report["text"]


def test_ras_is_not_asked_where_that_could_crash_a_job():
    ras = {"NCCL_RAS_ADDR": f"localhost:{free_port()}"}
    with GpuJob(nccl="old/libnccl.so.2", ranks=1, env=ras) as old:
        assert "too old to ask safely" in old.run("snapshot", "-d", "0.3s", expect=4)
        with GpuJob(nccl="stripped/libnccl.so.2", ranks=1, env=ras) as neighbour:
            assert "shared with another job" in neighbour.run("snapshot", "-d", "0.3s", expect=4)
            assert "RAS was asked" not in old.log.read_text() + neighbour.log.read_text()


def test_all_inside_blames_nobody_and_points_to_the_port_and_the_driver(all_inside):
    job = all_inside
    job.log_xid(0, "79, GPU has fallen off the bus.", time_s=0.001)  # before the job
    job.log_xid(1, "31, pid=1, name=other, Ch 00000008, intr 00000000. MMU Fault")
    job.set_port(3, "state", "1: DOWN")
    job.host["wedged"] = True
    report = snapshot(job, "-d", "6s")
    job.host["wedged"] = False

    assert (report["verdict"]["cause"], report["verdict"]["culprits"]) == ("operation_stuck", [])
    assert "check the cable and the switch port of mlx5_3:1 on " in report["text"]
    assert "does not answer nvidia-smi" in report["text"]
    assert "Xid 31" in report["text"] and "Xid 79" not in report["text"]
    assert_same_stacks(report)


def test_gpu_that_the_driver_has_lost_is_blamed(all_inside):
    all_inside.host["gpus"][FAULTY_RANK]["lost"] = True
    report = snapshot(all_inside)
    all_inside.host["gpus"][FAULTY_RANK].clear()
    assert_blames_faulty_rank(report, "gpu_fault")
    assert 'nvidia-smi says "Unknown Error"' in report["text"]


def test_gpu_with_a_fatal_xid_is_blamed(all_inside):
    pid = all_inside.pid_of(FAULTY_RANK)
    all_inside.log_xid(FAULTY_RANK, f"109, pid={pid}, name=python, Ch 00000008, CTX SWITCH TIMEOUT")
    report = snapshot(all_inside)
    assert_blames_faulty_rank(report, "gpu_fault")
    assert report["verdict"]["confidence"] == "high"
    assert "its GPU 0000:12:00 (GPU-5ca1ab1e-" in report["text"]
    assert "has failed: Xid 109" in report["text"]
