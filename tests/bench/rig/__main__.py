# SPDX-License-Identifier: MIT
"""Measures what asp costs, beside an empty probe and its peer."""
import argparse
import importlib
import os
import signal
import sys
from pathlib import Path

from .bench import Bench
from .process import TOOL_CPUS, BenchError, close_all

NAMES = sorted(path.stem[len("bench_"):] for path in Path(__file__).parents[1].glob("bench_*.py"))


def main() -> int:
    parser = argparse.ArgumentParser(prog="tests/bench/run", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME[:PART]",
                        help=f"out of: {', '.join(NAMES)}")
    parser.add_argument("--quick", action="store_true", help="5 rounds in place of 11")
    args = parser.parse_args()
    if unknown := {name.split(":")[0] for name in args.names} - set(NAMES):
        parser.error(f"no benchmark {', '.join(unknown)}; there are {', '.join(NAMES)}")

    signal.signal(signal.SIGINT, signal.default_int_handler)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    os.sched_setaffinity(0, TOOL_CPUS)
    bench, status = Bench(rounds=5 if args.quick else 11), 0
    bench.print_header()
    for name, *parts in (word.split(":") for word in args.names or NAMES):
        try:
            importlib.import_module(f"bench_{name}").run(bench, *parts)
        except BenchError as error:
            print(f"{name}: {error}", file=sys.stderr)
            status = 1
        finally:
            close_all()
    return status


sys.exit(main())
