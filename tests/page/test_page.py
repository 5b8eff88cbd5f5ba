"""The web page of stored recordings, in Chromium and Firefox, with no network."""

import re
import shutil

import pages
import pytest
from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect, sync_playwright

DESK, PHONE = {"width": 1280, "height": 800}, {"width": 390, "height": 664}
# Playwright drives a stock Firefox by WebDriver BiDi.
PROGRAMS = {"chromium": ("chromium", None), "firefox": ("firefox-esr", "moz-firefox")}
NOWHERE = {"server": "http://127.0.0.1:1"}  # This dead proxy stops a browser's own requests.
JOBS = [*pages.ALTERED, "token_pretraining", "evaluation_spike", "address_space_limit"]
JOBS += ["gpu_two_ranks", "gpu_large_batch"]
UNITS = {"B": 1, "KB": 2**10, "MB": 2**20, "GB": 2**30}
only_chromium = pytest.mark.parametrize("browser", ["chromium"], indirect=True)
expect.set_options(timeout=60_000)


@pytest.fixture(scope="module", params=PROGRAMS)
def browser(request):
    program, channel = PROGRAMS[request.param]
    path = shutil.which(program) or pytest.skip(f"{program} is not installed")
    with sync_playwright() as playwright:
        kind = getattr(playwright, request.param)
        yield kind.launch(executable_path=path, channel=channel, proxy=NOWHERE)


@pytest.fixture
def open_page(browser, tmp_path):
    complaints, opened = [], []

    def open_it(job, viewport=DESK, **options):
        (file := tmp_path / f"{job}.html").write_text(pages.page_of(job), encoding="utf-8")
        opened.append(page := browser.new_page(viewport=viewport, **options))
        page.set_default_timeout(120_000)
        page.on("pageerror", lambda error: complaints.append(error))
        page.on("console", lambda message: complaints.append(message.text))
        page.on("dialog", lambda dialog: complaints.append(dialog.message))
        page.on("request", lambda r: r.url.startswith(("file:", "data:")) or complaints.append(r))
        page.goto(file.as_uri())
        return page

    yield open_it
    for page in opened:
        page.close()
    assert complaints == []


def edges(locator):
    return locator.first.evaluate("node => node.getBoundingClientRect().toJSON()")


def size_in(row):
    number, unit = row.locator(".value").inner_text().split()
    return float(number) * UNITS[unit]


def time_shown(page):
    return page.evaluate("history.state.range")


def faults(page):
    return {v["id"]: v["nodes"][0]["html"] for v in Axe().run(page).response["violations"]}


@pytest.mark.parametrize("job", JOBS)
def test_every_page_is_accessible_and_fits_a_phone(open_page, job):
    page = open_page(job)
    assert faults(page) == {}
    page.click("#theme")
    page.set_viewport_size(PHONE)
    page.wait_for_timeout(100)
    assert faults(page) == {}
    assert page.evaluate("document.documentElement.scrollWidth") <= PHONE["width"]
    assert not re.search("NaN|undefined|Infinity", page.locator("main").inner_html())


@pytest.mark.parametrize("viewport", [DESK, PHONE], ids=["desk", "phone"])
def test_the_answer_is_on_the_first_screen(open_page, viewport):
    page = open_page("lidar_onpolicy", viewport)
    expect(page.locator(".headline")).to_contain_text(re.compile("LEAK.*Out of memory .* in about"))
    rows = page.locator("article .answer")
    assert rows.locator("dt").all_inner_texts()[-4:] == ["keeps", "holder", "fix", "run"]
    expect(rows.locator(".run")).to_contain_text("stanch fix train.py")
    assert edges(rows)["bottom"] <= viewport["height"]


def test_a_buffer_that_will_not_fit_is_bad_news(open_page):
    colours = set()
    for job, word in (("arcade_q_learning", "BOUNDED"), ("too_large", "TOO LARGE")):
        page = open_page(job)
        expect(verdict := page.locator(".headline .verdict")).to_have_text(word)
        colours.add(verdict.evaluate("node => getComputedStyle(node).backgroundColor"))
    assert len(colours) == 2
    assert not re.search("levels off|[Ii]f it does not fit", page.locator("main").inner_text())
    for label in ("now", "runs out in", "buffers full", "your limit of 600 MB"):
        expect(page.locator("#future .label", has_text=label)).to_have_count(1)


def test_a_healthy_job_is_told_why_top_climbs(open_page):
    page = open_page("token_pretraining")
    expect(page.locator(".remarks")).to_contain_text("mapped files")
    expect(page.locator("#past .band:not(.steady), #past .beside")).to_have_count(0)


def test_a_death_and_a_peak_are_marked_and_have_a_flame_graph(open_page):
    for job, mark in (("evaluation_spike", "died at"), ("checkpoint_peak", "peak ")):
        page = open_page(job)
        expect(page.locator("#past .label", has_text=mark)).to_have_count(1)
        frames = page.locator("#peak .graph").inner_text()
        assert any(line in frames for line in pages.stored.answer_of(job).culprits)


def test_users_text_stays_text(open_page):
    page = open_page("markup")
    for part in (".finding", "#legend", "#growth"):
        expect(page.locator(part).first).to_contain_text('<b id="bad">\\x1b[2J<img src=x')
    expect(page.locator("img, #bad")).to_have_count(0)


def test_hiding_a_layer_restacks(open_page):
    page = open_page("behind_both")

    def height_of(band):
        return edges(page.locator("#past"))["bottom"] - edges(page.locator(band))["bottom"]

    floor = height_of("#past .band.plain")
    assert height_of("#past .band.leak") > floor + 5
    for box in page.locator("#legend label:not(.leak, .rss) input").all():
        box.uncheck()
    assert height_of("#past .band.leak") == pytest.approx(floor, abs=1)


def test_the_worker_that_leaks_stands_apart(open_page):
    page = open_page("driving_vector_env")
    page.check("input[value=process]")
    expect(page.locator("#legend .leak")).to_contain_text("(pid ")
    expect(page.locator("#legend .plain", has_text="3 processes")).to_have_count(1)


def test_each_machine_has_its_chart(open_page):
    page = open_page("machines")
    for host, tone in (("beta", "leak"), ("gamma", "bounded")):
        page.select_option("select[name=machine]", host)
        expect(page.locator("#past .band:not(.plain)")).to_have_class(f"band {tone}")


def test_a_gpu_job_opens_on_its_card_and_has_the_host_too(open_page):
    page = open_page("gpu_kept_outputs")
    assert page.locator("select[name=machine] option").all_inner_texts() == ["cuda:0", "host"]
    expect(page.locator("#legend .leak")).to_contain_text("predictions")
    expect(page.locator("#future .label", has_text="cuda:0's 1 GB")).to_have_count(1)
    page.select_option("select[name=machine]", "host")
    expect(page.locator("#legend .leak")).to_have_count(0)


def test_the_chart_answers_to_the_mouse_and_the_keyboard(open_page):
    page = open_page("lidar_onpolicy")
    leak, box = page.locator("#legend .leak"), edges(page.locator("#past"))
    at_the_end = size_in(leak)

    def at(share):
        page.mouse.move(round(box["x"] + share * box["width"]), round(box["y"] + 50))
        return size_in(leak)

    assert at(0.55) == pytest.approx(at_the_end / 2, rel=0.3)
    at(0.3)
    page.mouse.down()
    at(0.5)
    page.mouse.up()
    assert at(0.99) < 0.7 * at_the_end

    page.focus("#past")
    for key in ("Escape", "End"):
        page.keyboard.press(key)
    assert size_in(leak) == at_the_end and time_shown(page) is None
    for _ in range(12):
        page.keyboard.press("+")
    start, end = time_shown(page)
    assert 2 <= end - start < 15 and start > 30


def test_the_view_and_the_theme_survive_a_change_of_view_and_back(open_page, browser):
    page = open_page("driving_vector_env")
    page.click("#theme")
    page.click("button[name=closer]")
    zoomed = time_shown(page)
    page.check("input[value=process]")
    if browser.browser_type.name == "firefox":  # Playwright loses a page that Firefox restores.
        page.reload()
    else:
        page.goto("about:blank")
        page.go_back()
    expect(page.locator("input[value=process]")).to_be_checked()
    expect(page.locator("#legend .leak")).to_contain_text("(pid ")
    assert zoomed and time_shown(page) == zoomed
    expect(page.locator("body")).to_have_css("background-color", "rgb(20, 23, 27)")


def test_the_flame_graph_shows_the_line_that_keeps_and_zooms_by_keyboard(open_page):
    page = open_page("behind_both")
    trunks, out = (
        page.locator("#growth .graph > * > .frames > .frame"),
        page.locator("#growth .out"),
    )
    expect(page.locator("#growth .leak.keeps").first).to_contain_text("kept at")
    page.locator("#growth .graph button").first.focus()
    page.keyboard.press("Escape")
    expect(trunks).to_have_count(2)
    page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    expect(trunks).to_have_count(1)
    out.click()
    expect(trunks).to_have_count(2)


@only_chromium
def test_two_fingers_zoom(open_page):
    page = open_page("lidar_onpolicy", PHONE, has_touch=True, is_mobile=True)
    page.locator("#past").scroll_into_view_if_needed()
    screen, y = page.context.new_cdp_session(page), edges(page.locator("#past"))["y"] + 100
    for kind, apart in (("Start", 20), ("Move", 40), ("Move", 80), ("End", None)):
        fingers = [{"x": 200 + side * apart, "y": y} for side in (-1, 1)] if apart else []
        screen.send("Input.dispatchTouchEvent", {"type": f"touch{kind}", "touchPoints": fingers})
    page.locator("button[name=whole][aria-disabled=false]").wait_for()
    start, end = time_shown(page)
    assert 10 < start < end < 50


@only_chromium
def test_on_paper_the_charts_do_not_overlap(open_page):
    page = open_page("behind_both", color_scheme="dark")
    page.emulate_media(media="print")
    expect(page.locator("body")).to_have_css("background-color", "rgb(255, 255, 255)")
    assert edges(page.locator("#legend"))["bottom"] <= edges(page.locator("#future svg"))["top"]
    assert edges(page.locator("#past svg"))["bottom"] <= edges(page.locator("#legend"))["top"]
