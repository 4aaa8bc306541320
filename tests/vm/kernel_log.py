# SPDX-License-Identifier: MIT
"""Finds warnings, BUGs and oopses in a guest's kernel log, and the tests that they came during.

Each test writes its name to the log as it starts. A guest's last act is to print HEADING and then
the log, in which all that follows the start of process 1 is judged.
"""
import re
from pathlib import Path
from typing import Iterable, Iterator

HEADING = "kernel log:"
BOOTED = "Run /init as init process"
ANNOUNCEMENT = "asp test: "
# Not every line of warning level: tests cause I/O errors and OOM kills on purpose.
FAULT = re.compile(r"\b(WARNING:|BUG:|kernel BUG at|Oops\b|UBSAN:|Internal error:)|\[ cut here \]")
LINES_SHOWN = 60


def announce(test: str) -> None:
    """In the guest. The kernel refuses a long line."""
    Path("/dev/kmsg").write_text(f"{ANNOUNCEMENT}{test[:200]}\n")


class KernelLog:
    def __init__(self) -> None:
        self.lines: list[str] = []

    def take_from(self, console: Iterable[str]) -> Iterator[str]:
        """Keeps the log, and yields the lines before it."""
        lines = iter(console)
        for line in lines:
            if line.endswith(HEADING):
                break
            yield line
        self.lines += lines

    def faults(self) -> list[str]:
        """A report for each test during which the kernel complained."""
        _, booted, log = "\n".join(self.lines).partition(BOOTED)
        if not booted:
            return ["FAILED: the kernel log is missing, or has lost its beginning"]
        reports = []
        for part in f"the guest's own script{log}".split(ANNOUNCEMENT):
            test, *lines = part.split("\n")
            if found := [at for at, line in enumerate(lines) if FAULT.search(line)]:
                reports.append("\n".join([f"FAILED: the kernel complained during {test}",
                                          *lines[found[0]:][:LINES_SHOWN]]))
        return reports
