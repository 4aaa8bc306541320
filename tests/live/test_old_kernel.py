# SPDX-License-Identifier: MIT
"""Kernels before Linux 6.1: the real 5.10, and a newer one with its BPF allocator hidden."""
import pytest

from harness import ASP, asp, run

REFUSAL = ("this kernel lacks the BPF memory allocator, which makes tracing safe; "
           "boot Linux 6.1 or later")
WITHOUT_BPF = {"asp-use", "asp-pmu", "asp-wss"}
NOT_COLLECTORS = {"asp-doctor", "asp-export", "asp-record", "asp-report", "asp-triage"}
TRACERS = sorted({path.name for path in ASP.parent.glob("asp-*")} - WITHOUT_BPF - NOT_COLLECTORS)


def check_refusals(tmp_path, **options):
    assert {"asp-accept", "asp-biolat", "asp-offcpu", "asp-profile"} < set(TRACERS)
    for name in TRACERS:
        result = run(ASP.parent / name, "--duration", "100ms", status=1, **options)
        assert (result.stdout, result.stderr) == ("", f"{name}: {REFUSAL}\n")

    doctor = asp("doctor", "--format", "json", status=1, **options)
    failed = {f"asp-{row['command']}" for row in doctor.rows("commands") if not row["runs"]}
    # The machine may have no PMU.
    assert failed - {"asp-pmu"} == set(TRACERS)
    assert [row["subject"] for row in doctor.rows("remedies")
            if row["remedy"] == REFUSAL] == ["BPF allocator"]

    asp("use", "--duration", "100ms", "-o", tmp_path / "use.asp", **options)
    assert asp("report", tmp_path / "use.asp", "--format", "json", **options).rows("cpu")


@pytest.mark.guest("5.10")
def test_linux_5_10_runs_only_what_needs_no_bpf(tmp_path):
    check_refusals(tmp_path)


def test_a_kernel_that_lacks_only_the_allocator_is_refused(tmp_path):
    check_refusals(tmp_path, disable="bpf_mem_alloc")


def test_the_refusal_comes_before_any_bpf_object_is_opened():
    """libbpf logs each one. Plain asp tries every tracer, and goes on without them."""
    def log(**options):
        return asp("-v", "--duration", "10ms", "--comm", "nosuch", status=None, **options).stderr

    refused = log(disable="bpf_mem_alloc")
    assert REFUSAL in refused and "loading object" not in refused
    assert "loading object" in log()
