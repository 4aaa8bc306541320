# SPDX-License-Identifier: MIT
"""Java's methods in stacks. `make test-runtimes` runs those that take `java` on each JDK."""
import json
import re
from pathlib import Path

import pytest
import runtime_checks as checks
from harness import WORKLOADS, Process, asp, only_child, start_asp, stopped, wait_until
from profile_support import JSON, total
from runtime_checks import source_frames, switches_of
from stack_tools import EVERY_SLEEP, MARKS, holds, stacks, trace

KINDS = {"interpreted", "inlined", "deoptimised", "callback"}
FOREVER = 10 ** 9
SHOP = "com.shop.Shop."
# So that a method is compiled by a known point, however busy the machine is.
IN_STEP = ["-Xbatch", "-XX:CompileCommand=quiet"]
KINDS_FLAGS = [*IN_STEP, "-XX:CompileCommand=exclude,com.shop.Shop::nap"]
TOMCAT = ":".join(f"/usr/share/java/tomcat10-{name}.jar" for name in (
    "annotations-api api catalina coyote jaspic-api jni juli servlet-api util util-scan".split()))


def pytest_generate_tests(metafunc):
    if "java" in metafunc.fixturenames:
        prefixes = checks.installations(metafunc, "java")
        metafunc.parametrize("java", [prefix / "bin/java" for prefix in prefixes],
                             ids=[prefix.name for prefix in prefixes])


def start_shop(*args, java="java", flags=(), **options):
    return Process(java, *flags, f"-Djava.library.path={WORKLOADS}", "-cp", WORKLOADS,
                   "com.shop.Shop", *args, **options)


def shop(*args, **options):
    process = start_shop(*args, **options)
    process.expect("ready")
    return process


def start_kinds(millis, flags=(), **options):
    """Returns the process, and each thread's stack as Java itself gives it."""
    process = start_shop("kinds", millis, flags=[*KINDS_FLAGS, *flags], **options)
    told = checks.read_told(process, KINDS)
    process.expect("ready")
    return process, told


def threads(pid, names):
    return [task for task in Path(f"/proc/{pid}/task").iterdir()
            if (task / "comm").read_text().strip() in names]


def await_sleep(pid):
    wait_until(lambda: all("futex" in (task / "wchan").read_text() for task in threads(pid, KINDS)),
               "every thread to sleep")


def without(row, name):
    kept = [pair for pair in zip(row["frames"], row["frames_source"]) if pair[0] != name]
    return dict(zip(["frames", "frames_source"], map(list, zip(*kept))))


def assert_as_told(result, told):
    """From 21, Java leaves Thread.runWith out of its own stacks."""
    rows = [without(row, "java.lang.Thread.runWith") for row in result.rows("stacks")
            if SHOP + "nap" in row["frames"] and re.search("JVM_Sleep", " ".join(row["frames"]))]
    checks.assert_as_told(rows, told, "[java]", r"JavaCalls|Interpreter|StubRoutines|.*\$\$Lambda")
    for frames in stacks(result, SHOP + "calledBack"):
        assert holds(frames, SHOP + "throughNative", "Java_com_shop_Shop_throughNative",
                     "native_inner", SHOP + "calledBack")


def test_threads_blocked_since_before_the_start(java):
    process, told = start_kinds(FOREVER, java=java)
    await_sleep(process.pid)
    assert_as_told(asp(*EVERY_SLEEP, "-p", process.pid, 0.1), told)


def test_threads_that_wake(java):
    process, told = start_kinds(20, java=java)
    tracer = trace(process)
    switches = {task: switches_of(task) for task in threads(process.pid, KINDS)}
    wait_until(lambda: all(switches_of(task) > before + 8 for task, before in switches.items()))
    assert_as_told(tracer.stop(), told)


def test_a_split_on_the_cpu(java):
    process = shop("split", "on", java=java, flags=IN_STEP)
    result = checks.check_split_on_cpu(process, ["com.shop.Cart.total", "com.shop.Cart.tax"], 0.8)
    (spin,) = [row for row in result.rows("functions") if row["function"] == "com.shop.Cart.spin"]
    assert (spin["module"], spin["path"]) == ("Shop.java", "com/shop/Shop.java")


def test_a_split_off_the_cpu(java):
    checks.check_split_off_cpu(shop("split", "off", java=java),
                               ["com.shop.Cart.total", "com.shop.Cart.tax"])


def profile(process, samples, rate):
    """Runs until it has that many, however little of the CPU the process gets."""
    def taken():
        lines = tracer.out.text().split("\n")[:-1]
        return sum(json.loads(line)["tables"]["sampling"][0]["samples"] for line in lines)

    tracer = start_asp("profile", "-p", process.pid, "-F", rate, "--exact", "--interval", "100ms",
                       *JSON)
    wait_until(lambda: taken() >= samples, "samples")
    return tracer.stop()


def check_every_instruction(process, samples, rate=1999):
    """No sample may skip a caller, and hardly any may fail to find one."""
    chain = [SHOP + name for name in ("main", "calls", "outer", "middle")]
    rows = [row for row in profile(process, samples, rate).rows("stacks")
            if any(name.startswith(SHOP) or name in MARKS for name in row["frames"])]
    whole = [row for row in rows if row["frames"][0] not in MARKS]
    for row in whole:
        methods = [name for name, _, _ in source_frames(row)]
        assert len(methods) >= 2 and methods[:4] == chain[:len(methods)]
        assert "[java]" not in row["frames"]
    assert total(whole) >= 0.99 * total(rows) and total(whole, under=chain[-1]) > 0.3 * samples


@pytest.mark.parametrize("flags", [
    ["-Xint"],
    ["-XX:TieredStopAtLevel=1"],
    ["-XX:-TieredCompilation"],
    ["-XX:CompileCommand=exclude,com.shop.Shop::middle"],
], ids=["interpreter", "c1", "c2", "mixed"])
def test_prologues_stubs_and_adapters(java, flags):
    check_every_instruction(shop("calls", java=java, flags=[*IN_STEP, "-XX:-Inline", *flags]), 1000)


@pytest.mark.parametrize("mode", ["-Xcomp", "-Xint"])
def test_reused_memory_never_gives_another_name(java, mode):
    """Each step runs one class, unloads it, and runs the other in its place."""
    def step():
        process.send()
        process.expect("ready")

    def let_asp_catch_up():
        seen = tracer.out.text().count("\n")
        wait_until(lambda: tracer.out.text().count("\n") >= seen + 2, "more intervals")

    process = shop("reuse", java=java, flags=[
        *IN_STEP, mode, "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC",
        "-XX:CompileCommand=compileonly,com.shop.Shop$*::work"])
    tracer = trace(process, args=["--interval", "50ms"])
    for _ in range(5):
        with stopped(tracer):
            step()
        let_asp_catch_up()
    result = tracer.stop()
    assert not stacks(result, SHOP + "runFirst", "com.shop.Shop$Other.work")
    assert not stacks(result, SHOP + "runOther", "com.shop.Shop$First.work")
    assert stacks(result, SHOP + "runFirst", "com.shop.Shop$First.work")
    if mode == "-Xcomp":  # an interpreted method may still be there to read
        assert stacks(result, "[java]") and result.stderr.count("their code was freed") == 1


def test_the_threads_of_the_jvm_are_labelled(java):
    process = shop("garbage", java=java, flags=["-XX:+UseG1GC"])
    tracer = trace(process, args=["--by", "tid"])
    process.send()
    process.expect("ready")
    labels = {}
    for row in tracer.stop().rows("stacks"):
        labels.setdefault(row["comm"], set()).update(name for name in row["frames"] if "[" in name)
    assert labels["GC Thread#0"] == labels["G1 Conc#0"] == {"[GC]"}
    assert labels["C1 CompilerThre"] == labels["C2 CompilerThre"] == {"[JIT compiler]"}
    assert "[VM thread]" in labels["VM Thread"] and not labels["Finalizer"]


def test_a_container_and_the_option_for_plumbing():
    process, told = start_kinds(FOREVER, under=checks.CONTAINER)
    pid = only_child(process.pid)
    await_sleep(pid)
    assert_as_told(asp(*EVERY_SLEEP, "-p", pid, 0.1), told)

    result = asp(*EVERY_SLEEP, "--interpreter-frames", "-p", pid, 0.1)
    (frames,) = stacks(result, SHOP + "calledBack")
    assert holds(frames, "JavaCalls::call_helper", "StubRoutines (1)", SHOP + "calledBack")
    assert "com.shop.Shop$$Lambda" in " ".join(frames) and "+0x0" not in " ".join(frames)


def test_calls_inlined_in_native_code_displace_no_method():
    def methods(frames):
        return [name for name in frames if name.startswith(("com.", "java.", "[java]"))]

    process, told = start_kinds(FOREVER)
    await_sleep(process.pid)
    (frames,) = stacks(asp(*EVERY_SLEEP, "--lines", "-p", process.pid, 0.1), "native_inlined")
    assert methods(frames) == [name for name, _, _ in told["callback"]]


def test_wakers():
    process = shop("wake")
    tracer = trace(process, args=["--wakers"])
    process.send()
    process.expect("ready")
    rows = [row for row in tracer.stop().rows("stacks") if SHOP + "takeOrder" in row["frames"]
            and any("pipe_write" in name for name in row["waker_frames"] or [])]
    assert rows and all(holds(row["waker_frames"], SHOP + "wake", SHOP + "placeOrders")
                        for row in rows)


def test_a_stack_too_deep_is_marked():
    process = shop("deep", 400)
    for limit in (), ("--stack-bytes", 16384), ("--max-depth", 100):
        found = stacks(asp(*EVERY_SLEEP, *limit, "-p", process.pid, 0.1), SHOP + "nap")
        assert found and {frames[0] == "[truncated]" for frames in found} == {bool(limit)}
        assert {frames.count(SHOP + "recurse") == 401 for frames in found} == {not limit}


@pytest.mark.undisturbed
@pytest.mark.parametrize("case, method", [("synchronized", "reserve"), ("reentrant", "book")])
def test_a_finding_names_the_contended_method(java, case, method):
    checks.check_finding(shop(case, java=java).pid, "lock-contention",
                         rf"com.shop.Shop.{method} \(Shop.java:\d+\)( > [^(]+)?$")


def test_idle_threads_wait_for_no_lock(java):
    rows = asp(*EVERY_SLEEP, "-p", shop("idle", java=java).pid, 0.2).rows("stacks")
    # Any method can meet one of the JVM's own locks, as when it asks to be compiled.
    rows = [row for row in rows if not any(name.startswith("Mutex::") for name in row["frames"])]
    for method in "awaitWork", "awaitNotice", "awaitConnection", "nap":
        assert {row["reason"] for row in rows if SHOP + method in row["frames"]} \
            <= {"condition", "accept"}
        assert total(rows, "time_ns", under=SHOP + method)


def test_tomcat_shows_the_handler_that_waits(java, tmp_path):
    server = Process(java, "-cp", f"{WORKLOADS}:{TOMCAT}", "com.shop.ShopWeb", 8017, tmp_path)
    server.expect("ready")
    waits = checks.check_waiting_handler(server.pid, lambda: checks.get(8017, "/checkout"),
                                         "com.shop.ShopWeb.askBank", "[java]")
    for frames in (row["frames"] for row in waits):
        assert holds(frames, "com.shop.ShopWeb.doGet", "com.shop.ShopWeb.askBank")
        assert frames.count("org.apache.catalina.core.ApplicationFilterChain.doFilter") == 41
