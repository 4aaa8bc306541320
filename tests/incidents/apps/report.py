#!/usr/bin/python3
# SPDX-License-Identifier: MIT
"""Exports the best seller's figures, and keeps its row locked while it does."""
import time

import psycopg2


def export_rows(rows: list[object]) -> None:
    print(rows, flush=True)
    time.sleep(0.5)


connection = psycopg2.connect(host="127.0.0.1", user="postgres")
while True:
    with connection, connection.cursor() as cursor:
        cursor.execute("SELECT * FROM products WHERE id = 1 FOR UPDATE")
        export_rows(cursor.fetchall())
    time.sleep(0.5)
