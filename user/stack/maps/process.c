// SPDX-License-Identifier: MIT
#include "stack/maps/process.h"

#include <errno.h>

#include "stack/maps/mapped_file.h"
#include "stack/runtime.h"

#define SLOW_READ_NS (100 * NSEC_PER_MSEC)
#define READ_BURST_NS (1500 * NSEC_PER_MSEC)
#define OLD_BURSTS 5
/* A longer read means that asp itself was stopped. */
#define LONGEST_READ_NS (10 * TARGET_PATIENCE_NS)
#define TIMEOUT_BURST_NS (3 * TARGET_PATIENCE_NS)

static const char denied_hint[] =
	"some stacks are [incomplete] because their process or its files may not be read; that takes CAP_SYS_PTRACE and CAP_DAC_READ_SEARCH";
static const char execute_only_hint[] =
	"some stacks are [incomplete] because their process's user may run its program but not read it; chmod +r would allow that";
static const char blocked_hint[] =
	"some stacks are [incomplete] because reading their process or its files blocked; look for a hung mount";
static const char starved_hint[] =
	"some stacks are [incomplete] because programs started faster than asp could read them; give it more CPU, as with nice -n -10";
static const char no_room_hint[] =
	"some stacks lack names or are [incomplete] because the tables of their programs do not fit in 96 MB; trace fewer programs at once, as with -p";

void file_loader_hint(struct file_loader *loader, const char *text)
{
	for (size_t i = 0; loader->hint && i < MAX_HINTS && loader->hints_given[i] != text; i++) {
		if (loader->hints_given[i])
			continue;
		loader->hints_given[i] = text;
		loader->hint(loader->hint_ctx, text);
		return;
	}
}

bool process_is_backed_off(const struct process *process)
{
	const struct ratelimit *timeouts = &process->loader->timeouts;

	return backoff_active(&process->backoff) ||
	       (timeouts->paid_ns &&
		!ratelimit_allows(timeouts, clock_ns(CLOCK_MONOTONIC), TIMEOUT_BURST_NS));
}

int process_note_error(struct process *process, int err)
{
	struct file_loader *loader = process->loader;

	if (err == -ETIME) {
		uint64_t now = clock_ns(CLOCK_MONOTONIC);

		backoff_start(&process->backoff);
		ratelimit_charge(&loader->timeouts, now - TARGET_PATIENCE_NS, now, true);
		file_loader_hint(loader, blocked_hint);
	} else if (err == -EACCES || err == -EPERM) {
		file_loader_hint(loader, denied_hint);
	} else if (err == -ENOKEY) {
		file_loader_hint(loader, execute_only_hint);
	}
	return err == -ENOMEM ? err : 0;
}

/*
 * New mappings can come without end, so all their reads are limited. Those that were there before
 * asp are finite and may have just one stack to give, so only their slow reads are.
 */
static bool counts_as_new(const struct file_loader *loader, const struct timed_read *read)
{
	return read->slow || read->since_ns > loader->gap_end_ns;
}

bool process_begin_read(struct process *process, struct timed_read *read)
{
	/* Optional reads have to leave time for those that stacks need. */
	uint64_t burst_ns = read->optional ? READ_BURST_NS / 2 : READ_BURST_NS;
	struct file_loader *loader = process->loader;
	const struct ratelimit *limit = &loader->new_reads;

	if (process_is_backed_off(process))
		return false;
	if (!counts_as_new(loader, read)) {
		limit = &loader->slow_old_reads;
		burst_ns *= OLD_BURSTS;
	}
	read->start_ns = clock_ns(CLOCK_MONOTONIC);
	if (ratelimit_allows(limit, read->start_ns, burst_ns))
		return true;
	if (!read->optional)
		file_loader_hint(loader, starved_hint);
	return false;
}

int process_end_read(struct process *process, struct timed_read *read, int err)
{
	uint64_t now = clock_ns(CLOCK_MONOTONIC), took_ns = now - read->start_ns;
	struct file_loader *loader = process->loader;

	if (counts_as_new(loader, read))
		ratelimit_charge(&loader->new_reads, read->start_ns, now,
				 read->slow || err == -ETIME);
	else if (took_ns > SLOW_READ_NS)
		ratelimit_charge(&loader->slow_old_reads, now - MIN(took_ns, LONGEST_READ_NS), now,
				 true);
	read->slow = took_ns > SLOW_READ_NS;
	return read->optional && err != -ETIME ? 0 : process_note_error(process, err);
}

static struct attachment *insert(struct attachment **link, const struct runtime *runtime,
				 size_t size)
{
	struct attachment *added = calloc(1, sizeof(*added) + size);

	if (!added)
		return NULL;
	*added = (struct attachment){ .next = *link, .runtime = runtime };
	*link = added;
	return added;
}

static struct attachment *shared_state(struct file_loader *loader, const struct runtime *runtime)
{
	struct attachment *each = loader->shared;

	while (each && each->runtime != runtime)
		each = each->next;
	return each ?: insert(&loader->shared, runtime, runtime->shared_size);
}

void file_loader_release_runtimes(struct file_loader *loader)
{
	while (loader->shared) {
		struct attachment *first = loader->shared;

		loader->shared = first->next;
		if (first->runtime->release)
			first->runtime->release(first->state);
		free(first);
	}
}

static int show_to_runtimes(struct process *process, const struct mapping *mapping)
{
	struct attachment **link = &process->runtimes;

	for (size_t i = 0; runtimes[i]; i++) {
		const struct runtime *runtime = runtimes[i];
		bool attached = *link && (*link)->runtime == runtime;

		if (runtime->recognize && runtime->recognize(mapping)) {
			struct attachment *shared = shared_state(process->loader, runtime);

			if (!shared || !(attached || insert(link, runtime, runtime->state_size)))
				return -ENOMEM;
			if (runtime->attach &&
			    runtime->attach((*link)->state, shared->state, process, mapping))
				return -ENOMEM;
		} else if (!attached) {
			continue;
		}
		link = &(*link)->next;
	}
	return 0;
}

int process_attach_runtimes(struct process *process)
{
	int err = 0;

	for (size_t i = 0; !process->runtimes_known && !err && i < process->space.live.count; i++)
		err = show_to_runtimes(process, &process->space.live.items[i]);
	process->runtimes_known = true;
	return err;
}

void process_detach_runtimes(struct process *process)
{
	while (process->runtimes) {
		struct attachment *first = process->runtimes;

		process->runtimes = first->next;
		if (first->runtime->detach)
			first->runtime->detach(first->state);
		free(first);
	}
	process->runtimes_known = false;
}

int process_hold_mapping(struct process *process, const struct mapping *mapping)
{
	struct timed_read read = { .since_ns = mapping->since_ns, .optional = true };
	struct mapped_files *files = &process->loader->files;

	if (mapping->file && process_begin_read(process, &read))
		process_end_read(process, &read, mapped_files_hold(files, &process->ids, mapping));
	return show_to_runtimes(process, mapping);
}

int process_load_image(struct process *process, struct mapping *mapping)
{
	struct timed_read read = { .since_ns = mapping->since_ns };
	int err;

	if (!process_begin_read(process, &read))
		return 0;
	err = mapped_files_load(&process->loader->files, &process->ids, mapping);
	if (mapping->image && mapping->image->lacked_room)
		file_loader_hint(process->loader, no_room_hint);
	if (!err && mapping->image)
		err = mapping_find_alias(mapping, &process->ids);
	err = process_end_read(process, &read, err);
	return err || mapping->since_ns < process->born_ns ? err
							   : show_to_runtimes(process, mapping);
}

/* A file with tables of its own is no copy, and what is unmapped can no longer be read. */
static bool may_be_copy(const struct mapping *mapping)
{
	const struct image *image = mapping->image;

	return mapping->until_ns == UINT64_MAX &&
	       !(image && (image->symtab.count || image->large || image->eh_frame.table));
}

int process_check_origin(struct process *process, struct mapping *mapping)
{
	struct timed_read read = { .since_ns = mapping->since_ns };
	struct code_range copy;
	int err = -ENOENT;

	if (may_be_copy(mapping)) {
		if (!process_begin_read(process, &read))
			return 0;
		err = mapping_find_copy(mapping, &process->ids, &copy);
		if (process_end_read(process, &read, err))
			return -ENOMEM;
	}
	if (!err)
		return addr_space_restore_origin(&process->space, &copy);
	if (err != -ETIME) {
		mapped_file_put(mapping->origin);
		mapping->origin = NULL;
	}
	return 0;
}
