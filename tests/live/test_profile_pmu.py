# SPDX-License-Identifier: MIT
"""asp-profile on the arm64 guests' emulated PMU, and in the x86-64 guests, which have none."""
from pathlib import Path

import pytest
from pytest import approx

from fake_pmu import x86
from harness import asp, defer
from profile_support import JSON, profile_burn, total

MAX_SAMPLE_RATE = Path("/proc/sys/kernel/perf_event_max_sample_rate")
MAX_SAMPLING_SHARE = Path("/proc/sys/kernel/perf_cpu_time_max_percent")


@pytest.fixture
def steady_sample_rate():
    """A sample that the emulator interrupts looks slow, and the kernel would lower the rate."""
    defer(MAX_SAMPLING_SHARE.write_text, MAX_SAMPLING_SHARE.read_text())
    MAX_SAMPLE_RATE.write_text("100000")
    MAX_SAMPLING_SHARE.write_text("0")


@pytest.mark.guest("icount")
def test_cycles_are_the_default_at_99_hz(steady_sample_rate):
    done = profile_burn("split", 300, *JSON, cpus=[0])
    assert done.sampling()["event"] == "cycles"
    # QEMU's cycle counter runs at 1 GHz.
    assert done.period() == approx(1e9 / 99, rel=0.05)
    assert total(done.stacks()) == approx(30, abs=3)


@pytest.mark.guest("icount")
def test_functions_get_their_ipc(steady_sample_rate):
    """QEMU gives each instruction one cycle, and lets their samples slide to any system call."""
    done = profile_burn("spin", 40_000_000, "--pmu", "-F", 199, *JSON, cpus=[0])
    spin = done.function("spin")
    assert spin["ipc"] == approx(1, abs=0.2)
    assert spin["cycles"] == approx(done.cpu_ns, rel=0.1)
    assert done.function("main")["ipc"] is None


@pytest.mark.guest("icount")
def test_any_hardware_event_is_weighed_by_its_count(steady_sample_rate):
    done = profile_burn("split", 300, "-e", "instructions", "-c", 5_000_000, "--pmu", *JSON,
                        cpus=[0])
    assert total(done.stacks(), "events", under="split") == approx(done.cpu_ns, rel=0.1)
    assert total(done.result.rows("functions"), "cycles") == approx(done.cpu_ns, rel=0.1)


@pytest.mark.guest("icount")
def test_a_frequency_makes_the_periods_vary(steady_sample_rate):
    done = profile_burn("split", 300, "-e", "instructions", *JSON, cpus=[0])
    assert done.period() is None
    assert total(done.stacks()) < total(done.stacks(), "events") < done.cpu_ns * 1.1


@pytest.mark.guest("icount")
def test_throttling_by_the_kernel_is_reported():
    defer(MAX_SAMPLE_RATE.write_text, MAX_SAMPLE_RATE.read_text())
    MAX_SAMPLE_RATE.write_text("1000")
    done = profile_burn("split", 50, "-c", 100_000, *JSON, cpus=[0])
    assert done.result.lost()["throttled"] > 5
    assert "perf_event_max_sample_rate" in done.result.stderr


def test_cycles_are_the_default_even_where_others_hold_the_counters():
    taken = x86(("GenuineIntel", 6, 1), {0: 2}, {}).options(share=0)
    (sampling,) = asp("profile", *JSON, "--", "true", **taken).rows("sampling")
    assert (sampling["event"], sampling["period"]) == ("cycles", approx(2e9 / 99, rel=0.05))


@pytest.mark.guest("6.1-amd64")
def test_without_a_pmu_ipc_is_null():
    done = profile_burn("split", 300, "--pmu", *JSON)
    assert done.sampling()["event"] == "cpu-clock"
    spin = done.function("spin")
    assert spin["self"] > 0 and (spin["ipc"], spin["cycles"], spin["instructions"]) == (None,) * 3
    assert done.result.stderr.count("no hardware PMU") == 1


@pytest.mark.guest("6.1-amd64")
def test_without_a_pmu_a_hardware_event_is_refused():
    (line,) = asp("profile", "-e", "cache-misses", "10ms", status=1).stderr.splitlines()
    assert "cannot sample cache-misses" in line and "no hardware PMU" in line
