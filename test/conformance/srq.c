/* SPDX-License-Identifier: BSD-2-Clause */
/* Fixtures for shared receive queues. */
#define FIXTURE_SOURCE
#include "test/conformance/srq.h"

DAT_SRQ_HANDLE new_srq(const struct side *s, DAT_COUNT depth)
{
	DAT_SRQ_ATTR attr = { .max_recv_dtos = depth, .max_recv_iov = 2 };
	DAT_SRQ_HANDLE srq;

	if (!s->provider.srq_supported)
		skip("srq_supported is false");
	OK(dat_srq_create(s->ia, s->pz, &attr, &srq));
	return srq;
}

DAT_EP_HANDLE attach(const struct side *s, DAT_SRQ_HANDLE srq)
{
	DAT_EP_HANDLE ep;

	OK(dat_ep_create_with_srq(s->ia, s->pz, s->recv_evd, s->request_evd, s->conn_evd, srq,
				  &s->ep_attr, &ep));
	return ep;
}

struct side *sender_to(struct side *s, DAT_SRQ_HANDLE srq)
{
	struct side *sender = open_side();

	s->ep = attach(s, srq);
	connect_sides(sender, s);
	return sender;
}

DAT_RETURN share(DAT_SRQ_HANDLE srq, DAT_LMR_TRIPLET into, uint64_t id)
{
	return dat_srq_post_recv(srq, 1, &into, cookie(id));
}

DAT_SRQ_PARAM query_srq(DAT_SRQ_HANDLE srq)
{
	DAT_SRQ_PARAM param;

	OK(dat_srq_query(srq, DAT_SRQ_FIELD_ALL, &param));
	return param;
}
