# SPDX-License-Identifier: MIT
"""Real servers under load, each with one planted fault or none, and a judge of what asp says.

A live test plays one with `play(INCIDENTS["python-backoff"])`.
"""
from . import catalog
from .incident import INCIDENTS, Incident
from .judge import Grade
from .player import Outcome, play

__all__ = ["Grade", "INCIDENTS", "Incident", "Outcome", "catalog", "play"]
