# SPDX-License-Identifier: MIT
"""The pprof format, as the real pprof reads it."""
import collections
import datetime
import gzip
import os
import pty
import re
import shutil
import time
from pathlib import Path

import pytest
from pytest import approx

from disks import Submitter, loop_disk
from harness import (ASP, WORKLOADS, Process, asp, defer, run, start_asp, temporary_directory,
                     wait_until)
from html_incident import estimated_recording
from pprof_support import Profile, pprof
from profile_support import let_burn, profile_burn, sampled_share, start_burn
from waits import play, ready

FIXTURE = Path(__file__).parent / "data/version-1.asp"
BURN = WORKLOADS / "burn"

# A round rate can fall in step with the timer ticks of a guest that shares the CPU.
HERTZ = 499
PERIOD_NS = 10**9 // HERTZ


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out.pb.gz"


def convert(out, *args):
    asp("report", *args, "-o", out)
    return Profile(out)


def edited_fixture(folder, old, new):
    plain = gzip.decompress(FIXTURE.read_bytes())
    assert re.search(old, plain)
    (folder / "edited.asp").write_bytes(re.sub(old, new, plain))
    return folder / "edited.asp"


def without_ids(folded):
    """A recording's lines begin "comm-pid"."""
    stacks = collections.Counter()
    for (owner, *names), weight in folded.items():
        stacks[(re.sub(r"-\d+(/\d+)?$", "", owner), *names)] += weight
    return stacks


def build_id(path):
    return re.search(r"Build ID: (\w+)", run("readelf", "-n", path).stdout)[1]


def missed(profile):
    """The samples that were due and never came, as when a hypervisor holds the CPU."""
    return sum(map(int, re.findall(r"^lost: missed=(\d+)$", "\n".join(profile.comments), re.M)))


@pytest.fixture(scope="module")
def cpu():
    """Several intervals of one process, which runs on CPU 0."""
    path = temporary_directory() / "cpu.pprof"
    burn = start_burn("split", 400, cpus=[0])
    began = time.time()
    tracer = start_asp("profile", "-p", burn.pid, "-F", HERTZ, "--exact", "--by",
                       "pid,tid,uid,cpu", "--interval", "100ms", "-o", path)
    work = let_burn(burn)
    tracer.stop()
    profile = Profile(path)
    profile.pid, profile.work = burn.pid, work
    profile.began, profile.ended = began, time.time()
    return profile


@pytest.fixture(scope="module")
def recording():
    path = temporary_directory() / "run.asp"
    burn = start_burn("doze", 600)
    recorder = start_asp("record", "-p", burn.pid, "--only", "profile,offcpu", "-o", path)
    let_burn(burn)
    recorder.stop()
    return path


def test_cpu_time_is_samples_times_the_period(cpu):
    assert cpu.types == ["samples/count", "cpu/nanoseconds[dflt]"]
    assert (cpu.head["PeriodType"], cpu.head["Period"]) == ("cpu nanoseconds", str(PERIOD_NS))
    assert all(values["cpu"] == values["samples"] * PERIOD_NS for values, _, _ in cpu.samples)
    assert cpu.total("cpu") + missed(cpu) * PERIOD_NS \
        == cpu.work.sampled_as(cpu.work.cpu_ns, PERIOD_NS)
    assert cpu.total("cpu", "major_part") / cpu.total("cpu") \
        == sampled_share(0.75, cpu.total("samples"))


def test_intervals_add_up_to_one_profile(cpu):
    start = datetime.datetime.fromisoformat(cpu.head["Time"][:19] + "+00:00").timestamp()
    assert int(cpu.began) <= start <= cpu.ended
    number, unit = re.search(r"Duration: ([\d.]+)(m?s)", pprof("-top", cpu.path).stdout).groups()
    seconds = float(number) / (1000 if unit == "ms" else 1)
    assert cpu.work.wall_ns / 1e9 - 0.01 <= seconds <= cpu.ended - cpu.began
    assert len({sample.names for sample in cpu.samples}) == len(cpu.samples)


def test_labels_filter_even_when_they_are_zero(cpu):
    for tag in f"pid={cpu.pid}", f"tid={cpu.pid}", "comm=burn", "uid=0", "cpu=0":
        assert cpu.focus(tag).total("samples") == cpu.total("samples"), tag
    for tag in f"pid={cpu.pid + 1}", "comm=other", "uid=1", "cpu=1":
        assert not cpu.focus(tag).samples, tag


def test_mappings_have_the_files_and_their_build_ids(cpu):
    files = [file for file in cpu.build_ids if file.startswith("/")]
    assert next(iter(cpu.build_ids)) == str(BURN.resolve())
    assert any("/libc.so" in file for file in files)
    assert [cpu.build_ids[file] for file in files] == [build_id(file) for file in files]


def test_pprof_opens_no_binary_and_fetches_nothing(cpu, tmp_path):
    def calls(*args):
        """With no PATH it cannot run objdump, which would load libraries of its own."""
        strace = ["strace", "-f", "-o", tmp_path / "calls", "-E", "PATH=", "-e", "openat,socket"]
        pprof("-top", *args, cpu.path, under=strace)
        return (tmp_path / "calls").read_text()

    plain = calls()
    assert "socket(" not in plain and not any(f'"{file}"' in plain for file in cpu.build_ids)
    assert f'"{BURN.resolve()}"' in calls("-symbolize=force")


def test_a_stripped_program_can_be_named_afterwards(tmp_path, out):
    shipped, symbols = tmp_path / "burn", tmp_path / "symbols"
    run("strip", BURN, "-o", shipped)
    asp("profile", "-F", 500, "-U", "-o", out, "--", shipped, "brief", 100)
    assert Profile(out).total("samples", "brief_life") == 0
    (symbols / build_id(BURN)).mkdir(parents=True)
    shutil.copy(BURN, symbols / build_id(BURN))
    top = pprof("-top", "-symbolize=force", out, under=["env", f"PPROF_BINARY_PATH={symbols}"])
    assert float(re.search(r"([\d.]+)%\s+brief_life$", top.stdout, re.M)[1]) > 50


def test_events_are_counted_under_their_name(out):
    profile_burn("faults", 2000, "-e", "page-faults", "-c", 7, "--exact", "-o", out)
    faults = Profile(out)
    assert faults.types == ["samples/count", "page-faults/count[dflt]"]
    assert (faults.head["PeriodType"], faults.head["Period"]) == ("page-faults count", "7")
    assert faults.total("page-faults") == 7 * faults.total("samples")
    assert faults.total("page-faults", "touch_pages") == approx(2000, abs=50)


def test_samples_of_cycles_are_not_called_time(tmp_path, out):
    path = edited_fixture(tmp_path, b'"cpu-clock"', b'"cycles"')
    cycles = convert(out, path, "--only", "profile")
    assert cycles.types == ["samples/count", "cycles/count[dflt]"]
    assert cycles.total("cycles") == cycles.total("samples") * int(cycles.head["Period"]) > 0


def test_wall_time_is_labelled_on_or_off_the_cpu(out):
    done = profile_burn("doze", 600, "--wall", "--exact", "-F", HERTZ, "-o", out)
    wall = Profile(out)
    assert wall.types == ["wall/nanoseconds[dflt]"]
    on, off = wall.focus("state=on-cpu"), wall.focus("state=off-cpu")
    assert on.total("wall") + off.total("wall") == wall.total("wall")
    assert on.total("wall") + missed(wall) * PERIOD_NS \
        == done.work.sampled_as(done.cpu_ns, PERIOD_NS)
    assert off.total("wall", "doze") > 0.9 * wall.total("wall", "doze") > 0


def test_a_waker_follows_the_wait_and_is_a_label(out):
    target = ready("slow-rally", 40)
    tracer = start_asp("offcpu", "-p", target.pid, "--wakers", "--exact", "-o", out)
    play(target)
    tracer.stop()
    waits = Profile(out)
    assert waits.types == ["offcpu/nanoseconds[dflt]"]
    woken = waits.focus("waker_comm=returner")
    assert 0 < woken.total("offcpu") < waits.total("offcpu")
    shape = r"_start;.*;main;.*await_ball;.*pipe_read;.*;--;.*hit_ball;.*return_balls;.*;returner"
    assert any(re.fullmatch(shape, ";".join(sample.names)) for sample in woken.samples)


def test_block_requests_are_exact_and_labelled_by_disk(out):
    disk = loop_disk()
    io = Submitter(disk)
    tracer = start_asp("biolat", "-d", disk.name, "-p", io.pid, "--stacks", "--exact",
                       "--by", "disk", "-o", out)
    io.do("read 60")
    io.do("write 40")
    tracer.stop()
    requests = Profile(out).focus(f"disk={disk.name}")
    assert requests.types == ["requests/count[dflt]"]
    assert [requests.total("requests", name) for name in ("read_block", "write_block")] == [60, 40]


@pytest.mark.parametrize("part", [(), ("--from", 1, "--to", 3), ("--interval", 1)])
def test_samples_equal_the_folded_output(out, part):
    args = FIXTURE, "--only", "profile", *part
    folded = without_ids(asp("report", *args, "--format", "folded").folded())
    assert convert(out, *args).folded("samples") == folded and folded


def test_waits_equal_the_folded_output_to_the_microsecond(out, recording):
    for path in FIXTURE, recording:
        folded = without_ids(asp("report", path, "--only", "offcpu", "--format", "folded").folded())
        waits = convert(out, path, "--only", "offcpu").folded("offcpu")
        assert sum(waits.values()) / 1000 == approx(sum(folded.values()), abs=0.5) and folded
        for stack in waits | folded:
            assert waits[stack] / 1000 == approx(folded[stack], abs=2)


def test_a_recording_keeps_build_ids_and_offsets(out, recording):
    profile = convert(out, recording, "--only", "offcpu")
    assert profile.build_ids[str(BURN.resolve())] == build_id(BURN)
    (doze,) = [place for place in profile.locations.values() if place.name == "doze"]
    listing = run("objdump", "--file-offsets", "--disassemble=doze", BURN).stdout
    assert f"<doze> (File Offset: {doze.offset:#x}):" in listing


def test_the_kernel_has_its_build_id(tmp_path, out, recording):
    """readelf wants an ELF file around the notes."""
    notes, wrapped = tmp_path / "notes", tmp_path / "wrapped"
    notes.write_bytes(Path("/sys/kernel/notes").read_bytes())
    run("objcopy", "-R", ".note.*", "--add-section", f".note.kernel={notes}", BURN, wrapped)
    profile = convert(out, recording, "--only", "offcpu")
    assert profile.build_ids["[kernel.kallsyms]"] == build_id(wrapped) != build_id(BURN)


@pytest.mark.guest("6.1-amd64")
def test_a_module_has_its_own_build_id(out):
    """A guest has no pprof, but the profile's strings are there to see."""
    run("modprobe", "dm_mod")
    run("dmsetup", "create", "--noudevsync", "idle", "--table", "0 8 error")
    defer(run, "dmsetup", "remove", "--noudevsync", "idle")
    waiter = Process("dmsetup", "wait", "idle")
    wait_until(lambda: "dm_wait_event" in Path(f"/proc/{waiter.pid}/wchan").read_text())
    asp("offcpu", "-K", "-p", waiter.pid, "-o", out, "100ms")
    note = Path("/sys/module/dm_mod/notes/.note.gnu.build-id").read_bytes()
    assert re.search(rb"\[dm_mod\].." + note[16:].hex().encode(), gzip.decompress(out.read_bytes()))


def test_a_comparison_has_a_value_for_each_side(tmp_path, out):
    (tmp_path / "old").write_text("app;parse 30\napp;gone 10\n")
    (tmp_path / "new").write_text("app;parse 15\napp;fresh 25\n")
    both = convert(out, tmp_path / "old", tmp_path / "new")
    assert both.types == ["before/count", "after/count[dflt]"]
    assert both.folded("before", with_comm=False) == {("app", "parse"): 30, ("app", "gone"): 10}
    assert both.folded("after", with_comm=False) == {("app", "parse"): 15, ("app", "fresh"): 25}


def test_a_folded_file_keeps_its_roots_and_its_fractions(tmp_path, out):
    lines = "main;std::map<int, int>::find(int) 7\nmain 2\n"
    (tmp_path / "in").write_text(lines + "".join(f"main;tiny{i} 0.25\n" for i in range(40)))
    stacks = convert(out, tmp_path / "in").folded("samples", with_comm=False)
    assert (stacks["main", "std::map<int, int>::find(int)"], stacks["main",]) == (7000, 2000)
    assert [stacks["main", f"tiny{i}"] for i in range(40)] == [250] * 40
    assert re.search(r"7000e-3 36.84%.*find", pprof("-top", out).stdout)


def test_hostile_names_stay_text(tmp_path, out):
    (tmp_path / "in").write_bytes(b"a\xffb;\x1b[2Jc\xc2\x9b;caf\xc3\xa9;cut\xe2\x82 3\n")
    stacks = convert(out, tmp_path / "in").folded("samples")
    assert stacks == {("a?b", "a?b", "?[2Jc?", "café", "cut??"): 3}
    program = tmp_path / os.fsdecode(b"x\xff\n\x1by")
    shutil.copy(BURN, program)
    asp("profile", "-F", 500, "-o", out, "--", program, "brief", 50)
    profile = Profile(out)
    assert profile.build_ids[f"{tmp_path}/x???y"] == build_id(BURN)
    assert "x???y" in {sample.labels["comm"] for sample in profile.samples}


def test_losses_and_coverage_are_comments(tmp_path, out):
    path = edited_fixture(tmp_path, rb'("command":"profile","start_ns".*?"lost":)\{.*?\}',
                          rb'\1{"ring":3,"missed":0}')
    intervals = path.read_bytes().count(b'{"ring":3')
    (coverage,) = asp("report", path, "--only", "profile", "--format", "json").rows("coverage")
    assert convert(out, path, "--only", "profile").comments[1:] == [
        *(f"coverage: {name}={value}" for name, value in coverage.items() if value),
        f"lost: ring={3 * intervals}"]


def test_a_comment_says_how_much_is_estimated(tmp_path, out):
    profile = convert(out, estimated_recording(tmp_path / "run.asp"), "--only", "offcpu")
    assert "coverage: estimated_ns=60" in profile.comments


def test_a_run_that_saw_nothing_is_still_a_profile(out):
    asp("profile", "--comm", "no-such-task", "-o", out, "50ms")
    assert Profile(out).samples == [] and Profile(out).types[0] == "samples/count"


def test_a_pipe_gets_the_same_bytes_and_a_terminal_none(out):
    asp("report", FIXTURE, "-o", out)
    piped = asp("report", FIXTURE, "--format", "pprof").stdout
    assert piped.encode(errors="surrogateescape") == out.read_bytes()
    master, terminal = pty.openpty()
    defer(os.close, master)
    defer(os.close, terminal)
    refusal = run(ASP, "report", FIXTURE, "--format", "pprof", stdout=terminal, status=2)
    assert "not for a terminal; give -o FILE" in refusal.stderr


def test_report_reads_the_profile_back(cpu):
    stacks = asp("report", cpu.path, "--sample-type", "samples", "--format", "folded").folded()
    assert without_ids(stacks) == cpu.folded("samples") != {}
    assert {owner for owner, *_ in stacks} == {f"burn-{cpu.pid}/{cpu.pid}"}


def test_what_cannot_be_written_is_an_error(out):
    assert "is for stacks" in asp("report", FIXTURE, "--only", "tsa", "-o", out, status=2).stderr
    assert not out.exists()
    full = asp("report", FIXTURE, "--format", "pprof", "-o", "/dev/full", status=1)
    assert "No space left" in full.stderr
