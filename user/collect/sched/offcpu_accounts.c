// SPDX-License-Identifier: MIT
#include "collect/sched/offcpu_accounts.h"

#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <sys/param.h>

#include "collect/sched/offcpu_groups.h"
#include "hash.h"

/* The stack of one wait. */
struct held_stack {
	__u64 wait; /* its start */
	enum wait_reason reason;
	struct task_key task;
	struct named_stack named;
	double chance; /* with which it was taken */
	__u64 file;
};

struct share_key {
	__u64 thread;
	__u64 epoch;
	struct offcpu_site site;
};

struct share {
	UT_hash_handle hh;
	struct share *next; /* of the same thread */
	struct share_key key;
	enum coverage_kind coverage;
	double exact_ns;
	double estimate_ns;
	/* Of the waits behind the estimate: their time, and the log of the chance to miss all. */
	double sampled_ns, log_miss;
};

/* The wait that a thread was in when the last epoch ended. */
struct open_wait {
	__u64 start_ns, length_ns;
	double miss; /* the chance that every pass over the sleepers so far has left it out */
};

struct account {
	UT_hash_handle hh;
	__u64 thread;
	__u32 active_epoch;
	struct share *shares;

	struct held_stack latest;    /* from the probe */
	struct held_stack edge;      /* of the last wait that ended after its epoch had */
	struct held_stack described; /* read from the process, not yet confirmed */
	struct held_stack caught;
	struct open_wait open;

	__u64 waker_wait;
	const struct stack *waker_stack;
	char waker_comm[COMM_SIZE];
};

struct offcpu_accounts {
	struct offcpu_output output;
	struct account *by_thread;
	struct share *shares;
	struct offcpu_groups groups;
	uint64_t sleeper_period_ns;
};

struct offcpu_accounts *accounts_new(const struct offcpu_output *output, __u32 by)
{
	struct offcpu_accounts *accounts = malloc(sizeof(*accounts));

	if (accounts)
		*accounts = (struct offcpu_accounts){ .output = *output, .groups.by = by };
	return accounts;
}

void accounts_free(struct offcpu_accounts *accounts)
{
	if (!accounts)
		return;
	groups_clear(&accounts->groups);
	HASH_CLEAR(hh, accounts->shares);
	hash_for_each_removed(account, accounts->by_thread) {
		for (struct share *share = account->shares, *rest; share; share = rest) {
			rest = share->next;
			free(share);
		}
		free(account);
	}
	free(accounts);
}

static struct account *account_find(const struct offcpu_accounts *accounts, __u64 thread)
{
	struct account *account;

	HASH_FIND(hh, accounts->by_thread, &thread, sizeof(thread), account);
	return account;
}

static void free_if_empty(struct offcpu_accounts *accounts, struct account *account)
{
	if (account->shares)
		return;
	HASH_DEL(accounts->by_thread, account);
	free(account);
}

static struct account *account_get(struct offcpu_accounts *accounts, __u64 thread, __u32 epoch)
{
	struct account *account = account_find(accounts, thread);

	if (!account) {
		account = calloc(1, sizeof(*account));
		if (!account)
			return NULL;
		account->thread = thread;
		HASH_ADD(hh, accounts->by_thread, thread, sizeof(thread), account);
	}
	account->active_epoch = MAX(account->active_epoch, epoch & ~WINDOW_CLOSED);
	return account;
}

static const struct held_stack *find_stack(const struct account *account, __u64 wait)
{
	const struct held_stack *held[] = { &account->caught, &account->latest, &account->edge };

	for (size_t i = 0; i < ARRAY_SIZE(held); i++) {
		if (held[i]->named.stack && held[i]->wait == wait)
			return held[i];
	}
	return NULL;
}

static struct share *share_get(struct offcpu_accounts *accounts, struct account *account,
			       __u32 epoch, const struct held_stack *held)
{
	struct share_key key = { account->thread,
				 epoch,
				 { .task = held->task,
				   .stack = held->named.stack,
				   .reason = held->reason,
				   .file = held->file } };
	struct share *share;

	if (account->waker_stack && account->waker_wait == held->wait) {
		key.site.waker_stack = account->waker_stack;
		memcpy(key.site.waker_comm, account->waker_comm, COMM_SIZE);
	}
	HASH_FIND(hh, accounts->shares, &key, sizeof(key), share);
	if (share)
		return share;
	share = malloc(sizeof(*share));
	if (!share)
		return NULL;
	*share = (struct share){ .next = account->shares,
				 .key = key,
				 .coverage = held->named.coverage };
	HASH_ADD(hh, accounts->shares, key, sizeof(key), share);
	account->shares = share;
	return share;
}

static double chance_of(uint64_t length_ns, uint64_t period_ns)
{
	return length_ns < period_ns ? (double)length_ns / (double)period_ns : 1;
}

static struct held_stack held_stack_of(const struct wait_sample *sample,
				       const struct named_stack *stack)
{
	return (struct held_stack){
		.wait = sample->wait.start_ns,
		.reason = sample->wait.reason,
		.task = sample->task,
		.named = *stack,
		.chance = chance_of(sample->weight_ns, sample->period_ns),
		.file = sample->file,
	};
}

int accounts_note_stack(struct offcpu_accounts *accounts, const struct wait_sample *sample,
			const struct named_stack *stack)
{
	struct account *account = account_get(accounts, sample->wait.thread, sample->epoch);

	if (!account)
		return -ENOMEM;
	account->latest = held_stack_of(sample, stack);
	return 0;
}

int accounts_note_sleeper(struct offcpu_accounts *accounts, const struct wait_sample *sample,
			  const struct named_stack *stack)
{
	struct account *account = account_get(accounts, sample->wait.thread, sample->epoch);

	if (!account)
		return -ENOMEM;
	account->described = held_stack_of(sample, stack);
	return 0;
}

void accounts_confirm_sleeper(struct offcpu_accounts *accounts, __u64 thread)
{
	struct account *account = account_find(accounts, thread);

	if (account)
		account->caught = account->described;
}

void accounts_set_sleeper_period(struct offcpu_accounts *accounts, uint64_t period_ns)
{
	accounts->sleeper_period_ns = period_ns;
}

int accounts_note_waker(struct offcpu_accounts *accounts, const struct wait_sample *sample,
			const struct stack *stack, const char *comm)
{
	struct account *account = account_get(accounts, sample->wait.thread, sample->epoch);

	if (!account)
		return -ENOMEM;
	account->waker_wait = sample->wait.start_ns;
	account->waker_stack = stack;
	memset(account->waker_comm, 0, COMM_SIZE);
	memcpy(account->waker_comm, comm, strnlen(comm, COMM_SIZE - 1));
	return 0;
}

int accounts_wait_ended(struct offcpu_accounts *accounts, const struct wait_sample *sample)
{
	struct account *account = account_get(accounts, sample->wait.thread, sample->epoch);
	const struct held_stack *held = account ? find_stack(account, sample->wait.start_ns) : NULL;
	struct share *share;

	if (!held)
		return account ? 0 : -ENOMEM;
	if (sample->spans_edge)
		account->edge = *held;
	if (!sample->time_ns)
		return 0;
	share = share_get(accounts, account, sample->epoch, held);
	if (!share)
		return -ENOMEM;
	/* The probe reports the end of every wait that was caught. */
	if (held->chance == 1 || held == &account->caught) {
		share->exact_ns += (double)sample->time_ns;
		return 0;
	}
	share->estimate_ns += (double)sample->time_ns / held->chance;
	share->sampled_ns += (double)sample->time_ns;
	share->log_miss += log1p(-held->chance);
	return 0;
}

/* Outputs and frees an account's shares of @epoch. Rounding the running sum keeps the total. */
static int output_shares(struct offcpu_accounts *accounts, struct account *account, __u32 epoch,
			 double exact_scale, double estimate_scale)
{
	double sum = 0, reported = 0;
	int err = 0;

	for (struct share **link = &account->shares, *share; (share = *link);) {
		if (share->key.epoch != epoch) {
			link = &share->next;
			continue;
		}
		sum += share->exact_ns * exact_scale + share->estimate_ns * estimate_scale;
		if (!err && round(sum) > reported)
			err = accounts->output.add(accounts->output.ctx, &share->key.site,
						   share->coverage,
						   (uint64_t)(round(sum) - reported));
		reported = round(sum);
		*link = share->next;
		HASH_DEL(accounts->shares, share);
		free(share);
	}
	return err;
}

static void follow_open_wait(struct open_wait *open, const struct thread_times *times,
			     uint64_t period_ns)
{
	if (open->start_ns != times->open_wait)
		*open = (struct open_wait){ .start_ns = times->open_wait, .miss = 1 };
	open->length_ns += times->open_ns;
	open->miss *= 1 - chance_of(open->length_ns, period_ns);
}

/* For each thread that a sample finds with a chance of 1 - @miss, this many go unfound. */
static double others_for_each(double miss)
{
	return miss < 1 ? miss / (1 - miss) : 0;
}

static struct share sum_of_shares(const struct account *account, __u32 epoch)
{
	struct share sum = {};

	for (const struct share *share = account->shares; share; share = share->next) {
		if (share->key.epoch != epoch)
			continue;
		sum.exact_ns += share->exact_ns;
		sum.estimate_ns += share->estimate_ns;
		sum.sampled_ns += share->sampled_ns;
		sum.log_miss += share->log_miss;
	}
	return sum;
}

static int claim_estimates(struct offcpu_accounts *accounts, const struct account *account,
			   const struct thread_summary *summary, double scale)
{
	int err = 0;

	for (const struct share *share = account->shares; share && !err; share = share->next) {
		if (share->key.epoch == summary->epoch)
			err = groups_claim(&accounts->groups, summary, &share->key.site,
					   share->coverage, share->estimate_ns * scale);
	}
	return err;
}

int accounts_output_thread(struct offcpu_accounts *accounts, const struct thread_summary *summary,
			   uint64_t period_ns)
{
	struct account *account = account_get(accounts, summary->thread, summary->epoch);
	const struct offcpu_output *output = &accounts->output;
	const struct thread_times *times = &summary->times;
	uint64_t lost_ns = MIN(times->lost_ns, times->offcpu_ns - times->open_ns), unread_ns = 0;
	double total, rest, scale = 0, others = 0;
	const struct held_stack *held;
	struct share *open = NULL, sum;
	int err = 0;

	if (!account)
		return -ENOMEM;
	follow_open_wait(&account->open, times, accounts->sleeper_period_ns);
	held = times->open_ns ? find_stack(account, times->open_wait) : NULL;
	if (held) {
		open = share_get(accounts, account, summary->epoch, held);
		if (!open)
			return -ENOMEM;
		open->exact_ns += (double)times->open_ns;
		others = others_for_each(fmin(account->open.miss, 1 - held->chance));
		err = groups_claim(&accounts->groups, summary, &open->key.site, open->coverage,
				   (double)times->open_ns * others);
	} else if (times->open_ns >= period_ns) {
		/* The samples of short waits say nothing about a long one. */
		unread_ns = times->open_ns;
	}
	sum = sum_of_shares(account, summary->epoch);
	total = (double)(times->offcpu_ns - lost_ns - unread_ns);
	rest = fmax(total - sum.exact_ns, 0);
	if (sum.estimate_ns > 0) {
		scale = rest / sum.estimate_ns;
		/* Its other waits are taken to be like those that were sampled. */
		others = others_for_each(exp(sum.log_miss * fmax(rest / sum.sampled_ns, 1)));
	} else if (open && times->open_ns < period_ns) {
		/* The longer a wait, the likelier an epoch ends in it: a fair sample too. */
		open->estimate_ns = 1;
		scale = rest;
	} else {
		err = err ?: groups_add_unsampled(&accounts->groups, summary, (uint64_t)rest);
	}
	return err ?: claim_estimates(accounts, account, summary, scale * others) ?:
	       output_shares(accounts, account, summary->epoch, sum.exact_ns > total ? total / sum.exact_ns : 1, scale) ?:
	       offcpu_output_stackless(output, &summary->task, output->unsampled, unread_ns) ?:
	       offcpu_output_stackless(output, &summary->task, output->lost, lost_ns);
}

void accounts_forget(struct offcpu_accounts *accounts, __u64 thread)
{
	struct account *account = account_find(accounts, thread);

	if (account)
		free_if_empty(accounts, account);
}

/* A wait can last for any number of epochs. */
static void keep_stacks(const struct account *account)
{
	stack_keep(account->latest.named.stack);
	stack_keep(account->edge.named.stack);
	stack_keep(account->described.named.stack);
	stack_keep(account->caught.named.stack);
	stack_keep(account->waker_stack);
	for (const struct share *share = account->shares; share; share = share->next)
		offcpu_site_keep(&share->key.site);
}

int accounts_close_epoch(struct offcpu_accounts *accounts, __u32 epoch, uint64_t *estimated_ns)
{
	struct account *account, *next;
	int err = 0;

	HASH_ITER(hh, accounts->by_thread, account, next) {
		/* Shares are left only if the thread's summary was lost, which has been counted. */
		err = err ?: output_shares(accounts, account, epoch, 1, 1);
		keep_stacks(account);
		if (account->active_epoch < epoch)
			free_if_empty(accounts, account);
	}
	return err ?: groups_close_epoch(&accounts->groups, epoch, &accounts->output, estimated_ns);
}
