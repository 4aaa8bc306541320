# SPDX-License-Identifier: MIT
"""A web application for gunicorn, with one handler that waits and one that computes."""
import time

from flask import Flask, render_template

app = Flask(__name__)
page = app.jinja_env.from_string("{% for price in prices %}{{ price }} {% endfor %}")


def ask_bank() -> None:
    time.sleep(0.02)


@app.route("/checkout")
def checkout() -> str:
    ask_bank()
    return "paid"


@app.route("/catalog")
def catalog() -> str:
    prices = sorted((number * 7919) % 1000 for number in range(500))
    return render_template(page, prices=prices)
