# SPDX-License-Identifier: MIT
"""usage: shop.py MODE [ARGUMENT]. Python whose stacks are known. Each mode is a function below."""
import ctypes
import importlib
import json
import mmap
import os
import sys
import threading
import time
from types import CodeType, FrameType
from typing import Any, Callable, Iterator, Optional

told: set[str] = set()
nap_seconds = 0.0


def say(line: str) -> None:
    os.write(1, f"{line}\n".encode())


def await_go() -> None:
    say("ready")
    sys.stdin.readline()


def tell(kind: str) -> float:
    """Prints its caller's stack, once, as Python itself sees it. Returns how long to sleep."""
    frame: Optional[FrameType] = sys._getframe(1)
    stack = []
    while frame and kind not in told:
        code = frame.f_code
        stack.append((getattr(code, "co_qualname", code.co_name), code.co_filename, frame.f_lineno))
        frame = frame.f_back
    if stack:
        told.add(kind)
        say("stack " + json.dumps({kind: stack[::-1]}))
    return nap_seconds


def wait(kind: str) -> None:
    while True:
        time.sleep(tell(kind))


class Order:
    def __init__(self, kind: str = "") -> None:
        if kind:
            wait(kind)


def in_constructor() -> None:
    for kind in [""] * 100 + ["constructor"]:  # by then the call has been specialised
        Order(kind)


def in_generator() -> None:
    def items() -> Iterator[int]:
        yield 1
        wait("generator")

    def relay() -> Iterator[int]:
        yield from items()

    sum(relay())


def in_coroutine() -> None:
    import asyncio

    async def blocks_the_loop() -> None:
        await asyncio.sleep(0)
        wait("coroutine")

    async def serve() -> None:
        await blocks_the_loop()

    asyncio.run(serve())


def called_back() -> None:
    wait("callback")


def in_callback() -> None:
    library = ctypes.CDLL(os.path.join(os.path.dirname(__file__), "libcall_back.so"))
    library.native_outer(ctypes.CFUNCTYPE(None)(called_back))


def größe() -> None:
    合計()


def 合計() -> None:
    wait("unicode")


def kinds(seconds: str) -> None:
    """A thread for each kind of call, which sleeps in it for that long at a time."""
    global nap_seconds
    nap_seconds = float(seconds)
    for target in in_constructor, in_generator, in_coroutine, in_callback, größe:
        threading.Thread(target=target, daemon=True).start()
    wait("main")


def greenlets() -> None:
    """Two take turns. The first to start has started the second from deep in the native stack."""
    global nap_seconds
    nap_seconds = 0.002
    gevent = importlib.import_module("gevent")

    def take_turns(kind: str) -> None:
        while True:
            time.sleep(tell(kind))
            gevent.sleep(0)

    def start_second(depth: int) -> None:
        if depth:
            list(map(start_second, [depth - 1]))
        else:
            gevent.get_hub().loop.run_callback(gevent.getcurrent().switch)
            gevent.Greenlet(take_turns, "second").switch()

    def first() -> None:
        start_second(5)
        take_turns("first")

    gevent.spawn(first).join()


def spin(seconds: float) -> None:
    end = time.thread_time() + seconds
    while time.thread_time() < end:
        sum(range(2000))


class Cart:
    def total(self, spend: Callable[[float], None]) -> None:
        spend(0.07)

    def tax(self, spend: Callable[[float], None]) -> None:
        spend(0.03)


def split(place: str) -> None:
    """Spends 70% of a second in one method and 30% in another, and prints the true share."""
    spend, clock = (spin, time.thread_time) if place == "on" else (time.sleep, time.monotonic)
    spent = [0.0, 0.0]
    await_go()
    for _ in range(10):
        for which, method in enumerate([Cart().total, Cart().tax]):
            start = clock()
            method(spend)
            spent[which] += clock() - start
    say(f"done {spent[0] / sum(spent)}")
    sys.stdin.readline()


def price(count: int) -> int:
    """Heavier than discount(), though each of its lines is lighter."""
    first = sum(range(count))
    second = sum(range(count))
    third = sum(range(count))
    fourth = sum(range(count))
    fifth = sum(range(count))
    sixth = sum(range(count))
    return first + second + third + fourth + fifth + sixth


def discount(count: int) -> int:
    return sum(range(2 * count))


def hot() -> None:
    say("ready")
    while True:
        price(10_000)
        discount(10_000)


def serve_in_child() -> None:
    say("forked")
    while True:
        time.sleep(0.1)


def workers(count: str) -> None:
    """Half are forked at once, and half when told."""
    for number in range(int(count)):
        if number == int(count) // 2:
            await_go()
        if not os.fork():
            serve_in_child()
    sys.stdin.readline()


def take_order(fd: int) -> None:
    while os.read(fd, 1):
        pass


def place_orders(fd: int) -> None:
    for _ in range(20):
        time.sleep(0.005)
        os.write(fd, b".")


def wake() -> None:
    out, into = os.pipe()
    threading.Thread(target=take_order, args=[out], daemon=True).start()
    await_go()
    place_orders(into)
    await_go()


def load_page(fd: int) -> None:
    os.preadv(fd, [mmap.mmap(-1, 4096)], 0)


def disk(path: str) -> None:
    fd = os.open(path, os.O_RDONLY | os.O_DIRECT)
    await_go()
    for _ in range(20):
        load_page(fd)
    await_go()


def nap() -> None:
    time.sleep(0.002)


def copy_of_nap(name: str) -> CodeType:
    names: dict[str, Any] = {"co_name": name}
    if hasattr(nap.__code__, "co_qualname"):
        names["co_qualname"] = name
    return nap.__code__.replace(**names)


def reuse() -> None:
    """Runs 20 functions and frees them. Others, which never run, take their addresses."""
    await_go()
    codes = [copy_of_nap("real_one") for _ in range(20)]
    addresses = set(map(id, codes))
    while codes:
        exec(codes.pop())
    others = [copy_of_nap("impostor") for _ in range(1000)]
    say(f"reused {len(addresses & set(map(id, others)))}")
    sys.stdin.readline()


def recurse(depth: int) -> None:
    return recurse(depth - 1) if depth else wait("deep")


def deep(seconds: str) -> None:
    global nap_seconds
    nap_seconds = float(seconds)
    recurse(600)


def future() -> None:
    """Claims to be Python 3.99."""
    version = ctypes.c_ulong.in_dll(ctypes.pythonapi, "Py_Version")
    page = ctypes.c_void_p(ctypes.addressof(version) & -mmap.PAGESIZE)
    ctypes.CDLL(None).mprotect(page, 1, mmap.PROT_READ | mmap.PROT_WRITE | mmap.PROT_EXEC)
    version.value = 0x036300f0
    await_go()


globals()[sys.argv[1]](*sys.argv[2:])
