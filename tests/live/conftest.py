# SPDX-License-Identifier: MIT
"""Decides which tests run where, limits their time, cleans up and counts."""
import json
import os
import signal
import time
from pathlib import Path

import pytest
from _pytest.runner import runtestprotocol

pytest.register_assert_rewrite("harness")

from guests import GUESTS  # noqa: E402
from harness import PLACE, SLOWDOWN, sanitizer, scope, stolen_ns  # noqa: E402

TIMEOUT_SECONDS = 60
MAX_TRIES = 4
SPOILING_STEAL = 0.03  # of one CPU


def pytest_addoption(parser):
    parser.addoption("--plan", metavar="FILE", help="write each guest's tests to FILE, as JSON")


def pytest_configure(config):
    if not PLACE and not config.option.collectonly:
        raise pytest.UsageError("use tests/live/run, which isolates the tests from this machine")
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    # A shell ignores INT in its background jobs, and every child would inherit that.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    # So does nohup with HUP. A handler that does nothing serves as well, and is not inherited.
    if signal.getsignal(signal.SIGHUP) == signal.SIG_IGN:
        signal.signal(signal.SIGHUP, lambda *_: None)
    os.umask(0o022)


def places(item):
    tags = {tag for mark in item.iter_markers("guest") for tag in mark.args or ["matrix"]}
    if item.get_closest_marker("matrix"):
        tags |= {"host", "matrix"}
    known = {"host"}.union(*(guest.tags for guest in GUESTS.values()))
    if tags - known or any(mark.kwargs for mark in item.iter_markers("guest")):
        raise pytest.UsageError(f"{item.nodeid}: guest() takes tags out of {sorted(known)}")
    found = {name for name, guest in GUESTS.items() if guest.tags & tags}
    return found | {"host"} if "host" in tags or not tags else found


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(config, items):
    if config.option.plan:
        plan = {name: [item.nodeid for item in items if name in places(item)] for name in GUESTS}
        Path(config.option.plan).write_text(json.dumps(plan))
    if PLACE:
        config.hook.pytest_deselected(items=[item for item in items if PLACE not in places(item)])
        items[:] = [item for item in items if PLACE in places(item)]


def attempt(item, nextitem):
    mark = item.get_closest_marker("timeout")
    seconds = (mark.args[0] if mark else TIMEOUT_SECONDS) * SLOWDOWN
    signal.signal(signal.SIGALRM, lambda *_: pytest.fail(f"still running after {seconds} s"))
    # It repeats, so that a clean-up which hangs as well is cut short too.
    signal.setitimer(signal.ITIMER_REAL, seconds, seconds)
    reports = runtestprotocol(item, nextitem=nextitem, log=False)
    signal.setitimer(signal.ITIMER_REAL, 0)
    return reports


def pytest_runtest_protocol(item, nextitem):
    """A stall of the machine can spoil any one measurement, so a test gets a second try.

    It gets more while the hypervisor is seen to take the CPUs. A sanitizer's report is no accident.
    """
    item.ihook.pytest_runtest_logstart(nodeid=item.nodeid, location=item.location)
    for tries in range(1, MAX_TRIES + 1):
        began_ns, stolen_before = time.monotonic_ns(), stolen_ns()
        reports = attempt(item, nextitem)
        stolen = (stolen_ns() - stolen_before) / (time.monotonic_ns() - began_ns)
        failure = next((report for report in reports if report.failed), None)
        if not failure or any(hasattr(report, "sanitizer") for report in reports) \
                or tries >= (MAX_TRIES if stolen > SPOILING_STEAL else 2):
            break
        cause = next((line for line in failure.longreprtext.split("\n") if line[:2] == "E "), "")
        item.config.get_terminal_writer().line(
            f"\nanother try: {item.nodeid} after {stolen:.0%} steal and {cause[:300]}")
    for report in reports:
        item.ihook.pytest_runtest_logreport(report=report)
    item.ihook.pytest_runtest_logfinish(nodeid=item.nodeid, location=item.location)
    return True


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport():
    report = (yield).get_result()
    if report.skipped:
        report.outcome = "failed"
        report.longrepr = f"a live test may not skip: {report.longrepr}"
    if report.when == "teardown" and (faults := sanitizer.take_reports()):
        report.outcome, report.longrepr, report.sanitizer = "failed", faults, True
    if report.failed:
        report.sections += scope.transcripts()


@pytest.fixture(scope="module", autouse=True)
def module_scope():
    with scope.Scope():
        yield


@pytest.fixture(autouse=True)
def function_scope(request):
    with scope.Scope():
        if request.node.get_closest_marker("unsanitized"):
            sanitizer.use_ordinary_build()
        yield


@pytest.fixture
def tmp_path():
    """Unlike pytest's own, this one is open to the processes that run as nobody."""
    return scope.temporary_directory()


def pytest_unconfigure(config):
    reporter = config.pluginmanager.get_plugin("terminalreporter")
    if reporter and not config.option.collectonly:
        passed, failed = ({report.nodeid for key in keys for report in reporter.stats.get(key, [])}
                          for keys in (["passed"], ["failed", "error"]))
        print(f"{PLACE}: {len(passed - failed)} passed, {len(failed)} failed")
