/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The link over libfabric's reliable datagrams. Each connection is a channel of the engine, whose
 * packets cross the fabric, with an inner connection of the tcp link that sets it up and tells of
 * its end. Packets are copied through the link's buffers, so a fabric never has a consumer's
 * memory.
 */
#ifndef FAB_H
#define FAB_H

#include <sys/param.h>

#include <rdma/fabric.h>
#include <rdma/fi_cm.h>
#include <rdma/fi_domain.h>
#include <rdma/fi_endpoint.h>
#include <rdma/fi_errno.h>

#include <anydapl/soft/timeout.h>

#include "providers/ofi/wire.h"

#define FAB_API_VERSION FI_VERSION(1, 17)

/* The tcp link's follow these. */
enum fab_param {
	FAB_PARAM_PROVIDER,
	FAB_PARAM_FABRIC,
	FAB_PARAM_DOMAIN,
	FAB_PARAMS
};

enum {
	FAB_MAX_ATTRS = 8,
	/* Bytes of a stream that may be unacknowledged. It is part of the protocol. */
	FAB_WINDOW = 1 << 20,
};

/* All but these are inline, and call through an object's table. */
struct fab_library {
	__typeof__(fi_getinfo) *getinfo;
	__typeof__(fi_dupinfo) *dupinfo;
	__typeof__(fi_freeinfo) *freeinfo;
	__typeof__(fi_fabric) *fabric;
	__typeof__(fi_strerror) *strerror;
};

extern struct fab_library fab_lib;

/* The link's part of an adapter. Only `spare` and `endpoints` change after it has opened. */
struct fab_domain {
	struct soft_domain base;
	struct soft_domain *tcp;
	struct adapl_ia *ia;
	struct fi_info *info;
	struct fab_hello hello; /* to compare a peer's with */
	uint32_t buffer_size;
	uint32_t share;	  /* the send buffers that one peer may hold */
	bool wakes;	  /* a wait descriptor is known to announce all of its work */
	uint64_t timeout; /* for a fabric to reach a peer */
	struct fab_endpoint *spare;
	struct fab_endpoint *endpoints[ADAPL_MAX_WORKERS];
	_Atomic unsigned int num_endpoints;
	DAT_NAMED_ATTR attrs[FAB_MAX_ATTRS];
};

struct fab_buffer {
	struct fi_context2 context;
	struct adapl_list node;
	uint8_t *bytes;
	void *desc;
	bool is_receive;
	/* Of a send. */
	bool needs_completion;
	uint32_t length;
	struct fab_peer *peer;
};

/* A worker's objects of libfabric. It shares none, so the worker's lock is all that they need. */
struct fab_endpoint {
	struct fab_domain *domain;
	struct fid_fabric *fabric;
	struct fid_domain *fi_domain;
	struct fid_av *av;
	struct fid_cq *cq;
	struct fid_ep *ep;
	atomic_uint *calls; /* into libfabric, that are in progress */
	int wait_fd;	    /* -1 if there is none */
	size_t inject_size;
	struct fab_hello hello;

	struct adapl_list chunks;
	unsigned int num_chunks;
	uint32_t next_key;
	struct adapl_list free_sends; /* the latest to be used first */
	struct adapl_list unposted;   /* receive buffers */

	struct fab_table conns;
	struct adapl_list peers;
	struct adapl_list idle_peers; /* with no connection, oldest first */
	unsigned int num_idle_peers;
	struct adapl_list congested; /* peers with a backlog */

	/* shm.c's, under its mutex. `listed` does not change once the endpoint is open. */
	struct {
		struct adapl_list node;
		bool listed, paired, released;
	} shm;
};

/* A remote endpoint. */
struct fab_peer {
	struct fab_endpoint *endpoint;
	struct adapl_list node, congested_node;
	fi_addr_t addr;
	uint8_t address[FAB_MAX_ADDRESS];
	uint8_t instance[FAB_INSTANCE_SIZE];
	struct adapl_list conns;
	struct adapl_list blocked; /* connections that wait for a buffer */
	struct adapl_list backlog; /* buffers that the fabric has yet to take */
	uint32_t held;		   /* those, and the ones that it has yet to complete */
	uint32_t injected;	   /* since the last packet from it */
	bool reached;		   /* the fabric has taken a packet for it */
	uint64_t congested_at;
	uint64_t linger_until; /* for the last packets of connections that this end closed */
};

struct fab_pollset {
	struct soft_pollset base;
	/* It is never polled: the worker's thread has a watch for the end of each connection. */
	struct soft_pollset *tcp;
	struct soft_poll_timer poll_timer;
	struct fab_endpoint *endpoint; /* NULL before the first connection */
	struct adapl_watch watch;      /* of its wait descriptor */
	enum adapl_sleeper armed;
	int sleep_fd, wake_fd;
	/* Polls for work that no descriptor announces. */
	struct adapl_timer timer;
	uint64_t period; /* 0 if it is not running */
	struct adapl_timer trim_timer;
};

struct fab_conn {
	struct soft_channel channel;
	struct fab_header header; /* of the packets for this end */
	struct fab_hello remote;
	struct fab_pollset *set; /* NULL unless it is in that endpoint's table */
	struct fab_peer *peer;
	struct adapl_list peer_node, blocked_node;

	struct soft_conn *inner;
	struct adapl_qp inner_qp;
	/* Ends it, unless the peer's last packet does so first. */
	struct adapl_timer end_timer;
	bool peer_gone, peer_disconnected;
	const char *failure;
};

/* library.c */
int fab_load(struct adapl_ia *ia);
int fab_check_process(const struct fab_domain *domain);
/* fi_endpoint(), but it leaves the process's signal handlers as they were. */
int fab_create_endpoint(struct fid_domain *domain, struct fi_info *info, struct fid_ep **ep);
/* Logs libfabric's error `ret`, and returns an errno value. */
int fab_failed(const struct fab_domain *domain, const char *what, ssize_t ret);

/* environment.c */
int fab_override_environment(void);
void fab_restore_environment(void);

/* exit.c */
atomic_uint *fab_next_call_counter(void);
/*
 * False: another thread is exiting. Otherwise libfabric may be called, with cancellation disabled,
 * until fab_end_call() is given `cancel`.
 */
bool fab_begin_call(struct fab_endpoint *endpoint, int *cancel);
bool fab_is_exiting(void);
/* For atexit(). */
void fab_stop_calls(void);

static inline void fab_end_call(struct fab_endpoint *endpoint, int cancel)
{
	atomic_fetch_sub_explicit(endpoint->calls, 1, memory_order_release);
	adapl_cancel_restore(cancel);
}

/* choose.c */
int fab_choose(struct fab_domain *domain, const struct adapl_config *config);
/* Whether `name` is the provider, or a layer of it: "tcp;ofi_rxm" has two. */
bool fab_has_layer(const struct fi_info *info, const char *name);
bool fab_is_iwarp(const struct fi_info *info);

/* endpoint.c */
int fab_open_endpoint(struct fab_domain *domain, struct fab_endpoint **out);
void fab_close_endpoint(struct fab_endpoint *endpoint);
/* Closes it at once. It does not use the domain, which may have been freed. */
void fab_destroy_endpoint(struct fab_endpoint *endpoint);
/* NULL for want of memory. */
struct fab_buffer *fab_get_send_buffer(struct fab_endpoint *endpoint);
/* Frees the send buffers that it has grown by, as far as they are unused. */
void fab_trim_buffers(struct fab_endpoint *endpoint);
/* Returns 0, or the error that leaves some buffers unposted. */
ssize_t fab_post_receives(struct fab_endpoint *endpoint);

/* shm.c */
/* Lists an endpoint that has just opened, if it is on shm. */
void fab_shm_add(struct fab_endpoint *endpoint);
/* Whether both are on shm, and in this process. */
bool fab_shm_is_local(const struct fab_endpoint *endpoint, const uint8_t *address);
/* Keeps both open until both are released. False: the one at that local address has closed. */
bool fab_shm_pair(struct fab_endpoint *endpoint, const uint8_t *address);
void fab_shm_release(struct fab_endpoint *endpoint);

/* peer.c */
int fab_attach_peer(struct fab_conn *conn);
void fab_detach_peer(struct fab_conn *conn);
bool fab_send(struct soft_channel *channel, const struct iovec *iov, unsigned int count);
/* `err` is 0 or libfabric's. */
void fab_complete_send(struct fab_buffer *buffer, int err);
/* Returns whether the fabric has taken anything. */
bool fab_retry_sends(struct fab_endpoint *endpoint);
/* Whether a last packet is still worth waiting for. */
bool fab_is_lingering(const struct fab_endpoint *endpoint);
void fab_free_peers(struct fab_endpoint *endpoint);

/* progress.c */
int fab_open_pollset(struct soft_domain *domain, struct adapl_worker *worker,
		     struct soft_pollset **out);
void fab_close_pollset(struct soft_pollset *base);
/* Gives the set its endpoint, if it has none. It needs both locks. */
int fab_start_pollset(struct fab_pollset *set);
bool fab_poll(struct adapl_pollset *base);
void fab_arm(struct adapl_pollset *base, enum adapl_sleeper whom);
int fab_sleep(struct adapl_pollset *base, const struct timespec *timeout);
void fab_wake(struct adapl_pollset *base);
void fab_start_send_timers(struct fab_pollset *set);
/* Takes what has arrived, up to a bound. */
void fab_drain(struct fab_pollset *set);
/* Waits a bounded time for the last packets of an adapter that is closing. */
void fab_linger(struct fab_domain *domain);

/* conn.c */
extern const struct soft_outer_ops fab_outer_ops;
int fab_connect(struct soft_domain *base, struct adapl_qp *qp, const union adapl_addr *addr,
		DAT_CONN_QUAL qual, struct adapl_private_data data, struct soft_conn **out);
/* The fabric has lost a packet. The connection ends later, from a timer. */
void fab_fail(struct fab_conn *conn, const char *cause);

static inline struct fab_domain *fab_domain_of(struct soft_domain *domain)
{
	return adapl_container_of(domain, struct fab_domain, base);
}

static inline struct fab_pollset *fab_pollset_of(struct adapl_pollset *set)
{
	return adapl_container_of(set, struct fab_pollset, base.base);
}

static inline struct fab_conn *fab_conn_of(struct soft_channel *channel)
{
	return adapl_container_of(channel, struct fab_conn, channel);
}

/* It starts with one chunk of buffers for receives, and one for sends. */
static inline bool fab_has_grown(const struct fab_endpoint *endpoint)
{
	return endpoint->num_chunks > 2;
}

static inline struct fab_buffer *fab_first_buffer(const struct adapl_list *list)
{
	return adapl_container_of(list->next, struct fab_buffer, node);
}

#endif
