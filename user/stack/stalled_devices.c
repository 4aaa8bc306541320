// SPDX-License-Identifier: MIT
#include "stack/stalled_devices.h"

#include "util.h"

#define MAX_TIMEOUTS 3

static struct stalled_device *slot_of(struct stalled_devices *devices, uint64_t dev)
{
	return &devices->slots[hash_bits(dev, STALLED_DEVICE_BITS)];
}

bool stalled_devices_has(struct stalled_devices *devices, uint64_t dev)
{
	const struct stalled_device *device = slot_of(devices, dev);

	return device->dev == dev && backoff_active(&device->backoff);
}

void stalled_devices_note_timeout(struct stalled_devices *devices, uint64_t dev)
{
	struct stalled_device *device = slot_of(devices, dev);

	if (device->dev != dev)
		*device = (struct stalled_device){ .dev = dev };
	if (++device->timeouts >= MAX_TIMEOUTS)
		backoff_start(&device->backoff);
}

void stalled_devices_note_answer(struct stalled_devices *devices, uint64_t dev)
{
	struct stalled_device *device = slot_of(devices, dev);

	if (device->dev == dev)
		*device = (struct stalled_device){};
}
