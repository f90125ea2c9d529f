# SPDX-License-Identifier: MIT
"""Make the README's picture: a real 4-rank hang, copied out to 512 ranks."""

from browser import chromium, enlarge
from harness import ROOT, torchrun
from hostile import CULPRIT, MESH_STALL, await_hang, export

with torchrun(MESH_STALL, env={"FAULTY_RANK": str(CULPRIT)}, name="pretrain") as job:
    report = export(enlarge(await_hang(job, "10s"), 512, 137, job.folder), "html", job.folder)
    with chromium() as browser, browser.new_page(viewport={"width": 1184, "height": 900}) as tab:
        tab.goto(report.as_uri())
        last = tab.locator(".host").nth(27).bounding_box()
        clip = {"x": 0, "y": 0, "width": 1184, "height": last["y"] + last["height"] + 6}
        tab.screenshot(path=ROOT / "docs" / "report.png", clip=clip, full_page=True)
