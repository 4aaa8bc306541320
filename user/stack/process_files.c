// SPDX-License-Identifier: MIT
#include "stack/process_files.h"

#include <errno.h>
#include <sys/param.h>

#include "stack/perf_map.h"

#define SLOW_LOOK_NS (100 * NSEC_PER_MSEC)
#define LOOK_BURST_NS (1500 * NSEC_PER_MSEC)
/* Holding a file is a precaution, which has to leave time for the files that stacks do need. */
#define HOLD_BURST_NS (LOOK_BURST_NS / 2)
#define OLD_BURSTS 5
/* A longer look means that asp itself was stopped. */
#define LONGEST_LOOK_NS (10 * TARGET_PATIENCE_NS)
#define STALL_BURST_NS (3 * TARGET_PATIENCE_NS)

bool process_is_left_alone(const struct processes *processes, const struct process *process)
{
	return backoff_active(&process->backoff) ||
	       (processes->stalls.paid_ns &&
		!pace_allows(&processes->stalls, clock_ns(CLOCK_MONOTONIC), STALL_BURST_NS));
}

int process_note_error(struct processes *processes, struct process *process, int err)
{
	if (err == -ETIME) {
		uint64_t now = clock_ns(CLOCK_MONOTONIC);

		backoff_start(&process->backoff);
		pace_charge(&processes->stalls, now - TARGET_PATIENCE_NS, now, true);
	}
	hints_explain(processes->hints, err);
	return err == -ENOMEM ? err : 0;
}

/* What was there before is no storm, and may have just one stack to give. */
static bool is_new(const struct processes *processes, uint64_t since_ns)
{
	return since_ns > processes->gap_end_ns;
}

static bool has_time(const struct processes *processes, bool paced, uint64_t now, uint64_t burst_ns)
{
	return paced ? pace_allows(&processes->pace, now, burst_ns)
		     : pace_allows(&processes->old_pace, now, OLD_BURSTS * burst_ns);
}

/* Of the looks that are not @paced only slow ones count, which could otherwise go on for hours. */
static void charge(struct processes *processes, bool paced, uint64_t start_ns, bool in_full)
{
	uint64_t now = clock_ns(CLOCK_MONOTONIC), took_ns = now - start_ns;

	if (paced)
		pace_charge(&processes->pace, start_ns, now, in_full);
	else if (took_ns > SLOW_LOOK_NS)
		pace_charge(&processes->old_pace, now - MIN(took_ns, LONGEST_LOOK_NS), now, true);
}

static bool may_look(struct processes *processes, const struct process *process, bool paced,
		     uint64_t now)
{
	if (process_is_left_alone(processes, process))
		return false;
	if (has_time(processes, paced, now, LOOK_BURST_NS))
		return true;
	hints_give(processes->hints, HINT_STARVED);
	return false;
}

int process_hold(struct processes *processes, struct process *process,
		 const struct mapping *mapping)
{
	bool paced = is_new(processes, mapping->since_ns);
	uint64_t start_ns;
	int err = 0;

	if (!(process->wanted || processes->all_wanted) ||
	    process_is_left_alone(processes, process))
		return 0;
	start_ns = clock_ns(CLOCK_MONOTONIC);
	if (!has_time(processes, paced, start_ns, HOLD_BURST_NS))
		return 0;
	if (mapping->file)
		err = mapped_files_hold(&processes->files, &process->ids, mapping);
	if (err != -ETIME && mapping_is_generated(mapping))
		err = perf_map_locate(&process->perf_map, &process->ids);
	charge(processes, paced, start_ns, err == -ETIME);
	return err == -ETIME ? process_note_error(processes, process, err) : 0;
}

int process_bind(struct processes *processes, struct process *process, struct mapping *mapping)
{
	bool paced = is_new(processes, mapping->since_ns);
	uint64_t start_ns = clock_ns(CLOCK_MONOTONIC);
	int err;

	if (!may_look(processes, process, paced, start_ns))
		return 0;
	err = mapped_files_bind(&processes->files, &process->ids, mapping);
	charge(processes, paced, start_ns, err == -ETIME);
	return process_note_error(processes, process, err);
}

static enum hint runtime_hint(const struct space *space)
{
	enum hint hint = HINT_JIT_OTHER;

	for (size_t i = 0; hint == HINT_JIT_OTHER && i < space->live.count; i++) {
		if (space->live.items[i].file)
			hint = hint_for_runtime(space->live.items[i].file->path);
	}
	return hint;
}

static int explain_perf_map(struct processes *processes, struct process *process, int err,
			    bool expected)
{
	if (err == -ENOENT && expected)
		hints_give(processes->hints, runtime_hint(&process->space));
	else if (err == -EPERM)
		hints_give(processes->hints, HINT_MAP_REFUSED);
	else if (err == -EFBIG)
		hints_give(processes->hints, HINT_MAP_TOO_LARGE);
	else if (err == -EBADMSG)
		hints_give(processes->hints, HINT_MAP_MALFORMED);
	else
		return process_note_error(processes, process, err);
	return 0;
}

/* While a map is read, stacks arrive that call for another look. Slow ones would never end. */
int process_update_perf_map(struct processes *processes, struct process *process, uint64_t time_ns,
			    bool expected)
{
	bool was_slow = process->map_was_slow;
	bool paced = was_slow || is_new(processes, process->born_ns);
	uint64_t start_ns;
	int err;

	if (perf_map_is_current(process->perf_map, time_ns, &err))
		return explain_perf_map(processes, process, err, expected);
	start_ns = clock_ns(CLOCK_MONOTONIC);
	if (!may_look(processes, process, paced, start_ns))
		return 0;
	err = perf_map_update(&process->perf_map, &process->ids, &processes->perf_map_bytes);
	process->map_was_slow = clock_ns(CLOCK_MONOTONIC) - start_ns > SLOW_LOOK_NS;
	charge(processes, paced, start_ns, was_slow || err == -ETIME);
	return explain_perf_map(processes, process, err, expected);
}
