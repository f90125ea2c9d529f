# SPDX-License-Identifier: MIT
"""A container's runtime: it starts a command in a cgroup, and keeps its output in a log.

Usage: runtime.py cri|docker LOG CGROUP COMMAND...

The formats are those of Kubernetes's CRI logging proposal and of Docker's json-file driver. Both
split a long line, which happens here at a much smaller size.
"""

import json
import os
import subprocess
import sys
from pathlib import Path

PART_BYTES_MAX = 16
TIME = "2026-10-06T00:17:09.669794202Z"


def entry(part):
    if kind == "docker":
        text = json.dumps({"log": part, "stream": "stdout", "time": TIME}, separators=(",", ":"))
        return text.replace("<", "\\u003c") + "\n"
    return f"{TIME} stdout " + (f"F {part}" if part.endswith("\n") else f"P {part}\n")


def enter():
    Path(cgroup, "cgroup.procs").write_text(str(os.getpid()))


kind, log, cgroup, *command = sys.argv[1:]
child = subprocess.Popen(
    command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, preexec_fn=enter
)
print("the runtime's own message", flush=True)
with open(log, "w") as file:
    while part := child.stdout.readline(PART_BYTES_MAX):
        print(entry(part), end="", file=file, flush=True)
child.wait()
