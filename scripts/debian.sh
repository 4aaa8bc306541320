# SPDX-License-Identifier: MIT
# shellcheck shell=bash
#
# Unpacks Debian packages of any release and architecture into a cache, through
# a private apt state. Nothing is installed and the machine's apt is untouched.

. scripts/common.sh

CACHE=${XDG_CACHE_HOME:-$HOME/.cache}/asp

# The Debian mirror that this machine's apt uses. Derivatives such as Ubuntu
# use none, but python-apt-common tells them Debian's default.
debian_mirror() {
	local uri=${DEBIAN_MIRROR:-} template=/usr/share/python-apt/templates/Debian.info

	[ -n "$uri" ] || uri=$(apt_uri Debian)
	[ -n "$uri" ] || [ ! -r $template ] ||
		uri=$(sed -n 's|^BaseURI: \(.*/debian\)/*$|\1|p' $template | head -n 1)
	[ -n "$uri" ] || die "apt knows no Debian mirror: set DEBIAN_MIRROR to the URL of one"
	echo "${uri%/}"
}

apt_uri() {
	# shellcheck disable=SC2016 # apt expands it
	apt-get indextargets --format '$(REPO_URI)' "Label: $1" | sed -n 1p
}

# debian_open SUITE ARCH: points debian_apt at fresh lists of that release.
debian_open() {
	local suite=$1 arch=$2 dir=$CACHE/apt/$1-$2 mirror security
	local keyring=/usr/share/keyrings/debian-archive-keyring.gpg

	[ -r $keyring ] || die "install debian-archive-keyring to verify Debian's packages"
	mirror=$(debian_mirror)
	security=$(apt_uri Debian-Security)
	mkdir -p "$dir"/{lists/partial,archives/partial,none}
	exec 8> "$dir/lock"
	flock 8
	: > "$dir/status"
	cat > "$dir/sources.list" <<-END
		deb [signed-by=$keyring] $mirror $suite main
		deb [signed-by=$keyring] ${security:-$mirror-security} ${suite%-backports}-security main
	END
	cat > "$dir/apt.conf" <<-END
		APT::Architecture "$arch";
		APT::Architectures { "$arch"; };
		APT::Install-Recommends "false";
		APT::Sandbox::User "$(id -un)";
		Acquire::Languages "none";
		Acquire::Retries "3";
		Debug::NoLocking "true";
		Dir::Cache "$dir";
		Dir::Cache::pkgcache "pkgcache.bin";
		Dir::Etc::Preferences "$dir/none/preferences";
		Dir::Etc::PreferencesParts "$dir/none";
		Dir::Etc::SourceList "$dir/sources.list";
		Dir::Etc::SourceParts "$dir/none";
		Dir::State "$dir";
		Dir::State::status "$dir/status";
	END
	DEBIAN_DIR=$dir
	if [ -z "$(find "$dir" -maxdepth 1 -name updated -mmin -60)" ]; then
		debian_apt apt-get -qq update --error-on=any
		touch "$dir/updated"
	fi
}

# Read after the machine's own settings, so that its proxy still applies.
debian_apt() {
	"$1" -c "$DEBIAN_DIR/apt.conf" "${@:2}"
}

# debian_unpack DIR PACKAGE...: those packages alone, and a database of them for dpkg-query.
debian_unpack() {
	local dest=$1 database=$1/var/lib/dpkg debs deb

	debs=$(mktemp -d "$DEBIAN_DIR/debs.XXXXXX")
	(cd "$debs" && debian_apt apt-get -qq download "${@:2}")
	mkdir -p "$database/info"
	for deb in "$debs"/*.deb; do
		dpkg-deb --fsys-tarfile "$deb" | tar -xv --keep-directory-symlink -C "$dest" |
			sed 's|^\./$|./.|; s|^\.||' > "$database/info/$(dpkg-deb -f "$deb" Package).list"
		printf '%s\nStatus: install ok unpacked\n\n' "$(dpkg-deb -f "$deb")" >> "$database/status"
	done
	rm -r "$debs"
}

# debian_kernel META: the packages behind a meta-package. Their names hold an ABI number that ages.
debian_kernel() {
	debian_apt apt-cache depends --recurse --important "$1" | grep -E '^linux-(image|binary|modules)-[0-9]'
}

# debian_unpack_tree DIR PACKAGE...: them and all they depend on, with a merged /usr.
debian_unpack_tree() {
	local dest=$1 folder packages

	for folder in bin sbin lib lib64; do
		mkdir -p "$dest/usr/$folder"
		ln -s usr/$folder "$dest/$folder"
	done
	packages=$(debian_apt apt-get -qq --simulate install "${@:2}" | awk '$1 == "Inst" { print $2 }')
	# shellcheck disable=SC2086 # one word each
	debian_unpack "$dest" $packages
}

# cached NAME FUNCTION ARG...: prints a folder that `FUNCTION DIR ARG...` fills the first
# time, and again when the function or its arguments change.
cached() {
	local dir

	dir=$CACHE/$1-$({ declare -f "$2" && echo "${@:3}"; } | sha256sum | cut -c 1-8)
	mkdir -p "$CACHE"
	(
		flock 9
		[ ! -d "$dir" ] || exit 0
		echo "  FETCH    $dir"
		rm -rf "$dir.new"
		mkdir "$dir.new"
		"$2" "$dir.new" "${@:3}"
		mv "$dir.new" "$dir"
	) 9> "$dir.lock" >&2
	echo "$dir"
}

# Decompresses an x86 bzImage into the ELF file inside; see boot.rst in the kernel's documentation.
bzimage_to_elf() {
	local image=$1 sectors offset length

	sectors=$(od -An -tu1 -j $((0x1f1)) -N1 "$image")
	read -r offset length < <(od -An -tu4 -j $((0x248)) -N8 "$image")
	# The payload is xz or zstd, both of which zstd reads, and then four bytes of size.
	dd if="$image" iflag=skip_bytes,count_bytes bs=1M status=none \
		skip=$(((sectors + 1) * 512 + offset)) count=$((length - 4)) | zstd -dc
}

# unpack_kernel SUITE ARCH META DIR: leaves DIR/vmlinux, uncompressed, and DIR/lib/modules.
unpack_kernel() {
	local arch=$2 dir=$4

	debian_open "$1" "$arch"
	mkdir -p "$dir/usr/lib"
	ln -sfn usr/lib "$dir/lib"
	# shellcheck disable=SC2046 # one word each
	debian_unpack "$dir" $(debian_kernel "$3")
	if [ "$arch" = amd64 ]; then
		bzimage_to_elf "$dir"/boot/vmlinuz-* > "$dir/vmlinux"
	else
		ln "$dir"/boot/vmlinuz-* "$dir/vmlinux"
	fi
}
