/* SPDX-License-Identifier: BSD-2-Clause */
/* Fixtures for shared receive queues. */
#ifndef CONFORM_SRQ_H
#define CONFORM_SRQ_H

#include "test/conformance/fixture.h"

/* Skips the case if the provider has none. */
DAT_SRQ_HANDLE new_srq(const struct side *s, DAT_COUNT depth);
/* As new_ep(), on the queue. */
DAT_EP_HANDLE attach(const struct side *s, DAT_SRQ_HANDLE srq);
/* Puts `s->ep` on the queue, and returns a side that has connected to it. */
struct side *sender_to(struct side *s, DAT_SRQ_HANDLE srq);
DAT_RETURN share(DAT_SRQ_HANDLE srq, DAT_LMR_TRIPLET into, uint64_t id);
DAT_SRQ_PARAM query_srq(DAT_SRQ_HANDLE srq);

#ifndef FIXTURE_SOURCE
#define new_srq(...) AT(new_srq(__VA_ARGS__))
#define attach(...) AT(attach(__VA_ARGS__))
#define sender_to(...) AT(sender_to(__VA_ARGS__))
#define query_srq(...) AT(query_srq(__VA_ARGS__))
#endif

#endif
