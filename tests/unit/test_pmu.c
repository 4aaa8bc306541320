// SPDX-License-Identifier: MIT
/* Model files, formulas, encodings and scaling. */
#include <errno.h>
#include <ftw.h>
#include <math.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>

#include <cmocka.h>

#include "collect/pmu/row.h"

#define DEVICES "sys/bus/event_source/devices/"

static const char *const files[][2] = {
	{ "sys/devices/system/cpu/online", "0-2,2000\n" },
	{ "proc/cpuinfo", "vendor_id\t: AuthenticAMD\ncpu family\t: 25\nmodel\t\t: 17\n" },
	{ DEVICES "cpu/type", "4\n" },
	{ DEVICES "cpu/format/event", "config:0-7,32-35\n" },
	{ DEVICES "cpu/format/umask", "config:8-15\n" },
	{ DEVICES "cpu/format/edge", "config:18\n" },
	{ DEVICES "cpu/format/ldlat", "config1:0-15\n" },
	{ DEVICES "cpu/events/mem-loads", "event=0xcd,umask=0x1,ldlat=3\n" },
	{ DEVICES "imc_0/type", "20\n" },
	{ DEVICES "imc_0/cpumask", "0,2000\n" },
	{ DEVICES "imc_0/format/node", "config:8-15\n" },
	{ DEVICES "imc_0/events/reads", "config=4,node=?\n" },
	{ DEVICES "imc_1/type", "21\n" },
	{ DEVICES "imc_1/cpumask", "1\n" },
	{ DEVICES "imc_1/format/node", "config:8-15\n" },
	{ DEVICES "imc_1/events/reads", "config=4,node=?\n" },
};

struct fixture {
	char root[32];
	struct machine machine;
	struct model_library *library;
	struct problem problem;
};

static void write_file(const char *root, const char *name, const char *text)
{
	char path[256];
	FILE *file;

	snprintf(path, sizeof(path), "%s/%s", root, name);
	for (char *slash = path + strlen(root); (slash = strchr(slash + 1, '/'));) {
		*slash = '\0';
		mkdir(path, 0700);
		*slash = '/';
	}
	file = fopen(path, "we");
	assert_non_null(file);
	fputs(text, file);
	fclose(file);
}

static int set_up(void **state)
{
	struct fixture *f = *state = calloc(1, sizeof(*f));

	snprintf(f->root, sizeof(f->root), "/tmp/asp-pmu.XXXXXX");
	assert_non_null(mkdtemp(f->root));
	for (size_t i = 0; i < ARRAY_SIZE(files); i++)
		write_file(f->root, files[i][0], files[i][1]);
	return machine_load(&f->machine, f->root);
}

static int remove_entry(const char *path, const struct stat *info, int type, struct FTW *walk)
{
	return remove(path);
}

static int tear_down(void **state)
{
	struct fixture *f = *state;

	nftw(f->root, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
	model_library_free(f->library);
	machine_release(&f->machine);
	free(f);
	return 0;
}

static int load(struct fixture *f, const char *text)
{
	model_library_free(f->library);
	return model_library_new(&f->library, &f->problem)
		?: model_library_add_text(f->library, "own", text, &f->problem)
		?: model_library_choose(f->library, &f->machine, NULL, &f->problem);
}

static int encode(struct fixture *f, const char *name, struct event *event)
{
	*event = (struct event){};
	return cpu_model_encode(f->library->chosen, &f->machine, f->machine.cores, name, event,
				&f->problem);
}

static void assert_says(const struct fixture *f, const char *words)
{
	if (!strstr(f->problem.text, words))
		fail_msg("'%s' does not say '%s'", f->problem.text, words);
}

static void encodes_every_spelling(void **state)
{
	static const struct {
		const char *name;
		uint32_t type;
		uint64_t config, config1;
	} cases[] = {
		{ "cycles", 0, 0, 0 },
		{ "faults", 1, 2, 0 },
		{ "LLC-store-misses", 3, 0x10102, 0 },
		{ "dTLB-loads", 3, 3, 0 },
		{ "r1a0", 4, 0x1a0, 0 },
		{ "cpu/event=0x1a0,umask=0x1e/", 4, 0x100001ea0, 0 },
		{ "cpu/event=010,edge/", 4, 0x4000a, 0 },
		{ "mem-loads", 4, 0x1cd, 3 },
		{ "cpu/mem-loads,ldlat=30/", 4, 0x1cd, 30 },
		{ "EX_RET_OPS", 4, 0xc1, 0 },
		{ "imc_1/reads,node=2/", 21, 0x204, 0 },
	};
	struct event event;

	assert_int_equal(load(*state, ""), 0);
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		assert_int_equal(encode(*state, cases[i].name, &event), 0);
		assert_int_equal(event.nr_parts, 1);
		assert_int_equal(event.parts->attr.type, cases[i].type);
		assert_int_equal(event.parts->attr.config, cases[i].config);
		assert_int_equal(event.parts->attr.config1, cases[i].config1);
		event_release(&event);
	}
}

static void applies_modifiers(void **state)
{
	struct event event;

	assert_int_equal(load(*state, "event mine = r1:k"), 0);
	assert_int_equal(encode(*state, "cpu/event=1/upp", &event), 0);
	assert_true(!event.parts->attr.exclude_user && event.parts->attr.exclude_kernel);
	assert_int_equal(event.parts->attr.precise_ip, 2);
	event_release(&event);
	assert_int_equal(encode(*state, "mine", &event), 0);
	assert_true(event.parts->attr.exclude_user && !event.parts->attr.exclude_kernel);
	event_release(&event);
}

static void spreads_over_units_and_values(void **state)
{
	struct event event;

	assert_int_equal(load(*state, ""), 0);
	assert_int_equal(encode(*state, "imc/reads,node=1|2/", &event), 0);
	assert_int_equal(event.nr_parts, 4);
	assert_int_equal(event.parts[3].attr.config, 0x204);
	assert_int_equal(event_part_on(&event, 2000)->attr.type, 20);
	assert_int_equal(event_part_on(&event, 1)->attr.type, 21);
	assert_null(event_part_on(&event, 2));
	event_release(&event);
}

static void refuses_bad_events(void **state)
{
	static const char *const cases[][2] = {
		{ "cpu/umask=0x100/", "only 8 bits" },
		{ "cpu/event=x/", "needs a number" },
		{ "cpu/colour=1/", "no event or field" },
		{ "imc/reads/", "'node' needs a number" },
		{ "cpu/event=1|2/", "only uncore" },
		{ "gpu/busy/", "no PMU called 'gpu'" },
		{ "r12345678901234567", "no event is called" },
		{ "cycles:pppp", "modifiers" },
	};
	struct event event;

	assert_int_equal(load(*state, ""), 0);
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		assert_true(encode(*state, cases[i][0], &event) < 0);
		assert_says(*state, cases[i][1]);
		event_release(&event);
	}
}

static void every_builtin_model_is_whole(void **state)
{
	struct fixture *f = *state;
	struct perf_event_attr attr;

	assert_int_equal(load(f, ""), 0);
	for (size_t i = 0; i < f->library->nr_models; i++) {
		const struct cpu_model *model = f->library->models[i];

		if (model->cpu && cpu_model_check(model, &f->problem))
			fail_msg("%s", f->problem.text);
		for (size_t d = 0; model->cpu && d < model->nr_defs; d++) {
			const struct definition *def = model->defs[d];

			if (def->kind == DEF_LOCATE)
				assert_true(cpu_model_find(model, DEF_EVENT, def->text) ||
					    generic_event_find(def->text, &attr));
		}
	}
}

/* The first event named counts 6, and the second 0. */
static double evaluate(struct fixture *f, const char *text, size_t nr_events)
{
	const struct formula_inputs inputs = { .seconds = 2, .events = { 6, 0 } };
	const struct definition def = { DEF_METRIC, "x", .text = text, .file = "own" };
	struct formula formula;
	double value;

	assert_int_equal(formula_compile(&formula, f->library->chosen, &def,
					 &(struct formula_facts){ .smt = true }, &f->problem),
			 0);
	assert_int_equal(formula.nr_events, nr_events);
	value = formula_evaluate(&formula, &inputs);
	formula_release(&formula);
	return value;
}

static void evaluates_formulas(void **state)
{
	assert_int_equal(load(*state, "let sum = 1 + 2"), 0);
	assert_true(evaluate(*state, "20 - 2 - 8 / 4 / 2 * -3", 0) == 21);
	assert_true(evaluate(*state, "sum * 1e1", 0) == 30);
	assert_true(evaluate(*state, "max(cycles, 7) + min(cycles, 7) / seconds", 1) == 10);
	assert_true(evaluate(*state, "if(cycles > 5, 1, 1 / branches)", 2) == 1);
	assert_true(evaluate(*state, "if(smt, cycles, if(1, branches, 2))", 1) == 6);
	assert_true(evaluate(*state, "if(whole_cpus, branches, cycles:k)", 1) == 6);
	assert_true(isnan(evaluate(*state, "max(0, cycles / branches)", 2)));
	assert_true(isnan(evaluate(*state, "if(null, 1, 2)", 0)));
}

static void names_the_line_and_the_cause(void **state)
{
	static const char *const cases[][2] = {
		{ "\n\nmetrik a = 1", "own:3: a line starts with" },
		{ "\r\n# x\r\nmetric a", "own:3: expected 'metric NAME" },
		{ "let a = 1\rlet a = 2", "own:2: 'a' is already defined on line 1" },
		{ "metric a in furlongs = 1", "own:1: the unit 'furlongs'" },
		{ "metric 2a = 1", "own:1: '2a' is no name" },
		{ "let seconds = 1", "reserved" },
		{ "metric a = b\nlet b = (1 + 2", "own:2: the formula ends where ')'" },
		{ "metric a = 1,5", "expected an operator at ',5'" },
		{ "metric a = cycles-instructions", "put spaces around" },
		{ "metric a = 2 \xe2\x88\x92 1", "own:1: column 14 is not plain ASCII" },
		{ "metric a = cycles:q", "modifiers" },
		{ "let a = b\nlet b = a", "depends on itself" },
		{ "let a = 1+1+1+1+1+1+1+1\nlet b = a*a*a*a*a*a*a*a\nlet c = b*b*b*b*b",
		  "own:3: written out" },
		{ "node a under b = 1", "no node is called 'b'" },
		{ "node a under b = 1\nnode b under a = 1", "the tree loops" },
		{ "event a with b = r1", "'b' must be an event" },
		{ "use z80", "no earlier model" },
		{ "cpu arm-*", "belongs under a 'model' line" },
		{ "model m = M\ncpu +(+(?))", "own:2: a pattern has at most" },
		{ "model m = M\ncpu *a*a*a*a*", "own:2: a pattern has at most" },
		{ "event cycles = r1\nlet width = nothing", "own:2: 'nothing' is not defined" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		assert_int_equal(load(*state, cases[i][0]), -EINVAL);
		assert_says(*state, cases[i][1]);
	}
}

static void any_text_is_loaded_or_refused(void **state)
{
	static const char *const words[] = {
		"\nmetric a =",
		"\nlet b =",
		"\nnode c under a =",
		"\nmodel m",
		"\nuse generic",
		"\ncpu *",
		" a",
		" b",
		" cycles",
		":u",
		" 1",
		" if(",
		" min(",
		",",
		"(",
		")",
		" -",
		"/",
		" >",
		" smt",
		"=",
		"#",
	};
	unsigned int seed = 1, loaded = 0;
	char text[512];

	for (int round = 0; round < 300; round++) {
		char *end = stpcpy(text, "metric z =");
		int err;

		for (int n = rand_r(&seed) % 12; n >= 0; n--)
			end = stpcpy(end, words[rand_r(&seed) % ARRAY_SIZE(words)]);
		err = load(*state, text);
		loaded += !err;
		if (err)
			assert_says(*state, "own:");
	}
	assert_true(loaded);
}

static void scales_each_place_by_its_own_share(void **state)
{
	struct plan *plan = calloc(1, sizeof(*plan));
	struct row *rows = NULL, *row;
	struct figure figure;

	plan->groups = &(struct group){ .nr_members = 1 };
	plan->nr_groups = 1;
	row = rows_get(&rows, plan, &(struct row_key){});
	tally_add(row->tallies, &(struct group_reading){ 1, 100, 0, { 0 } });
	assert_int_equal(figure_of_counter(plan, row, 0).status, FIGURE_NOT_SCHEDULED);
	tally_add(row->tallies, &(struct group_reading){ 1, 100, 10, { 50 } });
	tally_add(row->tallies, &(struct group_reading){ 1, 100, 50, { 50 } });
	figure = figure_of_counter(plan, row, 0);
	/* 500 and 100, and their mean for the place that never ran. */
	assert_int_equal(figure.status, FIGURE_SCALED);
	assert_float_equal(figure.value, 900, 1e-3);
	assert_float_equal(figure.running, 0.2, 1e-6);
	rows_clear(&rows);
	free(plan);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(encodes_every_spelling),
		cmocka_unit_test(applies_modifiers),
		cmocka_unit_test(spreads_over_units_and_values),
		cmocka_unit_test(refuses_bad_events),
		cmocka_unit_test(every_builtin_model_is_whole),
		cmocka_unit_test(evaluates_formulas),
		cmocka_unit_test(names_the_line_and_the_cause),
		cmocka_unit_test(any_text_is_loaded_or_refused),
		cmocka_unit_test(scales_each_place_by_its_own_share),
	};

	return cmocka_run_group_tests(tests, set_up, tear_down);
}
