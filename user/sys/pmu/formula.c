// SPDX-License-Identifier: MIT
/*
 * comparison: sum [">" sum]          sum: product {("+" | "-") product}
 * product: value {("*" | "/") value}
 * value: NUMBER | NAME[":"MODIFIERS] | FUNCTION "(" ... ")" | "(" comparison ")" | "-" value
 */
#include "sys/pmu/formula.h"

#include <ctype.h>
#include <errno.h>
#include <math.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>

#include "sys/pmu/encode.h"

#define LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"
#define RESERVED "seconds,cpu_seconds,cpu_seconds_error,smt,whole_cpus,null,min,max,if"
#define MAX_DEPTH 40

struct compiler {
	struct formula *formula;
	const struct cpu_model *model;
	const struct formula_facts *facts;
	struct problem *problem;
	const struct definition *def; /* that is being read; after a failure, the one to blame */
	const char *at;
	int depth;
	size_t effort;
	bool skipping; /* the branch of an if() that is known not to be taken */
};

#define refuse(compiler, ...) problem_set((compiler)->problem, -EINVAL, __VA_ARGS__)

static int compile_comparison(struct compiler *compiler);

size_t formula_name_length(const char *text)
{
	return isalpha((unsigned char)*text) ? strspn(text, LETTERS "0123456789_.-") : 0;
}

bool formula_reserves(const char *name)
{
	return list_has(RESERVED, name);
}

static bool take(struct compiler *compiler, char symbol)
{
	compiler->at += strspn(compiler->at, " \t");
	if (*compiler->at != symbol)
		return false;
	compiler->at += !!symbol;
	return true;
}

static int unexpected(struct compiler *compiler, const char *wanted)
{
	if (!*compiler->at)
		return refuse(compiler, "the formula ends where %s should be", wanted);
	return refuse(compiler, "expected %s at '%.20s'", wanted, compiler->at);
}

static int expect(struct compiler *compiler, char symbol)
{
	return take(compiler, symbol) ? 0 : unexpected(compiler, (char[]){ '\'', symbol, '\'', 0 });
}

static int emit(struct compiler *compiler, struct step step)
{
	if (++compiler->effort > FORMULA_MAX_STEPS)
		return refuse(compiler, "written out, the formula has over %d terms",
			      FORMULA_MAX_STEPS);
	if (!compiler->skipping)
		compiler->formula->steps[compiler->formula->nr_steps++] = step;
	return 0;
}

static int emit_number(struct compiler *compiler, double number)
{
	return emit(compiler, (struct step){ STEP_NUMBER, .number = number });
}

static int emit_operator(struct compiler *compiler, enum step_kind kind)
{
	return emit(compiler, (struct step){ .kind = kind });
}

static int emit_event(struct compiler *compiler, const char *name, const char *modifiers)
{
	struct formula *formula = compiler->formula;
	char full[FORMULA_NAME_SIZE];
	size_t i = 0;

	if (event_modify(&(struct event){}, modifiers, compiler->problem))
		return -EINVAL;
	snprintf(full, sizeof(full), "%s%s%s", name, *modifiers ? ":" : "", modifiers);
	while (i < formula->nr_events && strcasecmp(formula->events[i], full) != 0)
		i++;
	if (i == FORMULA_MAX_EVENTS)
		return refuse(compiler, "the formula has over %d events", FORMULA_MAX_EVENTS);
	if (i == formula->nr_events && !compiler->skipping) {
		formula->events[i] = strdup(full);
		if (!formula->events[i])
			return problem_no_memory(compiler->problem);
		formula->nr_events++;
	}
	return emit(compiler, (struct step){ STEP_EVENT, .index = i });
}

static int compile_definition(struct compiler *compiler, const struct definition *def)
{
	const struct definition *outer = compiler->def;
	const char *resume = compiler->at;
	int err;

	compiler->def = def;
	compiler->at = def->text;
	err = compile_comparison(compiler)
		      ?: take(compiler, '\0') ? 0
					      : unexpected(compiler, "an operator");
	if (!err) {
		compiler->def = outer;
		compiler->at = resume;
	}
	return err;
}

static int compile_branch(struct compiler *compiler, bool skip)
{
	bool was_skipping = compiler->skipping;
	int err;

	compiler->skipping |= skip;
	err = expect(compiler, ',') ?: compile_comparison(compiler);
	compiler->skipping = was_skipping;
	return err;
}

static int compile_if(struct compiler *compiler)
{
	struct formula *formula = compiler->formula;
	const struct step *condition = &formula->steps[formula->nr_steps];
	int err = expect(compiler, '(') ?: compile_comparison(compiler);
	bool known = !err && condition + 1 == &formula->steps[formula->nr_steps] &&
		     condition->kind == STEP_NUMBER && !isnan(condition->number);
	bool holds = known && condition->number;

	formula->nr_steps -= known;
	return err ?: compile_branch(compiler, known && !holds) ?: compile_branch(compiler, holds)
		   ?: expect(compiler, ')') ?: known ? 0 : emit_operator(compiler, STEP_IF);
}

static int compile_reserved(struct compiler *compiler, const char *name)
{
	struct step variable = { STEP_VARIABLE, .index = offsetof(struct formula_inputs, seconds) };

	if (!strcmp(name, "if"))
		return compile_if(compiler);
	if (list_has("min,max", name))
		return expect(compiler, '(') ?: compile_comparison(compiler)
			?: compile_branch(compiler, false) ?: expect(compiler, ')')
			?: emit_operator(compiler, strcmp(name, "min") ? STEP_MAX : STEP_MIN);
	if (!strcmp(name, "null"))
		return emit_number(compiler, NAN);
	if (!strcmp(name, "smt"))
		return emit_number(compiler, compiler->facts->smt);
	if (!strcmp(name, "whole_cpus"))
		return emit_number(compiler, compiler->facts->whole_cpus);
	if (!strcmp(name, "cpu_seconds"))
		variable.index = offsetof(struct formula_inputs, cpu_seconds);
	if (!strcmp(name, "cpu_seconds_error"))
		variable.index = offsetof(struct formula_inputs, cpu_seconds_error);
	return emit(compiler, variable);
}

static int compile_name(struct compiler *compiler, size_t length)
{
	char name[FORMULA_NAME_SIZE / 2], modifiers[16] = "";
	const struct definition *def;

	snprintf(name, sizeof(name), "%.*s", (int)length, compiler->at);
	compiler->at += length;
	if (formula_reserves(name))
		return compile_reserved(compiler, name);
	def = length < sizeof(name) ? cpu_model_find(compiler->model, DEF_EVENT, name) : NULL;
	if (def && def->kind != DEF_EVENT)
		return compile_definition(compiler, def);
	if (!def && !generic_event_find(name, &(struct perf_event_attr){}))
		return refuse(compiler, "'%s' is not defined; %s", name,
			      strchr(name, '-') ? "to subtract, put spaces around the '-'"
						: "add an 'event' line, or see asp-pmu --list");
	if (*compiler->at == ':') {
		sscanf(++compiler->at, "%15[a-zA-Z]", modifiers);
		compiler->at += strlen(modifiers);
	}
	return emit_event(compiler, def ? def->name : name, modifiers);
}

static int compile_number(struct compiler *compiler)
{
	char *end;
	double number = strtod(compiler->at, &end);

	if (end == compiler->at || *compiler->at == '+' || !isfinite(number))
		return unexpected(compiler, "a name, a number or '('");
	compiler->at = end;
	return emit_number(compiler, number);
}

static int compile_value(struct compiler *compiler)
{
	int err;

	if (++compiler->depth > MAX_DEPTH)
		return refuse(compiler, "'%s' depends on itself, or is nested over %d deep",
			      compiler->def->name, MAX_DEPTH);
	if (take(compiler, '('))
		err = compile_comparison(compiler) ?: expect(compiler, ')');
	else if (take(compiler, '-'))
		err = emit_number(compiler, 0) ?: compile_value(compiler)
			?: emit_operator(compiler, STEP_SUBTRACT);
	else if (formula_name_length(compiler->at))
		err = compile_name(compiler, formula_name_length(compiler->at));
	else
		err = compile_number(compiler);
	compiler->depth--;
	return err;
}

static int compile_product(struct compiler *compiler)
{
	int err = compile_value(compiler);

	while (!err && (take(compiler, '*') || take(compiler, '/'))) {
		enum step_kind kind = compiler->at[-1] == '*' ? STEP_MULTIPLY : STEP_DIVIDE;

		err = compile_value(compiler) ?: emit_operator(compiler, kind);
	}
	return err;
}

static int compile_sum(struct compiler *compiler)
{
	int err = compile_product(compiler);

	while (!err && (take(compiler, '+') || take(compiler, '-'))) {
		enum step_kind kind = compiler->at[-1] == '+' ? STEP_ADD : STEP_SUBTRACT;

		err = compile_product(compiler) ?: emit_operator(compiler, kind);
	}
	return err;
}

static int compile_comparison(struct compiler *compiler)
{
	int err = compile_sum(compiler);

	if (!err && take(compiler, '>'))
		err = compile_sum(compiler) ?: emit_operator(compiler, STEP_ABOVE);
	return err;
}

int formula_compile(struct formula *formula, const struct cpu_model *model,
		    const struct definition *def, const struct formula_facts *facts,
		    struct problem *problem)
{
	struct compiler compiler = { formula, model, facts, problem, .def = def };

	*formula = (struct formula){ .steps = calloc(FORMULA_MAX_STEPS, sizeof(*formula->steps)) };
	if (!formula->steps)
		return problem_no_memory(problem);
	if (!compile_definition(&compiler, def))
		return 0;
	return definition_blame(compiler.effort > FORMULA_MAX_STEPS ? def : compiler.def, problem);
}

void formula_release(struct formula *formula)
{
	for (size_t i = 0; i < formula->nr_events; i++)
		free(formula->events[i]);
	free(formula->steps);
	*formula = (struct formula){};
}

static double combine(enum step_kind kind, double left, double right)
{
	if (isnan(left) || isnan(right))
		return NAN;
	switch (kind) {
	case STEP_ADD:
		return left + right;
	case STEP_SUBTRACT:
		return left - right;
	case STEP_MULTIPLY:
		return left * right;
	case STEP_DIVIDE:
		return right ? left / right : NAN;
	case STEP_ABOVE:
		return left > right;
	case STEP_MIN:
		return fmin(left, right);
	default:
		return fmax(left, right);
	}
}

double formula_evaluate(const struct formula *formula, const struct formula_inputs *inputs)
{
	double stack[FORMULA_MAX_STEPS] = {}, *top = stack;

	for (size_t i = 0; i < formula->nr_steps; i++) {
		const struct step *step = &formula->steps[i];

		switch (step->kind) {
		case STEP_NUMBER:
			*top++ = step->number;
			break;
		case STEP_VARIABLE:
			memcpy(top++, (const char *)inputs + step->index, sizeof(*top));
			break;
		case STEP_EVENT:
			*top++ = inputs->events[step->index];
			break;
		case STEP_IF:
			top -= 2;
			top[-1] = isnan(top[-1]) ? NAN : top[-1] ? top[0] : top[1];
			break;
		default:
			top--;
			top[-1] = combine(step->kind, top[-1], top[0]);
		}
	}
	return *stack;
}
