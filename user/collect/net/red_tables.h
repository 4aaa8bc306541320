/* SPDX-License-Identifier: MIT */
/* asp-red's tables, and how a tally becomes a row of one. */
#pragma once

#include "collect/tracer/tracer.h"

#include "red.h"

struct red_tables {
	struct session *session;
	struct tracer *tracer;
	struct table *services;
	struct table *unix_services;
	struct table *calls;
};

/* Who was called. What is not known is NULL. */
struct callee {
	const char *path;
	const struct owner *owner;
};

int red_tables_open(struct red_tables *tables, struct session *session, struct tracer *tracer);

int red_add_service(struct red_tables *tables, __u32 netns, __u32 port,
		    const struct request_tally *tally);
int red_add_unix_service(struct red_tables *tables, const struct owner *owner, __u32 netns,
			 const char *path, const struct request_tally *tally);
int red_add_calls(struct red_tables *tables, const struct row_key *key, const struct callee *callee,
		  const struct request_tally *tally);
