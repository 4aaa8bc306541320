// SPDX-License-Identifier: MIT
#include "stack/runtime/hotspot/cache.h"

#include <utlist.h>

#include "array.h"
#include "sys/helper.h"

#define MAX_BYTES (12 << 20)
#define MAX_JOB_BYTES (2 << 20)
#define ITEMS_PER_JOB MAX_BLOB_QUERIES
/* How old a check may be, for the last stacks of a JVM that has ended. */
#define FINAL_TRUST_NS NSEC_PER_SEC

struct job {
	struct target_ids ids;
	struct hotspot_layout layout;
	size_t nr;
	struct blob_query items[ITEMS_PER_JOB]; /* other jobs use only the addresses */
};

/* The main thread may have ended before the others. */
static int open_memory(struct memory *memory, const struct target_ids *ids, uint64_t address)
{
	char byte;

	*memory = (struct memory){ .tid = ids->pid };
	if (!memory_read(memory, &byte, 1, address) && memory->err == -ESRCH) {
		*memory = (struct memory){ .tid = ids->tid };
		memory_read(memory, &byte, 1, address);
	}
	return memory->err == -EFAULT ? 0 : memory->err;
}

static int read_layout(void *arg)
{
	struct job *job = arg;
	uint64_t base = job->items[0].address;
	struct memory memory;

	return open_memory(&memory, &job->ids, base)
		       ?: hotspot_read_layout(&memory, base, &job->layout);
}

static int read_blobs(void *arg)
{
	struct job *job = arg;
	struct memory memory;
	int err = open_memory(&memory, &job->ids, job->layout.at.call_stub_return_address);
	size_t bytes = 0;

	if (!err)
		blob_check_all(&memory, &job->layout, job->items, job->nr);
	for (size_t i = 0; !err && i < job->nr; i++) {
		const struct blob_query *item = &job->items[i];
		struct blob *blob;

		if (item->identity)
			continue;
		blob = bytes < MAX_JOB_BYTES ? blob_read(&memory, &job->layout, item->address)
					     : NULL;
		if (!blob)
			continue;
		helper_send(0, blob, blob->size);
		bytes += blob->size;
		for (size_t later = i + 1; later < job->nr; later++) {
			if (job->items[later].address - blob->start < blob->end - blob->start)
				job->items[later] = (struct blob_query){};
		}
		free(blob);
	}
	return err ?: memory.err == -ESRCH ? -ESRCH : 0;
}

static int read_methods(void *arg)
{
	struct job *job = arg;
	struct memory memory;
	int err = open_memory(&memory, &job->ids, job->layout.at.major_version);
	size_t bytes = 0;

	for (size_t i = 0; !err && i < job->nr && bytes < MAX_JOB_BYTES; i++) {
		struct java_method *method =
			java_method_read(&memory, &job->layout, job->items[i].address);

		if (method) {
			helper_send(0, method, method->size);
			bytes += method->size;
		}
		free(method);
	}
	return err ?: memory.err == -ESRCH ? -ESRCH : 0;
}

struct answer {
	struct helper_output output; /* to be freed */
	uint64_t asked_ns;
};

/* Returns -EAGAIN if the process may not be read just now. */
static int run(struct jvm_cache *cache, int (*function)(void *), struct job *job,
	       struct answer *answer)
{
	struct helper_job task = HELPER_JOB(function, job, TARGET_PATIENCE_NS);
	struct timed_read read = { .since_ns = cache->process->born_ns };
	int err;

	*answer = (struct answer){};
	/* Until the end of a stack, nothing can be forgotten to make room. */
	if (cache->ended || cache->all->bytes > MAX_BYTES + MAX_JOB_BYTES ||
	    !process_begin_read(cache->process, &read))
		return -EAGAIN;
	job->ids = cache->process->ids;
	job->layout = cache->layout;
	task.size = offsetof(struct job, items) + job->nr * sizeof(job->items[0]);
	err = helper_run(&task);
	*answer = (struct answer){ task.outputs[0], read.start_ns };
	cache->ended = err == -ESRCH;
	return process_end_read(cache->process, &read, err) ?: err;
}

int jvm_cache_open(struct jvm_cache *cache, struct jvm_caches *all, struct process *process,
		   uint64_t base)
{
	struct job job = { .nr = 1, .items[0].address = base };
	struct answer answer;
	int err;

	*cache = (struct jvm_cache){ .all = all, .process = process };
	err = run(cache, read_layout, &job, &answer);
	if (err)
		return err;
	cache->hints = calloc(1 << BLOB_HINT_BITS, sizeof(*cache->hints));
	if (!cache->hints)
		return -ENOMEM;
	cache->layout = job.layout;
	LL_PREPEND(all->first, cache);
	return 0;
}

static void charge(struct jvm_cache *cache, ssize_t bytes)
{
	cache->bytes += bytes;
	cache->all->bytes += bytes;
}

static void forget_all(struct jvm_cache *cache)
{
	for (size_t i = 0; i < cache->nr_blobs; i++)
		free(cache->blobs[i].blob);
	free(cache->blobs);
	cache->blobs = NULL;
	cache->nr_blobs = cache->capacity = 0;
	hash_free_all(cache->methods);
	charge(cache, -(ssize_t)cache->bytes);
}

void jvm_cache_close(struct jvm_cache *cache)
{
	forget_all(cache);
	free(cache->hints);
	LL_DELETE(cache->all->first, cache);
}

void jvm_caches_trim(struct jvm_caches *all)
{
	while (all->first && all->bytes > MAX_BYTES) {
		struct jvm_cache *largest = all->first;

		for (struct jvm_cache *each = all->first; each; each = each->next)
			largest = each->bytes > largest->bytes ? each : largest;
		forget_all(largest);
	}
}

static bool is_fresh(const struct jvm_cache *cache, uint64_t checked_ns, uint64_t time_ns)
{
	return checked_ns + (cache->ended ? FINAL_TRUST_NS : 0) >= time_ns;
}

/* The index of the first blob that ends past @address. */
static size_t search(const struct jvm_cache *cache, uint64_t address)
{
	size_t low = 0, high = cache->nr_blobs;

	while (low < high) {
		size_t middle = (low + high) / 2;

		if (cache->blobs[middle].end <= address)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

static bool holds(const struct jvm_cache *cache, size_t index, uint64_t address)
{
	return index < cache->nr_blobs && address >= cache->blobs[index].start &&
	       address < cache->blobs[index].end;
}

static struct known_blob *find_blob(const struct jvm_cache *cache, uint64_t address)
{
	uint32_t *hint = &cache->hints[hash_bits(address, BLOB_HINT_BITS)];

	if (!holds(cache, *hint, address))
		*hint = search(cache, address);
	return holds(cache, *hint, address) ? &cache->blobs[*hint] : NULL;
}

const struct known_blob *jvm_cache_blob(const struct jvm_cache *cache, uint64_t address,
					uint64_t time_ns)
{
	const struct known_blob *known = find_blob(cache, address);

	return known && known->since_ns <= time_ns && is_fresh(cache, known->checked_ns, time_ns)
		       ? known
		       : NULL;
}

/*
 * It takes the place of those that it overlaps, unless the stack of @time_ns is known to have had
 * one of them. Otherwise a stack from before now may have had either.
 */
static int add_blob(struct jvm_cache *cache, const struct blob *blob, uint64_t read_ns,
		    uint64_t time_ns)
{
	struct known_blob added = { blob->start, blob->end, .read_ns = read_ns,
				    .checked_ns = read_ns };
	size_t first = search(cache, blob->start), end = first;

	for (; end < cache->nr_blobs && cache->blobs[end].start < blob->end; end++) {
		if (cache->blobs[end].checked_ns >= time_ns)
			return 0;
	}
	if (array_reserve(cache->blobs, cache->capacity, cache->nr_blobs + 1))
		return -ENOMEM;
	added.blob = malloc(blob->size);
	if (!added.blob)
		return -ENOMEM;
	memcpy(added.blob, blob, blob->size);
	for (struct known_blob *old = cache->blobs + first; old < cache->blobs + end; old++) {
		if (old->blob->identity == blob->identity)
			added.since_ns = old->since_ns;
		else if (old->blob->method)
			added.since_ns = read_ns;
		charge(cache, -(ssize_t)(old->blob->size + sizeof(*old)));
		free(old->blob);
	}
	memmove(&cache->blobs[first + 1], &cache->blobs[end],
		(cache->nr_blobs - end) * sizeof(added));
	cache->blobs[first] = added;
	cache->nr_blobs += first + 1 - end;
	charge(cache, (ssize_t)(blob->size + sizeof(added)));
	return 0;
}

/* Runs the job, and empties it. */
static int fetch_blobs(struct jvm_cache *cache, struct job *job, uint64_t time_ns)
{
	struct answer answer = {};
	int err = job->nr ? run(cache, read_blobs, job, &answer) : 0;

	for (size_t i = 0; !err && i < job->nr; i++) {
		if (job->items[i].identity)
			find_blob(cache, job->items[i].address)->checked_ns = answer.asked_ns;
	}
	for (size_t at = 0; !err && at < answer.output.size;) {
		const struct blob *blob = (const void *)((const char *)answer.output.bytes + at);

		err = add_blob(cache, blob, answer.asked_ns, time_ns);
		at += blob->size;
	}
	free(answer.output.bytes);
	job->nr = 0;
	return err == -ENOMEM ? err : 0;
}

int jvm_cache_fetch_blobs(struct jvm_cache *cache, const uint64_t *words, size_t count,
			  uint64_t time_ns)
{
	struct job job;
	int err = 0;

	job.nr = 0;
	for (size_t i = 0; !err && i < count; i++) {
		struct known_blob *known;

		if (!hotspot_heap_of(&cache->layout, words[i]))
			continue;
		known = find_blob(cache, words[i]);
		if (known && (known->checked_ns >= time_ns || known->asked_ns == time_ns))
			continue;
		job.items[job.nr] = (struct blob_query){ .address = words[i] };
		if (known) {
			known->asked_ns = time_ns;
			job.items[job.nr].header = known->blob->header;
			job.items[job.nr].identity = known->blob->identity;
		}
		if (++job.nr == ITEMS_PER_JOB)
			err = fetch_blobs(cache, &job, time_ns);
	}
	return err ?: fetch_blobs(cache, &job, time_ns);
}

static struct known_method *find_method(const struct jvm_cache *cache, uint64_t address)
{
	struct known_method *known;

	HASH_FIND(hh, cache->methods, &address, sizeof(address), known);
	return known;
}

struct known_method *jvm_cache_method(const struct jvm_cache *cache, uint64_t address,
				      uint64_t time_ns)
{
	struct known_method *known = find_method(cache, address);

	return known && is_fresh(cache, known->read_ns, time_ns) ? known : NULL;
}

static int add_method(struct jvm_cache *cache, const struct java_method *method, uint64_t read_ns)
{
	struct known_method *known = find_method(cache, method->address);
	uint64_t since_ns = known ? read_ns : 0;

	if (known && known->method->size == method->size &&
	    !memcmp(known->method, method, method->size)) {
		known->read_ns = read_ns;
		return 0;
	}
	if (known) {
		HASH_DEL(cache->methods, known);
		charge(cache, -(ssize_t)(sizeof(*known) + known->method->size));
		free(known);
	}
	known = malloc(sizeof(*known) + method->size);
	if (!known)
		return -ENOMEM;
	*known = (struct known_method){ .read_ns = read_ns,
					.since_ns = since_ns,
					.method = memcpy(known + 1, method, method->size) };
	HASH_ADD_KEYPTR(hh, cache->methods, &known->method->address, sizeof(method->address),
			known);
	charge(cache, (ssize_t)(sizeof(*known) + method->size));
	return 0;
}

int jvm_cache_fetch_methods(struct jvm_cache *cache, const uint64_t *addresses, size_t count)
{
	struct answer answer;
	struct job job;
	int err = 0;

	for (size_t done = 0; !err && done < count; done += job.nr) {
		job.nr = MIN(count - done, ITEMS_PER_JOB);
		for (size_t i = 0; i < job.nr; i++)
			job.items[i] = (struct blob_query){ .address = addresses[done + i] };
		err = run(cache, read_methods, &job, &answer);
		for (size_t at = 0; !err && at < answer.output.size;) {
			const struct java_method *method =
				(const void *)((const char *)answer.output.bytes + at);

			err = add_method(cache, method, answer.asked_ns);
			at += method->size;
		}
		free(answer.output.bytes);
	}
	return err == -ENOMEM ? err : 0;
}
