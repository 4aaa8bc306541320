/* SPDX-License-Identifier: MIT */
/* The argument of --save-on: a set of triage's kinds of finding, a bit for each. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#define ANY_KIND UINT64_MAX

/* For an OPTION_CUSTOM whose field is a uint64_t. */
const char *flight_parse_kinds(const char *arg, void *field);
const char *flight_kind_word(size_t index);

/* The enum kind that the first @length bytes of @name stand for, or NR_KINDS. */
int flight_kind_by_name(const char *name, size_t length);
