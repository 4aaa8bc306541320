/* SPDX-License-Identifier: MIT */
/*
 * Every threshold of every rule; docs/triage.md lists them too. A "time" is thread time over the
 * window's length, summed over a process: 1 is one thread, all of the time.
 */
#pragma once

#define MIB (1024.0 * 1024)

#define BRIEF_TIME 0.1  /* in all states: processes with less are judged together, by name */
#define SPREAD_TIME 0.5 /* for disks or for locks, where no one process waits enough */

#define SATURATED_UTILIZATION 0.9
#define SATURATED_WAITING_PER_CPU 0.25 /* threads */
#define QUEUED_TIME 0.1
#define QUEUED_SHARE 0.25   /* of the time in which it wanted a CPU */
#define NEIGHBOUR_SHARE 0.5 /* of the waiting, for a process or a storm to be named */
#define STORM_PROCESSES 10  /* of one name */
#define THROTTLED_TIME 0.1

#define BUSY_TIME 0.5     /* executing, before it matters how the CPU is used */
#define BOUND_TIME 0.9    /* of one thread, executing or queued */
#define SYSTEM_SHARE 0.3  /* of the time executing; entering the kernel may count as user time */
#define SYSCALL_SHARE 0.3 /* of the samples */
#define STALLED_IPC 0.7   /* at most, together with STALLED_SHARE */
#define STALLED_SHARE 0.5 /* of cycles */
#define STALLED_IPC_ALONE 0.4
#define STALLS_TRACED_SHARE 0.5 /* of the CPU time counted, that a target has to have */

#define STEAL_SHARE 0.1
#define IRQ_SHARE 0.5 /* of one CPU */
#define IRQ_SKEW 4.0  /* times the mean of the others */

#define STOPPED_SHARE 0.1 /* of the window, for the mean thread */
#define HALTED_SHARE 0.9  /* from here, it counts as failing */

#define LOCK_TIME 0.25
#define LOCK_SHARE 0.2 /* of the time executing, runnable or waiting for a lock */

#define STORAGE_TIME 0.2
#define DISK_UTILIZATION 0.9
#define DISK_WAIT_NS 10e6
#define FULL_SHARE 0.95
#define FULL_AVAILABLE_BYTES (10240 * MIB) /* at most */
#define DESCRIPTOR_SHARE 0.9
#define EXHAUSTED_SHARE 0.99 /* from here, space or descriptors count as failing */

#define MEMORY_STALL_SHARE 0.1 /* PSI "some" */
#define PAGING_TIME 0.1
#define CGROUP_MEMORY_SHARE 0.9
#define GROWTH_BYTES (8 * MIB)
#define GROWTH_BYTES_PER_SECOND MIB
#define REMOTE_SHARE 0.3
#define REMOTE_PAGES_PER_SECOND 1000

#define STEADY_INTERVALS 3 /* a trend shows in this many intervals, */
#define STEADY_SHARE 0.7   /* and in this share of them all */

#define LOSS_SEGMENTS 10
#define LOSS_PER_SECOND 1
#define LOSS_SHARE 0.005 /* of the segments sent */
#define LINK_UTILIZATION 0.9
#define LINK_DROPS_PER_SECOND 10

#define BOUNDING_TIME 0.5   /* for a state to bound a target that has no finding */
#define UNSAMPLED_SHARE 0.1 /* of the samples, for the screen to mention the budget */
#define BRIEF_SECONDS 0.5   /* in less, the kernel's counters have had too few ticks */
