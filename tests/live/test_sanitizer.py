# SPDX-License-Identifier: MIT
"""Under SANITIZE=1 a report fails a test, whatever the test itself expects."""
import sys
from pathlib import Path

import pytest

from harness import ASP, BUILD, ROOT, run
from harness.sanitizer import SANITIZED

CARELESS_TESTS = f"""
import pytest
from harness import run

@pytest.mark.parametrize("fault", ["none", "overflow", "overrun", "leak"])
def test(fault):
    run("{BUILD}/sanitize/faulty", fault, status=None, caps=[])
"""


def has_sanitizers(program):
    return b"AddressSanitizer" in Path(program).read_bytes()


def test_asp_is_sanitized_if_that_was_asked_for():
    assert has_sanitizers(ASP) == SANITIZED


@pytest.mark.unsanitized
def test_a_marked_test_gets_the_ordinary_asp():
    assert not has_sanitizers(ASP)


if SANITIZED:
    def test_each_kind_of_report_fails_a_careless_test(tmp_path):
        (tmp_path / "test_careless.py").write_text(CARELESS_TESTS)
        output = run(sys.executable, "-m", "pytest", "-c", ROOT / "tests/live/pytest.ini",
                     "-p", "conftest", tmp_path, status=1,
                     env={"PYTHONPATH": str(ROOT / "tests/vm")}).stdout
        assert "host: 1 passed, 3 failed" in output
        for words in "signed integer overflow", "heap-buffer-overflow", "detected memory leaks":
            assert words in output
