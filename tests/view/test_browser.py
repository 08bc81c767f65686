"""Reports in headless Chromium."""

import os
import shutil
from contextlib import contextmanager

import pytest

from evocontrol.view.page import Page

playwright = pytest.importorskip("playwright.sync_api")
CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
pytestmark = pytest.mark.skipif(not (CHROMIUM or os.environ.get("CI")), reason="Chromium is not installed")

# The texts of any figure that overlap each other or stick out of it.
COLLISIONS = """() => [...document.querySelectorAll("figure svg")].flatMap((svg) => {
  const whole = svg.getBoundingClientRect();
  const texts = [...svg.querySelectorAll("text")].map((node) => [node.textContent, node.getBoundingClientRect()]);
  const shared = (a, b, low, high) => Math.min(a[high], b[high]) - Math.max(a[low], b[low]);
  const overlap = (a, b) => shared(a, b, "left", "right") > 1 && shared(a, b, "top", "bottom") > 3;
  const outside = (a) =>
    shared(a, whole, "left", "right") < a.width - 2 || shared(a, whole, "top", "bottom") < a.height - 2;
  const collides = ([, a], n) => outside(a) || texts.slice(0, n).some(([, b]) => overlap(a, b));
  return texts.filter(collides).map(([text]) => text);
})"""


@pytest.fixture(scope="module")
def browser():
    with playwright.sync_playwright() as driver:
        flags = ["--disable-gpu", "--disable-quic"]
        yield driver.chromium.launch(executable_path=CHROMIUM or "chromium", args=flags)


@contextmanager
def opened(browser, path, width=1280):
    """The page, which must raise no error and ask for nothing but itself."""
    page, errors, requests = browser.new_page(viewport={"width": width, "height": 800}), [], []
    page.on("console", lambda message: errors.append(message.text))
    page.on("pageerror", lambda error: errors.append(error))
    page.on("request", lambda request: requests.append(request.url))
    page.goto(path.as_uri())
    yield page
    page.close()
    assert errors == []
    assert requests == [path.as_uri()]


def test_the_animation_plays_pauses_and_scrubs(browser, reports):
    with opened(browser, reports["picture"]) as page:
        mass, slider = page.locator(".picture circle"), page.get_by_label("time")
        playwright.expect(mass).not_to_have_attribute("cx", mass.get_attribute("cx"))
        page.get_by_role("button", name="Pause").click()
        paused_at = slider.input_value()
        page.evaluate("new Promise((done) => setTimeout(done, 200))")
        assert slider.input_value() == paused_at

        def position(frame):
            """In metres, by the track, which runs from -1 to 3."""
            slider.fill(frame)
            left, _, right, _ = map(float, page.locator(".picture polyline").get_attribute("points").split())
            return 4 * (float(mass.get_attribute("cx")) - left) / (right - left) - 1

        assert position("0") == pytest.approx(0, abs=0.01)
        last = position(slider.get_attribute("max"))
        assert last > 0.9
        assert last == pytest.approx(float(page.locator(".readout").first.inner_text().split()[2]), abs=0.015)
        page.get_by_label("episode").select_option("The worst scenario")
        assert position(slider.get_attribute("max")) != last


def test_traces_move_and_names_stay_text(browser, reports, markup):
    with opened(browser, reports["traces"]) as page:
        cursor = page.locator(".cursor").first
        playwright.expect(cursor).not_to_have_attribute("points", cursor.get_attribute("points"))
        assert page.evaluate("window.injected") is None
        assert page.locator("img").count() == 0
        assert page.title() == page.locator("h1").inner_text() == markup
        assert page.locator(".readout").first.inner_text().startswith(markup)


@pytest.mark.parametrize("name", ["picture", "traces"])
@pytest.mark.parametrize("width", [360, 1280])
def test_nothing_overlaps_or_overflows(browser, reports, name, width):
    with opened(browser, reports[name], width) as page:
        assert page.locator("figure svg").count() >= 5
        assert page.evaluate(COLLISIONS) == []
        assert page.evaluate("document.documentElement.scrollWidth") <= width


@pytest.mark.parametrize("duration", [90, 900, 1800])
def test_the_last_tick_of_a_time_axis_is_whole(browser, duration, tmp_path):
    def draw(ax):
        ax.plot([0, duration], [0, 1])
        ax.set(xlim=(0, duration), ylabel="valve")

    page = Page("ticks")
    page.figure(draw)
    with opened(browser, page.save(tmp_path / "page.html")) as shown:
        assert shown.evaluate(COLLISIONS) == []
