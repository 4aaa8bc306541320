# SPDX-License-Identifier: MIT
"""The HTML page, as Chromium draws it. No test may log an error or make a request."""
import base64
import gzip
import json
import re
from pathlib import Path

import pytest

from harness import Process, asp, start_asp, wait_until, workload
from network import Peer, connect_unix, listen_unix
from test_short_lived import burst
from test_record import commits
from use_support import Ampere

FIXTURE = Path(__file__).parent / "data/version-1.asp"
HOSTILE = '</script><img src=x onerror=alert(1)><!--&amp;"\''
SECONDS, SPIKE, CPUS = 20, 12, 256
FAST_SLOT, SLOW_SLOT = 88, 168  # from 8,192 ns and from 8,388,608 ns
PLOT = "#cpu .plot"
FLAME = "#on-cpu"


def key(name, kind="text", **more):
    return {"name": name, "title": name, "type": kind, "merge": "key", **more}


def figure(name, unit, kind="real", merge="mean", **more):
    return {"name": name, "title": name, "type": kind, "unit": unit, "merge": merge, **more}


def stack_columns(weight, unit):
    return [key("pid", "int"), key("comm"), key("frames", "stack"),
            figure(weight, unit, "int", "sum", sort=True)]


FRAMES = ["main", "serve", "compact", HOSTILE, "__proto__"]
SERVE, COMPACT, ODD = STACKS = [0, 1], [0, 2], [0, 3, 4]
TABLES = {
    "run.host": ("grid", [key("group"), key("name"), key("value")]),
    "run.notes": ("lines", [key("kind"), key("collector"), key("text")]),
    "use.cpu": ("grid", [figure("user", "ratio"), figure("system", "ratio")]),
    "use.cpus": ("grid", [key("cpu", "int"), figure("utilization", "ratio")]),
    "use.processes": ("grid", [key("pid", "int"), key("comm"), figure("cpu", "ratio")]),
    "use.interrupts": ("grid", [key("irq"), figure("interrupts", "count", "int", "sum")]),
    "pmu.topdown": ("grid", [key("level", "int"), key("node", level_before=True),
                             figure("ratio", "ratio")]),
    "runqlat.latency": ("hist", [key("comm"), figure("latency_ns", "ns", "hist", "sum")]),
    "profile.stacks": ("stacks", stack_columns("samples", "count")),
    "profile.sampling": ("none", [key("event"), figure("period", "count", "int", "last")]),
    "offcpu.stacks": ("stacks", stack_columns("time_ns", "ns")),
    "novel.things": ("grid", [key("thing"), figure("size_bytes", "bytes", "int", "sum"),
                              figure("calls_per_second", "per_second", merge="sum")]),
    "oracle.findings": ("lines", [key("kind"), key("pid", "int"), key("subject"), key("evidence"),
                                  key("next"), key("frames", "stack")]),
}


def one_second(second):
    """A calm second, or the one in which compact() runs, waits are long and CPU 200 is busy."""
    spike = second == SPIKE
    return {
        "use": {"cpu": [[0.9 if spike else 0.1, 0.05]],
                "cpus": [[cpu, float(spike and cpu == 200)] for cpu in range(CPUS)],
                "processes": [[7, HOSTILE, 0.5]],
                "interrupts": [["97", 5000]] if second % 5 == 4 else []},
        "pmu": {"topdown": [[1, "backend_bound", 0.6], [2, "memory_bound", 0.45]]},
        "runqlat": {"latency": [[HOSTILE, [90_000_000, 9_000_000, SLOW_SLOT, 10] if spike else
                                 [900_000, 9_000, FAST_SLOT, 100]]]},
        "profile": {"stacks": [[7, "server", STACKS.index(COMPACT if spike else SERVE), 40],
                               [8, HOSTILE, STACKS.index(ODD), 10]],
                    "sampling": [["cpu-clock", 10_000_000]]},
        "offcpu": {"stacks": [[7, "server", STACKS.index(SERVE), 600_000_000]]},
        "novel": {"things": [[HOSTILE, 1024, 100.0]] if spike else []},
    }


def report(command, tables, second=0, seconds=1, lost=None):
    yield {"type": "report", "command": command, "start_ns": (1_700_000_000 + second) * 10**9,
           "duration_ns": seconds * 10**9, "lost": lost or {}, "tables": list(tables)}
    for table, rows in tables.items():
        yield {"type": "rows", "command": command, "table": table, "rows": rows}


def planted_lines():
    yield {"type": "asp-recording", "version": 1, "asp": "0"}
    for number, name in enumerate(FRAMES):
        yield {"type": "frame", "id": number, "name": name, "module": HOSTILE, "build_id": "",
               "kind": "user"}
    for number, frames in enumerate(STACKS):
        yield {"type": "stack", "id": number, "frames": frames}
    for name, (view, columns) in TABLES.items():
        command, table = name.split(".")
        yield {"type": "table", "command": command, "table": table, "view": view, "max_rows": 0,
               "columns": columns}
    yield from report("run", {"host": [["system", "hostname", HOSTILE]],
                              "notes": [["skipped", "biolat", HOSTILE]]})
    for second in range(SECONDS):
        for command, tables in one_second(second).items():
            lost = {"ring_full": 2 if command == "offcpu" else 0}
            yield from report(command, tables, second, lost=lost)
        yield {"type": "commit"}
    yield from report("oracle", {"findings": [
        ["cpu-contention", 7, HOSTILE, HOSTILE, HOSTILE, STACKS.index(COMPACT)]]}, 0, SECONDS)
    yield {"type": "end"}


@pytest.fixture(scope="module")
def planted_page(tmp_path_factory):
    recording = tmp_path_factory.mktemp("html") / "planted.asp"
    recording.write_bytes(gzip.compress("".join(
        json.dumps(line) + "\n" for line in planted_lines()).encode()))
    asp("report", recording, "-o", recording.with_suffix(".html"))
    return recording.with_suffix(".html")


@pytest.fixture
def planted(browser, planted_page):
    browser.open(planted_page)
    return browser


def shares(browser, graph=FLAME):
    """Each frame's width, in percent."""
    return dict(browser.each(f"{graph} .frame", "[e.textContent, parseFloat(e.style.width)]"))


def figures(browser):
    return dict(browser.each("#run-queue .figures div", "[...e.children].map(c => c.textContent)"))


def rows(browser, place):
    return browser.each(f"{place} tbody tr", "[...e.cells].map(cell => cell.textContent)")


def select_spike(browser):
    browser.drag(".track", (SPIKE + 0.2) / SECONDS, (SPIKE + 0.8) / SECONDS)


def test_a_click_zooms_a_flame_graph(planted):
    assert shares(planted)["compact"] == pytest.approx(4)
    planted.click(f"{FLAME} .frame", "compact")
    assert shares(planted) == {"all": 100, "server": 100, "main": 100, "compact": 100}
    planted.click(f"{FLAME} button", "Reset zoom")
    assert shares(planted)["serve"] == pytest.approx(76)


def test_search_marks_frames_and_counts_each_stack_once(planted):
    planted.type(f"{FLAME} input", "SERVE")
    assert planted.each(f"{FLAME} .match") == ["server", "serve"]
    assert planted.each(f"{FLAME} .status") == ["1,000 samples · 80.0% match"]


def test_a_flame_graph_turns_over_and_splits_by_pid(planted):
    planted.choose(f"{FLAME} [title=Grouping]", 1)
    assert shares(planted)["server 7"] == pytest.approx(80)
    planted.choose(f"{FLAME} [title=Direction]", 1)
    assert planted.each(f"{FLAME} .frame")[:4] == ["all", "__proto__", "compact", "serve"]


def test_the_wall_graph_adds_time_run_to_time_waited(planted):
    assert planted.each("#off-cpu .status, #wall .status") == ["12.0 s", "22.0 s"]


def test_a_selected_spike_leads_to_its_stacks(planted):
    assert figures(planted)["count"] == "1,910"
    assert figures(planted)["p50"].endswith("µs")
    select_spike(planted)
    assert planted.each(".range")[0].startswith("12 s – 13 s")
    assert shares(planted)["compact"] == pytest.approx(80)
    assert "serve" not in shares(planted)
    assert (figures(planted)["count"], figures(planted)["mean"]) == ("10", "9.00 ms")
    planted.click("header button", "Show all")
    assert figures(planted)["count"] == "1,910"


def test_dragging_one_chart_zooms_them_all(planted):
    planted.hover("#run-queue .plot")
    planted.drag(PLOT, 0.5, 0.8)
    first, last = map(int, re.findall(r"(\d+) s", planted.each(".range")[0]))
    assert 0 < first < SPIKE < last < SECONDS
    for place in PLOT, "#cores", "#run-queue":
        ticks = planted.each(f"{place} .dygraph-axis-label-x", "parseFloat(e.textContent)")
        assert ticks and first <= min(ticks) and max(ticks) <= last
    assert planted.each(f"{FLAME} .status") == [f"{(last - first) * 50} samples"]


def test_one_busy_second_shows_among_256_cpus(planted):
    planted.hover("#cores .plot")
    hot = planted.evaluate("""(canvas => {
        const {data} = canvas.getContext('2d').getImageData(0, 0, canvas.width, canvas.height);
        const rows = new Set();
        for (let at = 0; at < data.length; at += 4)
            if (data[at] > 200 && data[at + 3] > 200) rows.add(Math.floor(at / 4 / canvas.width));
        return [...rows];
    })(document.querySelector('#cores canvas'))""")
    assert len(hot) >= 2
    assert hot == pytest.approx([2 * (CPUS - 1 - 200)] * len(hot), abs=4)
    assert "cpu 192" in planted.each("#cores .dygraph-axis-label-y")


def test_a_source_that_is_read_now_and_then_covers_its_gaps(planted):
    for across in 0.3, 0.55, 0.9:
        planted.hover("#interrupts .plot", across=across)
        assert planted.each(".tooltip .pair b") == ["1.00k/s"]


def test_the_first_screen_shows_before_the_rest_is_decoded(browser, planted_page):
    spy = browser.call("Page.addScriptToEvaluateOnNewDocument", source="""
        const parse = JSON.parse, parsed = [];
        JSON.parse = text => (parsed.push(text), parse(text));
        const decoded = () => parsed.map(parse).filter(line => line.rows).map(line => line.table);
        performance.mark = () => window.early =
            {tables: decoded(), sections: [...document.querySelectorAll('section')].map(e => e.id)};
        """)
    try:
        browser.open(planted_page)
    finally:
        browser.call("Page.removeScriptToEvaluateOnNewDocument", **spy)
    early = browser.evaluate("early")
    assert early["sections"] == ["findings", "resources", "cpu"]
    assert "findings" in early["tables"] and not {"stacks", "latency"} & set(early["tables"])
    assert {"stacks", "latency"} <= set(browser.evaluate("decoded()"))


def test_two_sockets_of_ampere_draw_frequency_power_and_numa(browser, tmp_path):
    machine, path = Ampere(tmp_path), tmp_path / "run.asp"
    recorder = start_asp("record", "--only", "use", "-o", path, "--interval", "100ms",
                         under=machine.under)
    for step in range(1, 4):
        machine.apply(recorder, lambda: machine.advance(step))
        seen = commits(path)
        wait_until(lambda: commits(path) > seen + 1, "an interval")
    recorder.stop()
    asp("report", path, "-o", tmp_path / "run.html")
    browser.open(tmp_path / "run.html")

    for place, top in ("#frequency", "3 GHz"), ("#power", "150 W"), ("#numa", "30%"):
        browser.hover(f"{place} .plot")
        assert browser.each(f"{place} .dygraph-axis-label-y")[-1] == top
        assert browser.each(f"{place} canvas", """e.getContext('2d')
            .getImageData(0, 0, e.width, e.height).data.some((alpha, at) =>
                at % 4 === 3 && alpha > 200)""")[0], "a line is drawn"
    for across in 0.3, 0.6, 0.9:
        browser.hover("#frequency .plot", across=across)
        assert browser.each(".tooltip .pair b") == ["3.00 GHz", "2.60 GHz"]
    browser.hover("#power .plot")
    assert sorted(browser.each(".tooltip .pair b")) == ["110 W", "20 W", "20 W", "95 W"]
    for place in "#cores", "#core-frequency":
        browser.hover(f"{place} .plot")
        assert browser.each(f"{place} .dygraph-axis-label-y")[-1] == "cpu 240"
    assert browser.each("#core-frequency .legend") == ["2.25 GHz3 GHz"]


def test_axes_have_units(planted):
    for place, pattern in (PLOT, r"\d+%|cpu \d+"), ("#run-queue .plot", r"[\d.]+ [nµm]?s"):
        planted.hover(place)
        labels = planted.each(f"{place} .dygraph-axis-label-y")
        assert labels and all(re.fullmatch(pattern, label) for label in labels)


def test_a_finding_comes_first_and_links_to_its_evidence(planted):
    assert planted.each("section", "e.id")[0] == "findings"
    assert planted.each(".finding a", "e.hash.split('?')[0]") == [
        "#run-queue", FLAME, "#cpu", FLAME]
    planted.click(".finding a", "Its stack")
    assert shares(planted)["compact"] == 100
    assert 0 <= planted.each(FLAME, "e.getBoundingClientRect().top")[0] < 450


@pytest.mark.parametrize("options, heading", [
    ("--comm nosuch", "No thread of the target was seen"),
    ("--only tcpretrans", "Too little was measured to rule out a problem"),
    ("--only biolat", "Nothing could be checked"),
    ("--only tsa --comm sleep", "No findings"),
])
def test_only_a_run_that_saw_threads_gets_the_all_clear(browser, tmp_path, options, heading):
    Process("sleep", 60)
    asp("triage", *options.split(), "-o", tmp_path / "run.html", "100ms")
    browser.open(tmp_path / "run.html")
    assert browser.each(".finding h3")[0] == heading
    assert len(browser.each(".finding.healthy")) == (heading == "No findings")


def test_an_unknown_table_is_drawn_and_follows_the_selection(planted):
    assert rows(planted, "#command-novel") == [[HOSTILE, "1.00 KiB", "5/s"]]
    select_spike(planted)
    assert rows(planted, "#command-novel") == [[HOSTILE, "1.00 KiB", "100/s"]]


def test_the_top_down_tree_is_indented(planted):
    assert [row[1:] for row in rows(planted, "#top-down")] == [
        ["backend_bound", "60.0%"], ["memory_bound", "45.0%"]]
    assert planted.each("#top-down td:nth-child(2) > *", "e.style.paddingLeft") == ["0em", "1.4em"]


def test_losses_and_gaps_are_announced(planted):
    assert planted.each(".chips a") == ["40 events lost", "Not measured: biolat"]
    assert ["offcpu", "40 to ring_full", ""] in rows(planted, "#trust")


def test_hostile_names_stay_text(planted, planted_page):
    for place in "h1", ".finding h3", ".finding code", "#cpu .legend span", f"{FLAME} .frame":
        assert any(HOSTILE in text for text in planted.each(place))
    for place, text in (f"{FLAME} .frame", HOSTILE), ("#cpu .card:last-child .plot", ""):
        planted.hover(place, text)
        assert HOSTILE in planted.each(".tooltip")[0]
    assert planted.each("img") == []
    assert "alert(1)" not in planted_page.read_text()


def test_it_follows_the_dark_preference(planted):
    lightness = {}
    for scheme in "dark", "light":
        planted.prefer(scheme)
        (color,) = planted.each("body", "getComputedStyle(e).backgroundColor")
        lightness[scheme] = max(map(int, re.findall(r"\d+", color)))
    assert lightness["dark"] < 64 and lightness["light"] > 192


def test_the_page_merges_intervals_as_asp_report_does(browser, tmp_path):
    asp("report", FIXTURE, "-o", tmp_path / "run.html")
    browser.open(tmp_path / "run.html")
    assert not rows(browser, "#functions")
    browser.hover("#functions")
    assert any("look_up" in row for row in rows(browser, "#functions"))
    browser.each("details", "e.open = true")
    browser.evaluate("dispatchEvent(new Event('beforeprint'))")
    assert len(browser.each(".plot canvas")) == 2 * len(browser.each(".plot")) > 0
    drawn = browser.evaluate("""
        readRecording(decodeBase64(document.getElementById('recording').textContent)).then(run =>
            Object.fromEntries(run.tables.map(table => [table.id, recordsOf(table).map(record =>
                Object.fromEntries(Object.entries(record).map(([name, value]) =>
                    [name, value instanceof Hist ? value.percentile(95) : value])))])))""")
    compared = 0
    for merged in asp("report", FIXTURE, "--format", "json").reports():
        for table, expected in merged["tables"].items():
            for ours, theirs in zip(drawn[f"{merged['command']}.{table}"], expected, strict=True):
                numbers = {name: value.get("p95") if isinstance(value, dict) else value
                           for name, value in theirs.items()
                           if isinstance(value, (int, float)) or isinstance(value, dict)
                           and "p95" in value}
                assert {name: ours[name] for name in numbers} == pytest.approx(
                    numbers, rel=2e-3, abs=1e-6), (merged["command"], table)
                compared += len(numbers)
    assert compared > 200


def saved_from(page):
    data = page.read_text().split('"application/gzip">')[-1].split("<")[0]
    page.with_suffix(".asp").write_bytes(base64.b64decode(data))
    return page.with_suffix(".asp")


def test_a_recording_saved_from_a_page_is_as_good_as_the_original(tmp_path):
    asp("report", FIXTURE, "-o", tmp_path / "run.html")
    saved = saved_from(tmp_path / "run.html")
    assert asp("report", saved).stdout == asp("report", FIXTURE).stdout
    assert asp("report", saved, FIXTURE).stdout == asp("report", FIXTURE, FIXTURE).stdout


def test_every_collector_lays_itself_out_in_sections_that_the_page_has(browser, tmp_path):
    asp("record", "--all", "-o", tmp_path / "all.html", "--", "true")
    browser.open(tmp_path / "all.html")
    placed = browser.evaluate("SECTIONS.flatMap(section => section.commands)")
    assert {"use", "tsa", "runqlat", "profile", "offcpu", "biolat", "red"} <= set(placed)
    assert browser.evaluate("SECTIONS.every(section => section.panels.every(panel => panel.view))")


def test_a_command_writes_a_page_that_holds_its_recording(browser, tmp_path):
    load = workload("bench_switch")
    load.expect("ready")
    tracer = start_asp("runqlat", "-p", load.pid, "-o", tmp_path / "live.html")
    load.send(0.1)
    load.expect("{")
    tracer.stop()
    (row,) = asp("report", saved_from(tmp_path / "live.html"), "--only", "runqlat", "--format",
                 "json").rows("latency")
    browser.open(tmp_path / "live.html")
    assert row["latency_ns"]["count"] > 0
    assert figures(browser)["count"] == f"{row['latency_ns']['count']:,}"


def test_a_full_unix_listener_is_on_the_page(browser, tmp_path):
    server = Peer("server")
    server(listen_unix, "\0<b>stuck", 20)
    server(connect_unix, "\0<b>stuck", 21)
    asp("-p", server.pid, "--duration", "0.2", "-o", tmp_path / "unix.html")
    browser.open(tmp_path / "unix.html")
    assert {"@<b>stuck", "21"} <= set(browser.each("#unix-listeners td"))
    assert "Unix listeners" in browser.each(".finding a")


def test_a_wall_clock_profile_tells_waiting_from_running(browser, tmp_path):
    asp("profile", "--wall", "-o", tmp_path / "wall.html", "--", "sleep", 0.3)
    browser.open(tmp_path / "wall.html")
    assert "user, waiting" in browser.each(f"{FLAME} .legend span")


def test_a_run_that_saw_nothing_says_so(browser, tmp_path):
    asp("tcpretrans", "-o", tmp_path / "quiet.html", "--", "true")
    browser.open(tmp_path / "quiet.html")
    assert browser.each(".empty") == ["Nothing was seen in this run"]


def test_a_comparison_colours_what_grew_and_can_show_what_vanished(browser, tmp_path):
    (tmp_path / "a.folded").write_text("app;main;same 50\napp;main;grew 20\napp;main;gone 30\n")
    (tmp_path / "b.folded").write_text("app;main;same 50\napp;main;grew 50\n")
    asp("report", tmp_path / "a.folded", tmp_path / "b.folded", "-o", tmp_path / "diff.html")
    browser.open(tmp_path / "diff.html")
    colours = "[e.textContent, e.style.backgroundColor]"
    (grew,) = (row for row in rows(browser, "#comparison") if row[0] == "grew←main")
    assert grew[-3:] == ["20.0%", "50.0%", "+150.0%"]
    assert "gone" not in shares(browser, ".flame")
    browser.choose(".flame [title=Widths]", 1)
    assert shares(browser, ".flame")["gone"] == pytest.approx(30)
    colour = dict(browser.each(".frame", colours))
    assert "--more) 100%" in colour["grew"] and "--less) 100%" in colour["gone"]
    assert ") 0%" in colour["same"]


def test_a_comparison_says_how_far_to_trust_each_run(browser, planted_page, tmp_path):
    asp("report", planted_page.with_suffix(".asp"), FIXTURE, "-o", tmp_path / "diff.html")
    browser.open(tmp_path / "diff.html")
    before, after, *notes = rows(browser, "#trust")
    assert before[:2] + before[3:6] == ["before", HOSTILE, "20.0 s", "20", "40"]
    assert after[:2] + after[3:6] == ["after", "example", "4.00 s", "4", "0"]
    assert after[6].endswith("%") and ["before", "skipped", "biolat", HOSTILE] in notes
    assert browser.each(".chips a") == ["40 events lost", "Not measured: biolat"]
    assert "new" in [row[-1] for row in rows(browser, "#comparison")]


def test_a_page_cut_short_says_so(browser, planted_page, tmp_path):
    (tmp_path / "cut.html").write_bytes(planted_page.read_bytes()[:-600])
    browser.open(tmp_path / "cut.html")
    assert "cut short" in browser.each(".failure")[0]
    browser.problems.clear()


def test_short_lived_processes_are_called_that(browser, tmp_path):
    asp("record", "--only", "tsa,runqlat", "--budget", 0.1, "--interval", "1m",
        "-o", tmp_path / "burst.html", "--", *burst(220))
    browser.open(tmp_path / "burst.html")
    assert ["short-lived", "–", "true"] in [row[:3] for row in rows(browser, "#states")]
    # Each one waits for a CPU as it is forked, under the shell's name; after that, only by chance.
    assert {"sh (short-lived)", "true (short-lived)"} & set(browser.each("#run-queue option"))
