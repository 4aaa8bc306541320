# SPDX-License-Identifier: MIT
"""asp-use against the real kernel."""
import contextlib
import errno
import os
import re
import resource
import socket
import threading
import time
from pathlib import Path

import pytest
from disks import slow_disk
from harness import (ASP, SPARE_DISK, WORKLOADS, Cgroup, asp, defer, run, start_asp, state_of,
                     wait_until, workload)
from footprint import helper_of, status_number
from mounts import OneFileFuse, SilentFuse, mount
from pytest import approx
from use_support import Tables, finish, start_use
from waits import schedstat

MIB = 1 << 20


def hog(*args, **options):
    process = workload("use_hog", *args, **options)
    process.expect("ready")
    return process


def have(process, *commands):
    for command in commands:
        process.send(command)
        process.expect("done")


def test_plain_run_is_one_screen():
    result = asp("use")
    lines = result.stdout.strip().split("\n")
    assert len(lines) <= 24
    assert {"cpu", "memory", "CPUS", "PID"} <= {line.split()[0] for line in lines if line}
    assert "NODE" in asp("use", "-x", "--duration", "50ms").stdout


def spin(process, milliseconds):
    """Returns the seconds of CPU time that the kernel charged, which a stall adds to."""
    before = schedstat(process.pid)[0]
    have(process, f"spin {milliseconds}")
    return (schedstat(process.pid)[0] - before) / 1e9


@pytest.mark.matrix
def test_unprivileged_run_repeats():
    reports = asp("use", "--format", "json", "200ms", 3, caps=[]).reports()
    assert len(reports) == 3
    tables = Tables(reports[0])
    assert tables.one("cpu")["cpus"] == len(tables["cpus"]) == os.cpu_count()
    assert tables.one("memory")["total_bytes"] == os.sysconf("SC_PHYS_PAGES") * os.sysconf(
        "SC_PAGE_SIZE")
    for name in "cpu", "memory", "interrupts":
        assert 0 <= tables.resource(name)["utilization"] <= 1
    assert tables["interrupts"] and tables["disks"]
    assert not any(row["device"] for row in tables["interrupts"] if row["name"] == "arch_timer")
    assert set(tables.column("absent", "name")) <= {
        "frequency", "temperature", "throttling", "power", "ECC", "pressure"}
    ours = tables.one("processes", pid=os.getpid())
    assert ours["rss_bytes"] > MIB and ours["read_bytes_per_second"] is None


@pytest.mark.matrix
def test_top_processes_by_each_measure(tmp_path):
    def few_files():
        resource.setrlimit(resource.RLIMIT_NOFILE, (100, 100))

    spinner, writer, opener = hog(), hog(cwd=tmp_path), hog(preexec_fn=few_files)
    grower = hog()
    have(grower, "grow 4")
    use = start_use()
    newcomer = hog()
    spun = spin(spinner, 400)
    have(grower, "grow 24")
    have(writer, "write 2")
    have(opener, "open 90")
    have(newcomer, "grow 8")
    tables = finish(use)

    def row(process):
        return tables.one("processes", pid=process.pid)

    # The processes' window is the report's, shifted by the time it takes to sample.
    seconds = spun / row(spinner)["cpu"]
    assert seconds == approx(tables.seconds, rel=0.5)
    io = dict(line.split(": ") for line in Path(f"/proc/{writer.pid}/io").read_text().splitlines())
    written = int(io["write_bytes"])  # the filesystem adds its metadata
    assert written >= 2 * MIB
    assert row(writer)["write_bytes_per_second"] * seconds == approx(written, rel=0.2)
    assert row(grower)["rss_growth_bytes"] == approx(24 * MIB, abs=MIB)
    assert row(grower)["rss_bytes"] == approx(29 * MIB, abs=3 * MIB)
    assert row(newcomer)["rss_growth_bytes"] == row(newcomer)["rss_bytes"] > 7 * MIB
    assert (row(opener)["fds"], row(opener)["fd_limit"]) == (93, 100)
    assert tables.resource("limit", f"fds of {opener.pid} use_hog")["utilization"] == approx(0.93)


def test_a_process_is_found_in_mid_run_and_dropped_when_it_ends():
    use = start_use("--interval", "50ms", "--comm", "latecomer")
    late = hog("latecomer")
    wait_until(lambda: '"latecomer"' in use.out.text(), "the process to be listed")
    late.wait()
    wait_until(lambda: '"processes":[]' in use.out.text().split("\n")[-2], "it to be dropped")
    assert {row["pid"] for row in use.stop().rows("processes")} == {late.pid}


@pytest.mark.undisturbed  # a slow pass over them shifts their window from the report's
def test_a_sleeper_among_thousands_is_noticed_when_it_wakes():
    def seconds_seen(result):
        return [(row["cpu"], row["cpu"] * tables.seconds)
                for tables in map(Tables, result.reports())
                for row in tables["processes"] if row["pid"] == sleeper.pid]

    workload("sleepers", 2000, 0).expect("ready")
    sleeper = hog()
    repeating, single = start_use("--interval", "200ms"), start_use("--top", 3)
    have(sleeper, "spin 1500")
    shares, seconds = zip(*seconds_seen(repeating.stop()))
    assert len(shares) > 1 and max(shares) < 2.5 and 0.2 < sum(seconds) < 1.8
    result = single.stop()
    assert seconds_seen(result)[0][1] == approx(1.5, rel=0.2)
    assert 3 <= len(result.rows("processes")) <= 3 * 5


def test_targets_narrow_the_processes():
    def listed(*target):
        result = asp("use", "--format", "json", "--duration", "50ms", *target)
        return {row["pid"] for row in result.rows("processes")}

    group = Cgroup()
    inside, named = hog(cgroup=group.child()), hog("a-name-of-more-than-15-bytes")
    hog(cgroup=Cgroup(name=group.path.name + "-sibling"))
    done = threading.Event()
    defer(done.set)
    thread = threading.Thread(target=done.wait)
    thread.start()
    Path(f"/proc/self/task/{thread.native_id}/comm").write_text("a-thread")

    assert listed("-p", f"{named.pid},{inside.pid}") == {inside.pid, named.pid}
    assert listed("--tid", thread.native_id) == listed("--comm", "a-thread") == {os.getpid()}
    assert listed("--comm", "a-name-of-more-than-15-bytes") == {named.pid}
    assert listed("--cgroup", group.path) == listed("--cgroup", f"{group.path}/") == {inside.pid}
    assert "no cgroup /nowhere" in asp("use", "--cgroup", "/nowhere", status=1).stderr


def test_a_process_whose_main_thread_has_exited_still_has_its_memory():
    process = hog()
    have(process, "grow 64")
    process.send("handover 0")
    wait_until(lambda: state_of(process.pid) == "Z", "main to exit")
    row = finish(start_use("-p", process.pid)).one("processes")
    assert row["rss_bytes"] == approx(64 * MIB, abs=8 * MIB)


def test_a_command_that_ends_keeps_its_last_size(tmp_path):
    fifo = tmp_path / "input"
    os.mkfifo(fifo)
    use = start_use("--interval", "50ms", "--", "sh", "-c", 'exec "$0" < "$1" > /dev/null',
                    WORKLOADS / "use_hog", fifo)
    with fifo.open("w", buffering=1) as commands:
        commands.write("grow 64\n")
        wait_until(lambda: re.search(r'"rss_bytes":6[7-9]\d{6}', use.out.text()), "it to grow")
    assert use.wait().rows("processes")[-1]["rss_bytes"] >= 64 * MIB


def test_a_command_and_its_children(tmp_path):
    hog("bystander")
    fifo = tmp_path / "input"
    os.mkfifo(fifo)
    use = start_use("--interval", "50ms", "--", "sh", "-c", '"$0" child < "$1"; exit 3',
                    WORKLOADS / "use_hog", fifo)
    with fifo.open("w"):
        wait_until(lambda: '"comm":"child"' in use.out.text(), "the child to be listed")
    assert {row["comm"] for row in use.wait(status=3).rows("processes")} <= {
        "sh", "use_hog", "child"}


@pytest.mark.matrix
def test_cpu_quota_of_an_ancestor():
    limited = Cgroup()
    limited.set_quota(20)
    inner = limited.child()
    spinner = hog(cgroup=inner)
    before = limited.stat()["nr_throttled"]
    use = start_use("--cgroup", inner.path)
    started = limited.stat()["nr_throttled"]
    spun = spin(spinner, 300)
    ending = limited.stat()["nr_throttled"]
    tables = finish(use)
    cpu, after = tables.one("cgroup_cpu"), limited.stat()["nr_throttled"]
    assert (cpu["cgroup"], cpu["quota_cpus"]) == (limited.name, 0.2)
    assert 0 < ending - started <= cpu["throttled_periods"] <= after - before
    assert cpu["throttled_ns"] > 0
    if limited.version == 2 or (limited.path / "cpuacct.usage").exists():
        assert cpu["used_cpus"] * tables.seconds == approx(spun, rel=0.3)
        assert tables.resource("cgroup", "cpu")["utilization"] == approx(cpu["used_cpus"] / 0.2,
                                                                         rel=0.2)


@pytest.mark.guest
def test_memory_limit_and_oom_kill():
    group = Cgroup("memory")
    group.write("memory.max" if group.version == 2 else "memory.limit_in_bytes", 48 * MIB)
    survivor, victim = hog(cgroup=group), hog(cgroup=group)
    have(survivor, "grow 12")
    use = start_use("--cgroup", group.path)
    victim.send("grow 100")
    victim.wait(status=-9)
    tables = finish(use)
    memory = tables.one("cgroup_memory")
    assert (memory["limit_bytes"], memory["oom_kills"]) == (48 * MIB, 1)
    assert memory["working_set_bytes"] == approx(13 * MIB, abs=2 * MIB) and memory["limit_hits"]
    assert tables.resource("cgroup", "memory")["errors"] == tables.resource("memory")["errors"] == 1


@pytest.mark.guest("6.1")
def test_pids_limit():
    group = Cgroup("pids")
    group.write("pids.max", 4)
    hog(cgroup=group)
    use = start_use("--cgroup", group.path)
    workload("sleepers", 9, 0, cgroup=group).wait(status=1)
    assert finish(use).one("errors", resource="cgroup") == {
        "resource": "cgroup", "name": "pids", "kind": "forks_refused", "errors": 1}


@pytest.mark.guest("numa")
def test_remote_allocations():
    group = Cgroup("cpuset")
    group.write("cpuset.mems", 1)
    remote, local = hog(cgroup=group, cpus=[0]), hog(cpus=[0])
    # The kernel counts a huge page as one.
    Path("/sys/kernel/mm/transparent_hugepage/enabled").write_text("never")
    use = start_use()
    have(remote, "grow 200")
    have(local, "grow 100")
    tables = finish(use)
    near, far = tables.one("nodes", node=0), tables.one("nodes", node=1)
    pages = MIB // os.sysconf("SC_PAGE_SIZE")
    assert far["remote_pages"] == approx(200 * pages, rel=0.05) and far["remote_share"] > 0.9
    assert near["local_pages"] == approx(100 * pages, rel=0.1) and near["remote_share"] < 0.1
    assert tables.column("cpus", "node") == [0, 1]
    assert tables.resource("numa", "node1")["peak_utilization"] > 0.19


def test_space_and_inodes(tmp_path):
    mount(tmp_path / "space", "-t", "tmpfs", "-o", "size=1g", "covered")
    mount(tmp_path / "space", "-t", "tmpfs", "-o", "size=4m", "none")
    mount(tmp_path / "again", "--bind", tmp_path / "space")
    mount(tmp_path / "inodes", "-t", "tmpfs", "-o", "size=4m,nr_inodes=10", "none")
    (tmp_path / "space/file").write_bytes(bytes(3 * MIB))
    for name in range(8):
        (tmp_path / f"inodes/{name}").touch()
    tables = finish(start_use())
    space = tables.one("filesystems", mount=f"{tmp_path}/space")
    assert space["source"] == "none"
    assert (space["total_bytes"], space["available_bytes"]) == (4 * MIB, MIB)
    assert tables.resource("filesystem", f"{tmp_path}/space")["utilization"] == approx(0.75)
    assert tables.resource("filesystem", f"{tmp_path}/inodes")["utilization"] == approx(0.9)
    assert f"{tmp_path}/again" not in tables.column("filesystems", "mount")


def test_a_full_filesystem_is_not_hidden_by_its_read_only_mount(tmp_path):
    mount(tmp_path / "view", "-t", "tmpfs", "-o", "size=4m", "none")
    mount(tmp_path / "data", "--bind", tmp_path / "view")
    run("mount", "-o", "remount,bind,ro", tmp_path / "view")
    (tmp_path / "data/file").write_bytes(bytes(4 * MIB))
    tables = finish(start_use())
    assert tables.resource("filesystem", f"{tmp_path}/data")["utilization"] == 1
    assert f"{tmp_path}/view" not in tables.column("filesystems", "mount")


def test_a_mount_below_a_covered_folder_gets_no_figures_of_another(tmp_path):
    (tmp_path / "top").mkdir()
    mount(tmp_path / "top/buried", "-t", "tmpfs", "buried")
    mount(tmp_path / "top/buried/deeper", "-t", "tmpfs", "buried")
    mount(tmp_path / "top", "-t", "tmpfs", "top")
    (tmp_path / "top/buried/deeper").mkdir(parents=True)
    mount(tmp_path / "top/inner", "-t", "tmpfs", "inner")
    sources = set(finish(start_use()).column("filesystems", "source"))
    assert {"top", "inner"} <= sources and "buried" not in sources


@pytest.mark.guest("6.12")
def test_a_disk_of_known_latency():
    device = slow_disk(20)
    use, before = start_use(), device.stat()
    run("dd", f"if={device.path}", "of=/dev/null", "iflag=direct", "bs=8k", "count=30")
    disk, stat = finish(use).one("disks", disk=device.name), device.stat() - before
    assert 19e6 < disk["read_wait_ns"] == approx(stat["read_ms"] * 1e6 / stat["reads"], rel=0.01)
    assert disk["write_wait_ns"] is None
    assert disk["read_bytes_per_second"] / disk["reads_per_second"] == approx(8192)
    assert disk["queue"] == approx(disk["reads_per_second"] * disk["wait_ns"] / 1e9, rel=0.1)


@pytest.mark.guest("6.1-amd64")
def test_ext4_errors(tmp_path):
    run("mkfs.ext4", "-qF", SPARE_DISK, "8M")
    mount(tmp_path / "ext4", "-o", "errors=remount-ro", SPARE_DISK)
    folder = Path("/sys/fs/ext4") / Path(SPARE_DISK).name
    use = start_use()
    (folder / "trigger_fs_error").write_text("planted")
    wait_until(lambda: int((folder / "errors_count").read_text()), "ext4 to count it")
    assert finish(use).one("errors", kind="ext4_errors")["errors"] == 1


@pytest.mark.matrix
def test_a_hung_mount_does_not_hang_asp(tmp_path):
    server = SilentFuse(tmp_path / "hung")
    mount(tmp_path / "after", "-t", "tmpfs", "none")
    threading.Thread(target=server.take, daemon=True).start()
    # Through a pipe, which a stuck thread or child would hold open.
    result = run("sh", "-c", '"$0" use --format json --duration 1.2 | cat', ASP)
    tables = Tables(result.report())
    hung = tables.one("filesystems", mount=f"{tmp_path}/hung")
    assert (hung["state"], hung["total_bytes"]) == ("hung", None) and hung["response_ns"] > 1e9
    assert tables.one("filesystems", mount=f"{tmp_path}/after")["state"] == "ok"
    assert tables.one("errors", name=f"{tmp_path}/hung")["errors"] == 1


def test_a_hung_mount_is_asked_again_once_it_returns(tmp_path):
    server = SilentFuse(tmp_path / "hung")
    use = start_use("--interval", "100ms")
    wait_until(lambda: '"state":"hung"' in use.out.text(), "a report")
    server.device.close()
    wait_until(lambda: '"state":"failing"' in use.out.text(), "the mount to be asked again")
    last = Tables(use.stop().reports()[-1])
    assert last.one("errors", name=f"{tmp_path}/hung")["kind"] == "failing"


def test_a_hung_mount_strands_one_thread_until_it_returns(tmp_path):
    server = SilentFuse(tmp_path / "hung")
    use = start_use("--interval", "50ms")
    wait_until(lambda: use.out.text().count('"state":"hung"') >= 10, "reports")
    helper = helper_of(use)
    assert status_number(helper, "Threads") <= 3, "its first, the stranded one, and one at work"
    server.device.close()
    wait_until(lambda: '"state":"failing"' in use.out.text(), "the mount to be asked again")
    wait_until(lambda: status_number(helper, "Threads") == 2, "the stranded thread to end")
    use.stop()


@pytest.mark.unsanitized
@pytest.mark.parametrize("tasks", [2, 3])
def test_without_room_for_the_helper_only_filesystems_go_unmeasured(tasks):
    group = Cgroup("pids")
    group.write("pids.max", tasks)
    tables = Tables(asp("use", "--format", "json", "--duration", "50ms", cgroup=group).report())
    assert tables.one("absent", name="filesystems")["reason"] == os.strerror(errno.EAGAIN)
    assert set(tables.column("filesystems", "state")) == {"unknown"}
    assert tables.one("memory")["total_bytes"] > 0


@pytest.mark.unsanitized
def test_filesystems_are_measured_on_a_kernel_without_close_range():
    strace = ["strace", "-f", "-e", "trace=close_range", "-e", "inject=close_range:error=ENOSYS"]
    result = asp("use", "--format", "json", "--duration", "50ms", under=strace)
    assert "INJECTED" in result.stderr
    assert any(Tables(result.report()).column("filesystems", "total_bytes"))


@pytest.mark.parametrize("error", [errno.ETIME, errno.EAGAIN, errno.ENOMEM])
def test_a_file_servers_error_is_not_taken_for_asps_own(tmp_path, error):
    OneFileFuse(tmp_path / "odd").statfs_error = error
    tables = finish(start_use())
    assert tables.one("filesystems", mount=f"{tmp_path}/odd")["state"] == "unknown"
    assert "filesystems" not in tables.column("absent", "name")


@pytest.mark.matrix
def test_listen_drops_and_queue_drops():
    def drops():
        names, values = Path("/proc/net/netstat").read_text().split("\n")[:2]
        return int(values.split()[names.split().index("ListenDrops")])

    listener = socket.create_server(("127.0.0.1", 0), backlog=0)
    run("tc", "qdisc", "add", "dev", "lo", "root", "tbf", "rate", "8kbit", "burst", 2000,
        "limit", 2000)
    defer(run, "tc", "qdisc", "delete", "dev", "lo", "root")
    use, before = start_use(), drops()
    with listener, contextlib.ExitStack() as clients:
        def overflowed():
            client = clients.enter_context(socket.socket())
            client.setblocking(False)
            assert client.connect_ex(listener.getsockname()) in (0, errno.EINPROGRESS)
            time.sleep(0.1)
            return drops() > before

        wait_until(overflowed, "the accept queue to overflow")
    with socket.socket(type=socket.SOCK_DGRAM) as sender:
        sender.bind(("127.0.0.1", 0))
        for _ in range(25):
            sender.sendto(bytes(5000), sender.getsockname())
    tables = finish(use)
    assert tables.one("tcp")["listen_drops"] == drops() - before == tables.resource("tcp")["errors"]
    loopback = tables.one("interfaces", interface="lo")
    assert loopback["queue_drops"] == 25 and loopback["utilization"] is None


def test_hostile_names_stay_text(tmp_path):
    name = b") R 9 \n\x1b[2J\xff(\""
    point = tmp_path / "a b\n\x1b[2J\\040 - \udcff"
    mount(point, "-t", "tmpfs", "-o", "size=1m", "x - y")
    process = hog(os.fsdecode(name))
    have(process, "grow 8")
    tables = finish(start_use("-p", process.pid))
    row = tables.one("processes")
    assert row["comm"].startswith(") R 9 \n\x1b[2J") and row["comm"].endswith('("')
    assert row["rss_bytes"] == approx(9 * MIB, abs=2 * MIB) and row["threads"] == 1
    filesystem = tables.one("filesystems", source="x - y")
    assert filesystem["mount"].startswith(str(point)[:-1]) and filesystem["total_bytes"] == MIB
    text = start_asp("use", "-x", "--duration", "10m", "-p", process.pid).stop().stdout
    assert text.count("[2J") == 4 and text.replace("\n", "").isprintable()
