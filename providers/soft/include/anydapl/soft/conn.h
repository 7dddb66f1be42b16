/* SPDX-License-Identifier: BSD-2-Clause */
/* A connection of the engine: what a link does for it, and how it begins and ends. */
#ifndef SOFT_CONN_H
#define SOFT_CONN_H

#include <anydapl/link.h>

/* Why the target stopped taking requests. */
enum soft_fault {
	SOFT_FAULT_NONE,
	SOFT_FAULT_KEY,
	SOFT_FAULT_DOMAIN, /* the key is of another protection zone or connection */
	SOFT_FAULT_RIGHTS,
	SOFT_FAULT_WRAP,
	SOFT_FAULT_BOUNDS,
	SOFT_FAULT_INVALIDATE,
	SOFT_FAULT_TOO_LONG,
	SOFT_FAULT_RECV_FREED,
	SOFT_FAULT_MISALIGNED,
	SOFT_FAULT_SOURCE_FREED, /* in a transfer by reference */
	SOFT_FAULTS
};

/* The outcome of one step of work. */
enum soft_step {
	SOFT_FINISHED,
	SOFT_MOVED,    /* part of it is done, and the rest needs only another call */
	SOFT_BLOCKED,  /* waiting for the peer, or failed */
	SOFT_DECLINED, /* needs another path, or is invalid */
};

struct soft_conn_ops {
	/* `qp` and `set` have been filled in. */
	int (*accept)(struct soft_conn *conn, struct adapl_private_data data);
	void (*reject)(struct soft_conn *conn, struct adapl_private_data data);

	/* The engine has queued `wr`. The link calls soft_advance(), now or soon. */
	void (*post)(struct soft_conn *conn, struct adapl_wr *wr);
	/* A receive has been posted, on the endpoint or on the shared queue that it waits for. */
	void (*post_recv)(struct soft_conn *conn);
	const struct soft_tx_ops *tx;

	/*
	 * The engine ends a connection with these, in this order. It completes the requests that
	 * were delivered between `drain` and `close`. If the peer ended it, `drain` comes first.
	 */
	/* Optional. Stops the peer from completing or writing anything more by itself. */
	void (*stop)(struct soft_conn *conn);
	/* Only if established. Processes what has arrived, above all acknowledgements. */
	void (*drain)(struct soft_conn *conn);
	/* Tells the peer what was placed, and of any fault. It refuses an unanswered request. */
	void (*close)(struct soft_conn *conn);
	void (*free)(struct soft_conn *conn);

	/* Optional. */
	void (*signal)(struct soft_conn *conn);
	int (*direct_pointer)(struct soft_conn *conn, const DAT_RMR_TRIPLET *remote,
			      DAT_MEM_PRIV_FLAGS access, void **pointer);
	void (*query_traffic)(struct soft_conn *conn, struct adapl_traffic *traffic);
};

/* A link reads these fields, and writes only those that say so. */
struct soft_conn {
	struct adapl_conn base; /* the link fills in the addresses and ports */
	const struct soft_conn_ops *ops;
	struct soft_device *dev;
	struct soft_domain *domain;
	struct soft_pollset *set;
	struct adapl_qp *qp;
	const struct soft_key *keys;
	struct soft_identity self;
	uint32_t recv_pd; /* that of its shared queue, if it has one */

	bool established; /* stays set after the end */
	bool up;
	bool ending, closed;
	bool peer_closed;
	bool broken;
	bool halted;  /* a request has failed, so no later one starts */
	bool failed;  /* the failed request has completed; the rest are flushed */
	bool starved; /* receiver not ready (RNR): a message waits for a receive */
	enum soft_fault fault;

	struct adapl_wr *next; /* the request to transmit */
	uint32_t offset;       /* bytes of it transmitted; the link advances this */
	uint32_t reads;	       /* reads and atomics that await their response */
	uint32_t ord;	       /* the ORD: the limit on `reads`; the link may lower it */
	uint32_t read_offset;  /* into the oldest one's response */
	uint32_t retired;      /* the sequence number after the last request that completed */

	/* A credit is a receive that the peer has posted. These count from the start. */
	uint32_t remote_credits; /* wraps */
	uint64_t credits_used;
	uint64_t received;	  /* receives filled here */
	uint32_t response_offset; /* into the response that is being sent */
	bool has_result;	  /* an atomic has been executed, and its response is pending */
	uint64_t result;
	struct adapl_list starved_node;
	struct soft_conn *outer; /* which gets its reports, if it is an inner connection */
};

/* `qp` is NULL at the passive end. */
ADAPL_API void soft_conn_init(struct soft_conn *conn, struct soft_domain *domain,
			      const struct soft_conn_ops *ops, struct adapl_qp *qp);
/* Closes and frees a connection that the core does not know of. */
ADAPL_API void soft_conn_destroy(struct soft_conn *conn);
/* Ends a request whose initiator has left before the answer. Its `accept` is not called. */
ADAPL_API void soft_abandon(struct soft_conn *conn);

/* These are the core's reports. Before a connection is established, they lock its worker. */
ADAPL_API bool soft_request(struct adapl_listener *listener, struct soft_conn *conn, bool datagram,
			    struct adapl_private_data data);
/* The caller has both locks, and has moved the connection's watches and timers to the worker. */
ADAPL_API void soft_established(struct soft_conn *conn, struct adapl_private_data data);
ADAPL_API void soft_resolved(struct soft_conn *conn, struct adapl_ah *ah,
			     struct adapl_private_data data);
ADAPL_API void soft_rejected(struct soft_conn *conn, struct adapl_private_data data);
ADAPL_API void soft_end(struct soft_conn *conn, enum adapl_end_reason why);
ADAPL_API bool soft_explain(struct soft_conn *conn, const char *format, ...)
	__attribute__((format(printf, 2, 3)));

/* The peer has closed or died. What it had sent is taken first, and can make the end BROKEN. */
ADAPL_API void soft_peer_closed(struct soft_conn *conn, enum adapl_end_reason why);
/* Logs the cause, and ends the connection as BROKEN. */
ADAPL_API void soft_break(struct soft_conn *conn, const char *cause);
/* The same, with a `fault` for the link to tell the peer. Returns false. */
ADAPL_API bool soft_refuse(struct soft_conn *conn, enum soft_fault fault);

static inline struct soft_conn *soft_conn_of(struct adapl_conn *conn)
{
	return adapl_container_of(conn, struct soft_conn, base);
}

static inline struct adapl_worker *soft_worker(const struct soft_conn *conn)
{
	return conn->set->base.worker;
}

static inline struct adapl_ia *soft_ia(const struct soft_conn *conn)
{
	return conn->dev->base.ia;
}

/* Whether the peer must be told that the connection ends as BROKEN. */
static inline bool soft_is_broken(const struct soft_conn *conn)
{
	return conn->broken || conn->base.faulted;
}

/* Whether count `a` is at or past `b`, as counts wrap. */
static inline bool soft_reached(uint32_t a, uint32_t b)
{
	return a - b <= INT32_MAX;
}

/* Whether a segment's region is still registered, and in that zone. */
static inline bool soft_segment_live(const struct soft_conn *conn, const DAT_LMR_TRIPLET *segment,
				     uint32_t pd)
{
	const struct soft_key *entry = soft_key_entry(conn->keys, segment->lmr_context);

	/* A deregistration waits for the worker's lock, so relaxed loads suffice. */
	return (uint32_t)atomic_load_explicit(&entry->stamp, memory_order_relaxed) ==
		       segment->lmr_context &&
	       atomic_load_explicit(&entry->pd, memory_order_relaxed) == pd;
}

static inline bool soft_segments_live(const struct soft_conn *conn, const struct adapl_wr *wr,
				      uint32_t pd)
{
	for (unsigned int i = 0; i < wr->num_sge; i++)
		if (adapl_unlikely(!soft_segment_live(conn, &wr->sge[i], pd)))
			return wr->flags & ADAPL_WR_INLINE;
	return true;
}

#endif
