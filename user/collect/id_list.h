/* SPDX-License-Identifier: MIT */
/* A list of processes or threads. */
#pragma once

#include <stdio.h>
#include <sys/types.h>

struct id_list {
	pid_t *ids;
	size_t nr;
};

int id_list_add(struct id_list *list, pid_t id);
/* Writes @option and the IDs as it takes them, or nothing if there are none. */
void id_list_put(FILE *file, const char *option, const struct id_list *list);
