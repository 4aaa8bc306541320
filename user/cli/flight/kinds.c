// SPDX-License-Identifier: MIT
#include "cli/flight/kinds.h"

#include <stdio.h>

#include "analyze/triage/rules.h"

int flight_kind_by_name(const char *name, size_t length)
{
	for (int kind = 0; kind < NR_KINDS; kind++) {
		if (strlen(kinds[kind].name) == length && !strncmp(kinds[kind].name, name, length))
			return kind;
	}
	return NR_KINDS;
}

static const char *list_kinds(void)
{
	static char list[512];

	snprintf(list, sizeof(list), "'any', or any of");
	for (int kind = 0; kind < NR_KINDS; kind++)
		text_append(list, sizeof(list), "%s %s", kind ? "," : "", kinds[kind].name);
	return list;
}

const char *flight_parse_kinds(const char *arg, void *field)
{
	do {
		size_t length = strcspn(arg += strspn(arg, ", "), ", ");
		int kind = flight_kind_by_name(arg, length);

		if (kind == NR_KINDS && !(length == strlen("any") && !strncmp(arg, "any", length)))
			return list_kinds();
		*(uint64_t *)field |= kind == NR_KINDS ? ANY_KIND : 1ULL << kind;
		arg += length;
	} while (arg[strspn(arg, ", ")]);
	return NULL;
}

const char *flight_kind_word(size_t index)
{
	if (index < NR_KINDS)
		return kinds[index].name;
	return index == NR_KINDS ? "any" : NULL;
}
