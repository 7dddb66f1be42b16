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

# opens_with NAME=VALUE PARAMETERS 'DEVICE PORT ADDRESS'
opens_with() {
	export "${1?}"
	opens "$2" "$3"
}

# connects_by CM PARAMETERS LIBRARY
connects_by() {
	mkdir -p "$tap_scratch/hidden" && entry "$2" "$tap_scratch/hidden/$3" &&
		"${top_builddir:?}/.libs/datinfo" -v x | grep -E "DAT_VERBS_CM\\W+$1"
}

# warns PARAMETERS NAME=VALUE MESSAGE: the adapter opens, and two opens print the message once.
warns() {
	entry "$1"
	env "$2" datverbs -t 30 x device.loopback_means_the_adapter >"$tap_scratch/out" 2>&1 &&
		same "$(sed -n 's/.*anydapl: x: //p' "$tap_scratch/out")" "$3"
}

part_parameters() {
	rxe='rxe0 1 192.0.2.1' siw='siw0 1 198.51.100.1'
	printf '%s\n' '127.0.0.1 localhost' '198.51.100.1 node7-ib' '192.0.2.1 ib7 mlx5_7' \
		>"$tap_scratch/hosts"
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
		tap_run "an old entry for $library" connects_by socket 'rxe0 1' $library
	done
	tap_run "an old entry for libdaploscm, with cm=rdmacm" \
		connects_by rdmacm 'rxe0 1 cm=rdmacm' libdaploscm.so.2
	tap_run "an old entry for libdaplofa connects as that does" \
		connects_by rdmacm 'rxe0 1' libdaplofa.so.2
	tap_run "cm=socket keeps the entry's address" opens 'roce0 0 cm=socket' "$rxe"
	tap_run "cm=socket takes DAPL_SCM_NETDEV's" opens_with DAPL_SCM_NETDEV=iwarp0 \
		'rxe0 1 cm=socket' 'rxe0 1 198.51.100.1'
	tap_run "cm=rdmacm does not" opens_with DAPL_SCM_NETDEV=iwarp0 'rxe0 1' "$rxe"
	tap_run "cm=socket on iWARP" warns 'siw0 1 cm=socket' ANYDAPL_CM= \
		'siw0 is an iWARP device, which connects only with cm=rdmacm; using that'
	check_settings
}

check_settings() {
	socket='roce0 0 cm=socket'
	tap_run "a setting above its range" warns roce0 DAPL_ACK_RETRY=10 \
		'DAPL_ACK_RETRY is 10, outside 0 to 7; using 7'
	tap_run "a setting below its range" warns roce0 DAPL_RNR_TIMER=-1 \
		'DAPL_RNR_TIMER is -1, outside 0 to 31; using 0'
	tap_run "a setting that is no number" warns roce0 DAPL_ACK_TIMER=long \
		'DAPL_ACK_TIMER is ignored: "long" is not a number'
	tap_run "a setting from a file with CR LF" opens_with "$(printf 'DAPL_ACK_RETRY=7\r')" roce0 "$rxe"
	tap_run "an MTU above the port's" warns "$socket" DAPL_IB_MTU=4096 \
		'DAPL_IB_MTU is 4096, outside 256 to 1024; using 1024'
	tap_run "a partition that the port is not in" warns "$socket" DAPL_IB_PKEY=0x8002 \
		'DAPL_IB_PKEY is ignored: port 1 of rxe0 is not in partition 0x8002'
	tap_run "the default partition, as a limited member" opens_with DAPL_IB_PKEY=0x7fff "$socket" "$rxe"
	tap_run "a type of service with cm=socket" warns "$socket" DAPL_CM_TOS=32 \
		'DAPL_CM_TOS is ignored: it needs cm=rdmacm; cm=socket has DAPL_TCLASS and DAPL_IB_SL'
	for setting in DAPL_IB_PKEY=0x8002 DAPL_IB_SL=1 DAPL_IB_MTU=512 DAPL_HOP_LIMIT=2 DAPL_TCLASS=8; do
		tap_run "$setting with cm=rdmacm" warns roce0 $setting \
			"${setting%=*} is ignored: it needs cm=socket; with cm=rdmacm the kernel chooses the path"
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
