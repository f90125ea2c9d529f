# SPDX-License-Identifier: MIT
"""On one rank, a thread holds a C mutex and wants the GIL; another has them the other way round."""

import ctypes
import threading
import time

import torch
import torch.distributed as dist
from scenario import FAULT_STEP, is_faulty, steps

extension = ctypes.PyDLL(None)  # its calls keep the GIL
mutex = ctypes.create_string_buffer(64)


def export_counters(locked):
    while True:
        extension.pthread_mutex_lock(mutex)
        locked.set()
        time.sleep(0.2)  # lets go of the GIL, and needs it back
        extension.pthread_mutex_unlock(mutex)


def bump_counter():
    extension.pthread_mutex_lock(mutex)
    extension.pthread_mutex_unlock(mutex)


dist.init_process_group("gloo")
for step in steps():
    if step == FAULT_STEP and is_faulty():
        locked = threading.Event()
        threading.Thread(target=export_counters, args=[locked], daemon=True).start()
        locked.wait()
    bump_counter()
    dist.all_reduce(torch.ones(16))
