# SPDX-License-Identifier: MIT
"""One rank stalls. The next has other threads, a child and a stack of its own, but only waits."""

import socket
import subprocess
import threading

import torch
import torch.distributed as dist
from scenario import FAULT_STEP, is_faulty, is_next, steps


def await_dataset():
    threading.Event().wait()


def reduce_and_log():
    dist.all_reduce(torch.ones(16))


dist.init_process_group("gloo")
if is_next():
    uploader = subprocess.Popen(["cat"], stdin=subprocess.PIPE)
    dashboard = socket.create_server(("127.0.0.1", 0))
    for idle in uploader.wait, dashboard.accept:
        threading.Thread(target=idle, daemon=True).start()
for step in steps():
    if step == FAULT_STEP and is_faulty():
        await_dataset()
    if is_next():
        reduce_and_log()
    else:
        dist.all_reduce(torch.ones(16))
