#!/usr/bin/python3
# SPDX-License-Identifier: MIT
"""slow_web.py threads|one|loop ADDRESS [PEM]: an HTTP server whose paths say how to be slow.

It serves with a thread for each connection, with one thread, or on an event loop. ADDRESS is a port
or a path. A request such as /nap/50/call/8001/nap/30 does each step in turn, and a call passes on
the rest. Each nap prints the seconds that it really took, and those that it surely slept.
"""
import asyncio
import os
import resource
import socket
import ssl
import struct
import subprocess
import sys
import threading
import time
from pathlib import Path

REPLY = b"HTTP/1.1 %d -\r\nContent-Length: 2\r\n\r\n"
lock, news = threading.Lock(), threading.Event()


def new_socket(address: str) -> tuple[socket.socket, str | tuple[str, int]]:
    if address.isdigit():
        return socket.socket(), ("127.0.0.1", int(address))
    return socket.socket(socket.AF_UNIX), "\0" + address


def awake_time() -> float:
    """The seconds that this thread has run, or waited for a CPU."""
    with open("/proc/thread-self/schedstat", "rb", buffering=0) as schedstat:
        return time.thread_time() + int(schedstat.read().split()[1]) / 1e9


def times_blocked() -> int:
    return resource.getrusage(resource.RUSAGE_THREAD).ru_nvcsw


def nap(ms: str) -> None:
    """Again, if a stall on the way to sleep has used up all of the time."""
    has_slept = False
    while not has_slept:
        awake, start, blocked = awake_time(), time.monotonic(), times_blocked()
        time.sleep(int(ms) / 1000)
        has_slept = times_blocked() > blocked
        took, awake = time.monotonic() - start, awake_time() - awake
        os.write(1, b"napped %f %f\n" % (took, min(max(took - awake, 0), int(ms) / 1000)))


def await_caller(pid: str) -> None:
    """Until it waits for the reply. What a callee does before that costs the caller nothing.

    Its state would not do, since that changes while it is still on its CPU.
    """
    threads = Path(f"/proc/{pid}/task")
    while any("running" in syscall.read_text() for syscall in threads.glob("*/syscall")):
        os.sched_yield()


def burn(ms: str) -> None:
    end = time.thread_time() + int(ms) / 1000
    while time.thread_time() < end:
        sum(range(2000))


def hold(ms: str) -> None:
    with lock:
        print("holding", flush=True)
        nap(ms)


def enter(_: str) -> None:
    with lock:
        pass


def listen(ms: str) -> None:
    news.wait(int(ms) / 1000)


def spawn(ms: str) -> None:
    subprocess.run(["sleep", str(int(ms) / 1000)], check=True)


def look_up(name: str) -> None:
    question = b"".join(bytes([len(part)]) + part.encode() for part in name.split("."))
    with socket.socket(type=socket.SOCK_DGRAM) as resolver:
        resolver.connect(("127.0.0.1", 53))
        resolver.send(struct.pack(">6H", 7, 0x100, 1, 0, 0, 0) + question + b"\0\0\1\0\1")
        resolver.recv(512)


def request_for(steps: list[str]) -> bytes:
    return b"GET /%s HTTP/1.1\r\n\r\n" % "/".join(steps).encode()


def call(address: str, steps: list[str], times: int = 1) -> None:
    peer, where = new_socket(address)
    with peer:
        peer.connect(where)
        for _ in range(times):
            peer.sendall(request_for(steps))
            peer.recv(4096)


def steps_of(request: bytes) -> list[str]:
    return request.split()[1].decode().partition("?")[0].strip("/").split("/")


def answer(client: socket.socket, steps: list[str]) -> None:
    for at in range(0, len(steps) - 1, 2):
        step, value = steps[at:at + 2]
        if step in ("call", "repeat"):
            call(value, steps[at + 2:], 200 if step == "repeat" else 1)
            break
        if step == "status":
            return client.sendall(REPLY % int(value) + b"no")
        if step == "split":
            client.sendall(REPLY % 200)
            return client.sendall(b"ok")
        globals()[step](value)
    client.sendall(REPLY % 200 + b"ok")


def serve(client: socket.socket) -> None:
    if len(sys.argv) > 3:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(sys.argv[3])
        client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        client = context.wrap_socket(client, server_side=True)
    with client:
        while request := client.recv(4096):
            answer(client, steps_of(request))


async def answer_later(writer: asyncio.StreamWriter, steps: list[str]) -> None:
    if steps[0] == "hold":
        print("holding", flush=True)
    if steps[0] in ("nap", "hold"):
        await asyncio.sleep(int(steps[1]) / 1000)
    elif steps[0] == "burn":
        burn(steps[1])
    elif steps[0] == "call":
        reader, peer = await asyncio.open_connection("127.0.0.1", steps[1])
        peer.write(request_for(steps[2:]))
        await reader.read(4096)
        peer.close()
    writer.write(REPLY % 200 + b"ok")


async def serve_loop(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    """It does not wait for one reply before it reads the next request."""
    async with asyncio.TaskGroup() as tasks:
        while request := await reader.read(4096):
            for one in request.split(b"\r\n\r\n")[:-1]:
                tasks.create_task(answer_later(writer, steps_of(one)))
    writer.close()


async def run_loop(listener: socket.socket) -> None:
    await (await asyncio.start_server(serve_loop, sock=listener)).serve_forever()


def main() -> None:
    listener, where = new_socket(sys.argv[2])
    listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    listener.bind(where)
    listener.listen(1024)
    print("ready", flush=True)
    if sys.argv[1] == "loop":
        asyncio.run(run_loop(listener))
    while True:
        client = listener.accept()[0]
        if sys.argv[1] == "one":
            serve(client)
        else:
            threading.Thread(target=serve, args=[client]).start()


main()
