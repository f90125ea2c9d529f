# SPDX-License-Identifier: MIT
"""examples/requeue-on-hang, against scripts that answer as squeue and scontrol do."""

import os
import subprocess

import pytest
from harness import ROOT

SURE = {"JOB": "81234", "UID": "1000", "EVENT": "hang", "STATUS": "hung"}
SURE |= {"CAUSE": "gpu_fault", "CONFIDENCE": "high", "HOSTS": "gpu017"}
SQUEUE = """echo "${4#--format=}" | sed 's/%[AFi]/81234/g; s/%U/1000/; s/%T/RUNNING/'"""
SCONTROL = """
[ "$2" = show ] && printf 'JobId=81234 Restarts=1\\n   ReqNodeList=(null) ExcNodeList=gpu002\\n' ||
    echo "$@" >> "$(dirname "$0")/changes"
"""


def changes_for(folder, facts):
    for name, body in (
        ("squeue", SQUEUE),
        ("scontrol", SCONTROL),
        ("changes", None),
    ):
        (folder / name).write_text(f"#!/bin/sh\n{body}\n" if body else "")
        (folder / name).chmod(0o755)
    env = {f"HANGDX_INCIDENT_{name}": value for name, value in facts.items()}
    env["PATH"] = f"{folder}:{os.environ['PATH']}"
    subprocess.run([ROOT / "examples" / "requeue-on-hang"], env=env, check=True)
    return (folder / "changes").read_text().splitlines()


def test_a_host_that_is_surely_at_fault_is_added_to_those_excluded(tmp_path):
    assert changes_for(tmp_path, SURE) == [
        "requeuehold 81234",
        "update JobId=81234 ExcNodeList=gpu002,gpu017",
        "release 81234",
    ]


@pytest.mark.parametrize(
    "doubt",
    [{"CONFIDENCE": "medium"}, {"HOSTS": "a,b"}, {"HOSTS": ""}, {"CAUSE": "collective_mismatch"}],
    ids=str,
)
def test_any_other_hang_is_requeued_and_excludes_no_host(tmp_path, doubt):
    assert changes_for(tmp_path, SURE | doubt) == ["requeue 81234"]


@pytest.mark.parametrize(
    "other",
    [{"STATUS": "stalled"}, {"EVENT": "recovered"}, {"UID": "1001"}, {"JOB": "1,2"}],
    ids=str,
)
def test_a_stall_an_end_or_another_users_job_changes_nothing(tmp_path, other):
    assert changes_for(tmp_path, SURE | other) == []
