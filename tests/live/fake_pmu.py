# SPDX-License-Identifier: MIT
"""A machine with a PMU that this one lacks: its sysfs, and counts from libfakepmu.so."""
from pathlib import Path

from harness import WORKLOADS, asp, temporary_directory

HARDWARE, RAW = 0, 4
POSSIBLE = "/sys/devices/system/cpu/possible"
X86_FORMAT = {"event": "config:0-7,32-35", "umask": "config:8-15", "cmask": "config:24-31"}
MOUNT = ('for at in sys/bus/event_source/devices sys/devices/system/cpu sys/firmware proc/cpuinfo;'
         ' do mount --bind "$0/$at" "/$at" || exit 9; done; exec "$@"')
BUSY = ("--", WORKLOADS / "counted", "instructions", 40_000_000)
# Counts are whole numbers. This gives a rare event thousands, though its group takes turns.
LONG_BUSY = (*BUSY[:-1], 600_000_000)
# Events with a counter of their own, by (type, config). They can use an ordinary one as well.
ARM_CYCLES, X86_CYCLES, X86_INSTRUCTIONS = (8, 0x11), (HARDWARE, 0), (HARDWARE, 1)
FIRST_FIXED = 1 << 60
INTEL_SLOTS = (RAW, 0x400)
FIRST_UNCORE_TYPE = 20


class Machine:
    """Two CPUs, each a socket. `cpu` is a MIDR, or (vendor, family, model)."""

    def __init__(self, cpu, smt=False, part=None):
        self.root = temporary_directory()
        self.events, self.holders = [], []
        self.counters, self.fixed = 56, []
        self.write("sys/devices/system/cpu/online", "0-1")
        self.write("sys/devices/system/cpu/present", "0-1")
        self.write("sys/devices/system/cpu/possible", Path(POSSIBLE).read_text().strip())
        self.write("sys/devices/system/cpu/smt/active", int(smt))
        self.write("sys/bus/event_source/devices/software/type", 1)
        self.write("proc/cpuinfo", "processor\t: 0" if isinstance(cpu, int) else
                   "processor\t: 0\nvendor_id\t: %s\ncpu family\t: %d\nmodel\t\t: %d\n"
                   "model name\t: 9\nstepping\t: 4" % cpu)
        for number in 0, 1:
            folder = f"sys/devices/system/cpu/cpu{number}"
            self.write(f"{folder}/topology/physical_package_id", number)
            if isinstance(cpu, int):
                self.write(f"{folder}/regs/identification/midr_el1", f"{cpu:#018x}")
        record = "\4\x30".ljust(0x22, "\0") + ("\2" if part else "\0").ljust(0x30 - 0x22, "\0")
        self.write("sys/firmware/dmi/entries/4-0/raw", f"{record}CPU 0\0{part}\0\0")

    def write(self, path, value):
        (self.root / path).parent.mkdir(parents=True, exist_ok=True)
        (self.root / path).write_text(f"{value}\n")

    def pmu(self, name, number, fields=X86_FORMAT, events={}, **files):
        files = {"type": number, **files, **{f"format/{k}": v for k, v in fields.items()},
                 **{f"events/{k}": v for k, v in events.items()}}
        for file, value in files.items():
            self.write(f"sys/bus/event_source/devices/{name}/{file}", value)
        return self

    def count(self, number, rates, kernel=False, cpu=-1):
        """Rates are events per nanosecond, by config."""
        self.events += [(number, config, int(kernel), cpu, rate) for config, rate in rates.items()]
        return self

    def with_counters(self, ordinary, *fixed):
        """Unless told, a machine has more counters than any run needs."""
        self.counters, self.fixed = ordinary, list(fixed)
        return self

    def counters_for(self, event):
        """As a mask. Uncore events and the parts of Intel's top-down register need none."""
        number, config = event
        if number >= FIRST_UNCORE_TYPE or (number == RAW and config & ~0x700 == 0x8000):
            return 0
        own = FIRST_FIXED << self.fixed.index(event) if event in self.fixed else 0
        return own if own and event == INTEL_SLOTS else own | (1 << self.counters) - 1

    def hold(self, event, cpu=-1, pinned=True):
        """Someone else counts the event, as the NMI watchdog does cycles. It may be mid-run."""
        self.holders.append(f"{cpu} {int(pinned)} {self.counters_for(event)}")
        self.write("holders.new", "\n".join(self.holders))
        (self.root / "holders.new").rename(self.root / "holders")
        return self

    def options(self, **behaviour):
        """Keywords for asp(). Its own are libfakepmu.so's: share, ns and skew."""
        self.write("events", "\n".join(" ".join(map(str, (*event, self.counters_for(event[:2]))))
                                       for event in self.events))
        env = {"FAKE_PMU_EVENTS": str(self.root / "events"),
               "FAKE_PMU_HOLDERS": str(self.root / "holders"),
               **{f"FAKE_PMU_{name.upper()}": str(value) for name, value in behaviour.items()}}
        return {"env": env, "under": ["unshare", "--mount", "sh", "-c", MOUNT, self.root,
                                      "env", f"LD_PRELOAD={WORKLOADS}/libfakepmu.so"]}

    def run(self, *args, status=0, **behaviour):
        return asp("pmu", *args, status=status, **self.options(**behaviour))

    def tables(self, *args, **behaviour):
        return self.run("--format", "json", *args, **behaviour).report()["tables"]


def arm(midr, rates, **traits):
    listed = {f"e{code:x}": f"event={code:#06x}" for code in rates}
    machine = Machine(midr, **traits).pmu("armv8_pmuv3_0", 8, {"event": "config:0-15"}, listed,
                                          cpus="0-1")
    return machine.count(8, rates)


def x86(cpu, generic, rates, listed=(), **traits):
    machine = Machine(cpu, **traits).pmu("cpu", RAW, events=dict.fromkeys(listed, "event=0"))
    return machine.count(HARDWARE, generic).count(RAW, rates)


def values(rows, name, value="value"):
    found = {row[name]: row[value] for row in rows}
    assert len(found) == len(rows), "a row appears twice"
    return found
