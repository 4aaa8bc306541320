/* SPDX-License-Identifier: MIT */
/* Keeps the plan's events open, with a BPF program attached, on CPUs as they come and go. */
#pragma once

#include <bpf/libbpf.h>

#include "collect/profile/plan.h"
#include "sys/cpus.h"

struct sampler;

/*
 * For load. @cpus is NULL for all. The arguments must outlive the sampler, which takes the streams
 * for IPC out of @plan if it finds no counters for them.
 */
int sampler_new(struct session *session, struct plan *plan, const struct cpu_mask *cpus,
		const struct bpf_program *program, struct sampler **sampler);
void sampler_free(struct sampler *sampler);

int sampler_poll(struct sampler *sampler);
