# SPDX-License-Identifier: MIT
"""asp works once installed, far from its checkout, and leaves nothing when it is removed."""
import os
import re
import tarfile
import tempfile
from pathlib import Path

import pytest

from harness import ASP, BUILD, ROOT, WORKLOADS, asp, defer, run

VERSION = re.search(r"^VERSION := (.*)", (ROOT / "Makefile").read_text(), re.M)[1]
NAMES = sorted(link.name for link in ASP.parent.glob("asp*"))
UNITS = [unit.name for unit in ROOT.glob("deploy/*.service")]
NATIVE = {"x86_64": "amd64", "aarch64": "arm64"}[os.uname().machine]
ELF_MACHINES = {"amd64": 62, "arm64": 183}


def deb(arch=NATIVE):
    return BUILD / f"dist/asp-tools_{VERSION}_{arch}.deb"


def tarball(arch=NATIVE):
    return BUILD / f"dist/asp-{VERSION}-linux-{arch}.tar.gz"


class Machine:
    """This machine without the checkout, behind an overlay that takes every write."""

    def __init__(self):
        top = Path(tempfile.mkdtemp(dir="/run"))
        run("mount", "-t", "tmpfs", "overlay", top)
        defer(lambda: run("umount", "--lazy", top))
        self.root, self.written = top / "root", top / "upper"
        for folder in self.root, self.written, top / "work":
            folder.mkdir()
        run("mount", "-t", "overlay", "overlay", self.root,
            "-o", f"lowerdir=/,upperdir={self.written},workdir={top}/work")
        for folder in "proc", "sys", "dev":
            run("mount", "--rbind", f"/{folder}", self.root / folder)
        for folder in ROOT, "/run", "/usr/local":
            self.path(folder).mkdir(parents=True, exist_ok=True)
            run("mount", "-t", "tmpfs", "-o", "mode=755", "empty", self.path(folder))

    def path(self, inside):
        return self.root / Path(inside).relative_to("/")

    def copy(self, file):
        run("cp", file, self.path("/run"))
        return f"/run/{file.name}"

    def sh(self, script):
        """With none of the variables of the make that runs the tests."""
        return run("chroot", self.root, "env", "-i", "HOME=/run", "LC_ALL=C.UTF-8",
                   "PATH=/usr/local/bin:/usr/sbin:/usr/bin", "bash", "-ec", f"cd /run; {script}")

    def files(self, folder):
        return self.sh(f"find {folder} ! -type d").stdout.split()


def check_installation(machine, prefix):
    assert machine.sh("type -p asp").stdout == f"{prefix}/bin/asp\n"
    demo = machine.copy(WORKLOADS / "demo")
    machine.sh(f"asp-record --only offcpu -o run.asp -- {demo}; asp report run.asp -o report.html")
    stacks = machine.sh("asp-report run.asp --format folded").folded()
    assert any({"serve_queries", "run_query"} <= set(stack) for stack in stacks)
    report = machine.path("/run/report.html").read_text()
    assert report.lower().startswith("<!doctype html") and "Dygraph" in report

    pages = machine.sh(f"man --where {' '.join(NAMES)}").stdout.split()
    assert [page.removesuffix(".gz").replace("local/man", "local/share/man") for page in pages] \
        == [f"{prefix}/share/man/man1/{name}.1" for name in NAMES]
    machine.sh(f""". /usr/share/bash-completion/bash_completion
               for name in {' '.join(NAMES)}; do
                   complete -r; _completion_loader $name || :; complete -p $name | grep -w _asp
               done""")
    for page in (ROOT / "docs").rglob("*.md"):
        assert machine.path(f"{prefix}/share/doc/asp/{page.relative_to(ROOT / 'docs')}").exists()
    for unit in UNITS:
        text = machine.path(f"{prefix}/lib/systemd/system/{unit}").read_text()
        assert re.search(rf"^ExecStart={prefix}/bin/asp", text, re.M)
    assert not list(machine.written.glob("etc/systemd/**/asp*"))


def test_the_deb_installs_works_and_is_removed_whole():
    machine = Machine()
    # Container images tell dpkg to leave out man pages and docs.
    machine.sh(f"dpkg --no-triggers --path-include='/*' --install {machine.copy(deb())}")
    check_installation(machine, "/usr")
    assert not machine.sh("dpkg --verify asp-tools").stdout
    machine.sh("dpkg --no-triggers --remove asp-tools")
    assert not [path for path in machine.written.glob("usr/**/asp*") if not path.is_char_device()]


def test_the_deb_stops_its_service_when_removed_and_never_starts_it():
    machine = Machine()
    for tool in "systemctl", "deb-systemd-invoke":
        machine.path("/usr/local/bin").mkdir(exist_ok=True)
        machine.path(f"/usr/local/bin/{tool}").write_text('#!/bin/sh\necho "asked: $*"\n')
    machine.sh("chmod +x /usr/local/bin/*; mkdir -p /run/systemd/system")

    def asked(action):
        return re.findall(r"asked: (?:--quiet )?(\S+)",
                          machine.sh(f"dpkg --no-triggers {action}").stdout)

    assert asked(f"--install {machine.copy(deb())}") == ["daemon-reload"]
    assert asked(f"--install {machine.copy(deb())}") == ["daemon-reload", "try-restart"]
    assert asked("--remove asp-tools") == ["stop", "disable"]


def test_the_deb_depends_on_the_package_of_each_library():
    needed = re.findall(r"NEEDED.*\[(.*)\]", run("readelf", "--dynamic", ASP).stdout)
    owners = run("dpkg-query", "--search", *(f"*/{os.uname().machine}-linux-gnu/{library}"
                                             for library in needed)).stdout
    depends = run("dpkg-deb", "--field", deb(), "Depends").stdout
    assert set(re.findall(r"^([^:]+):", owners, re.M)) \
        == {entry.split()[0] for entry in depends.split(",")}


def test_the_tarball_installs_and_works():
    machine = Machine()
    machine.sh(f"tar -xf {machine.copy(tarball())} -C /usr/local --strip-components=1")
    check_installation(machine, "/usr/local")


@pytest.mark.parametrize("arch", ELF_MACHINES)
def test_a_tarball_holds_a_static_binary_and_the_notices_of_all_that_is_in_it(arch, tmp_path):
    with tarfile.open(tarball(arch)) as archive:
        assert all(entry.uid == 0 and not entry.mode & 0o022 for entry in archive
                   if not entry.issym())
    run("tar", "-xf", tarball(arch), "-C", tmp_path, "--strip-components=1")
    assert (tmp_path / "bin/asp").read_bytes()[18] == ELF_MACHINES[arch]
    assert "NEEDED" not in run("readelf", "--dynamic", tmp_path / "bin/asp").stdout

    notices = (tmp_path / "share/doc/asp/NOTICES").read_text()
    assert notices.startswith((ROOT / "LICENSE").read_text())
    sections = dict(re.findall(r"^={78}\n(.*?)\n={78}\n(.*?)(?=^={78}$|\Z)", notices, re.M | re.S))
    libraries = re.findall(r"^\w.*", (ROOT / "scripts/packages/libraries").read_text(), re.M)
    symbols = run("nm", tmp_path / "bin/asp").stdout
    # Whether elfutils calls on these two depends on how it was built.
    unused = {package for package, symbol in [("libbz2-dev", " BZ2_"), ("libzstd-dev", " ZSTD_")]
              if symbol not in symbols}
    for package in {*libraries, "libjs-dygraphs"} - unused:
        assert "copyright" in sections[f"Package {package}"].lower()
    assert any(title.startswith("Package libc6-dev") for title in sections)
    assert {"Licence LGPL-2.1", "Licence LGPL-3", "Licence GPL-3"} <= set(sections)


def test_the_deb_of_another_architecture_needs_no_library(tmp_path):
    (arch,) = set(ELF_MACHINES) - {NATIVE}
    assert run("dpkg-deb", "--field", deb(arch), "Architecture", "Depends").stdout \
        == f"Architecture: {arch}\n"
    run("dpkg-deb", "--extract", deb(arch), tmp_path)
    assert (tmp_path / "usr/bin/asp").read_bytes()[18] == ELF_MACHINES[arch]
    assert "NEEDED" not in run("readelf", "--dynamic", tmp_path / "usr/bin/asp").stdout
    assert "Package libbpf-dev" in (tmp_path / "usr/share/doc/asp-tools/copyright").read_text()


@pytest.mark.timeout(600)
def test_a_clone_builds_installs_works_and_uninstalls():
    machine = Machine()
    # A repository of the files as they are now, committed or not.
    git = ["git", "--git-dir", machine.path("/run/asp.git"), "--work-tree", ROOT,
           "-c", "user.name=test", "-c", "user.email=test@asp.invalid"]
    for action in "init", "add --all", "commit --no-gpg-sign --no-verify --message=all":
        run(*git, *action.split(), cwd=ROOT)
    make = "make -s -C clone CFLAGS=-O0"
    machine.sh(f"git clone file:///run/asp.git clone; {make} -j$(nproc); {make} install")

    staged = f"{make} DESTDIR='/run/a stage' PREFIX=/opt/asp"
    machine.sh(f"{staged} install; '/run/a stage/opt/asp/bin/asp-use' --version")
    machine.sh(f"{staged} uninstall")
    assert not machine.files("'/run/a stage'")

    machine.sh("rm -r clone/build; mv clone moved")
    check_installation(machine, "/usr/local")
    assert machine.sh("asp --version").stdout == asp("--version").stdout
    machine.sh("make -s -C moved uninstall")
    assert not machine.files("/usr/local")
    assert not machine.path("/usr/local/share/doc/asp").exists()
