/* SPDX-License-Identifier: MIT */
/* asp-why's tables. */
#pragma once

#include "collect/tracer/tracer.h"
#include "collect/why/chain.h"
#include "collect/why/services.h"

struct why_tables {
	struct table *services, *causes, *calls, *requests, *segments, *followed;
	struct tracer *tracer;
	struct chain_context context;
	bool merges_classes; /* see service_merge_classes() */
	size_t max_examples; /* of all services, in an interval */
};

int why_tables_open(struct why_tables *tables, struct session *session);
/* @followed_ns is the part of the interval's @length_ns in which requests were followed. */
int why_tables_fill(struct why_tables *tables, struct services *services, uint64_t followed_ns,
		    uint64_t length_ns);
