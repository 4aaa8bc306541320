// SPDX-License-Identifier: MIT
#include "sys/errno_name.h"

#include "util.h"

/* The kernel's own, which a program never sees but a tracer does. */
#define FIRST_KERNEL_ERRNO 512
static const char *const kernel_errnos[] = {
	"ERESTARTSYS", "ERESTARTNOINTR", "ERESTARTNOHAND", "ENOIOCTLCMD", "ERESTART_RESTARTBLOCK",
};

struct errno_name errno_name(int number)
{
	unsigned int internal = number - FIRST_KERNEL_ERRNO;
	const char *known = internal < ARRAY_SIZE(kernel_errnos) ? kernel_errnos[internal]
								 : strerrorname_np(number);
	struct errno_name name;

	if (known)
		snprintf(name.text, sizeof(name.text), "%s", known);
	else
		snprintf(name.text, sizeof(name.text), "errno_%d", number);
	return name;
}
