# SPDX-License-Identifier: MIT
"""Python's functions in stacks. `make test-runtimes` runs those that take `python` on each one."""
import re
from pathlib import Path

import pytest
import runtime_checks as checks
from disks import loop_disk
from harness import WORKLOADS, Cgroup, Process, asp, only_child, state_of, stopped, wait_until
from runtime_checks import source_frames, switches_of
from stack_tools import EVERY_SLEEP, holds, naps, stacks, trace, trace_command

SHOP = WORKLOADS / "shop.py"
DEBIAN = ["/usr/bin/python3"]
KINDS = {"main", "constructor", "generator", "coroutine", "callback", "unicode"}
FOREVER = 1e6


def pytest_generate_tests(metafunc):
    """Each installation's program, which has the interpreter linked in, and its library."""
    builds = {}
    for prefix in checks.installations(metafunc, "python"):
        (library, *_) = sorted(prefix.glob("lib/*-linux-gnu/libpython3.*.so.1.0")) \
            + sorted(prefix.glob("lib/libpython3.*.so.1.0")) + ["libpython3-is-missing"]
        builds[f"{prefix.name}-static"] = [prefix / "bin/python3"]
        builds[f"{prefix.name}-shared"] = ["env", f"PYTHONHOME={prefix}",
                                           WORKLOADS / "embed_python", library]
    if "python" in metafunc.fixturenames:
        metafunc.parametrize("python", builds.values(), ids=builds)


def shop(*args, python=DEBIAN, ready="ready", **options):
    process = Process(*python, SHOP, *args, **options)
    process.expect(ready)
    return process


def napping(result):
    """The rows of time.sleep(), which was a select() before 3.11."""
    return [row for row in result.rows("stacks")
            if any(re.search("sys_.*(nanosleep|select)", name) for name in row["frames"])]


def start_kinds(python, seconds, **options):
    """Returns the process, and each thread's stack as Python itself gives it."""
    process = Process(*python, SHOP, "kinds", seconds, **options)
    return process, checks.read_told(process, KINDS)


def await_sleep(pid):
    def asleep():
        return all(re.search("nanosleep|select|poll_schedule", (task / "wchan").read_text())
                   for task in Path(f"/proc/{pid}/task").iterdir())

    wait_until(asleep, "every thread to sleep")


def assert_as_told(result, told):
    checks.assert_as_told(napping(result), told, "[python]", "_PyEval|_?PyObject|(lib)?python3")
    for frames in stacks(result, "called_back", "wait"):
        checks.assert_in_order(frames, "in_callback", "native_outer", "native_inner", "called_back",
                               "wait")


def test_threads_blocked_since_before_the_start(python):
    process, told = start_kinds(python, FOREVER)
    await_sleep(process.pid)
    assert_as_told(asp(*EVERY_SLEEP, "-p", process.pid, 0.1), told)


def trace_naps(process, told):
    tracer = trace(process)
    switches = {task: switches_of(task) for task in Path(f"/proc/{process.pid}/task").iterdir()}
    wait_until(lambda: all(switches_of(task) > before + 8 for task, before in switches.items()))
    with stopped(process):  # so that every nap's stack is one that BPF took
        result = tracer.stop()
    assert_as_told(result, told)
    return result


def test_threads_that_wake(python):
    trace_naps(*start_kinds(python, 0.02))


@pytest.mark.guest("6.1")
def test_python_on_the_oldest_kernel():
    trace_naps(*start_kinds(DEBIAN, 0.02))


def test_a_greenlet_has_no_frames_of_the_one_that_started_it():
    process = Process(*DEBIAN, SHOP, "greenlets")
    result = trace_naps(process, checks.read_told(process, ["first", "second"]))
    assert {row["frames"][0] for row in napping(result)} \
        == {"greenlet::UserGreenlet::inner_bootstrap"}


def split_functions(python):
    """Code has known its class since 3.11."""
    old = re.search(r"python3\.(9|10)\b", " ".join(map(str, python)))
    return ["total", "tax"] if old else ["Cart.total", "Cart.tax"]


def test_a_split_on_the_cpu(python):
    result = checks.check_split_on_cpu(shop("split", "on", python=python), split_functions(python))
    (spin,) = [row for row in result.rows("functions") if row["function"] == "spin"]
    assert (spin["module"], spin["path"]) == ("shop.py", str(SHOP))
    assert 0.9 < spin["total_ratio"] <= 1


def test_a_split_off_the_cpu(python):
    checks.check_split_off_cpu(shop("split", "off", python=python), split_functions(python))


def test_reused_memory_gives_a_mark_and_no_name(python):
    process = shop("reuse", python=python)
    tracer = trace(process)
    with stopped(tracer):
        process.send()
        assert int(process.expect("reused").split()[1]) >= 10
    result = tracer.stop()
    assert stacks(result, "reuse", "[python]") and "impostor" not in result.stdout
    assert result.stderr.count("their code was freed") == 1


def test_a_container_and_the_option_for_plumbing():
    process, told = start_kinds(DEBIAN, FOREVER, under=checks.CONTAINER)
    pid = only_child(process.pid)
    await_sleep(pid)
    assert_as_told(asp(*EVERY_SLEEP, "-p", pid, 0.1), told)

    result = asp(*EVERY_SLEEP, "--interpreter-frames", "-p", pid, 0.1)
    (frames,) = stacks(result, "called_back")
    assert holds(frames, "_PyEval_EvalFrameDefault", "called_back", "wait")
    assert frames.index("in_callback") < frames.index("native_outer") < frames.index("called_back")


@pytest.mark.unsanitized
def test_fifty_workers_forked_before_and_after_the_start():
    def workers(rows):
        return {row["pid"] for row in rows if holds(row["frames"], "workers", "serve_in_child")}

    cgroup = Cgroup()
    rows = napping(checks.trace_workers(shop("workers", 50, cgroup=cgroup), cgroup, 50))
    assert len(workers(rows)) == 50
    assert [row["frames"] for row in rows if "serve_in_child" not in row["frames"]] == []


def test_a_command_that_asp_starts():
    script = "import time\ndef nap(): time.sleep(0.1)\nfor _ in range(8): nap()"
    result = trace_command(*DEBIAN, "-c", script)
    assert any(holds(frames, "<module>", "nap") for frames in naps(result))


def test_wakers():
    checks.check_wakers(shop("wake"), "take_order", "place_orders")


def test_block_requests():
    disk = loop_disk()
    checks.check_block_requests(shop("disk", disk.path), disk, "load_page", 20)


@pytest.mark.parametrize("seconds", [0.01, FOREVER])
def test_a_stack_too_deep_is_marked(seconds):
    process = shop("deep", seconds, ready="stack")
    for frames in naps(asp(*EVERY_SLEEP, "-p", process.pid, 0.2)) or [[None]]:
        assert frames[0] == "[truncated]" and frames.count("recurse") == 511


def test_an_unknown_version_gives_a_mark_and_one_hint():
    process = shop("future")
    wait_until(lambda: state_of(process.pid) == "S")
    result = asp(*EVERY_SLEEP, "-p", process.pid, 0.1)
    (row,) = result.rows("stacks")
    assert holds(row["frames"], "_PyEval_EvalFrameDefault", "[python]") and not source_frames(row)
    assert result.stderr.count("3.9 to 3.14") == 1


def test_file_and_line_survive_a_recording(tmp_path):
    process, told = start_kinds(DEBIAN, FOREVER)
    await_sleep(process.pid)
    (frame,) = [frame for frame in told["callback"] if frame[0] == "in_callback"]
    checks.check_source_survives_recording(process.pid, frame, tmp_path)


@pytest.mark.undisturbed
def test_a_finding_names_the_hot_function():
    checks.check_finding(shop("hot").pid, "cpu-bound-thread",
                         r"hot \(shop.py:\d+\) > price \(shop.py:\d+\)$")


def test_gunicorn_shows_the_handler_that_waits():
    master = Process("gunicorn", "--bind", "127.0.0.1:8016", "--chdir", WORKLOADS, "shop_web:app",
                     env={"PYTHONDONTWRITEBYTECODE": "1"})
    wait_until(lambda: "Booting worker" in master.err.text(), "a worker")
    waits = checks.check_waiting_handler(only_child(master.pid),
                                         lambda: checks.get(8016, "/checkout"), "ask_bank",
                                         "[python]")
    for frames in (row["frames"] for row in waits):
        assert holds(frames, "checkout", "ask_bank") and "Flask.dispatch_request" in frames
