# shellcheck shell=sh
# SPDX-License-Identifier: BSD-2-Clause
# Sets up a private dat.conf for the scripts that test the tcp and auto providers over loopback.

# shellcheck source=test/conformance/shm.sh
. "${top_srcdir:?}/test/conformance/shm.sh"

# loopback_entry NAME PROVIDER [PARAMETERS]
loopback_entry() {
	printf '%s u2.0 nonthreadsafe default libdapl%s.so.2 anydapl.0.1 "127.0.0.1 %s" ""\n' \
		"$1" "$2" "${3-}" >>"$DAT_OVERRIDE"
}

# isolated COMMAND...: in a network namespace if one can be had, where no other test takes ports.
isolated() {
	"$top_srcdir/test/isolate" "$@"
}
