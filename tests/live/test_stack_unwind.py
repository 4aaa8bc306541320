# SPDX-License-Identifier: MIT
"""Stacks are whole, or marked."""
import platform
import re

import pytest
from harness import IN_GUEST, WORKLOADS, state_of, wait_until
from stack_tools import MARKS, ask, assert_whole, holds, naps, ready, stacks, trace, trace_command

SHAPES = ["three", "deep", "sparse", "leaf", "signalled", "altstack", "vdso", "thread"]
TRACER_FRAME = re.compile(r"bpf|trace|kprobe|int3|brk|el1|\[kernel\]")


def trace_shapes(*shapes, program="stack_shapes", args=()):
    target = ready(program)
    tracer = trace(target, args=args)
    ask(target, *shapes)
    return tracer.stop()


@pytest.fixture(scope="module")
def shapes():
    """Each is there twice on the host, whose kernel may withhold a switch."""
    return trace_shapes(*SHAPES * (1 if IN_GUEST else 2))


@pytest.mark.matrix
def test_three_sleeps_have_three_stacks_through_main(shapes):
    for site in "first", "second", "third":
        assert_whole(stacks(shapes, site), "main", "serve", "three", site, "nap", "usleep")
        assert stacks(shapes, site)[0][0] == "_start"


@pytest.mark.matrix
def test_deep_recursion_keeps_its_roots_apart(shapes):
    for root in "left_root", "right_root":
        assert_whole(stacks(shapes, root), "deep", root, *["recurse"] * 300, "nap")


@pytest.mark.matrix
def test_untouched_stack_pages_are_crossed(shapes):
    assert_whole(stacks(shapes, "sparse"), "main", "serve", "sparse", "nap")


@pytest.mark.matrix
def test_leaf_function_keeps_its_caller(shapes):
    assert_whole(stacks(shapes, "leaf_function"), "serve", "leaf", "leaf_function")


@pytest.mark.matrix
def test_thread_is_whole_at_its_own_entry(shapes):
    assert_whole(stacks(shapes, "thread_main"), "thread_main", "nap")
    assert not stacks(shapes, "thread_main", "main")


@pytest.mark.matrix
def test_signal_frame_is_crossed(shapes):
    assert_whole(stacks(shapes, "signalled", "on_signal"), "main", "serve", "signalled", "raise")


@pytest.mark.matrix
def test_vdso_is_crossed_from_any_instruction(shapes):
    found = stacks(shapes, "vdso", "on_signal")
    assert_whole(found, "main", "serve", "vdso")
    # The vDSO's frame comes between the C library's and the signal trampoline.
    assert any(frames.index("on_signal") - frames.index("vdso") > 3 for frames in found)


@pytest.mark.matrix
def test_only_the_alternate_signal_stack_is_marked(shapes):
    (marked,) = [frames for frames in stacks(shapes) if frames[0] in MARKS]
    assert marked[0] == "[incomplete]" and "on_signal" in marked and "vdso" not in marked


@pytest.mark.matrix
def test_no_tracer_frames_at_the_leaf(shapes):
    assert naps(shapes)
    for frames in naps(shapes):
        assert "schedule" in frames and not TRACER_FRAME.search(" ".join(frames[-4:])), frames


@pytest.mark.guest("pauth")
def test_signed_return_addresses():
    with open("/proc/cpuinfo") as cpuinfo:
        assert "paca" in cpuinfo.read().split()
    result = trace_shapes("three", "leaf", "signalled", "vdso", program="stack_shapes-pauth")
    assert_whole(naps(result), "main", "serve")
    assert_whole(stacks(result, "first"), "serve", "three", "first", "nap")
    assert_whole(stacks(result, "leaf_function"), "serve", "leaf", "leaf_function")
    assert stacks(result, "signalled", "on_signal") and stacks(result, "vdso", "on_signal")


if platform.machine() == "x86_64":
    def test_every_instruction_of_a_lazily_bound_call():
        result = trace_shapes("stepped")
        assert_whole(naps(result), "main", "serve", "stepped")
        assert stacks(result, "getppid") and stacks(result, "getppid@plt")


@pytest.mark.parametrize("limit", [("--max-depth", 100), ("--stack-bytes", 2048)])
def test_past_a_limit_the_root_is_truncated(limit):
    result = trace_shapes("deep", args=limit)
    (frames,) = naps(result)
    assert holds(frames, "[truncated]", "recurse") and holds(frames, "recurse", "nap")


@pytest.mark.matrix
def test_the_verifier_takes_the_largest_stack_copy():
    result = trace_shapes("deep", args=("--stack-bytes", "1M", "--wakers"))
    assert_whole(stacks(result, "left_root"), "deep", "left_root", *["recurse"] * 300, "nap")


@pytest.mark.matrix
def test_every_form_of_program():
    forms = ["static", "nopie", "debug-frame", "frame-pointer", "split", "no-id-split", "mini"]
    chain = [WORKLOADS / f"stack_once-{form}" for form in forms]
    result = trace_command(*chain, args=("--by", "comm"))
    for program in chain:
        assert_whole(naps(result, comm=program.name[:15]), "main", "site_a", "nap", "usleep")


def test_sleeper_whose_leader_has_exited():
    target = ready("stack_shapes", "leaderless")
    wait_until(lambda: state_of(target.pid) == "Z", "the leader to exit")
    tracer = trace(target)
    ask(target, "three")
    result = tracer.stop()
    assert_whole(naps(result), "serve", "three")
    assert_whole(stacks(result, "fgets"), "serve", "fgets")
