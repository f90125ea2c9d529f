# SPDX-License-Identifier: MIT
"""`--via kubectl` on images that have no hangdx."""

import json
import re
import shutil
import sys
import uuid

import pytest
from cluster import HANGDX, HANGDX_IMAGE, hanging_job, python_pod
from harness import IMPATIENT

STATIC = HANGDX.parent / "static/hangdx"
SLEEP = "import time; time.sleep(86400)"
LOCKED = {"readOnlyRootFilesystem": True, "runAsUser": 1000, "capabilities": {"drop": ["ALL"]}}
# From each operator's source: the label with the object's name, which is not the Job's here.
OPERATORS = {
    "pytorchjob-or-mpijob": "training.kubeflow.org/job-name",
    "jobset-or-trainjob": "jobset.sigs.k8s.io/jobset-name",
    "leaderworkerset": "leaderworkerset.sigs.k8s.io/name",
    "volcano": "volcano.sh/job-name",
    "raycluster": "ray.io/cluster",
}
LABELS = {label: name for name, label in OPERATORS.items()}
RAY_JOBS = """
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: rayjobs.ray.io}
spec:
  group: ray.io
  scope: Namespaced
  names: {kind: RayJob, plural: rayjobs}
  versions:
    - {name: v1, served: true, storage: true,
       schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}
"""


class Team:
    """A namespace, and a user of hangdx in it."""

    def __init__(self, cluster, folder):
        self.cluster, self.folder = cluster, folder
        self.name = f"via-{uuid.uuid4().hex[:6]}"
        cluster.add_namespace(self.name)

    def kubectl(self, *words):
        return self.cluster.kubectl(f"--namespace={self.name}", *words)

    def hangdx(self, verb, *flags, binary=HANGDX, expect=0):
        flags = ["--via=kubectl", f"--namespace={self.name}", "--timeout=60s", *flags]
        return self.cluster.run(binary, verb, *flags, expect=expect)

    def snapshot(self, *flags, expect=3, **options):
        flags = [IMPATIENT, "-o", self.folder / "last.hdx", *flags]
        return self.hangdx("snapshot", *flags, expect=expect, **options)

    def start_pod(self, name, spec, **metadata):
        pod = {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name, **metadata}}
        self.cluster.apply(pod | {"spec": spec}, namespace=self.name)
        self.kubectl("wait", "--for=condition=Ready", f"pod/{name}", "--timeout=200s")

    def start_rank(self, name, **options):
        """A pod in which one idle process says that it is a rank."""
        self.start_pod(name, rank_pod(**options))

    def listing(self, pod, *flags, **options):
        run = self.hangdx("jobs", f"--hosts={pod}", "--json", *flags, expect=None, **options)
        assert run.stdout, run.stderr
        return json.loads(run.stdout)

    def ranks(self, pod, *flags, **options):
        listing = self.listing(pod, *flags, **options)
        assert not listing["not_seen"]
        return [job["ranks"] for job in listing["jobs"]]

    def trouble(self, pod, *flags, **options):
        return self.listing(pod, *flags, **options)["not_seen"][0]["trouble"]

    def evaluate(self, pod, expression):
        program = f"import glob, json, os; print(json.dumps({expression}))"
        words = ["exec", pod, "--container=trainer", "--", sys.executable, "-c", program]
        return json.loads(self.kubectl(*words))

    def assert_nothing_is_left(self, pod):
        """PID 1 is Python, which reaps no orphan."""
        others = (
            "[p for p in os.listdir('/proc') if p.isdigit() and int(p) not in (1, os.getpid())]"
        )
        self.cluster.wait(lambda: not self.evaluate(pod, others), "the agent's end", timeout=30)
        folders = ["/tmp", "/var/tmp", "/dev", "/dev/shm"]
        files = self.evaluate(pod, f"[name for at in {folders} for name in os.listdir(at)]")
        assert not [name for name in files if "hangdx" in name]


def rank_pod(port="29500", **options):
    env = {"RANK": "0", "WORLD_SIZE": "2", "MASTER_ADDR": "first", "MASTER_PORT": port}
    return python_pod(SLEEP, env=env, **options)


def sidecar():
    return {"name": "proxy", "image": "localhost/pause:test"}


def assert_is_diagnosed(run, pods):
    assert "2 of 2 ranks" in run.stdout, run.stdout
    assert f"rank 1 on {pods[1]}" in run.stdout, run.stdout
    assert f"pod {pods[1]}, container trainer" in " ".join(run.stdout.split()), run.stdout
    assert "in namespace " in " ".join(run.stdout.split()), run.stdout
    assert "wait_for_data" in run.stdout, run.stdout
    assert "confidence: high" in run.stdout, run.stdout


@pytest.fixture(scope="module")
def team(cluster, tmp_path_factory):
    team = Team(cluster, tmp_path_factory.mktemp("via"))
    yield team
    cluster.kubectl("delete", "namespace", team.name, "--wait=false")


@pytest.fixture(scope="module")
def pods(team):
    """A hanging job with every operator's label, and beside it pods that have no ranks."""
    pods = team.cluster.start_job("llm", team.name, labels=LABELS)
    team.start_pod("head", python_pod(SLEEP), labels=LABELS)
    team.start_pod(
        "unreachable", python_pod(SLEEP, "job-busybox", securityContext=LOCKED), labels=LABELS
    )
    # As a TrainJob's launcher is: a task of another Indexed Job.
    launcher = python_pod(SLEEP, env={"JOB_COMPLETION_INDEX": "0"})
    team.start_pod("launcher-0", launcher, labels=LABELS)
    return pods


@pytest.fixture(scope="module")
def dynamic(team):
    """A hangdx with no static one beside it."""
    return shutil.copy(HANGDX, team.folder)


def test_a_job_is_diagnosed_and_nothing_is_left_in_its_pods(team, pods):
    assert_is_diagnosed(team.snapshot("--job=llm"), pods)
    for pod in pods:
        team.assert_nothing_is_left(pod)


def test_the_static_binary_copies_itself(team, pods, tmp_path):
    assert_is_diagnosed(team.snapshot("--job=llm", binary=shutil.copy(STATIC, tmp_path)), pods)


@pytest.mark.parametrize("name", OPERATORS)
def test_an_operators_label_chooses_the_job_whatever_its_ranks_call_it(team, pods, name):
    assert_is_diagnosed(team.snapshot(f"--job={name}"), pods)


def test_a_ray_job_leads_to_its_cluster_and_not_to_its_submitter(team, pods):
    team.cluster.apply(RAY_JOBS)
    team.kubectl("wait", "--for=condition=Established", "crd/rayjobs.ray.io")
    job = {"apiVersion": "ray.io/v1", "kind": "RayJob", "metadata": {"name": "tune"}}
    team.cluster.apply(job | {"status": {"rayClusterName": "raycluster"}}, namespace=team.name)
    team.start_pod("submitter", python_pod(SLEEP), labels={"job-name": "tune"})
    assert_is_diagnosed(team.snapshot("--job=tune"), pods)


def test_a_job_on_the_hosts_network_with_a_sidecar_is_diagnosed(team):
    service, job = hanging_job("fast", host_network=True)
    template = job["spec"]["template"]
    template["spec"]["containers"].insert(0, sidecar())
    template["metadata"]["annotations"] = {"kubectl.kubernetes.io/default-container": "trainer"}
    team.cluster.apply(service, job, namespace=team.name)
    pods = team.cluster.wait_for_hang("fast", team.name)
    assert_is_diagnosed(team.snapshot("--job=fast"), pods)
    team.kubectl("delete", "job/fast")


def test_a_watch_follows_the_job_that_the_labels_chose(team, pods, tmp_path):
    words = [HANGDX, "watch", "--via=kubectl:volcano", f"--namespace={team.name}", IMPATIENT]
    words += ["--timeout=60s", f"--state-dir={tmp_path}", f"--on-hang=touch {tmp_path}/told"]
    # Through `timeout`, since nsenter passes no signal on.
    script = f'timeout 200 "$@" & until [ -e {tmp_path}/told ]; do sleep 0.2; done; kill $!; wait'
    run = team.cluster.run("sh", "-c", script, "sh", *words)
    assert f"rank 1 on {pods[1]}" in run.stdout + run.stderr


def test_the_container_with_a_device_is_chosen(team):
    device = [{"op": "add", "path": "/status/capacity/example.com~1gpu", "value": "100"}]
    team.kubectl(
        "patch", "node/node1", "--subresource=status", "--type=json", "-p", json.dumps(device)
    )
    spec = rank_pod(resources={"limits": {"example.com/gpu": "1"}})
    spec["containers"].insert(0, sidecar())
    team.start_pod("device", spec)
    assert team.ranks("device") == ["0"]
    assert team.ranks("device", "--container=proxy") == []


def test_kubeflows_container_is_chosen(team):
    spec = rank_pod(name="pytorch")
    spec["containers"].insert(0, sidecar())
    team.start_pod("kubeflow", spec)
    assert team.ranks("kubeflow") == ["0"]


def test_pods_with_no_job_or_with_two_are_explained(team):
    team.start_pod("idle", python_pod(SLEEP), labels={"job-name": "idle"})
    said = team.snapshot("--job=idle", expect=1).stderr
    assert "no rank is in sight in the pods of idle" in said and "--container" in said

    for port in ("1001", "1002"):
        team.start_pod(f"replica-{port}", rank_pod(port), labels={"job-name": "two"})
    said = team.snapshot("--job=two", expect=1).stderr
    assert "several jobs fit" in said and "--via kubectl:two --job NAME" in said


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("shell", {"image": "job-no-python"}),
        ("busybox", {"image": "job-busybox"}),
        (
            "read-only",
            {"image": "job-busybox", "securityContext": {"readOnlyRootFilesystem": True}},
        ),
        ("locked", {"securityContext": LOCKED}),
        ("no-shell", {"image": "job-no-shell"}),
    ],
)
def test_hangdx_is_copied_into_any_container_with_a_shell_or_python(team, name, options):
    team.start_rank(name, **options)
    assert team.ranks(name) == ["0"]
    team.assert_nothing_is_left(name)


def test_a_full_folder_does_not_stop_the_copy(team):
    spec = rank_pod()
    spec["volumes"].append({"name": "tmp", "emptyDir": {"medium": "Memory", "sizeLimit": "1Mi"}})
    spec["containers"][0]["volumeMounts"].append({"name": "tmp", "mountPath": "/tmp"})
    team.start_pod("full", spec)
    assert team.ranks("full") == ["0"]
    team.assert_nothing_is_left("full")


def test_a_container_that_takes_no_copy_is_reached_from_a_debug_image(team):
    team.start_rank("closed", image="job-busybox", securityContext=LOCKED)
    trouble = team.trouble("closed")
    assert "no folder allows" in trouble and "python3: not found" in trouble
    assert "--debug-image" in trouble
    team.assert_nothing_is_left("closed")
    assert team.ranks("closed", f"--debug-image={HANGDX_IMAGE}") == ["0"]
    team.assert_nothing_is_left("closed")


def test_a_job_is_diagnosed_from_a_debug_image(team, pods):
    run = team.snapshot("--job=llm", f"--debug-image={HANGDX_IMAGE}")
    assert_is_diagnosed(run, pods)
    assert not re.search(r"wait_for_data +\S+\.py:\d+ +\S", run.stdout), "it has a source line"
    team.assert_nothing_is_left(pods[0])


def test_a_debug_image_with_no_hangdx_is_named_as_the_cause(team):
    team.start_rank("debugged")
    assert "--debug-image has hangdx" in team.trouble(
        "debugged", "--debug-image=localhost/job:test"
    )


def test_an_images_own_hangdx_needs_no_copy(team, dynamic):
    spec = rank_pod(image="hangdx", command=["sleep", "inf"], volumeMounts=[])
    team.start_pod("prepared", spec)
    assert team.ranks("prepared", binary=dynamic) == ["0"]


def test_a_dynamic_hangdx_says_what_it_needs(team, pods, dynamic):
    said = team.snapshot("--job=llm", binary=dynamic, expect=1).stderr
    assert "has no hangdx" in said and "--static-binary" in said
    assert team.ranks(pods[0], f"--static-binary={STATIC}", binary=dynamic) == ["0"]
    said = team.snapshot("--job=llm", f"--static-binary={dynamic}", expect=1).stderr
    assert "is not a static build" in said


def test_a_binary_for_another_cpu_is_not_run(team, pods, tmp_path):
    binary = bytearray(STATIC.read_bytes())
    binary[18] = {62: 183, 183: 62}[binary[18]]  # e_machine: x86-64 and arm64
    (tmp_path / "hangdx").write_bytes(binary)
    trouble = team.trouble(pods[0], f"--static-binary={tmp_path}/hangdx")
    assert "another CPU" in trouble and trouble.endswith("--static-binary")


def test_kubectls_reason_is_shown_to_its_end(team, pods):
    said = team.snapshot("--job=llm", "--remote-path=/opt/hangdx", expect=1).stderr
    assert "stat /opt/hangdx: no such file or directory" in said and "check --remote-path" in said
    assert "NotFound" in team.trouble("absent")

    team.kubectl("create", "role", "reader", "--verb=get,list", "--resource=pods")
    team.kubectl("create", "rolebinding", "reader", "--role=reader", "--user=reader")
    said = team.snapshot("--job=llm", "--via-option=--as=reader", expect=1).stderr
    assert 'cannot create resource "pods/exec"' in said and "administrator" in said
