/* SPDX-License-Identifier: BSD-2-Clause */
/* Programs written for hardware ask for deep queues, leave limits at zero and feed attributes back.
 */
#include "test/conformance/fixture.h"

enum {
	DEEP = 50000
};

/* A write in two segments if the device has two, a read and a send, with the data checked. */
static void exercise(struct side *s)
{
	struct buf buf = s->active ? filled_buf(s, 200, 1) : new_buf(s, 200);
	struct buf back = new_buf(s, 200), theirs = exchange_buf(s, buf);
	DAT_LMR_TRIPLET iov[] = { local(buf, 0, 50), local(buf, 50, 150) };
	DAT_COUNT count = MIN(2, s->attr.max_iov_segments_per_rdma_write);

	if (count == 1)
		iov[0] = whole(buf);
	join(s);
	if (s->active) {
		OK(post(s->ep, WRITE, count, iov, whole_remote(theirs), 1,
			DAT_COMPLETION_DEFAULT_FLAG));
		expect_done(s->request_evd, 1, buf.size);
	}
	if (s->active && supports(s, READ)) {
		OK(post_read(s->ep, whole(back), whole_remote(theirs), 2));
		expect_done(s->request_evd, 2, back.size);
		expect_filled(back.bytes, back.size, 1);
	}
	sync_by_send(s);
	expect_filled(buf.bytes, buf.size, 1);
}

PAIR(queues_50000_deep)
{
	uint64_t depth = set_depth(s, DEEP);
	struct buf buf = new_buf(s, depth * 8);

	if (s->active)
		fill(buf.bytes, buf.size, 1);
	for (uint64_t i = 0; !s->active && i < depth; i++)
		OK(post_recv(s->ep, local(buf, i * 8, 8), i));
	join(s);
	for (uint64_t i = 0; s->active && i < depth; i++)
		OK(post_send(s->ep, local(buf, i * 8, 8), i));
	for (uint64_t i = 0; i < depth; i++)
		expect_done(s->active ? s->request_evd : s->recv_evd, i, 8);
	expect_filled(buf.bytes, buf.size, 1);
	expect_empty(s->async_evd);
}

PAIR(rdma_segment_limits_left_at_zero)
{
	s->ep_attr.max_rdma_read_iov = 0;
	s->ep_attr.max_rdma_write_iov = 0;
	renew_ep(s);
	exercise(s);
}

PAIR(endpoint_attributes_fed_back)
{
	DAT_EP_PARAM param;
	DAT_EP_HANDLE ep;

	OK(dat_ep_create(s->ia, s->pz, s->recv_evd, s->request_evd, s->conn_evd, NULL, &ep));
	OK(dat_ep_query(ep, DAT_EP_FIELD_ALL, &param));
	s->ep_attr = param.ep_attr;
	renew_ep(s);
	OK(dat_ep_query(s->ep, DAT_EP_FIELD_ALL, &param));
	OK(dat_ep_modify(s->ep, DAT_EP_FIELD_EP_ATTR_ALL, &param));
	exercise(s);
}

PAIR(adapter_limits_fed_back)
{
	s->ep_attr.max_recv_iov = s->attr.max_iov_segments_per_dto;
	s->ep_attr.max_request_iov = s->attr.max_iov_segments_per_dto;
	s->ep_attr.max_rdma_read_in = s->attr.max_rdma_read_per_ep_in;
	s->ep_attr.max_rdma_read_out = s->attr.max_rdma_read_per_ep_out;
	s->ep_attr.max_rdma_read_iov = s->attr.max_iov_segments_per_rdma_read;
	s->ep_attr.max_rdma_write_iov = s->attr.max_iov_segments_per_rdma_write;
	set_depth(s, DEEP / 10);
	exercise(s);
}
