// SPDX-License-Identifier: MIT
/* Which sets of labels have a place, and for how long. */
#include <stdlib.h>

#include "format/prom/names.h"
#include "format/prom/private.h"

struct prom_store *prom_store_new(size_t max_subjects)
{
	struct prom_store *store = calloc(1, sizeof(*store));

	if (store)
		store->max_subjects = max_subjects;
	return store;
}

static void scope_sweep(struct prom_scope *scope)
{
	hash_for_each_removed(subject, scope->subjects) {
		size_t key_length = subject->hh.keylen;

		if (subject->expired)
			free(subject);
		else
			HASH_ADD(hh, scope->subjects, labels, key_length, subject);
	}
}

void prom_store_free(struct prom_store *store)
{
	if (!store)
		return;
	prom_families_free(store);
	hash_for_each_removed(scope, store->scopes) {
		hash_free_all(scope->subjects);
		free(scope);
	}
	free(store);
}

struct prom_scope *prom_scope_begin(struct prom_store *store, const char *collector,
				    const char *table)
{
	char labels[3 * PROM_NAME_SIZE];
	struct prom_scope *scope;
	size_t length = snprintf(labels, sizeof(labels), ",collector=\"%s\",table=\"%s\"",
				 prom_word(collector).text, table ? prom_word(table).text : "");

	HASH_FIND(hh, store->scopes, labels, length, scope);
	if (!scope) {
		scope = calloc(1, sizeof(*scope) + length + 1);
		if (!scope)
			return NULL;
		scope->store = store;
		scope->bounded = table;
		memcpy(scope->labels, labels, length);
		HASH_ADD(hh, store->scopes, labels, length, scope);
	}
	scope->round++;
	return scope;
}

static struct prom_subject *subject_find(const struct prom_scope *scope, const char *labels,
					 size_t key_length)
{
	struct prom_subject *subject;

	HASH_FIND(hh, scope->subjects, labels, key_length, subject);
	return subject;
}

static bool is_full(const struct prom_scope *scope)
{
	bool has_overflow = subject_find(scope, OVERFLOW_LABELS, strlen(OVERFLOW_LABELS));

	return scope->bounded &&
	       HASH_COUNT(scope->subjects) - has_overflow >= scope->store->max_subjects;
}

struct prom_subject *prom_subject_get(struct prom_scope *scope, const char *labels,
				      size_t key_length)
{
	struct prom_subject *subject = subject_find(scope, labels, key_length);

	if (!subject && is_full(scope)) {
		scope->nr_folded++;
		labels = OVERFLOW_LABELS;
		key_length = strlen(labels);
		subject = subject_find(scope, labels, key_length);
	}
	if (!subject) {
		subject = calloc(1, sizeof(*subject) + strlen(labels) + 1);
		if (!subject)
			return NULL;
		subject->scope = scope;
		memcpy(subject->labels, labels, strlen(labels) + 1);
		HASH_ADD(hh, scope->subjects, labels, key_length, subject);
	}
	subject->seen = true;
	return subject;
}

/* A cgroup that seldom retransmits keeps that counter for as long as it is seen to run. */
static bool is_seen_anywhere(const struct prom_store *store, const struct prom_subject *subject)
{
	for (const struct prom_scope *scope = store->scopes; scope; scope = scope->hh.next) {
		const struct prom_subject *same =
			subject_find(scope, subject->labels, subject->hh.keylen);

		if (same && same->seen)
			return true;
	}
	return false;
}

void prom_store_age(struct prom_store *store, uint64_t now_ns, uint64_t max_idle_ns)
{
	struct prom_subject *subject;
	struct prom_scope *scope;

	for (scope = store->scopes; scope; scope = scope->hh.next) {
		for (subject = scope->subjects; subject; subject = subject->hh.next) {
			if (!scope->bounded || is_seen_anywhere(store, subject))
				subject->seen_ns = now_ns;
			subject->expired = now_ns - subject->seen_ns > max_idle_ns;
		}
	}
	prom_families_sweep(store);
	for (scope = store->scopes; scope; scope = scope->hh.next) {
		scope_sweep(scope);
		for (subject = scope->subjects; subject; subject = subject->hh.next)
			subject->seen = false;
	}
}

void prom_store_end_round(struct prom_store *store)
{
	for (struct prom_scope *scope = store->scopes; scope; scope = scope->hh.next)
		scope->round++;
}
