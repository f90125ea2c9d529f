# SPDX-License-Identifier: MIT
"""Symbols, arguments and layouts, against NVIDIA's real libraries. None of it needs a GPU."""

import json
import os
import platform
import re
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest
from harness import HANGDX, ROOT, Job, free_port, hangdx, hangdx_json
from rig import HERE, needs_root
from simulated import DEVICE, needs_device

PACKAGES = Path(sysconfig.get_path("purelib"))
NCCL = Path(os.environ.get("REAL_LIBNCCL", PACKAGES / "nvidia/nccl/lib/libnccl.so.2"))
TORCH = PACKAGES / "torch/lib/libtorch_cuda.so"
DRIVER = Path(os.environ.get("REAL_LIBCUDA", ""))

pytestmark = needs_device
needs_driver = pytest.mark.skipif(
    not DRIVER.is_file(),
    reason="needs the real driver: `micromamba create -p DIR -c conda-forge --no-deps "
    "cuda-compat-impl`, then set REAL_LIBCUDA=DIR/cuda-compat/libcuda.so.1",
)
GEOMETRY = "grid 2x3x4 block 5x6x7"


def probed_symbols():
    """Each function in the product's table, with its symbols."""
    table = (ROOT / "node/gpu/probes/functions.c").read_text()
    rows = {"ncclGroupEnd": [""]}
    rows |= {f"nccl{name}": ["", "Config"] for name in re.findall(r"\tNCCL\((\w+)", table)}
    rows |= {f"nccl{name}": [""] for name in re.findall(r"\tTRANSFER\((\w+)", table)}
    for name, suffixes in re.findall(r"\tDRIVER\((\w+),(.*)", table):
        rows[f"cu{name}"] = re.findall(r'"(\w*)"', suffixes)
    return {name: {name + suffix for suffix in suffixes} for name, suffixes in rows.items()}


def probed(prefix):
    return {name: found for name, found in probed_symbols().items() if name.startswith(prefix)}


def symbols(path, *flags):
    rows = subprocess.check_output(["nm", *flags, path], text=True).splitlines()
    return {row.split()[-1].split("@")[0]: row.split()[0] for row in rows}


def trace(function, *libraries):
    command = [sys.executable, HERE / "real/calls.py", function, *libraries]
    with Job([*command, DEVICE / "libcaller.so"]) as job:
        report = hangdx_json("gpu", "--pid", job.wait_ready().pid, "-d", "2s", "--events", "all")
        assert job.process.poll() is None
    return {call["name"]: call for call in report["gpu"]["calls"]}


def details_of(calls):
    return {name: {site["details"] for site in call["sites"]} for name, call in calls.items()}


def assert_unwound(calls, caller):
    for call in calls.values():
        busiest = max(call["sites"], key=lambda site: (bool(site["frames"]), site["count"]))
        names = [frame["function"] for frame in busiest["frames"]]
        assert caller in names and "<module>" in names, names


def test_every_exchange_that_pytorch_imports_is_probed():
    wanted = set().union(*probed("nccl").values())
    assert wanted <= symbols(NCCL, "-D", "--defined-only").keys()
    exchange = re.compile(r"nccl(All|Bcast|Broadcast|Gather|Recv|Reduce|Scatter|Send)\w*")
    imported = set(filter(exchange.fullmatch, symbols(TORCH, "-D", "--undefined-only")))
    assert imported - wanted == {"ncclBcast"}  # which calls ncclBroadcast, as the next test shows


@needs_root
def test_probes_fire_in_the_real_nccl_with_the_right_arguments():
    calls = trace("call_nccl", DEVICE / "libcuda.so.1", NCCL)
    assert calls.keys() == probed("nccl").keys()
    assert details_of(calls) == {
        "ncclAllReduce": {"Float[1234]", "Float8_e5m2[1234]"},
        "ncclReduceScatter": {"BFloat16[1234]"},
        "ncclAllGather": {"Half[1234]"},
        "ncclBroadcast": {"Long[1234] root 3"},
        "ncclReduce": {"Double[1234] root 3"},
        "ncclAlltoAll": {"Int[1234]"},
        "ncclGather": {"Byte[1234] root 3"},
        "ncclScatter": {"Char[1234] root 3"},
        "ncclSend": {"Float8_e4m3fn[1234] peer 3"},
        "ncclRecv": {"UInt64[1234] peer 3"},
        "ncclGroupEnd": {""},
    }
    assert_unwound(calls, "call_nccl")
    assert platform.machine() != "x86_64" or all(call["total_ns"] for call in calls.values())


@needs_root
@needs_driver
def test_probes_fire_in_the_real_driver_with_the_right_arguments():
    assert set().union(*probed("cu").values()) <= symbols(DRIVER, "-D", "--defined-only").keys()
    calls = trace("call_driver", DRIVER)
    assert calls.keys() == probed("cu").keys()
    for name, details in details_of(calls).items():
        sized = re.search("Alloc|Create|Memcpy", name)
        assert details == {GEOMETRY if "Kernel" in name else "5678 bytes" if sized else ""}, name
    assert_unwound(calls, "call_driver")
    assert all(call["total_ns"] for call in calls.values())


@pytest.fixture(scope="module")
def layout():
    """What communicator.py needs to know of NCCL, found without hangdx."""
    if not shutil.which("gdb"):
        pytest.skip("needs gdb, to read NCCL's layout independently")
    members = {
        "ncclComm": "commHash nRanks busId seqNumber peerInfo peerInfoValid abortFlag "
        "profilerContext startMagic endMagic sharedRes hostCountersBlock",
        "ncclProgressCountersBlock": "completedWorkCount",
        "ncclSharedResources": "owner collOpCount proxyState",
        "ncclProxyState": "ncclNet abortFlag asyncResult progressState",
        "ncclProxyProgressState": "active pool",
        "ncclProxyArgs": "subs nsubs opCount sliceSteps pattern coll protocol state next",
        "ncclProxySubArgs": "connection nsteps base posted received transmitted done",
        "ncclProxyConnection": "send transport transportResources",
        "sendNetResources": "tpRemoteRank netDev channelId recvMem buffers buffSizes",
        "recvNetResources": "tpRemoteRank netDev channelId",
        "ncclRecvMem": "tail connFifo",
        "ncclConnFifo": "size",
        "ncclIbMergedDev": "devName",
        "ncclTaskColl": "func count datatype eActivationMask nChannels eventHandle",
        "ncclKernelPlan": "comm collTaskQueue",
        "ncclProfilerWorkOp": "eActivationMask taskEventHandle profilerContext",
        "ncclPeerInfo": "",
        "rasRankInit": "addr pid",
    }
    questions = {name: f"sizeof(struct {name})" for name in members}
    for name, listed in members.items():
        for one in listed.split():
            questions[f"{name}.{one}"] = f"&((struct {name} *)0)->{one}"
            questions[f"size of {name}.{one}"] = f"sizeof(((struct {name} *)0)->{one})"
    constants = "ncclPatternRingTwice ncclFuncAllReduce ncclProxyOpProgress ncclRemoteError"
    questions |= {name: name for name in constants.split()}
    command = [
        "gdb",
        "-batch",
        "-nx",
        "-ex",
        "set language c",
        "-ex",
        "set max-value-size unlimited",
    ]
    for question in questions.values():
        command += ["-ex", f'printf "%lu\\n", (unsigned long){question}']
    answers = subprocess.check_output([*command, NCCL], text=True).split()
    found = dict(zip(questions, map(int, answers[-len(questions) :]), strict=True))
    for symbol, address in symbols(NCCL, "--defined-only").items():
        name = re.match(
            r"(?:_Z\d+)?(ncclRas(?:CommInit|AddRanks)|ncclGetVersion|ncclProfiler[a-zA-Z]+?)(P\d\w+)?$",
            symbol,
        )
        if name or symbol in ("ncclIbMergedDevs", "ncclNetIb"):
            found[name[1] if name else symbol] = int(address, 16)
    return json.dumps(found)


@pytest.fixture(scope="module")
def stripped(tmp_path_factory):
    path = tmp_path_factory.mktemp("stripped") / NCCL.name
    subprocess.check_call(["strip", "-o", path, NCCL])
    yield path
    path.unlink()


def read_process(libraries, layout, *prefix, state=""):
    command = [*prefix, sys.executable, HERE / "real/communicator.py", DEVICE / "libcuda.so.1"]
    env = {"RANK": "0", "WORLD_SIZE": "1", "MASTER_ADDR": "127.0.0.1", "MASTER_PORT": "1"}
    env["NCCL_RAS_ADDR"] = f"127.0.0.1:{free_port()}"
    with Job([*command, layout, *libraries], env | {"STATE": state}) as job:
        capture = job.wait_ready().folder / "capture.hdx"
        hangdx("snapshot", "--pid", job.pid, "-d", "1s", "-o", capture, expect=None)
        assert job.process.poll() is None, job.log.read_text()
        report = hangdx_json("show", "--rank", 0, capture, expect=None)
    return report["processes"][0]


def expected_communicator(source):
    kinds = ["broadcast", "reduce", "all_gather", "reduce_scatter", "all_reduce"]
    identity = {"hash": "0xfedcba9876543210", "rank": 0, "size": 2, "error": 0}
    identity |= {"finished": None, "link_ends": []}
    return identity | {"launched": dict(zip(kinds, range(1, 6))), "source": source}


def test_communicator_is_read_from_the_real_nccl_by_its_dwarf(layout):
    gpu = read_process([NCCL], layout)["gpu"]
    assert gpu["communicators"] == [expected_communicator("memory")]
    assert gpu["devices"][0]["address"] == "0000:3b:00"


def read_communicator(library, layout, state):
    (own,) = read_process([library], layout, state=state)["gpu"]["communicators"]
    return own


def expected_end(direction, channel, by_gpu, offered, completed, adapter="mlx5_7"):
    end = {"direction": direction, "rank": 0, "peer": 1, "adapter": adapter}
    steps = {"wanted": 24, "by_gpu": by_gpu, "offered": offered, "completed": completed}
    return end | {"connection": 2 * channel} | {f"steps_{key}": 80 + steps[key] for key in steps}


def expected_busy_ends(adapter):
    return [
        expected_end("send", 0, 8, 4, 2, adapter),
        expected_end("send", 1, 2, 0, 0, adapter),  # the third step of LL has an old stamp
        expected_end("send", 2, 5, 0, 0, adapter),
        expected_end("recv", 3, 4, 8, 6, adapter),
    ]


def test_data_that_infiniband_does_not_take_is_read_for_each_protocol(layout):
    assert read_communicator(NCCL, layout, "busy")["link_ends"] == expected_busy_ends("mlx5_7")


def test_failed_proxy_shows_its_error_and_only_the_work_that_failed(layout):
    own = read_communicator(NCCL, layout, "failed")
    assert (own["error"], own["link_ends"]) == (6, [expected_end("send", 0, 8, 4, 2)])


def test_list_of_work_that_leads_back_to_itself_is_cut_short(layout):
    assert len(read_communicator(NCCL, layout, "circular")["link_ends"]) == 1024


def test_progress_counters_are_added_up_with_dwarf_and_without(layout, stripped):
    for library in NCCL, stripped:
        assert read_communicator(library, layout, "counted")["finished"] == 14


def test_stripped_nccl_is_read_by_the_table_and_its_adapters_go_by_number(layout, stripped):
    ends = {"link_ends": expected_busy_ends("NET/IB/1")}
    assert read_communicator(stripped, layout, "busy") == expected_communicator("memory") | ends


def test_ras_is_asked_if_nccl_is_stripped_and_no_row_of_the_table_fits(layout, stripped):
    assert read_communicator(stripped, layout, "resized") == expected_communicator("ras")


def test_both_copies_of_nccl_in_one_process_are_read(layout, stripped):
    found = read_process([NCCL, stripped], layout)["gpu"]["communicators"]
    assert sorted(own["hash"] for own in found) == ["0xfedcba9876543210", "0xfedcba9876543211"]


def test_real_nccl_loads_the_plugin_and_its_events_are_understood(layout):
    run = HANGDX, "run", "--nccl-kernel-events", "--"
    (own,) = read_process([NCCL], layout, *run)["progress"]["communicators"]
    assert (own["hash"], own["rank"], own["size"]) == ("0xfedcba9876543210", 0, 2)
    assert [(op["name"], op["sequence"], op["input"], op["state"]) for op in own["unfinished"]] == [
        ("ncclAllReduce", 2, "Bfloat16[1234]", "running"),
        ("ncclAllReduce", 3, "Bfloat16[1234]", "enqueued"),
    ]
