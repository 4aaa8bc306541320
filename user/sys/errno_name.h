/* SPDX-License-Identifier: MIT */
#pragma once

/* "ENOENT", or "errno_600". */
struct errno_name {
	char text[32];
} errno_name(int number);
