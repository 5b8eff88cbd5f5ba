"""The web page, in a real browser with no network."""

import pytest
from playwright.sync_api import expect, sync_playwright


@pytest.fixture
def open_page(workspace, tool):
    complaints = []

    def open_it(recording, **options):
        workspace.stanch("report", recording, "--html", "page.html", check=True)
        page = browser.new_page(offline=True, **options)
        page.on("pageerror", lambda error: complaints.append(error))
        page.on("console", lambda message: complaints.append(message.text))
        page.on("dialog", lambda dialog: complaints.append(dialog.message))
        page.on("request", lambda r: r.url.startswith("file:") or complaints.append(r.url))
        page.goto((workspace.folder / "page.html").as_uri())
        return page

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=tool("chromium"))
        yield open_it
    assert complaints == []


def legend(page, label):
    return page.locator("#past .u-series", has_text=label).locator(".u-value")


def test_the_diagnosis_comes_first_and_users_text_stays_text(open_page, recordings):
    page = open_page(recordings / "leaky")
    expect(page.locator("main > :first-child")).to_contain_text(
        "Out of memory (your limit of 2 GB)"
    )
    for part in (page.locator(".finding"), page.locator("#diagnosis")):
        expect(part).to_contain_text('# </script><b id="bad">`|[red]\\x1b[2J')
    expect(page.locator(".finding")).to_contain_text("train() local kept (list of")
    page.check("input[value=process]")
    for part in ("h1", "#past .u-legend", "#flame"):
        expect(page.locator(part)).to_contain_text("<img src=x onerror=alert(1)>")
    expect(page.locator("img, #bad")).to_have_count(0)


def test_the_charts_answer_to_the_mouse_and_the_keyboard(open_page, recordings):
    page = open_page(recordings / "leaky")
    expect(page.locator("figcaption")).to_contain_text("Allowing for its changes of pace")
    expect(legend(page, "local kept")).to_contain_text("MB")
    expect(legend(page, "summed RSS")).to_contain_text("MB")
    at_the_end = legend(page, "local kept").inner_text()
    box = page.locator("#past .u-over").bounding_box()

    def at(share):
        page.mouse.move(box["x"] + share * box["width"], box["y"] + 50)
        page.evaluate("new Promise(requestAnimationFrame)")
        return float(legend(page, "local kept").inner_text().split()[0])

    assert at(0.5) == pytest.approx(float(at_the_end.split()[0]) / 2, rel=0.4)
    right_edge = at(0.99)
    at(0.3)
    page.mouse.down()
    at(0.5)
    page.mouse.up()
    assert at(0.99) < 0.7 * right_edge

    page.focus("#past")
    for key in ("Escape", "End"):
        page.keyboard.press(key)
    expect(legend(page, "local kept")).to_have_text(at_the_end)
    for key in ("+", "+", *["ArrowLeft"] * 12):
        page.keyboard.press(key)
    expect(legend(page, "local kept")).not_to_have_text(at_the_end)
    assert at(0.01) > 0.5 * right_edge


def test_the_flame_graph_zooms_by_keyboard(open_page, recordings):
    page = open_page(recordings / "leaky")
    frames = page.locator("#flame button", has_text="train ")
    expect(frames).to_have_count(2)
    frames.first.focus()
    expect(page.locator("#flame-detail")).to_contain_text("kept.append")
    page.keyboard.press("Enter")
    expect(frames).to_have_count(1)
    page.keyboard.press("Escape")
    expect(frames).to_have_count(2)


def test_it_follows_the_systems_colours_and_fits_a_phone(open_page, recordings):
    page = open_page(
        recordings / "fixed", color_scheme="dark", viewport={"width": 380, "height": 700}
    )
    expect(page.locator("body")).to_have_css("background-color", "rgb(20, 23, 27)")
    page.click("#theme")
    expect(page.locator("body")).to_have_css("background-color", "rgb(255, 255, 255)")
    assert page.evaluate("document.documentElement.scrollWidth") <= 380


def test_a_job_too_short_for_a_reading_still_gets_a_page(open_page, workspace):
    workspace.run("true")
    expect(open_page("rec").locator(".headline")).to_contain_text("UNDECIDED")
