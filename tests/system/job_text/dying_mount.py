# SPDX-License-Identifier: MIT
"""Run a command on a FUSE mount that has a copy of a program as `train.py`, and a `log`.

Usage: unshare --mount dying_mount.py PROGRAM COMMAND...

Once $TMPDIR/dead exists, requests are taken and never answered, so that no signal ends their
callers. The mount is aborted when this process ends.
"""

import ctypes
import errno
import os
import stat
import struct
import subprocess
import sys
import time
from pathlib import Path

LOOKUP, FORGET, GETATTR, OPEN, READ, WRITE, INIT, BATCH_FORGET = 1, 2, 3, 14, 15, 16, 26, 42
DIRECT_IO = 1
NODES = {b"train.py": 2, b"log": 3}
contents = {2: Path(sys.argv[1]).read_bytes(), 3: b""}
now = int(time.time())


def attributes(node):
    mode = stat.S_IFREG | 0o644 if node in contents else stat.S_IFDIR | 0o755
    size = len(contents.get(node, b""))
    return struct.pack("6Q12xII20x", node, size, 0, now, now, now, mode, 1)


def answer(opcode, node, body):
    """The reply's body, or an errno. Nothing may be cached."""
    if opcode == INIT:
        return struct.pack("II12xI40x", 7, 31, 4096)
    if opcode == LOOKUP:
        found = NODES.get(body.rstrip(b"\0"))
        return struct.pack("Q32x", found) + attributes(found) if found else errno.ENOENT
    if opcode == GETATTR:
        return bytes(16) + attributes(node)
    if opcode == OPEN:
        return struct.pack("QI4x", 0, DIRECT_IO)
    if opcode == READ:
        offset, size = struct.unpack_from("8xQI", body)
        return contents[node][offset : offset + size]
    if opcode == WRITE:
        contents[node] += body[40:]
        return struct.pack("I4x", len(body[40:]))
    return errno.ENOSYS


folder = Path(os.environ["TMPDIR"])
(folder / "mount").mkdir()
device = os.open("/dev/fuse", os.O_RDWR)
options = f"fd={device},rootmode=40000,user_id=0,group_id=0".encode()
if ctypes.CDLL(None).mount(b"dying", bytes(folder / "mount"), b"fuse", 0, options):
    sys.exit("cannot mount")
subprocess.Popen(sys.argv[2:])
while request := os.read(device, 1 << 16):
    opcode, unique, node = struct.unpack_from("4xIQQ", request)
    if opcode not in (FORGET, BATCH_FORGET) and not (folder / "dead").exists():
        reply = answer(opcode, node, request[40:])
        error, reply = (reply, b"") if isinstance(reply, int) else (0, reply)
        os.write(device, struct.pack("IiQ", 16 + len(reply), -error, unique) + reply)
