/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Everything that two processes share. Any change to it needs a new SHM_VERSION. All of it is a
 * peer's input: copy a field once, then check the copy.
 */
#ifndef SHM_WIRE_H
#define SHM_WIRE_H

#include <sys/uio.h>

#include <anydapl/soft/keys.h>

enum {
	SHM_MAGIC = 0x6d687364,
	SHM_VERSION = 9,
	SHM_MAX_CONNS = 1 << 16,
	SHM_PRIVATE_DATA = 256,
	/* Processors fetch lines in pairs. */
	SHM_CACHE_ALIGN = 128,
	SHM_SHORT = 48, /* the longest send that fits a slot */
	SHM_SHORT_WRITE = 36,
	SHM_REQUEST_SLOTS = 256,
	SHM_RESPONSE_SLOTS = 32,
	SHM_PUBLISHED_RECVS = 8,
	SHM_BULK_SIZE = 256 << 10,
	/* No page is larger. */
	SHM_PAGE_ALIGN = 64 << 10,
};

/* The socket. After the handshake, a message of one byte is a doorbell. */

/*
 * Descriptors count against their sender's user until they are received, even after the sender has
 * exited, and past RLIMIT_NOFILE none of that user's processes can send any. So an adapter limits
 * the handshake messages that can wait for it unread, and makes room for more only by reading.
 */
enum {
	SHM_BACKLOG = 64,	 /* requests; its listening sockets share this */
	SHM_ACCEPT_CREDITS = 64, /* acceptances; see `accept_credits` */
};

/*
 * A trusted peer is sent the control page and then, if it may need that, the sender's
 * /proc/self/task.
 */
enum shm_handshake_type {
	SHM_REQUEST, /* with the segment before those */
	SHM_ACCEPT,
	SHM_REJECT,
	SHM_REFUSE,
};

enum shm_handshake_flags {
	SHM_DATAGRAM = 1,
	SHM_BARRIER = 2, /* the sender calls membarrier() when it stops polling */
	SHM_SINGLE_COPY = 4,
};

struct shm_handshake {
	/* These three keep their places in every version. */
	uint32_t magic;
	uint16_t version;
	uint16_t word_size;
	uint32_t type;
	uint32_t flags;
	int32_t pid, pid_seen;	/* its own and ours; only to tell whether we number them alike */
	int32_t thread;		/* the id of its adapter's thread */
	uint32_t worker, index; /* of its doorbells, and of its bit there */
	struct soft_identity identity;
	uint32_t qpn;
	uint32_t port;
	union adapl_addr from, to;
	uint32_t data_size;
	uint8_t data[SHM_PRIVATE_DATA];
};

/*
 * The control page: one for each adapter, mapped by its trusted peers. Shareable memory follows it.
 */

enum {
	SHM_GROUPS = 16,
	SHM_WOKEN = 1 << SHM_GROUPS,
	SHM_POLL_STEP = 2,
};

/* A worker's. */
struct shm_doorbells {
	/* Bit g: a word whose index is g modulo SHM_GROUPS has a bit set. A waiter sleeps on it. */
	_Alignas(SHM_CACHE_ALIGN) _Atomic uint32_t summary;
	_Atomic uint32_t sleeper; /* enum adapl_sleeper */
	/* A hint: the thread that put the worker in polling mode, or 0 outside that mode. */
	_Alignas(SHM_CACHE_ALIGN) _Atomic int32_t poller;
	/* Nobody need be woken for a send that is in place. */
	_Atomic uint8_t defers;
	/* Incremented as each poll begins and ends. */
	_Alignas(SHM_CACHE_ALIGN) _Atomic uint32_t polls;
	_Alignas(SHM_CACHE_ALIGN) _Atomic uint64_t rung[SHM_MAX_CONNS / 64];
	/* Connections that may have announced a write since a key was last withdrawn. */
	_Alignas(SHM_CACHE_ALIGN) _Atomic uint64_t pushers[SHM_MAX_CONNS / 64];
};

struct shm_control {
	struct shm_doorbells workers[ADAPL_MAX_WORKERS];
	/* A peer takes one to send SHM_ACCEPT. The end of each attempt to connect adds one. */
	_Alignas(SHM_CACHE_ALIGN) _Atomic uint32_t accept_credits;
	/* Bytes of shareable memory, since the adapter was opened. */
	_Alignas(SHM_CACHE_ALIGN) _Atomic uint64_t allocated;
	_Atomic uint64_t freed;
	_Alignas(SHM_CACHE_ALIGN) struct soft_key keys[SOFT_KEYS];
};

/*
 * A peer may keep a pointer to freed memory, so no part of the control page's file is used twice.
 * When it has grown this far, the core hands out ordinary memory instead.
 */
#define SHM_MAX_FILE_SIZE (UINT64_C(1) << (sizeof(void *) == 8 ? 40 : 29))

/* The segment: one for each connection. */

/* After the values of enum adapl_op. */
enum shm_op {
	SHM_OP_SHORT_SEND = 32, /* a whole message in `bytes` */
	SHM_OP_SHORT_WRITE,	/* a whole write in `write` */
	SHM_OP_PLACED_SEND,	/* the writer has put a whole message into its receive */
	SHM_OP_RESPONSE,
	SHM_OP_FETCHED, /* bytes that the peer asked for with SHM_SHARE_FETCH */
};

enum shm_slot_flags {
	SHM_SOLICITED = 1,
	SHM_IN_BULK = 2,
	SHM_BY_REFERENCE = 4,
};

struct shm_head {
	uint32_t length;
	uint32_t credits; /* receives that the writer has ever posted */
	uint16_t taken;	  /* requests of ours that it has ever taken */
	uint8_t op;
	uint8_t flags;
};

struct shm_detail {
	uint64_t addr;
	uint64_t value;
	uint32_t key;
	uint32_t total, offset;
	uint32_t source; /* an offset into the bulk space, or the key of `reference` */
	union {
		uint8_t bytes[16];
		uint64_t reference;
		uint64_t compare;
	};
};

struct shm_short_write {
	uint64_t addr;
	uint32_t key;
	uint8_t bytes[SHM_SHORT_WRITE];
};

/* One cache line. It is ready when `mark` is its position plus one. */
struct shm_slot {
	_Atomic uint32_t mark;
	struct shm_head head;
	union {
		uint8_t bytes[SHM_SHORT];
		struct shm_short_write write;
		struct shm_detail detail;
	};
};

_Static_assert(sizeof(struct shm_slot) == 64, "a slot is a cache line");

enum shm_ring_id {
	SHM_REQUESTS,
	/* A separate ring, so that responses can pass a request that waits for a receive. */
	SHM_RESPONSES,
	SHM_RINGS
};

enum shm_doorbell_state {
	SHM_POLLED, /* no need to ring */
	SHM_ARMED,
	SHM_RUNG, /* somebody has been woken */
};

enum shm_closing {
	SHM_OPEN,
	SHM_DISCONNECTED,
	SHM_BROKEN,
};

/* A target's offer to the source of a transfer by reference, to copy part of it. */
enum shm_share_state {
	SHM_SHARE_IDLE,
	SHM_SHARE_OFFERED,
	SHM_SHARE_FETCH, /* the target cannot pull: send the part through the ring */
	SHM_SHARE_CLAIMED,
	SHM_SHARE_DONE,
	SHM_SHARE_FAILED,
};

struct shm_part {
	uint64_t from, to;
	uint64_t to_stamp;
	uint32_t from_key;
	uint32_t length;
};

/* In `push`, above any thread id: the write is a process_vm_writev(), and not plain stores. */
enum {
	SHM_PUSH_BY_CALL = 1 << 30
};

/* The first segment of a posted receive; see place.c. */
struct shm_recv {
	_Atomic uint64_t number; /* from 1, in posting order */
	DAT_LMR_TRIPLET segment;
};

/* What one end publishes, grouped by how often it changes. */
struct shm_side {
	_Alignas(SHM_CACHE_ALIGN) _Atomic uint32_t doorbell;
	_Atomic uint32_t stalled; /* also wants a doorbell when its slots are taken */
	_Atomic uint32_t closed;
	_Atomic uint32_t fault; /* enum soft_fault, of the first request that it did not take */
	_Atomic uint32_t cannot_pull;
	_Atomic uint32_t timed_out; /* the peer has stopped polling; cleared by the peer */
	/* This end can see the peer's threads, and wait for their writes. */
	_Atomic uint32_t allows_push;

	_Alignas(SHM_CACHE_ALIGN) _Atomic uint32_t taken[SHM_RINGS];
	_Atomic uint32_t credits;

	_Alignas(SHM_CACHE_ALIGN) _Atomic uint32_t share_state;
	struct shm_part share;

	/* A write that this end is making into the peer's memory; see revoke.c. */
	_Alignas(SHM_CACHE_ALIGN) _Atomic uint64_t
		push; /* a serial number above its thread's id, or 0 */
	_Atomic uint32_t push_key;
	_Atomic uint32_t cancelling; /* set by the peer while it zeroes the lengths below */
	struct iovec push_iov[2];

	_Alignas(SHM_CACHE_ALIGN) struct shm_recv recvs[SHM_PUBLISHED_RECVS];
};

/* Each array is indexed by the end that writes it: 0 connected, and 1 accepted. */
struct shm_segment {
	struct shm_side sides[2];
	_Alignas(4096) struct shm_slot responses[2][SHM_RESPONSE_SLOTS];
	_Alignas(4096) struct shm_slot requests[2][SHM_REQUEST_SLOTS];
};

/* The bulk space of each ring follows, on pages of its own. */
enum {
	SHM_SEGMENT_SIZE = SHM_PAGE_ALIGN + 2 * SHM_RINGS * SHM_BULK_SIZE,
	SHM_CONTROL_SIZE = (sizeof(struct shm_control) / SHM_PAGE_ALIGN + 1) * SHM_PAGE_ALIGN,
};

_Static_assert(sizeof(struct shm_segment) <= SHM_PAGE_ALIGN, "the rings precede the bulk space");

#endif
