/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * RDMA in software: keys, the order of requests, and what an arriving message does. A link, which
 * embeds the structures here in its own, only has to carry the messages.
 */
#ifndef SOFT_H
#define SOFT_H

#include <sys/uio.h>

#include "providers/soft/keys.h"

enum {
	/* The end of a message, where programs keep the flag that they spin on. */
	SOFT_TAIL = 8,
	SOFT_MTU = 4096,
	SOFT_MAX_DATAGRAM = SOFT_MTU + 4, /* with its header */
};

struct soft_device {
	struct adapl_device dev;
	struct soft_key *keys; /* SOFT_KEYS zeroed entries, which the link provides */
	/* Optional. Returns once no peer can still be writing through the withdrawn `key`. */
	void (*revoke)(struct soft_device *dev, uint32_t key);
	struct adapl_list spare_slots; /* least recently used first */
	uint32_t num_spare, next_index;
	uint32_t grants; /* ever published */
	uint32_t next_id;
	uint32_t secret;
};

struct soft_pd {
	struct adapl_pd pd;
	uint32_t id;
};

struct soft_conn;

struct soft_link {
	void (*post)(struct soft_conn *conn, struct adapl_wr *wr);
	/* A receive has been posted, on the endpoint or on the shared queue that it waits for. */
	void (*post_recv)(struct soft_conn *conn);
};

struct soft_conn {
	struct adapl_conn conn;
	const struct soft_link *link;
	struct soft_device *dev;
	struct adapl_qp *qp;
	struct soft_identity self;
	uint32_t recv_pd;      /* that of its shared queue, if it has one */
	struct adapl_wr *next; /* the request to transmit */
	uint32_t reads;	       /* reads and atomics that await their response */
	bool halted;	       /* a request has failed, so no later one starts */
	bool failed;	       /* and it has completed, so no later one does */
	bool broken;
	bool starved;				 /* a message waits for a receive */
	DAT_DTO_COMPLETION_STATUS remote_status; /* what the peer's request should complete with */
	struct adapl_list starved_node;
};

static inline struct soft_device *soft_device_of(struct adapl_device *dev)
{
	return adapl_container_of(dev, struct soft_device, dev);
}

static inline struct soft_conn *soft_conn_of(struct adapl_conn *conn)
{
	return adapl_container_of(conn, struct soft_conn, conn);
}

static inline uint32_t soft_pd_id(struct adapl_pd *pd)
{
	return adapl_container_of(pd, struct soft_pd, pd)->id;
}

/* device.c; those that match one of a transport's operations serve as it. */
int soft_device_init(struct soft_device *dev, struct adapl_ia *ia, struct soft_key *keys);
void soft_device_destroy(struct soft_device *dev);
int soft_alloc_pd(struct adapl_device *dev, struct adapl_pd **out);
void soft_free_pd(struct adapl_pd *pd);
void soft_conn_init(struct soft_conn *conn, struct soft_device *dev, const struct soft_link *link);
void soft_conn_attach(struct soft_conn *conn, struct adapl_qp *qp);
void soft_conn_detach(struct soft_conn *conn);
/* Ends the connection as BROKEN, and leaves `remote_status` for the link to tell the peer. */
void soft_break(struct soft_conn *conn, DAT_DTO_COMPLETION_STATUS remote_status, const char *cause);
void soft_post(struct adapl_conn *conn, struct adapl_wr *wr);
void soft_post_recv(struct adapl_conn *conn, struct adapl_wr *wr);

/* address.c */
/* Resolves `where`. If that is NULL or a wildcard, `addr` becomes the loopback address. */
int soft_choose_address(struct adapl_ia *ia, const char *where, union adapl_addr *addr,
			bool *wildcard);

/* keys.c */
void soft_keys_destroy(struct soft_device *dev);
int soft_reg_mr(struct adapl_pd *pd, void *addr, size_t length, DAT_MEM_PRIV_FLAGS access,
		uint64_t place, struct adapl_mr **mr);
void soft_dereg_mr(struct adapl_pd *pd, struct adapl_mr *mr);
int soft_alloc_mw(struct adapl_pd *pd, bool for_conn, struct adapl_mw **mw);
void soft_free_mw(struct adapl_mw *mw);
/* The key that a bind being posted will give its window. */
uint32_t soft_next_key(struct adapl_mw *mw);
bool soft_bind(struct soft_conn *conn, const struct adapl_wr *wr);
bool soft_invalidate(struct soft_conn *conn, uint32_t key);

/* srq.c */
int soft_create_srq(struct adapl_pd *pd, uint32_t depth, uint32_t max_sge, struct adapl_srq **out);
void soft_destroy_srq(struct adapl_srq *srq);
int soft_post_srq(struct adapl_srq *srq, struct adapl_wr *wr);
/* The receive that the next message goes into. Without one, the link hears when one is posted. */
struct adapl_wr *soft_find_recv(struct soft_conn *conn);

/* datagram.c */
enum soft_senders {
	SOFT_NETWORK,
	/* On a Unix socket. */
	SOFT_OWN_USER,
	SOFT_ANY_USER,
};

/* What a link's cipher keeps for the datagrams to one peer. */
struct soft_secret {
	uint64_t id;
	uint8_t key[16];
	uint64_t number;
};

/* Takes the place of sendmsg() and recvmsg() on a port. A forgery is received as 0 bytes. */
struct soft_cipher {
	ssize_t (*send)(struct soft_cipher *cipher, int fd, struct soft_secret *secret,
			const struct msghdr *message);
	ssize_t (*receive)(struct soft_cipher *cipher, int fd, const struct msghdr *message);
	void (*destroy)(struct soft_cipher *cipher);
};

/* An endpoint's port on a bound datagram socket, which it owns if it succeeds. */
int soft_datagram_open(struct soft_device *dev, struct adapl_qp *qp, int fd, uint32_t qpn,
		       enum soft_senders senders, struct adapl_conn **conn);
bool soft_is_datagram(struct adapl_conn *conn);
uint32_t soft_datagram_qpn(struct adapl_conn *conn);
/* NULL at first. The port owns what it is set to. */
struct soft_cipher **soft_datagram_cipher(struct adapl_conn *conn);
/* The same endpoint's port for Unix addresses, if it has two; NULL at first. */
struct adapl_conn **soft_datagram_local(struct adapl_conn *conn);
void soft_datagram_disconnect(struct adapl_conn *conn);
void soft_datagram_free(struct adapl_conn *conn);
struct adapl_ah *soft_create_ah(uint32_t qpn, const struct sockaddr *addr, socklen_t size);
struct soft_secret *soft_ah_secret(struct adapl_ah *ah);
void soft_free_ah(struct adapl_ah *ah);

/* Whether a segment's region is still registered, and in that zone. */
static inline bool soft_segment_live(const struct soft_device *dev, const DAT_LMR_TRIPLET *segment,
				     uint32_t pd)
{
	const struct soft_key *entry = soft_key_entry(dev->keys, segment->lmr_context);

	return (uint32_t)atomic_load_explicit(&entry->stamp, memory_order_relaxed) ==
		       segment->lmr_context &&
	       atomic_load_explicit(&entry->pd, memory_order_relaxed) == pd;
}

static inline bool soft_segments_live(const struct soft_device *dev, const struct adapl_wr *wr,
				      uint32_t pd)
{
	for (unsigned int i = 0; i < wr->num_sge; i++)
		if (adapl_unlikely(!soft_segment_live(dev, &wr->sge[i], pd)))
			return wr->flags & ADAPL_WR_INLINE;
	return true;
}

#endif
