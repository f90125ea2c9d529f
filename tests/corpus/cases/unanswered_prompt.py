# SPDX-License-Identifier: MIT
"""One rank asks a question on a terminal that nobody watches.

After https://github.com/guillochon/MOSFiT/issues/88
"""

import os

import torch
import torch.distributed as dist
from scenario import FAULT_STEP, is_faulty, steps


def confirm_overwrite():
    return input("The output folder exists. Overwrite it? ")


dist.init_process_group("gloo")
os.dup2(os.openpty()[1], 0)
for step in steps():
    if step == FAULT_STEP and is_faulty():
        confirm_overwrite()
    dist.all_reduce(torch.ones(16))
