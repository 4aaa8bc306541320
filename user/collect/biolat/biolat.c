// SPDX-License-Identifier: MIT
/* asp-biolat: its options, and which hooks they call for. */
#include <errno.h>

#include "collect/biolat/private.h"
#include "sys/kernel.h"

#include "biolat.skel.h"

#define NR_SLOTS 65536
#define NR_REQUESTS 16384
/* An LRU map sets entries aside for each CPU, and a disk has a queue for each. */
#define REQUESTS_PER_CPU 256
#define NR_DISK_ROWS 2048
#define NR_TASK_ROWS 8192
#define ROWS_PER_RESERVE 16
#define EVENT_RING_SIZE (4 << 20)
/* Where these flags were while they were macros, which BTF does not record. */
#define OLD_FLUSH_SEQ_BIT 4
#define OLD_IO_STAT_BIT 13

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
	const struct btf_index *btf = tracer_btf(biolat->tracer);
	bool list_slow = biolat->slower_ns != BIOLAT_LIST_NONE;

	return (struct biolat_config){
		.disk = biolat->disk,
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
	__u32 rows = config.by ? NR_TASK_ROWS : NR_DISK_ROWS;
	struct biolat_bpf *skel = biolat->skel;

	if (biolat->disk_arg)
		memset(config.disk_mask.text, 0xff, strlen(config.disk.text) + 1);
	skel->rodata->settings = config;
	bpf_map__set_max_entries(skel->maps.slots, config.slot_mask + 1);
	bpf_map__set_max_entries(skel->maps.displaced, requests);
	bpf_map__set_max_entries(skel->maps.shared_rows,
				 kernel_feature_allowed("growing_rows") ? rows : 1);
	bpf_map__set_max_entries(skel->maps.reserve_rows, rows / ROWS_PER_RESERVE);
	bpf_program__set_autoload(skel->progs.biolat_merge, config.with_owners);
	bpf_program__set_autoload(skel->progs.biolat_submit,
				  config.with_owners || config.with_stacks);
	if (config.with_owners)
		bpf_map__set_max_entries(skel->maps.owners, requests);
	if (config.list_slow)
		bpf_map__set_max_entries(skel->maps.events, EVENT_RING_SIZE);
	if (config.with_stacks) {
		skel->rodata->stack_config = stacker_config(biolat->stacker);
		skel->bss->stack_period = biolat_stack_period(biolat);
		bpf_map__set_max_entries(skel->maps.stacks, stacker_ring_size(biolat->stacker));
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
	err = tracer_load(tracer, biolat->skel->skeleton);
	if (!err && biolat->events)
		err = tracer_watch_ring(tracer, biolat->skel->maps.events, biolat_add_event,
					biolat);
	if (!err && biolat->stacks)
		err = tracer_watch_ring(tracer, biolat->skel->maps.stacks, biolat_add_stack,
					biolat);
	return err;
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
	biolat->saw_requests |= biolat->disks->nr_rows > 0;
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

	err = err ?: tracer_drain(tracer, skel->maps.shared_rows, biolat_add_shared, biolat);
	return err ?: tracer_drain(tracer, skel->maps.reserve_rows, biolat_add_shared, biolat);
}

static int biolat_read(void *state)
{
	struct biolat *biolat = state;
	int err = report_losses(biolat) ?: drain_rows(biolat);

	biolat_set_rates(biolat);
	explain_silence(biolat);
	if (!err && biolat->stacks)
		err = coverage_read(&biolat->coverage, biolat->session, "requests");
	return err ?: biolat_devices_read(biolat);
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
	  .doc = "Only this disk: sda, /dev/nvme0n1" },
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
