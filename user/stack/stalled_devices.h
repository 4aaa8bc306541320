/* SPDX-License-Identifier: MIT */
/* A mount that hangs does so for all of its files, and each of them would cost a wait. */
#pragma once

#include "sys/backoff.h"

#define STALLED_DEVICE_BITS 6

/* All zeros has none. A device replaces whichever was in its slot. */
struct stalled_devices {
	struct stalled_device {
		uint64_t dev;
		unsigned int timeouts; /* in a row */
		struct backoff backoff;
	} slots[1 << STALLED_DEVICE_BITS];
};

bool stalled_devices_has(struct stalled_devices *devices, uint64_t dev);
void stalled_devices_note_timeout(struct stalled_devices *devices, uint64_t dev);
void stalled_devices_note_answer(struct stalled_devices *devices, uint64_t dev);
