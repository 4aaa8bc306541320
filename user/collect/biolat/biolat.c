// SPDX-License-Identifier: MIT
/* asp-biolat: its options, which hooks they call for, and its stacks. */
#include <errno.h>
#include <math.h>

#include "collect/biolat/private.h"
#include "sys/kernel.h"

#include "biolat.skel.h"

#define NR_SLOTS 65536
#define NR_REQUESTS 16384
/* An LRU map sets entries aside for each CPU, and a disk has a queue for each. */
#define REQUESTS_PER_CPU 256
#define NR_TIMED_DISKS 4096
#define NR_DISK_ROWS 2048
#define NR_TASK_ROWS 8192
#define OVERFLOW_RING_SIZE (1 << 20)
#define EVENT_RING_SIZE (4 << 20)
/* Where these flags were while they were macros, which BTF does not record. */
#define OLD_FLUSH_SEQ_BIT 4
#define OLD_IO_STAT_BIT 13
/* Leaves room for the BPF side to multiply it by 4,096 as its ring fills. */
#define MAX_PERIOD (1 << 19)
#define MAX_STACKS_SHOWN 10

/* --stacks: requests by the code that submitted them, sampled to keep within the budget. */
enum {
	STK_DISK = NR_TASK_COLUMNS,
	STK_OP,
	STK_FRAMES,
	STK_SAMPLES,
	NR_STK_COLUMNS
};

static const struct column columns[] = {
	TASK_COLUMNS,
	[STK_DISK] = { "disk", "DISK", TYPE_TEXT },
	[STK_OP] = { "op", "OP", TYPE_TEXT },
	[STK_FRAMES] = { "frames", "STACK", TYPE_STACK },
	[STK_SAMPLES] = { "samples", "REQUESTS", TYPE_INT, UNIT_COUNT, MERGE_SUM, .sort = true },
};

static const struct table_def stacks_def = { "stacks", .view = VIEW_STACKS, TABLE_COLUMNS(columns),
					     .max_rows = MAX_STACKS_SHOWN };

static int biolat_stacks_open(struct biolat *biolat)
{
	if (!biolat->with_stacks)
		return 0;
	biolat->stacks = task_table(biolat->session, &stacks_def, biolat->by | BY_COMM);
	if (!biolat->stacks)
		return -ENOMEM;
	biolat->stacks->columns[STK_DISK].hidden = !session_groups_by(biolat->session, "disk");
	biolat->stacks->columns[STK_OP].hidden = !biolat->by_op;
	return stack_source_get(biolat->session, &biolat->stack_source)
		       ?: coverage_open(&biolat->coverage, biolat->session, UNIT_COUNT);
}

static int biolat_add_stack(void *ctx, const void *record, size_t size)
{
	const struct biolat_stack *header = record;
	struct cell cells[NR_STK_COLUMNS] = {
		[STK_DISK] = cell_text(header->disk.text),
		[STK_OP] = cell_text(biolat_op_name(header->op)),
		[STK_SAMPLES] = cell_int(header->weight),
	};
	struct biolat *biolat = ctx;
	struct named_stack named;
	int err = stack_source_name(biolat->stack_source, (const void *)(header + 1), &named);

	if (err)
		return err;
	biolat->budget_user.nr_stacks++;
	biolat->coverage.interval[named.coverage] += header->weight;
	if (header->weight > 1)
		session_hint(biolat->session,
			     "counts by stack are estimates from a sample; --exact takes them all");
	cells[STK_FRAMES] = cell_stack(named.stack);
	return task_table_add(biolat->tracer, biolat->stacks, &header->task, NULL, cells);
}

/* The period at which stacks keep to the budget. */
static __u32 biolat_stack_period(struct biolat *biolat)
{
	double slowdown =
		budget_slowdown(stack_source_budget(biolat->stack_source), &biolat->budget_user);

	if (session_opts(biolat->session)->stacks.exact)
		return 0;
	biolat->stack_period = clamp(biolat->stack_period * slowdown, 1, MAX_PERIOD);
	return (__u32)lround(biolat->stack_period);
}

static int biolat_open(void *state, struct session *session)
{
	struct biolat *biolat = state;

	biolat->session = session;
	biolat->by = task_fields_asked(session);
	biolat->by_op = session_groups_by(session, "op");
	return tracer_get(session, &biolat->tracer) ?: biolat_rows_open(biolat) ?:
		biolat_devices_open(biolat) ?: biolat_stacks_open(biolat);
}

static bool has_target(const struct biolat *biolat)
{
	return !target_is_whole_machine(&session_opts(biolat->session)->target);
}

static struct biolat_config config_of(const struct biolat *biolat)
{
	const struct btf *btf = tracer_btf(biolat->tracer);
	bool list_slow = biolat->slower_ns != BIOLAT_LIST_NONE;

	return (struct biolat_config){
		.slower_ns = biolat->slower_ns,
		.flush_seq_flag = 1U
				  << kernel_enumerator(btf, "__RQF_FLUSH_SEQ", OLD_FLUSH_SEQ_BIT),
		.io_stat_flag = 1U << kernel_enumerator(btf, "__RQF_IO_STAT", OLD_IO_STAT_BIT),
		.by = biolat->by,
		.slot_mask = kernel_feature_allowed("request_slots") ? NR_SLOTS - 1 : 0,
		.list_slow = list_slow,
		.with_total = biolat->queued,
		.with_owners = biolat->by || list_slow || has_target(biolat),
		.with_stacks = biolat->with_stacks,
	};
}

static void configure(struct biolat *biolat)
{
	struct biolat_config config = config_of(biolat);
	__u32 requests = NR_REQUESTS + REQUESTS_PER_CPU * libbpf_num_possible_cpus();
	__u32 bios = biolat->with_bios ? requests + NR_REQUESTS : 0;
	__u32 rows = config.by ? NR_TASK_ROWS : NR_DISK_ROWS;
	struct biolat_bpf *skel = biolat->skel;

	biolat_set_patterns(biolat, &config);
	skel->rodata->settings = config;
	bpf_map__set_max_entries(skel->maps.slots, config.slot_mask + 1);
	bpf_map__set_max_entries(skel->maps.displaced, requests);
	bpf_map__set_max_entries(skel->maps.shared_rows,
				 kernel_feature_allowed("growing_rows") ? rows : 1);
	bpf_program__set_autoload(skel->progs.biolat_merge, config.with_owners);
	bpf_program__set_autoload(skel->progs.biolat_submit,
				  config.with_owners || config.with_stacks);
	bpf_program__set_autoload(skel->progs.biolat_bio_queue, biolat->with_bios);
	bpf_program__set_autoload(skel->progs.biolat_bio_complete, biolat->with_bios);
	if (biolat->with_bios) {
		bpf_map__set_max_entries(skel->maps.bios, bios);
		bpf_map__set_max_entries(skel->maps.timed_disks, NR_TIMED_DISKS);
	}
	if (config.with_owners)
		bpf_map__set_max_entries(skel->maps.owners, requests + bios);
	if (config.with_stacks) {
		skel->rodata->stack_config = stack_source_config(biolat->stack_source);
		skel->bss->stack_period = biolat_stack_period(biolat);
	}
}

static int biolat_load(void *state)
{
	struct biolat *biolat = state;
	struct tracer *tracer = biolat->tracer;
	int err;

	biolat->skel = biolat_bpf__open_opts(tracer_open_opts(tracer));
	if (!biolat->skel)
		return -errno;
	configure(biolat);
	err = tracer_add_ring(tracer, biolat->skel->maps.overflow, OVERFLOW_RING_SIZE,
			      biolat_add_overflow, biolat);
	if (!err && biolat->events)
		err = tracer_add_ring(tracer, biolat->skel->maps.events, EVENT_RING_SIZE,
				      biolat_add_event, biolat);
	if (!err && biolat->stacks)
		err = tracer_add_ring(tracer, biolat->skel->maps.stacks,
				      stack_source_ring_size(biolat->stack_source),
				      biolat_add_stack, biolat);
	return err ?: tracer_load(tracer, biolat->skel->skeleton);
}

static int biolat_start(void *state)
{
	return biolat_devices_start(state);
}

static int biolat_poll(void *state)
{
	struct biolat *biolat = state;

	if (biolat->stacks)
		biolat->skel->bss->stack_period = biolat_stack_period(biolat);
	return biolat_check_stalls(biolat);
}

static void explain_silence(struct biolat *biolat)
{
	biolat->saw_requests |= biolat->disks->nr_rows || biolat->unmeasured->nr_rows;
	if (biolat->saw_requests || !session_is_over(biolat->session))
		return;
	if (has_target(biolat))
		session_hint(biolat->session, "no request of the target completed; "
					      "kernel threads submit buffered writes, later");
	else
		session_hint(biolat->session, "no block request completed");
}

static int report_losses(struct biolat *biolat)
{
	__u64 unknown = biolat->skel->bss->unknown_submitters;
	int err = session_lost(biolat->session, "untimed", 0);

	return err ?: session_lost_so_far(biolat->session, "unknown_submitter", unknown);
}

static int drain_rows(struct biolat *biolat)
{
	const struct biolat_bpf *skel = biolat->skel;
	struct tracer *tracer = biolat->tracer;
	int err = tracer_drain(tracer, skel->maps.local_rows, biolat_add_local, biolat);

	return err ?: tracer_drain(tracer, skel->maps.shared_rows, biolat_add_shared, biolat);
}

static int biolat_read(void *state)
{
	struct biolat *biolat = state;
	int err = report_losses(biolat) ?: drain_rows(biolat) ?: biolat_devices_read(biolat);

	biolat_set_rates(biolat);
	explain_silence(biolat);
	if (!err && biolat->stacks)
		err = coverage_read(&biolat->coverage, biolat->session, "requests");
	return err;
}

static void biolat_close(void *state)
{
	struct biolat *biolat = state;

	biolat_bpf__destroy(biolat->skel);
	counts_clear(&biolat->bios_seen);
	counts_clear(&biolat->busy_disks);
}

static const struct option_def options[] = {
	{ "disk", .key = 'd', .arg = "DISK", OWN_FIELD(OPTION_TEXT, struct biolat, disk_arg),
	  .doc = "Only this disk: sda, /dev/nvme0n1, /dev/vg/data" },
	{ "queued", .key = 'Q', OWN_FIELD(OPTION_FLAG, struct biolat, queued),
	  .doc = "Include queue time in the latency, and draw it apart too" },
	{ "slower", .arg = "TIME", OWN_FIELD(OPTION_DURATION, struct biolat, slower_ns),
	  .doc = "List each request of at least this latency: 10ms, or 0 for all" },
	{ "stacks", OWN_FIELD(OPTION_FLAG, struct biolat, with_stacks),
	  .doc = "Count requests by the stack that submitted them" },
	{ OPTION_GROUP_BY('D', "disks", "disk") },
	{ OPTION_GROUP_BY('F', "flags", "op"), .alias = "flag" },
	{ "json", .key = 'j', .doc = "Same as --format json", .implies = "json",
	  SHARED_FIELD(OPTION_TEXT, output.format) },
	{ "extension", .key = 'e', .type = OPTION_IGNORED },
	{ "cgroup", .key = 'c' },
	{ OPTION_TIMESTAMP },
	{ OPTION_MILLISECONDS },
	{ OPTION_FOLDED },
	{ OPTION_USER_STACKS },
	{ OPTION_KERNEL_STACKS },
	{},
};

static const struct card cards[] = {
	{ "latency", "disks", "latency", "Disk latency", .id = "disk-latency", .order = 1 },
	{},
};

const struct collector biolat_collector = {
	.name = "biolat",
	.summary = "How long block I/O takes, per disk",
	.examples = "  asp-biolat 1 5                   every disk, each second, five times\n"
		    "  asp-biolat -d nvme0n1 -F -Q      one disk by operation, with queue time\n"
		    "  asp-biolat --by pid              by the process that submitted the I/O\n"
		    "  asp-biolat --slower 10ms         a line for each slow request\n"
		    "  asp-biolat --stacks > io.folded  the code that issues I/O\n",
	.subject = "block I/O",
	.keys = "disk,op," TASK_KEYS,
	.flags = TAKES_TARGET | TAKES_STACKS | TAKES_BTF | TAKES_INTERVAL,
	.layout = { "disks", cards },
	.options = options,
	.state_size = sizeof(struct biolat),
	.defaults = &(const struct biolat){ .slower_ns = BIOLAT_LIST_NONE, .stack_period = 1 },
	.open = biolat_open,
	.load = biolat_load,
	.start = biolat_start,
	.poll = biolat_poll,
	.read = biolat_read,
	.close = biolat_close,
};
