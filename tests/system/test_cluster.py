# SPDX-License-Identifier: MIT
"""A real torchrun job on four hosts, each with its own network and its own agent, over CURVE."""

import re
from pathlib import Path

import pytest
from harness import COMMAND_LIMIT_S, IMPATIENT
from sandbox import CULPRIT, assert_stall_is_diagnosed, reported_pids
from services import Cluster, end

CULPRIT_HOST = f"gpu{CULPRIT + 1}"


@pytest.fixture(scope="module")
def hung_cluster():
    with Cluster(4) as cluster:
        for node, host in enumerate(cluster.hosts):
            command = cluster.torchrun(node, nodes=4)
            command[command.index("--nproc-per-node=2")] = "--nproc-per-node=1"
            host.start(*command)
        cluster.wait_ready(4)
        cluster.wait_for_agents()
        cluster.wait(
            lambda: cluster.ask("snapshot", IMPATIENT, expect=None).returncode == 3, "a long pause"
        )
        yield cluster


@pytest.fixture
def cluster(hung_cluster):
    hung_cluster.wait_for_agents()
    return hung_cluster


def test_the_culprit_and_its_host_are_named(cluster):
    run = cluster.ask("snapshot", IMPATIENT, "--job", "pretrain", expect=3)
    assert_stall_is_diagnosed(run, CULPRIT_HOST)
    assert re.search(r"on 4 hosts, at \d\d:\d\d:\d\d ", run.stdout), run.stdout

    saved = re.search(r"saved as (\S+\.hdx)", run.stdout)[1]
    assert re.fullmatch(r"hangdx-pretrain-\d{8}T\d{6}(-\d+)?\.hdx", saved)
    assert run.stdout.startswith(cluster.login.hangdx("show", saved, expect=3).stdout)


def test_a_capture_that_cannot_be_saved_here_is_saved_elsewhere(cluster):
    command = ["env", "--chdir=/proc", cluster.hangdx, "snapshot", IMPATIENT, *cluster.route()]
    run = cluster.login.run(*command, expect=3)
    assert_stall_is_diagnosed(run, CULPRIT_HOST)
    assert "cannot write hangdx-pretrain" in run.stderr
    assert Path(re.search(r"saved as (\S+\.hdx)", run.stdout)[1]).parent == cluster.home


def test_the_job_is_listed_once_with_all_its_ranks(cluster):
    (job,) = cluster.ask_json("jobs")["jobs"]
    assert (job["id"], job["ranks"], job["world_size"]) == ("pretrain", "0-3", 4)
    assert (job["first_host"], job["host_count"]) == ("gpu1", 4)


def test_a_process_on_another_host_is_dumped(cluster):
    pid = reported_pids(cluster.ready)[CULPRIT]
    assert "wait_for_data" in cluster.ask("dump", "--host", CULPRIT_HOST, "--pid", pid).stdout
    assert "--host" in cluster.ask("dump", "--pid", pid, expect=1).stderr


def test_a_rank_map_sends_each_host_its_part(cluster):
    pids = reported_pids(cluster.ready)
    lines = [f"{rank} GPU{rank + 1}.example {pid}\n" for rank, pid in enumerate(pids)]
    (cluster.home / "ranks").write_text("".join(lines))
    assert_stall_is_diagnosed(
        cluster.ask("snapshot", IMPATIENT, "--rank-map=ranks", expect=3), CULPRIT_HOST
    )


def test_a_culprit_that_is_cut_off_is_not_seen_and_nobody_else_is_blamed(cluster):
    cluster.ask("jobs")
    cluster.cut_off(cluster.hosts[CULPRIT])
    try:
        run = cluster.ask(
            "snapshot", IMPATIENT, "--job=pretrain", "-d1", "--timeout=3", expect=None
        )
    finally:
        cluster.reconnect(cluster.hosts[CULPRIT])
    assert "3 of 4 ranks" in run.stdout and "CULPRIT" not in run.stdout, run.stdout
    assert CULPRIT_HOST in run.stdout and re.search("not answer|stopped answering", run.stdout)


def test_the_culprit_is_named_despite_a_restart_a_partition_and_a_killed_agent(cluster):
    end(cluster.coordinator)
    cluster.start_coordinator()
    cluster.wait_for_agents()
    cluster.ask("jobs")
    cut, killed = cluster.hosts[1], cluster.hosts[3]
    cluster.cut_off(cut)

    # The host that is cut off keeps the request open, so the other agent dies in the middle of it.
    asked = cluster.logged("began a capture")
    with cluster.ask_in_background(
        "snapshot", IMPATIENT, "--job=pretrain", "--timeout=5"
    ) as command:
        cluster.wait_for_log("began a capture", asked + 3)
        end(cluster.agents[killed.name])
        report = command.communicate(timeout=COMMAND_LIMIT_S)[0]
    cluster.reconnect(cut)
    cluster.start_agent(killed)

    assert command.returncode == 3, report
    assert f"rank {CULPRIT} on {CULPRIT_HOST}" in report and "wait_for_data" in report, report
    assert cut.name in report and re.search("not answer|stopped answering", report), report
    assert "connection has closed" in report, report
    cluster.wait_for_agents()
    assert_stall_is_diagnosed(
        cluster.ask("snapshot", IMPATIENT, "--job=pretrain", expect=3), CULPRIT_HOST
    )
