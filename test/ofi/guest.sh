# shellcheck shell=sh
# SPDX-License-Identifier: BSD-2-Clause
# The guest's part "ofi": libfabric's verbs provider on Soft-RoCE. FULL_SIZE runs the whole suite.

# A forked child cannot ring its parent's doorbells, so libfabric is only loaded beforehand, and each
# case starts it. That would read all the kernel's symbols, to look for GPU support.
ofi_suite() {
	printf '%s\n' 'fabric u2.0 nonthreadsafe default libdaplofi.so.2 anydapl.0.1 "roce0 provider=verbs" ""' \
		>"${tap_scratch:?}/ofi.conf"
	DAT_OVERRIDE=$tap_scratch/ofi.conf unshare --mount sh -c 'mount --bind /dev/null /proc/kallsyms && exec "$@"' sh \
		env IPATH_NO_BACKTRACE=1 LD_PRELOAD="libdaplofi.so.2 libfabric.so.1" \
		datconform -t 30 -k "${top_srcdir:?}/test/guest/rxe0.faults" fabric "$@"
}

part_ofi() {
	have "ofi on verbs" "${top_builddir:?}/.libs/libdaplofi.so.2" libfabric-dev || return 0
	[ -n "${FULL_SIZE-}" ] || set -- connect.rejected send.one_message/processes \
		immed.suppressed_waits_for_a_late_receive/processes \
		assume1_progress.read_lands/processes
	nested "ofi on rxe0" ofi_suite "$@"
}
