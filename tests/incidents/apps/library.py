#!/usr/bin/python3
# SPDX-License-Identifier: MIT
"""library.py PORT [SECONDS|catalogue]: the option starts a thread that holds requests up."""
import concurrent.futures
import socket
import sys
import threading
import time

import web

index_lock = threading.Lock()
catalogue_loaded = threading.Event()
renderers = concurrent.futures.ThreadPoolExecutor(8)


def rebuild_index(seconds: float) -> None:
    while True:
        with index_lock:
            time.sleep(seconds)
        time.sleep(0.3)


def search() -> str:
    with index_lock:
        return "found"


def load_catalogue() -> None:
    while True:
        catalogue_loaded.clear()
        time.sleep(1.5)
        catalogue_loaded.set()
        time.sleep(0.2)


def browse() -> str:
    catalogue_loaded.wait()
    return "shelves"


def render_cover() -> str:
    time.sleep(0.3)
    return "cover"


def ask_archive() -> str:
    """Does without it, if it cannot be reached in a second."""
    try:
        socket.create_connection(("127.0.0.1", 8009), timeout=1).close()
    except TimeoutError:
        return "the archive is closed"
    return "archived"


if sys.argv[2:] == ["catalogue"]:
    threading.Thread(target=load_catalogue).start()
elif sys.argv[2:]:
    threading.Thread(target=rebuild_index, args=[float(sys.argv[2])]).start()
web.serve(int(sys.argv[1]), {"/search": search, "/browse": browse, "/archive": ask_archive,
                             "/cover": lambda: renderers.submit(render_cover).result()})
