# SPDX-License-Identifier: MIT
"""One rank waits for a subprocess that is blocked writing to a pipe which the rank never reads.

After https://github.com/Theano/Theano/pull/1793
"""

import subprocess

import torch
import torch.distributed as dist
from scenario import FAULT_STEP, is_faulty, steps


def run_compiler(output_bytes):
    command = ["head", "-c", str(output_bytes), "/dev/zero"]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as compiler:
        compiler.wait()


dist.init_process_group("gloo")
for step in steps():
    run_compiler(1 << 24 if step == FAULT_STEP and is_faulty() else 100)
    dist.all_reduce(torch.ones(16))
