# shellcheck shell=sh
# SPDX-License-Identifier: BSD-2-Clause
# The guest's part "ofi": libfabric's verbs provider on Soft-RoCE. FULL_SIZE runs all that applies.

# Each case has to start libfabric for itself, so it is only loaded beforehand.
preloaded() {
	env IPATH_NO_BACKTRACE=1 LD_PRELOAD="libdaplofi.so.2 libfabric.so.1" "$@"
}

# Starting libfabric is most of each case's time, so each processor gets half of them.
ofi_whole_suite() {
	for half in 0 1; do
		# shellcheck disable=SC2046 # a list
		nested "ofi on rxe0" preloaded datconform -t 30 -k "${top_srcdir:?}/test/ofi/verbs.faults" \
			ofi-rxe0 $(datconform -l | awk "int(NR / 2) % 2 == $half") \
			>"${tap_scratch:?}/half$half" &
	done
	wait
	cat "$tap_scratch/half0" "$tap_scratch/half1"
}

ofi_suite() {
	[ -z "${FULL_SIZE-}" ] || { ofi_whole_suite; return; }
	set -- connect.accepted connect.rejected send.one_message/processes \
		immed.suppressed_waits_for_a_late_receive/processes \
		assume1_progress.read_lands/processes \
		assume11_delivery.write_covers_earlier_sends/processes
	nested "ofi on rxe0" preloaded datconform -t 30 ofi-rxe0 "$@"
}

ofi_rma() {
	[ -n "${FULL_SIZE-}" ] || set -- data.scattered notify.both_ways_before_either_looks
	nested "ofi on rxe0, one-sided" preloaded rmacheck -t 30 ofi-rxe0 "$@"
}

ofi_debian() {
	have_reference "Debian's programs on ofi" || return 0
	if [ -n "${FULL_SIZE-}" ]; then
		debian "ofi on rxe0" ofi-rxe0 --
	else
		debian "ofi on rxe0" ofi-rxe0 -- dtest dtestcm dapltest-T-V
	fi
}

child_is_refused() {
	! FORK=1 "${top_builddir:?}/test/ofi/.libs/tenant" ofi-rxe0 2>"${tap_scratch:?}/errors" &&
		cat "$tap_scratch/errors" && grep -q 'not opened' "$tap_scratch/errors" &&
		grep -q 'forked after libfabric started' "$tap_scratch/errors"
}

# chooses PARAMETERS PROVIDER
chooses() {
	entry "$1" libdaplofi.so.2
	"${top_builddir:?}/.libs/datinfo" -v x | grep -E "DAT_OFI_PROVIDER +$2\$"
}

# The trial of signals forks after it has opened an adapter.
ofi_trials() {
	[ -z "${FULL_SIZE-}" ] || nested "ofi on rxe0" preloaded dattrials -t 60 ofi-rxe0 revoke
}

part_ofi() {
	have "ofi on verbs" "${top_builddir:?}/.libs/libdaplofi.so.2" libfabric-dev || return 0
	# At each start libfabric would read all the kernel's symbols, to look for GPU support.
	mount --bind /dev/null /proc/kallsyms
	# libfabric offers only ofi_rxd if an earlier part has left "localhost" unknown.
	tap_run "ofi on rxe0: verbs is under rxm" chooses 'roce0 provider=verbs' 'verbs;ofi_rxm'
	tap_run "ofi at an iWARP device's address is on tcp" chooses iwarp0 'tcp(;ofi_rxm)?'
	ofi_suite
	ofi_rma
	ofi_debian
	ofi_trials
	tap_run "ofi on rxe0: a forked child is refused" child_is_refused
	umount /proc/kallsyms
}
