/* SPDX-License-Identifier: MIT */
/* The columns and options that the network commands have in common. */
#pragma once

#include <arpa/inet.h>

#include "collect/tracer/task_columns.h"
#include "sockets.h"

/* A socket belongs to a process, not to a thread or a CPU. */
#define OWNER_KEYS "pid,comm,uid,cgroup,pidns"

/* A table that has the owner's columns has this one next. */
enum {
	COL_NETNS = NR_TASK_COLUMNS,
	NR_OWNER_COLUMNS
};

#define OWNER_COLUMNS TASK_COLUMNS, [COL_NETNS] = { "netns", .width = 10 }
#define ADDRESS_COLUMN(name, title)                                \
	{                                                          \
		name, title, TYPE_TEXT, .width = 15, .whole = true \
	}

struct ip_versions {
	bool ipv4_only;
	bool ipv6_only;
};

#define OPTION_IPV4(state)                              \
	.name = "ipv4", .key = '4', .doc = "IPv4 only", \
	OWN_FIELD(OPTION_FLAG, state, versions.ipv4_only)
#define OPTION_IPV6(state)                              \
	.name = "ipv6", .key = '6', .doc = "IPv6 only", \
	OWN_FIELD(OPTION_FLAG, state, versions.ipv6_only)

int ip_versions_check(struct session *session, const struct ip_versions *versions);

struct address_text {
	char text[INET6_ADDRSTRLEN];
};

struct cell address_cell(const struct ip_address *address, struct address_text *buffer);
/* As ss writes it: each NUL of an abstract name becomes an @. */
void unix_path_format(char path[UNIX_NAME_SIZE + 1], const char *name, size_t size);

/* With no --by, the owner describes a row without splitting it. */
struct table *owner_table(struct session *session, const struct table_def *def);
/* table_add(), once the owner's columns are filled in. A @netns of 0 is unknown. */
int owner_table_add(struct tracer *tracer, struct table *table, const struct owner *owner,
		    __u32 netns, struct cell *cells);
