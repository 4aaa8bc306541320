# SPDX-License-Identifier: MIT
"""A shop on flask, with postgres, redis and a stock service behind it."""
import contextlib
import os
import queue
import subprocess
from collections.abc import Iterator
from typing import Any

import psycopg2
import redis
import web
from flask import Flask

STOCK_HOST = os.environ.get("STOCK_HOST", "127.0.0.1")

app = Flask(__name__)
cache = redis.Redis("127.0.0.1")
pool: queue.LifoQueue[Any] = queue.LifoQueue()
for _ in range(int(os.environ.get("POOL_SIZE", 16))):
    pool.put(None)


@contextlib.contextmanager
def transaction() -> Iterator[Any]:
    connection = pool.get() or psycopg2.connect(host="127.0.0.1", user="postgres")
    try:
        with connection, connection.cursor() as cursor:
            yield cursor
    finally:
        pool.put(connection)


@app.route("/product/<int:product>")
def show_product(product: int) -> str:
    with transaction() as cursor:
        cursor.execute("SELECT name FROM products WHERE id = %s", [product])
        return str(cursor.fetchone())


@app.route("/checkout/<int:product>")
def checkout(product: int) -> str:
    with transaction() as cursor:
        cursor.execute("UPDATE products SET sold = sold + 1 WHERE id = %s", [product])
    return "thank you"


@app.route("/products")
def list_products() -> str:
    with transaction() as cursor:
        cursor.execute("SELECT id FROM products")
        names = []
        for product in cursor.fetchall():
            cursor.execute("SELECT name FROM products WHERE id = %s", product)
            names += cursor.fetchone()
    return ", ".join(names)


@app.route("/orders/<customer>")
def find_orders(customer: str) -> str:
    with transaction() as cursor:
        cursor.execute("SELECT count(*) FROM orders WHERE lower(email) ~ %s", [customer])
        return str(cursor.fetchone())


@app.route("/pay")
def take_payment() -> str:
    with transaction() as cursor:
        cursor.execute("SELECT pg_sleep(0.015)")
    return "paid"


@app.route("/cart")
def show_cart() -> str:
    return str(cache.get("session:1"))


@app.route("/availability")
def check_availability() -> str:
    return web.get(STOCK_HOST, 8001, "/stock")


@app.route("/invoice")
def print_invoice() -> bytes:
    return subprocess.run(["./typeset"], stdout=subprocess.PIPE, check=True).stdout


@app.route("/about")
def about() -> str:
    return "A shop."
