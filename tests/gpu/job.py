# SPDX-License-Identifier: MIT
"""A training loop on the stand-ins for the CUDA driver and NCCL. Run alone, it starts the ranks.

Each rank trains until a file named `fault` appears in TMPDIR, and then has the fault that the file
names. Whatever the fault, every rank ends up spinning at the same line. With WATCHDOG_S, its
all_reduce goes through PyTorch's Flight Recorder.
"""

import contextlib
import ctypes
import mmap
import os
import subprocess
import sys
from ctypes import byref, c_size_t, c_uint64, c_void_p
from pathlib import Path

from process_group import ProcessGroup

FOLDER = Path(os.environ["TMPDIR"])
FAULTY_RANK = min(2, int(os.environ.get("WORLD_SIZE", 1)) - 1)
FLOAT = 7
FOR_EVER_US = 2**50
ENDLESS = ("endless_kernel", "endless_before_collective")
GEMM = b"_ZN4demo4gemmIfLi128EEEvPKT_PS1_i"


class UniqueId(ctypes.Structure):
    _fields_ = [("words", c_uint64 * 16)]


class Gpu:
    def __init__(self):
        self.cuda = ctypes.CDLL(f"{os.environ['STANDINS']}/libcuda.so.1", ctypes.RTLD_GLOBAL)
        self.nccl = ctypes.CDLL(os.environ["STANDIN_NCCL"])
        assert self.cuda.cuInit(0) == 0
        self.gemm, self.node, self.group = c_void_p(), c_void_p(), None
        self.cuda.cuModuleGetFunction(byref(self.gemm), None, GEMM)
        self.cuda.cuModuleGetFunction(byref(self.node), None, b"triton_poi_fused_add_0")
        self.cuda.standin_graph.restype = c_void_p
        self.graph = c_void_p(self.cuda.standin_graph(self.node, 3, c_uint64(100)))

    def join(self, name, size, rank):
        comm, unique = c_void_p(), UniqueId((name,))
        assert self.nccl.ncclCommInitRank(byref(comm), size, unique, rank) == 0
        if "WATCHDOG_S" in os.environ:
            self.group = ProcessGroup(self.cuda, size, rank, int(os.environ["WATCHDOG_S"]))
        return comm

    def launch(self, duration_us):
        word = c_uint64(duration_us)
        parameters = (c_void_p * 4)(*[ctypes.addressof(word)] * 4)
        self.cuda.cuLaunchKernel(self.gemm, 80, 2, 1, 256, 1, 1, 4096, None, parameters, None)

    def all_reduce(self, comm, count):
        with self.group.all_reduce(count) if self.group else contextlib.nullcontext():
            self.nccl.ncclAllReduce(None, None, c_size_t(count), FLOAT, 0, comm, None)

    def all_gather(self, comm, count):
        self.nccl.ncclAllGather(None, None, c_size_t(count), FLOAT, comm, None)

    def synchronize(self):
        self.cuda.cuStreamSynchronize(None)


def forward(gpu, fault):
    slow = os.environ.get("SLOW_RANK") == os.environ["RANK"]
    gpu.launch(FOR_EVER_US if fault in ENDLESS else 60_000 if slow else 10_000)
    if fault == "endless_graph":
        gpu.graph = c_void_p(gpu.cuda.standin_graph(gpu.node, 3, c_uint64(FOR_EVER_US)))
    gpu.cuda.cuGraphLaunch(gpu.graph, None)


def pass_on(gpu, comm, rank, size):
    gpu.nccl.ncclSend(None, c_size_t(8), FLOAT, (rank + 1) % size, comm, None)
    gpu.nccl.ncclRecv(None, c_size_t(8), FLOAT, (rank - 1) % size, comm, None)


def exchange(gpu, comms, step, fault):
    if fault == "cut_fabric":
        gpu.nccl.standin_cut_fabric(comms["world"])
    if fault == "deaf":
        gpu.nccl.standin_deafen(comms["world"])
    if "pair" in comms and step % 2:
        if fault != "skip":
            gpu.all_reduce(comms["pair"], 64)
    elif fault == "other_collective":
        gpu.all_gather(comms["world"], 1024)
    elif fault != "endless_kernel":
        gpu.all_reduce(comms["world"], 512 if fault == "other_size" else 1024)


def next_fault(step):
    """The fault of this step. Rank 0 sets the step ahead of time, so that all agree; an odd one."""
    asked, due = FOLDER / "fault", FOLDER / "due"
    if os.environ["RANK"] == "0" and asked.exists() and not due.exists():
        (FOLDER / "due.new").write_text(str(step + 3 + step % 2))
        (FOLDER / "due.new").rename(due)
    return asked.read_text() if due.exists() and int(due.read_text()) == step else None


def train(rank, size):
    gpu = Gpu()
    comms = {"world": gpu.join(1, size, rank)}
    if os.environ.get("PAIRS"):
        comms["pair"] = gpu.join(2 + rank // 2, 2, rank % 2)
    with open(FOLDER / "infiniband" / f"uverbs{rank}", "r+b") as adapter:
        doorbell = mmap.mmap(adapter.fileno(), 0)
    (Path(os.environ["READY_DIR"]) / f"{rank}-{os.getpid()}").touch()
    step = 0
    while not doorbell.closed:
        step += 1
        fault = next_fault(step)
        forward(gpu, fault if rank == FAULTY_RANK else None)
        if os.environ.get("TRANSFERS"):
            pass_on(gpu, comms["world"], rank, size)
        exchange(gpu, comms, step, fault if rank == FAULTY_RANK else None)
        if fault:
            (FOLDER / f"stuck-{rank}").touch()
        gpu.synchronize()


def start_ranks(size):
    (FOLDER / "infiniband").mkdir()
    shared = {"WORLD_SIZE": str(size), "MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(os.getpid())}
    ranks = []
    for rank in map(str, range(size)):
        (FOLDER / "infiniband" / f"uverbs{rank}").write_bytes(bytes(mmap.PAGESIZE))
        env = os.environ | shared | {"RANK": rank, "LOCAL_RANK": rank}
        ranks.append(subprocess.Popen([sys.executable, __file__], env=env))
    for process in ranks:
        process.wait()


def main():
    if "RANK" not in os.environ:
        return start_ranks(int(sys.argv[1]))
    train(int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"]))


if __name__ == "__main__":
    main()
