# SPDX-License-Identifier: MIT
"""One rank exits with status 0 before the rendezvous. The others wait in init_process_group."""

import os

import torch.distributed as dist
from scenario import is_faulty, signal_ready


def connect_ranks():
    dist.init_process_group("gloo")


signal_ready()
if is_faulty():
    os._exit(0)
connect_ranks()
signal_ready()
