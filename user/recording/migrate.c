// SPDX-License-Identifier: MIT
/*
 * Brings a recording by an earlier asp up to date, once it is read, so that no other code needs to
 * know what such files lack. Tables change without a new version of the format, so each step goes
 * by what is missing.
 */
#include <errno.h>
#include <jansson.h>
#include <stdio.h>

#include "model/stack_code.h"
#include "model/wait_reason.h"
#include "recording/reader.h"
#include "recording/schema.h"
#include "util.h"

#define MAX_ADDED_COLUMNS 2

#define MOUNT_FRAMES \
	"request_wait_answer,fuse_simple_,fuse_file_,fuse_read,nfs_,nfs4_,cifs_,ceph_,v9fs_"
#define DISK_FRAMES \
	"io_schedule,blkdev,blk_,fsync,fdatasync,folio_wait,wait_on_page,dio_,balance_dirty,jbd2"
#define LOCK_FRAMES "mutex,Mutex,lll_lock,rwlock,RwLock,rwsem,flock,setlk,semtimedop,lock_contended"
/* A thread that sleeps while it holds a lock, or waits for work, is not waiting for the lock. */
#define IDLE_FRAMES "nanosleep,cond_wait,cond_timedwait,cond_clockwait,epoll_,do_poll,do_select"

/* Columns that some tables have gained. */
struct addition {
	const char *command;
	const char *tables;
	const char *source; /* the old column that their values come from */
	enum column_type source_type;
	struct column columns[MAX_ADDED_COLUMNS];
	/* @memo is its own, to keep what it likes in from row to row. */
	int (*fill)(json_t *memo, double pid, struct cell *source, struct cell *added);
};

/* An address gives away where a process's memory lies, so a name takes its place. */
static int name_futex(json_t *futexes, double pid, struct cell *address, struct cell *added)
{
	char key[64];

	snprintf(key, sizeof(key), "%.0f %s", pid, address->text ?: "");
	if (!json_object_get(futexes, key) &&
	    json_object_set_new_nocheck(futexes, key,
					json_sprintf("futex#%zu", json_object_size(futexes) + 1)))
		return -ENOMEM;
	added[0] = *address = cell_text(json_text(futexes, key));
	added[1] = cell_text("futex");
	return 0;
}

/* get_signal() may have the stop inlined. It also dumps core, so it must itself be asleep. */
static bool sleeps_in_get_signal(const struct stack *stack)
{
	for (size_t i = stack->depth; i--;) {
		const struct frame *frame = stack->frames[i];

		if (frame->kind == FRAME_KERNEL &&
		    !list_has("schedule,__schedule,__switch_to", frame->name))
			return !strcmp(frame->name, "get_signal");
	}
	return false;
}

/* Only the reasons that findings go by. Without kallsyms, every kernel frame was "[kernel]". */
static enum wait_reason reason_of_frames(const struct stack *stack)
{
	if (stack_find(stack, FRAME_KERNEL, "do_signal_stop"))
		return WAIT_STOPPED;
	if (stack_find(stack, FRAME_KERNEL, "ptrace_stop"))
		return WAIT_TRACED;
	if (stack_find(stack, FRAME_KERNEL, "do_freezer_trap,__refrigerator"))
		return WAIT_FROZEN;
	if (sleeps_in_get_signal(stack))
		return WAIT_HALTED;
	if (stack_find(stack, FRAME_KERNEL, MOUNT_FRAMES) &&
	    !stack_find(stack, FRAME_KERNEL, "kthread"))
		return WAIT_MOUNT;
	if (stack_find(stack, FRAME_KERNEL, "swap_page"))
		return WAIT_SWAP;
	if (stack_find(stack, FRAME_KERNEL, "filemap_fault"))
		return WAIT_PAGE_IN;
	if (stack_calls(stack, "mutex_cond_lock") ||
	    (stack_calls(stack, LOCK_FRAMES) && !stack_calls(stack, IDLE_FRAMES)))
		return WAIT_LOCK;
	if (stack_calls(stack, DISK_FRAMES))
		return WAIT_DISK;
	return !stack_has_code(stack) || stack_find(stack, FRAME_KERNEL, "[kernel]") ? WAIT_UNKNOWN
										     : WAIT_OTHER;
}

/* Most stacks come again in every interval, so each is searched once. */
static int infer_reason(json_t *reasons, double pid, struct cell *frames, struct cell *added)
{
	char key[32];

	*added = cell_text(NULL);
	if (cell_is_null(frames))
		return 0;
	snprintf(key, sizeof(key), "%p", frames->stack);
	if (!json_object_get(reasons, key) &&
	    json_object_set_new_nocheck(reasons, key,
					json_integer(reason_of_frames(frames->stack))))
		return -ENOMEM;
	*added = cell_text(wait_reason_name(json_integer_value(json_object_get(reasons, key))));
	return 0;
}

static const struct addition additions[] = {
	{ "tsa",
	  "locks,lock_waits,deadlocks",
	  "address",
	  TYPE_TEXT,
	  { { "lock", .type = TYPE_TEXT }, { "type", .type = TYPE_TEXT } },
	  name_futex },
	{ "offcpu",
	  "stacks",
	  "frames",
	  TYPE_STACK,
	  { { "reason", .type = TYPE_TEXT } },
	  infer_reason },
};

/* Replaces *@table with a wider one, if it lacks the columns of @addition. */
static int add_columns(struct table **table, const struct addition *addition, json_t *memo)
{
	struct column columns[RECORDING_MAX_COLUMNS + MAX_ADDED_COLUMNS];
	struct cell cells[ARRAY_SIZE(columns)];
	struct table *old = *table, *wider;
	struct table_def def = table_def_of(old);
	int source = table_column(old, addition->source), err = 0;

	if (source < 0 || old->columns[source].type != addition->source_type ||
	    table_column(old, addition->columns[0].name) >= 0)
		return 0;
	def.columns = memcpy(columns, old->columns, old->nr_columns * sizeof(*columns));
	for (size_t i = 0; i < MAX_ADDED_COLUMNS && addition->columns[i].name; i++)
		columns[def.nr_columns++] = addition->columns[i];
	wider = table_new(&def);
	if (!wider)
		return -ENOMEM;
	for (size_t row = 0; !err && row < old->nr_rows; row++) {
		memcpy(cells, old->rows[row], old->nr_columns * sizeof(*cells));
		err = addition->fill(memo, table_number(old, row, "pid"), &cells[source],
				     &cells[old->nr_columns]);
		err = err ?: table_add(wider, cells);
	}
	table_free(old);
	*table = wider;
	return err;
}

static int migrate_table(const char *command, struct table **table, json_t *memos)
{
	for (size_t i = 0; i < ARRAY_SIZE(additions); i++) {
		if (!strcmp(additions[i].command, command) &&
		    list_has(additions[i].tables, (*table)->name))
			return add_columns(table, &additions[i], json_array_get(memos, i));
	}
	return 0;
}

/* The child that called statfs() once had the same name as asp itself. */
static bool has_child_named_asp(const struct run *run)
{
	run_for_each(report, run, "offcpu") {
		const struct table *stacks = report_table(report, "stacks");

		for (size_t row = 0; stacks && row < stacks->nr_rows; row++) {
			const struct cell *frames = table_cell(stacks, row, "frames", TYPE_STACK);

			if (!frames || !list_has("asp,asp-triage,asp-record",
						 table_text(stacks, row, "comm") ?: ""))
				continue;
			for (size_t i = 0; i < frames->stack->depth; i++) {
				if (strstr(frames->stack->frames[i]->name, "statfs"))
					return true;
			}
		}
	}
	return false;
}

/* With no PID to go by, any command that could have made the run is taken for asp. */
static int infer_own_names(struct run *run)
{
	const char *pid = run_fact(run, FACT_ASP_PID);
	char names[256] = "";

	if (run_fact(run, FACT_ASP_HELPER))
		return 0;
	if (pid)
		snprintf(names, sizeof(names), "asp-aid-%.10s,asp-fs-%.10s,", pid, pid);
	if (!pid || has_child_named_asp(run))
		snprintf(strchr(names, 0), 96, "asp,asp-triage,asp-record,asp-%.15s",
			 run->reports[0].command);
	run->inferred_own_names = stack_pool_text(run->pool, names);
	return run->inferred_own_names ? 0 : -ENOMEM;
}

int recording_migrate(struct run *run)
{
	json_t *memos = json_array(); /* one for each addition */
	int err = infer_own_names(run);

	for (size_t i = 0; !err && i < ARRAY_SIZE(additions); i++)
		err = json_array_append_new(memos, json_object()) ? -ENOMEM : 0;
	for (size_t i = 0; !err && i < run->nr_reports; i++) {
		const struct report *report = &run->reports[i];

		for (size_t j = 0; !err && j < report->nr_tables; j++)
			err = migrate_table(report->command, (struct table **)&report->tables[j],
					    memos);
	}
	json_decref(memos);
	return err;
}
