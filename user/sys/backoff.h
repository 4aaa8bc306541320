/* SPDX-License-Identifier: MIT */
/* Keeps a caller away from what timed out: each try costs a wait, and may strand a thread. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct backoff {
	uint64_t until_ns;
	unsigned int failures;
};

/* Starts a pause of 10 s, twice as long each time. */
void backoff_start(struct backoff *backoff);
bool backoff_active(const struct backoff *backoff);
