/* SPDX-License-Identifier: BSD-2-Clause */
/* Work beyond the device's depth, which waits in the core's queues. */
#include <sys/mman.h>

#include "test/conformance/datagram.h"
#include "test/conformance/srq.h"
#include "test/conformance/window.h"
#include "test/profile/support.h"

enum {
	SLOT = 8,
	/* Receives that a case leaves in a shared queue. */
	UNUSED = 20,
};

static const uint64_t stall_id = UINT32_MAX - 1;

/* A connection from `s`, with a slot at each end for each of `count` requests. */
struct link {
	struct side *s, *peer;
	size_t count;
	struct buf out, in, note;
};

static struct link open_link(void)
{
	struct link link;

	link.s = open_deep_side(&link.count);
	link.peer = deep_peer(link.s);
	link.out = filled_buf(link.s, SLOT * link.count, 1);
	link.in = new_buf(link.peer, SLOT * link.count);
	link.note = new_buf(link.peer, SLOT);
	return link;
}

static DAT_LMR_TRIPLET slot(struct buf buf, size_t i)
{
	return local(buf, SLOT * i, SLOT);
}

static void write_all(const struct link *link, DAT_COMPLETION_FLAGS flags)
{
	for (size_t i = 0; i < link->count; i++)
		OK(write_flagged(link->s->ep, slot(link->out, i), remote(link->in, SLOT * i, SLOT),
				 i, flags));
}

/* Fills the device's queue behind a send with no receive, so that what follows is backlog. */
static struct link open_stalled_link(void)
{
	struct link link = open_link();

	need(link.s, DAT_ATTR_SEND_WAITS);
	OK(post_send(link.s->ep, slot(link.out, 0), stall_id));
	write_all(&link, DAT_COMPLETION_SUPPRESS_FLAG);
	return link;
}

static void release(const struct link *link)
{
	OK(post_recv(link->peer->ep, whole(link->note), stall_id));
	expect_done(link->peer->recv_evd, stall_id, SLOT);
	expect_done(link->s->request_evd, stall_id, SLOT);
}

CASE(requests_keep_their_order)
{
	struct link link = open_link();
	struct buf back = new_buf(link.s, link.out.size);

	for (size_t i = 0; i + 1 < link.count; i += 2) {
		OK(post_write(link.s->ep, slot(link.out, i), remote(link.in, SLOT * i, SLOT), i));
		OK(post_read(link.s->ep, slot(back, i), remote(link.in, SLOT * i, SLOT), i + 1));
	}
	for (size_t i = 0; i + 1 < link.count; i += 2) {
		expect_done(link.s->request_evd, i, SLOT);
		expect_done(link.s->request_evd, i + 1, SLOT);
		expect_same(back.bytes + SLOT * i, link.out.bytes + SLOT * i, SLOT);
	}
}

CASE(suppressed_writes_land_while_nobody_calls)
{
	struct link link = open_link();
	DAT_BOOLEAN idle = DAT_FALSE;
	DAT_EP_STATE state;

	write_all(&link, DAT_COMPLETION_SUPPRESS_FLAG);
	await_same(link.in.bytes, link.out.bytes, link.in.size);
	for (uint64_t deadline = now() + max_wait; !idle && now() < deadline;)
		OK(dat_ep_get_status(link.s->ep, &state, NULL, &idle));
	CHECK(idle);
	expect_empty(link.s->request_evd);
}

CASE(messages_land_while_nobody_calls)
{
	struct link link = open_link();

	need(link.s, DAT_ATTR_SEND_WAITS);
	for (size_t i = 0; i < link.count; i++)
		OK(post_recv(link.peer->ep, slot(link.in, i), i));
	for (size_t i = 0; i < link.count; i++)
		OK(send_flagged(link.s->ep, slot(link.out, i), i, DAT_COMPLETION_SUPPRESS_FLAG));
	await_same(link.in.bytes, link.out.bytes, link.in.size);
	for (size_t i = 0; i < link.count; i++)
		expect_done(link.peer->recv_evd, i, SLOT);
}

CASE(receives_posted_before_connecting_are_filled)
{
	size_t count;
	struct side *to = open_deep_side(&count), *from = open_side();
	struct buf out = filled_buf(from, SLOT * count, 1), in = new_buf(to, SLOT * count);

	for (size_t i = 0; i < count; i++)
		OK(post_recv(to->ep, slot(in, i), i));
	connect_sides(from, to);
	for (size_t i = 0; i < count; i++) {
		OK(post_send(from->ep, slot(out, i), i));
		expect_done(from->request_evd, i, SLOT);
		expect_done(to->recv_evd, i, SLOT);
	}
	expect_filled(in.bytes, in.size, 1);
}

CASE(a_fence_holds)
{
	struct link link = open_link();
	struct buf source = filled_buf(link.peer, 256 * KIB, 2);
	struct buf relay = new_buf(link.s, source.size);
	const size_t tail = source.size - SLOT;

	write_all(&link, DAT_COMPLETION_SUPPRESS_FLAG);
	OK(post_read(link.s->ep, whole(relay), whole_remote(source), 1));
	OK(write_flagged(link.s->ep, local(relay, tail, SLOT), whole_remote(link.note), 2,
			 DAT_COMPLETION_BARRIER_FENCE_FLAG));
	expect_done(link.s->request_evd, 1, source.size);
	expect_done(link.s->request_evd, 2, SLOT);
	await_same(link.note.bytes, source.bytes + tail, SLOT);
}

CASE(a_graceful_disconnect_delivers_all)
{
	struct link link = open_link();

	write_all(&link, DAT_COMPLETION_SUPPRESS_FLAG);
	expect_orderly_end(link.s, link.peer, DAT_CLOSE_GRACEFUL_FLAG);
	expect_filled(link.in.bytes, link.in.size, 1);
	expect_empty(link.s->request_evd);
}

CASE(a_graceful_disconnect_waits_for_a_stalled_queue)
{
	struct link link = open_stalled_link();

	OK(dat_ep_disconnect(link.s->ep, DAT_CLOSE_GRACEFUL_FLAG));
	expect_stays_empty(link.s->conn_evd);
	release(&link);
	expect_connection(link.s->conn_evd, DAT_CONNECTION_EVENT_DISCONNECTED, link.s->ep);
	expect_filled(link.in.bytes, link.in.size, 1);
	expect_empty(link.s->request_evd);
}

static void expect_stalled_work_flushed(const struct link *link)
{
	expect_flushed(link->s->request_evd, stall_id);
	for (size_t i = 0; i < link->count; i++)
		expect_flushed(link->s->request_evd, i);
	expect_empty(link->s->request_evd);
	expect_blank(link->in.bytes, link->in.size);
}

CASE(an_abrupt_disconnect_flushes_a_stalled_queue)
{
	struct link link = open_stalled_link();

	expect_orderly_end(link.s, link.peer, DAT_CLOSE_ABRUPT_FLAG);
	expect_stalled_work_flushed(&link);
}

CASE(the_peers_disconnect_flushes_a_stalled_queue)
{
	struct link link = open_stalled_link();

	expect_orderly_end(link.peer, link.s, DAT_CLOSE_ABRUPT_FLAG);
	expect_stalled_work_flushed(&link);
}

CASE(an_abrupt_disconnect_completes_all_and_leaves_nothing)
{
	struct link link = open_link();

	for (size_t i = 0; i < link.count; i++)
		OK(post_recv(link.s->ep, slot(link.out, i), i));
	write_all(&link, DAT_COMPLETION_DEFAULT_FLAG);
	OK(dat_ep_disconnect(link.s->ep, DAT_CLOSE_ABRUPT_FLAG));
	expect_connection(link.s->conn_evd, DAT_CONNECTION_EVENT_DISCONNECTED, link.s->ep);
	expect_all_completed(link.s->request_evd, 0, link.count - 1);
	for (size_t i = 0; i < link.count; i++)
		expect_flushed(link.s->recv_evd, i);
	OK(dat_ep_reset(link.s->ep));
	expect_working(link.s, connected_peer(link.s));
}

CASE(an_error_flushes_what_follows)
{
	struct link link = open_link();

	need(link.s, DAT_ATTR_DELIVERY_COMPLETE);
	OK(dat_lmr_free(link.note.lmr));
	OK(post_send(link.s->ep, slot(link.out, 0), stall_id));
	OK(post_write(link.s->ep, slot(link.out, 0), whole_remote(link.note), UINT32_MAX));
	write_all(&link, DAT_COMPLETION_SUPPRESS_FLAG);
	link.note = new_buf(link.peer, SLOT);
	release(&link);
	expect_status(link.s->request_evd, UINT32_MAX, DAT_DTO_ERR_REMOTE_ACCESS);
	for (size_t i = 0; i < link.count; i++)
		expect_status(link.s->request_evd, i, DAT_DTO_ERR_FLUSHED);
	expect_blank(link.in.bytes, link.in.size);
}

/* The request is short enough to be inline, but its memory has been freed. */
CASE(a_request_whose_lmr_was_freed_fails)
{
	void *page = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	struct link link = open_stalled_link();
	struct buf freed, target = new_buf(link.peer, SLOT);
	DAT_EVENT event;

	CHECK(page != MAP_FAILED);
	freed = register_memory(link.s, page, SLOT, LOCAL_RIGHTS);
	OK(post_write(link.s->ep, whole(freed), whole_remote(target), UINT32_MAX));
	OK(dat_lmr_free(freed.lmr));
	EQ(munmap(page, 4096), 0);
	release(&link);
	expect_connection(link.s->conn_evd, DAT_CONNECTION_EVENT_BROKEN, link.s->ep);
	/* Soft-RoCE and hfi1 stop at once, and so flush it along with any still in flight. */
	do {
		OK(dat_evd_dequeue(link.s->request_evd, &event));
		CHECK(DTO(event).status != DAT_DTO_SUCCESS);
	} while (DTO(event).user_cookie.as_64 != UINT32_MAX);
	expect_blank(target.bytes, target.size);
}

static struct buf queue_bind(const struct link *link, DAT_RMR_HANDLE rmr, uint64_t id)
{
	struct buf view = private_buf(link->s, SLOT);

	OK(post_bind(link->s->ep, rmr, &view, REMOTE_RIGHTS, id, DAT_COMPLETION_DEFAULT_FLAG));
	return view;
}

static void write_through(const struct link *link, struct buf view,
			  DAT_DTO_COMPLETION_STATUS status)
{
	OK(post_write(link->peer->ep, slot(link->in, 0), whole_remote(view), 1));
	expect_status(link->peer->request_evd, 1, status);
	if (status == DAT_DTO_SUCCESS)
		expect_same(view.bytes, link->in.bytes, SLOT);
	else
		expect_blank(view.bytes, SLOT);
}

/* Each context is given out at the post, long before the device sees the bind. */
static void bind_twice(DAT_RMR_SCOPE scope)
{
	struct link link = open_stalled_link();
	DAT_RMR_HANDLE rmr = new_rmr(link.s, scope);
	struct buf first = queue_bind(&link, rmr, 1), second = queue_bind(&link, rmr, 2);

	CHECK(first.rmr_context != second.rmr_context);
	release(&link);
	expect_bind(link.s->request_evd, rmr, 1, DAT_RMR_BIND_SUCCESS);
	expect_bind(link.s->request_evd, rmr, 2, DAT_RMR_BIND_SUCCESS);
	write_through(&link, second, DAT_DTO_SUCCESS);
	OK(dat_lmr_free(first.lmr));
	write_through(&link, first, DAT_DTO_ERR_REMOTE_ACCESS);
}

CASE(binds_keep_their_contexts)
{
	bind_twice(DAT_RMR_SCOPE_PZ);
}

CASE(binds_for_an_endpoint_keep_their_contexts)
{
	bind_twice(DAT_RMR_SCOPE_EP);
}

static void free_before_the_bind(DAT_RMR_SCOPE scope)
{
	struct link link = open_stalled_link();
	DAT_RMR_HANDLE rmr = new_rmr(link.s, scope);
	struct buf views[] = { queue_bind(&link, rmr, 1), queue_bind(&link, rmr, 2) };

	FAILS(dat_lmr_free(views[0].lmr), DAT_INVALID_STATE);
	OK(dat_rmr_free(rmr));
	OK(dat_lmr_free(views[0].lmr));
	release(&link);
	for (size_t i = 0; i < COUNT(views); i++)
		expect_event(link.s->request_evd, DAT_RMR_BIND_COMPLETION_EVENT);
	expect_working(link.s, link.peer);
	write_through(&link, views[1], DAT_DTO_ERR_REMOTE_ACCESS);
}

CASE(a_freed_rmr_is_never_bound)
{
	free_before_the_bind(DAT_RMR_SCOPE_PZ);
}

CASE(a_freed_rmr_for_an_endpoint_is_never_bound)
{
	free_before_the_bind(DAT_RMR_SCOPE_EP);
}

CASE(flushed_binds_leave_their_rmrs_usable)
{
	struct link link = open_stalled_link();
	DAT_RMR_HANDLE rmrs[] = { new_rmr(link.s, DAT_RMR_SCOPE_PZ),
				  new_rmr(link.s, DAT_RMR_SCOPE_EP) };
	struct buf views[] = { queue_bind(&link, rmrs[0], 0), queue_bind(&link, rmrs[1], 1) };

	expect_orderly_end(link.s, link.peer, DAT_CLOSE_ABRUPT_FLAG);
	expect_flushed(link.s->request_evd, stall_id);
	for (size_t i = 0; i < link.count; i++)
		expect_flushed(link.s->request_evd, i);
	for (size_t i = 0; i < COUNT(rmrs); i++)
		expect_bind(link.s->request_evd, rmrs[i], i, DAT_RMR_BIND_FAILURE);
	OK(dat_ep_reset(link.s->ep));
	OK(dat_ep_reset(link.peer->ep));
	connect_sides(link.s, link.peer);
	fill(link.in.bytes, SLOT, 2);
	for (size_t i = 0; i < COUNT(rmrs); i++)
		write_through(&link, bind_window(link.s, rmrs[i], views[i], REMOTE_RIGHTS),
			      DAT_DTO_SUCCESS);
}

CASE(a_shared_queue_serves_two_connections)
{
	size_t count;
	struct side *to = open_deep_side(&count), *from[2];
	DAT_SRQ_HANDLE srq = new_srq(to, (DAT_COUNT)count);
	struct buf in = new_buf(to, SLOT * count), out[2];

	for (size_t i = 0; i < count; i++)
		OK(share(srq, slot(in, i), i));
	for (size_t i = 0; i < COUNT(from); i++) {
		from[i] = sender_to(to, srq);
		out[i] = filled_buf(from[i], in.size, 1);
	}
	/* The second goes on alone from halfway. */
	for (size_t i = 0; i < count - UNUSED; i++) {
		const size_t which = i < count / 2 ? i % 2 : 1;

		if (i == count / 2)
			OK(dat_ep_disconnect(from[0]->ep, DAT_CLOSE_ABRUPT_FLAG));
		OK(post_send(from[which]->ep, slot(out[which], i), i));
		expect_done(from[which]->request_evd, i, SLOT);
		expect_done(to->recv_evd, i, SLOT);
	}
	expect_filled(in.bytes, SLOT * (count - UNUSED), 1);
	EQ(query_srq(srq).available_dto_count, UNUSED);
}

CASE(a_shared_queue_is_refilled_while_nobody_calls)
{
	size_t count;
	struct side *to = open_deep_side(&count), *from = open_side();
	DAT_SRQ_HANDLE srq = new_srq(to, (DAT_COUNT)count);
	struct buf in = new_buf(to, SLOT * count), out = filled_buf(from, in.size, 1);

	need(to, DAT_ATTR_SEND_WAITS);
	set_depth(from, (DAT_COUNT)count);
	to->ep = attach(to, srq);
	connect_sides(from, to);
	for (size_t i = 0; i < count; i++)
		OK(share(srq, slot(in, i), i));
	for (size_t i = 0; i < count; i++)
		OK(send_flagged(from->ep, slot(out, i), i, DAT_COMPLETION_SUPPRESS_FLAG));
	await_same(in.bytes, out.bytes, in.size);
	for (size_t i = 0; i < count; i++)
		expect_done(to->recv_evd, i, SLOT);
}

CASE(datagram_receives_are_filled)
{
	size_t count;
	struct side *to = use_datagrams(open_deep_side(&count)), *from = use_datagrams(open_side());
	struct buf in = new_buf(to, (GRH + SLOT) * count), out = filled_buf(from, SLOT * count, 1);
	DAT_IB_ADDR_HANDLE address = resolve_sides(from, to).active.remote_ah;

	for (size_t i = 0; i < count; i++)
		OK(post_recv(to->ep, local(in, (GRH + SLOT) * i, GRH + SLOT), i));
	for (size_t i = 0; i < count; i++) {
		OK(post_datagram(from, slot(out, i), address, i));
		expect_done(from->request_evd, i, SLOT);
		expect_done(to->recv_evd, i, GRH + SLOT);
		expect_same(in.bytes + (GRH + SLOT) * i + GRH, out.bytes + SLOT * i, SLOT);
	}
}

/* The peer's device is as deep as it can be, since a datagram waits for no receive. */
CASE(datagrams_leave_before_their_endpoint_is_freed)
{
	struct side *to = use_datagrams(s), *from;
	DAT_IB_ADDR_HANDLE address;
	struct buf in, out;
	size_t count;

	need_layer();
	from = use_datagrams(open_deep_side(&count));
	set_depth(to, (DAT_COUNT)count);
	in = new_buf(to, (GRH + SLOT) * count);
	out = filled_buf(from, SLOT * count, 1);
	address = resolve_sides(from, to).active.remote_ah;
	for (size_t i = 0; i < count; i++)
		OK(post_recv(to->ep, local(in, (GRH + SLOT) * i, GRH + SLOT), i));
	for (size_t i = 0; i < count; i++)
		OK(post_datagram(from, slot(out, i), address, i));
	OK(dat_ep_free(from->ep));
	for (size_t i = 0; i < count; i++) {
		expect_done(to->recv_evd, i, GRH + SLOT);
		expect_same(in.bytes + (GRH + SLOT) * i + GRH, out.bytes + SLOT * i, SLOT);
	}
}

CASE(datagram_receives_outlast_an_error)
{
	size_t count;
	struct side *to = use_datagrams(open_deep_side(&count)), *from = use_datagrams(open_side());
	struct buf in = new_buf(to, GRH + SLOT), lost = new_buf(to, GRH + SLOT);
	struct buf out = filled_buf(from, SLOT, 1);
	DAT_IB_ADDR_HANDLE address = resolve_sides(from, to).active.remote_ah;

	for (size_t i = 0; i < count; i++)
		OK(post_recv(to->ep, whole(i ? in : lost), i));
	OK(dat_lmr_free(lost.lmr));
	for (size_t i = 0; i < count; i++) {
		OK(post_datagram(from, whole(out), address, i));
		expect_done(from->request_evd, i, SLOT);
		EQ(DTO(expect_completion(to->recv_evd, i)).status == DAT_DTO_SUCCESS, i > 0);
	}
}
