# SPDX-License-Identifier: MIT
"""A job that steps until the file $READY_DIR/../order tells its faulty rank to do something else.

stall      block on the FIFO `gate` next to it, until someone writes to that
spin       compute for as long as the order stands
timeout S  block, while the other ranks wait with a timeout of S seconds
end        all ranks finish
"""

import os
import signal
import time
from datetime import timedelta
from pathlib import Path

import torch
import torch.distributed as dist

READY = Path(os.environ["READY_DIR"])
FOLDER = Path(os.environ.get("ORDER_DIR", READY.parent))
STEP_S = float(os.environ.get("STEP_S", "0.05"))
ORDERS = ["", "stall", "spin", "timeout", "end"]
LIFE_S = 3600


def read_order():
    try:
        word, _, argument = (FOLDER / "order").read_text().partition(" ")
    except FileNotFoundError:
        return 0, 0
    return ORDERS.index(word), float(argument or 0)


def wait_for_shard():
    os.read(os.open(FOLDER / "gate", os.O_RDWR), 1)


def search_forever():
    while ORDERS[read_order()[0]] == "spin":
        sum(range(100_000))


def main():
    signal.alarm(LIFE_S)
    dist.init_process_group("gloo")
    is_faulty = dist.get_rank() == int(os.environ["FAULTY_RANK"])
    (READY / str(dist.get_rank())).write_text(str(os.getpid()))
    while True:
        time.sleep(STEP_S)
        told = torch.tensor(read_order() if is_faulty else (0, 0), dtype=torch.float64)
        dist.all_reduce(told)
        order = ORDERS[int(told[0])]
        if order == "end":
            return dist.destroy_process_group()
        if order == "timeout":
            dist.group.WORLD.set_timeout(timedelta(seconds=float(told[1])))
        if is_faulty and order in ("stall", "timeout"):
            wait_for_shard()
        if is_faulty and order == "spin":
            search_forever()
        dist.all_reduce(torch.ones(16))


main()
