# SPDX-License-Identifier: MIT
# shellcheck shell=bash
#
# What the scripts that read a runtime's layout from its headers share.

# print_layouts INCLUDE_PATH... < PROGRAM: builds and runs the C program with each list of folders.
# It prints the members of a struct with PUT(name, value).
print_layouts() {
	local path

	work=$(mktemp -d)
	trap 'rm -rf "$work"' EXIT
	cat - > "$work/layout.c"
	echo '/* SPDX-License-Identifier: MIT */'
	echo "/* Made by scripts/${0##*/}. The same on x86-64 and arm64. */"
	for path; do
		CPATH=$path "${CC:-cc}" -w "$work/layout.c" -o "$work/layout" \
			-D'PUT(name, value)=printf("\t." #name " = %zu,\n", (size_t)(value))'
		"$work/layout"
	done
}
