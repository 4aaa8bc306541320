/* SPDX-License-Identifier: MIT */
/* A file that others read while asp replaces it, again and again. They never see part of one. */
#pragma once

#include <stdbool.h>
#include <stdio.h>

/* Start with just the path. */
struct textfile {
	const char *path;
	FILE *published; /* kept open for its lock */
};

/* Whether another process is publishing under this path. */
bool textfile_is_taken(const struct textfile *textfile);
/* Publishes what @fill writes, for all to read. After a failure the last version is still there. */
int textfile_replace(struct textfile *textfile, void (*fill)(void *ctx, FILE *file), void *ctx);
/* With @remove, the file goes, unless another has taken its place. */
void textfile_close(struct textfile *textfile, bool remove);
