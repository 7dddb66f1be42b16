/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The verbs transport's objects, and what its files call in each other.
 *
 * An adapter opens a verbs context of its own, so that its asynchronous events reach nobody else,
 * and moves its queue pairs through their states itself. A connection manager, in rdmacm/ or scm/,
 * only carries the handshake.
 */
#ifndef VRB_VERBS_H
#define VRB_VERBS_H

#include <errno.h>
#include <pthread.h>
#include <stdatomic.h>

#include <infiniband/verbs.h>
#include <rdma/rdma_cma.h>

#include <anydapl/transport.h>
#include "providers/soft/listen.h"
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
	/* A queue that a device refuses at this depth is not refused for its depth. */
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
	/* Completes the quiet requests before it. */
	VRB_ID_SIGNAL = 2,
	/* Is flushed last by a queue pair that has been stopped. */
	VRB_ID_DRAIN = 4,
};

/* With `completes_unordered`: where in its scratch space a request keeps its status, and what until
 * it has one. */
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
	uint32_t size;	   /* as asked for: bnxt_re reports twice what it can hold */
	uint32_t reserved; /* the most completions that its queues can have waiting */
};

struct vrb_rdmacm_device {
	struct rdma_event_channel *channel;
	struct adapl_watch watch;
	/* Bound to the address and otherwise idle: some drivers tell only identifiers of removal.
	 */
	struct rdma_cm_id *removal_id;
	struct adapl_list lingering, listeners;
};

struct vrb_device {
	struct adapl_device base;
	struct vrb_cq *cqs;
	struct vrb_cq *only_cq; /* NULL unless exactly one is in use */
	bool faults_pending;	/* vrb_report_faults() has work */
	bool iwarp, roce;
	bool grh_required; /* every address handle needs a global route */
	atomic_bool gone;  /* `sleep` reads it without the lock */
	uint8_t port;
	uint16_t pkey_index;
	unsigned int invalidated_flag; /* in a work completion */
	uint32_t inline_room;	       /* the most that a queue pair has not refused */
	const struct vrb_driver *driver;
	struct ibv_context *context;
	struct ibv_device_attr limits;
	struct vrb_settings settings;

	struct ibv_comp_channel *channel;
	struct adapl_watch channel_watch;
	atomic_bool notified; /* `sleep` saw an event on the channel */
	int wake_fd;

	const struct vrb_cm *cm;
	struct vrb_rdmacm_device rdmacm;
	struct adapl_watch async_watch;
	struct adapl_list failed_conns; /* of struct vrb_conn */
	struct adapl_list failed_srqs;
	struct adapl_timer watchdog;
	unsigned int faults; /* a bit for each enum adapl_fault that is yet to be reported */

	DAT_NAMED_ATTR attrs[VRB_NUM_ATTRS];
	char attr_text[VRB_NUM_ATTRS][IBV_SYSFS_NAME_MAX];
	struct vrb_conn *by_qpn[VRB_QP_BUCKETS];
};

/* Domains and shared queues are counted, because a lingering queue pair can outlive their DAT life.
 */
struct vrb_pd {
	struct adapl_pd base;
	struct ibv_pd *ibv;
	unsigned int refs;
	unsigned int queue_pairs;
};

struct vrb_mr {
	struct adapl_mr base;
	struct ibv_mr *ibv;
	bool peers_write;
};

struct vrb_srq {
	struct adapl_srq base;
	struct ibv_srq *ibv;
	struct vrb_cq *cq;
	uint32_t depth, posted; /* in the device */
	struct vrb_backlog backlog;
	unsigned int refs;
	struct adapl_list node;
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

/* The hardware's queue pair, and how far its work has come. */
struct vrb_qp {
	struct ibv_qp *ibv;
	struct vrb_pd *pd;
	struct vrb_srq *srq;
	struct vrb_cq *send_cq, *recv_cq;
	uint32_t send_reserved, recv_reserved; /* in those */
	uint32_t send_room, recv_room;	       /* how much of the core's work the device can hold */
	struct vrb_backlog requests, recvs;
	int refusal; /* the error of a post, after which there is no room */
	uint32_t max_inline;
	unsigned int plain_ops; /* a bit for each enum adapl_op that may take the short way */
	uint32_t unsignaled, max_unsignaled; /* requests since the last signalled one */
	struct adapl_wr *marked; /* the request before VRB_ID_SIGNAL, while that is posted */
	bool mark_again, fenced;
	uint32_t reads, max_reads;   /* in the device; counted only with `read_blocks_queue` */
	bool peer_heard;	     /* a receive or one of those reads has succeeded */
	bool closing;		     /* an iWARP close has begun, and flushes when it ends */
	bool live;		     /* it may have moved data */
	bool sq_stopped, rq_stopped; /* by an error or a flush; the core flushes what follows */
	bool srq_released;	     /* it will take no more from its shared queue */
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
	struct adapl_watch watch; /* its handler is NULL while there is no socket */
	struct adapl_timer timer;
	struct soft_client client;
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
	struct vrb_qp qp;

	union {
		struct vrb_scm_conn scm;
		struct vrb_rdmacm_conn rdmacm;
	};
	struct vrb_siw_conn siw;
	bool datagram;
	bool peer_left;
	bool freed; /* by the core, while it lingers */
	int tries;  /* left for resolving the address or the route, or for `grace` */
	struct adapl_timer grace;
	struct adapl_list node; /* in `failed_conns` or `lingering` */
	/* What is to be sent once the route is known, or what a datagram request brought. */
	uint8_t data_size;
	uint8_t data[UINT8_MAX];
};

/* A way to connect. The operations are the transport's, less what all the ways share. */
struct vrb_cm {
	const char *name;
	uint32_t qkey; /* of datagrams */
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
	/* Calls vrb_stop(), and then or later vrb_qp_destroy(). If later, `node` is on a list. */
	void (*disconnect)(struct vrb_conn *conn);
	/* Optional. The initiator's data has overtaken the end of the handshake. */
	void (*data_arrived)(struct vrb_conn *conn);
};

extern const struct vrb_cm vrb_rdmacm, vrb_scm;

static inline struct vrb_device *vrb_device(struct adapl_device *dev)
{
	return adapl_container_of(dev, struct vrb_device, base);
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

static inline struct adapl_private_data vrb_kept_data(const struct vrb_conn *conn)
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

/* Verbs that return a pointer do not promise to set errno. Clear it first, and then ask this. */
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
int vrb_watch(struct vrb_device *dev, struct adapl_watch *watch, int fd,
	      void (*ready)(struct adapl_watch *, uint32_t));
void vrb_unwatch(struct vrb_device *dev, struct adapl_watch *watch);
/* Logs that `what` could not be done, and returns `err`. */
int vrb_failed(const struct vrb_device *dev, const char *what, int err);
/* The same, for what takes locked memory. */
int vrb_pin_failed(const struct vrb_device *dev, const char *what, int err);
/* Takes the result of destroying something, which nobody could act on, and logs a surprise. */
void vrb_released(const struct vrb_device *dev, const char *what, int err);

/* capabilities.c */
int vrb_describe(struct vrb_device *dev);

/* probe.c: takes from the capabilities what does not work. */
int vrb_probe(struct vrb_device *dev);

/* fault.c */
void vrb_async_ready(struct adapl_watch *watch, uint32_t events);
void vrb_watchdog(struct adapl_timer *timer);
void vrb_start_watchdog(struct vrb_device *dev);
void vrb_read_async(struct vrb_device *dev);
/* These only take note, so they are safe anywhere. vrb_report_faults() tells the core. */
void vrb_break(struct vrb_conn *conn);
void vrb_post_refused(struct vrb_conn *conn, int err);
void vrb_fail_srq(struct vrb_device *dev, struct vrb_srq *srq);
void vrb_fault(struct vrb_device *dev, enum adapl_fault fault);
void vrb_report_faults(struct vrb_device *dev);

/* memory.c */
int vrb_alloc_pd(struct adapl_device *base, struct adapl_pd **out);
void vrb_free_pd(struct adapl_pd *base);
struct vrb_pd *vrb_hold_pd(struct adapl_pd *base);
unsigned int vrb_remote_access(const struct vrb_device *dev, DAT_MEM_PRIV_FLAGS access);
int vrb_reg_mr(struct adapl_pd *pd, void *addr, size_t length, DAT_MEM_PRIV_FLAGS access,
	       struct adapl_mr **out);
void vrb_dereg_mr(struct adapl_pd *pd, struct adapl_mr *base);

/* window.c */
int vrb_alloc_mw(struct adapl_pd *pd, bool for_conn, struct adapl_mw **out);
void vrb_free_mw(struct adapl_mw *base);
int vrb_prepare_bind(struct adapl_wr *wr);
int vrb_post_bind(struct vrb_conn *conn, struct adapl_wr *wr);
void vrb_bind_done(struct adapl_wr *wr, bool bound);
void vrb_release_windows(struct vrb_conn *conn);

/* srq.c */
int vrb_create_srq(struct adapl_pd *pd, uint32_t depth, uint32_t max_sge, struct adapl_srq **out);
void vrb_put_srq(struct vrb_srq *srq);
void vrb_destroy_srq(struct adapl_srq *base);

/* cq.c */
int vrb_open_channel(struct vrb_device *dev);
void vrb_close_channel(struct vrb_device *dev);
int vrb_cq_reserve(struct vrb_device *dev, uint32_t entries, struct vrb_cq **out);
void vrb_cq_release(struct vrb_device *dev, struct vrb_cq *cq, uint32_t entries);
void vrb_arm(struct adapl_device *base, enum adapl_sleeper whom);
int vrb_sleep(struct adapl_device *base, const struct timespec *timeout);
void vrb_wake(struct adapl_device *base);

/* completion.c */
bool vrb_poll(struct adapl_device *base);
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
void vrb_qp_destroy(struct vrb_conn *conn);

/* flush.c */
bool vrb_qp_in_error(struct vrb_conn *conn);
void vrb_qp_stop(struct vrb_conn *conn);

/* conn.c */
struct vrb_conn *vrb_new_conn(struct vrb_device *dev, enum vrb_state state);
void vrb_keep_data(struct vrb_conn *conn, struct adapl_private_data data);
int vrb_connect(struct adapl_qp *queues, const union adapl_addr *addr, DAT_CONN_QUAL qual,
		struct adapl_private_data data, struct adapl_conn **out);
int vrb_accept(struct adapl_conn *base, struct adapl_qp *queues, struct adapl_private_data data);
void vrb_established(struct vrb_conn *conn, struct adapl_private_data data);
void vrb_peer_disconnected(struct vrb_conn *conn);
enum adapl_end_reason vrb_ending_of(const struct vrb_conn *conn, int err);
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
