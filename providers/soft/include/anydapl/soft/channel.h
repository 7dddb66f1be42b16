/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Channels: connections for a link that carries opaque packets reliably, in any order. The engine
 * supplies the wire format, with segmentation, sequence numbers, acknowledgements and credits.
 */
#ifndef SOFT_CHANNEL_H
#define SOFT_CHANNEL_H

#include <anydapl/soft/delay.h>
#include <anydapl/soft/initiator.h>
#include <anydapl/soft/target.h>

enum {
	SOFT_CHANNEL_PRIVATE_DATA = 256,
	/* The longest header of a packet, and the shortest `mtu`. */
	SOFT_MAX_HEADER = 56,
	SOFT_MIN_MTU = 512,
	/* What each packet counts against the window, besides its payload. */
	SOFT_PACKET_COST = 1024,
};

struct soft_channel;

struct soft_channel_ops {
	/*
	 * Sends one packet, and has finished with its memory on return. `count` is at most
	 * ADAPL_MAX_SGE + 1. False: there is no room, and the link will call soft_channel_resume().
	 * The last packet comes with `ending` set, and the link has to make room for it. A packet
	 * for a peer that has gone counts as sent, once the connection is established. Before that,
	 * false means that the peer has gone, and ends the handshake.
	 */
	bool (*send)(struct soft_channel *channel, const struct iovec *iov, unsigned int count);
	/*
	 * Optional. Passes on the packets that have arrived, just before the close packet is sent.
	 */
	void (*drain)(struct soft_channel *channel);
	/* As `disconnect`. The packets that were sent should still arrive. */
	void (*close)(struct soft_channel *channel);
	void (*free)(struct soft_channel *channel);

	/* For a link with a handshake of its own, which ends in soft_channel_start(). */
	int (*accept)(struct soft_channel *channel, struct adapl_private_data data);
	void (*reject)(struct soft_channel *channel, struct adapl_private_data data);

	/* For a link that uses the engine's handshake instead. */
	/* Moves the channel's watches and timers to the worker's loop. Has both locks. */
	int (*attach)(struct soft_channel *channel);
	/* Needed with `open_port`: the address of the peer's port with that number. */
	struct adapl_ah *(*create_ah)(struct soft_channel *channel, uint32_t qpn);
};

/*
 * Requests and responses are separate streams, so that responses can pass a send that waits for a
 * receive.
 */
struct soft_stream {
	uint32_t sent, acked;	       /* sequence numbers of our stream */
	uint32_t arrived, taken, told; /* of the peer's: received, processed, acknowledged */
	uint32_t last;		       /* the end of the peer's stream, once it has closed */
	struct adapl_list held;	       /* out-of-order or blocked packets, sorted */
};

struct soft_channel {
	struct soft_conn conn;
	const struct soft_channel_ops *ops;
	/*
	 * The longest packet, and how much of each stream may be unacknowledged. Both ends need the
	 * same. The link may change them until the channel starts.
	 */
	uint32_t mtu, window;

	/* The rest is the engine's. */
	struct soft_stream streams[2];
	struct soft_fragment latest; /* the last that was placed */
	bool blocked;		     /* the link has no room */
	bool has_close;		     /* the peer's close packet has arrived */
	uint8_t close_flags, close_fault;
	bool has_input; /* since the last soft_channel_progress() */
	struct soft_ack_delay delay;
	struct adapl_list progress_node;
	bool datagram;
	uint32_t remote_qpn;
};

/* `qp` is NULL at the passive end. */
ADAPL_API void soft_channel_init(struct soft_channel *channel, struct soft_domain *domain,
				 const struct soft_channel_ops *ops, struct adapl_qp *qp,
				 uint32_t mtu, uint32_t window);

/* The engine's handshake, under the adapter's lock. It needs its packets to come first. */
/* Sends the request. Returns 0 or an errno value. */
ADAPL_API int soft_channel_connect(struct soft_channel *channel, const union adapl_addr *addr,
				   DAT_CONN_QUAL qual, struct adapl_private_data data);
/* Takes the passive end's first packet. It destroys the channel if that is refused. */
ADAPL_API void soft_channel_take_request(struct soft_channel *channel,
					 struct adapl_listener *listener, const void *packet,
					 size_t length);
/* Takes the active end's first packet. */
ADAPL_API void soft_channel_take_reply(struct soft_channel *channel, const void *packet,
				       size_t length);

/* In place of soft_established(). */
ADAPL_API void soft_channel_start(struct soft_channel *channel, struct adapl_private_data data);

/* These need the worker's lock. Any of them may end the connection. */
/* Takes a packet, which it copies if it has to wait. It may come before the channel starts. */
ADAPL_API void soft_channel_input(struct soft_channel *channel, const void *packet, size_t length);
/* The link has room again. It acts in the next soft_channel_progress(). */
ADAPL_API void soft_channel_resume(struct soft_channel *channel);
/*
 * Call after each poll or batch of input. Sends pending packets, and returns whether there was
 * work. With `may_delay`, which needs a poll time-out, an acknowledgement may wait some
 * microseconds for the consumer's reply, and the link must keep calling this while it polls.
 */
ADAPL_API bool soft_channel_progress(struct soft_pollset *set, bool may_delay);
/*
 * The link has lost the peer. At the passive end before the request, the channel is not destroyed.
 */
ADAPL_API void soft_channel_hang_up(struct soft_channel *channel);

static inline struct soft_channel *soft_channel_of(struct soft_conn *conn)
{
	return adapl_container_of(conn, struct soft_channel, conn);
}

#endif
