# SPDX-License-Identifier: MIT
"""The Perfetto format, read by the rules of Perfetto's importer. The field numbers are those of
its perfetto_trace.proto."""
import collections
import json
import struct
from pathlib import Path
from types import SimpleNamespace

import pytest
from pytest import approx

from harness import asp, start_asp
from why_support import BACK, Client, server, stop_after_replies

FIXTURE = Path(__file__).parent / "data/version-1.asp"
BEGIN, END, INSTANT, COUNTER = 1, 2, 3, 4


def decode(data):
    """A protobuf message: the values of each field, as numbers or bytes."""
    fields, at = collections.defaultdict(list), 0

    def varint():
        nonlocal at
        end = next(i for i in range(at, len(data)) if data[i] < 128) + 1
        value = sum((byte & 127) << 7 * nth for nth, byte in enumerate(data[at:end]))
        at = end
        return value

    while at < len(data):
        number, wire = divmod(varint(), 8)
        size = {0: 0, 1: 8}.get(wire) if wire != 2 else varint()
        fields[number].append(data[at:at + size] if wire else varint())
        at += size
    return fields


def first(fields, number, default=None):
    return next(iter(fields[number]), default)


class Trace:
    def __init__(self, path):
        self.tracks, self.slices, self.flows = {}, [], []
        self.counters = collections.defaultdict(list)
        self._open, self._flows = collections.defaultdict(list), {}
        events = []
        for packet in map(decode, decode(path.read_bytes())[1]):
            assert packet[10] == [1]
            if packet[60]:
                self._describe(decode(packet[60][0]))
            else:
                event = decode(packet[11][0])
                events.append((packet[8][0], self.tracks[event[11][0]], event))
        for time, track, event in sorted(events, key=lambda each: each[0]):
            self._take(time, track, event)
        assert not self._flows and not any(self._open.values())

    def _describe(self, fields):
        parent = self.tracks[fields[5][0]] if fields[5] else SimpleNamespace(pid=None, tid=None)
        owner = decode(first(fields, 4) or first(fields, 3, b""))
        self.tracks[fields[1][0]] = SimpleNamespace(
            uuid=fields[1][0], name=first(fields, 2, b"").decode(), is_counter=bool(fields[8]),
            pid=first(owner, 1, parent.pid), tid=first(owner, 2, parent.tid))

    def _take(self, time, track, event):
        (kind,) = event[9]
        assert track.is_counter == (kind == COUNTER)
        if kind == COUNTER:
            self.counters[track.tid, track.name].append((time, *struct.unpack("d", event[44][0])))
        elif kind == END:
            self._open[track.uuid].pop().end = time
        else:
            details = {note[10][0].decode(): note[6][0].decode() if note[6] else note[4][0]
                       for note in map(decode, event[4])}
            it = SimpleNamespace(name=event[23][0].decode(), track=track, start=time, end=time,
                                 details=details)
            self.slices.append(it)
            self._open[track.uuid] += [it] * (kind == BEGIN)
            self.flows += [(self._flows.pop(flow), it) for flow in event[48]]
            self._flows.update(dict.fromkeys(event[47], it))

    def named(self, start):
        return [each for each in self.slices if each.name.startswith(start)]


def test_a_request_has_its_segments_in_their_threads_and_an_arrow_for_the_reply(tmp_path):
    front, back = server(), server(BACK)
    tracer = start_asp("why", "--exact", "--slower-than", "1ns", "-p", f"{front.pid},{back.pid}",
                       "-o", tmp_path / "run.asp", "10m")
    Client().get(f"/nap/30/call/{BACK}/nap/50")
    stop_after_replies(tracer, front)
    asp("report", tmp_path / "run.asp", "-o", tmp_path / "run.pftrace")
    tables = asp("report", tmp_path / "run.asp", "--only", "why", "--format", "json")
    trace = Trace(tmp_path / "run.pftrace")

    row = tables.rows("requests")[0]
    (request,) = (each for each in trace.named("GET") if each.details["id"] == row["id"])
    assert (request.end - request.start, request.track.name) == (row["duration_ns"], row["service"])
    parts = [each for each in trace.slices if each.details.get("request") == row["id"]]
    assert [(each.start - request.start, each.end - each.start, each.track.tid,
             each.name.split()[0]) for each in parts] == \
        [(each["offset_ns"], each["duration_ns"], each["tid"], each["state"])
         for each in tables.rows("segments") if each["request"] == row["id"]]
    naps = [each for each in parts if each.name == "sleep"]
    assert [each.track.pid for each in naps] == [front.pid, back.pid]
    assert all("nap" in each.details["frames"].split(" < ") for each in naps)
    assert (request, parts[0]) in trace.flows
    assert (back.pid, front.pid) in [(a.track.pid, b.track.pid) for a, b in trace.flows
                                     if (a.name, b.name) == ("wakes", "woken")]


def planted(path, *intervals, options=()):
    """A recording of asp-why, each of whose seconds is a list of requests and one of segments."""
    names = {"services": "service", "requests": "id start duration_ns answered path",
             "segments": "request offset_ns duration_ns depth state pid tid"}
    types = {"service": "text", "path": "text", "state": "text", "start": "time",
             "answered": "bool"}
    lines = [{"type": "asp-recording", "version": 2}]
    lines += [{"type": "table", "command": "why", "table": table, "max_rows": 0,
               "view": "requests" if table == "services" else "none",
               "columns": [{"name": name, "type": types.get(name, "int"), "merge": "key",
                            "sort": (table, name) == ("requests", "duration_ns")}
                           for name in columns.split()]} for table, columns in names.items()]
    for second, tables in enumerate(intervals, 1):
        lines.append({"type": "report", "command": "why", "start_ns": second * 10**9,
                      "duration_ns": 10**9, "lost": {}, "tables": list(names)})
        lines += [{"type": "rows", "command": "why", "table": table, "rows": rows}
                  for table, rows in zip(("requests", "segments"), tables)]
    path.write_text("".join(json.dumps(line) + "\n" for line in [*lines, {"type": "end"}]))
    asp("report", path, "-o", path.with_suffix(".pftrace"), *options)
    return Trace(path.with_suffix(".pftrace"))


@pytest.mark.parametrize("options", [[], ["--interval", "1m"]])
def test_requests_that_overlap_or_span_intervals_are_each_whole(tmp_path, options):
    trace = planted(
        tmp_path / "run.asp",
        ([[1, 100, 50, 0, "/late"], [2, 120, 30, 0, "/hung"], [3, 90, 40, 1, "/quick"]],
         [[1, 0, 50, 0, "disk", 7, 8], [3, 0, 40, 0, "lock", 7, 8]]),
        ([[1, 100, 80, 1, "/late"], [2, 120, 90, 0, "/hung"]], [[1, 50, 30, 0, "sleep", 7, 8]]),
        options=options)
    assert sorted((each.name, each.start, each.end) for each in trace.slices) == [
        ("/hung", 120, 210), ("/late", 100, 180), ("/quick", 90, 130), ("disk", 100, 150),
        ("lock", 90, 130), ("sleep", 150, 180)]


def test_a_counter_has_the_time_that_a_thread_spent_in_a_state(tmp_path):
    asp("report", FIXTURE, "-o", tmp_path / "run.pftrace")
    counters = Trace(tmp_path / "run.pftrace").counters
    threads = asp("report", FIXTURE, "--only", "tsa", "--format", "json").rows("threads")
    assert threads[0]["user_ns"] > 10**8
    for row in threads:
        for state in "user", "queued", "network", "lock", "idle":
            values = counters[row["tid"], f"thread {row['tid']} {state}"]
            area = sum(percent / 100 * (end - start)
                       for (start, percent), (end, _) in zip(values, values[1:]))
            assert area == approx(row[f"{state}_ns"]) and (not values or values[-1][1] == 0)


def test_data_without_requests_or_states_makes_no_trace(tmp_path):
    out = tmp_path / "run.pftrace"
    assert "asp-why or asp-tsa" in asp("runqlat", "-o", out, status=2).stderr
    assert "asp-why or asp-tsa" in asp("report", FIXTURE, "--only", "profile", "-o", out,
                                       status=1).stderr
    assert not out.exists()
