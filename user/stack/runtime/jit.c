// SPDX-License-Identifier: MIT
/*
 * Generated code that asp knows only from a perf map. Its frames are stepped over by the frame
 * pointer. The runtimes at the end are recognized only to say how each is made to write a map.
 */
#include <errno.h>

#include "model/stack.h"
#include "stack/runtime.h"
#include "stack/runtime/perf_map.h"
#include "stack/unwind/unwind.h"

struct jit {
	struct perf_map *map;
	/* Of the last update. */
	uint64_t updated_ns;
	int result;
	bool was_slow;
};

/* A runtime may also keep its code in a file that is no ELF file. */
static bool jit_recognize(const struct mapping *mapping)
{
	return mapping_is_generated(mapping) || (mapping->load_tried && !mapping->image);
}

static int jit_attach(void *state, void *shared, struct process *process,
		      const struct mapping *mapping)
{
	struct timed_read read = { .since_ns = mapping->since_ns, .optional = true };
	struct jit *jit = state;

	if (jit->map || !mapping_is_generated(mapping) || !process_begin_read(process, &read))
		return 0;
	return process_end_read(process, &read, perf_map_locate(&jit->map, &process->ids));
}

static void jit_detach(void *state)
{
	struct jit *jit = state;

	perf_map_free(jit->map);
}

static const char *how_to_get_a_map(const struct process *process)
{
	const struct attachment *first = process->runtimes;

	while (!first->runtime->jit_hint) /* perf_map_runtime itself has one */
		first = first->next;
	return first->runtime->jit_hint;
}

/* Gives the hint for a map that is missing or unfit. Returns any other error. */
static int explain(struct process *process, int err, bool generated)
{
	if (err == -ENOENT && generated)
		file_loader_hint(process->loader, how_to_get_a_map(process));
	else if (err == -EPERM)
		file_loader_hint(
			process->loader,
			"a perf map was ignored: it must be a regular file, no older than its process, that the process's user or root owns and the user can read");
	else if (err == -EFBIG)
		file_loader_hint(
			process->loader,
			"the older part of a perf map was ignored, since all names must fit in 96 MB; have the runtime write a fresh one, or trace fewer programs at once");
	else if (err == -EBADMSG)
		file_loader_hint(
			process->loader,
			"a perf map was ignored: none of its lines is \"START SIZE name\", in UTF-8 with hexadecimal numbers");
	else
		return err;
	return 0;
}

/* Stacks that arrive during a read call for another, so a slow map could take all of asp's time. */
static int update_map(struct jit *jit, struct process *process, uint64_t time_ns, bool generated)
{
	struct timed_read read = { .since_ns = process->born_ns, .slow = jit->was_slow };
	int err;

	if (jit->map && jit->result != -ETIME && time_ns < jit->updated_ns)
		return process_note_error(process, explain(process, jit->result, generated));
	if (!process_begin_read(process, &read))
		return 0;
	jit->updated_ns = read.start_ns;
	jit->result = perf_map_update(&jit->map, &process->ids, &process->loader->files.name_bytes);
	err = process_end_read(process, &read, explain(process, jit->result, generated));
	jit->was_slow = read.slow;
	return err;
}

static int jit_step(void *state, struct unwinder *unwinder, const struct location *at)
{
	struct jit *jit = state;
	bool generated;

	if (at->mapping->image)
		return STEP_DECLINED;
	generated = mapping_is_generated(at->mapping);
	if (update_map(jit, unwinder->process, unwinder->time_ns, generated))
		return -ENOMEM;
	if (!generated && !perf_map_find(jit->map, at->addr))
		return STEP_DECLINED;
	return cursor_step_by_frame_pointer(&unwinder->cursor) ? STEP_NEXT : STEP_LOST;
}

/* Not cached, since the next line of the map may give the address to other code. */
static const struct frame *jit_name(void *state, struct stack_pool *pool, const struct location *at)
{
	const struct jit *jit = state;
	const struct frame frame = { .name = perf_map_find(jit->map, at->addr) ?: "[jit]",
				     .module = "[jit]",
				     .kind = FRAME_USER };

	return stack_pool_frame(pool, &frame);
}

const struct runtime perf_map_runtime = {
	.recognize = jit_recognize,
	.state_size = sizeof(struct jit),
	.attach = jit_attach,
	.detach = jit_detach,
	.step = jit_step,
	.name = jit_name,
	.jit_hint = "to name [jit] frames, have the runtime write a perf map, /tmp/perf-PID.map",
};

static bool file_name_starts(const struct mapping *mapping, const char *prefix)
{
	return mapping->file && !strncmp(basename(mapping->file->path), prefix, strlen(prefix));
}

static bool is_dotnet(const struct mapping *mapping)
{
	return file_name_starts(mapping, "libcoreclr.");
}

const struct runtime dotnet_runtime = {
	.language = ".NET",
	.recognize = is_dotnet,
	.jit_hint = "to name [jit] frames, start .NET with DOTNET_PerfMapEnabled=1, for a perf map",
};
