# SPDX-License-Identifier: MIT
"""asp-record --keep: what it holds, when it saves, and what becomes of a save that fails."""
import collections
import gzip
import json
import os
import re
import resource
import shutil
import signal
import time
from pathlib import Path

import pytest

from footprint import BPFTOOL, bpf_exists, map_ids
from harness import ASP, NOBODY, asp, defer, run, start_asp, wait_until, workload
from why_support import Client, server as web_server

FAST = ["--interval", "50ms"]
# A save of tests/workloads/serve. It is never to be made again: old files must still open.
FIXTURE = Path(__file__).parent / "data/version-2.asp"


def next_save(recorder):
    line = recorder.expect("asp-record: saved ", stderr=True)
    return Path(line.split()[2].rstrip(",")), line


def save(recorder):
    recorder.send_signal(signal.SIGUSR1)
    return next_save(recorder)[0]


def notes(path):
    return {note["kind"]: note["text"]
            for note in asp("report", path, "--format", "json").rows("notes")}


def intervals(path, command="use"):
    """(start, end) of each, in seconds since 1970. There must be no gap between them."""
    spans = [(line["start_ns"], line["start_ns"] + line["duration_ns"])
             for line in map(json.loads, gzip.open(path))
             if (line["type"], line.get("command")) == ("report", command)]
    assert all(earlier[1] == later[0] for earlier, later in zip(spans, spans[1:]))
    return [(start / 1e9, end / 1e9) for start, end in spans]


def test_a_signal_saves_the_latest_span_and_recording_goes_on(tmp_path):
    server = workload("serve", 100)
    server.expect("ready")
    recorder = start_asp("record", "--keep", "1s", *FAST, "--exact", "-p", server.pid,
                         "-o", tmp_path)
    began = time.time()
    time.sleep(1.6)
    assert not list(tmp_path.iterdir())
    asked = time.time()
    first, second = save(recorder), save(recorder)
    assert "whole stacks for" in recorder.stop().stderr
    last = next_save(recorder)[0]
    assert sorted(tmp_path.iterdir()) == sorted([first, second, last])

    held = intervals(first)
    assert held[0][0] > began and held[-1][1] > asked
    first_part_end = next(end for _, end in held if end - held[0][0] >= 1 / 16)
    assert held[-1][1] - held[0][0] >= 1 > held[-1][1] - first_part_end
    assert intervals(second)[-1] > held[-1] and held[-1] in intervals(second)
    assert notes(first)["saved"] == "saved on SIGUSR1"
    assert notes(last)["saved"] == "saved as the run ended"
    assert not {"cut-short", "size-limit", "trust"} & {*notes(first), *notes(last)}
    stacks = asp("report", first, "--only", "profile", "--format", "json")
    assert sum(row["samples"] for row in stacks.rows("stacks")) == \
        stacks.rows("sampling")[0]["samples"]
    assert any(row["frames"][-3:] == ["main", "handle", "look_up"] for row in stacks.rows("stacks"))


def samples_by_stack(path):
    """From the file itself, as docs/internals/recording-format.md describes it."""
    defined, samples = {"frame": [], "stack": []}, collections.Counter()
    for line in map(json.loads, gzip.open(path)):
        if line["type"] == "restart":
            defined = {"frame": [], "stack": []}
        elif line["type"] in defined:
            defined[line["type"]].append(line)
        elif (line["type"], line.get("table")) == ("table", "stacks"):
            columns = [column["name"] for column in line["columns"]]
        elif (line["type"], line.get("table")) == ("rows", "stacks"):
            for row in (dict(zip(columns, row)) for row in line["rows"]):
                frames = defined["stack"][row["frames"]]["frames"]
                samples[tuple(defined["frame"][id]["name"] for id in frames)] += row["samples"]
    return samples


def test_a_save_opens_and_converts_to_one_member(tmp_path):
    def version(path):
        return json.loads(gzip.open(path).readline())["version"]

    converted = tmp_path / "plain.asp"
    asp("report", FIXTURE, "-o", converted)
    assert (version(FIXTURE), version(converted)) == (2, 2)
    assert b"restart" not in gzip.open(converted).read()
    assert samples_by_stack(converted) == samples_by_stack(FIXTURE)
    assert len(samples_by_stack(FIXTURE)) > 2
    assert intervals(converted, "profile") == intervals(FIXTURE, "profile")
    assert notes(FIXTURE) == {"saved": "saved on SIGUSR1"}


def test_the_size_limits_the_span_and_the_save_says_so(tmp_path):
    recorder = start_asp("record", "--keep", "1h", "--max-size", "64K", "--interval", "10ms",
                         "--only", "use", "-o", tmp_path / "web.asp")
    first = save(recorder)
    path = wait_until(lambda: "size-limit" in notes(path := save(recorder)) and path, "a full ring")
    assert re.fullmatch(r"web-\d{8}-\d{6}(_\d+)?\.asp", path.name)
    assert 32 << 10 < path.stat().st_size <= 64 << 10
    assert intervals(path)[0] > intervals(first)[0]
    assert "--max-size 64.0 KiB had room for only" in notes(path)["size-limit"]
    assert notes(path)["size-limit"] in recorder.stop().stderr


def test_a_save_overwrites_nothing(tmp_path):
    taken = [tmp_path / time.strftime("asp-%Y%m%d-%H%M%S.asp", time.localtime(time.time() + ahead))
             for ahead in range(60)]
    for path in taken:
        path.symlink_to(tmp_path / "victim")
    asp("record", "--keep", "1m", "--only", "use", "100ms", cwd=tmp_path)
    (saved,) = set(tmp_path.iterdir()) - set(taken)
    assert saved.name.endswith("_2.asp") and intervals(saved)


@pytest.mark.parametrize("option, saved", [
    ("", "asp-*"), ("-o asp", "asp/asp-*"), ("-o asp/", "asp/asp-*"), ("-o web.v2", "web.v2-*")])
def test_a_save_goes_where_it_was_told(tmp_path, option, saved):
    (tmp_path / "asp").mkdir()
    asp("record", "--keep", "1m", "--only", "use", *option.split(), "50ms", cwd=tmp_path)
    assert list(tmp_path.rglob("*.asp")) == [next(tmp_path.glob(saved))]


def test_a_failed_save_loses_nothing(tmp_path):
    run("mount", "-t", "tmpfs", "-o", "size=256k", "tmpfs", tmp_path)
    defer(lambda: run("umount", tmp_path))
    recorder = start_asp("record", "--keep", "1m", *FAST, "--only", "use", "-o", tmp_path)
    first = intervals(save(recorder))
    run("cp", "/dev/zero", tmp_path / "ballast", status=1)
    before = set(tmp_path.iterdir())
    recorder.send_signal(signal.SIGUSR1)
    assert "free some space" in recorder.expect("asp-record: cannot save", stderr=True)
    assert set(tmp_path.iterdir()) == before
    (tmp_path / "ballast").unlink()
    assert intervals(save(recorder))[:len(first)] == first
    run("cp", "/dev/zero", tmp_path / "ballast", status=1)
    recorder.stop(signal.SIGTERM, status=1)


def test_recording_goes_on_while_a_save_is_stuck(tmp_path):
    image, disk = tmp_path / "image", tmp_path / "disk"
    disk.mkdir()
    run("mkfs.ext4", "-q", image, "8M")
    run("mount", "-o", "loop", image, disk)
    defer(lambda: run("umount", "--lazy", disk))
    recorder = start_asp("record", "--keep", "1m", *FAST, "--only", "use,runqlat", "-o", disk)
    defer(lambda: run("fsfreeze", "--unfreeze", disk, status=None))
    run("fsfreeze", "--freeze", disk)
    recorder.send_signal(signal.SIGUSR1)
    frozen = time.time()
    time.sleep(1.5)
    assert not list(disk.glob("*.asp"))
    thawed = time.time()
    run("fsfreeze", "--unfreeze", disk)
    next_save(recorder)
    assert sum(frozen < start < thawed for start, _ in intervals(save(recorder))) >= 10
    assert "lost " not in recorder.stop().stderr.replace("nothing lost", "")


def test_a_symptom_calls_for_a_save_although_its_cause_stands_for_it(tmp_path):
    stuck = workload("lock_users", "ring", 2)
    stuck.expect("ready")
    recorder = start_asp("record", "--keep", "500ms", *FAST, "--only", "tsa", "-p", stuck.pid,
                         "--save-on", "lock-contention", "--no-final-save", "-o", tmp_path)
    assert "for deadlock" in next_save(recorder)[1]


def test_each_incident_is_saved_once_up_to_a_bound(tmp_path):
    def saves_after(seconds):
        time.sleep(seconds)
        return len(list(tmp_path.iterdir()))

    def incident():
        stuck = workload("lock_users", "ring", 2)
        stuck.expect("ready")
        return stuck

    recorder = start_asp("record", "--keep", "500ms", *FAST, "--only", "tsa", "--comm",
                         "lock_users", "--save-on", "deadlock,fd-limit", "--max-saves", 2,
                         "--no-final-save", "-o", tmp_path)
    recorder.expect("asp-record: fd-limit is not being measured", stderr=True)
    assert saves_after(0.2) == 0
    for nr_saved in 1, 2:
        stuck = incident()
        path, line = next_save(recorder)
        assert "for deadlock" in line and notes(path)["saved"].split(" ", 1)[1] in line
        findings = asp("report", path, "--format", "json").rows("findings")
        assert ("deadlock", stuck.pid) in [(row["kind"], row["pid"]) for row in findings]
        assert saves_after(1) == nr_saved
        stuck.stop(signal.SIGKILL, status=None)
        assert saves_after(1.3) == nr_saved
    incident()
    assert saves_after(1) == 2
    assert "--max-saves 2 is reached" in recorder.stop().stderr
    assert saves_after(0) == 2


def test_slow_requests_are_saved_with_what_came_before_and_after(tmp_path):
    web = web_server()
    recorder = start_asp("record", "--keep", "6s", "--after", "3s", "--interval", "250ms",
                         "--save-on", "slow-requests", "--only", "why", "--exact", "-p", web.pid,
                         "--no-final-save", "-o", tmp_path)
    time.sleep(1.5)  # so that the first judgement, at 3 s, finds them
    client, began = Client(), time.time()
    client.get("/nap/400", times=2)
    path, line = next_save(recorder)
    recorder.stop()
    assert "for request-" in line and list(tmp_path.iterdir()) == [path]
    held = intervals(path, "why")
    assert held[0][0] < began and held[-1][1] > began + 3
    findings = asp("report", path, "--format", "json").rows("findings")
    assert web.pid in [row["pid"] for row in findings if row["service"]]


def run_out_of_descriptors(pid):
    """The scheduler's probe needs a new one in each interval. Returns the old limits."""
    _, most = resource.prlimit(pid, resource.RLIMIT_NOFILE)
    return resource.prlimit(pid, resource.RLIMIT_NOFILE, (16, most))


@pytest.mark.parametrize("only, cause", [("why,syscalls", "slow requests can no longer be found"),
                                         ("tsa", "no collector is left")])
def test_it_ends_once_it_cannot_do_its_job(tmp_path, only, cause):
    recorder = start_asp("record", "--keep", "4s", *FAST, "--save-on", "slow-requests", "--only",
                         only, "--no-final-save", "-p", web_server().pid, "-o", tmp_path)
    run_out_of_descriptors(recorder.pid)
    assert cause in recorder.wait(status=1).stderr


def test_a_collector_that_fails_lets_go_of_its_maps_and_the_others_go_on(tmp_path):
    load = workload("bench_switch")
    load.expect("ready")
    recorder = start_asp("record", "--keep", "1m", *FAST, "--only", "why,tsa,syscalls", "--exact",
                         "--save-on", "deadlock", "-p", load.pid, "-o", tmp_path)
    rings = [number for name in ("sched_ring", "messages")
             for number in map_ids(recorder.pid, name)]
    assert len(rings) > 2
    limits = run_out_of_descriptors(recorder.pid)
    recorder.expect("asp-record: without tsa: ", stderr=True)
    resource.prlimit(recorder.pid, resource.RLIMIT_NOFILE, limits)
    wait_until(lambda: not any(bpf_exists("map", ring) for ring in rings), "the rings to go")
    load.send(0.2)
    load.expect("{")
    asked = time.time()
    assert intervals(save(recorder), "syscalls")[-1][1] > asked
    recorder.stop()


def test_the_disk_limit_removes_only_its_own_oldest_saves(tmp_path):
    def record(*args):
        before = set(tmp_path.iterdir())
        stderr = asp("record", "--only", "use", *args, "10ms", cwd=tmp_path).stderr
        (path,) = set(tmp_path.iterdir()) - before
        return path, stderr

    def age(path, seconds):
        os.truncate(path, 100 << 10)
        os.utime(path, (seconds, seconds))

    limited = "--keep", "1m", "--max-disk", "256K"
    own = [record(*limited)[0] for _ in range(4)]
    assert intervals(own[0]) and notes(own[0])["saved"] == "saved as the run ended"
    others = [record()[0], record("--keep", "1m")[0], record(*limited, "-o", "asp-db")[0],
              Path(shutil.copy(own[0], tmp_path / "asp-20200101-000000.asp")), own.pop()]
    os.chown(others[-1], NOBODY, NOBODY)
    for path in others:
        age(path, 1)
    for path, seconds in zip(own, (30, 10, 20)):
        age(path, seconds)

    new, stderr = record(*limited)
    assert set(tmp_path.iterdir()) == {own[0], own[2], new, *others}
    assert "removed 1 old save to keep within --max-disk 256 KiB" in stderr


def test_a_command_keeps_its_signals_and_its_status(tmp_path):
    asp("record", "--keep", "1m", "--only", "use", "--", "sh", "-c", "kill -USR1 $$",
        status=128 + signal.SIGUSR1, cwd=tmp_path)
    (path,) = tmp_path.iterdir()
    assert notes(path)["saved"] == "saved as the run ended"


def test_a_kill_leaves_nothing_attached(tmp_path):
    recorder = start_asp("record", "--keep", "1m", "--only", "runqlat,biolat", "-o", tmp_path)
    programs = {number for info in Path(f"/proc/{recorder.pid}/fdinfo").iterdir()
                for number in re.findall(r"prog_id:\s*(\d+)", info.read_text())}

    def loaded():
        listed = json.loads(run(BPFTOOL, "--json", "prog", "show").stdout)
        return programs & {str(program["id"]) for program in listed}

    assert loaded()
    recorder.stop(signal.SIGKILL, status=-signal.SIGKILL)
    wait_until(lambda: not loaded(), "the programs to go")


@pytest.mark.parametrize("args, status, cause", [
    ("--keep 1m --save-on deadlock,slow", 2, "network-saturated"),
    ("--save-on any", 2, "add --keep"),
    ("--keep 1m --hold-off 1m", 2, "add --save-on"),
    ("--keep 1m --after 0", 2, "add --save-on"),
    ("--keep 1m --save-on any --after 31s", 2, "twice as long"),
    ("--keep 1m --max-disk 1M --max-size 2M", 2, "no room for one save"),
    ("--keep 1s --interval 2s", 2, "shorter than an interval"),
    ("--keep 1m --max-size 1K", 2, "64.0 KiB"),
    ("--keep 1m -o page.html", 2, "asp-report converts"),
    ("--keep 1m -o nowhere/", 1, "No such file"),
])
def test_misuse_is_refused_at_the_start(tmp_path, args, status, cause):
    assert cause in run(ASP, "record", *args.split(), status=status, cwd=tmp_path).stderr
    assert not list(tmp_path.iterdir())
