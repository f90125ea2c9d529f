# SPDX-License-Identifier: MIT
"""Hang in the clean-up of a cancelled coroutine, which throw() reaches through another."""

import asyncio
import os
import time


async def leaf():
    try:
        await asyncio.sleep(600)
    finally:
        os.mkdir(os.path.join(os.environ["READY_DIR"], "ready"))
        time.sleep(600)


async def middle():
    await leaf()


async def train():
    await asyncio.wait_for(middle(), 0.2)


asyncio.run(train())
