# SPDX-License-Identifier: MIT
"""Have the real NCCL hold a communicator with no GPU, by handing one to its RAS.

The communicator is rank 0 of 2, so RAS reports the other as missing. Its layout comes as JSON, from
gdb; the library may be a stripped copy of the one that gdb read. Under `hangdx run`, NCCL's own
code also loads the plugin, and tells it of three collectives: one finished, one begun, one queued.

With several libraries, each holds one. The variable STATE names a function here that adds to it.
"""

import ctypes
import json
import os
import signal
import socket
import struct
import sys
from pathlib import Path

MAGIC = 0x0280028002800280
SLOTS, LL_LINE_BYTES = 8, 16
LL, LL128, SIMPLE = range(3)
TRANSPORT_NET = 2

driver, layout, libraries = sys.argv[1], json.loads(sys.argv[2]), sys.argv[3:]
ctypes.CDLL(driver)
libc = ctypes.CDLL(None)
libc.calloc.restype = ctypes.c_void_p


def fill(address, name, **members):
    """A member is given as its bytes, or as a number."""
    for member, value in members.items():
        path = f"{name}.{member}"
        if isinstance(value, int):
            value = value.to_bytes(layout[f"size of {path}"], sys.byteorder, signed=value < 0)
        ctypes.memmove(address + layout[path], value, len(value))
    return address


def make(name, **members):
    return fill(libc.calloc(2, layout[name]), name, **members)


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


def make_work(resources, protocol, following, **counts):
    """An all-reduce of 24 steps on one connection, which has taken 80 before."""
    connection = make(
        "ncclProxyConnection",
        send=int("received" not in counts),
        transport=TRANSPORT_NET,
        transportResources=resources,
    )
    work = make(
        "ncclProxyArgs",
        nsubs=1,
        opCount=4 << 1,
        sliceSteps=2 if protocol == SIMPLE else 1,
        pattern=layout["ncclPatternRingTwice"],
        coll=layout["ncclFuncAllReduce"],
        protocol=protocol,
        state=layout["ncclProxyOpProgress"],
        next=following,
    )
    part = work + layout["ncclProxyArgs.subs"]
    fill(part, "ncclProxySubArgs", connection=connection, nsteps=24, base=80, posted=8, **counts)
    return work


def make_sender(channel, tail=0, stamps=()):
    """With LL, each of `stamps` is in the last line of a step whose size the GPU has given."""
    mailbox, buffer = make("ncclRecvMem", tail=tail), libc.calloc(SLOTS, 4 * LL_LINE_BYTES)
    for slot in range(SLOTS):
        entry = mailbox + layout["ncclRecvMem.connFifo"] + slot * layout["ncclConnFifo"]
        fill(entry, "ncclConnFifo", size=2 * LL_LINE_BYTES if slot < len(stamps) else -1)
    for slot, stamp in enumerate(stamps):
        line = struct.pack("4I", 0, stamp, 0, stamp)
        ctypes.memmove(buffer + (4 * slot + 1) * LL_LINE_BYTES, line, len(line))
    return make(
        "sendNetResources",
        tpRemoteRank=1,
        netDev=1,
        channelId=channel,
        recvMem=mailbox,
        buffers=struct.pack("P", buffer),
        buffSizes=struct.pack("i", SLOTS * 4 * LL_LINE_BYTES),
    )


def add_proxy(comm, error=0, **lists):
    adapter = bias + layout["ncclIbMergedDevs"] + layout["ncclIbMergedDev"]
    fill(adapter, "ncclIbMergedDev", devName=b"mlx5_7")
    proxy = make(
        "ncclProxyState",
        ncclNet=bias + layout["ncclNetIb"],
        abortFlag=libc.calloc(1, 4),
        asyncResult=error,
    )
    fill(proxy + layout["ncclProxyState.progressState"], "ncclProxyProgressState", **lists)
    shared = make("ncclSharedResources", owner=comm, collOpCount=5, proxyState=proxy)
    fill(comm, "ncclComm", sharedRes=shared)


def busy(comm):
    """Senders of each protocol with data that InfiniBand does not take, and a receiver."""
    receiver = make("recvNetResources", tpRemoteRank=1, netDev=1, channelId=3)
    work = make_work(receiver, SIMPLE, 0, received=6, transmitted=6, done=4)
    work = make_work(make_sender(2, tail=85), LL128, work)
    work = make_work(make_sender(1, stamps=[81, 82, 75]), LL, work)
    add_proxy(comm, active=make_work(make_sender(0, tail=88), SIMPLE, work, transmitted=4, done=2))


def failed(comm):
    """The proxy thread has freed the work that failed, after some that had finished."""
    finished = fill(make_work(make_sender(1), SIMPLE, 0), "ncclProxyArgs", state=0)
    work = make_work(make_sender(0, tail=88), SIMPLE, finished, transmitted=4, done=2)
    add_proxy(comm, layout["ncclRemoteError"], pool=work)


def circular(comm):
    work = make_work(make_sender(0), SIMPLE, 0)
    add_proxy(comm, active=fill(work, "ncclProxyArgs", next=work))


def counted(comm):
    block = make("ncclProgressCountersBlock", completedWorkCount=struct.pack("2Q", 9, 5))
    fill(comm, "ncclComm", hostCountersBlock=block)


def resized(comm):
    """As in a build whose communicator has more members than the release's."""
    fill(comm, "ncclComm", endMagic=0)


for number, library in enumerate(libraries):
    nccl = ctypes.CDLL(library)
    bias = ctypes.cast(nccl.ncclGetVersion, ctypes.c_void_p).value - layout["ncclGetVersion"]
    comm = make(
        "ncclComm",
        startMagic=MAGIC,
        endMagic=MAGIC,
        commHash=0xFEDCBA9876543210 + number,
        nRanks=2,
        busId=0x3B000,
        seqNumber=struct.pack("5Q", 1, 2, 3, 4, 5),
        peerInfo=make("ncclPeerInfo"),
        peerInfoValid=1,
        abortFlag=libc.calloc(1, 4),
    )
    loopback = struct.pack("HH", socket.AF_INET, 0) + socket.inet_aton("127.0.0.1")
    rank = make("rasRankInit", addr=loopback, pid=os.getpid())
    call("ncclRasCommInit", comm, rank)
    call("ncclRasAddRanks", rank, 1)
    if "NCCL_PROFILER_PLUGIN" in os.environ:
        profile(comm)
    if state := os.environ.get("STATE"):
        globals()[state](comm)
(Path(os.environ["READY_DIR"]) / "ready").touch()
signal.pause()
