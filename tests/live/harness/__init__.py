# SPDX-License-Identifier: MIT
"""What live tests share. Whatever a test starts or makes here is gone when it ends."""
from .cgroup import Cgroup
from .place import (ASP, BUILD, IN_GUEST, NOBODY, PLACE, ROOT, SLOWDOWN, SPARE_DISK, WORKLOADS,
                    stolen_ns)
from .process import (Process, Result, asp, only_child, run, start_asp, state_of, stopped,
                      wait_until, workload)
from .scope import defer, temporary_directory

__all__ = ["ASP", "BUILD", "Cgroup", "IN_GUEST", "NOBODY", "PLACE", "Process", "ROOT", "Result",
           "SLOWDOWN", "SPARE_DISK", "WORKLOADS", "asp", "defer", "only_child", "run", "start_asp",
           "state_of", "stolen_ns", "stopped", "temporary_directory", "wait_until", "workload"]
