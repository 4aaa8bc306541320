# SPDX-License-Identifier: MIT
"""--lines: source lines and inlined calls from DWARF."""
import os
import re
import struct
import zlib
from pathlib import Path

import pytest
import runtime_checks as checks
from footprint import helper_of
from harness import NOBODY, WORKLOADS, asp, run, start_asp, temporary_directory, wait_until
from source_calls import SOURCES, calls_marked_in, own_calls
from stack_tools import EVERY_SLEEP, assert_whole, install, naps, ready, trace_command


@pytest.mark.parametrize("program, source", [
    ("lines_c", "lines_c.c"), ("lines_c-clang", "lines_c.c"), ("lines_c-version-4", "lines_c.c"),
    ("lines_cc", "lines_cc.cc"), ("lines_rs", "lines_rs.rs")])
def test_each_call_has_its_function_and_line(program, source):
    result = trace_command(WORKLOADS / program, args=["--lines"])
    assert own_calls(result, source) == [calls_marked_in(source)]
    assert "DWARF" not in result.stderr


@pytest.mark.guest("6.1-arm64")
def test_lines_in_the_static_build():
    result = trace_command(WORKLOADS / "lines_c", args=["--lines"])
    assert own_calls(result, "lines_c.c") == [calls_marked_in("lines_c.c")]


def test_without_the_option_there_are_only_functions():
    result = trace_command(WORKLOADS / "lines_c")
    assert_whole(naps(result), "main", "checkout", "usleep")
    assert not [row for row in result.rows("stacks") if row.get("frames_source")]


def test_a_program_without_dwarf_keeps_its_names_and_gets_a_hint():
    result = trace_command(WORKLOADS / "stack_once", args=["--lines"])
    assert_whole(naps(result), "main", "site_a", "nap")
    assert "build them with -g" in result.stderr


def test_inlined_calls_count_towards_the_depth():
    def user_frames(*args):
        (frames,) = naps(trace_command(WORKLOADS / "lines_c", args=["--lines", "-d", *args]))
        return frames[:frames.index("-")]

    whole = user_frames()
    depth = len(whole) - whole.index("pay")
    assert user_frames("--max-depth", depth) == ["[truncated]", *whole[-depth:]]


def asleep():
    process = ready("lines_c", "for good")
    wait_until(lambda: "nanosleep" in Path(f"/proc/{process.pid}/wchan").read_text())
    return process


def test_lines_reach_recordings_pprof_and_the_page(tmp_path):
    name, line = calls_marked_in("lines_c.c")[-1]
    checks.check_source_survives_recording(asleep().pid, [name, str(SOURCES / "lines_c.c"), line],
                                           tmp_path, "--lines")


def test_text_shows_lines_and_the_table_of_functions_keeps_its_modules():
    pid = asleep().pid
    name, line = calls_marked_in("lines_c.c")[-1]
    assert re.search(rf"\n +{name} +lines_c.c:{line}\n",
                     asp("offcpu", "--lines", "--format", "text", "-p", pid, 0.1).stdout)
    result = asp("profile", "--wall", "--lines", "-p", pid, "--format", "json", 0.1)
    (row,) = [row for row in result.rows("functions") if row["function"] == name]
    assert (row["module"], row["total_ratio"]) == ("lines_c", 1)


def readers_of(tracer):
    return [int(pid) for task in Path(f"/proc/{helper_of(tracer)}/task").iterdir()
            for pid in (task / "children").read_text().split()]


def test_dwarf_is_read_without_privileges_and_let_go_with_its_program():
    process = asleep()
    tracer = start_asp(*EVERY_SLEEP, "--lines", "--interval", "50ms", "-p",
                       f"{process.pid},{ready('stack_shapes').pid}")
    wait_until(lambda: '"reserve"' in tracer.out.text(), "an inlined call")
    (reader,) = [pid for pid in readers_of(tracer)
                 if Path(os.readlink(f"/proc/{pid}/fd/4")).name == "lines_c"]
    status = Path(f"/proc/{reader}/status").read_text()
    assert f"Uid:\t{NOBODY}\t{NOBODY}\t{NOBODY}" in status and f"CapPrm:\t{'0' * 16}" in status
    assert re.search(r"Max open files +0 +0", Path(f"/proc/{reader}/limits").read_text())

    process.stop(status=None)
    wait_until(lambda: reader not in readers_of(tracer), "the reader to end")


def with_section(name, contents, program="lines_c"):
    folder = temporary_directory()
    (folder / "contents").write_bytes(contents)
    run("objcopy", f"--update-section={name}={folder}/contents", WORKLOADS / program,
        folder / "program")
    return folder / "program"


def assert_named_without_lines(program):
    result = trace_command(program, args=["--lines"])
    assert_whole(naps(result), "main", "checkout")
    assert own_calls(result, "lines_c.c") == []
    assert "DWARF is damaged, or takes over" in result.stderr


def test_damaged_dwarf_costs_only_the_lines():
    assert_named_without_lines(with_section(".debug_info", bytes(range(256)) * 8))


@pytest.mark.unsanitized
def test_dwarf_that_inflates_past_the_limit_costs_only_the_lines():
    """The section is one that is read but not needed, so that only its size is at fault."""
    megabytes, packer = 600, zlib.compressobj()
    first = packer.compress(bytes(1 << 20)) + packer.flush(zlib.Z_FULL_FLUSH)
    checksum = ((megabytes << 20) % 65521) << 16 | 1
    packed = first + first[2:] * (megabytes - 1) + b"\x03\x00" + struct.pack(">I", checksum)
    folder = temporary_directory()
    (folder / "contents").write_bytes(b"ZLIB" + struct.pack(">Q", megabytes << 20) + packed)
    run("objcopy", f"--add-section=.zdebug_addr={folder}/contents", WORKLOADS / "lines_c",
        folder / "program")
    assert_named_without_lines(folder / "program")


def test_a_file_that_dwarf_names_is_not_opened_unless_it_is_regular():
    fifo = temporary_directory() / "fifo"
    os.mkfifo(fifo)
    program = with_section(".gnu_debugaltlink", bytes(fifo) + bytes(21), "lines_c-split.debug")
    path = install("lines_c-split", program.parent / "server")
    run("objcopy", f"--add-gnu-debuglink={program}", path)
    result = trace_command(path, args=["--lines"])
    (calls,) = own_calls(result, "lines_c.c")
    assert [line for _, line in calls] == [line for _, line in calls_marked_in("lines_c.c")]
