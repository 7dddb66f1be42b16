/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * An example transport: DAT between one user's processes, over Unix sockets.
 *
 * Each direction has one request packet on its way at a time, and the target answers every one. So
 * a socket never fills, and a completion tells what the target really did. The adapter's thread
 * does all the reading.
 */
#ifndef UNIX_H
#define UNIX_H

#include <anydapl/transport.h>

enum {
	UX_VERSION = 1,
	UX_PIECE = 32 << 10,
	UX_PRIVATE_DATA = 256,
};

enum ux_type {
	UX_CONNECT,
	UX_ACCEPT,
	UX_REJECT,
	UX_DISCONNECT,
	UX_SEND,
	UX_WRITE,
	UX_READ,
	UX_ANSWER,
};

struct ux_header {
	uint8_t version, type;
	uint8_t status; /* of an answer */
	uint8_t solicited;
	uint32_t key;
	uint64_t addr;
	uint32_t total, offset;
};

struct ux_packet {
	struct ux_header header;
	char payload[UX_PIECE];
	uint32_t length; /* of the payload; not sent */
};

struct ux_device {
	struct adapl_device base;
	struct adapl_watch bell;
	void *regions; /* a tsearch() tree */
	uint32_t last_key;
};

struct ux_listener {
	struct adapl_listener base;
	struct ux_device *dev;
	struct adapl_watch watch;
	struct adapl_timer pause;
	struct adapl_list clients; /* those that have not said what they want yet */
	union adapl_addr addr;
	DAT_CONN_QUAL qual;
};

struct ux_conn {
	struct adapl_conn base;
	struct ux_device *dev;
	struct adapl_qp *qp;
	struct adapl_watch watch;
	enum {
		UX_CONNECTING,
		UX_ARRIVED,
		UX_PRESENTED,
		UX_UP,
		UX_CLOSED,
	} phase;
	struct ux_listener *listener; /* while UX_ARRIVED */
	struct adapl_list node;
	bool asking;		/* a piece of the oldest request awaits its answer */
	uint32_t offset;	/* where that piece starts */
	struct ux_packet *held; /* a send that waits for a receive */
};

static inline struct ux_device *ux_device_of(struct adapl_device *base)
{
	return adapl_container_of(base, struct ux_device, base);
}

static inline struct ux_conn *ux_conn_of(struct adapl_conn *base)
{
	return adapl_container_of(base, struct ux_conn, base);
}

/* memory.c */
int ux_alloc_pd(struct adapl_device *dev, struct adapl_pd **pd);
void ux_free_pd(struct adapl_pd *pd);
int ux_reg_mr(struct adapl_pd *pd, void *addr, size_t length, DAT_MEM_PRIV_FLAGS access,
	      struct adapl_mr **mr);
void ux_dereg_mr(struct adapl_pd *pd, struct adapl_mr *mr);
bool ux_allows(const struct adapl_pd *pd, const DAT_LMR_TRIPLET *range, DAT_MEM_PRIV_FLAGS access);
bool ux_is_registered(const struct adapl_pd *pd, const struct adapl_wr *wr);
/* These copy `length` bytes, from `offset` in a list of segments. */
void ux_gather(char *to, const DAT_LMR_TRIPLET *from, uint32_t offset, uint32_t length);
void ux_scatter(const DAT_LMR_TRIPLET *to, const char *from, uint32_t offset, uint32_t length);

/* connect.c */
int ux_listen(struct adapl_device *dev, const union adapl_addr *addr, DAT_CONN_QUAL qual,
	      struct adapl_listener **out);
void ux_unlisten(struct adapl_listener *base);
int ux_connect(struct adapl_qp *qp, const union adapl_addr *addr, DAT_CONN_QUAL qual,
	       struct adapl_private_data data, struct adapl_conn **out);
int ux_accept(struct adapl_conn *base, struct adapl_qp *qp, struct adapl_private_data data);
void ux_reject(struct adapl_conn *base, struct adapl_private_data data);
void ux_disconnect(struct adapl_conn *base);
void ux_free_conn(struct adapl_conn *base);
/* Returns 0 or an errno value. A peer that has gone is reported when its socket is read. */
int ux_transmit(struct ux_conn *conn, struct ux_header header, const void *payload, size_t length);
void ux_end(struct ux_conn *conn, enum adapl_end_reason why);

/* transfer.c */
void ux_post(struct adapl_conn *base, struct adapl_wr *wr);
void ux_post_recv(struct adapl_conn *base, struct adapl_wr *wr);
void ux_take_request(struct ux_conn *conn, const struct ux_packet *packet);
void ux_take_answer(struct ux_conn *conn, const struct ux_packet *packet);

#endif
