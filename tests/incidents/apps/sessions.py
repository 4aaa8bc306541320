#!/usr/bin/python3
# SPDX-License-Identifier: MIT
"""Fills redis with sessions, and then keeps counting those of administrators."""
import time

import redis

cache = redis.Redis("127.0.0.1")


def count_admins() -> int:
    return len(cache.keys("*:admin:*"))


cache.eval("for n = 1, 300000 do redis.call('SET', 'session:' .. n, n) end", 0)
while True:
    print(count_admins(), flush=True)
    time.sleep(0.25)
