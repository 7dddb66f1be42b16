# shellcheck shell=sh disable=SC2034
# SPDX-License-Identifier: BSD-2-Clause
# What the tests of installing share. They run in their scratch directory, outside the checkout.

: "${top_srcdir:?}" "${TARBALL:?run make check-install}"
# shellcheck source=test/tap.sh
. "$top_srcdir/test/tap.sh"

umask 022
chmod 755 "$tap_scratch"
cd "$tap_scratch" || exit
unset CFLAGS LD_LIBRARY_PATH MAKEFLAGS MAKELEVEL MFLAGS
export LC_ALL=C

release=$(basename "$TARBALL" .tar.gz)
version=${release#*-}

# Optimizing is most of a build's time.
[ -n "${FULL_SIZE-}" ] && cflags=-O2 || cflags=-O0

skip_all() {
	echo "1..0 # SKIP $1"
	exit
}

# step NAME COMMAND...: a test that the later ones depend on.
step() {
	failures=$tap_failures
	tap_run "$@"
	[ "$tap_failures" -ne "$failures" ] || return 0
	tap_done
	exit
}

# shows_none PATTERN COMMAND...: the command succeeds, and no line of its output matches.
shows_none() {
	pattern=$1
	shift
	"$@" >"$tap_scratch/shown" && ! grep -E "$pattern" "$tap_scratch/shown"
}

# ran_unprivileged FILE: checks the output of ./example.
ran_unprivileged() {
	cat "$1" && grep -q '^The example ran as user [1-9]' "$1"
}
