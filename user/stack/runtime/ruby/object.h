/* SPDX-License-Identifier: MIT */
/* Reads the names of Ruby's symbols and classes out of a process. It may hold anything. */
#pragma once

#include "stack/runtime/heap/language.h"

/* Each of these cuts what does not fit, and returns false if there is no such text. */
bool ruby_read_string(struct memory *memory, const struct ruby_layout *ruby, uint64_t string,
		      char text[HEAP_MAX_TEXT]);
bool ruby_read_id(struct memory *memory, const struct ruby_layout *ruby, uint64_t id,
		  char text[HEAP_MAX_TEXT]);
/* Only the name of a constant. */
bool ruby_read_class_name(struct memory *memory, const struct ruby_layout *ruby, uint64_t class,
			  char text[HEAP_MAX_TEXT]);

/* The object whose singleton class this is; 0 if it is none. */
uint64_t ruby_attached_object(struct memory *memory, const struct ruby_layout *ruby,
			      uint64_t class);
