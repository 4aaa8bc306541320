# SPDX-License-Identifier: MIT
"""For the tests of asp-use: its reports by key, and a made-up machine for it to read."""
import time

from harness import start_asp, stopped

CPU = "sys/devices/system/cpu"
STATES = ["user", "nice", "system", "idle", "iowait", "irq", "softirq", "steal"]


class Tables(dict):
    def __init__(self, report):
        super().__init__(report["tables"])
        self.seconds = report["duration_ns"] / 1e9

    def one(self, table, **fields):
        (row,) = (row for row in self[table] if fields.items() <= row.items())
        return row

    def resource(self, resource, name="all"):
        return self.one("resources", resource=resource, name=name)

    def column(self, table, field):
        return [row[field] for row in self[table]]


def start_use(*args, **options):
    return start_asp("use", "--duration", "10m", "--format", "json", *args, **options)


def finish(process):
    return Tables(process.stop().report())


class Machine:
    """Three folders that asp sees as /proc, /sys and /dev."""

    def __init__(self, root):
        self.root = root
        for folder in "proc", "sys", "dev":
            (root / folder).mkdir()
        (root / "dev/kmsg").touch()
        self.under = ["unshare", "--mount", "sh", "-c",
                      'for dir in dev sys proc; do mount -n --bind "$0/$dir" /$dir || exit; '
                      'done; exec "$@"', root]

    def log(self, message):
        with open(self.root / "dev/kmsg", "a") as file:
            print(f"3,812,{time.monotonic_ns() // 1000},-;{message}", file=file)

    def write(self, folder, files):
        for name, value in files.items():
            path = self.root / folder / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(f"{value}\n")

    def watch(self, change, *args):
        """What asp-use reports of a window in which change() is all that happens."""
        process = start_use(*args, under=self.under)
        self.apply(process, change)
        return finish(process)

    def apply(self, process, change):
        with stopped(process):
            change()

    def set_ticks(self, cpus):
        """cpus is {number: {state: ticks}}."""
        def line(name, members):
            ticks = [sum(1000 + member.get(state, 0) for member in members) for state in STATES]
            return " ".join(map(str, [name, *ticks, 0, 0]))

        lines = [line("cpu ", cpus.values())] + [line(f"cpu{n}", [cpus[n]]) for n in cpus]
        self.write("proc", {"stat": "\n".join(lines + ["ctxt 1", "procs_blocked 3"])})

    def set_disks(self, disks):
        """disks is {name: the first 11 fields of its line}."""
        self.write("proc", {"diskstats": "\n".join(
            f" 259 {minor:7} {name} {' '.join(map(str, fields))} 0 0 0 0 0 0"
            for minor, (name, fields) in enumerate(disks.items()))})

    def set_interfaces(self, interfaces):
        """interfaces is {name: (rx, tx)}, each (bytes, packets, errors, drops)."""
        self.write("proc", {"net/dev": "Inter-|   Receive\n face |bytes\n" + "\n".join(
            f"{name:>6}:" + " ".join(map(str, [*rx, 0, 0, 0, 0, *tx, 0, 0, 0, 0]))
            for name, (rx, tx) in interfaces.items())})

    def set_interrupts(self, cpus, sources):
        """sources is {irq: (description, {cpu: count})}."""
        lines = [" " * 8 + "".join(f"CPU{cpu:<8}" for cpu in cpus)]
        for irq, (description, counts) in sources.items():
            columns = "".join(f"{counts.get(cpu, 0):>10} " for cpu in cpus)
            lines.append(f"{irq:>4}: {columns} {description}")
        self.write("proc", {"interrupts": "\n".join(lines + ["Err:          0"])})

    def set_vmstat(self, **counts):
        names = ("pgpgin pgpgout pswpin pswpout pgmajfault workingset_refault_anon "
                 "workingset_refault_file pgsteal_kswapd pgsteal_direct pgscan_kswapd "
                 "pgscan_direct_throttle pgscan_direct oom_kill").split()
        self.write("proc", {"vmstat": "\n".join(f"{n} {7 + counts.get(n, 0)}" for n in names)})


class Ampere(Machine):
    """Two sockets of 128 cores, as Altra Max has them, with 16 NVMe disks."""
    CPUS = range(256)

    def __init__(self, root):
        super().__init__(root)
        self.write(CPU, {"online": "0-255"})
        for cpu in self.CPUS:
            socket = cpu // 128
            self.write(f"{CPU}/cpu{cpu}", {
                "topology/physical_package_id": [36, 12370][socket], "topology/core_id": cpu % 128,
                "cpufreq/scaling_cur_freq": [3_000_000, 2_600_000][socket],
                "cpufreq/cpuinfo_max_freq": 3_000_000})
            self.write(f"sys/devices/system/node/node{socket}", {f"cpu{cpu}": ""})
            self.write(f"sys/class/thermal/cooling_device{cpu}",
                       {"type": "Processor", "cur_state": 0})
        for socket in 0, 1:
            self.write(f"sys/class/hwmon/hwmon{socket}", {
                "name": "apm_xgene", "temp1_label": "SoC Temperature",
                "temp1_input": [61_000, 74_000][socket],
                "power1_label": "CPU power", "power1_input": [110, 95][socket] * 10**6,
                "power2_label": "IO power", "power2_input": 20 * 10**6})
            self.write(f"sys/devices/system/node/node{socket}", {"meminfo": "\n".join(
                f"Node {socket} {name}: {gib << 20:>12} kB" for name, gib in [
                    ("MemTotal", 256), ("MemFree", [16, 128][socket]), ("Active(file)", 8),
                    ("Inactive(file)", 7), ("SReclaimable", 1)])})
        self.write("sys/class/hwmon/hwmon2", {"name": "nvme", "temp1_input": 99_000})
        self.write("proc", {
            "loadavg": "140.50 90.25 30.00 131/4100 77000",
            "meminfo": f"MemTotal: {512 << 20} kB\nMemAvailable: {176 << 20} kB\n"
                       "SwapCached: 5 kB\nCached: 9 kB\nSwapTotal: 0 kB\nSwapFree: 0 kB",
            "sys/fs/file-nr": "9000\t0\t36000", "sys/fs/file-max": 36000,
            "sys/kernel/pid_max": 32768, "sys/kernel/threads-max": 4100000})
        self.advance(0)

    def advance(self, n):
        """To the counts after n seconds: socket 0 is half busy, and CPU 200 drowns in packets."""
        ticks = {cpu: {"user": 40 * n, "system": 10 * n, "idle": 50 * n} if cpu < 128 else
                 {"idle": 100 * n} for cpu in self.CPUS}
        self.set_ticks({**ticks, 200: {"irq": 10 * n, "softirq": 85 * n, "idle": 5 * n}})
        self.set_interrupts(self.CPUS, {
            11: ("GICv3  30 Level     arch_timer", {cpu: 250 * n for cpu in self.CPUS}),
            97: ("ITS-MSI 524288 Edge      mlx5_comp0@pci:0000:01:00.0", {200: 90_000 * n}),
            "IPI0": ("Rescheduling interrupts", {3: 40 * n})})
        reads = [1 + 1000 * n, 0, 8000 * n, 200 * n]
        self.set_disks({f"nvme{i}n1": [*reads, 0, 0, 0, 0, 0, i * n, 200 * n] for i in range(16)})
        self.set_vmstat()
        for node, remote in (0, 250), (1, 0):
            self.write(f"sys/devices/system/node/node{node}", {
                "numastat": f"numa_foreign 0\nlocal_node {750 * n}\nother_node {remote * n}"})
            self.write(f"sys/devices/system/edac/mc/mc{node}",
                       {"ce_count": 5 + node * 3 * n, "ue_count": 0})
