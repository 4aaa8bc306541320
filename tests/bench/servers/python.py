# SPDX-License-Identifier: MIT
"""Stock gunicorn with flask, and py-spy from conda-forge."""
import tempfile

from rig import WORKLOAD_CPUS, WORKLOADS, Process

from . import PORT, Peer, Samples, Server, place


def py_spy(pid: int, seconds: int) -> Samples:
    """It preempts the worker, which so stands still for each sample, exactly when that is due.

    On the clients' CPU it would have to wait for them, and they run in step with the requests.
    """
    samples = Samples()
    with tempfile.NamedTemporaryFile("r") as file:
        Process("chrt", "--fifo", 1, "py-spy", "record", "--nonblocking", "--pid", pid,
                "--duration", seconds, "--rate", 300, "--format", "raw", "--output", file.name,
                cpus=WORKLOAD_CPUS).wait()
        for line in file:
            stack, count = line.rsplit(" ", 1)
            name, _, source = stack.split(";")[-1].partition(" (")
            samples[place(name, source.rsplit(":", 1)[0])] += int(count)
    return samples


SERVER = Server(
    title="gunicorn with flask",
    commands=lambda workers: [("env", "PYTHONDONTWRITEBYTECODE=1", "gunicorn", "--workers", workers,
                               "--bind", f"127.0.0.1:{PORT}", "--preload", "--chdir", WORKLOADS,
                               "shop_web:app")],
    computes="/catalog", waits="/checkout", waiting_function="ask_bank", mark="[python]",
    split=("/usr/bin/python3", WORKLOADS / "shop.py", "split"),
    split_functions=("Cart.total", "Cart.tax"),
    peer=Peer("py-spy", py_spy))
