/* SPDX-License-Identifier: MIT */
/* The metrics in which asp-export accounts for itself. */
#pragma once

#include "format/prom/store.h"
#include "sys/footprint.h"

/* Start with a zeroed one. */
struct account {
	struct footprint counted; /* what the counters hold so far */
	uint64_t start_ns;
	unsigned int new_write_errors;
};

/* @wanted and @running are collectors, separated by commas. */
int account_update(struct account *account, struct prom_store *store, const char *wanted,
		   const char *running);
