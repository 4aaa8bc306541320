# SPDX-License-Identifier: MIT
"""asp-use on made-up machines, for hardware and mishaps that no test machine has."""
import time
from pathlib import Path

import pytest
from harness import asp, defer, run, start_asp, temporary_directory, wait_until
from pytest import approx
from use_support import CPU, Ampere, Machine, Tables, finish, start_use


@pytest.fixture
def machine(tmp_path):
    return Machine(tmp_path)


@pytest.fixture(scope="module")
def ampere():
    return Ampere(temporary_directory())


def test_ampere_with_256_cpus(ampere):
    ampere.advance(0)
    tables = ampere.watch(lambda: ampere.advance(1))

    whole = tables.one("cpu")
    assert (whole["cpus"], whole["cores"], whole["sockets"]) == (256, 256, 2)
    assert (whole["user"], whole["system"]) == approx((0.2, 0.05))
    assert (whole["load1"], whole["runnable"], whole["blocked"]) == approx((140.5, 130, 3))
    assert whole["frequency_hz"] == approx(2.8e9)
    assert (whole["power_watts"], whole["temperature_celsius"]) == approx((245, 74))
    assert sorted(tables.column("power", "power_watts")) == approx([20, 20, 95, 110])
    assert tables.column("temperatures", "chip") == ["apm_xgene"] * 2

    assert tables.column("cpus", "cpu") == list(range(256))
    assert tables.one("sockets", socket=36) == approx(
        {"socket": 36, "cpus": 128, "utilization": 0.5, "frequency_hz": 3e9})
    flooded = tables.one("cpus", cpu=200)
    assert (flooded["socket"], flooded["node"], flooded["core"]) == (12370, 1, 72)
    assert (flooded["irq"], flooded["softirq"]) == approx((0.1, 0.85))
    assert (flooded["frequency_hz"], flooded["max_frequency_hz"]) == approx((2.6e9, 3e9))
    assert tables.resource("core", "cpu200")["utilization"] == approx(0.95)
    assert tables.resource("interrupts")["saturation"] == approx(256)
    assert tables.one("interrupts", device=True) == {
        "irq": "97", "name": "mlx5_comp0@pci:0000:01:00.0", "device": True, "interrupts": 90_000,
        "busiest_cpu": 200, "busiest_share": 1}

    assert tables.column("nodes", "remote_share") == [0.25, 0]
    assert tables.resource("numa", "node0")["utilization"] == approx(0.875)
    assert tables.resource("memory")["utilization"] == approx(1 - 176 / 512)
    assert tables.one("memory")["cached_bytes"] == 9 * 1024
    assert tables.resource("limit", "files")["utilization"] == approx(0.25)
    assert tables.resource("limit", "pids")["utilization"] == approx(4100 / 32768)
    assert tables["errors"] == [
        {"resource": "memory", "name": "all", "kind": "ecc_corrected", "errors": 3}]
    assert tables["resources"][0] == tables.resource("memory")


def test_256_cpus_fit_one_screen_with_errors_first(ampere):
    ampere.advance(0)
    process = start_asp("use", "--duration", "10m", under=ampere.under)
    ampere.apply(process, lambda: ampere.advance(1))
    lines = process.stop().stdout.strip().split("\n")
    assert len(lines) <= 24 and max(map(len, lines)) <= 80
    assert lines[1].split() == ["3", "ecc_corrected", "memory", "all"]
    for word in "cpu200", "nvme15n1", "245 W", "74 C", "2.80 GHz":
        assert any(word in line for line in lines), word


def test_cooling_devices_show_throttling(ampere):
    def set_state(state):
        for cpu in range(5):
            ampere.write(f"sys/class/thermal/cooling_device{cpu}", {"cur_state": state})

    defer(set_state, 0)
    set_state(2)
    assert ampere.watch(lambda: None).resource("thermal", "cpu")["saturation"] == approx(5)


def test_x86_throttle_counts_and_critical_temperature(machine):
    def throttle(count):
        machine.write(f"{CPU}/cpu1/thermal_throttle", {"core_throttle_count": count})

    machine.set_ticks({0: {}, 1: {}})
    machine.write(CPU, {"online": "0-1", "cpu0/thermal_throttle/core_throttle_count": 9})
    machine.write("sys/class/hwmon/hwmon0",
                  {"name": "coretemp", "temp1_input": 95_000, "temp1_crit": 100_000})
    throttle(10)
    tables = machine.watch(lambda: throttle(14))
    assert tables.column("cpus", "thermal_throttles") == [0, 4]
    assert tables.resource("thermal", "cpu")["utilization"] == approx(0.95)
    assert tables.resource("thermal", "cpu")["saturation"] > 0


def test_rapl_counter_wraps(machine):
    def set_energy(*microjoules):
        zones = {"0": "package-0", "1": "package-1", "0:0": "core"}
        for (zone, name), energy in zip(zones.items(), microjoules):
            machine.write(f"sys/class/powercap/intel-rapl:{zone}",
                          {"name": name, "energy_uj": energy, "max_energy_range_uj": 262 * 10**9})

    def spend():
        time.sleep(0.5)
        set_energy(30 * 10**6, 25 * 10**6, 10**7)

    set_energy(262 * 10**9 - 20 * 10**6, 0, 0)
    tables = machine.watch(spend)
    wrapped, plain = (tables.one("power", label=f"package-{n}")["power_watts"] for n in (0, 1))
    assert wrapped == approx(2 * plain)
    assert wrapped * tables.seconds == approx(50, rel=0.5)
    assert tables.one("cpu")["power_watts"] == approx(wrapped + plain)


EVERY_SOURCE = {"cpu", "load", "topology", "frequency", "temperature", "throttling", "power",
                "pressure", "memory", "paging", "ECC", "NUMA", "disks", "interfaces", "TCP",
                "interrupts", "limits", "processes", "filesystems"}


def test_absent_sources_are_named_and_stop_nothing(machine):
    machine.write("proc", {"meminfo": "MemTotal: 1000 kB\nMemAvailable: 250 kB"})
    result = asp("use", "--duration", "50ms", "--format", "json", under=machine.under)
    tables = Tables(result.report())
    assert set(tables.column("absent", "name")) == EVERY_SOURCE - {"memory"}
    assert "absent: " in result.stderr and "pressure" in result.stderr
    memory, cpu = tables.resource("memory"), tables.resource("cpu")
    assert (memory["utilization"], memory["saturation"], memory["errors"]) == (0.75, None, None)
    assert (cpu["utilization"], cpu["saturation"]) == (None, None)


JUNK = ["x", "cpu", "cpu  1 2\ncpu", "-", ":\n: :\nTcp: ", "\x01 - \n" * 9, "9" * 5000,
        "CPU CPU-1\n1:\n:", "nan inf"]


@pytest.mark.parametrize("junk", JUNK, ids=range(len(JUNK)))
def test_malformed_sources_give_nulls(machine, junk):
    machine.write("proc", dict.fromkeys(
        ["stat", "loadavg", "meminfo", "vmstat", "diskstats", "interrupts", "net/dev", "net/snmp",
         "net/netstat", "pressure/cpu", "self/mountinfo", "sys/fs/file-nr"], junk))
    machine.write("sys", dict.fromkeys(
        ["devices/system/cpu/online", "devices/system/node/node0/meminfo",
         "class/hwmon/hwmon0/temp1_input", "class/powercap/intel-rapl:0/energy_uj"], junk))
    tables = machine.watch(lambda: None)
    assert set(tables.column("resources", "utilization")) == {None}
    for source in "memory", "paging", "disks", "interfaces":
        assert tables.one("absent", name=source)["reason"] == "Malformed"


def test_disk_figures(machine):
    def work():
        time.sleep(0.5)
        machine.set_disks({"sda": [101, 0, 800, 200, 300, 0, 4800, 1800, 7, 100, 2000],
                           "sda1": [101] * 11, "loop0": [0] * 11})
        machine.write("sys/block/sda/device", {"ioerr_cnt": "0x1c"})

    machine.set_disks({"sda": [1] + [0] * 10, "sda1": [1] * 11, "loop0": [0] * 11})
    machine.write("sys", {"class/block/sda1/partition": 1, "block/sda/device/ioerr_cnt": "0xf"})
    machine.log("I/O error, dev sda, sector 8 op 0x0:(READ) flags 0x0 phys_seg 1 prio class 2")
    tables = machine.watch(work)
    disk = tables.one("disks")
    assert (disk["read_wait_ns"], disk["write_wait_ns"], disk["wait_ns"]) == (2e6, 6e6, 5e6)
    assert (disk["in_flight"], disk["errors"]) == (7, 13)
    assert disk["write_bytes_per_second"] / disk["writes_per_second"] == approx(8192)
    assert disk["queue"] / disk["utilization"] == approx(20)
    assert disk["reads_per_second"] / disk["utilization"] == approx(1000)
    assert tables.one("errors") == {"resource": "disk", "name": "sda", "kind": "io_errors",
                                    "errors": 13}


def test_the_time_before_a_disk_is_first_used_counts_in_its_means(machine):
    def set_reads(count):
        machine.set_disks({"md0": [count] + [0] * 10, "loop0": [0] * 11})

    set_reads(0)
    machine.write("sys/block", {"md0/size": 2048, "loop0/size": 0})
    use = start_use(under=machine.under)
    time.sleep(1.7)
    machine.apply(use, lambda: set_reads(100))
    tables = finish(use)
    assert tables.one("disks")["reads_per_second"] * tables.seconds == approx(100, rel=0.2)


@pytest.mark.parametrize("readable", [True, False])
def test_failed_commands_are_errors_only_on_a_disk_that_has_failed_a_request(machine, readable):
    def set_failed(**counts):
        machine.write("sys/block", {f"{name}/device/ioerr_cnt": counts.get(name, 0)
                                    for name in names})

    names = "sda", "sdaa", "sdb"
    machine.set_disks({name: [1] + [0] * 10 for name in names})
    set_failed()
    machine.log("critical medium error, dev sdaa, sector 8 op 0x0:(READ)")
    # That of a disk which has since been replaced.
    machine.log("I/O error, dev sda, sector 8 op 0x1:(WRITE)")
    machine.log("sd 0:0:0:0: [sda] Attached SCSI disk")
    if not readable:
        (machine.root / "dev/kmsg").unlink()
    tables = machine.watch(lambda: set_failed(sda=3, sdaa=2))
    errors = {row["disk"]: row["errors"] for row in tables["disks"]}
    assert errors == ({"sda": 0, "sdaa": 2, "sdb": 0} if readable else
                      {"sda": None, "sdaa": None, "sdb": 0})
    assert ("disk errors" in tables.column("absent", "name")) != readable


def test_throughput_against_link_speed(machine):
    def traffic():
        time.sleep(0.5)
        machine.set_interfaces({"uplink": ((10**7, 9, 2, 3), (4 * 10**7, 9, 0, 4))})

    run("ip", "link", "add", "uplink", "type", "veth", "peer", "name", "downlink")
    defer(run, "ip", "link", "delete", "uplink")
    machine.set_interfaces({"uplink": ((0, 1, 0, 0), (0, 1, 0, 0))})
    link = machine.watch(traffic).one("interfaces")
    assert link["speed_bytes_per_second"] == 10e9 / 8
    assert link["utilization"] == approx(link["tx_bytes_per_second"] / (10e9 / 8))
    assert (link["errors"], link["drops"]) == (2, 7)


def test_an_interface_that_is_up_has_a_row_before_its_first_packet(machine):
    run("ip", "link", "add", "uplink", "up", "type", "veth", "peer", "name", "downlink")
    defer(run, "ip", "link", "delete", "uplink")
    machine.set_interfaces(dict.fromkeys(["uplink", "downlink"], ((0,) * 4,) * 2))
    assert machine.watch(lambda: None).column("interfaces", "interface") == ["uplink"]


def test_a_link_of_unknown_speed_has_no_utilisation(machine):
    run("ip", "link", "add", "empty", "type", "bridge")
    defer(run, "ip", "link", "delete", "empty")
    machine.set_interfaces({"empty": ((0, 1, 0, 0), (0, 1, 0, 0))})
    link = machine.watch(lambda: machine.set_interfaces(
        {"empty": ((900, 9, 0, 0), (900, 9, 0, 0))})).one("interfaces")
    assert link["rx_bytes_per_second"] > 0
    assert link["speed_bytes_per_second"] is None and link["utilization"] is None


def test_reclaim_swap_and_pressure(machine):
    def set_stalls(some, full):
        machine.write("proc/pressure", {
            "memory": f"some avg10=9.00 total={some}\nfull avg10=1.00 total={full}"})

    def thrash():
        time.sleep(0.5)
        machine.set_vmstat(pgscan_kswapd=300, pgscan_direct=100, pswpin=10, pswpout=30, oom_kill=2)
        set_stalls(100_000, 25_000)

    machine.write("proc", {"meminfo": "SwapTotal: 1000 kB\nSwapFree: 100 kB"})
    machine.set_vmstat()
    set_stalls(0, 0)
    tables = machine.watch(thrash)
    memory, swap, paging = tables.resource("memory"), tables.resource("swap"), tables.one("paging")
    assert (memory["errors"], swap["utilization"]) == approx((2, 0.9))
    assert memory["saturation"] == approx(10 * swap["saturation"])
    assert paging["scanned_per_second"] == approx(4 * paging["direct_scanned_per_second"])
    assert tables.one("pressure")["some"] == approx(4 * tables.one("pressure")["full"])


def test_cpus_have_no_full_pressure(machine):
    machine.write("proc/pressure", {"cpu": "some avg10=0.00 total=5\nfull avg10=0.00 total=0"})
    pressure = machine.watch(lambda: None).one("pressure")
    assert pressure["some"] == 0 and pressure["full"] is None


def reports_around(machine, *changes):
    """The reports of a run in which each change is given time to be seen."""
    process = start_use("--interval", "20ms", under=machine.under)
    for change in changes:
        machine.apply(process, change)
        seen = process.out.text().count("\n")
        wait_until(lambda: process.out.text().count("\n") > seen + 2, "more reports")
    return [Tables(report) for report in process.stop().reports()]


def test_counters_that_reset_give_null_and_then_recover(machine):
    def set_reads(count):
        return lambda: machine.set_disks({"sda": [count] + [0] * 10})

    set_reads(10**6)()
    reports = reports_around(machine, set_reads(5), set_reads(15))
    rates = [tables.one("disks")["reads_per_second"] for tables in reports]
    assert rates.count(None) == 1
    (rate,) = filter(None, rates)
    assert 0 < rate < 10**5 and rates.index(rate) > rates.index(None)


def test_32_bit_counters_wrap(machine):
    def set_counters(start, step):
        def wrapped(growth):
            return (start + step * growth) % 2**32

        # The number in flight falls meanwhile, which is no reset.
        machine.set_disks({"sda": [5 + 10 * step, 0, 0, wrapped(20), 5 + 10 * step, 0, 0,
                                   wrapped(60), 9 - step, wrapped(2), wrapped(80)]})
        machine.set_interrupts([0, 1], {5: ("eth0", {0: wrapped(700), 1: 300 * step})})
        machine.set_interfaces({"lo": ((wrapped(9000), 1 + 9 * step, wrapped(4), wrapped(5)),
                                       (0, 0, 0, 0))})
        machine.write("sys/devices/system/edac/mc/mc0", {"ce_count": wrapped(3), "ue_count": 0})

    set_counters(2**32 - 1, 0)
    tables = machine.watch(lambda: set_counters(2**32 - 1, 1))
    disk, link = tables.one("disks"), tables.one("interfaces")
    assert (disk["read_wait_ns"], disk["write_wait_ns"]) == (2e6, 6e6)
    assert disk["queue"] / disk["reads_per_second"] == approx(0.008) and disk["utilization"] > 0
    assert tables.one("interrupts")["interrupts"] == 1000
    assert link["rx_bytes_per_second"] / link["rx_packets_per_second"] == approx(1000)
    assert (link["errors"], link["rx_drops"], tables.one("memory")["ecc_corrected"]) == (4, 5, 3)


def test_a_reset_near_32_bits_is_no_wrap(machine):
    machine.set_disks({"sda": [10**6, 0, 0, 0, 0, 0, 0, 0, 0, 2**32 - 9, 2**32 - 9]})
    disk = machine.watch(lambda: machine.set_disks({"sda": [1] * 11})).one("disks")
    assert disk["utilization"] is None and disk["queue"] is None


def test_devices_and_cpus_come_and_go(machine):
    def plug(cpus, disks):
        machine.set_ticks({cpu: {} for cpu in cpus})
        machine.set_interrupts(cpus, {5: ("eth0", {cpu: 10**cpu for cpu in cpus})})
        machine.set_disks({name: [reads] + [0] * 10 for name, reads in disks.items()})

    plug([0, 1, 2], {"sda": 5})
    reports = reports_around(machine, lambda: None, lambda: plug([0, 2], {"sdb": 10**9}),
                             lambda: plug([0, 3], {"sda": 10**9, "sdb": 10**9}))
    assert list(dict.fromkeys(tuple(tables.column("disks", "disk")) for tables in reports)) == [
        ("sda",), ("sdb",), ("sda", "sdb")]
    assert reports[-1].column("cpus", "cpu") == [0, 3]
    # What a device did before it appeared is not this interval's.
    assert not any(row["reads_per_second"] for tables in reports for row in tables["disks"])
    assert not any(tables["interrupts"] for tables in reports)


def test_a_burst_survives_a_long_window(machine):
    def read_bytes():
        return int(Path(f"/proc/{process.pid}/io").read_text().split()[1])

    def pass_a_sample(ticks):
        machine.apply(process, lambda: machine.set_ticks({0: ticks}))
        before = read_bytes()
        wait_until(lambda: read_bytes() > before + 10**4, "a sample")

    # So large that reading it, which follows /proc/stat, shows from outside.
    machine.write("proc", {"meminfo": " " * 10**4})
    machine.set_ticks({0: {}})
    process = start_use(under=machine.under)
    pass_a_sample({"idle": 100})
    pass_a_sample({"idle": 100, "user": 100})
    pass_a_sample({"idle": 900, "user": 100})
    tables = finish(process)
    assert tables.one("cpu")["utilization"] == approx(0.1)
    assert tables.resource("cpu")["peak_utilization"] == 1
    assert tables.resource("cpu")["utilization"] < 0.9


def test_brackets_mark_a_choice_only_where_the_file_lists_choices(machine, tmp_path):
    machine.write("sys", {"class/dmi/id/product_name": "Rack 650 -[7X06]-",
                          "kernel/mm/transparent_hugepage/enabled": "always [madvise] never"})
    path = tmp_path / "run.asp"
    asp("use", "--duration", "10ms", "-o", path, under=machine.under)
    facts = {row["name"]: row["value"]
             for row in asp("report", path, "--format", "json").rows("host")}
    assert (facts["product"], facts["transparent_hugepage"]) == ("Rack 650 -[7X06]-", "madvise")
