/* SPDX-License-Identifier: MIT */
/* One save of the flight recorder. It has a thread, since an incident may well be a slow disk. */
#pragma once

#include <limits.h>
#include <pthread.h>
#include <stdatomic.h>

#include "model/run.h"
#include "recording/ring.h"

struct flight_save {
	const char *program;
	const char *stem; /* of the file's path */
	struct ring_excerpt excerpt;
	struct run *about; /* the host and the notes */
	char why[512];
	char shortfall[192]; /* empty unless the size limited the span */

	bool started;
	pthread_t thread;
	atomic_bool done;
	int err;
};

/* From -o, which may be a file's name, a directory or NULL. Returns an exit status. */
int flight_save_stem(const char *program, const char *path, char stem[PATH_MAX]);

/* Says on stderr how it went. With @err, it has failed already. */
void flight_save_start(struct flight_save *save, int err);
/* Waits for it if need be, releases and zeroes it, and returns its result. */
int flight_save_finish(struct flight_save *save);
