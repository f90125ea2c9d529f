# SPDX-License-Identifier: MIT
"""The HTML report of a real hang, in a browser."""

import os

import pytest
from browser import enlarge
from harness import ROOT, hangdx, hangdx_json
from hostile import CULPRIT, LINE, NAME, SHOWN, export
from playwright.sync_api import expect

PLACE = f"{SHOWN}.py:{LINE}"


def open_report(tab, capture, folder, *flags):
    path = export(capture, "html", folder, *flags)
    tab.goto(path.as_uri())
    expect(tab.locator("footer")).to_be_visible()
    return path


def test_from_the_verdict_to_the_culprits_line_with_no_network(tab, job, tmp_path):
    path = open_report(tab, job.capture, tmp_path)
    expect(tab.locator("h1")).to_contain_text(f"HUNG Job {job.name}, since ")
    expect(tab).to_have_title(f"HUNG: job {job.name}")
    expect(tab.locator(".finding .frame.user").first).to_have_text(f"{SHOWN} {PLACE}")
    tab.get_by_role("button", name=f"Show the threads of rank {CULPRIT}").click()
    panel = tab.get_by_role("dialog")
    expect(panel.get_by_text(PLACE)).to_be_visible()
    expect(panel.locator("summary strong", has_text=SHOWN)).to_have_count(1)
    folded = panel.locator(".frame").count()
    panel.get_by_label("Show every frame").check()
    assert panel.locator(".frame").count() > folded
    assert tab.fetched == [path.as_uri()]


def test_the_graph_is_a_chain_that_ends_at_the_culprit(tab, job, tmp_path):
    open_report(tab, job.capture, tmp_path)
    layers = tab.locator("#waits .layer")
    expect(layers).to_contain_text(["culprit", "waiting for rank 2", "waiting for ranks 2–3"])
    expect(tab.locator("#waits path")).to_have_count(2)


def test_collectives_are_lined_up(tab, job, tmp_path):
    open_report(tab, job.capture, tmp_path)
    rows = tab.locator(".lineup", has_text="Group tp").first.locator("tr")
    expect(rows).to_have_text(
        ["Who#3#4", "✕ rank 2✓ finished○ not issued", "rank 3✓ finished● all_reduceFloat[16]"]
    )


def test_the_flame_graph_searches_and_zooms(tab, job, tmp_path):
    open_report(tab, job.capture, tmp_path)
    flame = tab.locator(".flame")
    for kind in "user", "python", "native":
        expect(flame.locator(f".{kind}").first).to_be_visible()
    tab.get_by_label("Find a function or file").fill("REDUCE_GRAD")
    expect(tab.locator("#stacks [role=status]")).to_have_text("On the stacks of 2 threads")
    expect(flame.locator(".match")).to_contain_text("reduce_gradients")
    flame.locator(".blamed.user", has_text=PLACE).click()
    expect(flame.get_by_text("reduce_gradients")).to_have_count(0)
    tab.get_by_label("Find a function or file").fill("Loop::run")  # only other threads have it
    expect(flame.locator(".match").first).to_be_visible()


def test_the_keyboard_reaches_a_rank_and_comes_back(tab, job, tmp_path):
    open_report(tab, job.capture, tmp_path)
    focused = tab.locator(":focus")
    tab.locator("#waits button").last.focus()
    tab.keyboard.press("Tab")
    expect(focused).to_have_attribute("data-rank", str(CULPRIT))
    for key in "ArrowRight", "Enter":
        tab.keyboard.press(key)
    expect(tab.get_by_role("dialog")).to_contain_text("reduce_activations")
    tab.keyboard.press("Escape")
    expect(focused).to_have_attribute("data-rank", "3")
    for key in "Tab", "Tab", "Tab", "ArrowDown", "ArrowDown", "ArrowRight", "ArrowDown":
        tab.keyboard.press(key)
    expect(tab.locator("#stacks .detail")).to_contain_text(PLACE)


CONTRASTS = """() => {
  const channels = (colour) => colour.match(/[\\d.]+/g).map(Number);
  const linear = (value) => ((value / 255 + 0.055) / 1.055) ** 2.4;
  const light = ([r, g, b]) => 0.2126 * linear(r) + 0.7152 * linear(g) + 0.0722 * linear(b) + 0.05;
  const behind = (element) => {
    const colour = channels(getComputedStyle(element).backgroundColor);
    return colour[3] === 0 ? behind(element.parentElement) : colour;
  };
  return [...document.querySelectorAll("main *")].filter((one) => one.innerText).map((one) => {
    const ratio = light(channels(getComputedStyle(one).color)) / light(behind(one));
    return [Math.max(ratio, 1 / ratio), one.className];
  });
}"""


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_text_has_contrast_and_no_state_is_told_by_colour_alone(tab, job, tmp_path, scheme):
    tab.emulate_media(color_scheme=scheme)
    open_report(tab, job.capture, tmp_path)
    assert min(tab.evaluate(CONTRASTS))[0] >= 4.5, min(tab.evaluate(CONTRASTS))
    assert len(set(tab.locator(".cell sup").all_inner_texts())) == 3


def test_a_phone_need_not_scroll_sideways(tab, job, tmp_path):
    tab.set_viewport_size({"width": 390, "height": 800})
    open_report(tab, enlarge(job.capture, 4096, 3001, tmp_path), tmp_path)
    assert tab.evaluate("document.documentElement.scrollWidth") == 390


def test_512_ranks_are_all_on_the_page_with_their_hosts(tab, job, tmp_path):
    open_report(tab, enlarge(job.capture, 512, 137, tmp_path, NAME), tmp_path)
    expect(tab.locator(".cell")).to_have_count(512)
    expect(tab.locator(".host.blamed .name")).to_have_text(f"{SHOWN}017")
    expect(tab.locator("#collectives h3").nth(1)).to_have_text("Group dp and 7 others like it")
    tab.locator("[data-rank='511']").click()
    expect(tab.get_by_role("dialog")).to_contain_text("step=3")


ENDS_IN_VIEW = """(name) => {
  const [outer, inner] = [name, name.firstChild].map((one) => one.getBoundingClientRect());
  return inner.left < outer.left && inner.right <= outer.right + 1;
}"""


def test_a_long_host_name_keeps_the_end_that_sets_it_apart(tab, job, tmp_path):
    open_report(tab, enlarge(job.capture, 512, 137, tmp_path, "pretrain-70b-worker-"), tmp_path)
    assert tab.locator(".host.blamed .name").evaluate(ENDS_IN_VIEW)
    shortened = tab.evaluate("['gpu017.cluster.example', '192.0.2.17'].map(withoutDomain)")
    assert shortened == ["gpu017", "192.0.2.17"]


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_every_capture_of_the_corpus_is_drawn_with_its_verdict(tab, tmp_path, scheme):
    tab.emulate_media(color_scheme=scheme)
    for capture in sorted((ROOT / "tests/corpus/captures").glob("*.hdx"))[scheme == "dark" :: 2]:
        verdict = hangdx_json("show", capture, expect=None)["verdict"]
        path = tmp_path / f"{capture.stem}.html"
        hangdx("show", capture, "-f", "html", "-o", path, expect=None)
        tab.goto(path.as_uri())
        expect(tab.locator(f"h1 .badge.{verdict['status']}")).to_be_visible()
        red = tab.locator(".cell.culprit").evaluate_all(
            "(all) => all.map((one) => one.dataset.rank)"
        )
        assert sorted(map(int, red)) == verdict["culprits"], capture.name
        assert verdict["next_step"] in "".join(tab.locator(".next").all_inner_texts())
        assert verdict["cause"] != "idle" or "moving" not in tab.locator("#waits").inner_text()
        tab.locator(".cell").last.click()
        expect(tab.get_by_role("dialog")).to_be_visible()


def test_131072_ranks_fit_10_mb_and_any_of_them_opens(tab, job, tmp_path):
    capture = enlarge(job.capture, 131072, 70137, tmp_path)
    assert open_report(tab, capture, tmp_path, "--rank=99999").stat().st_size <= 10_000_000
    panel = tab.get_by_role("dialog")
    expect(panel).to_contain_text("step=3")
    tab.keyboard.press("Escape")
    finder = tab.get_by_label("Go to a rank or host")
    finder.fill("131071")
    finder.press("Enter")
    expect(panel).to_contain_text("Rank 131071 on gpu16383")
    expect(panel).to_contain_text("reduce_gradients")
    expect(panel).to_contain_text("hangdx show --rank 131071")
    tab.keyboard.press("Escape")
    finder.fill("gpu8767")
    finder.press("Enter")
    expect(tab.locator(".cell.culprit")).to_have_attribute("data-rank", "70137")
    tab.locator("canvas").click(position={"x": 13, "y": 20})
    expect(tab.locator(".cell").first).to_have_attribute("data-rank", "0")


def test_a_dump_shows_its_threads(tab, tmp_path):
    hangdx("dump", "--pid", os.getpid(), "-f", "html", "-o", tmp_path / "dump.html")
    tab.goto((tmp_path / "dump.html").as_uri())
    expect(tab.locator(".process")).to_contain_text("MainThread")
    expect(tab.locator(".flame")).to_be_visible()
