/* SPDX-License-Identifier: BSD-2-Clause */
/* What is particular to RDMA writes and reads; transfer.c has what they share with sends. */
#include "test/conformance/fixture.h"

CASE(completions_name_their_operation)
{
	static const DAT_DTOS operation[] = { DAT_DTO_SEND, DAT_DTO_RDMA_WRITE, DAT_DTO_RDMA_READ };
	struct side *peer = connected_peer(s);
	struct buf mine = new_buf(s, 24), theirs = new_buf(peer, 24);
	DAT_EVENT event;

	OK(post_recv(peer->ep, whole(theirs), UINT64_MAX));
	for (enum kind kind = SEND; kind <= READ && supports(s, kind); kind++) {
		OK(post_one(s->ep, kind, whole(mine), whole_remote(theirs), UINT64_MAX - kind));
		event = expect_done(s->request_evd, UINT64_MAX - kind, mine.size);
		EQ_NAMED(event.event_number, DAT_DTO_COMPLETION_EVENT, event_name);
		EQ_NAMED(DTO(event).operation, operation[kind], operation_name);
		EQ(event.evd_handle, s->request_evd);
		EQ(DTO(event).ep_handle, s->ep);
	}
	event = expect_done(peer->recv_evd, UINT64_MAX, mine.size);
	EQ_NAMED(DTO(event).operation, DAT_DTO_RECEIVE, operation_name);
	EQ(event.evd_handle, peer->recv_evd);
	EQ(DTO(event).ep_handle, peer->ep);
	/* The target of RDMA gets no event. */
	expect_stays_empty(peer->recv_evd);
	expect_empty(peer->request_evd);
}

PAIR(write_may_be_shorter_than_its_target)
{
	struct buf buf = s->active ? filled_buf(s, 100, 1) : new_buf(s, 300);
	struct buf theirs = exchange_buf(s, buf);

	join(s);
	if (s->active) {
		OK(post_write(s->ep, whole(buf), whole_remote(theirs), 1));
		expect_done(s->request_evd, 1, 100);
	}
	sync_by_send(s);
	expect_filled(buf.bytes, 100, 1);
	expect_blank(buf.bytes + 100, buf.size - 100);
}

PAIR(read_moves_the_remote_length)
{
	struct buf buf = s->active ? new_buf(s, 300) : filled_buf(s, 300, 1);
	struct buf theirs = exchange_buf(s, buf);

	need_kind(s, READ);
	join(s);
	if (s->active) {
		OK(post_read(s->ep, whole(buf), remote(theirs, 0, 100), 1));
		expect_done(s->request_evd, 1, 100);
		expect_filled(buf.bytes, 100, 1);
		expect_blank(buf.bytes + 100, 200);
	}
}

static void needs_only(struct side *s, enum kind kind, DAT_MEM_PRIV_FLAGS own,
		       DAT_MEM_PRIV_FLAGS target)
{
	struct buf buf = register_memory(s, new_memory(600), 600, s->active ? own : target);
	struct buf theirs = exchange_buf(s, buf);

	need_kind(s, kind);
	if (s->active == (kind == WRITE))
		fill(buf.bytes, buf.size, 1);
	join(s);
	if (s->active) {
		OK(post_one(s->ep, kind, whole(buf), whole_remote(theirs), 1));
		expect_done(s->request_evd, 1, buf.size);
	}
	sync_by_send(s);
	expect_filled(buf.bytes, buf.size, 1);
}

PAIR(write_needs_only_its_own_rights)
{
	needs_only(s, WRITE, DAT_MEM_PRIV_LOCAL_READ_FLAG, DAT_MEM_PRIV_WRITE_FLAG);
}

PAIR(read_needs_only_its_own_rights)
{
	needs_only(s, READ,
		   s->provider.rdma_write_for_rdma_read_req ? DAT_MEM_PRIV_WRITE_FLAG :
							      DAT_MEM_PRIV_LOCAL_WRITE_FLAG,
		   DAT_MEM_PRIV_READ_FLAG);
}

PAIR(size_attributes_are_not_enforced)
{
	size_t size = size_limit(s, 200 * KIB);
	struct buf buf = s->active ? filled_buf(s, 2 * size, 1) : new_buf(s, 2 * size);
	struct buf theirs = exchange_buf(s, buf);

	s->ep_attr.max_message_size = 0;
	s->ep_attr.max_rdma_size = 64;
	renew_ep(s);
	if (!s->active)
		OK(post_recv(s->ep, local(buf, size, size), 2));
	join(s);
	if (s->active) {
		OK(post_write(s->ep, local(buf, 0, size), remote(theirs, 0, size), 1));
		OK(post_send(s->ep, local(buf, size, size), 2));
		expect_done(s->request_evd, 1, size);
	}
	expect_done(s->active ? s->request_evd : s->recv_evd, 2, size);
	expect_filled(buf.bytes, buf.size, 1);
}

PAIR(regions_come_and_go_on_one_connection)
{
	struct buf from = new_buf(s, 5000);

	join(s);
	for (uint64_t round = 0; round < 40; round++) {
		struct buf into = new_buf(s, from.size), theirs = exchange_buf(s, into);

		if (s->active) {
			fill(from.bytes, from.size, round);
			OK(post_write(s->ep, whole(from), whole_remote(theirs), round));
			expect_done(s->request_evd, round, from.size);
		}
		sync_by_send(s);
		OK(dat_lmr_free(into.lmr));
		if (!s->active)
			expect_filled(into.bytes, into.size, round);
	}
}
