/* SPDX-License-Identifier: (MIT OR GPL-2.0-only) */
#pragma once

#include "hist_layout.h"
#include "sockets.h"

/* What ends a connection's wait. */
enum accept_clock {
	ACCEPTS_UNTIMED,
	ACCEPTS_BY_HOOK,
	ACCEPTS_BY_TIMER,
};

struct accept_key {
	__u32 epoch;
	__u32 zero;
	__u64 listener;
};

struct accept_tally {
	struct raw_hist depth;
	struct raw_hist wait_ns;
};
