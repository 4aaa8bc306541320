#!/usr/bin/python3
# SPDX-License-Identifier: MIT
"""backup.py SECONDS: backs up the wiki again and again, which takes that long."""
import fcntl
import sys
import time


def upload_snapshot() -> None:
    print("uploading", flush=True)
    time.sleep(float(sys.argv[1]))


while True:
    with open("pages.lock", "a") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        upload_snapshot()
    time.sleep(0.6)
