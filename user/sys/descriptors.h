/* SPDX-License-Identifier: MIT */
#pragma once

/*
 * Raises the limit on this process's descriptors, and grows their table. Call it before there are
 * threads: with them, each doubling of the table waits for an RCU grace period.
 */
void descriptors_make_room(void);
