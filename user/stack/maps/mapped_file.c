// SPDX-License-Identifier: MIT
#include "stack/maps/mapped_file.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <string.h>

#include "array.h"
#include "stack/proc/creds.h"
#include "sys/helper.h"

#define HOLD_RETRY_NS (10 * NSEC_PER_MSEC)
#define MAX_DEVICE_TIMEOUTS 3
#define MAX_IDLE_SWEEPS 60
#define MAX_IDLE_BYTES (16 << 20)
#define ALIAS_REUSE_NS NSEC_PER_SEC
#define MAX_ALIASES 512 /* busybox has some 400 */

static const char vdso_path[] = "[vdso]";

static size_t path_length(const char *path)
{
	static const char deleted[] = " (deleted)";
	size_t len = strnlen(path, PATH_MAX), suffix = strlen(deleted);

	return len > suffix && !memcmp(path + len - suffix, deleted, suffix) ? len - suffix : len;
}

int mapped_files_find(struct mapped_files *files, const struct region *region,
		      struct mapped_file **result)
{
	size_t len = path_length(region->path), key_size = sizeof(struct file_id) + len;
	struct mapped_file *file;

	*result = NULL;
	if (!region->ino && strcmp(region->path, vdso_path) != 0)
		return 0;
	file = calloc(1, sizeof(*file) + len + 1);
	if (!file)
		return -ENOMEM;
	file->held_fd = -1;
	file->id = (struct file_id){ region->dev, region->ino, region->generation };
	memcpy(file->path, region->path, len);
	HASH_FIND(hh, files->by_key, &file->id, key_size, *result);
	if (*result) {
		free(file);
		return 0;
	}
	HASH_ADD_KEYPTR(hh, files->by_key, &file->id, key_size, file);
	*result = file;
	return 0;
}

static void release(struct mapped_files *files, struct image *image)
{
	if (image)
		files->name_bytes -= image->bytes;
	image_put(image);
}

static void retire(struct mapped_files *files, struct image *image)
{
	if (!image || image->refs == 1 ||
	    /* NOLINTNEXTLINE(bugprone-sizeof-expression) */
	    array_reserve(files->retired, files->retired_capacity, files->nr_retired + 1))
		release(files, image);
	else
		files->retired[files->nr_retired++] = image;
}

static void set_image(struct mapped_files *files, struct mapped_file *file, struct image *image)
{
	retire(files, file->image);
	file->image = image;
	if (!image)
		return;
	image->serial = ++files->nr_images;
	files->name_bytes += image->bytes;
}

static struct stalled_device *device_slot(struct mapped_files *files,
					  const struct mapped_file *file)
{
	return &files->stalled[hash_bits(file->id.dev, STALLED_DEVICE_BITS)];
}

static bool is_stalled(struct mapped_files *files, const struct mapped_file *file)
{
	const struct stalled_device *device = device_slot(files, file);

	return backoff_active(&file->backoff) ||
	       (device->dev == file->id.dev && backoff_active(&device->backoff));
}

/* Fills in the rest of @query, and keeps hold of the file if it is found. */
static int look_up(struct mapped_file *file, const struct target_ids *ids,
		   const struct mapping *mapping, struct file_query *query,
		   struct file_answer *answer)
{
	int err;

	query->ids = *ids;
	query->id = file->id;
	query->start = mapping->start;
	query->end = mapping->end;
	query->held_fd = file->held_fd;
	err = file_lookup(query, file->path, answer);
	if (!err && answer->fd >= 0)
		file->held_fd = answer->fd;
	return err;
}

int mapping_find_copy(const struct mapping *mapping, const struct target_ids *ids,
		      struct code_range *copy)
{
	struct file_query query = { .find_copy = true,
				    .only_huge = !mapping_is_generated(mapping),
				    .base = mapping->origin_base };
	struct file_answer answer;
	int err = look_up(mapping->origin, ids, mapping, &query, &answer);

	if (!err)
		*copy = answer.copy;
	return err;
}

static int open_file(struct mapped_files *files, const struct target_ids *ids,
		     const struct mapping *mapping, bool load)
{
	struct mapped_file *file = mapping->file;
	uint64_t now = clock_ns(CLOCK_MONOTONIC);
	struct file_query query = {
		.load = load,
		.room = name_memory_room(files->name_bytes),
		.lines = files->lines,
		.known = image_suits(file->image, ids) ? file->stamp : (struct file_stamp){},
	};
	struct stalled_device *device = device_slot(files, file);
	struct file_answer answer;
	int err = look_up(file, ids, mapping, &query, &answer);

	if (err == -ETIME) {
		backoff_start(&file->backoff);
		if (device->dev != file->id.dev)
			*device = (struct stalled_device){ .dev = file->id.dev };
		if (++device->timeouts >= MAX_DEVICE_TIMEOUTS)
			backoff_start(&device->backoff);
	}
	if (err)
		return err;
	if (answer.loaded && device->dev == file->id.dev)
		*device = (struct stalled_device){};
	if (answer.loaded) {
		set_image(files, file, answer.image);
		file->stamp = answer.stamp;
	}
	if (load)
		file->checked_ns = now;
	return 0;
}

int mapped_files_hold(struct mapped_files *files, const struct target_ids *ids,
		      const struct mapping *mapping)
{
	struct mapped_file *file = mapping->file;

	if (!file->id.ino || file->held_fd >= 0 ||
	    mapping->seen_ns < file->hold_tried_ns + HOLD_RETRY_NS || is_stalled(files, file))
		return 0;
	file->hold_tried_ns = clock_ns(CLOCK_MONOTONIC);
	return open_file(files, ids, mapping, false);
}

/* Whether the content is newer than @time_ns, on the monotonic clock. */
static bool file_stamp_is_after(const struct file_stamp *stamp, uint64_t time_ns)
{
	/* In this order, a pause between the two readings errs towards "before". */
	uint64_t age_ns = clock_ns(CLOCK_MONOTONIC) - time_ns;

	return stamp->written_ns > clock_ns(CLOCK_REALTIME) - age_ns;
}

int mapped_files_load(struct mapped_files *files, const struct target_ids *ids,
		      struct mapping *mapping)
{
	struct mapped_file *file = mapping->file;
	int err = 0;

	if (!file->id.ino) {
		if (!file->image)
			set_image(files, file, image_load_vdso());
	} else if (mapping->seen_ns >= file->checked_ns || !image_suits(file->image, ids)) {
		if (is_stalled(files, file))
			return 0;
		/* A file can be rewritten in place, so each new mapping has it checked again. */
		err = open_file(files, ids, mapping, true);
	}
	mapping->load_tried = err != -ETIME;
	if (!err && !file_stamp_is_after(&file->stamp, mapping->seen_ns)) {
		image_put(mapping->image); /* from before its debug file came */
		mapping->image = image_get(file->image);
	}
	return err;
}

static void let_go(struct mapped_file *file)
{
	target_let_go(file->held_fd);
	file->held_fd = -1;
}

static void drop(struct mapped_files *files, struct mapped_file *file)
{
	HASH_DEL(files->by_key, file);
	let_go(file);
	set_image(files, file, NULL);
	while (file->nr_aliases)
		free(file->aliases[--file->nr_aliases]);
	free(file->aliases);
	free(file);
}

static void sweep_retired(struct mapped_files *files)
{
	for (size_t i = files->nr_retired; i--;) {
		if (files->retired[i]->refs > 1)
			continue;
		release(files, files->retired[i]);
		files->retired[i] = files->retired[--files->nr_retired];
	}
}

/* One that keeps its file open would hold up an unmount. One that lacked room may find it later. */
static bool may_keep_idle(const struct image *image)
{
	return image && !image->large && !image->go && !image->dwarf && !image->lacked_room;
}

void mapped_files_sweep(struct mapped_files *files)
{
	struct mapped_file *file, *next;
	size_t idle_bytes = 0;

	HASH_ITER(hh, files->by_key, file, next) {
		file->idle_sweeps = file->refs ? 0 : file->idle_sweeps + 1;
		if (file->refs)
			continue;
		let_go(file); /* or its file system could not be unmounted */
		if (backoff_active(&file->backoff))
			continue;
		if (may_keep_idle(file->image) && file->idle_sweeps < MAX_IDLE_SWEEPS &&
		    idle_bytes + file->image->bytes <= MAX_IDLE_BYTES)
			idle_bytes += file->image->bytes;
		else
			drop(files, file);
	}
	sweep_retired(files);
}

void mapped_files_clear(struct mapped_files *files)
{
	struct mapped_file *file, *next;

	HASH_ITER(hh, files->by_key, file, next)
		drop(files, file);
	while (files->nr_retired)
		release(files, files->retired[--files->nr_retired]);
	free(files->retired);
	*files = (struct mapped_files){ .nr_images = files->nr_images };
}

/* Where a command is looked for, besides the directory of the file itself. */
static const char *const command_dirs[] = {
	"/usr/bin", "/usr/sbin", "/bin", "/sbin", "/usr/local/bin", "/usr/local/sbin",
};

struct search {
	struct target_ids ids;
	char path[PATH_MAX], comm[TARGET_COMM_SIZE];
	struct creds creds;
	int root, fd;
	char alias[NAME_MAX + 1];
};

static bool try_link(struct search *search, const char *dir, size_t dir_len, const char *name)
{
	char link[PATH_MAX];

	if (snprintf(link, sizeof(link), "%.*s/%s", (int)dir_len, dir, name) >= PATH_MAX ||
	    !creds_finds_same(&search->creds, search->root, link, search->fd))
		return false;
	snprintf(search->alias, sizeof(search->alias), "%.*s", NAME_MAX, basename(link));
	return true;
}

static bool try_command(struct search *search, const char *command)
{
	char cwd[PATH_MAX];

	if (!*command)
		return false;
	if (*command == '/')
		return try_link(search, "", 0, command);
	if (try_link(search, search->path, basename(search->path) - search->path, command))
		return true;
	for (size_t i = 0; i < ARRAY_SIZE(command_dirs); i++) {
		if (try_link(search, command_dirs[i], strlen(command_dirs[i]), command))
			return true;
	}
	return !target_read_link(search->ids.pid, "cwd", cwd, sizeof(cwd)) &&
	       try_link(search, cwd, strlen(cwd), command);
}

/* A server may have replaced it with a title, which as a rule begins with the command. */
static bool try_first_argument(struct search *search)
{
	char argument[PATH_MAX];

	if (target_read_text(search->ids.pid, "cmdline", argument, sizeof(argument)))
		return false;
	if (try_command(search, argument))
		return true;
	argument[strcspn(argument, " :")] = '\0';
	return try_command(search, argument);
}

static int search_job(void *arg)
{
	struct search *search = arg;
	bool found;

	search->creds = creds_of_stack(&search->ids);
	search->root = target_open_link(&search->ids, "root");
	if (search->root < 0)
		search->root = target_open_path("/", O_PATH);
	/* By path and not by inode: after an upgrade, the link leads to the new file. */
	search->fd = creds_find(&search->creds, search->root, search->path, 0);
	found = search->fd >= 0 &&
		(try_first_argument(search) || try_command(search, search->comm));
	target_close(search->fd);
	target_close(search->root);
	return found ? 0 : -ENOENT;
}

/* NULL if there is no room, which leaves the file its own name. */
static const char *keep_alias(struct mapped_file *file, const char *name)
{
	char *alias;

	for (size_t i = 0; i < file->nr_aliases; i++) {
		if (!strcmp(file->aliases[i], name))
			return file->aliases[i];
	}
	if (file->nr_aliases == MAX_ALIASES ||
	    array_reserve(file->aliases, file->aliases_capacity, file->nr_aliases + 1))
		return NULL;
	alias = strdup(name);
	if (alias)
		file->aliases[file->nr_aliases++] = alias;
	return alias;
}

static bool is_recent_search_for(const struct alias_search *last, const struct search *search)
{
	return !strcmp(last->comm, search->comm) && last->uid == search->ids.uid &&
	       last->gid == search->ids.gid &&
	       clock_ns(CLOCK_MONOTONIC) < last->time_ns + ALIAS_REUSE_NS;
}

int mapping_find_alias(struct mapping *mapping, const struct target_ids *ids)
{
	struct alias_search *last = &mapping->file->last_search;
	struct search search = { .ids = *ids };
	struct helper_job job = HELPER_JOB(search_job, &search, TARGET_PATIENCE_NS);
	bool is_gone;
	int err;

	if (!*mapping->comm || mapping->alias_sought)
		return 0;
	mapping->alias_sought = true;
	memcpy(search.comm, mapping->comm, sizeof(search.comm));
	/* With no arguments and no root left to read, all processes of a burst get one answer. */
	is_gone = kill(ids->pid, 0) && errno == ESRCH;
	if (is_gone && is_recent_search_for(last, &search)) {
		mapping->alias = last->alias;
		return 0;
	}
	snprintf(search.path, sizeof(search.path), "%s", mapping->file->path);
	err = helper_run(&job);
	if (err && err != -ENOENT)
		return err;
	if (!err && strcmp(search.alias, basename(mapping->file->path)) != 0)
		mapping->alias = keep_alias(mapping->file, search.alias);
	if (is_gone) {
		*last = (struct alias_search){ .alias = mapping->alias,
					       .time_ns = clock_ns(CLOCK_MONOTONIC),
					       .uid = ids->uid,
					       .gid = ids->gid };
		memcpy(last->comm, mapping->comm, sizeof(last->comm));
	}
	return 0;
}
