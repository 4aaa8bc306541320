// SPDX-License-Identifier: MIT
/* Parses the text of models. Names and formulas stay where they are, in a copy of it. */
#include <ctype.h>
#include <errno.h>
#include <stdlib.h>

#include "sys/pmu/encode.h"
#include "sys/pmu/formula.h"

#define MAX_MODELS 128
#define MAX_PATTERN 128
#define MAX_WILDCARDS 4
#define BLANKS " \t"
#define UNITS "number,ratio,hz,per_second,bytes_per_second"

struct model_source {
	struct model_source *next;
	char *text;
	struct definition defs[]; /* one per line */
};

struct parser {
	struct model_library *library;
	struct cpu_model *model;
	struct definition here; /* the file, line and set */
	int model_line;
	struct problem *problem;
};

/* "KEYWORD NAME [JOINT QUALIFIER] [= TEXT]" */
struct statement {
	char *keyword, *name, *joint, *qualifier, *surplus, *text;
};

static const struct definer {
	const char *keyword;
	const char *joint;
	const char *form;
} definers[] = {
	[DEF_EVENT] = { "event", "with", "event NAME [with LEADER] = EVENT" },
	[DEF_LET] = { "let", "", "let NAME = FORMULA" },
	[DEF_METRIC] = { "metric", "in", "metric NAME [in UNIT] = FORMULA" },
	[DEF_NODE] = { "node", "under", "node NAME [under NODE] = FORMULA" },
	[DEF_ABOUT] = { "about", "", "about NODE = WORDS" },
	[DEF_LOCATE] = { "locate", "", "locate NODE = EVENT" },
};

#define refuse(parser, ...) problem_set((parser)->problem, -EINVAL, __VA_ARGS__)

static struct statement split(char *line)
{
	struct statement statement = { .text = strchr(line, '=') };
	char *rest, *end = line + strlen(line);

	while (end > line && isblank((unsigned char)end[-1]))
		*--end = '\0';
	if (statement.text) {
		*statement.text++ = '\0';
		statement.text += strspn(statement.text, BLANKS);
	}
	statement.keyword = strtok_r(line, BLANKS, &rest);
	statement.name = strtok_r(NULL, BLANKS, &rest);
	statement.joint = strtok_r(NULL, BLANKS, &rest);
	statement.qualifier = strtok_r(NULL, BLANKS, &rest);
	statement.surplus = strtok_r(NULL, BLANKS, &rest);
	return statement;
}

static int check_name(struct parser *parser, const char *name)
{
	if (formula_name_length(name) != strlen(name) || strlen(name) >= FORMULA_NAME_SIZE / 2)
		return refuse(parser,
			      "'%.64s' is no name: a letter, then up to %d letters, digits or _.-",
			      name, FORMULA_NAME_SIZE / 2 - 2);
	return formula_reserves(name) ? refuse(parser, "the name '%s' is reserved", name) : 0;
}

static int define(struct parser *parser, enum definition_kind kind, const struct statement *line)
{
	struct definition *def = &parser->library->sources->defs[parser->here.line - 1];
	const struct definition *old;

	if (!line->name || !line->text || !*line->text || line->surplus ||
	    (line->joint &&
	     (!line->qualifier || strcasecmp(line->joint, definers[kind].joint) != 0)))
		return refuse(parser, "expected '%s'", definers[kind].form);
	if (check_name(parser, line->name))
		return -EINVAL;
	if (kind == DEF_METRIC && line->joint && !list_has(UNITS, line->qualifier))
		return refuse(parser, "the unit '%s' is none of " UNITS, line->qualifier);
	if ((kind == DEF_EVENT || kind == DEF_LOCATE) &&
	    (strlen(line->text) >= EVENT_NAME_SIZE || strpbrk(line->text, BLANKS)))
		return refuse(parser, "an event has no spaces, and at most %d characters",
			      EVENT_NAME_SIZE - 1);
	old = cpu_model_find(parser->model, kind, line->name);
	if (old && old->file == parser->here.file && old->line > parser->model_line)
		return refuse(parser, "'%s' is already defined on line %d", line->name, old->line);
	*def = parser->here;
	def->kind = kind;
	def->name = line->name;
	def->qualifier = line->qualifier;
	def->text = line->text;
	return cpu_model_define(parser->model, def);
}

static int begin_model(struct parser *parser, const struct statement *line)
{
	struct model_library *library = parser->library;

	if (!line->name || line->joint)
		return refuse(parser, "expected 'model NAME [= TITLE]'");
	if (library->nr_models == MAX_MODELS)
		return refuse(parser, "there are over %d models", MAX_MODELS);
	library->models = library->models ?: calloc(MAX_MODELS, sizeof(void *));
	parser->model = library->models ? calloc(1, sizeof(*parser->model)) : NULL;
	if (!parser->model)
		return problem_no_memory(parser->problem);
	library->models[library->nr_models++] = parser->model;
	parser->model->name = line->name;
	parser->model->title = line->text ?: line->name;
	parser->model_line = parser->here.line;
	parser->here.set = "own";
	return check_name(parser, line->name);
}

static int use_model(struct parser *parser, const char *name)
{
	const struct cpu_model *base = model_library_find(parser->library, name);

	if (!base || base == parser->model)
		return refuse(parser, "no earlier model is called '%s'; asp-pmu --list has them",
			      name);
	return cpu_model_use(parser->model, base);
}

static const char **setting(struct parser *parser, const char *keyword)
{
	const struct {
		const char *keyword, **field;
	} settings[] = {
		{ "set", &parser->here.set },         { "basis", &parser->model->basis },
		{ "cpu", &parser->model->cpu },       { "needs", &parser->model->needs },
		{ "pmu", &parser->model->pmu },       { "part", &parser->model->part },
		{ "counts", &parser->model->counts },
	};

	for (size_t i = 0; i < ARRAY_SIZE(settings); i++) {
		if (!strcasecmp(settings[i].keyword, keyword))
			return settings[i].field;
	}
	return NULL;
}

/* fnmatch() tries every way to match, and each wildcard or group multiplies the ways. */
static bool is_quick_to_match(const char *pattern)
{
	int wildcards = 0;

	for (const char *at = pattern; *at; at++) {
		wildcards += *at == '*' || *at == '(';
		if (strchr("*+", *at) && at[1] == '(' && at[2 + strcspn(at + 2, "*|()")] != ')')
			return false;
	}
	return wildcards <= MAX_WILDCARDS;
}

static int configure(struct parser *parser, const struct statement *line)
{
	const char **field = setting(parser, line->keyword);
	bool is_condition = field != &parser->here.set && field != &parser->model->basis;

	if (!field && strcasecmp(line->keyword, "use") != 0)
		return refuse(
			parser,
			"a line starts with event, metric, let, node, about, locate, set, model, use, cpu, pmu, needs, counts, part or basis, not '%.40s'",
			line->keyword);
	if (!line->name || line->joint || line->text || strlen(line->name) > MAX_PATTERN)
		return refuse(parser, "'%s' takes one word, of up to %d characters", line->keyword,
			      MAX_PATTERN);
	if (!field)
		return use_model(parser, line->name);
	if (is_condition && (*field || !parser->model_line))
		return refuse(parser, "'%s' belongs under a 'model' line, once", line->keyword);
	if (is_condition && !is_quick_to_match(line->name))
		return refuse(
			parser,
			"a pattern has at most %d of '*' and '(', and none of those or '|' within *() or +()",
			MAX_WILDCARDS);
	*field = line->name;
	return 0;
}

static int parse_statement(struct parser *parser, const struct statement *line)
{
	if (!line->keyword)
		return line->text ? refuse(parser, "nothing comes before the '='") : 0;
	for (size_t kind = 0; kind < ARRAY_SIZE(definers); kind++) {
		if (!strcasecmp(definers[kind].keyword, line->keyword))
			return define(parser, kind, line);
	}
	return strcasecmp(line->keyword, "model") ? configure(parser, line)
						  : begin_model(parser, line);
}

static int parse_line(struct parser *parser, char *line)
{
	struct statement statement;
	int err;

	*strchrnul(line, '#') = '\0';
	for (const char *at = line; *at; at++) {
		if (!isascii(*at) || (iscntrl(*at) && *at != '\t'))
			return refuse(
				parser,
				"column %td is not plain ASCII, perhaps a no-break space or a dash; retype it",
				at - line + 1);
	}
	statement = split(line);
	err = parse_statement(parser, &statement);
	return err == -E2BIG ? refuse(parser, "a model has over %d definitions", MAX_DEFINITIONS)
			     : err;
}

static struct model_source *source_new(const char *text)
{
	struct model_source *source;
	size_t lines = 1;

	for (const char *at = text; (at = strpbrk(at, "\r\n")); at++)
		lines++;
	source = calloc(1, sizeof(*source) + lines * sizeof(*source->defs) + strlen(text) + 1);
	if (source)
		source->text = memcpy(&source->defs[lines], text, strlen(text) + 1);
	return source;
}

void model_sources_free(struct model_source *sources)
{
	for (struct model_source *next; sources; sources = next) {
		next = sources->next;
		free(sources);
	}
}

int model_library_add_text(struct model_library *library, const char *file, const char *text,
			   struct problem *problem)
{
	struct parser parser = {
		library, &library->extras, { .file = file, .set = "own" }, 0, problem
	};
	struct model_source *source = source_new(text);

	if (!source)
		return problem_no_memory(problem);
	source->next = library->sources;
	library->sources = source;
	for (char *line = source->text, *next; *line; line = next) {
		char *end = line + strcspn(line, "\r\n");

		next = end + (strncmp(end, "\r\n", 2) ? !!*end : 2);
		*end = '\0';
		parser.here.line++;
		if (parse_line(&parser, line))
			return definition_blame(&parser.here, problem);
	}
	return 0;
}
