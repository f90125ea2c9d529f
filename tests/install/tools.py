# SPDX-License-Identifier: MIT
"""Run the tools that build, install and check."""

import os
import re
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


def assert_diagnoses(job, *command):
    """The job is examples/dead_mount.c, and has hung."""
    command = [*map(str, command), "snapshot", "--pid", str(job.pid)]
    done = subprocess.run(command, cwd=job.folder, capture_output=True, text=True)
    assert done.returncode == 4, done.stdout + done.stderr
    assert re.search(r"CULPRIT +rank 2 .*read_shard +dead_mount\.c", done.stdout, re.S), done.stdout
