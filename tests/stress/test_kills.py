# SPDX-License-Identifier: MIT
"""kill -9, at moments from the launch until well into the run."""
import pytest
from footprint import kill_at_moments
from subjects import TRACERS


@pytest.mark.timeout(120)
@pytest.mark.parametrize("name", [*TRACERS, "wss"])
def test_kill(say, tmp_path, name):
    output = {"record": ["--all", "--force", "-o", tmp_path / "run.asp"],
              "export": ["--all", "-o", tmp_path / "asp.prom"]}.get(name, [])
    held = kill_at_moments([name, *output], moments=8)
    say(f"nothing left of {', '.join(map(str, held))} BPF objects")
    assert held[-1] or name in ("use", "pmu", "wss")
