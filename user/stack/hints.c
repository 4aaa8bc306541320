// SPDX-License-Identifier: MIT
#include "stack/hints.h"

#include <errno.h>
#include <string.h>

#include "util.h"

static const char *const texts[] = {
	[HINT_NO_SIDEBAND] =
		"perf_event_open was refused, so short-lived processes will lack names; allow it (CAP_PERFMON, or CAP_SYS_ADMIN where kernel.perf_event_paranoid is above 2)",
	[HINT_DENIED] =
		"some stacks are [incomplete] because their process or its files may not be read; that takes CAP_SYS_PTRACE and CAP_DAC_READ_SEARCH",
	[HINT_EXECUTE_ONLY] =
		"some stacks are [incomplete] because their process's user may run its program but not read it; chmod +r would allow that",
	[HINT_BLOCKED] =
		"some stacks are [incomplete] because reading their process or its files blocked; look for a hung mount",
	[HINT_STARVED] =
		"some stacks are [incomplete] because programs started faster than asp could read them; give it more CPU, as with nice -n -10",
	[HINT_MAP_REFUSED] =
		"a perf map was ignored: it must be a regular file, no older than its process, that the process's user or root owns and the user can read",
	[HINT_MAP_TOO_LARGE] =
		"a perf map was ignored: the limits are 128 MB each and 512 MB for all; have the runtime write a fresh one",
	[HINT_MAP_MALFORMED] =
		"a perf map was ignored: none of its lines is \"START SIZE name\", in UTF-8 with hexadecimal numbers",
	[HINT_JIT_NODE] =
		"to name [jit] frames, start node with --perf-basic-prof --interpreted-frames-native-stack",
	[HINT_JIT_JAVA] =
		"to name [jit] frames, start java with -XX:+PreserveFramePointer and write a perf map with: jcmd PID Compiler.perfmap",
	[HINT_JIT_PYTHON] = "to name [jit] frames, start python with -X perf, for a perf map",
	[HINT_JIT_DOTNET] =
		"to name [jit] frames, start .NET with DOTNET_PerfMapEnabled=1, for a perf map",
	[HINT_JIT_OTHER] =
		"to name [jit] frames, have the runtime write a perf map, /tmp/perf-PID.map",
};

static const struct {
	const char *prefix;
	enum hint hint;
} runtimes[] = {
	{ "node", HINT_JIT_NODE },        { "libnode.", HINT_JIT_NODE },
	{ "libjvm.", HINT_JIT_JAVA },     { "python", HINT_JIT_PYTHON },
	{ "libpython", HINT_JIT_PYTHON }, { "libcoreclr.", HINT_JIT_DOTNET },
};

void hints_give(struct hints *hints, enum hint hint)
{
	if (hints->say && !(hints->given & 1U << hint))
		hints->say(hints->ctx, texts[hint]);
	hints->given |= 1U << hint;
}

void hints_explain(struct hints *hints, int err)
{
	if (err == -EACCES || err == -EPERM)
		hints_give(hints, HINT_DENIED);
	else if (err == -ENOKEY)
		hints_give(hints, HINT_EXECUTE_ONLY);
	else if (err == -ETIME)
		hints_give(hints, HINT_BLOCKED);
}

enum hint hint_for_runtime(const char *path)
{
	const char *name = basename(path);

	for (size_t i = 0; i < ARRAY_SIZE(runtimes); i++) {
		if (!strncmp(name, runtimes[i].prefix, strlen(runtimes[i].prefix)))
			return runtimes[i].hint;
	}
	return HINT_JIT_OTHER;
}
