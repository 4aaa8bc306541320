# SPDX-License-Identifier: MIT
import json
import os
import subprocess

from rig import WORKLOAD_CPUS, Bench, Process, RunTime, Work, asp, empty_probe, peer

READS = 64_000


def compare(bench: Bench, device: str) -> None:
    def work() -> Work:
        fio = Process("fio", "--name=reads", f"--filename={device}", "--rw=randread", "--bs=4k",
                      "--direct=1", "--ioengine=libaio", "--iodepth=32", f"--io_size={4 * READS}k",
                      "--output-format=json", cpus=WORKLOAD_CPUS)
        fio.wait()
        reads = json.loads(fio.stdout())["jobs"][0]["read"]
        fio.close()
        return Work(reads["total_ios"], reads["runtime"] * 1_000_000)

    _, ours, _, theirs = bench.compare(
        "biolat: a 4 KiB read by fio, from a loop device in memory", RunTime(work),
        empty_probe("block_rq_issue", "block_rq_complete"),
        asp("biolat"),
        asp("biolat", "--by", "pid", label="asp-biolat --by pid"),
        peer("biolatency"))
    bench.target_ratio(ours, theirs, 1 / 2)
    bench.target_footprint(ours)


def run(bench: Bench) -> None:
    backing = os.memfd_create("disk")
    os.ftruncate(backing, 1 << 20)
    device = subprocess.check_output(["losetup", "--find", "--show", f"/proc/self/fd/{backing}"],
                                     pass_fds=[backing], text=True).strip()
    try:
        compare(bench, device)
    finally:
        subprocess.check_call(["losetup", "--detach", device])
        os.close(backing)
