# SPDX-License-Identifier: MIT
"""Run the tools that build, install and check."""

import os
import subprocess

from harness import ROOT, hangdx

BUILD = ROOT / os.environ.get("BUILD", "build")
VERSION = hangdx("--version").stdout.split()[1]


def run(*command, stderr=subprocess.PIPE):
    """Give the output of a command, which has to succeed."""
    done = subprocess.run(list(map(str, command)), stdout=subprocess.PIPE, stderr=stderr, text=True)
    assert done.returncode == 0, (done.stdout[-3000:], (done.stderr or "")[-3000:])
    return done.stdout


def make(*arguments, folder=ROOT):
    return run("make", "-C", folder, f"-j{os.cpu_count()}", *arguments)
