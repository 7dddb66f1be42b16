# shellcheck shell=sh
# SPDX-License-Identifier: BSD-2-Clause
# Starts Debian's programs, waits for them and reads their output.
#
# A process goes by a role, which names its log. The role "server" gets the server's environment
# and runs in the background; all others get the client's.

logs=${tap_scratch:?}/logs
server_pid='' client_pid=''

begin_case() {
	rm -rf "$logs"
	mkdir "$logs"
	: >"$logs/verdict"
	# The programs exit 0 after most failures, so their output decides. A case may change these.
	complaints='\berr\b|error|fail|abort|invalid|unexpected|timed? ?out|disable|sanitizer'
	excuses='^$'
}

describe_case() {
	cat "$logs/verdict"
	for role in server client quit; do
		[ ! -f "$logs/$role" ] || grep . "$logs/$role" | tail -n 100 | sed "s/^/$role: /"
	done
}

fail() {
	echo "$*" >>"$logs/verdict"
	return 1
}

# become ROLE PROGRAM [ARGUMENT...]: replaces the calling subshell.
become() {
	role=$1 program=$2
	shift 2
	exec </dev/null >>"$logs/$role" 2>&1
	[ "$role" = server ] && end=server || end=client
	while IFS= read -r setting; do
		export "${setting?}"
	done <"$tap_scratch/$end.env"
	printf %s "${LD_LIBRARY_PATH:-}" >"$logs/$role.path"
	export LD_DEBUG=libs LD_DEBUG_OUTPUT="$logs/$role.ld"

	# AddressSanitizer has to be loaded first, and would report the programs' own leaks.
	case ${CFLAGS:-} in *-fsanitize=*address*)
		LD_PRELOAD=$(${CC:-cc} -print-file-name=libasan.so)
		export LD_PRELOAD ASAN_OPTIONS="${ASAN_OPTIONS:+$ASAN_OPTIONS:}detect_leaks=0"
		;;
	esac

	# 1024 descriptors are what most users have.
	exec timeout -k 5 "${limit:?}" prlimit --nofile=1024 stdbuf -oL "/usr/bin/$program" "$@"
}

# start_server PROGRAM [ARGUMENT...]
start_server() {
	: >"$logs/server"
	become server "$@" &
	server_pid=$!
}

# await COMMAND...: waits until the command succeeds. The server's time limit bounds the wait.
await() {
	until "$@"; do
		kill -0 "$server_pid" 2>/dev/null || fail "the server ended before: $*" || return
		sleep 0.05
	done
}

# run_client ROLE PROGRAM [ARGUMENT...]
run_client() {
	: >"$logs/$1"
	become "$@" &
	client_pid=$!
	wait "$client_pid"
	status=$? client_pid=
	judge "$1" "$status"
}

finish_server() {
	wait "$server_pid"
	status=$? server_pid=
	judge server "$status"
}

stop_programs() {
	for pid in $client_pid $server_pid; do
		kill "$pid"
		wait "$pid"
	done 2>/dev/null
	server_pid='' client_pid=''
}

# judge ROLE STATUS: the checks that apply to every process.
judge() {
	[ "$2" -ne 124 ] || fail "$1 was stopped after $limit s" || return
	[ "$2" -eq 0 ] || fail "$1 ended with status $2" || return
	if complaint=$(grep -aEv "$excuses" "$logs/$1" | grep -aEi -m 1 "$complaints"); then
		fail "$1 complained: $complaint"
		return
	fi
	loaded_right_registry "$1"
}

# The dynamic loader's log tells which libdat2 a process really had.
loaded_right_registry() {
	loaded=$(find "$logs" -name "$1.ld.*" \
		-exec sed -n 's|.*calling init: \(.*\)/libdat2\.so\.2$|\1|p' {} +)
	search_path=$(cat "$logs/$1.path")
	if [ -n "$search_path" ]; then
		case :$search_path: in *:"$loaded":* | *:"$loaded"/:*) return 0 ;; esac
	else
		case $loaded in /lib/* | /usr/lib/*) return 0 ;; esac
	fi
	fail "$1 loaded libdat2 from '$loaded', not from ${search_path:-/usr/lib}"
}

# printed ROLE COUNT PATTERN: whether at least that many lines match so far.
printed() {
	[ "$(grep -acE "$3" "$logs/$1")" -ge "$2" ]
}

# expect ROLE PATTERN...: each pattern must match a line. The role "both" is server and client.
expect() {
	[ "$1" = both ] && roles='server client' || roles=$1
	shift
	for role in $roles; do
		for evidence; do
			printed "$role" 1 "$evidence" || fail "$role never printed: $evidence" || return
		done
	done
}
