// SPDX-License-Identifier: MIT
/* Native frames for a script to have between its own. */
#include "frames.h"

KEEP void native_inner(void (*callback)(void))
{
	callback();
	NO_TAIL_CALL();
}

KEEP void native_outer(void (*callback)(void))
{
	native_inner(callback);
	NO_TAIL_CALL();
}
