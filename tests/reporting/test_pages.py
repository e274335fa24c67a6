"""The pages in a real browser."""

import shutil

import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import sync_playwright

import gmtctr
from tests.reporting.conftest import HOSTILE

QUIET = ["--disable-background-networking", "--disable-component-update"]


@pytest.fixture(scope="module")
def browser():
    if not (path := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("there is no chromium on PATH to open the pages in")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=QUIET)


@pytest.fixture(scope="module")
def pages(trained, tmp_path_factory):
    folder = tmp_path_factory.mktemp("pages")
    found = {"report": gmtctr.report(trained, by=[HOSTILE, "price"], out=folder).page}
    for name in ("gmt", "interhat-10", "autoint"):
        gmtctr.explain(trained / name, out=folder / name, rows=2)
        found[name] = folder / name / "explanation.html"
    return found


@pytest.mark.parametrize("name", ["report", "gmt", "interhat-10", "autoint"])
def test_a_page_stands_alone_fits_any_screen_and_keeps_text_as_text(browser, pages, name):
    page, requests, errors = browser.new_page(), [], []
    page.on("request", lambda request: requests.append(request.url))
    page.on("console", lambda message: errors.append(message.text))
    page.goto(pages[name].as_uri())
    assert (requests, errors) == ([pages[name].as_uri()], [])
    assert page.locator("script").count() == 0
    text = page.inner_text("main")
    assert HOSTILE in text
    assert "=shop|<b>" in text
    for width in (1280, 360):
        page.set_viewport_size({"width": width, "height": 800})
        assert page.evaluate("document.documentElement.scrollWidth") == width


def test_the_report_draws_its_intervals_to_scale_and_picks_out_a_model(browser, pages):
    page = browser.new_page()
    page.goto(pages["report"].as_uri())
    table = pd.read_csv(pages["report"].with_suffix(".csv")).dropna(subset="difference")
    zero = page.locator(".board .zero").first.evaluate("line => line.getBBox().x")
    ends = page.locator(".board .span").evaluate_all(
        "lines => lines.map(line => [line.x1.baseVal.value, line.x2.baseVal.value])"
    )
    drawn, given = np.array(ends) - zero, table[["low", "high"]].to_numpy()
    assert np.ptp(drawn) > 100
    np.testing.assert_allclose(drawn, given * np.ptp(drawn) / np.ptp(given), atol=0.5)

    chart = page.locator("figure", has_text="Calibration")
    chart.locator("li", has_text="gmt").hover()
    lit = chart.locator("g").evaluate_all(
        "gs => gs.filter(g => getComputedStyle(g).opacity == 1).map(g => g.firstChild.textContent)"
    )
    assert lit == ["gmt"]
