// SPDX-License-Identifier: MIT
#include "collect/tracer/local_rows.h"

struct visit {
	size_t key_size, value_size, count;
	bpf_entry_fn fn;
	void *ctx;
};

static int visit_cpu(void *ctx, const void *slot, const void *rows)
{
	const struct visit *visit = ctx;
	const void *values = rows + visit->count * visit->key_size;
	int err = 0;

	for (size_t i = 0; !err && i < visit->count; i++) {
		const __u32 *key = rows + i * visit->key_size;

		if (*key)
			err = visit->fn(visit->ctx, key, values + i * visit->value_size);
	}
	return err;
}

int local_rows_drain(struct tracer *tracer, const struct bpf_map *local,
		     const struct bpf_map *tally, bpf_entry_fn fn, void *ctx)
{
	struct visit visit = { bpf_map__key_size(tally), bpf_map__value_size(tally), 0, fn, ctx };

	visit.count = bpf_map__value_size(local) / (visit.key_size + visit.value_size);
	return tracer_drain(tracer, local, visit_cpu, &visit)
		       ?: tracer_drain(tracer, tally, fn, ctx);
}
