#!/usr/bin/python3
# SPDX-License-Identifier: MIT
"""Workers that take jobs from a list in redis, half of them with a timeout."""
import threading

import redis

jobs = redis.Redis("127.0.0.1")


def work(timeout: int) -> None:
    while True:
        if jobs.blpop("mail", timeout):
            jobs.incr("sent")


for number in range(6):
    threading.Thread(target=work, args=[number % 2]).start()
print("working", flush=True)
