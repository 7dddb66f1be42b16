/* SPDX-License-Identifier: BSD-2-Clause */
/* What differs between drivers and no query tells. A driver that is not known gets all zeros. */
#ifndef VRB_DRIVER_H
#define VRB_DRIVER_H

#include <stdbool.h>
#include <stdint.h>

struct vrb_driver {
	uint32_t vendor_id;

	/* What is relied on only where it is known to hold. */

	/*
	 * An error or a flush names the very request that did not finish, so others may go
	 * unsignaled. Most drivers name the oldest that has had no completion.
	 */
	bool exact_errors;
	/* In the error state all work is flushed, and an SRQ's last WQE is reported. */
	bool always_flushes;
	/* Posting has no cancellation point, or survives one. */
	bool plain_posts;

	/* Limits that are not reported; 0 for none. */

	uint32_t max_inline;
	uint32_t max_window;

	/* Faults. */

	bool fails_on_solicited;  /* the receiver's poll fails on a solicited send */
	bool srq_same_pd;	  /* a shared receive is checked against the queue pair's domain */
	bool silent_target;	  /* refusing a peer's request raises no event */
	bool completes_unordered; /* a send or a write can complete ahead of an earlier read */
	bool needs_a_segment;	  /* an empty list is refused, or a stale segment used */
	bool raises_sigpipe;	  /* it writes to its socket in the caller's thread */
	bool late_writes;	  /* a copy that has begun goes on after its region is freed */
	bool misses_first_bytes;  /* what arrives while it accepts is read only when more follows */
	bool fails_at_close;	  /* a transfer fails if the peer closes on receiving it */
	bool read_blocks_queue;	  /* a read beyond the ORD holds up responses to the peer's */
	unsigned int invalidated_flag; /* what a completion has in place of IBV_WC_WITH_INV */
	uint32_t first_cq_size;	       /* the least that is safe for the first queue */

	/* Where an iWARP driver asks less than adapters do. */

	bool local_read_sink; /* what a read fills needs no remote right */
	bool closes_at_once;  /* the error state flushes before it returns, and resets nothing */
};

const struct vrb_driver *vrb_driver_of(uint32_t vendor_id);

#endif
