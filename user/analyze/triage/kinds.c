// SPDX-License-Identifier: MIT
#include "analyze/triage/rules.h"

#define CPU_WAITS (OF(CPU_CONTENTION) | OF(CPU_SATURATED))

const struct kind_def kinds[NR_KINDS] = {
	[STOPPED] = { "stopped", "stops", NULL, find_stopped, PILE_UPS },
	[DEADLOCK] = { "deadlock", "deadlocks", "locks", find_deadlock, PILE_UPS | OF(FD_LIMIT) },
	[FD_LIMIT] = { "fd-limit", "descriptors", NULL, find_fd_limit, OF(ACCEPT_BACKLOG) },
	[DISK_FULL] = { "disk-full", "disk space", NULL, find_disk_full, 0 },
	[CPU_THROTTLED] = { "cpu-throttled", "CPU quotas", "cpu", find_cpu_throttled,
			    PILE_UPS | CPU_WAITS },
	[CPU_CONTENTION] = { "cpu-contention", "CPU sharing", "cpu", find_cpu_contention,
			     OF(CPU_SATURATED) },
	[CPU_SATURATED] = { "cpu-saturated", "CPU load", "cpu", find_cpu_saturated, 0 },
	[CPU_STEAL] = { "cpu-steal", "steal", "cpu", find_cpu_steal, CPU_WAITS },
	[THERMAL_THROTTLED] = { "thermal-throttled", "heat", "cpu", find_thermal_throttled,
				CPU_WAITS },
	[IRQ_IMBALANCE] = { "irq-imbalance", "interrupts", "cpu", find_irq_imbalance, 0 },
	[SYSCALL_HEAVY] = { "syscall-heavy", "system time", "cpu", find_syscall_heavy,
			    OF(CPU_BOUND_THREAD) },
	[PIPELINE_STALLS] = { "pipeline-stalls", "CPU stalls", "cpu", find_pipeline_stalls,
			      OF(CPU_BOUND_THREAD) },
	[CPU_BOUND_THREAD] = { "cpu-bound-thread", "hot threads", "cpu", find_cpu_bound_thread, 0 },
	[LOCK_CONTENTION] = { "lock-contention", "locks", "locks", find_lock_contention,
			      OF(ACCEPT_BACKLOG) },
	[MEMORY_PRESSURE] = { "memory-pressure", "memory", "memory", find_memory_pressure,
			      PILE_UPS | OF(DISK_WAIT) },
	[MEMORY_GROWTH] = { "memory-growth", "memory growth", NULL, find_memory_growth, 0 },
	[NUMA_REMOTE] = { "numa-remote", "NUMA", NULL, find_numa_remote, 0 },
	[FILESYSTEM_WAIT] = { "filesystem-wait", "mounts", "disk", find_filesystem_wait, PILE_UPS },
	[DISK_WAIT] = { "disk-wait", "disks", "disk", find_disk_wait, PILE_UPS },
	[ACCEPT_BACKLOG] = { "accept-backlog", "accept queues", "network", find_accept_backlog, 0 },
	[NETWORK_SATURATED] = { "network-saturated", "links", "network", find_network_saturated,
				OF(PACKET_LOSS) },
	[PACKET_LOSS] = { "packet-loss", "packet loss", "network", find_packet_loss, 0 },
};
