# SPDX-License-Identifier: MIT
"""Threads that wait with an exception in each place that one can be. Each has its function's name.

With the argument `uncaught`, the main thread waits in an exit hook.
"""

import asyncio
import atexit
import concurrent.futures
import json
import os
import sys
import threading
import traceback
from pathlib import Path

TOKEN = "hf_" + "abcdefghijklmnopqrstuvwxyz"
arrived = threading.Semaphore(0)
tracebacks = {}


class ShardError(Exception):
    pass


def fail(*arguments):
    raise ShardError(*arguments)


def wait():
    if error := sys.exc_info()[1]:
        frames = traceback.extract_tb(error.__traceback__)[::-1]
        tracebacks[threading.current_thread().name] = [
            [frame.name, frame.filename, frame.lineno] for frame in frames
        ]
    arrived.release()
    threading.Event().wait()


def in_except():
    try:
        fail("shard", 7, 0.5)
    except ShardError:
        wait()


def in_finally():
    try:
        fail("naïve 分片")
    finally:
        wait()


class Waiter:
    def __enter__(self):
        pass

    def __exit__(self, *_):
        wait()


def in_with():
    with Waiter():
        fail()


def in_generator():
    def batches():
        try:
            fail("inside")
        except ShardError:
            yield
            wait()

    list(batches())


def around_generator():
    def batches():
        yield wait()

    try:
        fail("outside")
    except ShardError:
        list(batches())


def chained():
    try:
        try:
            try:
                {}["label"]
            except KeyError:
                int("x")
        except ValueError as error:
            raise ShardError("last") from error
    except ShardError:
        wait()


def missing_file():
    try:
        Path("/no/such/shard").read_bytes()
    except OSError:
        wait()


def several_lines():
    try:
        fail(f"one\ntwo\r{TOKEN}\t\033[1m{TOKEN}\033[0m\npassword:\tletmein")
    except ShardError:
        wait()


def after_except():
    try:
        fail("over")
    except ShardError as error:
        kept = error
    wait()
    return kept


def beside_generator():
    def batches():
        try:
            fail("suspended")
        except ShardError:
            yield

    suspended = batches()
    next(suspended)
    wait()


async def produce(message):
    fail(message)


async def consume(reads):
    task = asyncio.create_task(produce("dead"), name="producer")
    fine = asyncio.create_task(asyncio.sleep(0))
    cancelled = asyncio.create_task(asyncio.Event().wait())
    cancelled.cancel()
    await asyncio.wait([task, fine, cancelled])
    if reads:
        task.exception()
    arrived.release()
    await asyncio.Event().wait()


def unread_task():
    asyncio.run(consume(False))


def read_task():
    asyncio.run(consume(True))


def failed(message):
    with concurrent.futures.ThreadPoolExecutor(1) as pool:
        return pool.submit(fail, message)


def future_in_variable():
    future = failed("variable")
    wait()
    return future


def future_in_list():
    futures = [concurrent.futures.Future(), failed("list")]
    wait()
    return futures


def future_as_key():
    shards = {failed("key"): "shard"}
    wait()
    return shards


def future_as_value():
    futures = {"shard": failed("value")}
    wait()
    return futures


class Prefetcher:
    def future_in_attribute(self):
        self.pending = failed("attribute")
        wait()


def say_ready():
    Path(os.environ["TMPDIR"], "tracebacks").write_text(json.dumps(tracebacks))
    Path(os.environ["READY_DIR"], "ready").touch()
    threading.Event().wait()


if sys.argv[1:] == ["uncaught"]:
    atexit.register(say_ready)
    fail("the end")

cases = [in_except, in_finally, in_with, in_generator, around_generator, chained, missing_file]
cases += [several_lines, after_except, beside_generator, unread_task, read_task]
cases += [future_in_variable, future_in_list, future_as_key, future_as_value]
for case in [*cases, Prefetcher().future_in_attribute]:
    threading.Thread(target=case, name=case.__name__, daemon=True).start()
    arrived.acquire()
say_ready()
