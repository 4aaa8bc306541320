// SPDX-License-Identifier: MIT
/* A collector for test_wait_records.py, which lists the scheduler probe's waits as they come. */
#include <errno.h>

#include "cli/command.h"
#include "collect/sched/waits.h"
#include "model/wait_reason.h"

struct reader {
	const char *name;
	struct table *table;
};

struct records {
	bool all_views;
	struct waits waits;
	struct reader first, second, slow;
};

static const struct column columns[] = {
	{ "reader", .type = TYPE_TEXT },
	{ "reason", .type = TYPE_TEXT },
	{ .name = "tid" },
	{ .name = "start" },
	{ .name = "woken" },
	{ .name = "running" },
	{ .name = "object_type" },
	{ .name = "object" },
	{ .name = "waker_kind" },
	{ .name = "waker" },
};

static int add_wait(const struct reader *reader, const struct wait *wait)
{
	const struct cell cells[ARRAY_SIZE(columns)] = {
		cell_text(reader->name),
		cell_text(wait_reason_name(wait->reason)),
		cell_int(wait->tid),
		cell_int((int64_t)wait->start_ns),
		cell_int((int64_t)wait->woken_ns),
		cell_int((int64_t)wait->running_ns),
		cell_int(wait->object.type),
		cell_int((int64_t)wait->object.id),
		cell_int(wait->waker.kind),
		cell_int(wait->waker.tid),
	};

	return table_add(reader->table, cells);
}

static int add_sample(void *reader, const void *record, size_t size)
{
	return add_wait(reader, &((const struct wait_sample *)record)->wait);
}

static int add_slow_wait(void *reader, const void *record, size_t size)
{
	return add_wait(reader, &((const struct slow_wait *)record)->wait);
}

static int ignore_stack(void *ctx, const struct offcpu_site *site, enum coverage_kind coverage,
			uint64_t time_ns)
{
	return 0;
}

static int records_open(void *state, struct session *session)
{
	static const struct table_def def = { "waits", NULL, VIEW_EVENTS, TABLE_COLUMNS(columns) };
	const struct offcpu_config config = { .wakers = true, .max_ns = UINT64_MAX };
	struct table *table = session_table(session, &def);
	struct records *records = state;
	struct sched_probe *probe;
	int err;

	if (!table)
		return -ENOMEM;
	err = waits_open(&records->waits, session, &config,
			 (struct offcpu_output){ .add = ignore_stack });
	if (err)
		return err;
	probe = records->waits.probe;
	probe->config.states.enabled = probe->config.runq.enabled = records->all_views;
	probe->config.runq.slower_ns = 1;
	records->first = (struct reader){ "first", table };
	records->second = (struct reader){ "second", table };
	records->slow = (struct reader){ "slow", table };
	err = sched_probe_subscribe(probe, RECORD_WAIT_SAMPLE, add_sample, &records->first);
	err = err ?: sched_probe_subscribe(probe, RECORD_WAIT_SAMPLE, add_sample, &records->second);
	return err ?: sched_probe_subscribe(probe, RECORD_SLOW_WAIT, add_slow_wait, &records->slow);
}

static int records_load(void *state)
{
	return waits_load(&((struct records *)state)->waits);
}

static void records_close(void *state)
{
	waits_close(&((struct records *)state)->waits);
}

static const struct option_def options[] = {
	{ "all-views", OWN_FIELD(OPTION_FLAG, struct records, all_views),
	  .doc = "Turn on the run-queue and thread-state views too" },
	{},
};

static const struct collector records_collector = {
	.name = "records",
	.summary = "Each wait",
	.examples = "",
	.subject = "waits",
	.flags = TAKES_TARGET | TAKES_STACKS | TAKES_BTF | TAKES_DURATION,
	.options = options,
	.state_size = sizeof(struct records),
	.open = records_open,
	.load = records_load,
	.close = records_close,
};

int main(int argc, char **argv)
{
	return trace_main(&records_collector, argc, argv);
}
