# SPDX-License-Identifier: MIT
"""Kernel times in the HTML report and in a model's digest, from a job on the GPU stand-ins."""

import json

import pytest
from harness import hangdx, hangdx_json
from playwright.sync_api import expect
from rig import GpuJob, needs_root, needs_standins

pytestmark = [needs_root, needs_standins]


@pytest.fixture(scope="module")
def capture(tmp_path_factory):
    path = tmp_path_factory.mktemp("gpu") / "trace.hdx"
    with GpuJob(timings="libparcagpucupti.so", env={"SLOW_RANK": "2"}) as job:
        job.run("gpu", "--duration=3s", "--save", path)
    return path


def test_the_report_shows_the_kernels_and_the_slow_rank(tab, capture, tmp_path):
    hangdx("show", capture, "-f", "html", "-o", tmp_path / "gpu.html", expect=None)
    tab.goto((tmp_path / "gpu.html").as_uri())
    kernels = hangdx_json("gpu", capture)["gpu"]["kernels"]
    names = tab.locator("#gpu table").first.locator("td.long")
    expect(names).to_have_text([kernel["name"] for kernel in kernels])
    tab.locator("#gpu").get_by_role("button").first.click()
    expect(tab.get_by_role("dialog")).to_contain_text("Rank 2")
    expect(tab.get_by_role("dialog").locator("pre")).to_contain_text("latest GPU calls")


def test_a_model_is_told_the_kernels(capture):
    request = json.loads(hangdx("gpu", capture, "--summarize", "--dry-run").stdout)
    assert request["messages"][-1]["content"].split() == hangdx("gpu", capture).stdout.split()
