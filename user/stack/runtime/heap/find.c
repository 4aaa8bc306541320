// SPDX-License-Identifier: MIT
#include "stack/runtime/heap/find.h"

#include <errno.h>
#include <stdlib.h>

#include "sys/helper.h"

#define STAT_START_CODE_FIELD 26
#define MAX_MAPS_LINES 100000
#define MAX_CANDIDATES 16

struct search {
	const struct heap_language *language; /* a constant, so the helper has it too */
	struct target_ids ids;
	struct exec_key key;
	struct heap_object object;
};

static int read_key_of(pid_t id, struct exec_key *key)
{
	char text[1024], *field;

	if (target_read_text(id, "stat", text, sizeof(text)))
		return -ESRCH;
	field = strrchr(text, ')'); /* the end of the second field, a name that may hold spaces */
	for (int i = 2; field && i < STAT_START_CODE_FIELD; i++)
		field = strchr(field + 1, ' ');
	if (!field)
		return -ESRCH;
	key->start_code = strtoull(field, &field, 10);
	key->end_code = strtoull(field, &field, 10);
	key->start_stack = strtoull(field, &field, 10);
	if (key->start_code == 1) /* what those who may not look are shown */
		return -EPERM;
	/* A task with no memory has zeros. So has an exec, which maps the code before it sets
	 * these. */
	return key->start_code && key->end_code && key->start_stack ? 0 : -ESRCH;
}

static int read_key(void *arg)
{
	struct search *search = arg;
	int err = read_key_of(search->ids.pid, &search->key);

	return err == -ESRCH ? read_key_of(search->ids.tid, &search->key) : err;
}

int heap_find_exec_key(const struct target_ids *ids, struct exec_key *key)
{
	struct search search = { .ids = *ids };
	struct helper_job job = HELPER_JOB(read_key, &search, TARGET_PATIENCE_NS);
	int err = helper_run(&job);

	*key = search.key;
	return err;
}

/* Returns the path in a line of /proc/PID/maps, if the mapping is of the start of a file. */
static const char *parse_file_start(char *line, uint64_t *start)
{
	char *field = strchr(line, ' ');

	*start = strtoull(line, NULL, 16);
	field = field ? strchr(field + 1, ' ') : NULL;
	return field && !strtoull(field, NULL, 16) ? strchr(field, '/') : NULL;
}

/* The program comes first, and may have the interpreter linked in under any name. */
static int read_object_of(const struct heap_language *language, pid_t id,
			  struct heap_object *object)
{
	FILE *maps = target_read_proc(id, "maps");
	struct memory memory = { .tid = id };
	size_t size = 0, nr_tried = 0;
	char *line = NULL;
	int err = -ENOENT;

	if (!maps)
		return errno == EACCES ? -EACCES : -ESRCH;
	for (size_t i = 0; err == -ENOENT && nr_tried < MAX_CANDIDATES && i < MAX_MAPS_LINES &&
			   getline(&line, &size, maps) > 0;
	     i++) {
		const char *path = parse_file_start(line, &object->start);

		if (!path || (nr_tried && !language->is_file(path)))
			continue;
		nr_tried++;
		err = language->read_layout(&memory, object->start, &object->layout);
	}
	free(line);
	fclose(maps);
	if (!err)
		object->end = memory_object_end(&memory, object->start);
	return !nr_tried ? -ESRCH : err && memory.err && memory.err != -EFAULT ? memory.err : err;
}

static int read_object(void *arg)
{
	struct search *search = arg;
	int err = read_object_of(search->language, search->ids.pid, &search->object);

	return err == -ESRCH ? read_object_of(search->language, search->ids.tid, &search->object)
			     : err;
}

int heap_find_object(const struct heap_language *language, const struct target_ids *ids,
		     struct heap_object *object)
{
	struct search search = { .language = language, .ids = *ids };
	struct helper_job job = HELPER_JOB(read_object, &search, TARGET_PATIENCE_NS);
	int err = helper_run(&job);

	*object = search.object;
	return err;
}
