# SPDX-License-Identifier: MIT
"""What other tests take for granted about the place they run in."""
import os
import sys
from pathlib import Path

import pytest

from harness import NOBODY, ROOT, SPARE_DISK, Cgroup, Process, defer, run, wait_until

FAILS_ONLY_ONCE = """
import pathlib, time, pytest

{marker}
def test():
    first_run = pathlib.Path(__file__).with_name("first_run")
    if first_run.exists():
        end = time.monotonic() + 0.5
        while time.monotonic() < end:  # its own work is no disturbance
            pass
        first_run.unlink()
        assert False
"""

LOSES_ONLY_ONCE = """
import pathlib, harness

def test():
    first_run = pathlib.Path(__file__).with_name("first_run")
    if first_run.exists():
        first_run.unlink()
        harness.run("echo", {option!r}, '"unseen":{unseen}')
        assert False
"""


def verdict_of(folder):
    output = run("unshare", "--pid", "--fork", "--mount-proc", sys.executable, "-m", "pytest",
                 "-c", ROOT / "tests/live/pytest.ini", "-p", "conftest", folder, status=None,
                 env={"PYTHONPATH": str(ROOT / "tests/vm")}).stdout
    return output.splitlines()[-1].removeprefix("host: ")


def test_the_host_run_sees_only_its_own_processes():
    assert b"tests/live/run" in Path("/proc/1/cmdline").read_bytes()
    assert os.getppid() == 1


@pytest.mark.undisturbed
@pytest.mark.parametrize("needs_quiet, noisy, verdict", [
    (False, True, "0 passed, 1 failed"),
    (True, False, "0 passed, 1 failed"),
    (True, True, "1 passed, 0 failed"),
])
def test_a_failure_stands_unless_needed_quiet_was_missing(tmp_path, needs_quiet, noisy, verdict):
    (tmp_path / "first_run").touch()
    (tmp_path / "test_once.py").write_text(
        FAILS_ONLY_ONCE.format(marker="@pytest.mark.undisturbed" if needs_quiet else ""))
    if noisy:
        Process(sys.executable, "-c",
                "import os\nwhile os.path.exists('first_run'): sum(range(9999))", cwd=tmp_path)
    assert verdict_of(tmp_path) == verdict


@pytest.mark.parametrize("option, unseen, verdict", [
    ("--exact", 0, "0 passed, 1 failed"),
    ("--json", 1, "0 passed, 1 failed"),
    ("--exact", 1, "1 passed, 0 failed"),
])
def test_a_failure_stands_unless_a_needed_event_was_withheld(tmp_path, option, unseen, verdict):
    (tmp_path / "first_run").touch()
    (tmp_path / "test_once.py").write_text(LOSES_ONLY_ONCE.format(option=option, unseen=unseen))
    assert verdict_of(tmp_path) == verdict


@pytest.mark.matrix
def test_a_process_gets_only_the_capabilities_asked_for():
    status = run("cat", "/proc/self/status", caps=["bpf", "perfmon"]).stdout
    assert f"Uid:\t{NOBODY}\t" in status
    assert f"CapEff:\t{1 << 39 | 1 << 38:016x}" in status


@pytest.mark.matrix
def test_a_quota_throttles():
    cgroup = Cgroup().child()
    cgroup.set_quota(5, period_us=20_000)
    spinner = Process("sh", "-c", "while :; do :; done", cgroup=cgroup)
    assert f":{cgroup.name}\n" in Path(f"/proc/{spinner.pid}/cgroup").read_text()
    wait_until(cgroup.throttled_ns, "throttling")


@pytest.mark.guest
def test_a_guest_has_modules_and_swap():
    run("modprobe", "-a", "loop", "dm-delay", "zram", "veth", "nf_tables", "sch_netem", "fuse")
    run("modprobe", "--dry-run", "null_blk")
    run("mkswap", SPARE_DISK)
    run("swapon", SPARE_DISK)
    defer(run, "swapoff", SPARE_DISK)
    assert SPARE_DISK in Path("/proc/swaps").read_text()


@pytest.mark.guest("numa")
def test_the_numa_guest_has_two_nodes():
    assert Path("/sys/devices/system/node/has_cpu").read_text() == "0-1\n"


@pytest.mark.guest("pauth")
def test_the_pauth_guest_signs_pointers():
    assert "paca" in Path("/proc/cpuinfo").read_text().split()


@pytest.mark.guest("icount")
def test_the_icount_guest_counts_instructions():
    assert list(Path("/sys/bus/event_source/devices").glob("armv8*/events/inst_retired"))
