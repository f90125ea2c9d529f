# SPDX-License-Identifier: MIT
"""Headless Chromium, and captures of any size."""

import contextlib
import os
import shutil
import subprocess
from pathlib import Path

from harness import COMMAND_LIMIT_S, HANGDX
from playwright.sync_api import expect, sync_playwright

expect.set_options(timeout=COMMAND_LIMIT_S * 1000)


@contextlib.contextmanager
def chromium():
    path = os.environ.get("CHROMIUM") or shutil.which("chromium")
    with sync_playwright() as driver, driver.chromium.launch(executable_path=path) as browser:
        yield browser


def enlarge(capture, ranks, culprit, folder, host_prefix="gpu"):
    path = Path(folder, f"{ranks}.hdx")
    command = [Path(HANGDX).with_name("enlarge"), capture, ranks, culprit, host_prefix, path]
    subprocess.run(list(map(str, command)), check=True)
    return path
