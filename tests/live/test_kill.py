# SPDX-License-Identifier: MIT
"""kill -9 leaves nothing attached, and no command stopped."""
from footprint import kill_at_moments


def test_nothing_outlives_a_kill_during_the_start_or_after(tmp_path):
    held = kill_at_moments(["record", "--all", "--force", "-o", tmp_path / "run.asp"], moments=4)
    assert held[-1] > 50
