/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * What peers exchange. Numbers are big-endian.
 *
 * Each side's private data is a hello, which locates its directory of exposed buffers. The other
 * side reads that by RDMA, so the owner need make no call.
 *
 * A notification is immediate data or a message of 4 bytes. Either consumes a receive, and not
 * every transport waits for one, so each takes a credit. An empty message returns RMA_CREDIT_BATCH
 * of them. The active side starts by sending one, because on iWARP the passive side may not send
 * until then.
 */
#ifndef RMA_WIRE_H
#define RMA_WIRE_H

#include <stdint.h>

#define RMA_MAGIC "DRMA"

enum {
	RMA_VERSION = 1,
	RMA_CREDITS = 32,
	RMA_CREDIT_BATCH = 16,
	/*
	 * Beyond this many unread notifications, no credits are returned until the program reads
	 * some.
	 */
	RMA_MAX_KEPT = 1 << 16,
	/* One for each credit, and one for each batch that can be on its way back. */
	RMA_RECEIVES = RMA_CREDITS + RMA_CREDITS / RMA_CREDIT_BATCH,
};

enum {
	RMA_TAKES_IMMEDIATE = 1 << 0,
	/* The sender's adapter has DAT_ATTR_DELIVERY_COMPLETE. */
	RMA_DELIVERY_COMPLETE = 1 << 1,
};

/* A rejection carries a hello too. Every version starts with the first two members. */
struct rma_hello {
	char magic[4] __attribute__((nonstring));
	uint16_t version;
	uint16_t flags;
	uint64_t directory;
	uint32_t key;
	uint32_t unused;
};

/* An entry can be read while it changes, so it is valid only if `check` matches the rest. */
struct rma_entry {
	uint64_t address;
	uint64_t length;
	uint32_t key;
	uint32_t tag;
	uint64_t check;
};

#endif
