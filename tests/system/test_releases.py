# SPDX-License-Identifier: MIT
"""What each release wrote can still be opened. The files in releases/ are never written again."""

import re
import shutil
from pathlib import Path

import pytest
from harness import hangdx, hangdx_json

RELEASES = sorted(Path(__file__).with_name("releases").iterdir())
SUMMARIES = [path for release in RELEASES for path in release.glob("summary.hdx")]
each_release = pytest.mark.parametrize("release", RELEASES, ids=lambda path: path.name)


@each_release
def test_a_capture_keeps_its_culprit_stacks_and_recorder(release):
    capture = release / "capture.hdx"  # of a PyTorch job whose rank 2 reads a pipe
    verdict = hangdx_json("show", capture, expect=4)["verdict"]
    assert (verdict["cause"], verdict["culprits"]) == ("blocked_io", [2])
    (process,) = hangdx_json("show", capture, "--rank=0", expect=None)["processes"]
    assert process["recorder"]["groups"]
    assert {"python", "native"} <= {frame["kind"] for frame in process["threads"][0]["frames"]}


@each_release
def test_a_history_keeps_its_incident(release, tmp_path):
    shutil.copy(release / "history.db", tmp_path)  # of examples/dead_mount.c
    (incident,) = hangdx_json("history", "--state-dir", tmp_path, "--incidents")["entries"]
    shown = hangdx_json("show", incident["id"], "--state-dir", tmp_path, expect=4)
    assert shown["verdict"]["culprits"] == [2]


@pytest.mark.parametrize("summary", SUMMARIES, ids=lambda path: path.parent.name)
def test_a_summary_keeps_its_suspect_recorder_and_counted_threads(summary):
    assert re.search("SUSPECT +rank 2 .*blocked_io", hangdx("show", summary, expect=4).stdout)
    process = hangdx_json("show", summary, "--rank=0", expect=None)["processes"][0]
    assert process["recorder"]["groups"] and len(process["background_threads"]) == 7
