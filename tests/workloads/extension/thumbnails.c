// SPDX-License-Identifier: MIT
/* A Python extension that leaks its scratch buffer. */
#include <Python.h>

#include "../frames.h"

static KEEP PyObject *scale_image(PyObject *module, PyObject *size)
{
	size_t bytes = PyLong_AsSize_t(size);
	char *scratch = malloc(bytes);

	/* NOLINTNEXTLINE(clang-analyzer-unix.Malloc) */
	return scratch ? PyBytes_FromStringAndSize(memset(scratch, 1, bytes), 1) : PyErr_NoMemory();
}

static PyMethodDef methods[] = { { "scale", scale_image, METH_O, NULL }, { NULL } };
static PyModuleDef module = { PyModuleDef_HEAD_INIT, "thumbnails", .m_methods = methods };

PyMODINIT_FUNC PyInit_thumbnails(void)
{
	return PyModule_Create(&module);
}
