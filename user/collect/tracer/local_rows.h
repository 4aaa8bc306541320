/* SPDX-License-Identifier: MIT */
#pragma once

#include "collect/tracer/tracer.h"

/* As tracer_drain(), for a @tally with LOCAL_ROWS() in front of it. A key may come many times. */
int local_rows_drain(struct tracer *tracer, const struct bpf_map *local,
		     const struct bpf_map *tally, bpf_entry_fn fn, void *ctx);
