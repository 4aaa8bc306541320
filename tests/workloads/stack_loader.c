// SPDX-License-Identifier: MIT
/*
 * Runs code that it did not start with. Prints "ready" and the address of its generated code, then
 * obeys each line of input and prints "done":
 *
 *   open PATH   loads a plugin
 *   run         sleeps in it
 *   close       unloads it
 *   jit         sleeps below the generated code
 *   perch PATH  sleeps for good, on a stack at the start of a mapping of that file
 *   swarm       maps and unmaps code at many addresses, then forks many children
 *   exit        the same, then exits at once
 */
#include <dlfcn.h>
#include <fcntl.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <ucontext.h>

#include "stack_nap.h"

typedef void (*trampoline_fn)(void (*callee)(void));

/* Makes a frame record, as JIT compilers can be told to, and calls its argument. */
#ifdef __x86_64__
static const uint8_t trampoline[] = {
	0x55,             /* push %rbp */
	0x48, 0x89, 0xe5, /* mov %rsp, %rbp */
	0x50, 0x50,       /* push %rax, twice */
	0xff, 0xd7,       /* call *%rdi */
	0xc9,             /* leave */
	0xc3,             /* ret */
};
#else
static const uint32_t trampoline[] = {
	0xa9bf7bfd, /* stp x29, x30, [sp, #-16]! */
	0x910003fd, /* mov x29, sp */
	0xd10083ff, /* sub sp, sp, #32 */
	0xd63f0000, /* blr x0 */
	0x910003bf, /* mov sp, x29 */
	0xa8c17bfd, /* ldp x29, x30, [sp], #16 */
	0xd65f03c0, /* ret */
};
#endif

static char *generate(void)
{
	char *code = mmap(NULL, sizeof(trampoline), PROT_READ | PROT_WRITE,
			  MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	memcpy(code, trampoline, sizeof(trampoline));
	mprotect(code, sizeof(trampoline), PROT_READ | PROT_EXEC);
	__builtin___clear_cache(code, code + sizeof(trampoline));
	return code;
}

FRAME void enter_jit(char *code)
{
	((trampoline_fn)code)(nap);
	NO_TAIL_CALL();
}

static void swarm(void)
{
	const size_t places = 16000, page = getpagesize(), size = 2 * places * page;
	char *area = mmap(NULL, size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	for (size_t i = 0; i < places; i++) {
		mprotect(area + 2 * i * page, page, PROT_READ | PROT_EXEC);
		if (i % 500 == 0)
			nap(); /* or the tracer would lose the reports, and forget them all */
	}
	munmap(area, size);
	for (int i = 0; i < 500; i++) {
		if (!fork())
			_exit(0);
		wait(NULL);
	}
}

static void sleep_for_good(void)
{
	puts("done");
	pause();
}

/* The pages above the stack are never touched, so whoever reads them has to ask for them. */
static void perch(const char *path)
{
	const size_t size = 32 << 10;
	ucontext_t context;

	getcontext(&context);
	context.uc_stack.ss_sp =
		mmap(NULL, 8 * size, PROT_READ | PROT_WRITE, MAP_PRIVATE, open(path, O_RDONLY), 0);
	context.uc_stack.ss_size = size;
	makecontext(&context, sleep_for_good, 0);
	setcontext(&context);
}

int main(void)
{
	char line[4096], *code = generate();
	void (*plugin_run)(void) = nap;
	void *plugin = NULL;

	setlinebuf(stdout);
	printf("ready %p\n", code);
	while (fgets(line, sizeof(line), stdin)) {
		line[strcspn(line, "\n")] = '\0';
		if (!strncmp(line, "open ", 5)) {
			plugin = dlopen(line + 5, RTLD_NOW);
			plugin_run = plugin ? dlsym(plugin, "plugin_run") : NULL;
			if (!plugin_run)
				return 1;
		} else if (!strcmp(line, "run")) {
			plugin_run();
		} else if (!strcmp(line, "close")) {
			if (!plugin || dlclose(plugin))
				return 1;
		} else if (!strncmp(line, "perch ", 6)) {
			perch(line + 6);
		} else if (!strcmp(line, "swarm")) {
			swarm();
		} else {
			enter_jit(code);
		}
		if (!strcmp(line, "exit"))
			break;
		printf("done %p\n", plugin_run);
	}
	return 0;
}
