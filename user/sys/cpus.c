// SPDX-License-Identifier: MIT
#include "sys/cpus.h"

#include <ctype.h>
#include <errno.h>
#include <stdlib.h>

#include "sys/sysfs.h"
#include "util.h"

static bool take_cpu(const char **text, unsigned long *cpu)
{
	char *end;

	if (!isdigit((unsigned char)**text))
		return false;
	*cpu = strtoul(*text, &end, 10);
	*text = end;
	return *cpu < CPU_MASK_BITS;
}

bool cpu_mask_parse(const char *text, struct cpu_mask *mask)
{
	unsigned long first, last;

	*mask = (struct cpu_mask){};
	do {
		if (!take_cpu(&text, &first))
			return false;
		last = first;
		if (*text == '-') {
			text++;
			if (!take_cpu(&text, &last) || last < first)
				return false;
		}
		for (; first <= last; first++)
			cpu_mask_set(mask, (int)first);
	} while (*text++ == ',');
	return !text[-1];
}

static int read_mask(const char *name, struct cpu_mask *mask)
{
	struct sysfs_line line;
	int err = sysfs_read(&line, "/sys/devices/system/cpu/%s", name);

	if (err)
		return err;
	return cpu_mask_parse(line.text, mask) ? 0 : -EINVAL;
}

int cpu_mask_online(struct cpu_mask *mask)
{
	return read_mask("online", mask);
}

int cpu_mask_present(struct cpu_mask *mask)
{
	return read_mask("present", mask);
}

void cpu_mask_set(struct cpu_mask *mask, int cpu)
{
	mask->words[cpu / 64] |= 1ULL << cpu % 64;
}

bool cpu_mask_has(const struct cpu_mask *mask, int cpu)
{
	return cpu >= 0 && cpu < CPU_MASK_BITS && mask->words[cpu / 64] >> cpu % 64 & 1;
}

int cpu_mask_next(const struct cpu_mask *mask, int cpu)
{
	for (cpu++; cpu < CPU_MASK_BITS; cpu = (cpu | 63) + 1) {
		uint64_t rest = mask->words[cpu / 64] >> cpu % 64;

		if (rest)
			return cpu + __builtin_ctzll(rest);
	}
	return -1;
}

int cpu_mask_count(const struct cpu_mask *mask)
{
	int count = 0;

	for (size_t i = 0; i < ARRAY_SIZE(mask->words); i++)
		count += __builtin_popcountll(mask->words[i]);
	return count;
}

void cpu_mask_and(struct cpu_mask *mask, const struct cpu_mask *other)
{
	for (size_t i = 0; i < ARRAY_SIZE(mask->words); i++)
		mask->words[i] &= other->words[i];
}
