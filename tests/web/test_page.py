# SPDX-License-Identifier: MIT
"""The live page in a browser, with a coordinator, an agent and a real hung job behind it."""

import re
from urllib.parse import quote

from harness import hangdx, hangdx_json
from hostile import CULPRIT, HOST, LINE, SHOWN
from page import Page, services
from playwright.sync_api import expect


def test_from_the_list_of_jobs_to_the_culprits_line(tab, page, job, tmp_path):
    tab.goto(f"{page.url}#token={page.token}")
    row = tab.locator("#jobs tr", has_text=job.name)
    expect(row).to_contain_text(HOST)
    assert page.token not in tab.url
    row.get_by_role("link").click()
    expect(tab.locator("h1")).to_have_text(f"Job {job.name}")
    tab.get_by_role("button", name="Snapshot now").click()
    expect(tab.locator(".finding h2")).to_contain_text(f"Rank {CULPRIT} on {HOST}")
    tab.locator(".cell.culprit").click()
    expect(tab.get_by_role("dialog").get_by_text(f"{SHOWN}.py:{LINE}")).to_be_visible()
    tab.keyboard.press("Escape")

    tab.get_by_label("Format").select_option("hdx")
    with tab.expect_download() as download:
        tab.get_by_role("button", name="Download").click()
    saved = tmp_path / download.value.suggested_filename
    download.value.save_as(saved)
    assert saved.suffix == ".hdx"
    assert hangdx_json("show", saved, expect=3)["verdict"]["culprits"] == [CULPRIT]

    tab.locator("nav").get_by_role("link", name=job.name).click()
    expect(tab.locator("#samples tr", has_text="snapshot")).to_contain_text("hung")
    assert all(address.startswith(page.url) for address in tab.fetched)
    assert not any(page.token in address for address in tab.fetched[1:])


def test_an_incident_leads_to_its_report_and_to_the_jobs_samples(tab, page, job, incident):
    tab.goto(f"{page.url}#token={page.token}")
    expect(tab.locator("#jobs tr", has_text=job.name)).to_contain_text("hung")
    expect(tab.locator("#open strong")).to_have_text(f"rank {CULPRIT} on {HOST}")
    tab.locator("#open tr", has_text=job.name).get_by_role("link", name="Open").click()
    expect(tab.locator(".finding")).to_contain_text(f"{SHOWN}.py:{LINE}")
    assert tab.url.endswith(f"#/capture/{incident['id']}")
    tab.locator("nav").get_by_role("link", name=job.name).click()
    expect(tab.locator("#open")).to_contain_text("Open incident")
    expect(tab.locator(".timeline a").nth(1)).to_be_visible()
    ticks = tab.locator(".timeline a").count()
    expect(tab.locator(".timeline a").nth(ticks)).to_be_visible()  # it refreshes by itself
    expect(tab.locator(".timeline a.during").first).to_be_visible()
    sample = tab.locator("#samples tr", has_text="sample").first
    expect(sample).to_contain_text(f"rank {CULPRIT}")
    sample.get_by_role("link").click()
    expect(tab.locator(".flame")).to_contain_text(SHOWN)


def test_a_stall_is_shown_apart_from_hangs_and_moves_no_metric_of_theirs(tab, job, tmp_path):
    with services(tmp_path, HOST, job.name, "--patience=1h") as route, Page(*route) as page:
        tab.goto(f"{page.url}#token={page.token}")
        expect(tab.locator("#stalls .badge")).to_have_text("stalled")
        expect(tab.locator("#stalls strong")).to_have_text(f"rank {CULPRIT} on {HOST}")
        expect(tab.locator("#jobs tr", has_text=job.name).locator(".badge")).to_have_text("stalled")
        expect(tab.locator("#open")).to_have_count(0)
        expect(tab).to_have_title("hangdx")
        tab.locator("#stalls").get_by_role("link", name=job.name).click()
        expect(tab.locator(".timeline a.suspect").first).to_have_text("‖")
        tab.locator("#stalls").get_by_role("link", name="Open").click()
        expect(tab.locator("h1")).to_contain_text(f"STALLED Job {job.name}, since ")
        tab.goto("about:blank")

        metrics = page.ask("/metrics").body.decode().splitlines()
        assert {"hangdx_stalled_jobs 1", 'hangdx_incidents{state="open"} 0'} <= set(metrics)
        series = {line.split("{")[0] for line in metrics if "_start_time_seconds{" in line}
        assert series == {"hangdx_stall_start_time_seconds"}
        listing = hangdx("history", "--incidents", *route).stdout
        assert f"stalled; rank {CULPRIT}" in listing and "INCIDENT" not in listing


def test_a_job_is_found_by_a_search_or_by_a_link_with_its_id(tab, page, job):
    tab.goto(f"{page.url}#token={page.token}")
    search = tab.get_by_label("Find a job or user")
    search.fill("no such words")
    expect(tab.locator("#jobs")).to_contain_text("No job fits")
    search.fill(job.name[-6:].upper())
    expect(tab.locator("#jobs tbody a")).to_have_text([job.name])
    tab.goto(f"{page.url}#/job/{quote(job.name, safe='')}")
    expect(tab.get_by_role("button", name="Snapshot now")).to_be_visible()
    expect(tab.locator("header")).to_contain_text("ranks: 4")


def test_one_ranks_stacks_come_as_a_page_of_their_own(tab, page, job, tmp_path):
    reply = page.ask("/api/v1/stacks", job=job.name, rank=CULPRIT, format="html")
    (tmp_path / "rank.html").write_bytes(reply.body)
    tab.goto((tmp_path / "rank.html").as_uri())
    expect(tab.locator(".process")).to_contain_text(f"{SHOWN}.py:{LINE}")
    expect(tab.locator(".flame")).not_to_contain_text("reduce_gradients")


def test_it_asks_for_the_token_and_says_when_that_is_wrong(tab, page):
    tab.goto(page.url)
    tab.get_by_label("Token").fill("wrong")
    tab.keyboard.press("Enter")
    expect(tab.get_by_role("alert")).to_contain_text("That token is wrong")
    tab.get_by_label("Token").fill(page.token)
    tab.keyboard.press("Enter")
    expect(tab.locator("#nodes")).to_contain_text("1 of 1 host answering")
    tab.get_by_role("button", name="Sign out").click()
    tab.reload()
    expect(tab.locator("h1")).to_have_text("Sign in")
    tab.troubles[:] = [text for text in tab.troubles if "401" not in text]


def test_it_says_what_is_gone(tab, page):
    tab.goto(f"{page.url}#token={page.token}")
    expect(tab.locator("#jobs")).to_be_visible()
    tab.goto(f"{page.url}#/job/%3Cb%3Eold")
    expect(tab.locator("header")).to_have_text(re.compile("Job <b>old.*not running"))
    tab.goto(f"{page.url}#/capture/s1")
    expect(tab.get_by_role("alert")).to_contain_text("no such capture")
    page.close()
    tab.get_by_role("link", name="hangdx").click()
    expect(tab.get_by_role("alert")).to_contain_text("does not answer")
    expect(tab.locator("img, b")).to_have_count(0)
    tab.goto("about:blank")  # its other requests may be yet to fail
    tab.troubles[:] = [text for text in tab.troubles if "Failed to load" not in text]
