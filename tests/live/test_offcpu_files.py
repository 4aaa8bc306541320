# SPDX-License-Identifier: MIT
"""The files that asp-offcpu puts waits down to, for triage."""
import mmap

import pytest
from harness import start_asp, workload
from mounts import SlowFuse

PAGES = 16


@pytest.mark.parametrize("step", ["touch_pages", "read_pages"])
def test_a_wait_for_storage_has_its_file(tmp_path, step):
    slow = SlowFuse(tmp_path / "slow", bytes(PAGES * mmap.PAGESIZE))
    path = f"{tmp_path}/slow/program"
    load = workload("file_io", step, path)
    load.expect("ready")
    tracer = start_asp("offcpu", "-p", load.pid, "--exact", "--format", "json")
    load.send()
    load.expect("done")
    # It may also wait for a page of its own code.
    rows = [row for row in tracer.stop().rows("files") if row["filesystem"] == "fuse"]
    assert {row["file"] for row in rows} == {path}
    assert sum(row["time_ns"] for row in rows) > PAGES * slow.delay * 1e9 / 2
