# shellcheck shell=sh
# SPDX-License-Identifier: BSD-2-Clause
# Opening a verbs adapter: each form of parameters, and each way to fail.
# shellcheck disable=SC2154 # tap_scratch is tap.sh's

# entry PARAMETERS [LIBRARY]: defines the adapter "x". Call it in a subshell.
entry() {
	export DAT_OVERRIDE="$tap_scratch/x.conf"
	echo "x u2.0 nonthreadsafe default ${2:-libdaplverbs.so.2} dapl.2.0 \"$1\" \"\"" \
		>"$DAT_OVERRIDE"
}

# same SEEN EXPECTED
same() {
	[ "$1" = "$2" ] || ! printf 'seen:     %s\nexpected: %s\n' "$1" "$2"
}

# opens PARAMETERS 'DEVICE PORT ADDRESS' [LIBRARY]: and says nothing else.
opens() {
	entry "$1" "${3-}"
	same "$(datopen x 2>&1)" "$2"
}

# says MESSAGE COMMAND...: the command fails, and its one line of errors ends with the message.
says() {
	message=$1
	shift
	! "$@" 2>"$tap_scratch/errors" && cat "$tap_scratch/errors" &&
		same "$(wc -l <"$tap_scratch/errors")" 1 &&
		case $(cat "$tap_scratch/errors") in *"x: $message") ;; *) false ;; esac
}

# refuses PARAMETERS MESSAGE [NAME=VALUE...]
refuses() {
	entry "$1"
	message=$2
	shift 2
	says "$message" env "$@" datopen x
}

opens_by_default() {
	same "$(DAT_OVERRIDE=${top_builddir:?}/dat/dat.conf datopen verbs 2>&1)" "$1"
}

# Hides Debian's providers, as on a machine that has only ours.
opens_without() {
	mkdir -p "$tap_scratch/hidden" && entry "$1" "$tap_scratch/hidden/$3" &&
		same "$(datopen x 2>&1)" "$2"
}

part_parameters() {
	rxe='rxe0 1 192.0.2.1' siw='siw0 1 198.51.100.1'
	printf '%s\n' '198.51.100.1 node7-ib' '192.0.2.1 ib7 mlx5_7' >"$tap_scratch/hosts"
	mount --bind "$tap_scratch/hosts" /etc/hosts

	tap_run "the default dat.conf opens the first device" opens_by_default "$rxe"
	for parameters in '' roce0 'roce0 0' 'roce0 1' '192.0.2.1 0' rxe0 'rxe0 0' 'rxe0 1'; do
		tap_run "parameters '$parameters'" opens "$parameters" "$rxe"
	done
	for parameters in 'iwarp0 0' 198.51.100.1 'node7-ib 0' 'siw0 1'; do
		tap_run "parameters '$parameters'" opens "$parameters" "$siw"
	done
	tap_run "an IPv6 address on RoCE" opens '2001:db8:1::1 0' 'rxe0 1 2001:db8:1::1'
	tap_run "an IPv6 address on iWARP" opens '2001:db8:2::1 0' 'siw0 1 2001:db8:2::1'
	for name in ib7 mlx5_7; do
		tap_run "$name is not looked up as a host" refuses "$name 0" \
			"no device, interface or host is named \"$name\" (devices: rxe0, siw0)"
	done
	tap_run "an old entry for libdaplofa" opens_without 'roce0 0' "$rxe" libdaplofa.so.2
	for library in libdaploscm.so.2 libdaploucm.so.2 libdaplomcm.so.2; do
		tap_run "an old entry for $library" opens_without 'rxe0 1' "$rxe" $library
	done
}

cannot_lock() {
	entry 'roce0 0'
	says 'cannot register 4194304 bytes: Cannot allocate memory; the locked-memory limit (ulimit -l) is 1024 KiB' \
		prlimit --memlock=1048576 setpriv --bounding-set -ipc_lock datopen x 4194304
}

leaks_nothing() {
	entry "$1"
	datopen -l x
}

part_failures() {
	devices='(devices: rxe0, siw0)'
	tap_run "no such device" refuses 'mlx4_0 1' \
		"no device, interface or host is named \"mlx4_0\" $devices"
	tap_run "no such port" refuses 'rxe0 2' 'rxe0 has no port 2; its last is 1'
	tap_run "no RDMA on the interface" refuses 'lo 0' \
		"no RDMA device serves 127.0.0.1 on lo $devices"
	tap_run "another host's address" refuses '192.0.2.9 0' \
		'192.0.2.9 is not an address of this host'
	tap_run "a bad setting" refuses 'roce0 0' 'DAPL_RNR_RETRY is "8", not a number from 0 to 7' \
		DAPL_RNR_RETRY=8
	tap_run "the locked-memory limit" cannot_lock
	for parameters in '' 'roce0 0' 'siw0 1'; do
		tap_run "a failed open of '$parameters' leaks nothing" leaks_nothing "$parameters"
	done

	nested rxe0 datverbs -t 30 rxe0 link.a_port_that_goes_down_is_reported
	ip link set roce0 down
	tap_run "a port that is down" refuses 'rxe0 1' 'port 1 of rxe0 is down'
	tap_run "an interface that is down" refuses 'roce0 0' 'port 1 of rxe0 is down'
	tap_run "the default passes over a port that is down" opens '' 'siw0 1 198.51.100.1'
	ip -4 address flush dev iwarp0
	tap_run "a port with only IPv6" opens 'siw0 1' 'siw0 1 2001:db8:2::1'
	ip address flush dev iwarp0
	tap_run "an interface with no address" refuses 'iwarp0 0' 'interface iwarp0 has no IP address'
	tap_run "a port with no address" refuses 'siw0 1' \
		'port 1 of siw0 has no IP address on its interface'
	tap_run "no port with an address" refuses '' \
		"no active RDMA port has an IP address on its interface $devices"
	ip link set iwarp0 down
	tap_run "every port down" refuses '' "every RDMA port is down $devices"
}
