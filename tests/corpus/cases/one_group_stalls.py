# SPDX-License-Identifier: MIT
"""Pairs of ranks train models of their own. One pair stops, and the others go on."""

import itertools
import os
import time

import torch
import torch.distributed as dist
from scenario import FAULT_STEP, dead_file, is_faulty, signal_ready


def read_trial_data():
    os.read(dead_file("trial.bin"), 1)


dist.init_process_group("gloo")
pair, _ = dist.new_subgroups(2)
for step in itertools.count():
    if step == FAULT_STEP:
        signal_ready()
        if is_faulty():
            read_trial_data()
    time.sleep(0.1)
    dist.all_reduce(torch.ones(16), group=pair)
