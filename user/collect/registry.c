// SPDX-License-Identifier: MIT
#include <string.h>

#include "collect/collector.h"

const struct collector *const collectors[] = {
#define COLLECTOR(name) &name##_collector,
#include "collect/registry.def"
#undef COLLECTOR
	NULL,
};

const char collector_names[] =
#define COLLECTOR(name) #name ","
#include "collect/registry.def"
#undef COLLECTOR
	"growth,containers,";

const struct collector *collector_by_name(const char *name)
{
	const struct collector *const *collector = collectors;

	while (*collector && strcmp((*collector)->name, name) != 0)
		collector++;
	return strcmp(name, growth_collector.name) ? *collector : &growth_collector;
}

const struct layout *collector_layout(const char *name)
{
	const struct collector *collector = collector_by_name(name);

	return collector ? &collector->layout : NULL;
}
