# SPDX-License-Identifier: MIT
"""Counters are few. asp-pmu shares them with the profiler, the NMI watchdog and other programs."""
import ctypes
import os
import struct
from pathlib import Path

import pytest
from fake_pmu import (ARM_CYCLES, BUSY, HARDWARE, INTEL_SLOTS, X86_CYCLES, X86_INSTRUCTIONS, arm,
                      values)
from harness import asp, defer, start_asp, wait_until
from test_pmu_models import ARM_RATES, METRICS, N1, close_to

JSON = ("--format", "json")
# The ordinary counters of each CPU, and then its fixed ones. Skylake's are with SMT on.
COUNTERS = {"n1": (6, ARM_CYCLES), "ampereone": (10, ARM_CYCLES), "zen4": (6,),
            "skylake": (4, X86_CYCLES, X86_INSTRUCTIONS),
            "spr": (8, X86_CYCLES, X86_INSTRUCTIONS, INTEL_SLOTS)}


def machine_of(cpu):
    machine = METRICS[cpu][0]().with_counters(*COUNTERS[cpu])
    machine.count(8, {0x11: .2, 0x08: .1}, kernel=True)
    return machine.count(HARDWARE, {0: .2, 1: .1}, kernel=True)


def cycles_of(cpu):
    return ARM_CYCLES if ARM_CYCLES in COUNTERS[cpu] else X86_CYCLES


def assert_measured(rows, cpu):
    """The frequency of whole CPUs depends on how idle they were."""
    found = values([row for row in rows if row["pmu"] != "software"], "metric")
    assert "not_scheduled" not in {row["status"] for row in rows}
    del found["frequency_hz"]
    assert {"ipc", "branch_mpki", "l2_mpki", "llc_mpki"} <= set(found)
    assert found == close_to({metric: METRICS[cpu][1][metric] for metric in found})


def recorded_metrics(path):
    return asp("report", path, "--only", "pmu", *JSON).rows("metrics")


@pytest.mark.parametrize("watchdog", [False, True], ids=["alone", "watchdog"])
@pytest.mark.parametrize("cpu", COUNTERS)
def test_counters_leave_room_for_the_profiler(tmp_path, cpu, watchdog):
    machine = machine_of(cpu)
    if watchdog:
        machine.hold(cycles_of(cpu))
    asp("record", "--only", "pmu,profile", "-o", tmp_path / "run.asp", "100ms",
        **machine.options(skew=True))
    rows = recorded_metrics(tmp_path / "run.asp")
    assert set(METRICS[cpu][1]) <= {row["metric"] for row in rows}
    assert_measured(rows, cpu)


def test_plain_asp_has_every_metric(tmp_path):
    asp("-o", tmp_path / "run.asp", "300ms", **machine_of("zen4").hold(X86_CYCLES).options())
    assert_measured(recorded_metrics(tmp_path / "run.asp"), "zen4")


@pytest.mark.parametrize("command", ["profile", "tsa"])
@pytest.mark.parametrize("cpu", ["n1", "zen4"])
def test_pmu_on_a_tracer_that_pins_two_counters(cpu, command):
    machine = machine_of(cpu).hold(cycles_of(cpu))
    result = asp(command, "--pmu", *JSON, *BUSY, **machine.options(ns=10**9, skew=True))
    assert_measured(result.rows("metrics"), cpu)


def test_with_one_counter_free_the_profile_goes_on_without_ipc():
    machine = machine_of("zen4").with_counters(2).hold(X86_CYCLES)
    result = asp("profile", "--pmu", *JSON, *BUSY, **machine.options())
    assert result.rows("sampling")[0]["event"] == "cycles"
    assert "no IPC for functions" in result.stderr


@pytest.mark.parametrize("held_on", [0, 1])
def test_a_counter_that_is_held_on_one_cpu_only(held_on):
    machine = machine_of("n1").hold(ARM_CYCLES, cpu=held_on)
    result = asp("pmu", "-C", held_on, *JSON, "--duration", "100ms", cpus=[1 - held_on],
                 **machine.options(skew=True))
    assert_measured(result.rows("metrics"), "n1")


def test_a_command_beside_a_profiler_of_the_whole_machine():
    """`perf record -a` pins nothing, but a CPU's events go before a task's."""
    machine = machine_of("zen4").hold(X86_CYCLES, pinned=False)
    assert_measured(machine.tables(*BUSY, ns=10**9, skew=True)["metrics"], "zen4")


def test_groups_shrink_when_a_counter_is_taken_during_the_run():
    machine = machine_of("zen4")
    pmu = start_asp("pmu", *JSON, "--interval", "100ms", **machine.options(skew=True))
    machine.hold(X86_CYCLES)
    # One interval may be under way, and the next shows the lack.
    enough = pmu.out.text().count("\n") + 4
    wait_until(lambda: pmu.out.text().count("\n") >= enough, "four more intervals")
    assert_measured(pmu.stop().reports()[enough - 1]["tables"]["metrics"], "zen4")


def test_the_simulated_pmu_gives_turns_as_the_kernel_does():
    """Ten events on the five counters that a second holder of cycles leaves."""
    machine = arm(N1, ARM_RATES).with_counters(6, ARM_CYCLES).hold(ARM_CYCLES).hold(ARM_CYCLES)
    names = ",".join(f"r{8:0{digits}}" for digits in range(1, 11))
    rows = machine.tables("-e", names, *BUSY)["counters"]
    assert [row["running_ratio"] for row in rows] == [close_to(.5)] * 10


def pin_cycles(cpu):
    """As the NMI watchdog does, on arm64."""
    perf_event_open, pinned = 241, 1 << 2
    attr = struct.pack("IIQ24xQ16x", HARDWARE, 64, 0, pinned)
    fd = ctypes.CDLL(None).syscall(perf_event_open, attr, -1, cpu, -1, 0)
    assert fd >= 0
    defer(os.close, fd)


@pytest.mark.guest("icount")
def test_the_default_set_on_the_emulated_n1(tmp_path):
    """The kernel's own scheduling: QEMU has six of the events, and seven counters."""
    # The kernel lowers this for good if QEMU runs the other CPU in the middle of a sample.
    max_rate = Path("/proc/sys/kernel/perf_event_max_sample_rate")
    defer(max_rate.write_text, max_rate.read_text())
    for cpu in range(os.cpu_count()):
        pin_cycles(cpu)
    asp("record", "-o", tmp_path / "run.asp", "400ms")
    reports = {report["command"]: report["tables"]
               for report in asp("report", tmp_path / "run.asp", *JSON).reports()}
    assert reports["profile"]["sampling"][0]["event"] == "cycles"
    assert "not_scheduled" not in {row["status"] for row in reports["pmu"]["metrics"]}
    metrics = values(reports["pmu"]["metrics"], "metric")
    # QEMU's cycles go on while a CPU idles.
    assert 0 < metrics["ipc"] < 1
    assert metrics["frontend_stall_ratio"] == metrics["backend_stall_ratio"] == 0
