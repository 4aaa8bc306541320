# SPDX-License-Identifier: MIT
"""PHP's functions in stacks. `make test-runtimes` runs those that take `php` on each version."""
import contextlib
import os
import shutil
import signal
import subprocess
from pathlib import Path

import pytest
import runtime_checks as checks
from harness import (WORKLOADS, Cgroup, Process, asp, only_child, start_asp, state_of, stopped,
                     wait_until)
from profile_support import total
from runtime_checks import source_frames, switches_of
from stack_tools import EVERY_SLEEP, assert_whole, holds, naps, stacks, trace, trace_command

SHOP = WORKLOADS / "shop.php"
DEBIAN = ["/usr/bin/php"]
KINDS = ["method", "closure", "anonymous", "file", "generator", "callback"]
SPLIT = [r"Shop\Cart::total", r"Shop\Cart::tax"]
FOREVER = 1_000_000


def pytest_generate_tests(metafunc):
    if "php" in metafunc.fixturenames:
        prefixes = checks.installations(metafunc, "php")
        metafunc.parametrize("php", [[prefix / "bin/php"] for prefix in prefixes],
                             ids=[prefix.name for prefix in prefixes])


def shop(*args, php=DEBIAN, **options):
    process = Process(*php, SHOP, *args, **options)
    process.expect("ready")
    return process


def start_kinds(php, seconds, kinds=KINDS, **options):
    """Returns a process for each kind of call, and their stacks as PHP itself gives them."""
    processes = [Process(*php, SHOP, "kind", kind, seconds, **options) for kind in kinds]
    told = {}
    for process, kind in zip(processes, kinds):
        told.update(checks.read_told(process, [kind]))
    return processes, told


def trace_sleepers(pids, *args):
    wait_until(lambda: all("nanosleep" in Path(f"/proc/{pid}/wchan").read_text() for pid in pids))
    return asp(*EVERY_SLEEP, *args, "-p", ",".join(map(str, pids)), 0.1)


def assert_as_told(result, told):
    rows = [row for row in result.rows("stacks") if row["frames"] in naps(result)]
    checks.assert_as_told(rows, told, "[php]", r"execute_ex|zend_|php[\d.]*\+")
    assert all(holds(row["frames"], r"Shop\wait", "time_nanosleep") for row in rows)
    for frames in stacks(result, r"Shop\called_back"):
        checks.assert_in_order(frames, "__libc_start_main", r"Shop\in_callback", "xml_parse",
                               "xmlParseChunk", r"Shop\called_back")


def test_blocked_since_before_the_start(php):
    processes, told = start_kinds(php, FOREVER)
    result = trace_sleepers([process.pid for process in processes])
    assert_as_told(result, told)
    assert stacks(result, r"Shop\Order::__call", r"Shop\Order::inherited")
    assert stacks(result, "shop.php", "shop_page.php") and "not code" not in result.stdout


def test_a_closure_for_a_missing_method_is_not_named_from_data(php):
    processes, _ = start_kinds(php, FOREVER, ["callable"])
    result = trace_sleepers([processes[0].pid])
    assert stacks(result, r"Shop\in_callable", r"Shop\Order::__call")
    assert "not code" not in result.stdout


def trace_waking(php, kinds):
    processes, told = start_kinds(php, 0, kinds)
    tracer = trace(*processes)
    before = {task: switches_of(task) for task in (Path(f"/proc/{each.pid}") for each in processes)}
    wait_until(lambda: all(switches_of(task) > count + 8 for task, count in before.items()))
    with contextlib.ExitStack() as stack:
        for process in processes:  # so that every nap's stack is one that BPF took
            stack.enter_context(stopped(process))
        assert_as_told(tracer.stop(), told)


def test_processes_that_wake(php):
    trace_waking(php, KINDS)


@pytest.mark.guest("6.1")
def test_php_on_the_oldest_kernel():
    trace_waking(["php8.2", "-n"], ["generator"])


def test_a_fiber_goes_on_to_the_function_that_runs_it():
    (process,), told = start_kinds(DEBIAN, FOREVER, ["fiber"])
    (row,) = trace_sleepers([process.pid]).rows("stacks")
    assert source_frames(row) == told["fiber"] and "Fiber::start" in row["frames"]


def test_a_split_on_the_cpu_and_its_line(php):
    rows = checks.check_split_on_cpu(shop("split", "on", php=php), SPLIT).rows("stacks")
    (hot,) = [number for number, line in enumerate(SHOP.read_text().splitlines(), 1)
              if "the hot line" in line]
    leaves = [(source_frames(row)[-1][2], row["samples"]) for row in rows
              if r"Shop\price" in row["frames"]]
    assert sum(count for line, count in leaves if line == hot) > 0.5 * total(rows)


def test_a_split_under_the_jit():
    jit = [*DEBIAN, "-dopcache.enable_cli=1", "-dopcache.jit=tracing",
           "-dopcache.jit_buffer_size=8M"]
    assert stacks(checks.check_split_on_cpu(shop("split", "on", php=jit), SPLIT), "[jit]")


def test_a_split_off_the_cpu(php):
    checks.check_split_off_cpu(shop("split", "off", php=php), SPLIT)


def test_a_container_and_the_option_for_plumbing():
    (process,), told = start_kinds(DEBIAN, FOREVER, ["closure"], under=checks.CONTAINER)
    pids = [only_child(process.pid)]
    assert_as_told(trace_sleepers(pids), told)
    (frames,) = stacks(trace_sleepers(pids, "--interpreter-frames"))
    assert holds(frames, "execute_ex", "shop.php")
    assert holds(frames, "zend_call_function", "execute_ex", r"Shop\Order::{closure}")


def test_a_command_that_asp_starts():
    result = trace_command(*DEBIAN, "-r", "function nap() { usleep(100000); }"
                           "for ($count = 0; $count < 8; $count++) nap();")
    assert any(holds(frames, "nap", "usleep") for frames in naps(result))


def test_wakers(tmp_path):
    os.mkfifo(tmp_path / "orders")
    checks.check_wakers(shop("wake", tmp_path / "orders"), r"Shop\take_order", r"Shop\place_orders")


def test_a_stack_too_deep_is_marked():
    (process,), _ = start_kinds(DEBIAN, FOREVER, ["deep"])
    (frames,) = naps(trace_sleepers([process.pid]))
    assert frames[0] == "[truncated]" and frames.count(r"Shop\recurse") == 510


def test_an_unknown_version_gives_a_mark_and_one_hint():
    process = shop("future")
    wait_until(lambda: state_of(process.pid) == "S")
    result = asp(*EVERY_SLEEP, "-p", process.pid, 0.1)
    (row,) = result.rows("stacks")
    assert holds(row["frames"], "execute_ex", "[php]") and not source_frames(row)
    assert result.stderr.count("asp reads only PHP") == 1


@pytest.mark.undisturbed
def test_a_finding_names_the_hot_function():
    checks.check_finding(shop("hot").pid, "cpu-bound-thread",
                         r"Shop\\hot \(shop.php:\d+\) > Shop\\price \(shop.php:\d+\)$")


def start_fpm(folder, *options, **where):
    """Returns its one worker's PID, and a function that has it run a script."""
    def request(script=WORKLOADS / "shop_web.php"):
        env = {"SCRIPT_FILENAME": script, "REQUEST_METHOD": "GET", "REQUEST_URI": "/checkout"}
        assert subprocess.check_output([client, "-bind", "-connect", folder / "socket"], env=env,
                                       stdin=subprocess.DEVNULL).endswith(b"paid")

    client = shutil.which("cgi-fcgi")
    (folder / "fpm.conf").write_text(f"error_log = {folder}/log\n[shop]\nlisten = {folder}/socket\n"
                                     "pm = static\npm.max_children = 1\n")
    master = Process("/usr/sbin/php-fpm8.2", "--nodaemonize", "--force-stderr",
                     "--allow-to-run-as-root", "--fpm-config", folder / "fpm.conf", *options,
                     **where)
    wait_until(lambda: "ready to handle" in master.err.text(), "php-fpm")
    return only_child(master.pid), request


def test_php_fpm_with_opcache_shows_the_handler_that_waits(tmp_path):
    worker, request = start_fpm(tmp_path, "-dopcache.file_update_protection=0")
    # It waits for a slow client below a buffer of 64 KB, which is all that asp usually copies.
    for row in checks.check_waiting_handler(worker, request, "Shop::ask_bank", "[php]",
                                            args=["--stack-bytes", "128K"]):
        assert holds(row["frames"], "shop_web.php", "{closure}", "{closure}", "Shop::checkout",
                     "Shop::ask_bank", "usleep")


def test_a_worker_that_has_not_touched_the_names(tmp_path):
    """It replaces the one that compiled the script, and BPF cannot fault their pages in."""
    cgroup = Cgroup()
    worker, request = start_fpm(tmp_path, "-dopcache.file_update_protection=0", cgroup=cgroup)
    request()
    tracer = start_asp(*EVERY_SLEEP, "--cgroup", cgroup.path)
    os.kill(worker, signal.SIGQUIT)
    wait_until(lambda: not Path(f"/proc/{worker}").exists())
    for _ in range(3):
        request()
    assert_whole(naps(tracer.stop()), "Shop::checkout", "Shop::ask_bank")


def test_reused_memory_gives_a_mark_and_no_name(tmp_path):
    """Without opcache, each request's names take the place of the last one's."""
    for name, body in ("real_one", "usleep(2000);"), ("impostor", ""):
        (tmp_path / f"{name}.php").write_text(
            f"<?php function {name}() {{ {body} echo 'paid'; }} {name}();")
    worker, request = start_fpm(tmp_path, "-dopcache.enable=0")
    tracer = start_asp(*EVERY_SLEEP, "-p", worker)
    with stopped(tracer):
        for name in *["real_one"] * 3, "impostor":
            request(tmp_path / f"{name}.php")
    result = tracer.stop()
    assert_whole(naps(result), "[php]", "usleep")
    assert "impostor" not in result.stdout
    assert result.stderr.count("their code was freed") == 1
