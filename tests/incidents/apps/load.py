#!/usr/bin/python3
# SPDX-License-Identifier: MIT
"""Sends requests until it is killed, and prints "ready" once the server is warm.

A line of input starts a measurement, and the next prints it as JSON.
"""
import argparse
import asyncio
import itertools
import json
import random
import re
import ssl
import sys
import time
from urllib.parse import urlsplit

Connection = tuple[asyncio.StreamReader, asyncio.StreamWriter]


async def exchange_http(connection: Connection, path: str, keep_alive: bool) -> bool:
    """Returns whether the connection can be used again."""
    reader, writer = connection
    writer.write(f"GET {path} HTTP/1.1\r\nHost: localhost\r\n"
                 f"Connection: {'keep-alive' if keep_alive else 'close'}\r\n\r\n".encode())
    head = (await reader.readuntil(b"\r\n\r\n")).lower()
    if head.split()[1] != b"200":
        raise ConnectionError(head.partition(b"\r\n")[0])
    if length := re.search(rb"content-length: *(\d+)", head):
        await reader.readexactly(int(length[1]))
    elif b"transfer-encoding: chunked" in head:
        await reader.readuntil(b"0\r\n\r\n")
    else:
        await reader.read()
    return keep_alive and b"connection: close" not in head


async def exchange_redis(connection: Connection, command: str, keep_alive: bool) -> bool:
    """Only for commands whose reply is one line."""
    reader, writer = connection
    writer.write(f"{command}\r\n".encode())
    if (reply := await reader.readuntil(b"\r\n")).startswith(b"-"):
        raise ConnectionError(reply)
    return keep_alive


class Load:
    def __init__(self, args: argparse.Namespace) -> None:
        self.args, self.url = args, urlsplit(args.url)
        self.requests = itertools.cycle(args.requests)
        self.exchange = exchange_redis if self.url.scheme == "redis" else exchange_http
        self.tls = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT) if self.url.scheme == "https" else None
        if self.tls:
            self.tls.check_hostname, self.tls.verify_mode = False, ssl.CERT_NONE
        self.random = random.Random(1)
        self.pending: dict[asyncio.Task[None], float] = {}
        self.seconds: list[float] = []
        self.failed = 0

    async def connect(self, idle: list[Connection]) -> Connection:
        while idle:
            reader, writer = idle.pop()
            if not reader.at_eof():
                return reader, writer
            writer.close()
        if self.url.scheme == "unix":
            return await asyncio.open_unix_connection(self.url.path)
        return await asyncio.open_connection(self.url.hostname, self.url.port, ssl=self.tls)

    async def request(self, idle: list[Connection]) -> None:
        connection = await self.connect(idle)
        if await self.exchange(connection, next(self.requests), self.args.keep_alive):
            idle.append(connection)
        else:
            connection[1].close()

    def send(self, idle: list[Connection]) -> asyncio.Task[None]:
        task = asyncio.create_task(self.request(idle))
        self.pending[task] = time.monotonic()
        task.add_done_callback(self.count)
        return task

    def count(self, task: asyncio.Task[None]) -> None:
        began = self.pending.pop(task)
        if task.cancelled() or task.exception():
            self.failed += 1
        else:
            self.seconds.append(time.monotonic() - began)

    async def arrive(self, idle: list[Connection]) -> None:
        """Open loop: requests come on time, and do not wait for earlier ones."""
        due = time.monotonic()
        while True:
            for _ in range(self.args.burst):
                if len(self.pending) < self.args.limit:
                    self.send(idle)
            due += self.random.uniform(0.5, 1.5) * self.args.burst / self.args.rate
            await asyncio.sleep(due - time.monotonic())

    async def browse(self, idle: list[Connection]) -> None:
        """Closed loop: one user, with a connection of their own."""
        while True:
            await asyncio.sleep(self.random.uniform(0, 2) * self.args.think)
            await asyncio.wait([self.send(idle)])

    async def measure(self) -> None:
        commands = asyncio.StreamReader()
        await asyncio.get_running_loop().connect_read_pipe(
            lambda: asyncio.StreamReaderProtocol(commands), sys.stdin)
        while await commands.readline():
            self.seconds, self.failed = [], 0
            await commands.readline()
            ages = [time.monotonic() - began for began in self.pending.values()]
            print(json.dumps({"ms": sorted(seconds * 1000 for seconds in self.seconds + ages),
                              "unanswered": len(ages), "failed": self.failed}), flush=True)

    async def run(self) -> None:
        idle: list[Connection] = []
        for _ in range(self.args.warm_up):
            await self.request(idle)
        users = [self.browse([await self.connect([])] if self.args.keep_alive else [])
                 for _ in range(self.args.users)]
        print("ready", flush=True)
        await asyncio.gather(self.measure(), *users or [self.arrive(idle)])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("url", help="http://, https:// or redis://HOST:PORT, or unix:PATH")
    parser.add_argument("requests", nargs="+", help="paths or commands, taken in turn")
    parser.add_argument("--rate", type=float, default=40, help="requests a second")
    parser.add_argument("--burst", type=int, default=1, help="requests that arrive together")
    parser.add_argument("--limit", type=int, default=10_000, help="of unanswered requests")
    parser.add_argument("--users", type=int, default=0, help="a closed loop, in place of a rate")
    parser.add_argument("--think", type=float, default=0, help="a user's mean pause, in seconds")
    parser.add_argument("--keep-alive", action="store_true")
    parser.add_argument("--warm-up", type=int, default=4, help="requests before it is ready")
    asyncio.run(Load(parser.parse_args()).run())


if __name__ == "__main__":
    main()
