#!/usr/bin/python3
# SPDX-License-Identifier: MIT
"""stock.py PORT DELAY_MS [SUPPLIER_PORT]: says how many are in stock, here and at a supplier."""
import sys
import time

import web

port, delay_ms, *suppliers = map(int, sys.argv[1:])


def count_shelves() -> int:
    time.sleep(delay_ms / 1000)
    return 7


def in_stock() -> str:
    here = count_shelves()
    return str(here + sum(int(web.get("127.0.0.1", other, "/stock")) for other in suppliers))


web.serve(port, {"/stock": in_stock})
