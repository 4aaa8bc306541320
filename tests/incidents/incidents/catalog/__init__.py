# SPDX-License-Identifier: MIT
"""The incidents, by the kind of cause. Importing a module declares its own."""
from . import code, downstream, healthy, locks, operations, pools, resources

__all__ = ["code", "downstream", "healthy", "locks", "operations", "pools", "resources"]
