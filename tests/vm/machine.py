# SPDX-License-Identifier: MIT
"""Builds a guest's disks and boots it under QEMU's software emulation."""
import shlex
import shutil
import subprocess
from pathlib import Path
from typing import Iterator

from guests import Guest

HERE = Path(__file__).resolve().parent
TOP = HERE.parents[1]

DEADLINE_SECONDS = 1500
# Attaching a probe patches the kernel's code. With a thread per CPU, QEMU 7 can go on running
# its translation of the old code, and the guest hangs.
ACCELERATOR = "tcg,thread=single"

# QEMU, its default CPU, and the kernel's arguments. Emulated timers look broken to x86.
MACHINES = {
    "amd64": ("qemu-system-x86_64 -machine pc", "Nehalem",
              "console=ttyS0 tsc=reliable no_timer_check"),
    "arm64": ("qemu-system-aarch64 -machine virt,gic-version=3", "neoverse-n1",
              "console=ttyAMA0"),
}
# With -no-reboot, an oops ends the guest. The log must hold a whole run. The rest is for speed.
CMDLINE = ("oops=panic panic=-1 log_buf_len=2M loglevel=3 mitigations=off cryptomgr.notests "
           "init_on_alloc=0")


def fetch(*what: str) -> Path:
    return Path(subprocess.check_output([HERE / "fetch", *what], text=True).strip())


def make_payload(guest: Guest, build: Path, work: Path) -> Path:
    """A disk with the tests, the workloads and the static binary, laid out as in the tree."""
    tree, image = work / "payload", work / "payload.img"
    shutil.copytree(TOP / "tests", tree / "tests")
    shutil.copytree(build / "tests/workloads", tree / "build/tests/workloads", symlinks=True)
    (tree / "build/bin").mkdir()
    shutil.copy(build / "static/asp", tree / "build/bin")
    for peer in guest.peers:
        (tree / "build/peers").mkdir(exist_ok=True)
        shutil.copy(peer, tree / "build/peers")
    for line in (TOP / "user/collect/registry.def").read_text().splitlines():
        if line.startswith("COLLECTOR("):
            (tree / "build/bin" / f"asp-{line[len('COLLECTOR('):-1]}").symlink_to("asp")
    subprocess.run(["chmod", "-R", "a+rX", tree], check=True)
    subprocess.run(["/sbin/mke2fs", "-q", "-t", "ext4", "-b", "4096",
                    "-O", "^has_journal,^metadata_csum", "-d", tree, image, "512M"],
                   check=True, stdout=subprocess.DEVNULL)
    return image


def make_initramfs(guest: Guest, work: Path, files: dict[str, Path]) -> Path:
    tree, image = work / "initramfs", work / "initramfs.cpio"
    for name, source in {"bin/busybox": fetch("root", guest.arch) / "busybox", **files}.items():
        (tree / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(source, tree / name)
    names = "\n".join(str(path.relative_to(tree)) for path in sorted(tree.rglob("*")))
    subprocess.run(["cpio", "--quiet", "-o", "-H", "newc", "-R", "0:0", "-O", image],
                   input=names.encode(), cwd=tree, check=True)
    return image


def boot(guest: Guest, initramfs: Path, disks: list[Path]) -> Iterator[str]:
    """Yields the lines of the console until the guest ends."""
    qemu, cpu, cmdline = MACHINES[guest.arch]
    command = [
        "setpriv", "--pdeathsig", "TERM", "timeout", "--foreground", str(DEADLINE_SECONDS),
        *qemu.split(), "-accel", ACCELERATOR, "-cpu", guest.cpu or cpu, "-smp", "2",
        "-m", "2G", "-nodefaults", "-nic", "none", "-display", "none", "-serial", "stdio",
        "-no-reboot", "-kernel", str(fetch("kernel", guest.arch, guest.kernel) / "vmlinux"),
        "-initrd", str(initramfs), "-append", f"{cmdline} {CMDLINE} {guest.cmdline}",
        *guest.qemu.split(),
    ]
    for disk in disks:
        command += ["-drive", f"file={str(disk).replace(',', ',,')},if=virtio,format=raw,"
                    "snapshot=on"]
    with subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE,
                          stderr=subprocess.STDOUT) as process:
        assert process.stdout
        for line in process.stdout:
            yield line.decode(errors="replace").rstrip()


def boot_pytest(guest: Guest, build: Path, work: Path, arguments: list[str]) -> Iterator[str]:
    kernel = fetch("kernel", guest.arch, guest.kernel)
    job, spare = work / "job", work / "spare.img"
    # The tree keeps its path, which pytest's compiled test files remember.
    job.write_text(f"top={shlex.quote(str(TOP))} cgroups={guest.cgroups}\n"
                   f"export ASP_TEST_PLACE={guest.name}\n"
                   f"set -- {shlex.join(arguments)}\n")
    with spare.open("wb") as file:
        file.truncate(512 << 20)
    modules = {f"boot/{path.name}": path for path in (kernel / "boot").iterdir()}
    initramfs = make_initramfs(guest, work, {"init": HERE / "init", "job": job, **modules})
    return boot(guest, initramfs, [fetch("root", guest.arch) / "root.img", kernel / "modules.img",
                                   make_payload(guest, build, work), spare])


def boot_bare(guest: Guest, build: Path, work: Path) -> Iterator[str]:
    files = {"init": HERE / "bare", "asp": build / "static/asp",
             "demo": build / "tests/workloads/demo-static"}
    return boot(guest, make_initramfs(guest, work, files), disks=[])
