// SPDX-License-Identifier: MIT
/* usage: embed_python LIBPYTHON ARGUMENTS... Runs Python from its shared library. */
#include <dlfcn.h>
#include <err.h>
#include <stdlib.h>

int main(int argc, char **argv)
{
	void *library = argc > 1 ? dlopen(argv[1], RTLD_NOW | RTLD_GLOBAL) : NULL;
	int (*python_main)(int, char **) = library ? dlsym(library, "Py_BytesMain") : NULL;

	if (!python_main)
		errx(EXIT_FAILURE, "no Python: %s", dlerror());
	return python_main(argc - 1, argv + 1);
}
