// SPDX-License-Identifier: MIT
/* Reads the window, runs every rule over it, and makes a report of what they find. */
#include "analyze/triage/triage.h"

#include <errno.h>
#include <stdlib.h>

#include "analyze/quality.h"
#include "analyze/triage/rule.h"
#include "model/shell.h"

#define SCREEN_CODE_WIDTH 72
#define PLACE_SIZE 512
#define SHORT_ID_LENGTH 12

static const struct rule *const rules[] = {
#define RULE(name) &name##_rule,
#include "analyze/triage/rules.def"
#undef RULE
};

const char *triage_kind_name(size_t kind)
{
	return rules[kind]->kind;
}

bool triage_is_of_kind(const char *name, size_t kind)
{
	if (rules[kind] == &slow_requests_rule)
		return !strncmp(name, "request-", strlen("request-"));
	return !strcmp(name, rules[kind]->kind);
}

struct check *check_of(struct triage *triage, const struct rule *rule)
{
	struct check *check = triage->checks;

	while (check->rule != rule)
		check++;
	if (!check->has_run) {
		check->has_run = true;
		rule->run(check, &triage->window);
	}
	return check;
}

int triage_check(struct triage *triage, const struct run *run)
{
	triage->err = window_read(&triage->window, run);
	if (triage->err)
		return triage->err;
	for (size_t i = 0; i < ARRAY_SIZE(rules); i++)
		triage->checks[i] = (struct check){ .rule = rules[i], .triage = triage };
	for (size_t i = 0; above(triage->window.length_ns, 0).yes && i < ARRAY_SIZE(rules); i++)
		check_of(triage, rules[i]);
	return triage->err;
}

void triage_release(struct triage *triage)
{
	for (size_t i = 0; i < ARRAY_SIZE(rules); i++) {
		for_each_finding(finding, &triage->checks[i]) {
			free(finding->subject);
			free(finding->evidence);
		}
	}
	window_release(&triage->window);
}

bool detects(struct check *check, struct answer answer)
{
	if (answer.yes || answer.no)
		check->answered = true;
	else
		check->unanswered = true;
	return answer.yes;
}

const struct finding *found_by(struct check *check, const struct rule *rule, struct who who)
{
	for_each_finding(finding, check_of(check->triage, rule)) {
		if (!who.comm || who_equals(finding->who, who))
			return finding;
	}
	return NULL;
}

bool gives_way_to(struct check *check, const struct rule *rule, struct who who)
{
	if (!found_by(check, rule, who))
		return false;
	check->covered_by = rule;
	return true;
}

struct finding *finding_add(struct check *check, const struct finding *model)
{
	struct triage *triage = check->triage;
	struct finding *finding = window_alloc(&triage->window, 1, sizeof(*finding));

	if (!finding) {
		triage->err = -ENOMEM;
		triage->spare.check = check;
		return &triage->spare;
	}
	*finding = *model;
	finding->check = check;
	finding->next = check->findings;
	check->findings = finding;
	if (finding->who.comm)
		finding_name(finding, "%s", who_title(finding->who).text);
	return finding;
}

/* Sets *@text to @before, @separator and the formatted arguments. */
PRINTF_LIKE(5, 0)
static void set_text(struct triage *triage, char **text, const char *before, const char *separator,
		     const char *format, va_list args)
{
	char *added, *joined;

	if (triage->err || vasprintf(&added, format, args) < 0) {
		triage->err = -ENOMEM;
		return;
	}
	if (asprintf(&joined, "%s%s%s", before, separator, added) < 0) {
		triage->err = -ENOMEM;
	} else {
		free(*text);
		*text = joined;
	}
	free(added);
}

void finding_name(struct finding *finding, const char *format, ...)
{
	va_list args;

	va_start(args, format);
	set_text(finding->check->triage, &finding->subject, "", "", format, args);
	va_end(args);
}

void finding_say(struct finding *finding, const char *format, ...)
{
	bool goes_on = !finding->evidence || strchr(",.:;", *format);
	va_list args;

	va_start(args, format);
	set_text(finding->check->triage, &finding->evidence, finding->evidence ?: "",
		 goes_on ? "" : " ", format, args);
	va_end(args);
}

struct finding *wait_add(struct check *check, const struct process *process, struct finding model,
			 struct figure wait_ns, const char *doing)
{
	const struct window *w = &check->triage->window;
	struct figure ran_ns = process->ns[RUNNING];
	struct finding *finding;

	model.who = process->who;
	model.share = ratio(wait_ns, larger(plus(wait_ns, ran_ns), w->length_ns));
	model.collector = model.collector ?: "tsa";
	model.table = model.table ?: "threads";
	finding = finding_add(check, &model);
	finding_say(finding, "In %s %s threads spent %s %s", DURATION(w->length_ns),
		    process->who.pid ? "its" : "their", DURATION(wait_ns), doing);
	if (ran_ns.known)
		finding_say(finding, ", and %s running", DURATION(ran_ns));
	finding_say(finding, ".");
	return finding;
}

void wait_find(struct check *check, const struct wait_rule *rule)
{
	const struct window *w = &check->triage->window;
	struct figure total_ns = figure(0), most_ns = {};
	const struct process *worst = NULL;

	check_for_each(check, process, w->processes) {
		struct figure wait_ns = rule->wait_ns(check, process);

		total_ns = plus(total_ns, wait_ns);
		if (exceeds(wait_ns, most_ns)) {
			most_ns = wait_ns;
			worst = process;
		}
		if (detects(check, at_least(window_share(w, wait_ns), rule->alone)))
			wait_add(check, process, rule->model, wait_ns, rule->doing);
	}
	if (worst && !check->findings &&
	    detects(check, at_least(window_share(w, total_ns), rule->together)))
		finding_say(wait_add(check, worst, rule->model, most_ns, rule->doing),
			    "All processes together lost %s in this way.", DURATION(total_ns));
}

static const char *const gravities[] = { "notable", "waiting", "failing" };

static const struct column columns[] = {
	{ "kind", "", .type = TYPE_TEXT },
	{ .name = "pid" },
	{ "subject", "", .type = TYPE_TEXT },
	{ "evidence", " ", TYPE_TEXT, .whole = true },
	{ "place", "  in:  ", TYPE_TEXT, .whole = true },
	{ "chain", "  why: ", TYPE_STACK, .whole = true },
	{ "time", "  when:", TYPE_TIME, .whole = true },
	{ "path", "  code:", TYPE_TEXT, .whole = true },
	{ "next", "  next:", TYPE_TEXT, .whole = true },
	{ .name = "gravity", .type = TYPE_TEXT },
	{ .name = "collector", .type = TYPE_TEXT },
	{ .name = "table", .type = TYPE_TEXT },
	{ .name = "frames", .type = TYPE_STACK },
	{ .name = "window_start", .type = TYPE_TIME },
	{ .name = "window_ns", .unit = UNIT_NS },
	{ .name = "comm", .type = TYPE_TEXT },
	{ .name = "victim_pid" },
	{ .name = "service", .type = TYPE_TEXT },
	{ .name = "disk", .type = TYPE_TEXT },
	{ .name = "container", .type = TYPE_TEXT },
	{ .name = "container_name", .type = TYPE_TEXT },
	{ .name = "pod", .type = TYPE_TEXT },
	{ .name = "namespace", .type = TYPE_TEXT },
};

static const struct table_def findings_table = { "findings", NULL, VIEW_LINES,
						 TABLE_COLUMNS(columns) };

static void put_next(FILE *file, const struct window *w, const struct finding *finding,
		     char *const *command)
{
	/* A command's processes have ended, so it must be run again. */
	bool again = w->target && !strncmp(w->target, "-- ", 3) && process_find(w, finding->who);

	if (finding->system_tool && !again) {
		fprintf(file, "%s -p %d", finding->system_tool, finding->who.pid);
		return;
	}
	fputs(finding->tool, file);
	if (finding->operand) {
		shell_put_word(file, " ", finding->operand);
	} else if (again && command) {
		for (char *const *word = command; *word; word++)
			shell_put_word(file, word == command ? " -- " : " ", *word);
	} else if (again) {
		shell_put_word(file, " -- ", w->target + 3);
	} else {
		if (finding->who.pid)
			fprintf(file, " -p %d", finding->who.pid);
		else if (finding->who.comm)
			shell_put_word(file, " --comm ", finding->who.comm);
		fputs(" --duration 10", file);
	}
}

/* "pod shop/web-0, container app". With no name, the start of its ID, as the runtimes show it. */
static const char *describe_place(const struct contained_process *in, char text[PLACE_SIZE])
{
	bool has_name = is_named(in->container_name);

	*text = '\0';
	if (is_named(in->pod))
		text_append(text, PLACE_SIZE, "pod %s/%s, ", in->namespace, in->pod);
	text_append(text, PLACE_SIZE, "container %.*s", has_name ? PLACE_SIZE : SHORT_ID_LENGTH,
		    has_name ? in->container_name : in->container);
	return text;
}

static struct cell name_cell(const char *name)
{
	return cell_text(name && is_named(name) ? name : NULL);
}

static int add_finding(struct table *table, const struct window *w, const struct finding *finding,
		       char *const *command, size_t code_width)
{
	const struct contained_process *in = who_container(w, finding->who);
	char *code, *next = NULL, place[PLACE_SIZE];
	int err = -ENOMEM;
	size_t size;
	FILE *file = open_memstream(&next, &size);

	if (!file)
		return -ENOMEM;
	put_next(file, w, finding, command);
	code = finding->stack ? stack_describe(finding->stack, code_width) : NULL;
	if (!fclose(file) && (code || !finding->stack)) {
		const struct cell cells[ARRAY_SIZE(columns)] = {
			cell_text(finding_kind(finding)),
			cell_int_if(finding->who.pid, finding->who.pid),
			cell_text(finding->subject),
			cell_text(finding->evidence),
			cell_text(in ? describe_place(in, place) : NULL),
			cell_stack(finding->chain),
			cell_int_if(finding->time_ns, (int64_t)finding->time_ns),
			cell_text(code),
			cell_text(next),
			cell_text(gravities[finding->gravity]),
			cell_text(finding->collector),
			cell_text(finding->table),
			cell_stack(finding->stack),
			cell_int(
				(int64_t)(finding->is_spike ? finding->time_ns : w->run->start_ns)),
			cell_int((int64_t)(finding->is_spike ? finding->spike_ns
							     : window_length_ns(w))),
			cell_text(finding->who.comm),
			cell_int_if(finding->victim.pid, finding->victim.pid),
			cell_text(finding->check->rule == &slow_requests_rule ? finding->variant
									      : NULL),
			cell_text(finding->disk),
			name_cell(in ? in->container : NULL),
			name_cell(in ? in->container_name : NULL),
			name_cell(in ? in->pod : NULL),
			name_cell(in ? in->namespace : NULL),
		};

		err = table_add(table, cells);
	}
	free(code);
	free(next);
	return err;
}

static int add_report(struct run *result, const struct triage *triage, uint64_t start_ns,
		      char *const *command, size_t code_width)
{
	const struct window *w = &triage->window;
	struct report header = {
		.command = TRIAGE_COMMAND,
		.start_ns = start_ns,
		.duration_ns = window_length_ns(w),
	};
	struct report *report = run_append(result, &header);
	struct table *table = report ? run_append_table(result, report, &findings_table) : NULL;
	int err = table ? run_count_losses(w->run, (struct counts *)report->lost) : -ENOMEM;

	for (size_t i = 0; !err && i < triage->nr_ranked; i++)
		err = add_finding(table, w, triage->ranked[i], command, code_width);
	return err ?: summary_add(triage, result);
}

static struct run *judge(const struct run *run, const struct triage_opts *opts, size_t code_width)
{
	char *const *command = opts ? opts->command : NULL;
	struct run *result = run_new();
	struct triage triage = {};

	triage.err = result ? triage_check(&triage, run) : -ENOMEM;
	if (!triage.err)
		findings_rank(&triage);
	if (!triage.err && opts && opts->spikes)
		findings_add_spikes(&triage, opts->spikes);
	if (triage.err || add_report(result, &triage, run->start_ns, command, code_width)) {
		run_free(result);
		result = NULL;
	}
	triage_release(&triage);
	return result;
}

struct run *triage_run(const struct run *run, const struct triage_opts *opts)
{
	return judge(run, opts, 0);
}

struct run *triage_screen(const struct run *run, const struct triage_opts *opts)
{
	return judge(run, opts, SCREEN_CODE_WIDTH);
}
