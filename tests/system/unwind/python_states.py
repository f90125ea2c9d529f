# SPDX-License-Identifier: MIT
"""A Python process in the state that the argument names."""

import ctypes
import os
import sys
import threading
import time


def ready():
    os.mkdir(os.path.join(os.environ["READY_DIR"], str(os.getpid())))


def start(function):
    threading.Thread(target=function, name=function.__name__).start()


def held_gil():
    def waiter():
        while True:
            time.sleep(0.001)

    def sleeper():
        time.sleep(1000)

    start(waiter)
    start(sleeper)
    ready()
    ctypes.PyDLL(None).pause()  # a PyDLL keeps the GIL


def spinning():
    def count():
        while True:
            abs(1)

    ready()
    sorted([0], key=lambda _: count())


def in_one_call():
    lock = ctypes.c_int()
    libc = ctypes.CDLL(None)
    libc.pthread_spin_init(ctypes.byref(lock), 0)
    libc.pthread_spin_lock(ctypes.byref(lock))
    ready()
    libc.pthread_spin_lock(ctypes.byref(lock))


def in_many_calls():
    """Each line is over in a microsecond, and is come to again only after all the others."""
    code = compile("sum(range(20))\n" * 5000, "lines", "exec")
    ready()
    while True:
        exec(code)


def in_one_deep_call(depth=300):
    return next(map(in_one_deep_call, [depth - 1])) if depth else in_one_call()


def mostly_in_one_call():
    """Every reading is likely to find it on the line of sum(), though it keeps leaving that."""
    numbers = range(100)
    ready()
    while True:
        sum(numbers)


def in_two_calls():
    def adding():
        sum(numbers)

    def comparing():
        max(numbers)

    numbers = range(2000)
    ready()
    while True:
        adding()
        comparing()


def in_rare_operator():
    """A build that is optimised by profile has `@=` in the cold part of its evaluator."""

    class Matrix:
        def __imatmul__(self, _):
            ready()
            time.sleep(1000)

    matrix = Matrix()
    matrix @= 1


def forked():
    def child():
        if os.fork() == 0:
            ready()
        time.sleep(1000)

    start(child)


def broken_chain(link):
    """Overwrite the `previous` pointer of a sleeping thread's second frame."""

    def outer():
        inner(sys._getframe())

    def inner(caller):
        minor = sys.version_info[1]
        frame = id(caller) if minor < 11 else ctypes.c_uint64.from_address(id(caller) + 24).value
        previous = ctypes.c_uint64.from_address(frame + {9: 24, 10: 24, 11: 48}.get(minor, 8))
        previous.value = {"circle": frame, "unmapped": 4096, "junk": id(sys.modules)}[link]
        ready()
        time.sleep(1000)

    start(outer)


globals()[sys.argv[1]](*sys.argv[2:])
