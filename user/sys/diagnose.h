/* SPDX-License-Identifier: MIT */
/* Why BPF programs will not load. A command asks only after an attempt has failed. */
#pragma once

#include <stdbool.h>

struct requirement {
	const char *name; /* NULL ends a table */
	bool (*is_met)(void);
	bool (*can_tell)(void); /* NULL if is_met() always can */
	const char *otherwise;  /* the cause and its remedy */
};

/* What every tracer needs. */
extern const struct requirement bpf_requirements[];
/* What asp can do without, each at the cost of one feature. */
extern const struct requirement optional_requirements[];

/* The cause and its remedy, or NULL if nothing that every tracer needs is amiss. */
const char *diagnose_bpf(void);
