# SPDX-License-Identifier: MIT
"""A stand-in for PyTorch's ProcessGroupNCCL, around the real Flight Recorder in libtorch_cuda.so.

Like the real one up to 2.15, it records each collective between two events, and its watchdog polls
those to count what has started, retire what has finished, and end the process on a timeout.
"""

import collections
import contextlib
import ctypes
import importlib.util
import os
import subprocess
import sys
import threading
import time
from ctypes import addressof, byref, c_int64, c_size_t, c_void_p
from pathlib import Path

POLL_S = 0.1
FLOAT, CPU = 6, 0
RECORDER = "_ZN4c10d14FlightRecorderIN3c104cuda9CUDAEventEE"
FAILURE = "_ZN4c10d5nccl216ProcessGroupNCCL21handleWatchdogFailure"

libc = ctypes.CDLL(None)
libc.dlopen.restype = libc.malloc.restype = c_void_p


class String(ctypes.Structure):
    """A std::string that is short enough to hold its own text."""

    _fields_ = [("data", c_void_p), ("size", c_size_t), ("text", ctypes.c_char * 16)]

    def assign(self, text):
        self.data, self.size = addressof(self) + String.text.offset, len(text)
        self.text = text.encode()
        return self


class Status(ctypes.Structure):
    _fields_ = [(name, c_int64) for name in ("enqueued", "started", "completed")]
    _fields_ += [("rest", ctypes.c_char * 256)]


def vector(words):
    """A std::vector of 64-bit words, whose memory C++ may take over."""
    start = libc.malloc(8 * len(words))
    (c_int64 * len(words)).from_address(start)[:] = words
    return (c_void_p * 3)(start, start + 8 * len(words), start + 8 * len(words))


class Torch:
    """PyTorch's libraries, bound lazily: the stand-in for NCCL has few of the functions."""

    def __init__(self):
        path = Path(importlib.util.find_spec("torch").origin).with_name("lib") / "libtorch_cuda.so"
        self.library = ctypes.CDLL(path, handle=libc.dlopen(bytes(path), os.RTLD_LAZY))
        rows = subprocess.check_output(["nm", "-p", path], text=True).splitlines()
        rows = [row.split() for row in rows if RECORDER in row or FAILURE in row]
        self.offsets = {name: int(offset, 16) for offset, _, name in rows if "." not in name}
        exported = next(name for name in self.offsets if name.startswith(FAILURE))
        self.base = ctypes.cast(self.library[exported], c_void_p).value - self.offsets[exported]

    def function(self, prefix):
        (offset,) = {offset for name, offset in self.offsets.items() if name.startswith(prefix)}
        call = ctypes.CFUNCTYPE(c_size_t)(self.base + offset)
        return lambda *words: call(*[c_size_t(w) if type(w) is int else w for w in words])

    def tensors(self, count):
        """A std::vector of one tensor."""
        made, size, stride = c_void_p(), c_int64(count), c_int64(1)
        make = self.library.aoti_torch_empty_strided
        assert make(c_int64(1), byref(size), byref(stride), FLOAT, CPU, 0, byref(made)) == 0
        return vector([c_int64.from_address(made.value).value])


class ProcessGroup:
    """The default group. Load the stand-ins first, or PyTorch brings the real NCCL."""

    def __init__(self, cuda, size, rank, timeout_s):
        self.cuda, self.rank, self.timeout_s = cuda, rank, timeout_s
        self.torch = torch = Torch()
        self.recorder = torch.function(RECORDER + "3getEv")()
        self.record = torch.function(RECORDER + "6recordE")
        self.retire = torch.function(RECORDER + "9retire_idESt8optionalImEb")
        self.name = (String * 2)()  # a std::tuple has its members backwards
        self.name[0].assign("default_pg")
        self.name[1].assign("0")
        torch.function(RECORDER + "15record_pg_ranks")(
            self.recorder, self.name, vector(range(size))
        )
        self.status, self.inputs, self.works = Status(-1, -1, -1), {}, collections.deque()
        threading.Thread(target=self.keep_watch, daemon=True).start()

    def event(self):
        event = c_void_p()
        self.cuda.cuEventCreate(byref(event), 0)
        self.cuda.cuEventRecord(event, None)
        return event

    @contextlib.contextmanager
    def all_reduce(self, count):
        sequence = self.status.enqueued = max(self.status.enqueued, 0) + 1
        inputs = self.inputs[count] = self.inputs.get(count) or self.torch.tensors(count)
        name, status = String().assign("nccl:all_reduce"), (c_void_p * 2)(addressof(self.status))
        what = [0, self.name, sequence, 0, sequence, byref(name), inputs, inputs]
        entry = self.record(self.recorder, *what, 0, 0, 1000 * self.timeout_s, status, 0)
        start = self.event()
        yield
        self.works.append((sequence, entry, start, self.event(), time.monotonic()))

    def keep_watch(self):
        is_timing = os.environ.get("TORCH_NCCL_ENABLE_TIMING") == "1"
        while not time.sleep(POLL_S):
            for sequence, entry, start, end, issued in list(self.works):
                if is_timing and not self.cuda.cuEventQuery(start):
                    self.status.started = sequence
                if self.cuda.cuEventQuery(end):
                    if time.monotonic() - issued > self.timeout_s:
                        self.time_out(sequence)
                    break
                self.status.completed = sequence
                self.retire(self.recorder, entry, 1, 0)
                self.works.popleft()
                self.cuda.cuEventDestroy_v2(start)
                self.cuda.cuEventDestroy_v2(end)

    def time_out(self, sequence):
        limit_ms = 1000 * self.timeout_s
        print(
            f"[rank{self.rank}]:[E ProcessGroupNCCL.cpp:616] [Rank {self.rank}] Watchdog caught "
            f"collective operation timeout: WorkNCCL(SeqNum={sequence}, OpType=ALLREDUCE, "
            f"NumelIn=1024, NumelOut=1024, Timeout(ms)={limit_ms}) ran for {limit_ms + 10} "
            "milliseconds before timing out.",
            file=sys.stderr,
            flush=True,
        )
        # The real handler, which watching agents probe. It is given no real group, so it may
        # crash; the process is to end either way.
        self.torch.function(FAILURE)((ctypes.c_char * 65536)(), byref(String().assign("timed out")))
        os.abort()
