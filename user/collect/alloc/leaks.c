// SPDX-License-Identifier: MIT
#include "collect/alloc/leaks.h"

#include "util.h"

#define MIN_SAMPLES 3
/* With fewer, a quarter of the run may have none by chance. */
#define MANY_SAMPLES 32
#define MIN_DEVIATIONS 2
/* Of a total. A slope over part of the run errs more. */
#define MAX_SAMPLING_ERRORS 6
/* Less growth than this, over the run, is what any heap does. */
#define MIN_GROWTH_BYTES (256 << 10)
#define MIN_GROWTH_BLOCKS 3
/* An estimate within this factor of the process's growth accounts for it. */
#define AGREEMENT 2
/* Had a stack's blocks all been freed, so many would have been seen: none, one time in 50. */
#define TELLING_FREES 4

void holding_merge(struct holding *holding, const struct holding *other)
{
	trend_merge(&holding->bytes, &other->bytes);
	holding->variance += other->variance;
	holding->live_bytes += other->live_bytes;
	holding->live_blocks += other->live_blocks;
	holding->nr_live += other->nr_live;
}

static bool is_thinly_sampled(const struct holding *holding)
{
	return holding->nr_live < MANY_SAMPLES &&
	       holding->live_blocks >= MANY_SAMPLES * (double)holding->nr_live;
}

static bool is_above_noise(const struct holding *holding, double total)
{
	return holding->nr_live && total > MIN_DEVIATIONS * sqrt(holding->variance);
}

static bool frees_would_show(const struct holding *holding, const struct process_growth *process)
{
	return process->frees_seen < 1 &&
	       (double)holding->nr_live * process->frees_seen >= TELLING_FREES;
}

bool holding_is_kept(const struct holding *holding, const struct process_growth *process)
{
	return frees_would_show(holding, process) &&
	       is_above_noise(holding, trend_shape(&holding->bytes, process->end_ns).total);
}

bool holding_grows(const struct holding *holding, const struct process_growth *process)
{
	struct trend_shape shape = trend_shape(&holding->bytes, process->end_ns);

	if (!is_above_noise(holding, shape.total))
		return false;
	/* Even one block can keep growing, by realloc(). */
	if (holding->nr_live < MIN_SAMPLES)
		return process->frees_seen >= 1 && shape.keeps_rising;
	return shape.keeps_rising || (shape.half_rise > 0 && is_thinly_sampled(holding));
}

static double steady_rate(const struct trend *trend, uint64_t end_ns, double min_total)
{
	struct trend_shape shape = trend_shape(trend, end_ns);

	return shape.keeps_rising && shape.per_second * (double)end_ns / NSEC_PER_SEC >= min_total
		       ? shape.per_second
		       : 0;
}

double process_bytes_per_second(const struct process_growth *process)
{
	return steady_rate(&process->resident, process->end_ns, MIN_GROWTH_BYTES);
}

double process_uneven_bytes_per_second(const struct process_growth *process)
{
	struct trend_shape shape = trend_shape(&process->resident, process->end_ns);

	return shape.half_rise >= MIN_GROWTH_BYTES
		       ? shape.total * NSEC_PER_SEC / (double)process->end_ns
		       : 0;
}

/* A block that is never written takes addresses, and little memory. Allocators reserve ahead. */
static double growth_to_explain(const struct process_growth *process, double claimed)
{
	double resident = process_bytes_per_second(process);

	if (claimed <= AGREEMENT * resident)
		return resident;
	return fmax(resident, steady_rate(&process->reserved, process->end_ns, MIN_GROWTH_BYTES));
}

/* With every call counted, the number of blocks shows a leak that is too slow for memory to. */
static bool blocks_confirm(const struct suspect *suspects, size_t nr,
			   const struct process_growth *process)
{
	double claimed = 0;

	for (size_t i = 0; i < nr; i++) {
		const struct holding *holding = suspects[i].holding;

		claimed +=
			suspects[i].bytes_per_second * holding->live_blocks / holding->live_bytes;
	}
	return process->frees_seen >= 1 &&
	       claimed <= AGREEMENT *
				  steady_rate(&process->blocks, process->end_ns, MIN_GROWTH_BLOCKS);
}

/* With every call seen, a rate errs only by the sampling of blocks. */
static bool sampling_explains(const struct suspect *suspects, size_t nr, double error,
			      const struct process_growth *process)
{
	double variance = 0;

	for (const struct suspect *suspect = suspects; suspect < suspects + nr; suspect++)
		variance +=
			pow(suspect->bytes_per_second, 2) *
			(1 / (double)suspect->holding->nr_live - 1 / suspect->holding->live_blocks);
	return process->frees_seen >= 1 &&
	       fabs(error) < MAX_SAMPLING_ERRORS * sqrt(fmax(variance, 0));
}

void leaks_judge(struct suspect *suspects, size_t nr, const struct process_growth *process)
{
	double claimed = 0, plausible = 0, growth, scale;
	bool confirmed;

	for (struct suspect *suspect = suspects; suspect < suspects + nr; suspect++) {
		struct trend_shape shape = trend_shape(&suspect->holding->bytes, process->end_ns);

		suspect->bytes_per_second = shape.per_second;
		suspect->bytes = shape.total;
		claimed += shape.per_second;
	}
	confirmed = blocks_confirm(suspects, nr, process);
	growth = growth_to_explain(process, claimed);
	/* One that claims far more than the process gains is mostly replacing other blocks. */
	for (struct suspect *suspect = suspects; suspect < suspects + nr; suspect++) {
		bool fits = suspect->bytes_per_second <= 2 * AGREEMENT * growth;

		suspect->verdict = confirmed || fits ? VERDICT_LEAK : VERDICT_NONE;
		plausible += fits ? suspect->bytes_per_second : 0;
	}
	if (claimed <= AGREEMENT * growth && growth <= AGREEMENT * claimed &&
	    sampling_explains(suspects, nr, claimed - growth, process)) {
		for (size_t i = 0; i < nr; i++)
			suspects[i].bytes_per_second *= growth / claimed;
		return;
	}
	if (confirmed || plausible <= 0)
		return;
	/* Windows give shares better than rates, and the kernel has the total. */
	scale = growth / plausible;
	if (scale > AGREEMENT || (process->frees_seen >= 1 && scale * AGREEMENT >= 1))
		scale = 1;
	for (struct suspect *suspect = suspects; suspect < suspects + nr; suspect++) {
		if (suspect->verdict && claimed > AGREEMENT * growth &&
		    !(frees_would_show(suspect->holding, process) &&
		      plausible <= AGREEMENT * growth))
			suspect->verdict = VERDICT_POSSIBLE;
		suspect->bytes_per_second *= scale;
		if (scale != 1)
			suspect->bytes =
				suspect->bytes_per_second * (double)process->end_ns / NSEC_PER_SEC;
	}
}
