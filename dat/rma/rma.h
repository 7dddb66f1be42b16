/* SPDX-License-Identifier: BSD-2-Clause */
/* What the parts of the one-sided library share. */
#ifndef RMA_PRIVATE_H
#define RMA_PRIVATE_H

#include <stdbool.h>
#include <stdint.h>
#include <sys/param.h>
#include <sys/queue.h>

#include <dat2/dat_anydapl.h>
#include <dat2/dat_rma.h>

#include "dat/rma/wire.h"

enum {
	/* Requests that an endpoint holds at once. A power of two. */
	RMA_DEPTH = 32,
	RMA_BOUNCE_SIZE = 4096,
	/* No EVD is longer. */
	RMA_MAX_EVENTS = 1 << 17,
};

/* The two sequences in which a peer's work completes, each in order. */
enum rma_sequence {
	RMA_TRANSFERS,
	RMA_NOTIFICATIONS,
	RMA_NUM_SEQUENCES
};

/* Registered memory, here or at a peer. */
struct rma_range {
	DAT_VADDR address;
	DAT_VLEN length;
	DAT_UINT32 key;
};

static inline bool rma_covers(const struct rma_range *range, DAT_VADDR address, DAT_VLEN length)
{
	DAT_VLEN offset = address - range->address;

	return offset < range->length && length <= range->length - offset;
}

struct rma_region {
	struct rma_range local;
	DAT_RMR_CONTEXT remote_key;
	DAT_LMR_HANDLE lmr;
};

struct rma_cursor {
	size_t block, offset;
};

/* A put or get that is queued, or that takes several of the endpoint's requests. */
struct rma_transfer {
	STAILQ_ENTRY(rma_transfer) link;
	bool is_get, notifies;
	/* Registration has failed, so the rest goes through bounce buffers. */
	bool copies;
	DAT_UINT32 value;
	/* The remote and the local position of what is still to be posted. */
	struct rma_range rest;
	struct rma_cursor next;
	/* The local blocks: those of `iov`, or with a stride those that follow iov[0]. */
	bool strided;
	ptrdiff_t stride;
	struct iovec iov[];
};

STAILQ_HEAD(rma_transfers, rma_transfer);

/* What to do when one of the endpoint's requests completes. */
struct rma_slot {
	bool ends[RMA_NUM_SEQUENCES];
	/* The exposed buffer in use, if any. */
	const struct rma_region *exposed;
	/* Registered for this request alone. */
	DAT_LMR_HANDLE temporary;
	/* The get that this request is part of, and how much to copy out of the bounce buffer. */
	struct rma_transfer *get;
	size_t bounced;
	struct rma_cursor cursor;
};

struct rma_notification {
	STAILQ_ENTRY(rma_notification) link;
	DAT_UINT32 value;
};

/* A peer's registered memory. */
struct rma_buffers {
	char bounce[RMA_DEPTH][RMA_BOUNCE_SIZE];
	uint32_t inbox[RMA_RECEIVES];
};

struct dat_rma_peer {
	DAT_RMA *rma;
	DAT_EP_HANDLE ep;
	/* Counts of the endpoint's requests. `depth` is 0 unless they can be posted. */
	unsigned int posted, completed, depth;
	uint64_t started[RMA_NUM_SEQUENCES], done[RMA_NUM_SEQUENCES];
	/* Transfers not yet wholly posted, and posted ones whose notification lacks a credit. */
	struct rma_transfers queue, late;
	unsigned int credits, credits_to_return;
	/* The remote buffer that was last used, and all those that the last dat_rma_find() saw. */
	struct rma_range recent, known[DAT_RMA_MAX_EXPOSED];
	size_t num_known;
	struct rma_slot slots[RMA_DEPTH];

	uint64_t receives_posted, receives_completed;
	STAILQ_HEAD(, rma_notification) notifications;
	unsigned int num_notifications;
	struct rma_buffers *buffers;
	struct rma_region buffers_region;

	struct rma_range directory;
	struct rma_entry entries[DAT_RMA_MAX_EXPOSED];
	uint64_t flush_sink;
	bool takes_immediate;
	/* A completed write is in the peer's memory. */
	bool delivery_complete;

	TAILQ_ENTRY(dat_rma_peer) link;
	bool passive;
	/* The connection's state. A `claimed` peer has been returned to the program. */
	bool connecting, established, ready, claimed, ended;
	/* The connect was refused, perhaps because the listener has not started yet. */
	bool no_listener;
	bool loss_reported;
	DAT_RETURN failure;
	char cause[128];
};

TAILQ_HEAD(rma_peers, dat_rma_peer);

struct dat_rma {
	DAT_IA_HANDLE ia;
	DAT_PZ_HANDLE pz;
	DAT_EVD_HANDLE transfer_evd, connection_evd;
	DAT_PSP_HANDLE psp;
	DAT_IA_ADDRESS_PTR address;
	unsigned int waits;

	/* Decided from the adapter's attributes. */
	DAT_EP_ATTR ep_attr;
	size_t max_piece, max_copied;
	DAT_MEM_PRIV_FLAGS sink_rights;
	bool native_immediate, emulated_immediate, delivery_complete;
	size_t room_for_peers;

	/* A freed peer goes to `retired` if the provider may still report a completion for it. */
	struct rma_peers peers, retired;

	/*
	 * `exposed` and `directory` are parallel arrays, which may have gaps below `num_exposed`.
	 */
	const struct rma_region *recent;
	size_t num_exposed;
	struct rma_region exposed[DAT_RMA_MAX_EXPOSED];
	struct rma_entry directory[DAT_RMA_MAX_EXPOSED];
	struct rma_region directory_region;
};

/* A cookie is the peer's address, with this bit for a receive. */
#define RMA_COOKIE_RECEIVE 1

static inline DAT_DTO_COOKIE rma_cookie(const DAT_RMA_PEER *peer, unsigned int bits)
{
	return (DAT_DTO_COOKIE){ .as_64 = (uintptr_t)peer | bits };
}

static inline bool rma_has_room(const DAT_RMA_PEER *peer)
{
	return peer->posted - peer->completed < peer->depth;
}

/* error.c. Each sets the text of dat_rma_error(), and returns its error. */

DAT_RETURN rma_error(DAT_RETURN ret, const char *format, ...)
	__attribute__((cold, format(printf, 2, 3)));
/* Returns DAT_SUCCESS without setting the text. */
DAT_RETURN rma_check(DAT_RETURN ret, const char *doing);
DAT_RETURN rma_null_argument(unsigned int position);
DAT_RETURN rma_no_memory(void);
DAT_RETURN rma_peer_error(const DAT_RMA_PEER *peer);
const char *rma_result_name(DAT_RETURN ret);

/* memory.c */

DAT_RETURN rma_register(DAT_RMA *rma, void *address, size_t length, DAT_MEM_PRIV_FLAGS rights,
			struct rma_region *region);
const struct rma_region *rma_find_exposed(DAT_RMA *rma, const void *address, size_t length);

/* peer.c */

DAT_RETURN rma_peer_create(DAT_RMA *rma, DAT_RMA_PEER **peer);
/* Ends the connection, waits briefly for the flushed completions, and frees the peer. */
void rma_peer_release(DAT_RMA_PEER *peer);
void rma_peer_free(DAT_RMA_PEER *peer);
/* Ends the connection. The first cause is kept. */
void rma_peer_fail(DAT_RMA_PEER *peer, DAT_RETURN ret, const char *format, ...)
	__attribute__((cold, format(printf, 3, 4)));

/* connect.c */

void rma_connection_event(DAT_RMA *rma, const DAT_EVENT *event);

/* queue.c */

/* Posts as much queued work as the endpoint has room for. */
void rma_post_queued(DAT_RMA_PEER *peer);
/* Frees a slot's temporary registration, and copies a get's data out of its bounce buffer. */
void rma_finish_slot(DAT_RMA_PEER *peer, unsigned int index, bool succeeded);
/* Whether an unfinished transfer still needs this exposed buffer. */
bool rma_needs(const DAT_RMA_PEER *peer, const struct rma_region *exposed);

/* notify.c */

void rma_post_receives(DAT_RMA_PEER *peer);
void rma_received(DAT_RMA_PEER *peer, const DAT_EVENT *event);

/* progress.c */

/* The clock is read only if there is waiting to do. */
struct rma_deadline {
	DAT_TIMEOUT timeout;
	bool passed;
	uint64_t end;
};

/* The microseconds that are left. */
DAT_TIMEOUT rma_remaining(struct rma_deadline *deadline);
/* Handles all queued events. */
void rma_poll(DAT_RMA *rma);
/*
 * Handles an event or waits briefly. At the deadline it fails, with `what`, if any, in the message.
 */
DAT_RETURN rma_advance(DAT_RMA *rma, struct rma_deadline *deadline, const char *what);
/* Likewise, for a caller that waits for a connection event. */
DAT_RETURN rma_advance_connections(DAT_RMA *rma, struct rma_deadline *deadline, const char *what);
/* Handles events for this long, or until the deadline. */
void rma_pause(DAT_RMA *rma, DAT_TIMEOUT length, struct rma_deadline *deadline);
DAT_RETURN rma_await(const DAT_RMA_REQUEST *request, struct rma_deadline *deadline);

/* transfer.c */

/* Reads the peer's directory into its `entries`. */
DAT_RETURN rma_read_directory(DAT_RMA_PEER *peer, DAT_RMA_REQUEST *request);

#endif
