/* SPDX-License-Identifier: MIT */
/* The kinds of finding, one for each rule. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/* The fewest intervals in which a trend can be seen. */
#define TRIAGE_MIN_INTERVALS 3

enum {
#define RULE(name) TRIAGE_KIND_##name,
#include "analyze/triage/rules.def"
#undef RULE
	TRIAGE_NR_KINDS
};

/* "disk-wait", say. */
const char *triage_kind_name(size_t kind);
/* Whether a finding's kind, @name, is this rule's. Slow requests' are named by their cause. */
bool triage_is_of_kind(const char *name, size_t kind);
