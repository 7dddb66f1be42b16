/* SPDX-License-Identifier: BSD-2-Clause */
/* The iWARP link, over ordinary sockets. */
#ifndef TCP_H
#define TCP_H

#include <sys/param.h>

#include <anydapl/socket.h>
#include <anydapl/soft/datagram.h>
#include <anydapl/soft/delay.h>
#include <anydapl/soft/initiator.h>
#include <anydapl/soft/target.h>
#include <anydapl/soft/timeout.h>

#include "providers/tcp/wire.h"

enum {
	TCP_SECURITY_ATTRS = 4,
	/* What a rejection leaves, after the limits and its own header. */
	TCP_PRIVATE_DATA = MPA_MAX_PRIVATE_DATA - 8,
	/*
	 * Bytes of requests that may wait for receives, on all connections, while those are
	 * read.
	 */
	TCP_MAX_UNEXPECTED = 8 << 20,

	/*
	 * Acknowledgement requests outstanding at once. The IRD and the ORD have this many extra
	 * slots.
	 */
	TCP_MAX_QUERIES = 4,
	/* A system call that moves this much may outlast the poll time-out. */
	TCP_LONG_CALL = 32 << 10,
	/* What one system call moves, give or take a frame. */
	TCP_BATCH_BYTES = 256 << 10,
	TCP_BATCH_PIECES = 256,
	TCP_SHORT = 64, /* fits the smallest frame */
	/* What a connection's first read asks for. */
	TCP_FIRST_READ_SIZE = 4096,
	/* The buffer space that an idle connection may keep. */
	TCP_IDLE_SPACE = 16 << 10,
	/* The STag for the segments of the oldest read. It grants no other access. */
	TCP_SINK_STAG = 1,
};

enum tcp_param {
	TCP_PARAM_SECURITY,
	TCP_PARAM_KEY,
	TCP_PARAM_CRC,
	TCP_PARAM_TIMEOUT,
	TCP_PARAM_LOWPORTS,
	TCP_PARAM_MPA,
	TCP_PARAM_IMMED,
	TCP_PARAMS
};

/* A queue of bytes that grows on demand. */
struct tcp_buffer {
	char *bytes;
	size_t start, end, size;
};

/* Frames for one system call. Nothing stays in it once the lock is released. */
struct tcp_batch {
	struct iovec pieces[TCP_BATCH_PIECES];
	unsigned int count;
	uint32_t length, copied;
	char copies[TCP_BATCH_BYTES + 2 * MPA_MAX_ULPDU];
};

/*
 * Resources shared by the connections under one lock: the adapter's during set-up, then a worker's.
 */
struct tcp_context {
	struct adapl_loop *loop;
	struct tcp_batch *batch;
	struct adapl_list closing; /* see linger.c */
};

struct tcp_pollset {
	struct soft_pollset soft;
	struct tcp_context context;
	struct adapl_list conns;  /* those that are up */
	struct adapl_list held;	  /* those with requests that the next poll will transmit */
	struct adapl_list corked; /* those with a delayed acknowledgement, oldest first */
	unsigned int polls;
	struct soft_poll_timer poll_timer;
	struct adapl_watch epoll;  /* of `conns` */
	struct adapl_watch wakeup; /* an eventfd, for the waiter */
	bool woken;
	struct adapl_list trim_list; /* connections with more than TCP_IDLE_SPACE */
	struct adapl_timer trim;
};

struct tcp_device {
	struct soft_domain domain;
	struct adapl_ia *ia;
	struct tcp_context setup;
	atomic_size_t unexpected;      /* bytes, on all connections */
	uint64_t close_deadline;       /* 0 until the adapter closes */
	struct tcp_security *security; /* NULL with security=none */
	DAT_NAMED_ATTR attrs[1 + TCP_SECURITY_ATTRS];

	bool wildcard, crc, direct_ports, enhanced;
	unsigned int timeout; /* seconds */
};

/* What a Request or a Reply says. */
struct mpa_params {
	bool reply, datagram;
	bool markers, crc, reject, enhanced;
	uint8_t revision;
	uint16_t ird, ord;
	uint16_t port; /* a datagram endpoint's, in place of those */
	bool peer_to_peer;
	unsigned int rtr_types; /* a bit for each opcode that may open the stream */
};

/* A frame that has arrived whole, with a good CRC and a header that suits its opcode. */
struct tcp_frame {
	struct ddp_header header; /* a copy */
	char *payload;
	uint32_t length;
};

/*
 * A message that is arriving. Any segment may turn out to hold its tail, so the last bytes are held
 * back.
 */
struct tcp_rx_message {
	bool open;
	uint8_t opcode;
	uint8_t kept;
	char tail[SOFT_TAIL];
	uint32_t length; /* so far, with what is kept */
	uint32_t stag;
	uint64_t to;
};

/* An entry of the IRD: a pending response. It starts as its request did, so that a Terminate can
 * quote that. */
struct TCP_WIRE tcp_response {
	struct ddp_header header;
	union {
		struct rdmap_read read;
		struct rdmap_atomic_response atomic;
	};
};

/* What the Terminate will say, should the connection break. */
struct tcp_terminate {
	enum rdmap_error error;
	const struct ddp_header *bad_header; /* or NULL; a Read's request follows it */
};

/* An acknowledgement that has been asked for. */
struct tcp_query {
	uint32_t mark;	   /* the MSN of its Read, or else the position that TCP has to pass */
	uint32_t sequence; /* what it will show to be delivered */
};

/* How far our requests have got. wire.h defines sequence numbers and credits. */
struct tcp_delivery {
	uint32_t framed, asked, delivered; /* sequence numbers */
	uint32_t num_unasked;		   /* requests after `asked` */
	enum {
		TCP_WANT_NOTHING,
		TCP_WANT_ACK,
		TCP_WANT_CREDIT,
	} want;
	bool by_read;
	bool out_of_credit;
	uint32_t uncredited;	/* at least the bytes that the peer may have buffered */
	uint32_t next_response; /* the MSN of the oldest Read or Atomic that is unanswered */
	struct tcp_query queries[TCP_MAX_QUERIES];
	unsigned int first_query, num_queries;
	struct adapl_timer timer;
};

/* How far the peer's requests have been placed, and what has been acknowledged. */
struct tcp_acks {
	uint32_t placed, reported_placed; /* sequence numbers */
	uint32_t reported_credit;
	bool urgent; /* the Read that would ask for one may be buffered */
	bool corking;
	struct soft_ack_delay delay;
	struct adapl_list corked_node;
};

struct tcp_conn {
	struct soft_conn soft;
	struct tcp_device *dev;
	struct tcp_context *context;
	enum {
		TCP_CONNECTING,
		TCP_AWAITING_REPLY,   /* the Request is out */
		TCP_AWAITING_REQUEST, /* accepted by the socket, with its Request yet to come */
		TCP_REQUESTED,
		TCP_AWAITING_RTR, /* the Reply is out, and the initiator's first frame is awaited */
		TCP_UP,
		TCP_CLOSED,
	} phase;
	enum {
		TCP_PEER_UNKNOWN, /* until its first frame */
		TCP_PEER_ANYDAPL,
		TCP_PEER_FOREIGN,
	} peer;
	struct tcp_tls *tls; /* NULL until the handshake starts */
	bool has_input;
	bool crc;
	uint32_t events; /* what its poll set watches it for */

	struct tcp_buffer in, unexpected;
	uint32_t read_size; /* how much the next read asks for */
	uint32_t msn_in[RDMAP_QUEUES];
	struct tcp_rx_message request, response;
	uint32_t written;	  /* the length of the last message, if that was a write */
	bool blocked;		  /* receiver not ready (RNR): a request waits for a receive */
	bool hung_up, terminated; /* by the peer */
	bool long_reads;	  /* the last read was of TCP_LONG_CALL or more */
	struct tcp_acks acks;

	struct tcp_buffer out; /* what the socket has not taken; under TLS, records */
	uint32_t framed;       /* bytes of frames */
	uint32_t sent;	       /* bytes that the socket has taken */
	uint32_t msn_out[RDMAP_QUEUES];
	uint32_t max_ulpdu;

	uint32_t ord;			/* as agreed, which covers the empty Reads too */
	enum soft_fault response_fault; /* the oldest response has lost its key */
	struct tcp_delivery delivery;
	bool may_send;	    /* a responder must first receive a frame */
	bool unfinished;    /* there is more to transmit as soon as the socket has room */
	bool response_next; /* requests and responses alternate */
	bool send_closed;   /* nothing more can be sent, not even a Terminate */
	int error;	    /* from sending */
	unsigned int burst, burst_poll; /* posts since the poll numbered `burst_poll` */
	unsigned int retire_poll;	/* the poll in which a request last completed */
	bool streaming;			/* this burst closely follows a long one */
	unsigned int num_held;
	struct adapl_list held_node;

	bool bulk_used; /* since the last trim */
	struct adapl_list trim_node;

	struct tcp_response *responses; /* a ring of `ird` */
	uint32_t ird, first_response, num_responses;

	struct tcp_terminate terminate;
	struct mpa_params mpa; /* the Request, and then the Reply if we gave it */
	struct adapl_watch watch;
	struct adapl_timer timer;
	struct adapl_timer probe;   /* while it is stalled */
	struct adapl_client client; /* while TCP_AWAITING_REQUEST */
	struct adapl_list node;	    /* among its poll set's */
};

/* In a request's scratch words. No request is SOFT_COPIED here. */
enum {
	TCP_MSN = SOFT_CREDIT
};

static inline struct tcp_device *tcp_device_of(struct soft_domain *domain)
{
	return adapl_container_of(domain, struct tcp_device, domain);
}

static inline struct tcp_pollset *tcp_pollset_of(struct adapl_pollset *set)
{
	return adapl_container_of(set, struct tcp_pollset, soft.base);
}

static inline struct tcp_conn *tcp_conn_of(const struct soft_conn *conn)
{
	return adapl_container_of(conn, struct tcp_conn, soft);
}

static inline struct tcp_pollset *tcp_set(const struct tcp_conn *conn)
{
	return tcp_pollset_of(&conn->soft.set->base);
}

/* Before a system call that may outlast the poll time-out. */
static inline void tcp_stop_timeout(struct tcp_conn *conn)
{
	if (conn->phase == TCP_UP)
		soft_poll_timer_stop(&tcp_set(conn)->poll_timer);
}

static inline uint64_t tcp_timeout(const struct tcp_device *dev)
{
	return 1000 * ADAPL_MS * dev->timeout;
}

static inline size_t tcp_buffered(const struct tcp_buffer *buffer)
{
	return buffer->end - buffer->start;
}

static inline void tcp_consume(struct tcp_buffer *buffer, size_t length)
{
	buffer->start += length;
	if (buffer->start == buffer->end)
		buffer->start = buffer->end = 0;
}

static inline bool tcp_is_over_budget(const struct tcp_device *dev)
{
	return atomic_load_explicit(&dev->unexpected, memory_order_relaxed) >= TCP_MAX_UNEXPECTED;
}

/*
 * Whether reading has stopped for lack of buffer space. A peer that respects its credits is still
 * read while our requests are outstanding.
 */
static inline bool tcp_is_stalled(const struct tcp_conn *conn)
{
	if (adapl_likely(!conn->blocked || !tcp_is_over_budget(conn->dev)))
		return false;
	return conn->peer != TCP_PEER_ANYDAPL || !conn->soft.qp->sq.head ||
	       tcp_buffered(&conn->unexpected) > (size_t)2 * SOFT_UNCREDITED_BYTES;
}

static inline struct soft_sequence tcp_sequence(const struct soft_conn *soft)
{
	const struct tcp_delivery *delivery = &tcp_conn_of(soft)->delivery;

	return (struct soft_sequence){ delivery->framed, delivery->delivered };
}

static inline void tcp_want_ack(struct tcp_conn *conn)
{
	if (!conn->delivery.want)
		conn->delivery.want = TCP_WANT_ACK;
}

/* As wire.h defines it: MSNs start at 1. */
static inline uint32_t tcp_credit(const struct tcp_conn *conn)
{
	return soft_credits(&conn->soft) + 1;
}

static inline bool tcp_has_new_ack(const struct tcp_conn *conn)
{
	return conn->peer != TCP_PEER_FOREIGN && (conn->acks.reported_placed != conn->acks.placed ||
						  conn->acks.reported_credit != tcp_credit(conn));
}

/* An endpoint's limit on reads, as the handshake gives it. */
static inline uint16_t tcp_read_slots(const struct tcp_device *dev, uint32_t reads)
{
	return MIN(MAX(reads, 1) + TCP_MAX_QUERIES, dev->domain.dev->base.caps.max_reads_in);
}

/* buffer.c: none of these is a cancellation point. */
bool tcp_reserve(struct tcp_buffer *buffer, size_t room);
bool tcp_append(struct tcp_buffer *buffer, const void *bytes, size_t length);
void tcp_drop_pages(void *bytes, size_t size);
void tcp_release(struct tcp_buffer *buffer);
/* Gives back the unused space, if that is half of it. */
void tcp_shrink(struct tcp_buffer *buffer);
/* These two return the bytes moved, or an errno value negated. */
ssize_t tcp_fill(struct tcp_buffer *buffer, int fd, size_t most);
ssize_t tcp_drain(struct tcp_buffer *buffer, int fd, int flags);

/* stream.c */
/* Reads the socket once, into `in`. It returns as tcp_fill() does, though TLS may add nothing. */
ssize_t tcp_read(struct tcp_conn *conn, size_t most);
/* Adds to `out`. */
bool tcp_queue(struct tcp_conn *conn, const void *bytes, size_t length);
/* For a client that has no TLS connection. */
void tcp_queue_alert(struct tcp_conn *conn, uint8_t description);
/* EPROTO: only one of the two ends speaks TLS. */
int tcp_check_first_byte(struct tcp_conn *conn, char byte);
/* Says why a handshake has failed, at either end. */
void tcp_explain(struct tcp_conn *conn, const char *format, ...)
	__attribute__((format(printf, 2, 3)));

/* security.c */
/* Unless the key is `required`, a bad key file is an error only when the key is needed. */
int tcp_security_init(struct tcp_device *dev, const char *key_file, bool required);
void tcp_security_destroy(struct tcp_device *dev);
/* Fills TCP_SECURITY_ATTRS attributes, whose values follow the key's state. */
unsigned int tcp_describe_security(const struct tcp_device *dev, DAT_NAMED_ATTR *attrs);

/* tls.c */
/* Starts the handshake. What is in `out` is sent when that has ended. */
int tcp_tls_connect(struct tcp_conn *conn);
ssize_t tcp_tls_read(struct tcp_conn *conn, size_t most);
bool tcp_tls_write(struct tcp_conn *conn, const void *bytes, size_t length);
void tcp_tls_close(struct tcp_conn *conn);
void tcp_tls_free(struct tcp_tls *tls);

/* datagram.c */
int tcp_open_port(struct soft_domain *domain, uint32_t qpn, struct soft_port **out);
/* Ends the exchange between two datagram endpoints. */
void tcp_resolve(struct tcp_conn *conn, uint16_t port, struct adapl_private_data data);

/* device.c */
int tcp_context_init(struct tcp_context *context, struct adapl_loop *loop);
void tcp_context_destroy(struct tcp_device *dev, struct tcp_context *context);

/* socket.c */
uint16_t tcp_port_of(const struct tcp_device *dev, DAT_CONN_QUAL qual);
/* Returns the socket, or an errno value negated. */
int tcp_connect_socket(const struct tcp_device *dev, const union adapl_addr *addr, uint16_t port);
void tcp_set_options(const struct tcp_device *dev, int fd);
uint32_t tcp_max_ulpdu(int fd);

/* The bytes that the peer's kernel has yet to acknowledge. */
uint32_t tcp_in_flight(int fd);
/* Has each acknowledgement raise EPOLLERR until it is cleared. */
void tcp_report_acks(int fd);
/* Returns whether there was one. */
bool tcp_clear_ack_reports(int fd);
/* Sends what is corked. */
void tcp_uncork(int fd);
/* Whether the peer has left data or probes unacknowledged, and sent nothing for `time`. */
bool tcp_is_silent(int fd, uint64_t time);

/* mpa.c */
/* Queues it. A rejection with `data` is the consumer's; without, the provider's. */
bool tcp_queue_mpa(struct tcp_conn *conn, const struct mpa_params *mpa,
		   const struct adapl_private_data *data);
/* EAGAIN: it is not all there yet. `data` lasts until the socket is next read. */
int tcp_read_mpa(struct tcp_conn *conn, bool reply, struct mpa_params *mpa,
		 struct adapl_private_data *data);

/* conn.c */

/* It owns `fd` from here on, also on failure. */
int tcp_conn_create(struct tcp_device *dev, struct adapl_qp *qp, int fd, uint32_t events,
		    struct tcp_conn **out);
/* Moves the connection to its worker and reports it established, or breaks it. Needs both locks. */
void tcp_start(struct tcp_conn *conn, struct adapl_private_data data);
/* Starts the timer that checks for a dead peer while data is unacknowledged. */
void tcp_expect_acknowledgement(struct tcp_conn *conn);
/* Probes the peer for as long as the connection is stalled. */
void tcp_probe_later(struct tcp_conn *conn);

/* connect.c */
int tcp_connect(struct soft_domain *domain, struct adapl_qp *qp, const union adapl_addr *addr,
		DAT_CONN_QUAL qual, struct adapl_private_data data, struct soft_conn **out);
void tcp_send_request(struct tcp_conn *conn);
void tcp_take_reply(struct tcp_conn *conn);

/* listen.c */
int tcp_listen(struct soft_domain *domain, const union adapl_addr *addr, DAT_CONN_QUAL qual,
	       struct adapl_listener **out);
void tcp_unlisten(struct adapl_listener *base);
void tcp_take_request(struct tcp_conn *conn);

/* accept.c */
int tcp_accept(struct soft_conn *soft, struct adapl_private_data data);
void tcp_reject(struct soft_conn *soft, struct adapl_private_data data);
/* Answers a Request that no consumer has answered. */
void tcp_refuse(struct tcp_conn *conn);

/* linger.c */
/* Takes over the socket and what is still to be sent, and closes it without losing any. */
void tcp_linger(struct tcp_conn *conn);
void tcp_finish_lingering(struct tcp_context *context, uint64_t deadline);

/* trim.c */
void tcp_trim_later(struct tcp_conn *conn);
void tcp_trim(struct adapl_timer *timer);

/* poll.c */
/* Updates the connection's epoll events. Follows each batch of work. */
void tcp_update_events(struct tcp_conn *conn);
int tcp_open_pollset(struct soft_domain *domain, struct adapl_worker *worker,
		     struct soft_pollset **out);
void tcp_close_pollset(struct soft_pollset *soft);
bool tcp_poll(struct adapl_pollset *base);
void tcp_arm(struct adapl_pollset *base, enum adapl_sleeper whom);
int tcp_sleep(struct adapl_pollset *base, const struct timespec *timeout);
void tcp_wake(struct adapl_pollset *base);

/* delivery.c */
void tcp_delivery_init(struct tcp_conn *conn);
/* Once the ORD is agreed. */
void tcp_choose_acknowledgement(struct tcp_conn *conn, const struct mpa_params *theirs);
/* Whether `wr` may start. If not, a credit is asked for. */
bool tcp_take_credit(struct tcp_conn *conn, const struct adapl_wr *wr);
/* Follows the last frame of a send or a write. */
void tcp_await_delivery(struct tcp_conn *conn, const struct adapl_wr *wr);
/* Between two messages: asks for an acknowledgement, if one is wanted and there is a slot. */
void tcp_frame_query(struct tcp_conn *conn);
void tcp_frame_empty_read(struct tcp_conn *conn);
/* Reads and atomics that await their response, ours and the consumer's. */
unsigned int tcp_reads_out(const struct tcp_conn *conn);
bool tcp_awaits_empty_response(const struct tcp_conn *conn);
void tcp_take_empty_response(struct tcp_conn *conn);
void tcp_take_ack(struct tcp_conn *conn, const struct tcp_frame *frame);
void tcp_take_kernel_acks(struct tcp_conn *conn);
void tcp_delivered(struct tcp_conn *conn, uint32_t sequence);

/* ack.c */
void tcp_frame_ack(struct tcp_conn *conn);
/* Answers the empty Reads that have just arrived. */
void tcp_send_empty_responses(struct tcp_conn *conn);
void tcp_uncork_late(struct tcp_pollset *set, uint64_t now);

/* frame.c */
/* The header of a message's only segment. An untagged one takes the next number of its queue. */
struct ddp_header tcp_header(const struct tcp_conn *conn, enum rdmap_opcode opcode);
/* Adds a frame to the batch. `by_reference`: a long payload may be read when that is sent. */
void tcp_frame_segment(struct tcp_conn *conn, struct ddp_header header, struct soft_cursor from,
		       uint32_t length, bool by_reference);
void tcp_frame_message(struct tcp_conn *conn, enum rdmap_opcode opcode, const void *payload,
		       uint32_t length);
/* A plain Send of at most TCP_SHORT bytes. */
void tcp_frame_short_send(struct tcp_conn *conn, const void *payload, uint32_t length);
/* Sends the batch, and queues what the socket does not take. */
void tcp_send_batch(struct tcp_conn *conn);
void tcp_send_queued(struct tcp_conn *conn);
/* Checks a whole frame, or else breaks the connection. */
bool tcp_check_frame(struct tcp_conn *conn, const char *bytes);
/* Whether the frame is the next of its queue, at that offset. If not, the connection breaks. */
bool tcp_in_sequence(struct tcp_conn *conn, const struct tcp_frame *frame, uint32_t offset);

/* send.c */
extern const struct soft_tx_ops tcp_tx;
void tcp_post(struct soft_conn *soft, struct adapl_wr *wr);
/* Transmits and completes what it can, and returns whether there was any. */
bool tcp_transmit(struct tcp_conn *conn);
bool tcp_retire(struct tcp_conn *conn);
void tcp_signal(struct soft_conn *soft);

/* receive.c */
/* Reads the socket once, and returns whether anything came. */
bool tcp_receive(struct tcp_conn *conn);
/* The same with the adapter's lock, for the ready-to-receive message. */
void tcp_receive_rtr(struct tcp_conn *conn);
/* Takes in what the peer sent before it closed the stream, and ends the connection. */
void tcp_hang_up(struct tcp_conn *conn);
/* Takes the acknowledgements and responses that have come, and drops all requests. */
void tcp_take_last_responses(struct tcp_conn *conn);
/* EPOLLERR: a fault, or what tcp_report_acks() asked for. */
void tcp_take_error(struct tcp_conn *conn);
void tcp_take_frames(struct tcp_conn *conn);
void tcp_post_recv(struct soft_conn *soft);

/* place.c: what each message does. */
/* Returns false if it has to wait for a receive, or has broken the connection. */
bool tcp_take_request_frame(struct tcp_conn *conn, const struct tcp_frame *frame);
void tcp_take_response_frame(struct tcp_conn *conn, const struct tcp_frame *frame);

/* respond.c */
bool tcp_take_read(struct tcp_conn *conn, const struct tcp_frame *frame);
bool tcp_take_atomic(struct tcp_conn *conn, const struct tcp_frame *frame);
/* Adds a frame of the oldest response to the batch. False: `response_fault` is set. */
bool tcp_frame_response(struct tcp_conn *conn);

/* terminate.c */
/* Breaks the connection, and returns false. */
bool tcp_fail(struct tcp_conn *conn, enum rdmap_error error, const struct ddp_header *bad_header,
	      const char *cause);
/* The same for a fault that the engine has found. */
bool tcp_refuse_frame(struct tcp_conn *conn, enum soft_fault fault,
		      const struct ddp_header *bad_header);
void tcp_send_terminate(struct tcp_conn *conn);
void tcp_take_terminate(struct tcp_conn *conn, const struct tcp_frame *frame);

#endif
