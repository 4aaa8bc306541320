# SPDX-License-Identifier: MIT
"""The page that compares two recordings, in Chromium."""
import re

from html_incident import LONG
from test_html import rows

pytest_plugins = "html_incident"


def test_a_comparison_names_its_files_and_units(browser, comparison_page):
    browser.open(comparison_page)
    before, after = browser.each(".run")
    assert re.fullmatch(r"Before\S+/monday.asp2023-11-14 22:13:20 UTC · 10.0 s · example", before)
    assert re.match(r"After\S+/tuesday.asp", after)
    assert rows(browser, "#moved-functions")[0] == [
        "checkout←main", "web", "in the function itself", "20.5 samples/s", "80.5 samples/s",
        "+292.7%"]
    assert rows(browser, "#moved-metrics") == [
        ["Threads: executing time", "web", "asp-tsa", "600 ms/s", "1.20 s/s", "+100.0%"]]
    assert "std::_Hashtable<…>::rehash_buckets(…)" in browser.each("#moved-functions .function")
    browser.hover("#moved-functions .function", "rehash_buckets")
    assert browser.each(".tooltip") == [LONG]


def test_what_is_new_sorts_as_the_largest_change(browser, comparison_page):
    browser.open(comparison_page)
    for changes in ["new", "+292.7%", "-74.1%"], ["-74.1%", "+292.7%", "new"]:
        browser.click("#moved-functions th button", "CHANGE")
        assert [row[-1] for row in rows(browser, "#moved-functions")] == changes
