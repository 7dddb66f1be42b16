/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The verbs transport's objects, and what its files call in each other.
 *
 * An adapter opens a verbs context of its own, so that it alone gets its asynchronous events, and
 * moves its queue pairs through their states itself. A connection manager, in rdmacm/ or scm/, only
 * carries the handshake.
 *
 * Locking. Connection managers run on the adapter's loop. The adapter's lock covers a connection
 * until it is established, and its worker's lock from then on. From the creation of its queue pair,
 * whatever a post or a poll uses needs the worker's lock, `state` included. A connection is freed
 * only under the adapter's lock, so a holder of that can wait for the worker's. The two mutexes of
 * the device come after both, and nothing is locked under them.
 */
#ifndef VRB_VERBS_H
#define VRB_VERBS_H

#include <errno.h>
#include <pthread.h>
#include <stdatomic.h>

#include <infiniband/verbs.h>
#include <rdma/rdma_cma.h>

#include <anydapl/socket.h>
#include <anydapl/transport.h>
#include "providers/verbs/backlog.h"
#include "providers/verbs/driver.h"
#include "providers/verbs/scm/wire.h"

enum {
	VRB_UNSET = -1,
	VRB_RETRY_FOREVER = 7,
	/* What the core may send from memory that has no key. */
	VRB_MIN_INLINE = 8,
	/* Send queue slots beyond the consumer's, one for each marker. */
	VRB_SPARE_SLOTS = 2,
	/* A queue that cannot be created is tried again at half the depth, down to this. */
	VRB_MIN_DEPTH = 32,
	VRB_QP_BUCKETS = 4096,
	VRB_NUM_ATTRS = 7,
};

enum vrb_param {
	VRB_PARAM_CM,
};

/* A wr_id is one of the markers, or a struct adapl_wr's address, tagged if it is a receive. */
enum vrb_wr_id {
	VRB_ID_RECV_TAG = 1,
	/* Marker: a signaled empty write, which completes the unsignaled requests before it. */
	VRB_ID_SIGNAL = 2,
	/* Marker: the last request to be flushed by a queue pair in the error state. */
	VRB_ID_DRAIN = 4,
};

/* With `completes_unordered`: the index of a request's status in `scratch`, and its first value. */
enum {
	VRB_STATUS_SLOT = 0,
	VRB_STATUS_PENDING = INT32_MAX,
};

/* From the DAPL_* environment variables. */
struct vrb_settings {
	int max_inline, tos;
	int arp_timeout, arp_retries, route_timeout, route_retries;
	int ack_timer, ack_retry, rnr_timer, rnr_retry;
	int pkey, sl, mtu, global_routing, hop_limit, traffic_class;
};

struct vrb_cq {
	struct ibv_cq *ibv;
	struct vrb_cq *next;
	struct vrb_pollset *set;
	uint32_t size;	   /* as asked for: bnxt_re reports twice what it can hold */
	uint32_t reserved; /* the most completions that its queues can have waiting */
};

/* All of it needs the worker's lock, unless it says otherwise. */
struct vrb_pollset {
	struct adapl_pollset base;
	struct vrb_cq *only_cq; /* NULL unless exactly one is in use */
	bool failures_pending;	/* vrb_report_failures() has work */
	struct vrb_device *dev;
	struct vrb_cq *cqs;
	struct adapl_list failed; /* established connections that are yet to be reported */
	struct adapl_timer watchdog;

	struct ibv_comp_channel *channel;
	struct adapl_watch channel_watch;
	atomic_bool notified; /* `sleep`, which has no lock, saw an event on the channel */
	int wake_fd;

	struct adapl_list node; /* needs the adapter's lock */
	struct vrb_conn *by_qpn[VRB_QP_BUCKETS];
};

/* Events and faults that any thread records, and the adapter's thread handles. */
struct vrb_async {
	struct adapl_watch device_watch;
	struct adapl_watch pending_watch; /* an eventfd, raised when these change */
	atomic_uint faults;		  /* a bit for each enum adapl_fault */
	/* Covers the lists, each connection's `events`, and reading the device's events. */
	pthread_mutex_t lock;
	struct adapl_list conns, failed_srqs;
};

struct vrb_rdmacm_device {
	struct rdma_event_channel *channel;
	struct adapl_watch watch;
	/* Bound and otherwise idle: some drivers report their removal only to identifiers. */
	struct rdma_cm_id *removal_id;
	struct adapl_list lingering; /* connections that the core has freed */
	struct adapl_list listeners;
};

/* Workers only read it, apart from `gone`, `async` and `window_lock`. */
struct vrb_device {
	struct adapl_device base;
	bool iwarp, roce;
	bool grh_required; /* every address handle needs a global route */
	atomic_bool gone;
	uint8_t port;
	uint16_t pkey_index;
	unsigned int invalidated_flag; /* in a work completion */
	uint32_t max_inline_data;      /* the most that ibv_create_qp() has accepted */
	const struct vrb_driver *driver;
	struct ibv_context *context;
	struct ibv_device_attr limits;
	struct vrb_settings settings;

	const struct vrb_cm *cm;
	struct vrb_rdmacm_device rdmacm;
	struct adapl_list pollsets;
	struct ibv_cq *padding_cq;
	struct vrb_async async;
	pthread_mutex_t window_lock; /* covers all windows, and the queue pairs' lists of them */

	DAT_NAMED_ATTR attrs[VRB_NUM_ATTRS];
	char attr_text[VRB_NUM_ATTRS][IBV_SYSFS_NAME_MAX];
};

/* It is reference-counted, because a lingering queue pair can outlive the DAT object. */
struct vrb_pd {
	struct adapl_pd base;
	struct ibv_pd *ibv;
	atomic_uint refs;
	atomic_uint queue_pairs;
};

struct vrb_mr {
	struct adapl_mr base;
	struct ibv_mr *ibv;
	bool remote_write;
};

/* It needs its worker's lock. */
struct vrb_srq {
	struct adapl_srq base;
	struct ibv_srq *ibv;
	struct vrb_cq *cq;	/* where its room is reserved, while it has queue pairs */
	uint32_t depth, posted; /* in the device */
	struct vrb_backlog backlog;
	unsigned int queue_pairs;
	bool freed;		/* by the core, while a queue pair lingers */
	struct adapl_list node; /* in `failed_srqs` */
};

struct vrb_ah {
	struct adapl_ah base;
	struct ibv_ah *ibv;
	struct vrb_pd *pd;
};

struct vrb_listener {
	struct adapl_listener base;
	const struct vrb_cm *cm;
};

enum vrb_state {
	VRB_RESOLVING,
	VRB_CONNECTING,
	VRB_AWAITING_REQUEST,
	VRB_REQUESTED,
	VRB_ACCEPTING,
	VRB_ESTABLISHED,
	VRB_CLOSED,
};

/* The device's queue pair, and the state of its work queues. */
struct vrb_qp {
	struct ibv_qp *ibv;
	struct vrb_pd *pd;
	struct vrb_srq *srq;
	struct vrb_cq *send_cq, *recv_cq;
	uint32_t send_reserved, recv_reserved; /* in those */
	uint32_t send_capacity, recv_capacity; /* how much of the core's work the device can hold */
	struct vrb_backlog requests, recvs;
	int post_error; /* once a post has failed, nothing more is posted */
	/* By operation: a request shorter than this goes inline. */
	uint32_t inline_limit[ADAPL_OPS];
	unsigned int fast_ops; /* a bit for each enum adapl_op that may take the fast path */
	uint32_t unsignaled, max_unsignaled; /* requests since the last signaled one */
	struct adapl_wr *before_marker; /* the request before VRB_ID_SIGNAL, while that is posted */
	bool signal_again, fenced;
	uint32_t reads, max_reads;   /* in the device; counted only with `read_blocks_queue` */
	bool peer_responded;	     /* a receive or one of those reads has succeeded */
	bool closing;		     /* an iWARP close has begun, and flushes when it ends */
	bool live;		     /* it may have moved data */
	bool sq_stopped, rq_stopped; /* by an error or a flush; the core flushes what follows */
	bool last_wqe_reached;	     /* it will take no more from its shared queue */
	struct adapl_list windows;
	/* Receives that completed before the connection manager reported the connection. */
	struct ibv_wc *early;
	size_t num_early;
};

struct vrb_rdmacm_conn {
	struct rdma_cm_id *id;
	int port_clashes;
	uint8_t peer_reads_in, peer_reads_out;
};

struct vrb_scm_conn {
	/* On the worker's loop once it is established. Without a socket, its handler is NULL. */
	struct adapl_watch watch;
	struct adapl_timer timer; /* on the adapter's loop */
	struct adapl_client client;
	union adapl_addr local; /* with its port */
	enum ibv_mtu mtu;	/* the largest at this end */
	struct vrb_scm_message peer;
	size_t used;
	uint8_t input[VRB_SCM_MAX_SIZE];
};

struct vrb_siw_conn {
	/* For `misses_first_bytes`, at the initiator. */
	struct adapl_timer timer;
	unsigned int empty_writes;
	bool awaits_request, write_posted;
	/* For `fails_at_close`. */
	bool failed, fatal_event_due;
	struct ibv_wc failure; /* its wr_id is 0 unless a request failed */
	uint64_t close_deadline;
};

/* A connection, an exchange of datagram addresses, or a datagram endpoint's queue pair. */
struct vrb_conn {
	struct adapl_conn base;
	struct vrb_conn *next_by_qpn;
	uint32_t qpn;
	enum vrb_state state;
	struct adapl_qp *queues;
	struct vrb_device *dev;
	struct vrb_pollset *set; /* set for good when the queue pair is created */
	struct vrb_qp qp;

	union {
		struct vrb_scm_conn scm;
		struct vrb_rdmacm_conn rdmacm;
	};
	struct vrb_siw_conn siw;
	bool datagram;
	bool peer_left;
	bool broken;  /* a failure has been found, and is yet to be reported */
	bool lingers; /* it is closed, but its connection manager waits for the peer */
	int tries;    /* left for resolving the address or the route, or for `grace` */
	struct adapl_timer grace;
	struct adapl_list node; /* in `failed` or, once it is closed, in `lingering` */
	unsigned int events;	/* a bit for each enum ibv_event_type that is yet to be handled */
	struct adapl_list async_node;
	/* The private data to send once the route is known, or that of a datagram request. */
	uint8_t data_size;
	uint8_t data[UINT8_MAX];
};

/* A connection manager. Its operations are the transport's, without the part that all share. */
struct vrb_cm {
	const char *name;
	uint32_t qkey; /* of datagrams */
	uint16_t port_offset;
	int (*open)(struct vrb_device *dev);
	/* Optional. It is called even if `open` failed or was not reached. */
	void (*close)(struct vrb_device *dev);
	uint16_t (*port_of)(DAT_CONN_QUAL qual);
	int (*listen)(struct vrb_device *dev, const union adapl_addr *addr, DAT_CONN_QUAL qual,
		      struct vrb_listener **listener);
	void (*unlisten)(struct vrb_listener *listener);
	/* In these two, a connection has its queue pair already. */
	int (*connect)(struct vrb_conn *conn);
	int (*accept)(struct vrb_conn *conn, struct adapl_private_data data);
	void (*reject)(struct vrb_conn *conn, struct adapl_private_data data);
	/* Calls vrb_stop(). Then it calls vrb_qp_destroy(), or sets `lingers`. */
	void (*disconnect)(struct vrb_conn *conn);
	/* These two are needed if it sets `lingers`. The first takes over what the core frees. */
	void (*adopt)(struct vrb_conn *conn);
	void (*end_lingering)(struct vrb_device *dev);
	/* Optional. For IBV_EVENT_COMM_EST: data has arrived before the handshake has ended. */
	void (*data_arrived)(struct vrb_conn *conn);
};

extern const struct vrb_cm vrb_rdmacm, vrb_scm;

static inline struct vrb_device *vrb_device(struct adapl_device *dev)
{
	return adapl_container_of(dev, struct vrb_device, base);
}

static inline struct vrb_pollset *vrb_pollset(struct adapl_pollset *set)
{
	return adapl_container_of(set, struct vrb_pollset, base);
}

static inline struct vrb_pd *vrb_pd(struct adapl_pd *pd)
{
	return adapl_container_of(pd, struct vrb_pd, base);
}

static inline struct vrb_mr *vrb_mr(struct adapl_mr *mr)
{
	return adapl_container_of(mr, struct vrb_mr, base);
}

static inline struct vrb_srq *vrb_srq(struct adapl_srq *srq)
{
	return adapl_container_of(srq, struct vrb_srq, base);
}

static inline struct vrb_ah *vrb_ah(struct adapl_ah *ah)
{
	return adapl_container_of(ah, struct vrb_ah, base);
}

static inline struct vrb_conn *vrb_conn(struct adapl_conn *conn)
{
	return adapl_container_of(conn, struct vrb_conn, base);
}

static inline struct adapl_loop *vrb_adapter_loop(const struct vrb_device *dev)
{
	return adapl_ia_loop(dev->base.ia);
}

static inline struct adapl_loop *vrb_worker_loop(const struct vrb_pollset *set)
{
	return adapl_worker_loop(set->base.worker);
}

static inline void vrb_assert_adapter_locked(const struct vrb_device *dev)
{
	adapl_assert(adapl_ia_is_locked(dev->base.ia));
}

static inline void vrb_assert_worker_locked(const struct vrb_pollset *set)
{
	adapl_assert(adapl_worker_is_locked(set->base.worker));
}

static inline struct adapl_private_data vrb_saved_data(const struct vrb_conn *conn)
{
	return (struct adapl_private_data){ conn->data, conn->data_size };
}

static inline uint32_t vrb_min(uint32_t a, uint32_t b)
{
	return a < b ? a : b;
}

static inline uint32_t vrb_max(uint32_t a, uint32_t b)
{
	return a > b ? a : b;
}

static inline uint32_t vrb_mtu_bytes(enum ibv_mtu mtu)
{
	return 128U << mtu;
}

/* Verbs that return a pointer may leave errno unset. Clear it before the call, then use this. */
static inline int vrb_errno(void)
{
	int err = errno;

	return err ? err : EIO;
}

#define vrb_log(dev, type, ...) adapl_log((dev)->base.ia, ADAPL_LOG_##type, __VA_ARGS__)

/* settings.c: needs the connection manager and the port's MTU. */
void vrb_read_settings(struct vrb_device *dev);

/* sigpipe.c: cancellation must be off. */
bool vrb_sigpipe_off(const struct vrb_device *dev);
void vrb_sigpipe_restore(bool was_on);

/* siw.c */
void vrb_siw_init(struct vrb_conn *conn);
void vrb_siw_first_request(struct vrb_conn *conn);
bool vrb_siw_defer_completion(struct vrb_conn *conn, const struct ibv_wc *wc);
bool vrb_siw_defer_event(struct vrb_conn *conn, enum ibv_event_type type);
bool vrb_siw_closed(struct vrb_conn *conn);

/* locate.c: sets the context, the port, the partition, the address and the connection manager. */
int vrb_locate(struct vrb_device *dev, const struct adapl_config *config);
bool vrb_owns(const struct vrb_device *dev, const struct rdma_cm_id *id);

/* device.c */
int vrb_open(struct adapl_ia *ia, const struct adapl_config *config, struct adapl_device **out);
void vrb_close(struct adapl_device *base);
int vrb_watch(struct vrb_device *dev, struct adapl_loop *loop, struct adapl_watch *watch, int fd,
	      void (*ready)(struct adapl_watch *, uint32_t));
void vrb_unwatch(struct adapl_watch *watch);
/* Logs that `what` could not be done, and returns `err`. */
int vrb_failed(const struct vrb_device *dev, const char *what, int err);
/* The same, for what takes locked memory. */
int vrb_pin_failed(const struct vrb_device *dev, const char *what, int err);
/* Logs an unexpected error from destroying an object. The caller cannot recover from one. */
void vrb_check_destroy(const struct vrb_device *dev, const char *what, int err);

/* capabilities.c */
int vrb_describe(struct vrb_device *dev);

/* probe.c: clears the capabilities that do not work. */
int vrb_probe(struct vrb_device *dev);

/* async.c */
int vrb_open_async(struct vrb_device *dev);
void vrb_close_async(struct vrb_device *dev);
/* These only record, under any lock. The adapter's thread tells the core. */
void vrb_fault(struct vrb_device *dev, enum adapl_fault fault);
void vrb_fail_srq(struct vrb_device *dev, struct vrb_srq *srq);
void vrb_defer_to_adapter(struct vrb_conn *conn);
/* Takes an object's `node` off the list that the last two, or an event, have put it on. */
void vrb_cancel_async(struct vrb_device *dev, struct adapl_list *node);
/* Handles every event that `conn` has so far. It needs the worker's lock. */
void vrb_poll_async(struct vrb_conn *conn);
/* It needs the adapter's lock. */
void vrb_report_async(struct vrb_device *dev);

/* fault.c: all need the worker's lock. */
/* These only record, so they are safe anywhere. vrb_report_failures() tells the core. */
void vrb_break(struct vrb_conn *conn);
void vrb_break_all(struct vrb_pollset *set);
void vrb_post_failed(struct vrb_conn *conn, int err);
bool vrb_report_failures(struct vrb_pollset *set);
void vrb_watchdog(struct adapl_timer *timer);
void vrb_start_watchdog(struct vrb_pollset *set);

/* memory.c */
int vrb_alloc_pd(struct adapl_device *base, struct adapl_pd **out);
void vrb_free_pd(struct adapl_pd *base);
struct vrb_pd *vrb_get_pd(struct adapl_pd *base);
unsigned int vrb_remote_access(const struct vrb_device *dev, DAT_MEM_PRIV_FLAGS access);
int vrb_reg_mr(struct adapl_pd *pd, void *addr, size_t length, DAT_MEM_PRIV_FLAGS access,
	       struct adapl_mr **out);
void vrb_dereg_mr(struct adapl_pd *pd, struct adapl_mr *base);

/* window.c */
int vrb_alloc_mw(struct adapl_pd *pd, bool for_conn, struct adapl_mw **out);
void vrb_free_mw(struct adapl_mw *base);
int vrb_prepare_bind(struct vrb_conn *conn, struct adapl_wr *wr);
int vrb_post_bind(struct vrb_conn *conn, struct adapl_wr *wr);
void vrb_bind_done(struct vrb_conn *conn, struct adapl_wr *wr, bool bound);
void vrb_release_windows(struct vrb_conn *conn);

/* srq.c */
int vrb_create_srq(struct adapl_pd *pd, uint32_t depth, uint32_t max_sge, struct adapl_srq **out);
int vrb_srq_attach(struct vrb_srq *srq, struct vrb_pollset *set);
void vrb_srq_detach(struct vrb_srq *srq);
void vrb_destroy_srq(struct adapl_srq *base);

/* cq.c */
int vrb_create_padding_cq(struct vrb_device *dev);
int vrb_cq_reserve(struct vrb_pollset *set, uint32_t entries, struct vrb_cq **out);
void vrb_cq_release(struct vrb_cq *cq, uint32_t entries);
void vrb_destroy_cqs(struct vrb_pollset *set);

/* pollset.c */
int vrb_open_pollset(struct adapl_device *base, struct adapl_worker *worker,
		     struct adapl_pollset **out);
void vrb_close_pollset(struct adapl_pollset *base);
void vrb_arm(struct adapl_pollset *base, enum adapl_sleeper whom);
int vrb_sleep(struct adapl_pollset *base, const struct timespec *timeout);
void vrb_wake(struct adapl_pollset *base);

/* completion.c */
bool vrb_poll(struct adapl_pollset *base);
void vrb_reap(struct vrb_conn *conn);
void vrb_complete_in_order(struct vrb_conn *conn, const struct ibv_wc *wc);
void vrb_replay_early(struct vrb_conn *conn);

/* post.c */
void vrb_post(struct adapl_conn *base, struct adapl_wr *wr);
void vrb_post_backlog(struct vrb_conn *conn);
int vrb_empty_list(const struct vrb_device *dev, struct ibv_sge **list);
int vrb_post_empty_write(struct vrb_conn *conn, uint64_t wr_id, unsigned int flags);
void vrb_signal(struct adapl_conn *base);

/* receive.c */
void vrb_post_recv(struct adapl_conn *base, struct adapl_wr *wr);
void vrb_post_recv_backlog(struct vrb_conn *conn);
int vrb_post_srq(struct adapl_srq *base, struct adapl_wr *wr);
void vrb_srq_consumed(struct vrb_srq *srq);

/* qp.c */
int vrb_qp_create(struct vrb_conn *conn, enum ibv_qp_type type);
int vrb_qp_init(struct vrb_conn *conn);
void vrb_qp_start_posting(struct vrb_conn *conn);
void vrb_qp_destroy(struct vrb_conn *conn);

/* flush.c */
bool vrb_qp_in_error(struct vrb_conn *conn);
void vrb_qp_stop(struct vrb_conn *conn);

/* conn.c */
struct vrb_conn *vrb_new_conn(struct vrb_device *dev, enum vrb_state state);
void vrb_save_data(struct vrb_conn *conn, struct adapl_private_data data);
int vrb_connect(struct adapl_qp *queues, const union adapl_addr *addr, DAT_CONN_QUAL qual,
		struct adapl_private_data data, struct adapl_conn **out);
int vrb_accept(struct adapl_conn *base, struct adapl_qp *queues, struct adapl_private_data data);
enum adapl_end_reason vrb_end_reason(const struct vrb_conn *conn, int err);
/* Under the adapter's lock. Returns what vrb_unlock() takes, which is NULL without an endpoint. */
struct adapl_worker *vrb_lock(const struct vrb_conn *conn);
void vrb_unlock(struct adapl_worker *worker);
/* These are for the handshake. They need the adapter's lock, and take the worker's. */
void vrb_set_state(struct vrb_conn *conn, enum vrb_state state);
void vrb_established(struct vrb_conn *conn, struct adapl_private_data data);
void vrb_resolved(struct vrb_conn *conn, struct adapl_ah *ah, struct adapl_private_data data);
void vrb_rejected(struct vrb_conn *conn, struct adapl_private_data data);
void vrb_end_attempt(struct vrb_conn *conn, enum adapl_end_reason why);
/* Disconnects and frees one that the core does not know. */
void vrb_discard(struct vrb_conn *conn);
/* These need the worker's lock. */
void vrb_peer_disconnected(struct vrb_conn *conn);
void vrb_end(struct vrb_conn *conn, enum adapl_end_reason why);
void vrb_stop(struct vrb_conn *conn);
void vrb_disconnect(struct adapl_conn *base);
void vrb_free_conn(struct adapl_conn *base);

/* datagram.c */
int vrb_open_datagram(struct adapl_qp *queues, struct adapl_conn **out);
void vrb_restart_datagram(struct vrb_conn *conn);
int vrb_create_ah(struct vrb_conn *conn, struct ibv_ah_attr *attr, uint32_t qpn,
		  struct adapl_ah **out);
void vrb_free_ah(struct adapl_ah *base);

#endif
