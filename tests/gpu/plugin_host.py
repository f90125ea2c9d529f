# SPDX-License-Identifier: MIT
"""One process that plays NCCL's or the driver's part for a plugin. The argument names a play."""

import ctypes
import itertools
import os
import signal
import sys
from ctypes import byref, c_size_t, c_uint64, c_void_p
from pathlib import Path

from job import FOR_EVER_US, Gpu

gpu = Gpu()
nccl = gpu.nccl
nccl.standin_profiler_open.restype = nccl.standin_profiler_enqueue.restype = c_void_p


def join(name, size=4):
    return c_void_p(nccl.standin_profiler_open(c_uint64(name), size, 1))


def enqueue(comm, function=b"AllReduce", peer=-1):
    return c_void_p(nccl.standin_profiler_enqueue(comm, function, c_size_t(8), peer))


def run(task):
    nccl.standin_profiler_begin(task)
    nccl.standin_profiler_end(task)


def stay():
    (Path(os.environ["READY_DIR"]) / str(os.getpid())).touch()
    signal.pause()


def exchange():
    comm = join(77)
    for task in [enqueue(comm), enqueue(comm, b"Send", 2), enqueue(comm, b"Recv", 0)]:
        run(task)
    nccl.standin_profiler_proxy_for(c_void_p(1), c_void_p(0xDEAD0000))
    ctypes.CDLL(os.environ["THEIR_PLUGIN"]).plugin_set_mask(2)
    run(enqueue(comm, b"Broadcast"))
    nccl.standin_profiler_close(comm)


def exchange_and_stay():
    comm = join(77)
    run(enqueue(comm))
    nccl.standin_profiler_begin(enqueue(comm, b"Recv", 0))
    enqueue(comm)
    stay()


def outrun_the_records():
    comm = join(77)
    for _ in range(10_000):
        run(enqueue(comm))
    nccl.standin_profiler_begin(enqueue(comm))
    for _ in range(10_000):
        enqueue(comm)
    stay()


def reload_and_fork():
    for name in range(300):
        comm = join(name)
        late = enqueue(comm)
        run(enqueue(comm))
        nccl.standin_profiler_close(comm)
    comm = join(1000)
    nccl.standin_profiler_proxy_for(c_void_p(0xDEAD0000), c_void_p(0xD1A2FFFFFFFFFFFF))
    late = enqueue(comm)
    gpu.launch(1)
    gpu.synchronize()
    if (child := os.fork()) == 0:
        run(late)
        gpu.launch(1)
        nccl.standin_profiler_close(comm)
        sys.exit(7)
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 7
    stay()


def endless_kernel():
    def nested():
        yield gpu.launch(FOR_EVER_US)

    for _ in range(50):
        gpu.launch(1)
    list(map(list, [nested()]))
    stay()


def graph_that_stops_midway():
    """CUPTI hands over the records of its first kernels, which fill a buffer."""
    counter = itertools.count()
    run = ctypes.CFUNCTYPE(None, c_void_p)(lambda _: next(counter) < 700 or signal.pause())
    function = (c_void_p * 2)(ctypes.cast(b"node", c_void_p), ctypes.cast(run, c_void_p))
    gpu.cuda.cuGraphLaunch(c_void_p(gpu.cuda.standin_graph(function, 800, c_uint64(0))), None)
    stay()


def long_kernel():
    """A kernel that reads from a pipe, and so ends when the test says."""
    function = (c_void_p * 2)(ctypes.cast(b"patient", c_void_p), None)
    wait = ctypes.CFUNCTYPE(None, c_void_p)(lambda _: sys.stdin.read(1) and None)
    function[1] = ctypes.cast(wait, c_void_p)
    gpu.cuda.cuLaunchKernel(byref(function), 1, 1, 1, 1, 1, 1, 0, None, None, None)
    (Path(os.environ["READY_DIR"]) / "launched").touch()
    gpu.synchronize()
    stay()


globals()[sys.argv[1]]()
