# SPDX-License-Identifier: MIT
"""How an incident is declared: a function that sets it up, and returns the true answer."""
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal

from harness import SLOWDOWN

from .judge import Cause
from .site import Latencies, Site

SetUp = Callable[[Site], Sequence[Cause]]
HEALTHY_P95_MS = 50 * SLOWDOWN


@dataclass(frozen=True)
class Incident:
    set_up: SetUp
    sort: Literal["fault", "control", "chain"]
    slow_ms: float = 0
    slow_share: float = 0
    seconds: float = 4

    @property
    def name(self) -> str:
        return self.set_up.__name__.replace("_", "-")

    @property
    def summary(self) -> str:
        return (self.set_up.__doc__ or "").partition("\n")[0]

    def flaw(self, load: Latencies) -> str | None:
        """Why the load's own measurements show that this was not the incident declared."""
        if load.failed or not load.ms:
            return f"{load.failed} requests failed, and {len(load.ms)} did not"
        if self.sort == "control":
            if load.share_over(HEALTHY_P95_MS) > 0.05:
                return f"not healthy: over 5% of the requests took {HEALTHY_P95_MS} ms"
        elif load.share_over(self.slow_ms) < self.slow_share:
            return (f"the fault did not bite: {load.share_over(self.slow_ms):.0%} of the requests "
                    f"took {self.slow_ms} ms, not {self.slow_share:.0%}")
        return None


INCIDENTS: dict[str, Incident] = {}


def _add(incident: Incident) -> Incident:
    INCIDENTS[incident.name] = incident
    return incident


def fault(slow_ms: float, share: float, seconds: float = 4) -> Callable[[SetUp], Incident]:
    """At least `share` of the requests take `slow_ms`. Any one of the causes is a right answer."""
    return lambda set_up: _add(Incident(set_up, "fault", slow_ms, share, seconds))


def control(set_up: SetUp) -> Incident:
    """Nothing is wrong, so it returns no cause."""
    return _add(Incident(set_up, "control"))


def chain(total_ms: float) -> Callable[[SetUp], Incident]:
    """Every request is delayed by each cause, for the cause's `ms`. asp-why is judged."""
    return lambda set_up: _add(Incident(set_up, "chain", total_ms, 0.8))
