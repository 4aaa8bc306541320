# SPDX-License-Identifier: MIT
"""Stock express, on Debian's node."""
from rig import WORKLOADS

from . import PORT, Server

NODE = WORKLOADS / "debian-node"

SERVER = Server(
    title="express",
    commands=lambda workers: [("env", "NODE_PATH=/usr/share/nodejs", NODE,
                               WORKLOADS / "shop_web.js", PORT, workers)],
    computes="/catalog", waits="/checkout", waiting_function="askBank", mark="[node]",
    split=(NODE, WORKLOADS / "shop.js", "split"),
    split_functions=("Cart.total", "Cart.tax"),
    processes=lambda workers: workers + (workers > 1), warm_up_seconds=4)
