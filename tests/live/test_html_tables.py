# SPDX-License-Identifier: MIT
"""The titles, totals and order of the page's tables, in Chromium."""
from pytest import approx

from harness import asp
from html_incident import estimated_recording, total, write_recording
from test_html import key, rows

pytest_plugins = "html_incident"


def test_a_graph_of_bytes_says_which(browser, tmp_path):
    tables = {"heap.stacks": ("stacks", [key("frames", "stack"), total("allocated_bytes", "bytes"),
                                         total("held_bytes", "bytes", sort=True)])}
    recording = write_recording(tmp_path / "heap.asp", tables, [{"heap": {"stacks": [[0, 9, 1]]}}])
    asp("report", recording, "-o", tmp_path / "heap.html")
    browser.open(tmp_path / "heap.html")
    assert browser.each(".flame h3") == ["Stacks: bytes held"]


def test_a_total_does_not_add_a_function_to_its_callers(browser, tmp_path):
    tables = {"profile.functions": ("grid", [key("pid", "int"), key("function"),
                                             total("self", "count"), total("total", "count")])}
    second = {"profile": {"functions": [[7, "main", 1, 10], [7, "work", 9, 9]]}}
    asp("report", write_recording(tmp_path / "a.asp", tables, [second]), "-o", tmp_path / "a.html")
    browser.open(tmp_path / "a.html", "#functions?functions.only=pid:7")
    browser.hover("#functions")
    assert browser.each("#functions tfoot td") == ["Total", "", "10", ""]


def test_resources_with_errors_or_saturation_come_first(incident):
    assert [row[:2] for row in rows(incident, "#use")][:4] == [
        ["tcp", "all"], ["pressure", "io"], ["disk", "sda"], ["filesystem", "/0"]]
    assert incident.each("#use .warn") == ["60", "9"]


def test_a_second_sort_reverses_and_keeps_the_readers_place(incident):
    place = "#command-novel"

    def state():
        return ([row[0] for row in rows(incident, place)],
                incident.each(f"{place} [aria-sort]", "[e.textContent, e.ariaSort]"))

    incident.click(f"{place} th button", "size")
    assert state() == (["eth9", "eth0", "eth10", "none"], [["size", "descending"]])
    incident.press("Enter")
    assert state() == (["eth10", "eth0", "eth9", "none"], [["size", "ascending"]])
    incident.click(f"{place} th button", "thing")
    assert state() == (["eth0", "eth9", "eth10", "none"], [["thing", "ascending"]])

    scrolled = f"[scrollY, document.querySelector('{place} .scroll').scrollLeft]"
    incident.hover(f"{place} th button", "column_11")
    before = incident.evaluate(scrolled)
    incident.click(f"{place} th button", "column_11")
    assert incident.evaluate(scrolled) == approx(before, abs=16) and min(before) > 100
    assert incident.evaluate("document.activeElement.textContent").endswith("column_11")


def test_estimated_stacks_are_called_that(browser, tmp_path):
    asp("report", estimated_recording(tmp_path / "run.asp"), "-o", tmp_path / "run.html")
    browser.open(tmp_path / "run.html")
    assert "90.0%, 60.0% estimated" in browser.each(".meter")
