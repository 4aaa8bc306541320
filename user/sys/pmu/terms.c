// SPDX-License-Identifier: MIT
/* "event=0x3c,umask=1,edge": the PMU's format/ says where each goes, its events/ has names. */
#include <ctype.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>

#include "sys/pmu/encode.h"

#define MAX_PARTS 256

struct terms {
	const struct machine *machine;
	const struct pmu *pmu;
	const char *given; /* as the user wrote them */
	struct perf_event_attr attr;
	struct problem *problem;
};

int event_add_part(struct event *event, const struct pmu *pmu, const struct perf_event_attr *attr,
		   struct problem *problem)
{
	struct event_part *part = reallocarray(event->parts, event->nr_parts + 1, sizeof(*part));

	if (!part)
		return problem_no_memory(problem);
	event->parts = part;
	part += event->nr_parts++;
	*part = (struct event_part){ .attr = *attr, .kind = pmu->kind, .cpus = pmu->cpus };
	part->attr.size = sizeof(*attr);
	memcpy(part->pmu, pmu->name, sizeof(part->pmu));
	return 0;
}

static __u64 *config_word(struct perf_event_attr *attr, const char *name)
{
	if (!strcmp(name, "config"))
		return &attr->config;
	if (!strcmp(name, "config1"))
		return &attr->config1;
	return strcmp(name, "config2") ? NULL : &attr->config2;
}

/* A format such as "config:0-7,32-35" spreads a value over those bits, lowest first. */
static int set_bits(struct terms *terms, const char *name, char *format, uint64_t value)
{
	__u64 *word = config_word(&terms->attr, strsep(&format, ":"));
	struct cpu_mask bits; /* written just as a list of CPUs is */

	if (!word || !format || !cpu_mask_parse(format, &bits) || cpu_mask_next(&bits, 63) >= 0)
		return problem_set(terms->problem, -EINVAL, "asp cannot set '%s'", name);
	cpu_mask_for_each(bit, &bits) {
		*word = (*word & ~(1ULL << bit)) | (value & 1) << bit;
		value >>= 1;
	}
	if (value)
		return problem_set(terms->problem, -EINVAL, "'%s' has only %d bits on %s", name,
				   cpu_mask_count(&bits), terms->pmu->name);
	return 0;
}

static int set_term(struct terms *terms, const char *name, const char *text)
{
	__u64 *word = config_word(&terms->attr, name);
	struct sysfs_line format;
	uint64_t value;
	char *end;

	/* A named event leaves these to its user. */
	if (!strcmp(text, "?") && !strchr(terms->given, '?') && strstr(terms->given, name))
		return 0;
	errno = 0;
	value = strtoull(text, &end, strncasecmp(text, "0x", 2) ? 10 : 16);
	if (!isdigit((unsigned char)*text) || *end || errno)
		return problem_set(terms->problem, -EINVAL, "'%s' needs a number, as in %s=0x1f",
				   name, name);
	if (word) {
		*word = value;
		return 0;
	}
	if (sysfs_read(&format, PMU_DIR "/%s/format/%s", terms->machine->root, terms->pmu->name,
		       name))
		return problem_set(terms->problem, -ENOENT,
				   "%s has no event or field '%s'; asp-pmu --list has them",
				   terms->pmu->name, name);
	return set_bits(terms, name, format.text, value);
}

static int set_terms(struct terms *terms, char *list, bool may_name_event)
{
	struct sysfs_line named;
	int err = 0;

	while (!err && list) {
		char *value = strsep(&list, ","), *name = strsep(&value, "=");

		if (!value && may_name_event &&
		    pmu_read_event(terms->machine, terms->pmu, name, &named))
			err = set_terms(terms, named.text, false);
		else
			err = set_term(terms, name, value ?: "1");
	}
	return err;
}

/* Takes the first "A|B|C" in @terms, at @bar, apart. */
static int add_each_value(struct event *event, const struct machine *machine, const struct pmu *pmu,
			  const char *terms, const char *bar, struct problem *problem)
{
	const char *first = memrchr(terms, '=', bar - terms), *end = strchrnul(bar, ',');
	char one[EVENT_NAME_SIZE];
	int err = 0;

	if (!first || memchr(first, ',', bar - first))
		return problem_set(problem, -EINVAL, "'|' separates values, as in nodeid=8|16");
	first++;
	for (const char *value = first; !err && value <= end; value += strcspn(value, "|,") + 1) {
		snprintf(one, sizeof(one), "%.*s%.*s%s", (int)(first - terms), terms,
			 (int)strcspn(value, "|,"), value, end);
		err = event_add_terms(event, machine, pmu, one, problem);
	}
	return err;
}

int event_add_terms(struct event *event, const struct machine *machine, const struct pmu *pmu,
		    const char *terms, struct problem *problem)
{
	struct terms state = { machine, pmu, terms, { .type = pmu->type }, problem };
	const char *bar = strchr(terms, '|');
	char copy[EVENT_NAME_SIZE];

	if (bar && pmu->kind != PMU_UNCORE)
		return problem_set(problem, -EINVAL,
				   "only uncore events can add up values with '|'");
	if (bar)
		return add_each_value(event, machine, pmu, terms, bar, problem);
	if (event->nr_parts == MAX_PARTS)
		return problem_set(problem, -EINVAL, "it adds up over %d counters", MAX_PARTS);
	snprintf(copy, sizeof(copy), "%s", terms);
	return set_terms(&state, copy, true) ?: event_add_part(event, pmu, &state.attr, problem);
}
