# SPDX-License-Identifier: MIT
"""asp-record, and what asp-report makes of fresh recordings."""
import gzip
import json
import os
import signal
import zlib
from pathlib import Path

import pytest

from harness import asp, defer, run, start_asp, wait_until, workload
from waits import LAST_CPU, MS, ready, schedstat

FIXTURE = Path(__file__).parent / "data/version-1.asp"
DEFAULT_SET = {"use", "pmu", "profile", "offcpu", "tsa", "runqlat", "biolat", "tcpretrans",
               "accept", "growth"}


def tables(*args):
    """asp-report's tables, by command."""
    return {report["command"]: report["tables"]
            for report in asp("report", "--format", "json", *args).reports()}


def notes(recorded, kind):
    return [note for note in recorded["run"]["notes"] if note["kind"] == kind]


def so_far(path):
    return zlib.decompressobj(wbits=31).decompress(path.read_bytes())


def commits(path):
    """How many commit lines a file has so far; the first follows the host's description."""
    return so_far(path).count(b'"commit"')


def serve(percent=100, under=()):
    server = workload("serve", percent, under=under)
    server.expect("ready")
    return server


@pytest.mark.guest("host", "6.1-arm64", "6.12-amd64")
def test_the_default_set_records_one_window(tmp_path):
    path, server = tmp_path / "run.asp", serve()
    # QEMU's PMU stops interrupting once its counters take turns, so the samples are of the clock.
    recorder = start_asp("record", "-o", path, "-p", server.pid, "--interval", "300ms",
                         disable="pmu")
    wait_until(lambda: commits(path) > 3 and b'"look_up"' in so_far(path), "three intervals")
    recorder.stop()

    lines = [json.loads(line) for line in gzip.open(path)]
    assert (lines[0]["type"], lines[0]["version"], lines[-1]) == \
        ("asp-recording", 2, {"type": "end"})
    windows = {name: [(line["start_ns"], line["duration_ns"]) for line in lines
                      if line["type"] == "report" and line["command"] == name]
               for name in DEFAULT_SET}
    assert len(windows["use"]) >= 3
    assert all(window == windows["use"] for window in windows.values())

    recorded = tables(path)
    assert not notes(recorded, "skipped") and not notes(recorded, "cut-short")
    host = {row["name"]: row["value"] for row in recorded["run"]["host"]}
    assert (host["kernel"], host["cpus"]) == (os.uname().release, str(os.cpu_count()))
    assert any("look_up" in row["frames"] for row in recorded["profile"]["stacks"])
    assert [row["pid"] for row in recorded["runqlat"]["latency"]] == [server.pid]
    assert [row["tid"] for row in recorded["tsa"]["threads"]] == [server.pid]


def test_sampled_blame_adds_up_to_each_process_s_waits(tmp_path):
    path, players = tmp_path / "run.asp", [ready("rally", 10**9, cpus=LAST_CPU) for _ in range(3)]
    for player in players:
        player.send()
    asp("record", "-o", path, "-p", ",".join(str(player.pid) for player in players), 2)
    recorded = tables(path)["runqlat"]
    assert {row["pid"] for row in recorded["latency"]} == {player.pid for player in players}
    for waits in recorded["latency"]:
        blamed_ns = sum(row["time_ns"] for row in recorded["blame"] if row["pid"] == waits["pid"])
        # Five standard errors, at a sample for every 4 ms at least.
        assert abs(blamed_ns - waits["latency_ns"]["sum"]) < 5 * (blamed_ns * 4 * MS) ** 0.5


def test_every_collector_records_around_a_command(tmp_path):
    path = tmp_path / "run.asp"
    result = asp("record", "--all", "-o", path, "--", "sh", "-c", "echo out; exit 3", status=3)
    assert result.stdout == "out\n"
    recorded = tables(path)
    assert set(recorded) >= DEFAULT_SET | {"red", "syscalls"}
    assert [row["count"] for row in recorded["syscalls"]["syscalls"]
            if row["syscall"] == "write"] == [1]
    assert b"echo out" not in gzip.open(path).read()


def test_only_and_skip_choose_the_collectors(tmp_path):
    path = tmp_path / "run.asp"
    asp("record", "-o", path, "--only", "use,runqlat,biolat", "--skip", "biolat", "100ms")
    assert set(tables(path)) & DEFAULT_SET == {"use", "runqlat"}
    assert "any of" in asp("record", "--only", "nonesuch", status=2).stderr
    assert "no collector" in asp("record", "--only", "use", "--skip", "use", status=2,
                                 cwd=tmp_path).stderr
    assert list(tmp_path.iterdir()) == [path]


def test_a_collector_that_cannot_run_is_noted_and_the_rest_go_on(tmp_path):
    path = tmp_path / "run.asp"
    with open(path, "wb") as file:
        os.fchmod(file.fileno(), 0o666)
        result = asp("record", "-o", f"/dev/fd/{file.fileno()}", "--force", "200ms", caps=[],
                     pass_fds=[file.fileno()])
    assert "without runqlat" in result.stderr
    recorded = tables(path)
    skipped = {note["collector"]: note["text"] for note in notes(recorded, "skipped")}
    assert "CAP_BPF" in skipped["runqlat"] and "runqlat" not in recorded
    assert recorded["use"]["cpu"][0]["cpus"] == os.cpu_count()


def test_an_existing_file_is_overwritten_only_when_asked(tmp_path):
    path = tmp_path / "precious"
    path.write_text("precious")
    assert "--force" in asp("record", "--only", "use", "-o", path, "50ms", status=1).stderr
    assert path.read_text() == "precious"
    asp("record", "--only", "use", "-o", path, "--force", "50ms")
    assert "use" in tables(path)


def test_a_misspelt_command_leaves_no_file_to_refuse_the_next_try(tmp_path):
    record = "record", "--only", "use", "-o", tmp_path / "run.asp", "--"
    assert "cannot run ture" in asp(*record, "ture", status=1).stderr
    asp(*record, "false", status=1)
    assert "use" in tables(tmp_path / "run.asp")


def test_a_page_is_written_directly(tmp_path):
    path, server = tmp_path / "report.html", serve()
    path.write_text("precious")
    assert "--force" in asp("record", "--only", "use", "-o", path, "50ms", status=1).stderr
    assert path.read_text() == "precious"
    asp("record", "--only", "use,profile", "-p", server.pid, "-o", path, "--force", "500ms")
    assert path.read_text().lower().startswith("<!doctype html>")
    recorder = start_asp("record", "--only", "use,profile", "-p", server.pid,
                         "-o", tmp_path / "a.folded")
    ran_ns = schedstat(server.pid)[0]
    wait_until(lambda: schedstat(server.pid)[0] > ran_ns + 400 * MS, "40 samples' worth of CPU")
    recorder.stop()
    assert ";handle;look_up " in (tmp_path / "a.folded").read_text()
    assert "no collector of stacks" in asp("record", "--only", "use", "-o", tmp_path / "b.folded",
                                           "50ms", status=1).stderr
    assert not (tmp_path / "b.folded").exists()


def test_zeros_in_place_of_the_end_cost_only_the_unfinished_interval(tmp_path):
    def report(data):
        (tmp_path / "file").write_bytes(data)
        return asp("report", tmp_path / "file", "--format", "json")

    packed = FIXTURE.read_bytes()
    plain = gzip.decompress(packed)
    last_flush = packed.rindex(b"\0\0\xff\xff") + 4
    sizes = [last_flush, len(packed) - 6, *range(len(packed) - 20, len(packed) * 3 // 4, -331)]
    for kept in [packed[:size] for size in sizes] + [plain[:-500]]:
        expected = report(kept)
        assert "cut short" in expected.stderr
        for zeros in 100, 200000:
            assert report(kept + bytes(zeros)) == expected
    assert report(packed + bytes(4096)) == report(packed)
    (tmp_path / "file").write_bytes(packed[:last_flush] + bytes(200000) + packed[last_flush:])
    assert "corrupt" in asp("report", tmp_path / "file", status=1).stderr


def test_a_recording_opens_after_its_numbers_have_been_doubles(tmp_path):
    """As after jq, which rounds the usual fs.file-max up to 2^63."""
    def with_limit(number):
        lines = [json.loads(line) for line in gzip.open(FIXTURE)]
        columns = next(line for line in lines if line.get("table") == "sampling")
        column = [column["name"] for column in columns["columns"]].index("samples")
        for line in lines:
            if (line["type"], line.get("table")) == ("rows", "sampling"):
                line["rows"][0][column] = "NUMBER"
        text = "".join(json.dumps(line) + "\n" for line in lines).replace('"NUMBER"', number)
        (tmp_path / "file").write_bytes(gzip.compress(text.encode()))
        return tables(tmp_path / "file", "--to", 1)["profile"]["sampling"][0]["samples"]

    for number in "9223372036854775808", "9223372036854776000", "9.223372036854776e+18":
        assert with_limit(number) == 2**63 - 1
    assert with_limit("1e+17") == 10**17


def check_cut_short(path, finished):
    result = asp("report", path, "--format", "json", "--interval", "10ms")
    assert "cut short" in result.stderr
    assert "cut-short" in [note["kind"] for note in result.rows("notes")]
    for name in "use", "runqlat":
        assert sum(report["command"] == name for report in result.reports()) == finished


def test_finished_intervals_outlive_a_kill(tmp_path):
    path = tmp_path / "run.asp"
    recorder = start_asp("record", "--only", "use,runqlat", "-o", path, "--interval", "100ms")
    wait_until(lambda: commits(path) > 3, "three intervals")
    recorder.stop(signal.SIGKILL, status=-signal.SIGKILL)
    check_cut_short(path, commits(path) - 1)


def test_finished_intervals_outlive_a_full_disk(tmp_path):
    run("mount", "-t", "tmpfs", "-o", "size=16k", "tmpfs", tmp_path)
    defer(lambda: run("umount", tmp_path))
    path = tmp_path / "run.asp"
    result = asp("record", "--only", "use,runqlat", "-o", path, "--interval", "50ms", status=1)
    assert "free some space" in result.stderr and commits(path) > 2
    check_cut_short(path, commits(path) - 1)


def test_a_recording_counts_what_the_workload_did(tmp_path):
    path = tmp_path / "run.asp"
    asp("syscalls", "-o", path, "--interval", "20ms", "--",
        "dd", "if=/dev/zero", "of=/dev/null", "bs=1", "count=100000", "status=none")
    (writes,) = [row for row in tables(path)["syscalls"]["syscalls"] if row["syscall"] == "write"]
    assert writes["count"] == writes["latency_ns"]["count"] == 100000


@pytest.mark.undisturbed
def test_a_regression_is_traced_to_its_function_and_a_rerun_is_not(tmp_path):
    def record(name, percent):
        # In real time, or a busy machine would starve it and the runs would truly differ.
        server = serve(percent, under=["chrt", "--fifo", 1])
        asp("profile", "-p", server.pid, "-F", 499, "--exact", "--interval", "260ms",
            "--duration", "3.9s", "-o", tmp_path / name)
        server.stop(status=-signal.SIGINT)
        return tmp_path / name

    def large_moves(before, after):
        """Of 5% of the server's 270 samples a second, or more."""
        return [row for row in tables(before, after)["compare"]["functions"]
                if abs(row["after"] - row["before"]) >= 13]

    first, second, slower = record("1.asp", 100), record("2.asp", 100), record("3.asp", 130)
    assert not large_moves(first, second)
    (moved,) = large_moves(first, slower)
    assert moved["frames"][-3:] == ["main", "handle", "look_up"]
    assert moved["function"] == "look_up" and moved["p_value"] < 0.05
    assert moved["change"] == pytest.approx(0.3, abs=0.12)
    assert "look_up < handle < main" in asp("report", first, slower).stdout


def test_the_child_that_asks_mounts_is_idle_between_questions(tmp_path):
    asp("record", "--only", "use,tsa", "-o", tmp_path / "run.asp", 1)
    rows = asp("report", tmp_path / "run.asp", "--format", "json").rows("threads")
    own = [row for row in rows if row["comm"].startswith("asp")]
    assert len({row["pid"] for row in own}) == 2
    assert sum(row["network_ns"] for row in own) < 100e6


def test_a_comparison_leaves_out_asp_itself(tmp_path):
    serve()
    for command in "triage", "record":
        asp(command, "--only", "use,tsa,offcpu", "--interval", "100ms", "--duration", "400ms",
            "-o", tmp_path / f"{command}.asp")
    result = asp("report", tmp_path / "triage.asp", tmp_path / "record.asp", "--format", "json")
    names = {row["comm"] for row in result.rows("stacks") + result.rows("functions")}
    names |= {row["subject"] for row in result.rows("metrics")}
    assert "serve" in names and not [name for name in names if str(name).startswith("asp")]
