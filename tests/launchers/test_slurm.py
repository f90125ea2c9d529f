# SPDX-License-Identifier: MIT
"""`--via slurm` under a real Slurm, whose daemons run as root and whose GPUs are /dev/null."""

import json
import os
import shutil
import stat
from pathlib import Path

import pytest
from harness import HANGDX, IMPATIENT, ROOT
from sandbox import UID, USER, Sandbox, assert_stall_is_diagnosed, rank_pids, reported_pids

NODES = 34  # more than the steps that hangdx starts, so that some steps carry several nodes
CONFIGURATION = """
ClusterName=test
SlurmctldHost=login
SlurmUser=root
AuthType=auth/munge
AuthInfo=socket={folder}/munge.socket
StateSaveLocation={folder}/state
SlurmdSpoolDir={folder}/spool-%n
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/%n.pid
SlurmdParameters=config_overrides
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
SelectType=select/cons_tres
SelectTypeParameters=CR_Core_Memory
DefMemPerCPU=100
GresTypes=gpu
SchedulerParameters=batch_sched_delay=0,sched_interval=1,bf_interval=1
ReturnToService=2
MessageTimeout=30
MailProg=/bin/true
{nodes}
PartitionName=all Nodes=ALL Default=YES State=UP
"""
HETEROGENEOUS = "--nodelist=gpu1 --ntasks=1 --gpus=3 : --nodelist=gpu[2-3] -N2 --ntasks=2 --gpus=4"


def gpus_of(node):
    return 4 if node % 3 == 1 else 2


@pytest.fixture(scope="module")
def cluster():
    with Sandbox() as sandbox:
        folder, login = sandbox.folder, sandbox.login
        # Slurm's names for the nodes differ from their host names, as on many clusters.
        nodes = [
            f"NodeName=gpu{n} NodeHostname=host{n} Port={17000 + n} CPUs=4 RealMemory=4000 "
            f"Gres=gpu:a100:{gpus_of(n)}"
            for n in range(1, NODES + 1)
        ]
        settings = CONFIGURATION.format(folder=folder, nodes="\n".join(nodes))
        (folder / "slurm.conf").write_text(settings)
        for index in range(4):
            os.mknod(folder / f"nvidia{index}", stat.S_IFCHR | 0o666, os.stat("/dev/null").st_rdev)
        (folder / "gres.conf").write_text(
            "".join(
                f"NodeName=gpu{n} Name=gpu Type=a100 File={folder}/nvidia[0-{gpus_of(n) - 1}]\n"
                for n in range(1, NODES + 1)
            )
        )
        sandbox.env["SLURM_CONF"] = str(folder / "slurm.conf")
        (folder / "munge.key").touch(0o600)
        (folder / "munge.key").write_bytes(os.urandom(128))
        files = [f"--{kind}-file={folder}/munge.{kind}" for kind in ("key", "pid", "seed")]
        login.start("munged", "-F", "-f", f"--socket={folder}/munge.socket", *files, root=True)
        sandbox.wait((folder / "munge.socket").exists, "munged")
        sandbox.nodes = [sandbox.add_host(f"host{n}") for n in range(1, NODES + 1)]
        login.start("slurmctld", "-D", root=True)
        for node in sandbox.nodes:
            node.start("slurmd", "-D", root=True)

        def is_idle():
            states = login.run("sinfo", "--noheader", "--format=%t %D", expect=None).stdout
            return states.split() == ["idle", str(NODES)]

        sandbox.wait(is_idle, "the nodes")
        yield sandbox


@pytest.fixture
def submit(cluster):
    """Submit a batch job, wait for its ranks, and give its ID."""

    def sbatch(flags, script, ranks):
        path = cluster.home / "job.sh"
        path.write_text(f"#!/bin/sh\n{script}\n")
        job = cluster.login.run("sbatch", "--parsable", *flags.split(), path).stdout.strip()
        cluster.wait_ready(ranks)
        return job

    yield sbatch
    cluster.login.run("scancel", f"--user={USER}")
    cluster.wait(lambda: not cluster.login.run("squeue", "--noheader").stdout, "the jobs to end")
    for file in cluster.ready.iterdir():
        file.unlink()


def idle(cluster, variable):
    return f"srun {cluster.python} -S {cluster.programs}/idle.py {variable}"


def squeue(cluster, columns, *flags):
    run = cluster.login.run("squeue", "--noheader", "--array", f"--format={columns}", *flags)
    return sorted(run.stdout.splitlines())


def start_watch(cluster, flags, awaited):
    """Start `hangdx watch`, and give it and its log once that holds `awaited`."""
    log = cluster.home / "watch.log"
    log.unlink(missing_ok=True)
    watch = cluster.login.start("sh", "-c", f"exec hangdx watch {flags} >{log} 2>&1")
    wait_for_text(cluster, log, awaited)
    return watch, log


def wait_for_text(cluster, file, text):
    try:
        cluster.wait(lambda: file.exists() and text in file.read_text(), repr(text))
    except AssertionError as error:
        raise AssertionError(f"{error}\n{file.read_text()}") from None


def snapshot(host, *flags, **options):
    """The job in the report of a short snapshot."""
    flags = [IMPATIENT, "--duration=200ms", "--timeout=30s", *flags]
    run = host.hangdx("snapshot", *flags, "--json", expect=None, **options)
    assert run.returncode != 1, run.stderr
    return json.loads(run.stdout)["job"]


@pytest.fixture
def agents(cluster):
    """A --remote-path flag, and a function that gives the variables of the agent on each node."""
    folder = cluster.user_folder("agents")
    script = folder / "hangdx"
    facts = 'AGENT_UID=$(id -u) AGENT_GROUPS="$(id -G)"'
    script.write_text(
        f'#!/bin/sh\n{facts} env > {folder}/$SLURMD_NODENAME.env\nexec {cluster.hangdx} "$@"\n'
    )
    script.chmod(0o755)

    def variables():
        return {
            file.stem: dict(line.partition("=")[::2] for line in file.read_text().splitlines())
            for file in folder.glob("*.env")
        }

    yield f"--remote-path={script}", variables
    shutil.rmtree(folder)


def gpu_counts(variables):
    """SLURM_STEP_GPUS lists the devices that a step's cgroup would let it open."""
    return {node: len(each["SLURM_STEP_GPUS"].split(",")) for node, each in variables.items()}


def requeue_on_hang(cluster, job, **facts):
    facts = {"JOB": job, "UID": UID, "EVENT": "hang", "STATUS": "hung", "HOSTS": "gpu1"} | facts
    facts |= {"CAUSE": "gpu_fault", "CONFIDENCE": "high"}
    env = {f"HANGDX_INCIDENT_{name}": str(value) for name, value in facts.items()}
    script = shutil.copy(ROOT / "examples/requeue-on-hang", cluster.folder)
    return cluster.login.run(script, env=env | {"SQUEUE_PARTITION": "other"}).stdout


def restarts(cluster):
    run = cluster.login.run("squeue", "--noheader", "--array", "--Format=JobArrayID,RestartCnt")
    return {job: int(count) for job, count in map(str.split, run.stdout.splitlines())}


def test_torchrun_under_srun_is_diagnosed_from_the_login_node(cluster, submit):
    torchrun = " ".join(cluster.torchrun("$SLURM_PROCID", master="host1"))
    job = submit("--nodelist=gpu[1-2] --nodes=2 --exclusive", f"srun sh -c '{torchrun}'", 4)
    login = cluster.login

    login.hangdx("snapshot", IMPATIENT, "--job", job, expect=1)  # the login node has none of it
    assert_stall_is_diagnosed(
        login.hangdx("snapshot", IMPATIENT, "--via=slurm", "--job", job, expect=3), "gpu2"
    )
    # With no ID, and from a shell that has another allocation's variables.
    other = {"SLURM_JOB_ID": "999", "SLURM_NTASKS": "64", "SLURM_LABELIO": "1"}
    report = login.hangdx_json("snapshot", IMPATIENT, "--via=slurm", env=other, expect=3)
    assert (report["job"]["id"], report["job"]["world_size"]) == (job, 4)
    assert report["verdict"]["culprits"] == [2]

    def steps():
        return login.run("squeue", "--steps", "--noheader", "--format=%j").stdout.split()

    cluster.wait(lambda: sorted(steps()) == ["batch", "sh"], "only the job's own steps to be left")


def test_one_line_of_a_batch_script_watches_every_node(cluster, submit):
    shutil.copy(Path(HANGDX).with_name("libhangdx.so"), cluster.folder / "bin")
    torchrun = " ".join(cluster.torchrun("$SLURM_PROCID", master="host1"))
    line = f"HANGDX_PATIENCE=1s hangdx run --watch -- srun sh -c '{torchrun}'"
    job = submit("--nodelist=gpu[1-2] --nodes=2 --exclusive", line, 4)
    output = cluster.home / f"slurm-{job}.out"
    cluster.wait(lambda: "NEXT" in output.read_text(), "the report")
    assert "4 of 4 ranks" in output.read_text() and "rank 2 on gpu2" in output.read_text()


def test_a_watch_from_the_login_node_ends_well_with_a_cancelled_job(cluster, submit):
    job = submit("--nodelist=gpu[1-2] --nodes=2", idle(cluster, "SLURM_PROCID"), 2)
    watch, log = start_watch(cluster, f"--via=slurm --job={job}", "watching job")
    cluster.login.run("scancel", job)
    assert watch.wait(60) == 0, log.read_text()


@pytest.mark.parametrize("array, task", [([], ""), (["--array=7"], "_7")], ids=["job", "array"])
def test_the_example_batch_script_reports_the_hang_and_keeps_its_history(
    cluster, submit, array, task
):
    script = shutil.copy(ROOT / "examples/deploy/slurm/watched-job.sbatch", cluster.folder)
    torchrun = " ".join(cluster.torchrun("$SLURM_PROCID", master="host1"))
    flags = ["--parsable", "--nodelist=gpu[1-2]", "--exclusive", "--gpus=6", *array]
    command = ["sbatch", *flags, script, "sh", "-c", torchrun]
    job = cluster.login.run(*command, env={"HANGDX_PATIENCE": "1s"}).stdout.strip() + task
    cluster.wait_ready(4)
    output = cluster.home / f"slurm-{job}.out"
    cluster.wait(lambda: "rank 2 on gpu2" in output.read_text(), "the report")
    cluster.login.run("scancel", job)
    cluster.wait((cluster.home / f"hangdx-{job}").exists, "the history")
    listed = cluster.login.hangdx("history", "--incidents", f"--state-dir=hangdx-{job}").stdout
    assert "INCIDENT" in listed and "rank 2 on gpu2" in listed, listed


def test_every_node_of_a_wide_job_answers(cluster, submit, agents):
    gpus = {f"gpu{n}": gpus_of(n) for n in range(1, NODES + 1)}
    asked = f"--nodes={NODES} --gpus={sum(gpus.values())}"
    job = submit(asked, idle(cluster, "SLURM_PROCID"), NODES)
    remote_path, variables = agents
    flags = [remote_path, "--via=slurm", f"--job={job}.0", "--duration=1s", "--timeout=30s"]
    run = cluster.login.hangdx("snapshot", IMPATIENT, *flags, expect=None)
    assert f"{NODES} of {NODES} ranks seen on {NODES} hosts" in run.stdout, (run.stdout, run.stderr)
    assert gpu_counts(variables()) == gpus


@pytest.mark.parametrize(
    "asked, first, second",
    [
        ("--gpus=6", 4, 2),
        ("--gpus=a100:6 --mem-per-gpu=500", 4, 2),
        ("--gpus=6 --cpus-per-gpu=1", 4, 2),
        ("--gpus-per-node=2 --mem-per-gpu=500", 2, 2),
        ("--gpus-per-task=1 --ntasks-per-node=2", 2, 2),
        ("--ntasks-per-gpu=1 --gpus=4", 2, 2),
        ("--gres=gpu:a100:2 --cpus-per-gpu=2", 2, 2),
    ],
)
def test_each_agent_gets_the_jobs_gpus_on_its_node(cluster, submit, agents, asked, first, second):
    script = f"export -p > job.env\n{idle(cluster, 'SLURM_PROCID')}"
    job = submit(f"--nodelist=gpu[1-2] --nodes=2 {asked}", script, 2)
    remote_path, variables = agents
    # The second time with the variables of the batch script.
    for setup in ":", ". ./job.env":
        command = f"{setup}; hangdx jobs --via=slurm:{job} {remote_path} --json"
        (found,) = json.loads(cluster.login.run("sh", "-c", command).stdout)["jobs"]
        assert found["host_count"] == 2
        assert gpu_counts(variables()) == {"gpu1": first, "gpu2": second}


def test_open_mpi_in_an_allocation_is_one_job_and_its_daemons_are_none(cluster, submit):
    rank = f"{cluster.python} -S {cluster.programs}/idle.py OMPI_COMM_WORLD_RANK"
    job = submit("--nodes=2 --ntasks=4", f"mpirun --mca oob_tcp_if_include lo {rank}", 4)
    (found,) = cluster.login.hangdx_json("jobs", "--via=slurm")["jobs"]
    assert (found["id"], found["launcher"]) == (job, "mpirun")
    assert (found["ranks"], found["host_count"]) == ("0-3", 2)


def test_a_node_that_does_not_answer_costs_only_its_own_ranks(cluster, submit):
    job = submit("--nodelist=gpu[1-3] --nodes=3", idle(cluster, "SLURM_PROCID"), 3)
    sick, slurmd = cluster.nodes[1], (cluster.folder / "gpu2.pid").read_text().strip()
    sick.run("sh", "-c", f"kill -STOP {slurmd}", root=True)
    try:
        flags = ["--via=slurm", f"--job={job}", "--duration=1s", "--timeout=5s"]
        run = cluster.login.hangdx("snapshot", IMPATIENT, *flags, expect=None)
    finally:
        sick.run("sh", "-c", f"kill -CONT {slurmd}", root=True)
    assert "2 of 3 ranks" in run.stdout and "gpu2" in run.stdout, (run.stdout, run.stderr)
    assert cluster.login.run("squeue", "--noheader", "--format=%T").stdout == "RUNNING\n"


def test_one_task_of_an_array_is_told_from_another_on_its_node(cluster, submit):
    job = submit("--array=3,4 --nodelist=gpu1", idle(cluster, "SLURM_ARRAY_TASK_ID"), 2)
    login = cluster.login

    both = login.hangdx("snapshot", IMPATIENT, "--via=slurm", expect=1).stderr
    assert f"{job}_3" in both and f"{job}_4" in both
    numbers = dict(map(str.split, squeue(cluster, "%i %A")))
    assert numbers[f"{job}_4"] == job
    for task, number in numbers.items():
        assert snapshot(cluster.login, "--via=slurm", f"--job={number}")["id"] == task
    for task, pid in zip((3, 4), reported_pids(cluster.ready)):
        flags = ["--via=slurm", f"--job={job}_{task}"]
        assert rank_pids(login.hangdx, cluster.home, flags, 1) == [pid]


def test_each_task_of_an_array_is_watched_and_a_hook_cancels_only_its_own(cluster, submit):
    torchrun = " ".join(cluster.torchrun("$SLURM_PROCID", master="host1"))
    script = f"""
export HANGDX_PATIENCE=1s HANGDX_ON_HANG='scancel "$HANGDX_INCIDENT_JOB"'
export HANGDX_STATE_DIR=history-$SLURM_JOB_ID
[ $SLURM_ARRAY_TASK_ID = 1 ] && exec hangdx run --watch -- srun sh -c '{torchrun}'
exec srun sleep 600"""
    job = submit("--array=0,1 --nodelist=gpu[1-2] --nodes=2 --gpus=2", script, 4)
    wait_for_text(cluster, cluster.home / f"slurm-{job}_1.out", "rank 2 on gpu2")
    cluster.wait(lambda: f"{job}_1" not in squeue(cluster, "%i"), "the hung task to end")
    assert squeue(cluster, "%i %T") == [f"{job}_0 RUNNING"]


def test_a_hook_cancels_a_job_that_a_task_has_submitted_and_not_that_task(cluster, submit):
    torchrun = " ".join(cluster.torchrun("$SLURM_PROCID", master="host1"))
    script = f"""
export HANGDX_PATIENCE=1s HANGDX_ON_HANG='scancel "$HANGDX_INCIDENT_JOB"'
[ "$1" ] && exec hangdx run --watch -- srun sh -c '{torchrun}'
sbatch --nodelist='gpu[1-2]' --nodes=2 --output=next.out job.sh next
sleep 600"""
    job = submit("--array=0 --nodelist=gpu3", script, 4)
    wait_for_text(cluster, cluster.home / "next.out", "rank 2 on gpu2")
    cluster.wait(lambda: len(squeue(cluster, "%i")) == 1, "one job to end")
    assert squeue(cluster, "%i %T") == [f"{job}_0 RUNNING"]


def test_the_example_hook_requeues_the_hung_task_of_an_array_and_no_other(cluster, submit):
    torchrun = " ".join(cluster.torchrun("$SLURM_PROCID", master="host1"))
    script = f"[ $SLURM_ARRAY_TASK_ID = 1 ] && exec srun sh -c '{torchrun}'\nsleep 600"
    job = submit("--array=0,1 --nodelist=gpu[1-2] --nodes=2", script, 4)
    assert "not requeueing" in requeue_on_hang(cluster, job)

    hook = shutil.copy(ROOT / "examples/requeue-on-hang", cluster.folder)
    flags = f"--via=slurm --job={job}_1 --patience=1s --on-hang={hook}"
    watch, log = start_watch(cluster, flags, "rank 2 on gpu2")
    assert watch.wait(60) == 3, log.read_text()
    assert restarts(cluster) == {f"{job}_0": 0, f"{job}_1": 1}, log.read_text()


def test_the_example_hook_keeps_a_task_off_a_faulty_host(cluster, submit):
    job = submit("--array=0,1 --nodes=1", idle(cluster, "SLURM_ARRAY_TASK_ID"), 2)
    assert "not requeueing" in requeue_on_hang(cluster, f"{job}_1", UID=UID + 1)
    assert "without gpu1" in requeue_on_hang(cluster, f"{job}_1")
    assert restarts(cluster) == {f"{job}_0": 0, f"{job}_1": 1}
    assert squeue(cluster, "%i %x") == [f"{job}_0 ", f"{job}_1 gpu1"]
    assert "Held" not in squeue(cluster, "%r", f"--jobs={job}_1")[0]
    (number,) = squeue(cluster, "%A", f"--jobs={job}_0")
    assert f"requeued job {job}_0" in requeue_on_hang(cluster, number)


def test_the_components_of_a_heterogeneous_job_are_one_job(cluster, submit, agents):
    rank = idle(cluster, "SLURM_PROCID").removeprefix("srun")
    job = submit(f"--job-name=mixed {HETEROGENEOUS}", f"srun -n1 {rank} : -n2 {rank}", 3)
    remote_path, variables = agents
    for name in job, f"{job}+1", int(job) + 1, "mixed":
        (found,) = cluster.login.hangdx_json("jobs", f"--via=slurm:{name}", remote_path)["jobs"]
        assert (found["id"], found["ranks"], found["host_count"]) == (job, "0-2", 3)
    assert gpu_counts(variables()) == {"gpu1": 3, "gpu2": 2, "gpu3": 2}
    pids = rank_pids(cluster.login.hangdx, cluster.home, ["--via=slurm", f"--job={job}+0"], 3)
    assert pids == reported_pids(cluster.ready)

    (found,) = cluster.login.hangdx_json("jobs", "--via=slurm", "--hosts=gpu3")["jobs"]
    assert found["ranks"] == "2"
    assert requeue_on_hang(cluster, job) == f"requeued job {job}\n"
    assert list(restarts(cluster).values()) == [1, 1]


def test_a_stall_in_a_heterogeneous_job_is_blamed_on_the_right_rank(cluster, submit):
    rank = "sh -c '" + " ".join(cluster.torchrun("$SLURM_PROCID", master="host1")) + "'"
    line = f"HANGDX_PATIENCE=1s hangdx run --watch -- srun {rank} : {rank}"
    job = submit("--nodelist=gpu1 --gpus=4 : --nodelist=gpu2 --gpus=2", line, 4)
    output = cluster.home / f"slurm-{job}.out"
    wait_for_text(cluster, output, "rank 2 on gpu2")
    assert "4 of 4 ranks" in output.read_text()


def test_squeues_variables_hide_no_job(cluster, submit):
    job = submit("--nodes=1", idle(cluster, "SLURM_PROCID"), 1)
    env = {"SQUEUE_PARTITION": "other", "SQUEUE_NAMES": "other", "SQUEUE_USERS": "root"}
    assert not cluster.login.run("squeue", "--noheader", env=env).stdout
    for flags in [], [f"--job={job}"]:
        assert snapshot(cluster.login, "--via=slurm", *flags, env=env)["id"] == job


def test_root_reaches_a_users_job_as_that_user_and_keeps_its_secrets(cluster, submit, agents):
    job = submit(
        "-J theirs --nodelist=gpu[1-2] --nodes=2 --gpus=6", idle(cluster, "SLURM_PROCID"), 2
    )
    remote_path, variables = agents
    for name in job, "theirs":
        flags = ["jobs", f"--via=slurm:{name}", remote_path]
        (found,) = cluster.login.hangdx_json(*flags, env={"TOKEN": "root's"}, root=True)["jobs"]
        assert (found["id"], found["ranks"]) == (job, "0-1")
    assert len(variables()) == 2
    for each in variables().values():
        assert (each["AGENT_UID"], each["AGENT_GROUPS"]) == (str(UID), str(UID))
        assert "TOKEN" not in each
    assert snapshot(cluster.login, "--via=slurm", f"--job={job}", root=True)["world_size"] == 2
    cluster.wait(lambda: len(squeue(cluster, "%i", "--steps")) == 2, "only the job's own steps")
    assert squeue(cluster, "%T") == ["RUNNING"]


def test_a_job_is_found_by_its_name(cluster, submit):
    rank = idle(cluster, "SLURM_JOB_ID")
    job = submit("--job-name=llama --nodelist=gpu1", rank, 1)
    submit("--job-name=other --nodelist=gpu1", rank, 2)
    submit("--job-name=llama --hold", rank, 2)
    assert snapshot(cluster.login, "--via=slurm", "--job=llama")["id"] == job
    assert snapshot(cluster.nodes[0], "--job=llama")["id"] == job

    twin = submit("--job-name=llama --nodelist=gpu2", rank, 3)
    run = cluster.login.hangdx("snapshot", "--via=slurm", "--job=llama", expect=1)
    assert f"{job}, {twin}" in run.stderr


def test_a_watch_waits_for_a_pending_job_and_then_for_its_ranks(cluster, submit):
    script = f"until [ -e go ]; do sleep 0.1; done; rm go; {idle(cluster, 'SLURM_PROCID')}"
    job = submit("--hold --nodes=2", script, 0)
    watch, log = start_watch(cluster, f"--via=slurm --job={job} --timeout=3s", "is PENDING")
    cluster.login.run("scontrol", "release", job)
    wait_for_text(cluster, log, "no rank has been found yet")
    (cluster.home / "go").touch()
    wait_for_text(cluster, log, f"watching job {job}")
    cluster.login.run("scancel", job)
    assert watch.wait(60) == 0, log.read_text()


def test_a_watch_ends_when_its_pending_task_is_cancelled(cluster, submit):
    job = submit("--hold --array=0-3", "true", 0)
    watch, log = start_watch(cluster, f"--via=slurm --job={job}_2", "is PENDING")
    cluster.login.run("scancel", f"{job}_2")
    assert watch.wait(60) == 0 and "nothing was watched" in log.read_text(), log.read_text()


def test_the_pid_of_srun_names_its_step(cluster, submit):
    rank = idle(cluster, "SLURM_PROCID").removeprefix("srun")
    script = f"""
srun --overlap sleep 600 &
srun --overlap {rank} &
echo $! > srun.pid
wait"""
    job = submit("--array=5 --nodelist=gpu[1-2] --nodes=2", script, 2)
    pid = (cluster.home / "srun.pid").read_text().strip()
    found = snapshot(cluster.nodes[0], f"--pid={pid}")
    assert (found["id"], found["world_size"]) == (f"{job}_5", 2)


def test_an_srun_on_the_login_node_is_watched_from_its_wait_for_nodes(cluster, submit):
    rank = idle(cluster, "SLURM_PROCID").removeprefix("srun")
    log = cluster.home / "srun.log"
    line = f"exec hangdx run --watch -- srun --hold --nodes=2 --gpus=4 {rank} 2>{log}"
    srun = cluster.login.start("sh", "-c", line)
    wait_for_text(cluster, log, "waiting for it to start")
    (job,) = cluster.wait(lambda: squeue(cluster, "%i"), "the job")
    cluster.login.run("scontrol", "release", job)
    wait_for_text(cluster, log, f"watching job {job}")
    cluster.login.run("scancel", job)
    srun.wait(60)


def test_an_unknown_job_gets_slurms_own_reason(cluster):
    run = cluster.login.hangdx("snapshot", IMPATIENT, "--via=slurm", "--job=987654", expect=1)
    assert "Invalid job id" in run.stderr
