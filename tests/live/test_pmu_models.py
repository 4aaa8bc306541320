# SPDX-License-Identifier: MIT
"""asp-pmu on simulated CPUs.

Events are given here by their codes, and results as numbers worked out by hand from the vendors'
formulas, so neither comes from the model files. A rate is events per cycle.
"""
from pathlib import Path

import pytest
from fake_pmu import ARM_CYCLES, BUSY, HARDWARE, LONG_BUSY, RAW, Machine, arm, values, x86
from harness import BUILD, WORKLOADS, asp, run

N1, V1, N2, V2, N3, V3 = 0x413fd0c1, 0x411fd401, 0x410fd493, 0x410fd4f1, 0x410fd8e0, 0x410fd840
AC03, AC04 = 0xc00fac30, 0xc00fac40
CYCLES, INSTRUCTIONS, REFERENCES, MISSES, BRANCHES, BRANCH_MISSES = range(6)
GENERIC = {CYCLES: 1, INSTRUCTIONS: 2, BRANCHES: .4, BRANCH_MISSES: .01}
REGISTER = ("slots", "topdown-retiring")


def intel(model):
    return "GenuineIntel", 6, model


def amd(family, model):
    return "AuthenticAMD", family, model


def close_to(expected):
    return pytest.approx(expected, rel=2e-3, abs=1e-4)


def level_1(*shares):
    return dict(zip(["frontend_bound", "backend_bound", "bad_speculation", "retiring"], shares))


@pytest.mark.parametrize("cpu, traits, model", [
    (N1, {}, "neoverse-n1"), (N1, {"part": "Q80-30"}, "altra"), (N1, {"part": "M128-30"}, "altra"),
    (0x410fd492, {}, "neoverse-n2-early"), (0x6d0fd490, {}, "neoverse-n2-early"),
    (0x411fd490, {}, "neoverse-n2"), (AC04, {}, "ampereone-ac04"),
    (AC04, {"part": "A192-32X"}, "ampereone-x"), (AC04, {"part": "A192-32M"}, "ampereone-m"),
    (0x410fd083, {}, "armv8"), (intel(0x4e), {}, "skylake"), (intel(0x3f), {}, "generic"),
    (intel(0xad), {}, "sapphirerapids-vm"), (amd(23, 1), {}, "zen1"), (amd(23, 0x2f), {}, "zen1"),
    (amd(23, 0x30), {}, "zen2"), (amd(25, 0x0f), {}, "zen3"), (amd(25, 0x10), {}, "zen4"),
    (amd(25, 0x50), {}, "zen3"), (amd(25, 0xa0), {}, "zen4"), (amd(26, 0x11), {}, "zen5"),
    (amd(26, 0x50), {}, "generic"), (("HygonGenuine", 24, 1), {}, "generic"),
])
def test_detects_the_model(cpu, traits, model):
    (core,) = Machine(cpu, **traits).tables("--list")["cores"]
    assert core["model"] == model


SLOTS = {0x11: 1, 0x10: .01, 0x3a: 1.8, 0x3b: 2, 0x3d: 2, 0x3e: 1, 0x3f: 3, 0x8162: .05}
AMPERE = {0x11: 1, 0x3a: .8, 0x3b: 1, 0x3d: 2.4, 0x3e: 1, 0x23: .2, 0x24: .55, 0x22: .003,
          0x120: .004, 0x4005: .3, 0xd200: .01, 0xd201: .021, 0xd202: .022, 0xd203: .023,
          0xd204: .024, 0xd205: .025, 0xd206: .02, 0xd20b: .04, 0xd20d: .38, 0xd20f: .12,
          0xd300: 1, 0xd400: .2}
AMPERE_TREE = {
    **level_1(.15, .6, .05, .2), "frontend_latency": .1, "frontend_bandwidth": .05,
    "icache_miss": .04, "itlb_miss": .03, "flush_recovery": .02, "branch_buffer_full": .01,
    "memory_bound": .4, "l1d_miss": .08, "l2_miss": .3, "dtlb_miss": .02, "core_bound": .15,
    "resources_full": .12, "reorder_buffer_full": .025, "integer_scheduler_full": .023,
    "fp_scheduler_full": .024, "load_buffer_full": .021, "store_buffer_full": .022,
    "branch_mispredicts": .0375, "machine_clears": .0125, "pipes_used": .2,
    "integer_pipes_used": .25, "fp_pipes_used": .1}
AC03_RATES = {**AMPERE, 0xd20c: .03, 0xd20e: .02}
SKYLAKE = {0x19c: .4, 0x10e: 1.2, 0x2c2: 1, 0x10d: .05, 0x20010d: .15, 0x20003c: 1.6, 0x23c: .025,
           0x13c: .1}
FRACTIONS = {0x400: 5, 0x8000: 1.2, 0x8100: .4, 0x8200: .8, 0x8300: 1.6}
ZEN4 = {0x1000001a0: 1.2, 0x100001ea0: 2.4, 0x1000060a0: .6, 0x7aa: 1.8, 0xc1: 1.5, 0x2d6: .5,
        0xa2d6: .4, 0xc3: .009, 0x1000000c2: .06}


def zen_tree(scale, latency):
    tree = {**level_1(.2, .4, .05, .25), "smt_contention": .1, "memory_bound": .32,
            "core_bound": .08, "branch_mispredicts": .045, "machine_clears": .005,
            "heavy_operations": .01, "light_operations": .24}
    return {**{node: share * scale for node, share in tree.items()},
            "frontend_latency": latency, "frontend_bandwidth": .2 * scale - latency}


TREES = {
    "n1": (lambda: arm(N1, {0x11: 1, 0x23: .2, 0x24: .5}),
           {"frontend_stall": .2, "backend_stall": .5}),
    "v1": (lambda: arm(V1, SLOTS), level_1(.085, .25, .1025, .5625)),
    "v2": (lambda: arm(V2, SLOTS), level_1(.115, .22, .1025, .5625)),
    "n2": (lambda: arm(N2, SLOTS), level_1(.19, .37, .08, .36)),
    "n2-erratum": (lambda: arm(0x410fd490, {**SLOTS, 0x3e: 2, 0x3f: 4}),
                   level_1(.19, .37, .08, .36)),
    "n2-clamped": (lambda: arm(N2, {**SLOTS, 0x3e: .01}), level_1(0, .37, .08, .36)),
    "n3": (lambda: arm(N3, SLOTS), level_1(.15, .4, .09, .36)),
    "v3": (lambda: arm(V3, SLOTS), level_1(.05, .2, .12, .63)),
    "ac03": (lambda: arm(AC03, AC03_RATES), AMPERE_TREE),
    "ac04": (lambda: arm(AC04, {**AMPERE, 0x815c: .03, 0x8167: .02}), AMPERE_TREE),
    "skylake": (lambda: x86(intel(0x55), GENERIC, SKYLAKE), level_1(.1, .55, .1, .25)),
    "skylake-smt": (lambda: x86(intel(0x55), GENERIC, SKYLAKE, smt=True),
                    level_1(.16, .24, .2, .4)),
    "icelake": (lambda: x86(intel(0x6a), GENERIC, {**FRACTIONS, 0x100d: .1, 0x104010d: .01},
                            REGISTER), level_1(.18, .41, .11, .3)),
    "icelake-vm": (lambda: x86(intel(0x6a), GENERIC, {0x1a4: 5, 0x19c: 1, 0x2a4: 2, 0x2c2: 1.5,
                                                      0x100d: .1, 0x104010d: .01}),
                   level_1(.18, .41, .11, .3)),
    "spr": (lambda: x86(intel(0x8f), GENERIC, {**FRACTIONS, 0x10ad: .1, 0x8400: .2, 0x8500: .36,
                                               0x8600: .6, 0x8700: 1},
                        (*REGISTER, "topdown-heavy-ops")),
            {**level_1(.18, .4, .12, .3), "frontend_latency": .13, "frontend_bandwidth": .05,
             "memory_bound": .25, "core_bound": .15, "branch_mispredicts": .09,
             "machine_clears": .03, "heavy_operations": .05, "light_operations": .25}),
    "spr-vm": (lambda: x86(intel(0xcf), GENERIC, {0x1a4: 5, 0x19c: 1, 0x2a4: 2, 0x2c2: 1.5,
                                                  0x10ad: .1}), level_1(.18, .4, .12, .3)),
    "sierraforest": (lambda: x86(intel(0xaf), GENERIC, {0x71: .6, 0x72: 1.8, 0x73: 1.2, 0x74: 2.4}),
                     level_1(.1, .4, .2, .3)),
    "intel-newer": (lambda: x86(intel(0xbd), GENERIC, FRACTIONS).pmu("cpu", RAW, events={
        "slots": "umask=4", **{f"topdown-{name}": f"umask={0x80 + i}" for i, name in enumerate(
            ["retiring", "bad-spec", "fe-bound", "be-bound"])}}), level_1(.2, .4, .1, .3)),
    "zen1": (lambda: x86(amd(23, 1), GENERIC, {0x287: .2, 0x187: .5}),
             {"frontend_stall": .2, "backend_stall": .5}),
    "zen2": (lambda: x86(amd(23, 0x31), GENERIC, {0xa9: .2, 0x187: 0, 0xffae: .4, 0x7faf: .1}),
             {"frontend_stall": .2, "backend_stall": .5}),
    "zen3": (lambda: x86(amd(25, 1), GENERIC, {0xa9: .2, 0xf7ae: .4, 0x27af: .1}),
             {"frontend_stall": .2, "backend_stall": .5}),
    "zen4": (lambda: x86(amd(25, 0x11), GENERIC, {**ZEN4, 0x96: .001, 0x1060001a0: .12}),
             zen_tree(1, .12)),
    "zen5": (lambda: x86(amd(26, 2), GENERIC, {**ZEN4, 0x19f: .001, 0x1080001a0: .12}),
             zen_tree(.75, .12)),
}


@pytest.mark.parametrize("cpu", TREES)
def test_topdown_formulas(cpu):
    """With skew, a formula is right only if its events were in one group."""
    make, expected = TREES[cpu]
    rows = make().with_counters(7).tables("--topdown", *BUSY, ns=10**9, skew=True)["topdown"]
    assert values(rows, "node", "ratio") == close_to(expected)
    assert {row["basis"] for row in rows} == {"slots" if "retiring" in expected else "cycles"}


@pytest.mark.parametrize("cpu", ["ac03", "v1", "n2"])
def test_a_kvm_guest_counts_the_slot_events_that_its_sysfs_hides(cpu):
    make, expected = TREES[cpu]
    rows = in_kvm(make()).tables("--topdown", *BUSY)["topdown"]
    assert values(rows, "node", "ratio") == close_to(expected)


def test_slot_events_that_are_hidden_and_count_nothing_are_unsupported():
    """As under a hypervisor's event filter. Taken as 0, they would put it all on the front end."""
    machine = in_kvm(arm(AC03, {**AC03_RATES, 0x3d: 0, 0x3e: 0}))
    statuses = values(machine.tables("--topdown", *BUSY)["topdown"], "node", "status")
    assert statuses["frontend_bound"] == statuses["backend_bound"] == "unsupported"
    assert statuses["retiring"] == "counted"


def in_kvm(machine):
    for code in 0x3d, 0x3e, 0x3f:
        (machine.root / f"sys/bus/event_source/devices/armv8_pmuv3_0/events/e{code:x}").unlink(True)
    return machine


@pytest.mark.parametrize("register", [dict.fromkeys(FRACTIONS, 0), {0x400: 5, 0x8000: 0}, {}],
                         ids=["reads-0", "only-slots-count", "does-not-open"])
@pytest.mark.parametrize("cpu", ["icelake-vm", "spr-vm"])
def test_an_intel_guest_does_without_a_register_that_is_only_listed(cpu, register):
    make, expected = TREES[cpu]
    listed = dict.fromkeys((*REGISTER, "topdown-heavy-ops"), "event=0")
    machine = make().pmu("cpu", RAW, events=listed).count(RAW, register)
    rows = machine.tables("--topdown", *BUSY)["topdown"]
    assert values(rows, "node", "ratio") == close_to(expected)


def test_every_raw_code_is_one_that_the_kernels_tables_bear_out():
    """The file is what scripts/check-pmu-models printed, which leaves out any other."""
    lines = (Path(__file__).parent / "data/pmu-codes.txt").read_text().splitlines()
    checked = {(model, event, code) for event, code, *models in map(str.split, lines)
               for model in models}
    listing = ("pmu", "--list", "--format", "json")
    ours = {(model, row["event"], row["encoding"])
            for model in {row["model"] for row in asp(*listing).rows("models")}
            for row in asp(*listing, "--model", model).rows("event_names")
            if row["source"] == model and str(row["encoding"]).startswith("0x")}
    assert ours == checked


def test_skylake_counts_whole_cores_for_the_machine():
    machine = x86(intel(0x55), GENERIC, SKYLAKE, smt=True)
    rows = machine.tables("--topdown", "--duration", "20ms")["topdown"]
    assert values(rows, "node", "ratio") == close_to(level_1(.125, .40625, .15625, .3125))


ARM_RATES = {0x11: 1, 0x08: 2, 0x1b: 2.5, 0x23: .2, 0x24: .5, 0x21: .4, 0x22: .01, 0x04: .8,
             0x03: .04, 0x14: .6, 0x01: .006, 0x16: .1, 0x17: .02, 0x36: .016, 0x37: .008,
             0x25: .9, 0x05: .018, 0x26: .5, 0x02: .015, 0x2f: .04, 0x2d: .005, 0x34: .0045,
             0x35: .001, 0x70: .5, 0x71: .25, 0x73: 1, 0x74: .125, 0x75: .075, 0x77: .025,
             0x78: .3, 0x7a: .1}
COMMON = {"ipc": 2, "ipc_kernel": .5, "frequency_hz": 1e9, "frontend_stall_ratio": .2,
          "backend_stall_ratio": .5, "branch_miss_ratio": .025, "branch_mpki": 5,
          "l1d_miss_ratio": .05, "l1d_mpki": 20, "l1i_mpki": 3}
ARM_METRICS = {**COMMON, "l1i_miss_ratio": .01, "l2_miss_ratio": .2, "l2_mpki": 10,
               "llc_miss_ratio": .5, "llc_mpki": 4, "l1d_tlb_miss_ratio": .02, "l1d_tlb_mpki": 9,
               "l1i_tlb_miss_ratio": .03, "l1i_tlb_mpki": 7.5, "l2_tlb_miss_ratio": .125,
               "l2_tlb_mpki": 2.5, "dtlb_walk_ratio": .005, "dtlb_mpki": 2.25,
               "itlb_walk_ratio": .002, "itlb_mpki": .5, "load_ratio": .2, "store_ratio": .1,
               "integer_ratio": .4, "simd_ratio": .05, "scalar_fp_ratio": .03,
               "crypto_ratio": .01, "branch_ratio": .16}
X86_METRICS = {**COMMON, "l2_miss_ratio": .25, "l2_mpki": 5, "llc_miss_ratio": .4, "llc_mpki": 2,
               "dtlb_walk_ratio": .0025, "dtlb_mpki": 1, "itlb_mpki": .5, "load_ratio": .4,
               "store_ratio": .15, "branch_ratio": .2}
# Execution stalls, 0x40004a3, are those of both ends.
P_CORE = {0x40004a3: .7, 0x81d0: .8, 0x82d0: .3, 0x8d1: .04, 0x10d1: .01, 0x20d1: .004,
          0xe424: .006, 0x3c7: .06, 0xfcc7: .1}
P_CORE_METRICS = {**X86_METRICS, "scalar_fp_ratio": .03, "simd_ratio": .05}
ZEN = {0x129: .5, 0x229: .3, 0x729: .8, 0x1060: .006, 0x964: .01, 0xf664: .03, 0x4843: .004,
       0xff45: .016, 0xf045: .002, 0x4cb: .1, 0xa9: .2}
ZEN_METRICS = {**X86_METRICS, "load_ratio": .25, "simd_ratio": .05, "l1d_tlb_miss_ratio": .02,
               "l1d_tlb_mpki": 8}
METRICS = {
    "n1": (lambda: arm(N1, ARM_RATES), ARM_METRICS),
    "ampereone": (lambda: arm(AC03, {**ARM_RATES, 0x3b: 1, 0x3d: 2.4, 0x3e: 1}),
                  {**ARM_METRICS, "frontend_stall_ratio": .1}),
    "skylake": (lambda: x86(intel(0x55), GENERIC, {
        **P_CORE, 0x400019c: .2, 0x1a2: .5, 0xe08: .002, 0xe85: .001}), P_CORE_METRICS),
    "icelake": (lambda: x86(intel(0x6a), GENERIC, {
        **P_CORE, 0x500019c: .2, 0x1a4: 5, 0x2a4: 2.5, 0xe08: .002, 0xe85: .001}), P_CORE_METRICS),
    "spr": (lambda: x86(intel(0x8f), GENERIC, {
        **P_CORE, 0x600019c: .2, 0x1a4: 6, 0x2a4: 3, 0xe12: .002, 0xe11: .001}), P_CORE_METRICS),
    "sierraforest": (lambda: x86(intel(0xaf), {**GENERIC, REFERENCES: .01, MISSES: .004}, {
        0x71: 1.2, 0x74: 3, 0x81d0: .8, 0x82d0: .3, 0x40d1: .04, 0x80d1: .01, 0x280: .006,
        0x380: .6, 0xe08: .002, 0xe85: .001}), {**X86_METRICS, "l1i_miss_ratio": .01}),
    "zen2": (lambda: x86(amd(23, 0x31), GENERIC, {
        **ZEN, 0x187: 0, 0xffae: .4, 0x7faf: .1, 0xc860: .04, 0x785: .001}), ZEN_METRICS),
    "zen4": (lambda: x86(amd(25, 0x11), GENERIC, {**ZEN, 0x2d6: .5, 0xff44: .04, 0xf85: .001,
                                                  0x10000188e: .006, 0x100001f8e: .6,
                                                  0xf0a: .06, 0xf00a: .08}),
             {**ZEN_METRICS, "l1i_miss_ratio": .01, "scalar_fp_ratio": .03, "simd_ratio": .04}),
    "generic": (lambda: x86(intel(0x3f), {**GENERIC, 7: .2, 8: .5}, {}).count(
        3, {0: .8, 0x10000: .04, 0x10001: .006}), COMMON),
}


@pytest.mark.parametrize("cpu", METRICS)
def test_metric_formulas(cpu):
    make, expected = METRICS[cpu]
    machine = make().count(8, {0x11: .2, 0x08: .1}, kernel=True)
    machine.count(HARDWARE, {CYCLES: .2, INSTRUCTIONS: .1}, kernel=True)
    rows = machine.with_counters(6).tables(*LONG_BUSY)["metrics"]
    rows = [row for row in rows if row["pmu"] != "software"]
    assert values(rows, "metric") == close_to(expected)


def test_tree_sentence_and_next_command():
    text = arm(AC03, AC03_RATES).run("--topdown", "--", "sh", "-c", ": it\\'s").stdout
    nodes = [line[:line.index("  ", 8)].rstrip() for line in text.split("\n") if "%  " in line]
    at = nodes.index("backend_bound")
    assert nodes[at:at + 8] == ["backend_bound", "  memory_bound", "    l1d_miss", "    l2_miss",
                                "    dtlb_miss", "  core_bound", "    resources_full",
                                "      reorder_buffer_full"]
    assert text.endswith(
        "The dominant cause is l2_miss, 30% of slots: data misses the L2 cache.\n"
        "To find the code: asp-profile -e STALL_BACKEND_MEM -- sh -c ': it\\'\\''s'\n")


def test_the_next_command_runs():
    machine = arm(AC03, AC03_RATES)
    (cause,) = machine.tables("--topdown", *BUSY)["topdown_cause"]
    result = run("sh", "-c", f"{BUILD}/bin/{cause['command']}", **machine.options())
    assert "Tracing" in result.stderr and "STALL_BACKEND_MEM" in cause["command"]


@pytest.mark.parametrize("args, endings", [(["-C", 1], ["MEM -C 1"]),
                                           (["--by", "cpu"], ["MEM -C 0", "MEM -C 1"])])
def test_the_next_command_keeps_to_the_same_cpus(args, endings):
    causes = arm(AC03, AC03_RATES).tables("--topdown", *args, "--duration", "50ms")["topdown_cause"]
    assert [cause["command"][-8:] for cause in causes[:2]] == endings


def test_stall_cycles_are_not_called_topdown():
    text = arm(N1, {0x11: 1, 0x23: .1, 0x24: .05}).run("--topdown", *BUSY).stdout
    assert "Stall cycles" in text and "No stall takes 15% of cycles" in text


def test_no_cause_is_named_from_half_a_tree():
    tables = arm(N1, {0x11: 1, 0x23: .4}).tables("--topdown", *BUSY)
    assert values(tables["topdown"], "node", "status") == {"frontend_stall": "counted",
                                                           "backend_stall": "unsupported"}
    assert tables["topdown_cause"] == []


def test_unsupported_never_scheduled_and_zero_are_three_things():
    machine = arm(N1, {0x11: 1, 0x23: 0}).count(8, {0x22: 0})  # 0x22 opens, but is not in sysfs
    rows = machine.tables("-e", "STALL_FRONTEND,BR_MIS_PRED_RETIRED", *BUSY)["counters"]
    assert [(row["value"], row["status"]) for row in rows] == [(0, "counted"),
                                                               (None, "unsupported")]
    machine.with_counters(1).hold(ARM_CYCLES)
    (row,) = machine.tables("-e", "cycles", *BUSY)["counters"]
    assert (row["value"], row["status"], row["running_ratio"]) == (None, "not_scheduled", 0)
    assert "never got a counter" in row["reason"]


def test_multiplexed_counts_are_scaled_and_show_their_share():
    machine = arm(N1, {0x11: 3})
    clock, cycles = machine.tables("-e", "task-clock,cycles", *BUSY, share=.25)["counters"]
    assert cycles["value"] == close_to(3 * clock["value"])
    assert (cycles["status"], cycles["running_ratio"]) == ("scaled", close_to(.25))


def test_a_formula_larger_than_the_pmu_is_split():
    rows = arm(V2, SLOTS).with_counters(2).tables("--topdown", *LONG_BUSY)["topdown"]
    assert values(rows, "node", "ratio") == close_to(TREES["v2"][1])


def alder_lake():
    machine = Machine(intel(0x97))
    machine.pmu("cpu_core", RAW, events={"topdown-heavy-ops": "umask=0x84"}, cpus=0)
    machine.pmu("cpu_atom", 10, cpus=1)
    machine.count(HARDWARE, {RAW << 32 | CYCLES: 4, RAW << 32 | INSTRUCTIONS: 8}, cpu=0)
    machine.count(HARDWARE, {10 << 32 | CYCLES: 2, 10 << 32 | INSTRUCTIONS: 1}, cpu=1)
    machine.count(RAW, {**FRACTIONS, 0x10ad: .1}, cpu=0)
    return machine.count(10, {0x71: 1, 0x74: 5, 0xc2: 3}, cpu=1)


def test_hybrid_cores_are_counted_apart():
    work = f"{WORKLOADS}/counted instructions 100000000"
    tables = alder_lake().tables("--topdown", "--", "sh", "-c",
                                 f"taskset -c 0 {work}; taskset -c 1 {work}")
    found = {(row["pmu"], row["metric"]): row["value"] for row in tables["metrics"]}
    del found["software", "cpus_utilized"]
    # Time spent on the other type of core would pass for multiplexing, and double the frequency.
    assert found == close_to({("cpu_core", "ipc"): 2, ("cpu_core", "frequency_hz"): 4e9,
                              ("cpu_atom", "ipc"): .5, ("cpu_atom", "frequency_hz"): 2e9})
    for pmu, expected in ("cpu_core", (.18, .4, .12, .3)), ("cpu_atom", (.1, .5, .1, .3)):
        rows = [row for row in tables["topdown"] if row["pmu"] == pmu and row["level"] == 1]
        assert values(rows, "node", "ratio") == close_to(level_1(*expected))


def test_each_hybrid_cpu_has_its_own_type_only():
    rows = alder_lake().tables("-e", "cycles", "--by", "cpu", "--duration", "20ms")["counters"]
    assert [(row["cpu"], row["pmu"]) for row in rows] == [(0, "cpu_core"), (1, "cpu_atom")]


def with_mesh(machine, nodes, ports):
    """Two meshes, the second twice as busy, with the fields of drivers/perf/arm-cmn.c."""
    fields = {"type": "config:0-15", "eventid": "config:16-26", "bynodeid": "config:31",
              "nodeid": "config:32-47", "wp_dev_sel": "config:48-50", "wp_chn_sel": "config:51-55",
              "wp_grp": "config:56-57", "wp_val": "config1:0-63", "wp_mask": "config2:0-63"}
    open_fields = "wp_dev_sel=?,wp_chn_sel=?,wp_grp=?,wp_val=?,wp_mask=?"
    events = {"hnf_cache_miss": "type=0x5,eventid=0x1", "hnf_mc_reqs": "type=0x5,eventid=0xd",
              "hnf_slc_sf_cache_access": "type=0x5,eventid=0x2",
              "hnf_mc_retries": "type=0x5,eventid=0xc",
              "watchpoint_up": f"type=0x7770,eventid=0x0,{open_fields}",
              "watchpoint_down": f"type=0x7770,eventid=0x2,{open_fields}"}
    rates = {0x10005: .1, 0x20005: .4, 0xc0005: .001, 0xd0005: .05}
    for watchpoint in (0x7770 | 1 << 31 | node << 32 | port << 48 | 3 << 51
                       for node in nodes for port in ports):
        rates |= {watchpoint: .01, watchpoint | 2 << 16: .005}
    for unit in 0, 1:
        machine.pmu(f"arm_cmn_{unit}", 20 + unit, fields, events, cpumask=unit)
        machine.count(20 + unit, {code: rate * (1 + unit) for code, rate in rates.items()})
    return machine


@pytest.mark.parametrize("midr, part, nodes, ports", [
    (N1, "Q80-30", (8, 16, 24, 32, 456, 464, 472, 480), (0,)),
    (AC04, "A192-32X", (0, 56, 896, 952), (0, 1)),
    (AC04, "A192-32M", (0, 56, 896, 904, 944, 952), (0, 1)),
])
def test_mesh_by_socket(midr, part, nodes, ports):
    machine = with_mesh(arm(midr, ARM_RATES, part=part), nodes, ports)
    result = machine.run("--by", "socket", "--duration", "20ms", "--format", "json", ns=10**9)
    for socket in 0, 1:
        found = values([row for row in result.rows("metrics")
                        if (row["socket"], row["pmu"]) == (socket, "arm_cmn")], "metric")
        per_second = (1 + socket) * 1e18 / result.report()["duration_ns"]
        flits = len(nodes) * len(ports) * per_second
        assert found == close_to({"slc_miss_ratio": .25, "memory_retry_ratio": .02,
                                  "memory_bytes_per_second": 3.2 * per_second,
                                  "memory_read_bytes_per_second": .32 * flits,
                                  "memory_write_bytes_per_second": .16 * flits})


def test_the_mesh_is_not_charged_to_a_process():
    machine = with_mesh(arm(N1, ARM_RATES), (), ())
    assert "arm_cmn" not in {row["pmu"] for row in machine.tables(*BUSY)["metrics"]}
    result = machine.run("-M", "slc_miss_ratio", *BUSY)
    assert "25.0%" in result.stdout and "arm_cmn counts for the whole machine" in result.stderr


def test_case_is_ignored_in_own_names(tmp_path):
    file = tmp_path / "mine.pmu"
    file.write_text("node Retiring = 0.6\nmetric IPC = 4\n")
    machine = arm(N1, {0x11: 1, 0x23: .1, 0x24: .3})
    (cause,) = machine.tables("--topdown", "--metrics", file, *BUSY)["topdown_cause"]
    assert cause["node"] == "backend_stall"
    rows = machine.tables("-M", "ipc", "--metrics", file, *BUSY)["metrics"]
    assert values(rows, "metric", "value") == {"IPC": 4}


def test_own_model_for_an_unknown_cpu(tmp_path):
    file = tmp_path / "mine.pmu"
    file.write_text("model mine\ncpu arm-48-*\nuse armv8\nevent BUSY = cpu/event=0x7001/\n"
                    "node jammed = BUSY / cycles\nlocate jammed = BUSY\n")
    machine = arm(0x480fd010, {0x11: 1, 0x7001: .7})
    assert "no top-down formulas for this CPU" in machine.run("--topdown", *BUSY).stderr
    (cause,) = machine.tables("--topdown", "--metrics", file, *BUSY)["topdown_cause"]
    assert cause["sentence"] == "The dominant cause is jammed, 70% of cycles."
    assert cause["command"].startswith("asp-profile -e cpu/event=0x7001/ -- ")
