# SPDX-License-Identifier: MIT
"""A real PyTorch job in two containers that carry a PyTorchJob's variables."""

import json
import os
import uuid

import pytest
from harness import IMPATIENT, hangdx, hangdx_json
from sandbox import PROGRAMS, UID, Sandbox, assert_stall_is_diagnosed


@pytest.fixture(scope="module")
def job():
    with Sandbox() as sandbox:
        sandbox.name = name = f"llm{uuid.uuid4().hex[:6]}"
        pods = {}
        for node, pod in enumerate([f"{name}-master-0", f"{name}-worker-0"]):
            host = sandbox.add_host(pod)
            env = {"KUBERNETES_SERVICE_HOST": "192.0.2.253", "HOSTNAME": pod}
            env |= {"RANK": str(node), "WORLD_SIZE": "4", "MASTER_ADDR": f"{name}-master-0"}
            host.start(*sandbox.torchrun(node, master=env["MASTER_ADDR"]), env=env)
            labels = [f"training.kubeflow.org/job-name={name}"]
            labels.append("volcano.sh/job-name=unknown-to-the-ranks")
            pods[pod] = {"labels": labels, "enter": host.enter(), "env": sandbox.env | env}
        sandbox.wait_ready(4)
        path = f"{PROGRAMS}:{os.environ['PATH']}"
        env = os.environ | {"PATH": path, "PODS": json.dumps({"team": pods})}
        sandbox.with_kubectl = {"env": env, "cwd": sandbox.folder}
        yield sandbox


def test_the_node_sees_one_job_and_not_the_pods_own_ranks(job):
    listed = [found for found in hangdx_json("jobs")["jobs"] if found["id"] == job.name]
    assert [(found["launcher"], found["ranks"], found["uid"]) for found in listed] == [
        ("torchrun", "0-3", UID)
    ]


def test_ranks_in_containers_are_diagnosed_from_the_node(job):
    run = hangdx("snapshot", IMPATIENT, "--job", job.name, expect=3, cwd=job.folder)
    assert_stall_is_diagnosed(run, "")
    assert f"pod {job.name}-worker-0" in run.stdout


def test_via_kubectl_finds_the_pods_and_diagnoses_the_job(job):
    flags = ["--via=kubectl", "--namespace=team", "--job=unknown-to-the-ranks"]
    run = hangdx("snapshot", IMPATIENT, *flags, expect=3, **job.with_kubectl)
    assert_stall_is_diagnosed(run, f"{job.name}-worker-0")


def test_via_kubectl_says_what_it_could_not_find(job):
    run = hangdx(
        "snapshot", IMPATIENT, "--via=kubectl", "--job", job.name, expect=1, **job.with_kubectl
    )
    assert "no running pod" in run.stderr and "--namespace" in run.stderr

    flags = ["--via=kubectl", "--namespace=team", f"--hosts={job.name}-worker-[0-1]"]
    listing = hangdx_json("jobs", *flags, **job.with_kubectl)
    assert [found["ranks"] for found in listing["jobs"]] == ["2-3"]
    assert [node["name"] for node in listing["not_seen"]] == [f"{job.name}-worker-1"]
    assert "NotFound" in listing["not_seen"][0]["trouble"]
