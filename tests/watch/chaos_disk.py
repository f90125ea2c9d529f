# SPDX-License-Identifier: MIT
"""Mount a folder through FUSE. While this process is stopped, the mount does not answer.

Usage: chaos_disk.py FOLDER MOUNT_POINT

It prints a line once it is mounted. Requests and replies are those of <linux/fuse.h>, version 7.31.
"""

import ctypes
import errno
import os
import struct
import sys

FORGET, INTERRUPT, BATCH_FORGET = 2, 36, 42
SET_MODE, SET_SIZE = 1, 8
BIG_WRITES, DIRECT_IO = 1 << 5, 1
WRITE_MAX = 1 << 17
nodes = {1: os.open(sys.argv[1], os.O_PATH)}  # each is kept open, so it survives a rename
listings = {}


def path(node, body=b""):
    folder = f"/proc/self/fd/{nodes[node]}".encode()
    return folder + b"/" + body.split(b"\0")[0] if body else folder


def attributes(node):
    s = os.fstat(nodes[node])
    times = int(s.st_atime), int(s.st_mtime), int(s.st_ctime)
    owner = s.st_mode, s.st_nlink, s.st_uid, s.st_gid
    return struct.pack("6Q12x4I12x", s.st_ino, s.st_size, s.st_blocks, *times, *owner)


def lookup(node, name):
    fd = os.open(path(node, name), os.O_PATH)
    found = os.fstat(fd).st_ino + 1
    if nodes.setdefault(found, fd) != fd:
        os.close(fd)
    return struct.pack("Q32x", found) + attributes(found)


def set_attributes(node, body):
    valid, size, mode = struct.unpack_from("I12xQ44xI", body)
    if valid & SET_SIZE:
        os.truncate(path(node), size)
    if valid & SET_MODE:
        os.chmod(path(node), mode)
    return bytes(16) + attributes(node)


def make_folder(node, body):
    os.mkdir(path(node, body[8:]), struct.unpack_from("I", body)[0])
    return lookup(node, body[8:])


def rename(node, body):
    old, new, _ = body[8:].split(b"\0")
    os.rename(path(node, old), path(struct.unpack_from("Q", body)[0], new))


def open_file(node, _):
    return struct.pack("QI4x", os.open(path(node), os.O_RDWR), DIRECT_IO)


def create(node, body):
    mode = struct.unpack_from("4xI", body)[0]
    fd = os.open(path(node, body[16:]), os.O_RDWR | os.O_CREAT, mode)
    return lookup(node, body[16:]) + struct.pack("QI4x", fd, DIRECT_IO)


def read(_, body):
    fd, offset, size = struct.unpack_from("QQI", body)
    return os.pread(fd, size, offset)


def write(_, body):
    fd, offset = struct.unpack_from("QQ", body)
    return struct.pack("I4x", os.pwrite(fd, body[40:], offset))


def read_folder(node, body):
    """One entry for each request."""
    offset = struct.unpack_from("8xQ", body)[0]
    if not offset:
        listings[node] = os.listdir(path(node))
    if offset >= len(listings[node]):
        return None
    name = listings[node][offset]
    return struct.pack("QQII", 1, offset + 1, len(name), 0) + name + bytes(-len(name) % 8)


def nothing(*_):
    return None


def unknown(*_):
    raise OSError(errno.ENOSYS, "not implemented")


HANDLERS = {
    1: lookup,
    3: lambda node, _: bytes(16) + attributes(node),  # GETATTR
    4: set_attributes,
    9: make_folder,
    10: lambda node, body: os.unlink(path(node, body)),
    12: rename,
    14: open_file,
    15: read,
    16: write,
    18: lambda _, body: os.close(struct.unpack_from("Q", body)[0]),  # RELEASE
    20: nothing,  # FSYNC
    25: nothing,  # FLUSH, which every close() waits for
    26: lambda *_: struct.pack("II4xI4xI40x", 7, 31, BIG_WRITES, WRITE_MAX),  # INIT
    27: lambda *_: bytes(16),  # OPENDIR
    28: read_folder,
    29: nothing,  # RELEASEDIR
    30: nothing,  # FSYNCDIR
    35: create,
}


def main():
    device = os.open("/dev/fuse", os.O_RDWR)
    options = f"fd={device},rootmode=40000,user_id=0,group_id=0".encode()
    if ctypes.CDLL(None).mount(b"chaos", os.fsencode(sys.argv[2]), b"fuse", 0, options):
        sys.exit("cannot mount")
    print(flush=True)
    while request := os.read(device, 2 * WRITE_MAX):
        opcode, unique, node = struct.unpack_from("4xIQQ", request)
        if opcode in (FORGET, INTERRUPT, BATCH_FORGET):
            continue
        try:
            error, reply = 0, HANDLERS.get(opcode, unknown)(node, request[40:]) or b""
        except OSError as failure:
            error, reply = failure.errno, b""
        os.write(device, struct.pack("IiQ", 16 + len(reply), -error, unique) + reply)


if __name__ == "__main__":
    main()
