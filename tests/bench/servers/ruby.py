# SPDX-License-Identifier: MIT
"""Debian's puma, with threads in each of its workers."""
from rig import WORKLOADS

from . import PORT, Server

SERVER = Server(
    title="puma",
    commands=lambda workers: [("puma", "--workers", workers, "--preload", "--environment",
                               "production", "--bind", f"tcp://127.0.0.1:{PORT}",
                               WORKLOADS / "shop_web.ru")],
    computes="/catalog", waits="/checkout", waiting_function="Shop#ask_bank", mark="[ruby]",
    split=("/usr/bin/ruby", WORKLOADS / "shop.rb", "split"),
    split_functions=("Cart#total", "Cart#tax"))
