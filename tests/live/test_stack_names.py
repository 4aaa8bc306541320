# SPDX-License-Identifier: MIT
"""A frame is named from the very file that was mapped at that moment, or not at all."""
import collections
import os
import re
import sys
from pathlib import Path

import pytest
from harness import (ASP, NOBODY, WORKLOADS, Cgroup, Process, asp, defer, only_child, run,
                     start_asp, stopped, temporary_directory, wait_until)
from stack_tools import (EVERY_SLEEP, ask, assert_whole, container, install, naps, ready, stacks,
                         trace, trace_command, trace_unwatched)

A, B = WORKLOADS / "stack_once", WORKLOADS / "stack_once-b"
PLUGIN_A, PLUGIN_B = "libstack_plugin.so", "libstack_plugin-b.so"


def sites_by_pid(result):
    sites = {}
    for row in result.rows("stacks"):
        for site in {"site_a", "site_b"} & set(row["frames"]):
            sites.setdefault(row["pid"], set()).add((row["comm"], site))
    return sites


@pytest.mark.undisturbed
@pytest.mark.parametrize("pairs",
                         [100, pytest.param(5, marks=pytest.mark.guest("6.1-amd64"))])
def test_short_lived_processes_are_named_from_their_own_image(pairs):
    script = f"for i in $(seq {pairs}); do {A} {B} & {B} & [ $((i % 10)) = 0 ] && wait; done; wait"
    result = trace_command("sh", "-c", script, args=("--by", "pid,comm"))
    sites = list(sites_by_pid(result).values())
    counts = collections.Counter(site for own in sites for site in own)
    assert set(counts) == {(A.name, "site_a"), (B.name, "site_b")}
    missing = pairs - counts[A.name, "site_a"], 2 * pairs - counts[B.name, "site_b"]
    assert min(missing) >= 0 and sum(missing) <= result.lost()["unseen"]
    assert_whole(naps(result), "nap", "usleep")


def test_processes_that_are_gone_before_asp_looks():
    result = trace_unwatched(f"{A} {B}")
    assert_whole(naps(result, comm=A.name), "main", "site_a")
    assert_whole(naps(result, comm=B.name), "main", "site_b")


@pytest.mark.parametrize("by", ["--cgroup", "--comm", "--tid"])
def test_older_process_that_exits_before_asp_looks(by):
    group = Cgroup()
    target = ready("stack_shapes", cgroup=group)
    value = {"--cgroup": group.path, "--comm": "stack_shapes", "--tid": target.pid}[by]
    tracer = start_asp(*EVERY_SLEEP, by, value)
    with stopped(tracer):
        ask(target, "three")
        target.wait()
    assert_whole(naps(tracer.stop()), "main", "serve", "three")


def test_libraries_loaded_late_at_one_address():
    target = ready("stack_loader")
    tracer = trace(target)
    with stopped(tracer):
        addresses = {ask(target, f"open {WORKLOADS / name}", "run", "close")
                     for name in (PLUGIN_A, PLUGIN_B)}
    result = tracer.stop()
    assert len(addresses) == 1
    for site in "plugin_a", "plugin_b":
        assert_whole(stacks(result, site), "main", "plugin_run", site, "nap")


@pytest.mark.parametrize("replace", [False, True])
def test_deleted_or_replaced_program(replace):
    path = install("stack_shapes", temporary_directory() / "server")
    target = Process(path)
    target.expect("ready")
    path.unlink()
    if replace:
        install("stack_loader", path)
    tracer = trace(target)
    with stopped(tracer):
        ask(target, "three")
        target.wait()
    assert_whole(naps(tracer.wait()), "main", "serve", "three")


@pytest.mark.parametrize("between", ["true", "rm program"])
def test_no_name_from_later_contents_of_the_same_path(between):
    """Writing over a file keeps its inode, and a new file often gets that of the one deleted."""
    result = trace_unwatched(f"cp {A} program; ./program; {between}; cp {B} program",
                             cwd=temporary_directory())
    (frames,) = naps(result)
    assert frames[0] == "[incomplete]" and re.fullmatch(r"program\+0x[0-9a-f]+", frames[1])


def test_library_rewritten_in_place_is_read_again():
    path = temporary_directory() / "plugin.so"
    target = ready("stack_loader")
    tracer = trace(target, args=("--interval", "50ms"))
    for name, site in (PLUGIN_A, "plugin_a"), (PLUGIN_B, "plugin_b"):
        ask(target, f"open {install(name, path)}", "run", "close")
        wait_until(lambda: f'"plugin_run","{site}"' in tracer.out.text(), site)
    tracer.stop()


def test_cxx_and_rust_names_are_demangled():
    assert_whole(naps(trace_command(WORKLOADS / "stack_mangled")), "main",
                 "store::Queue<int>::pop", "store::table::legacy", "store::table::v0", "nap")


def test_stripped_program_shows_offsets():
    symbols = {name: (int(start, 16), int(size, 16)) for start, size, name in
               re.findall(r"^(\w+) (\w+) [tT] (\w+)$", run("nm", "-S", A).stdout, re.M)}
    (frames,) = naps(trace_command(WORKLOADS / "stack_once-stripped"))
    at = frames.index("usleep")
    for frame, name in zip(frames[at - 3:at], ["main", "site_a", "nap"], strict=True):
        module, offset = frame.split("+")
        assert module == "stack_once-stripped"
        assert 0 <= int(offset, 16) - symbols[name][0] < symbols[name][1]


def modules(found):
    return {name.split("+0x")[0] for frames in found for name in frames
            if "+0x" in name and not name.startswith(("libc.", "ld-"))}


def stripped(name, *links):
    """A folder with the workload as bin/real, and links to that."""
    folder = temporary_directory()
    run("strip", install(name, folder / "bin/real"))
    for link in links:
        (folder / link).symlink_to(folder / "bin/real")
    return folder


def test_each_process_of_one_file_goes_by_the_link_that_started_it():
    folder = stripped("stack_once", "bin/one", "bin/two")
    (folder / "bin/script").write_text(f"#!{folder}/bin/real /bin/true\n")
    (folder / "bin/script").chmod(0o755)
    result = trace_unwatched("bin/one; bin/two; bin/real; bin/script", cwd=folder)
    for comm, module in ("one", "one"), ("two", "two"), ("real", "real"), ("script", "real"):
        assert modules(naps(result, comm=comm)) == {module}


@pytest.mark.parametrize("link, title, module", [
    ("a-name-too-long-for-the-kernel", "./a-name-too-long-for-the-kernel", None),
    ("bin/server", "worker of a pool", "server"),
    ("a-name-too-long-for-the-kernel", "a-name-too-long-for-the-kernel: port 80", None),
    ("bin/server", "/usr/bin/env", "server"),
    ("bin/real", "server", "real"),
])
def test_title_names_a_module_only_if_a_link_bears_it_out(link, title, module):
    folder = stripped("stack_shapes", *{link, "bin/server"} - {"bin/real"})
    target = Process("bash", "-c", f"exec -a '{title}' ./{link}", cwd=folder)
    target.expect("ready")
    tracer = trace(target)
    ask(target, "three")
    assert modules(naps(tracer.stop())) == {module or link}


def test_recording_keeps_the_alias_beside_the_path():
    folder = stripped("stack_shapes", "bin/server")
    target = Process(folder / "bin/server")
    target.expect("ready")
    asp("profile", "--wall", "--exact", "-p", target.pid, "-o", folder / "run.asp", 0.3)
    replay = ("report", folder / "run.asp", "--only", "profile")
    rows = asp(*replay, "--format", "json").rows("functions")
    assert {row["module"] for row in rows if row["path"] == f"{folder}/bin/real"} == {"server"}
    text = asp(*replay).stdout
    assert "server+0x" in text and "real" not in text


@pytest.mark.parametrize("program", ["stack_once-split", "stack_once-no-id-split"])
def test_debug_file_is_used_only_if_it_matches(program):
    path = install(program, temporary_directory() / "program")
    debug_file = install(f"{program}.debug", path.parent / ".debug" / f"{program}.debug")
    assert_whole(naps(trace_command(path)), "main", "site_a", "nap")
    install("stack_shapes", debug_file)
    (frames,) = naps(trace_command(path))
    assert frames[0].startswith("program+0x") and "main" not in frames


@pytest.mark.parametrize("outside", [pytest.param("fifo", marks=pytest.mark.matrix), "program"])
def test_container_whose_path_is_another_file_outside(outside):
    path = temporary_directory() / "server"
    if outside == "fifo":
        os.mkfifo(path)
    else:
        install("stack_loader", path)
    target = container(path.parent, f"cp {WORKLOADS}/stack_shapes server && exec {path}")
    target.expect("ready")
    tracer = start_asp(*EVERY_SLEEP, "-p", only_child(target.pid))
    with stopped(tracer):
        ask(target, "three")
        target.wait()  # and the container is gone, with its files
    assert_whole(naps(tracer.wait()), "main", "serve", "three")


def test_debug_file_by_build_id_in_the_container():
    program = WORKLOADS / "stack_once-split"
    build_id = re.search(r"Build ID: (\w+)", run("readelf", "-n", program).stdout)[1]
    root = temporary_directory()
    install("stack_once-split.debug",
            root / f"usr/lib/debug/.build-id/{build_id[:2]}/{build_id[2:]}.debug")
    install(program.name, root / "program")
    install("stack_shapes", root / "linger")
    for library in re.findall(r"/\S+", run("ldd", program).stdout):
        install(library, root / library[1:])
    tracer = start_asp(*EVERY_SLEEP, "--interval", "50ms", "--", "chroot", root, "/program",
                       "/linger")
    wait_until(lambda: '"main","site_a","nap"' in tracer.out.text(), "a named stack")
    tracer.wait()


@pytest.mark.guest("amd64")
def test_program_on_overlayfs_that_is_gone():
    run("modprobe", "overlay")
    lower, upper, merged = (temporary_directory() for _ in range(3))
    run("mount", "-t", "tmpfs", "none", upper)
    defer(run, "umount", upper)
    install("stack_once", lower / "program")
    run("mount", "-t", "overlay", "none", "-o", f"lowerdir={upper}:{lower}", merged)
    defer(run, "umount", merged)
    result = trace_unwatched(merged / "program")
    assert_whole(naps(result), "main", "site_a")


@pytest.mark.parametrize("proc", [["--mount-proc"], []], ids=["own_proc", "outer_proc"])
def test_asp_inside_a_pid_namespace(proc):
    script = (f'mkfifo in out; "{WORKLOADS}/stack_shapes" <in >out & exec 3>in 4<out; '
              'read ready <&4; "$@" -p $! --duration 200ms')
    result = run("unshare", "--pid", "--fork", *proc, "sh", "-c", script, "sh", ASP, *EVERY_SLEEP,
                 cwd=temporary_directory())
    assert_whole(stacks(result), "main", "serve", "fgets")


@pytest.mark.parametrize("seconds", [-1, 1000000])
def test_asp_inside_a_time_namespace(seconds):
    result = trace_command(A, B, under=["unshare", "--time", "--fork", f"--monotonic={seconds}"])
    assert_whole(naps(result, comm=A.name), "main", "site_a")
    assert_whole(naps(result, comm=B.name), "main", "site_b")


@pytest.mark.matrix
def test_least_capabilities():
    path = install("stack_shapes", temporary_directory() / "server")
    own, other = Process(path, caps=[], uid=NOBODY), ready("stack_loader")
    own.expect("ready")
    tracer = trace(own, other, caps=["bpf", "perfmon"])
    ask(own, "three")
    ask(other, "jit")
    result = tracer.stop()
    assert_whole(stacks(result, "first"), "main", "serve", "three", "first")
    assert any(frames[0] == "[incomplete]" for frames in stacks(result, comm="stack_loader"))
    assert result.stderr.count("CAP_SYS_PTRACE") == 1
    assert "do_nanosleep" in stacks(result, "first")[0]


def test_without_the_side_band():
    target = ready("stack_loader")
    tracer = trace(target, disable="sideband", args=("--interval", "50ms"))
    ask(target, f"open {WORKLOADS / PLUGIN_A}")
    wait_until(lambda: ask(target, "run") and '"plugin_a"' in tracer.out.text(), "a name")
    result = tracer.stop()
    assert_whole(stacks(result, "plugin_a"), "main", "plugin_run")
    assert result.stderr.count("perf_event_open") == 1


def test_lost_mappings_are_counted_and_give_no_wrong_name():
    target = ready("stack_loader", cpus=[0])
    ask(target, f"open {WORKLOADS / PLUGIN_A}")
    tracer = trace(target, args=("--interval", "50ms"))
    with stopped(tracer):
        run(sys.executable, "-c", "import mmap\nfor _ in range(20000): mmap.mmap(-1, 1, prot=5)",
            cpus=[0])
        ask(target, "close", f"open {WORKLOADS / PLUGIN_B}", "run")
    wait_until(lambda: ask(target, "run") and '"plugin_b"' in tracer.out.text(), "a name")
    run("true", cpus=[0])
    result = tracer.stop()
    assert result.lost()["mappings"] > 0
    assert not stacks(result, "plugin_a")


@pytest.mark.guest("6.12-amd64")
@pytest.mark.parametrize("offline_at_start", [True, False])
def test_cpu_that_comes_online(offline_at_start):
    online = Path("/sys/devices/system/cpu/cpu1/online")
    defer(online.write_text, "1")
    online.write_text("0" if offline_at_start else "1")
    tracer = start_asp(*EVERY_SLEEP, "--comm", B.name, "--interval", "100ms")
    online.write_text("0")
    online.write_text("1")

    def named_after_its_exit():
        with stopped(tracer):
            run(B, cpus=[1])
        return '"main","site_b"' in tracer.out.text()

    wait_until(named_after_its_exit, "names from the new CPU")
    tracer.stop()
