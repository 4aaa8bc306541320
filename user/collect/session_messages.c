// SPDX-License-Identifier: MIT
/* What collectors have to say besides their tables: failures, hints, losses and verdicts. */
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>

#include "collect/session_private.h"

/* A burst of short-lived processes must not bury the result in advice. */
#define MAX_HINTS 16

static char *error_buffer(struct session *session)
{
	return session->current ? session->current->error : session->error;
}

int session_fail(struct session *session, int err, const char *fmt, ...)
{
	text_format_args(error_buffer(session), MESSAGE_SIZE, fmt);
	return err;
}

int session_misuse(struct session *session, const char *fmt, ...)
{
	text_format_args(error_buffer(session), MESSAGE_SIZE, fmt);
	session->misused = true;
	return -EINVAL;
}

const char *session_error(const struct session *session, int err)
{
	return *session->error ? session->error : strerror(-err);
}

bool session_was_misused(const struct session *session)
{
	return session->misused;
}

static void give_hint(struct session *session, const char *text, bool about_stacks)
{
	const struct listener *listener = session->listener;
	size_t known = session->hints.nr;

	if (!listener->hint || counts_add(&session->hints, text, 1) || session->hints.nr == known)
		return;
	session->nr_stack_hints += about_stacks;
	listener->hint(listener->ctx, session->hints.items[known].name, about_stacks);
}

void session_hint(struct session *session, const char *fmt, ...)
{
	char text[MESSAGE_SIZE];

	if (session->hints.nr - session->nr_stack_hints >= MAX_HINTS)
		return;
	text_format_args(text, MESSAGE_SIZE, fmt);
	give_hint(session, text, false);
}

void session_stack_hint(struct session *session, const char *text)
{
	give_hint(session, text, true);
}

void session_method(struct session *session, const char *job, const char *method)
{
	const struct listener *listener = session->listener;

	if (listener->method)
		listener->method(listener->ctx, session->current->collector->name, job, method);
}

void session_verdict(struct session *session, const char *fmt, ...)
{
	text_format_args(session->current->verdict, MESSAGE_SIZE, fmt);
}

struct instance *session_caller(const struct session *session)
{
	return session->current;
}

bool session_has_dropped(const struct instance *instance)
{
	return instance->err;
}

int session_lost_by(struct session *session, struct instance *loser, const char *cause,
		    uint64_t count)
{
	return counts_add(&loser->lost, cause, count) ?: counts_add(&session->lost, cause, count);
}

int session_lost(struct session *session, const char *cause, uint64_t count)
{
	return session_lost_by(session, session->current, cause, count);
}

int session_lost_so_far(struct session *session, const char *cause, uint64_t total)
{
	struct counts *totals = &session->current->lost_so_far;
	const struct count *before = counts_find(totals, cause);
	uint64_t gain = total - (before ? before->value : 0);

	return counts_add(totals, cause, gain) ?: session_lost(session, cause, gain);
}

void session_closing_line(const struct session *session, char *line, size_t size)
{
	FILE *file = fmemopen(line, size, "w");
	const char *before = "lost ";

	*line = '\0';
	if (!file)
		return;
	for (size_t i = 0; i < session->nr_ordered; i++) {
		if (*session->order[i]->verdict)
			fprintf(file, "%s; ", session->order[i]->verdict);
	}
	for (size_t i = 0; i < session->lost.nr; i++) {
		const struct count *lost = &session->lost.items[i];

		if (!lost->value)
			continue;
		fprintf(file, "%s%" PRIu64 " (%s)", before, lost->value, lost->name);
		before = ", ";
	}
	if (ftell(file) && !counts_total(&session->lost))
		fputs("nothing lost", file);
	fclose(file);
}
