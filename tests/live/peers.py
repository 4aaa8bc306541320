# SPDX-License-Identifier: MIT
"""Runs a benchmark in a guest that was given its peers."""
import os

from harness import ROOT, run


def bench_beside_peers(name, capsys):
    """Prints its table, and returns it."""
    peers = ROOT / "build/peers"
    table = run(ROOT / "tests/bench/run", "--quick", name,
                env={"PATH": f"{peers}:{os.environ['PATH']}", "LD_LIBRARY_PATH": str(peers)}).stdout
    with capsys.disabled():
        print(table)
    return table
