# SPDX-License-Identifier: MIT
"""The job of stall.py under Ray Train, whose workers get their variables after they start."""

import os

import ray
from ray.train import ScalingConfig
from ray.train.torch import TorchTrainer


def train():
    import stall

    stall.train()


os.environ["PYTHONPATH"] += f":{os.path.dirname(__file__)}"
ray.init(num_cpus=4, num_gpus=0, include_dashboard=False, object_store_memory=100 << 20)
TorchTrainer(train, scaling_config=ScalingConfig(num_workers=3)).fit()
