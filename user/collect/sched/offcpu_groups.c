// SPDX-License-Identifier: MIT
#include "collect/sched/offcpu_groups.h"

#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <sys/param.h>

#include "hash.h"

/* Time this far beyond what the samples lead one to expect is not like theirs. */
#define MAX_SCALE 10

struct group_key {
	__u64 epoch;
	struct task_key task;
};

struct group {
	UT_hash_handle hh;
	struct group_key key;
	uint64_t unsampled_ns;
	double claimed_ns;
	/* While it is output: the claims so far, and what they were given. */
	double settled_ns;
	uint64_t given_ns;
};

struct claim_key {
	struct group *group;
	struct offcpu_site site;
};

struct claim {
	UT_hash_handle hh;
	struct claim_key key;
	enum coverage_kind coverage;
	double time_ns;
};

static struct group *group_get(struct offcpu_groups *groups, const struct thread_summary *summary)
{
	struct group_key key = { summary->epoch, summary->task };
	struct group *group;

	if (key.task.short_lived || !(groups->by & BY_TID))
		key.task.tid = 0;
	if (key.task.short_lived || !(groups->by & (BY_PID | BY_TID)))
		key.task.pid = 0;
	HASH_FIND(hh, groups->groups, &key, sizeof(key), group);
	if (group)
		return group;
	group = malloc(sizeof(*group));
	if (!group)
		return NULL;
	*group = (struct group){ .key = key };
	HASH_ADD(hh, groups->groups, key, sizeof(key), group);
	return group;
}

int groups_claim(struct offcpu_groups *groups, const struct thread_summary *summary,
		 const struct offcpu_site *site, enum coverage_kind coverage, double time_ns)
{
	struct claim_key key = { .site = *site };
	struct claim *claim;

	if (time_ns < 1)
		return 0;
	key.group = group_get(groups, summary);
	if (!key.group)
		return -ENOMEM;
	key.site.task = key.group->key.task;
	HASH_FIND(hh, groups->claims, &key, sizeof(key), claim);
	if (!claim) {
		claim = malloc(sizeof(*claim));
		if (!claim)
			return -ENOMEM;
		*claim = (struct claim){ .key = key, .coverage = coverage };
		HASH_ADD(hh, groups->claims, key, sizeof(key), claim);
	}
	claim->time_ns += time_ns;
	key.group->claimed_ns += time_ns;
	return 0;
}

int groups_add_unsampled(struct offcpu_groups *groups, const struct thread_summary *summary,
			 uint64_t time_ns)
{
	struct group *group = time_ns ? group_get(groups, summary) : NULL;

	if (group)
		group->unsampled_ns += time_ns;
	return group || !time_ns ? 0 : -ENOMEM;
}

/* Rounding the running sum keeps the total. */
static int output_claim(const struct claim *claim, const struct offcpu_output *output)
{
	struct group *group = claim->key.group;
	double scale = fmin((double)group->unsampled_ns / group->claimed_ns, MAX_SCALE);
	uint64_t before_ns = group->given_ns;

	group->settled_ns += claim->time_ns;
	group->given_ns = MIN((uint64_t)round(group->settled_ns * scale), group->unsampled_ns);
	if (group->given_ns == before_ns)
		return 0;
	return output->add(output->ctx, &claim->key.site, claim->coverage,
			   group->given_ns - before_ns);
}

int groups_close_epoch(struct offcpu_groups *groups, __u32 epoch,
		       const struct offcpu_output *output, uint64_t *estimated_ns)
{
	struct claim *claim, *next_claim;
	struct group *group, *next_group;
	int err = 0;

	HASH_ITER(hh, groups->claims, claim, next_claim) {
		if (claim->key.group->key.epoch > epoch) {
			offcpu_site_keep(&claim->key.site);
			continue;
		}
		err = err ?: output_claim(claim, output);
		HASH_DEL(groups->claims, claim);
		free(claim);
	}
	HASH_ITER(hh, groups->groups, group, next_group) {
		if (group->key.epoch > epoch)
			continue;
		*estimated_ns += group->given_ns;
		err = err
			      ?: offcpu_output_stackless(output, &group->key.task,
							 output->unsampled,
							 group->unsampled_ns - group->given_ns);
		HASH_DEL(groups->groups, group);
		free(group);
	}
	return err;
}

void groups_clear(struct offcpu_groups *groups)
{
	hash_free_all(groups->claims);
	hash_free_all(groups->groups);
}
