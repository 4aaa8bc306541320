#!/usr/bin/python3
# SPDX-License-Identifier: MIT
"""chat.py PORT: on asyncio. /listen is a socket on which either side speaks when it likes."""
import asyncio
import sys
import time

OK = b"HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nok"


def resize_avatar() -> None:
    time.sleep(0.2)


async def push_news(writer: asyncio.StreamWriter) -> None:
    while True:
        writer.write(b"news\n")
        await asyncio.sleep(0.7)


async def serve(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    while line := await reader.readline():
        if line.startswith(b"GET /avatar"):
            resize_avatar()
        elif line.startswith(b"GET /listen"):
            news = asyncio.create_task(push_news(writer))
            await reader.read()
            news.cancel()
        elif line == b"\r\n":
            writer.write(OK)
    writer.close()


async def main() -> None:
    await (await asyncio.start_server(serve, port=int(sys.argv[1]))).serve_forever()


asyncio.run(main())
