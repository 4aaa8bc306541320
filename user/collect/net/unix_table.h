/* SPDX-License-Identifier: MIT */
/* asp-accept's table of Unix listeners. Their queues are sampled, so it has fewer figures. */
#pragma once

#include "collect/net/listeners.h"
#include "collect/tracer/tracer.h"

/* As session_table(). */
struct table *unix_table_new(struct session *session);
int unix_table_add(struct tracer *tracer, struct table *table,
		   const struct listener_report *listener);
