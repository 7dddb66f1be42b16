/* SPDX-License-Identifier: BSD-2-Clause */
/* Differences between drivers that no query reports. A driver that is not known gets all zeros. */
#ifndef VRB_DRIVER_H
#define VRB_DRIVER_H

#include <stdbool.h>
#include <stdint.h>

struct vrb_driver {
	uint32_t vendor_id;

	/* Guarantees, which are used only for the drivers that are known to give them. */

	/*
	 * An error or a flush names the exact request that did not finish, so others may go
	 * unsignaled. Most drivers name the oldest that has had no completion.
	 */
	bool exact_errors;
	/* In the error state all work is flushed, and an SRQ's last WQE is reported. */
	bool always_flushes;
	/* Posting has no cancellation point, or survives one. */
	bool cancel_safe_posts;

	/* Limits that are not reported; 0 for none. */

	uint32_t max_inline;
	uint32_t max_window;

	/* Faults. */

	bool fails_on_solicited;  /* the receiver's poll fails on a solicited send */
	bool srq_same_pd;	  /* a shared receive is checked against the queue pair's domain */
	bool no_target_events;	  /* refusing a peer's request raises no event */
	bool completes_unordered; /* a send or a write can complete ahead of an earlier read */
	bool needs_a_segment;	  /* an empty list is refused, or a stale segment used */
	bool raises_sigpipe;	  /* it writes to its socket in the caller's thread */
	bool late_writes;	  /* a copy that has begun goes on after its region is freed */
	bool misses_first_bytes;  /* what arrives while it accepts is read only when more follows */
	bool fails_at_close;	  /* a transfer fails if the peer closes on receiving it */
	bool read_blocks_queue;	  /* a read beyond the ORD holds up responses to the peer's */
	unsigned int invalidated_flag; /* what a completion has in place of IBV_WC_WITH_INV */
	uint32_t padding_cq_size;      /* of an unused queue that must be created first */

	/* Where an iWARP driver is less strict than adapters are. */

	bool local_read_sink; /* a read's sink needs no remote access */
	bool closes_at_once;  /* the error state flushes before it returns, and resets nothing */
};

const struct vrb_driver *vrb_driver_of(uint32_t vendor_id);

#endif
