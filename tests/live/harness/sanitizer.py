# SPDX-License-Identifier: MIT
"""The reports of a sanitized asp, which go to files so that no test can overlook one."""
import os
import re
import subprocess
from pathlib import Path

from .place import ASP
from .scope import defer

SANITIZED = bool(os.environ.get("ASP_SANITIZE"))
REPORTS = Path("/run/asp-reports")
ORDINARY = "/run/asp-ordinary"
# Said when /proc is made up, and when asp is killed during the search for leaks.
HARMLESS = re.compile(r"==\d+==(WARNING: reading executable name failed|Unable to get registers"
                      r"|Running thread \d+ was not suspended"
                      r"|WARNING: ASan is ignoring .* top: 0x0+;.*\n.*\nFor details).*\n")


def take_reports():
    """All that has been reported since the last call."""
    text = ""
    for path in REPORTS.iterdir() if SANITIZED else ():
        text += HARMLESS.sub("", path.read_text(errors="replace"))
        path.unlink()
    return text


def use_ordinary_build():
    """Until the test ends."""
    if SANITIZED:
        subprocess.run(["mount", "--bind", ORDINARY, ASP.parent], check=True)
        defer(subprocess.run, ["umount", "--lazy", ASP.parent], check=True)
