# shellcheck shell=sh
# SPDX-License-Identifier: BSD-2-Clause
# Gives the ofi provider's tests an adapter over loopback for each fabric that can run here: "ofi" is
# libfabric's tcp, and "udp" and "shm" are those providers. "sim" is the profile of test/fabric that
# FI_SIM_PROFILE names.

# libfabric's shm leaves a file for each process that is killed.
if [ -z "${OFI_OWN_SHM-}" ]; then
	export OFI_OWN_SHM=1
	flags=--mount drop=
	[ "$(id -u)" -eq 0 ] || flags='--mount --map-current-user --keep-caps' \
		drop='setpriv --inh-caps=-all --ambient-caps=-all'
	# shellcheck disable=SC2016,SC2086 # a script for the inner shell, and lists
	! unshare $flags mount -t tmpfs none /dev/shm 2>/dev/null ||
		exec unshare $flags sh -c 'mount -t tmpfs none /dev/shm && exec "$@"' - $drop "$0" "$@"
fi

# shellcheck source=test/conformance/tcp.sh
. "${top_srcdir:?}/test/conformance/tcp.sh"
loopback_entry ofi ofi provider=tcp
for provider in udp shm sim; do
	loopback_entry $provider ofi provider=$provider
done
export LD_LIBRARY_PATH="${top_builddir:?}/.libs${FABRIC_LIBDIR:+:$FABRIC_LIBDIR}"

# cases PROGRAM ARGUMENT...: a runner under test/, with libfabric started once for all its cases.
cases() {
	program=${top_builddir:?}/test/${1%/*}/.libs/${1#*/}
	shift
	LD_PRELOAD=$top_builddir/.libs/libofiwarm.so \
		ASAN_OPTIONS=${ASAN_OPTIONS-}:verify_asan_link_order=0 "$program" "$@"
}

# suite NAME COMMAND...: the command's TAP becomes part of this test's.
suite() {
	name=$1
	shift
	"$@" >"${tap_scratch:?}/tap" 2>"$tap_scratch/errors"
	status=$? failures=${tap_failures:?}
	while IFS= read -r line; do
		case $line in
		'ok '*) tap_ok "$name: ${line#* - }" ;;
		'not ok '*) tap_not_ok "$name: ${line#* - }" ;;
		'#'*) printf '%s\n' "$line" ;;
		esac
	done <"$tap_scratch/tap"
	[ $status -eq 0 ] || [ "$tap_failures" -gt "$failures" ] ||
		tap_not_ok "$name: exit status $status" "$tap_scratch/errors"
}

# The cases that move data, for the fabrics that do not get the whole suite.
transfer_cases() {
	[ -n "${FULL_SIZE-}" ] || echo 'assume1*/processes' 'assume[234]*/processes' \
		'atomic.*/processes' 'disconnect.*/processes' 'immed.*/processes' \
		'pipeline.*/processes' 'rdma.*/processes' 'remote_errors.*/processes' \
		'send.*/processes' 'transfer.*/processes'
}

# Starting libfabric is most of each program's time.
debian_programs() {
	[ -n "${FULL_SIZE-}" ] || set -- "$1" dtest dtestcm dtestsrq dtestx dapltest-T-V dapltest-P-RR
	adapter=$1
	shift
	"$top_srcdir/test/debian/run" -n -b 65536 -c 100 "$adapter" 127.0.0.1 "$@"
}
