/* SPDX-License-Identifier: MIT */
/* Block devices as sysfs describes them. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct block_disk {
	char name[32];   /* the kernel's own */
	char label[128]; /* device-mapper's name for it, or empty */
	char below[256]; /* the devices that it passes I/O on to, separated by spaces */
	char paths[32];  /* for an NVMe multipath namespace, a glob of its paths' names */
	uint64_t ios;    /* reads, writes and discards completed */
	bool has_requests;
	bool has_size;
	bool through_partition; /* it was asked for by the name of one of its partitions */
};

/* @name is a name in /sys/block, or the path of a device. */
int block_disk_find(const char *name, struct block_disk *disk);

/* Calls @fn for each device or partition that has I/O in flight, with how many it has completed. */
int block_devices_in_flight(int (*fn)(void *ctx, const char *name, uint64_t ios), void *ctx);

/* Calls @fn for each device that takes bios directly, as device-mapper, md and zram do. */
int block_disks_without_requests(int (*fn)(void *ctx, const struct block_disk *disk), void *ctx);
