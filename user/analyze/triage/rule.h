/* SPDX-License-Identifier: MIT */
/*
 * How to write a rule: define a struct rule, and name it in rules.def. Its function puts questions
 * about the window to detects(), and adds a finding for each yes. The check is healthy only if it
 * asked, and every answer was no; one unknown answer makes it "not measured".
 */
#pragma once

#include "analyze/triage/kinds.h"
#include "analyze/triage/window.h"
#include "model/stack_code.h"

#define MIB (1024.0 * 1024)

enum gravity {
	NOTABLE, /* how a resource is used, or what will run out */
	WAITING, /* work is delayed */
	FAILING, /* work has stopped, or is refused */
};

/* A finding's code is the heaviest stack of its process that is evidence for it. */
struct code_query {
	bool (*on_cpu)(const struct stack *stack); /* picks among CPU samples, */
	unsigned int reasons;                      /* or among waits, by WAIT_BIT(), */
	bool growth;      /* or among those that take new memory; with none, it has no code */
	bool by_caller;   /* the stacks of each of the program's functions count together */
	const char *comm; /* of the thread, if only one will do */
};

struct finding {
	enum gravity gravity;
	struct figure share; /* how bad, from 0 to 1: of the time lost, or of the limit used */
	struct who who;      /* is to blame */
	struct who victim;   /* if that is another */
	const char *collector, *table; /* of the evidence */
	const char *disk;              /* that the evidence names */
	struct code_query code;
	const char *variant;     /* findings of one kind merge only if this is the same */
	const char *tool;        /* to run next, on the process if there is one */
	const char *operand;     /* @tool takes it in place of a target and a duration */
	const char *system_tool; /* given -p, it replaces @tool while the process lives */

	/* About slow requests, which can have any cause. The first two replace the rule's. */
	const char *kind, *resource;
	struct figure delay_ns;    /* that they took together */
	const struct stack *chain; /* from the request to the cause */
	const struct stack *stack; /* other findings get theirs by .code */

	/* The rest is not for rules to set. */
	struct check *check;
	char *subject, *evidence;
	bool is_spike;
	bool is_harmless;        /* it would be WAITING, but makes no request slow */
	uint64_t time_ns;        /* when its worst second began, if it had few bad ones; else 0 */
	uint64_t spike_ns;       /* the length of that second, if its figures are of that alone */
	struct finding *part_of; /* the finding that stands for it */
	struct finding *next;
};

#define STATE_BIT(state) (1U << (state))
#define BUSY_SPIKE_SHARE 0.8 /* for waits that any burst of ordinary work brings */

/* A rule also runs on each second. What it finds there must pass this too, and not be NOTABLE. */
struct spike_test {
	bool never;   /* one second proves nothing */
	double share; /* the least that the finding's may be; 0 for a half */
	/* One thread must spend that share in these: many brief waits add up, yet stall nothing. */
	unsigned int states;
};

struct rule {
	const char *kind;
	const char *problem;  /* completes "No sign of" */
	const char *resource; /* that it shows to be the bottleneck, if any */
	void (*run)(struct check *check, const struct window *w);
	const struct rule *const *causes; /* what it can be the cause of; there must be no cycle */
	bool needs_own_cause; /* only a finding about the same process can be its cause */
	bool differs_by_code; /* workers that wait in different functions have different causes */
	struct spike_test spike;
};

#define RULES(...) ((const struct rule *const[]){ __VA_ARGS__, NULL })

#define RULE(name) extern const struct rule name##_rule;
#include "analyze/triage/rules.def"
#undef RULE

/* A rule, applied to one window. */
struct check {
	const struct rule *rule;
	struct triage *triage;
	bool has_run, answered, unanswered;
	struct finding *findings;
	const struct rule *covered_by;
};

struct triage {
	struct window window;
	struct triage *before; /* while rules run on a second, that of the one before; or NULL */
	struct check checks[TRIAGE_NR_KINDS];
	struct finding **ranked; /* those to report, worst first */
	size_t nr_ranked;
	struct finding spare; /* takes what rules say once memory has run out */
	int err;
};

static inline uint64_t window_length_ns(const struct window *w)
{
	return (uint64_t)fmin(value_or(w->length_ns, 0), 0x1p62);
}

static inline const char *finding_kind(const struct finding *finding)
{
	return finding->kind ?: finding->check->rule->kind;
}

/* What users wait for comes before what only may delay it. */
static inline int finding_urgency(const struct finding *finding)
{
	if (finding->check->rule != &slow_requests_rule)
		return 2 * (int)finding->gravity;
	return finding->gravity == NOTABLE ? 2 * WAITING + 1 : 2 * FAILING + (int)finding->gravity;
}

/* Whether @finding is about a resource, and the machine's requests are none the slower for it. */
bool requests_are_spared(const struct finding *finding);

/* Runs it on demand, so that a rule can ask about another wherever that stands in the list. */
struct check *check_of(struct triage *triage, const struct rule *rule);

/* Whether @answer is yes. For evidence that a check can do without, read .yes instead. */
bool detects(struct check *check, struct answer answer);

/* Visits a list that the check cannot do without. */
#define check_for_each(check, item, list)                         \
	detects(check, (struct answer){ .no = (list).measured }); \
	list_for_each(item, list)

/* A finding of another rule, about @who or, for nobody, any; NULL if there is none. */
const struct finding *found_by(struct check *check, const struct rule *rule, struct who who);
/* The same, for a check that would only repeat that finding, and is marked as covered by it. */
bool gives_way_to(struct check *check, const struct rule *rule, struct who who);

/* Never NULL. Its subject is the process to blame, unless finding_name() gives another. */
struct finding *finding_add(struct check *check, const struct finding *model);
PRINTF_LIKE(2, 3) void finding_name(struct finding *finding, const char *format, ...);
/* Adds a sentence to the evidence, or if @format starts with punctuation, goes on with the last. */
PRINTF_LIKE(2, 3) void finding_say(struct finding *finding, const char *format, ...);

struct code_weight {
	const struct stack *stack; /* NULL if there is none */
	double weight;
};

/* What its .code picks, and how much there is of that. */
struct code_weight finding_weigh_code(const struct window *w, const struct finding *finding);

/* A rule about the time that processes spend waiting for one thing. */
struct wait_rule {
	struct finding model;
	const char *doing;
	struct figure (*wait_ns)(struct check *check, const struct process *process);
	double alone, together; /* shares of the window: for one process, and for the sum of all */
};

/* Adds a finding that says that the threads of @process spent @wait_ns @doing what. */
struct finding *wait_add(struct check *check, const struct process *process, struct finding model,
			 struct figure wait_ns, const char *doing);
/* Adds each process that waits enough alone, or else the worst if all do together. */
void wait_find(struct check *check, const struct wait_rule *rule);

#define for_each_finding(each, check) \
	for (struct finding *each = (check)->findings; each; (each) = (each)->next)

/* Runs every rule over @run. @triage starts zeroed, and is to be released even if this fails. */
int triage_check(struct triage *triage, const struct run *run);
void triage_release(struct triage *triage);

struct spikes;

/* The last steps of triage, in rank.c, spikes.c and summary.c. */
void findings_rank(struct triage *triage);
/* Whether one would stand for the other. They need not be of the same window. */
bool findings_share_a_cause(const struct finding *a, const struct finding *b);
/* Ranks each spike below the findings of its gravity, unless one of them says the same. */
void findings_add_spikes(struct triage *triage, const struct spikes *spikes);
/* Adds the tables "summary" and "checks", and fits the findings to a screen. */
int summary_add(const struct triage *triage, struct run *result);
