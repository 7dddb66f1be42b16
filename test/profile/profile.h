/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * libverbsprofile, preloaded, makes Soft-RoCE or Soft-iWARP behave as the adapter's driver that
 * VERBS_PROFILE names. Data still moves through the kernel. This is what cases can see of it.
 */
#ifndef PROFILE_PROFILE_H
#define PROFILE_PROFILE_H

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

#include <infiniband/verbs.h>

enum profile_inline {
	INLINE_REFUSED, /* more than the limit fails the creation */
	INLINE_LOWERED, /* the limit is written back, and a longer post is refused */
	INLINE_IGNORED, /* the same, but a post's flag means nothing */
};

enum profile_refusal {
	REFUSES_NOTHING,
	REFUSES_ONCE_SET,    /* after the program has asked for the error state */
	REFUSES_ONCE_CLOSED, /* as soon as the kernel's queue pair has left RTS */
};

/* Zero is the software driver's own limit, or the behaviour that verbs specifies. */
struct profile {
	const char *name;
	uint32_t vendor_id;
	bool iwarp;
	bool no_connections;
	bool alone; /* the host has no other device */

	/* What it reports, and what works. */
	int max_qp_wr, max_cqe, max_sge;
	int usable_cqe; /* of max_cqe; a lower limit keeps the proportion */
	uint64_t max_window;
	bool (*fits)(const struct ibv_qp_cap *cap);
	bool no_max_msg_sz, no_query_qp, no_srq, no_atomics;
	bool window_flag, window_count, windows;
	bool no_datagrams; /* though max_ah says otherwise */

	/* Creating. */
	uint32_t max_inline;
	enum profile_inline excess_inline;
	int depth_error;  /* in place of EINVAL */
	bool keeps_errno; /* a refused queue pair leaves it as it was */
	bool doubles_cqe;
	bool resize_loses_cq;

	/* Posting. */
	enum profile_refusal refusal;
	int refusal_error;
	bool reads_first_segment; /* of a read, whatever num_sge says */
	bool takes_first_segment; /* of reads, writes and receives, if there is a list */
	bool fences_only_sends;
	bool refuses_key_0;
	bool checks_lkeys;
	bool post_is_cancellable;
	bool fails_on_solicited;

	/* Errors and flushes. */
	bool error_names_oldest;
	bool flushes_unsignaled; /* those that succeeded, if no later completion has been written */
	bool flushes_unpolled;
	bool flushes_only_after_error; /* in the same queue */
	bool loses_late_receives;
	bool no_last_wqe;

	/* While an iWARP close is under way. */
	bool error_state_resets;
	bool destroy_waits;
};

struct profile_control {
	const struct profile *profile;
	/* The name ended in "-no-ip": the port is of InfiniBand, and has no IP address. */
	bool no_ip;

	/* Set by a case. */
	atomic_int max_depth, max_cqe; /* lower limits, for adapters that open later */
	atomic_size_t max_pinned;      /* the software driver gets only so much of a region */
	atomic_bool hold_cm_events;    /* the connection manager seems to have none */

	/* Counted, since Soft-iWARP can do neither. */
	atomic_uint resets, blocked_destroys;
};

/* Cases find it by dlsym(), so that they also run without the layer. */
extern __attribute__((visibility("default"))) struct profile_control profile_control;

#endif
