# shellcheck shell=sh
# SPDX-License-Identifier: BSD-2-Clause
# The part that forces Soft-iWARP's races, by the parameters of ./siw.sed; ./parts sources it.

# siw_set CORRECTED ACCEPT_DELAY_MS SEND_DELAY_MS
siw_set() {
	for parameter in corrected accept_delay_ms send_delay_ms; do
		echo "$1" >/sys/module/siw/parameters/$parameter || return
		shift
	done
}

part_races() {
	faults=${here:?}/siw-races.faults
	remaining=$(sed -n 's/^\(races[^ ]*\).*/\1/p' "$faults")
	tap_run "siw0: its races can be forced" siw_set 0 300 200
	# shellcheck disable=SC2046,SC2086 # lists
	{
		nested "siw0, races forced" datverbs -t 30 siw0 \
			$(datverbs -l | grep ^races | grep -vF "$remaining")
		# One of these cases is expected to time out.
		siw_set 0 1500 200
		nested "siw0, races forced" datverbs -t 3 -k "$faults" siw0 $remaining
		siw_set 1 300 200
		nested "siw0, races forced and corrected" datverbs -t 30 siw0 $remaining
	}
	siw_set 1 0 0
}
