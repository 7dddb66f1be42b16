/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Both ends' parts in a batch:
 *
 *	client				server
 *	command			->
 *				<-	empty message: ready
 *	the transfers		<->	the transfers, or empty messages as credits
 *	empty message: done	->
 *				<-	empty message: success; any other: wrong data
 *
 * All messages share one connection and one receive buffer. Control messages between a command
 * and its check are empty, so they do not overwrite the data.
 */
#include <endian.h>
#include <err.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "tools/datperf/batch.h"
#include "tools/datperf/transfer.h"

enum {
	/* The alternating mode spins in one round trip of this many. */
	ALTERNATE_PERIOD = 8,
	PASSIVE_SLEEP_US = 1000,
	/* Only the second check polls, and a batch of the usual length has ended by then. */
	PASSIVE_SLEEPS_PER_CHECK = 200,
};

/* A batch on the wire, big-endian. A count of 0 stops the server. */
struct command {
	uint32_t op, test, size, count, seed;
};

_Static_assert(sizeof(struct command) <= PERF_CONTROL_SIZE, "a command fits any receive");

/* Sends the first `size` bytes of the control page, and waits for every request to complete. */
static void send_control(struct perf_end *end, uint32_t size)
{
	struct perf_request request = { PERF_SEND, .local = perf_segment(end, end->memory, size) };

	perf_post(end, &request, true);
	perf_reap(end, 0);
}

/* Returns the size of the message, which stays in the buffer until this end answers. */
static uint32_t receive_control(struct perf_end *end)
{
	DAT_EVENT event;
	uint32_t size = perf_await(end, end->recv_evd, &event)->transfered_length;

	perf_post_recv(end);
	return size;
}

static void write_command(struct perf_end *end, const struct perf_batch *batch)
{
	struct command command = { htobe32(batch->op), htobe32(batch->test), htobe32(batch->size),
				   htobe32(batch->count), htobe32(batch->seed) };

	memcpy(end->memory, &command, sizeof(command));
}

static struct perf_batch receive_command(struct perf_end *end)
{
	uint32_t size = receive_control(end);
	struct command command;

	memcpy(&command, perf_buffer(end, PERF_RECV), sizeof(command));
	if (size != sizeof(command) || be32toh(command.op) >= PERF_OPS ||
	    be32toh(command.test) >= PERF_TESTS || be32toh(command.size) > end->setup.max_size ||
	    (command.count && !command.size))
		errx(EXIT_FAILURE, "the client sent a malformed command");
	return (struct perf_batch){ be32toh(command.op), be32toh(command.test),
				    be32toh(command.size), be32toh(command.count),
				    be32toh(command.seed) };
}

/* The buffer that receives the batch's data. */
static uint8_t *destination(const struct perf_end *end, const struct perf_batch *batch)
{
	return perf_buffer(end, batch->op == PERF_SEND ? PERF_RECV : PERF_TARGET);
}

/* Both ends make the same data, so each can check what arrives against its own source. */
static struct perf_request prepare(struct perf_end *end, const struct perf_batch *batch)
{
	uint8_t *source = perf_buffer(end, PERF_SOURCE), *target = perf_buffer(end, PERF_TARGET);
	bool read = batch->op == PERF_READ;

	if (batch->seed) {
		uint32_t state = batch->seed;

		for (uint32_t i = 0; i < batch->size; i++) {
			state = state * 1664525 + 1013904223;
			source[i] = (uint8_t)(state >> 24 | 1);
		}
		memset(destination(end, batch), 0, batch->size);
	}
	if (!read && batch->test == PERF_LATENCY)
		destination(end, batch)[batch->size - 1] = 0;
	end->memory[PERF_DONE_OFFSET] = 0;
	return (struct perf_request){
		.op = batch->op,
		.local = perf_segment(end, read ? target : source, batch->size),
		.remote = { end->peer_memory + perf_offset(end, read ? PERF_SOURCE : PERF_TARGET),
			    batch->size, end->peer_context },
	};
}

/* `last` is the completion of the batch's last receive, if its operation takes receives. */
static bool arrived_intact(const struct perf_end *end, const struct perf_batch *batch,
			   const DAT_EVENT *last)
{
	DAT_UINT64 value;

	if (batch->op == PERF_SEND &&
	    last->event_data.dto_completion_event_data.transfered_length != batch->size)
		return false;
	if (batch->op == PERF_IMMED &&
	    (dat_ext_immed_data(last, perf_buffer(end, PERF_RECV), &value) != DAT_SUCCESS ||
	     value != PERF_IMMED_VALUE))
		return false;
	return !memcmp(destination(end, batch), perf_buffer(end, PERF_SOURCE), batch->size);
}

static _Noreturn void corrupted(const struct perf_batch *batch, const char *where)
{
	errx(EXIT_FAILURE, "%s of %u bytes: the wrong data reached the %s",
	     perf_op_names[batch->op], batch->size, where);
}

/*
 * The latency loops read the clock, repost and reap just after a post, while the transfer is in
 * flight. A round trip thus runs from one post to the next.
 */
struct stopwatch {
	struct perf_histogram *trips;
	uint64_t start, last;
};

PERF_INLINE void lap(struct stopwatch *watch)
{
	uint64_t now = tool_now();

	if (watch->start)
		perf_record(watch->trips, now - watch->last);
	else
		watch->start = now;
	watch->last = now;
}

static void ping_messages(struct perf_end *end, struct perf_request *request, uint32_t count,
			  struct stopwatch *watch, DAT_EVENT *event)
{
	for (uint32_t i = 0; i < count; i++) {
		perf_post(end, request, false);
		lap(watch);
		if (i)
			perf_post_recv(end);
		perf_await_slot(end);
		perf_await(end, end->recv_evd, event);
	}
	lap(watch);
	perf_post_recv(end);
}

static void pong_messages(struct perf_end *end, struct perf_request *request, uint32_t count,
			  DAT_EVENT *event)
{
	for (uint32_t i = 0; i < count; i++) {
		perf_await(end, end->recv_evd, event);
		perf_post(end, request, false);
		perf_post_recv(end);
		perf_await_slot(end);
	}
}

/* The last byte of a transfer in round `i`: never that of the round before, nor 0. */
static uint8_t tail_value(uint32_t i)
{
	return (uint8_t)(i | 0x80);
}

/* The source changes in each round, so each write has to be reaped. */
static void ping_writes(struct perf_end *end, struct perf_request *request, uint32_t count,
			struct stopwatch *watch)
{
	uint8_t *out = perf_buffer(end, PERF_SOURCE) + request->local.segment_length - 1;
	const uint8_t *in = perf_buffer(end, PERF_TARGET) + request->local.segment_length - 1;

	for (uint32_t i = 0; i < count; i++) {
		*out = tail_value(i);
		perf_post(end, request, true);
		lap(watch);
		perf_reap(end, 0);
		perf_await_byte(end, in, tail_value(i));
	}
	lap(watch);
}

static void pong_writes(struct perf_end *end, struct perf_request *request, uint32_t count)
{
	uint8_t *out = perf_buffer(end, PERF_SOURCE) + request->local.segment_length - 1;
	const uint8_t *in = perf_buffer(end, PERF_TARGET) + request->local.segment_length - 1;

	for (uint32_t i = 0; i < count; i++) {
		*out = tail_value(i);
		perf_await_byte(end, in, tail_value(i));
		perf_post(end, request, true);
		perf_reap(end, 0);
	}
}

/* A provider may finish a read within the post, so here the clock is read before it. */
static void ping_reads(struct perf_end *end, struct perf_request *request, uint32_t count,
		       struct stopwatch *watch)
{
	for (uint32_t i = 0; i < count; i++) {
		lap(watch);
		perf_post(end, request, true);
		perf_reap(end, 0);
	}
	lap(watch);
}

static bool takes_receives(enum perf_op op)
{
	return op == PERF_SEND || op == PERF_IMMED;
}

/* Waits for the peer's transfer of round `i`, in a mode that spins on its last byte. */
PERF_INLINE void await_tail(struct perf_end *end, enum perf_op op, const uint8_t *tail, uint32_t i,
			    DAT_EVENT *event)
{
	if (end->setup.wait == PERF_SPIN || i % ALTERNATE_PERIOD == 0)
		perf_await_byte(end, tail, tail_value(i));
	else if (!takes_receives(op))
		perf_poll_byte(end, tail, tail_value(i));
	if (takes_receives(op)) {
		perf_await(end, end->recv_evd, event);
		perf_post_recv(end);
	}
}

/*
 * Neither end waits for its own request. The peer's next transfer shows that the request has
 * arrived, after which the source may change.
 */
static void ping_spinning(struct perf_end *end, struct perf_request *request,
			  const struct perf_batch *batch, struct stopwatch *watch, DAT_EVENT *event)
{
	uint8_t *out = perf_buffer(end, PERF_SOURCE) + batch->size - 1;
	const uint8_t *in = destination(end, batch) + batch->size - 1;

	for (uint32_t i = 0; i < batch->count; i++) {
		*out = tail_value(i);
		perf_post(end, request, false);
		lap(watch);
		perf_await_slot(end);
		await_tail(end, batch->op, in, i, event);
	}
	lap(watch);
}

static void pong_spinning(struct perf_end *end, struct perf_request *request,
			  const struct perf_batch *batch, DAT_EVENT *event)
{
	uint8_t *out = perf_buffer(end, PERF_SOURCE) + batch->size - 1;
	const uint8_t *in = destination(end, batch) + batch->size - 1;

	for (uint32_t i = 0; i < batch->count; i++) {
		await_tail(end, batch->op, in, i, event);
		*out = tail_value(i);
		perf_post(end, request, false);
		perf_await_slot(end);
	}
}

static bool is_one_sided(const struct perf_batch *batch)
{
	return batch->op == PERF_READ || (batch->op == PERF_WRITE && batch->test == PERF_STREAM);
}

/* A passive server makes no DAT call, so it learns of the batch's end from a write. */
static void write_done_flag(struct perf_end *end)
{
	struct perf_request request = {
		PERF_WRITE,
		perf_segment(end, end->memory + PERF_DONE_OFFSET, 1),
		{ end->peer_memory + PERF_DONE_OFFSET, 1, end->peer_context },
	};

	end->memory[PERF_DONE_OFFSET] = 1;
	perf_post(end, &request, true);
	perf_reap(end, 0);
}

static void sleep_until_done(const struct perf_end *end)
{
	uint64_t since = 0;

	/* Pairs with the provider's barrier before it stores the tail of a write. */
	for (unsigned int sleeps = 1;
	     !__atomic_load_n(end->memory + PERF_DONE_OFFSET, __ATOMIC_ACQUIRE); sleeps++) {
		usleep(PASSIVE_SLEEP_US);
		if (sleeps % PASSIVE_SLEEPS_PER_CHECK == 0)
			perf_still_waiting(end, &since);
	}
}

/*
 * With credits, the client may at first use all of the server's receives, and gets a window more
 * each time that the server has reposted as many. The message that ends the batch needs one too.
 */
static bool needs_credits(const struct perf_end *end, enum perf_op op)
{
	return takes_receives(op) && (end->setup.credits || !end->features.send_waits);
}

static void post_stream(struct perf_end *end, struct perf_request *request, uint32_t count)
{
	uint64_t credit =
		needs_credits(end, request->op) ? perf_recv_depth(&end->setup) : UINT64_MAX;

	for (uint32_t i = 0; i < count; i++) {
		perf_post(end, request, false);
		perf_await_slot(end);
		if (!--credit) {
			receive_control(end);
			credit = end->setup.window;
		}
	}
}

static void receive_stream(struct perf_end *end, enum perf_op op, uint32_t count, DAT_EVENT *event)
{
	struct perf_request credit = { PERF_SEND, .local = perf_segment(end, end->memory, 0) };
	uint64_t window = end->setup.window;
	uint64_t next_credit = needs_credits(end, op) ? window : UINT64_MAX;

	for (uint64_t received = 1; received <= count; received++) {
		perf_await(end, end->recv_evd, event);
		perf_post_recv(end);
		if (received == next_credit && received + window <= count) {
			perf_post(end, &credit, false);
			perf_await_slot(end);
			next_credit += window;
		}
	}
}

uint64_t perf_run_batch(struct perf_end *end, const struct perf_batch *batch,
			struct perf_histogram *trips)
{
	struct perf_request request = prepare(end, batch);
	struct stopwatch watch = { .trips = trips };
	bool stream = batch->test == PERF_STREAM;
	bool passive = end->setup.passive && is_one_sided(batch);
	DAT_EVENT last = { 0 };

	write_command(end, batch);
	send_control(end, sizeof(struct command));
	receive_control(end);

	if (stream) {
		watch.start = tool_now();
		post_stream(end, &request, batch->count);
	} else if (batch->op == PERF_READ) {
		ping_reads(end, &request, batch->count, &watch);
	} else if (perf_spins(&end->setup)) {
		ping_spinning(end, &request, batch, &watch, &last);
	} else if (batch->op == PERF_WRITE) {
		ping_writes(end, &request, batch->count, &watch);
	} else {
		ping_messages(end, &request, batch->count, &watch, &last);
	}

	if (passive)
		write_done_flag(end);
	/* The time for the server to wake is not part of the stream's. */
	if (stream && passive)
		watch.last = tool_now();
	send_control(end, 0);
	if (receive_control(end))
		corrupted(batch, "server");
	if (stream && !passive)
		watch.last = tool_now();
	if (batch->seed && (!stream || batch->op == PERF_READ) &&
	    !arrived_intact(end, batch, &last))
		corrupted(batch, "client");
	return watch.last - watch.start;
}

static void serve_batch(struct perf_end *end, const struct perf_batch *batch)
{
	struct perf_request request = prepare(end, batch);
	DAT_EVENT last = { 0 };
	bool wrong;

	send_control(end, 0);

	if (is_one_sided(batch)) {
		if (end->setup.passive)
			sleep_until_done(end);
	} else if (batch->test == PERF_STREAM) {
		receive_stream(end, batch->op, batch->count, &last);
	} else if (perf_spins(&end->setup)) {
		pong_spinning(end, &request, batch, &last);
	} else if (batch->op == PERF_WRITE) {
		pong_writes(end, &request, batch->count);
	} else {
		pong_messages(end, &request, batch->count, &last);
	}

	receive_control(end);
	wrong = batch->seed && batch->op != PERF_READ && !arrived_intact(end, batch, &last);
	end->memory[0] = wrong;
	send_control(end, wrong ? 1 : 0);
	if (wrong)
		corrupted(batch, "server");
}

/* The server is the one to disconnect, so that the last command is not flushed. */
void perf_stop_server(struct perf_end *end)
{
	struct perf_request request = { PERF_SEND, .local = perf_segment(end, end->memory,
									 sizeof(struct command)) };

	write_command(end, &(struct perf_batch){ 0 });
	perf_post(end, &request, true);
	perf_await_disconnection(end);
}

void perf_serve(struct perf_end *end)
{
	for (struct perf_batch batch = receive_command(end); batch.count;
	     batch = receive_command(end))
		serve_batch(end, &batch);
	perf_check("dat_ep_disconnect", dat_ep_disconnect(end->ep, DAT_CLOSE_GRACEFUL_FLAG));
	perf_await_disconnection(end);
}
