# SPDX-License-Identifier: MIT
"""One rank makes a request with no timeout, to a server that never answers.

After https://github.com/facebookresearch/fairseq/pull/1869
"""

import socket
from http.client import HTTPConnection

import torch
import torch.distributed as dist
from scenario import FAULT_STEP, is_faulty, steps


def check_for_update(address):
    connection = HTTPConnection(*address)
    connection.request("HEAD", "/vocabulary")
    return connection.getresponse()


dist.init_process_group("gloo")
server = socket.create_server(("127.0.0.1", 0))
for step in steps():
    if step == FAULT_STEP and is_faulty():
        check_for_update(server.getsockname())
    dist.all_reduce(torch.ones(16))
