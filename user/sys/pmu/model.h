/* SPDX-License-Identifier: MIT */
/* CPU models: named events and formulas, read from text. See docs/reference/pmu-models.md. */
#pragma once

#include "sys/perf.h"

#define MAX_DEFINITIONS 512

enum definition_kind {
	/* These four share their names. */
	DEF_EVENT,
	DEF_LET,
	DEF_METRIC,
	DEF_NODE,
	DEF_ABOUT,
	DEF_LOCATE,
};

/* One line of the form "KIND NAME [WORD QUALIFIER] = TEXT". */
struct definition {
	enum definition_kind kind;
	const char *name;
	const char *qualifier; /* an event's leader, a metric's unit, a node's parent; or NULL */
	const char *text;
	const char *set;
	const char *file;
	int line;
};

struct cpu_model {
	const char *name;
	const char *title;
	/* When it applies; "use" does not pass these on. Never, without @cpu. */
	const char *cpu, *pmu, *needs, *counts, *part;
	const char *basis; /* what the nodes are shares of */
	const struct definition *defs[MAX_DEFINITIONS];
	size_t nr_defs;
};

/* Every model known, and the one in force for each type of core. */
struct model_library {
	struct cpu_model **models;
	size_t nr_models;
	struct cpu_model extras; /* the lines of a user's file above its first model */
	struct cpu_model chosen[MAX_CORE_TYPES];
	struct model_source *sources;
};

/* Starts with the built-in models. */
int model_library_new(struct model_library **library, struct problem *problem);
void model_library_free(struct model_library *library);
/* These keep @file, and fail with -EINVAL and "FILE:LINE: cause" if its contents are to blame. */
int model_library_add_file(struct model_library *library, const char *file,
			   struct problem *problem);
int model_library_add_text(struct model_library *library, const char *file, const char *text,
			   struct problem *problem);
/* Fills chosen[] with the last model that matches each core, or else with the one @forced. */
int model_library_choose(struct model_library *library, const struct machine *machine,
			 const char *forced, struct problem *problem);
const struct cpu_model *model_library_find(const struct model_library *library, const char *name);

/* Case is ignored. DEF_EVENT finds any of the kinds that share their names. */
const struct definition *cpu_model_find(const struct cpu_model *model, enum definition_kind kind,
					const char *name);
/* Each replaces the definitions of the same name. -E2BIG if the model is full. */
int cpu_model_define(struct cpu_model *model, const struct definition *def);
int cpu_model_use(struct cpu_model *model, const struct cpu_model *base);
/* Whether every formula compiles and every name leads somewhere. */
int cpu_model_check(const struct cpu_model *model, struct problem *problem);

/* Adds the parts of an event for one type of core, as event_encode() does, but by any name. */
int cpu_model_encode(const struct cpu_model *model, const struct machine *machine,
		     const struct core_type *core, const char *name, struct event *event,
		     struct problem *problem);

/* Puts "FILE:LINE: " before the problem's text, and returns -EINVAL; unless memory ran out. */
int definition_blame(const struct definition *def, struct problem *problem);
void model_sources_free(struct model_source *sources);
