# SPDX-License-Identifier: MIT
"""Who may ask the coordinator what, and how it copes. The ranks here only sleep."""

import json
import signal
import subprocess
from pathlib import Path

import pytest
from harness import COMMAND_LIMIT_S
from sandbox import UID, USER
from services import OTHER_UID, Cluster, end

AS_OTHER = ["setpriv", f"--reuid={OTHER_UID}", f"--regid={OTHER_UID}", "--clear-groups"]


def start_job(cluster, name, prefix):
    """Start one rank on each host, and give their PIDs."""
    pids = []
    for rank, host in enumerate(cluster.hosts):
        note = cluster.ready / f"{name}{rank}"
        note.touch()
        note.chmod(0o666)
        env = {"RANK": str(rank), "LOCAL_RANK": "0", "WORLD_SIZE": str(len(cluster.hosts))}
        env |= {"TORCHELASTIC_RUN_ID": name, "MASTER_ADDR": "gpu1", "MASTER_PORT": "29500"}
        script = f"echo $$ > {note}; exec sleep 600"
        host.start(*prefix, "sh", "-c", script, env=env, root=bool(prefix))
        pids.append(int(cluster.wait(note.read_text, "a rank")))
    return pids


@pytest.fixture(scope="module")
def shared_cluster():
    with Cluster(2) as cluster:
        cluster.own, cluster.other = (
            start_job(cluster, "own", []),
            start_job(cluster, "x", AS_OTHER),
        )
        cluster.keygen("user", "--user", USER)
        yield cluster


@pytest.fixture
def cluster(shared_cluster):
    shared_cluster.wait_for_agents()
    return shared_cluster


def job_ids(listing):
    return sorted(job["id"] for job in listing["jobs"])


def test_an_operator_sees_every_job(cluster):
    assert job_ids(cluster.ask_json("jobs")) == ["own", "x"]
    assert "sleep" in cluster.ask("dump", "--host=gpu2", "--pid", cluster.other[1]).stdout
    assert "several jobs fit" in cluster.ask("snapshot", expect=1).stderr


def test_a_user_sees_only_their_own_jobs(cluster):
    assert job_ids(cluster.ask_json("jobs", key="user")) == ["own"]
    assert "2 of 2 ranks" in cluster.ask("snapshot", "-d.1", key="user", expect=4).stdout
    refused = cluster.ask("snapshot", "--job=x", key="user", expect=1).stderr
    assert "there is no job x" in refused and "(own)" in refused


@pytest.mark.parametrize("command", ["dump", "dump -s", "snapshot -d.1"])
def test_a_user_cannot_read_another_users_process_by_its_id(cluster, command):
    flags = [*command.split(), "--host=gpu1", "--pid"]
    for pid in cluster.other[0], 1:
        run = cluster.ask(*flags, pid, key="user", expect=1)
        assert not run.stdout and "user" in run.stderr, run
    assert cluster.ask(*flags, cluster.own[0], key="user", expect=None).stdout


def test_a_user_cannot_read_another_users_process_through_a_rank_map(cluster):
    (cluster.home / "ranks").write_text(f"0 gpu1 {cluster.own[0]}\n1 gpu2 {cluster.other[1]}\n")
    flags = ["--rank-map=ranks", "-d.1", "-o", "mapped.hdx"]
    assert "1 of 2 ranks" in cluster.ask("snapshot", *flags, key="user", expect=4).stdout
    shown = cluster.login.hangdx("show", "mapped.hdx", "--rank=1", expect=None)
    assert "nanosleep" not in shown.stdout


def test_an_agents_key_cannot_ask(cluster):
    for command in "snapshot", "jobs", "nodes", "doctor":
        assert "agent's key cannot" in cluster.ask(command, key="agent", expect=1).stderr


@pytest.mark.parametrize("key", ["user", "operator"])
def test_only_an_agents_key_can_serve_a_host(cluster, key):
    complaint = "refuses this agent: only an agent's key"
    before = cluster.logged(complaint)
    agent = cluster.start_agent(cluster.login, key=key)
    cluster.wait_for_log(complaint, before + 1)
    assert cluster.answering() == ["gpu1", "gpu2"]
    assert end(agent, signal.SIGTERM) == 0


def test_a_key_that_is_taken_off_the_list_is_refused_and_counted(cluster):
    listed = cluster.state / "allowed-keys"
    without = listed.read_text()
    cluster.keygen("leaver", "--operator")
    before = cluster.ask_json("nodes", key="leaver")["refused"]["connections"]
    listed.write_text(without)
    assert "does not allow the key" in cluster.ask("nodes", key="leaver", expect=1).stderr
    assert cluster.ask_json("nodes")["refused"]["connections"] > before


def test_the_key_of_another_coordinator_is_refused(cluster):
    cluster.keygen("stranger", "--operator", state=cluster.folder / "elsewhere")
    assert "made for that coordinator" in cluster.ask("jobs", key="stranger", expect=1).stderr


def test_tcp_needs_keys_even_on_loopback(cluster):
    run = cluster.login.hangdx("jobs", "--coordinator=tcp://127.0.0.1:7400", expect=1)
    assert "needs a key" in run.stderr
    run = cluster.login.hangdx("coordinator", "--listen=tcp://127.0.0.1:7401", expect=2)
    assert "--state-dir" in run.stderr


def test_an_ipc_socket_goes_by_the_peers_user(cluster):
    command = [cluster.hangdx, "jobs", "--json", "--coordinator", cluster.ipc]

    def seen(*prefix, root):
        return job_ids(json.loads(cluster.login.run(*prefix, *command, root=root).stdout))

    assert seen(root=True) == ["own", "x"]
    assert seen(root=False) == ["own"]
    assert seen(*AS_OTHER, root=True) == ["x"]

    agent = cluster.login.start(cluster.hangdx, "agent", "--coordinator", cluster.ipc)
    cluster.wait_for_log("refuses this agent: on ipc://")
    end(agent)


@pytest.mark.parametrize(("flags", "jobs"), [([], ["own"]), (["--trust-user", UID], ["own", "x"])])
def test_a_root_agent_shows_a_users_coordinator_only_that_users_jobs(cluster, flags, jobs):
    address = f"ipc://{cluster.home}/socket"
    coordinator = cluster.login.start(cluster.hangdx, "coordinator", "--listen", address)
    command = [cluster.hangdx, "agent", "--coordinator", address, *flags]
    agent = cluster.hosts[0].start(*command, root=True)

    def listing():
        run = cluster.login.hangdx("jobs", "--json", "--coordinator", address, expect=None)
        return run.stdout and job_ids(json.loads(run.stdout))

    assert cluster.wait(listing, "the agent") == jobs
    end(agent)
    assert end(coordinator, signal.SIGTERM) == 0 and not (cluster.home / "socket").exists()


def test_a_live_coordinators_socket_is_not_taken_over(cluster):
    run = cluster.login.hangdx("coordinator", "--listen", cluster.ipc, root=True, expect=1)
    assert "in use" in run.stderr
    cluster.login.hangdx("nodes", "--coordinator", cluster.ipc)


def test_ptrace_needs_the_agents_consent(cluster):
    run = cluster.ask("dump", "--host=gpu1", "--pid", cluster.own[0], "--ptrace", expect=1)
    assert "--allow-ptrace" in run.stderr


def test_doctor_asks_every_host(cluster):
    nodes = cluster.ask_json("doctor", expect=None)["nodes"]
    assert [node["name"] for node in nodes] == ["gpu1", "gpu2"]
    assert all("Yama" in [check["name"] for check in node["checks"]] for node in nodes)
    assert "all hosts: " in cluster.ask("doctor", expect=None).stdout


def test_commands_that_ask_at_once_share_a_capture(cluster):
    name = next(job["name"] for job in cluster.ask_json("jobs")["jobs"] if job["id"] == "own")
    began = cluster.logged("began a capture")
    with cluster.ask_in_background("snapshot", "--job=own", "-d3", "-o", "first.hdx") as first:
        cluster.wait_for_log("began a capture", began + 2)
        cluster.ask("snapshot", "--job", name, "-d3", "-o", "second.hdx", expect=4)
        first.communicate(timeout=COMMAND_LIMIT_S)
    assert (cluster.home / "first.hdx").read_bytes() == (cluster.home / "second.hdx").read_bytes()
    assert cluster.logged("began a capture") == began + 2


def test_commands_that_differ_in_their_patience_share_none(cluster):
    began = cluster.logged("began a capture")
    with cluster.ask_in_background("snapshot", "--job=own", "-d2") as first:
        cluster.wait_for_log("began a capture", began + 2)
        cluster.ask("snapshot", "--job=own", "-d2", "--patience=1h", expect=4)
        first.communicate(timeout=COMMAND_LIMIT_S)
    assert cluster.logged("began a capture") == began + 4


def test_a_user_gets_no_share_of_an_operators_capture(cluster):
    began = cluster.logged("began a capture")
    with cluster.ask_in_background("snapshot", "--job=x", "-d2") as operators:
        cluster.wait_for_log("began a capture", began + 2)
        run = cluster.ask("snapshot", "--job=x", "-d2", key="user", expect=1)
        assert "there is no job x" in run.stderr and not run.stdout
        assert "2 of 2 ranks" in operators.communicate(timeout=COMMAND_LIMIT_S)[0]


def test_a_key_that_is_revoked_while_it_waits_gets_no_answer(cluster):
    listed = cluster.state / "allowed-keys"
    without = listed.read_text()
    cluster.keygen("waiter", "--operator")
    public = listed.read_text().removeprefix(without).split()[1]
    with cluster.ask_in_background("snapshot", "--job=own", "-d60", key="waiter") as command:
        cluster.wait_for_log(f"{public} asks for job 'own'")
        listed.write_text(without)
        said = command.communicate(timeout=COMMAND_LIMIT_S)[0]
    assert command.returncode == 1 and "no longer has the right" in said and "ranks" not in said


def test_a_second_agent_cannot_take_the_name_of_one_that_answers(cluster):
    second = cluster.start_agent(cluster.login, "--name=gpu1")
    cluster.wait_for_log("refuses this agent: another agent has the same name")
    assert job_ids(cluster.ask_json("jobs")) == ["own", "x"]
    end(second)


def test_a_wrong_clock_is_measured_and_allowed_for(cluster):
    library = cluster.folder / "shift_clock.so"
    source = Path(__file__).with_name("cluster") / "shift_clock.c"
    subprocess.run(["cc", "-shared", "-fPIC", source, "-o", library], check=True)
    end(cluster.agents["gpu2"])
    cluster.start_agent(cluster.hosts[1], env={"LD_PRELOAD": str(library), "SHIFT_S": "20"})

    def offsets():
        return [round(node["clock_offset_s"]) for node in cluster.ask_json("nodes")["nodes"]]

    cluster.wait(lambda: offsets() == [0, 20], "the offset")
    report = cluster.ask_json("snapshot", "--job=own", "-d.1", expect=4)
    assert report["capture"]["ranks_seen"] == 2 and report["capture"]["spread_s"] < 10, report


def test_a_command_outlives_a_restart_of_the_coordinator(cluster):
    began = cluster.logged("began a capture")
    with cluster.ask_in_background("snapshot", "--job=own", "-d2") as command:
        cluster.wait_for_log("began a capture", began + 1)
        end(cluster.coordinator)
        cluster.start_coordinator()
        report = command.communicate(timeout=COMMAND_LIMIT_S)[0]
    assert command.returncode == 4 and "2 of 2 ranks" in report, report


def test_an_id_that_two_users_share_means_each_ones_own_job():
    with Cluster(1) as cluster:
        (own,) = start_job(cluster, "same", [])
        (cluster.ready / "same0").unlink()
        start_job(cluster, "same", AS_OTHER)
        cluster.keygen("user", "--user", USER)
        cluster.wait_for_agents()
        assert job_ids(cluster.ask_json("jobs")) == ["same", "same"]
        assert "several jobs fit" in cluster.ask("snapshot", "--job=same", expect=1).stderr
        cluster.ask("snapshot", "--job=same", "-d.1", "-o", "same.hdx", key="user", expect=4)
        shown = cluster.login.hangdx("show", "same.hdx", "--rank=0", expect=None)
        assert f"pid {own}" in shown.stdout


def test_a_users_process_with_a_capability_is_not_the_users_to_read():
    as_user = ["setpriv", f"--reuid={UID}", f"--regid={UID}", "--clear-groups"]
    with Cluster(1) as cluster:
        (pid,) = start_job(cluster, "able", [*as_user, "--inh-caps=+kill", "--ambient-caps=+kill"])
        cluster.keygen("user", "--user", USER)
        cluster.wait_for_agents()
        flags = ["dump", "--host=gpu1", "--pid", pid]
        assert "nanosleep" in cluster.ask(*flags).stdout
        assert "nanosleep" not in cluster.ask(*flags, key="user", expect=1).stdout
        assert job_ids(cluster.ask_json("jobs", key="user")) == []


def test_a_host_that_is_shut_down_leaves_and_a_lost_one_can_be_forgotten():
    def names():
        return [node["name"] for node in cluster.ask_json("nodes")["nodes"]]

    with Cluster(3) as cluster:
        cluster.keygen("user", "--user", str(UID))
        cluster.wait_for_agents()
        assert end(cluster.agents["gpu1"], signal.SIGTERM) == 0
        assert names() == ["gpu2", "gpu3"]
        end(cluster.agents["gpu2"])
        cluster.wait(lambda: cluster.answering() == ["gpu3"], "the loss of gpu2")
        assert (
            "only an operator" in cluster.ask("nodes", "--forget=gpu2", key="user", expect=1).stderr
        )
        assert "still answers" in cluster.ask("nodes", "--forget=gpu3", expect=1).stderr
        assert names() == ["gpu2", "gpu3"]
        cluster.ask("nodes", "--forget=gpu2")
        assert names() == ["gpu3"]
        cluster.start_agent(cluster.hosts[0])
        cluster.wait(lambda: cluster.answering() == ["gpu1", "gpu3"], "gpu1 to be back")


def test_a_large_job_is_summarized_and_the_coordinator_writes_its_verdict(cluster):
    idle = "[Thread(target=Event().wait, name='idle').start() for _ in range(20)]"
    script = f"from threading import *; {idle}; open('ready', 'w'); Event().wait()"
    env = {"RANK": "7", "LOCAL_RANK": "0", "WORLD_SIZE": "1024", "TORCHELASTIC_RUN_ID": "large"}
    env |= {"MASTER_ADDR": "gpu1", "MASTER_PORT": "29500"}
    abroad = {"TZ": "JST-9"}
    rank = cluster.hosts[0].start("/usr/bin/python3", "-c", script, env=env)
    try:
        cluster.wait((cluster.home / "ready").exists, "the rank")
        snapshot = ["snapshot", "--job=large", "-d.2", "-o", "large.hdx"]
        printed = cluster.ask(*snapshot, env=abroad, expect=4).stdout
        show = ["show", "large.hdx"]
        shown = cluster.login.hangdx(*show, env=abroad, expect=4).stdout
        assert "1 of 1024 ranks" in shown and " JST " in shown
        assert printed.startswith(f"{shown}saved as large.hdx")
        (process,) = cluster.login.hangdx_json(*show, "--rank=7", expect=None)["processes"]
        assert len(process["threads"]) == 1
        assert sum(alike["count"] for alike in process["background_threads"]) == 20
        assert cluster.ask_json(*snapshot, expect=4)["saved_as"] == "large.hdx"
    finally:
        end(rank)
