/* SPDX-License-Identifier: BSD-2-Clause */
/* Posts that are refused immediately, and have no effect. */
#include "test/conformance/fixture.h"

struct rig {
	struct side *s, *peer;
	struct buf mine, theirs;
};

static struct rig new_rig(struct side *s)
{
	struct side *peer = connected_peer(s);

	return (struct rig){ s, peer, new_buf(s, 64), new_buf(peer, 64) };
}

static void expect_no_trace(const struct rig *rig)
{
	expect_working(rig->s, rig->peer);
	expect_working(rig->peer, rig->s);
	expect_blank(rig->theirs.bytes, rig->theirs.size);
}

static void expect_all_refuse(const struct rig *rig, DAT_LMR_TRIPLET bad, DAT_RETURN_TYPE type)
{
	DAT_LMR_TRIPLET second[] = { local(rig->mine, 0, 8), bad };
	DAT_EP_HANDLE ep = rig->s->ep;

	for (enum kind kind = SEND; kind < NUM_KINDS; kind++) {
		trying("%s", kind_name(kind));
		if (supports(rig->s, kind))
			FAILS(post_one(ep, kind, bad, remote(rig->theirs, 0, 8), 1), type);
	}
	trying("a receive, or a second segment");
	FAILS(post_recv(ep, bad, 1), type);
	if (rig->s->attr.max_iov_segments_per_dto < 2)
		type = DAT_INVALID_PARAMETER;
	FAILS(dat_ep_post_recv(ep, 2, second, cookie(1), DAT_COMPLETION_DEFAULT_FLAG), type);
	FAILS(dat_ep_post_send(ep, 2, second, cookie(1), DAT_COMPLETION_DEFAULT_FLAG), type);
	expect_no_trace(rig);
}

CASE(segment_outside_its_lmr)
{
	struct rig rig = new_rig(s);
	DAT_LMR_TRIPLET bad = local(rig.mine, 0, 8);
	DAT_LMR_PARAM param;

	OK(dat_lmr_query(rig.mine.lmr, DAT_LMR_FIELD_ALL, &param));
	bad.virtual_address = param.registered_address - 1;
	expect_all_refuse(&rig, bad, DAT_INVALID_PARAMETER);
	bad.virtual_address = param.registered_address + param.registered_size - 7;
	expect_all_refuse(&rig, bad, DAT_INVALID_PARAMETER);
	bad.virtual_address = UINT64_MAX - 3;
	expect_all_refuse(&rig, bad, DAT_INVALID_PARAMETER);
}

CASE(lmr_in_another_pz)
{
	struct rig rig = new_rig(s);
	DAT_PZ_HANDLE own = s->pz;
	struct buf foreign;

	OK(dat_pz_create(s->ia, &s->pz));
	foreign = new_buf(s, 8);
	s->pz = own;
	expect_all_refuse(&rig, whole(foreign), DAT_PROTECTION_VIOLATION);
}

CASE(unknown_lmr)
{
	struct rig rig = new_rig(s);
	DAT_LMR_TRIPLET bad = local(rig.mine, 0, 8);

	bad.lmr_context = ~bad.lmr_context;
	expect_all_refuse(&rig, bad, DAT_PRIVILEGES_VIOLATION);
}

/* The LMR has just been used, in case the provider caches it. */
CASE(freed_lmr)
{
	struct rig rig = new_rig(s);
	struct buf gone = new_buf(s, 8);

	OK(post_write(s->ep, whole(gone), remote(rig.theirs, 0, 8), 1));
	expect_done(s->request_evd, 1, 8);
	OK(dat_lmr_free(gone.lmr));
	expect_all_refuse(&rig, whole(gone), DAT_PRIVILEGES_VIOLATION);
}

CASE(sink_without_the_write_right)
{
	static const enum kind kinds[] = { READ, FETCH_ADD, CMP_SWAP };
	struct rig rig = new_rig(s);
	struct buf sink = register_memory(s, new_memory(8), 8, DAT_MEM_PRIV_LOCAL_READ_FLAG);

	FAILS(post_recv(s->ep, whole(sink), 1), DAT_PRIVILEGES_VIOLATION);
	for (size_t i = 0; i < COUNT(kinds); i++)
		if (supports(s, kinds[i]))
			FAILS(post_one(s->ep, kinds[i], whole(sink), remote(rig.theirs, 0, 8), 1),
			      DAT_PRIVILEGES_VIOLATION);
	expect_no_trace(&rig);
}

CASE(lengths_that_do_not_fit)
{
	struct rig rig = new_rig(s);

	FAILS(post_write(s->ep, local(rig.mine, 0, 9), remote(rig.theirs, 0, 8), 1),
	      DAT_LENGTH_ERROR);
	if (supports(s, WRITE_IMMED))
		FAILS(post_one(s->ep, WRITE_IMMED, local(rig.mine, 0, 9), remote(rig.theirs, 0, 8),
			       1),
		      DAT_LENGTH_ERROR);
	if (supports(s, READ))
		FAILS(post_read(s->ep, local(rig.mine, 0, 8), remote(rig.theirs, 0, 9), 1),
		      DAT_LENGTH_ERROR);
	expect_no_trace(&rig);
}

CASE(bad_vectors)
{
	const DAT_COMPLETION_FLAGS flags = DAT_COMPLETION_DEFAULT_FLAG;
	DAT_COUNT too_many = s->attr.max_iov_segments_per_dto + 1;
	DAT_LMR_TRIPLET *iov = new_memory(too_many * sizeof(*iov));
	struct rig rig = new_rig(s);

	for (DAT_COUNT i = 0; i < too_many; i++)
		iov[i] = local(rig.mine, 0, 1);
	FAILS(dat_ep_post_send(s->ep, too_many, iov, cookie(1), flags), DAT_INVALID_PARAMETER);
	FAILS(dat_ep_post_recv(s->ep, too_many, iov, cookie(1), flags), DAT_INVALID_PARAMETER);
	FAILS(dat_ep_post_send(s->ep, -1, iov, cookie(1), flags), DAT_INVALID_PARAMETER);
	FAILS(dat_ep_post_recv(s->ep, -1, iov, cookie(1), flags), DAT_INVALID_PARAMETER);
	FAILS(dat_ep_post_send(s->ep, 1, NULL, cookie(1), flags), DAT_INVALID_PARAMETER);
	FAILS(dat_ep_post_recv(s->ep, 1, NULL, cookie(1), flags), DAT_INVALID_PARAMETER);
	FAILS(dat_ep_post_rdma_write(s->ep, 1, iov, cookie(1), NULL, flags), DAT_INVALID_PARAMETER);
	FAILS(dat_ep_post_rdma_read(s->ep, 1, iov, cookie(1), NULL, flags), DAT_INVALID_PARAMETER);
	expect_no_trace(&rig);
}

CASE(requests_need_a_connection)
{
	struct buf buf = new_buf(s, 8);

	for (int pending = 0; pending < 2; pending++) {
		if (pending)
			request_from(s->ep, open_side());
		for (enum kind kind = SEND; kind < NUM_KINDS; kind++) {
			trying("%s", kind_name(kind));
			if (supports(s, kind))
				FAILS_WITH(post_one(s->ep, kind, whole(buf), whole_remote(buf), 1),
					   DAT_INVALID_STATE,
					   pending ? DAT_INVALID_STATE_EP_ACTCONNPENDING :
						     DAT_INVALID_STATE_EP_UNCONNECTED);
		}
		OK(post_recv(s->ep, whole(buf), 1));
	}
	expect_empty(s->request_evd);
}

static DAT_EP_ATTR granted(DAT_EP_HANDLE ep)
{
	DAT_EP_PARAM param;

	OK(dat_ep_query(ep, DAT_EP_FIELD_ALL, &param));
	return param.ep_attr;
}

CASE(receive_queue_full)
{
	struct side *peer = open_side();
	struct buf buf = new_buf(s, 8);

	set_depth(s, 5);
	for (DAT_COUNT i = 0; i < granted(s->ep).max_recv_dtos; i++)
		OK(post_recv(s->ep, whole(buf), i));
	FAILS(post_recv(s->ep, whole(buf), 99), DAT_INSUFFICIENT_RESOURCES);
	connect_sides(peer, s);
	OK(post_send(peer->ep, whole(new_buf(peer, 8)), 0));
	expect_done(s->recv_evd, 0, 8);
	OK(post_recv(s->ep, whole(buf), 99));
}

CASE(request_queue_full)
{
	DAT_RETURN result = DAT_SUCCESS;
	DAT_COUNT depth, posted;
	struct rig rig;

	s->ep_attr.max_request_dtos = MIN(5, s->attr.max_dto_per_ep);
	renew_ep(s);
	depth = granted(s->ep).max_request_dtos;
	rig = new_rig(s);
	stall_requests(s, rig.mine, rig.theirs);
	for (posted = 2; posted < depth + 2; posted++) {
		result = post_write(s->ep, local(rig.mine, 16, 8), remote(rig.theirs, 16, 8),
				    posted);
		if (result != DAT_SUCCESS)
			break;
	}
	FAILS(result, DAT_INSUFFICIENT_RESOURCES);
	/* The send at the head may have left the queue. */
	BETWEEN(posted, depth, depth + 1);
	OK(post_recv(rig.peer->ep, local(rig.theirs, 0, 8), 0));
	expect_done(rig.peer->recv_evd, 0, 8);
	for (DAT_COUNT i = 0; i < posted; i++)
		expect_done(s->request_evd, i, 8);
	expect_no_trace(&rig);
}
