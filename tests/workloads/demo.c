// SPDX-License-Identifier: MIT
/*
 * What scripts/run traces: a toy server with a classic fault. Its workers ask a slow database
 * while they hold the cache's lock, so they spend most of their time queueing for that lock.
 */
#include <err.h>
#include <pthread.h>
#include <sys/socket.h>
#include <unistd.h>

#include "frames.h"

#define WORKERS 3
#define REQUESTS 100
#define QUERY_US 4000
#define THINK_US 2000

static pthread_mutex_t cache_lock = PTHREAD_MUTEX_INITIALIZER;
static int database[2];

static KEEP void run_query(void)
{
	usleep(QUERY_US);
	NO_TAIL_CALL();
}

static void *serve_queries(void *unused)
{
	char query;

	pthread_setname_np(pthread_self(), "database");
	while (read(database[1], &query, 1) == 1) {
		run_query();
		if (write(database[1], &query, 1) != 1)
			err(1, "answer");
	}
	return NULL;
}

static KEEP void ask_database(void)
{
	char query = 0;

	if (write(database[0], &query, 1) != 1 || read(database[0], &query, 1) != 1)
		err(1, "query");
}

static KEEP void lock_cache(void)
{
	pthread_mutex_lock(&cache_lock);
	NO_TAIL_CALL();
}

static KEEP void handle_request(void)
{
	lock_cache();
	ask_database();
	pthread_mutex_unlock(&cache_lock);
	NO_TAIL_CALL();
}

static KEEP void wait_for_request(void)
{
	usleep(THINK_US);
	NO_TAIL_CALL();
}

static void *serve_requests(void *unused)
{
	pthread_setname_np(pthread_self(), "worker");
	for (int i = 0; i < REQUESTS; i++) {
		wait_for_request();
		handle_request();
	}
	return NULL;
}

int main(void)
{
	pthread_t server, workers[WORKERS];

	if (socketpair(AF_UNIX, SOCK_STREAM, 0, database) ||
	    pthread_create(&server, NULL, serve_queries, NULL))
		errx(1, "cannot start the database");
	for (int i = 0; i < WORKERS; i++) {
		if (pthread_create(&workers[i], NULL, serve_requests, NULL))
			errx(1, "cannot start a worker");
	}
	for (int i = 0; i < WORKERS; i++)
		pthread_join(workers[i], NULL);
	close(database[0]);
	return pthread_join(server, NULL);
}
