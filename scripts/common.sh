# shellcheck shell=sh
# SPDX-License-Identifier: BSD-2-Clause
# Installing packages and building, for scripts that have changed to the top of the source tree.

top=$PWD

say() {
	printf '== %s\n' "$*" >&2
}

die() {
	printf '%s: %s\n' "${0##*/}" "$*" >&2
	exit 1
}

apt_get() {
	set -- env DEBIAN_FRONTEND=noninteractive apt-get -qq -o DPkg::Lock::Timeout=300 "$@"
	[ "$(id -u)" -eq 0 ] || set -- sudo "$@"
	"$@"
}

# install_packages GROUP...: installs what is missing from these groups of packages.txt.
install_packages() {
	if ! command -v apt-get >/dev/null; then
		say "No apt-get here: assuming that the likes of scripts/packages.txt are installed"
		return
	fi
	wanted=$(for group; do
		sed -n "s/^${group}[[:blank:]]//p" scripts/packages.txt
	done | tr ' ' '\n' | sort -u)
	set --
	for package in $wanted; do
		dpkg-query -Wf '${db:Status-Status}\n' "$package" 2>/dev/null | grep -qx installed ||
			set -- "$@" "$package"
	done
	[ $# -gt 0 ] || return 0
	say "Installing Debian packages: $*"
	{ apt_get update && apt_get install --no-install-recommends "$@" >/dev/null; } ||
		die "cannot install them; as root, run: apt-get install $*"
}

# The guest makes its kernel from Debian's packages on first use, so apt's lists must be current.
install_guest() {
	install_packages guest
	! "$top/test/guest/rdma-vm" --prepared && command -v apt-get >/dev/null || return 0
	say "Updating apt's lists, to fetch a kernel for the test guest"
	apt_get update
}

# logged FILE COMMAND...: sends the command's output to the file, and shows it only on failure.
logged() {
	log=$1
	shift
	"$@" >"$log" 2>&1 && return
	cat "$log" >&2
	die "failed: $*"
}

# configure_in DIRECTORY [OPTION...]: configures a build there, and changes to it.
configure_in() {
	mkdir -p "$1" && cd "$1" || exit
	shift
	say "Configuring in $PWD"
	# Other builds may be using these files, and make keeps them up to date.
	[ -f "$top/Makefile.in" ] || logged autoreconf.out autoreconf -i "$top"
	logged configure.out "$top/configure" "$@"
}

# build [ARGUMENT...]: runs make quietly.
build() {
	say "Building in $PWD"
	logged make.out make -j"$(nproc)" "$@"
}

# build_and_run TESTS ARGUMENT...: builds only the software providers and what the arguments name.
build_and_run() {
	only=$1
	shift
	logged make.out make dat/defaults.h
	build libdaplshm.la libdapltcp.la libdaplauto.la "$@"
	make check-TESTS check_PROGRAMS= check_LTLIBRARIES= TESTS="$only"
}
