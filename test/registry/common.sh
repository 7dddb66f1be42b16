# shellcheck shell=sh disable=SC2034
# SPDX-License-Identifier: BSD-2-Clause
# What the registry's test scripts share. They run in their scratch directory.

: "${top_srcdir:?}" "${top_builddir:?}"
. "$top_srcdir/test/tap.sh"

here=$top_srcdir/test/registry
include=$top_srcdir/dat/include
libs=$top_builddir/.libs
probe=$top_builddir/test/registry/probe

cd "$tap_scratch" || exit
unset DAT_DBG_TYPE DAT_DBG_DEST DAPL_DBG_TYPE DAPL_DBG_DEST DAT_FALLBACK
export DAT_OVERRIDE=dat.conf LC_ALL=C PYTHONDONTWRITEBYTECODE=1

# entry NAME [PARAMETERS [LIBRARY]]
entry() {
	printf '%s u2.0 nonthreadsafe default %s acme.1.0 "%s" ""\n' \
		"$1" "${3:-libmockprov.so.2}" "${2-}"
}

# gives OUTPUT ERRORS COMMAND...: the command prints OUTPUT, and one line on stderr that matches the
# basic regular expression ERRORS, or nothing there if ERRORS is empty.
gives() {
	output=$1 errors=$2
	shift 2
	timeout 120 "$@" >out 2>err
	status=$?
	cat out err
	[ $status -le 1 ] && [ "$(cat out)" = "$output" ] || return
	if [ -z "$errors" ]; then
		[ ! -s err ]
	else
		[ "$(wc -l <err)" -eq 1 ] && grep -aq -- "$errors" err
	fi
}

# system_library NAME: the path of the distribution's copy, if it has one that is not ours.
system_library() {
	for path in "/usr/lib/$($CC -print-multiarch)/$1" "/usr/lib64/$1"; do
		if [ -e "$path" ] && ! grep -q anydapl "$path"; then
			echo "$path"
			return
		fi
	done
	return 1
}

need_python() {
	command -v python3 >/dev/null && return
	echo '1..0 # SKIP python3 is not installed'
	exit 0
}
