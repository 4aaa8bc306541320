// SPDX-License-Identifier: MIT
/* Files that are given to asp-report by mistake, and what to do with each instead. */
#include <errno.h>
#include <string.h>

#include "recording/reader.h"
#include "util.h"

#define PPROF_TYPE_WITHIN 32
/* The tags of profile.proto's Profile.sample_type and .period_type, and ValueType's two fields. */
#define TAG_SAMPLE_TYPE 0x0a
#define TAG_PERIOD_TYPE 0x5a
#define TAG_TYPE 0x08
#define TAG_UNIT 0x10

static const struct {
	const char *start;
	const char *advice;
} foreigners[] = {
	{ "<!DOCTYPE html>",
	  "it is a page; if asp wrote it, open it and click 'Save the recording'" },
	{ "PERFILE2",
	  "it is perf's binary data; fold it with perf script | stackcollapse-perf.pl" },
	{ "\x1f\x8b", "it is gzipped twice; gunzip it once" },
};

/* profile.proto has no magic number, but writers begin with a ValueType, perhaps after the time. */
static bool is_pprof(const char *head, size_t size)
{
	for (size_t at = 0; at < PPROF_TYPE_WITHIN && at + 2 < size; at++) {
		size_t length = (unsigned char)head[at + 1];

		/* Each of its two numbers takes from one byte to four. */
		if ((head[at] == TAG_SAMPLE_TYPE || head[at] == TAG_PERIOD_TYPE) && length >= 4 &&
		    length <= 10 && at + 2 + length <= size && head[at + 2] == TAG_TYPE &&
		    memchr(head + at + 4, TAG_UNIT, length - 3))
			return true;
	}
	return false;
}

int refuse_foreign(struct lines *lines)
{
	const char *head;
	size_t size;
	int err = lines_peek(lines, &head, &size);

	if (err)
		return err;
	for (size_t i = 0; i < ARRAY_SIZE(foreigners); i++) {
		size_t length = strlen(foreigners[i].start);

		if (size >= length && !memcmp(head, foreigners[i].start, length))
			return problem_set(lines->problem, -EBADMSG, "%s", foreigners[i].advice);
	}
	if (is_pprof(head, size))
		return problem_set(
			lines->problem, -EBADMSG,
			"it is a pprof profile, which pprof reads; give a recording or a folded file");
	return 0;
}
