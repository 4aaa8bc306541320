/* SPDX-License-Identifier: MIT */
/* Reads a recording, or another tool's profile, into a run. Files are untrusted. */
#pragma once

#include "model/run.h"
#include "recording/reader.h"
#include "sys/problem.h"

/* On failure @problem has the cause and the remedy, to follow the file's name. */
int run_load(const char *path, const struct load_opts *opts, struct run **run,
	     struct problem *problem);

/* Whether the file at @fd is a recording, or a page with one in it, gzipped or not. */
bool recording_is_in(int fd);
