# SPDX-License-Identifier: MIT
"""Print, as JSON, PyTorch's GPUs, how fast torch.cuda._sleep() counts on them, and its NCCL."""

import ctypes
import json

import torch

CYCLES = 2 * 10**8
ROUNDS = 4  # the first loads the kernel, and finds the clock low


def seconds_of_sleep():
    start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
    start.record()
    torch.cuda._sleep(CYCLES)
    end.record()
    end.synchronize()
    return start.elapsed_time(end) / 1000


def nccl_release():
    """Of the library that is loaded, which need not be the one that PyTorch was built with."""
    try:
        version = ctypes.c_int()
        ctypes.CDLL("libnccl.so.2").ncclGetVersion(ctypes.byref(version))
    except OSError:
        return torch.cuda.nccl.version()[:2]
    return divmod(version.value // 100, 100)


cycles_per_s = CYCLES / min(seconds_of_sleep() for _ in range(ROUNDS))
survey = {"gpus": torch.cuda.device_count(), "cycles_per_s": cycles_per_s, "nccl": nccl_release()}
print(json.dumps(survey | {"has_proxy": not hasattr(ctypes.CDLL(None), "sim_cut_link")}))
