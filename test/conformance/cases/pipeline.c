/* SPDX-License-Identifier: BSD-2-Clause */
/* Many requests in flight at once: mixed in kind and size, and in both directions. */
#include "test/conformance/fixture.h"

#define BIT(kind) (1U << (kind))
#define ALL_KINDS (BIT(SEND) | BIT(WRITE) | BIT(READ) | BIT(WRITE_IMMED))

struct plan {
	unsigned int kinds;
	int count;
	unsigned int size_bits; /* sizes are spread evenly over the powers of two below this */
	bool both_ways;
};

/* A step has the same range in the source, the target and a read's sink. */
struct step {
	enum kind kind;
	size_t offset, size;
};

struct flow {
	struct side *s;
	struct step *step;
	int count;
	struct buf source, target, sink, word;
	uint8_t *peers_source;
};

static uint32_t next_random(uint64_t *state)
{
	*state = *state * 6364136223846793005 + 1442695040888963407;
	return *state >> 33;
}

/* Both ends compute the same steps. The last is a send, which shows that all have landed. */
static struct flow new_flow(struct side *s, struct plan plan)
{
	struct flow flow = { .s = s, .count = set_depth(s, plan.count) };
	uint64_t random = plan.kinds;
	size_t total = 0;

	if (plan.kinds == BIT(READ))
		need_kind(s, READ);
	flow.step = new_memory(flow.count * sizeof(*flow.step));
	for (int i = 0; i < flow.count; i++) {
		size_t bound = (size_t)1 << (next_random(&random) % plan.size_bits + 1);
		enum kind kind;

		do
			kind = next_random(&random) % NUM_KINDS;
		while (!(plan.kinds & BIT(kind)) || !supports(s, kind));
		flow.step[i] = (struct step){ i + 1 < flow.count ? kind : SEND, total,
					      size_limit(s, next_random(&random) % bound) };
		total += flow.step[i].size;
	}
	flow.source = filled_buf(s, total, s->active);
	flow.target = new_buf(s, total);
	flow.sink = new_buf(s, total);
	flow.word = new_buf(s, 8);
	flow.peers_source = new_memory(total);
	fill(flow.peers_source, total, !s->active);
	return flow;
}

static void post_receives(const struct flow *flow)
{
	for (int i = 0; i < flow->count; i++) {
		struct step step = flow->step[i];

		if (step.kind == SEND)
			OK(post_recv(flow->s->ep, local(flow->target, step.offset, step.size), i));
		if (step.kind == WRITE_IMMED)
			OK(post_recv(flow->s->ep, whole(flow->word), i));
	}
}

static void post_requests(const struct flow *flow, struct buf source, struct buf target)
{
	for (int i = 0; i < flow->count; i++) {
		struct step step = flow->step[i];
		bool reads = step.kind == READ;

		OK(post_one(flow->s->ep, step.kind,
			    local(reads ? flow->sink : flow->source, step.offset, step.size),
			    remote(reads ? source : target, step.offset, step.size), i));
	}
}

static void expect_step(const struct flow *flow, struct buf buf, int i)
{
	struct step step = flow->step[i];

	trying("step %d, a %s of %zu bytes", i, kind_name(step.kind), step.size);
	expect_same(buf.bytes + step.offset, flow->peers_source + step.offset, step.size);
}

/* A completed receive shows that the writes before it have been placed. */
static void reap_receives(const struct flow *flow)
{
	for (int i = 0, checked = 0; i < flow->count; i++) {
		if (flow->step[i].kind == SEND)
			expect_done(flow->s->recv_evd, i, flow->step[i].size);
		else if (flow->step[i].kind == WRITE_IMMED)
			expect_status(flow->s->recv_evd, i, DAT_DTO_SUCCESS);
		else
			continue;
		for (; checked <= i; checked++)
			if (flow->step[checked].kind != READ)
				expect_step(flow, flow->target, checked);
	}
}

static void reap_requests(const struct flow *flow)
{
	for (int i = 0; i < flow->count; i++) {
		expect_done(flow->s->request_evd, i, flow->step[i].size);
		if (flow->step[i].kind == READ)
			expect_step(flow, flow->sink, i);
	}
}

static void run(struct side *s, struct plan plan)
{
	struct flow flow = new_flow(s, plan);
	bool initiator = s->active || plan.both_ways, responder = !s->active || plan.both_ways;
	struct buf source = exchange_buf(s, flow.source), target = exchange_buf(s, flow.target);

	join_both_ways(s);
	if (responder)
		post_receives(&flow);
	barrier(s);
	if (initiator)
		post_requests(&flow, source, target);
	if (responder)
		reap_receives(&flow);
	if (initiator)
		reap_requests(&flow);
	expect_empty(s->request_evd);
	expect_empty(s->recv_evd);
}

PAIR(small_sends)
{
	run(s, (struct plan){ BIT(SEND), 2000, 9, false });
}

PAIR(sends_both_ways)
{
	run(s, (struct plan){ BIT(SEND), 200, 19, true });
}

PAIR(writes_both_ways)
{
	run(s, (struct plan){ BIT(WRITE), 200, 19, true });
}

/* Far more than the endpoint's max_rdma_read_out. */
PAIR(reads)
{
	run(s, (struct plan){ BIT(READ), 500, 14, false });
}

PAIR(reads_both_ways)
{
	run(s, (struct plan){ BIT(READ), 200, 19, true });
}

PAIR(mixed)
{
	run(s, (struct plan){ ALL_KINDS, 1000, 16, false });
}

PAIR(mixed_both_ways)
{
	run(s, (struct plan){ ALL_KINDS, 200, 21, true });
}

/* The queue and its EVD are exactly as deep as the window. */
PAIR(slot_is_free_once_its_completion_is_taken)
{
	struct buf buf = new_buf(s, 600), theirs = exchange_buf(s, buf);
	int window = set_depth(s, 4), total = 1000;

	join(s);
	for (int i = 0; s->active && i < total + window; i++) {
		if (i >= window)
			expect_done(s->request_evd, i - window, buf.size);
		if (i < total)
			OK(post_one(s->ep, i % 8 < 5 || !supports(s, READ) ? WRITE : READ,
				    whole(buf), whole_remote(theirs), i));
	}
	expect_empty(s->async_evd);
}
