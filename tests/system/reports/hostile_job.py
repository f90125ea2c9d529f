# SPDX-License-Identifier: MIT
"""The corpus's mesh stall, with HOSTILE as the name of a function, its file and a thread."""

import os
import sys
import threading
from pathlib import Path

CASES = Path(__file__).resolve().parents[2] / "corpus" / "cases"
HOSTILE = os.environ["HOSTILE"]


def idle():
    threading.Event().wait()


def rename(code):
    renamed = code.co_name == "await_offload"
    return code.replace(co_name=HOSTILE, co_filename=f"{HOSTILE}.py") if renamed else code


sys.path.insert(0, str(CASES))
threading.Thread(target=idle, name=HOSTILE, daemon=True).start()
case = compile((CASES / "mesh_stall.py").read_text(), "mesh_stall.py", "exec")
parts = (rename(part) if hasattr(part, "co_name") else part for part in case.co_consts)
exec(case.replace(co_consts=tuple(parts)))
