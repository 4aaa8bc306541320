#!/usr/bin/python3
# SPDX-License-Identifier: MIT
"""transcode.py THREADS: a batch job that keeps each of its threads on a CPU."""
import os
import sys
import threading
import zlib

SEGMENT = os.urandom(4 << 20)


def encode_segments() -> None:
    while True:
        zlib.compress(SEGMENT, 9)


for _ in range(int(sys.argv[1])):
    threading.Thread(target=encode_segments).start()
print("encoding", flush=True)
