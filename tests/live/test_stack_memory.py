# SPDX-License-Identifier: MIT
"""Enormous programs and perf maps are named within the limit on memory for names."""
import json
import os
import struct

import pytest
from footprint import status_bytes
from harness import WORKLOADS, Process, temporary_directory, wait_until
from stack_tools import ask, assert_whole, naps, stacks, trace
from test_stack_jit import Runtime

MB = 1 << 20
LIMIT = 96 * MB
SECTION = struct.Struct("<IIQQQQIIQQ")
pytestmark = pytest.mark.unsanitized


def padded(path, sizes):
    """stack_shapes, with sections moved to the end of a sparse file and grown to those sizes."""
    elf = bytearray((WORKLOADS / "stack_shapes").read_bytes())
    table, count, names = struct.unpack_from("<Q12xHH", elf, 40)
    sections = [list(SECTION.unpack_from(elf, table + SECTION.size * n)) for n in range(count)]
    end = 16 * MB
    with open(path, "wb") as file:
        for number, section in enumerate(sections):
            name = elf[sections[names][4] + section[0]:].split(b"\0")[0].decode()
            if name in sizes:
                os.pwrite(file.fileno(), elf[section[4]:section[4] + section[5]], end)
                section[4:6] = end, sizes[name]
                SECTION.pack_into(elf, table + SECTION.size * number, *section)
                end += sizes[name]
        file.write(elf)
        file.truncate(end)
    path.chmod(0o755)
    return path


def started(path):
    process = Process(path)
    process.expect("ready")
    return process


def showing(tracer, name):
    """The processes that have had the name in a stack so far."""
    return {row["pid"] for line in tracer.out.text().split("\n")[:-1]
            for row in json.loads(line)["tables"]["stacks"] if name in row["frames"]}


def growth(targets, work, last_frame):
    """How far asp's peak grows until each target has shown a stack, and asp's result."""
    tracer = trace(*targets, args=("--interval", "100ms", "--by", "pid"))
    before = status_bytes(tracer.pid, "VmRSS")
    for target in targets:
        work(target)
    wait_until(lambda: showing(tracer, last_frame) >= {target.pid for target in targets},
               "their stacks")
    return status_bytes(tracer.pid, "VmHWM") - before, tracer.stop()


def test_programs_of_a_gigabyte_keep_their_names():
    folder = temporary_directory()
    sizes = {".symtab": 240 * MB, ".strtab": 240 * MB, ".comment": 544 * MB}
    targets = [started(padded(folder / f"large{number}", sizes)) for number in range(2)]
    grown, result = growth(targets, lambda target: ask(target, "three"), "nanosleep")
    assert grown < LIMIT
    for number in range(2):
        assert_whole(naps(result, comm=f"large{number}"), "main", "serve", "three")


def test_large_unwind_tables_share_the_limit_and_leave_room_for_a_small_program():
    folder = temporary_directory()
    paths = [padded(folder / f"large{number}", {".eh_frame": 30 * MB}) for number in range(8)]
    targets = [started(path) for path in (*paths, WORKLOADS / "stack_shapes")]
    grown, result = growth(targets, lambda target: ask(target, "three"), "nanosleep")
    assert grown < LIMIT
    assert result.stderr.count("do not fit in 96 MB") == 1
    for comm in "large0", "stack_shapes":
        assert_whole(naps(result, comm=comm), "main", "serve", "three")


@pytest.mark.parametrize("count, megabytes, hole", [(1, 100, 412), (4, 60, 0)])
def test_large_perf_maps_keep_their_newest_names(count, megabytes, hole):
    runtimes = [Runtime() for _ in range(count)]
    filler = b"1000 10 %s\n" % (b"x" * 247) * (MB // 256)
    for runtime in runtimes:
        with open(runtime.map, "wb") as file:
            file.seek(hole * MB)
            file.writelines([filler] * megabytes + [runtime.entry("newest\n").encode()])
    grown, result = growth(runtimes, lambda runtime: ask(runtime.process, "jit"), "enter_jit")
    assert grown < LIMIT
    assert result.stderr.count("the older part of a perf map was ignored") == 1
    assert len({row["pid"] for row in result.rows("stacks") if "newest" in row["frames"]}) == count
    assert not stacks(result, "[jit]")
