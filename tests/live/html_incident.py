# SPDX-License-Identifier: MIT
"""Made-up recordings of an incident and of a regression, and fixtures that make pages of them."""
import gzip
import json

import pytest

from harness import asp
from test_html import HOSTILE, figure, key, report

SECONDS, SPIKE = 10, 6
START_NS = 1_700_000_000 * 10**9
MS = 10**6
WATERFALL = "#slowest-requests"
LONG = ("std::_Hashtable<" + "std::pair<std::basic_string<char> const, shop::Cart>, " * 6
        + "true>::rehash_buckets(unsigned long, unsigned long const&)")
FRAMES = [("main", "/app"), ("checkout", "/app"), ("export_rows", "/app"), (LONG, "/app"),
          ("waiting for db (20) at 127.0.0.1:5432, called from checkout (shop.py:44)", "web"),
          ("waiting for a lock held by db (21)", "db"),
          ("sleeping in export_rows (report.py:11)", "db"), ("running", "web"),
          ("waiting for db (22) at 127.0.0.1:5432", "web"), ("schedule", "[kernel]")]
CHECKOUT, EXPORT, REHASH, CHAIN, RUNNING, OTHER_WORKER, NO_LOCK, EXPORT_ASLEEP = range(8)
STACKS = [[0, 1], [0, 2], [0, 1, 3], [4, 5, 6], [7], [8, 5, 6], [4, 6], [0, 2, 9]]


def hidden(name, kind="int"):
    return {"name": name, "type": kind, "merge": "key"}


def total(name, unit="ns", **more):
    return figure(name, unit, "int", "sum", **more)


# With no host, asp-report adds no findings of its own.
TABLES = {
    "why.services": ("grid", [
        key("service"), key("pid", "int"), key("comm"), key("port", "int"),
        figure("requests_per_second", "per_second"), figure("duration_ns", "ns", "hist", "sum"),
        total("slow_ns", sort=True), total("typical_ns")]),
    "why.causes": ("none", [
        key("service"), hidden("kind", "text"), hidden("pid"), key("chain", "stack"),
        total("time_ns", sort=True), {**total("typical_ns"), "title": None},
        figure("share", "ratio", merge="sum", share_of="time_ns", share_within="service")]),
    "why.calls": ("none", [key("service"), key("via"), key("address"), key("pid", "int"),
                           key("comm"), total("time_ns"), total("typical_ns")]),
    "why.requests": ("none", [
        key("id", "int"), key("start", "time"), key("service"), total("duration_ns"), key("path"),
        key("answered", "bool"), key("kind"), key("chain", "stack")]),
    "why.segments": ("none", [
        *(key(name, "int") for name in ("request", "offset_ns", "duration_ns", "depth")),
        key("state"), key("pid", "int"), key("tid", "int"), key("comm"), key("object"),
        key("waker_tid", "int"), key("frames", "stack")]),
    "use.resources": ("grid", [
        key("resource"), key("name"), total("errors", "count"), figure("utilization", "ratio"),
        figure("saturation", None)]),
    "use.processes": ("grid", [key("pid", "int"), key("comm"),
                               figure("rss_bytes", "bytes", "int", "last")]),
    "tsa.deadlocks": ("grid", [key("pid", "int"), key("comm")]),
    "tsa.threads": ("bars", [key("pid", "int"), key("tid", "int"), total("busy_ns", sort=True),
                             total("user_ns", glyph="u"), total("lock_ns", glyph="l")]),
    "accept.listeners": ("grid", [key("port", "int")]),
    "runqlat.latency": ("hist", [key("pid", "int"), key("comm"),
                                 figure("latency_ns", "ns", "hist", "sum")]),
    "offcpu.stacks": ("stacks", [key("pid", "int"), key("comm"), key("frames", "stack"),
                                 total("time_ns", sort=True)]),
    "novel.things": ("grid", [key("thing"), total("size", "count"),
                              *(total(f"a_rather_wide_column_{n}", "count") for n in range(12))]),
    "oracle.findings": ("lines", [
        key("kind"), key("subject"), hidden("pid"), hidden("victim_pid"), hidden("service", "text"),
        key("chain", "stack"), hidden("collector", "text"), hidden("table", "text"),
        hidden("window_start", "time"), hidden("window_ns"), hidden("frames", "stack")]),
}
WHOLE_RUN, THAT_SECOND = [START_NS, SECONDS * 10**9], [START_NS + SPIKE * 10**9, 10**9]
FINDINGS = [
    ["request-sleep", "db (21)", 21, None, "web :80", CHAIN, "why", "causes", *THAT_SECOND, None],
    ["memory-growth", "leaker", 9, None, None, None, "use", "processes", *WHOLE_RUN, None],
    ["deadlock", "second", 31, None, None, None, "tsa", "deadlocks", *WHOLE_RUN, None],
    ["cpu-contention", "hog", 40, 10, None, None, "runqlat", "latency", *THAT_SECOND, None],
    ["stopped", "db", 21, None, None, None, "offcpu", "stacks", *WHOLE_RUN, None],
    ["lock-contention", "db", 21, None, None, None, "tsa", "threads", *WHOLE_RUN, EXPORT_ASLEEP],
    ["accept-backlog", "port 81", None, None, None, None, "accept", "listeners", *WHOLE_RUN, None],
]


def hist(ns, count):
    octave = ns.bit_length() - 4
    return [ns * count, ns, 8 * octave + (ns >> octave), count]


def requests_in(second):
    """Each second has one of 20 ms. The spike also has one of 200 ms, which waits for a lock."""
    start = START_NS + second * 10**9 + 300 * MS
    tables = {
        "services": [["web :80", 10, "web", 80, 50.0, hist(2 * MS, 49), 20 * MS, 80 * MS],
                     ["db :5432", 19, "db", 5432, 9.0, hist(MS, 9), 50 * MS, 9 * MS]],
        "causes": [["web :80", "slow-code", 10, RUNNING, 20 * MS, 0, 1.0],
                   ["db :5432", "slow-code", 20, RUNNING, 1, 90 * MS, 1.0]],
        "calls": [["web :80", None, HOSTILE, None, None, 0, 10 * MS]],
        "requests": [[second + 1, start, "web :80", 20 * MS, "/", 1, "slow-code", RUNNING]],
        "segments": [[second + 1, 0, 20 * MS, 0, "running", 10, 11, "web", None, None, None]],
    }
    if second == SPIKE:
        tables["services"].append(["web :80", 10, "web", 80, 50.0, hist(200 * MS, 1), 200 * MS, 0])
        tables["causes"] += [["web :80", "sleep", 21, CHAIN, 110 * MS, 0, 0.55],
                             ["web :80", "sleep", 21, OTHER_WORKER, 50 * MS, 0, 0.25],
                             ["web :80", "sleep", 21, NO_LOCK, 30 * MS, 0, 0.15],
                             ["web :80", "sleep", 23, NO_LOCK, 10 * MS, 0, 0.05]]
        tables["calls"] += [["web :80", None, "127.0.0.1:5432", 20, "db", 180 * MS, 0],
                            ["web :80", "127.0.0.1:5432", "10.0.0.9:53", None, None, 18 * MS, 0]]
        tables["requests"].append([99, start, "web :80", 200 * MS, HOSTILE, 1, "sleep", CHAIN])
        tables["segments"] += [[99, offset * MS, length * MS, *rest] for offset, length, *rest in [
            [0, 10, 0, "running", 10, 11, "web", None, None, None],
            [10, 180, 0, "call", 10, 11, "web", "127.0.0.1:5432", 20, CHECKOUT],
            [10, 150, 1, "lock", 20, 20, "db", None, 21, None],
            [10, 150, 2, "sleep", 21, 21, HOSTILE, None, None, EXPORT],
            [160, 30, 1, "running", 20, 20, "db", None, None, None],
            [190, 10, 0, "running", 10, 11, "web", None, None, None]]]
    return tables


def one_second(second):
    return {
        "why": requests_in(second),
        "use": {"resources": [*(["filesystem", f"/{n}", None, 0.5, None] for n in range(12)),
                              ["interrupts", "all", None, 0.01, 1.5],
                              ["pressure", "io", None, None, 60.0], ["disk", "sda", 0, 0.3, 9.0],
                              ["tcp", "all", 1, None, 0.0]],
                "processes": [*([100 + n, "big", 1 << 30] for n in range(9)),
                              [9, "leaker", (second + 1) << 20]]},
        "tsa": {"deadlocks": [[30, "first"], [31, "second"]],
                "threads": [[pid, tid, 500 * MS, 100 * MS, 400 * MS]
                            for pid, tid in [(10, 11), (21, 21), (21, 24)]]},
        "accept": {"listeners": [[80], [81]]},
        "runqlat": {"latency": [[10, "web", hist(8 * MS, 3)], [40, "hog", hist(9000, 100)]]},
        "offcpu": {"stacks": [[10, "web", CHECKOUT, 300 * MS], [21, "db", EXPORT, 100 * MS]]},
        "novel": {"things": [[name, size, *[1000] * 12] for name, size in
                             [("eth10", 1), ("none", None), ("eth9", 3), ("eth0", 2)]]},
    }


def write_recording(path, tables, seconds, findings=()):
    lines = [{"type": "asp-recording", "version": 2, "asp": "0"}]
    lines += [{"type": "frame", "id": number, "name": name, "module": module, "build_id": "",
               "kind": "kernel" if module == "[kernel]" else "user"}
              for number, (name, module) in enumerate(FRAMES)]
    lines += [{"type": "stack", "id": number, "frames": frames}
              for number, frames in enumerate(STACKS)]
    for name, (view, columns) in tables.items():
        command, table = name.split(".")
        lines.append({"type": "table", "command": command, "table": table, "view": view,
                      "max_rows": 0, "columns": [
                          {field: value for field, value in column.items() if value is not None}
                          for column in columns]})
    if "run.host" in tables:
        lines += report("run", {"host": [["system", "hostname", "example"]]})
    for second, commands in enumerate(seconds):
        for command, own in commands.items():
            lines += report(command, own, second)
        lines.append({"type": "commit"})
    if findings:
        lines += report("oracle", {"findings": findings}, 0, SECONDS)
    lines.append({"type": "end"})
    path.write_bytes(gzip.compress("".join(json.dumps(line) + "\n" for line in lines).encode()))
    return path


def estimated_recording(path):
    """Of 100 ns waited, 90 have whole stacks, and 60 of those are estimated from other threads."""
    tables = {"run.host": ("grid", [key("group"), key("name"), key("value")]),
              "offcpu.stacks": TABLES["offcpu.stacks"],
              "offcpu.coverage": ("none", [total("whole_ns"), total("unsampled_ns")]),
              "offcpu.sampling": ("none", [total("estimated_ns")])}
    return write_recording(path, tables, [{"offcpu": {
        "stacks": [[10, "web", CHECKOUT, 90]], "coverage": [[90, 10]], "sampling": [[60]]}}])


@pytest.fixture(scope="module")
def incident_page(tmp_path_factory):
    recording = write_recording(tmp_path_factory.mktemp("views") / "incident.asp", TABLES,
                                map(one_second, range(SECONDS)), FINDINGS)
    asp("report", recording, "-o", recording.with_suffix(".html"))
    return recording.with_suffix(".html")


@pytest.fixture
def incident(browser, incident_page):
    browser.open(incident_page)
    return browser


def boxes(browser, selector):
    return browser.each(selector, "e.getBoundingClientRect().toJSON()")


def open_request(browser):
    return browser.each(f"{WATERFALL} .request[aria-pressed=true] b")


@pytest.fixture(scope="module")
def comparison_page(tmp_path_factory):
    folder = tmp_path_factory.mktemp("comparison")
    tables = {
        "run.host": ("grid", [key("group"), key("name"), key("value")]),
        "profile.stacks": ("stacks", [key("comm"), key("frames", "stack"),
                                      total("samples", "count", sort=True)]),
        "use.cpu": ("grid", [figure("load1", None, merge="last")]),
        "tsa.threads": ("grid", [key("comm"), total("executing_ns")]),
    }

    def side(name, stacks, load, ms):
        return write_recording(folder / name, tables, [
            {"profile": {"stacks": [["web", stack, n + second % 2] for stack, n in stacks.items()]},
             "use": {"cpu": [[load]]}, "tsa": {"threads": [["web", ms * MS]]}}
            for second in range(SECONDS)])

    asp("report", side("monday.asp", {CHECKOUT: 20, EXPORT: 40}, 0.1, 600),
        side("tuesday.asp", {CHECKOUT: 80, EXPORT: 10, REHASH: 30}, 9.0, 1200),
        "-o", folder / "diff.html")
    return folder / "diff.html"
