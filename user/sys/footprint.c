// SPDX-License-Identifier: MIT
#include "sys/footprint.h"

#include <dirent.h>
#include <errno.h>
#include <math.h>

#include "sys/pseudofs.h"

#define MAX_MAPS 512

/* Objects that share a map each have a descriptor for it. */
struct map_ids {
	double ids[MAX_MAPS];
	size_t nr;
};

static bool is_new_map(struct map_ids *maps, double id)
{
	for (size_t i = 0; i < maps->nr; i++) {
		if (maps->ids[i] == id)
			return false;
	}
	if (maps->nr < MAX_MAPS)
		maps->ids[maps->nr++] = id;
	return true;
}

static void add_descriptor(struct footprint *footprint, struct map_ids *maps, const char *info)
{
	double run_ns = pseudofs_field(info, "run_time_ns");

	footprint->nr_fds++;
	if (run_ns > 0)
		footprint->bpf_run_ns = fmax(footprint->bpf_run_ns, 0) + run_ns;
	if (!isnan(pseudofs_field(info, "map_type")) &&
	    is_new_map(maps, pseudofs_field(info, "map_id")))
		footprint->map_bytes += pseudofs_field(info, "memlock");
}

int footprint_read(struct footprint *footprint)
{
	struct pseudofs *fs = pseudofs_new();
	const struct dirent *entry;
	struct map_ids maps = {};
	DIR *dir;

	if (!fs)
		return -ENOMEM;
	dir = opendir("/proc/self/fdinfo");
	*footprint = (struct footprint){
		.cpu_ns = (double)clock_ns(CLOCK_PROCESS_CPUTIME_ID),
		.resident_bytes =
			1024 * pseudofs_field(pseudofs_text_once(fs, "/proc/self/status"), "VmRSS"),
		.nr_fds = dir ? -1 : NAN, /* the listing's own does not count */
		.map_bytes = dir ? 0 : NAN,
		.bpf_run_ns = NAN,
	};
	while (dir && (entry = readdir(dir))) {
		if (*entry->d_name != '.')
			add_descriptor(
				footprint, &maps,
				pseudofs_text_once(fs, "/proc/self/fdinfo/%s", entry->d_name));
	}
	if (dir)
		closedir(dir);
	pseudofs_free(fs);
	return 0;
}
