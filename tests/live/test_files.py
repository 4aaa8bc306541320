# SPDX-License-Identifier: MIT
"""asp-files against workloads whose I/O is known, and against real programs' own counts."""
import collections
import contextlib
import fcntl
import json
import mmap
import os
import re
import select
import sys
import termios
from pathlib import Path

import pytest
from disks import loop_disk
from harness import (IN_GUEST, NOBODY, WORKLOADS, Process, asp, defer, run, start_asp, state_of,
                     temporary_directory, wait_until, workload)
from mounts import OneFileFuse, SilentFuse, SlowFuse, mount
from peers import bench_beside_peers
from withheld import assert_unless_withheld, with_none_withheld

JSON = ("--format", "json")
PAGE, PAGES = mmap.PAGESIZE, 16


def on_disk(folder):
    disk = loop_disk()
    run("mkfs.ext4", "-q", disk.path)
    mount(folder, disk.path)
    return disk


def write_cold(path, size=PAGES * PAGE):
    with open(path, "wb", buffering=0) as file:
        file.write(b"x" * size)
        os.fsync(file.fileno())
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def watch(load, *options, **more):
    load.expect("ready")
    tracer = start_asp("files", "-p", load.pid, *options, **more)
    load.send()
    load.expect("done")
    return tracer.stop()


def script(code, *args, **options):
    return Process(sys.executable, "-Suc", f"import os, sys\nprint('ready'); input()\n{code}\n"
                   "print('done'); input()", *args, **options)


def sums(result, *fields, under="/", table="files"):
    """{(path below that folder, op): the fields' totals}"""
    found = collections.defaultdict(lambda: (0,) * len(fields))
    for row in result.rows(table):
        if row["file"].startswith(prefix := f"{under}/".replace("//", "/")):
            key = row["file"].removeprefix(prefix), row["op"]
            found[key] = tuple(total + (row[field] or 0)
                               for total, field in zip(found[key], fields))
    return dict(found)


def moved(result, under):
    return {key: size for key, (size,) in sums(result, "bytes", under=under).items() if size}


def row_of(result, path, op):
    (row,) = (row for row in result.rows("files") if (row["file"], row["op"]) == (str(path), op))
    return row


@pytest.mark.matrix
def test_every_kind_of_file_io_has_its_known_answer(tmp_path):
    disk = on_disk(tmp_path)
    if IN_GUEST:
        run("modprobe", "overlay")
    for layer in "lower", "upper", "work":
        (tmp_path / layer).mkdir()
    for name in "lower/pages", "scan", "lower/library":
        write_cold(tmp_path / name, (64 if name == "scan" else 1) * PAGES * PAGE)
    mount(tmp_path / "merged", "-t", "overlay", "-o",
          f"lowerdir={tmp_path}/lower,upperdir={tmp_path}/upper,workdir={tmp_path}/work", "none")
    slow = SlowFuse(tmp_path / "slow", b"x" * PAGES * PAGE)
    steps = ("append_log log read_pages merged/pages scan_file scan copy_log copy sync_mapping map "
             "touch_pages merged/library touch_pages slow/program use_uring merged/ring "
             "use_aio aio look_for ./no//file")
    load = workload("file_io", *steps.split(), cwd=tmp_path)
    result = watch(load, *JSON)

    counted = {key: value for key, value in sums(result, "count", "bytes", under=tmp_path).items()
               if key[1] in ("read", "write", "sync")}
    assert counted == {
        ("log", "write"): (600, 60_000), ("log", "sync"): (3, 0), ("log", "read"): (2, 100),
        ("merged/pages", "read"): (32, 32_000), ("copy", "write"): (2, 100),
        ("scan", "read"): (64 * PAGES * PAGE // 65536 + 1, 64 * PAGES * PAGE),
        ("map", "sync"): (1, 0), ("aio", "write"): (1, 700), ("aio", "read"): (1, 500),
        ("merged/ring", "write"): (1, 3000), ("merged/ring", "sync"): (1, 0),
        ("merged/ring", "read"): (1, 3000)}
    misses = sums(result, "misses", "missed_bytes", under=tmp_path)
    for key in ("merged/pages", "read"), ("merged/library", "fault"), ("slow/program", "fault"):
        assert misses[key] == (PAGES, PAGES * PAGE), key
    assert misses["scan", "read"][1] == 64 * PAGES * PAGE and misses["log", "read"] == (0, 0)
    assert sums(result, "count", under=tmp_path, table="failures") == {
        ("no/file", "open"): (20,), ("no/file", "stat"): (20,)}

    for op, waits in ("fault", PAGES), ("open", 1):
        row = row_of(result, tmp_path / "slow/program", op)
        assert_unless_withheld(row["count"] >= waits, result, row)
        assert row["filesystem"] == "fuse" and row["disk"] is None
        assert_unless_withheld(waits * slow.delay * 1e9 / 2 < row["blocked_ns"], result, row)
        assert row["blocked_ns"] <= row["time_ns"]
    for path, op in ("log", "write"), ("merged/ring", "write"), ("merged/library", "fault"):
        assert row_of(result, tmp_path / path, op)["disk"] == disk.name
    assert row_of(result, tmp_path / "log", "write")["latency_ns"]["count"] == 600
    ring, aio = (row_of(result, tmp_path / name, "read") for name in ("merged/ring", "aio"))
    assert (ring["via"], ring["blocked_ns"], ring["latency_ns"]["count"]) == ("io_uring", None, 1)
    assert (aio["via"], aio["time_ns"]) == ("aio", None)


def test_bytes_equal_those_of_fio(tmp_path):
    on_disk(tmp_path)
    jobs = {"psync": "", "vsync": "", "libaio": "--iodepth=8 --direct=1",
            "io_uring": "--iodepth=8 --direct=1 --registerfiles --fixedbufs"}
    for engine in jobs:
        write_cold(tmp_path / engine, 4 << 20)
    options = " ".join(f"--name={engine} --ioengine={engine} --filename={engine} {more}"
                       for engine, more in jobs.items())
    result = asp("files", *JSON, "--interval", "20ms", "--", "fio", "--output-format=json",
                 f"--output={(report := temporary_directory() / 'fio')}", "--rw=randrw",
                 "--bsrange=4k-16k", *options.split(), cwd=tmp_path)
    assert moved(result, tmp_path) == {
        (job["jobname"], op): job[op]["io_bytes"]
        for job in json.loads(report.read_text())["jobs"] for op in ("read", "write")}


def test_bytes_equal_those_of_sqlite(tmp_path):
    """It counts the pages that it reads and writes. All else that it reads is of the header."""
    def run_sql(sql, *options):
        result = asp("files", *JSON, "-o", tmp_path / "out", "--force", "--", "sqlite3", *options,
                     tmp_path / "db", ".stats on", "pragma cache_size = 10", sql)
        misses, writes = (sum(map(int, re.findall(rf"Page cache {name}: +(\d+)", result.stdout)))
                          for name in ("misses", "writes"))
        traced = sums(result._replace(stdout=(tmp_path / "out").read_text()), "bytes",
                      under=tmp_path)
        return misses * 4096, writes * 4096, traced

    _, written, traced = run_sql("create table t as select randomblob(900) b "
                                 "from generate_series(1, 2000)")
    assert traced["db", "write"] == (written,) and written > 1_000_000
    # Or else its shell takes a look of its own at the file.
    read, _, traced = run_sql("select count(distinct substr(b, 1, 1)) from t", "-readonly")
    assert read > 1_000_000 and 0 <= traced["db", "read"][0] - read < 200


def test_bytes_equal_those_of_postgres():
    programs, folder = max(Path("/usr/lib/postgresql").glob("*/bin")), temporary_directory()
    os.chown(folder, NOBODY, NOBODY)
    as_nobody = {"caps": [], "cwd": folder, "env": {"LC_ALL": "C"}}
    run(programs / "initdb", "--no-sync", "data", **as_nobody)
    server = Process(programs / "postgres", "--single", "-D", "data", "-B", 16, "postgres",
                     **as_nobody)
    defer(server.wait, status=None)

    def ask(sql):
        server.send(sql)
        server.send("select 'end' as the")
        lines = []
        while 'the = "end"' not in (line := server.expect()):
            lines.append(line)
        return "\n".join(lines)

    ask("create table t as select n, repeat('x', 500) from generate_series(1, 5000) n")
    path = re.search(r'"(base/.*?)"', ask("select pg_relation_filepath('t')"))[1]
    ask("explain analyze select count(*) from t")
    tracer = start_asp("files", "-p", server.pid, *JSON)
    plan = ask("explain (analyze, buffers) select count(*) from t")
    blocks = int(re.search(r"Seq Scan.*?Buffers: shared[^\n]* read=(\d+)", plan, re.S)[1])
    assert blocks > 300
    assert moved(tracer.stop(), folder / "data")[path, "read"] == blocks * 8192


PATHS = """
def write(path, size, then=lambda: None):
    fd = os.open(path, os.O_WRONLY | os.O_CREAT)
    os.write(fd, bytes(size))
    then()
    os.write(fd, bytes(10 * size))
    os.close(fd)

os.chroot("root")
write("/bound/file", 1)
write("/gone", 2, lambda: os.unlink("/gone"))
write("/log", 3, lambda: os.rename("/log", "/log.1"))
for size, folder in enumerate(("/one", "/two"), 4):
    os.mkdir(folder)
    write(folder + "/file", size, lambda: os.unlink(folder + "/file"))
    os.rmdir(folder)
write(b"/\\x1b[2J\\n\\xff", 6)
os.chdir("/")
for _ in range(30):
    os.mkdir("d" * 100)
    os.chdir("d" * 100)
write("deep", 7)
for _ in range(30):
    os.mkdir("e" * 100)
    os.chdir("e" * 100)
write("deeper", 8)
"""


def test_a_full_socket_is_no_failure_of_the_file_that_is_sent(tmp_path):
    (tmp_path / "page").write_bytes(bytes(PAGE))
    result = watch(script("""if True:
        import contextlib, socket
        file, (near, far) = open(sys.argv[1]), socket.socketpair()
        near.setblocking(False)
        with contextlib.suppress(BlockingIOError):
            while True:
                os.sendfile(near.fileno(), file.fileno(), 0, 100)""", tmp_path / "page"), *JSON)
    assert sums(result, "bytes", under=tmp_path)["page", "read"][0] >= 100
    assert not sums(result, "count", under=tmp_path, table="failures")


def test_paths_are_whole_and_as_the_process_sees_them(tmp_path):
    for folder in "root", "elsewhere":
        (tmp_path / folder).mkdir()
    mount(tmp_path / "root/bound", "--bind", tmp_path / "elsewhere")
    result = watch(script(PATHS, cwd=tmp_path), *JSON)
    written = {row["file"]: row["bytes"] for row in result.rows("files")
               if row["op"] == "write" and not row["file"].startswith("/memfd:")}
    (too_long,) = (path for path in written if path.endswith("/deeper"))
    assert too_long.startswith(".../ddd") and len(too_long) > 4096
    assert written == {
        "/bound/file": 11, "/gone": 2, "/gone (deleted)": 20, "/log": 3, "/log.1": 30,
        "/one/file": 4, "/one/file (deleted)": 40, "/two/file": 5, "/two/file (deleted)": 50,
        "/\x1b[2J\n?": 66, f"{('/' + 'd' * 100) * 30}/deep": 77, too_long: 88}


def test_waits_for_locks_and_what_never_ends(tmp_path):
    server = SilentFuse(tmp_path / "hung")
    locked = (tmp_path / "locked").open("w")
    fcntl.flock(locked, fcntl.LOCK_EX)
    kept = (tmp_path / "kept").open("w")
    fcntl.lockf(kept, fcntl.LOCK_EX)
    load = script("""
import fcntl, threading
for work in (lambda: fcntl.lockf(open("kept", "w"), fcntl.LOCK_EX), lambda: os.stat("hung/a/b")):
    threading.Thread(target=work, daemon=True).start()
try:
    fcntl.flock(file := open("locked"), fcntl.LOCK_EX | fcntl.LOCK_NB)
except BlockingIOError:
    print("refused")
fcntl.flock(file, fcntl.LOCK_EX)
fcntl.flock(file, fcntl.LOCK_UN)""", cwd=tmp_path)
    load.expect("ready")
    before = start_asp("files", "-p", load.pid, *JSON)
    load.send()
    load.expect("refused")
    wait_until(lambda: all(re.search(rf"-> .*:{os.fstat(file.fileno()).st_ino} ",
                                     Path("/proc/locks").read_text()) for file in (locked, kept)))
    select.select([server.device], [], [])
    wait_until(lambda: all(state_of(tid) in "SD" for tid in os.listdir(f"/proc/{load.pid}/task")))
    after = start_asp("files", "-p", load.pid, *JSON)
    locked.close()
    load.expect("done")

    before, after = before.stop(), after.stop()
    for result in before, after:
        row = row_of(with_none_withheld(result), tmp_path / "locked", "lock")
        assert row["count"] == 1 and 0 < row["blocked_ns"] <= result.report()["duration_ns"]
        assert sums(result, "count", under=tmp_path, table="unfinished") == {
            ("kept", "lock"): (1,), ("hung/a/b", "stat"): (1,)}
    assert [row["errno"] for row in before.rows("failures") if row["op"] == "lock"] == ["EAGAIN"]


def test_a_fault_that_never_ends(tmp_path):
    server = OneFileFuse(tmp_path / "hung", bytes(PAGES * PAGE))
    server.ignores = lambda opcode, tid: opcode == server.READ
    load = workload("file_io", "touch_pages", tmp_path / "hung/program")
    load.send()
    wait_until(lambda: server.ignored.is_set() and state_of(load.pid) in "SD", "the fault")
    result = asp("files", "-p", load.pid, *JSON, "--duration", "10ms")
    server.close()
    assert sums(result, "count", under=tmp_path, table="unfinished") == {
        ("hung/program", "fault"): (1,)}


def weights_by_step(result):
    found = collections.Counter()
    for frames, weight in result.folded().items():
        if "main" in frames and frames[0].startswith(f"file={Path.cwd()}/"):
            found[frames[frames.index("main") + 1]] += weight
    return found


def test_stacks_by_bytes_and_by_time(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    slow = SlowFuse(tmp_path / "slow", bytes(PAGES * PAGE))
    steps = "append_log log touch_pages slow/program use_uring ring".split()
    options = "--stacks", "--exact", "--by", "file", "-f"
    assert weights_by_step(watch(workload("file_io", *steps), *options, "--bytes")) == {
        "append_log": 60_000, "touch_pages": PAGES * PAGE, "use_uring": 6000}
    microseconds = weights_by_step(watch(workload("file_io", *steps), *options))
    assert microseconds["touch_pages"] > PAGES * slow.delay * 1e6 / 2
    assert microseconds["append_log"] and microseconds["use_uring"]


def test_sampled_stacks_add_up_to_the_bytes():
    result = asp("files", *JSON, "--stacks", "--bytes", "--budget", 50, "--", "dd", "if=/dev/zero",
                 "bs=10", "count=100000", f"of={temporary_directory()}/out")
    total = sum(row["bytes"] or 0 for row in result.rows("files"))
    # At first one is taken for 1,000 bytes, and within that budget hundreds in all.
    assert total >= 1_000_000 and "estimates" in result.stderr
    assert total / 3 < sum(row["bytes"] for row in result.rows("stacks")) < 3 * total


def test_asp_leaves_out_its_own_reading_of_programs(tmp_path):
    load = workload("file_io", "append_log", tmp_path / "log")
    load.expect("ready")
    tracer = start_asp("files", "--stacks", "--exact", *JSON)
    load.send()
    load.expect("done")
    result = tracer.stop()
    assert any("append_log" in str(row["frames"]) for row in result.rows("stacks"))
    assert not [row for table in ("files", "failures") for row in result.rows(table)
                if row["pid"] == tracer.pid or row["comm"].startswith("asp-helper")]


def test_slow_reads_among_quick_ones_are_all_timed(tmp_path):
    disk = on_disk(tmp_path)
    write_cold(tmp_path / "file")
    load = script(f"""
fd = os.open("file", os.O_RDONLY)
os.posix_fadvise(fd, 0, 0, os.POSIX_FADV_RANDOM)
for turn in range({PAGES} * 1000):
    os.pread(fd, 1, turn // 1000 * {PAGE})""", cwd=tmp_path)
    row = row_of(watch(load, *JSON), tmp_path / "file", "read")
    latency = row["latency_ns"]
    assert (latency["count"], row["misses"], row["disk"]) == (PAGES * 1000, PAGES, disk.name)
    assert sum(count for _, high, count in latency["buckets"] if high > 4500) >= PAGES


def test_quick_reads_keep_their_file_across_cpus_and_intervals(tmp_path):
    """Each CPU meets the files in another order, so their rows have other places there."""
    sizes = {str(size): size for size in range(1, 13)}
    for name in sizes:
        (tmp_path / name).write_bytes(bytes(100))
    load = script("""
cpus = sorted(os.sched_getaffinity(0))
files = [(os.open(name, os.O_RDONLY), int(name)) for name in sys.argv[1:]]
for turn in range(200):
    os.sched_setaffinity(0, [cpus[turn % len(cpus)]])
    files.reverse()
    for fd, size in files:
        for _ in range(100):
            os.pread(fd, size, 0)""", *sizes, cwd=tmp_path)
    result = watch(load, *JSON, "--interval", "50ms")
    assert moved(result, tmp_path) == {
        (name, "read"): 200 * 100 * size for name, size in sizes.items()}


def test_counts_are_the_same_with_no_room_for_rows(tmp_path):
    result = watch(workload("file_io", "append_log", tmp_path / "log"), *JSON, disable="file_rows")
    assert sums(result, "count", "bytes", under=tmp_path)["log", "write"] == (600, 60_000)


def test_a_walk_over_many_files_keeps_the_totals_and_the_heaviest(tmp_path):
    mount(tmp_path, "-t", "tmpfs", "none")
    load = script("""
for name in ["heavy", *range(42_000)]:
    fd = os.open(str(name), os.O_WRONLY | os.O_CREAT)
    os.write(fd, bytes(999 if name == "heavy" else 1))
    os.close(fd)
    os.unlink(str(name))
    if name != "heavy" and name % 6000 == 5999:
        print("paused"); input()""", cwd=tmp_path)
    load.expect("ready")
    tracer = start_asp("files", "-p", load.pid, *JSON, "--bytes")
    for _ in range(7):
        load.send()
        load.expect("paused")
        wait_until(lambda: state_of(tracer.pid) == "S", "asp to make room in its ring")
    result = tracer.stop()
    written = {row["file"]: row["bytes"] for row in result.rows("files")
               if row["op"] == "write" and not row["file"].startswith("/memfd:")}
    assert written[f"{tmp_path}/heavy"] == 999 and len(written) < 30_000
    assert sum(written.values()) == 42_999


def test_a_path_that_does_not_fit_the_terminal_gets_a_line_of_its_own(tmp_path):
    path = tmp_path / ("long\x1b" + "x" * 60)
    terminal, screen = os.openpty()
    defer(os.close, terminal)
    termios.tcsetwinsize(screen, (24, 80))
    asp("files", "--", WORKLOADS / "file_io", "append_log", path, stdout=screen)
    os.close(screen)
    shown = b""
    with contextlib.suppress(OSError):  # how a terminal ends
        while more := os.read(terminal, 1 << 16):
            shown += more
    lines = shown.decode().splitlines()
    below = lines[lines.index(f"{path}:".replace("\x1b", "?")) + 1]
    assert re.search(r"file_io +(write +600|sync +3) ", below) and len(below) <= 80


def test_the_page_has_the_files_their_errors_and_their_graph(browser, tmp_path):
    load = workload("file_io", "append_log", "log", "look_for", "nothing", cwd=tmp_path)
    watch(load, "--stacks", "--exact", "--bytes", "-o", tmp_path / "io.html")
    browser.open(tmp_path / "io.html")
    assert f"{tmp_path}/log" in browser.each("#files td")
    assert {f"{tmp_path}/nothing", "ENOENT"} <= set(browser.each("#file-errors td"))
    assert "append_log" in browser.each("#file-io .frame")


@pytest.mark.guest("peers")
@pytest.mark.timeout(300)
def test_a_cached_read_is_measured_beside_filetop(capsys):
    assert "asp's cost over its peer's" in bench_beside_peers("files:peer", capsys)
