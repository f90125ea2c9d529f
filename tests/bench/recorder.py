# SPDX-License-Identifier: MIT
"""Compare reading a full Flight Recorder with PyTorch's own dump, and dumps with pickle.load."""

import os
import pickle
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import torch
import torch.distributed as dist
from torch._C._distributed_c10d import _dump_fr_trace

OPERATIONS = 3000
DUMPS = 64


def cpu_s(action, count):
    start = time.process_time()
    for _ in range(count):
        action()
    return (time.process_time() - start) / count


def report(what, ours_s, peer, peer_s):
    print(f"{what:34} {ours_s * 1e3:8.3f} ms {ours_s / peer_s:8.4f} of {peer} ({peer_s:.3f} s)")


os.environ["GLOO_SOCKET_IFNAME"] = "lo"
dist.init_process_group("gloo", store=dist.HashStore(), rank=0, world_size=1)
for _ in range(OPERATIONS):
    dist.all_reduce(torch.ones(4, 4))
dump_s = cpu_s(lambda: _dump_fr_trace(includeStackTraces=False), 10)

with tempfile.TemporaryDirectory() as folder:
    trace = pickle.loads(_dump_fr_trace())
    trace["pg_config"]["0"]["ranks"] = str(list(range(DUMPS)))
    content = pickle.dumps(trace, 2)
    paths = [Path(folder, f"trace_{rank}") for rank in range(DUMPS)]
    for path in paths:
        path.write_bytes(content)
    unpickle_s = cpu_s(lambda: pickle.loads(paths[0].read_bytes()), DUMPS)
    output = subprocess.check_output([sys.argv[1], str(os.getpid()), folder])

cold_s, first_s, again_s, load_s = map(float, output.split())
print(f"CPU time for a recorder of {len(trace['entries'])} entries")
report("first rank of a host", cold_s, "PyTorch's dump", dump_s)
report("each further rank", first_s, "PyTorch's dump", dump_s)
report("each later sample", again_s, "PyTorch's dump", dump_s)
report("loading and summarising one dump", load_s / DUMPS, "pickle.loads", unpickle_s)
dist.destroy_process_group()
