/* SPDX-License-Identifier: MIT */
/* Sets up an object that includes bpf/transfers.bpf.h. */
#pragma once

#include "collect/tracer/tracer.h"

struct transfer_calls;

/* For load, before tracer_load(). @calls is the skeleton's rodata->transfer_calls. */
void transfers_prepare(struct session *session, const struct tracer *tracer,
		       struct bpf_object *object, struct transfer_calls *calls);
