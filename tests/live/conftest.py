# SPDX-License-Identifier: MIT
"""Decides which tests run where, limits their time, cleans up and counts."""
import json
import os
import signal
from pathlib import Path

import pytest
from _pytest.runner import runtestprotocol

pytest.register_assert_rewrite("harness", "html_incident", "runtime_checks")

import kernel_log  # noqa: E402
import withheld  # noqa: E402
from browser import Browser  # noqa: E402
from guests import GUESTS  # noqa: E402
from harness import IN_GUEST, PLACE, SLOWDOWN, disturbance, sanitizer, scope  # noqa: E402

TIMEOUT_SECONDS = 60
MAX_DISTURBED_RUNS = 3
QUIET_WAIT_SECONDS = 10


def pytest_addoption(parser):
    parser.addoption("--plan", metavar="FILE", help="write each guest's tests to FILE, as JSON")
    parser.addoption("--runtime", metavar="NAME=PREFIX", action="append", default=[],
                     help="also test the language runtime that is installed there")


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


def pytest_runtest_logstart(nodeid):
    if IN_GUEST:
        kernel_log.announce(nodeid)


def attempt(item, nextitem):
    mark = item.get_closest_marker("timeout")
    seconds = (mark.args[0] if mark else TIMEOUT_SECONDS) * SLOWDOWN
    signal.signal(signal.SIGALRM, lambda *_: pytest.fail(f"still running after {seconds} s"))
    # It repeats, so that a clean-up which hangs as well is cut short too.
    signal.setitimer(signal.ITIMER_REAL, seconds, seconds)
    reports = runtestprotocol(item, nextitem=nextitem, log=False)
    signal.setitimer(signal.ITIMER_REAL, 0)
    return reports


def attempt_undisturbed(item, nextitem):
    """A failure stands unless a condition that the test states was measured, and not met."""
    needs_quiet = PLACE == "host" and item.get_closest_marker("undisturbed")
    for runs_left in reversed(range(MAX_DISTURBED_RUNS)):
        counters = needs_quiet and disturbance.read_counters()
        reports = attempt(item, nextitem)
        failure = next((report for report in reports if report.failed), None)
        if not failure or any(hasattr(report, "sanitizer") for report in reports):
            break
        cause = (getattr(failure, "disturbed", None)
                 or needs_quiet and disturbance.since(counters, **needs_quiet.kwargs))
        if not cause:
            break
        failure.sections.append(("disturbed", cause))
        if runs_left:
            item.config.get_terminal_writer().line(f"\ndisturbed: {item.nodeid}: {cause}")
            disturbance.wait_for_quiet(QUIET_WAIT_SECONDS if needs_quiet else 0)
    return reports


def pytest_runtest_protocol(item, nextitem):
    item.ihook.pytest_runtest_logstart(nodeid=item.nodeid, location=item.location)
    reports = attempt_undisturbed(item, nextitem)
    for report in reports:
        item.ihook.pytest_runtest_logreport(report=report)
    item.ihook.pytest_runtest_logfinish(nodeid=item.nodeid, location=item.location)
    return True


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport(call):
    report = (yield).get_result()
    if call.excinfo and call.excinfo.errisinstance(disturbance.Disturbed):
        report.disturbed = str(call.excinfo.value)
    elif call.excinfo:
        report.disturbed = withheld.from_exact_runs(scope.processes())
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


@pytest.fixture(scope="module")
def chromium():
    browser = Browser()
    yield browser
    browser.close()


@pytest.fixture
def browser(chromium):
    """The tests of a file share one. None may log an error or make a request."""
    chromium.problems.clear()
    chromium.resize(1280, 900)
    yield chromium
    assert chromium.problems == []


def pytest_unconfigure(config):
    reporter = config.pluginmanager.get_plugin("terminalreporter")
    if reporter and not config.option.collectonly:
        passed, failed = ({report.nodeid for key in keys for report in reporter.stats.get(key, [])}
                          for keys in (["passed"], ["failed", "error"]))
        print(f"{PLACE}: {len(passed - failed)} passed, {len(failed)} failed")
