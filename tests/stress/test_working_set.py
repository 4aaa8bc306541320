# SPDX-License-Identifier: MIT
"""asp-wss, on a known working set that shares a cgroup with each load."""
import pytest
from footprint import status_bytes
from harness import workload
from loads import LOADS, Load
from subjects import CPU_BUDGET, MB, Tracer

pytestmark = pytest.mark.timeout(400)

RESIDENT_MB, TOUCHED_MB = 1000, 100
BRIEF_MB = 16  # for the load's child processes


@pytest.mark.parametrize("name", LOADS)
def test_wss(say, scale, name):
    load = Load(name, scale)
    known = workload("working_set", "anon", RESIDENT_MB, TOUCHED_MB, cgroup=load.cgroup)
    known.expect("ready")
    tracer = Tracer("wss", load)
    tracer.settle()
    tracer.start_of_load()
    load.start()
    load.finish()
    tracer.end_of_load()
    known.send("spin")
    known.expect("touched")
    tracer.stop()
    (report,) = tracer.lines()
    found = report["tables"]["windows"][-1]["anon_bytes"] / MB
    others = status_bytes(load.process.pid, "VmHWM") / MB + BRIEF_MB
    say(f"{tracer.memory()} {tracer.cpu_share:6.1%} CPU; "
        f"{found:.0f} MB, of {TOUCHED_MB} and up to {others:.0f} more")
    assert 0.99 * TOUCHED_MB < found < TOUCHED_MB + others
    assert not report["lost"]["windows"]
    tracer.check_memory()
    assert tracer.cpu_share < CPU_BUDGET
