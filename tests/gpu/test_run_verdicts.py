# SPDX-License-Identifier: MIT
"""What `hangdx run` adds, on jobs whose ranks all spin at the same line."""

import json
import os
import signal

import pytest
from harness import HANGDX, hangdx, hangdx_json, wait_until
from rig import (
    FAULTY_RANK,
    GEMM,
    HERE,
    GpuJob,
    assert_blames_faulty_rank,
    assert_same_stacks,
    for_all_at_once,
    hung_side_by_side,
    needs_root,
    snapshot,
)
from simulated import CUPTI, needs_device

pytestmark = [needs_device, needs_root]
WITH_CUPTI = {"HANGDX_CUPTI": str(CUPTI)}


def run_job(*flags, env=None, **options):
    prefix = [HANGDX, "run", "--nccl-kernel-events", *flags, "--"]
    return GpuJob(prefix=prefix, env=WITH_CUPTI | (env or {}), **options)


def line_of(text):
    lines = (HERE / "job.py").read_text().splitlines()
    return next(number for number, line in enumerate(lines, 1) if text in line)


def progress_of(job, rank):
    return hangdx_json("dump", "--pid", job.pid_of(rank))["processes"][0]["progress"]


def states(job, rank):
    (world,) = progress_of(job, rank)["communicators"]
    return [(operation["name"], operation["state"]) for operation in world["unfinished"]]


def has_history(job):
    """NCCL tells its plugin nothing of the collectives of a single rank."""
    return job.ranks == 1 or progress_of(job, 0)["communicators"][0]["collectives"] > 20


def wait_for_history(job):
    wait_until(lambda: has_history(job), "some steps")


def test_report_says_if_nccl_has_not_loaded_the_plugin():
    with GpuJob(prefix=[HANGDX, "run", "--kernels", "--"], env=WITH_CUPTI, ranks=1) as job:
        gaps = hangdx_json("dump", "--pid", job.pid_of(0))["processes"][0]["not_seen"]
    assert "NCCL has not loaded hangdx's plugin" in str(gaps)


def test_healthy_job_is_healthy_and_its_kernels_reach_the_gpu_views():
    with run_job("--kernels", ranks=2) as job:
        wait_for_history(job)
        assert snapshot(job, expect=0)["verdict"]["status"] == "healthy"
        with_probes = json.loads(job.run("gpu", "--json", "-d", "2s"))["gpu"]
        no_bpf = ["setpriv", "--bounding-set=-bpf,-sys_admin,-perfmon"]
        without = job.start("gpu", "--json", "-d", "2s", prefix=no_bpf).communicate()[0]
    assert "ncclAllReduce" in {call["name"] for call in with_probes["calls"]}
    for profile in with_probes, json.loads(without)["gpu"]:
        kernels = {kernel["name"]: kernel for kernel in profile["kernels"]}
        (site,) = kernels[GEMM]["sites"]
        lines = [(frame["function"], frame["line"]) for frame in site["frames"]]
        assert lines[1] == ("forward", line_of("gpu.launch(FOR_EVER_US"))
        assert kernels[GEMM]["total_ns"] >= 10_000_000 * kernels[GEMM]["count"] > 0
        assert kernels["triton_poi_fused_add_0"]["count"] > kernels[GEMM]["count"]


@pytest.fixture(scope="module")
def stalled():
    taken = {"TRANSFERS": "1", "SIM_CUPTI_TAKEN": "1", "SIM_PROFILER_VERSION": "5"}
    jobs = {
        "endless_before_collective": run_job("--kernels"),
        "endless_before_collective/transfers": run_job("--kernels", env=taken),
        "endless_graph": run_job("--kernels", ranks=1),
        "cut_fabric": run_job(env={"SIM_PROFILER_VERSION": "4"}),
        "other_size": run_job(),
    }
    with hung_side_by_side(jobs, has_history):
        yield jobs


@pytest.fixture(scope="module")
def reports(stalled):
    stalled["cut_fabric"].host["wedged"] = True
    return for_all_at_once(lambda job: snapshot(job, "-d", "30s"), stalled)


def test_stuck_kernel_is_named_with_its_line_and_its_usual_time(reports):
    report = reports["endless_before_collective"].result()
    assert_blames_faulty_rank(report, "kernel_stuck")
    assert "but its GPU is still in earlier work" in report["text"]
    assert f"most likely in kernel {GEMM}, unfinished for " in report["verdict"]["summary"]
    assert "it usually takes " in report["text"]
    assert f"forward job.py:{line_of('gpu.launch(FOR_EVER_US')}" in report["text"]
    shown = hangdx("show", "--rank", FAULTY_RANK, report["capture"], expect=None).stdout
    assert "oldest unfinished kernel on stream 7" in shown and "with 4 behind it" in shown


def test_records_of_a_stopped_process_are_read(stalled):
    job = stalled["endless_before_collective"]
    wait_until(lambda: progress_of(job, FAULTY_RANK)["unfinished_kernels"], "the forced flush")
    os.kill(job.pid_of(FAULTY_RANK), signal.SIGSTOP)
    try:
        (kernel,) = progress_of(job, FAULTY_RANK)["unfinished_kernels"]
        assert states(job, FAULTY_RANK) == [("ncclAllReduce", "enqueued")]
    finally:
        os.kill(job.pid_of(FAULTY_RANK), signal.SIGCONT)
    assert (kernel["name"], kernel["details"]) == (GEMM, "grid 80x2x1 block 256x1x1")
    assert kernel["usual_ns"] >= 10_000_000 and kernel["earlier_runs"] >= 20
    assert states(job, 0) == [("ncclAllReduce", "running")]
    assert progress_of(job, 0)["unfinished_kernels"] == []  # no flush is forced in a collective


def test_kernel_of_a_graph_is_named_though_no_rank_waits_for_it(reports):
    report = reports["endless_graph"].result()
    assert (report["verdict"]["cause"], report["verdict"]["culprits"]) == ("kernel_stuck", [0])
    assert "most likely in kernel triton_poi_fused_add_0" in report["text"]
    assert "launched as part of a CUDA graph" in report["text"]
    assert f"job.py:{line_of('cuGraphLaunch')}" in report["text"]


def test_link_that_has_stopped_is_named_and_no_rank_is_blamed(reports):
    report = reports["cut_fabric"].result()
    assert "does not answer nvidia-smi" in report["text"]
    assert (report["verdict"]["cause"], report["verdict"]["culprits"]) == ("transfer_stopped", [])
    assert report["text"].count("the transfer from rank ") == 1
    assert "the transfer from rank 2 on " in report["text"] and " to rank 3 on " in report["text"]
    assert "check the network between rank 2 on " in report["text"]
    assert_same_stacks(report)


def test_receive_is_traced_to_the_gpu_that_has_not_begun_its_send(stalled, reports):
    """Ranks 0 and 1 are in a collective that rank 3 has not begun either, but it only waits."""
    job = stalled["endless_before_collective/transfers"]
    report = reports["endless_before_collective/transfers"].result()
    assert_blames_faulty_rank(report, "gpu_behind")
    assert "another profiler holds CUPTI" in job.log.read_text()
    assert states(job, 3) == [("recv", "running"), ("ncclAllReduce", "enqueued")]
    assert "has issued send to rank 3" in report["text"]
    assert "GPU kernels: another profiler holds CUPTI" in report["text"]


def test_unequal_sizes_are_found_with_no_probe_and_no_recorder(reports):
    report = reports["other_size"].result()
    assert_blames_faulty_rank(report, "size_mismatch")
    assert "passed Float32[512] to ncclAllReduce" in report["text"]
