/* SPDX-License-Identifier: MIT */
/* A few named counts, in order of first mention: losses by cause, errors by errno. */
#pragma once

#include <stddef.h>
#include <stdint.h>

struct count {
	char *name;
	uint64_t value;
};

struct counts {
	struct count *items;
	size_t nr;
};

/* NULL if @name was never added. */
struct count *counts_find(const struct counts *counts, const char *name);
int counts_add(struct counts *counts, const char *name, uint64_t value);
int counts_merge(struct counts *counts, const struct counts *other);
uint64_t counts_total(const struct counts *counts);
/* Frees what @counts holds and leaves it empty. */
void counts_clear(struct counts *counts);
