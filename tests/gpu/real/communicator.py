# SPDX-License-Identifier: MIT
"""Have the real NCCL hold a communicator with no GPU, by handing one to its RAS.

The communicator is rank 0 of 2, so RAS reports the other as missing. Its layout comes as JSON, from
gdb; the library may be a stripped copy of the one that gdb read. Under `hangdx run`, NCCL's own
code also loads the plugin, and tells it of three collectives: one finished, one begun, one queued.
"""

import ctypes
import json
import os
import signal
import socket
import struct
import sys
from pathlib import Path

driver, library, layout = sys.argv[1], sys.argv[2], json.loads(sys.argv[3])
ctypes.CDLL(driver)
nccl = ctypes.CDLL(library)
bias = ctypes.cast(nccl.ncclGetVersion, ctypes.c_void_p).value - layout["ncclGetVersion"]
libc = ctypes.CDLL(None)
libc.calloc.restype = ctypes.c_void_p


def make(name, **members):
    address = libc.calloc(2, layout[name])
    for member, value in members.items():
        ctypes.memmove(address + layout[f"{name}.{member}"], value, len(value))
    return address


def call(name, *arguments):
    function = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_void_p, ctypes.c_void_p)
    assert function(bias + layout[name])(*arguments) == 0


def profile(comm):
    events = struct.pack("i", 2 | 64)  # collectives and their channels
    call("ncclProfilerPluginInit", comm, None)
    context = ctypes.string_at(comm + layout["ncclComm.profilerContext"], 8)
    for steps in ["StartKernelChEvent", "StopKernelChEvent"], ["StartKernelChEvent"], []:
        task = make(
            "ncclTaskColl",
            func=struct.pack("i", 4),
            count=struct.pack("Q", 1234),
            datatype=struct.pack("i", 9),
            eActivationMask=events,
            nChannels=b"\1",
        )
        plan = make(
            "ncclKernelPlan", comm=struct.pack("P", comm), collTaskQueue=struct.pack("P", task)
        )
        call("ncclProfilerStartTaskEvents", plan, None)
        handle = ctypes.string_at(task + layout["ncclTaskColl.eventHandle"], 8)
        call("ncclProfilerStopTaskEvents", plan, None)
        work = make(
            "ncclProfilerWorkOp",
            eActivationMask=events,
            taskEventHandle=handle,
            profilerContext=context,
        )
        for step in steps:
            call(f"ncclProfiler{step}", work, 1)


comm = make(
    "ncclComm",
    commHash=struct.pack("Q", 0xFEDCBA9876543210),
    nRanks=struct.pack("i", 2),
    busId=struct.pack("q", 0x3B000),
    seqNumber=struct.pack("5Q", 1, 2, 3, 4, 5),
    peerInfo=struct.pack("P", make("ncclPeerInfo")),
    peerInfoValid=b"\1",
    abortFlag=struct.pack("P", libc.calloc(1, 4)),
)
loopback = struct.pack("HH", socket.AF_INET, 0) + socket.inet_aton("127.0.0.1")
rank = make("rasRankInit", addr=loopback, pid=struct.pack("i", os.getpid()))
call("ncclRasCommInit", comm, rank)
call("ncclRasAddRanks", rank, 1)
if "NCCL_PROFILER_PLUGIN" in os.environ:
    profile(comm)
(Path(os.environ["READY_DIR"]) / "ready").touch()
signal.pause()
