# SPDX-License-Identifier: MIT
"""The check that fails a guest whose kernel has complained."""
import pytest
from harness import run
from kernel_log import HEADING, KernelLog

BOOT = ["[    0.1] Spectre V2 : WARNING: Unprivileged eBPF is enabled",
        "[    1.2] Run /init as init process"]
HARMLESS = ["[    5.0] asp test: test_a.py::test_quiet[WARNING: x]",
            "[    5.1] critical medium error, dev sda, sector 4660 op 0x0:(READ) flags 0x0",
            "[    5.2] scsi_debug: host protection", "[    5.3] Call Trace:"]


def faults_of(*lines):
    log = KernelLog()
    assert list(log.take_from(["1 passed", HEADING, *lines])) == ["1 passed"]
    return log.faults()


@pytest.mark.parametrize("complaint", [
    "WARNING: CPU: 0 PID: 99 at kernel/bpf/verifier.c:10478 check_map_prog_compatibility+0x6a",
    "BUG: scheduling while atomic: asp/99/0x00000002",
    "watchdog: BUG: soft lockup - CPU#1 stuck for 22s! [asp:99]",
    "kernel BUG at mm/slub.c:419!", "Oops: 0000 [#1] PREEMPT SMP NOPTI",
], ids=["warning", "bug", "lockup", "assertion", "oops"])
def test_a_complaint_fails_the_test_that_it_came_during(complaint):
    (fault,) = faults_of(*BOOT, "[    3.0] asp test: test_a.py::test_loud",
                         f"[    3.1] {complaint}", *HARMLESS)
    assert "during test_a.py::test_loud\n" in fault and complaint in fault
    (fault,) = faults_of(*BOOT, f"[    3.1] {complaint}")
    assert "during the guest's own script" in fault


def test_only_a_whole_log_without_new_complaints_passes():
    assert not faults_of(*BOOT, *HARMLESS)
    assert faults_of(*HARMLESS) and faults_of()


@pytest.mark.guest("6.1-amd64")
def test_a_guests_log_names_the_running_test(request):
    log = KernelLog()
    log.lines = [*run("busybox", "dmesg").stdout.splitlines(), "BUG: added here"]
    assert f"during {request.node.nodeid}\n" in log.faults()[-1]
