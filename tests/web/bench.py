# SPDX-License-Identifier: MIT
"""The HTML report at three sizes: its bytes, and the time to make it and to open it."""

import statistics
import time

import hostile
from browser import chromium, enlarge
from harness import hangdx

RUNS = 3
DRAWN = "new Promise((done) => requestAnimationFrame(() => setTimeout(done)))"


def timed(work, *args, **options):
    start = time.monotonic()
    work(*args, **options)
    return time.monotonic() - start


def look(tab, path):
    tab.goto(path.as_uri())
    tab.wait_for_selector("footer")
    tab.evaluate(DRAWN)


def renderer_cpu_s(tab):
    """Of all its threads since it started. Unlike the time on the clock, load hardly changes it."""
    session = tab.context.new_cdp_session(tab)
    session.send("Performance.enable")
    metrics = session.send("Performance.getMetrics")["metrics"]
    return next(metric["value"] for metric in metrics if metric["name"] == "ProcessTime")


def measure(browser, capture, ranks):
    path = capture.with_suffix(".html")
    runs = []
    for _ in range(RUNS):
        text_s = timed(hangdx, "show", capture, expect=3)
        html_s = timed(hangdx, "show", capture, "-f", "html", "-o", path, expect=3)
        with browser.new_page() as tab:
            runs.append((text_s, html_s, timed(look, tab, path), renderer_cpu_s(tab)))
    text_s, html_s, open_s, cpu_s = map(statistics.median, zip(*runs))
    print(
        f"{ranks:7} ranks: {path.stat().st_size / 1e6:.2f} MB, opens in {open_s:.2f} s"
        f" ({cpu_s:.2f} s of CPU); made in {html_s:.2f} s, {html_s / text_s:.1f} times the text's"
    )


with hostile.hung_job() as job, chromium() as browser:
    measure(browser, job.capture, 4)
    for size in 512, 131072:
        measure(browser, enlarge(job.capture, size, size // 2 + 1, job.folder), size)
