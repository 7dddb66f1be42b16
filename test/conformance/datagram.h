/* SPDX-License-Identifier: BSD-2-Clause */
/* Fixtures for endpoints that carry unreliable datagrams. */
#ifndef CONFORM_DATAGRAM_H
#define CONFORM_DATAGRAM_H

#include "test/conformance/fixture.h"

/* The room for a routing header at the start of each receive. */
enum {
	GRH = 40
};

/* Makes `s->ep` and all later endpoints datagram ones, or skips the case. Returns `s`. */
struct side *use_datagrams(struct side *s);
size_t datagram_limit(const struct side *s);
DAT_CR_HANDLE expect_datagram_request(const struct side *s);
/* `type` says which end this is. */
DAT_EVENT expect_resolved(const struct side *s, DAT_IB_EXT_TYPE type);

/* The extension data that each end got. */
struct resolution {
	DAT_IB_EXTENSION_EVENT_DATA active, passive;
};

struct resolution resolve_sides(struct side *active, struct side *passive);
/* For a PAIR: returns the other end's address. */
DAT_IB_ADDR_HANDLE resolve_pair(struct side *s);
DAT_RETURN post_datagram(const struct side *s, DAT_LMR_TRIPLET from, DAT_IB_ADDR_HANDLE to,
			 uint64_t id);
/* Sends one datagram from `a`, and checks that it is the next thing to complete on both sides. */
void expect_delivery(const struct side *a, DAT_IB_ADDR_HANDLE to, const struct side *b);

#ifndef FIXTURE_SOURCE
#define use_datagrams(...) AT(use_datagrams(__VA_ARGS__))
#define expect_datagram_request(...) AT(expect_datagram_request(__VA_ARGS__))
#define expect_resolved(...) AT(expect_resolved(__VA_ARGS__))
#define resolve_sides(...) AT(resolve_sides(__VA_ARGS__))
#define resolve_pair(...) AT(resolve_pair(__VA_ARGS__))
#define expect_delivery(...) AT(expect_delivery(__VA_ARGS__))
#endif

#endif
