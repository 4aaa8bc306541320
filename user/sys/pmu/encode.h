/* SPDX-License-Identifier: MIT */
/* perf's ways of writing an event, turned into attributes. */
#pragma once

#include "sys/perf.h"

#define EVENT_NAME_SIZE 256

struct generic_event {
	const char *name;
	const char *alias;
	uint32_t type;
	uint64_t config;
};

/* Ends with a NULL name. The cache events, which are pairs of words, are not in it. */
extern const struct generic_event generic_events[];
bool generic_event_find(const char *name, struct perf_event_attr *attr);

/*
 * Adds to @event the parts of @spec, which has no modifiers, for one type of core. Adds none if
 * @spec names the PMU of another type. Fails as event_parse() does.
 */
int event_encode(const struct machine *machine, const struct core_type *core, const char *spec,
		 struct event *event, struct problem *problem);

/* Copies @name up to its modifiers, and returns those; NULL if it is too long. */
const char *event_split(const char *name, char spec[EVENT_NAME_SIZE]);
int event_modify(struct event *event, const char *modifiers, struct problem *problem);

/* For encode.c: appends a part on @pmu, and the same for each value of "term=A|B,...". */
int event_add_part(struct event *event, const struct pmu *pmu, const struct perf_event_attr *attr,
		   struct problem *problem);
int event_add_terms(struct event *event, const struct machine *machine, const struct pmu *pmu,
		    const char *terms, struct problem *problem);
