# SPDX-License-Identifier: MIT
"""The guests. `@pytest.mark.guest(TAG)` picks those that have the tag."""
from typing import NamedTuple


class Guest(NamedTuple):
    kernel: str
    arch: str
    cgroups: str = "v2"
    special: str = ""  # outside the matrix: runs only the tests that ask for it by this name
    cpu: str = ""
    qemu: str = ""
    cmdline: str = ""
    bare: bool = False  # runs tests/vm/bare, having no Python
    in_ci: bool = True  # else it runs only when named

    @property
    def name(self) -> str:
        return self.special or f"{self.kernel}-{self.arch}"

    @property
    def tags(self) -> set[str]:
        if self.special:
            return set() if self.bare else {self.special}
        return {"matrix", self.name, self.kernel, self.arch, self.cgroups}


TWO_NODES = " ".join(f"-object memory-backend-ram,id=m{node},size=1G "
                     f"-numa node,nodeid={node},cpus={node},memdev=m{node}" for node in (0, 1))

# Slowest first, so that two at a time end together.
GUESTS = {guest.name: guest for guest in [
    Guest("6.12", "arm64"),
    Guest("6.1", "arm64", cgroups="v1"),
    Guest("6.12", "amd64", cgroups="hybrid"),
    Guest("6.1", "amd64"),
    Guest("6.12", "arm64", special="icount", qemu="-icount shift=0,sleep=off"),
    Guest("6.12", "arm64", special="pauth", cpu="max,pauth-impdef=on,sve=off"),
    Guest("6.12", "amd64", special="numa", qemu=TWO_NODES),
    Guest("6.1", "amd64", special="lockdown", cmdline="lockdown=confidentiality"),
    Guest("5.10", "amd64", special="5.10"),
    Guest("6.1", "arm64", special="bare-arm64", bare=True),
    Guest("6.12", "amd64", special="bare-amd64", bare=True),
    Guest("newest", "amd64", in_ci=False),
    Guest("newest", "arm64", qemu="-smp 6", in_ci=False),
]}
