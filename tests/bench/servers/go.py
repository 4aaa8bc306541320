# SPDX-License-Identifier: MIT
"""A stripped server on Go's net/http."""
from rig import WORKLOADS

from . import PORT, Server

SERVER = Server(
    title="net/http",
    commands=lambda workers: [(WORKLOADS / "shop_go-web", f"127.0.0.1:{PORT + number}")
                              for number in range(workers)],
    computes="/catalog", waits="/checkout", waiting_function="main.askBank", mark="[unknown]",
    split=(WORKLOADS / "shop_go-pure", "split"),
    split_functions=("main.(*Cart).total", "main.(*Cart).tax"),
    processes=lambda workers: workers)
