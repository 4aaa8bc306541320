/* SPDX-License-Identifier: MIT */
/* Finds code in a stack, and picks the frames to show. */
#pragma once

#include "model/stack.h"

/* The outermost frame of @kind with a word that starts with one of @words, by commas; or NULL. */
const struct frame *stack_find(const struct stack *stack, enum frame_kind kind, const char *words);
/* Whether stack_find() finds one in the kernel, or in the library code that led there. */
bool stack_calls(const struct stack *stack, const char *words);
/* A monitor, or a lock of java.util.concurrent. To the kernel, their waits look like idle ones. */
bool stack_takes_java_lock(const struct stack *stack);

/* In malloc(), free() or their like, of a C library, another allocator or Go. */
bool stack_is_in_allocator(const struct stack *stack);

bool stack_has_code(const struct stack *stack);
/* Whether any frame is known to be of the program's own source, and not a library's. Takes NULL. */
bool stack_has_own_source(const struct stack *stack);
/* A mark, or "module+0x1234". */
bool frame_is_nameless(const struct frame *frame);
/* "Cart.total (cart.py:12)", as snprintf() would. */
size_t frame_describe(char *text, size_t size, const struct frame *frame);

/* The innermost of the program's own frames. @stack must have code. */
const struct frame *stack_caller(const struct stack *stack);
/* The path of that frame's file if it has no symbol there, else NULL. */
const char *stack_stripped_module(const struct stack *stack);
/*
 * "main > save > fsync": the program's own frames, and the call by which it left them. Unless
 * @width is 0, only the inner end that fits. The result is to be freed; NULL when out of memory.
 */
char *stack_describe(const struct stack *stack, size_t width);
