/* SPDX-License-Identifier: MIT */
/* A Java method's name, file and lines. */
#pragma once

#include "stack/runtime/hotspot/layout.h"

#define JAVA_MAX_TEXT 1024

struct java_method {
	size_t size;
	uint64_t address;
	uint64_t bytecode; /* where that lies in the JVM */
	uint32_t bytecode_size;
	uint32_t file_at, lines_at, lines_size;
	/* "com.shop.Cart.total", "com/shop/Cart.java" or "", and HotSpot's table of lines. */
	char data[];
};

/* Runs in the helper. The result is to be freed; NULL if no method is at @address. */
struct java_method *java_method_read(struct memory *memory, const struct hotspot_layout *layout,
				     uint64_t address);
/* 0 if it is not known. */
uint32_t java_method_line(const struct java_method *method, uint32_t version, int32_t bci);
