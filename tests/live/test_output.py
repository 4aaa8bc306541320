# SPDX-License-Identifier: MIT
"""What -o does to the file that is there, and who can read the one that it leaves."""
import gzip
import os
import signal
import stat
import time

import pytest

from harness import ASP, NOBODY, Process, asp, defer, run, start_asp, wait_until
from test_record import FIXTURE, commits, tables

USER = 1234
SUDO = {"SUDO_UID": str(USER), "SUDO_GID": str(USER + 1)}
RECORD = "record", "--only", "use"


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def access(path):
    status = path.stat()
    return stat.S_IMODE(status.st_mode), status.st_uid, status.st_gid


def mount(*args):
    run("mount", *args)
    defer(lambda: run("umount", args[-1]))


@pytest.mark.parametrize("name, pack", [("r.html", bytes), ("kept", bytes),
                                        ("r.txt", gzip.compress)])
def test_a_page_is_replaced_only_with_force(tmp_path, name, pack):
    path, page = tmp_path / name, pack(asp("report", FIXTURE, "--format", "html").stdout.encode())
    path.write_bytes(page)
    for command in ("triage", "--only", "use", "50ms"), ("report", FIXTURE), ("doctor",):
        assert "--force" in asp(*command, "-o", path, status=1).stderr
    assert contents(tmp_path) == {name: page}
    asp("report", FIXTURE, "--to", 1, "-o", path, "--force")
    assert list(tmp_path.iterdir()) == [path] and path.read_bytes() != page


def test_the_exporter_replaces_no_recording(tmp_path):
    (tmp_path / "a.prom").write_bytes(FIXTURE.read_bytes())
    assert "holds a recording" in asp("export", "--only", "use", "--duration", "50ms", "-o",
                                      tmp_path / "a.prom", status=1).stderr
    assert contents(tmp_path) == {"a.prom": FIXTURE.read_bytes()}


@pytest.mark.parametrize("name", ["a.asp", "a.html"])
@pytest.mark.parametrize("command", [RECORD, ("runqlat",)], ids=["record", "runqlat"])
def test_a_run_that_fails_to_start_leaves_the_old_file_and_no_new_one(tmp_path, command, name):
    (tmp_path / name).write_bytes(b"precious")
    for path in name, f"new-{name}":
        asp(*command, "--force", "-o", tmp_path / path, "--", "/nonexistent", status=1)
    assert contents(tmp_path) == {name: b"precious"}


def test_a_kill_before_the_first_interval_leaves_the_old_recording(tmp_path):
    path = tmp_path / "a.asp"
    path.write_bytes(b"precious")
    start_asp(*RECORD, "--interval", "1h", "--force", "-o", path).stop(signal.SIGKILL, status=None)
    assert path.read_bytes() == b"precious"
    recorder = start_asp(*RECORD, "--interval", "20ms", "--force", "-o", path)
    wait_until(lambda: path.read_bytes() != b"precious", "the first interval")
    recorder.stop(signal.SIGKILL, status=None)
    assert "use" in tables(path) and list(tmp_path.iterdir()) == [path]


def test_a_full_disk_leaves_the_old_file(tmp_path):
    mount("-t", "tmpfs", "-o", "size=16k", "tmpfs", tmp_path)
    (tmp_path / "r.html").write_bytes(b"precious")
    assert "free some space" in asp("report", FIXTURE, "--force", "-o", tmp_path / "r.html",
                                    status=1).stderr
    assert contents(tmp_path) == {"r.html": b"precious"}


@pytest.mark.parametrize("how", ["new", "replacing", "redirected"])
def test_force_does_not_touch_a_file_that_is_being_written(tmp_path, how):
    path, args = tmp_path / "a.asp", (*RECORD, "--interval", "20ms", "--force", "-o")
    if how == "replacing":
        path.write_bytes(gzip.compress(b"old"))
    if how == "redirected":
        with open(path, "wb") as file:
            recorder = start_asp(*args, "-", stdout=file)
    else:
        recorder = start_asp(*args, path)
    wait_until(lambda: commits(path) > 2, "two intervals")
    for command in (*RECORD, "50ms"), ("report", FIXTURE):
        assert "still writing" in asp(*command, "--force", "-o", path, status=1).stderr
    recorder.stop()
    assert not asp("report", path).stderr


def test_a_file_that_takes_the_name_meanwhile_is_kept(tmp_path):
    path = tmp_path / "a.asp"
    path.write_bytes(b"old")
    recorder = start_asp(*RECORD, "--interval", "1h", "--force", "-o", path)
    path.rename(tmp_path / "moved")
    path.write_bytes(b"precious")
    said = recorder.stop(status=1).stderr
    (draft,) = tmp_path.glob(".*")
    assert path.read_bytes() == b"precious" and draft.name in said and "use" in tables(draft)


def test_recorders_started_together_choose_different_names(tmp_path):
    taken = {tmp_path / time.strftime("asp-%Y%m%d-%H%M%S.asp", time.localtime(time.time() + ahead))
             for ahead in range(60)}
    for path in taken:
        path.write_bytes(b"precious")
    for recorder in [Process(ASP, *RECORD, "--force", "50ms", cwd=tmp_path) for _ in range(3)]:
        recorder.wait()
    made = set(tmp_path.iterdir()) - taken
    assert len(made) == 3 and all("use" in tables(path) for path in made)
    assert {path.read_bytes() for path in taken} == {b"precious"}


@pytest.mark.parametrize("command, name", [
    ((*RECORD, "50ms"), "a.asp"), ((*RECORD, "--keep", "1m", "50ms"), "a.asp"),
    (("runqlat", "10ms", 1), "a.html"), (("triage", "--only", "use", "50ms"), "a.json"),
    (("offcpu", "10ms"), "a.txt"), (("report", FIXTURE), "a.pb.gz"),
    (("tsa", "--locks", "10ms", 1), "a.json")])
def test_stacks_and_recordings_are_for_whoever_ran_sudo(tmp_path, command, name):
    asp(*command, "-o", tmp_path / name, env=SUDO, umask=0)
    (path,) = tmp_path.iterdir()
    assert access(path) == (0o600, USER, USER + 1)


def test_nothing_reaches_the_owner_of_the_file_that_is_replaced(tmp_path):
    path = tmp_path / "a.folded"
    path.write_bytes(b"")
    os.chown(path, NOBODY, NOBODY)
    with open(path, "rb") as spy:
        asp("report", FIXTURE, "-o", path, env=SUDO)
        assert not spy.read()
    assert access(path) == (0o600, USER, USER + 1) and b"look_up" in path.read_bytes()


def test_metrics_stay_readable_by_their_scraper(tmp_path):
    path = tmp_path / "a.prom"
    asp("report", FIXTURE, "-o", path, env=SUDO)
    assert access(path) == (0o644, 0, 0)
    os.chown(path, 0, NOBODY)
    path.chmod(0o640)
    asp("report", FIXTURE, "-o", path, env=SUDO)
    assert access(path) == (0o640, 0, NOBODY)


@pytest.mark.parametrize("owner, mode", [(0, 0o1777), (NOBODY, 0o755)], ids=["tmp", "home"])
def test_a_link_that_another_user_planted_is_not_followed(tmp_path, owner, mode):
    safe, shared = tmp_path / "safe", tmp_path / "shared"
    safe.mkdir()
    shared.mkdir()
    os.chown(shared, owner, 0)
    shared.chmod(mode)
    (safe / "file").write_bytes(b"precious")
    for name, target in ("file", "../safe/file"), ("dangling", safe / "new"), ("dir", safe):
        (shared / name).symlink_to(target)
        os.lchown(shared / name, NOBODY, NOBODY)
    for *command, path in [("report", FIXTURE, "--force", "file"), ("report", FIXTURE, "dangling"),
                           ("report", FIXTURE, "dir/file"), (*RECORD, "--keep", 1, "50ms", "dir"),
                           ("export", "--only", "use", "--duration", "50ms", "dir/a.prom")]:
        assert f"link of user {NOBODY}" in asp(*command, "-o", shared / path, status=1).stderr
    assert contents(safe) == {"file": b"precious"}

    os.lchown(shared / "file", USER, USER)
    asp("report", FIXTURE, "-o", shared / "file", env=SUDO)
    assert (shared / "file").is_symlink() and b"look_up" in (safe / "file").read_bytes()


def test_a_fifo_is_written_to_unless_another_user_planted_it(tmp_path):
    path = tmp_path / "fifo"
    os.mkfifo(path)
    reader = Process("cat", path)
    asp("report", FIXTURE, "-o", path)
    assert reader.wait().stdout == asp("report", FIXTURE).stdout
    Process("cat", path)
    tmp_path.chmod(0o777)
    os.chown(path, NOBODY, NOBODY)
    assert "FIFO of user" in asp("report", FIXTURE, "-o", path, status=1).stderr


def test_devices_and_descriptors_are_written_to(tmp_path):
    text, log = asp("report", FIXTURE).stdout, tmp_path / "log"
    mount("-t", "tmpfs", "tmpfs", tmp_path)
    os.mknod(tmp_path / "null", stat.S_IFCHR | 0o644, os.makedev(1, 3))
    asp(*RECORD, "50ms", "-o", tmp_path / "null", env=SUDO)
    assert (tmp_path / "null").is_char_device() and access(tmp_path / "null") == (0o644, 0, 0)
    log.write_text("earlier\n")
    run("sh", "-c", f"{ASP} report {FIXTURE} -o /dev/stdout >>{log}")
    assert log.read_text() == "earlier\n" + text
    assert run("sh", "-c", f"{ASP} report {FIXTURE} -o /dev/stdout | cat").stdout == text


def test_a_file_that_cannot_be_renamed_over_is_filled(tmp_path):
    """A container is often given a single file, as a mount point."""
    outside, inside = tmp_path / "outside", tmp_path / "inside.asp"
    outside.write_bytes(b"precious" * 10000)
    inside.touch()
    mount("--bind", outside, inside)
    asp(*RECORD, "--force", "-o", inside, "--", "/nonexistent", status=1)
    assert outside.read_bytes() == b"precious" * 10000
    asp(*RECORD, "--force", "-o", inside, "--interval", "20ms", "100ms")
    assert not asp("report", outside).stderr and access(outside)[0] == 0o600
    assert set(tmp_path.iterdir()) == {outside, inside}


def test_an_empty_private_file_is_filled_for_whoever_holds_it_open(tmp_path):
    path = tmp_path / "from-mktemp"
    path.touch(0o600)
    with open(path, "rb") as held:
        asp(*RECORD, "-o", path, "50ms")
        assert gzip.decompress(held.read()).endswith(b'{"type":"end"}\n')
