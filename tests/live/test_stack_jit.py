# SPDX-License-Identifier: MIT
"""Generated code is named from its perf map, which is as untrusted as its process."""
import os
from pathlib import Path

import pytest
from footprint import helper_of
from harness import (NOBODY, Process, asp, only_child, start_asp, stopped, temporary_directory,
                     wait_until)
from stack_tools import ask, assert_whole, install, naps, trace


class Runtime:
    """stack_loader as PID 1 of a container that has a /tmp of its own."""

    def __init__(self, name="runtime", uid=0):
        self.tmp = temporary_directory()
        self.map = self.tmp / "perf-1.map"
        install("stack_loader", self.tmp / name)
        script = (f"mount --bind {self.tmp} /tmp && "
                  f"exec setpriv --reuid={uid} --regid={uid} --clear-groups /tmp/{name}")
        self.process = Process("unshare", "--pid", "--fork", "--mount", "sh", "-c", script)
        self.code = int(self.process.expect("ready").split()[1], 16)
        self.pid = only_child(self.process.pid)

    def entry(self, name):
        return f"{self.code:x} 20 {name}"

    def nap(self):
        tracer = trace(self)
        ask(self.process, "jit")
        return tracer.stop()


def assert_named(result, name):
    assert_whole(naps(result), "main", "enter_jit", name, "nap")


@pytest.mark.matrix
def test_later_entry_of_the_containers_own_map_wins():
    runtime = Runtime()
    name = "JS:*handle request /srv/app.js:12"
    lines = ["\ufeff" + runtime.entry("moved away"), "", runtime.entry(name), "1000 10 other", ""]
    runtime.map.write_bytes("\r\n".join(lines).encode())
    assert_named(runtime.nap(), name)


def test_map_is_read_after_its_process_has_gone():
    runtime = Runtime()
    tracer = trace(runtime)
    with stopped(tracer):
        runtime.map.write_text(runtime.entry("last words") + "\n")
        runtime.process.send("exit")
        runtime.process.wait()
    assert_named(tracer.wait(), "last words")


def test_map_that_appears_grows_and_is_rewritten():
    runtime = Runtime()
    tracer = trace(runtime, args=("--interval", "50ms"))
    for mode, name in (None, "[jit]"), ("a", "first"), ("a", "second"), ("w", "third" * 20):
        if mode:
            with open(runtime.map, mode) as file:
                file.write(runtime.entry(name) + "\n")
        ask(runtime.process, "jit")
        wait_until(lambda: f'"enter_jit","{name}","nap"' in tracer.out.text(), name)
    tracer.stop()


def test_map_that_is_truncated_while_it_is_read():
    def bytes_read():
        return int(Path(f"/proc/{helper_of(tracer)}/io").read_text().split()[1])

    runtime = Runtime()
    runtime.map.write_text("".join(f"{line:x}0 10 old\n" for line in range(1, 2 << 20)))
    tracer = trace(runtime, args=("--interval", "50ms"))
    before = bytes_read()
    ask(runtime.process, "jit")
    wait_until(lambda: bytes_read() > before + (8 << 20), "a part of the map to be read")
    runtime.map.write_text(runtime.entry("rewritten") + "\n")
    ask(runtime.process, "jit")
    wait_until(lambda: '"enter_jit","rewritten","nap"' in tracer.out.text(), "the new name")
    tracer.stop()


@pytest.mark.parametrize("program, advice", [("node", "--perf-basic-prof"),
                                             ("runtime", "/tmp/perf-PID.map")])
def test_with_no_map_one_hint_says_how_to_get_one(program, advice):
    result = Runtime(program).nap()
    assert_named(result, "[jit]")
    assert result.stderr.count(advice) == 1


def plant_fifo(runtime):
    os.mkfifo(runtime.map)


def plant_device(runtime):
    os.mknod(runtime.map, 0o20666, os.makedev(1, 5))


def plant_symlink(runtime):
    (runtime.tmp / "other").write_text(runtime.entry("secret") + "\n")
    runtime.map.symlink_to("other")


def plant_unreadable(runtime):
    runtime.map.write_text(runtime.entry("secret") + "\n")
    runtime.map.chmod(0o600)


def plant_strangers(runtime):
    runtime.map.write_text(runtime.entry("forged") + "\n")
    os.chown(runtime.map, 1234, 1234)


def plant_stale(runtime):
    runtime.map.write_text(runtime.entry("stale") + "\n")
    os.utime(runtime.map, (1, 1))


def plant_utf16(runtime):
    runtime.map.write_text(runtime.entry("wide") + "\n", encoding="utf-16")


def plant_enormous(runtime):
    runtime.map.write_text(runtime.entry("enormous") + "\n")
    os.truncate(runtime.map, 1 << 36)


@pytest.mark.parametrize("plant", [plant_fifo, plant_device, plant_symlink, plant_unreadable,
                                   plant_strangers, plant_stale, plant_utf16, plant_enormous])
def test_suspect_map_is_ignored_with_a_hint(plant):
    runtime = Runtime(uid=NOBODY)
    plant(runtime)
    result = runtime.nap()
    assert_named(result, "[jit]")
    assert result.stderr.count("was ignored") == 1


def test_map_of_an_unprivileged_process():
    runtime = Runtime(uid=NOBODY)
    runtime.map.write_text(runtime.entry("its own") + "\n")
    runtime.map.chmod(0o600)
    os.chown(runtime.map, NOBODY, NOBODY)
    assert_named(runtime.nap(), "its own")


def test_hint_shows_in_plain_asp_and_in_a_replay(tmp_path):
    runtime = Runtime("node")
    tracer = start_asp("triage", "-p", runtime.pid, "--exact", "-o", tmp_path / "run.asp", 60)
    ask(runtime.process, "jit")
    assert tracer.stop().stderr.count("--perf-basic-prof") == 1
    replay = asp("report", tmp_path / "run.asp", "--only", "offcpu", "--format", "folded")
    assert "[jit]" in replay.stdout and replay.stderr.count("--perf-basic-prof") == 1
