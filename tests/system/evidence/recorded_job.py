# SPDX-License-Identifier: MIT
"""Three ranks that go through stages, and write their own Flight Recorder dumps at each."""

import ctypes
import os
import time
from pathlib import Path

import torch
import torch.distributed as dist
from torch._C import _distributed_c10d as c10d

READY = Path(os.environ["READY_DIR"])
RANK = int(os.environ["RANK"])
HAS_REGISTRY = hasattr(c10d, "FlightRecorderHook") and "backend" in c10d._dump_fr_trace.__doc__


def announce(stage):
    (READY.parent / f"pid{RANK}").write_text(str(os.getpid()))
    (READY / f"{stage}.{RANK}").touch()


def is_over(stage):
    return (READY.parent / f"{stage}.over").exists()


def write_dump(name, content):
    folder = READY.parent / name
    folder.mkdir(exist_ok=True)
    (folder / f"trace_{RANK}").write_bytes(content)


def settle(unfinished):
    """An entry is retired by another thread, a little after its caller has gone on."""
    while c10d._dump_fr_trace_json().count(b'"retired":false') > unfinished:
        time.sleep(0.01)


def pause(stage):
    announce(stage)
    while not is_over(stage):
        time.sleep(0.02)


def dump_and_pause(stage):
    settle(0)
    write_dump(stage, c10d._dump_fr_trace())
    pause(stage)


def run_until_over(stage):
    announce(stage)
    over = torch.zeros(1)
    while not over:
        over.fill_(is_over(stage))
        dist.all_reduce(over)


def issue_what_never_ends(pair):
    works = [dist.all_reduce(torch.ones(5, 7), async_op=True)]
    works.append(dist.broadcast(torch.ones(2, dtype=torch.int64), 2, group=pair, async_op=True))
    works.append(dist.irecv(torch.ones(3), 2, group=pair))
    return works


pause("imported")
if hasattr(c10d, "_dump_nccl_trace"):
    write_dump("nccl", c10d._dump_nccl_trace())  # makes the recorder in libtorch_cuda.so
pause("nccl")

dist.init_process_group("gloo")
pair = dist.new_group([0, 2], group_desc="a pair with a long description")
unused = dist.new_group([1, 2], group_desc="unused")
dist.barrier()
dist.all_gather([torch.ones(2, 1, 3, 1, 2) for _ in range(3)], torch.ones(2, 1, 3, 1, 2))
if RANK != 1:
    dist.all_reduce(torch.ones(4, dtype=torch.bfloat16), group=pair)
dump_and_pause("fresh")

for size in range(1, 200):
    dist.all_reduce(torch.ones(size))
dump_and_pause("wrapped")

run_until_over("running")

if hasattr(c10d, "_reset_fr_trace"):
    c10d._reset_fr_trace()
for _ in range(3):
    dist.barrier()
dump_and_pause("reset")

if HAS_REGISTRY:
    # PyTorch's own backend for tests is recorded as NCCL is, once it has the hook.
    faked = dist.new_group(backend="fake")
    hook = c10d.FlightRecorderHook.attach(faked, [0, 1, 2])
    dist.all_reduce(torch.ones(9), group=faked)
    write_dump("fake", c10d._dump_fr_trace(backend="fake"))
pause("backends")

works = issue_what_never_ends(pair) if RANK == 0 else []
write_dump("hung", c10d._dump_fr_trace())
write_dump("hung-json", c10d._dump_fr_trace_json())
announce("hung")
while True:
    ctypes.PyDLL(None).pause()  # keeps the GIL
