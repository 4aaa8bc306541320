// SPDX-License-Identifier: MIT
#include <setjmp.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>

#include <bpf/btf.h>
#include <cmocka.h>

#include "sys/btf_subset.h"

/* struct task { struct file *file; const stats_t stats[3]; }, among namesakes and strangers. */
static struct btf *kernel_new(void)
{
	struct btf *btf = btf__new_empty();
	int file = btf__add_struct(btf, "file", 8), number, stats, array, pointer;

	btf__add_func(btf, "task", BTF_FUNC_GLOBAL, btf__add_func_proto(btf, 0));
	number = btf__add_int(btf, "long", 8, BTF_INT_SIGNED);
	stats = btf__add_struct(btf, NULL, 16);
	btf__add_field(btf, "delay", number, 64, 5);
	array = btf__add_array(btf, number,
			       btf__add_const(btf, btf__add_typedef(btf, "stats_t", stats)), 3);
	pointer = btf__add_ptr(btf, file);
	btf__add_struct(btf, "task", 56);
	btf__add_field(btf, "file", pointer, 0, 0);
	btf__add_field(btf, "stats", array, 64, 0);
	btf__add_struct(btf, "task", 4);
	btf__add_struct(btf, "task_group", 4);
	return btf;
}

static void add_object(struct btf_subset *subset, const char *structure)
{
	struct btf *object = btf__new_empty();

	btf__add_struct(object, structure, 0);
	assert_int_equal(btf_subset_add(subset, object), 0);
	btf__free(object);
}

static int count_named(const struct btf *btf, const char *name)
{
	int count = 0;

	for (__u32 id = 1; id < btf__type_cnt(btf); id++)
		count +=
			!strcmp(btf__name_by_offset(btf, btf__type_by_id(btf, id)->name_off), name);
	return count;
}

static void a_subset_keeps_layouts_and_follows_no_pointer(void **state)
{
	struct btf *kernel = kernel_new();
	struct btf_index *index = btf_index_new(kernel);
	struct btf_subset *subset = btf_subset_new(index);
	const struct btf *btf = btf_subset_btf(subset);
	const struct btf_type *type;
	__u32 array;

	add_object(subset, "task___5_15");
	add_object(subset, "task");
	assert_int_equal(count_named(btf, "task"), 2);
	assert_int_equal(count_named(btf, "file") + count_named(btf, "task_group"), 0);

	type = btf__type_by_id(btf, btf__find_by_name_kind(btf, "task", BTF_KIND_STRUCT));
	assert_true(btf_is_ptr(btf__type_by_id(btf, btf_members(type)[0].type)));
	array = btf_members(type)[1].type;
	assert_int_equal(btf__resolve_size(btf, array), 48);
	type = btf__type_by_id(
		btf, btf__resolve_type(btf, btf_array(btf__type_by_id(btf, array))->type));
	assert_int_equal(btf_member_bit_offset(type, 0), 64);
	assert_int_equal(btf_member_bitfield_size(type, 0), 5);

	add_object(subset, "file");
	assert_int_equal(count_named(btf, "file") + count_named(btf, "task"), 3);
	btf_subset_free(subset);
	btf_index_free(index);
	btf__free(kernel);
}

/* These names differ only in the middle, so they share a chain. */
static void the_index_agrees_with_libbpf(void **state)
{
	struct btf *btf = kernel_new();
	struct btf_index *index;
	char name[64];

	for (int i = 0; i < 100; i++) {
		snprintf(name, sizeof(name), "btf_trace_%d_of_a_kind", i);
		btf__add_typedef(btf, name, 0);
	}
	index = btf_index_new(btf);
	for (__u32 id = 1; id < btf__type_cnt(btf); id++) {
		const struct btf_type *type = btf__type_by_id(btf, id);
		const char *known = btf__name_by_offset(btf, type->name_off);

		if (*known)
			assert_int_equal(btf_index_find(index, known, btf_kind(type)),
					 btf__find_by_name_kind(btf, known, btf_kind(type)));
	}
	assert_int_equal(btf_index_find(index, "tas", BTF_KIND_STRUCT), 0);
	assert_int_equal(btf_index_find(index, "file", BTF_KIND_FUNC), 0);
	btf_index_free(index);
	btf__free(btf);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_subset_keeps_layouts_and_follows_no_pointer),
		cmocka_unit_test(the_index_agrees_with_libbpf),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
