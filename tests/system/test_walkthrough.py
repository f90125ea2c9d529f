# SPDX-License-Identifier: MIT
"""The manual's commands do what it says, and its links lead somewhere."""

import json
import os
import re
import sys
from pathlib import Path

import pytest
from harness import HANGDX, ROOT, Job, free_port

PAGES = sorted({*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md"), *ROOT.glob("examples/**/*.md")})
PAGES += sorted(ROOT.glob("tests/**/README.md"))
# A stall, a hang, and the job that is meant to die. Every other command has to succeed.
FAILURES = [(4, "hangdx snapshot"), (4, "hangdx show"), (4, "hangdx show"), (3, "hangdx watch")]
FAILURES += [(1, "torchrun --nproc-per-node"), (3, "hangdx show")]


def test_each_command_of_the_walkthrough_prints_what_the_page_shows(tmp_path):
    blocks = re.findall(r"```(\w+)\n(.*?)```", (ROOT / "docs/first-hang.md").read_text(), re.S)
    script = """trap 'echo "failed: $? $BASH_COMMAND"' ERR\n"""
    script += "".join(text if kind == "sh" else "echo; echo SHOWN\n" for kind, text in blocks)
    path = [Path(HANGDX).parent, Path(sys.executable).parent, os.environ["PATH"]]
    env = {
        "PATH": ":".join(map(str, path)),
        "XDG_STATE_HOME": str(tmp_path),
        "PET_MASTER_PORT": str(free_port()),
        "GLOO_SOCKET_IFNAME": "lo",
    }
    with Job(["bash", "-c", script], env, cwd=tmp_path) as shell:
        shell.process.wait(300)
        printed = shell.log.read_text()
    failures = re.findall(r"^failed: (\d+) (\S+ \S+)", printed, re.M)
    assert [(int(code), command) for code, command in failures] == FAILURES, printed
    shown = [text for kind, text in blocks if kind == "text"]
    for output, text in zip(printed.split("SHOWN\n")[:-1], shown, strict=True):
        for line in text.splitlines():
            assert line in output
    assert "load_batch" in (tmp_path / "first.html").read_text()
    assert json.loads((tmp_path / "hang.json").read_text())["verdict"]["culprits"] == [2]


def anchors_of(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_each_link_leads_to_a_file_and_a_heading(page):
    broken = []
    for name, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / name if name else page
        if not target.exists() or (anchor and anchor not in anchors_of(target)):
            broken.append(f"{name}#{anchor}")
    assert broken == []
