# SPDX-License-Identifier: MIT
"""asp-report on the files of other tools: perf script, pprof and folded stacks."""
import collections
import gzip
import re
import shutil
from pathlib import Path

import pytest

from harness import WORKLOADS, asp, run, temporary_directory
from pprof_support import pprof

DATA = Path(__file__).parent / "data"
# From perf 6.1, with --call-graph dwarf and three events.
SCRIPT = DATA / "perf-script.txt"
# From Go 1.19. main.cache() keeps three blocks of 1 MiB, and main.scratch() drops 100 of 64 KiB.
GO_CPU, GO_HEAP = DATA / "go-cpu.pb.gz", DATA / "go-heap.pb.gz"
FIXTURE = DATA / "version-1.asp"
COMM = "cafe 1 pool 7"


def save(data, name="file"):
    path = temporary_directory() / name
    path.write_bytes(data)
    return path


def folded(*args):
    return asp("report", *args, "--format", "folded").folded()


def functions(*args, field="self"):
    rows = asp("report", *args, "--format", "json").rows("functions")
    return {row["function"]: row[field] for row in rows if row[field]}


@pytest.fixture(scope="module")
def recorded():
    """perf.data with and without call graphs, of a program whose name looks like perf's fields."""
    folder = temporary_directory()
    shutil.copy(WORKLOADS / "burn", folder / COMM)
    for name, graph in ("graph", ["-g"]), ("flat", []):
        run("perf", "record", "-qN", "-e", "cpu-clock", "-F", 999, "--sample-cpu", *graph, "-o",
            name, "--", f"./{COMM}", "brief", 60, cwd=folder)
    return folder


def script(path, *args):
    return run("perf", "script", "-i", path, *args).stdout.encode()


@pytest.mark.parametrize("name", ["graph", "flat"])
def test_any_fields_of_perf_script_give_what_perf_counts(recorded, name):
    counted = run("perf", "report", "-i", recorded / name, "--stdio", "--no-children", "-g", "none",
                  "-t", "\t", "-F", "sample,comm,sym").stdout
    by_comm, by_symbol = collections.Counter(), collections.Counter()
    for count, comm, symbol in re.findall(r"^ *(\d+) *\t(.*?) *\t\[.\] (.*?) *$", counted, re.M):
        by_comm[comm] += int(count)
        by_symbol[symbol] += int(count)
    ((hottest, most),) = by_symbol.most_common(1)
    assert by_comm[COMM] > 0
    for options in ("--header --show-task-events --show-mmap-events", "--ns -F +pid,+misc",
                    "-F -cpu,-period", "-F comm,pid,tid,ip,sym", "-F comm,tid,period,event,ip,sym",
                    "-F comm,time,ip,sym,dso", "-F comm,ip,sym,dso"):
        stacks = folded(save(script(recorded / name, *options.split())))
        owners = collections.Counter()
        for (owner, *_), weight in stacks.items():
            owners[re.sub(r"-\d+/\d+$", "", owner)] += weight
        assert owners == by_comm, options
        assert sum(weight for stack, weight in stacks.items() if stack[-1] == hottest) == most


def test_one_event_is_read_and_the_others_are_offered():
    first = asp("report", SCRIPT, "--format", "folded")
    assert sum(first.folded().values()) == 3 and "/etc" not in first.stdout
    assert "this is syscalls:sys_enter_openat; --sample-type also takes page-faults" in first.stderr
    assert sum(folded(SCRIPT, "--sample-type", "page-faults").values()) == 7 * 40
    ticks = folded(SCRIPT, "--sample-type", "cpu-clock")
    assert sum(ticks.values()) == 5
    assert ticks["my app", "_start", "__libc_start_main_impl", "__libc_start_call_main", "main",
                 "parse", "step"] >= 1
    assert "takes syscalls:" in asp("report", SCRIPT, "--sample-type", "cpu", status=1).stderr


def sample(seconds, *frames, heading="app   412 [000] {:.6f}:       1000 cycles:u: "):
    lines = [heading.format(seconds), *(f"\t{frame}" for frame in frames), "", ""]
    return "\n".join(lines).encode()


def test_frames_keep_their_brackets_and_the_unnamed_get_their_file():
    path = save(sample(1, "ffffffff81000010 memcpy+0x10 ([kernel.kallsyms])",
                       "  7f10 [unknown] (/lib/libz.so.1)", "  7f20 [unknown] ([unknown])",
                       "  4010 std::function<void (int)>::operator()(int)+0x1 (/a (b) (deleted))",
                       "  4020 JS:*run /srv/a b.js:3:1+0x2f (/tmp/perf-412.map)") + sample(1.1))
    assert folded(path) == {
        ("app", "JS:*run /srv/a b.js:3:1", "std::function<void (int)>::operator()(int)",
         "[unknown]", "[libz.so.1]", "memcpy"): 1000, ("app", "[no stack]"): 1000}
    assert functions(path, field="kernel") == {"memcpy": True}


def test_perf_script_has_times_from_its_first_sample():
    path = save(b"".join(sample(500.5 + second, f"  4010 at{second} (/a)")
                         for second in (0, 1, 2, 60, 61.25)))
    assert list(functions(path, "--from", 1, "--to", 3)) == ["at1", "at2"]
    assert list(functions(path, "--from", "1m 1s")) == ["at61.25"]
    assert asp("report", path, "--format", "json").report()["duration_ns"] == 61_250_001_000
    lone = save(sample(1, "  4010 f (/a)") + sample(2, "  4010 f (/a)"))
    assert asp("report", lone, "--format", "json").report()["duration_ns"] == 1_100_000_000
    assert "covers 61.3 s" in asp("report", path, "--from", 70, status=1).stderr


def test_samples_that_perf_lost_are_counted():
    lost = sample(2, heading="app   412 [000] {:.6f}: PERF_RECORD_LOST lost 7")
    result = asp("report", save(sample(1, "  4010 f (/a)") + lost), "--format", "json")
    assert result.report()["lost"] == {"perf": 7}


@pytest.mark.parametrize("path, kind, unit", [(GO_CPU, "cpu", "ns"), (GO_CPU, "samples", ""),
                                              (GO_HEAP, "alloc_space", "B")])
def test_a_go_profile_has_the_functions_that_pprof_finds(path, kind, unit):
    top = pprof("-top", "-nodefraction=0.001", f"-sample_index={kind}", f"-unit={unit or 'count'}",
                path).stdout
    rows = re.findall(rf"^ *(\d+)(?:{unit})? +\S+ +\S+ +(\d+){unit} +\S+ +(\S+)", top, re.M)
    ending = {"ns": "_ns", "B": "_bytes", "": ""}[unit]
    own, total = (functions(path, "--sample-type", kind, field=field + ending)
                  for field in ("self", "total"))
    assert len(rows) > 3
    assert [(own.get(name, 0), total[name]) for _, _, name in rows] == \
        [(int(flat), int(cumulative)) for flat, cumulative, _ in rows]


def test_a_profile_gives_its_default_type_gzipped_or_not():
    result = asp("report", GO_HEAP, "--format", "json")
    assert "inuse_space; --sample-type also takes alloc_objects, alloc_space, in" in result.stderr
    assert result.rows("stacks")[0]["inuse_space_bytes"] == 3 << 20
    assert asp("report", save(gzip.decompress(GO_HEAP.read_bytes())), "--format", "json").stdout \
        == result.stdout
    assert functions(GO_HEAP, "--sample-type", "alloc_objects")["main.scratch"] == 100


def test_heaps_are_compared_by_their_bytes_and_other_types_are_offered(tmp_path):
    pprof("-proto", "-output", tmp_path / "double.pb.gz", GO_HEAP, GO_HEAP)
    result = asp("report", GO_HEAP, tmp_path / "double.pb.gz", "--format", "json")
    (row,) = (row for row in result.rows("functions") if row["function"] == "main.cache")
    assert row["unit"] == "bytes" and row["after"] == 2 * row["before"] >= 6 << 20
    assert "--sample-type also takes" in result.stderr


def test_unlike_things_are_not_compared():
    for first, second, cause in ((GO_CPU, GO_HEAP, "one file has cpu_ns and the other inuse_space"),
                                 (GO_CPU, SCRIPT, "different kinds"),
                                 (save(b"a;b 1 2\n"), save(b"a;b 1\n", "plain"), "give it alone")):
        assert cause in asp("report", first, second, status=1).stderr
    assert "Changed: 0 of" in asp("report", GO_CPU, GO_CPU).stdout


@pytest.mark.parametrize("text", [
    "app;main;parse 30 60\napp;main;render 60 30\napp;main;new 0 7\n[no stack] 3 4\n",
    "app;line 12 1234567.891 2\napp;log 0.00005 0\n",
    "app;wait 1234567.891\napp;log 0.00005\n",
    "app;line 12 9007199254\napp;main 3\n"])
def test_folded_weights_come_back_as_given(tmp_path, text):
    path, expected = save(text.encode()), sorted(text.replace("line 12", "line 12_").splitlines())
    asp("report", path, "-o", tmp_path / "copy.asp")
    for source in path, tmp_path / "copy.asp":
        assert sorted(asp("report", source, "--format", "folded").stdout.splitlines()) == expected


@pytest.mark.parametrize("ending", ["folded", "pb.gz"])
def test_a_comparison_that_asp_wrote_is_read_back(tmp_path, ending):
    before, after = save(b"a;b 0.25\na;c 0.75\n", "before"), save(b"a;b 0.6\na;d 0.4\n", "after")
    asp("report", before, after, "-o", tmp_path / f"diff.{ending}")
    rows = asp("report", tmp_path / f"diff.{ending}", "--format", "json").rows("functions")
    assert [(row["function"], row["before"], row["after"]) for row in rows] == \
        [("c", 0.75, 0), ("d", 0, 0.4), ("b", 0.25, pytest.approx(0.6))]
    assert "0.25 -> 0.60  a\n    b" in asp("report", tmp_path / f"diff.{ending}").stdout


def test_recursion_counts_once_in_a_total_at_any_depth():
    deep = ";".join(f"f{n % 100_000}" for n in range(200_000))
    total = functions(save(f"app;{deep} 3\napp;f0 4\n".encode()), field="total")
    assert (total["f0"], total["f99999"]) == (7, 3)


def field(number, *parts):
    """Of a protobuf message: a number, or else these bytes."""
    def varint(value):
        value %= 1 << 64
        return bytes([value]) if value < 128 else bytes([value & 127 | 128]) + varint(value >> 7)
    if isinstance(parts[0], int):
        return varint(number << 3) + varint(parts[0])
    return varint(number << 3 | 2) + varint(len(b"".join(parts))) + b"".join(parts)


def profile(samples=field(2, field(1, 1), field(2, 5)), lines=field(4, field(1, 1)), name=3):
    return b"".join([field(1, field(1, 1), field(2, 2)), samples,
                     field(4, field(1, 1), field(3, 0x4010), lines),
                     field(5, field(1, 1), field(2, name)),
                     *(field(6, text) for text in (b"", b"delay", b"microseconds", b"main"))])


def test_any_unit_of_time_is_converted_and_an_address_stands_for_a_name():
    assert functions(save(profile()), field="self_ns") == {"main": 5000}
    assert functions(save(profile(lines=b"")), field="self_ns") == {"0x4010": 5000}


BAD_FILES = {
    "cut profile": (GO_CPU.read_bytes()[:500], "stops early"),
    "cut and unpacked": (profile()[:-3], "cannot be decoded"),
    "no location": (profile(field(2, field(1, 9), field(2, 5))), "a location is missing"),
    "no function": (profile(lines=field(4, field(1, 9))), "a function is missing"),
    "no name": (profile(name=-1), "a name is missing"),
    "no value": (profile(field(2, field(1, 1))), "lacks a value"),
    "no samples": (profile(b""), "no samples"),
    "negative": (profile(field(2, field(1, 1), field(2, -5))), "give the two profiles"),
    "frames squared": (profile(field(2, field(1, b"\1" * 50000), field(2, 5)),
                               field(4, field(1, 1)) * 50000), "past the limit"),
    "empty samples": (profile(field(2, b"") * 3_000_000), "limit"),
    "go text": (b"goroutine profile: total 4\n1 @ 0x43a0c6\n", "debug=1"),
    "perf's warning": (sample(1, " 4010 f (/a)") + b"Processed 3 events and lost 1 chunks!\n",
                       "line 4"),
    "cut script": ((3 * sample(1, " 4010 f (/a)", " 4020 main (/a)")).rstrip()[:-7],
                   "cut short in line 11"),
    "endless stack": (sample(1, *["1 f"] * 1_000_001), "1,000,000 frames"),
    "two scripts": (sample(90, " 4010 f (/a)") + sample(1, " 4010 f (/a)"), "back in time"),
    "only records": (sample(1, heading="app   412 {:.6f}: PERF_RECORD_EXIT(1:1):(0:0)"),
                     "no samples"),
}


@pytest.mark.parametrize("name", BAD_FILES)
def test_a_bad_profile_is_refused_with_its_cause(name):
    data, cause = BAD_FILES[name]
    result = asp("report", save(data), status=1)
    assert cause in result.stderr and result.stderr.count("\n") == 1 and not result.stdout


def test_options_that_a_file_cannot_honour_are_refused():
    assert "leave out --from" in asp("report", GO_CPU, "--from", 1, status=1).stderr
    assert "no time of day" in asp("report", SCRIPT, "--from", "10:00:00 UTC", status=1).stderr
    assert "--only" in asp("report", FIXTURE, "--sample-type", "cpu", status=1).stderr
