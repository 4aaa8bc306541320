# SPDX-License-Identifier: MIT
"""Types the commands of docs/walkthrough.md into one shell, and expects the same story."""
import os
import re

import pytest

from harness import ASP, run
from manual import WALKTHROUGH, code_blocks, typed_lines

# A reader has more patience, and takes a moment to type the next line.
HASTE = {
    r"^sudo ": "",
    r"^(asp.*) (3|10)$": r"\1 0.7",
    r"^asp -p \$pid$": r"\g<0> 0.7",
    r"^redis-server .*": r"\g<0>; until redis-cli -p 7000 ping; do sleep 0.05; done",
}
# Growth takes a few intervals to tell.
HASTE_FOR_LEAK = {
    r"^sudo ": "",
    r"^(asp.*) 10$": r"\1 1.5 --format text",
    r"^asp -p \$pid$": r"\g<0> --interval 400ms 2.4",
}
LINES = [line for block in code_blocks(WALKTHROUGH) for line in typed_lines(block)]
LEAK_BEGINS = next(at for at, line in enumerate(LINES) if "greeter.c" in line)


def type_in(lines, haste, folder):
    script = "\n".join(lines)
    for pattern, faster in haste.items():
        script = re.sub(pattern, faster, script, flags=re.M)
    return run("bash", "-o", "pipefail", "-ec", script, cwd=folder,
               env={"PATH": f"{ASP.parent}:{os.environ['PATH']}"}).stdout


def test_the_walkthrough_finds_the_slow_command_and_sees_it_go(tmp_path):
    output = type_in(LINES[:LEAK_BEGINS], HASTE, tmp_path)
    assert re.search(r"^ *\d+ +redis-server +(\d+ +)?7000 ", output, re.M)
    assert "\nThe bottleneck is " in output
    assert re.search(r"^redis-server;.*;call;keysCommand\b", output, re.M)
    assert re.search(r"^self +redis-server +keysCommand .* -100\.0%$", output, re.M)
    assert "</script>" in (tmp_path / "before.html").read_text()


@pytest.mark.undisturbed
def test_the_walkthrough_finds_the_line_that_leaks(tmp_path):
    """The program must grow in each quarter of a short run, and does not make up for a stall."""
    source = re.search(r"^```c\n(.*?)^```", WALKTHROUGH.read_text(), re.M | re.S)[1]
    (tmp_path / "greeter.c").write_text(source)
    output = type_in(LINES[LEAK_BEGINS:], HASTE_FOR_LEAK, tmp_path)
    pid = re.search(r"^memory-growth, greeter \((\d+)\)", output, re.M)[1]
    advice = re.search(r"^  next: (asp-alloc .*)", output, re.M)[1]
    assert "sudo " + advice.replace(f"-p {pid}", "-p $pid") in LINES
    assert re.findall(r", (leak|possible leak|growth), at .*\n +in: +(.*)", output) == [
        ("leak", "log_visit (greeter.c:14)")]
    assert "strndup" in source.split("\n")[13]
