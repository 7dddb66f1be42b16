/* SPDX-License-Identifier: BSD-2-Clause */
/* The counts that dat_ia_query() reports can be reached, and one more is refused. */
#include <sys/resource.h>
#include <unistd.h>

#include "test/conformance/fixture.h"

/* A limit above either of these is tested only up to that value. */
enum {
	MOST = 1 << 18,
	MICROSECONDS = 1500000,
};

/* `on` is the parent object, such as the IA or a PZ. */
typedef DAT_RETURN maker(struct side *s, void *on, DAT_HANDLE *made);

static void make_all(struct side *s, maker *make, void *on, DAT_RETURN (*release)(DAT_HANDLE),
		     DAT_COUNT limit, DAT_COUNT most)
{
	uint64_t deadline = now() + MICROSECONDS;
	DAT_HANDLE last = NULL, extra;
	DAT_COUNT made;

	for (made = 0; made < MIN(limit, most) && (!made || now() < deadline); made++) {
		DAT_RETURN ret = make(s, on, &last);

		if (ret != DAT_SUCCESS)
			trying("number %d of %d", made + 1, limit);
		OK(ret);
	}
	if (made < limit)
		return;
	FAILS(make(s, on, &extra), DAT_INSUFFICIENT_RESOURCES);
	OK(release(last));
	OK(make(s, on, &last));
}

static DAT_RETURN make_pz(struct side *s, void *on, DAT_HANDLE *made)
{
	(void)on;
	return dat_pz_create(s->ia, made);
}

CASE(max_pzs)
{
	make_all(s, make_pz, NULL, dat_pz_free, s->attr.max_pzs - 1, MOST);
}

static DAT_RETURN make_evd(struct side *s, void *on, DAT_HANDLE *made)
{
	(void)on;
	return dat_evd_create(s->ia, 1, NULL, DAT_EVD_DTO_FLAG, made);
}

CASE(max_evds)
{
	struct side *bare = open_bare();

	make_all(bare, make_evd, NULL, dat_evd_free, bare->attr.max_evds - 1, MOST);
}

static DAT_RETURN make_ep(struct side *s, void *srq, DAT_HANDLE *made)
{
	if (srq)
		return dat_ep_create_with_srq(s->ia, s->pz, s->recv_evd, s->request_evd,
					      s->conn_evd, srq, &s->ep_attr, made);
	return dat_ep_create(s->ia, s->pz, s->recv_evd, s->request_evd, s->conn_evd, &s->ep_attr,
			     made);
}

CASE(max_eps)
{
	make_all(s, make_ep, NULL, dat_ep_free, s->attr.max_eps - 1, MOST / 4);
}

static DAT_RETURN make_lmr(struct side *s, void *byte, DAT_HANDLE *made)
{
	return dat_lmr_create(s->ia, DAT_MEM_TYPE_VIRTUAL,
			      (DAT_REGION_DESCRIPTION){ .for_va = byte }, 1, s->pz,
			      DAT_MEM_PRIV_ALL_FLAG, DAT_VA_TYPE_VA, made, NULL, NULL, NULL, NULL);
}

CASE(max_lmrs)
{
	struct rlimit locked = { RLIM_INFINITY, RLIM_INFINITY };

	/* Each LMR counts as a page of locked memory. */
	if (has(s, DAT_ATTR_REGISTRATION_PINS))
		EQ(getrlimit(RLIMIT_MEMLOCK, &locked), 0);
	make_all(s, make_lmr, new_memory(1), dat_lmr_free, s->attr.max_lmrs,
		 MIN(MOST, locked.rlim_cur / 2 / getpagesize()));
}

static DAT_RETURN make_rmr(struct side *s, void *on, DAT_HANDLE *made)
{
	(void)on;
	return dat_rmr_create(s->pz, made);
}

CASE(max_rmrs)
{
	DAT_RMR_HANDLE rmr;

	if (s->attr.max_rmrs)
		make_all(s, make_rmr, NULL, dat_rmr_free, s->attr.max_rmrs, MOST);
	else
		FAILS(make_rmr(s, NULL, &rmr), DAT_MODEL_NOT_SUPPORTED);
}

static DAT_RETURN make_srq(struct side *s, void *attr, DAT_HANDLE *made)
{
	return dat_srq_create(s->ia, s->pz, attr, made);
}

static DAT_SRQ_HANDLE new_srq(struct side *s, DAT_COUNT depth, DAT_COUNT segments)
{
	DAT_SRQ_HANDLE srq;

	if (!s->provider.srq_supported)
		skip("srq_supported is false");
	OK(make_srq(s, &(DAT_SRQ_ATTR){ depth, segments, 0 }, &srq));
	return srq;
}

CASE(max_srqs)
{
	DAT_SRQ_ATTR attr = { 1, 1, 0 };
	DAT_SRQ_HANDLE srq;

	EQ(s->provider.srq_supported, s->attr.max_srqs > 0);
	if (s->attr.max_srqs)
		make_all(s, make_srq, &attr, dat_srq_free, s->attr.max_srqs, MOST);
	else
		FAILS(make_srq(s, &attr, &srq), DAT_MODEL_NOT_SUPPORTED);
}

CASE(max_ep_per_srq)
{
	OK(dat_ep_free(s->ep));
	make_all(s, make_ep, new_srq(s, 1, 1), dat_ep_free, s->attr.max_ep_per_srq, MOST / 4);
}

CASE(max_evd_qlen)
{
	DAT_COUNT limit = s->attr.max_evd_qlen;
	DAT_EVD_HANDLE evd = new_evd(s, limit, DAT_EVD_SOFTWARE_FLAG), extra;
	uintptr_t count = MIN(limit, MOST);

	AT_LEAST(evd_length(evd), limit);
	for (uintptr_t i = 0; i < count; i++)
		OK(post_software(evd, (void *)i));
	for (uintptr_t i = 0; i < count; i++)
		expect_software(evd, (void *)i);
	if (limit == INT32_MAX)
		return;
	FAILS(dat_evd_create(s->ia, limit + 1, NULL, DAT_EVD_SOFTWARE_FLAG, &extra),
	      DAT_INSUFFICIENT_RESOURCES);
	FAILS(dat_evd_resize(evd, limit + 1), DAT_INSUFFICIENT_RESOURCES);
}

/* Leaves the field at its limit. */
static void expect_one_more_refused(struct side *s, DAT_COUNT *field, DAT_COUNT limit)
{
	DAT_EP_HANDLE ep;

	*field = limit + 1;
	FAILS(make_ep(s, NULL, &ep), DAT_INVALID_PARAMETER);
	*field = limit;
}

/* Every message is posted before any completion is taken. */
static void flood(const struct side *from, const struct side *to, struct buf into)
{
	struct buf out = filled_buf(from, into.size, 1);

	for (size_t i = 0; i < into.size; i++)
		OK(post_send(from->ep, local(out, i, 1), i));
	for (size_t i = 0; i < into.size; i++)
		expect_done(to->recv_evd, i, 1);
	for (size_t i = 0; i < into.size; i++)
		expect_done(from->request_evd, i, 1);
	expect_filled(into.bytes, into.size, 1);
}

CASE(max_dto_per_ep)
{
	struct side *peer = open_side();
	DAT_COUNT limit = s->attr.max_dto_per_ep;
	struct buf into;

	expect_one_more_refused(s, &s->ep_attr.max_recv_dtos, limit);
	expect_one_more_refused(s, &s->ep_attr.max_request_dtos, limit);
	set_depth(s, MOST);
	into = new_buf(peer, set_depth(peer, MOST));
	for (size_t i = 0; i < into.size; i++)
		OK(post_recv(peer->ep, local(into, i, 1), i));
	if (into.size == (size_t)limit)
		FAILS(post_recv(peer->ep, local(into, 0, 1), 0), DAT_INSUFFICIENT_RESOURCES);
	connect_sides(s, peer);
	flood(s, peer, into);
}

CASE(max_recv_per_srq)
{
	struct side *peer = open_side();
	DAT_COUNT limit = s->attr.max_recv_per_srq, depth = MIN(limit, MOST);
	DAT_SRQ_HANDLE srq = new_srq(s, depth, 1), extra;
	/* A few of them get a message. */
	struct buf into = new_buf(s, MIN(depth, peer->ep_attr.max_request_dtos));
	DAT_LMR_TRIPLET segment;

	FAILS(make_srq(s, &(DAT_SRQ_ATTR){ limit + 1, 1, 0 }, &extra), DAT_INVALID_PARAMETER);
	FAILS(dat_srq_resize(srq, limit + 1), DAT_INVALID_PARAMETER);
	for (DAT_COUNT i = 0; i < depth; i++) {
		segment = local(into, i % into.size, 1);
		OK(dat_srq_post_recv(srq, 1, &segment, cookie(i)));
	}
	if (depth == limit)
		FAILS(dat_srq_post_recv(srq, 1, &segment, cookie(0)), DAT_INSUFFICIENT_RESOURCES);
	OK(make_ep(s, srq, &s->ep));
	connect_sides(peer, s);
	flood(peer, s, into);
}

/* Both ways at once, on as many endpoints as the adapter's totals allow, up to a few. */
CASE(max_rdma_reads)
{
	enum {
		EPS = 4,
		SIZE = 512
	};
	const DAT_COUNT in = s->attr.max_rdma_read_per_ep_in;
	const DAT_COUNT out = s->attr.max_rdma_read_per_ep_out, reads = MIN(in, out);
	struct side *side[] = { s, open_side() };
	struct buf source[2], sink[2];
	size_t eps;

	need_kind(s, READ);
	eps = MIN(EPS, MIN(s->attr.max_rdma_read_in / in, s->attr.max_rdma_read_out / out));
	AT_LEAST(eps, 1);
	for (int end = 0; end < 2; end++) {
		set_depth(side[end], EPS * reads);
		expect_one_more_refused(side[end], &side[end]->ep_attr.max_rdma_read_in, in);
		expect_one_more_refused(side[end], &side[end]->ep_attr.max_rdma_read_out, out);
		source[end] = filled_buf(side[end], eps * reads * SIZE, end);
		sink[end] = new_buf(side[end], source[end].size);
	}
	for (size_t i = 0; i < eps; i++) {
		DAT_EP_HANDLE ep[] = { new_ep(side[0]), new_ep(side[1]) };

		connect_eps(side[0], ep[0], side[1], ep[1]);
		for (int end = 0; end < 2; end++)
			for (size_t at = i * SIZE; at < sink[end].size; at += eps * SIZE)
				OK(post_read(ep[end], local(sink[end], at, SIZE),
					     remote(source[!end], at, SIZE), 0));
	}
	for (int end = 0; end < 2; end++) {
		for (size_t i = 0; i < eps * reads; i++)
			expect_done(side[end]->request_evd, 0, SIZE);
		expect_filled(sink[end].bytes, sink[end].size, !end);
	}
}

enum {
	PIECE = 24
};

/* One more than `count` pieces, with a gap after each. They hold a pattern if `seed` is not 0. */
static DAT_LMR_TRIPLET *scatter(const struct side *s, size_t count, uint64_t seed)
{
	DAT_LMR_TRIPLET *iov = new_memory((count + 1) * sizeof(*iov));
	struct buf buf = new_buf(s, 2 * (count + 1) * PIECE);
	uint8_t *pattern = new_memory(count * PIECE);

	fill(pattern, count * PIECE, seed);
	for (size_t i = 0; i <= count; i++) {
		iov[i] = local(buf, 2 * i * PIECE, PIECE);
		if (seed && i < count)
			memcpy(buf.bytes + 2 * i * PIECE, pattern + i * PIECE, PIECE);
	}
	return iov;
}

static void expect_scattered(const DAT_LMR_TRIPLET *iov, size_t count, uint64_t seed)
{
	uint8_t *gathered = new_memory(count * PIECE);

	for (size_t i = 0; i < count; i++) {
		memcpy(gathered + i * PIECE, (void *)(uintptr_t)iov[i].virtual_address, PIECE);
		expect_blank((void *)(uintptr_t)(iov[i].virtual_address + PIECE), PIECE);
	}
	expect_filled(gathered, count * PIECE, seed);
}

/* Posts one segment too many, then as many as are allowed. */
static void post_most(const struct side *s, enum kind kind, DAT_COUNT count, DAT_LMR_TRIPLET *iov,
		      DAT_RMR_TRIPLET target)
{
	FAILS(post(s->ep, kind, count + 1, iov, target, 1, DAT_COMPLETION_DEFAULT_FLAG),
	      DAT_INVALID_PARAMETER);
	OK(post(s->ep, kind, count, iov, target, 1, DAT_COMPLETION_DEFAULT_FLAG));
	expect_done(s->request_evd, 1, (size_t)count * PIECE);
}

static void send_in_most_segments(struct side *s, bool shared)
{
	const DAT_COUNT count = s->attr.max_iov_segments_per_dto;
	DAT_LMR_TRIPLET *into = scatter(s, count, 0);
	struct side *peer = open_side();
	DAT_SRQ_HANDLE srq = shared ? new_srq(s, 1, count) : NULL;

	expect_one_more_refused(s, &s->ep_attr.max_recv_iov, count);
	expect_one_more_refused(peer, &peer->ep_attr.max_request_iov, count);
	renew_ep(peer);
	OK(make_ep(s, srq, &s->ep));
	for (DAT_COUNT n = count + 1; n >= count; n--) {
		DAT_RETURN ret = srq ? dat_srq_post_recv(srq, n, into, cookie(1)) :
				       dat_ep_post_recv(s->ep, n, into, cookie(1),
							DAT_COMPLETION_DEFAULT_FLAG);

		FAILS(ret, n > count ? DAT_INVALID_PARAMETER : DAT_SUCCESS);
	}
	connect_sides(peer, s);
	post_most(peer, SEND, count, scatter(peer, count, 1), (DAT_RMR_TRIPLET){ 0 });
	expect_done(s->recv_evd, 1, (size_t)count * PIECE);
	expect_scattered(into, count, 1);
}

CASE(max_iov_segments_per_dto)
{
	send_in_most_segments(s, false);
}

CASE(max_iov_segments_per_dto_of_an_srq)
{
	send_in_most_segments(s, true);
}

CASE(max_iov_segments_per_rdma_write)
{
	const size_t count = s->attr.max_iov_segments_per_rdma_write;
	struct side *peer;
	struct buf target;

	expect_one_more_refused(s, &s->ep_attr.max_rdma_write_iov, (DAT_COUNT)count);
	renew_ep(s);
	peer = connected_peer(s);
	target = new_buf(peer, (count + 1) * PIECE);
	post_most(s, WRITE, (DAT_COUNT)count, scatter(s, count, 1), whole_remote(target));
	expect_working(s, peer);
	expect_filled(target.bytes, count * PIECE, 1);
}

/* Programs give endpoints one count for every kind of segment, so only the post is refused. */
CASE(max_iov_segments_per_rdma_read)
{
	const size_t count = s->attr.max_iov_segments_per_rdma_read;
	DAT_LMR_TRIPLET *into = scatter(s, count, 0);

	need_kind(s, READ);
	s->ep_attr.max_rdma_read_iov = (DAT_COUNT)count;
	renew_ep(s);
	post_most(s, READ, (DAT_COUNT)count, into,
		  whole_remote(filled_buf(connected_peer(s), count * PIECE, 1)));
	expect_scattered(into, count, 1);
}

static DAT_RETURN connect_with(struct side *s, struct side *peer, DAT_COUNT size, void *data)
{
	return dat_ep_connect(s->ep, peer->attr.ia_address_ptr, listen_on(peer), max_wait, size,
			      data, DAT_QOS_BEST_EFFORT, DAT_CONNECT_DEFAULT_FLAG);
}

static DAT_RETURN answer(DAT_CR_HANDLE cr, DAT_EP_HANDLE ep, DAT_COUNT size, void *data)
{
	return ep ? dat_cr_accept(cr, ep, size, data) : dat_cr_reject(cr, size, data);
}

CASE(max_private_data_size)
{
	const DAT_COUNT most = s->provider.max_private_data_size;
	uint8_t *data = new_memory(most + 1);
	struct side *peer = open_side();

	fill(data, most, 1);
	for (int accept = 0; accept < 2; accept++) {
		DAT_EP_HANDLE ep = accept ? peer->ep : NULL;
		DAT_CR_PARAM request;
		DAT_CR_HANDLE cr;
		DAT_EVENT event;

		renew_ep(s);
		FAILS(connect_with(s, peer, most + 1, data), DAT_INVALID_PARAMETER);
		OK(connect_with(s, peer, most, data));
		cr = expect_request(peer->cr_evd);
		OK(dat_cr_query(cr, DAT_CR_FIELD_ALL, &request));
		AT_LEAST(request.private_data_size, most);
		expect_filled(request.private_data, most, 1);
		FAILS(answer(cr, ep, most + 1, data), DAT_INVALID_PARAMETER);
		OK(answer(cr, ep, most, data));
		event = expect_event(s->conn_evd, accept ? DAT_CONNECTION_EVENT_ESTABLISHED :
							   DAT_CONNECTION_EVENT_PEER_REJECTED);
		AT_LEAST(CONNECTION(event).private_data_size, most);
		expect_filled(CONNECTION(event).private_data, most, 1);
	}
}
