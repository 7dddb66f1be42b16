/* SPDX-License-Identifier: BSD-2-Clause */
/* Fixtures for the one-sided library's cases, which the conformance suite's runner runs. */
#ifndef RMA_TEST_SUPPORT_H
#define RMA_TEST_SUPPORT_H

#include <dat2/dat_rma.h>

#include "test/conformance/fixture.h"

#define RMA(call) AT((call) ? fail("%s: %s", #call, dat_rma_error()) : (void)0)
#define REFUSED(call, type, text) (FAILS(call, type), AT(expect_cause(text)))

enum {
	TAG = 7
};

/* One end of a connection. Each end exposes `size` bytes of BLANK, and has found the other's. */
struct end {
	DAT_RMA *rma;
	DAT_RMA_PEER *peer;
	uint8_t *mine;
	DAT_VADDR theirs;
	DAT_RMA_REQUEST request;
};

struct end pair_up(const struct side *s, size_t size);
/* Fences, and waits for that. */
void flush(const struct end *end);
void expect_notification(DAT_RMA_PEER *peer, uint32_t value);
void expect_cause(const char *text);
/* Waits for the other end without a call to the library, and closes. */
void part(const struct side *s, const struct end *end);

/* Faults that are injected between the library and the registry, to imitate a weaker adapter. */
struct adapter_faults {
	/* Refuses to hold more than this many regions of over 256 KiB, if it is limited. */
	bool limits_regions;
	int large_regions, refusals;
	/* As OFA's provider on iWARP: reports no attributes and no extension. */
	bool is_plain;
	/* Has no event for a poll. */
	bool is_slow;
	/* The rights of the last region. */
	DAT_MEM_PRIV_FLAGS rights;
	/* How many RDMA reads have been posted. */
	unsigned int reads;
};

extern struct adapter_faults faults;

#endif
