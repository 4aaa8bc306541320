#!/usr/bin/python3
# SPDX-License-Identifier: MIT
"""Adds a column, four seconds after it is told to, and commits a second later."""
import sys
import time

import psycopg2


def wait_for_replicas() -> None:
    time.sleep(1)


connection = psycopg2.connect(host="127.0.0.1", user="postgres")
print("connected", flush=True)
for _ in sys.stdin:
    time.sleep(4)
    with connection, connection.cursor() as cursor:
        cursor.execute("ALTER TABLE products ADD COLUMN colour text")
        wait_for_replicas()
