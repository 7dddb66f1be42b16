# shellcheck shell=sh
# SPDX-License-Identifier: BSD-2-Clause
# TAP output for test scripts, which source this file and end with tap_done.

tap_count=0
tap_failures=0

# A directory for the test's files. A script that sets its own EXIT trap calls tap_cleanup in it.
tap_scratch=$(mktemp -d) || exit
tap_cleanup() {
	rm -rf "$tap_scratch"
}
trap tap_cleanup EXIT
trap 'exit 129' HUP
trap 'exit 130' INT
trap 'exit 143' TERM

# For scripts that also run without test/driver: a key is made there, and not in the user's home.
tap_scratch_home() {
	mkdir "$tap_scratch/home" || exit
	export HOME="$tap_scratch/home"
	unset XDG_CONFIG_HOME
}

# tap_ok NAME
tap_ok() {
	tap_count=$((tap_count + 1))
	printf 'ok %d - %s\n' "$tap_count" "$1"
}

# tap_not_ok NAME [LOGFILE]: the file follows as comments.
tap_not_ok() {
	tap_count=$((tap_count + 1))
	tap_failures=$((tap_failures + 1))
	printf 'not ok %d - %s\n' "$tap_count" "$1"
	[ $# -lt 2 ] || awk '{ print "# " $0 }' <"$2"
}

# tap_skip NAME WHY
tap_skip() {
	tap_ok "$1 # SKIP $2"
}

# tap_run NAME COMMAND...: passes if the command succeeds, and shows its output if not.
# The command may be a function. It runs in a subshell, where `set -e` has no effect.
tap_run() {
	tap_name=$1
	shift
	if ("$@") </dev/null >"$tap_scratch/tap_run.log" 2>&1; then
		tap_ok "$tap_name"
	else
		echo "exit status $?: $*" >>"$tap_scratch/tap_run.log"
		tap_not_ok "$tap_name" "$tap_scratch/tap_run.log"
	fi
}

# Prints the plan, and fails if any test did.
tap_done() {
	echo "1..$tap_count"
	[ "$tap_failures" -eq 0 ]
}
