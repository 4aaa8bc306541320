# SPDX-License-Identifier: MIT
"""The calls of the lines_* workloads: as their source marks them, and as asp saw them."""
import re
from pathlib import Path

from harness import ROOT

SOURCES = ROOT / "tests/workloads"


def calls_marked_in(source):
    """(function, line), outermost first."""
    lines = (SOURCES / source).read_text().splitlines()
    marks = [(re.search(r"; /[/*] in (\S+)", text), line) for line, text in enumerate(lines, 1)]
    return [(mark[1], line) for mark, line in reversed(marks) if mark]


def own_calls(result, source):
    """The same of each sleep that has any frames in that source."""
    found = [[(name, place["line"])
              for name, place in zip(row["frames"], row.get("frames_source") or [])
              if place and Path(place["file"]).name == source]
             for row in result.rows("stacks") if any("nanosleep" in name for name in row["frames"])]
    return [calls for calls in found if calls]
