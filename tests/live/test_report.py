# SPDX-License-Identifier: MIT
"""asp-report on files: a recording of version 1, folded stacks, and damaged ones of each."""
import bisect
import gzip
import itertools
import json
import random
import re
from pathlib import Path

import pytest

from harness import asp

# Four seconds of tests/workloads/serve. It is never to be made again: old files must still open.
FIXTURE = Path(__file__).parent / "data/version-1.asp"
PACKED = FIXTURE.read_bytes()
PLAIN = gzip.decompress(PACKED)
LINES = PLAIN.splitlines(keepends=True)
FOLDED = b"app;main;parse 20\napp;main;look up 40\napp;main;reply;write_[k] 40\n"


@pytest.fixture
def save(tmp_path):
    def write(data, name="file"):
        (tmp_path / name).write_bytes(data)
        return tmp_path / name
    return write


def samples(*args):
    rows = asp("report", FIXTURE, "--only", "profile", "--format", "json", *args).rows("stacks")
    return sum(row["samples"] for row in rows)


def samples_by_interval():
    """From the file itself, as docs/internals/recording-format.md describes it."""
    lines = [line for line in map(json.loads, LINES)
             if (line.get("command"), line.get("table")) == ("profile", "stacks")]
    column = [column["name"] for column in lines[0]["columns"]].index("samples")
    return [sum(row[column] for row in line["rows"]) for line in lines[1:]]


def test_version_1_opens_without_privileges():
    with open(FIXTURE, "rb") as file:
        text = asp("report", "-", caps=[], stdin=file).stdout
    for part in "example", "== profile ==", "look_up", "== runqlat ==", "distribution":
        assert part in text


def test_the_lock_addresses_of_an_old_recording_become_names(save, tmp_path):
    rows = {"locks": [[8, "0x7f5a10", 9 * 10**9, 5, 9, "b", 1, "a"],
                      [8, "0x7f5a20", 10**6, 1, 10, "a", 1, "b"]],
            "lock_waits": [[8, "0x7f5a20", 10**6, 1, 10, "a", 9, "b"]],
            "deadlocks": [[1, 8, 10, "a", "0x7f5a10", 9, "b"]]}
    added = "".join(json.dumps({"type": "rows", "command": "tsa", "table": name, "rows": its})
                    + "\n" for name, its in rows.items()).encode()
    old = save(b"".join(line + added * line.startswith(b'{"type":"report","command":"tsa"')
                        for line in LINES))
    result = asp("report", old, "--format", "json")
    assert [[row["lock"] for row in result.rows(name)] for name in rows] == \
        [["futex#1", "futex#2"], ["futex#2"], ["futex#1"]]
    asp("report", old, "-o", tmp_path / "new.asp")
    assert "0x7f5a" not in result.stdout + gzip.open(tmp_path / "new.asp", "rt").read()


def test_any_range_adds_up_its_intervals():
    counts = samples_by_interval()
    assert len(counts) == 4 and min(counts) > 0
    assert samples() == sum(counts)
    assert samples("--from", 1, "--to", "3s") == sum(counts[1:3])
    steps = asp("report", FIXTURE, "--only", "profile", "--format", "json", "--interval", 2)
    assert [report["tables"]["sampling"][0]["samples"] for report in steps.reports()] == \
        [sum(counts[:2]), sum(counts[2:])]
    assert "covers 4.00 s" in asp("report", FIXTURE, "--from", "1m", status=1).stderr
    assert "earlier" in asp("report", FIXTURE, "--from", 3, "--to", 2, status=2).stderr


def test_shares_are_those_of_the_whole_range():
    rows = asp("report", FIXTURE, "--only", "profile", "--format", "json").rows("functions")
    for row in rows:
        assert row["total_ratio"] == pytest.approx(row["total"] / sum(samples_by_interval()),
                                                   rel=1e-4)
    assert rows[0]["function"] == "look_up"


def test_folded_output_takes_the_stacks_of_one_collector():
    result = asp("report", FIXTURE, "--format", "folded")
    assert sum(result.folded().values()) == sum(samples_by_interval())
    assert "--only offcpu" in result.stderr


def test_a_part_can_be_saved_as_a_recording(tmp_path):
    part = tmp_path / "part.asp"
    asp("report", FIXTURE, "--from", 2, "-o", part)
    assert asp("report", part, "--format", "json").stdout == \
        asp("report", FIXTURE, "--from", 2, "--format", "json").stdout
    assert "being read" in asp("report", part, "-o", part, "--force", status=2).stderr


@pytest.mark.parametrize("clean", [PLAIN, FOLDED], ids=["recording", "folded"])
def test_files_as_editors_save_them_read_like_clean_ones(save, clean):
    expected = asp("report", save(clean), "--format", "json").stdout
    for data in (gzip.compress(clean), clean.rstrip(),
                 b"\xef\xbb\xbf" + clean.replace(b"\n", b" \r\n\r\n")):
        assert asp("report", save(data), "--format", "json").stdout == expected


def test_every_prefix_gives_whole_intervals_or_says_there_are_none(save):
    counts, seen = samples_by_interval(), set()
    for size in range(20, len(PACKED), len(PACKED) // 60):
        result = asp("report", save(PACKED[:size]), "--format", "json", status=None)
        if result.status:
            assert result.status == 1 and not seen and not result.stdout
            continue
        assert "cut short" in result.stderr
        assert len({report["duration_ns"] for report in result.reports()}) == 1
        seen.add(result.rows("sampling")[0]["samples"])
    assert len(seen) >= 3 and seen <= {sum(counts[:n]) for n in range(1, 5)}


BAD_FILES = {
    "empty": (b"", "empty"),
    "newer": (PLAIN.replace(b'"version":1', b'"version":3', 1), "version 3"),
    "json output": (b'{"schema":1,"command":"use"}\n', "JSON output"),
    "foreign json": (b'{"traceEvents":[]}\n', "asp-record"),
    "binary": (b"\x7fELF\2\1\1\0", "binary"),
    "perf.data": (b"PERFILE2h\0\0\0", "perf script -i FILE | asp-report -"),
    "gzipped twice": (gzip.compress(PACKED), "gunzip it once"),
    "plain after gzip": (gzip.compress(FOLDED) + FOLDED, "appended"),
    "pprof of many names": (bytes.fromhex("0a060885011086010a06088701108801"), "pprof"),
    "pprof from Go": (bytes.fromhex("48d0c1a5f3b9e0d1c2185a040801100260010a0408031004"), "pprof"),
    "utf-16": (FOLDED.decode().encode("utf-16"), "UTF-16"),
    "cr": (FOLDED.replace(b"\n", b"\r"), "CR within"),
    "prose": (b"Dear reader,\n", "neither"),
    "checksum": (PACKED[:-8] + b"\0\0\0\0" + PACKED[-4:], "corrupt"),
    "garbled": (b"".join(LINES[:9] + [b"{oops\n"] + LINES[9:]), "line 10"),
    "two in one": (PACKED + PACKED, "appended"),
    "deep": (LINES[0] + b"[" * 100000 + b"\n", "nests deeper"),
    "long line": (LINES[0] + b"x" * (9 << 20), "8 MiB"),
    "bomb": (gzip.compress(LINES[0]) + gzip.compress((b" " * 65535 + b"\n") * 256) * 500,
             "expands"),
    "no weight": (FOLDED + b"app;main\n", "line 4"),
    "negative weight": (FOLDED + b"app;main -3\n", "line 4"),
    "only weights": (b"1\n2\n", "no stacks"),
    "two weights, cut short": (b"a;b 1 2\na;c 3 4\na;d 5", "cut short"),
}


@pytest.mark.parametrize("name", BAD_FILES)
def test_a_bad_file_is_refused_with_its_cause(save, name):
    data, cause = BAD_FILES[name]
    result = asp("report", save(data), status=1)
    assert cause in result.stderr and result.stderr.count("\n") == 1 and not result.stdout


def test_a_page_is_told_from_the_recording_in_it(tmp_path):
    asp("report", FIXTURE, "-o", tmp_path / "run.html")
    assert "Save the recording" in asp("report", tmp_path / "run.html", status=1).stderr


def test_an_oversized_file_is_refused_unread(save):
    path = save(PLAIN)
    with open(path, "ab") as file:
        file.truncate(257 << 20)
    assert "256 MiB" in asp("report", path, status=1).stderr


def distinct_names(lines):
    return "".join(f"app;{';'.join(f'fn{line}_{depth}' for depth in range(20))} 1\n"
                   for line in range(lines)).encode()


def within(kib, *args):
    return asp(*args, under=["prlimit", f"--as={kib << 10}"], status=None)


def least_kib(*args):
    """The address space, to 4 KiB, in which this succeeds."""
    return 4 * bisect.bisect(range(1 << 18), False, key=lambda n: not within(4 * n, *args).status)


@pytest.mark.unsanitized
def test_distinct_names_take_a_small_multiple_of_their_size(save):
    data = distinct_names(10000)
    room = least_kib("report", save(FOLDED)) + 28 * len(data) // 1024
    assert within(room, "report", save(data)).status == 0


@pytest.mark.unsanitized
@pytest.mark.parametrize("source, ending", [("asp", "json"), ("asp", "html"), ("asp", "prom"),
                                            ("folded", "asp"), ("folded", "pb.gz")])
def test_running_out_of_memory_says_so_and_leaves_no_file(save, tmp_path, source, ending):
    path, out = save(PACKED if source == "asp" else distinct_names(200)), tmp_path / f"a.{ending}"
    asp("report", path, "-o", out)
    expected, failures = out.read_bytes(), 0
    out.unlink()
    # The reader sets 8 MiB aside for the longest line.
    for kib in itertools.count(least_kib("--version") + (8 << 10) - 256, 48):
        result = within(kib, "report", path, "-o", out)
        if not result.status:
            break
        assert result.status == 1 and "out of memory" in result.stderr
        assert list(tmp_path.iterdir()) == [path]
        failures += 1
    assert failures > 5 and out.read_bytes() == expected


def test_no_change_to_one_value_crashes_it(save):
    chance = random.Random(1)
    values = [None, -1, 0, 2**62, 1e300, "", "\x1b[2J", "stack", "hist", True, [], {}, [[]]]
    lines = [json.loads(line) for line in LINES]
    by_type = [[n for n, line in enumerate(lines) if line["type"] == kind]
               for kind in ("table", "rows", "report", "stack", "frame")]

    def damage(node):
        key = chance.choice(list(node) if isinstance(node, dict) else range(len(node)))
        if isinstance(node[key], (dict, list)) and node[key] and chance.random() < 0.9:
            damage(node[key])
        else:
            node[key] = chance.choice(values)

    statuses = set()
    for turn in range(150):
        number = chance.choice(chance.choice(by_type))
        line = json.loads(LINES[number])
        damage(line)
        path = save(b"".join([*LINES[:number], json.dumps(line).encode() + b"\n",
                              *LINES[number + 1:]]))
        result = asp("report", path, *[FIXTURE] * (turn % 3 == 2), status=None)
        assert "\x1b" not in result.stdout + result.stderr
        statuses.add(result.status)
    assert statuses == {0, 1}


def test_folded_stacks_from_any_tool_come_back_unchanged(save):
    result = asp("report", save(b"# a comment\n" + FOLDED), "--format", "folded")
    assert sorted(result.stdout.splitlines()) == sorted(FOLDED.decode().splitlines())


@pytest.mark.parametrize("weights", [("0.45", "0.3", "0.05"), ("0.000045", "0.00003", "0.000005")])
def test_fractions_keep_their_shares(save, tmp_path, weights):
    folded = "app;render {}\napp;parse {}\napp;log {}\n"
    path = save(folded.format(*map(float, weights)).encode())  # as 4.5e-05
    asp("report", path, "-o", tmp_path / "copy.asp")
    for source in path, tmp_path / "copy.asp":
        assert asp("report", source, "--format", "folded").stdout == folded.format(*weights)
    shown = re.findall(r"^(\S+)%  (\S+)  app", asp("report", path).stdout, re.M)
    assert [(round(float(share)), float(weight)) for share, weight in shown] == \
        list(zip((56, 38, 6), map(float, weights)))


def test_a_comparison_keeps_the_shares_of_the_weights_that_it_scales(save):
    before, after = save(b"a;b 1\na;c 1\na;d 2\n", "before"), save(b"a;b 1\n", "after")
    assert asp("report", before, after, "--format", "folded").stdout == \
        "a;b 0.25 1\na;d 0.5 0\na;c 0.25 0\n"


@pytest.mark.parametrize("data", [b"app;parse 30\n 7\n", b"7\r\napp;parse 30\r\n"])
def test_a_weight_with_no_stack_is_kept(save, data):
    assert asp("report", save(data), "--format", "folded").stdout == "app;parse 30\n[no stack] 7\n"


def test_a_process_named_like_a_comment_keeps_its_stacks(save):
    path = save(b"#1;main 5\n# a;b 3\n#total 12\n#2;main 4\n")
    assert asp("report", path, "--format", "folded").stdout == "#1;main 5\n#2;main 4\n"


def test_a_folded_file_has_no_collector_to_choose(save):
    assert "leave out --only" in asp("report", save(FOLDED), "--only", "offcpu", status=1).stderr
    assert "leave out --interval" in asp("report", save(FOLDED), "--interval", 1, status=1).stderr


def test_two_folded_files_are_compared_by_share(save):
    before = save(FOLDED.replace(b"app", b"app-17"), "before")
    after = save(b"app-23;main;parse 40\napp-23;main;look up 120\n"
                 b"app-23;main;reply;write_[k] 40\n", "after")
    worst = asp("report", before, after, "--format", "json").rows("functions")[0]
    assert (worst["function"], worst["before"], worst["after"], worst["p_value"]) == \
        ("look up", 0.4, 0.6, None)
    assert "app;main;look up 80 120\n" in asp("report", before, after, "--format", "folded").stdout
    assert "Changed: 0 of 4 functions." in asp("report", before, before).stdout
    assert "fold the other" in asp("report", before, FIXTURE, status=1).stderr


def test_a_folded_file_that_weighs_nothing_is_not_called_unchanged(save):
    full, empty = save(FOLDED, "full"), save(b"app;main;parse 0\n", "empty")
    for files in (full, empty), (empty, full):
        result = asp("report", *files, status=1)
        assert f"{empty}: its weights add up to 0" in result.stderr and not result.stdout


def test_a_recording_does_not_differ_from_itself():
    compared = asp("report", FIXTURE, FIXTURE, "--format", "json").reports()[0]["tables"]
    assert "Welch" in compared.pop("summary")[1]["text"]
    before, after = compared.pop("runs")
    assert {**before, "run": "after"} == after
    assert (after["hostname"], after["intervals"], after["lost"]) == ("example", 4, 0)
    assert 0.5 < after["whole_on_cpu"] <= 1 and compared.pop("run_notes")
    assert not any(compared.values())


def test_a_comparison_says_what_each_run_is_missing(save):
    lines = [json.loads(line) for line in LINES]
    reports = [line for line in lines if line["type"] == "report" and line["command"] != "run"]
    for report in reports:
        report["lost"] = {}
    cut = save("\n".join(map(json.dumps, lines[:-1])).encode(), "cut")
    reports[0]["lost"] = {"ring": 7}
    lossy = save("\n".join(map(json.dumps, lines)).encode(), "lossy")
    summary = asp("report", lossy, cut, "--format", "json").rows("summary")
    assert [row["text"] for row in summary[2:]] == \
        ["The first run lost 7 events.", "The second run was cut short."]


def test_metrics_count_each_loss_once(save):
    lines = [json.loads(line) for line in LINES]
    for line in lines:
        if line["type"] == "report":
            line["lost"] = {"ring": 7} if line["command"] == "profile" else {}
    text = asp("report", save("\n".join(map(json.dumps, lines)).encode()), "--format",
               "prom").stdout
    assert [line for line in text.splitlines() if line.startswith("asp_lost_events_total")] == \
        ['asp_lost_events_total{collector="profile",cause="ring"} 28']
