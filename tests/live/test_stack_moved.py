# SPDX-License-Identifier: MIT
"""Code that a program has moved off its file keeps its names, if it is still the same code."""
from pathlib import Path

import pytest
from harness import WORKLOADS, Process, defer, run, start_asp, temporary_directory, wait_until
from stack_tools import EVERY_SLEEP, ask, assert_whole, install, naps, trace

WHEN = pytest.mark.parametrize("attach", [True, False], ids=["attached", "started"])


def naps_of(program, how, attach):
    if attach:
        target = Process(program, how)
        target.expect("ready")
        tracer = trace(target)
        ask(target, "nap")
    else:
        tracer = start_asp(*EVERY_SLEEP, "--interval", "50ms", "--", program, how)
        tracer.send("nap")
        wait_until(lambda: "usleep" in tracer.out.text(), "a stack")
    return naps(tracer.stop(status=None))


def only_nap(stacks):
    """It has a row in each interval that it spans."""
    (frames,) = {tuple(frames[:frames.index("usleep") + 1]) for frames in stacks}
    return frames


@WHEN
@pytest.mark.parametrize("how", ["anonymous", "memfd",
                                 pytest.param("anonymous", marks=pytest.mark.guest("6.1-arm64"))])
def test_moved_code_is_named_and_unwound(how, attach):
    assert_whole(naps_of(WORKLOADS / "stack_moved", how, attach), "main", "site", "nap", "usleep")


@WHEN
@pytest.mark.guest("6.1-amd64")
def test_code_in_a_huge_page_is_named_and_unwound(attach):
    pool = Path("/proc/sys/vm/nr_hugepages")
    defer(pool.write_text, "0")
    pool.write_text("2")
    assert_whole(naps_of(WORKLOADS / "stack_moved-aligned", "huge", attach), "main", "site", "nap")


@WHEN
def test_other_code_in_its_place_gets_no_name_from_the_file(attach):
    frames = only_nap(naps_of(WORKLOADS / "stack_moved", "altered", attach))
    assert frames[frames.index("usleep") - 1] == "[jit]" and not {"site", "nap"} & set(frames)


@WHEN
def test_moved_code_keeps_the_programs_alias(attach):
    folder = temporary_directory()
    run("strip", install("stack_moved", folder / "real"))
    (folder / "server").symlink_to("real")
    frames = only_nap(naps_of(folder / "server", "anonymous", attach))
    assert frames[0].startswith("server+0x")
