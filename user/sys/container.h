/* SPDX-License-Identifier: MIT */
/*
 * Containers and their names, from cgroup paths and from what the kubelet and Docker keep on disk.
 * No daemon is asked. See docs/internals/methods.md for the layouts.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/* What is not known is empty. Names hold only letters, digits, '.', '-' and '_'. */
struct container {
	char id[65];
	char pod_uid[37];

	char name[128];
	char pod[254];
	char namespace[64];
};

/* Sets just the IDs, from the text of /proc/PID/cgroup. False if it is of no container. */
bool container_of_cgroups(const char *text, struct container *container);
/* Adds what names it finds. It reads from disks, so it may block. */
void containers_find_names(struct container *containers, size_t nr);
