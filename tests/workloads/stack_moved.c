// SPDX-License-Identifier: MIT
/*
 * Moves its own code off its file, as loaders for huge pages do. Prints "ready", then sleeps under
 * site() for each line of input and prints "done". The argument says what takes the code's place:
 *
 *   anonymous  a copy in anonymous memory
 *   memfd      a copy in a file with no name
 *   huge       a copy in a huge page, which has to be free; the program must be aligned to one
 *   altered    a copy that differs from the file, and so is not known to be its code
 */
#include <link.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>

#include "stack_nap.h"

#define HUGE_PAGE_BYTES (2 << 20)

NAP_SITE(site)

FRAME void never_called(void)
{
	puts("never");
}

struct code {
	char *start;
	size_t size;
};

static int find_code(struct dl_phdr_info *program, size_t size, void *result)
{
	for (const ElfW(Phdr) *segment = program->dlpi_phdr;; segment++) {
		size_t addr = program->dlpi_addr + segment->p_vaddr, skew = addr % getpagesize();

		if (segment->p_type == PT_LOAD && segment->p_flags & PF_X) {
			/* NOLINTNEXTLINE(performance-no-int-to-ptr) */
			*(struct code *)result =
				(struct code){ (char *)(addr - skew), segment->p_memsz + skew };
			return 1;
		}
	}
}

static int move_code(const char *how)
{
	int flags = MAP_PRIVATE | MAP_ANONYMOUS, fd = -1;
	struct code code;
	size_t size;
	char *copy;

	dl_iterate_phdr(find_code, &code);
	size = code.size;
	if (!strcmp(how, "huge")) {
		flags |= MAP_HUGETLB;
		size = HUGE_PAGE_BYTES;
	} else if (!strcmp(how, "memfd")) {
		flags = MAP_SHARED;
		fd = memfd_create("text", 0);
		if (ftruncate(fd, (off_t)size))
			return -1;
	}
	copy = mmap(NULL, size, PROT_READ | PROT_WRITE, flags, fd, 0);
	if (copy == MAP_FAILED)
		return -1;
	memcpy(copy, code.start, code.size);
	if (!strcmp(how, "altered"))
		copy[(char *)never_called - code.start] ^= 1;
	__builtin___clear_cache(copy, copy + code.size);
	/* The kernel reports no mremap(). It does report the change of protection that follows. */
	return mprotect(copy, size, PROT_READ | PROT_WRITE | PROT_EXEC) ||
	       mremap(copy, size, size, MREMAP_MAYMOVE | MREMAP_FIXED, code.start) != code.start ||
	       mprotect(code.start, size, PROT_READ | PROT_EXEC);
}

int main(int argc, char **argv)
{
	char line[16];

	setlinebuf(stdout);
	if (argc < 2 || move_code(argv[1]))
		return 1;
	puts("ready");
	while (fgets(line, sizeof(line), stdin)) {
		site();
		puts("done");
	}
	return 0;
}
