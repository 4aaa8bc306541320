# SPDX-License-Identifier: MIT
"""Every command against every load: its totals, its memory and its CPU time."""
import re
import time

import pytest
import totals
from beats import Beats
from harness import scope, start_asp, temporary_directory
from loads import LOADS, Load
from subjects import CPU_BUDGET, TRACERS, Tracer, Watched

pytestmark = pytest.mark.timeout(400)

# More would slow the load down, as each probe runs on its time.
AT_ONCE = 5
PROFILERS = "profile", "record", "triage", "why"
FURTHER = {"execs": ["syscalls+exact"],
           "stacks": ["offcpu+exact", "profile+exact", "record+exact"],
           "connections": ["tcpretrans+events", "why+exact"]}
CASES = [(load, case) for load in LOADS
         for case in [*TRACERS, "record+all", *FURTHER.get(load, [])]]


class Trials:
    """Runs the cases that were selected for a load several at a time, as they are asked for."""

    def __init__(self, items, scale):
        self.scale, self.folder = scale, temporary_directory()
        self.waiting = [(item.callspec.params["load"], item.callspec.params["case"])
                        for item in items if item.originalname == "test_load"]
        self.finished = {}

    def _run(self, name, cases):
        with scope.Scope():
            load = Load(name, self.scale)
            tracers = [Tracer(case, load, folder=self.folder) for case in cases]
            for tracer in tracers:
                tracer.settle()
            profilers = [case for case in cases if case.startswith(PROFILERS)]
            beats = Beats(load.cgroup) if len(profilers) == 1 else None
            for tracer in tracers:
                tracer.start_of_load()
            began = time.monotonic()
            load.start()
            truth = load.finish()
            truth["rate"] = load.steps / (time.monotonic() - began)
            for tracer in tracers:
                tracer.end_of_load()
            if beats:
                truth["beats"] = beats.stop()
            for case, tracer in zip(cases, tracers):
                tracer.stop()
                self.finished[name, case] = tracer, truth

    def take(self, name, case):
        """Asked again, it runs the case again, alone."""
        if (name, case) not in self.finished:
            group = [case]
            if (name, case) in self.waiting and "exact" not in case:
                group = [other for load, other in self.waiting
                         if load == name and "exact" not in other][:AT_ONCE]
            self.waiting = [pair for pair in self.waiting
                            if pair[0] != name or pair[1] not in group]
            for other in group:
                for old in self.folder.glob(f"{name}-{other}.*"):
                    old.unlink()
            self._run(name, group)
        return self.finished.pop((name, case))

    def recording(self, name):
        path = self.folder / f"{name}-record+{'exact' if name == 'stacks' else 'all'}.asp"
        if not path.exists():
            self.take(name, path.stem.partition("-")[2])
        return path


@pytest.fixture(scope="module")
def trials(request, scale):
    return Trials(request.session.items, scale)


def distinct_paths(tracer):
    return len({tuple(frame for frame in row["frames"] if frame.startswith("go_"))
                for line in tracer.lines() for row in line["tables"].get("stacks", [])} - {()})


def cpu_limit(load, command):
    """Following requests has a credit, and may borrow while they wait: see requests.md."""
    if command == "why":
        return CPU_BUDGET + 2 * CPU_BUDGET
    if command in ("record", "triage") and load == "connections":
        return CPU_BUDGET + 60 * 0.3 * CPU_BUDGET / LOADS[load].seconds
    return CPU_BUDGET


@pytest.mark.parametrize("load, case", CASES)
def test_load(trials, say, load, case):
    tracer, truth = trials.take(load, case)
    found, lost = tracer.totals(truth)
    if case in ("offcpu+exact", "record+exact"):
        found.append(totals.Total("stacks", distinct_paths(tracer), truth["steps"]))
    whole = re.findall(r"whole stacks for [\d.]+%", tracer.stderr)
    say(f"{truth['rate']:5.0f}/s {tracer.memory()} {tracer.cpu_share:6.1%} CPU, "
        f"{tracer.start_seconds:.1f} s + {tracer.report_seconds:.1f} s; "
        + "; ".join([totals.describe(found, lost), *whole]))
    totals.check(found, lost)
    tracer.check_memory()
    assert "exact" in case or tracer.cpu_share < cpu_limit(load, tracer.command)


def test_pmu_meets_threads_as_they_exit(say, scale):
    """Without the perf_event controller, it opens counters on each thread that it finds."""
    load = Load("execs", scale)
    pmu = start_asp("pmu", "--cgroup", load.cgroup.path, "--format", "json", disable="perf_cgroup")
    load.start()
    load.finish()
    late = pmu.stop().lost()["late_threads"]
    say(f"found {late} of {load.steps} processes")
    assert late


@pytest.mark.parametrize("form", ["text", "json", "folded", "pprof", "prom", "html", "compared"])
@pytest.mark.parametrize("load", LOADS)
def test_report(trials, say, tmp_path, load, form):
    """test_load has checked the totals, which it read through asp-report."""
    path, output = trials.recording(load), tmp_path / "output"
    args = {"compared": [path], "folded": ["--format", form, "--only", "offcpu"],
            "pprof": ["--format", form, "--only", "offcpu"]}.get(form, ["--format", form])
    report = Watched("report", path, *args, "-o", output)
    report.wait()
    say(f"{report.resident >> 20:12} MB in {time.monotonic() - report.began:.1f} s, "
        f"from {path.stat().st_size >> 10} KB to {output.stat().st_size >> 10} KB")
    assert output.stat().st_size
    report.check_memory()
