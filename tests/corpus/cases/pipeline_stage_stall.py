# SPDX-License-Identifier: MIT
"""One stage of a pipeline stalls. Earlier stages wait to send, and later ones to receive."""

import threading

import torch
import torch.distributed as dist
from scenario import FAULT_STEP, RANK, WORLD_SIZE, is_faulty, steps


def await_weights():
    threading.Event().wait()


dist.init_process_group("gloo")
activations = torch.ones(16)
for step in steps():
    if step == FAULT_STEP and is_faulty():
        await_weights()
    if RANK > 0:
        dist.recv(activations, src=RANK - 1)
    if RANK < WORLD_SIZE - 1:
        dist.send(activations, dst=RANK + 1)
