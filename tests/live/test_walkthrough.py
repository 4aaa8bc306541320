# SPDX-License-Identifier: MIT
"""Types the commands of docs/walkthrough.md into one shell, and expects the same story."""
import os
import re

from harness import ASP, run
from manual import WALKTHROUGH, code_blocks, typed_lines

# A reader has more patience, and takes a moment to type the next line.
HASTE = {
    r"^sudo ": "",
    r"^(asp.*) (3|10)$": r"\1 0.7",
    r"^asp -p \$pid$": r"\g<0> 0.7",
    r"^redis-server .*": r"\g<0>; until redis-cli -p 7000 ping; do sleep 0.05; done",
}


def script():
    for block in code_blocks(WALKTHROUGH):
        for line in typed_lines(block):
            for pattern, faster in HASTE.items():
                line = re.sub(pattern, faster, line)
            yield line


def test_the_walkthrough_finds_the_slow_command_and_sees_it_go(tmp_path):
    output = run("bash", "-o", "pipefail", "-ec", "\n".join(script()), cwd=tmp_path,
                 env={"PATH": f"{ASP.parent}:{os.environ['PATH']}"}).stdout
    assert re.search(r"^ *\d+ +redis-server +7000 ", output, re.M)
    assert "\nBound by " in output
    assert re.search(r"^redis-server;.*;call;keysCommand\b", output, re.M)
    assert re.search(r"^self +redis-server +keysCommand .* -100\.0%$", output, re.M)
    assert "</script>" in (tmp_path / "before.html").read_text()
