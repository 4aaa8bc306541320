# SPDX-License-Identifier: MIT
# shellcheck shell=bash
#
# Sourced by scripts that have changed to the top of the tree.

set -euo pipefail
shopt -s inherit_errexit
PATH=$PATH:/usr/sbin:/sbin

die() {
	echo "${0##*/}: $*" >&2
	exit 1
}

as_root() {
	if ((EUID)); then
		command -v sudo > /dev/null || die "run this as root, or install sudo"
		sudo "$@"
	else
		"$@"
	fi
}

# packages LIST...: prints the entries of those files in scripts/packages.
packages() {
	(cd scripts/packages && sed '/^#/d; /^$/d' "$@")
}

# The time that pages and packages bear, so that one commit always gives the same files.
release_time() {
	echo "${SOURCE_DATE_EPOCH:-$(git log -1 --format=%ct 2> /dev/null || date +%s)}"
}
