# SPDX-License-Identifier: MIT
"""For each collector, the totals in its reports and what they should be."""
import collections
import math
import re
from typing import NamedTuple

from exposition import Metrics

TOLERANCE = 0.01
# Each of these can explain one kind of shortfall at most.
NARROW_CAUSES = {"unseen": "waits", "unknown_submitter": "reads",
                 "retransmit_unseen": "retransmits", "mappings": None}
UNIT_NS = {"ms": 1e6, "s": 1e9}
SLIGHT_SHARE = 0.005  # of the window: triage does not mention less


class Total(NamedTuple):
    name: str
    seen: float
    truth: float
    per_loss: float = 1  # how much one lost event can account for
    noise: float = 0     # of sampling or rounding

    def holds(self, lost):
        slack = TOLERANCE * self.truth + self.noise
        events = sum(count for cause, count in lost.items()
                     if NARROW_CAUSES.get(cause, self.name) == self.name)
        return -slack <= self.truth - self.seen <= slack + events * self.per_loss

    def error(self):
        return (abs(self.seen - self.truth) - self.noise) / (self.truth or 1)

    def __str__(self):
        error = f"{self.seen / self.truth - 1:+.1%}" if self.truth else f"{self.seen:.0f} of 0"
        return f"{self.name} {error}"


class Reports:
    """One collector's lines of JSON."""

    def __init__(self, lines, command):
        self.lines = [line for line in lines if line["command"] == command]
        self.window_ns = sum(line["duration_ns"] for line in self.lines
                             if set(line["tables"]) != {"events"})

    def rows(self, table, **keys):
        return [row for line in self.lines for row in line["tables"].get(table, [])
                if keys.items() <= row.items()]

    def sum(self, table, field, **keys):
        """A histogram stands for its count."""
        values = (row[field] or 0 for row in self.rows(table, **keys))
        return sum(value["count"] if isinstance(value, dict) else value for value in values)


def off_cpu_ns(reports, truth):
    return truth["residents"] * reports.window_ns - truth["own_cpu_ns"] + truth["brief_off_cpu_ns"]


def offcpu(reports, truth):
    """Time that a hypervisor steals from a running thread is neither CPU time nor a wait."""
    expected = off_cpu_ns(reports, truth)
    return [Total("off-CPU", reports.sum("stacks", "time_ns"), expected, expected / truth["tasks"],
                  noise=truth["stolen_ns"])]


def tsa(reports, truth):
    expected = off_cpu_ns(reports, truth) + truth["cpu_ns"] + truth["unborn_ns"]
    seen = reports.sum("threads", "busy_ns") + reports.sum("threads", "idle_ns")
    rows = reports.rows("threads")
    threads = len({row["tid"] for row in rows} - {None}) + sum(
        row["threads"] for row in rows if row["tid"] is None)
    return [Total("lifetimes", seen, expected, expected / truth["tasks"]),
            Total("threads", threads, truth["tasks"])]


def profile(reports, truth):
    samples, period = reports.sum("sampling", "samples"), reports.rows("sampling")[0]["period"]
    expected = truth.get("beats", truth["cpu_ns"] / period)
    noise = 1 if "beats" in truth else 4 * math.sqrt(expected) + truth["stolen_ns"] / period
    return [Total("samples", samples, expected, noise=noise),
            Total("in stacks", reports.sum("stacks", "samples"), samples)]


def runqlat(reports, truth):
    return [Total("waits", reports.sum("latency", "latency_ns"), truth["switches"])]


def alloc(reports, truth):
    """While asp is held up it misses news of mappings, and its stacks say that they are short."""
    rows = [row for row in reports.rows("stacks") if row["frames"][-2:] == ["take_block", "malloc"]
            or row["frames"][0] == "[incomplete]" and row["frames"][-1] != "[page faults]"]
    samples = reports.sum("probing", "samples")
    return [Total("blocks", sum(row["calls"] for row in rows), truth["steps"],
                  noise=4 * truth["steps"] / math.sqrt(samples or math.inf))]


def biolat(reports, truth):
    return [Total("reads", reports.sum("latency", "latency_ns", disk=truth["disk"]),
                  truth["reads"])]


def files(reports, truth):
    return [Total("reads", reports.sum("files", "count", op="read", disk=truth["disk"]),
                  truth["reads"])]


def syscalls(reports, truth):
    return [Total("calls", reports.sum("syscalls", "count", syscall="getppid"), truth["steps"])]


def accept(reports, truth):
    return [Total("accepts", reports.sum("listeners", "connections"), truth["connections"])]


def red(reports, truth):
    return [Total("requests", reports.sum("services", "requests"), truth["connections"])]


def why(reports, truth):
    """It counts replies only while it follows, and the load's all come at once."""
    paused = reports.sum("followed", "time_ns") < (1 - TOLERANCE) * reports.window_ns
    return [Total("followed requests", reports.sum("services", "requests"), truth["connections"],
                  noise=paused * truth["connections"])]


def tcpretrans(reports, truth):
    seen = reports.sum("flows", "segments") + reports.sum("events", "segments")
    return [Total("retransmits", seen, truth["retransmits"])]


def pmu(reports, truth):
    return [Total("switches", reports.sum("counters", "value", event="context-switches"),
                  truth["switches"])]


def use(reports, truth):
    reads = sum(row["reads_per_second"] * line["duration_ns"] / 1e9 for line in reports.lines
                for row in line["tables"]["disks"] if row["disk"] == truth["disk"])
    return [Total("reads", reads, truth["reads"]),
            Total("opens", reports.sum("tcp", "passive_opens"), truth["connections"])]


def triage(reports, truth):
    """It gives no totals, but a sentence has the time spent running, unless that is slight."""
    (summary,) = reports.rows("summary")
    said = re.search(r"spent ([\d.]+) (\w+) running", summary["load"])
    expected = truth["own_cpu_ns"] + truth["brief_cpu_ns"]
    return [Total("running", float(said[1]) * UNIT_NS[said[2]] if said else 0, expected,
                  expected / truth["tasks"], noise=0.05 * expected + truth["stolen_ns"]
                  + (0 if said else SLIGHT_SHARE * reports.window_ns))]


OF_COMMAND = {totals.__name__: totals for totals in (
    accept, alloc, biolat, files, offcpu, pmu, profile, red, runqlat, syscalls, tcpretrans, triage,
    tsa, use, why)}


def of_json(lines, truth, without=()):
    """Returns the totals of every command in the lines, and the losses."""
    # The findings repeat the losses of the collectors.
    own = [line for line in lines if line["command"] != "triage"] or lines
    lost = sum((collections.Counter(line["lost"]) for line in own), collections.Counter())
    commands = {line["command"] for line in lines} & set(OF_COMMAND) - set(without)
    return [total for command in sorted(commands)
            for total in OF_COMMAND[command](Reports(lines, command), truth)], lost


def of_metrics(text, truth):
    metrics, lost = Metrics(text), collections.Counter()
    for labels, count in metrics.select("asp_lost_events_total"):
        lost[labels["cause"]] += int(count)
    assert all(up for _, up in metrics.select("asp_export_collector_up"))
    return [Total(name, metrics.total(metric, **labels) or 0, truth[key])
            for name, key, metric, labels in (
        ("waits", "switches", "asp_runqlat_latency_seconds_count", {}),
        ("reads", "reads", "asp_biolat_latency_seconds_count", {"disk": truth["disk"]}),
        ("accepts", "connections", "asp_accept_listeners_connections_total", {}),
        ("retransmits", "retransmits", "asp_tcpretrans_flows_segments_total", {}),
        ("calls", "steps", "asp_syscalls_total", {"syscall": "getppid"}),
    )], +lost


def describe(totals, lost):
    """Of many totals, only the furthest from the truth."""
    counted = [total for total in totals if total.truth] or totals
    furthest = sorted(counted, key=Total.error, reverse=True)
    return ", ".join([*map(str, furthest[:2]),
                      *(f"lost {count} ({cause})" for cause, count in lost.items())])


def check(totals, lost):
    assert totals
    wrong = [total for total in totals if not total.holds(lost)]
    assert not wrong, f"{wrong}; lost: {lost}"
