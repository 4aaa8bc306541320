// SPDX-License-Identifier: MIT
#include "collect/sched/ledger.h"

#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <sys/param.h>

#include "hash.h"

/* The stack of one wait. */
struct held_stack {
	__u64 wait;
	struct task_key task;
	struct named_stack named;
	bool certain; /* it was not taken by chance */
};

struct share_key {
	__u64 thread;
	__u64 epoch;
	struct ledger_site site;
};

struct share {
	UT_hash_handle hh;
	struct share *next; /* of the same thread */
	struct share_key key;
	enum coverage_kind coverage;
	double exact_ns;
	double estimate_ns;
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

	__u64 waker_wait;
	const struct stack *waker_stack;
	char waker_comm[COMM_SIZE];
};

struct ledger {
	struct ledger_output output;
	struct account *accounts;
	struct share *shares;
};

struct ledger *ledger_new(const struct ledger_output *output)
{
	struct ledger *ledger = calloc(1, sizeof(*ledger));

	if (ledger)
		ledger->output = *output;
	return ledger;
}

void ledger_free(struct ledger *ledger)
{
	if (!ledger)
		return;
	HASH_CLEAR(hh, ledger->shares);
	hash_for_each_removed(account, ledger->accounts) {
		for (struct share *share = account->shares, *rest; share; share = rest) {
			rest = share->next;
			free(share);
		}
		free(account);
	}
	free(ledger);
}

static struct account *account_find(const struct ledger *ledger, __u64 thread)
{
	struct account *account;

	HASH_FIND(hh, ledger->accounts, &thread, sizeof(thread), account);
	return account;
}

static void close_if_paid(struct ledger *ledger, struct account *account)
{
	if (account->shares)
		return;
	HASH_DEL(ledger->accounts, account);
	free(account);
}

static struct account *account_get(struct ledger *ledger, __u64 thread, __u32 epoch)
{
	struct account *account = account_find(ledger, thread);

	if (!account) {
		account = calloc(1, sizeof(*account));
		if (!account)
			return NULL;
		account->thread = thread;
		HASH_ADD(hh, ledger->accounts, thread, sizeof(thread), account);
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

static struct share *share_get(struct ledger *ledger, struct account *account, __u32 epoch,
			       const struct held_stack *held)
{
	struct share_key key = { account->thread,
				 epoch,
				 { .task = held->task, .stack = held->named.stack } };
	struct share *share;

	if (account->waker_stack && account->waker_wait == held->wait) {
		key.site.waker_stack = account->waker_stack;
		memcpy(key.site.waker_comm, account->waker_comm, COMM_SIZE);
	}
	HASH_FIND(hh, ledger->shares, &key, sizeof(key), share);
	if (share)
		return share;
	share = malloc(sizeof(*share));
	if (!share)
		return NULL;
	*share = (struct share){ .next = account->shares,
				 .key = key,
				 .coverage = held->named.coverage };
	HASH_ADD(hh, ledger->shares, key, sizeof(key), share);
	account->shares = share;
	return share;
}

int ledger_note_stack(struct ledger *ledger, const struct wait_sample *wait,
		      const struct named_stack *stack)
{
	struct account *account = account_get(ledger, wait->thread, wait->epoch);

	if (!account)
		return -ENOMEM;
	account->latest = (struct held_stack){ wait->wait, wait->task, *stack,
					       wait->odds_ns >= wait->quantum_ns };
	return 0;
}

int ledger_note_sleeper(struct ledger *ledger, const struct wait_sample *wait,
			const struct named_stack *stack)
{
	struct account *account = account_get(ledger, wait->thread, wait->epoch);

	if (!account)
		return -ENOMEM;
	account->described = (struct held_stack){ wait->wait, wait->task, *stack, true };
	return 0;
}

void ledger_confirm_sleeper(struct ledger *ledger, __u64 thread)
{
	struct account *account = account_find(ledger, thread);

	if (account)
		account->caught = account->described;
}

int ledger_note_waker(struct ledger *ledger, const struct wait_sample *wait,
		      const struct stack *stack, const char *comm)
{
	struct account *account = account_get(ledger, wait->thread, wait->epoch);

	if (!account)
		return -ENOMEM;
	account->waker_wait = wait->wait;
	account->waker_stack = stack;
	memset(account->waker_comm, 0, COMM_SIZE);
	memcpy(account->waker_comm, comm, strnlen(comm, COMM_SIZE - 1));
	return 0;
}

int ledger_wait_ended(struct ledger *ledger, const struct wait_sample *wait)
{
	struct account *account = account_get(ledger, wait->thread, wait->epoch);
	const struct held_stack *held = account ? find_stack(account, wait->wait) : NULL;
	struct share *share;

	if (!held)
		return account ? 0 : -ENOMEM;
	if (wait->spans_edge)
		account->edge = *held;
	if (!wait->time_ns)
		return 0;
	share = share_get(ledger, account, wait->epoch, held);
	if (!share)
		return -ENOMEM;
	if (held->certain)
		share->exact_ns += (double)wait->time_ns;
	else
		share->estimate_ns +=
			(double)wait->time_ns * (double)wait->quantum_ns / (double)wait->odds_ns;
	return 0;
}

/* Outputs and frees an account's shares of @epoch. Rounding the running sum keeps the total. */
static int pay_out(struct ledger *ledger, struct account *account, __u32 epoch, double exact_scale,
		   double estimate_scale)
{
	double sum = 0, paid = 0;
	int err = 0;

	for (struct share **link = &account->shares, *share; (share = *link);) {
		if (share->key.epoch != epoch) {
			link = &share->next;
			continue;
		}
		sum += share->exact_ns * exact_scale + share->estimate_ns * estimate_scale;
		if (!err && round(sum) > paid)
			err = ledger->output.add(ledger->output.ctx, &share->key.site,
						 share->coverage, (uint64_t)(round(sum) - paid));
		paid = round(sum);
		*link = share->next;
		HASH_DEL(ledger->shares, share);
		free(share);
	}
	return err;
}

static int pay_stackless(struct ledger *ledger, const struct thread_summary *summary,
			 const struct stack *stand_in, uint64_t time_ns)
{
	struct ledger_site site = { .task = summary->task, .stack = stand_in };

	return time_ns ? ledger->output.add(ledger->output.ctx, &site, COVERAGE_UNSAMPLED, time_ns)
		       : 0;
}

int ledger_settle(struct ledger *ledger, const struct thread_summary *summary, uint64_t quantum_ns)
{
	struct account *account = account_get(ledger, summary->thread, summary->epoch);
	const struct thread_times *times = &summary->times;
	uint64_t lost_ns = MIN(times->lost_ns, times->offcpu_ns - times->open_ns), unsampled_ns = 0;
	double exact = 0, estimate = 0, total, rest;
	const struct held_stack *held;
	struct share *open = NULL;

	if (!account)
		return -ENOMEM;
	held = times->open_ns ? find_stack(account, times->open_wait) : NULL;
	if (held) {
		open = share_get(ledger, account, summary->epoch, held);
		if (!open)
			return -ENOMEM;
		open->exact_ns += (double)times->open_ns;
	} else if (times->open_ns >= quantum_ns) {
		/* The samples of short waits say nothing about a long one. */
		unsampled_ns = times->open_ns;
	}
	for (const struct share *share = account->shares; share; share = share->next) {
		if (share->key.epoch == summary->epoch) {
			exact += share->exact_ns;
			estimate += share->estimate_ns;
		}
	}
	total = (double)(times->offcpu_ns - lost_ns - unsampled_ns);
	rest = fmax(total - exact, 0);
	/* An epoch ends in a wait with odds as its length: that too is a fair sample. */
	if (estimate == 0 && open && times->open_ns < quantum_ns)
		estimate = open->estimate_ns = 1;
	if (estimate == 0)
		unsampled_ns += (uint64_t)rest;
	return pay_out(ledger, account, summary->epoch, exact > total ? total / exact : 1,
		       estimate > 0 ? rest / estimate : 0) ?:
	       pay_stackless(ledger, summary, ledger->output.unsampled, unsampled_ns) ?:
	       pay_stackless(ledger, summary, ledger->output.lost, lost_ns);
}

void ledger_forget(struct ledger *ledger, __u64 thread)
{
	struct account *account = account_find(ledger, thread);

	if (account)
		close_if_paid(ledger, account);
}

/* A wait can last for any number of epochs. */
static void keep_stacks(const struct account *account)
{
	stack_keep(account->latest.named.stack);
	stack_keep(account->edge.named.stack);
	stack_keep(account->described.named.stack);
	stack_keep(account->caught.named.stack);
	stack_keep(account->waker_stack);
	for (const struct share *share = account->shares; share; share = share->next) {
		stack_keep(share->key.site.stack);
		stack_keep(share->key.site.waker_stack);
	}
}

int ledger_close_epoch(struct ledger *ledger, __u32 epoch)
{
	struct account *account, *next;
	int err = 0;

	HASH_ITER(hh, ledger->accounts, account, next) {
		/* Shares are left only if the thread's summary was lost, which has been counted. */
		err = err ?: pay_out(ledger, account, epoch, 1, 1);
		keep_stacks(account);
		if (account->active_epoch < epoch)
			close_if_paid(ledger, account);
	}
	return err;
}
