/* SPDX-License-Identifier: BSD-2-Clause */
/* The counters of adapters, endpoints and EVDs. */
#include <sys/mman.h>
#include <unistd.h>

#include "test/conformance/datagram.h"
#include "test/conformance/srq.h"
#include "test/conformance/window.h"

#define UNTOUCHED (BLANK * UINT64_C(0x0101010101010101))

/* Room for the largest set, and one more to show an overrun. */
struct counters {
	DAT_UINT64 of[DCNT_IA_ALL_COUNTERS + 1];
};

static struct counters query(const struct side *s, DAT_HANDLE handle, int id, bool reset)
{
	struct counters counters;

	need(s, DAT_IB_ATTR_COUNTERS);
	memset(&counters, BLANK, sizeof(counters));
	OK(dat_ib_query_counters(handle, id, counters.of, reset));
	return counters;
}

static uint64_t count(const struct side *s, DAT_HANDLE handle, int id)
{
	return query(s, handle, id, false).of[id];
}

CASE(whole_set_is_filled_and_reset)
{
	const struct {
		DAT_HANDLE handle;
		int all;
	} sets[] = { { s->ia, DCNT_IA_ALL_COUNTERS },
		     { s->ep, DCNT_EP_ALL_COUNTERS },
		     { s->recv_evd, DCNT_EVD_ALL_COUNTERS } };

	OK(post_recv(s->ep, whole(new_buf(s, 8)), 1));
	expect_empty(s->recv_evd);
	for (size_t i = 0; i < COUNT(sets); i++) {
		struct counters kept = query(s, sets[i].handle, sets[i].all, false);
		struct counters before = query(s, sets[i].handle, sets[i].all, true);
		struct counters after = query(s, sets[i].handle, sets[i].all, false);
		uint64_t sum = 0;

		for (int id = 0; id < sets[i].all; id++) {
			trying("counter %d of %d", id, sets[i].all);
			BETWEEN(kept.of[id], 0, 100);
			EQ(before.of[id], kept.of[id]);
			EQ(after.of[id], 0);
			sum += before.of[id];
		}
		AT_LEAST(sum, 1);
		EQ(after.of[sets[i].all], UNTOUCHED);
	}
}

CASE(single_counter_lands_at_its_index_and_resets_alone)
{
	struct counters counters;

	OK(post_recv(s->ep, whole(new_buf(s, 77)), 1));
	counters = query(s, s->ep, DCNT_EP_POST_RECV_DATA, true);
	for (size_t id = 0; id < COUNT(counters.of); id++)
		EQ(counters.of[id], id == DCNT_EP_POST_RECV_DATA ? 77 : UNTOUCHED);
	EQ(count(s, s->ep, DCNT_EP_POST_RECV_DATA), 0);
	EQ(count(s, s->ep, DCNT_EP_POST_RECV), 1);
	renew_ep(s);
	EQ(count(s, s->ep, DCNT_EP_POST_RECV), 0);
}

CASE(refuses_bad_arguments)
{
	struct counters counters = query(s, s->ep, DCNT_EP_ALL_COUNTERS, false);

	FAILS(dat_ib_query_counters(s->pz, 0, counters.of, false), DAT_INVALID_HANDLE);
	FAILS(dat_ib_query_counters(NULL, 0, counters.of, false), DAT_INVALID_HANDLE);
	FAILS(dat_ib_query_counters(s->ep, -1, counters.of, false), DAT_INVALID_PARAMETER);
	FAILS(dat_ib_query_counters(s->ep, DCNT_EP_ALL_COUNTERS + 1, counters.of, false),
	      DAT_INVALID_PARAMETER);
	FAILS(dat_ib_query_counters(s->ep, 0, NULL, false), DAT_INVALID_PARAMETER);
	FAILS(dat_ib_print_counters(s->pz, 0, false), DAT_INVALID_HANDLE);
	FAILS(dat_ib_print_counters(s->ep, -1, false), DAT_INVALID_PARAMETER);
	OK(dat_ep_free(s->ep));
	FAILS(dat_ib_query_counters(s->ep, 0, counters.of, false), DAT_INVALID_HANDLE);
}

/* The counter for freeing follows the one for creating. */
static void count_life(const struct side *s, int created, DAT_RETURN (*release)(DAT_HANDLE),
		       DAT_HANDLE handle)
{
	trying("counter %d", created);
	EQ(count(s, s->ia, created), 1);
	EQ(count(s, s->ia, created + 1), 0);
	OK(release(handle));
	EQ(count(s, s->ia, created + 1), 1);
}

CASE(adapter_counts_objects)
{
	DAT_CONN_QUAL qual = unused_qual(s);
	DAT_HANDLE made;

	query(s, s->ia, DCNT_IA_ALL_COUNTERS, true);
	FAILS(dat_pz_create(s->ia, NULL), DAT_INVALID_PARAMETER);
	OK(dat_pz_create(s->ia, &made));
	count_life(s, DCNT_IA_PZ_CREATE, dat_pz_free, made);
	count_life(s, DCNT_IA_LMR_CREATE, dat_lmr_free, new_buf(s, 8).lmr);
	count_life(s, DCNT_IA_EVD_CREATE, dat_evd_free, new_evd(s, 1, DAT_EVD_SOFTWARE_FLAG));
	count_life(s, DCNT_IA_EP_CREATE, dat_ep_free, new_ep(s));
	OK(dat_rsp_create(s->ia, qual, s->ep, s->cr_evd, &made));
	count_life(s, DCNT_IA_RSP_CREATE, dat_rsp_free, made);
	listen_on(s);
	count_life(s, DCNT_IA_PSP_CREATE_ANY, dat_psp_free, s->psp);
	OK(dat_psp_create(s->ia, qual, s->cr_evd, DAT_PSP_CONSUMER_FLAG, &made));
	EQ(count(s, s->ia, DCNT_IA_PSP_CREATE), 1);
	if (s->attr.max_rmrs)
		count_life(s, DCNT_IA_RMR_CREATE, dat_rmr_free, new_rmr(s, DAT_RMR_SCOPE_ANY));
	if (s->provider.srq_supported)
		count_life(s, DCNT_IA_SRQ_CREATE, dat_srq_free, new_srq(s, 4));
}

CASE(connections_are_counted)
{
	struct side *peer = connected_peer(s);

	OK(dat_cr_reject(request_from(new_ep(s), peer), 0, NULL));
	expect_event(s->conn_evd, DAT_CONNECTION_EVENT_PEER_REJECTED);
	OK(dat_ep_disconnect(s->ep, DAT_CLOSE_ABRUPT_FLAG));
	expect_event(peer->conn_evd, DAT_CONNECTION_EVENT_DISCONNECTED);
	EQ(count(s, s->ep, DCNT_EP_CONNECT), 1);
	EQ(count(s, s->ep, DCNT_EP_DISCONNECT), 1);
	EQ(count(s, s->ia, DCNT_IA_CM_ACTIVE_EST), 1);
	EQ(count(s, s->ia, DCNT_IA_CM_USER_REJ_RX), 1);
	EQ(count(s, s->ia, DCNT_IA_SP_CR), 0);
	EQ(count(s, peer->ia, DCNT_IA_SP_CR), 2);
	EQ(count(s, peer->ia, DCNT_IA_SP_CR_ACCEPTED), 1);
	EQ(count(s, peer->ia, DCNT_IA_SP_CR_REJECTED), 1);
	EQ(count(s, peer->ia, DCNT_IA_CM_PASSIVE_EST), 1);
}

/* Checks the endpoint's counters against these, and resets them. */
static void expect_only(const struct side *s, const struct counters *expected)
{
	struct counters seen = query(s, s->ep, DCNT_EP_ALL_COUNTERS, true);

	for (int id = 0; id < DCNT_EP_ALL_COUNTERS; id++)
		if (seen.of[id] != expected->of[id])
			FAIL("counter %d: expected %d, seen %d", id, (int)expected->of[id],
			     (int)seen.of[id]);
}

CASE(each_request_moves_only_its_own_counters)
{
	static const struct counters posted[NUM_KINDS] = {
		[SEND].of = { [DCNT_EP_POST_SEND] = 2, [DCNT_EP_POST_SEND_DATA] = 16 },
		[WRITE].of = { [DCNT_EP_POST_WRITE] = 2, [DCNT_EP_POST_WRITE_DATA] = 16 },
		[READ].of = { [DCNT_EP_POST_READ] = 2, [DCNT_EP_POST_READ_DATA] = 16 },
		[WRITE_IMMED]
			.of = { [DCNT_EP_POST_WRITE_IMM] = 2, [DCNT_EP_POST_WRITE_IMM_DATA] = 16 },
		[FETCH_ADD].of = { [DCNT_EP_POST_FETCH_ADD] = 2 },
		[CMP_SWAP].of = { [DCNT_EP_POST_CMP_SWAP] = 2 },
	};
	struct side *peer = connected_peer(s);
	struct buf mine = new_buf(s, 8), theirs = new_buf(peer, 8);

	query(s, s->ep, DCNT_EP_ALL_COUNTERS, true);
	for (int i = 0; i < 4; i++)
		OK(post_recv(peer->ep, whole(new_buf(peer, 8)), 1));
	for (enum kind kind = SEND; kind < NUM_KINDS; kind++) {
		if (!supports(s, kind))
			continue;
		trying("%s", kind_name(kind));
		CHECK(post_one(s->ep, kind, local(mine, MIB, 8), whole_remote(theirs), 1));
		for (int i = 0; i < 2; i++) {
			OK(post_one(s->ep, kind, whole(mine), whole_remote(theirs), 1));
			expect_done(s->request_evd, 1, 8);
		}
		expect_only(s, &posted[kind]);
	}
}

CASE(receives_are_counted_when_posted_and_when_filled)
{
	static const struct counters
		posted = { { [DCNT_EP_POST_RECV] = 2, [DCNT_EP_POST_RECV_DATA] = 200 } },
		message = { { [DCNT_EP_RECV] = 1, [DCNT_EP_RECV_DATA] = 30 } },
		immediate = { { [DCNT_EP_RECV_RDMA_IMM] = 1, [DCNT_EP_RECV_RDMA_IMM_DATA] = 30 } };
	struct side *peer = open_side();
	struct buf into = new_buf(s, 100), from = new_buf(peer, 30);

	connect_sides(peer, s);
	OK(post_recv(s->ep, whole(into), 1));
	OK(post_recv(s->ep, whole(into), 2));
	expect_only(s, &posted);
	OK(post_send(peer->ep, whole(from), 1));
	expect_done(s->recv_evd, 1, 30);
	expect_only(s, &message);
	if (!has(s, DAT_IB_ATTR_IMMED_DATA))
		return;
	OK(post_one(peer->ep, WRITE_IMMED, whole(from), whole_remote(into), 2));
	expect_done(s->recv_evd, 2, 30);
	expect_only(s, &immediate);
}

CASE(datagrams_are_counted)
{
	struct side *peer = use_datagrams(open_side());

	expect_delivery(s, resolve_sides(use_datagrams(s), peer).active.remote_ah, peer);
	EQ(count(s, s->ep, DCNT_EP_POST_SEND_UD), 1);
	EQ(count(s, s->ep, DCNT_EP_POST_SEND_UD_DATA), 100);
	EQ(count(s, s->ep, DCNT_EP_POST_SEND), 0);
	EQ(count(s, peer->ep, DCNT_EP_RECV_UD), 1);
	EQ(count(s, peer->ep, DCNT_EP_RECV_UD_DATA), GRH + 100);
	EQ(count(s, s->ia, DCNT_IA_CM_AH_RESOLVED), 1);
}

CASE(evd_counts_waits_and_dequeues)
{
	DAT_EVD_HANDLE evd = new_evd(s, 8, DAT_EVD_SOFTWARE_FLAG);
	struct waiter *waiter = wait_on_evd(evd, 1);

	OK(post_software(evd, s));
	OK(wait_result(waiter));
	OK(post_software(evd, s));
	OK(post_software(evd, s));
	next_event(evd);
	poll_event(evd);
	expect_empty(evd);
	expect_empty(evd);
	EQ(count(s, evd, DCNT_EVD_WAIT), 2);
	EQ(count(s, evd, DCNT_EVD_WAIT_BLOCKED), 1);
	EQ(count(s, evd, DCNT_EVD_DEQUEUE), 3);
	EQ(count(s, evd, DCNT_EVD_DEQUEUE_FOUND), 1);
	EQ(count(s, evd, DCNT_EVD_DEQUEUE_NOT_FOUND), 2);
}

/* What the call writes to standard output. */
static const char *printed(DAT_HANDLE handle, int id, bool reset)
{
	char *text = memset(new_memory(8 * KIB), 0, 8 * KIB);
	int saved = dup(STDOUT_FILENO), file = memfd_create("printed", 0);

	CHECK(saved >= 0 && file >= 0);
	fflush(stdout);
	EQ(dup2(file, STDOUT_FILENO), STDOUT_FILENO);
	OK(dat_ib_print_counters(handle, id, reset));
	fflush(stdout);
	EQ(dup2(saved, STDOUT_FILENO), STDOUT_FILENO);
	AT_LEAST(pread(file, text, 8 * KIB - 1, 0), 1);
	close(saved);
	close(file);
	return text;
}

CASE(print_gives_names_and_values)
{
	const char *text;

	need(s, DAT_IB_ATTR_COUNTERS);
	OK(post_recv(s->ep, whole(new_buf(s, 4321)), 1));
	text = printed(s->ep, DCNT_EP_POST_RECV_DATA, false);
	CHECK(strstr(text, "DCNT_EP_POST_RECV_DATA") && strstr(text, "4321"));
	CHECK(!strstr(text, "DCNT_EP_POST_SEND"));
	text = printed(s->ep, DCNT_EP_ALL_COUNTERS, true);
	CHECK(strstr(text, "DCNT_EP_POST_SEND") && strstr(text, "4321"));
	EQ(count(s, s->ep, DCNT_EP_POST_RECV_DATA), 0);
	CHECK(strstr(printed(s->ia, DCNT_IA_ALL_COUNTERS, false), "DCNT_IA_PZ_CREATE"));
	CHECK(strstr(printed(s->cr_evd, DCNT_EVD_ALL_COUNTERS, false), "DCNT_EVD_WAIT"));
}

CASE(start_and_stop)
{
	need(s, DAT_IB_ATTR_COUNTERS);
	OK(dat_ib_start_counter(s->ia, DCNT_IA_CM));
	connected_peer(s);
	OK(dat_ib_stop_counter(s->ia, DCNT_IA_CM));
	EQ(count(s, s->ia, DCNT_IA_CM_ACTIVE_EST), 1);
	FAILS(dat_ib_start_counter(s->ep, DCNT_IA_CM), DAT_INVALID_HANDLE);
	FAILS(dat_ib_stop_counter(s->ep, DCNT_IA_CM), DAT_INVALID_HANDLE);
	FAILS(dat_ib_start_counter(s->ia, DCNT_IA_DIAG + 1), DAT_INVALID_PARAMETER);
	FAILS(dat_ib_stop_counter(s->ia, DCNT_IA_DIAG + 1), DAT_INVALID_PARAMETER);
}
