# SPDX-License-Identifier: MIT
"""A command that cannot start says why in one line, and asp doctor says the same."""
import os
import re
from pathlib import Path

import pytest
from harness import Cgroup, asp, defer, start_asp, wait_until
from waits import play, ready, schedstat, time_in

NO_BTF = ["unshare", "--mount", "sh", "-c", 'mount -t tmpfs none /sys/kernel/btf && exec "$@"', "-"]


def doctor(**options):
    tables = asp("doctor", "--format", "json", **options).report()["tables"]
    return ({row["check"]: row["met"] for row in tables["checks"]}, tables["commands"],
            {row["subject"]: row["remedy"] for row in tables["remedies"]})


def check_refusal(check, cause, **options):
    for command in "offcpu", "runqlat":
        result = asp(command, "--duration", "10ms", status=1, **options)
        (line,) = result.stderr.splitlines()
        assert cause in line and result.stdout == ""
    checks, commands, remedies = doctor(status=1, **options)
    assert checks[check] is False
    assert line == f"asp-runqlat: {remedies[check]}"
    runs = {row["command"]: row["runs"] for row in commands}
    assert (runs["offcpu"], runs["use"]) == (False, True)


@pytest.mark.parametrize("has, lacks", [("bpf", "CAP_PERFMON"), ("perfmon", "CAP_BPF")])
def test_a_missing_capability(has, lacks):
    check_refusal(lacks, f"missing capability {lacks}", caps=[has])


def test_no_capabilities():
    (line,) = asp("offcpu", 1, caps=[], status=1).stderr.splitlines()
    assert "CAP_BPF and CAP_PERFMON" in line and "sudo" in line


def test_root_of_a_user_namespace():
    check_refusal("BPF allowed", "user namespace", under=["unshare", "--map-root-user"])


def test_no_btf():
    check_refusal("BTF", "CONFIG_DEBUG_INFO_BTF", under=NO_BTF)


@pytest.mark.guest("lockdown")
def test_lockdown():
    check_refusal("no lockdown", "lockdown")


def test_a_kernel_without_scheduler_delays():
    result = asp("runqlat", disable="run_delay", status=1)
    assert "CONFIG_SCHED_INFO" in result.stderr


def test_verbose_shows_libbpfs_log():
    assert "libbpf: " in asp("runqlat", "-v", "10ms", 1).stderr
    assert "libbpf: " not in asp("runqlat", "10ms", 1).stderr


@pytest.mark.unsanitized
def test_collectors_load_where_no_thread_is_to_be_had():
    group = Cgroup("pids")
    group.write("pids.max", 2)
    result = asp("record", "--only", "pmu,runqlat,biolat,accept", "-o", os.devnull, "10ms",
                 cgroup=group)
    assert "runqlat,biolat,accept for" in result.stderr
    assert group.stat("pids.events")["max"] >= 3


def test_btf_from_a_file_is_used(tmp_path):
    btf = Path("/sys/kernel/btf/vmlinux").read_bytes()
    (tmp_path / "same").write_bytes(btf)
    (tmp_path / "other").write_bytes(btf.replace(b"\0last_queued\0", b"\0last_QUEUED\0"))
    assert asp("runqlat", "--btf", tmp_path / "same", "10ms", 1).stdout
    assert "cannot load" in asp("runqlat", "--btf", tmp_path / "other", status=1).stderr


@pytest.mark.guest("host", "6.1-amd64")
def test_a_subset_of_the_kernels_btf_relocates_as_the_whole_does():
    def log(*args):
        return asp("record", "-v", "-p", os.getpid(), "-o", os.devnull, *args, "10ms").stderr

    def patches(text):
        return sorted(re.findall(r"prog '\w+': relo #\d+: (?:patched|substituting) insn .*", text))

    def id_of_rq(text):
        return int(re.search(r"found target candidate \[(\d+)\] struct rq ", text)[1])

    subset, whole = log(), log("--btf", "/sys/kernel/btf/vmlinux")
    assert len(patches(whole)) > 500 and patches(subset) == patches(whole)
    assert id_of_rq(subset) != id_of_rq(whole), "the subset numbers its types anew"


@pytest.mark.matrix
def test_doctor_finds_that_every_command_runs():
    checks, commands, _ = doctor()
    assert all(met for check, met in checks.items() if check != "PMU")
    assert all(row["runs"] for row in commands)
    assert {row["rung"] for row in commands if row["command"] == "offcpu"} \
        == {"a self-interrupt" if os.uname().machine == "x86_64"
            else "kprobe on finish_task_switch"}


def test_doctor_names_what_the_least_capabilities_cost():
    checks, commands, remedies = doctor(caps=["bpf", "perfmon"], status=None)
    assert {row["command"] for row in commands if row["runs"]} >= {"offcpu", "runqlat", "tsa"}
    for check in "CAP_SYS_PTRACE", "CAP_DAC_READ_SEARCH":
        assert checks[check] is False and "grant" in remedies[check]


@pytest.mark.guest("6.1-amd64", "6.12-arm64")
def test_a_cpu_that_comes_online_mid_run_counts():
    online = Path("/sys/devices/system/cpu/cpu1/online")
    online.write_text("0")
    defer(online.write_text, "1")
    waits = start_asp("runqlat", "--comm", "late", "--by", "cpu", "--format", "json")
    stacks = start_asp("offcpu", "--comm", "late", "--exact", "--by", "pid", "--interval", "0.2",
                       "--format", "json")
    online.write_text("1")
    target = ready("slow-rally", 30, "late", cpus=[1])
    count = -schedstat(target.pid)[2]
    play(target)
    count += schedstat(target.pid)[2]
    (row,) = waits.stop().rows("latency")
    assert row["cpu"] == 1 and row["latency_ns"]["count"] >= count >= 30

    # Until asp next looks, stacks there may be counted as lost. Three intervals span that.
    reports = stacks.out.text().count("\n")
    wait_until(lambda: stacks.out.text().count("\n") > reports + 3, "further intervals")
    target = ready("slow-rally", 30, "late", cpus=[1])
    play(target)
    rows = [row for row in stacks.stop().rows("stacks") if row["pid"] == target.pid]
    assert time_in(rows, "main", "await_ball") >= 30 * 4_000_000
