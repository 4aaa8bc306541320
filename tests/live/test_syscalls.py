# SPDX-License-Identifier: MIT
"""asp-syscalls against strace -c, and against workloads whose calls are known."""
import collections
import os
import platform
import re
import signal
import struct
import sys
import time
from pathlib import Path

import pytest
from harness import WORKLOADS, Cgroup, Process, asp, run, start_asp, state_of, wait_until

PROGRAM = WORKLOADS / "syscalls"


def trace(*args, **options):
    return asp("syscalls", "--format", "json", *args, **options)


def totals(result, field="count", table="syscalls"):
    found = collections.Counter()
    for row in result.rows(table):
        found[row["syscall"]] += row[field]
    return +found


def by_name(result):
    return {row["syscall"]: row for row in result.rows("syscalls")}


def strace_totals(*command):
    counts, errors = collections.Counter(), collections.Counter()
    summary = run("strace", "-f", "-c", "-U", "name,calls,errors", *command).stderr
    for name, calls, failed in re.findall(r"^(\w+) +(\d+) *(\d*)$", summary, re.MULTILINE):
        counts[name], errors[name] = int(calls), int(failed or 0)
    del counts["total"], errors["total"]
    return counts, +errors


def test_counts_equal_strace():
    command = PROGRAM, "everything", 300
    (counts, errors), result = strace_totals(*command), trace("--", *command)
    ours = totals(result)
    # The workload polls with this one.
    del ours["preadv"], counts["preadv"]
    assert ours == counts and totals(result, "errors") == errors


@pytest.mark.matrix
@pytest.mark.parametrize("disable", [None, "syscall_rows"])
def test_forks_restarts_kills_and_denials(disable):
    result = trace("--", PROGRAM, "everything", 300, disable=disable)
    expected = {"execve": 1, "clone": 2, "readv": 2, "rt_sigreturn": 1, "getppid": 300,
                "chdir": 1200, "pwrite64": 900, "exit_group": 0}
    assert {name: totals(result)[name] for name in expected} == expected
    assert {(row["syscall"], row["errno"]) for row in result.rows("failures")} >= {
        ("readv", "ERESTARTSYS"), ("getppid", "EPERM")}
    assert totals(result, table="unfinished") == {"exit_group": 2, "readv": 1}
    assert not result.lost()


def test_a_shell_pipeline_equals_strace():
    command = "sh", "-c", "ls -lR /usr/include/linux > /dev/null; exec cat /etc/passwd"
    assert totals(trace("--", *command)) == strace_totals(*command)[0]


@pytest.mark.guest("host", "6.12-amd64")
def test_threads_add_up_over_the_shortest_intervals():
    result = trace("--interval", "10ms", "--syscall", "pwrite64", "--", PROGRAM, "threads", 25_000)
    assert totals(result) == totals(result, "bytes") == {"pwrite64": 100_000}
    assert sum(row["latency_ns"]["count"] for row in result.rows("syscalls")) == 100_000
    assert {row["mean_bytes"] for row in result.rows("syscalls")} == {1}
    assert not result.lost()


def test_rows_by_thread():
    rows = trace("--by", "tid", "--syscall", "pwrite64", "--", PROGRAM, "threads", 5000).rows(
        "syscalls")
    assert [row["count"] for row in rows] == [5000] * 4
    assert len({row["tid"] for row in rows}) == 4 and len({row["pid"] for row in rows}) == 1


def test_errors_by_errno_and_sizes_of_successes():
    rows = by_name(trace("--", PROGRAM, "failures", 1000))
    assert (rows["chdir"]["count"], rows["chdir"]["errors"]) == (4000, 3000)
    assert rows["chdir"]["errnos"] == {"ENOENT": 1000, "ENOTDIR": 2000}
    assert rows["chdir"]["mean_bytes"] is None and rows["pwrite64"]["mean_bytes"] == 4
    assert rows["execve"]["latency_ns"]["count"] == 1 and rows["chdir"]["comm"] == "syscalls"


@pytest.mark.parametrize("flags, count", [(["-x"], 30), (["-e", "enotdir"], 20), (["-e2"], 10)])
def test_only_failures(flags, count):
    result = trace(*flags, "--", PROGRAM, "failures", 10)
    assert totals(result)["chdir"] == count and totals(result) == totals(result, "errors")


@pytest.mark.matrix
def test_an_errno_by_its_other_name():
    script = "import os; os.read(os.pipe2(os.O_NONBLOCK)[0], 1)"
    result = trace("-e", "EWOULDBLOCK", "--", "sh", "-c", '"$0" -Sc "$1" || :', sys.executable,
                   script)
    assert totals(result) == {"read": 1}


def test_latency_is_what_the_caller_saw():
    result = trace("-L", "--", PROGRAM, "naps", 10, caps=["bpf", "perfmon"])
    slept = int(re.findall(r"slept (\d+)", result.stderr)[0])
    nap = by_name(result)["clock_nanosleep"]
    assert nap["count"] == 10 and 200e6 <= nap["time_ns"] == nap["latency_ns"]["sum"] <= slept
    times = [row["time_ns"] for row in result.rows("syscalls")]
    assert times == sorted(times, reverse=True)


@pytest.mark.matrix
def test_calls_open_at_either_end_are_clipped_to_the_window():
    def asleep(process):
        return state_of(process.pid) == "S"

    woken, hung = Process("cat"), Process("cat")
    for process in woken, hung:
        process.send("up")
        process.expect("up")
        wait_until(lambda: asleep(process))
    tracer = start_asp("syscalls", "--format", "json", "-p", f"{woken.pid},{hung.pid}")
    time.sleep(0.2)
    woken.wait()
    result = tracer.stop()
    window = result.report()["duration_ns"]
    read = by_name(result)["read"]
    assert (read["pid"], read["count"]) == (woken.pid, 1) and 200e6 <= read["time_ns"] <= window
    (stuck,) = [row for row in result.rows("unfinished") if row["pid"] == hung.pid]
    assert (stuck["syscall"], stuck["time_ns"]) == ("read", window)


def elf32(machine, flags, code):
    """A whole 32-bit program, since no compiler for one need be at hand."""
    base, headers = 0x10000, 52 + 32
    size = headers + len(code)
    return (struct.pack("<4s5B7x2H5I6H", b"\x7fELF", 1, 1, 1, 0, 0, 2, machine, 1, base + headers,
                        52, 0, flags, 52, 32, 1, 0, 0, 0)
            + struct.pack("<8I", 1, 0, base, base, size, size, 5, 0x10000) + code)


# Each calls getpid (20), close (6) of a bad descriptor, and exit (1). Natively those numbers are
# writev, lstat and write on x86-64, and epoll_create1, lsetxattr and io_destroy on arm64.
PROGRAMS_32 = {
    "x86_64": (elf32(3, 0, bytes.fromhex("b814000000cd80 b806000000bb63000000cd80"
                                         "b80100000031dbcd80")), "getpid", "close"),
    "aarch64": (elf32(40, 0x5000000, struct.pack(
        "<8I", 0xe3a07014, 0xef000000, 0xe3a07006, 0xe3a00063, 0xef000000, 0xe3a07001, 0xe3a00000,
        0xef000000)), "syscall32_20", "syscall32_6"),
}


@pytest.mark.guest
def test_32_bit_calls_get_no_64_bit_names(tmp_path):
    image, getpid, close = PROGRAMS_32[platform.machine()]
    (tmp_path / "old").write_bytes(image)
    (tmp_path / "old").chmod(0o755)
    result = trace("--", tmp_path / "old")
    assert totals(result) == {"execve": 1, getpid: 1, close: 1}
    assert by_name(result)[close]["errnos"] == {"EBADF": 1}


@pytest.mark.guest("6.12")
def test_a_vhost_worker_is_in_no_call():
    run("modprobe", "vhost_net")
    owner = Process(sys.executable, "-uc", "import fcntl; vhost = open('/dev/vhost-net'); "
                    "fcntl.ioctl(vhost, 0xaf01); print('up'); input()")  # VHOST_SET_OWNER
    owner.expect("up")
    tasks = list(Path(f"/proc/{owner.pid}/task").iterdir())
    wait_until(lambda: all(") S " in (task / "stat").read_text() for task in tasks))
    result = trace("-p", owner.pid, "-d", "10ms")
    assert len(tasks) == 2 and totals(result, table="unfinished") == {"read": 1}


def test_numbers_that_the_headers_lack():
    errors = totals(trace("-e", "ENOSYS", "--", PROGRAM, "nonsense"))
    assert errors == {"syscall_1000": 1, "syscall_other": 1}


def test_more_processes_than_the_map_has_rows_for():
    result = trace("-P", "--", "sh", "-c", "for i in $(seq 1200); do /bin/true; done")
    assert len(result.rows("syscalls")) > 16384
    assert totals(result)["execve"] == 1202 and not result.lost()


@pytest.mark.parametrize("by", ["--comm", "-c"])
def test_a_process_counts_from_the_exec_that_makes_it_a_target(by, tmp_path):
    cgroup, program = Cgroup(), tmp_path / "asp-picked"
    program.symlink_to(PROGRAM)
    tracer = start_asp("syscalls", "--format", "json", "--by", "syscall", by,
                       cgroup.path if by == "-c" else program.name)
    run(PROGRAM, "failures", 7)
    run(program, "failures", 5, cgroup=cgroup.child())
    rows = by_name(tracer.stop())
    assert (rows["chdir"]["count"], rows["execve"]["count"]) == (20, 1)
    assert "pid" not in rows["chdir"]


def test_outsiders_share_a_row_without_a_pid():
    tracer = start_asp("syscalls", "--format", "json", "--comm", "syscalls", "--syscall", "chdir",
                       under=["unshare", "--pid", "--fork", "--mount-proc"])
    run(PROGRAM, "failures", 5)
    os.killpg(tracer.pid, signal.SIGINT)
    (row,) = tracer.wait(status=None).rows("syscalls")
    assert (row["pid"], row["comm"], row["count"]) == (None, None, 20)


def test_text():
    lines = asp("syscalls", "-T", 2, "--", PROGRAM, "failures", 1000).stdout.splitlines()
    assert lines[1].split() == "PID COMM SYSCALL COUNT ERRORS TOTAL P50 P99 SIZE".split()
    assert lines[2].split()[1:5] == ["syscalls", "chdir", "4000", "3000"]
    assert lines[3].endswith(" 4 B") and lines[4].startswith("... and ")
    assert max(map(len, lines)) <= 80
    drawn = asp("syscalls", "--hist", "-m", "--syscall", "clock_nanosleep", "--", PROGRAM, "naps")
    assert "syscall = clock_nanosleep" in drawn.stdout and "msecs" in drawn.stdout


@pytest.mark.parametrize("flags, complaint", [
    (["--syscall", "read,reed"], "no system call 'reed'"),
    (["--syscall", "read,"], "no system call ''"),
    (["-e", "EWHAT"], "such as ENOENT"),
    (["-e", "0"], "such as ENOENT"),
])
def test_bad_usage(flags, complaint):
    assert complaint in asp("syscalls", *flags, status=2).stderr
