# SPDX-License-Identifier: MIT
"""Findings that name the code which takes memory, or which spends the CPU on allocating it."""
import pytest

from harness import asp
from test_triage import CPU, among_others, expect_first, kinds, plant, triage
from test_triage import favoured  # noqa: F401

pytestmark = pytest.mark.undisturbed


@pytest.mark.parametrize("fault, kind, function", [
    ("builder", "allocation-heavy", "build_tree > "),
    ("thinker", "cpu-bound-thread", "crunch"),
])
def test_allocation_is_heavy_only_if_it_takes_time(favoured, fault, kind, function):  # noqa: F811
    process = plant(fault, cgroup=favoured(), cpus=[CPU])
    tables = triage(favoured, among_others(favoured, process))
    expect_first(favoured, tables, kind, process.pid, function)
    assert kinds(tables).count("allocation-heavy") == (fault == "builder")


def test_growth_has_its_code_unless_a_buffer_hides_it(favoured):  # noqa: F811
    leaker, masked = (plant(fault, cgroup=favoured()) for fault in ("leaker", "masked"))
    result = asp("-p", f"{leaker.pid},{masked.pid}", "--interval", "400ms", "--format", "json", 2,
                 cgroup=favoured())
    found = {row["pid"]: row for row in result.rows("findings") if row["kind"] == "memory-growth"}
    assert found[leaker.pid]["path"] == "main > leak > mmap"
    assert found[leaker.pid]["collector"] == "growth"
    assert found[masked.pid]["path"] is None
    assert "gave back" in found[masked.pid]["evidence"]
