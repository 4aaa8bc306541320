# SPDX-License-Identifier: MIT
"""asp-profile on one small program in each language, built and run by the real tools."""
import json
import re
from pathlib import Path

import pytest

from harness import WORKLOADS, Process, run, start_asp, wait_until
from profile_support import JSON, total

# A perf map's name has only the PID, so each runtime gets a /tmp of its own, as in a container.
OWN_TMP = ("unshare", "--mount", "sh", "-c", 'mount -t tmpfs tmp /tmp && exec "$@"', "sh")
JAVA = ("java", "-XX:-Inline", "-Xbatch", "-XX:+UseSerialGC", "-cp", WORKLOADS)


def start(*argv, **options):
    program = Process(*argv, **options)
    program.expect("ready")
    return program


def profile(program):
    """Runs until it has 200 samples, however little of the CPU the program gets."""
    def samples():
        lines = tracer.out.text().split("\n")[:-1]
        return sum(json.loads(line)["tables"]["sampling"][0]["samples"] for line in lines)

    tracer = start_asp("profile", "-p", program.pid, "-F", 999, "--exact", "--interval", "100ms",
                       *JSON)
    wait_until(lambda: samples() >= 200, "samples")
    return tracer.stop()


def share_with(result, *callers):
    """Of whole stacks that hold frames with these names in them, one right after another."""
    def matches(frames):
        return not frames[0].startswith("[") and any(
            all(name in frame for name, frame in zip(callers, frames[at:]))
            for at in range(len(frames) - len(callers) + 1))

    stacks = result.rows("stacks")
    return total([row for row in stacks if matches(row["frames"])]) / total(stacks)


@pytest.mark.parametrize("name, callers", [
    ("hot_cc", ["shop::hot_outer", "shop::hot_middle", "shop::Basket<long>::hot_leaf"]),
    ("hot_rs", ["hot_rs::hot_outer", "hot_rs::hot_middle", "hot_rs::hot_leaf"]),
    ("hot_go", ["main.hot_outer", "main.hot_middle", "main.hot_leaf"]),
])
def test_compiled_languages(name, callers):
    assert share_with(profile(start(WORKLOADS / name)), *callers) > 0.8


@pytest.mark.parametrize("flags", [[], ["--perf-basic-prof", "--interpreted-frames-native-stack"]])
def test_node_with_and_without_a_map(flags, tmp_path):
    node = start("node", *flags, WORKLOADS / "hot.js", under=OWN_TMP, cwd=tmp_path)
    assert share_with(profile(node), "hot_outer", "hot_middle", "hot_leaf") > 0.6


def make_java_unknown(pid):
    """Changes the version in the JVM's description of itself."""
    maps = Path(f"/proc/{pid}/maps").read_text()
    base, library = re.search(r"^(\w+)-.* (/.*/libjvm.so)$", maps, re.M).groups()
    symbol = re.search(r"(\w+) d _ZN19Abstract_VM_Version17_vm_major_versionE",
                       run("nm", "--no-sort", library).stdout)
    with open(f"/proc/{pid}/mem", "r+b", buffering=0) as memory:
        memory.seek(int(base, 16) + int(symbol[1], 16))
        memory.write(bytes([99]))


def test_an_unknown_java_says_how_to_get_a_map_and_then_uses_it():
    java = start(*JAVA, "-XX:+PreserveFramePointer", "Hot", under=OWN_TMP)
    make_java_unknown(java.pid)
    unmapped = profile(java)
    assert share_with(unmapped, "[jit]") > 0.6 and "hot_leaf" not in unmapped.stdout
    (hint,) = [line for line in unmapped.stderr.splitlines() if "HotSpot 11, 17, 21 or 25" in line]
    assert "-XX:+PreserveFramePointer" in hint and "jcmd PID Compiler.perfmap" in hint

    run("nsenter", "--mount", "--target", java.pid, "jcmd", java.pid, "Compiler.perfmap")
    assert share_with(profile(java), "Hot.hot_outer", "Hot.hot_middle", "Hot.hot_leaf") > 0.6
