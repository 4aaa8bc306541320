# SPDX-License-Identifier: MIT
"""Debian's php-fpm with opcache, behind nginx."""
import atexit
import shutil
import tempfile
from pathlib import Path
from typing import Sequence

from rig import WORKLOADS

from . import PORT, Server

FOLDER = Path(tempfile.mkdtemp())
atexit.register(shutil.rmtree, FOLDER)
FASTCGI = f"127.0.0.1:{PORT + 1}"
(FOLDER / "nginx.conf").write_text(f"""
daemon off; master_process off; pid {FOLDER}/pid; events {{}}
http {{ access_log off; server {{ listen 127.0.0.1:{PORT}; location / {{
    fastcgi_pass {FASTCGI}; include /etc/nginx/fastcgi_params;
    fastcgi_param SCRIPT_FILENAME {WORKLOADS.resolve()}/shop_web.php;
}} }} }}""")


def commands(workers: int) -> list[Sequence[object]]:
    (FOLDER / "fpm.conf").write_text(f"error_log = {FOLDER}/log\n[shop]\nlisten = {FASTCGI}\n"
                                     f"pm = static\npm.max_children = {workers}\n")
    return [("/usr/sbin/php-fpm8.2", "--nodaemonize", "--allow-to-run-as-root", "--fpm-config",
             FOLDER / "fpm.conf")]


SERVER = Server(
    title="php-fpm with opcache",
    commands=commands,
    front=("/usr/sbin/nginx", "-e", FOLDER / "log", "-c", FOLDER / "nginx.conf"),
    computes="/catalog", waits="/checkout", waiting_function="Shop::ask_bank", mark="[php]",
    split=("/usr/bin/php", WORKLOADS / "shop.php", "split"),
    split_functions=(r"Shop\Cart::total", r"Shop\Cart::tax"))
