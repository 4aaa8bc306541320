# SPDX-License-Identifier: MIT
"""JavaScript's functions in stacks. `make test-runtimes` runs those that take `node` on each."""
import re
import signal
from pathlib import Path

import pytest
import runtime_checks as checks
from harness import WORKLOADS, Process, asp, defer, only_child, run, start_asp, stopped, wait_until
from profile_support import JSON, total
from runtime_checks import source_frames, switches_of
from stack_tools import EVERY_SLEEP, MARKS, holds, stacks, trace

SHOP = WORKLOADS / "shop.js"
DEBIAN = WORKLOADS / "debian-node"
FOREVER = 1e6
SPLIT = ["Cart.total", "Cart.tax"]
OPTIMISED = ["optimise", "optimised", "inlined", "innermost"]
# The functions that lead to wait() in each thread.
KINDS = {
    "main": ["<module>", "kinds"],
    "class": ["Order.place", "Order.constructor", "Order.#check", "Order.confirm",
              "Receipt.print", "feed"],
    "generator": ["serve", "next", "items"],
    "callback": ["calledBack", "forEach", "<anonymous shop.js:91>"],
    "unicode": ["größe", "合計"],
    "baseline": ["baseline", "baseline"],
    "turbofan": ["turbofan", *OPTIMISED],
    "maglev": ["maglev", *OPTIMISED],
}
RUN_IN_CONTEXT = "node::contextify::ContextifyScript::RunInContext"
# Each collection moves all that it can.
HEAVY_GC = ["--expose-gc", "--compact-on-every-full-gc", "--max-semi-space-size=1"]


def pytest_generate_tests(metafunc):
    """Debian's, and with the other versions whichever build is installed too."""
    prefixes = checks.installations(metafunc, "node")
    builds = {prefix.name: prefix / "bin/node" for prefix in prefixes if len(prefixes) > 1}
    if "node" in metafunc.fixturenames:
        metafunc.parametrize("node", [DEBIAN, *builds.values()], ids=["debian", *builds])


def shop(*args, node=DEBIAN, flags=(), ready="ready", **options):
    process = Process(node, *flags, SHOP, *args, **options)
    process.expect(ready)
    return process


def start_kinds(node, seconds, **options):
    """Returns the process, and each thread's stack as V8 itself gives it."""
    process = Process(node, SHOP, "kinds", seconds, **options)
    return process, checks.read_told(process, KINDS)


def await_sleep(pid):
    def asleep():
        return all(re.search("futex|poll", (task / "wchan").read_text())
                   for task in Path(f"/proc/{pid}/task").iterdir())

    wait_until(asleep, "every thread to sleep")


def waiting(result):
    """The rows of Atomics.wait()."""
    return [row for row in result.rows("stacks")
            if any("FutexEmulation::Wait" in name for name in row["frames"])]


def assert_as_told(result, told):
    """V8 has other names for some functions, but must agree on every file and line."""
    def places(frames):
        return tuple((file, line) for _, file, line in frames)

    kinds = {places(frames): kind for kind, frames in told.items()}
    rows = waiting(result)
    assert {places(source_frames(row)) for row in rows} == set(kinds)
    for row in rows:
        frames, kind = row["frames"], kinds[places(source_frames(row))]
        assert frames[0] not in MARKS and holds(frames, *KINDS[kind], "wait"), frames
        assert not [name for name in frames if re.match(r"\[node|\[jit|Builtins_", name)]
        if kind == "callback":
            checks.assert_in_order(frames, "inCallback", RUN_IN_CONTEXT, "calledBack")


def test_threads_that_wake(node):
    process, told = start_kinds(node, 0.02)
    tracer = trace(process)
    before = {task: switches_of(task) for task in Path(f"/proc/{process.pid}/task").iterdir()}
    wait_until(lambda: sum(switches_of(task) > count + 8 for task, count in before.items())
               >= len(KINDS))
    with stopped(process):  # so that every nap's stack is one that BPF took
        assert_as_told(tracer.stop(), told)


def test_threads_blocked_in_a_container_since_before_the_start(node):
    process, told = start_kinds(node, FOREVER, under=checks.CONTAINER)
    pid = only_child(process.pid)
    await_sleep(pid)
    assert_as_told(asp(*EVERY_SLEEP, "-p", pid, 0.1), told)

    # Each function now comes after the frame that runs it, which shows how V8 compiled it.
    result = asp(*EVERY_SLEEP, "--interpreter-frames", "-p", pid, 0.1)
    for kind in "turbofan", "maglev":
        (frames,) = stacks(result, kind)
        assert holds(frames, "[jit]", "optimised", "inlined", "innermost")
    assert holds(stacks(result, "baseline")[0], "[jit]", "baseline")
    assert not holds(stacks(result, "größe")[0], "größe", "合計")


def test_a_split_on_the_cpu(node):
    result = checks.check_split_on_cpu(shop("split", "on", node=node), SPLIT, least_share=0.9)
    (spin,) = [row for row in result.rows("functions") if row["function"] == "spin"]
    assert (spin["module"], spin["path"]) == ("shop.js", str(SHOP))
    assert "[jit]" not in result.stderr


def test_a_split_off_the_cpu(node):
    checks.check_split_off_cpu(shop("split", "off", node=node), SPLIT)


def tagged(row):
    """The frames of generation(), as (function, tag), each checked against its file and line."""
    found = []
    for name, file, line in source_frames(row):
        if match := re.fullmatch(r"(outer|inner)_(\w+)", name):
            assert file == f"{match[2]}.js"
            assert line in {"outer": (1, 2, 5, 6, 7, 8), "inner": (2, 3, 4)}[match[1]]
            found.append(match.groups())
    return found


@pytest.mark.undisturbed  # asp has to read each function before it is freed
def test_names_stay_right_under_heavy_garbage_collection(node):
    process = shop("churn", node=node, flags=HEAVY_GC)
    tracer = start_asp("profile", "-p", process.pid, "-F", 1999, "--exact", "--interval", "100ms",
                       *JSON)
    process.send()
    # What is freed while asp still reads node's own files cannot be named.
    wait_until(lambda: "inner_" in tracer.out.text(), "the first name")
    missed = process.out.text().count("generation")
    process.expect(f"generation {3 * missed + 10}")
    rows = [row for row in tracer.stop().rows("stacks") if "litter" in row["frames"]]
    pairs = [row for row in rows if len(tagged(row)) == 2]
    for row in pairs:
        (_, tag), _ = tagged(row)
        assert tagged(row) == [("outer", tag), ("inner", tag)]
    for row in rows:
        between = row["frames"][row["frames"].index("churn") + 1:row["frames"].index("litter")]
        assert all(re.match(r"outer_|map$|inner_|\[node]", name) for name in between)
    # A function that is moved before asp has read it is read again where the next stack has it.
    assert len({tagged(row)[0] for row in pairs}) >= 10
    assert total(pairs) > 0.5 * total(rows)


def test_moved_functions_keep_their_names_and_freed_ones_get_a_mark(node):
    process = shop("reuse", node=node, flags=HEAVY_GC)
    tracer = trace(process, args=["--interval", "100ms"])
    process.send()
    process.expect("ready")
    wait_until(lambda: "inner_kept" in tracer.out.text(), "the first name")
    with stopped(tracer):
        process.send()
        process.expect("reused")
    result = tracer.stop()
    naps = [row for row in result.rows("stacks") if holds(row["frames"], "nap", "sleep")]
    kept = [row for row in naps if tagged(row) == [("outer", "kept"), ("inner", "kept")]]
    assert total(kept, "time_ns") >= 0.9 * 21 * 2e6
    assert [row for row in naps if holds(row["frames"], "reuse", "[node]", "map", "[node]")]
    # An impostor never naps, though it may really wait for a collection while it is being made.
    assert "impostor" not in str(naps)
    assert result.stderr.count("their code was freed") == 1


def test_an_es_module_that_asp_starts(node, tmp_path):
    script = tmp_path / "my shop.mjs"
    lines = ["\ufeff// As an editor on Windows saves it", "class Till {", "",
             "static nap() { Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 100); }",
             "}", "for (;;) Till.nap();"]
    script.write_bytes("\r\n".join(lines).encode())
    tracer = start_asp(*EVERY_SLEEP, "--interval", "100ms", "--", node, script)
    wait_until(lambda: "Till.nap" in tracer.out.text(), "its name")
    rows = waiting(tracer.stop(signal.SIGTERM, status=None))
    assert ["Till.nap", str(script), 4] in [frame for row in rows for frame in source_frames(row)]


def test_constructors_that_share_their_code_keep_their_names(node):
    process = Process(node, "-e", """console.log("ready");
        const slow = { get length() { Atomics.wait(cell, 0, 0, 5); return 0; } };
        const cell = new Int32Array(new SharedArrayBuffer(4));
        for (;;) { new Uint8Array(slow); new Float64Array(slow); }""")
    process.expect("ready")
    tracer = trace(process, args=["--interval", "100ms"])
    wait_until(lambda: all(name in tracer.out.text() for name in ("Uint8Array", "Float64Array")))
    tracer.stop()


def test_a_regular_expression_is_labelled(node):
    result = asp("profile", "-p", shop("backtrack", node=node).pid, "-F", 999, *JSON, 0.5)
    assert any(holds(frames, "backtrack", "test", "[regexp]")
               or holds(frames, "backtrack", "[regexp]") for frames in stacks(result))
    assert "[jit]" not in result.stderr


def test_webassembly_is_left_to_the_perf_map(node, tmp_path):
    def trace_call(*flags):
        process = shop("webAssembly", node=node, flags=flags, ready="stack", cwd=tmp_path)
        defer(lambda: Path(f"/tmp/perf-{process.pid}.map").unlink(missing_ok=True))
        await_sleep(process.pid)
        result = asp(*EVERY_SLEEP, "-p", process.pid, 0.1)
        (frames,) = stacks(result, "webAssembly", "f", "wait")
        return frames[frames.index("webAssembly") + 1:frames.index("f")], result.stderr

    frames, hints = trace_call()
    assert set(frames) == {"[jit]"} and hints.count("start node with") == 1
    frames, _ = trace_call(*hints.split("start node with ")[1].splitlines()[0].split())
    assert any("wasm-function[1]" in name or "$func1" in name for name in frames)


def test_an_unknown_version_gives_a_mark_and_one_hint():
    process = shop("split", "on")
    start, *_, library = next(line for line in open(f"/proc/{process.pid}/maps")
                              if "libnode.so" in line).split()
    major = re.search(r"(\w+) D _ZN2v88internal7Version6major_E", run("nm", "-D", library).stdout)
    with open(f"/proc/{process.pid}/mem", "wb") as memory:
        memory.seek(int(start.split("-")[0], 16) + int(major[1], 16))
        memory.write(bytes([99]))
    tracer = start_asp("profile", "-p", process.pid, *JSON)
    process.send()
    process.expect("done")
    result = tracer.stop()
    assert stacks(result, "[jit]") and not any(map(source_frames, result.rows("stacks")))
    assert result.stderr.count("18, 20, 22 and 24") == 1


def test_wakers():
    process = shop("wake")
    wait_until(lambda: "waiting" in process.out.text(), "the worker")
    checks.check_wakers(process, "takeOrder", "placeOrders", through="futex_wake")


@pytest.mark.parametrize("seconds", [0.01, FOREVER])
def test_a_stack_too_deep_is_marked(seconds):
    process = shop("deep", seconds, ready="stack")
    if seconds == FOREVER:
        await_sleep(process.pid)
    rows = waiting(asp(*EVERY_SLEEP, "-p", process.pid, 0.2))
    assert rows
    for frames in (row["frames"] for row in rows):
        assert frames[0] == "[truncated]" and set(frames[1:frames.index("wait")]) == {"recurse"}


def test_file_and_line_survive_a_recording(tmp_path):
    process, told = start_kinds(DEBIAN, FOREVER)
    await_sleep(process.pid)
    (frame,) = [frame for frame in told["callback"] if frame[0] == "inCallback"]
    checks.check_source_survives_recording(process.pid, frame, tmp_path)


@pytest.mark.undisturbed
def test_a_finding_names_the_hot_function():
    checks.check_finding(shop("hot").pid, "cpu-bound-thread",
                         r"hot \(shop.js:\d+\) > price \(shop.js:\d+\)( > format)?$")


def test_express_shows_the_handler_that_waits(node):
    server = Process(node, WORKLOADS / "shop_web.js", 8017, env={"NODE_PATH": "/usr/share/nodejs"})
    server.expect("ready")
    waits = checks.check_waiting_handler(server.pid, lambda: checks.get(8017, "/checkout"),
                                         "askBank", "[node]")
    assert all(holds(row["frames"], "handle", "checkout", "askBank") for row in waits)
