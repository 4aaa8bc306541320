# SPDX-License-Identifier: MIT
"""Plays incidents and prints how asp did. Exits 1 if a target is missed, 2 on an error."""
import argparse
import fnmatch
import signal
import sys
from pathlib import Path

from harness import ASP, BUILD

from . import INCIDENTS, Grade, Incident, Outcome, play

TARGET_SHARE = 0.9
NAME_WIDTH = max(map(len, INCIDENTS))
Run = list[tuple[Incident, Outcome]]


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="tests/incidents/run", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", default=["*"],
                        help="an incident, or a pattern such as 'healthy-*' (default: all)")
    parser.add_argument("--list", action="store_true", help="describe them, and play none")
    parser.add_argument("--repeat", type=int, default=1, metavar="N", help="play them N times")
    parser.add_argument("--bin", type=Path, default=ASP.parent, metavar="DIR",
                        help="the folder that holds asp")
    parser.add_argument("--run", metavar="COMMAND",
                        help="run this in place of asp, with --bin in its PATH, the guilty "
                             "process in $CULPRIT and the servers' folder in $SITE")
    args = parser.parse_args()
    if args.repeat < 1:
        parser.error("--repeat takes a number from 1 up")
    for name in args.names:
        if not fnmatch.filter(INCIDENTS, name):
            parser.error(f"no incident is called {name}: see --list")
    if not args.list and not args.run and not (args.bin / "asp").exists():
        parser.error(f"{args.bin} has no asp: run make, or give --bin")
    return args


def print_row(name: str, count: object, median: str, p99: str, grade: str, reason: str) -> None:
    print(f"{name:{NAME_WIDTH}} {count:>8} {median:>7} {p99:>7}  {grade:12} {reason}", flush=True)


def print_outcome(incident: Incident, outcome: Outcome) -> None:
    median, p99 = ("-" if ms is None else f"{ms:.1f}"
                   for ms in map(outcome.load.percentile, (50, 99)))
    print_row(incident.name, len(outcome.load.ms), median, p99,
              outcome.grade.value + "*" * outcome.disturbed, outcome.reason.partition("\n")[0])


def print_totals(run: Run) -> bool:
    """Returns whether the targets are met."""
    faults, controls, chains = (
        [outcome.grade for incident, outcome in run if incident.sort == sort]
        for sort in ("fault", "control", "chain"))
    right, misleading = faults.count(Grade.RIGHT), faults.count(Grade.MISLEADING)
    alarms, close = controls.count(Grade.FALSE_ALARM), chains.count(Grade.RIGHT)
    totals = [
        (faults, f"true cause first: {right} of {len(faults)}", f"{TARGET_SHARE:.0%}",
         right >= TARGET_SHARE * len(faults)),
        (faults, f"misleading: {misleading} of {len(faults)}", "none", not misleading),
        (controls, f"controls with an alarm: {alarms} of {len(controls)}", "none", not alarms),
        (chains, f"chains with each part within 10%: {close} of {len(chains)}", "all",
         close == len(chains)),
    ]
    for played, total, target, met in totals:
        if played:
            print(f"  {total} (target: {target}){'' if met else ' MISSED'}")
    return all(met for *_, met in totals)


def play_all(incidents: list[Incident], number: int, args: argparse.Namespace) -> Run:
    run = []
    for incident in incidents:
        outcome = play(incident, args.bin.resolve(), args.run)
        print(f"{incident.name}: {outcome.grade.value}: {outcome.reason}", file=sys.stderr)
        if not args.run:
            (BUILD / f"incidents/{incident.name}.{number}.json").write_text(outcome.output)
        run.append((incident, outcome))
    return run


def main() -> int:
    args = parse_arguments()
    incidents = [INCIDENTS[name] for name in dict.fromkeys(
        name for pattern in args.names for name in fnmatch.filter(INCIDENTS, pattern))]
    if args.list:
        for incident in incidents:
            print(f"{incident.name:{NAME_WIDTH}} {incident.summary}")
        return 0

    (BUILD / "incidents").mkdir(exist_ok=True)
    runs = [play_all(incidents, number + 1, args) for number in range(args.repeat)]
    played = [pair for same_incident in zip(*runs) for pair in same_incident]
    print()
    print_row("incident", "requests", "p50 ms", "p99 ms", "grade", "first finding")
    for incident, outcome in played:
        print_outcome(incident, outcome)
    if any(outcome.disturbed for _, outcome in played):
        print("* Other work, or the hypervisor, took CPU time meanwhile.")
    met = True
    for number, run in enumerate([] if args.run else runs, 1):
        print(f"Run {number}, kept in {BUILD}/incidents/NAME.{number}.json:")
        met &= print_totals(run)
    if errors := sum(outcome.grade == Grade.ERROR for _, outcome in played):
        print(f"{errors} of {len(played)} did not run as they should")
    return 2 if errors else 0 if met else 1


if __name__ == "__main__":
    # Cgroups and loop devices outlive the namespaces, so these must reach the clean-up.
    for stop in signal.SIGINT, signal.SIGTERM, signal.SIGHUP:
        signal.signal(stop, signal.default_int_handler)
    try:
        sys.exit(main())
    except KeyboardInterrupt:
        sys.exit(130)
