// SPDX-License-Identifier: MIT
// As lines_c.c, with a namespace and a template.
#include <unistd.h>

#include "frames.h"

namespace shop
{
template <typename Price> struct Cart {
	__attribute__((always_inline)) void reserve()
	{
		UNTIL_SLEPT(usleep(20000)); // in shop::Cart<long>::reserve
		NO_TAIL_CALL();
	}
};

KEEP void checkout()
{
	Cart<long>().reserve(); // in shop::checkout
}
} // namespace shop

int main()
{
	shop::checkout(); // in main
	return 0;
}
