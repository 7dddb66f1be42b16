/* SPDX-License-Identifier: BSD-2-Clause */
/* Fixtures for cases that run under a profile, or on a device as it is. */
#ifndef PROFILE_SUPPORT_H
#define PROFILE_SUPPORT_H

#include "test/conformance/fixture.h"
#include "test/profile/profile.h"

/* NULL without the layer. */
struct profile_control *layer(void);
struct profile_control *need_layer(void);
bool is_iwarp(const struct side *s);
/*
 * Opens a side whose endpoint's queues are deeper than the device's, and says how much work
 * overflows those. Under the layer the device becomes shallow, which keeps a case short.
 */
struct side *open_deep_side(size_t *count);
/* As connected_peer(), with queues as deep as those of `s`. Either side may then send. */
struct side *deep_peer(struct side *s);
/* Ends the connection from `s`, and checks that both sides report an orderly disconnect. */
void expect_orderly_end(struct side *s, struct side *peer, DAT_CLOSE_FLAGS flags);

#ifndef FIXTURE_SOURCE
#define open_deep_side(...) AT(open_deep_side(__VA_ARGS__))
#define deep_peer(...) AT(deep_peer(__VA_ARGS__))
#define expect_orderly_end(...) AT(expect_orderly_end(__VA_ARGS__))
#endif

#endif
