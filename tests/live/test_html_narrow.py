# SPDX-License-Identifier: MIT
"""The page in a window as narrow as a phone's, in Chromium."""
import pytest

from html_incident import boxes

pytest_plugins = "html_incident"


@pytest.fixture
def narrow(browser):
    browser.resize(390, 800)
    yield browser
    browser.resize(1280, 900)


def test_a_narrow_window_has_every_figure_in_view(narrow, incident_page, comparison_page):
    for page in comparison_page, incident_page:
        narrow.open(page)
        assert narrow.evaluate("document.documentElement.scrollWidth") == 390
        cells = boxes(narrow, "td:not(.blank), .peer, .segment, .chain-picture div, .own")
        assert cells and all(0 <= box["left"] < box["right"] <= 390 for box in cells)
    assert narrow.each("#deadlocks td", "getComputedStyle(e, '::before').content")[0] == '"pid"'


def test_a_narrow_window_can_be_navigated_and_drops_a_tooltip_on_scrolling(narrow, incident_page):
    narrow.open(incident_page)
    narrow.click("nav a", "Memory")
    (bar,), (section,), (link,) = (boxes(narrow, each) for each in ("aside", "#memory", ".current"))
    assert 0 < bar["top"] < bar["bottom"] <= section["top"] < 150
    assert narrow.each(".current") == ["Memory"] and 0 <= link["left"] < link["right"] <= 390
    # A tap makes such an event, and no other when the chart has moved from under the finger.
    narrow.each("#resident .plot", """(box => e.dispatchEvent(new MouseEvent('mousemove',
        {clientX: box.x + 200, clientY: box.y + 50})))(e.getBoundingClientRect())""")
    assert narrow.each(".tooltip")
    narrow.evaluate("new Promise(done => (onscroll = () => done(), scrollBy(0, -300)))")
    assert not narrow.each(".tooltip")
