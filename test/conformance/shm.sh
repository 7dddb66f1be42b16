# shellcheck shell=sh
# SPDX-License-Identifier: BSD-2-Clause
# Sets up a private dat.conf for the scripts that run the conformance suite on shm.

# shellcheck source=test/tap.sh
. "${top_srcdir:?}/test/tap.sh"
# shellcheck disable=SC2034 # for the scripts that source this file
datconform=${top_builddir:?}/test/conformance/datconform
export DAT_OVERRIDE="$tap_scratch/dat.conf"
: >"$DAT_OVERRIDE"

# shm_entry NAME PARAMETERS
shm_entry() {
	printf '%s u2.0 nonthreadsafe default libdaplshm.so.2 anydapl.0.1 "127.0.0.1 %s" ""\n' \
		"$1" "$2" >>"$DAT_OVERRIDE"
}
