# SPDX-License-Identifier: MIT
"""No process or file makes asp hang, grow, or show what its owner could not read."""
import errno
import os
import signal
import struct
import subprocess
import sys
import threading
from pathlib import Path

import pytest
from footprint import descriptors, helper_of, status_bytes
from harness import (NOBODY, SPARE_DISK, WORKLOADS, Process, defer, run, start_asp, stopped,
                     temporary_directory, wait_until)
from mounts import OneFileFuse, SilentFuse, mount
from stack_tools import (EVERY_SLEEP, ask, assert_whole, install, naps, ready, stacks,
                         stranded_threads, trace, trace_command, trace_unwatched)


@pytest.mark.parametrize("hide", ["nothing", "file", "directory"])
def test_debug_file_is_shown_only_if_the_owner_can_read_it(hide):
    path = install("stack_once-split", temporary_directory() / "program")
    debug_file = install("stack_once-split.debug", path.parent / ".debug/stack_once-split.debug")
    os.chown(path, NOBODY, NOBODY)
    debug_file.chmod(0o600 if hide == "file" else 0o644)
    debug_file.parent.chmod(0o700 if hide == "directory" else 0o755)
    (frames,) = naps(trace_command("setpriv", f"--reuid={NOBODY}", f"--regid={NOBODY}",
                                   "--clear-groups", path))
    assert ("site_a" in frames) == (hide == "nothing") and "usleep" in frames


def split_program(path):
    """Returns the debug file of a stripped stack_shapes, in a folder of its own."""
    debug_file = install("stack_shapes", path.parent / ".debug" / path.name)
    run("objcopy", "--strip-all", f"--add-gnu-debuglink={debug_file}", debug_file, path)
    return debug_file


def start_program(path, **options):
    process = Process(path, **options)
    process.expect("ready")
    return process


def limit_by_acl(path, uid, rights):
    entries = [(1, 7, -1), (2, rights, uid), (4, 5, -1), (0x10, 5, -1), (0x20, 5, -1)]
    os.setxattr(path, "system.posix_acl_access",
                struct.pack("<I", 2) + b"".join(struct.pack("<HHi", *entry) for entry in entries))


AS_NOBODY = ["setpriv", f"--reuid={NOBODY}", f"--regid={NOBODY}"]


def as_user(uid):
    return f"setpriv --reuid={uid} --regid={uid} --clear-groups"


@pytest.mark.parametrize("case", ["the owner's group", "asp's group", "asp's capability", "acl",
                                  "root without capabilities"])
def test_debug_file_is_sought_with_just_the_owners_rights(tmp_path, case):
    mount(tmp_path, "-t", "tmpfs", "none")
    debug_file = split_program(tmp_path / "program")
    target_options, options = {"caps": []}, {}
    if case == "acl":
        limit_by_acl(debug_file, NOBODY, 0)
    else:
        os.chown(debug_file.parent, 1234, 1234)
        debug_file.parent.chmod(0o750)
    if case == "the owner's group":
        target_options = {"under": [*AS_NOBODY, "--groups=1234"]}
    elif case == "asp's group":
        options = {"under": ["setpriv", "--groups=1234"]}
    elif case == "asp's capability":
        options = {"caps": ["bpf", "perfmon", "sys_ptrace", "dac_read_search"], "uid": 99}
    elif case == "root without capabilities":
        target_options["uid"] = 0
    target = start_program(tmp_path / "program", **target_options)
    tracer = trace(target, **options)
    ask(target, "three")
    result = tracer.stop()
    assert stacks(result, "clock_nanosleep")
    assert bool(stacks(result, "third")) == (case == "the owner's group")


@pytest.mark.parametrize("author", [0, NOBODY])
def test_exec_of_a_setuid_program_lends_no_rights(tmp_path, author):
    mount(tmp_path, "-t", "tmpfs", "none")
    path = install("stack_once-split", tmp_path / "program")
    os.chown(path, author, author)
    install("stack_once-split.debug", tmp_path / "stack_once-split.debug").chmod(0o600)
    install("stack_shapes", tmp_path / "setuid").chmod(0o4755)
    tracer = start_asp(*EVERY_SLEEP, "--interval", "50ms", "--", *AS_NOBODY, "--clear-groups",
                       "sh", "-c", "read go; exec ./program ./setuid", cwd=tmp_path)
    with stopped(tracer):
        tracer.send()
        tracer.expect("ready", stderr=True)
    wait_until(lambda: "usleep" in tracer.out.text(), "a stack")
    assert not stacks(tracer.wait(), "site_a")


@pytest.mark.parametrize("mode", [0o644, 0o600])
def test_fuse_server_cannot_pass_a_program_off_as_roots(mode):
    folder = temporary_directory()
    OneFileFuse(folder / "fuse", (WORKLOADS / "stack_once-split").read_bytes())
    program = folder / "program"
    program.touch()
    run("mount", "--bind", folder / "fuse/program", program)
    defer(run, "umount", "-l", program)
    install("stack_once-split.debug", folder / "stack_once-split.debug").chmod(mode)
    (frames,) = naps(trace_unwatched(f"{as_user(NOBODY)} {program}"))
    assert ("site_a" in frames) == (mode == 0o644) and "usleep" in frames


@pytest.mark.parametrize("hide", ["nothing", "file", "folder"])
@pytest.mark.parametrize("uid", [0, NOBODY])
def test_private_file_is_not_taken_for_one_with_its_inode_number(hide, uid):
    """On overlayfs only that number can be checked, and in a tmpfs anyone can choose it."""
    folder = temporary_directory()
    for name in "top", "bottom":
        mount(folder / name, "-t", "tmpfs", "none")
    real = install("stack_once-b", folder / "top/bin/program")
    real.chmod(0o700 if hide == "file" else 0o755)
    real.parent.chmod(0o700 if hide == "folder" else 0o755)
    merged = folder / "merged"
    mount(merged, "-t", "overlay", "-o", f"lowerdir={folder}/top:{folder}/bottom", "none")
    (frames,) = naps(trace_unwatched(
        f"unshare --mount sh -c 'mount -t tmpfs none {merged} && "
        f"install -D {WORKLOADS}/stack_once {merged}/bin/program && "
        f"{as_user(uid)} {merged}/bin/program'"))
    assert ("site_b" in frames) == (hide == "nothing" or uid == 0)


def named_for(uids, program):
    """Runs the program as each user in turn, and tells for whom its function is named."""
    links = [program.with_name(f"turn{turn}") for turn in range(len(uids))]
    for link in links:
        link.symlink_to(program)
    result = trace_unwatched("; ".join(f"{as_user(uid)} {link}" for uid, link in zip(uids, links)))
    assert all(naps(result, comm=link.name) for link in links)
    return [bool(stacks(result, "site_a", comm=link.name)) for link in links], result.stderr


@pytest.mark.undisturbed
def test_private_debug_file_names_only_its_owners_processes():
    """The program is root's, and each process is gone by the time that asp looks."""
    path = install("stack_once-split", temporary_directory() / "program")
    install("stack_once-split.debug", path.parent / "stack_once-split.debug").chmod(0o600)
    assert named_for([NOBODY, 0, NOBODY, 0], path)[0] == [False, True, False, True]


@pytest.mark.undisturbed
@pytest.mark.parametrize("by", ["mode", "acl"])
def test_program_is_not_named_for_a_user_who_may_only_execute_it(by):
    folder = temporary_directory() / "mounted"
    mount(folder, "-t", "tmpfs", "none")
    path = install("stack_once", folder / "program")
    if by == "acl":
        limit_by_acl(path, NOBODY, os.X_OK)
    else:
        path.chmod(0o711)
    named, hints = named_for([NOBODY, 0, NOBODY], path)
    assert named == [False, True, False] and "may run its program but not read it" in hints


def test_debug_file_in_procfs_is_not_opened(tmp_path):
    debug_file = split_program(tmp_path / "program")
    debug_file.unlink()
    debug_file.symlink_to("/proc/version")
    target = start_program(tmp_path / "program")
    tracer = trace(target, args=("--interval", "50ms"))
    spy = Process("strace", "-f", "-y", "-e", "trace=openat2,pread64", "-p", helper_of(tracer))
    spy.expect("strace: Process", stderr=True)
    ask(target, "three")
    wait_until(lambda: "program+0x" in tracer.out.text(), "a stack")
    calls = [line for line in spy.stop(status=None).stderr.split("\n") if "/proc/version" in line]
    assert calls and not any("pread64" in line for line in calls)


@pytest.mark.unsanitized  # the search for leaks would wait for the stuck threads
def test_fuse_server_that_never_answers(tmp_path):
    """Every program's debug file is behind it, and after three the rest are not waited for."""
    mount(tmp_path, "-t", "tmpfs", "none")
    server = SilentFuse(tmp_path / "hung")
    threading.Thread(target=server.take, daemon=True).start()
    programs = [tmp_path / f"stuck{number}" for number in range(6)]
    for program in programs:
        debug_file = split_program(program)
        debug_file.unlink()
        debug_file.symlink_to(tmp_path / "hung" / program.name)
    targets = [*map(start_program, programs), ready("stack_shapes")]
    tracer = trace(*targets, args=("--interval", "100ms"), stdout=subprocess.PIPE)
    defer(server.device.close)
    reader = Process("cat", stdin=tracer.popen.stdout)
    for target in targets:
        ask(target, "three")
    wait_until(lambda: '"three","third"' in reader.out.text(), "the healthy process's stacks")
    assert stranded_threads(tracer) <= 3 + 1
    tracer.send_signal(signal.SIGINT)
    assert all(naps(reader.wait(), comm=program.name) for program in programs)
    assert "look for a hung mount" in tracer.wait().stderr


@pytest.mark.unsanitized
@pytest.mark.parametrize("mounter", [0, NOBODY])
def test_asp_ends_beside_a_fuse_server_that_takes_no_request(tmp_path, mounter):
    """A user's own mount is not even entered."""
    mount(tmp_path, "-t", "tmpfs", "none")
    SilentFuse(tmp_path / "hung", uid=mounter)
    debug_file = split_program(tmp_path / "program")
    debug_file.unlink()
    debug_file.symlink_to(tmp_path / "hung/program")
    target = start_program(tmp_path / "program", caps=[], uid=mounter)
    tracer = trace(target)
    ask(target, "three")
    result = tracer.stop()
    assert naps(result) and ("hung mount" in result.stderr) == (mounter == 0)


@pytest.mark.parametrize("error", [errno.ENOMEM, errno.ETIME])
def test_fuse_servers_error_is_not_taken_for_asps_own(error):
    point = temporary_directory() / "fuse"
    server = OneFileFuse(point, (WORKLOADS / "stack_shapes").read_bytes())
    target = start_program(point / "program", under=["env"])
    server.open_error = error
    tracer = trace(target)
    ask(target, "three")
    result = tracer.stop()
    assert {frames[0] for frames in naps(result)} == {"[incomplete]"}
    assert "hung mount" not in result.stderr


def with_tmp_on_fuse(script):
    """Returns the server, and a shell that runs the script among the workloads after one line."""
    point = temporary_directory() / "fuse"
    server = OneFileFuse(point)
    shell = Process("unshare", "--mount", "sh", "-c",
                    f"mount --bind {point} /tmp && echo mounted && read go && {script}",
                    cwd=WORKLOADS)
    shell.expect("mounted")
    return server, shell


@pytest.mark.unsanitized
def test_new_processes_with_a_hung_tmp_are_not_all_waited_for():
    server, shell = with_tmp_on_fuse(
        "for i in $(seq 12); do sleep 60 | ./stack_loader & done; wait")
    tracer = start_asp(*EVERY_SLEEP, "--interval", "100ms")
    defer(server.close)
    server.delay = None
    with stopped(tracer):
        shell.send()
        for _ in range(12):
            shell.expect("ready")
        before = len(tracer.out.text())
    tracer.expect("asp-offcpu: some stacks are [incomplete] because reading", stderr=True)
    wait_until(lambda: '"sleep"' in tracer.out.text()[before:], "the next report")
    assert stranded_threads(tracer) <= 5 + 1
    server.close()
    tracer.stop()


@pytest.mark.unsanitized
def test_old_processes_with_a_hung_tmp_are_not_all_waited_for():
    server, shell = with_tmp_on_fuse(
        "for i in $(seq 40); do sleep 60 | ./stack_loader & done; wait")
    shell.send()
    for _ in range(40):
        shell.expect("ready")
    server.delay = None
    tracer = start_asp(*EVERY_SLEEP, "--comm", "stack_loader", "--interval", "100ms")
    defer(server.close)
    wait_until(lambda: '"stack_loader"' in tracer.out.text(), "a report")
    assert stranded_threads(tracer) < 20
    server.close()
    assert "hung mount" in tracer.stop().stderr


def test_slow_files_of_old_processes_are_not_all_waited_for():
    """The debug file of each is behind a server that is slow, but never hung."""
    folder = temporary_directory()
    server = OneFileFuse(folder / "fuse")
    programs = [folder / f"slow{number}" for number in range(40)]
    for program in programs:
        debug_file = split_program(program)
        debug_file.unlink()
        debug_file.symlink_to(folder / "fuse" / program.name)
    targets = list(map(start_program, programs))
    server.delay = 0.4
    result = trace(*targets).stop()
    assert "faster than asp could read" in result.stderr and "hung mount" not in result.stderr
    assert 0 < len(stacks(result, "[incomplete]")) < len(programs)


def test_slow_perf_map_leaves_time_for_reports():
    """Each look takes longer than the next stack takes to arrive."""
    server, shell = with_tmp_on_fuse("exec ./stack_loader")
    shell.send()
    shell.expect("ready")
    tracer = trace(shell, args=("--interval", "100ms"))
    server.delay = 0.5
    shell.send("jit\n" * 1000)
    wait_until(lambda: '"[jit]"' in tracer.out.text(), "a report")
    assert shell.out.text().count("done") < 1000
    server.delay = 0
    tracer.stop()


@pytest.mark.parametrize("form", ["text", "folded"])
def test_function_name_stays_text(tmp_path, form):
    name = os.fsdecode(b"a;b\n\x1b[2J\xff 7")
    run("objcopy", f"--redefine-sym=site_a={name}", WORKLOADS / "stack_once", tmp_path / "program")
    shown = trace_command(tmp_path / "program", args=("--format", form)).stdout
    (line,) = [line for line in shown.split("\n") if "[2J" in line]
    assert line.isprintable() and "b?" in line and (form == "text" or "a;b" not in line)


@pytest.mark.unsanitized
def test_endless_names_leave_no_thread_spinning(tmp_path):
    endless = "_RNvC1a1bINvC1c1dFGZZZZZZZZZZ_EuE"
    programs = [tmp_path / f"endless{number}" for number in range(6)]
    for program in programs:
        run("objcopy", f"--redefine-sym=third={endless}", WORKLOADS / "stack_shapes", program)
    targets = list(map(start_program, programs))
    tracer = trace(*targets, args=("--interval", "100ms"))
    for target in targets:
        ask(target, "three")
    wait_until(lambda: f'"{programs[-1].name}"' in tracer.out.text(), "the last program's stacks")
    assert stranded_threads(tracer) <= 1
    assert stacks(tracer.stop(), endless)


@pytest.mark.parametrize("plant", [os.mkfifo, lambda path: path.symlink_to("other.so")],
                         ids=["fifo", "symlink"])
def test_program_that_is_gone_and_replaced(plant):
    path = install("stack_once", temporary_directory() / "program")
    install("stack_once-b", path.parent / "other.so")
    tracer = start_asp(*EVERY_SLEEP, "--", "sh", "-c", f"read go; {path}; echo over")
    with stopped(tracer):
        tracer.send()
        tracer.expect("over", stderr=True)
        path.unlink()
        plant(path)
    result = tracer.wait()
    (frames,) = naps(result)
    assert frames[0] == "[incomplete]" and frames[1].startswith("program+0x")
    assert "hung mount" not in result.stderr


def test_debug_file_that_is_a_fifo():
    path = install("stack_once-split", temporary_directory() / "program")
    os.mkfifo(path.parent / "stack_once-split.debug")
    assert_whole(naps(trace_command(path)), "usleep")


def test_library_truncated_while_it_is_mapped():
    path = install("libstack_plugin.so", temporary_directory() / "plugin.so")
    target = ready("stack_loader")
    ask(target, f"open {path}")
    tracer = trace(target)
    with stopped(tracer):
        ask(target, "run")
        os.truncate(path, 1000)
    (frames,) = naps(tracer.stop())
    assert frames[0] == "[incomplete]" and frames[1].startswith("plugin.so+0x")


@pytest.mark.guest("6.12-amd64")
def test_file_system_that_does_not_answer():
    """A suspended device holds up whoever reads from it, as a dead file server would."""
    mount_point = temporary_directory()
    run("modprobe", "-a", "dm-mod", "ext4", "crc32c_generic")
    run("dmsetup", "create", "stuck", "--table", f"0 65536 linear {SPARE_DISK} 0")
    defer(run, "dmsetup", "remove", "stuck")
    run("dmsetup", "mknodes")
    run("mkfs.ext4", "-q", "-F", "/dev/mapper/stuck")
    run("mount", "/dev/mapper/stuck", mount_point)
    defer(run, "umount", mount_point)
    path = install("stack_shapes", mount_point / "stuck")
    stuck, healthy = Process(path), ready("stack_shapes")
    stuck.expect("ready")
    ask(stuck, "three")
    run("sync")
    Path("/proc/sys/vm/drop_caches").write_text("1")
    run("dmsetup", "suspend", "--nolockfs", "stuck")
    defer(run, "dmsetup", "resume", "stuck")
    tracer = trace(stuck, healthy, args=("--interval", "200ms"))
    ask(stuck, "three", "three")
    ask(healthy, "three")
    wait_until(lambda: '"three","third"' in tracer.out.text(), "the healthy process's stacks")
    tracer.expect("asp-offcpu: some stacks are [incomplete] because reading", stderr=True)
    assert stranded_threads(tracer) <= 1 + 1
    result = tracer.stop()
    assert all(frames[0] == "[incomplete]" for frames in naps(result, comm="stuck"))
    assert_whole(stacks(result, "third", comm="stack_shapes"), "main", "serve")


@pytest.mark.unsanitized
def test_children_of_a_process_with_countless_mappings_take_bounded_memory():
    tracer = start_asp(*EVERY_SLEEP, "--interval", "100ms", "--", WORKLOADS / "stack_loader")
    before = status_bytes(tracer.pid, "VmHWM")
    tracer.send("swarm\njit")
    wait_until(lambda: '"enter_jit"' in tracer.out.text(), "a stack from after the forks")
    assert status_bytes(tracer.pid, "VmHWM") - before < 128 << 20
    tracer.wait()


MAP_A_DEEP_FILE = """
import ctypes, os
for _ in range(200):
    os.mkdir("d" * 255)
    os.chdir("d" * 255)
fd = os.open("file", os.O_CREAT)
for _ in range(4000):
    ctypes.CDLL(None).mmap(None, 4096, 5, 2, fd, None)
print("ready", flush=True)
input()
"""


@pytest.mark.unsanitized
def test_countless_mappings_of_an_endless_path_take_bounded_memory(tmp_path):
    """/proc lists them in 200 MB."""
    mount(tmp_path, "-t", "tmpfs", "none")
    target = Process(sys.executable, "-c", MAP_A_DEEP_FILE, cwd=tmp_path)
    target.expect("ready")
    tracer = trace(target)
    assert status_bytes(tracer.pid, "VmHWM") < 128 << 20
    assert tracer.stop().rows("stacks")


def test_a_burst_of_new_programs_leaves_nothing_behind():
    """Each program is a file of its own, which asp holds on to and loads."""
    program = WORKLOADS / "stack_once"
    script = (f"read go; for i in $(seq 300); do (cp {program} $i; ./$i; rm $i) & "
              "[ $((i % 20)) = 0 ] && wait; done; echo over; read end; true")
    tracer = start_asp(*EVERY_SLEEP, "--", "sh", "-c", script, cwd=temporary_directory())
    before = descriptors(tracer)
    tracer.send()
    tracer.expect("over", stderr=True)
    wait_until(lambda: descriptors(tracer) <= before + 5, "files to be let go")
    assert stacks(tracer.wait(), "site_a")
