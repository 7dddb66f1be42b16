/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * A peer process that dies. Whether that is reported as DISCONNECTED or BROKEN is up to the
 * transport.
 */
#include <unistd.h>

#include "test/conformance/fixture.h"

static void expect_death(const struct side *s)
{
	expect_ending(s->conn_evd, s->ep);
	expect_state(s->ep, DAT_EP_STATE_DISCONNECTED);
}

static void idle_peer_dies(struct side *s, bool victim)
{
	struct buf buf = new_buf(s, 8);

	OK(post_recv(s->ep, whole(buf), 0));
	OK(post_recv(s->ep, whole(buf), 1));
	join(s);
	if (victim) {
		pause_a_moment();
		die();
	}
	/* Only the receive EVD is polled, so the flush must get there without any other call. */
	expect_status(s->recv_evd, 0, DAT_DTO_ERR_FLUSHED);
	expect_death(s);
	expect_flushed(s->recv_evd, 1);
	expect_stays_empty(s->conn_evd);
	OK(dat_ep_reset(s->ep));
	expect_working(s, connected_peer(s));
}

PROCESS_PAIR(of_the_active_side)
{
	idle_peer_dies(s, s->active);
}

PROCESS_PAIR(of_the_passive_side)
{
	idle_peer_dies(s, !s->active);
}

PROCESS_PAIR(is_seen_by_polling)
{
	OK(post_recv(s->ep, whole(new_buf(s, 8)), 1));
	join(s);
	if (!s->active)
		die();
	EQ_NAMED(DTO(poll_event(s->recv_evd)).status, DAT_DTO_ERR_FLUSHED, status_name);
	expect_death(s);
}

PROCESS_PAIR(of_a_target_amid_transfers)
{
	size_t size = size_limit(s, MIB);
	struct buf buf = new_buf(s, size), theirs = exchange_buf(s, buf);
	uint64_t deadline = now() + max_wait;

	join(s);
	if (!s->active) {
		await_byte(buf.bytes + size / 2, 1);
		die();
	}
	memset(buf.bytes, 1, size);
	while (ep_state(s->ep) == DAT_EP_STATE_CONNECTED) {
		CHECK(now() < deadline);
		for (uint64_t i = 0; i < 8; i++)
			OK(post_one(s->ep, i % 2 && supports(s, READ) ? READ : WRITE, whole(buf),
				    whole_remote(theirs), i));
		expect_all_completed(s->request_evd, 0, 7);
	}
	expect_death(s);
}

/* A receive either has its whole message or fails. */
PROCESS_PAIR(of_a_sender_amid_transfers)
{
	size_t size = size_limit(s, 512 * KIB), count = 8;
	struct buf buf = s->active ? filled_buf(s, size, 1) : new_buf(s, count * size);

	for (size_t i = 0; !s->active && i < count; i++)
		OK(post_recv(s->ep, local(buf, i * size, size), i));
	join(s);
	if (s->active) {
		for (size_t i = 0; i < count; i++)
			OK(post_send(s->ep, whole(buf), i));
		die();
	}
	expect_death(s);
	for (size_t i = 0; i < count; i++)
		if (DTO(expect_completion(s->recv_evd, i)).status == DAT_DTO_SUCCESS)
			expect_filled(buf.bytes + i * size, size, 1);
	OK(dat_lmr_free(buf.lmr));
}

PROCESS_PAIR(ends_a_graceful_disconnect)
{
	struct buf buf = new_buf(s, 16), theirs = exchange_buf(s, buf);

	join(s);
	if (s->active) {
		stall_requests(s, buf, theirs);
		OK(dat_ep_disconnect(s->ep, DAT_CLOSE_GRACEFUL_FLAG));
	}
	barrier(s);
	if (!s->active)
		die();
	expect_death(s);
	expect_completion(s->request_evd, 0);
	CHECK(DTO(expect_completion(s->request_evd, 1)).status != DAT_DTO_SUCCESS);
}

PROCESS_PAIR(of_a_listener_with_a_request)
{
	struct contact peer = exchange_contact(s, listen_on(s));

	if (!s->active) {
		expect_request(s->cr_evd);
		die();
	}
	OK(connect_to(s->ep, peer, 0, NULL));
	expect_connection(s->conn_evd, DAT_CONNECTION_EVENT_NON_PEER_REJECTED, s->ep);
}

/* Returns once the other process is gone. */
static void await_death(const struct side *s)
{
	char byte;

	EQ(read(s->link, &byte, 1), 0);
}

PROCESS_PAIR(of_an_initiator_before_the_accept)
{
	struct contact peer = exchange_contact(s, listen_on(s));
	DAT_CR_HANDLE cr;

	if (s->active) {
		OK(connect_to(s->ep, peer, 0, NULL));
		barrier(s);
		die();
	}
	cr = expect_request(s->cr_evd);
	barrier(s);
	await_death(s);
	OK(dat_cr_accept(cr, s->ep, 0, NULL));
	expect_connection(s->conn_evd, DAT_CONNECTION_EVENT_ACCEPT_COMPLETION_ERROR, s->ep);
}

PROCESS_PAIR(frees_its_qualifier)
{
	struct contact peer;

	if (!s->active) {
		s->qual = unused_qual(s);
		OK(dat_psp_create(s->ia, s->qual, s->cr_evd, DAT_PSP_CONSUMER_FLAG, &s->psp));
	}
	peer = exchange_contact(s, s->qual);
	if (!s->active)
		die();
	await_death(s);
	OK(dat_psp_create(s->ia, peer.qual, s->cr_evd, DAT_PSP_CONSUMER_FLAG, &s->psp));
}
