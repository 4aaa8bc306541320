// SPDX-License-Identifier: MIT
#include "stack/runtime.h"

extern const struct runtime dotnet_runtime, go_runtime, java_runtime, node_runtime,
	perf_map_runtime, php_runtime, python_runtime, ruby_runtime;

const struct runtime *const runtimes[] = {
	&go_runtime,  &java_runtime, &node_runtime,     &dotnet_runtime, &python_runtime,
	&php_runtime, &ruby_runtime, &perf_map_runtime, /* last, since it takes any generated code
							 */
	NULL,
};
