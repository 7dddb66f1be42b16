/* SPDX-License-Identifier: BSD-2-Clause */
/* The shared-memory link. */
#ifndef SHM_H
#define SHM_H

#include <sys/un.h>

#include <anydapl/socket.h>
#include <anydapl/soft/datagram.h>
#include <anydapl/soft/initiator.h>
#include <anydapl/soft/target.h>
#include <anydapl/span.h>

#include "providers/shm/offload.h"
#include "providers/shm/wire.h"

enum {
	SHM_POLL_SET_SIZE = 8
};

enum shm_param {
	SHM_PARAM_SINGLE_COPY,
	SHM_PARAM_PTRACER,
	SHM_PARAM_DIR,
	SHM_PARAM_IMMED,
	SHM_PARAM_USERS,
	SHM_PARAMS
};

/* Under the adapter's lock, except for the fields that are constant after `open`. */
struct shm_device {
	struct soft_domain domain;
	struct adapl_ia *ia;
	struct shm_control *control;
	int control_fd; /* -1 if none could be made, and the other link serves everybody */
	uint64_t control_size;
	struct adapl_spans extents;
	struct adapl_list peers;
	struct adapl_list listeners;
	unsigned int num_listeners;
	struct adapl_list deferred; /* the first connection of each queue; see defer.c */

	pid_t pid;
	bool has_proc; /* /proc numbers processes as we do */
	ino_t pid_namespace;
	pid_t last_same_namespace; /* the last process found to be in that namespace */
	/* Covers clearing a bit of `pushers`, cancelling a push, and `spare_fd`. */
	pthread_mutex_t revoke_mutex;
	int spare_fd; /* closed to read /proc when no descriptor is free; or -1 */
	bool barrier; /* membarrier() works */
	bool single_copy, any_user, wildcard;
	bool shares_adapter; /* another link serves the peers that this one refuses */
	bool warned_of_uid, warned_of_files;
	const char *dir;
	DAT_NAMED_ATTR attrs[2];
};

struct shm_pollset {
	struct soft_pollset soft;
	struct shm_doorbells *doorbells;
	/* The poll set. Other connections use doorbells, so that an idle one costs nothing. */
	struct shm_conn *polled[SHM_POLL_SET_SIZE];
	unsigned int num_polled;
	unsigned int misses; /* failed attempts to add to a full poll set */
	unsigned int epoch;  /* how often it has been armed to wake somebody */
	uint32_t polls;
	enum adapl_sleeper sleeper;
	bool publishes;		 /* a connection has published receives */
	struct shm_conn *placer; /* the one that last had a placed send, or NULL */
	/* SHM_MAX_CONNS entries, by index. A revocation on any thread may read these two. */
	struct shm_conn *_Atomic *conns;
	_Atomic uint32_t conns_end; /* above every index ever used */
	uint32_t lowest_free;
	struct adapl_list waiting;    /* connections whose target may have stopped polling */
	struct adapl_list bulk_users; /* connections that have bulk space in use */
	struct adapl_timer trim;
};

/* A mapping of part of a peer's file. */
struct shm_view {
	uint64_t start;
	size_t length;
	char *addr;
};

struct shm_views {
	struct shm_view *at;
	size_t count;
};

/* One worker's mappings of a peer's memory. */
struct shm_mappings {
	struct shm_views rdma_views; /* sorted by their starts */
	struct shm_views pointer_views;
	uint64_t reclaimed; /* the peer's `freed`, when page tables were last dropped */
};

/* Another adapter's control page, mapped once for all connections to it. */
struct shm_peer {
	struct adapl_list node;
	unsigned int refs;
	ino_t inode;
	struct shm_control *control;
	bool visible; /* we can read the states of its threads */
	int tasks_fd; /* its /proc/self/task, or -1 if our own /proc serves */
	struct shm_mappings mappings[ADAPL_MAX_WORKERS];
};

/* How pieces of at least SHM_LONG bytes are copied into bulk space; see load.c. */
struct shm_copier {
	uint32_t pieces;
	uint32_t latest[2], cost[2]; /* cycles for each KiB, through the cache and past it */
	bool bypasses;
};

struct shm_writer {
	struct shm_slot *slots;
	uint32_t size;
	uint32_t position, taken;
	uint32_t bulk_position, bulk_at_trim;
	char *bulk;
	const _Atomic uint32_t *peer_taken;
	uint32_t *bulk_before; /* for each slot, bulk_position before it was written */
	struct shm_copier copier;
};

struct shm_reader {
	const struct shm_slot *slots;
	uint32_t size;
	uint32_t position;
	const char *bulk;
};

/* The fragment by reference at the head of the incoming requests. */
struct shm_pull {
	struct soft_fragment fragment;
	uint32_t done;
	uint32_t shared; /* the length of the part offered to the source */
	enum {
		SHM_PULLING,
		SHM_AWAITING_PUSH,
		SHM_AWAITING_FETCH,
	} phase;
	bool alone; /* the source did not take the last offer */
};

/* See stream.c. */
struct shm_stream {
	uint32_t answers; /* the position of our own requests at the last batch */
	uint32_t to_go;	  /* requests before it counts as a stream */
	bool active;
};

struct shm_deferral {
	struct adapl_list node;	 /* on the device's list, if it is the first of its queue */
	struct adapl_list queue; /* a circular list with no head */
	struct adapl_timer timer;
	uint64_t pause;
	bool (*resume)(struct shm_conn *conn, struct adapl_private_data data);
	uint32_t size;
	uint8_t data[SHM_PRIVATE_DATA];
};

struct shm_conn {
	struct soft_conn soft;
	struct shm_side *local, *remote;
	struct shm_writer out[SHM_RINGS];
	struct shm_reader in[SHM_RINGS];
	struct shm_doorbells *remote_doorbells; /* NULL if the peer is not trusted */
	bool polled, stalled;
	bool was_empty; /* its last poll in the poll set found no request */
	bool publishes; /* its receives; see place.c */
	bool must_fence;
	bool can_push, can_pull; /* by cross-memory attach */
	bool responding;	 /* a response is pending, since its ring is full */
	bool single_copy;	 /* both ends agreed to try it */

	uint32_t position_when_empty; /* of our requests, when the peer's last ran out */
	struct shm_stream stream;
	const char *next_payload; /* after the last lone request's, if that was short; or NULL */

	bool referenced;	 /* the request being transmitted has a fragment by reference */
	bool referring;		 /* the peer may not have taken the latest such fragment */
	uint32_t references_end; /* the position after it */

	struct soft_fragment latest; /* the last fragment placed for an untrusted peer */

	uint64_t latest_received; /* the count of receives after it */
	uint64_t published;	  /* the number of the last receive that was published */
	struct shm_offload offload;
	struct shm_pull pull;
	struct shm_part fetch; /* what is left of a fetch */
	unsigned int busy_polls, busy_epoch;
	uint32_t traffic; /* its count of requests when the full poll set was last checked */
	struct adapl_list waiting_node;
	uint64_t waiting_since; /* 0 if its requests have made progress since the last check */

	struct shm_peer *peer; /* NULL if it is not trusted */
	struct shm_mappings *mappings;
	atomic_bool peer_may_write; /* the peer can write our memory directly */
	uint64_t grant;		    /* the stamp of the peer's key that was last checked */
	struct soft_identity remote_identity;
	uint32_t index, remote_index, remote_qpn;
	uint32_t push_serial;
	pid_t pid;	     /* as the kernel gives it; 0 outside our namespace */
	pid_t remote_thread; /* what we attach to: unlike the pid, it does not survive an exec */
	bool trusted;
	struct timespec seen_alive;

	enum {
		SHM_UNCONNECTED, /* it has no socket yet */
		SHM_CONNECTING,
		SHM_AWAITING_REQUEST, /* accepted by the socket, with its request yet to come */
		SHM_REQUESTED,
		SHM_ACCEPTING, /* its answer has yet to be sent */
		SHM_CONNECTED,
	} phase;
	bool datagram, indexed;
	bool warned; /* of a lack of descriptors */
	struct adapl_watch watch;
	struct adapl_timer doorbell_failure; /* ends the connection after a failed doorbell */
	struct adapl_timer reread;	     /* for a handshake that found no descriptor free */
	struct shm_segment *segment;
	struct adapl_client client; /* while SHM_AWAITING_REQUEST */
	struct adapl_list node;	    /* in the poll set's `bulk_users` */
	uint32_t request_bulk[SHM_REQUEST_SLOTS], response_bulk[SHM_RESPONSE_SLOTS];
	struct shm_deferral deferral;
	/*
	 * Our requests that took single copy, and those by reference that the peer may yet fetch.
	 */
	struct adapl_counter single_copied, referred;
	bool fetched; /* the peer could not pull, and asked for bytes through the ring */
};

static inline struct shm_device *shm_device_of(struct soft_domain *domain)
{
	return adapl_container_of(domain, struct shm_device, domain);
}

static inline struct shm_pollset *shm_pollset_of(struct adapl_pollset *set)
{
	return adapl_container_of(set, struct shm_pollset, soft.base);
}

static inline struct shm_conn *shm_conn_of(const struct soft_conn *conn)
{
	return adapl_container_of(conn, struct shm_conn, soft);
}

static inline struct shm_device *shm_dev(const struct shm_conn *conn)
{
	return shm_device_of(conn->soft.domain);
}

static inline struct shm_pollset *shm_set(const struct shm_conn *conn)
{
	return shm_pollset_of(&conn->soft.set->base);
}

static inline struct adapl_ia *shm_ia(const struct shm_conn *conn)
{
	return soft_ia(&conn->soft);
}

static inline bool shm_expects_poll(const struct shm_pollset *set)
{
	return set->sleeper == ADAPL_WAKE_NOBODY || adapl_expects_poll(set->soft.base.worker);
}

static inline bool shm_remote_closed(const struct shm_conn *conn)
{
	return atomic_load(&conn->remote->closed) != SHM_OPEN;
}

static inline bool shm_target_polls(const struct shm_conn *conn)
{
	return atomic_load_explicit(&conn->remote_doorbells->poller, memory_order_relaxed);
}

/* Whether sends to the peer had better be placed. It must be trusted. */
static inline bool shm_target_defers(const struct shm_conn *conn)
{
	return atomic_load(&conn->remote_doorbells->defers);
}

static inline bool shm_may_push(const struct shm_conn *conn)
{
	return atomic_load_explicit(&conn->remote->allows_push, memory_order_relaxed);
}

static inline void shm_count(struct adapl_counter *counter, uint32_t length)
{
	adapl_counter_add(counter, (struct adapl_counter){ 1, length });
}

/* Compares stamps, since the key itself can be reused while this thread is stopped. */
static inline bool shm_still_granted(const struct shm_conn *conn)
{
	return soft_key_stamp(conn->peer->control->keys, (uint32_t)conn->grant) == conn->grant &&
	       !shm_remote_closed(conn);
}

/* device.c */

/* Whether a peer of our user can be told from others. If not, it warns once. */
bool shm_can_verify_peers(struct shm_device *dev);
/* Whether the other link takes over after this error of shm_create_file(). If so, it warns once. */
bool shm_falls_back(struct shm_device *dev, int err);

static inline bool shm_is_shared(const struct shm_device *dev)
{
	return dev->control_fd >= 0;
}

/* name.c */
struct shm_name {
	struct sockaddr_un un;
	socklen_t size;
};

/* `addr` is NULL for every address of this host. */
int shm_service_name(const struct shm_device *dev, const union adapl_addr *addr, DAT_CONN_QUAL qual,
		     struct shm_name *name);
int shm_port_name(const struct shm_device *dev, uint32_t qpn, struct shm_name *name);
/* A new socket with that name. Returns its descriptor, or an errno value negated. */
int shm_bind(const struct shm_device *dev, int type, const struct shm_name *name);
/*
 * Locks `dir`, since a socket file that is bound and not yet listening looks stale. Returns a
 * descriptor to close, or -1.
 */
int shm_lock_names(const struct shm_device *dev);
void shm_unbind(const struct shm_name *name);
bool shm_is_local(const union adapl_addr *addr);

/* memory.c */
/* A file whose size no peer can reduce, mapped. It returns as shm_bind() does. */
int shm_create_file(const char *name, size_t size, void **addr);
/* Maps a peer's file, if it is sealed and large enough. */
void *shm_map_file(int fd, size_t size);
int shm_alloc_mem(struct soft_domain *domain, size_t length, void **addr);
void shm_free_mem(struct soft_domain *domain, void *addr, size_t length);
uint64_t shm_locate(struct soft_domain *domain, void *addr, size_t length);

/* peer.c */
struct shm_peer *shm_peer_get(struct shm_device *dev, int fd);
void shm_peer_put(struct shm_peer *peer);

/* view.c: these return NULL if the range cannot be mapped. */
/* The address is good until the next call of either. */
char *shm_peer_map(const struct shm_conn *conn, uint64_t place, uint64_t length);
/* The address is good until shm_peer_unmap(). */
char *shm_peer_pointer(const struct shm_conn *conn, uint64_t place, uint64_t length);
void shm_peer_unmap(struct shm_peer *peer);

/* handshake.c */
struct shm_message {
	struct shm_handshake handshake;
	int fds[3]; /* one that has been kept becomes -1 */
	unsigned int num_fds;
};

/* `segment_fd` is -1 except in a request. */
int shm_send_handshake(struct shm_conn *conn, enum shm_handshake_type type, int segment_fd,
		       struct adapl_private_data data);
/* EAGAIN: none can be read yet. On success the caller must call shm_message_release(). */
int shm_read_handshake(struct shm_conn *conn, struct shm_message *msg);
void shm_message_release(const struct shm_conn *conn, struct shm_message *msg);
/* Records the peer's parameters. Returns false if its control page cannot be mapped. */
bool shm_apply_handshake(struct shm_conn *conn, struct shm_message *msg);

/* socket.c */
/*
 * As recvmsg() with MSG_TRUNC. A message with MSG_CTRUNC stays in the socket, unless it is a
 * trusted peer's and no descriptors were asked for.
 */
ssize_t shm_receive(const struct shm_conn *conn, struct msghdr *message);
void shm_drop_message(const struct shm_conn *conn);
void shm_close_socket(int fd);
void shm_close_listening_socket(int fd);

/* conn.c */
/* `qp` is NULL at the passive end. */
int shm_conn_create(struct shm_device *dev, struct adapl_qp *qp, struct shm_conn **out);
/* It owns `fd` from here on, also on failure. ECONNABORTED: the peer's user is not admitted. */
int shm_conn_set_socket(struct shm_conn *conn, int fd);
/* Leaves the handshake in the socket, and retries the read later. */
void shm_conn_read_later(struct shm_conn *conn);
void shm_conn_map(struct shm_conn *conn, struct shm_segment *segment, unsigned int side);

/* defer.c */
void shm_deferral_init(struct shm_deferral *deferral);
/* Whether an earlier handshake with the same destination is waiting. */
bool shm_must_queue(const struct shm_conn *conn);
/* `resume` is called until it returns true, by when it must have ended the deferral. */
void shm_defer(struct shm_conn *conn, struct adapl_private_data data,
	       bool (*resume)(struct shm_conn *conn, struct adapl_private_data data));
/* The listener has answered `conn`, so its backlog has room for one that waits. */
void shm_resume_next(const struct shm_conn *conn);
/* Does nothing if there is none. */
void shm_end_deferral(struct shm_conn *conn);

/* connect.c */
int shm_connect(struct soft_domain *domain, struct adapl_qp *qp, const union adapl_addr *addr,
		DAT_CONN_QUAL qual, struct adapl_private_data data, struct soft_conn **out);

/* listen.c */
int shm_listen(struct soft_domain *domain, const union adapl_addr *addr, DAT_CONN_QUAL qual,
	       struct adapl_listener **out);
void shm_unlisten(struct adapl_listener *base);
void shm_take_request(struct shm_conn *conn);

/* datagram.c */
int shm_open_port(struct soft_domain *domain, uint32_t qpn, struct soft_port **out);

/* pollset.c */
int shm_open_pollset(struct soft_domain *domain, struct adapl_worker *worker,
		     struct soft_pollset **out);
void shm_close_pollset(struct soft_pollset *soft);
/* Gives the connection an index in its worker's table and doorbells. Needs the adapter's lock. */
int shm_assign_index(struct shm_conn *conn);
void shm_release_index(struct shm_conn *conn);

/* doorbell.c */
void shm_ring_doorbell(struct shm_conn *conn);
/* The same for a placed send, which wakes nobody while the peer defers completions. */
void shm_notify_placed(struct shm_conn *conn);
void shm_wake_thread(struct shm_conn *conn);
/* Precedes each poll of a connection that is not in the poll set. */
void shm_rearm(struct shm_conn *conn);
/* Has this connection polled again soon. */
void shm_poll_again(struct shm_conn *conn);
/* Makes the fence that shm_remote_armed() leaves out, on behalf of all who send to us. */
void shm_fence_senders(const struct shm_device *dev);
void shm_poll_set_add(struct shm_conn *conn);
void shm_poll_set_remove(struct shm_conn *conn);
void shm_update_stalled(struct shm_conn *conn);
bool shm_poll(struct adapl_pollset *base);
void shm_arm(struct adapl_pollset *base, enum adapl_sleeper whom);
int shm_sleep(struct adapl_pollset *base, const struct timespec *timeout);
void shm_wake(struct adapl_pollset *base);

/* timeout.c */
/* For a consumer that is polling, with a connection waiting. */
void shm_check_next_target(struct shm_pollset *set);
/* For a consumer that is not polling, and so will not check later. */
void shm_check_targets(struct shm_pollset *set);
/* The same, after a signaled post. */
void shm_check_after_post(struct shm_conn *conn);
/* Follows a doorbell. */
void shm_take_timeout(struct shm_conn *conn);

/* send.c */
extern const struct soft_tx_ops shm_tx;
void shm_post(struct soft_conn *soft, struct adapl_wr *wr);
bool shm_inject_send(struct adapl_conn *base, const DAT_LMR_TRIPLET *local);
/* Transmits and completes what it can, and returns whether there was any. */
bool shm_advance(struct shm_conn *conn);

/* receive.c */
void shm_post_recv(struct soft_conn *soft);
bool shm_take_requests(struct shm_conn *conn);
/* Takes only `slot`, the next request. */
bool shm_take_first(struct shm_conn *conn, const struct shm_slot *slot);
bool shm_take_responses(struct shm_conn *conn);
void shm_protocol_error(struct shm_conn *conn);

/* stream.c */
/* As shm_take_requests(), for a poll that follows one with requests. */
bool shm_take_batch(struct shm_conn *conn, const struct shm_slot *first);

/* place.c */
/* The worker's thread has had to take this connection's requests. */
void shm_start_publishing(struct shm_conn *conn);
void shm_publish_recvs(struct shm_conn *conn);
/* Returns false, having published nothing, if the send has to go through the ring. */
bool shm_place_send(struct shm_conn *conn, const struct adapl_wr *wr);
bool shm_take_placed(struct shm_conn *conn, struct shm_head head);
/* Begins each poll while there is a `placer`. */
bool shm_await_placed(struct shm_pollset *set);

/* direct.c */
/* Whether the peer's key allows that access. If so it becomes `grant`. */
bool shm_check_key(struct shm_conn *conn, DAT_RMR_TRIPLET range, uint32_t access);
/* Whether all earlier requests have taken effect. A placed send's receive may yet complete. */
bool shm_is_drained(struct shm_conn *conn);
enum soft_step shm_try_direct(struct shm_conn *conn, struct adapl_wr *wr);
bool shm_inject_write(struct adapl_conn *base, const DAT_LMR_TRIPLET *local,
		      const DAT_RMR_TRIPLET *remote);
int shm_direct_pointer(struct soft_conn *soft, const DAT_RMR_TRIPLET *remote,
		       DAT_MEM_PRIV_FLAGS access, void **pointer);

/* store.c: these return false if `grant` has been withdrawn or the peer has closed. */
/* With `last`, the range ends a message. `grant` must cover the range. */
bool shm_store(struct shm_conn *conn, char *to, const char *from, uint32_t length, bool last);
bool shm_store_atomic(struct shm_conn *conn, const struct adapl_wr *wr, void *word);

/* attach.c */
bool shm_has_hung_up(const struct shm_conn *conn);
/* These two return the bytes copied, or -1 for memory that is not there. */
ssize_t shm_attach_read(struct shm_conn *conn, const struct iovec *local, unsigned int count,
			uint64_t from, uint32_t length);
/* With `last`, the range ends a message. `grant` must cover the range. */
ssize_t shm_attach_write(struct shm_conn *conn, const struct iovec *local, unsigned int count,
			 uint64_t to, uint32_t length, bool last);
/* The same, but the caller calls shm_push_end(). */
ssize_t shm_attach_push(struct shm_conn *conn, const struct iovec *local, unsigned int count,
			uint64_t to, uint32_t length, bool last);

/* rendezvous.c */
enum soft_step shm_pull(struct shm_conn *conn, const struct soft_fragment *fragment, uint64_t from,
			uint32_t from_key);
bool shm_take_fetched(struct shm_conn *conn, const void *data, uint32_t length);
bool shm_serve_rendezvous(struct shm_conn *conn);
void shm_query_traffic(struct soft_conn *soft, struct adapl_traffic *traffic);

/* revoke.c */
/* Waits for the end of any write that the peer is making into our memory. */
void shm_stop_push(struct shm_conn *conn);
void shm_revoke(struct soft_domain *domain, uint32_t key);

#endif
