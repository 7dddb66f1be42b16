# shellcheck shell=sh
# SPDX-License-Identifier: BSD-2-Clause
# The command line of each case, and the output which shows that all its parts ran.
# shellcheck disable=SC2034,SC2154 # shares its variables with run and programs.sh

list_cases() {
	printf '%s\n' dtest dtest-p dtest-c dtest-w dtest-W dtest-WD \
		dtestx dtestx-p dtestx-q dtestx-u dtestcm dtestcm-w dtestsrq dtestsrq-u \
		dapltest-Q dapltest-T dapltest-T-V dapltest-T-P dapltest-T-r dapltest-T-threads \
		dapltest-P-RW dapltest-P-RR dapltest-L
	for feature in hwconn:3 endpoint:2 pz:2 mem:4 connmgt:1 queryinfo:17; do
		seq -f "dapltest-F-${feature%:*}-%g" 0 "${feature#*:}"
	done
}

run_case() {
	case $1 in
	dtest) dtest_all ;;
	dtest-[pc]) dtest_all "${1#dtest}" ;;
	dtest-w) dtest_stream ;;
	dtest-W) dtest_ping_pong without ;;
	dtest-WD) dtest_ping_pong with -D ;;
	dtestx) dtestx_connected ;;
	dtestx-p) dtestx_counters ;;
	dtestx-q) dtestx_query ;;
	dtestx-u) dtestx_datagrams ;;
	dtestcm) dtestcm ;;
	dtestcm-w) dtestcm -w ;;
	dtestsrq) dtestsrq RC ;;
	dtestsrq-u) dtestsrq UD -u ;;
	dapltest-Q) dapltest_start && dapltest_quit 1 ;;
	dapltest-T) dapltest_transactions 1 1 ;;
	dapltest-T-[VPr]) dapltest_transactions 1 1 "${1#dapltest-T}" ;;
	dapltest-T-threads) dapltest_transactions 2 4 ;;
	dapltest-P-*) dapltest_performance "${1##*-}" ;;
	dapltest-L) dapltest_limits ;;
	dapltest-F-*) dapltest_function "${1#dapltest-F-}" ;;
	*) fail "no such case" ;;
	esac
}

# dtest, dtestx and dtestcm exchange addresses over TCP, and print that they wait before they call
# listen().
listening() {
	ss -Hltn 'sport = :15828' | grep -q .
}

# pair PROGRAM [ARGUMENT...]
pair() {
	start_server "$@" -P "$adapter"
	await printed server 1 waiting && await listening &&
		run_client client "$@" -P "$adapter" -h "$address" && finish_server
}

dtest() {
	pair dtest ${buffer:+-b "$buffer"} "$@" && expect both 'DAPL Test Complete. PASSED'
}

# Nothing orders a read against the peer's filling of the buffer, so it may find the older text.
dtest_all() {
	dtest "$@" &&
		expect server 'RDMA write buffer contains: client RDMA write data' \
			'RDMA read buffer contains: (client RDMA read|server RDMA write) data' &&
		expect client 'RDMA write buffer contains: server RDMA write data' \
			'RDMA read buffer contains: (server RDMA read|client RDMA write) data' &&
		expect both 'Message PingPong: \(100 x' 'RDMA write \(bi-direction\)'
}

dtest_stream() {
	dtest -w && expect both 'RDMA WRITE IMM DATA' 'RDMA write \(bi-direction\)' &&
		expect server 'contains: client RDMA write data.*completed == 1000 ' &&
		expect client 'contains: server RDMA write data.*completed == 1000 '
}

# dtest_ping_pong with|without [ARGUMENT...]
dtest_ping_pong() {
	checking=$1
	shift
	dtest -W "$@" && expect both "PINGPONG $checking DATA CHECK" 'RDMA write PingPong: \(1000 x'
}

dtestx_connected() {
	pair dtestx "$@" &&
		expect server 'received immed_data=0x7777' 'contains: Client written data' \
			'= 54321, ' '= 98765, ' '= 100, ' '= 200, ' '= 30, ' &&
		expect client 'received immed_data=0x1111' 'contains: Server data' \
			'= 12345, ' '= 0x54321, ' '= 10, ' '= 20, ' '= 300, ' &&
		expect both 'IMMEDIATE_DATA test - PASSED' 'CMP_SWAP test - PASSED' \
			'FETCH_ADD test - PASSED' 'immed/atomic test PASSED'
}

dtestx_counters() {
	# Some counters have "ERR" in their names.
	excuses='^DCNT_[A-Z_]+ = [0-9]+$'
	dtestx_connected -p &&
		expect both '^DCNT_EP_POST_WRITE_IMM = 1$' '^DCNT_EP_POST_CMP_SWAP = 1$' \
			'^DCNT_EP_POST_FETCH_ADD = 2$' '^DCNT_IA_ASYNC_ERROR = 0$'
}

dtestx_query() {
	run_client client dtestx -P "$adapter" -q &&
		expect client 'Open_Query: .* num_attrs = [1-9]' 'Attribute\[0\] DAT_.*=.'
}

dtestx_datagrams() {
	start_server dtestx -P "$adapter" -u -s -h "$address"
	await printed server 1 waiting && await listening &&
		run_client client dtestx -P "$adapter" -u -c -h "$address" && finish_server &&
		expect both 'Connected! 4 endpoints' 'IB extension test - UD test PASSED'
}

dtestcm() {
	pair dtestcm -c "$connections" "$@" &&
		expect both "ALL $connections CONNECTED" 'DAPL Connection Test Complete\.'
}

# dtestsrq RC|UD [ARGUMENT...]
dtestsrq() {
	service=$1
	shift
	start_server dtestsrq -P "$adapter" "$@"
	await printed server 1 'server ready on port' &&
		run_client client dtestsrq -P "$adapter" -h "$address" "$@" && finish_server &&
		expect both 'ALL 1 CONNECTED' "DAPL $service SRQ Test Complete\."
}

# The server announces itself anew for each client.
dapltest_ready() {
	await printed server "$1" 'Service Point Ready'
}

dapltest_start() {
	start_server dapltest -T S -D "$adapter"
	dapltest_ready 1
}

# dapltest_quit N: asks the server to end, as its Nth client.
dapltest_quit() {
	dapltest_ready "$1" && run_client quit dapltest -T Q -D "$adapter" -s "$address" &&
		expect quit 'End of Work' && finish_server && expect server 'DT_cs_Server .* Exiting'
}

# dapltest_session TEST [ARGUMENT...]: a server, one client, and the request to quit.
dapltest_session() {
	kind=$1
	shift
	dapltest_start && run_client client dapltest -T "$kind" -D "$adapter" -s "$address" "$@" &&
		expect client 'End of Work' && dapltest_quit 2
}

# dapltest_transactions THREADS ENDPOINTS [ARGUMENT...]
dapltest_transactions() {
	threads=$1 endpoints=$2
	shift 2
	# Each round writes 12288 bytes and reads 3072; the totals are in hundredths of an MB.
	rounds=$((${iterations:?} * threads * endpoints))
	written=$((rounds * 12288 / 10000)) fetched=$((rounds * 3072 / 10000))
	dapltest_session T -i "$iterations" -t "$threads" -w "$endpoints" "$@" \
		client RW 4096 1 server RW 2048 4 server RR 1024 1 client RR 2048 1 \
		client SR 1024 3 -f server SR 256 3 -f &&
		expect server 'Transaction Test Finished' &&
		expect client "$threads threads, $endpoints EPs" 'Total WQE' \
			"Total RDMA Write : +$((written / 100))\.0?$((written % 100)) MB" \
			"Total RDMA Read  : +$((fetched / 100))\.0?$((fetched % 100)) MB"
}

dapltest_performance() {
	dapltest_session P -i 100 "$1" 4096 1 && expect client "^raw: $1, 100, 4096, 1, " &&
		expect server 'Finished performance test.  Exiting'
}

dapltest_limits() {
	# The limit test posts receives, and doubles a region, until it is refused.
	excuses='post_recv fails: DAT_INSUFFICIENT_RESOURCES|lmr_create failed DAT_INSUFFICIENT_RES'
	excuses="$excuses|failed attempting 0x|reg_mr Cannot allocate memory"
	run_client client dapltest -T L -D "$adapter" -m 50 &&
		expect client 'IAs opened: 50' 'PZs created: 50' 'CNOs created: 50' \
			'EVDs created: 50' ' EPs created: 50' 'RSPs created: 50' 'PSPs created: 50' \
			'LMRs created: 50' 'recv buffers posted per EP: [1-9]' \
			'Largest LMR was 0x[1-9]|LMR of 0x40000000 bytes OK'
}

# dapltest_function FEATURE-NUMBER
dapltest_function() {
	# The descriptions speak of failure, and "Result: PASS" follows a failed assertion too.
	complaints='failed in file|error|sanitizer'
	# dapltest has no test of dat_cr_query.
	[ "$1" = queryinfo-5 ] && result=UNSUPP || result=PASS
	run_client client dapltest -T F -D "$adapter" -s "$address" -f "${1%-*}" "case${1#*-}" &&
		expect client "case: ${1#*-}\$" "^Result: $result"
}
