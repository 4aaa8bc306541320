# SPDX-License-Identifier: MIT
"""Planted faults, each of which must come first, and healthy loads, which must go unremarked."""
import os
import pty
import re
import resource
import shlex
import signal
import time

import network
import pytest
from disks import loop_disk
from fake_pmu import HARDWARE, RAW, Machine
from harness import (ASP, WORKLOADS, Cgroup, Process, asp, defer, run, start_asp, stopped,
                     wait_until, workload)
from harness.disturbance import Disturbed
from network import Peer
from test_use import SilentFuse, mount

CPU = min(os.sched_getaffinity(0))
MIB = 1 << 20
CYCLES, INSTRUCTIONS = 0, 1

pytestmark = pytest.mark.undisturbed


@pytest.fixture
def favoured():
    """A cgroup that gets the CPUs that it wants, whatever else the machine is doing."""
    cgroup = Cgroup()
    cgroup.write(*(("cpu.weight", 10_000) if cgroup.version == 2 else ("cpu.shares", 262_144)))
    return cgroup.child


def plant(*args, **options):
    process = workload("faults", *args, **options)
    process.expect("ready")
    return process


def among_others(favoured, process):
    """A target that does not give the answer away: `process`, between two healthy ones."""
    first, last = (plant("bystander", cgroup=favoured()).pid for _ in range(2))
    return f"--pid={first},{process.pid},{last}"


def triage(favoured, *args, seconds=0.6, **options):
    result = asp(*args, "--format", "json", "--duration", seconds, cgroup=favoured(), **options)
    return result.report()["tables"]


def kinds(tables):
    return [row["kind"] for row in tables["findings"]]


def expect_first(favoured, tables, kind, pid, function=None):
    """Also runs the command that it says to run next, for less time."""
    first = tables["findings"][0]
    assert (first["kind"], first["pid"]) == (kind, pid), tables["findings"]
    assert not function or function in first["path"], first
    words = shlex.split(first["next"].replace("--duration 10", "--duration 10ms"))
    run(*words, env={"PATH": f"{ASP.parent}:{os.environ['PATH']}"}, cgroup=favoured())
    return first


@pytest.mark.parametrize("fault, kind, function, bound", [
    ("spinner", "cpu-bound-thread", "crunch", "cpu"),
    ("zeros", "syscall-heavy", "read", "cpu"),
    ("ledger", "lock-contention", "update_ledger", "locks"),
])
def test_a_fault_of_one_process(favoured, fault, kind, function, bound):
    process = plant(fault, cgroup=favoured(), cpus=[CPU])
    tables = triage(favoured, among_others(favoured, process))
    expect_first(favoured, tables, kind, process.pid, function)
    assert tables["summary"][0]["bound_by"] == bound


def freeze(process):
    cgroup = Cgroup(None)
    cgroup.add(process.pid)
    cgroup.write("cgroup.freeze", 1)
    wait_until(lambda: "frozen 1" in cgroup.read("cgroup.events"), "it to freeze")


def test_a_stopped_process_matters_only_as_a_target(favoured):
    process = plant("spinner")
    with stopped(process):
        tables = triage(favoured, among_others(favoured, process), seconds=0.2)
        first = expect_first(favoured, tables, "stopped", process.pid, "crunch")
        assert "by a signal" in first["evidence"] and first["gravity"] == "failing"
        assert "stopped" not in kinds(triage(favoured, seconds=0.2))


@pytest.mark.guest("host", "6.1-amd64", "6.12-arm64")
def test_three_faults_at_once():
    halted, frozen, ledger = plant("spinner"), plant("spinner"), plant("ledger")
    halted.send_signal(signal.SIGSTOP)
    freeze(frozen)
    found = asp("-p", f"{halted.pid},{frozen.pid},{ledger.pid}", "--format", "json", 1)
    first = {row["pid"]: row for row in reversed(found.rows("findings"))}
    assert first[halted.pid]["kind"] == first[frozen.pid]["kind"] == "stopped"
    assert "stopped" in first[halted.pid]["evidence"] and "frozen" in first[frozen.pid]["evidence"]
    assert first[ledger.pid]["kind"] == "lock-contention"
    assert "update_ledger" in first[ledger.pid]["path"]


def test_a_process_with_the_name_of_asp_is_not_hidden(favoured, tmp_path):
    (tmp_path / "asp").symlink_to("/bin/sh")
    namesake = Process(tmp_path / "asp", "-c", "echo ready; while :; do :; done", cgroup=favoured())
    namesake.expect("ready")
    watcher = start_asp("-p", namesake.pid, "-o", tmp_path / "run.asp", 0.6, cgroup=favoured())
    watcher.wait()
    replayed = asp("report", tmp_path / "run.asp", "--format", "json")
    assert f"asp ({namesake.pid})" in " ".join(row["subject"] for row in replayed.rows("findings"))
    assert {"group": "run", "name": "asp_pid", "value": str(watcher.pid)} in replayed.rows("host")


def test_more_work_than_cpus(favoured):
    cgroup = favoured()
    spinners = [plant("spinner", cpus=[cpu]).pid
                for cpu in os.sched_getaffinity(0) for _ in range(4)]
    watcher = start_asp("--cgroup", cgroup.path, "--format", "json", "1", cgroup=favoured())
    for pid in spinners:
        cgroup.add(pid)
    tables = watcher.wait().report()["tables"]
    cgroup.set_quota(1)
    first = tables["findings"][0]
    assert first["pid"] in (None, *spinners)
    expect_first(favoured, tables, "cpu-saturated", first["pid"])


def give_way(victim, neighbour):
    """Sets both, since the tests may themselves be run under nice."""
    os.setpriority(os.PRIO_PROCESS, victim.pid, 5)
    os.setpriority(os.PRIO_PROCESS, neighbour.pid, 0)


def test_a_noisy_neighbour(favoured):
    cgroup = favoured()
    victim, neighbour = (plant("spinner", cgroup=cgroup, cpus=[CPU]) for _ in range(2))
    give_way(victim, neighbour)
    tables = triage(favoured, "-p", victim.pid)
    first = expect_first(favoured, tables, "cpu-contention", neighbour.pid)
    assert first["subject"].endswith(f"delays spinner ({victim.pid})")


def test_many_short_lived_neighbours(favoured):
    cgroup = favoured()
    victim = plant("spinner", cgroup=cgroup, cpus=[CPU])
    loop = "echo ready; while :; do head -c 2M /dev/urandom > /dev/null; done"
    shell = Process("sh", "-c", loop, cgroup=cgroup, cpus=[CPU])
    shell.expect("ready")
    give_way(victim, shell)
    tables = triage(favoured, "-p", victim.pid, seconds=1)
    first = expect_first(favoured, tables, "cpu-contention", None)
    assert first["subject"] == f"many head processes delay spinner ({victim.pid})"


def test_a_throttled_process_has_no_noisy_neighbour(favoured):
    limited = favoured()
    limited.set_quota(20)
    victim = plant("spinner", cgroup=limited, cpus=[CPU])
    plant("spinner", cpus=[CPU], under=["nice", "-19"])
    tables = triage(favoured, "--cgroup", limited.path)
    first = expect_first(favoured, tables, "cpu-throttled", victim.pid, "crunch")
    assert "0.20 CPUs" in first["evidence"] and "cpu-contention" not in kinds(tables)


def test_a_deadlock_on_one_screen_with_progress(favoured):
    stuck = workload("lock_users", "ring", 2)
    stuck.expect("ready")
    plant("ledger")
    terminal, far_end = pty.openpty()
    defer(os.close, terminal)
    defer(os.close, far_end)
    lines = asp("1", stderr=far_end, cgroup=favoured()).stdout.strip().splitlines()
    assert lines[0] == f"deadlock, lock_users ({stuck.pid}):"
    assert f"  next: asp-offcpu -p {stuck.pid} --duration 10" in lines
    assert len(lines) <= 24 and max(map(len, lines)) <= 80
    assert any(line.startswith("The bottleneck is locks.") for line in lines)
    assert re.search(r"^asp missed \w+ events?\. It has full stacks", "\n".join(lines[-3:]), re.M)
    progress = os.read(terminal, 4096).decode()
    assert "] 0 of 1 s" in progress and progress.endswith("\r\033[K")


def test_a_terminal_gets_the_screen_as_well_as_the_page(tmp_path):
    terminal, far_end = pty.openpty()
    defer(os.close, terminal)
    defer(os.close, far_end)
    brief = "--only", "use", "-o", tmp_path / "report.html", "50ms"
    assert asp(*brief).stdout == ""
    asp("--force", *brief, stdout=far_end)
    os.write(far_end, b"the end")
    screen = b""
    while not screen.endswith(b"the end"):
        screen += os.read(terminal, 4096)
    assert b"asp missed " in screen
    assert (tmp_path / "report.html").read_text().startswith("<!DOCTYPE html>")


def slow_down(favoured, disk, process, home):
    """Few reads, so that it waits for them and not for a CPU. On v2, `home` is its only cgroup."""
    device = (disk.sysfs / "dev").read_text().strip()
    if home.version == 2:
        home.write("cpu.weight", 10_000)
        home.write("io.max", f"{device} riops=30")
    else:
        limited = Cgroup("io")
        limited.write("blkio.throttle.read_iops_device", f"{device} 30")
        limited.add(process.pid)
        favoured().add(process.pid)


def test_a_slow_disk(favoured):
    disk, home = loop_disk(), Cgroup("memory")
    reader = plant("reader", disk.path, cgroup=home)
    slow_down(favoured, disk, reader, home)
    tables = triage(favoured, among_others(favoured, reader))
    first = expect_first(favoured, tables, "disk-wait", reader.pid, "read_blocks")
    assert f"longest for {disk.path} (" in first["evidence"]
    assert f"Disk {disk.name} was" in first["evidence"]


def test_brief_processes_that_each_wait_a_little(favoured):
    loop = f"while :; do timeout 0.03 {WORKLOADS}/faults ledger; done"
    home = favoured()
    Process("sh", "-c", loop, cgroup=home).expect("ready")
    tables = triage(favoured, "--cgroup", home.path, seconds=2)
    first = expect_first(favoured, tables, "lock-contention", None, "update_ledger")
    assert first["subject"] == "short-lived ledger processes"


def test_a_hung_mount(favoured, tmp_path):
    SilentFuse(tmp_path / "hung")
    visitor = plant("visitor", tmp_path / "hung/file")
    tables = triage(favoured, among_others(favoured, visitor))
    first = expect_first(favoured, tables, "filesystem-wait", visitor.pid, "look_up")
    assert f"longest for {tmp_path}/hung/file (" in first["evidence"]
    assert "disk-wait" not in kinds(tables)
    everyone = triage(favoured)["findings"]
    blamed = [row["pid"] for row in everyone if row["kind"] == "filesystem-wait"]
    assert blamed == [visitor.pid], "asp's own look at the mount hangs too"


def test_a_full_filesystem(favoured, tmp_path):
    point = tmp_path / "it's full"
    mount(point, "-t", "tmpfs", "-o", "size=1m", "none")
    (point / "log").write_bytes(bytes(MIB))
    tables = triage(favoured, "--only", "use", seconds=0.1)
    assert expect_first(favoured, tables, "disk-full", None)["subject"] == str(point)


def test_a_working_set_that_does_not_fit(favoured):
    disk, limited = loop_disk(), Cgroup("memory")
    limited.write("memory.max" if limited.version == 2 else "memory.limit_in_bytes", 16 * MIB)
    before = disk.stat()["read_sectors"] * 512
    scanner = plant("scanner", disk.path, cgroup=limited)
    wait_until(lambda: disk.stat()["read_sectors"] * 512 > before + 32 * MIB, "the limit")
    slow_down(favoured, disk, scanner, limited)
    tables = triage(favoured, "--cgroup", limited.path)
    expect_first(favoured, tables, "memory-pressure", scanner.pid, "scan_mapping")


def test_a_leak(favoured):
    leaker = plant("leaker", cgroup=favoured())
    tables = triage(favoured, among_others(favoured, leaker), "--interval", "300ms", seconds=1.5)
    expect_first(favoured, tables, "memory-growth", leaker.pid)


def test_shared_memory_mapped_files_and_warming_up_are_no_leak(tmp_path):
    with open(tmp_path / "sparse", "wb") as file:
        file.truncate(1024 * MIB)
    others = [plant("sharer"), plant("mapper", tmp_path / "sparse"), plant("warming")]
    asp("--pid", ",".join(str(other.pid) for other in others), "--only", "use", "--interval",
        "400ms", "-o", tmp_path / "run.asp", 2)
    result = asp("report", tmp_path / "run.asp", "--format", "json")
    assert [row["rss_growth_bytes"] > 8 * MIB for row in result.rows("processes")] == [True] * 3
    assert {row["comm"] for row in result.rows("processes")
            if row["anon_growth_bytes"] > MIB} == {"warming"}
    assert "memory-growth" not in [row["kind"] for row in result.rows("findings")]


def test_the_workers_of_a_pool_make_one_finding(favoured):
    pool = favoured()
    pids = {plant("ledger", cgroup=pool).pid for _ in range(3)}
    findings = triage(favoured, "--cgroup", pool.path)["findings"]
    (first,) = [row for row in findings if row["pid"]]
    named = re.search(r"2 more processes like it: PID (\d+), (\d+)\.", first["evidence"]).groups()
    assert first is findings[0] and {first["pid"], *map(int, named)} == pids


def test_a_redis_that_syncs_every_write_has_one_finding(favoured, tmp_path):
    os.sync()  # or earlier tests' files are written meanwhile
    # A virtual disk may sync in less time than redis takes to ask. Each layer adds to the wait.
    image, disk = tmp_path / "image", tmp_path / "disk"
    disk.mkdir()
    run("mkfs.ext4", "-q", image, "64M")
    run("mount", "-o", "loop", image, disk)
    defer(run, "umount", "--lazy", disk)
    server = Process("redis-server", "--bind", "127.0.0.1", "--dir", disk, "--save", "",
                     "--appendonly", "yes", "--appendfsync", "always",
                     "--latency-monitor-threshold", 25, cgroup=favoured())
    wait_until(lambda: "Ready to accept" in server.out.text(), "redis")
    # Each sync serves all clients. With the usual 50 and a fast disk, their CPU time is the limit.
    Process("redis-benchmark", "-t", "set", "-c", 2, "-l", "-q", cgroup=favoured())
    wait_until(lambda: run("redis-cli", "dbsize").stdout.strip() == "1", "the first write")
    *findings, services, summary = asp(2, cgroup=favoured()).stdout.strip().split("\n\n")
    if findings and findings[0].startswith("request-") and \
            "aof-fsync-always" in run("redis-cli", "latency", "latest").stdout:
        raise Disturbed("the disk took over 25 ms for one write")
    assert len(findings) == 1, findings
    assert "\nredis-server :6379 " in services
    finding = findings[0]
    assert finding.startswith(f"disk-wait, redis-server ({server.pid}):")
    assert re.search(r"code: .*flushAppendOnlyFile > fdatasync\n", finding)
    assert summary.startswith("The bottleneck is the disk.")


def test_no_descriptors_left(favoured):
    hoarder = plant("hoarder",
                    preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (64, 64)))
    first = expect_first(favoured, triage(favoured, seconds=0.2), "fd-limit", hoarder.pid)
    assert "64 file descriptors" in first["evidence"]


def test_a_full_accept_queue_is_not_packet_loss(favoured):
    server = Peer("server")
    client = Peer("client", beside=server)
    server(network.listen, 8080, backlog=2)
    watcher = start_asp("--format", "json", "1m", cgroup=favoured())
    client(network.connect_many, 40, 8080, wait=False)
    wait_until(lambda: client.counter("TcpExtTCPSynRetrans") >= 30, "SYNs to be sent again")
    tables = watcher.stop().report()["tables"]
    expect_first(favoured, tables, "accept-backlog", server.pid)
    assert "packet-loss" not in kinds(tables)


def pour(sock):
    while True:
        sock.sendall(bytes(1 << 16))


def drain(sock):
    while sock.recv(1 << 20):
        time.sleep(0.005)


def stream(favoured):
    sender, receiver = Peer("sender", cgroup=favoured()), Peer("receiver", cgroup=favoured())
    network.join(sender, receiver)
    sender.run("ip", "link", "set", "wire", "gso_max_segs", 1)
    listener = receiver(network.listen, 9000, address="10.9.0.2")
    sender.begin(pour, sender(network.connect, 9000, "10.9.0.2"))
    receiver.begin(drain, receiver(network.accept, listener))
    return sender, receiver


def test_a_lossy_path(favoured):
    sender, receiver = stream(favoured)
    receiver.drop("tcp dport 9000 numgen inc mod 25 0")
    tables = triage(favoured, among_others(favoured, sender))
    first = expect_first(favoured, tables, "packet-loss", sender.pid)
    assert "10.9.0.2 port 9000" in first["evidence"]


def test_a_full_link_outranks_the_loss_that_it_causes(favoured):
    sender, _ = stream(favoured)
    sender.run("tc", "qdisc", "add", "dev", "wire", "root", "tbf", "rate", "20mbit", "burst", 3000,
               "limit", 4500)
    flood = "socket.socket(type=socket.SOCK_DGRAM).sendto(bytes(1400), ('10.9.0.2', 9))"
    inside = ["nsenter", f"--net=/proc/{sender.pid}/ns/net"]
    Process("python3", "-uc", f"import socket, time\nprint('ready')\nwhile not time.sleep(.02):\n"
            f"  for _ in range(20): {flood}", under=inside, cgroup=favoured()).expect("ready")
    tables = triage(favoured, "-p", sender.pid, under=inside)
    assert expect_first(favoured, tables, "network-saturated", None)["subject"] == "wire"


def test_stalls_on_a_made_up_pmu(favoured):
    machine = Machine(("GenuineIntel", 6, 1)).pmu("cpu", RAW)
    machine.count(HARDWARE, {CYCLES: 1, INSTRUCTIONS: 0.2})
    spinner = plant("spinner", cgroup=favoured(), cpus=[CPU])
    tables = triage(favoured, "-p", spinner.pid, "--only", "pmu,tsa", "--count-target",
                    **machine.options())
    assert kinds(tables) == ["pipeline-stalls"]
    expect_first(favoured, tables, "pipeline-stalls", spinner.pid)


def findings_when_healthy(favoured):
    tables = triage(favoured, "--interval", "400ms", seconds=1.6)
    unmeasured = {row["kind"] for row in tables["checks"] if row["status"] == "unmeasured"}
    assert unmeasured <= {"thermal-throttled", "pipeline-stalls"}
    return tables["findings"]


def test_an_idle_machine(favoured):
    assert findings_when_healthy(favoured) == []


def test_a_lightly_loaded_redis(favoured):
    server = Process("redis-server", "--bind", "127.0.0.1", "--save", "", cgroup=favoured())
    wait_until(lambda: "Ready to accept" in server.out.text(), "redis")
    client = Process("redis-cli", "-r", -1, "-i", 0.002, "incr", "hits", cgroup=favoured())
    client.expect("10")
    assert findings_when_healthy(favoured) == []
    assert int(run("redis-cli", "get", "hits").stdout) > 100


def test_a_command_is_run_again_and_gives_its_status(favoured):
    command = ["timeout", "0.6", str(WORKLOADS / "faults"), "ledger"]
    result = asp("--format", "json", "--", *command, cgroup=favoured(), status=124)
    first = result.rows("findings")[0]
    assert first["next"] == f"asp-offcpu --wakers -- {shlex.join(command)}"


def test_a_recording_has_the_same_findings(favoured, tmp_path):
    process = plant("ledger", cgroup=favoured())
    asp("-p", process.pid, "-o", tmp_path / "run.asp", "0.5", cgroup=favoured())
    (report,) = (report for report in asp("report", tmp_path / "run.asp", "--format", "json")
                 .reports() if report["command"] == "triage")
    expect_first(favoured, report["tables"], "lock-contention", process.pid, "update_ledger")
    text = asp("report", tmp_path / "run.asp").stdout
    assert text.index("lock-contention, ledger") < text.index("== run")


def test_plain_asp_watches_for_ten_seconds(favoured):
    watcher = start_asp(cgroup=favoured())
    result = watcher.stop()
    assert "for 10.0 s" in result.stderr and "\033" not in result.stderr
    assert "asp missed " in result.stdout


def test_a_brief_command_is_said_to_prove_little():
    result = asp("--only", "use", "--format", "json", "--duration", "100ms", "--", "true")
    assert "It watched for only" in result.rows("summary")[0]["trust"]


def test_a_target_that_matches_nothing_is_not_called_healthy():
    result = asp("triage", "--comm", "misspelt", "--only", "use,tsa", "--format", "json", 0.2)
    (summary,) = result.rows("summary")
    assert "No thread of the target" in summary["load"] and summary["bound_by"] is None
    checks = {row["kind"]: row["status"] for row in result.rows("checks")}
    assert checks["lock-contention"] == "unmeasured" != checks["disk-full"]


@pytest.mark.parametrize("command", ["tsa", "runqlat", "syscalls", "use"])
def test_any_command_says_that_its_target_matches_nothing(command):
    def warns(*target):
        return "no thread matches" in asp(command, *target, "--duration", "10ms").stderr

    plant("bystander")
    assert warns("--comm", "misspelt") and warns("--cgroup", Cgroup().path)
    assert not warns("--comm", "bystander")


@pytest.mark.undisturbed(stolen_ms=40)  # the workload's clock leaves that out, and asp's does not
@pytest.mark.unsanitized  # whose cost would use up the budget for stacks
def test_default_recordings_differ_in_nothing_large_but_a_planted_regression(favoured, tmp_path):
    """With others on the machine, its own figures and where and when a CPU is free do differ."""
    def record(name, percent):
        server = workload("serve", percent, under=["chrt", "--fifo", 1])
        server.expect("ready")
        asp("record", "-p", server.pid, "--interval", "130ms", "-o", tmp_path / name, "2.6",
            cgroup=favoured())
        server.stop(status=-signal.SIGINT)
        return tmp_path / name

    def compare(*files):
        return asp("report", *files, "--format", "json").reports()[0]["tables"]

    first = record("first", 100)
    tables = compare(first, record("second", 100))
    functions, metrics = map(int, re.findall(r"of (\d+)", tables["summary"][0]["text"])[:2])
    assert functions >= 3 and metrics >= 40
    assert [row["name"] for row in tables["environment"]] == ["target"]
    assert [row for row in tables["functions"] + tables["metrics"]
            if row["collector"] not in ("use", "runqlat") and "migrations" not in str(row)
            and row.get("metric") not in ("queued_ns", "runnable_ns")
            and (row["change"] is None or abs(row["change"]) > 0.5)] == []
    assert "grew most" not in str(tables["summary"])

    tables = compare(first, record("slower", 130))
    assert [row["change"] for row in tables["metrics"] if row["metric"] == "executing_ns"] == \
        [pytest.approx(0.3 * 4 / 7, abs=0.05)]
    blamed = [row["function"] for row in tables["functions"] if row["scope"] == "self"]
    assert (blamed or re.findall(r"(\w+) grew most", str(tables["summary"])))[:1] == ["look_up"]
