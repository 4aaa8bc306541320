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
    peers: tuple[str, ...] = ()  # files of this machine, to copy to build/peers
    in_ci: bool = True  # else it runs only when named
    ci_tests: str = ""  # a -k expression for those that it runs unless it is named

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
# One namespace behind two controllers. It stays out of sight until a test loads the driver.
NVME_PATHS = ("-device nvme-subsys,id=nvme " + 2 * "-device nvme,serial=asp,subsys=nvme " +
              "-drive if=none,id=namespace,driver=null-co,size=64M,read-zeroes=on "
              "-device nvme-ns,drive=namespace,shared=on")

# The doctor gives every BPF program to the verifier.
OWN_TESTS = "not matrix or test_doctor"
ICOUNT = "-icount shift=0,sleep=off"
LIBELF = "/usr/lib/x86_64-linux-gnu/libelf.so.1"

# Slowest first, so that two at a time end together.
GUESTS = {guest.name: guest for guest in [
    Guest("6.12", "arm64", in_ci=False),  # it alone takes ten minutes
    Guest("6.1", "arm64", cgroups="v1"),
    Guest("6.1", "amd64", qemu=NVME_PATHS, ci_tests=f"{OWN_TESTS} or test_offcpu"),
    Guest("6.12", "amd64", cgroups="hybrid", qemu=NVME_PATHS, ci_tests=OWN_TESTS),
    Guest("6.12", "arm64", special="icount", qemu=ICOUNT),
    Guest("6.12", "arm64", special="pauth", cpu="max,pauth-impdef=on,sve=off"),
    Guest("6.12", "amd64", special="numa", qemu=TWO_NODES),
    Guest("6.1", "amd64", special="lockdown", cmdline="lockdown=confidentiality"),
    Guest("5.10", "amd64", special="5.10"),
    Guest("6.1", "arm64", special="bare-arm64", bare=True),
    Guest("6.12", "amd64", special="bare-amd64", bare=True),
    Guest("6.1", "amd64", special="peers", in_ci=False,
          peers=("/usr/sbin/filetop", LIBELF)),
    *(Guest(kernel, "amd64", special=f"instructions-{kernel}", in_ci=False,
            qemu=f"-smp 1 {ICOUNT}", peers=("/usr/sbin/offcputime", LIBELF))
      for kernel in ("6.1", "6.12")),
    Guest("6.1", "amd64", special="many-cpus", qemu="-smp 64 -m 4G", in_ci=False),
    Guest("newest", "amd64", qemu=NVME_PATHS, in_ci=False),
    Guest("newest", "arm64", qemu="-smp 6", in_ci=False),
]}
