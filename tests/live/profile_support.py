# SPDX-License-Identifier: MIT
"""Profiles one run of tests/workloads/burn.c, and sums up stacks."""
from typing import NamedTuple

from harness import Result, start_asp, stolen_ns, workload
from pytest import approx

JSON = ("--format", "json")


# A measurement is further than this many standard deviations from its mean once in 150,000.
SIGMAS = 4.5


class Work(NamedTuple):
    """As the workload measured it; see burn.c."""
    cpu_ns: int
    wall_ns: int
    stalled_ns: int
    switches: int
    stolen_ns: int

    def sampled_as(self, true_ns, period_ns):
        """What samples taken each period_ns may add up to, for a time that includes the work.

        Each turn on a CPU is rounded up or down to whole periods, so it adds a standard deviation
        of half a period at most. A stall may get no samples. Stolen time, which is charged to no
        thread and known to 10 ms, may get some.
        """
        rounding = (2 + SIGMAS * self.switches ** 0.5 / 2) * period_ns
        low = true_ns - rounding - self.stalled_ns
        high = true_ns + rounding + self.stolen_ns + 10**7
        return approx((low + high) / 2, abs=(high - low) / 2)

    def wall_time_sampled(self, period_ns):
        """Wall time has all of the stolen time in it already."""
        return self.sampled_as(self.wall_ns - self.stolen_ns, period_ns)


class Run(NamedTuple):
    result: Result
    work: Work

    @property
    def cpu_ns(self):
        return self.work.cpu_ns

    def stacks(self):
        return self.result.rows("stacks")

    def function(self, name):
        (row,) = [row for row in self.result.rows("functions") if row["function"] == name]
        return row

    def sampling(self):
        (row,) = self.result.rows("sampling")
        return row

    def period(self):
        return self.result.rows("sampling")[0]["period"]


def start_burn(mode, amount, **options):
    burn = workload("burn", mode, amount, **options)
    burn.expect("ready")
    return burn


def let_burn(burn):
    stolen_before = stolen_ns()
    burn.send()
    return Work(*map(int, burn.expect("done").split()[1:]), stolen_ns() - stolen_before)


def profile_burn(mode, amount, *args, cpus=None, **options):
    burn = start_burn(mode, amount, cpus=cpus)
    profile = start_asp("profile", "-p", burn.pid, *args, **options)
    work = let_burn(burn)
    return Run(profile.stop(), work)


def sampled_share(true_share, samples):
    """What a share of that many samples may be. The workload's own split is good to 2 points."""
    return approx(true_share, abs=0.02 + SIGMAS * (true_share * (1 - true_share) / samples) ** 0.5)


def total(stacks, weight="samples", under=None):
    return sum(row[weight] for row in stacks if under is None or under in row["frames"])


def share(stacks, under, weight="samples"):
    return total(stacks, weight, under) / total(stacks, weight)
