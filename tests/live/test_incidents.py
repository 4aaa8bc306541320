# SPDX-License-Identifier: MIT
"""A few of the incidents of `make incidents`: plain asp must name the true cause first."""
import pytest

from incidents import INCIDENTS, Grade, play

IN_GUESTS = "python-backoff", "python-file-lock"
ON_HOST = ("postgres-row-lock", "redis-keys", "java-synchronized", "node-blocked-loop",
           "healthy-blpop")


@pytest.mark.parametrize("name", [
    *(pytest.param(name, marks=pytest.mark.guest("6.1")) for name in IN_GUESTS),
    *(pytest.param(name, marks=[pytest.mark.undisturbed, pytest.mark.unsanitized])
      for name in ON_HOST)])
def test_the_true_cause_comes_first(name):
    outcome = play(INCIDENTS[name])
    assert outcome.grade == Grade.RIGHT, f"{outcome.reason}\n{outcome.output}"
