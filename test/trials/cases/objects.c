/* SPDX-License-Identifier: BSD-2-Clause */
/* Calls on one object among many, whose cost must not depend on the others. */
#include "test/conformance/window.h"
#include "test/trials/costs.h"

enum {
	RECEIVES = 16,
};

static DAT_HANDLE *new_handles(unsigned int count)
{
	return new_memory(count * sizeof(DAT_HANDLE));
}

/* Its connection EVD and its EVD for receives hold that many endpoints' events. */
static struct side *open_large(unsigned int count)
{
	struct side *s = open_side();

	if (s->attr.max_eps <= (DAT_COUNT)count + 1 ||
	    s->attr.max_evd_qlen < (DAT_COUNT)count * RECEIVES)
		skip("max_eps or max_evd_qlen is too low for %u endpoints", count);
	need_descriptors(2 * count + 100);
	OK(dat_evd_resize(s->conn_evd, (DAT_COUNT)count));
	OK(dat_evd_resize(s->recv_evd, (DAT_COUNT)count * RECEIVES));
	return s;
}

/* Each leaves its flushed receives on the EVD that they share. */
static DAT_EP_HANDLE *flushed_endpoints(struct side *s, unsigned int count)
{
	DAT_EP_HANDLE *eps = new_handles(count);
	DAT_CONN_QUAL qual = unused_qual(s);
	struct buf buf = new_buf(s, 8);

	for (unsigned int i = 0; i < count; i++) {
		eps[i] = new_ep(s);
		for (unsigned int j = 0; j < RECEIVES; j++)
			OK(post_recv(eps[i], whole(buf), j));
		OK(start_connect(eps[i], s, qual));
		OK(dat_ep_disconnect(eps[i], DAT_CLOSE_ABRUPT_FLAG));
	}
	return eps;
}

static struct costs measure_teardown(struct side *s, unsigned int count)
{
	struct costs costs = { 0 };
	DAT_EP_HANDLE *eps;

	s = open_large(count);
	eps = flushed_endpoints(s, count);
	start_clock(&costs);
	for (unsigned int i = count; i--;)
		OK(dat_ep_free(eps[i]));
	charge(&costs, "dat_ep_free", count);
	expect_empty(s->recv_evd);
	close_side(s);

	s = open_large(count);
	flushed_endpoints(s, count);
	start_clock(&costs);
	close_side(s);
	charge(&costs, "dat_ia_close", count);
	return costs;
}

CASE(endpoints_with_completions)
{
	compare(s, "endpoints", trial_size(500, 8000), measure_teardown);
}

static struct costs measure_cno(struct side *s, unsigned int count)
{
	DAT_EVD_HANDLE *evds = new_handles(count), evd;
	struct costs costs = { 0 };
	DAT_CNO_HANDLE cno;

	cno = new_cno(s);
	for (unsigned int i = 0; i < count; i++)
		OK(dat_evd_create(s->ia, 1, cno, DAT_EVD_SOFTWARE_FLAG, &evds[i]));
	start_clock(&costs);
	for (unsigned int i = 0; i < count; i++)
		OK(post_software(evds[i], evds[i]));
	for (unsigned int i = 0; i < count; i++) {
		OK(dat_cno_wait(cno, max_wait, &evd));
		expect_software(evd, evd);
	}
	charge(&costs, "an event through their CNO", count);
	for (unsigned int i = 0; i < count; i++)
		OK(dat_evd_free(evds[i]));
	charge(&costs, "dat_evd_free", count);
	OK(dat_cno_free(cno));
	return costs;
}

CASE(evds_of_one_cno)
{
	compare(s, "EVDs", trial_size(2000, 50000), measure_cno);
}

/* Each request stays unanswered, so that its timer runs. */
static struct costs measure_timeouts(struct side *s, unsigned int count)
{
	const DAT_TIMEOUT least = 600 * SECOND;
	struct side *client = open_large(count);
	DAT_CR_HANDLE *requests = new_handles(count);
	DAT_CONN_QUAL qual = listen_on(s);
	struct costs costs = { 0 };

	start_clock(&costs);
	for (unsigned int i = 0; i < count; i++) {
		OK(dat_ep_connect(new_ep(client), s->attr.ia_address_ptr, qual,
				  least + draw_below(least), 0, NULL, DAT_QOS_BEST_EFFORT,
				  DAT_CONNECT_DEFAULT_FLAG));
		requests[i] = expect_request(s->cr_evd);
	}
	charge(&costs, "a connect with a timeout of its own", count);
	expect_empty(client->conn_evd);
	for (unsigned int i = 0; i < count; i++)
		OK(dat_cr_reject(requests[i], 0, NULL));
	close_side(client);
	return costs;
}

CASE(pending_connects)
{
	compare(s, "requests", trial_size(300, 8000), measure_timeouts);
}

static struct costs measure_handoffs(struct side *s, unsigned int count)
{
	const unsigned int handoffs = trial_size(1000, 100000);
	DAT_CONN_QUAL *quals = new_memory(count * sizeof(*quals));
	struct side *server = open_side();
	struct costs costs = { 0 };
	DAT_PSP_HANDLE psp;
	DAT_CR_HANDLE cr;

	need_descriptors(2 * count + 100);
	for (unsigned int i = 0; i < count; i++)
		OK(dat_psp_create_any(server->ia, &quals[i], server->cr_evd, DAT_PSP_CONSUMER_FLAG,
				      &psp));
	renew_ep(s);
	cr = request_from(s->ep, server);
	start_clock(&costs);
	for (unsigned int i = 0; i < handoffs; i++) {
		OK(dat_cr_handoff(cr, quals[draw_below(count)]));
		cr = expect_request(server->cr_evd);
	}
	charge(&costs, "dat_cr_handoff", handoffs);
	close_side(server);
	return costs;
}

CASE(service_points)
{
	compare(s, "service points", trial_size(200, 3000), measure_handoffs);
}

static struct costs measure_binds(struct side *s, unsigned int count)
{
	DAT_RMR_HANDLE *rmrs = new_handles(count);
	struct costs costs = { 0 };
	DAT_RMR_TRIPLET source;
	struct side *peer;
	struct buf view;

	s = open_side();
	if (set_depth(s, 2 * (DAT_COUNT)count + 2) < 2 * (DAT_COUNT)count + 2)
		skip("max_dto_per_ep is too low for %u binds", count);
	peer = connected_peer(s);
	view = private_buf(s, 8);
	source = whole_remote(new_buf(peer, view.size));
	for (unsigned int i = 0; i < count; i++)
		rmrs[i] = new_rmr(s, DAT_RMR_SCOPE_ANY);
	stall_requests(s, new_buf(s, 16), new_buf(peer, 16));
	start_clock(&costs);
	for (unsigned int i = 0; i < count; i++) {
		DAT_RMR_TRIPLET sink;

		OK(post_bind(s->ep, rmrs[i], &view, REMOTE_RIGHTS, i, DAT_COMPLETION_DEFAULT_FLAG));
		sink = whole_remote(view);
		OK(dat_ep_post_rdma_read_to_rmr(s->ep, &sink, cookie(i), &source,
						DAT_COMPLETION_DEFAULT_FLAG));
	}
	charge(&costs, "a bind and a read into it", count);
	for (unsigned int i = 0; i < count; i++)
		OK(dat_rmr_free(rmrs[i]));
	charge(&costs, "dat_rmr_free", count);
	close_side(s);
	close_side(peer);
	return costs;
}

CASE(pending_binds)
{
	compare(s, "binds", trial_size(1000, 20000), measure_binds);
}
