# shellcheck shell=sh
# SPDX-License-Identifier: BSD-2-Clause
# What the tests of dapltest share. They restart in a network namespace, if one can be had.
# shellcheck disable=SC2034 # the variables are for the tests

if [ -z "${DAPLTEST_ISOLATED-}" ] && "${top_srcdir:?}/test/isolate"; then
	DAPLTEST_ISOLATED=1 exec "$top_srcdir/test/isolate" "$0"
fi

# shellcheck source=test/tools/common.sh
. "${top_srcdir:?}/test/tools/common.sh"

dapltest=$top_builddir/dapltest
faulty=$top_builddir/test/tools/faulty-dapltest
qualifier=$((7000000000 + $$ * 10000))
# An iteration has 6 operations, which send 3072 and 768 bytes, read 3072 and write 12288.
mix='client RW 4096 1 server RW 2048 4 server RR 1024 1 client RR 2048 1
	client SR 1024 3 -f server SR 256 3 -f'

adapters=shm
if [ -n "${DAPLTEST_ISOLATED-}" ] && [ -e "$top_builddir/libdapltcp.la" ]; then
	adapters='shm tcp'
	echo 'tcp u2.0 threadsafe default libdapltcp.so.2 anydapl.2.0 "127.0.0.1" ""' >>"$DAT_OVERRIDE"
else
	tap_skip "the cases on tcp" "needs the provider and a network namespace"
fi

# figure KEY VALUE: in the text in $out.
figure() {
	grep -Eq "^ +$1 +$2\$" "$out" || has "$out" "$1 $2"
}

# passes_mix ITERATIONS THREADS ENDPOINTS COMMAND...
passes_mix() {
	iterations=$1 threads=$2 endpoints=$3 rounds=$(($1 * $2 * $3))
	shift 3
	# shellcheck disable=SC2086 # a list of words
	exits 0 "$@" -i "$iterations" -t "$threads" -w "$endpoints" $mix &&
		has "$out" 'PASS transaction' && figure operations $((rounds * 6)) &&
		figure bytes_sent $((rounds * 3072)) && figure bytes_received $((rounds * 768)) &&
		figure bytes_read $((rounds * 3072)) && figure bytes_written $((rounds * 12288)) &&
		! grep '' "$err"
}

# finds MESSAGE COMMAND...: a test fails, and says why.
finds() {
	finding=$1
	shift
	exits 1 "$@" && has "$err" "$finding" && has "$out" FAIL
}
