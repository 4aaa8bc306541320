# SPDX-License-Identifier: MIT
"""The suite's size, and its lines of figures."""
import pytest


def pytest_addoption(parser):
    parser.addoption("--scale", type=float, default=1, help="multiply each load's size by this")
    parser.addoption("--minutes", type=float, help="run the soak for this long, and nothing else")


def pytest_collection_modifyitems(config, items):
    soaking = config.option.minutes is not None
    items[:] = [item for item in items if (item.path.name == "test_soak.py") == soaking]


@pytest.fixture(scope="session")
def scale(request):
    return request.config.option.scale


@pytest.fixture
def say(request, capsys):
    """Prints a line of figures after the name of the case."""
    def print_line(text):
        name = request.node.name.removeprefix("test_").replace("[", " ").rstrip("]")
        with capsys.disabled():
            print(f"\n{name:<32} {text} ", end="", flush=True)

    return print_line
