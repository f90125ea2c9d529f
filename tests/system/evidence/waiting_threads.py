# SPDX-License-Identifier: MIT
"""One thread in each kind of wait. It writes what each should be seen to wait for."""

import ctypes
import fcntl
import json
import mmap
import os
import platform
import select
import signal
import socket
import struct
import threading
import time
from pathlib import Path

READY = Path(os.environ["READY_DIR"])
HOME = READY.parent.resolve()
libc = ctypes.CDLL(None, use_errno=True)
expected = {}
kept = []


def child(prepare=lambda: None, keep=()):
    """Fork a process that closes all it inherits but `keep`, prepares, and then waits."""
    done, say_done = os.pipe()
    pid = os.fork()
    if pid == 0:
        for fd in set(range(3, 256)) - {say_done, *keep}:
            libc.close(fd)
        kept.append(prepare())
        os.close(say_done)
        while True:
            signal.pause()
    os.close(say_done)
    os.read(done, 1)
    os.close(done)
    return pid


def waiter(name, call, *args, **wait):
    """Have `call` made on a thread of its own, once every child has been forked."""
    expected[name] = (threading.Thread(target=call, args=args, daemon=True), wait)


def open_file(name):
    return os.open(HOME / name, os.O_RDWR | os.O_CREAT)


def lock_range(fd, command, start):
    fcntl.fcntl(fd, command, struct.pack("hhqqi4x", fcntl.F_WRLCK, os.SEEK_SET, start, 1, 0))


def wait_for_file_locks():
    def lock(name, call, holder, *args):
        path = str(HOME / name)
        wait = {"kind": "file_lock", "verb": "locking", "object": path, "holder_pid": holder}
        waiter(name, call, open_file(name), *args, **wait)

    holder = child(lambda: fcntl.flock(open_file("flock"), fcntl.LOCK_EX))
    lock("flock", fcntl.flock, holder, fcntl.LOCK_EX)
    for name, command in (("posix_lock", fcntl.F_SETLKW), ("ofd_lock", fcntl.F_OFD_SETLKW)):
        child(lambda name=name, command=command: lock_range(open_file(name), command, 0))
        holder = child(lambda name=name, command=command: lock_range(open_file(name), command, 5))
        lock(name, lock_range, holder, command, 5)

    inherited = open_file("flock_of_exited_taker")
    heir = child(keep=[inherited])
    taker = child(lambda: fcntl.flock(inherited, fcntl.LOCK_EX), keep=[inherited])
    os.kill(taker, signal.SIGKILL)
    os.waitpid(taker, 0)
    os.close(inherited)
    lock("flock_of_exited_taker", fcntl.flock, heir, fcntl.LOCK_EX)


def make_mutex(**settings):
    memory, attributes = mmap.mmap(-1, 64), ctypes.create_string_buffer(16)
    mutex = ctypes.byref(ctypes.c_char.from_buffer(memory))
    libc.pthread_mutexattr_init(attributes)
    for setting, value in settings.items():
        assert getattr(libc, f"pthread_mutexattr_set{setting}")(attributes, value) == 0
    assert libc.pthread_mutex_init(mutex, attributes) == 0
    return mutex


def wait_for_mutexes():
    own = {"kind": "mutex", "holder_pid": os.getpid(), "holder_tid": os.getpid()}
    for name, settings in {
        "mutex": {},
        "recursive_mutex": {"type": 1},
        "robust_mutex": {"robust": 1},
        "priority_mutex": {"protocol": 1},
    }.items():
        mutex = make_mutex(**settings)
        libc.pthread_mutex_lock(mutex)
        waiter(name, libc.pthread_mutex_lock, mutex, **own)

    shared = make_mutex(pshared=1)
    holder = child(lambda: libc.pthread_mutex_lock(shared))
    wait = {"kind": "mutex", "holder_pid": holder, "holder_tid": holder}
    waiter("shared_mutex", libc.pthread_mutex_lock, shared, **wait)

    lock = threading.Lock()
    lock.acquire()
    waiter("python_lock", lock.acquire, kind="futex")
    waiter("timed_python_lock", lock.acquire, True, 9999, kind="futex", timed=1)


def wait_for_children():
    pid = child()
    waiter("waitpid", os.waitpid, pid, 0, kind="child", holder_pid=pid)
    waiter("waitid", os.waitid, os.P_PID, pid, os.WEXITED, kind="child", holder_pid=pid)
    waiter("any_of_many_children", os.wait, kind="child")
    waiter("pidfd", poll, [os.pidfd_open(pid)], kind="child", holder_pid=pid)


def poll(fds, timeout_ms=None):
    polled = select.poll()
    for fd in fds:
        polled.register(fd, select.POLLIN)
    polled.poll(timeout_ms)


def pipe_to_children(own_end, count=1):
    ends = list(os.pipe())
    own = ends.pop(own_end)
    pids = [child(keep=ends) for _ in range(count)]
    os.close(ends[0])
    wait = {"kind": "pipe", "verb": ("reading", "writing")[own_end]}
    wait |= {"object": f"pipe:[{os.fstat(own).st_ino}]", "holder_pid": pids[0] if count == 1 else 0}
    return own, wait


def wait_for_pipes():
    fd, wait = pipe_to_children(0)
    waiter("pipe_read", os.read, fd, 1, **wait)
    waiter("pipe_poll", poll, [fd], 9999999, timed=1, **wait)
    waiter("pipe_select", select.select, [fd], [], [], **wait)
    other, wait = pipe_to_children(0, 2)
    waiter("pipe_with_two_writers", os.read, other, 1, **wait)
    waiter("poll_of_two", poll, [fd, other], kind="poll")
    fd, wait = pipe_to_children(1)
    waiter("pipe_write", os.write, fd, bytes(1 << 22), **wait)

    os.chdir(HOME)
    os.mkfifo("unopened\x1b")
    path = f"{HOME}/unopened\\x1b"
    waiter("open", os.open, "unopened\x1b", os.O_RDONLY, kind="file", verb="opening", object=path)
    os.mkfifo("fifo")
    wait = {"kind": "pipe", "verb": "reading", "object": f"{HOME}/fifo"}
    writer = child(lambda: open_file("fifo"))
    waiter("fifo", os.read, os.open("fifo", os.O_RDONLY), 1, holder_pid=writer, **wait)
    _, terminal = os.openpty()
    wait = {"kind": "file", "verb": "reading", "object": os.ttyname(terminal)}
    waiter("terminal", os.read, terminal, 1, **wait)


def wait_for_sockets():
    server = socket.create_server(("127.0.0.1", 0))
    address = "{}:{}".format(*server.getsockname())
    client = socket.create_connection(server.getsockname())
    kept.append(server.accept())
    waiter("tcp", client.recv, 1, kind="socket", verb="reading", object=address)
    waiter("accept", server.accept, kind="socket", verb="accepting on", object=address)

    server = socket.create_server("listener", family=socket.AF_UNIX)
    client = socket.socket(socket.AF_UNIX)
    client.connect("listener")
    with server.accept()[0] as served:
        pid = child(keep=[served.fileno()])
    waiter("unix", client.recv, 1, kind="socket", verb="reading", object="listener", holder_pid=pid)


def wait_for_page():
    """Touch a page that userfaultfd is asked to supply, where that call is allowed."""
    user_mode_only, api, register, missing = 1, 0xC018AA3F, 0xC020AA00, 1
    fd = libc.syscall({"x86_64": 323, "aarch64": 282}[platform.machine()], user_mode_only)
    if fd < 0:
        return
    page = mmap.mmap(-1, mmap.PAGESIZE, flags=mmap.MAP_PRIVATE)
    address = ctypes.addressof(ctypes.c_char.from_buffer(page))
    kept.append(page)
    fcntl.ioctl(fd, api, struct.pack("3Q", 0xAA, 0, 0))
    fcntl.ioctl(fd, register, struct.pack("4Q", address, mmap.PAGESIZE, missing, 0))
    waiter("page_fault", libc.strlen, ctypes.c_void_p(address), kind="page_fault")


def wait_for_threads():
    joined = threading.Thread(target=signal.pause, daemon=True)
    joined.start()
    wait = {"kind": "thread", "holder_pid": os.getpid(), "holder_tid": joined.native_id}
    waiter("python_join", joined.join, **wait)
    waiter("timed_python_join", joined.join, 9999, timed=1, **wait)
    # Python detaches its threads, so one that can be joined has to be made in C.
    handle = ctypes.c_ulong()
    before = set(os.listdir("/proc/self/task"))
    libc.pthread_create(ctypes.byref(handle), None, libc.pause, None)
    (tid,) = set(os.listdir("/proc/self/task")) - before
    waiter("pthread_join", libc.pthread_join, handle, None, **wait | {"holder_tid": int(tid)})


wait_for_file_locks()
wait_for_mutexes()
wait_for_children()
wait_for_pipes()
wait_for_sockets()
wait_for_page()
wait_for_threads()
waiter("sleep", time.sleep, 9999, kind="sleep", timed=1)
waiter("relative_sleep", libc.sleep, 9999, kind="sleep", timed=1)
waiter("empty_select", select.select, [], [], [], 9999, kind="sleep", timed=1)
waiter("pause", libc.pause, kind="sleep")
waiter("epoll", select.epoll().poll, kind="poll")

for thread, _ in expected.values():
    thread.start()
waits = {name: {"tid": thread.native_id, "wait": wait} for name, (thread, wait) in expected.items()}
(HOME / "expected.json").write_text(json.dumps(waits))
(READY / "ready").touch()
while True:
    signal.pause()
