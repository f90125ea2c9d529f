# SPDX-License-Identifier: MIT
"""Have the interpreter itself say where each of its threads is."""

import json
import os
import sys
import threading
import time


def write_when(condition, name="frames"):
    """Once `condition` holds, write {thread ID: [[function, file, line], ...]} to READY_DIR."""

    def write():
        while not condition():
            time.sleep(0.01)
        stacks = {}
        for thread in threading.enumerate():
            frame, frames = sys._current_frames()[thread.ident], []
            while frame:
                frames.append([frame.f_code.co_name, frame.f_code.co_filename, frame.f_lineno])
                frame = frame.f_back
            if thread is not threading.current_thread():
                stacks[thread.native_id] = frames
        draft = os.path.join(os.environ["TMPDIR"], name)
        with open(draft, "w") as file:
            json.dump(stacks, file)
        os.rename(draft, os.path.join(os.environ["READY_DIR"], name))

    threading.Thread(target=write).start()
