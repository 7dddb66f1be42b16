# shellcheck shell=sh
# SPDX-License-Identifier: BSD-2-Clause
# The verbs provider under the profiles of adapters' drivers. Sourced by ../guest/parts.

all_profiles='mlx5 irdma-iwarp bnxt_re mlx4 hfi1 irdma mana hns erdma cxgb4 qedr ionic hfi1-no-ip'

# device_of PROFILE: the software device below it.
device_of() {
	case $1 in
	irdma-iwarp | erdma | cxgb4) echo siw0 ;;
	*) echo rxe0 ;;
	esac
}

# under PROFILE PROGRAM [OPTION...] -- CASE...
under() {
	profile=$1 program=$2 options=''
	shift 2
	while [ "$1" != -- ]; do
		options="$options $1"
		shift
	done
	shift
	case $profile in
	*-no-ip) adapter=rxe0-by-name ;;
	*) adapter=$(device_of "$profile") ;;
	esac
	# shellcheck disable=SC2086 # a list
	nested "$profile" env VERBS_PROFILE="$profile" \
		LD_PRELOAD="libverbsprofile.so ${verbs_libraries:?}" \
		"$program" -t 30 $options "$adapter" "$@"
}

# brief PROFILE CASE...
brief() {
	profile=$1
	shift
	under "$profile" datprofile -- "$@"
}

# points_to_ofi PROFILE PARAMETERS
points_to_ofi() {
	refuses "$2" 'rxe0 has no reliable connections; it is for the ofi provider, see dapl-ofi(7)' \
		VERBS_PROFILE="$1" LD_PRELOAD=libverbsprofile.so
}

mellanox_and_rdmavt() {
	brief mlx5 netpipe backlog limits.the_deepest_and_widest_endpoint_connects \
		limits.too_large_a_window_breaks_nothing
	brief mlx4 limits.rmrs_are_reported_if_they_work
	brief hfi1 limits.small_messages_arrive backlog.a_request_whose_lmr_was_freed_fails \
		disconnect.a_receive_after_an_error_does_not_delay_a_disconnect
	brief hfi1-no-ip limits.a_port_with_no_address_connects_by_socket \
		limits.datagrams_are_reported_if_they_work
	brief hns limits.small_messages_arrive
	brief qedr limits.datagrams_are_reported_if_they_work \
		disconnect.a_shared_queue_does_not_delay_a_disconnect
	brief ionic disconnect.messages_that_arrived_survive_a_disconnect \
		limits.endpoints_outgrow_the_largest_completion_queue
	brief mana limits.small_messages_arrive disconnect.a_disconnect_is_orderly \
		disconnect.posted_receives_do_not_delay_a_disconnect
	brief erdma posts.an_empty_transfer_moves_nothing \
		disconnect.suppressed_work_that_finished_is_not_flushed
}

the_others() {
	brief irdma netpipe posts.an_empty_receive_takes_nothing \
		posts.an_error_names_the_request_that_failed backlog.binds_keep_their_contexts
	brief irdma-iwarp netpipe.trials limits.endpoints_outgrow_the_largest_completion_queue \
		disconnect.a_disconnect_is_orderly backlog.a_fence_holds \
		backlog.a_graceful_disconnect_delivers_all \
		backlog.an_abrupt_disconnect_completes_all_and_leaves_nothing
	brief bnxt_re limits.small_messages_arrive limits.a_whole_queue_is_flushed_at_once \
		limits.a_connection_outlives_the_growth_of_completion_queues \
		limits.rmrs_are_reported_if_they_work \
		disconnect.suppressed_work_that_finished_is_not_flushed
	brief cxgb4 disconnect.a_disconnect_is_orderly \
		disconnect.posts_may_cross_the_peers_disconnect \
		posts.an_empty_write_needs_no_key posts.a_fenced_write_waits_for_a_read \
		posts.a_solicited_send_arrives
}

# The cases that bear on each profile.
part_profiles() {
	tap_run "efa: an entry that names it points to the ofi provider" points_to_ofi efa 'rxe0 1'
	for where in '' 'rxe0 1' 'roce0 0' 'ib0 0'; do
		tap_run "efa alone: \"$where\" points to the ofi provider" \
			points_to_ofi efa-alone "$where"
	done
	mellanox_and_rdmavt >"${tap_scratch:?}/profiles-1" &
	the_others >"$tap_scratch/profiles-2" &
	wait
	cat "$tap_scratch"/profiles-[12]
}

# Every case, under each of PROFILES or under all. It is no part of the default run.
part_profiles_in_full() {
	for name in ${PROFILES:-$all_profiles}; do
		device=$(device_of "$name")
		brief "$name" >"$tap_scratch/profile-cases" &
		# shellcheck disable=SC2046 # a list
		under "$name" datconform -k "${here:?}/$device.faults" -- $(cases_for "$device")
		wait
		cat "$tap_scratch/profile-cases"
	done
}
