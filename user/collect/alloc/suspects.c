// SPDX-License-Identifier: MIT
#include "collect/alloc/suspects.h"

#include <errno.h>

/* With fewer frees seen, what a site holds is known only if it is found to leak. */
#define MIN_FREES_SEEN 0.5
/* Of the process's growth, for leaks to leave unexplained; and of its page faults, for a caller. */
#define MIN_UNEXPLAINED 0.5
#define MIN_FAULT_SHARE 0.2

/*
 * The sites of one caller that are of one sort. A leak may be spread too thinly over many stacks to
 * show in any, so those that do not grow by themselves are tried together.
 */
struct group {
	UT_hash_handle hh;
	struct group_key {
		const struct frame *caller;
		uint64_t sort;
	} key;
	struct holding holding;
	double bytes, largest_bytes;
	struct leak leak; /* with no verdict, if it is none */
};

enum {
	GROWING,
	OTHER,
	FAULTING,
};

struct trial {
	const struct target *target;
	__u32 epoch;
	struct group *groups;
};

static struct group_key key_of(const struct trial *trial, const struct site *site)
{
	bool grows = holding_grows(&site->holding, &trial->target->growth);

	return (struct group_key){ site_caller(site), site->is_of_faults ? FAULTING
						      : grows            ? GROWING
									 : OTHER };
}

static double bytes_of(const struct trial *trial, const struct site *site)
{
	return site->is_of_faults ? site->flows[trial->epoch % 2].bytes : site->holding.live_bytes;
}

static int join_group(struct trial *trial, const struct site *site)
{
	const struct group_key key = key_of(trial, site);
	double bytes = bytes_of(trial, site);
	struct group *group;

	HASH_FIND(hh, trial->groups, &key, sizeof(key), group);
	if (!group) {
		group = calloc(1, sizeof(*group));
		if (!group)
			return -ENOMEM;
		group->key = key;
		HASH_ADD(hh, trial->groups, key, sizeof(key), group);
	}
	holding_merge(&group->holding, &site->holding);
	group->bytes += bytes;
	if (bytes >= group->largest_bytes) {
		group->leak.site = site;
		group->largest_bytes = bytes;
	}
	return 0;
}

static void convict(struct group *group, const char *verdict, double bytes_per_second, double bytes)
{
	group->leak.verdict = verdict;
	group->leak.bytes_per_second += bytes_per_second;
	group->leak.bytes += bytes;
}

/* The function's own blocks, if they too say that it leaks. Its lines may differ. */
static struct group *find_keeper(const struct trial *trial, const struct frame *function)
{
	struct group *keeper = NULL;

	for (struct group *group = trial->groups; group; group = group->hh.next) {
		if (!strcmp(group->key.caller->name, function->name) &&
		    (!keeper || group->bytes > keeper->bytes) &&
		    holding_is_kept(&group->holding, &trial->target->growth))
			keeper = group;
	}
	return keeper;
}

/* A garbage-collected heap, or blocks that the windows have caught too few of. */
static void blame_faults(struct trial *trial, double explained)
{
	const struct process_growth *growth = &trial->target->growth;
	double rate = process_bytes_per_second(growth), total = 0, most = 0;
	bool is_steady = rate > 0;

	/* A collector takes memory in steps, and gives some back. */
	if (!is_steady && trial->target->runtime)
		rate = process_uneven_bytes_per_second(growth);
	if (rate - explained <= MIN_UNEXPLAINED * rate)
		return;
	for (const struct group *group = trial->groups; group; group = group->hh.next) {
		total += group->key.sort == FAULTING ? group->bytes : 0;
		most = fmax(most, group->key.sort == FAULTING ? group->bytes : 0);
	}
	for (struct group *group = trial->groups; total > 0 && group; group = group->hh.next) {
		double own = (rate - explained) * group->bytes / total;
		double bytes = own * (double)growth->end_ns / NSEC_PER_SEC;
		struct group *keeper;

		if (group->key.sort != FAULTING ||
		    group->bytes < fmin(MIN_FAULT_SHARE * total, most))
			continue;
		keeper = is_steady ? find_keeper(trial, group->key.caller) : NULL;
		if (keeper)
			convict(keeper, "leak", own, bytes);
		else
			convict(group, is_steady ? "growth" : "uneven growth", own, bytes);
	}
}

static int judge_groups(struct trial *trial)
{
	struct suspect *suspects = calloc(HASH_COUNT(trial->groups) + 1, sizeof(*suspects));
	struct suspect *suspect = suspects;
	double explained = 0;
	struct group *group;
	size_t nr = 0;

	if (!suspects)
		return -ENOMEM;
	for (group = trial->groups; group; group = group->hh.next) {
		if (group->bytes > 0 && holding_grows(&group->holding, &trial->target->growth))
			suspects[nr++].holding = &group->holding;
	}
	leaks_judge(suspects, nr, &trial->target->growth);
	for (group = trial->groups; group; group = group->hh.next) {
		if (suspect->holding != &group->holding)
			continue;
		if (suspect->verdict) {
			explained += suspect->bytes_per_second;
			convict(group, suspect->verdict == VERDICT_LEAK ? "leak" : "possible leak",
				suspect->bytes_per_second, suspect->bytes);
		}
		suspect++;
	}
	free(suspects);
	blame_faults(trial, explained);
	return 0;
}

/* A runtime maps its heap in steps, for whoever finds it full. Page faults say more. */
static bool is_on_trial(const struct target *target, const struct site *site)
{
	return site->key.task.pid == (__u32)target->pid &&
	       !(target->runtime && site->is_of_mappings);
}

static void set_held(const struct trial *trial, struct site *site)
{
	const struct process_growth *growth = &trial->target->growth;
	const struct group_key key = key_of(trial, site);
	const struct group *group;

	HASH_FIND(hh, trial->groups, &key, sizeof(key), group);
	if (growth->frees_seen >= 1 && !site->is_of_faults)
		site->held_bytes = site->holding.live_bytes;
	else if (group && group->leak.verdict)
		site->held_bytes = group->leak.bytes * bytes_of(trial, site) / group->bytes;
	else if (growth->frees_seen >= MIN_FREES_SEEN && !site->is_of_faults)
		site->held_bytes = clamp(trend_shape(&site->holding.bytes, growth->end_ns).total, 0,
					 site->holding.live_bytes);
}

int suspects_judge(struct heap *heap, const struct target *target, __u32 epoch, leak_fn fn,
		   void *ctx)
{
	struct trial trial = { .target = target, .epoch = epoch };
	struct site *site;
	int err = 0;

	for (site = heap->sites; !err && site; site = site->hh.next) {
		if (is_on_trial(target, site))
			err = join_group(&trial, site);
	}
	err = err ?: judge_groups(&trial);
	for (site = heap->sites; !err && site; site = site->hh.next) {
		if (is_on_trial(target, site))
			set_held(&trial, site);
	}
	for (const struct group *group = trial.groups; !err && group; group = group->hh.next) {
		if (group->leak.verdict)
			err = fn(ctx, target, &group->leak);
	}
	hash_free_all(trial.groups);
	return err;
}
