# SPDX-License-Identifier: MIT
"""Pods and containers are named from the node's files, and nothing else is taken from those."""
import gzip
import os
import zlib

from harness import Process, asp, start_asp, wait_until, workload
from node_files import Node, new_id

SECRET = "hunter2"
FAST = ["--only", "tsa", "--interval", "50ms"]


def sleeper(cgroup=None):
    return Process("sleep", "1h", cgroup=cgroup).pid


def names_in(path):
    return {row["pid"]: (row["container"], row["namespace"], row["pod"], row["container_name"])
            for row in asp("report", path, "--only", "containers", "--format", "json")
            .rows("processes")}


def record_until(recorder, path, *texts):
    def has_all():
        so_far = zlib.decompressobj(wbits=31).decompress(path.read_bytes())
        return all(text.encode() in so_far for text in texts)

    wait_until(has_all, f"{texts} in the recording")


def start_recorder(node, path, pids):
    return start_asp("record", *FAST, "-p", ",".join(map(str, pids)), "-o", path, under=node.under)


def test_each_layout_is_named(tmp_path):
    node, path, expected = Node(), tmp_path / "run.asp", {}

    def add(cgroup, *names):
        expected[sleeper(cgroup)] = names

    for runtime in "containerd", "containerd-cgroupfs", "crio", "crio-cgroupfs":
        names = new_id(), "shop", f"{runtime}-7d9f.x", "side-car"
        add(node.pod(*names, runtime), *names)
    for uid in None, os.urandom(16).hex():  # the second is a static pod's
        sandbox = new_id(), "kube-system", "etcd-0", None
        add(node.pod(*sandbox, uid=uid), *sandbox)
    cut = new_id(), "n" * 63, "p" * 140, "its-id-is-cut"
    add(node.pod(*cut), *cut)
    add(node.docker(id := new_id(), "web_1", SECRET), id, None, None, "web_1")
    add(node.cgroup(f"docker/{id}"), id, None, None, "web_1")
    add(node.cgroup(f"machine.slice/libpod-{(other := new_id())}.scope"), other, None, None, None)
    # It cannot pass for another by naming a cgroup of its own after that.
    add(node.cgroup(f"docker/{id}/{cut[0]}"), id, None, None, "web_1")
    for number in range(24):  # in all, more than are looked up at once
        names = new_id(), "many", f"pod-{number}", "app"
        add(node.pod(*names), *names)
    outside = sleeper(), sleeper(node.pod(new_id(), "shop", "watched", "app", "conmon"))

    recorder = start_recorder(node, path, [*expected, *outside])
    record_until(recorder, path, *{f'"{name}"' for _, _, *names in expected.values()
                                   for name in names if name and len(name) < 24})
    recorder.stop()
    assert names_in(path) == expected
    assert SECRET.encode() not in gzip.open(path).read()


def test_bad_files_give_no_name(tmp_path):
    node, path, ids = Node(), tmp_path / "run.asp", []

    def config():
        ids.append(new_id())
        return node.docker_config(ids[-1])

    os.mkfifo(config())
    config().mkdir()
    (tmp_path / "private").write_text(f'{{"Name":"/{SECRET}"}}')
    config().symlink_to(tmp_path / "private")
    for text in ("", '{"Name":"/cut', '{"Name":"/a\\u001b[2J"}', '{"Name":"/<b>"}',
                 '{"Name":"/a\0b"}', f'{{"Name":"/{"x" * 200}"}}', "[" * 100_000,
                 f'{{"Name":["/{SECRET}"],"Path":"/{SECRET}"}}', f'{{"Name":1,"/{SECRET}":2}}'):
        config().write_text(text)
    with config().open("w") as huge:
        huge.truncate(1 << 40)
    ids += [new_id() for _ in range(3)]
    node.link_log(ids[-1], "a\nb", "\x1b[2J", "<b>")
    node.link_log(ids[-2][:20], "shop", "another", "app")
    node.link_log(ids[-3] + "0", "shop", "another", "app")
    for junk in "_", "__", "__-", "a_b_c-.log", "a_b_":
        (node.root / "log/containers" / junk).touch()
        (node.root / "log/pods" / junk).touch()
    expected = {sleeper(node.cgroup(f"docker/{id}")): (id, None, None, None) for id in ids}
    good = new_id(), None, None, "good"
    expected[sleeper(node.docker(good[0], "good", SECRET))] = good

    recorder = start_recorder(node, path, expected)
    record_until(recorder, path, '"good"')
    recorder.stop()
    assert names_in(path) == expected


def test_a_process_that_is_moved_and_named_late(tmp_path):
    node, path, id, pid = Node(), tmp_path / "run.asp", new_id(), sleeper()
    recorder = start_asp("record", "--only", "tsa", "--interval", "10ms", "-p", pid, "-o", path,
                         under=node.under)
    record_until(recorder, path, '"threads"')
    node.pod(id, "shop", "web-0", None).add(pid)
    record_until(recorder, path, '"web-0"')
    node.link_log(id, "shop", "web-0", "late")
    record_until(recorder, path, '"late"')
    recorder.stop()
    assert names_in(path) == {pid: (id, "shop", "web-0", "late")}


def test_a_finding_names_its_pod_in_every_output(tmp_path, browser):
    node, id, place = Node(), new_id(), "pod shop/web-0, container app"
    stuck = workload("lock_users", "ring", 2, cgroup=node.pod(id, "shop", "web-0", "app"))
    stuck.expect("ready")
    recorder = start_asp("record", *FAST, "-p", stuck.pid, "--keep", "2s", "--after", 0,
                         "--save-on", "deadlock", "--no-final-save", "-o", tmp_path,
                         under=node.under)
    assert f"({stuck.pid}), {place}: " in recorder.expect("asp-record: saved ", stderr=True)
    recorder.stop()

    (path,) = tmp_path.iterdir()
    finding = asp("report", path, "--format", "json").rows("findings")[0]
    assert {"kind": "deadlock", "container": id, "container_name": "app", "pod": "web-0",
            "namespace": "shop"}.items() <= finding.items()
    assert f"\n  in:   {place}\n" in asp("report", path).stdout
    asp("report", path, "-o", tmp_path / "page.html")
    browser.open(tmp_path / "page.html")
    assert f"In{place}" in browser.each(".finding .detail")

    asp("record", *FAST, "--skip", "containers", "-p", stuck.pid, "-o", tmp_path / "bare.asp",
        "100ms", under=node.under)
    assert id.encode() not in gzip.open(tmp_path / "bare.asp").read()
