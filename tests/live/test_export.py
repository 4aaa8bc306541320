# SPDX-License-Identifier: MIT
"""asp-export: its values, its bounds, and its file."""
import collections
import ctypes
import fcntl
import os
import signal
import sys
from pathlib import Path

import pytest
from exposition import CAPABILITIES, WRITTEN, Exporter, Metrics
from harness import ASP, Cgroup, Process, asp, defer, run, temporary_directory, wait_until, workload
from network import Peer, accept_queued, close, connect_many, connect_unix, listen, listen_unix
from waits import LAST_CPU, spinning

WAITS = "asp_runqlat_latency_seconds_count"
CONNECTIONS = "asp_accept_listeners_connections_total"
NAPPER = """
import sys, time
for line in sys.stdin:
    for _ in range(int(line)):
        time.sleep(1e-4)
    print("done", flush=True)
"""


def nap(process, count):
    process.send(count)
    process.expect("done")


def cgroups_of(metrics):
    return {labels.get("cgroup") for labels, _ in metrics.select(WAITS)}


@pytest.mark.matrix
def test_totals_are_exact_across_intervals_with_only_the_units_capabilities():
    cgroup = Cgroup()
    server = Peer("server", cgroup=cgroup)
    listener = server(listen, 4000, 16)
    server(listen_unix, '\0a"b', 20)
    server(connect_unix, '\0a"b', 21)
    exporter = Exporter("--cgroup", cgroup.path, caps=CAPABILITIES)
    for turn in range(1, 4):
        clients = server(connect_many, 5, 4000)
        server.await_connections(5 * turn)
        assert exporter.settled().total("asp_accept_listeners_queued", port=4000) == 5
        server(close, server(accept_queued, listener) + clients)
        metrics = exporter.settled()
        assert metrics.total(CONNECTIONS, cgroup=cgroup.name, port=4000) == 5 * turn
    depths = {labels["le"]: value for labels, value in
              metrics.select("asp_accept_listeners_depth_bucket", port=4000)}
    assert [depths[le] for le in ("0", "1", "3", "7", "+Inf")] == [0, 3, 9, 15, 15]
    assert metrics.total("asp_accept_listeners_queued", port=4000) == 0
    assert metrics.total("asp_accept_listeners_backlog", port=4000) == 16
    assert [value for _, value in metrics.select("asp_accept_unix_listeners_queued",
                                                 cgroup=cgroup.name, path='@a"b')] == [21]
    assert metrics.total("asp_accept_listeners_wait_seconds_count") is None
    assert metrics.total(WAITS, cgroup=cgroup.name) > 0
    assert [value for _, value in metrics.select("asp_export_collector_up")] == [1] * 4
    exporter.process.stop()


@pytest.mark.undisturbed
def test_waits_reconcile_with_schedstat():
    cgroup = Cgroup()
    napper = Process(sys.executable, "-c", NAPPER, cgroup=cgroup)
    nap(napper, 1)
    exporter = Exporter("--only", "runqlat", "--cgroup", cgroup.path)

    def runs():
        return int(Path(f"/proc/{napper.pid}/schedstat").read_text().split()[2])

    before = runs()
    for _ in range(3):
        nap(napper, 300)
        metrics = exporter.settled()
    assert metrics.total(WAITS, cgroup=cgroup.name) == pytest.approx(runs() - before, rel=0.03)
    assert Exporter("--only", "runqlat", "--no-cgroups").settled().select(WAITS)[0][0] == {}


def test_labels_overflow_and_departed_ones_make_room():
    cgroup = Cgroup()
    server = Peer("server", cgroup=cgroup)
    listeners = [server(listen, port) for port in (4000, 4001)]
    exporter = Exporter("--only", "accept", "-p", server.pid, "--max-series", 2, "--expire", "0.3")
    exporter.settled()
    for port in 4002, 4003:
        server(listen, port)
        server(connect_many, 3, port)
    metrics = exporter.settled()
    assert {labels.get("port"): value for labels, value in metrics.select(CONNECTIONS)} == {
        "4000": 0, "4001": 0, None: 6}
    assert metrics.total(CONNECTIONS, overflow="true") == 6
    assert metrics.total("asp_overflow_rows_total", collector="accept") >= 2

    server(close, listeners)
    metrics = exporter.wait_for(lambda metrics: [
        labels.get("port") for labels, _ in metrics.select(CONNECTIONS)
    ] in (["4002", "4003"], ["4003", "4002"]))
    assert "4000" not in {dict(labels).get("port") for _, labels in metrics.samples}


def test_hostile_names_stay_in_their_labels():
    parent = Cgroup()
    names = {b'a"} 1 # \\': 'a"} 1 # \\', b"\x1b[2J\r\xff\xed\xa0\x80": "?[2J?????",
             "café\\n".encode(): "café\\n"}
    exporter = Exporter("--only", "runqlat", "--cgroup", parent.path)
    for name in names:
        run("sleep", "0.01", cgroup=parent.child(os.fsdecode(name)))
    assert cgroups_of(exporter.settled().lint()) == {
        f"{parent.name}/{shown}" for shown in names.values()}


@pytest.mark.unsanitized
def test_nothing_grows_or_goes_backwards_under_churn():
    parent = Cgroup()
    deep = parent.child("d" * 200)
    exporter = Exporter("--all", "--skip", "pmu,use,syscalls", "--cgroup", parent.path,
                        "--max-series", 10, "--expire", "0.2")
    # If the test fails, the workload is killed inside a cgroup of its making.
    defer(lambda: [left.rmdir() for left in deep.path.iterdir() if left.is_dir()])
    churn = workload("cgroup_churn", deep.path, under=["nice", "-n", "-20"])
    # These may expire and start over between two looks.
    may_return = {("overflow", "true"), ("cgroup", deep.name)}

    def go_on(count):
        churn.send(count)
        last = exporter.settled()
        while not churn.out.next_line("done"):
            assert churn.popen.poll() is None
            metrics = exporter.wait_for(lambda newer: newer.total(WRITTEN) != last.total(WRITTEN))
            assert len(metrics.select(WAITS)) <= 11
            for key, value in metrics.samples.items():
                if key[0].endswith(("_total", "_bucket")) and may_return.isdisjoint(key[1]):
                    assert value >= last.samples.get(key, 0), key
            last = metrics
        return exporter.wait_for(lambda metrics: cgroups_of(metrics) <= {deep.name})

    warm, after = go_on(1200), go_on(3500)
    assert after.total("asp_overflow_rows_total", collector="runqlat") > 1000
    assert after.total("asp_export_open_fds") == warm.total("asp_export_open_fds")
    # Keeping each cgroup's name would take 2 MB.
    assert (after.total("asp_export_resident_memory_bytes")
            < warm.total("asp_export_resident_memory_bytes") + (1 << 20))


def test_own_cost_is_what_the_kernel_says():
    defer(os.close, ctypes.CDLL("libbpf.so.1").bpf_enable_stats(0))
    exporter = Exporter()
    exporter.settled()
    exporter.process.send_signal(signal.SIGSTOP)
    proc = Path(f"/proc/{exporter.process.pid}")
    wait_until(lambda: ") T " in (proc / "stat").read_text())
    metrics = exporter.read()
    infos = [dict(line.split(":", 1) for line in file.read_text().splitlines() if ":" in line)
             for file in (proc / "fdinfo").iterdir()]
    maps = {info["map_id"]: int(info["memlock"]) for info in infos if "map_type" in info}
    stat = (proc / "stat").read_text().split()
    expected = {
        "bpf_map_memory_bytes": pytest.approx(sum(maps.values()), rel=0.05),
        "open_fds": pytest.approx(len(infos), abs=3),
        "resident_memory_bytes": pytest.approx(int(stat[23]) * os.sysconf("SC_PAGESIZE"), rel=0.2),
        "cpu_seconds_total": pytest.approx(
            (int(stat[13]) + int(stat[14])) / os.sysconf("SC_CLK_TCK"), abs=0.05),
    }
    assert {name: metrics.total(f"asp_export_{name}") for name in expected} == expected
    assert 0 < metrics.total("asp_export_bpf_run_seconds_total") <= sum(
        int(info.get("run_time_ns", 0)) for info in infos) / 1e9


def test_a_collector_that_cannot_run_is_marked_down():
    exporter = Exporter("--only", "use,runqlat", caps=[])
    assert {labels["collector"]: value for labels, value in
            exporter.settled().select("asp_export_collector_up")} == {"use": 1, "runqlat": 0}
    assert "without runqlat: missing capabilities" in exporter.process.stop().stderr
    for lacking in CAPABILITIES:
        result = asp("export", "-o", exporter.path, status=1,
                     caps=set(CAPABILITIES) - {lacking})
        assert f"CAP_{lacking.upper()}" in result.stderr
        assert not exporter.path.exists()


def test_the_file_follows_no_link_is_readable_and_goes_at_exit():
    folder = temporary_directory()
    path, victim = folder / "asp.prom", folder / "victim"
    victim.write_text("precious")
    path.symlink_to(victim)
    (folder / "asp.prom.tmp").symlink_to(victim)
    exporter = Exporter("--only", "use", path=path, umask=0o077)
    exporter.settled()
    assert path.lstat().st_mode == 0o100644
    assert "another asp-export" in asp("export", "-o", path, status=1).stderr
    exporter.process.stop(signal.SIGTERM)
    assert list(folder.iterdir()) == [victim]
    assert victim.read_text() == "precious"


def test_a_killed_run_leaves_a_dated_file_that_no_reader_can_hold():
    exporter = Exporter("--only", "use")
    exporter.settled()
    exporter.process.stop(signal.SIGKILL, status=-signal.SIGKILL)
    stale = exporter.read().total(WRITTEN)
    assert stale == pytest.approx(exporter.path.stat().st_mtime, abs=5)
    with exporter.path.open() as reader:
        fcntl.lockf(reader, fcntl.LOCK_SH)
        asp("export", "-o", exporter.path, "--only", "use", "--leave-file", "--", "false", status=1)
    assert exporter.read().total(WRITTEN) > stale
    assert list(exporter.path.parent.iterdir()) == [exporter.path]


def test_a_reader_never_sees_part_of_a_file():
    exporter = Exporter("--only", "runqlat", "--interval", "10ms")
    exporter.settled()
    versions = set()
    while len(versions) < 20:
        text = exporter.path.read_text()
        assert text.endswith('table="latency"} 0\n')
        versions.add(text)


def test_a_full_disk_costs_only_freshness():
    folder = temporary_directory()
    run("mount", "-t", "tmpfs", "-o", "size=512k", "small", folder)
    defer(run, "umount", "--lazy", folder)
    server = Peer("server")
    server(listen, 4000)
    exporter = Exporter("--only", "accept", "-p", server.pid, path=folder / "asp.prom")
    exporter.settled()

    def fill():
        run("dd", "if=/dev/zero", f"of={folder}/filler", "oflag=append", "conv=notrunc", status=1)
        return "No space left" in exporter.process.err.text()

    wait_until(fill)
    server(connect_many, 7, 4000)
    assert exporter.read().lint().total(CONNECTIONS) == 0
    (folder / "filler").unlink()
    metrics = exporter.settled()
    assert metrics.total(CONNECTIONS) == 7
    assert metrics.total("asp_export_write_errors_total") > 0
    assert "is up to date again" in exporter.process.stop().stderr


@pytest.mark.parametrize("args, status, cause", [
    ("", 2, "give -o FILE.prom"),
    ("-o metrics.txt", 2, "end in .prom"),
    ("-o a.prom --only offcpu", 2, "take stacks"),
    ("-o a.prom --only red --skip red", 2, "leave no collector"),
    ("-o a.prom --max-series 0", 2, "bad --max-series"),
    ("-o missing/a.prom", 1, "No such file or directory"),
    ("-o folder.prom", 1, "Is a directory"),
])
def test_bad_usage_of_export_names_its_cause(args, status, cause):
    folder = temporary_directory()
    (folder / "folder.prom").mkdir()
    assert cause in asp("export", *args.split(), status=status, cwd=folder).stderr
    assert os.listdir(folder) == ["folder.prom"]


def test_the_prom_format_of_a_recording_has_its_totals():
    recording = temporary_directory() / "run.asp"
    asp("record", "--all", "--interval", "200ms", "-o", recording, "--",
        sys.executable, "-c", "import time\nfor _ in range(300): time.sleep(1e-3)")
    path = recording.with_suffix(".prom")
    asp("report", recording, "-o", path)
    metrics = Metrics(path.read_text()).lint()
    reports = {report["command"]: report["tables"]
               for report in asp("report", recording, "--format", "json").reports()}
    (waits,) = (row["latency_ns"] for row in reports["runqlat"]["latency"])
    assert metrics.total(WAITS) == waits["count"] >= 200
    assert metrics.total("asp_runqlat_latency_seconds_sum") == pytest.approx(waits["sum"] / 1e9)
    assert metrics.total("asp_offcpu_stacks_time_seconds_total") == pytest.approx(
        sum(row["time_ns"] for row in reports["offcpu"]["stacks"]) / 1e9)
    calls = collections.Counter()
    for row in reports["syscalls"]["syscalls"]:
        calls[row["syscall"]] += row["count"]
    assert calls == {name: metrics.total("asp_syscalls_total", syscall=name) for name in calls}
    assert metrics.total("asp_use_sockets_cpus") == metrics.total("asp_use_cpu_cpus")
    assert metrics.types["asp_use_processes_rss_growth_bytes"] == "gauge"
    Metrics(asp("report", recording, recording, "--format", "prom").stdout).lint()


@pytest.mark.parametrize("args", ["doctor", "runqlat --slower 1ns --interval 50ms --duration 0.2"])
def test_the_prom_format_suits_tables_without_totals(args):
    # On an idle CPU, the kernel counts every wait as 0 ns.
    with spinning(2, cpus=LAST_CPU):
        text = run(ASP, *args.split(), "--format", "prom").stdout
    metrics = Metrics(text).lint()
    if args == "doctor":
        assert {name.rsplit("_", 1)[1] for name in metrics.types} == {"info", "total"}
    else:
        assert (metrics.total("asp_runqlat_events_total")
                == metrics.total("asp_runqlat_events_latency_seconds_count") > 0)


def test_counters_that_run_out_of_descriptors_give_them_back(tmp_path):
    target = workload("many_waiters", "idle", 1000)
    target.expect("ready")
    exporter = Process(ASP, "export", "--only", "pmu,runqlat", "-p", target.pid,
                       "-o", tmp_path / "asp.prom", under=["prlimit", "--nofile=500"])
    exporter.expect("asp-export: without pmu: cannot open counters: out of file", stderr=True)
    assert len(os.listdir(f"/proc/{exporter.pid}/fd")) < 200
