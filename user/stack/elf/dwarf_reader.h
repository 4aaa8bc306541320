/* SPDX-License-Identifier: MIT */
/*
 * DWARF is too rich to check before libdw sees it, and a file can make libdw crash, loop, or ask
 * for any amount of memory. So each file is read by a process of its own, a child of the helper,
 * which has no privileges, can open no file, and has limits on its time and memory. It starts with
 * the first look-up, and ends when its socket is closed.
 */
#pragma once

#include "stack/elf/kept_file.h"
#include "stack/elf/source.h"

/* For all readers together. */
#define MAX_DWARF_MEMORY ((size_t)512 << 20)
#define DWARF_LOOKUP_SECONDS 5

struct dwarf_reader {
	struct kept_file file, shared; /* the second is dwz's, and may be none */
	int socket;                    /* the helper's; -1 while there is no process */
	size_t bytes;                  /* that the process has taken */
	bool failed;
};

/* In the helper. @shared_fd may be negative. NULL if it cannot keep the file. */
struct dwarf_reader *dwarf_reader_new(int fd, int shared_fd);
/* Accepts NULL. */
void dwarf_reader_free(struct dwarf_reader *reader);

/*
 * Returns -ENOENT if nothing is known of @addr, -ETIME if the file cannot be read just now, and
 * -EBADMSG if it is damaged or beyond the limits.
 */
int dwarf_reader_find(struct dwarf_reader *reader, struct ratelimit *limit, uint64_t addr,
		      struct source *source);
