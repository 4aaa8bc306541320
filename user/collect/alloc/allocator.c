// SPDX-License-Identifier: MIT
#include "collect/alloc/allocator.h"

#include <errno.h>
#include <limits.h>
#include <linux/magic.h>

#include "collect/alloc/returns.h"
#include "stack/elf/debug_file.h"

/* As jemalloc is built into redis and Rust programs, and as tcmalloc calls its own. */
static const char *const prefixes[] = { "je_", "_rjem_", "tc_" };

/* NOLINTBEGIN(bugprone-suspicious-missing-comma) */
static const char *const functions[] = {
	[PROBE_MALLOC] = "malloc,valloc,pvalloc,mallocx,_Znwm,_Znam,"
			 "_ZnwmRKSt9nothrow_t,_ZnamRKSt9nothrow_t,"
			 "_ZnwmSt11align_val_t,_ZnamSt11align_val_t,"
			 "_ZnwmSt11align_val_tRKSt9nothrow_t,_ZnamSt11align_val_tRKSt9nothrow_t",
	[PROBE_CALLOC] = "calloc",
	[PROBE_REALLOC] = "realloc,rallocx",
	[PROBE_MEMALIGN] = "memalign,aligned_alloc",
	[PROBE_POSIX_MEMALIGN] = "posix_memalign",
	[PROBE_MMAP] = "mmap,mmap64",
	[PROBE_MREMAP] = "mremap",
	[PROBE_FREE] = "free,cfree,free_sized,free_aligned_sized,dallocx,sdallocx,"
		       "delete_sized,deletearray_sized,_ZdlPv,_ZdaPv,_ZdlPvm,_ZdaPvm,"
		       "_ZdlPvRKSt9nothrow_t,_ZdaPvRKSt9nothrow_t,"
		       "_ZdlPvSt11align_val_t,_ZdaPvSt11align_val_t,"
		       "_ZdlPvmSt11align_val_t,_ZdaPvmSt11align_val_t,"
		       "_ZdlPvSt11align_val_tRKSt9nothrow_t,_ZdaPvSt11align_val_tRKSt9nothrow_t",
	[PROBE_MUNMAP] = "munmap",
};
/* NOLINTEND(bugprone-suspicious-missing-comma) */

#define MAX_FUNCTIONS 96

struct survey {
	struct function {
		uint64_t addr;
		enum probe_kind kind;
	} functions[MAX_FUNCTIONS];
	size_t nr_functions;
	bool has_malloc, has_free;
	const char *name;
};

static const char *without_prefix(const char *name)
{
	for (size_t i = 0; i < ARRAY_SIZE(prefixes); i++) {
		if (!strncmp(name, prefixes[i], strlen(prefixes[i])))
			return name + strlen(prefixes[i]);
	}
	return name;
}

/* A program may have a million symbols, so most are turned down by their start. */
static enum probe_kind kind_of(const char *name)
{
	if (!*name || (!strchr("acdfmprsv", *name) && strncmp(name, "_Zn", 3) != 0 &&
		       strncmp(name, "_Zd", 3) != 0))
		return PROBE_IGNORED;
	for (size_t kind = 0; kind < ARRAY_SIZE(functions); kind++) {
		if (list_has(functions[kind], name))
			return kind;
	}
	return PROBE_IGNORED;
}

static void note_function(struct survey *survey, const char *symbol, uint64_t addr)
{
	const char *name = without_prefix(symbol);
	enum probe_kind kind = kind_of(name);

	if (!strcmp(symbol, "tc_malloc"))
		survey->name = "tcmalloc";
	else if (!strcmp(name, "mallocx"))
		survey->name = "jemalloc";
	else if (!survey->name && list_has("gnu_get_libc_version,_int_malloc", symbol))
		survey->name = "glibc";
	else if (!survey->name && list_has("__dls3,__libc_malloc_impl", symbol))
		survey->name = "musl";
	if (!kind || survey->nr_functions == MAX_FUNCTIONS)
		return;
	survey->has_malloc |= !strcmp(name, "malloc");
	survey->has_free |= kind == PROBE_FREE;
	for (size_t i = 0; i < survey->nr_functions; i++) {
		if (survey->functions[i].addr == addr)
			return;
	}
	survey->functions[survey->nr_functions++] = (struct function){ addr, kind };
}

static void survey_symbols(struct survey *survey, Elf *elf, GElf_Word type)
{
	Elf_Scn *section = elf_file_section_of_type(elf, type);
	Elf_Data *data = elf_getdata(section, NULL);
	GElf_Shdr table;
	GElf_Sym symbol;

	if (!data || !gelf_getshdr(section, &table))
		return;
	for (int i = 1; gelf_getsym(data, i, &symbol); i++) {
		const char *name = elf_file_string(elf, table.sh_link, symbol.st_name);

		if (name && GELF_ST_TYPE(symbol.st_info) == STT_FUNC &&
		    symbol.st_shndx != SHN_UNDEF)
			note_function(survey, name, symbol.st_value);
	}
}

static bool is_free(enum probe_kind kind)
{
	return kind == PROBE_FREE || kind == PROBE_MUNMAP;
}

static void add_place(struct allocator *allocator, const struct code_place *place,
		      enum probe_kind kind)
{
	for (size_t i = 0; i < allocator->nr_places; i++) {
		if (allocator->places[i].offset == place->offset)
			return;
	}
	allocator->places[allocator->nr_places++] =
		(struct probe_place){ place->offset, kind, place->emulated };
}

static void add_entries(struct allocator *allocator, const struct survey *survey,
			struct code_walk *walk, bool frees)
{
	for (size_t i = 0; i < survey->nr_functions; i++) {
		const struct function *function = &survey->functions[i];
		struct code_place place;

		if (is_free(function->kind) == frees &&
		    code_walk_entry(walk, function->addr, &place))
			add_place(allocator, &place, function->kind);
	}
}

static int find_places(struct allocator *allocator, const struct survey *survey, int fd,
		       Elf *symbols)
{
	struct code_place returns[ALLOCATOR_MAX_PROBES - MAX_FUNCTIONS];
	struct code_walk *walk = code_walk_new(fd, symbols);
	size_t nr_returns;

	if (!walk)
		return -ENOMEM;
	for (size_t i = 0; i < survey->nr_functions; i++) {
		if (!is_free(survey->functions[i].kind))
			code_walk_follow(walk, survey->functions[i].addr);
	}
	nr_returns = code_walk_returns(walk, returns, ARRAY_SIZE(returns));
	add_entries(allocator, survey, walk, true);
	allocator->nr_frees = allocator->nr_places;
	for (size_t i = 0; i < nr_returns; i++)
		add_place(allocator, &returns[i],
			  returns[i].by_memset ? PROBE_RETURN_BY_MEMSET : PROBE_RETURN);
	add_entries(allocator, survey, walk, false);
	code_walk_free(walk);
	snprintf(allocator->name, sizeof(allocator->name), "%s", survey->name ?: "malloc");
	return allocator->nr_frees && nr_returns ? 0 : -ENOENT;
}

int allocator_read(int fd, const char *path, const struct target_ids *ids,
		   struct allocator *allocator)
{
	Elf *elf = elf_file_open(fd), *debug = NULL;
	struct survey survey = {};
	int debug_fd = -1, err = -ENOENT;
	bool is_private = false;

	if (!elf_file_is_native(elf))
		goto out;
	survey_symbols(&survey, elf, SHT_DYNSYM);
	/* A program exports its malloc for its libraries, and keeps sdallocx to itself. */
	if (!elf_file_section_of_type(elf, SHT_SYMTAB)) {
		debug_fd = debug_file_open(elf, path, ids, debug_file_has_symbols, &is_private);
		debug = elf_file_open(debug_fd);
	}
	survey_symbols(&survey, debug ?: elf, SHT_SYMTAB);
	if (survey.has_malloc && survey.has_free)
		err = find_places(allocator, &survey, fd, debug ?: elf);
out:
	elf_end(debug);
	target_close(debug_fd);
	elf_end(elf);
	return err;
}

struct search {
	struct target_ids ids;
	struct allocator allocator;
	char path[PATH_MAX];
};

static int search_run(void *arg)
{
	struct search *search = arg;
	int fd = target_reopen(search->allocator.fd), err;

	err = fd < 0 ? fd : allocator_read(fd, search->path, &search->ids, &search->allocator);
	/* Attaching reads the file too, and cannot be left to the helper. */
	if (!err && target_fs_type(fd) == FUSE_SUPER_MAGIC)
		err = -EREMOTE;
	target_close(fd);
	return err;
}

/* A file that has been written to is another file: its old places may be inside instructions. */
struct searched_file {
	UT_hash_handle hh;
	struct file_key {
		struct file_id id;
		struct file_stamp stamp;
	} key;
	int err;
	struct allocator allocator[]; /* unless there was an error */
};

/* Takes over @fd. NULL when out of memory. */
static struct searched_file *search_file(int fd, const char *path, const struct target_ids *ids)
{
	struct search search = { .ids = *ids, .allocator.fd = fd };
	struct helper_job job = HELPER_JOB(search_run, &search, TARGET_PATIENCE_NS);
	struct searched_file *file;
	int err;

	snprintf(search.path, sizeof(search.path), "%s", path);
	err = helper_run(&job);
	file = calloc(1, sizeof(*file) + (err ? 0 : sizeof(search.allocator)));
	if (err || !file)
		target_let_go(fd);
	else
		*file->allocator = search.allocator;
	if (file)
		file->err = err;
	return file;
}

int allocators_find(struct allocators *allocators, const struct target_ids *ids,
		    const struct mapping *mapping, const struct allocator **allocator)
{
	const struct file_query query = { *ids, mapping->file->id, mapping->start, mapping->end,
					  .held_fd = -1 };
	struct searched_file *file;
	struct file_answer answer;
	struct file_key key;
	int err = file_lookup(&query, mapping->file->path, &answer);

	if (err || answer.fd < 0)
		return err ?: -EMFILE;
	key = (struct file_key){ query.id, answer.stamp };
	HASH_FIND(hh, allocators->by_key, &key, sizeof(key), file);
	if (file) {
		target_let_go(answer.fd);
	} else {
		file = search_file(answer.fd, mapping->file->path, ids);
		if (!file)
			return -ENOMEM;
		file->key = key;
		HASH_ADD(hh, allocators->by_key, key, sizeof(key), file);
	}
	*allocator = file->allocator;
	return file->err;
}

void allocators_clear(struct allocators *allocators)
{
	hash_for_each_removed(file, allocators->by_key) {
		if (!file->err)
			target_let_go(file->allocator->fd);
		free(file);
	}
}
