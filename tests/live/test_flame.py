# SPDX-License-Identifier: MIT
"""The page's flame graphs, its address and its keys."""
import gzip
import json
import sys
from urllib.parse import quote

import pytest

from firefox import Firefox
from harness import asp, wait_until
from test_html import figure, key, report

ON, OFF = "#on-cpu", "#off-cpu"
SECONDS, SPIKE = 10, 6
PAIR = "std::pair<std::basic_string<char, std::char_traits<char>, std::allocator<char> >, long>"
LONG = (f"std::size_t storage::engine::detail::SortedTable<{PAIR}, std::less<{PAIR} > >"
        f"::rebalance({PAIR} const&, int) const")
DEEP = ["main", *(f"layer{depth}" for depth in range(60)), "take_lock"]
FRAMES = {
    "main": {}, "serve": {}, "parse": {}, "render": {}, "compact": {}, "walk": {}, "tiny": {},
    "malloc": {}, "free": {}, "freeze": {}, "realloc": {}, LONG: {}, "[jit]": {"module": "[jit]"},
    "schedule": {"module": "[kernel]", "kind": "kernel"},
    "total@12": {"module": "[python]", "file": "/srv/cart.py", "line": 12},
    "total@15": {"module": "[python]", "file": "/srv/cart.py", "line": 15},
    "total@7": {"module": "[python]", "file": "/srv/tax.py", "line": 7},
    "Shop.pay": {"module": "[java]", "file": "Shop.java", "line": 3},
    "main.flush": {"file": "/src/shop.go", "line": 9},
    **{name: {} for name in DEEP},
}
# The samples of each second, as PID, TID, stack and count. They add up to 2,000.
RUNNING = [
    (7, 7, "main;serve;parse;malloc", 300), (7, 7, "main;serve;render;malloc", 100),
    (7, 7, "main;serve;render", 200), (7, 7, "main;serve;render;free", 50),
    (7, 7, "main;serve;freeze", 50), (7, 7, "main;serve;realloc;tiny", 1),
    (7, 7, "main;serve;realloc", 49), (7, 8, "main;walk;walk;walk;malloc", 200),
    (7, 8, f"main;{LONG}", 200), (7, 8, "main;[jit]", 50),
    (9, 9, "main;total@12", 300), (9, 9, "main;total@15", 100),
    (9, 9, "main;Shop.pay;total@7", 200), (9, 9, "main;main.flush;schedule", 150),
    (9, 9, ";".join([*DEEP, "schedule"]), 50),
]
COMPACT = (7, 7, "main;compact", 4)
WAITING = [(7, 7, RUNNING[-1][2], 10**8), (9, 9, RUNNING[-1][2], 3 * 10**8),
           (9, 9, "main;total@12", 6 * 10**9)]
STACKS = [stack for _, _, stack, _ in [*RUNNING, COMPACT]]


def planted_lines():
    def table(command, name, view, *columns):
        return {"type": "table", "command": command, "table": name, "view": view, "max_rows": 0,
                "columns": columns}

    def rows(stacks):
        return [[pid, tid, "server", STACKS.index(stack), weight]
                for pid, tid, stack, weight in stacks]

    yield {"type": "asp-recording", "version": 1, "asp": "0"}
    for number, (name, more) in enumerate(FRAMES.items()):
        yield {"type": "frame", "id": number, "name": name.split("@")[0], "module": "/bin/server",
               "build_id": "", "kind": "user", **more}
    for number, stack in enumerate(STACKS):
        yield {"type": "stack", "id": number,
               "frames": [list(FRAMES).index(name) for name in stack.split(";")]}
    for command, weight, unit in ("profile", "samples", "count"), ("offcpu", "time_ns", "ns"):
        yield table(command, "stacks", "stacks", key("pid", "int"), key("tid", "int"), key("comm"),
                    key("frames", "stack"), figure(weight, unit, "int", "sum", sort=True))
    yield table("profile", "sampling", "none", key("event"),
                figure("period", "count", "int", "last"))
    yield table("oracle", "findings", "lines", key("kind"), key("pid", "int"), key("subject"),
                key("evidence"), key("next"), key("frames", "stack"))
    for second in range(SECONDS):
        yield from report("profile", {"stacks": rows(RUNNING + [COMPACT] * (second == SPIKE)),
                                      "sampling": [["cpu-clock", 10**6]]}, second)
        yield from report("offcpu", {"stacks": rows(WAITING)}, second)
        yield {"type": "commit"}
    yield from report("oracle", {"findings": [
        [kind, 9, "server", "", "", STACKS.index(RUNNING[-1][2])]
        for kind in ("lock-contention", "cpu-bound-thread")]}, 0, SECONDS)
    yield {"type": "end"}


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    recording = tmp_path_factory.mktemp("flame") / "planted.asp"
    recording.write_bytes(gzip.compress("".join(
        json.dumps(line) + "\n" for line in planted_lines()).encode()))
    asp("report", recording, "-o", recording.with_suffix(".html"))
    return recording.with_suffix(".html")


@pytest.fixture
def page(browser, path):
    browser.open(path)
    return browser


def status(page, graph=ON):
    wait_until(lambda: page.each(graph, "e.ariaBusy") == ["false"], "the search")
    return page.each(f"{graph} .status")[0]


def widths(page, place=f"{ON} > .frames-window"):
    return page.each(f"{place} .frame", "[e.textContent, Math.round(parseFloat(e.style.width))]")


def listed(page, graph=ON):
    """Each function's name, and its weight without and with its callees."""
    return page.each(f"{graph} .function-list tbody tr",
                     "[...e.cells].slice(0, 3).map(cell => cell.firstChild.textContent)")


def selected(page):
    return "".join(page.each(f"{ON} .selection .function"))


def search(page, query):
    page.each(f"{ON} input", "e.select()")
    page.call("Input.insertText", text=query)
    return status(page)


def is_in_view(page, selector):
    """Neither off the screen nor scrolled out of its box."""
    return page.each(selector, """(({x, y, width, height}) => e.contains(
        document.elementFromPoint(x + width / 2, y + height / 2)))
        (e.getBoundingClientRect())""") == [True]


def test_a_small_zoom_shows_with_its_own_total_and_a_way_back(page):
    page.type(f"{ON} input", "compact")
    page.press("Enter", "Escape")
    assert status(page) == "4 of 20,004 samples (<0.1%)"
    assert page.each(f"{ON} .zoomed") == ["compact"]
    assert page.each(f"{ON} .frame", "e.style.backgroundColor.includes('--card')") == [
        True, True, True, False], "its callers fade"
    page.drag(".track", 0.02, 0.08)
    assert status(page) == "2,000 of 2,000 samples (100.0%) · the zoomed frame is not here"
    page.click(f"{ON} .frame", "all")
    assert status(page) == "2,000 samples"


def test_its_stack_opens_the_graph_of_the_finding_at_its_process(page):
    page.click(f"{OFF} .frame", "total")
    page.click(f"{OFF} button", "Hide stacks")
    page.choose(f"{OFF} [title=Direction]", 1)
    for rank, graph, total in (1, OFF, "3.00 s of 64.0 s (4.7%)"), \
                              (2, ON, "500 of 20,004 samples (2.5%)"):
        page.click(f".finding:nth-child({rank}) a", "Its stack")
        assert page.each(f"{graph} .zoomed") == ["take_lock"] and status(page, graph) == total
        assert is_in_view(page, f"{graph} .zoomed")
        assert widths(page, graph)[1] == ["server 9/9", 100]


def test_a_link_restores_the_view_and_back_undoes_each_step(page, path):
    def view():
        return status(page), widths(page), page.each(f"{ON} :is(input, select)", "e.value")

    views = [view()]
    for step in (lambda: page.drag(".track", 0.52, 0.78),
                 lambda: page.choose(f"{ON} [title=Grouping]", 1),
                 lambda: page.click(f"{ON} .frame", "render"),
                 lambda: page.click(f"{ON} button", "Hide frame"),
                 lambda: page.click(f"{ON} .frame", "serve"),
                 lambda: (page.click(f"{ON} input"), page.press(*"^ma&#"), page.press(*"|e$"))):
        step()
        assert view() not in views
        views.append(view())
    fragment = page.evaluate("location.hash")
    for earlier in reversed(views[:-1]):
        page.back()
        assert view() == earlier
    page.open(path, fragment)
    assert view() == views[-1] and is_in_view(page, f"{ON} .zoomed")
    page.click("nav a", "Findings")
    assert page.evaluate("location.hash") == fragment.replace(ON, "#findings")
    page.back()
    assert is_in_view(page, f"{ON} .zoomed")


@pytest.mark.parametrize("action", ["Hide stacks", "Hide frame", "Focus"])
def test_a_reload_keeps_what_was_done_to_a_process(page, action):
    page.choose(f"{ON} [title=Grouping]", 1)
    page.click(f"{ON} .frame", "server 9/9")
    page.click(f"{ON} button", action)
    before = status(page), widths(page)
    page.reload()
    assert (status(page), widths(page)) == before
    assert page.each(f"{ON} .filters .own") == ["server 9/9"]


def test_scrolling_puts_the_section_in_the_address(page, path):
    page.hover("#wall .frame")
    assert page.evaluate("location.hash") == "#code"
    page.open(path, "#code")
    assert is_in_view(page, "#code h2") and not is_in_view(page, "h1")


def test_a_fragment_is_only_text(browser, path):
    odd = quote("<img src=x onerror=alert(1)>")
    keys = "by leaves widths hide drop focus callers callers-zoom list sort".split()
    browser.open(path, f"#%E0]{odd}?time=9-1.2.3&__proto__=1&%=%&on-cpu.search={odd}" +
                 "".join(f"&on-cpu.{key}=constructor" for key in keys))
    assert status(browser) == "20,004 samples · no match" and browser.each("img") == []


def test_a_pattern_that_never_ends_leaves_the_page_alive(page):
    assert search(page, "(.*)*(.*)*=") == "20,004 samples · the pattern takes too long; simplify it"
    assert search(page, "^free$") == "20,004 samples · 2.5% match"


def test_search_takes_patterns_and_lists_what_it_finds(page):
    assert search(page, "^malloc|free$") == "20,004 samples · 32.5% match"
    assert listed(page) == [["malloc", "6,000", "6,000"], ["free", "500", "500"]]
    page.press("Enter", "Enter", "Enter", "Shift+Enter")
    assert status(page) == "2,000 of 20,004 samples (10.0%) · 32.5% match · 2 of 4"
    for text, name in ("[jit]", "[jit]"), ("rebalance(std", "rebalance(…) const"):
        search(page, text)
        assert page.each(f"{ON} .function-list .own") == [name]


def test_a_match_too_narrow_to_draw_is_marked_and_reached(page):
    assert search(page, "tiny") == "20,004 samples · <0.1% match"
    assert page.each(f"{ON} .match", "e.offsetWidth") == [3]
    page.click(f"{ON} .function-list button", "tiny")
    assert widths(page)[-2:] == [["realloc", 100], ["tiny", 100]]


def test_the_keyboard_alone_selects_a_time_moves_and_zooms(page):
    page.press("Tab", "End", *["ArrowLeft"] * 4, "Shift+ArrowRight", "Shift+ArrowRight",
               "Shift+ArrowLeft")
    assert page.each(".range")[0].startswith("5 s – 7 s") and status(page) == "4,004 samples"
    page.press("Escape")
    assert status(page) == "20,004 samples"
    for _ in range(40):
        if not page.each(f"{ON} .frames-window:focus"):
            page.press("Tab")
    for arrow, name in zip(
            "Down Down Down Down Left Up Left Left Left".split(),
            "server main serve render realloc serve main.flush layer0 compact".split()):
        page.press(f"Arrow{arrow}")
        assert selected(page) == name and len(page.each(f"{ON} .cursor")) == 1
    page.press("Enter")
    assert status(page).startswith("4 of")
    page.press("c", "/", *"zz", "Escape")
    assert page.each(f"{ON} input", "e.value") == [""] and page.each(f"{ON} .callers .frame")
    page.press("Escape")
    assert status(page) == "20,004 samples"


def test_callers_and_callees_sum_every_call_and_recursion_once(page):
    page.click(f"{ON} .frame", "malloc")
    page.click(f"{ON} button", "Callers and callees")
    assert status(page) == "6,000 of 20,004 samples (30.0%)"
    assert widths(page, f"{ON} .callers")[:4] == [["malloc", 100], ["parse", 50], ["render", 17],
                                                  ["walk", 33]]
    page.click(f"{ON} .callers .frame", "walk")
    page.click(f"{ON} button", "Callers and callees")
    assert status(page) == "2,000 of 20,004 samples (10.0%)"
    assert [name for name, _ in widths(page, ON)] == ["walk", "main", "server",
                                                      "walk", "walk", "walk", "malloc"]


def test_a_frame_is_focused_or_hidden_and_the_graph_says_so(page):
    page.click(f"{ON} .frame:nth-child(n+3)", "serve")
    page.click(f"{ON} button", "Focus")
    page.click(f"{ON} .frame", "render")
    page.click(f"{ON} button", "Hide frame")
    assert status(page) == "7,500 of 20,004 samples (37.5%)"
    assert widths(page)[:4] == [["serve", 100], ["free", 7], ["freeze", 7], ["malloc", 13]]
    page.click(f"{ON} .frame", "malloc")
    page.click(f"{ON} button", "Hide stacks")
    assert status(page) == "3,500 of 20,004 samples (17.5%)"
    assert page.each(f"{ON} .filters .own") == ["serve", "render", "malloc"]
    page.click(f"{ON} .filters button", "serve")
    assert status(page) == "14,004 of 20,004 samples (70.0%)"


def test_namesakes_stay_apart(page):
    page.choose(f"{ON} [title=Grouping]", 1)
    assert widths(page)[1:4] == [["server 7/7", 38], ["server 7/8", 22], ["server 9/9", 40]]
    search(page, "total")
    assert listed(page) == [["total", "4,000", "4,000"], ["total", "2,000", "2,000"]]
    assert page.each(f"{ON} td.module") == ["cart.py", "tax.py"]


@pytest.mark.parametrize("command", ["profile", "offcpu"])
def test_a_commands_own_page_can_tell_processes_apart(browser, tmp_path, command):
    script = """import os, time
child = os.fork()
while time.process_time() < 0.25:
    sum(range(500_000))
    time.sleep(0.001)
if child:
    print(os.getpid(), os.wait()[0])"""
    pids = asp(command, "--exact", "-o", tmp_path / "a.html", "--", sys.executable, "-c",
               script).stdout.split()
    browser.open(tmp_path / "a.html")
    browser.choose("[title=Grouping]", 1)
    browser.type(".flame input", "python3 ")
    assert len(pids) == 2
    assert {row[0] for row in listed(browser, ".flame")} == {f"python3 {pid}" for pid in pids}
    assert "PID" not in browser.each("#functions th", "e.textContent.toUpperCase()")


def test_frames_have_their_languages_colour_and_their_lines(page):
    legend, hues = (dict(page.each(f"{ON} {place}", f"[e.textContent, parseFloat({css}.slice(4))]"))
                    for place, css in ((".legend span", "e.firstChild.style.background"),
                                       (".frame.bright", "e.style.backgroundColor")))
    for name, language in ("serve", "user"), ("schedule", "kernel"), ("total", "Python"), \
                          ("Shop.pay", "Java"), ("main.flush", "Go"), ("[jit]", "JIT"):
        assert language == min(legend, key=lambda one: abs(legend[one] - hues[name]))
    page.hover(f"{ON} .frame", "total")
    assert page.each(".tooltip .muted") == ["/srv/cart.py:12 · 75.0%", "/srv/cart.py:15 · 25.0%",
                                            "Python"]
    assert page.each(".striped", "[e.closest('.flame').id, e.textContent]") == [["wall", "total"]]


@pytest.mark.parametrize("width", [1280, 390])
def test_a_long_name_and_the_controls_fit_the_window(page, width):
    def overflowing(selector):
        return page.each(selector, f"""(({{left, right, bottom}}) => left < 0 || right > {width} ||
            e.matches('.tooltip') && bottom > innerHeight)(e.getBoundingClientRect())""")

    page.resize(width, 700)
    search(page, "rebalance")
    page.hover(f"{ON} .function-list .own")
    assert is_in_view(page, f"{ON} .function-list .own")
    page.hover(f"{ON} .match", across=0.9)
    assert LONG in page.each(".tooltip")[0] and overflowing(".tooltip") == [False]
    assert page.each(f"{ON} .match .own", "[e.textContent, e.offsetLeft < 20]") == [
        ["rebalance(…) const", True]]
    page.evaluate("new Promise(done => (onscroll = () => done(), scrollBy(0, -9)))")
    assert not page.each(".tooltip")
    page.click(f"{ON} .match")
    page.click(f"{ON} button", "Callers and callees")
    assert not any(overflowing(f"{ON} :is(button, select, input, td, .status, .selection)"))


def open_folded(browser, folder, text):
    (folder / "a.folded").write_text(text)
    asp("report", folder / "a.folded", "-o", folder / "a.html")
    browser.open(folder / "a.html")


def test_other_tools_frames_keep_their_names_and_languages(browser, tmp_path):
    frames = {"JS:*render /srv/views/page.js:67:35": ("JS:*render", "JavaScript"),
              "JS:~emit node:events:466:44": ("JS:~emit", "JavaScript"),
              "total (/srv/cart.py:12)": ("total", "Python"),
              "com/shop/Cart.total_[i]": ("total_[i]", "JIT")}
    open_folded(browser, tmp_path, "".join(f"app;{name} 1\n" for name in frames))
    for name, (own, language) in frames.items():
        browser.hover(".frame", name)
        assert browser.each(".frame:hover .own")[0].split()[0] == own
        assert browser.each(".tooltip .muted")[-1] == language


def test_a_function_is_one_whether_or_not_a_stack_begins_with_it(browser, tmp_path):
    open_folded(browser, tmp_path, "walk;leaf 30\nmain;walk;leaf 20\nmain 50\n")
    browser.click(".frame", "walk")
    browser.click(".flame button", "Callers and callees")
    assert status(browser, ".flame") == "50 of 100 (50.0%)"


def test_differential_weights_are_shown_as_given(browser, tmp_path):
    open_folded(browser, tmp_path, "app;parse 12.5 1234.75\napp;log 0.001 0.002\n")
    assert status(browser, ".flame") == "12.501 → 1,234.752"


@pytest.mark.parametrize("weights, shown, total", [
    ((0.1, 0.2, 0.0004), ("0.1", "0.2", "0.0004"), "0.3004"),
    ((1500000, 2500000, 12.5), ("1,500,000", "2,500,000", "12.5"), "4,000,012.5"),
])
def test_folded_weights_are_shown_as_given(browser, tmp_path, weights, shown, total):
    open_folded(browser, tmp_path, "app;parse {}\napp;render {}\napp;log {}\n".format(*weights))
    assert status(browser, ".flame") == total
    browser.click(".flame button", "Functions")
    assert [row[:2] for row in listed(browser, ".flame")] == [
        ["render", shown[1]], ["parse", shown[0]], ["log", shown[2]]]
    browser.hover(".frame", "render")
    assert browser.each(".tooltip .pair span") == [shown[1]]


def test_a_comparisons_list_leads_to_a_function_that_vanished(browser, tmp_path):
    (tmp_path / "a.folded").write_text("app;same 70\napp;gone 30\n")
    (tmp_path / "b.folded").write_text("app;same 100\n")
    asp("report", tmp_path / "a.folded", tmp_path / "b.folded", "-o", tmp_path / "diff.html")
    browser.open(tmp_path / "diff.html")
    browser.click(".flame button", "Functions")
    browser.click(".function-list button", "gone")
    assert browser.each(".zoomed") == ["gone"]
    assert status(browser, ".flame") == "30 → 0 (30.0% of all)"


@pytest.mark.timeout(120)
def test_firefox_opens_a_link_searches_zooms_and_goes_back(path, tmp_path):
    def wait_for(text):
        wait_until(lambda: firefox.each(f".ready {ON} .status") == [text], text)

    firefox = Firefox(tmp_path)
    firefox.call("Navigate", url=f"{path.as_uri()}{ON}?time=6-7&on-cpu.search=^malloc")
    wait_for("2,004 samples · 29.9% match")
    firefox.call("ElementClick", id=firefox.find(f"{ON} .frame", "parse"))
    wait_for("300 of 2,004 samples (15.0%) · 29.9% match")
    firefox.call("Back")
    wait_for("2,004 samples · 29.9% match")
