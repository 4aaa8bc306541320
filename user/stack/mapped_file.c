// SPDX-License-Identifier: MIT
#include "stack/mapped_file.h"

#include <errno.h>
#include <limits.h>

#include "array.h"
#include "stack/image.h"

#define HOLD_RETRY_NS (10 * NSEC_PER_MSEC)
#define MAX_IDLE_SWEEPS 60
#define MAX_IDLE_BYTES (16 << 20)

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
		files->image_bytes -= image->bytes;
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
	files->image_bytes += image->bytes;
}

static bool is_stalled(struct mapped_files *files, const struct mapped_file *file)
{
	return backoff_active(&file->backoff) || stalled_devices_has(&files->stalled, file->id.dev);
}

static int look_up(struct mapped_files *files, const struct target_ids *ids,
		   const struct mapping *mapping, bool load)
{
	struct mapped_file *file = mapping->file;
	uint64_t now = clock_ns(CLOCK_MONOTONIC);
	const struct file_query query = {
		.ids = *ids,
		.id = file->id,
		.start = mapping->start,
		.end = mapping->end,
		.held_fd = file->held_fd,
		.load = load,
		.known = image_suits(file->image, ids) ? file->stamp : (struct file_stamp){},
	};
	struct file_answer answer;
	int err = file_lookup(&query, file->path, &answer);

	if (err == -ETIME) {
		backoff_start(&file->backoff);
		stalled_devices_note_timeout(&files->stalled, file->id.dev);
	}
	if (err)
		return err;
	if (answer.fd >= 0)
		file->held_fd = answer.fd;
	if (answer.loaded)
		stalled_devices_note_answer(&files->stalled, file->id.dev);
	if (answer.loaded && files->image_bytes >= MAX_IMAGE_BYTES) {
		image_put(answer.image);
		set_image(files, file, NULL);
		file->stamp = (struct file_stamp){};
		return 0;
	}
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
	return look_up(files, ids, mapping, false);
}

int mapped_files_bind(struct mapped_files *files, const struct target_ids *ids,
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
		if (!file->image && files->image_bytes >= MAX_IMAGE_BYTES)
			return 0;
		/* A file can be rewritten in place, so each new mapping calls for a new look. */
		err = look_up(files, ids, mapping, true);
	}
	mapping->bound = err != -ETIME;
	if (!err && !file_stamp_is_after(&file->stamp, mapping->seen_ns))
		mapping->image = image_get(file->image);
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
		if (file->image && file->idle_sweeps < MAX_IDLE_SWEEPS &&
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
