// SPDX-License-Identifier: MIT
#include "collect/tsa/locks.h"

#include <errno.h>
#include <inttypes.h>

#include "array.h"
#include "hash.h"
#include "stack/maps/proc_maps.h"
#include "sys/helper.h"

#define MODULE_NAME_SIZE 48
#define MAX_MODULES 512
#define MAX_MAPS_BYTES (8 << 20)
/* Whose mappings are read in one interval. */
#define MAX_PROCESSES 256
#define MAX_PROCESSES_SPARING 32
/* Each costs TARGET_PATIENCE_NS, and strands a thread. */
#define MAX_HUNG_PROCESSES 2
/* With more, the names that an interval has not used are forgotten. */
#define MAX_IDLE_NAMES 4096

/* A program or library, from its first mapping to the end of its .bss. */
struct module {
	uint64_t start;
	uint64_t end;
	char name[MODULE_NAME_SIZE];
};

struct module_list {
	UT_hash_handle hh;
	pid_t pid;
	struct module *modules;
	size_t nr_modules, capacity;
};

struct futex_id {
	uint64_t pid;
	uint64_t address;
};

struct named_futex {
	UT_hash_handle hh;
	struct futex_id id;
	bool used;
	char name[MODULE_NAME_SIZE + sizeof("+0x") + 16];
};

/* @before is the line above, whose path is no longer valid. @after_data: it is writable. */
static int module_list_add(struct module_list *list, const struct region *line,
			   const struct region *before, bool after_data)
{
	struct module *last = list->nr_modules ? &list->modules[list->nr_modules - 1] : NULL;
	bool is_bss = !*line->path && before->ino && after_data && line->start == before->end;

	if (last && last->end == before->end &&
	    (is_bss || (line->ino && line->ino == before->ino))) {
		last->end = line->end;
		return 0;
	}
	if (*line->path != '/' || line->offset || list->nr_modules == MAX_MODULES)
		return 0;
	if (array_reserve(list->modules, list->capacity, list->nr_modules + 1))
		return -ENOMEM;
	last = &list->modules[list->nr_modules++];
	*last = (struct module){ .start = line->start, .end = line->end };
	snprintf(last->name, sizeof(last->name), "%s", strrchr(line->path, '/') + 1);
	return 0;
}

/* A process that is gone, or is not ours to read, has no modules. */
static int module_list_read(void *job)
{
	struct module_list *list = job;
	FILE *file = target_read_proc(list->pid, "maps");
	struct region line, before = {};
	bool after_data = false;
	size_t size = 0, total = 0;
	char *text = NULL;
	ssize_t length;
	int err = 0;

	if (!file)
		return 0;
	while (!err && total < MAX_MAPS_BYTES && (length = getline(&text, &size, file)) > 0 &&
	       proc_maps_parse_region(text, &line)) {
		const char *access = strchr(text, ' ') + 1; /* "rw-p" */

		total += length;
		if (access[3] == 'p')
			err = module_list_add(list, &line, &before, after_data);
		after_data = access[1] == 'w';
		before = line;
	}
	free(text);
	fclose(file);
	helper_send(0, list->modules, list->nr_modules * sizeof(*list->modules));
	free(list->modules);
	return err;
}

static void module_list_free(struct module_list *list)
{
	free(list->modules);
	free(list);
}

/* NULL if it cannot be had, which only makes for a plainer name. */
static const struct module_list *modules_of(struct futex_names *names, pid_t pid)
{
	size_t limit = names->opts->sparing ? MAX_PROCESSES_SPARING : MAX_PROCESSES;
	struct module_list *list;
	struct helper_job job;

	HASH_FIND(hh, names->by_pid, &pid, sizeof(pid), list);
	if (list || HASH_COUNT(names->by_pid) == limit || names->nr_hung == MAX_HUNG_PROCESSES)
		return list;
	list = calloc(1, sizeof(*list));
	if (!list)
		return NULL;
	list->pid = pid;
	job = (struct helper_job)HELPER_JOB(module_list_read, list, TARGET_PATIENCE_NS);
	if (helper_run(&job) == -ETIME) {
		names->nr_hung++;
		free(list);
		return NULL;
	}
	list->modules = job.outputs[0].bytes;
	list->nr_modules = job.outputs[0].size / sizeof(*list->modules);
	HASH_ADD(hh, names->by_pid, pid, sizeof(pid), list);
	return list;
}

static void choose_name(struct futex_names *names, struct named_futex *futex)
{
	const struct module_list *list = modules_of(names, (pid_t)futex->id.pid);
	uint64_t address = futex->id.address;

	for (size_t i = 0; list && i < list->nr_modules; i++) {
		const struct module *module = &list->modules[i];

		if (address >= module->start && address < module->end) {
			snprintf(futex->name, sizeof(futex->name), "%s+0x%" PRIx64, module->name,
				 address - module->start);
			return;
		}
	}
	if (names->opts->raw_addresses)
		snprintf(futex->name, sizeof(futex->name), "0x%" PRIx64, address);
	else
		snprintf(futex->name, sizeof(futex->name), "futex#%" PRIu64, ++names->nr_numbered);
}

static struct named_futex *futex_find(const struct futex_names *names, struct futex_id id)
{
	struct named_futex *futex;

	HASH_FIND(hh, names->futexes, &id, sizeof(id), futex);
	return futex;
}

void futex_names_expect(struct futex_names *names, pid_t pid, uint64_t address)
{
	if (!futex_find(names, (struct futex_id){ pid, address }))
		modules_of(names, pid);
}

const char *futex_name(struct futex_names *names, pid_t pid, uint64_t address)
{
	struct futex_id id = { pid, address };
	struct named_futex *futex = futex_find(names, id);

	if (!futex) {
		futex = malloc(sizeof(*futex));
		if (!futex)
			return NULL;
		futex->id = id;
		choose_name(names, futex);
		HASH_ADD(hh, names->futexes, id, sizeof(id), futex);
	}
	futex->used = true;
	return futex->name;
}

void futex_names_end_interval(struct futex_names *names)
{
	bool keep_idle = HASH_COUNT(names->futexes) <= MAX_IDLE_NAMES;

	hash_for_each_removed(list, names->by_pid)
		module_list_free(list);
	hash_for_each_removed(futex, names->futexes) {
		if (!futex->used && !keep_idle) {
			free(futex);
			continue;
		}
		futex->used = false;
		HASH_ADD(hh, names->futexes, id, sizeof(futex->id), futex);
	}
}

void futex_names_clear(struct futex_names *names)
{
	futex_names_end_interval(names);
	hash_free_all(names->futexes);
}
