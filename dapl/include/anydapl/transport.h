/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The interface between the provider core and a transport: what a transport implements, and what it
 * reports back. The services that it may use are in services.h.
 *
 * There are two kinds of lock, and the core takes both. The adapter's lock is a mutex for creating,
 * registering and connecting; posts and polls never take it. Endpoints that share a DTO EVD, a CNO
 * or an SRQ form a worker, whose lock covers their queues and their established connections. Each
 * lock has a thread of its own, which runs the watches and timers of that lock's loop.
 *
 * The table below says which locks an operation has. Under the adapter's lock, a transport takes a
 * worker's with adapl_worker_lock(), and must not wait while it holds that. Under a worker's lock
 * it may wait for a peer only to take back memory that a transfer is using, or to end a connection.
 * Posts, `poll` and `wake` can run in a thread that may be cancelled: they must reach no
 * cancellation point.
 *
 * An operation that can fail returns 0 or an errno value, and logs any cause that the value alone
 * would not explain. Objects are the transport's own, with the structure given here embedded.
 *
 * Within one ADAPL_TRANSPORT_ABI a built transport keeps working, because this interface grows only
 * in these ways: optional operations go at the end of the table, and fields at the end of what the
 * core allocates. What a transport embeds keeps its size: a new field takes `reserved` space, which
 * the transport has zeroed, and zero means what its absence did. The core asks for nothing new
 * unless a new capability is set.
 */
#ifndef ADAPL_TRANSPORT_H
#define ADAPL_TRANSPORT_H

#include <dat2/dat_anydapl.h>
#include <dat2/dat_registry.h>

#include "services.h"

enum {
	ADAPL_VERSION_MAJOR = 0,
	ADAPL_VERSION_MINOR = 1,
	ADAPL_TRANSPORT_ABI = 2,
	ADAPL_MAX_PRIVATE_DATA = 512,
	ADAPL_MAX_SGE = 64,
	/* For a transport that leaves work in the core's queues, and so has no depth of its own. */
	ADAPL_MAX_DEPTH = 1 << 18,
	ADAPL_MAX_PARAMS = 16,
	/* Of one adapter. Further groups of endpoints share them. */
	ADAPL_MAX_WORKERS = 16,
	/* A datagram lands this far into its receive, which counts those bytes too. */
	ADAPL_GRH_SIZE = 40,
};

/* The core's; a transport only passes them back. */
struct adapl_cm;
struct adapl_sp;

/* One `key=value` that field 7 of a dat.conf entry may hold. ANYDAPL_<KEY> overrides it. */
struct adapl_param {
	const char *key;
	const char *fallback;
	const char *choices; /* separated by '|', or NULL for any text */
	const char *help;
};

/* Field 7, parsed, with what the environment overrides. The strings last until the adapter is
 * closed. */
struct adapl_config {
	const char *where; /* interface, address, host or device; NULL if none was given */
	unsigned int port;
	const char *value[ADAPL_MAX_PARAMS]; /* in the order of the transport's table */
	/*
	 * In place of `where`, for a transport that runs on any IP interface. It also follows
	 * DAPL_SCM_NETDEV, and the entry that this adapter is the DAT_FALLBACK for.
	 */
	const char *netdev;
	const void *context; /* that of the transport's table */
};

struct adapl_caps {
	uint32_t max_conns, max_pds, max_mrs, max_srqs;
	uint32_t max_mws; /* 0: no memory windows, and so no invalidation */
	uint32_t max_depth, max_srq_depth;
	uint32_t max_sge, max_read_sge;
	uint32_t max_reads_in, max_reads_out;
	uint32_t max_message;
	uint32_t max_private_data;
	uint32_t mtu;	     /* the largest datagram */
	uint32_t immed_size; /* bytes; at 0 the core emulates immediate data */
	bool atomics, datagrams;
	bool srq_same_pd;	  /* a shared queue serves only connections of its own domain */
	bool solicited;		  /* a receive can tell whether its send was solicited */
	bool offload;		  /* data moves without `poll`, which only collects completions */
	bool read_sink_is_remote; /* what a read fills needs the right of remote write */
	bool pins;		  /* registering memory locks it in */
	/* These four are reported as the attributes of the same names in <dat2/dat_anydapl.h>. */
	bool send_waits, passive_sends_first, tail_last, private_data_exact;
	/* No memory window can be `for_conn`, so there is no remote invalidation. */
	bool pd_windows_only;
	bool delivery_complete; /* reported as DAT_ATTR_DELIVERY_COMPLETE */
	uint64_t max_window;	/* the most bytes that one bind can cover; 0 for any */
	uint64_t reserved[6];
};

struct adapl_device {
	struct adapl_ia *ia;
	struct adapl_caps caps;
	union adapl_addr addr;
	uint32_t hardware_version;
	const DAT_NAMED_ATTR *attrs; /* more provider-specific attributes */
	unsigned int num_attrs;
	uint16_t port_offset; /* what `port_of` adds to a qualifier that fits a port */
	uint64_t reserved[8];
};

/* A worker's part of the device: what one `poll` covers, and one waiter sleeps on. */
struct adapl_pollset {
	struct adapl_worker *worker;
	uint64_t reserved[2];
};

struct adapl_pd {
	struct adapl_device *dev;
};

struct adapl_mr {
	uint32_t lkey, rkey; /* never 0; no two live regions of a device share an lkey */
};

struct adapl_mw {
	struct adapl_pd *pd;
};

struct adapl_ah {
	uint32_t qpn;
};

struct adapl_listener {
	struct adapl_sp *sp;	      /* set by the core */
	struct adapl_listener *whole; /* NULL, or the composite listener that contains this one */
};

enum adapl_op {
	ADAPL_OP_SEND,
	ADAPL_OP_SEND_INVALIDATE,
	ADAPL_OP_SEND_DATAGRAM,
	ADAPL_OP_WRITE,
	ADAPL_OP_WRITE_IMMED,
	ADAPL_OP_READ,
	ADAPL_OP_FETCH_ADD,
	ADAPL_OP_CMP_SWAP,
	ADAPL_OP_BIND,
	ADAPL_OP_RECV,
	ADAPL_OPS
};

enum adapl_op_property {
	ADAPL_OP_SENDS = 1 << 0,	/* its payload goes into a receive */
	ADAPL_OP_WRITES = 1 << 1,	/* its payload goes to `remote_addr` */
	ADAPL_OP_HAS_RESPONSE = 1 << 2, /* it fills its segments from `remote_addr` */
	ADAPL_OP_TAKES_RECV = 1 << 3,
	ADAPL_OP_HAS_KEY = 1 << 4,
	ADAPL_OP_HAS_VALUE = 1 << 5,
	ADAPL_OP_IS_ATOMIC = 1 << 6,
	ADAPL_OP_CONNECTED = 1 << 7, /* it travels on a connection */
	/* Any of these. */
	ADAPL_OP_HAS_PAYLOAD = ADAPL_OP_SENDS | ADAPL_OP_WRITES,
	ADAPL_OP_IS_RDMA = ADAPL_OP_WRITES | ADAPL_OP_HAS_RESPONSE,
};

/* Whether `op`, which is less than ADAPL_OPS, has any of those properties. */
static inline bool adapl_op_has(enum adapl_op op, unsigned int properties)
{
	enum {
		A_SEND = ADAPL_OP_SENDS | ADAPL_OP_TAKES_RECV,
		WITH_KEY = ADAPL_OP_CONNECTED | ADAPL_OP_HAS_KEY,
		AN_ATOMIC =
			WITH_KEY | ADAPL_OP_HAS_RESPONSE | ADAPL_OP_HAS_VALUE | ADAPL_OP_IS_ATOMIC,
	};
	static const uint8_t table[ADAPL_OPS] = {
		[ADAPL_OP_SEND] = A_SEND | ADAPL_OP_CONNECTED,
		[ADAPL_OP_SEND_INVALIDATE] = A_SEND | WITH_KEY,
		[ADAPL_OP_SEND_DATAGRAM] = A_SEND,
		[ADAPL_OP_WRITE] = WITH_KEY | ADAPL_OP_WRITES,
		[ADAPL_OP_WRITE_IMMED] =
			WITH_KEY | ADAPL_OP_WRITES | ADAPL_OP_TAKES_RECV | ADAPL_OP_HAS_VALUE,
		[ADAPL_OP_READ] = WITH_KEY | ADAPL_OP_HAS_RESPONSE,
		[ADAPL_OP_FETCH_ADD] = AN_ATOMIC,
		[ADAPL_OP_CMP_SWAP] = AN_ATOMIC,
	};

	return table[op] & properties;
}

/* The first three are DAT's own bits, and DAT's others may be set beside them. */
enum adapl_wr_flags {
	/* Its success need not be reported promptly, since a later completion implies it. */
	ADAPL_WR_UNSIGNALED = DAT_COMPLETION_SUPPRESS_FLAG,
	ADAPL_WR_SOLICITED = DAT_COMPLETION_SOLICITED_WAIT_FLAG,
	ADAPL_WR_FENCE = DAT_COMPLETION_BARRIER_FENCE_FLAG,
	/* A send of at most 8 bytes from memory that has no key. */
	ADAPL_WR_INLINE = 0x40,
};

/*
 * A work request. It stays where it is from its post until it is completed or the connection is
 * disconnected. The core has checked the segments against their regions and dropped empty ones.
 */
struct adapl_wr {
	struct adapl_wr *next;
	DAT_LMR_TRIPLET *sge; /* lmr_context is the region's lkey */
	uint32_t length;
	uint16_t num_sge;
	uint8_t op;
	uint8_t flags;
	uint32_t scratch[3]; /* the transport's, not initialised */
	/* The remote key, or the one to invalidate. Posting a bind sets it to the new key. */
	uint32_t rkey;
	union {
		struct {
			uint64_t remote_addr;
			uint64_t value; /* the immediate, the addend or the value to swap in */
			uint64_t compare;
		};
		/* The range is sge[0]; an unbind has no segment and no region. */
		struct {
			struct adapl_mw *mw; /* becomes NULL if the window is freed meanwhile */
			struct adapl_mr *mr;
			DAT_MEM_PRIV_FLAGS access;
		} bind;
		struct adapl_ah *ah;
	};
};

/* Requests or receives that have not completed, oldest first. Only the core changes it. */
struct adapl_wq {
	struct adapl_wr *head;
	struct adapl_wr **tail;
	uint32_t count;
};

struct adapl_srq {
	struct adapl_pd *pd;
	struct adapl_pollset *pollset; /* that of all its endpoints; NULL before the first */
};

/* An endpoint's queues. They outlive its connections, and their limits and poll set do not change
 * during one. */
struct adapl_qp {
	struct adapl_wq sq, rq;
	struct adapl_pd *pd;
	struct adapl_srq *srq;
	struct adapl_conn *datagram; /* from `open_datagram`, on a datagram endpoint */
	uint32_t sq_depth, rq_depth;
	uint32_t sq_sge, rq_sge;
	uint32_t reads_in, reads_out; /* the IRD and the ORD */
	struct adapl_pollset *pollset;
};

/* One connection, or one attempt at it. The transport fills in the addresses and ports. */
struct adapl_conn {
	struct adapl_cm *cm; /* set by the core */
	bool faulted;	     /* set by the core before `disconnect`: it is ending as BROKEN */
	/* `post_recv` may be left out while fewer receives than this are queued. */
	uint32_t post_recv_threshold;
	union adapl_addr local, remote;
	DAT_PORT_QUAL local_port, remote_port;
	uint64_t reserved[2];
};

struct adapl_private_data {
	const void *bytes;
	uint32_t size;
};

static const struct adapl_private_data adapl_no_data;

struct adapl_counter {
	uint64_t count, bytes;
};

static inline void adapl_counter_add(struct adapl_counter *sum, struct adapl_counter more)
{
	sum->count += more.count;
	sum->bytes += more.bytes;
}

/* Which paths a connection's requests took. The strings last until the adapter is closed. */
struct adapl_traffic {
	const char *link; /* the transport's name at first */
	/*
	 * For a link with two paths: the requests that took single copy, and the other path's name.
	 */
	struct adapl_counter single_copy;
	const char *other_path;
};

/* Whom arriving work has to wake. */
enum adapl_sleeper {
	ADAPL_WAKE_NOBODY,
	ADAPL_WAKE_WAITER, /* the thread in `sleep` */
	ADAPL_WAKE_THREAD, /* the worker's thread, through any descriptor of its loop */
};

struct adapl_transport {
	unsigned int abi;
	const char *name;
	const struct adapl_param *params; /* ends with a NULL key */
	const void *context;

	/* These have the adapter's lock, and no other unless they say so. */

	int (*open)(struct adapl_ia *ia, const struct adapl_config *config,
		    struct adapl_device **dev);
	/* Everything else has been freed, and all threads have ended. */
	void (*close)(struct adapl_device *dev);

	/* Both have that worker's lock too. Poll sets last until just before `close`. */
	int (*open_pollset)(struct adapl_device *dev, struct adapl_worker *worker,
			    struct adapl_pollset **set);
	void (*close_pollset)(struct adapl_pollset *set);

	int (*alloc_pd)(struct adapl_device *dev, struct adapl_pd **pd);
	void (*free_pd)(struct adapl_pd *pd);
	int (*reg_mr)(struct adapl_pd *pd, void *addr, size_t length, DAT_MEM_PRIV_FLAGS access,
		      struct adapl_mr **mr);
	/*
	 * The core then takes each worker's lock once, and no byte may land after that. Posted work
	 * that still names the region fails when it runs.
	 */
	void (*dereg_mr)(struct adapl_pd *pd, struct adapl_mr *mr);

	/* These two are needed only with `max_mws`. Any worker may bind a window. */
	/* A window `for_conn` serves only the connection that binds it. Freeing one unbinds it. */
	int (*alloc_mw)(struct adapl_pd *pd, bool for_conn, struct adapl_mw **mw);
	void (*free_mw)(struct adapl_mw *mw);

	/* Optional, with `direct_pointer`: whole pages that peers can map. */
	int (*alloc_mem)(struct adapl_device *dev, size_t length, void **addr);
	void (*free_mem)(struct adapl_device *dev, void *addr, size_t length);

	/* These and `post_srq` are needed only with `max_srqs`. */
	int (*create_srq)(struct adapl_pd *pd, uint32_t depth, uint32_t max_sge,
			  struct adapl_srq **srq);
	/* These two have the queue's worker's lock too. Optional: room for `depth` receives. */
	int (*resize_srq)(struct adapl_srq *srq, uint32_t depth);
	void (*destroy_srq)(struct adapl_srq *srq);

	/* `addr` is NULL for the adapter's own. EADDRINUSE: the qualifier is taken. */
	int (*listen)(struct adapl_device *dev, const union adapl_addr *addr, DAT_CONN_QUAL qual,
		      struct adapl_listener **listener);
	/* Requests that were already reported are not affected. */
	void (*unlisten)(struct adapl_listener *listener);

	/*
	 * If `qp->datagram` is set, `connect` and `accept` only exchange addresses, and end in
	 * adapl_conn_resolved(). Otherwise receives stay in `qp` without a call of `post_recv`,
	 * until adapl_qp_attach() or adapl_conn_established().
	 *
	 * `connect` makes no report before it returns, and the core keeps the time limit.
	 * ECONNREFUSED, EAGAIN, ECONNABORTED and EHOSTUNREACH stand for the reasons NO_LISTENER,
	 * BUSY, REFUSED and UNREACHABLE. `accept` may report at once; any error is taken to mean
	 * that the initiator has gone.
	 */
	int (*connect)(struct adapl_qp *qp, const union adapl_addr *addr, DAT_CONN_QUAL qual,
		       struct adapl_private_data data, struct adapl_conn **conn);
	int (*accept)(struct adapl_conn *conn, struct adapl_qp *qp, struct adapl_private_data data);
	void (*reject)(struct adapl_conn *conn, struct adapl_private_data data);
	/* Follows `disconnect`, but never from within a report. It may have a worker's lock. */
	void (*free_conn)(struct adapl_conn *conn);

	/* These two are needed only with `datagrams`, and have the endpoint's worker's lock too. */
	/*
	 * Returns what `post`, `post_recv`, `disconnect` and `free_conn` take for that endpoint.
	 * No receive is posted meanwhile; those that `qp` holds already are the transport's to
	 * take.
	 */
	int (*open_datagram)(struct adapl_qp *qp, struct adapl_conn **conn);
	void (*free_ah)(struct adapl_ah *ah);

	/* Optional, for messages: the IP port that stands for a qualifier. */
	uint16_t (*port_of)(struct adapl_device *dev, DAT_CONN_QUAL qual);

	/*
	 * Called once for every connection, whatever its state, and also from within a report that
	 * ends it. It tells the peer, completes what really finished and stops using the queues and
	 * their memory; the core flushes what is left. An unanswered request is refused.
	 *
	 * It has the worker's lock, if the connection has an endpoint. It has the adapter's lock,
	 * unless the connection was established.
	 */
	void (*disconnect)(struct adapl_conn *conn);

	/* These have the worker's lock. */

	/*
	 * `wr` is last in its queue, which has room. A fault here ends the connection. The post of
	 * a bind has the adapter's lock too.
	 */
	void (*post)(struct adapl_conn *conn, struct adapl_wr *wr);
	void (*post_recv)(struct adapl_conn *conn, struct adapl_wr *wr);
	int (*post_srq)(struct adapl_srq *srq, struct adapl_wr *wr);
	/* Optional. Forces completions for the unsignaled requests posted so far. */
	void (*signal)(struct adapl_conn *conn);
	/*
	 * Optional, for a request of one segment and no flag with none outstanding before it. True:
	 * it has succeeded, and the core completes it. False: `post` gets it next.
	 */
	bool (*inject_send)(struct adapl_conn *conn, const DAT_LMR_TRIPLET *local);
	bool (*inject_write)(struct adapl_conn *conn, const DAT_LMR_TRIPLET *local,
			     const DAT_RMR_TRIPLET *remote);
	/* EACCES: key, range or rights are wrong. EOPNOTSUPP: the memory cannot be mapped. */
	int (*direct_pointer)(struct adapl_conn *conn, const DAT_RMR_TRIPLET *remote,
			      DAT_MEM_PRIV_FLAGS access, void **pointer);
	/* Optional, for the summary: of an established connection, and also after `disconnect`. */
	void (*query_traffic)(struct adapl_conn *conn, struct adapl_traffic *traffic);

	/* Does a bounded amount of pending work, and returns whether there was any. */
	bool (*poll)(struct adapl_pollset *set);
	/*
	 * Work that arrives from now on wakes `whom`, at least once. The core polls afterwards, and
	 * arms again after each `sleep` and each time that the worker's thread has run.
	 */
	void (*arm)(struct adapl_pollset *set, enum adapl_sleeper whom);
	void (*wake)(struct adapl_pollset *set);

	/* These have no lock. */

	/*
	 * Blocks until work arrives, `wake` is called or `timeout` (relative; NULL for none) is up.
	 * A `wake` since the last `arm` counts. Returns EINTR after a signal, else 0. One thread at
	 * a time calls it for a poll set, and may be cancelled at any instruction of it.
	 */
	int (*sleep)(struct adapl_pollset *set, const struct timespec *timeout);
	/*
	 * Optional, and the only call in a forked child. Closes the descriptors that would keep the
	 * parent's connections open and are no watches. It must change nothing for the parent.
	 */
	void (*forked)(struct adapl_device *dev);
};

/* The core copies the table, which is `size` bytes long, and takes what it lacks for NULL. */
ADAPL_API void adapl_register_sized(const struct adapl_transport *transport, size_t size,
				    const DAT_PROVIDER_INFO *info, const char *instance_data);

/* For dat_provider_init() and dat_provider_fini(). */
static inline void adapl_register(const struct adapl_transport *transport,
				  const DAT_PROVIDER_INFO *info, const char *instance_data)
{
	adapl_register_sized(transport, sizeof(*transport), info, instance_data);
}

ADAPL_API void adapl_unregister(const DAT_PROVIDER_INFO *info);
/* Only for the registry, which opens a DAT_FALLBACK in place of an entry with that field 7. */
ADAPL_API DAT_RETURN adapl_ia_open_instead(DAT_NAME_PTR name, DAT_COUNT qlen,
					   DAT_EVD_HANDLE *async_evd, DAT_IA_HANDLE *out,
					   const char *replaced);

/*
 * Completions, under the worker's lock. None of these calls back into the transport. A transport
 * reports no flushes, and follows an error with adapl_conn_ended(), except on a datagram endpoint.
 */

/* Completes `wr` with `status`, and the requests before it with success. */
ADAPL_API void adapl_complete(struct adapl_qp *qp, struct adapl_wr *wr,
			      DAT_DTO_COMPLETION_STATUS status);

enum adapl_recv_flags {
	ADAPL_RECV_SOLICITED = 1,
	ADAPL_RECV_IMMED = 2,	    /* `value` is the immediate, and `length` what was written */
	ADAPL_RECV_INVALIDATED = 4, /* `value` is the key */
};

/* Completes the oldest receive of `qp`. */
ADAPL_API void adapl_received(struct adapl_qp *qp, DAT_DTO_COMPLETION_STATUS status,
			      uint32_t length, unsigned int flags, uint64_t value);
/*
 * Whether a receive may complete a moment after its last byte is visible. If not, the consumer
 * could post the next one at once, and count on the room.
 */
ADAPL_API bool adapl_may_defer_recvs(struct adapl_qp *qp);
/* Moves `wr`, or the oldest receive if that is NULL, from the shared queue to `qp`, if it can. */
ADAPL_API struct adapl_wr *adapl_srq_take(struct adapl_qp *qp, struct adapl_wr *wr);

/*
 * Connections. A report needs the lock of the connection's worker, if it has an endpoint. Until the
 * connection is established, it needs the adapter's lock too.
 */

enum adapl_end_reason {
	ADAPL_END_DISCONNECTED,
	ADAPL_END_BROKEN,
	ADAPL_END_REJECTED,    /* by the peer's consumer */
	ADAPL_END_REFUSED,     /* by anything else */
	ADAPL_END_NO_LISTENER, /* the core tries again for half a second */
	ADAPL_END_BUSY,	       /* the core tries again until the time limit */
	ADAPL_END_UNREACHABLE,
	ADAPL_END_TIMED_OUT,
};

/*
 * On false, the transport refuses the request and frees it. On true it reports nothing more of
 * `conn` until `accept`, even if the initiator leaves.
 */
ADAPL_API bool adapl_conn_request(struct adapl_listener *listener, struct adapl_conn *conn,
				  bool datagram, struct adapl_private_data data);
/*
 * Has `post_recv` called for `conn` before it is established, from now on. A `connect` that goes
 * on to fail undoes that with NULL.
 */
ADAPL_API void adapl_qp_attach(struct adapl_qp *qp, struct adapl_conn *conn);
/* Comes before the connection's first completion. */
ADAPL_API void adapl_conn_established(struct adapl_conn *conn, struct adapl_private_data data);
/* These two call `disconnect`. Once that has been called, adapl_conn_ended() does nothing. */
ADAPL_API void adapl_conn_resolved(struct adapl_conn *conn, struct adapl_ah *ah,
				   struct adapl_private_data data);
ADAPL_API void adapl_conn_ended(struct adapl_conn *conn, enum adapl_end_reason why,
				struct adapl_private_data data);
/*
 * The core prints one line for a connect that fails, with the peer, the port and the cause. This
 * gives the cause, just before adapl_conn_ended(). False: `conn` is no connect in progress, so
 * nothing will be printed.
 */
ADAPL_API bool adapl_conn_explain(struct adapl_conn *conn, const char *format, ...)
	__attribute__((format(printf, 2, 3)));
/*
 * The same for a `connect` that is about to fail. By default its first logged message is the cause.
 */
ADAPL_API void adapl_connect_explain(struct adapl_qp *qp, const char *format, ...)
	__attribute__((format(printf, 2, 3)));

/* Faults of the whole device, and of a shared queue. Both need the adapter's lock. */

enum adapl_fault {
	ADAPL_FAULT_FATAL,    /* the device is gone for good */
	ADAPL_FAULT_PORT,     /* the link went down, or its address changed */
	ADAPL_FAULT_INTERNAL, /* completions may have been lost */
};

ADAPL_API void adapl_device_fault(struct adapl_device *dev, enum adapl_fault fault);
ADAPL_API void adapl_srq_fault(struct adapl_srq *srq);

#endif
