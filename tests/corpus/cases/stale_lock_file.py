# SPDX-License-Identifier: MIT
"""All ranks poll for a lock file that a killed build left behind. None differs from the rest.

After https://github.com/pytorch/pytorch/issues/189245
"""

import torch
import torch.distributed as dist
from scenario import FAULT_STEP, scratch, steps
from torch.utils.file_baton import FileBaton


def load_extension():
    FileBaton(str(scratch("build.lock"))).wait()


dist.init_process_group("gloo")
scratch("build.lock").touch()
for step in steps():
    if step == FAULT_STEP:
        load_extension()
    dist.all_reduce(torch.ones(16))
