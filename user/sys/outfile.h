/* SPDX-License-Identifier: MIT */
/*
 * A file that asp writes for its user. What was under its name stays whole until the new data is
 * published, and no other asp can take the name meanwhile. Pipes and devices are just written to.
 */
#pragma once

#include "sys/safe_path.h"

enum outfile_state {
	OUTFILE_PUBLISHED,
	OUTFILE_NEW,      /* it has the name already, since that was free */
	OUTFILE_DRAFT,    /* it is beside the old file, to be renamed over it */
	OUTFILE_BUFFERED, /* it is in memory, to be copied into the old file */
};

struct outfile {
	FILE *stream;
	int old; /* the file that it replaces, open for reading too; or -1 */
	char draft[32];

	enum outfile_state state;
	bool private;
	int dir;
	char name[NAME_MAX + 1];
};

/*
 * A @private file has mode 0600 and belongs to whoever ran sudo. Any other keeps the mode and owner
 * of the file that it replaces. On failure, @problem has the cause and there is nothing to close.
 */
int outfile_open(struct outfile *file, const char *path, bool private, struct problem *problem);
/* Opens STEM-DATE-TIME.ENDING, privately, or with "_2" and so on if that is taken. Sets @path. */
int outfile_open_dated(struct outfile *file, const char *stem, const char *ending,
		       char path[PATH_MAX], struct problem *problem);
/*
 * Replaces the old file with what has been flushed, after which writing can go on. With -EEXIST,
 * yet another file has taken the name, and the data is kept under the name in @draft.
 */
int outfile_publish(struct outfile *file);
/* Removes what was never published. It allocates nothing. */
void outfile_discard(struct outfile *file);
/* Discards too. */
int outfile_close(struct outfile *file);

/* Keeps every other asp from the file behind @fd, while this process has it open. */
int outfile_lock(int fd);
