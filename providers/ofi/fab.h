/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The libfabric transport's objects, and what its files call in each other.
 *
 * Reading a queue only records what happened and stirs the connection, so it is safe anywhere.
 * fab_settle() tells the core.
 *
 * Some fabrics keep the rules of RDMA hardware, and work passes straight through to them. On the
 * others, such as tcp, the two ends keep those rules by exchanging notes; see notes.c.
 */
#ifndef FAB_FAB_H
#define FAB_FAB_H

#include <pthread.h>
#include <sys/param.h>

#include <rdma/fabric.h>
#include <rdma/fi_cm.h>
#include <rdma/fi_domain.h>
#include <rdma/fi_endpoint.h>
#include <rdma/fi_errno.h>
#include <rdma/fi_rma.h>

#include "dapl/util/keymap.h"
#include <anydapl/transport.h>
#include "providers/ofi/wire.h"

#define FAB_API_VERSION FI_VERSION(1, 17)
/* The longest that the adapter's lock is held for a peer's sake. */
#define FAB_PATIENCE (100 * ADAPL_MS)

enum {
	FAB_PARAM_PROVIDER,
	FAB_PARAMS
};

enum {
	FAB_MAX_TRANSMITS = 256,
	FAB_MAX_GREETING = sizeof(struct fab_greeting) + UINT8_MAX + sizeof(struct fab_address),
	FAB_NUM_ATTRS = 3,
	FAB_REMOTE_RIGHTS = DAT_MEM_PRIV_REMOTE_READ_FLAG | DAT_MEM_PRIV_REMOTE_WRITE_FLAG,
};

/* The rest of libfabric's interface is inline. */
struct fab_library {
	__typeof__(fi_getinfo) *getinfo;
	__typeof__(fi_dupinfo) *dupinfo;
	__typeof__(fi_freeinfo) *freeinfo;
	__typeof__(fi_fabric) *fabric;
	__typeof__(fi_strerror) *strerror;
};

extern struct fab_library fab_lib;

struct fab_device {
	struct adapl_device base;
	struct fi_info *info;
	struct fid_fabric *fabric;
	struct fid_eq *eq;
	bool notes;
	bool events_due; /* the next poll reads `eq` */
	unsigned int polls;
	uint64_t impatient_until;
	uint32_t key_mask;
	/* Never read. It is here because a write by another connection can outlive its key. */
	char mailbox;
	struct adapl_keymap regions; /* by local key */
	struct adapl_keymap conns;   /* by id */
	struct adapl_list pds, cqs, listeners;
	struct adapl_list stirred, accepting; /* of struct fab_conn */
	struct adapl_list stirred_end;	      /* in that list while fab_settle() runs */

	struct adapl_watch watch; /* an epoll set of every queue's wait descriptor */
	int wake_fd;
	DAT_NAMED_ATTR attrs[FAB_NUM_ATTRS];
};

/* A domain is the only thing in libfabric that confines a key. */
struct fab_pd {
	struct adapl_pd base;
	struct fid_domain *domain;
	struct adapl_keymap offered; /* the regions that peers may use, by remote key */
	struct adapl_list conns;
	struct adapl_list node;
};

struct fab_cq {
	struct fid_cq *fid;
	struct fab_pd *pd;
	int fd;
	uint32_t reserved; /* the most completions that its connections can have waiting */
	struct adapl_list node;
};

/* An LMR, one binding of a window, or a connection's mailbox. */
struct fab_region {
	struct adapl_mr base;
	struct adapl_key local, remote;
	struct fid_mr *fid;
	void *desc;
	struct fab_grant grant;
	bool offered;		/* to the consumer and its peers */
	struct adapl_list node; /* in its window */
};

struct fab_srq {
	struct adapl_srq base;
	struct adapl_list starved; /* longest waiting first */
};

/*
 * It lasts until its requests are answered, because rejecting one needs the endpoint. Its event
 * queue ends with it: the tcp provider would use a closed endpoint for a request that is half read.
 */
struct fab_listener {
	struct adapl_listener base;
	struct fab_device *dev;
	struct fid_pep *pep;
	struct fid_eq *eq;
	struct adapl_watch watch;
	struct fi_info *info;
	union adapl_addr addr;
	DAT_CONN_QUAL qual;
	bool open;
	unsigned int refs;
	struct adapl_list node;
};

/* One operation that the fabric holds. */
struct fab_op {
	struct fi_context2 context;
	struct fab_conn *conn;
	struct adapl_wr *wr; /* NULL for a mere note */
	DAT_DTO_COMPLETION_STATUS status;
	bool done;
	bool is_receive;
	bool partial; /* a later operation completes `wr` */
	bool orphan;  /* a receive whose memory has been deregistered */
	bool has_value;
	uint32_t length;
	uint64_t value;
};

/* Operations in posting order. The counts run on, and the size is a power of two. */
struct fab_ring {
	struct fab_op *ops;
	uint32_t size, posted, retired;
};

struct fab_known_key {
	uint32_t key;
	bool valid;
	struct fab_grant grant;
};

/* A connection's state where the fabric needs notes. */
struct fab_notes {
	struct fab_conn *conn;
	struct fab_region *region;
	struct adapl_key id;
	struct fab_address peer;
	bool greeted, heard; /* a note has gone, and one has come */

	/* As the initiator. */
	uint32_t credits, spent;			/* the peer's receives */
	uint32_t size_heard, peer_sizes[FAB_MAX_RECVS]; /* a ring */
	struct fab_grant answer;			/* as far as it has come */
	bool wanting, asking;
	uint32_t asked_for;
	uint32_t reads_finished; /* of which the peer has yet to hear */
	struct fab_known_key known[FAB_KNOWN_KEYS];

	/* As the target. */
	uint32_t announced; /* receives */
	uint32_t size_told, sizes[FAB_MAX_RECVS];
	bool wanted, questioned, denied;
	uint32_t question;
	uint32_t told[FAB_KNOWN_KEYS];
	uint64_t to_forget; /* a bit for each of those */
	uint32_t writing, written;
	uint32_t reading[FAB_MAX_READS], reads_begun, reads_ended;
};

/* The addresses, with their ports, that an endpoint has in the fabric. */
struct fab_socket {
	union adapl_addr own, peer;
};

enum fab_state {
	FAB_ARRIVED, /* a request that the core has yet to hear of */
	FAB_REQUESTED,
	FAB_CONNECTING,
	FAB_ACCEPTING,
	FAB_ESTABLISHED,
	FAB_CLOSED,
};

struct fab_conn {
	struct adapl_conn base;
	struct fab_device *dev;
	struct adapl_qp *qp;
	struct fab_cq *cq;
	struct fid_ep *ep;
	struct fab_notes *notes;
	struct fab_socket socket;
	enum fab_state state;

	struct fab_ring tx, rx;
	struct adapl_wr *next_request, *next_recv; /* the first that the fabric does not have */
	unsigned int step;			   /* operations that `next_request` has made */
	uint32_t reads;

	bool connected; /* in the fabric's view */
	bool hung_up;
	bool stopped; /* an operation has failed, so no more start */
	bool ended;
	enum adapl_end_reason ending;
	int connect_error; /* why the attempt failed, if the fabric has said */
	enum fab_goodbye goodbye;
	DAT_DTO_COMPLETION_STATUS request_fault, recv_fault; /* for the oldest, once it has ended */
	struct adapl_timer grace;

	/* While a request is unanswered. */
	struct fab_listener *listener;
	struct fi_info *request;

	struct adapl_list stirred_node, accepting_node, pd_node, starved_node;
	uint8_t data_size;
	uint8_t data[UINT8_MAX]; /* from the peer's consumer */
};

/* A work request's segments, as libfabric takes them. */
struct fab_segments {
	struct iovec iov[ADAPL_MAX_SGE];
	void *descriptors[ADAPL_MAX_SGE];
	void **desc; /* NULL if there are none: the verbs provider would follow the first */
	size_t count;
};

static inline struct fab_device *fab_device(struct adapl_device *dev)
{
	return adapl_container_of(dev, struct fab_device, base);
}

static inline struct fab_pd *fab_pd(struct adapl_pd *pd)
{
	return adapl_container_of(pd, struct fab_pd, base);
}

static inline struct fab_conn *fab_conn(struct adapl_conn *conn)
{
	return adapl_container_of(conn, struct fab_conn, base);
}

static inline struct fab_op *fab_op_at(const struct fab_ring *ring, uint32_t count)
{
	return &ring->ops[count & (ring->size - 1)];
}

static inline uint32_t fab_pending(const struct fab_ring *ring)
{
	return ring->posted - ring->retired;
}

static inline bool fab_has_mr_mode(const struct fab_device *dev, int mode)
{
	return dev->info->domain_attr->mr_mode & mode;
}

/* Beyond this length, the order of operations says nothing of the order of their data. */
static inline size_t fab_longest_in_order(const struct fi_info *info)
{
	return MIN(info->ep_attr->max_order_raw_size, info->ep_attr->max_order_waw_size);
}

/* Whether operations may start. */
static inline bool fab_running(const struct fab_conn *conn)
{
	return conn->state == FAB_ESTABLISHED && !conn->stopped && !conn->ended && !conn->hung_up;
}

#define fab_log(dev, type, ...) adapl_log((dev)->base.ia, ADAPL_LOG_##type, __VA_ARGS__)

/* environment.c */
int fab_override_environment(void);
/* Keeps every change that anything else has made since. */
void fab_restore_environment(void);

/* library.c */
int fab_load(struct adapl_ia *ia);
/* Refuses a fabric that cannot work in this process, if it is a forked child. */
int fab_check_process(const struct fab_device *dev);
/* The errno value for one of libfabric's, of either sign. */
int fab_errno(ssize_t ret);
/* Logs that `what` could not be done, and returns the errno value. */
int fab_failed(const struct fab_device *dev, const char *what, ssize_t ret);

/* choose.c */
int fab_choose(struct fab_device *dev, const struct adapl_config *config);
/* The adapter's description with these addresses, either of which may be NULL. */
struct fi_info *fab_info_for(const struct fab_device *dev, const union adapl_addr *from,
			     const union adapl_addr *to);
/* Sets `addr`, without a port, and returns the port. */
uint16_t fab_import_address(union adapl_addr *addr, const void *from, size_t size);

/* device.c */
int fab_open(struct adapl_ia *ia, const struct adapl_config *config, struct adapl_device **out);
void fab_close(struct adapl_device *base);

/* memory.c */
int fab_alloc_pd(struct adapl_device *base, struct adapl_pd **out);
void fab_free_pd(struct adapl_pd *base);
/* A random key within `mask` that is neither 0 nor in `map`. */
int fab_draw_key(const struct adapl_keymap *map, uint32_t mask, uint32_t *key);
int fab_register(struct fab_pd *pd, void *addr, size_t length, DAT_MEM_PRIV_FLAGS rights,
		 struct fab_region **out);
void fab_offer(struct fab_pd *pd, struct fab_region *region);
void fab_deregister(struct fab_pd *pd, struct fab_region *region);
int fab_reg_mr(struct adapl_pd *pd, void *addr, size_t length, DAT_MEM_PRIV_FLAGS access,
	       struct adapl_mr **out);
void fab_dereg_mr(struct adapl_pd *pd, struct adapl_mr *mr);
struct fab_region *fab_find_region(const struct fab_device *dev, uint32_t lkey);
/* False, with no segments, if one's region is gone. */
bool fab_gather(const struct fab_device *dev, const struct adapl_wr *wr, struct fab_segments *out);

/* revoke.c */
void fab_revoke(struct fab_pd *pd, const struct fab_region *region);

/* window.c */
int fab_alloc_mw(struct adapl_pd *pd, bool for_conn, struct adapl_mw **out);
void fab_free_mw(struct adapl_mw *base);
void fab_prepare_bind(struct adapl_wr *wr);
bool fab_bind(struct fab_conn *conn, const struct adapl_wr *wr);
void fab_abandon_bind(struct fab_conn *conn, const struct adapl_wr *wr);

/* queues.c */
int fab_open_eq(struct fab_device *dev, struct fid_eq **eq, int *fd);
bool fab_may_block(struct fab_device *dev, struct fid *queue);
int fab_open_queues(struct fab_device *dev);
void fab_close_queues(struct fab_device *dev);
int fab_cq_reserve(struct fab_pd *pd, uint32_t entries, struct fab_cq **out);
void fab_close_cqs(struct fab_pd *pd);
bool fab_poll(struct adapl_device *base);
void fab_arm(struct adapl_device *base, enum adapl_sleeper whom);
int fab_sleep(struct adapl_device *base, const struct timespec *timeout);
void fab_wake(struct adapl_device *base);

/* completion.c */
bool fab_read_cq(struct fab_cq *cq);
/* Takes in every completion that there is so far. */
void fab_drain_cq(struct fab_cq *cq);
void fab_drain_all(struct fab_device *dev);
/* Reports the operations that have finished, as far as the first that has not. */
void fab_retire(struct fab_conn *conn);

/* request.c */
/* The context for the next operation, or NULL if `spare` is all the room that is left. */
struct fab_op *fab_next_op(struct fab_conn *conn, struct fab_ring *ring, uint32_t spare);
/* Takes what libfabric said to that operation, and says whether it has started. */
bool fab_started(struct fab_conn *conn, struct fab_ring *ring, ssize_t ret);
void fab_transmit(struct fab_conn *conn);
void fab_post(struct adapl_conn *base, struct adapl_wr *wr);

/* receive.c */
void fab_post_receives(struct fab_conn *conn);
void fab_post_recv(struct adapl_conn *base, struct adapl_wr *wr);
int fab_create_srq(struct adapl_pd *pd, uint32_t depth, uint32_t max_sge, struct adapl_srq **out);
void fab_destroy_srq(struct adapl_srq *base);
int fab_post_srq(struct adapl_srq *base, struct adapl_wr *wr);

/* notes.c */
int fab_open_notes(struct fab_conn *conn);
void fab_close_notes(struct fab_conn *conn);
uint64_t fab_note_data(const struct fab_conn *conn, enum fab_note type, uint32_t argument);
/* `wr`, if any, completes when the note has been delivered. */
bool fab_note(struct fab_conn *conn, enum fab_note type, uint32_t argument, struct adapl_wr *wr);
/* Says whether all that were due have gone. */
bool fab_send_notes(struct fab_conn *conn);
void fab_take_note(struct fab_cq *cq, uint64_t data);

/* greeting.c */
size_t fab_greeting_overhead(const struct fab_device *dev);
/* Returns the size. `conn` may be NULL unless the verdict is FAB_WILLING. */
size_t fab_write_greeting(const struct fab_conn *conn, enum fab_verdict verdict,
			  struct adapl_private_data data, uint8_t out[FAB_MAX_GREETING]);
/* Keeps what it holds. False if it is no greeting of this version. */
bool fab_read_greeting(struct fab_conn *conn, const uint8_t *bytes, size_t size,
		       enum fab_verdict *verdict);

/* endpoint.c */
int fab_open_endpoint(struct fab_conn *conn, struct adapl_qp *qp, struct fi_info *info);
/* After this the fabric touches none of the connection's memory. */
void fab_shut_endpoint(struct fab_conn *conn);
void fab_release_endpoint(struct fab_conn *conn);

/* conn.c */
struct fab_conn *fab_new_conn(struct fab_device *dev, enum fab_state state);
void fab_stir(struct fab_conn *conn);
/* Records the ending, unless there already is one. */
void fab_end(struct fab_conn *conn, enum adapl_end_reason why);
bool fab_settle(struct fab_device *dev);
/* For whatever may have stirred a connection outside a poll. */
void fab_settle_soon(struct fab_device *dev);
int fab_connect(struct adapl_qp *qp, const union adapl_addr *addr, DAT_CONN_QUAL qual,
		struct adapl_private_data data, struct adapl_conn **out);
void fab_disconnect(struct adapl_conn *base);
void fab_free_conn(struct adapl_conn *base);

/* sockets.c */
/* Once the endpoint has begun to connect or accept. */
void fab_remember_socket(struct fab_conn *conn, uint16_t peer_port);
void fab_forked(struct adapl_device *base);
/* The fabric finds the end of the stream once it has read what has come. */
void fab_end_input(struct fab_conn *conn);

/* events.c */
bool fab_read_events(struct fab_device *dev, struct fid_eq *eq);
/* What an error of the connection manager means for an attempt. */
enum adapl_end_reason fab_ending_of(int err);

/* listen.c */
/* As fi_passive_ep(). `listener` may be NULL. */
int fab_open_pep(struct fab_device *dev, struct fi_info *info, struct fid_pep **pep,
		 struct fab_listener *listener);
int fab_listen(struct adapl_device *base, const union adapl_addr *addr, DAT_CONN_QUAL qual,
	       struct adapl_listener **out);
void fab_unlisten(struct adapl_listener *base);
void fab_request_arrived(const struct fi_eq_cm_entry *entry, size_t size);
void fab_report_request(struct fab_conn *conn);
/* Does nothing if the request has been answered. */
void fab_refuse(struct fab_conn *conn, enum fab_verdict verdict, struct adapl_private_data data);
int fab_accept(struct adapl_conn *base, struct adapl_qp *qp, struct adapl_private_data data);
void fab_reject(struct adapl_conn *base, struct adapl_private_data data);

#endif
