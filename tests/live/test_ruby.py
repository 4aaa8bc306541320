# SPDX-License-Identifier: MIT
"""Ruby's methods in stacks. `make test-runtimes` runs those that take `ruby` on each version."""
import re
from pathlib import Path

import pytest
import runtime_checks as checks
from harness import WORKLOADS, Process, asp, only_child, state_of, stopped, wait_until
from profile_support import total
from runtime_checks import source_frames, switches_of
from stack_tools import EVERY_SLEEP, MARKS, holds, stacks, trace, trace_command

SHOP = WORKLOADS / "shop.rb"
DEBIAN = ["/usr/bin/ruby"]
KINDS = ["module", "block", "anonymous", "callback", "long"]
SPLIT = ["Cart#total", "Cart#tax"]
FOREVER = 1e6


def pytest_generate_tests(metafunc):
    if "ruby" in metafunc.fixturenames:
        prefixes = checks.installations(metafunc, "ruby")
        metafunc.parametrize("ruby", [[prefix / "bin/ruby"] for prefix in prefixes],
                             ids=[prefix.name for prefix in prefixes])


def shop(*args, ruby=DEBIAN):
    process = Process(*ruby, SHOP, *args)
    process.expect("ready")
    return process


def start_kinds(ruby, seconds, kinds=KINDS, **options):
    """Returns the process, and each thread's stack as Ruby itself gives it."""
    process = Process(*ruby, "-Eutf-8", "-W0", SHOP, "kinds", seconds, *kinds, **options)
    return process, checks.read_told(process, ["main", *kinds])


def trace_sleepers(pid, *args):
    def settled():
        before = list(map(switches_of, tasks))
        return all(state_of(task.name) == "S" for task in tasks) \
            and before == list(map(switches_of, tasks))

    tasks = list(Path(f"/proc/{pid}/task").iterdir())
    wait_until(settled, "every thread to sleep")
    return asp(*EVERY_SLEEP, *args, "-p", pid, 0.1)


def backtrace(frames):
    """As in every version: with no classes, and what is built in has its caller's place."""
    result = []
    for name, file, line in frames:
        place = [file, line] if file and not file.startswith("<internal:") else result[-1][1:]
        result.append([re.sub(r"[\w:]+[#.]", "", name), *place])
    return result


def backtrace_of(row):
    names, sources = row["frames"], row["frames_source"]
    return backtrace([name, *(source.values() if source else [None, None])]
                     for name, source in zip(names[:names.index("Kernel#sleep")], sources)
                     if source or re.match(r"[A-Z][\w:]*[#.]", name))


def assert_as_told(result, told):
    rows = [row for row in result.rows("stacks")
            if holds(row["frames"], "Object#wait", "Kernel#sleep")]
    assert {repr(backtrace_of(row)) for row in rows} \
        == {repr(backtrace(stack)) for stack in told.values()}
    for frames in (row["frames"] for row in rows):
        assert frames[0] not in MARKS
        assert not [name for name in frames if re.match(r"\[ruby|rb_vm|vm_|libruby", name)]
    for frames in stacks(result, "Object#called_back"):
        checks.assert_in_order(frames, "Object#in_callback", "Fiddle::Function#call",
                               "native_outer", "native_inner", "Object#called_back")
    (frames, *_) = stacks(result, "Shop::Order.place", "Object#wait")
    assert holds(frames, "Shop::Order.place", "Shop::Order#pack", "Hash#each_pair",
                 "block in Shop::Order#pack", "Range#each", "block (2 levels) in Shop::Order#pack")


def test_threads_blocked_since_before_the_start(ruby):
    process, told = start_kinds(ruby, FOREVER)
    result = trace_sleepers(process.pid)
    assert_as_told(result, told)
    assert stacks(result, "Shop::Priced#größe") and stacks(result, "nameless")


def trace_waking_threads(ruby, kinds):
    process, told = start_kinds(ruby, 0.02, kinds)
    tracer = trace(process)
    before = {task: switches_of(task) for task in Path(f"/proc/{process.pid}/task").iterdir()}
    # From 3.3 there is also a timer thread, which may stay asleep.
    wait_until(lambda: sum(switches_of(task) > count + 8 for task, count in before.items())
               >= len(told))
    with stopped(process):  # so that every nap's stack is one that BPF took
        assert_as_told(tracer.stop(), told)


def test_threads_that_wake(ruby):
    trace_waking_threads(ruby, KINDS)


@pytest.mark.guest("6.1")
def test_ruby_on_the_oldest_kernel():
    trace_waking_threads(["ruby3.1", "--disable-gems"], ["block"])


@pytest.mark.parametrize("jit", [[], ["--yjit"]], ids=["interpreted", "yjit"])
def test_a_split_on_the_cpu(ruby, jit):
    result = checks.check_split_on_cpu(shop("split", "on", ruby=[*ruby, *jit]), SPLIT)
    rows = [row for row in result.rows("stacks") if "Object#spin" in row["frames"]]
    whole = [row for row in rows if row["frames"][0] not in MARKS]
    for frames in (row["frames"] for row in whole):
        checks.assert_in_order(frames, "__libc_start_main", "<main>", "Object#spin")
    assert total(whole) > 0.99 * total(rows)
    assert total(rows, under="Object#price") > 0.5 * total(rows)
    # A sample can fall where Ruby's own frames are half made, and then keeps the mark.
    assert total(result.rows("stacks"), under="[yjit]") < 0.01 * total(rows)


def test_a_split_off_the_cpu(ruby):
    checks.check_split_off_cpu(shop("split", "off", ruby=ruby), SPLIT)


def test_reused_memory_gives_a_mark_and_no_name(ruby):
    process = shop("reuse", ruby=ruby)
    tracer = trace(process)
    with stopped(tracer):
        process.send()
        process.expect("reused")
    result = tracer.stop()
    assert stacks(result, "[ruby]", "Kernel#sleep") and "impostor" not in result.stdout
    assert result.stderr.count("their code was freed") == 1


def test_a_container_and_the_option_for_plumbing():
    process, told = start_kinds(DEBIAN, FOREVER, ["block"], under=checks.CONTAINER)
    pid = only_child(process.pid)
    assert_as_told(trace_sleepers(pid), told)
    (frames,) = stacks(trace_sleepers(pid, "--interpreter-frames"), "Shop::Order#pack")
    checks.assert_in_order(frames[frames.index("Hash#each_pair"):], "Hash#each_pair", "rb_vm_exec",
                           "block in Shop::Order#pack", "Range#each", "rb_vm_exec", "Object#wait")


def test_a_command_that_asp_starts():
    result = trace_command(*DEBIAN, "-e", "def nap = sleep(0.1); 8.times { nap }")
    assert any(holds(frames, "Object#nap", "Kernel#sleep") for frames in stacks(result))


def test_wakers():
    checks.check_wakers(shop("wake"), "Object#take_order", "block in Object#place_orders")


def test_a_stack_too_deep_is_marked():
    process, _ = start_kinds(DEBIAN, FOREVER, ["deep"])
    (frames,) = stacks(trace_sleepers(process.pid), "Object#recurse")
    assert frames[0] == "[truncated]" and frames.count("Object#recurse") == 510
    assert frames[1] == "Object#recurse"


def test_an_unknown_version_gives_a_mark_and_one_hint():
    result = trace_sleepers(shop("future").pid)
    (row,) = result.rows("stacks")
    assert holds(row["frames"], "rb_vm_exec", "[ruby]") and not source_frames(row)
    assert result.stderr.count("3.1 to 4.0") == 1


@pytest.mark.undisturbed
def test_a_finding_names_the_hot_method():
    checks.check_finding(shop("hot").pid, "cpu-bound-thread",
                         r"Object#hot \(shop.rb:\d+\) > Object#price \(shop.rb:\d+\)$")


def test_puma_shows_the_handler_that_waits():
    master = Process("puma", "--bind", "tcp://127.0.0.1:8017", "--workers", 1, "--threads", "2:2",
                     WORKLOADS / "shop_web.ru")
    wait_until(lambda: "booted" in master.out.text(), "a worker")
    waits = checks.check_waiting_handler(only_child(master.pid),
                                         lambda: checks.get(8017, "/checkout"), "Shop#ask_bank",
                                         "[ruby]")
    for frames in (row["frames"] for row in waits):
        assert holds(frames, "Shop#call", "Shop#checkout", "Shop#ask_bank", "Kernel#sleep")
        assert "Puma::Server#process_client" in frames
