# SPDX-License-Identifier: MIT
"""examples/deploy/, checked by real validators; and the capabilities that it gives the agent."""

import contextlib
import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest
from harness import HANGDX, ROOT, hangdx
from sandbox import UID
from services import Cluster, end, pid_inside
from tools import run

DEPLOY = ROOT / "examples" / "deploy"
UNITS = sorted(DEPLOY.glob("systemd/*.service"))
CHART = ROOT / "charts/hangdx"
VALIDATORS = Path(run(ROOT / "scripts/python-env", "--path", "deploy")).parent
EXPOSURE_MAX = {"agent": 50, "coordinator": 20, "web": 20}  # of 100; a plain service has 96

AGENT_UNIT = (DEPLOY / "systemd/hangdx-agent.service").read_text()
OF_UNIT = set(re.findall(r"CAP_(\w+)", AGENT_UNIT))
VALUES = (CHART / "values.yaml").read_text()
OF_POD = set(re.findall(r"\w+", re.search(r"capabilities:\s+\[(.*?)]", VALUES)[1]))


@pytest.mark.parametrize("unit", UNITS, ids=lambda unit: unit.stem)
def test_systemd_accepts_the_unit_and_finds_it_hardened(unit, tmp_path):
    copy = tmp_path / unit.name
    copy.write_text(unit.read_text().replace("ExecStart=hangdx", f"ExecStart={HANGDX}"))
    command = ["systemd-analyze", "verify", "--man=no", copy]
    assert run(*command, stderr=subprocess.STDOUT) == ""
    threshold = EXPOSURE_MAX[unit.stem.removeprefix("hangdx-")]
    run("systemd-analyze", "security", "--offline=true", f"--threshold={threshold}", copy)


@pytest.mark.parametrize("unit", UNITS, ids=lambda unit: unit.stem)
def test_the_unit_uses_flags_that_exist(unit):
    words = re.search(r"ExecStart=hangdx (.*)", unit.read_text().replace("\\\n", ""))[1].split()
    hangdx(*words, "--help")


def test_hadolint_accepts_the_containerfile():
    run(VALIDATORS / "hadolint", DEPLOY / "Containerfile")


def test_shellcheck_accepts_the_scripts():
    run(
        "shellcheck",
        *DEPLOY.glob("slurm/*"),
        CHART / "files/make-keys",
        *ROOT.glob("packaging/*-*"),
        *ROOT.glob("tests/install/*-root"),
    )


def test_the_documented_capabilities_are_those_given():
    documented = re.findall(r"CAP_(\w+)", (DEPLOY / "README.md").read_text().split("\n### ")[1])
    assert set(documented) == OF_UNIT
    assert OF_UNIT - {"SYSLOG"} | {"SYS_ADMIN"} == OF_POD  # pods have their own network namespace


@pytest.fixture(scope="module")
def cluster():
    """One host, where a user's process waits for a pipe, in a C library that has been deleted."""
    with Cluster(1) as cluster:
        (host,) = cluster.hosts
        libc = re.search(r"/\S+/libc\.so\.6", Path("/proc/self/maps").read_text())[0]
        copy = Path(shutil.copy(libc, cluster.home))
        host.run("mkfifo", "shard")
        child = host.start("sh", "-c", f"LD_PRELOAD={copy} exec cat <>shard")

        def is_reading():
            with contextlib.suppress(ValueError):
                return "pipe" in Path(f"/proc/{pid_inside(child)}/wchan").read_text()

        cluster.wait(is_reading, "the reader")
        copy.unlink()
        status = Path(f"/proc/{pid_inside(child)}/status").read_text()
        cluster.reader = re.search(r"NSpid:.*\t(\d+)\n", status)[1]
        yield cluster


def shortcomings(cluster, capabilities):
    """Restart the agent with only these capabilities, and name what it then cannot do."""
    (host,) = cluster.hosts
    end(cluster.agents[host.name])
    cluster.wait(lambda: not cluster.answering(), "the agent to go")
    bounds = ",".join(["-all", *(f"+{name.lower()}" for name in capabilities)])
    confined = ["setpriv", "--no-new-privs", f"--bounding-set={bounds}"]
    os.chown(cluster.keys / "agent", 0, 0)
    agent = [cluster.hangdx, "agent", *cluster.route("agent")]
    cluster.agents[host.name] = host.start(*confined, *agent, root=True)
    cluster.wait_for_agents()

    dump = cluster.ask("dump", "--host=gpu1", "--pid", cluster.reader, "--json", expect=None)
    threads = json.loads(dump.stdout)["processes"][0]["threads"] if dump.returncode == 0 else []
    thread = threads[0] if threads else {}
    parser = "grep -l hangdx-symbols /proc/[0-9]*/status | xargs grep -h ^[UG]id:"
    parser_ids = host.run("sh", "-c", parser, root=True, expect=None).stdout
    kill = host.run(*confined, "sh", "-c", f"kill -0 {cluster.reader}", root=True, expect=None)
    abilities = {
        "BPF": thread.get("backend") == "bpf",
        "stack": thread.get("complete"),
        "wait": "shard" in json.dumps(thread.get("wait")),
        "parse as the user": set(re.findall(r"\d+", parser_ids)) == {str(UID)},
        "end the parser": kill.returncode == 0,
    }
    return {name for name, works in abilities.items() if not works}


@pytest.mark.parametrize("capabilities", [OF_UNIT, OF_POD], ids=["systemd", "kubernetes"])
def test_the_agent_works_with_exactly_the_listed_capabilities(cluster, capabilities):
    assert shortcomings(cluster, capabilities) == set()


@pytest.mark.parametrize(
    "missing, loss",
    [
        ("BPF", "BPF"),
        ("PERFMON", "BPF"),
        ("SYS_PTRACE", "stack"),
        ("DAC_READ_SEARCH", "wait"),
        ("CHECKPOINT_RESTORE", "stack"),
        ("SETUID", "parse as the user"),
        ("SETGID", "parse as the user"),
        ("KILL", "end the parser"),
    ],
)
def test_the_agent_needs_each_capability(cluster, missing, loss):
    assert loss in shortcomings(cluster, OF_UNIT - {missing})
