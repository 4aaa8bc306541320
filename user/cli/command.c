// SPDX-License-Identifier: MIT
#include "cli/command.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "cli/options.h"
#include "cli/output.h"
#include "collect/run.h"
#include "model/units.h"

const struct command *const commands[] = {
#define COMMAND(name) &name##_command,
#include "cli/commands.def"
#undef COMMAND
	NULL,
};

const struct command *command_by_name(const char *name)
{
	const struct command *const *command = commands;

	while (*command && strcmp((*command)->name, name) != 0)
		command++;
	return *command;
}

#define PAGE_BIRTH_RATE 100 /* see max_birth_rate in run_opts */

struct trace {
	const char *program;
	const struct collector *collector;
	struct run_opts opts;
	struct output output;
};

void trace_announce(const char *subject, const struct run_opts *opts)
{
	if (opts->duration_ns)
		fprintf(stderr, "Tracing %s for %s.\n", subject,
			quantity_of((double)opts->duration_ns, UNIT_NS).text);
	else if (opts->target.command)
		fprintf(stderr, "Tracing %s until the command ends.\n", subject);
	else
		fprintf(stderr, "Tracing %s. Ctrl-C ends it.\n", subject);
}

static int write_host(struct trace *trace)
{
	struct run *run = run_new();
	int err = run ? host_describe(run, &trace->opts) : -ENOMEM;
	struct report about;

	if (!err) {
		about = run_about(run);
		err = output_write(&trace->output, &about);
	}
	run_free(run);
	return err;
}

static int announce(void *ctx)
{
	struct trace *trace = ctx;

	trace_announce(trace->collector->subject, &trace->opts);
	return trace->output.format->whole_run ? write_host(trace) : 0;
}

/* A format of stacks has no place for the counters of --pmu. */
static int show_paired(const struct report *report)
{
	struct sink sink = { .file = stderr };
	struct report paired = *report;
	int err;

	paired.tables += report->nr_tables - report->nr_paired;
	paired.nr_tables = report->nr_paired;
	err = text_format.write(&sink, &paired);
	return text_format.finish(&sink) ?: err;
}

static int write_report(void *ctx, const struct report *report)
{
	struct output *output = &((struct trace *)ctx)->output;
	int err = output_write(output, report);

	return !err && report->nr_paired && output->format->needs_stacks ? show_paired(report)
									 : err;
}

static int end_interval(void *ctx)
{
	return output_commit(&((struct trace *)ctx)->output);
}

static void show_hint(void *ctx, const char *text, bool about_stacks)
{
	message(((struct trace *)ctx)->program, "%s", text);
}

static void show_method(void *ctx, const char *collector, const char *job, const char *method)
{
	const struct trace *trace = ctx;

	if (trace->opts.verbose)
		message(trace->program, "%s: %s", job, method);
}

static int explain_failure(const struct trace *trace, const struct session *session, int err)
{
	message(trace->program, "%s", session_error(session, err));
	return session_was_misused(session) ? EXIT_USAGE : EXIT_FAILURE;
}

static int run(struct trace *trace, struct session *session)
{
	unsigned int flags = trace->collector->flags & SHOWS_ADDRESSES ? OUTPUT_PRIVATE : 0;
	char closing_line[1024];
	int err, status;

	err = session_open(session);
	if (err)
		return explain_failure(trace, session, err);
	if (session_has_view(session, VIEW_STACKS))
		flags |= OUTPUT_STACKS;
	if (!(trace->collector->flags & TRACES_THREADS))
		flags |= OUTPUT_NO_THREADS;
	status = output_open(&trace->output, trace->program, &trace->opts.output, flags);
	if (status)
		return status;
	trace->opts.raw_addresses =
		trace->output.format == &text_format || trace->output.format == &json_format;
	err = session_load(session) ?: session_run(session);
	if (output_close(&trace->output))
		return trace->output.err == -EPIPE ? session_exit_status(session) : EXIT_FAILURE;
	if (err)
		return explain_failure(trace, session, err);
	session_closing_line(session, closing_line, sizeof(closing_line));
	if (*closing_line)
		message(trace->program, "%s", closing_line);
	return session_exit_status(session);
}

/* A page's reader chooses between names and PIDs, so it needs both. */
static void group_by_default(struct run_opts *opts, const struct collector *collector)
{
	opts->max_birth_rate = collector->max_birth_rate;
	if (collector->flags & PAGE_HAS_PIDS &&
	    output_format_asked(&opts->output) == &html_format) {
		opts->by = (struct word_list){ "pid" };
		opts->by_is_implied = true;
		opts->max_birth_rate = opts->stacks.exact ? 0 : PAGE_BIRTH_RATE;
	}
}

int trace_main(const struct collector *collector, int argc, char **argv)
{
	struct trace trace = { .program = argv[0], .collector = collector };
	const struct usage usage = usage_of(collector);
	const struct listener listener = {
		.ctx = &trace,
		.started = announce,
		.report = write_report,
		.interval_done = end_interval,
		.hint = show_hint,
		.method = show_method,
		.streams = true,
	};
	struct session *session = session_new(&trace.opts, &listener);
	int status = EXIT_FAILURE;
	void *state;

	if (!session || session_add(session, collector, &state)) {
		message(trace.program, "%s", strerror(ENOMEM));
		goto out;
	}
	options_parse(&usage, argc, argv, &trace.opts, state);
	if (!*trace.opts.by.words)
		group_by_default(&trace.opts, collector);
	status = run(&trace, session);
out:
	session_free(session);
	options_release(&trace.opts);
	return status;
}
