# SPDX-License-Identifier: MIT
"""Threads that wait in every kind of Python frame. Each is named after its kind."""

import asyncio
import sys
import threading

import traceback_file

step = 41
rate = 0.125
secret = "not a number"
gate = threading.Lock()
arrived = []


def park():
    return arrived.append(step) or gate.acquire()


def generator():
    def produce():
        yield [park() for _ in range(1)]

    next(produce())


def coroutine():
    async def inner():
        park()

    async def outer():
        await inner()

    asyncio.run(outer())


def constructor():
    class Thing:
        def __init__(self, last):
            if last:
                park()

    # Often enough for 3.13 to specialise the call, which adds a frame that tracebacks hide.
    for turn in range(200):
        Thing(turn == 199)


def class_body():
    class Thing:
        park()


def names():
    source = "def é():\n 等待()\ndef 等待():\n 𠀀()\ndef 𠀀():\n park()\né()"
    exec(compile(source, "/données/模型-🔥.py", "exec"), {"park": park})


def far_lines():
    source = "x = 0\n" + "x = max(x,\n 1)\n" * 300 + "\n" * 5000 + "max(1,\n park(\n),\n 3)"
    exec(compile(source, "<far>", "exec"), {"park": park})


def numbers(peer=3, large=2**62, huge=2**70, negative=-5, zero=0, text="text"):
    shared = 7.5

    def inner():
        return park() and shared and rate and secret

    inner()


def alternating(depth=300):
    return next(map(alternating, [depth - 1])) if depth else park()


def deep(depth=5000 if sys.version_info >= (3, 11) else 1100):  # before, each has native frames
    return deep(depth - 1) if depth else park()


class Subclass(threading.Thread):
    def run(self):
        vars(self)  # makes it keep its attributes in a real dict
        self.name = "sübclass ✓"
        park()


sys.setrecursionlimit(10000)
threading.stack_size(16 << 20)
gate.acquire()
kinds = [
    generator,
    coroutine,
    constructor,
    class_body,
    names,
    far_lines,
    numbers,
    alternating,
    deep,
]
for kind in kinds:
    threading.Thread(target=kind, name=kind.__name__).start()
Subclass().start()
traceback_file.write_when(lambda: len(arrived) == len(kinds) + 2)
park()
