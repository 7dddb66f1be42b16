/* SPDX-License-Identifier: BSD-2-Clause */
/* Starts the steps of flows, and checks what comes of them. */
#define FIXTURE_SOURCE
#include <inttypes.h>
#include <sched.h>
#include <stdlib.h>
#include <sys/mman.h>

#include "test/trials/traffic.h"

enum {
	OFFSETS = 4096,
	EVENTS = 4096,
	/* A flow's memory starts with its counter, and a word for each addition's result. */
	WORDS_SIZE = 256,
};

/* Slots of `most` bytes follow. */
enum area {
	INBOX = 0,		      /* the other end's writes with immediate data */
	SCRATCH = INBOX + FLOW_SLOTS, /* what it writes and reads back */
	SINK = SCRATCH + FLOW_SLOTS,  /* our reads */
	RECEIVES = SINK + FLOW_SLOTS,
	ALL_SLOTS = RECEIVES + FLOW_RECEIVES,
};

static const uint64_t receive_bit = UINT64_C(1) << 63;

static size_t slot_at(const struct flow *flow, enum area area, uint64_t slot)
{
	return WORDS_SIZE + (area + slot) * flow->node->most;
}

static DAT_RMR_TRIPLET far_range(const struct flow *flow, size_t offset, size_t size)
{
	return (DAT_RMR_TRIPLET){ .virtual_address = flow->far.address + offset,
				  .segment_length = size,
				  .rmr_context = flow->far.key };
}

static struct shape shape_of(const struct node *node, uint64_t chance)
{
	return (struct shape){ hash64(~chance) % OFFSETS, spread(chance, node->most) };
}

/* Both ends can compute any message. A question's size is odd, and an answer's even. */
static struct shape message(const struct node *node, uint64_t seed, uint64_t number, bool question)
{
	struct shape shape = shape_of(node, hash64(seed + 2 * number + question));

	shape.size = ((shape.size - 1) & ~(size_t)1) + question;
	return shape;
}

static void expect_shape(struct flow *flow, size_t at, struct shape shape)
{
	expect_same(flow->memory.bytes + at, flow->node->pattern.bytes + shape.offset, shape.size);
	memset(flow->memory.bytes + at, BLANK, shape.size);
}

static size_t result_at(uint64_t id)
{
	return sizeof(uint64_t) * (1 + id % FLOW_REQUESTS);
}

static void start(struct flow *flow, struct step step)
{
	uint64_t id = flow->requests.posted++;
	size_t size = step.shape.size;
	DAT_LMR_TRIPLET mine = local(flow->node->pattern, step.shape.offset, size);
	DAT_RMR_TRIPLET theirs = far_range(
		flow, slot_at(flow, step.kind == WRITE_IMMED ? INBOX : SCRATCH, step.slot), size);

	flow->steps[id % FLOW_REQUESTS] = step;
	if (step.kind == READ)
		mine = local(flow->memory, slot_at(flow, SINK, step.slot), size);
	if (step.kind == FETCH_ADD) {
		mine = local(flow->memory, result_at(id), size);
		theirs = far_range(flow, 0, size);
	}
	OK(post_one(flow->ep, step.kind, mine, theirs, id));
}

static void ask(struct flow *flow, enum kind kind)
{
	start(flow,
	      (struct step){ .kind = kind,
			     .slot = flow->asked % FLOW_SLOTS,
			     .shape = message(flow->node, flow->own.seed, flow->asked, true) });
	flow->asked++;
}

static void answer(struct flow *flow)
{
	struct shape shape = message(flow->node, flow->own.seed, flow->replied++, false);

	start(flow, (struct step){ .kind = SEND, .shape = shape });
}

/* False if the randomly chosen step has to wait. */
static bool try_step(struct flow *flow)
{
	const struct side *s = flow->node->side;
	uint64_t chance = hash64(flow->own.seed - flow->budget);
	struct step step = { .kind = chance % CMP_SWAP, .slot = chance / CMP_SWAP % FLOW_SLOTS };

	if (!supports(s, step.kind) ||
	    (step.kind == WRITE_IMMED && !has(s, DAT_IB_ATTR_IMMED_DATA)))
		step.kind = SEND;
	if (step.kind == SEND || step.kind == WRITE_IMMED) {
		if (flow->asked - flow->answered == FLOW_SLOTS)
			return false;
		ask(flow, step.kind);
		return true;
	}
	if (step.kind == FETCH_ADD) {
		step.shape.size = sizeof(uint64_t);
		step.sum = flow->added;
		flow->added += flow->requests.posted;
	} else if (flow->reading[step.slot]) {
		return false;
	} else {
		if (step.kind == WRITE || !flow->written[step.slot].size) {
			step.kind = WRITE;
			flow->written[step.slot] = shape_of(flow->node, hash64(chance));
		}
		flow->reading[step.slot] = step.kind == READ;
		step.shape = flow->written[step.slot];
	}
	start(flow, step);
	return true;
}

static bool may_post(const struct flow *flow)
{
	return flow->up && !flow->leaving && !flow->ending;
}

static uint64_t outstanding(const struct queue *queue)
{
	return queue->posted - queue->completed;
}

/* Where the initiator must send first, the passive flow waits for its first message. */
static void advance(struct flow *flow)
{
	if (!flow->active && !flow->received &&
	    !has(flow->node->side, DAT_ATTR_PASSIVE_SENDS_FIRST))
		return;
	while (may_post(flow) && outstanding(&flow->requests) < FLOW_REQUESTS) {
		if (flow->replied < flow->received)
			answer(flow);
		else if (flow->budget && try_step(flow))
			flow->budget--;
		else
			return;
	}
}

static void post_receive(struct flow *flow)
{
	uint64_t id = flow->receives.posted++;
	size_t at = slot_at(flow, RECEIVES, id % FLOW_RECEIVES);

	OK(post_recv(flow->ep, local(flow->memory, at, flow->node->most), id | receive_bit));
}

static void take_message(struct flow *flow, DAT_EVENT event, uint64_t id)
{
	bool immediate = (int)event.event_number == DAT_IB_DTO_EVENT;
	bool question = immediate || DTO(event).transfered_length % 2;
	uint64_t number = question ? flow->received++ : flow->answered++;
	struct shape shape = message(flow->node, flow->far.seed, number, question);

	if (immediate) {
		expect_shape(flow, slot_at(flow, INBOX, number % FLOW_SLOTS), shape);
	} else {
		EQ(DTO(event).transfered_length, shape.size);
		expect_shape(flow, slot_at(flow, RECEIVES, id % FLOW_RECEIVES), shape);
	}
	if (!may_post(flow))
		return;
	post_receive(flow);
	flow->budget += question && flow->node->mirrors;
}

static void take_result(struct flow *flow, uint64_t id)
{
	const struct step *step = &flow->steps[id % FLOW_REQUESTS];

	if (step->kind == READ) {
		expect_shape(flow, slot_at(flow, SINK, step->slot), step->shape);
		flow->reading[step->slot] = false;
	}
	if (step->kind == FETCH_ADD)
		expect_same(flow->memory.bytes + result_at(id), &step->sum, sizeof(step->sum));
	flow->node->operations++;
	flow->node->bytes += step->shape.size;
}

static void take_completion(struct flow *flow, DAT_EVENT event)
{
	uint64_t id = DTO(event).user_cookie.as_64 & ~receive_bit;
	bool receive = DTO(event).user_cookie.as_64 & receive_bit;
	struct queue *queue = receive ? &flow->receives : &flow->requests;

	if (id != queue->completed++ || id >= queue->posted)
		fail("%s %" PRIu64 " of %" PRIu64 " completed in place of %" PRIu64,
		     receive ? "receive" : "request", id, queue->posted, queue->completed - 1);
	if (DTO(event).status != DAT_DTO_SUCCESS) {
		if (!flow->node->faults)
			EQ_NAMED(DTO(event).status, DAT_DTO_ERR_FLUSHED, status_name);
		queue->failed = true;
	} else if (queue->failed) {
		fail("work succeeded after earlier work had failed");
	} else if (receive) {
		take_message(flow, event, id);
	} else {
		take_result(flow, id);
	}
}

static void take_connection_event(struct flow *flow, DAT_EVENT event)
{
	if (flow->ending)
		fail("%s came after the end", event_name(event.event_number));
	if (event.event_number != DAT_CONNECTION_EVENT_ESTABLISHED) {
		flow->ending = event.event_number;
		return;
	}
	CHECK(!flow->up);
	flow->up = true;
	if (flow->active) {
		AT_LEAST(CONNECTION(event).private_data_size, sizeof(flow->far));
		memcpy(&flow->far, CONNECTION(event).private_data, sizeof(flow->far));
	}
}

/* Mapped, so that the heap holds only what the provider takes. */
static struct buf flow_memory(struct flow *flow)
{
	const struct side *s = flow->node->side;
	size_t size = slot_at(flow, ALL_SLOTS, 0);
	void *bytes;

	flow->allocated = can_allocate(s) && draw_below(2);
	if (flow->allocated)
		OK(dat_ext_mem_alloc(s->ia, size, &bytes));
	else
		bytes = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1,
			     0);
	CHECK(bytes != MAP_FAILED);
	memset(bytes, 0, WORDS_SIZE);
	return register_memory(s, bytes, size, all_rights(s));
}

static struct flow *new_flow(struct node *node)
{
	struct flow *flow = calloc(1, sizeof(*flow));

	CHECK(flow);
	flow->node = node;
	flow->ep = new_ep(node->side);
	OK(dat_set_consumer_context(flow->ep, (DAT_CONTEXT){ .as_ptr = flow }));
	flow->memory = flow_memory(flow);
	flow->own =
		(struct hello){ draw(), (uintptr_t)flow->memory.bytes, flow->memory.rmr_context };
	for (int i = 0; i < FLOW_RECEIVES; i++)
		post_receive(flow);
	return flow;
}

struct flow *flow_connect(struct node *node, struct contact to)
{
	struct flow *flow = new_flow(node);

	flow->active = true;
	OK(connect_to(flow->ep, to, sizeof(flow->own), &flow->own));
	return flow;
}

static void accept_request(struct node *node, DAT_CR_HANDLE cr)
{
	struct flow *flow = new_flow(node);
	DAT_CR_PARAM param;

	OK(dat_cr_query(cr, DAT_CR_FIELD_ALL, &param));
	AT_LEAST(param.private_data_size, sizeof(flow->far));
	memcpy(&flow->far, param.private_data, sizeof(flow->far));
	if (node->arrived)
		node->arrived(flow);
	OK(dat_cr_accept(cr, flow->ep, sizeof(flow->own), &flow->own));
}

void flow_run(struct flow *flow, uint64_t steps)
{
	flow->budget += steps;
	advance(flow);
}

void flow_leave(struct flow *flow, DAT_CLOSE_FLAGS how)
{
	flow->leaving = true;
	OK(dat_ep_disconnect(flow->ep, how));
}

void flow_free(struct flow *flow)
{
	OK(dat_ep_free(flow->ep));
	OK(dat_lmr_free(flow->memory.lmr));
	if (flow->allocated)
		OK(dat_ext_mem_free(flow->node->side->ia, flow->memory.bytes));
	else
		munmap(flow->memory.bytes, flow->memory.size);
	free(flow);
}

bool flow_is_over(const struct flow *flow)
{
	return flow->ending && !outstanding(&flow->requests) && !outstanding(&flow->receives);
}

bool flow_is_idle(const struct flow *flow)
{
	if (flow->ending)
		return flow_is_over(flow);
	return flow->up && !flow->budget && !outstanding(&flow->requests) &&
	       flow->asked == flow->answered;
}

struct node *new_node(struct side *s, size_t most)
{
	const DAT_EVD_FLAGS all = DAT_EVD_CR_FLAG | DAT_EVD_CONNECTION_FLAG | DAT_EVD_DTO_FLAG;
	struct node *node = new_memory(sizeof(*node));

	need_merged(s, all);
	*node = (struct node){ .side = s, .evd = new_evd(s, EVENTS, all) };
	node->most = size_limit(s, most);
	node->pattern = filled_buf(s, node->most + OFFSETS, 0);
	s->cr_evd = s->conn_evd = s->recv_evd = s->request_evd = node->evd;
	/* The first endpoint starts the EVD's worker, whose descriptors last until the close. */
	renew_ep(s);
	return node;
}

struct contact node_listen(struct node *node)
{
	const DAT_SOCK_ADDR *address = node->side->attr.ia_address_ptr;
	struct contact contact = { .qual = listen_on(node->side) };

	memcpy(&contact.address, address,
	       address->sa_family == AF_INET ? sizeof(struct sockaddr_in) :
					       sizeof(contact.address));
	return contact;
}

static bool next(const struct node *node, uint64_t time, DAT_EVENT *event)
{
	uint64_t deadline = now() + time;
	DAT_RETURN result;
	DAT_COUNT more;

	if (node->polls)
		while ((result = dat_evd_dequeue(node->evd, event)) && now() < deadline)
			sched_yield();
	else
		result = dat_evd_wait(node->evd, time, 1, event, &more);
	if (DAT_GET_TYPE(result) == (node->polls ? DAT_QUEUE_EMPTY : DAT_TIMEOUT_EXPIRED))
		return false;
	check_return("taking an event", result, DAT_SUCCESS, ANY_SUBTYPE);
	return true;
}

bool serve(struct node *node, uint64_t time)
{
	DAT_CONTEXT context;
	struct flow *flow;
	DAT_EVENT event;
	bool completion;

	if (!next(node, time, &event))
		return false;
	if (event.event_number == DAT_CONNECTION_REQUEST_EVENT) {
		accept_request(node, ARRIVAL(event).cr_handle);
		return true;
	}
	completion = event.event_number == DAT_DTO_COMPLETION_EVENT ||
		     (int)event.event_number == DAT_IB_DTO_EVENT;
	OK(dat_get_consumer_context(completion ? DTO(event).ep_handle : CONNECTION(event).ep_handle,
				    &context));
	flow = context.as_ptr;
	if (completion)
		take_completion(flow, event);
	else
		take_connection_event(flow, event);
	advance(flow);
	if (node->ended && flow_is_over(flow))
		node->ended(flow);
	return true;
}

void serve_until(struct flow *flow, bool (*done)(const struct flow *flow))
{
	while (!done(flow)) {
		still_going();
		if (!serve(flow->node, max_wait))
			fail("a flow is stuck: up %d, ending %#x, %" PRIu64 " steps, %" PRIu64
			     " requests, %" PRIu64 " receives and %" PRIu64 " answers to go",
			     flow->up, flow->ending, flow->budget, outstanding(&flow->requests),
			     outstanding(&flow->receives), flow->asked - flow->answered);
	}
}
