# SPDX-License-Identifier: MIT
"""Where the tests are running."""
import os
from pathlib import Path

PLACE = os.environ.get("ASP_TEST_PLACE", "")  # "host", or the name of a guest
IN_GUEST = PLACE not in ("", "host")
SLOWDOWN = 3 if IN_GUEST else 1  # stretches time limits

ROOT = Path(__file__).resolve().parents[3]
BUILD = Path(os.environ.get("ASP_BUILD", ROOT / "build"))
ASP = BUILD / "bin/asp"
WORKLOADS = BUILD / "tests/workloads"

NOBODY = 65534
SPARE_DISK = "/dev/vdd"  # in a guest: 512 MB, blank, for swap or whatever a test needs


def stolen_ns():
    """For how long a hypervisor has kept this machine's CPUs from it, in all."""
    ticks = int(Path("/proc/stat").read_text().split()[8])
    return ticks * 10**9 // os.sysconf("SC_CLK_TCK")
