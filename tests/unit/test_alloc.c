// SPDX-License-Identifier: MIT
/* asp-alloc's parts that need no kernel: decoding, the plan of windows, and the judge of leaks. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <dlfcn.h>
#include <stdlib.h>

#include "collect/alloc/duty.h"
#include "collect/alloc/instruction.h"
#include "collect/alloc/leaks.h"
#include "util.h"

#define MB 1e6
#define RUN_NS (30 * NSEC_PER_SEC)
#define STEP_NS (100 * NSEC_PER_MSEC)

#ifdef __x86_64__

/* A line of objdump's, such as "  98930:\t41 54 \tpush %r12". */
static void check_line(char *line, size_t *nr_decoded, size_t *nr_refused)
{
	uint8_t code[INSTRUCTION_MAX_BYTES + 1];
	char *at, *text = strrchr(line, '\t');
	uint64_t addr = strtoull(line, &at, 16);
	struct instruction instruction;
	size_t length = 0;

	if (strncmp(at, ":\t", 2) != 0 || text == at + 1 || strstr(text, "(bad)"))
		return;
	memset(code, 0xcc, sizeof(code));
	for (at += 2; *at != ' ' && *at != '\t'; at += 3)
		code[length++] = strtoul(at, NULL, 16);
	/* objdump joins fwait to the instruction after it. */
	if (*code == 0x9b || !instruction_decode(code, &instruction)) {
		++*nr_refused;
		return;
	}
	++*nr_decoded;
	if (instruction.length != length ||
	    (instruction.flow == FLOW_RETURN) != !!strstr(text, "ret"))
		fail_msg("%zu bytes, flow %d: %s", instruction.length, instruction.flow, line);
	if (text[1] == 'j' && !strchr(text, '*')) {
		assert_int_equal(instruction.flow, text[2] == 'm' ? FLOW_JUMP : FLOW_BRANCH);
		assert_int_equal(addr + instruction.target, strtoull(strchr(text, ' '), NULL, 16));
	}
}

static void instructions_are_those_that_objdump_finds(void **state)
{
	size_t nr_decoded = 0, nr_refused = 0;
	char line[1024];
	FILE *listing;
	Dl_info libc;

	assert_true(dladdr(stdout, &libc));
	snprintf(line, sizeof(line), "objdump -d --insn-width=15 %s", libc.dli_fname);
	listing = popen(line, "r"); /* NOLINT(cert-env33-c) */
	while (fgets(line, sizeof(line), listing)) {
		line[strcspn(line, "<#")] = '\0';
		check_line(line, &nr_decoded, &nr_refused);
	}
	assert_int_equal(pclose(listing), 0);
	assert_true(nr_decoded > 100000 && nr_refused < nr_decoded / 500);
}

#endif

static void padding_is_refused(void **state)
{
	const uint8_t zeros[INSTRUCTION_MAX_BYTES] = {};
	struct instruction instruction;

	assert_true(!instruction_decode(zeros, &instruction) || instruction.flow == FLOW_END);
}

/* A program that computes for 1 us between calls, whose probes cost 3 us, or 0.5 us for frees. */
static struct duty_tally stretch(uint64_t wall_ns, double hit_ns)
{
	double calls = (double)wall_ns / (1000 + hit_ns);

	return (struct duty_tally){ (double)wall_ns, calls * hit_ns, calls };
}

static void windows_keep_to_the_budget_and_add_up_to_the_true_rate(void **state)
{
	double wall_ns = 0, lost_ns = 0, calls = 0;
	struct duty_tally first = stretch(30 * NSEC_PER_MSEC, 3000);
	struct duty duty;

	duty_init(&duty, 0.05);
	assert_true(duty_affords_all(&duty, true));
	duty_charge(&duty, &first);
	duty_learn(&duty.probed, &first);
	while (wall_ns < RUN_NS) {
		struct duty_cycle cycle = duty_plan(&duty, 0, 0.5);
		struct duty_tally lead = stretch(cycle.lead_ns, 500);
		struct duty_tally window = stretch(cycle.window_ns, 3000);
		struct duty_tally whole = { (double)cycle.length_ns,
					    .cost_ns = lead.cost_ns + window.cost_ns };

		assert_false(duty_affords_all(&duty, false));
		duty_learn(&duty.lead, &lead);
		duty_weigh(&duty, &cycle);
		duty_charge(&duty, &whole);
		duty.overhead_ns = lead.cost_ns;
		wall_ns += whole.wall_ns;
		lost_ns += whole.cost_ns;
		calls += window.frees * cycle.weight;
	}
	assert_in_range(1000 * lost_ns / wall_ns, 25, 50);
	assert_in_range(wall_ns / calls, 980, 1020);
}

static void a_program_that_gets_a_quarter_of_a_cpu_loses_no_more_of_it(void **state)
{
	double cpu_ns = 0, lost_ns = 0;
	struct duty duty;

	duty_init(&duty, 0.05);
	duty.cpus = 0.25;
	duty.contention = 4;
	duty_learn(&duty.probed, &(struct duty_tally){ 1, .cost_ns = 0.75 * duty.cpus });
	while (cpu_ns < RUN_NS) {
		struct duty_cycle cycle = duty_plan(&duty, 0, 0.5);
		struct duty_tally whole = { (double)cycle.length_ns,
					    .cost_ns =
						    (double)cycle.window_ns * duty.probed.cost_ns };

		duty_charge(&duty, &whole);
		cpu_ns += whole.wall_ns * duty.cpus;
		lost_ns += whole.cost_ns;
	}
	assert_in_range(1000 * lost_ns / cpu_ns, 25, 50);
}

/* Adds @rate for each second from @from to @to. */
static void grow(struct trend *trend, double rate, double from, double to)
{
	for (uint64_t ns = from * NSEC_PER_SEC; (double)ns < to * NSEC_PER_SEC; ns += STEP_NS)
		trend_add(trend, ns, rate * STEP_NS / NSEC_PER_SEC);
}

static struct holding holding_of(double rate, double seconds, size_t nr_live)
{
	struct holding holding = { .live_bytes = rate * seconds,
				   .live_blocks = rate * seconds / 100,
				   .nr_live = nr_live };

	grow(&holding.bytes, rate, 0, seconds);
	return holding;
}

static struct process_growth process_of(double rate, double frees_seen)
{
	struct process_growth process = { RUN_NS, .frees_seen = frees_seen };

	grow(&process.resident, rate, 0, 30);
	return process;
}

static struct suspect judge(const struct holding *holding, const struct process_growth *process)
{
	struct suspect suspect = { .holding = holding };

	if (holding_grows(holding, process))
		leaks_judge(&suspect, 1, process);
	return suspect;
}

static void a_leak_takes_its_rate_from_the_kernel(void **state)
{
	struct process_growth process = process_of(MB, 0.03);
	struct holding holding = holding_of(1.5 * MB, 30, 200);
	struct suspect suspect = judge(&holding, &process);

	assert_int_equal(suspect.verdict, VERDICT_LEAK);
	assert_in_range(suspect.bytes_per_second, 0.97 * MB, 1.03 * MB);
}

static void with_every_call_seen_only_the_error_of_sampling_is_corrected(void **state)
{
	struct process_growth process = process_of(MB, 1);
	struct holding holding = holding_of(0.7 * MB, 30, 50);

	assert_in_range(judge(&holding, &process).bytes_per_second, 0.97 * MB, 1.03 * MB);
	holding.nr_live = (size_t)holding.live_blocks;
	assert_in_range(judge(&holding, &process).bytes_per_second, 0.67 * MB, 0.73 * MB);
}

static void what_stops_growing_is_no_leak(void **state)
{
	struct process_growth process = process_of(MB, 1);
	struct holding holding = holding_of(MB, 20, 200);

	assert_int_equal(judge(&holding, &process).verdict, VERDICT_NONE);
}

static void unseen_frees_are_no_leak_in_a_process_that_does_not_grow(void **state)
{
	struct process_growth process = process_of(0, 0.03);
	struct holding holding = holding_of(MB, 30, 200);

	grow(&process.resident, MB, 0, 10);
	assert_int_equal(judge(&holding, &process).verdict, VERDICT_NONE);
}

static void what_the_frees_seen_could_account_for_is_no_leak(void **state)
{
	struct process_growth process = process_of(MB, 0.03);
	struct holding holding = holding_of(MB, 30, 200);

	holding.variance = pow(20 * MB, 2);
	assert_int_equal(judge(&holding, &process).verdict, VERDICT_NONE);
}

static void counted_blocks_show_a_leak_too_slow_for_memory_to(void **state)
{
	struct process_growth process = process_of(0, 1);
	struct holding holding = holding_of(1000, 30, 300);

	assert_int_equal(judge(&holding, &process).verdict, VERDICT_NONE);
	grow(&process.blocks, 10, 0, 30);
	assert_int_equal(judge(&holding, &process).verdict, VERDICT_LEAK);
}

static void a_cache_beside_a_leak_leaves_doubt(void **state)
{
	struct process_growth process = process_of(MB, 1);
	struct holding leak = holding_of(MB, 30, 200), cache = holding_of(20 * MB, 30, 4000);
	struct suspect suspects[] = { { .holding = &leak }, { .holding = &cache } };

	leaks_judge(suspects, ARRAY_SIZE(suspects), &process);
	assert_int_equal(suspects[0].verdict, VERDICT_POSSIBLE);
	assert_int_equal(suspects[1].verdict, VERDICT_NONE);
}

static void growth_in_steps_counts_if_each_half_has_some(void **state)
{
	struct process_growth process = process_of(0, 1);

	grow(&process.resident, 30 * MB, 2, 3);
	assert_true(process_uneven_bytes_per_second(&process) == 0);
	grow(&process.resident, 30 * MB, 25, 26);
	assert_true(process_bytes_per_second(&process) == 0);
	assert_in_range(process_uneven_bytes_per_second(&process), 1.99 * MB, 2.01 * MB);
}

static void blocks_are_kept_if_their_frees_would_have_shown(void **state)
{
	struct process_growth process = process_of(MB, 0.03);
	struct holding few = holding_of(MB, 5, 20), many = holding_of(MB, 5, 200);

	assert_false(holding_is_kept(&few, &process));
	assert_true(holding_is_kept(&many, &process));
	many.variance = pow(3 * MB, 2);
	assert_false(holding_is_kept(&many, &process));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
#ifdef __x86_64__
		cmocka_unit_test(instructions_are_those_that_objdump_finds),
#endif
		cmocka_unit_test(padding_is_refused),
		cmocka_unit_test(windows_keep_to_the_budget_and_add_up_to_the_true_rate),
		cmocka_unit_test(a_program_that_gets_a_quarter_of_a_cpu_loses_no_more_of_it),
		cmocka_unit_test(a_leak_takes_its_rate_from_the_kernel),
		cmocka_unit_test(with_every_call_seen_only_the_error_of_sampling_is_corrected),
		cmocka_unit_test(what_stops_growing_is_no_leak),
		cmocka_unit_test(unseen_frees_are_no_leak_in_a_process_that_does_not_grow),
		cmocka_unit_test(what_the_frees_seen_could_account_for_is_no_leak),
		cmocka_unit_test(counted_blocks_show_a_leak_too_slow_for_memory_to),
		cmocka_unit_test(a_cache_beside_a_leak_leaves_doubt),
		cmocka_unit_test(growth_in_steps_counts_if_each_half_has_some),
		cmocka_unit_test(blocks_are_kept_if_their_frees_would_have_shown),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
