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
	uint32_t done; /* a bit for each instance */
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

static void *load_instance(void *arg)
{
	const struct loader *loader = arg;
	struct session *session = loader->session;
	struct instance *instance = loader->instance;
	struct loading *loading = session->loading;
	int err = 0;

	pthread_mutex_lock(&loading->lock);
	while (instance->sources & ~loading->done)
		pthread_cond_wait(&loading->progress, &loading->lock);
	if (!loading->err)
		err = session_step(session, instance, instance->collector->load);
	loading->err = loading->err ?: err;
	loading->done |= 1U << (instance - session->instances);
	pthread_cond_broadcast(&loading->progress);
	pthread_mutex_unlock(&loading->lock);
	return NULL;
}

int session_load(struct session *session)
{
	struct loading loading = { .lock = PTHREAD_MUTEX_INITIALIZER,
				   .progress = PTHREAD_COND_INITIALIZER };
	struct loader loaders[MAX_INSTANCES];
	size_t count = session->no_window ? 0 : session->nr_ordered;

	session->loading = &loading;
	for (size_t i = 0; i < count; i++) {
		struct loader *loader = &loaders[i];

		*loader = (struct loader){ .session = session, .instance = session->order[i] };
		loader->has_thread = !pthread_create(&loader->thread, NULL, load_instance, loader);
		/* A machine that is out of threads is one to look at. Its sources came earlier. */
		if (!loader->has_thread)
			load_instance(loader);
	}
	for (size_t i = 0; i < count; i++) {
		if (loaders[i].has_thread)
			pthread_join(loaders[i].thread, NULL);
	}
	session->loading = NULL;
	return loading.err;
}
