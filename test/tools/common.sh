# shellcheck shell=sh
# SPDX-License-Identifier: BSD-2-Clause
# What the tests of the tools share: adapters, and ways to check a command.

: "${top_srcdir:?}" "${top_builddir:?}"
. "$top_srcdir/test/tap.sh"

out=$tap_scratch/out
err=$tap_scratch/err

# shm needs no entry.
export DAT_OVERRIDE="$tap_scratch/dat.conf"
cat >"$DAT_OVERRIDE" <<'END'
emulated u2.0 threadsafe default libdaplshm.so.2 anydapl.2.0 "127.0.0.1 immed=emulated" ""
copying u2.0 threadsafe default libdaplshm.so.2 anydapl.2.0 "127.0.0.1 single_copy=off" ""
END

# has FILE TEXT
has() {
	LC_ALL=C grep -qF -- "$2" "$1" && return
	printf 'no "%s" in:\n' "$2"
	cat "$1"
	return 1
}

# appears FILE TEXT
appears() {
	for _ in $(seq 1200); do
		! grep -qsF -- "$2" "$1" || return 0
		sleep 0.05
	done
	has "$1" "$2"
}

# kill_and_wait PID...: a killed process keeps its qualifier until it has run its exit.
kill_and_wait() {
	for pid; do
		kill -KILL "$pid"
		wait "$pid"
	done 2>/dev/null
}

# exits STATUS COMMAND...: leaves the output in $out and $err.
exits() {
	expected=$1
	shift
	timeout 120 "$@" >"$out" 2>"$err"
	status=$?
	[ "$status" -eq "$expected" ] && return
	echo "exit status $status, not $expected: $*"
	cat "$out" "$err"
	return 1
}

# fails STATUS MESSAGE COMMAND...: and prints nothing on standard output.
fails() {
	failure=$1 message=$2
	shift 2
	exits "$failure" "$@" && has "$err" "$message" && ! grep '' "$out"
}

# report_is OPS SIZES TESTS ITERATIONS [KEY=JSON...]: checks the JSON in $out.
report_is() {
	python3 "$top_srcdir/test/tools/check_report.py" "$@" <"$out"
}
