# SPDX-License-Identifier: MIT
"""Plays one incident: sets it up, runs asp beside it, and has the result judged."""
import os
import subprocess
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from harness import ASP, IN_GUEST, SLOWDOWN, Process, disturbance, scope

from .incident import Incident
from .judge import Cause, Grade, Verdict, judge_chain, judge_control, judge_fault
from .site import PORT, Latencies, Site, prefer


class Outcome(NamedTuple):
    grade: Grade
    reason: str
    load: Latencies = Latencies([])
    output: str = ""  # asp's JSON
    disturbed: bool = False


def _watch(incident: Incident, site: Site, causes: Sequence[Cause], programs: Path) -> Outcome:
    command = ["asp-why", f"--port={PORT}"] if incident.sort == "chain" else ["asp"]
    counters = disturbance.read_counters()
    # Under emulation a stack takes so long that the usual budget leaves hardly any.
    command += ["--exact"] if IN_GUEST else []
    # A stack for every new page as well would take the CPUs, and so become the cause.
    command += ["--skip=growth"] if IN_GUEST and command[0] == "asp" else []
    # A guest's load is that many times slower, and asp takes seconds there to read an interpreter.
    asp = Process(programs / command[0], *command[1:], "--format=json",
                  f"--duration={incident.seconds * SLOWDOWN}", cgroup=site.shared_cgroup)
    asp.expect("Tracing", stderr=True)
    at_start = site.ancestors()  # a server may retire the worker that a finding names
    site.begin()
    asp.popen.wait(timeout=(incident.seconds + 60) * SLOWDOWN)
    load, result = site.end(), asp.wait()

    if flaw := incident.flaw(load):
        verdict = Verdict(Grade.ERROR, flaw)
    elif incident.sort == "chain":
        verdict = judge_chain(result.rows("causes"), causes, sum(load.ms) / len(load.ms))
    elif incident.sort == "control":
        verdict = judge_control(result.report()["tables"]["findings"])
    else:
        verdict = judge_fault(result.report()["tables"]["findings"], causes,
                              at_start | site.ancestors())
    return Outcome(*verdict, load, result.stdout, bool(disturbance.since(counters)))


def _visit(incident: Incident, site: Site, causes: Sequence[Cause], programs: Path,
           command: str) -> Outcome:
    env = {"PATH": f"{programs}:{os.environ['PATH']}", "SITE": str(site.path),
           "CULPRIT": str(causes[0].pid) if causes else ""}
    shell = Process("bash", "-c", command, env=env, cgroup=site.shared_cgroup,
                    stdin=None, stdout=None, stderr=None)
    site.begin()
    status = shell.wait(status=None).status
    load = site.end()
    return Outcome(Grade.ERROR if status else Grade.UNJUDGED,
                   incident.flaw(load) or f"exit status {status}", load)


def play(incident: Incident, programs: Path = ASP.parent, command: str | None = None) -> Outcome:
    """Needs root, and ports to itself. A shell command runs in place of asp, and is not judged."""
    with scope.Scope():
        try:
            site = Site()
            causes = incident.set_up(site)
            # In a guest that would starve RCU's thread, which attaching a probe waits for.
            if not IN_GUEST:
                prefer(site.cgroup)
            outcome = (_visit(incident, site, causes, programs, command) if command else
                       _watch(incident, site, causes, programs))
            site.check_alive()
            return outcome
        except (AssertionError, OSError, subprocess.TimeoutExpired) as error:
            transcripts = ("\n".join(transcript) for transcript in scope.transcripts())
            return Outcome(Grade.ERROR, "\n".join([str(error), *transcripts]))
