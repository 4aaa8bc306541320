// SPDX-License-Identifier: MIT
#include "analyze/triage/rules.h"

#define PAGING_FRAMES "swap_page,filemap_fault"

struct shortage {
	double stalled; /* the share of time in which some task waited for memory */
	double kills;
	bool at_limit; /* the target's cgroup */
};

static struct shortage find_shortage(const struct triage *triage)
{
	const struct table *pressure = triage_table(triage, "use", "pressure");
	const struct table *cgroup = triage_table(triage, "use", "cgroup_memory");
	const struct table *memory = triage_table(triage, "use", "memory");

	return (struct shortage){
		number_at(pressure, row_with_text(pressure, "resource", "memory"), "some"),
		fmax(amount_at(memory, 0, "oom_kills"), amount_at(cgroup, 0, "oom_kills")),
		number_at(cgroup, 0, "limit_hits") > 0 &&
			number_at(cgroup, 0, "working_set_bytes") >=
				CGROUP_MEMORY_SHARE * number_at(cgroup, 0, "limit_bytes"),
	};
}

static void say_shortage(const struct triage *triage, struct finding *finding,
			 const struct shortage *shortage)
{
	const struct table *cgroup = triage_table(triage, "use", "cgroup_memory");
	const struct table *memory = triage_table(triage, "use", "memory");

	if (memory->nr_rows)
		finding_say(finding, "%sThe machine has %s of %s available.",
			    *finding->evidence ? " " : "",
			    BYTES(amount_at(memory, 0, "available_bytes")),
			    BYTES(amount_at(memory, 0, "total_bytes")));
	if (shortage->stalled > 0)
		finding_say(finding, " Tasks stalled on memory %s of the time.",
			    PERCENT(shortage->stalled));
	if (number_at(cgroup, 0, "limit_hits") > 0)
		finding_say(finding, " The cgroup hit its limit of %s %s.",
			    BYTES(amount_at(cgroup, 0, "limit_bytes")),
			    COUNTED(number_at(cgroup, 0, "limit_hits"), "time"));
	if (shortage->kills > 0)
		finding_say(finding, " OOM kills: %.0f.", shortage->kills);
}

bool find_memory_pressure(struct triage *triage)
{
	const struct table *cgroup = triage_table(triage, "use", "cgroup_memory");
	struct shortage shortage = find_shortage(triage);
	bool is_short = shortage.stalled >= MEMORY_STALL_SHARE || shortage.at_limit;
	bool reclaims = is_short || number_at(cgroup, 0, "limit_hits") > 0;
	struct finding model = { MEMORY_PRESSURE, shortage.kills > 0 ? FAILING : WAITING,
				 shortage.stalled, .path = { "offcpu", .frames = PAGING_FRAMES },
				 .tool = "asp-offcpu --state io" };
	struct finding *finding;

	/* Without a shortage, paging in a mapped file is just a way to read it. */
	for_each_row(row, triage->processes) {
		double paging = process_time(triage, row, "paging_ns");

		if (!((reclaims ? paging : process_time(triage, row, "swapping_ns")) >=
		      PAGING_TIME))
			continue;
		finding = wait_add(triage, row, model, paging, "waiting for pages");
		say_shortage(triage, finding, &shortage);
	}
	if (!triage->nr_found[MEMORY_PRESSURE] && (is_short || shortage.kills > 0)) {
		model.collector = "use";
		model.table = shortage.at_limit ? "cgroup_memory" : "memory";
		model.tool = "asp-use --detail";
		if (shortage.at_limit) {
			model.tool = "asp-use --detail --duration 10 --cgroup";
			model.operand = text_at(cgroup, 0, "cgroup");
		}
		finding = finding_add(triage, &model);
		finding_name(finding, "%s",
			     shortage.at_limit ? text_at(cgroup, 0, "cgroup") : "the machine");
		say_shortage(triage, finding, &shortage);
	}
	return triage_has_table(triage, "use", "memory");
}

bool find_memory_growth(struct triage *triage)
{
	const struct table *processes = triage_table(triage, "use", "processes");
	double available = number_at(triage_table(triage, "use", "memory"), 0, "available_bytes");
	size_t intervals = 0;

	for_each_row(row, processes) {
		double growth = amount_at(processes, row, "rss_growth_bytes");
		double rate = growth / triage->seconds;
		struct finding *finding;

		if (growth < GROWTH_BYTES || rate < GROWTH_BYTES_PER_SECOND ||
		    is_asp(triage, id_at(processes, row, "pid"), text_at(processes, row, "comm")) ||
		    !is_steady(triage, processes, row, "rss_growth_bytes"))
			continue;
		/* It is as bad as can be if an hour of it would take all that is left. */
		finding = finding_add(
			triage, &(struct finding){ MEMORY_GROWTH,
						   NOTABLE,
						   rate * 3600 / available,
						   id_at(processes, row, "pid"),
						   "use",
						   "processes",
						   { "profile", .frames = "page_fault,mm_fault" },
						   .tool = "asp-profile -e page-faults" });
		finding_name_process(finding, text_at(processes, row, "comm"));
		finding_say(finding, "Its resident memory grew steadily, by %s in %s, to %s.",
			    BYTES(growth), DURATION(triage->window_ns),
			    BYTES(amount_at(processes, row, "rss_bytes")));
		if (available >= 0)
			finding_say(finding, " The machine has %s available.", BYTES(available));
	}
	run_for_each(report, triage->intervals, "use")
		intervals++;
	return intervals >= STEADY_INTERVALS;
}

bool find_numa_remote(struct triage *triage)
{
	const struct table *nodes = triage_table(triage, "use", "nodes");
	double remote = column_total(nodes, "remote_pages");
	double share = remote / (remote + column_total(nodes, "local_pages"));
	struct finding *finding;

	if (!(share >= REMOTE_SHARE && remote / triage->seconds >= REMOTE_PAGES_PER_SECOND))
		return triage_has_table(triage, "use", "memory");
	finding = finding_add(triage, &(struct finding){ NUMA_REMOTE, NOTABLE, share, 0, "use",
							 "nodes", .tool = "asp-use --detail" });
	finding_name(finding, "node %d",
		     id_at(nodes, row_with_most(nodes, "remote_pages"), "node"));
	finding_say(
		finding,
		"%s of new pages, %.0f a second, came from a node other than the CPU's own; this node gave the most.",
		PERCENT(share), remote / triage->seconds);
	return true;
}
