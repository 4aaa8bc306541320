// SPDX-License-Identifier: MIT
#include "model/stack_code.h"

#include <ctype.h>
#include <stdlib.h>
#include <sys/param.h>

#include "util.h"

#define STEP " > "
#define ELLIPSIS "..."
#define MAX_SOURCE_TEXT 2048

#define START_UP_FRAMES "__libc_start_call_main,__libc_start_main,start_thread"
/* Between a program and the kernel: system libraries, and the locks of languages and servers. */
#define PLUMBING_MODULES "libc.so,libc-2,libpthread,ld-musl,libstdc++,libc++,vdso"
#define PLUMBING_FRAMES                                                                      \
	"mutex,Mutex,RWMutex,rwlock,RwLock,futex,pthread_,gthread_,lll_,lock_guard,"         \
	"unique_lock,shared_lock,scoped_lock,lock_contended,parking_lot,LWLock,PGSemaphore," \
	"shmtx_,syscall,Syscall,RawSyscall,std::sys,absl::synchronization"

#define ALLOCATOR_MODULES "libjemalloc,libtcmalloc,libmimalloc"
#define ALLOCATOR_FUNCTIONS                                                                    \
	"malloc,calloc,realloc,reallocarray,free,cfree,memalign,posix_memalign,aligned_alloc," \
	"mallocx,rallocx,dallocx,sdallocx,malloc_default,free_default"
#define ALLOCATOR_PREFIXES                                                                    \
	"operator new,operator delete,_int_malloc,_int_free,_int_realloc,__libc_malloc,"      \
	"__libc_free,__libc_calloc,__libc_realloc,je_,_rjem_,tcmalloc::,tc_malloc,tc_free,"   \
	"tc_new,tc_delete,mi_malloc,mi_free,_mi_malloc,_mi_free,__rust_alloc,__rust_dealloc," \
	"__rust_realloc,runtime.mallocgc"
#define CONTAINER_FRAMES "std::,__gnu_cxx::,alloc::,<alloc::,core::ptr::,hashbrown::"

#define TOP_LEVEL_FRAMES "<module>,<main>,<top (required)>"
/* The source of frameworks and of the standard library. */
static const char *const library_paths[] = {
	"/site-packages/", "/dist-packages/", "/lib/python3.", "/lib64/python3.", "<frozen ",
	"/node_modules/",  "/share/nodejs/",  "/lib/nodejs/",  "node:",           "/vendor/",
	"/share/php/",     "/gems/",          "/lib/ruby/",    "<internal:",
};

static const char *const native_library_paths[] = {
	"/usr/include/", "/include/c++/", "/usr/lib/gcc/", "/rustc/",
	"/rustc-",       "/.cargo/",      "/vendor/",
};
/* The top folders of Go's standard library. */
#define GO_LIBRARY                                                                            \
	"archive,bufio,bytes,cmp,compress,container,context,crypto,database,encoding,errors," \
	"expvar,flag,fmt,hash,html,image,internal,io,iter,log,maps,math,mime,net,os,path,"    \
	"reflect,regexp,runtime,slices,sort,strconv,strings,sync,syscall,testing,text,time,"  \
	"unicode,unique,vendor"

#define JAVA_MODULE "[java]"
/* The packages of the JDK, of other languages on it, and of common frameworks and drivers. */
#define JAVA_LIBRARY                                                                              \
	"java.,javax.,jakarta.,jdk.,sun.,com.sun.,kotlin.,kotlinx.,scala.,groovy.,clojure.,"      \
	"org.apache.,org.eclipse.,org.springframework.,org.hibernate.,org.jboss.,org.glassfish.," \
	"org.slf4j.,org.postgresql.,io.netty.,io.grpc.,io.undertow.,io.vertx.,io.quarkus.,"       \
	"io.micronaut.,io.lettuce.,reactor.,akka.,okhttp3.,okio.,ch.qos.logback.,redis.clients.," \
	"com.fasterxml.,com.google.common.,com.google.gson.,com.google.protobuf.,com.mysql.,"     \
	"com.zaxxer."
#define JAVA_LOCK_FRAMES                                                                        \
	"ObjectMonitor::enter,ObjectMonitor::EnterI,java.util.concurrent.locks.ReentrantLock.," \
	"java.util.concurrent.locks.ReentrantReadWriteLock$,java.util.concurrent.locks.StampedLock."
/* Idle threads queue for these on a lock, while one of them waits for a connection. */
#define JAVA_ACCEPT_FRAMES "sun.nio.ch.ServerSocketChannelImpl.accept,java.net.ServerSocket.accept"

/* Whether @name starts with one of @prefixes, by commas. */
static bool has_prefix(const char *name, const char *prefixes)
{
	while (*prefixes) {
		size_t length = strcspn(prefixes, ",");

		if (!strncmp(name, prefixes, length))
			return true;
		prefixes += length + !!prefixes[length];
	}
	return false;
}

/* Only from the start of a word: "nfs_" is in __nfs_lookup, but not in kernfs_iop_lookup. */
static bool has_word(const char *name, const char *words)
{
	while (*words) {
		size_t length = strcspn(words, ",");

		for (const char *at = name; (at = strchr(at, *words)); at++) {
			if ((at == name || !isalnum((unsigned char)at[-1])) &&
			    !strncmp(at, words, length))
				return true;
		}
		words += length + !!words[length];
	}
	return false;
}

const struct frame *stack_find(const struct stack *stack, enum frame_kind kind, const char *words)
{
	for (size_t i = 0; i < stack->depth; i++) {
		if (stack->frames[i]->kind == kind && has_word(stack->frames[i]->name, words))
			return stack->frames[i];
	}
	return NULL;
}

/* Just past the innermost frame of @kind; 0 if there is none. */
static size_t end_of(const struct stack *stack, enum frame_kind kind)
{
	size_t end = stack->depth;

	while (end && stack->frames[end - 1]->kind != kind)
		end--;
	return end;
}

static bool is_in_module(const struct frame *frame, const char *modules)
{
	return has_word(strrchr(frame->module, '/') ?: frame->module, modules);
}

static bool is_allocator(const struct frame *frame)
{
	return frame_is_native(frame) && (list_has(ALLOCATOR_FUNCTIONS, frame->name) ||
					  has_prefix(frame->name, ALLOCATOR_PREFIXES) ||
					  is_in_module(frame, ALLOCATOR_MODULES));
}

/* Just past the frame by which the allocator was entered; 0 if it was not. */
static size_t end_of_allocator_call(const struct stack *stack)
{
	for (size_t i = 0; i < stack->depth; i++) {
		if (is_allocator(stack->frames[i]))
			return i + 1;
	}
	return 0;
}

bool stack_is_in_allocator(const struct stack *stack)
{
	return end_of_allocator_call(stack);
}

/* An allocator that is linked in, or a container that calls it, is not the program's own code. */
static struct stack without_allocator_internals(const struct stack *stack)
{
	size_t end = end_of_allocator_call(stack);

	for (size_t i = end; i > 2 && has_prefix(stack->frames[i - 2]->name, CONTAINER_FRAMES); i--)
		end = i - 2;
	return (struct stack){ .depth = end ?: stack->depth, .frames = stack->frames };
}

static bool is_plumbing(const struct frame *frame)
{
	return is_in_module(frame, PLUMBING_MODULES) || has_word(frame->name, PLUMBING_FRAMES) ||
	       is_allocator(frame);
}

/* Just past the program's own frames; 0 if it has none. */
static size_t end_of_program(const struct stack *stack)
{
	size_t end = end_of(stack, FRAME_USER);

	while (end && is_plumbing(stack->frames[end - 1]))
		end--;
	return end && stack->frames[end - 1]->kind == FRAME_USER ? end : 0;
}

bool stack_calls(const struct stack *stack, const char *words)
{
	for (size_t i = end_of_program(stack); i < stack->depth; i++) {
		if (has_word(stack->frames[i]->name, words))
			return true;
	}
	return false;
}

bool stack_takes_java_lock(const struct stack *stack)
{
	bool in_java = false;

	for (size_t i = 0; i < stack->depth; i++) {
		const struct frame *frame = stack->frames[i];

		in_java = in_java || !strcmp(frame->module, JAVA_MODULE);
		if (in_java && has_prefix(frame->name, JAVA_ACCEPT_FRAMES))
			return false;
		if (in_java && has_prefix(frame->name, JAVA_LOCK_FRAMES))
			return true;
	}
	return false;
}

bool stack_has_code(const struct stack *stack)
{
	return end_of(stack, FRAME_USER) || end_of(stack, FRAME_KERNEL);
}

/* Past the first frame of plumbing, which is what the program called. */
static size_t end_of_interest(const struct stack *stack)
{
	size_t user = end_of(stack, FRAME_USER), program = end_of_program(stack);

	return program && program < user ? program + 1 : user ?: stack->depth;
}

/* The C library may have a debug file although the program has none. */
static bool has_source(const struct frame *frame)
{
	return frame->file && !(frame_is_native(frame) && is_plumbing(frame));
}

/* Go's names begin with their package's path, and a dependency's folder has its version. */
static bool is_go_library(const struct frame *frame)
{
	const char *ending = strrchr(frame->file, '.') ?: "";
	char top[16];

	if (!strcmp(frame->file, "<autogenerated>") || !strcmp(frame->file, "_cgo_gotypes.go"))
		return true;
	snprintf(top, sizeof(top), "%.*s", (int)strcspn(frame->name, "./"), frame->name);
	return list_has(".go,.s", ending) &&
	       (list_has(GO_LIBRARY, top) || strstr(frame->file, "@v") ||
		strstr(frame->file, "/runtime/asm_"));
}

static bool has_own_native_source(const struct frame *frame)
{
	if (!has_source(frame))
		return false;
	for (size_t i = 0; i < ARRAY_SIZE(native_library_paths); i++) {
		if (strstr(frame->file, native_library_paths[i]))
			return false;
	}
	return !is_go_library(frame);
}

static bool has_own_source(const struct frame *frame)
{
	if (frame_is_native(frame))
		return has_own_native_source(frame);
	if (!strcmp(frame->module, JAVA_MODULE))
		return frame->file && !has_prefix(frame->name, JAVA_LIBRARY);
	for (size_t i = 0; frame->file && i < ARRAY_SIZE(library_paths); i++) {
		if (strstr(frame->file, library_paths[i]))
			return false;
	}
	/* A script such as /usr/bin/gunicorn only starts a framework. */
	return frame->file &&
	       !(strstr(frame->file, "/bin/") && list_has(TOP_LEVEL_FRAMES, frame->name));
}

typedef bool frame_test(const struct frame *frame);

/* Just past the innermost frame that is @wanted; 0 if there is none. */
static size_t end_of_wanted(const struct stack *stack, frame_test *wanted)
{
	size_t end = stack->depth;

	while (end && !wanted(stack->frames[end - 1]))
		end--;
	return end;
}

/* The program's own functions if it has any in this stack, else its libraries' too. */
static frame_test *source_to_show(const struct stack *stack)
{
	return end_of_wanted(stack, has_own_source) ? has_own_source : has_source;
}

bool stack_has_own_source(const struct stack *stack)
{
	return stack && end_of_wanted(stack, has_own_source);
}

const struct frame *stack_caller(const struct stack *stack)
{
	struct stack outer = without_allocator_internals(stack);
	size_t end = end_of_wanted(&outer, source_to_show(&outer));

	return stack->frames[(end ?: end_of_program(&outer) ?: end_of_interest(&outer)) - 1];
}

bool frame_is_nameless(const struct frame *frame)
{
	return frame->kind == FRAME_MARK || strstr(frame->name, "+0x");
}

const char *stack_stripped_module(const struct stack *stack)
{
	const struct frame *caller = stack_caller(stack);

	return frame_is_native(caller) && frame_is_nameless(caller) ? caller->module : NULL;
}

/* A long name loses its start, which is namespaces and types. */
static void put_name(FILE *file, const char *name, size_t width)
{
	if (strlen(name) <= width)
		fputs(name, file);
	else
		fprintf(file, ELLIPSIS "%s", name + strlen(name) - width + strlen(ELLIPSIS));
}

size_t frame_describe(char *text, size_t size, const struct frame *frame)
{
	if (!frame->file)
		return snprintf(text, size, "%s", frame->name);
	if (!frame->line)
		return snprintf(text, size, "%s (%s)", frame->name, basename(frame->file));
	return snprintf(text, size, "%s (%s:%u)", frame->name, basename(frame->file), frame->line);
}

/* The innermost function has the first claim on the line, then its call, and then its callers. */
static void put_source_code(FILE *file, const struct stack *stack, size_t room)
{
	const struct frame *const *frames = stack->frames;
	frame_test *wanted = source_to_show(stack);
	size_t end = end_of_wanted(stack, wanted), first = end - 1;
	size_t length = frame_describe(NULL, 0, frames[first]);
	const struct frame *call = end < end_of(stack, FRAME_USER) ? frames[end] : NULL;
	char text[MAX_SOURCE_TEXT];

	if (call && length + strlen(STEP) + strlen(call->name) > room)
		call = NULL;
	length += call ? strlen(STEP) + strlen(call->name) : 0;
	for (size_t i = first; i--;) {
		if (!wanted(frames[i]))
			continue;
		length += frame_describe(NULL, 0, frames[i]) + strlen(STEP);
		if (length > room)
			break;
		first = i;
	}
	for (size_t i = first; i < end; i++) {
		if (!wanted(frames[i]))
			continue;
		frame_describe(text, sizeof(text), frames[i]);
		fputs(i > first ? STEP : "", file);
		put_name(file, text, room);
	}
	if (call)
		fprintf(file, STEP "%s", call->name);
}

static void put_native_code(FILE *file, const struct stack *stack, size_t width)
{
	const struct frame *const *frames = stack->frames;
	size_t end = end_of_interest(stack), first = (end_of_program(stack) ?: end) - 1;
	size_t room = width ?: SIZE_MAX / 2, length = strlen(frames[first]->name);
	size_t call_room = 0;

	/* The caller is always shown, and has the first claim on the line. */
	if (first + 1 < end) {
		call_room = MIN(strlen(frames[end - 1]->name),
				MAX(room / 3, room - MIN(room, length + strlen(STEP))));
		room -= call_room + strlen(STEP);
	}
	for (; first && !list_has(START_UP_FRAMES, frames[first - 1]->name); first--) {
		length += strlen(STEP) + strlen(frames[first - 1]->name);
		if (length > room)
			break;
	}
	while (width && frames[first] != stack_caller(stack) && frame_is_nameless(frames[first]))
		first++;
	for (size_t i = first; i < end; i++) {
		fputs(i > first ? STEP : "", file);
		put_name(file, frames[i]->name, call_room && i + 1 == end ? call_room : room);
	}
}

char *stack_describe(const struct stack *stack, size_t width)
{
	struct stack outer = without_allocator_internals(stack);
	char *text = NULL;
	size_t size;
	FILE *file = open_memstream(&text, &size);

	if (!file)
		return NULL;
	if (end_of_wanted(&outer, has_source))
		put_source_code(file, &outer, width ?: SIZE_MAX / 2);
	else
		put_native_code(file, &outer, width);
	if (!fclose(file))
		return text;
	free(text);
	return NULL;
}
