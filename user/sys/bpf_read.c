// SPDX-License-Identifier: MIT
#include "sys/bpf_read.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#define BATCH 64
#define ITERATOR_BUFFER_SIZE (64 << 10)

static bool map_is_percpu(const struct bpf_map *map)
{
	return bpf_map__type(map) == BPF_MAP_TYPE_PERCPU_ARRAY ||
	       bpf_map__type(map) == BPF_MAP_TYPE_PERCPU_HASH;
}

static size_t map_stride(const struct bpf_map *map)
{
	return roundup((size_t)bpf_map__value_size(map), 8);
}

static int map_copies(const struct bpf_map *map)
{
	return map_is_percpu(map) ? libbpf_num_possible_cpus() : 1;
}

int map_visit(const struct bpf_map *map, const void *key, bpf_entry_fn fn, void *ctx)
{
	int copies = map_copies(map), err;
	char *values = copies > 0 ? malloc(copies * map_stride(map)) : NULL;

	if (!values)
		return copies < 0 ? copies : -ENOMEM;
	err = bpf_map_lookup_elem(bpf_map__fd(map), key, values);
	for (int i = 0; !err && i < copies; i++)
		err = fn(ctx, key, values + i * map_stride(map));
	free(values);
	return err;
}

static int drain_array(const struct bpf_map *map, __u32 slot, bpf_entry_fn fn, void *ctx)
{
	int err = map_visit(map, &slot, fn, ctx);
	void *zeros;

	if (err)
		return err;
	zeros = calloc(map_copies(map), map_stride(map));
	err = zeros ? bpf_map_update_elem(bpf_map__fd(map), &slot, zeros, BPF_ANY) : -ENOMEM;
	free(zeros);
	return err;
}

/* A system call for each entry would cost more than all that is done with it. */
static int drain_hash(const struct bpf_map *map, __u32 epoch, bpf_entry_fn fn, void *ctx)
{
	size_t key_size = bpf_map__key_size(map), value_size = bpf_map__value_size(map);
	char *keys = malloc(BATCH * (key_size + value_size)), *values;
	int fd = bpf_map__fd(map), end = 0, err = 0;
	__u32 bucket = 0;

	if (!keys)
		return -ENOMEM;
	values = keys + BATCH * key_size;
	while (!end && !err) {
		__u32 count = BATCH, taken = 0;

		end = bpf_map_lookup_batch(fd, &bucket, &bucket, keys, values, &count, NULL);
		err = end == -ENOENT ? 0 : end;
		for (size_t i = 0; !err && i < count; i++) {
			const void *key = keys + i * key_size;

			if (*(const __u32 *)key != epoch)
				continue;
			err = fn(ctx, key, values + i * value_size);
			memmove(keys + taken++ * key_size, key, key_size);
		}
		if (!err && taken)
			err = bpf_map_delete_batch(fd, keys, &taken, NULL);
	}
	free(keys);
	return err;
}

int map_drain(const struct bpf_map *map, __u32 epoch, bpf_entry_fn fn, void *ctx)
{
	return bpf_map__type(map) == BPF_MAP_TYPE_PERCPU_ARRAY
		       ? drain_array(map, epoch % 2, fn, ctx)
		       : drain_hash(map, epoch, fn, ctx);
}

int iterator_run(const struct bpf_link *link, size_t size, bpf_record_fn fn, void *ctx)
{
	char *buffer = malloc(ITERATOR_BUFFER_SIZE);
	int fd = buffer ? bpf_iter_create(bpf_link__fd(link)) : -ENOMEM, err = MIN(fd, 0);
	size_t held = 0, used;
	ssize_t got;

	while (!err && (got = read(fd, buffer + held, ITERATOR_BUFFER_SIZE - held))) {
		/* EAGAIN: a million objects went by with no output. */
		if (got < 0 && errno != EAGAIN && errno != EINTR)
			err = -errno;
		held += MAX(got, 0);
		for (used = 0; !err && fn && held - used >= size; used += size)
			err = fn(ctx, buffer + used, size);
		held -= used;
		memmove(buffer, buffer + used, held);
	}
	if (fd >= 0)
		close(fd);
	free(buffer);
	return err;
}
