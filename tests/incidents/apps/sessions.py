#!/usr/bin/python3
# SPDX-License-Identifier: MIT
"""Fills redis with sessions, and then keeps counting those of administrators."""
import time

import redis

cache = redis.Redis("127.0.0.1")


def count_admins() -> int:
    return len(cache.keys("*:admin:*"))


def seconds_to_count() -> float:
    began = time.monotonic()
    count_admins()
    return time.monotonic() - began


# A fast machine needs more of them for the same stall.
while min(seconds_to_count(), seconds_to_count()) < 0.05:
    cache.eval("local had = redis.call('DBSIZE')"
               " for n = had + 1, had + 300000 do redis.call('SET', 'session:' .. n, n) end", 0)
while True:
    print(count_admins(), flush=True)
    time.sleep(0.25)
