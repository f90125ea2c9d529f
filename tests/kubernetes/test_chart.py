# SPDX-License-Identifier: MIT
"""The chart on a real cluster, with jobs of one name and one user in two namespaces.

The tests run in order: the last ones end the jobs and the agent.
"""

import base64
import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from cluster import HANGDX_IMAGE, NODE

CHART = Path(__file__).resolve().parents[2] / "charts/hangdx"
REPOSITORY, TAG = os.environ.get("HANGDX_IMAGE", HANGDX_IMAGE).split(":")
IMAGE = [f"--set=image.repository={REPOSITORY}", f"--set=image.tag={TAG}"]
JOB = "llm-pretrain"
TEAMS = ("team-a", "team-b")  # the second's job has hostNetwork
NODE_ADDRESS = "10.99.0.1"
ACCOUNT = "--as=system:serviceaccount:hangdx:hangdx"
RECEIVER = """
import http.server, sys
class Handler(http.server.BaseHTTPRequestHandler):
    def do_POST(self):
        with open(sys.argv[1], "ab") as posts:
            posts.write(self.rfile.read(int(self.headers["Content-Length"])) + b"\\n")
        self.send_response(200)
        self.end_headers()
server = http.server.HTTPServer((sys.argv[2], 8099), Handler)
server.timeout = 1
while True:
    server.handle_request()
    open(sys.argv[1]).close()
"""


class Release:
    def __init__(self, cluster, posts):
        self.cluster, self.posts_path = cluster, posts

    def install(self, *values):
        settings = ["patience=6s", "onHang.webhookSecret=webhook", *values]
        flags = [*IMAGE, *(f"--set={setting}" for setting in settings), "--wait", "--timeout=200s"]
        self.cluster.helm("upgrade", "--install", "hangdx", CHART, "--namespace=hangdx", *flags)
        self.cluster.wait(lambda: self.hosts() == {NODE: True}, "the agent")

    def inside(self, *words, **options):
        command = ["kubectl", "--namespace=hangdx", "exec", "hangdx-coordinator-0", "--"]
        return self.cluster.run(*command, *words, **options)

    def hangdx(self, *words, **options):
        return self.inside("hangdx", *words, **options)

    def json(self, *words, **options):
        return json.loads(self.hangdx(*words, "--json", **options).stdout)

    def hosts(self):
        return {node["name"]: node["answers"] for node in self.json("nodes")["nodes"]}

    def post(self, team, job=JOB):
        def find():
            for line in self.posts_path.read_text().splitlines():
                found = json.loads(line)["incident"]["job"]
                if (found["namespace"], found["id"]) == (team, job):
                    return json.loads(line)
            return None

        return self.cluster.wait(find, f"the webhook of {team}")

    def get(self, path, *flags):
        address = self.cluster.get("service/hangdx", "--namespace=hangdx")["spec"]["clusterIP"]
        return self.cluster.run("curl", "-sS", *flags, f"http://{address}:7480{path}").stdout

    def may(self, *words):
        return self.cluster.succeeds("kubectl", "auth", "can-i", ACCOUNT, *words)


@pytest.fixture(scope="module")
def release(cluster, tmp_path_factory):
    posts = tmp_path_factory.mktemp("webhook") / "posts"
    posts.touch()
    command = cluster.command(sys.executable, "-c", RECEIVER, posts, NODE_ADDRESS)
    receiver = subprocess.Popen(command, env=cluster.env)
    volume = {"capacity": {"storage": "10Gi"}, "accessModes": ["ReadWriteOnce"]}
    volume["hostPath"] = {"path": "/var/lib/hangdx-state"}
    url = f"--from-literal=url=http://{NODE_ADDRESS}:8099/"
    try:
        cluster.run("install", "-d", "-o", "65532", volume["hostPath"]["path"])
        meta = {"name": "hangdx"}
        cluster.apply(
            {"apiVersion": "v1", "kind": "PersistentVolume", "metadata": meta, "spec": volume}
        )
        cluster.add_namespace("hangdx")
        cluster.kubectl("--namespace=hangdx", "create", "secret", "generic", "webhook", url)
        release = Release(cluster, posts)
        release.install()
        for team in TEAMS:
            cluster.start_job(JOB, team, wait=False, host_network=team == TEAMS[1])
        release.pods = {team: cluster.wait_for_hang(JOB, team) for team in TEAMS}
        yield release
    finally:
        posts.unlink()
        receiver.wait()
        cluster.succeeds("helm", "uninstall", "hangdx", "--namespace=hangdx")
        cluster.succeeds("kubectl", "delete", "namespace", "hangdx", *TEAMS)
        cluster.succeeds("kubectl", "delete", "persistentvolume/hangdx")
        cluster.run("rm", "-rf", volume["hostPath"]["path"])


@pytest.mark.parametrize("team", TEAMS)
def test_the_webhook_names_the_pod_as_kubectl_knows_it(release, cluster, team):
    culprit = release.pods[team][1]
    post = release.post(team)
    uid = cluster.get("pod", culprit, f"--namespace={team}")["metadata"]["uid"]
    assert post["incident"]["job"]["owner"] == f"Job/{JOB}"
    assert post["incident"]["verdict"]["hosts"] == [NODE]
    assert post["incident"]["verdict"]["pods"] == [
        {"name": culprit, "uid": uid, "container": "trainer"}
    ]
    assert f"in namespace {team}" in post["report"] and f"pod {culprit}" in post["report"]


@pytest.mark.parametrize("team", TEAMS)
def test_a_hang_is_an_event_on_the_culprits_pod_alone(release, cluster, team):
    flags = [f"--namespace={team}", "--field-selector=reason=TrainingJobHung"]
    events = cluster.wait(lambda: cluster.get("events", *flags)["items"], "the Event")
    assert [event["involvedObject"]["name"] for event in events] == [release.pods[team][1]]
    described = cluster.kubectl("describe", "pod", release.pods[team][1], f"--namespace={team}")
    incident = re.search(r"Warning +TrainingJobHung .* hangdx show (\d+)", described)[1]
    assert "wait_for_data" in release.hangdx("show", incident, expect=3).stdout


def test_a_name_in_two_namespaces_is_refused_until_one_is_chosen(release):
    run = release.hangdx("snapshot", "--job", JOB, expect=1)
    assert all(f"{JOB} in {team}" in run.stderr for team in TEAMS) and "--namespace" in run.stderr
    for team in TEAMS:
        release.post(team)
        report = release.json("snapshot", "--job", JOB, "--namespace", team, expect=3)
        assert report["job"]["namespace"] == team and report["capture"]["ranks_seen"] == 2
        finding = report["verdict"]["findings"][0]
        assert (finding["pod"], finding["container"]) == (release.pods[team][1], "trainer")


def test_a_key_for_one_namespace_sees_nothing_of_the_other(release):
    own, other = (release.post(team)["incident"] for team in TEAMS)
    assert own["job"]["uid"] == other["job"]["uid"]
    release.hangdx("keygen", "--namespace", TEAMS[0], "-o", "team.key")
    key = ["--coordinator=tcp://127.0.0.1:7400", "--key=team.key"]
    assert [job["namespace"] for job in release.json("jobs", *key)["jobs"]] == [TEAMS[0]]
    entries = release.json("history", *key)["entries"]
    assert {entry["job"]["namespace"] for entry in entries} == {TEAMS[0]}
    release.hangdx("show", own["id"], *key, expect=3)
    assert "there is no entry" in release.hangdx("show", other["id"], *key, expect=1).stderr
    assert release.json("snapshot", "--job", JOB, *key, expect=3)["job"]["namespace"] == TEAMS[0]
    release.hangdx("snapshot", "--job", other["job"]["name"], *key, expect=1)
    release.hangdx("jobs", "--namespace", TEAMS[1], *key, expect=1)
    release.hangdx("nodes", "--forget", NODE, *key, expect=1)

    pids = [
        release.json("show", incident["id"], expect=3)["verdict"]["findings"][0]["pid"]
        for incident in (own, other)
    ]
    dump = ["dump", f"--host={NODE}", *key]
    assert "wait_for_data" in release.hangdx(*dump, f"--pid={pids[0]}").stdout
    for pid in (pids[1], 1):
        assert "in no pod of namespace" in release.hangdx(*dump, f"--pid={pid}", expect=1).stderr
    run = release.hangdx("snapshot", f"--host={NODE}", "--job=none", *key, expect=1)
    assert TEAMS[1] not in run.stderr


def test_the_probe_needs_no_token_and_the_metrics_name_the_pod(release, cluster):
    release.post(TEAMS[1])
    assert release.get("/healthz") == "ok\n"
    assert "token is missing" in release.get("/metrics")
    secret = cluster.get("secret/hangdx-token", "--namespace=hangdx")
    token = base64.b64decode(secret["data"]["token"]).decode()
    metrics = release.get("/metrics", "--header", f"Authorization: Bearer {token}")
    labels = f'job_namespace="{TEAMS[1]}",job_owner="Job/{JOB}".*pods="{release.pods[TEAMS[1]][1]}"'
    assert re.search(f"^hangdx_incident_start_time_seconds.*{labels}", metrics, re.M)


def test_by_default_it_may_only_make_events(release):
    assert release.may("create", "events", "--all-namespaces")
    for words in ("delete pods", "get pods", "patch nodes", "get secrets", "patch secrets/webhook"):
        assert not release.may(*words.split(), "--namespace=hangdx")


def test_the_objects_for_prometheus_have_the_rules_and_the_token(cluster):
    flags = ["--set=serviceMonitor.enabled=true", "--set=prometheusRule.enabled=true"]
    text = cluster.helm("template", "hangdx", CHART, *IMAGE, *flags)
    assert "credentials: { name: hangdx-token, key: token }" in text
    rules = json.loads(re.search(r'^spec: ({"groups".*)', text, re.M)[1])["groups"][0]["rules"]
    assert rules[0]["alert"] == "TrainingJobHung"
    cluster.helm("lint", "--strict", CHART, *IMAGE, *flags)


def test_the_culprit_is_deleted_by_the_name_in_the_report(release, cluster):
    for team in TEAMS:
        report = " ".join(release.post(team)["report"].split())
        space, pod = re.search(r"in namespace ([\w-]+).* pod ([\w-]+)", report).groups()
        cluster.kubectl("delete", "pod", pod, f"--namespace={space}")

    def are_closed():
        entries = release.json("history", "--incidents")["entries"]
        return all(entry["state"] != "open" for entry in entries if entry["job"]["id"] == JOB)

    cluster.wait(are_closed, "the incidents to end")


def test_an_upgrade_keeps_the_keys_and_can_delete_the_culprit_alone(release, cluster):
    before = cluster.get("secret/hangdx-agent-key", "--namespace=hangdx")["data"]
    release.install("onHang.deletePod=true", "onHang.cordonNode=true", "agent.privileged=false")
    assert cluster.get("secret/hangdx-agent-key", "--namespace=hangdx")["data"] == before
    assert release.may("patch", "nodes") and not release.may("get", "pods")
    cluster.start_job("second", TEAMS[0], wait=False)
    culprit = release.post(TEAMS[0], "second")["incident"]["verdict"]["pods"][0]["name"]
    assert culprit.startswith("second-1-")

    def deletions():
        log = cluster.kubectl("logs", "--namespace=hangdx", "hangdx-coordinator-0")
        return re.findall(rf"deleting pod {TEAMS[0]}/(\S+) is done", log)

    assert cluster.wait(deletions, "the deletion") == [culprit]
    get = ["kubectl", "get", "pod", culprit, f"--namespace={TEAMS[0]}"]
    cluster.wait(lambda: not cluster.succeeds(*get), "the pod to go")
    assert not cluster.get("node", NODE)["spec"].get("unschedulable")


def test_an_agent_in_a_pod_sees_that_another_pod_is_frozen(release, cluster):
    release.install("agent.privileged=false")
    pod = cluster.start_job("frozen", TEAMS[1])[1]
    status = cluster.get("pod", pod, f"--namespace={TEAMS[1]}")["status"]["containerStatuses"][0]
    task = ["ctr", "--namespace=k8s.io", "tasks"]
    container = status["containerID"].rpartition("/")[2]
    cluster.run(*task, "pause", container)
    try:
        assert "frozen" in release.json("snapshot", "--job=frozen", expect=3)["verdict"]["summary"]
    finally:
        cluster.run(*task, "resume", container)


def test_agents_take_up_the_new_key_of_a_coordinator_that_has_lost_its_state(release, cluster):
    agent = ["pods", "--namespace=hangdx", "--selector=app.kubernetes.io/component=agent"]
    before = cluster.get(*agent)["items"][0]["metadata"]["uid"]
    release.install("agent.privileged=false", "coordinator.persistence.enabled=false")
    assert cluster.get(*agent)["items"][0]["metadata"]["uid"] == before


def test_an_agent_that_is_shut_down_leaves(release, cluster):
    cluster.kubectl("delete", "daemonset/hangdx-agent", "--namespace=hangdx")
    cluster.wait(lambda: release.hosts() == {}, "the host to leave")
