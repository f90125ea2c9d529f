# SPDX-License-Identifier: MIT
"""`hangdx gpu`, with the real BPF probes on the simulated device."""

import json
import platform
import subprocess
import sys

import pytest
from harness import Job, hangdx, hangdx_json, wait_until
from rig import FAULTY_RANK, GEMM, HERE, RANKS, GpuJob, finish, is_probed, needs_root
from simulated import needs_device

pytestmark = [needs_device, needs_root]
SLOW_RANK = 1


def by_name(rows):
    return {row["name"]: row for row in rows}


def python_calls(frames):
    return [frame["function"] for frame in frames if frame["kind"] == "python"]


@pytest.fixture(scope="module")
def running():
    env = {"SLOW_RANK": str(SLOW_RANK), "TRANSFERS": "1"}
    with GpuJob(timings="libparcagpucupti.so", env=env) as job:
        yield job


@pytest.fixture(scope="module")
def saved(running):
    path = running.folder / "trace.hdx"
    running.run("gpu", "-d", "3s", "--events", "all", "--args", "--save", path)
    return path


def test_kernels_are_timed_named_and_joined_to_their_launch(saved):
    kernels = by_name(hangdx_json("gpu", saved)["gpu"]["kernels"])
    gemm, node = kernels[GEMM], kernels["triton_poi_fused_add_0"]

    assert 9e6 < gemm["median_ns"] <= gemm["p99_ns"] <= gemm["longest_ns"] >= 60e6
    assert gemm["sites"][0]["details"] == "grid 80x2x1 block 256x1x1"
    assert python_calls(gemm["sites"][0]["frames"])[:3] == ["launch", "forward", "train"]
    # One launch of the graph stands for three kernels, and its records of other kinds for none.
    assert abs(node["count"] - 3 * gemm["count"]) <= 6 * RANKS
    joined = [site for site in node["sites"] if python_calls(site["frames"])[:1] == ["forward"]]
    assert sum(site["count"] for site in joined) > gemm["count"]


def test_calls_have_their_arguments_and_durations(saved):
    gpu = hangdx_json("gpu", saved)["gpu"]
    calls, latest = by_name(gpu["calls"]), gpu["ranks"][0]["latest_calls"]

    assert calls["ncclAllReduce"]["sites"][0]["details"] == "Float[1024]"
    assert {site["details"] for site in calls["ncclSend"]["sites"]} == {
        f"Float[8] peer {rank}" for rank in range(RANKS)
    }
    assert calls["cuLaunchKernelEx"]["sites"][0]["details"] == "grid 4x1x1 block 640x1x1"
    assert calls["cuStreamSynchronize"]["longest_ns"] > 10e6
    assert platform.machine() != "x86_64" or calls["ncclAllReduce"]["total_ns"]
    words = by_name(latest)["cuLaunchKernel"]["arguments"]
    assert [int(word, 16) % 2**32 for word in words[1:8]] == [80, 2, 1, 256, 1, 1, 4096]
    numbers = [call["sequence"] for call in latest if call["sequence"]]
    assert numbers == list(range(numbers[0], numbers[0] + len(numbers)))
    assert gpu["dropped"]["events"] == 0


def test_slow_gpu_is_the_straggler(saved):
    ranks = hangdx_json("gpu", saved)["gpu"]["ranks"]
    assert [rank["rank"] for rank in ranks if rank["straggler"]] == [SLOW_RANK]
    text = hangdx("gpu", saved).stdout
    assert f"STRAGGLER  rank {SLOW_RANK}: its kernels take" in text
    assert "launch (job.py:" in text and "DROPPED    0 events" in text


def test_folded_stacks_and_the_trace_hold_the_same_time(saved):
    gemm = by_name(hangdx_json("gpu", saved)["gpu"]["kernels"])[GEMM]
    lines = [
        line for line in hangdx("gpu", saved, "-f", "folded").stdout.splitlines() if GEMM in line
    ]
    assert sum(int(line.split()[-1]) for line in lines) == gemm["total_ns"]
    assert any(line.startswith("[kernels];") and ";forward (job.py:" in line for line in lines)

    events = json.loads(hangdx("gpu", saved, "-f", "chrometrace").stdout)["traceEvents"]
    spans = [event for event in events if event.get("name") == GEMM]
    assert sum(span["dur"] for span in spans) * 1000 == pytest.approx(gemm["total_ns"])
    assert len({span["pid"] for span in spans}) == RANKS


def test_hot_events_are_off_by_default_and_probes_go_with_the_command(running):
    pid = running.pid_of(0)
    wait_until(lambda: not is_probed(pid), "earlier probes to go")
    gpu = json.loads(running.run("gpu", "-d", "2s", "--json", "--no-stacks"))["gpu"]
    assert by_name(gpu["calls"]).keys() == {
        *["ncclAllReduce", "ncclSend", "ncclRecv", "cuStreamSynchronize", "cuGraphLaunch"]
    }
    assert not any(site["frames"] for call in gpu["calls"] for site in call["sites"])

    command = running.start("gpu", "-d", "60s")
    wait_until(lambda: is_probed(pid), "the probes")
    command.kill()
    command.communicate()
    wait_until(lambda: not is_probed(pid), "the probes to go")
    assert json.loads(running.run("snapshot", "--json"))["verdict"]["status"] == "healthy"


def test_single_timings_serve_an_old_parcagpu_in_a_container_of_another_user():
    # The user may read the checkout and Python wherever they are.
    nobody = ["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"]
    nobody += ["--inh-caps=+dac_read_search", "--ambient-caps=+dac_read_search"]
    prefix = ["unshare", "--pid", "--fork", "--kill-child", "--mount-proc", *nobody]
    with GpuJob(timings="old/libparcagpucupti.so", ranks=1, prefix=prefix) as job:
        gpu = json.loads(job.run("gpu", "-d", "2s", "--json"))["gpu"]
    gemm, rank = by_name(gpu["kernels"])[GEMM], gpu["ranks"][0]
    assert python_calls(gemm["sites"][0]["frames"])[0] == "launch"
    assert {call["tid"] for call in rank["latest_calls"]} == {rank["pid"]}


def test_other_arguments_are_blamed_and_an_open_call_is_unwound():
    with GpuJob() as job:
        capture = job.folder / "trace.hdx"
        command = job.start("gpu", "-d", "6s", "--json", "--save", capture)
        wait_until(lambda: all(is_probed(job.pid_of(r)) for r in range(RANKS)), "the probes")
        job.hang("other_size")
        report = json.loads(finish(command, expect=3))
        seen = hangdx_json("show", "--rank", FAULTY_RANK, capture, expect=None)

    verdict = report["verdict"]
    assert (verdict["cause"], verdict["culprits"]) == ("size_mismatch", [FAULTY_RANK])
    assert "passed Float[512] to ncclAllReduce" in verdict["summary"]
    lines = set()
    for rank in report["gpu"]["ranks"]:
        (call,) = [call for call in rank["latest_calls"] if call["returned"] is False]
        assert call["name"] == call["frames"][0]["function"] == "cuStreamSynchronize"
        lines.add(tuple((frame["function"], frame["line"]) for frame in call["frames"]))
    assert len(lines) == 1 and python_calls(call["frames"])[:2] == ["synchronize", "train"]

    thread = seen["processes"][0]["threads"][0]
    assert thread["complete"] and "ffi_call" in [frame["function"] for frame in thread["frames"]]


def test_a_call_that_is_left_without_a_return_goes_as_unprobed_and_has_no_duration(tmp_path):
    driver, program = tmp_path / "libcuda.so.1", tmp_path / "job"
    build = ["g++", "-O2", HERE / "leaving_calls.cc"]
    subprocess.check_call([*build, "-DDRIVER", "-shared", "-fPIC", "-o", driver])
    subprocess.check_call([*build, driver, "-pthread", "-o", program])
    with Job([program]) as job:
        run = hangdx("gpu", "--pid", job.wait_ready().pid, "-d", "1s", "--json", expect=None)
        assert job.process.poll() is None, job.log.read_text()
    gpu = json.loads(run.stdout)["gpu"]
    calls, (rank,) = by_name(gpu["calls"]), gpu["ranks"]

    assert calls["cuGraphLaunch"]["median_ns"] > 900_000
    for name in "cuEventSynchronize", "cuMemFree":
        assert calls[name]["count"] and calls[name]["total_ns"] is None
    assert rank["host_waits_ns"] is None
    left = [call for call in rank["latest_calls"] if call["name"] == "cuEventSynchronize"]
    # One that is seen within its few microseconds is rightly open.
    assert left and all((call["duration_ns"] or 0) < 1_000_000 for call in left)


def test_process_without_cuda_and_wrong_usage_are_explained():
    with Job([sys.executable, "-c", "input()"], stdin=subprocess.PIPE) as job:
        run = hangdx("gpu", "--pid", job.pid, "-d", "0.1s", expect=1)
    assert "no rank has loaded the CUDA driver" in run.stderr
    for events in ["lunch", "sync,", ",sync", "sync launch", "allx"]:
        assert "some of these" in hangdx("gpu", "--events", events, expect=2).stderr
    assert "text, json, folded, chrometrace" in hangdx("gpu", "-f", "svg", expect=2).stderr


def test_missing_privileges_are_explained(running):
    command = running.start(
        "gpu", "-d", "0.2s", prefix=["setpriv", "--bounding-set=-all,+sys_ptrace"]
    )
    assert "GPU calls: BPF is not allowed" in command.communicate()[1]
    assert command.returncode == 1


def test_agent_that_may_not_probe_refuses(running):
    command = running.start("gpu", "-d", "0.2s", prefix=["env", "HANGDX_NO_PROBES=1"])
    assert "this agent does not allow probes" in command.communicate()[1]
    assert command.returncode == 1
