/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Cases that Soft-iWARP's races would break. They show the races only with the delays of
 * ../siw.sed.
 */
#include "test/conformance/fixture.h"

/* Unlike join(), this lets the initiator go on while the other end is still accepting. */
static void connect_only(struct side *s)
{
	struct contact peer = exchange_contact(s, s->active ? 0 : listen_on(s));

	if (s->active)
		OK(connect_to(s->ep, peer, 0, NULL));
	else
		OK(dat_cr_accept(expect_request(s->cr_evd), s->ep, 0, NULL));
	expect_connection(s->conn_evd, DAT_CONNECTION_EVENT_ESTABLISHED, s->ep);
}

static void first_message(struct side *s, size_t size, bool then_close)
{
	struct buf buf = s->active ? filled_buf(s, size, 1) : new_buf(s, size);

	if (!s->active)
		OK(post_recv(s->ep, whole(buf), 1));
	connect_only(s);
	if (s->active)
		OK(post_send(s->ep, whole(buf), 1));
	expect_done(s->active ? s->request_evd : s->recv_evd, 1, size);
	expect_filled(buf.bytes, size, 1);
	if (s->active && then_close)
		OK(dat_ep_disconnect(s->ep, DAT_CLOSE_GRACEFUL_FLAG));
	barrier(s);
}

PROCESS_PAIR(first_message_arrives)
{
	first_message(s, 1000, false);
}

PROCESS_PAIR(first_message_fills_the_tcp_window)
{
	first_message(s, MIB, false);
}

PROCESS_PAIR(first_message_is_the_last)
{
	first_message(s, 1000, true);
}

PROCESS_PAIR(first_read_is_answered_and_the_initiator_closes)
{
	struct buf buf = s->active ? new_buf(s, 5000) : filled_buf(s, 5000, 1);
	struct buf theirs = exchange_buf(s, buf);

	connect_only(s);
	if (s->active) {
		OK(post_read(s->ep, whole(buf), whole_remote(theirs), 1));
		expect_done(s->request_evd, 1, buf.size);
		OK(dat_ep_disconnect(s->ep, DAT_CLOSE_ABRUPT_FLAG));
		expect_filled(buf.bytes, buf.size, 1);
	}
	expect_connection(s->conn_evd, DAT_CONNECTION_EVENT_DISCONNECTED, s->ep);
}

static void last_message(struct side *s, size_t size)
{
	struct buf buf = new_buf(s, size);

	if (!s->active)
		OK(post_recv(s->ep, whole(buf), 1));
	join(s);
	if (s->active)
		OK(post_send(s->ep, whole(buf), 1));
	expect_done(s->active ? s->request_evd : s->recv_evd, 1, size);
	if (!s->active)
		OK(dat_ep_disconnect(s->ep, DAT_CLOSE_ABRUPT_FLAG));
	expect_connection(s->conn_evd, DAT_CONNECTION_EVENT_DISCONNECTED, s->ep);
}

PROCESS_PAIR(last_message_succeeds)
{
	last_message(s, 5000);
}

/* A kernel thread sends the last part of this message. */
PROCESS_PAIR(long_last_message_succeeds)
{
	last_message(s, 4 * MIB);
}

PROCESS_PAIR(last_message_exceeds_a_socket_buffer)
{
	last_message(s, 4 * MIB + 1);
}

/* The next two fail with the same status and event as the race gives. */
PROCESS_PAIR(refused_read_breaks_the_target)
{
	struct buf buf = new_buf(s, 100), theirs = exchange_buf(s, buf);

	if (!s->active)
		OK(dat_lmr_free(buf.lmr));
	join(s);
	if (s->active)
		OK(post_read(s->ep, whole(buf), whole_remote(theirs), 1));
	else
		expect_connection(s->conn_evd, DAT_CONNECTION_EVENT_BROKEN, s->ep);
	barrier(s);
}

/*
 * The send waits behind the read, and the read waits for the accept, unless this process is slow.
 */
PROCESS_PAIR(send_from_a_freed_lmr_succeeds_only_if_it_left)
{
	struct buf buf = new_buf(s, 1000), message = new_buf(s, 1000);
	struct buf theirs = exchange_buf(s, buf);
	DAT_DTO_COMPLETION_STATUS mine, other;

	if (!s->active)
		OK(post_recv(s->ep, whole(message), 2));
	connect_only(s);
	if (s->active) {
		OK(post_read(s->ep, whole(buf), whole_remote(theirs), 1));
		OK(send_flagged(s->ep, whole(message), 2, DAT_COMPLETION_BARRIER_FENCE_FLAG));
		OK(dat_lmr_free(message.lmr));
		expect_done(s->request_evd, 1, buf.size);
	}
	mine = DTO(expect_completion(s->active ? s->request_evd : s->recv_evd, 2)).status;
	exchange(s, &mine, &other, sizeof(mine));
	if (s->active && other != DAT_DTO_SUCCESS) {
		EQ(mine, DAT_DTO_ERR_LOCAL_EP);
		expect_connection(s->conn_evd, DAT_CONNECTION_EVENT_BROKEN, s->ep);
	}
}
