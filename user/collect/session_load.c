// SPDX-License-Identifier: MIT
/*
 * The load step. Most of its time is the kernel's, verifying programs and zeroing maps, and several
 * CPUs can share that. So each collector loads on a thread of its own. They take turns under one
 * lock, and overlap only in session_unlocked().
 */
#include <pthread.h>

#include "collect/session_private.h"

struct loading {
	pthread_mutex_t lock;
	pthread_cond_t progress;
	/* A bit for each instance. */
	uint32_t done;
	uint32_t sources_not_begun;
	int err;
};

struct loader {
	struct session *session;
	struct instance *instance;
	pthread_t thread;
	bool has_thread;
};

int session_unlocked(struct session *session, int (*work)(void *arg), void *arg)
{
	struct instance *current = session->current;
	int err;

	if (!session->loading)
		return work(arg);
	pthread_mutex_unlock(&session->loading->lock);
	err = work(arg);
	pthread_mutex_lock(&session->loading->lock);
	session->current = current;
	return err;
}

static uint32_t bit_of(const struct session *session, const struct instance *instance)
{
	return 1U << (instance - session->instances);
}

/* Sources go first: others wait for them, and they are soon out of the lock for a long time. */
static bool may_begin(const struct loading *loading, const struct instance *instance)
{
	return !(instance->sources & ~loading->done) &&
	       (instance->is_source || !loading->sources_not_begun);
}

static void *load_instance(void *arg)
{
	const struct loader *loader = arg;
	struct session *session = loader->session;
	struct instance *instance = loader->instance;
	struct loading *loading = session->loading;
	int err = 0;

	pthread_mutex_lock(&loading->lock);
	while (!may_begin(loading, instance))
		pthread_cond_wait(&loading->progress, &loading->lock);
	loading->sources_not_begun &= ~bit_of(session, instance);
	pthread_cond_broadcast(&loading->progress);
	if (!loading->err)
		err = session_step(session, instance, instance->collector->load);
	loading->err = loading->err ?: err;
	loading->done |= bit_of(session, instance);
	pthread_cond_broadcast(&loading->progress);
	pthread_mutex_unlock(&loading->lock);
	return NULL;
}

/* In an order in which none waits for a later one. Returns how many there are. */
static size_t list_loaders(struct session *session, struct loader *loaders)
{
	size_t count = 0;

	for (int sources = 1; sources >= 0; sources--) {
		for (size_t i = 0; i < session->nr_ordered; i++) {
			struct instance *instance = session->order[i];

			if (instance->is_source != sources || instance->collector->loads_last)
				continue;
			loaders[count++] =
				(struct loader){ .session = session, .instance = instance };
			if (sources)
				session->loading->sources_not_begun |= bit_of(session, instance);
		}
	}
	return count;
}

static int load_last(struct session *session)
{
	int err = 0;

	for (size_t i = 0; !err && i < session->nr_ordered; i++) {
		struct instance *instance = session->order[i];

		if (instance->collector->loads_last)
			err = session_step(session, instance, instance->collector->load);
	}
	return err;
}

int session_load(struct session *session)
{
	struct loading loading = { .lock = PTHREAD_MUTEX_INITIALIZER,
				   .progress = PTHREAD_COND_INITIALIZER };
	struct loader loaders[MAX_INSTANCES];
	size_t count;

	if (session->no_window)
		return 0;
	session->loading = &loading;
	count = list_loaders(session, loaders);
	for (struct loader *loader = loaders; loader < loaders + count; loader++) {
		loader->has_thread = !pthread_create(&loader->thread, NULL, load_instance, loader);
		/* A machine that has run out of threads is one that asp is needed on. */
		if (!loader->has_thread)
			load_instance(loader);
	}
	for (size_t i = 0; i < count; i++) {
		if (loaders[i].has_thread)
			pthread_join(loaders[i].thread, NULL);
	}
	session->loading = NULL;
	return loading.err ?: load_last(session);
}
