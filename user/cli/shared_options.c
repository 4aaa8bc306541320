// SPDX-License-Identifier: MIT
#include "cli/shared_options.h"

#include "util.h"

#define DURATION_FIELD SHARED_FIELD(OPTION_DURATION, duration_ns), .min = NSEC_PER_MSEC

const struct run_opts default_run_opts = {
	.stacks = { .bytes = 64 << 10, .max_depth = 1024, .budget_percent = 5 },
};

static const struct option_def target_options[] = {
	{ "pid", .key = 'p', .arg = "LIST", SHARED_FIELD(OPTION_IDS, target.pids),
	  .doc = "These processes; stop when all have exited" },
	{ "tid", .arg = "LIST", SHARED_FIELD(OPTION_IDS, target.tids), .doc = "These threads" },
	{ "comm", .arg = "NAME", SHARED_FIELD(OPTION_TEXT, target.comm),
	  .doc = "Processes or threads of this name" },
	{ "cgroup", .arg = "PATH", SHARED_FIELD(OPTION_TEXT, target.cgroup),
	  .doc = "This cgroup (v1 or v2) and those below it" },
	{},
};

static const struct option_def time_options[] = {
	{ "duration", .arg = "TIME", DURATION_FIELD,
	  .doc = "Stop after TIME: 10, 1.5s, 200ms, 2m" },
	{ "interval", .arg = "TIME", INTERVAL_FIELD,
	  .doc = "Report every TIME, not just at the end" },
	{},
};

static const struct option_def stack_options[] = {
	{ "stack-bytes", .arg = "N", SHARED_FIELD(OPTION_BYTES, stacks.bytes), .min = 1 << 10,
	  .max = 1 << 20, .doc = "Copy at most N bytes of a user stack (64K)" },
	{ "max-depth", "perf-max-stack-depth", .arg = "N",
	  SHARED_FIELD(OPTION_NUMBER, stacks.max_depth), .min = 1, .max = 1 << 16,
	  .doc = "Unwind at most N user frames (1024)" },
	{ "budget", .arg = "PERCENT", SHARED_FIELD(OPTION_PERCENT, stacks.budget_percent),
	  .doc = "Take fewer stacks to keep asp within this share of one CPU (5)" },
	{ "exact", SHARED_FIELD(OPTION_FLAG, stacks.exact),
	  .doc = "Take every stack, whatever it costs" },
	{ "interpreter-frames", SHARED_FIELD(OPTION_FLAG, stacks.interpreter_frames),
	  .doc = "Show runtimes' own functions too" },
	{ "lines", SHARED_FIELD(OPTION_FLAG, stacks.lines),
	  .doc = "Add source lines and inlined calls, from DWARF" },
	{ "debuginfod", SHARED_FIELD(OPTION_FLAG, stacks.debuginfod),
	  .doc = "Download missing debug files" },
	{ "stack-storage-size", "hash-storage-size", .arg = "N", .type = OPTION_IGNORED },
	{},
};

static const struct option_def output_options[] = {
	{ "by", .arg = "KEYS", SHARED_FIELD(OPTION_WORDS, by), .doc = "Group rows by any of" },
	{ "format", .arg = "FORMAT", SHARED_FIELD(OPTION_TEXT, output.format), .doc = "One of" },
	{ "output", .key = 'o', .arg = "FILE", SHARED_FIELD(OPTION_TEXT, output.path),
	  .doc = "Write to FILE, whose ending picks the format" },
	{ "force", SHARED_FIELD(OPTION_FLAG, output.force),
	  .doc = "Overwrite FILE even if it is a recording or a page" },
	{ "verbose", .key = 'v', SHARED_FIELD(OPTION_FLAG, verbose),
	  .doc = "Show the hooks chosen, and libbpf's log" },
	{},
};

static const struct option_def kernel_options[] = {
	{ "pmu", SHARED_FIELD(OPTION_FLAG, pmu),
	  .doc = "Add IPC and other counters for the same target" },
	{ "btf", .arg = "FILE", SHARED_FIELD(OPTION_TEXT, btf_path),
	  .doc = "Take the layout of kernel types from FILE" },
	{},
};

const struct option_group shared_option_groups[] = {
	{ "Target (everything, if none is given):", TAKES_TARGET, target_options },
	{ "Time:", 0, time_options },
	{ "Stacks:", TAKES_STACKS, stack_options },
	{ "Output:", 0, output_options },
	{ "Kernel:", TAKES_BTF, kernel_options },
	{},
};

const struct option_def *positional_options(unsigned int flags)
{
	static const struct option_def duration[] = { { "DURATION", DURATION_FIELD }, {} };
	static const struct option_def interval[] = {
		{ "INTERVAL", INTERVAL_FIELD },
		{ "COUNT", SHARED_FIELD(OPTION_NUMBER, count), .min = 1 },
		{},
	};
	static const struct option_def none[] = { {} };

	if (flags & TAKES_INTERVAL)
		return interval;
	return flags & TAKES_DURATION ? duration : none;
}
