/* SPDX-License-Identifier: BSD-2-Clause */
/* Sends, writes and reads of every size, alignment and shape, one at a time and byte for byte. */
#include "test/conformance/fixture.h"

enum {
	GAP = 64, /* untouched bytes around each segment */
	MAX_SEGMENTS = 32,
	ROOM = (MAX_SEGMENTS + 1) * 2 * GAP,
};

struct transfer_ctx {
	struct side *s;
	enum kind kind;
	struct buf buf, word;
	uint8_t *message;
	uint64_t round;
};

struct shape {
	DAT_LMR_TRIPLET iov[MAX_SEGMENTS];
	int count;
	size_t extent;
};

static struct transfer_ctx new_transfer_ctx(struct side *s, enum kind kind, size_t largest)
{
	need_kind(s, kind);
	join(s);
	return (struct transfer_ctx){ .s = s,
				      .kind = kind,
				      .buf = new_buf(s, largest + ROOM),
				      .word = new_buf(s, 8),
				      .message = new_memory(largest) };
}

static uint8_t *start_of(DAT_LMR_TRIPLET segment)
{
	return (uint8_t *)(uintptr_t)segment.virtual_address;
}

/* Cuts `size` bytes unevenly, and differently at each end. Later segments lie lower in memory. */
static struct shape lay_out(const struct transfer_ctx *m, size_t size, int count, size_t skew)
{
	struct shape shape = { .count = count, .extent = GAP + skew };

	for (int i = count - 1; i >= 0; i--) {
		size_t length = i ? size / (i + 2 + m->s->active) : size;

		shape.iov[i] = local(m->buf, shape.extent, length);
		shape.extent += length + GAP;
		size -= length;
	}
	memset(m->buf.bytes, BLANK, shape.extent);
	return shape;
}

static void scatter(const struct shape *shape, const uint8_t *message)
{
	for (int i = 0; i < shape->count; message += shape->iov[i++].segment_length)
		memcpy(start_of(shape->iov[i]), message, shape->iov[i].segment_length);
}

static void expect_scattered(const struct shape *shape, const uint8_t *message)
{
	for (int i = 0; i < shape->count; message += shape->iov[i++].segment_length) {
		const uint8_t *start = start_of(shape->iov[i]);

		expect_same(start, message, shape->iov[i].segment_length);
		expect_blank(start - GAP, GAP);
		expect_blank(start + shape->iov[i].segment_length, GAP);
	}
}

static void move(struct transfer_ctx *m, size_t size, int segments, size_t skew)
{
	struct side *s = m->s;
	struct shape shape = lay_out(m, size, s->active || m->kind == SEND ? segments : 1, skew);
	DAT_RMR_TRIPLET mine = remote(m->buf, GAP + skew, size), theirs;
	uint64_t id = ++m->round;

	trying("%zu bytes in %d segments at offset %zu", size, shape.count, skew);
	fill(m->message, size, id);
	if (s->active != (m->kind == READ))
		scatter(&shape, m->message);
	if (!s->active && m->kind == SEND)
		OK(dat_ep_post_recv(s->ep, shape.count, shape.iov, cookie(id),
				    DAT_COMPLETION_DEFAULT_FLAG));
	if (!s->active && m->kind == WRITE_IMMED)
		OK(post_recv(s->ep, whole(m->word), id));
	exchange(s, &mine, &theirs, sizeof(mine));

	if (s->active) {
		struct shape posted = shape;

		OK(post(s->ep, m->kind, posted.count, posted.iov, theirs, id,
			DAT_COMPLETION_DEFAULT_FLAG));
		/* The provider has its own copy of the vector. */
		explicit_bzero(&posted, sizeof(posted));
		expect_done(s->request_evd, id, size);
		expect_scattered(&shape, m->message);
		/* After the completion the buffer may be reused. */
		memset(m->buf.bytes, 0, shape.extent);
	} else if (m->kind == SEND) {
		expect_done(s->recv_evd, id, size);
	} else if (m->kind == WRITE_IMMED) {
		expect_status(s->recv_evd, id, DAT_DTO_SUCCESS);
	}
	if (m->kind == WRITE)
		sync_by_send(s);
	if (m->kind == READ)
		barrier(s);
	if (!s->active)
		expect_scattered(&shape, m->message);
}

static void sizes(struct side *s, enum kind kind)
{
	size_t largest = size_limit(s, 4 * MIB + 1);
	struct transfer_ctx m = new_transfer_ctx(s, kind, largest);

	/* Every size that a provider might send inline, or within a cache line or two. */
	for (size_t size = 0; size <= 130; size++)
		move(&m, size, 1, 0);
	for (size_t power = 256; power <= largest; power *= 2)
		for (size_t size = power - 1; size <= MIN(power + 1, largest); size++)
			move(&m, size, 1, 0);
}

static void unaligned(struct side *s, enum kind kind)
{
	static const size_t size[] = { 1, 7, 13, 250, 4099, 70001, 300007 };
	static const size_t skew[][2] = { { 0, 1 }, { 1, 0 }, { 3, 5 }, { 7, 7 }, { 63, 17 } };
	struct transfer_ctx m = new_transfer_ctx(s, kind, size[COUNT(size) - 1]);

	for (size_t i = 0; i < COUNT(size); i++)
		for (size_t j = 0; j < COUNT(skew); j++)
			move(&m, size_limit(s, size[i]), 1, skew[j][s->active]);
}

static void segments(struct side *s, enum kind kind)
{
	static const size_t size[] = { 3, 40, 1000, 20000, MIB + 3 };
	DAT_EP_ATTR *attr = &s->ep_attr;
	int most = MIN(MAX_SEGMENTS, s->attr.max_iov_segments_per_dto);
	struct transfer_ctx m;

	attr->max_recv_iov = attr->max_request_iov = most;
	attr->max_rdma_read_iov = MIN(most, s->attr.max_iov_segments_per_rdma_read);
	attr->max_rdma_write_iov = MIN(most, s->attr.max_iov_segments_per_rdma_write);
	if (kind != SEND)
		most = kind == READ ? attr->max_rdma_read_iov : attr->max_rdma_write_iov;
	if (most < 2)
		skip("the adapter's limit is one segment");
	renew_ep(s);
	m = new_transfer_ctx(s, kind, size[COUNT(size) - 1]);
	for (size_t i = 0; i < COUNT(size); i++) {
		move(&m, size_limit(s, size[i]), 2, i);
		move(&m, size_limit(s, size[i]), MIN(3, most), i);
		move(&m, size_limit(s, size[i]), most, i);
	}
}

PAIR(send_sizes)
{
	sizes(s, SEND);
}

MEMORY_PAIR(send_unaligned)
{
	unaligned(s, SEND);
}

PAIR(send_segments)
{
	segments(s, SEND);
}

MEMORY_PAIR(write_sizes)
{
	sizes(s, WRITE);
}

MEMORY_PAIR(write_unaligned)
{
	unaligned(s, WRITE);
}

MEMORY_PAIR(write_segments)
{
	segments(s, WRITE);
}

MEMORY_PAIR(read_sizes)
{
	sizes(s, READ);
}

MEMORY_PAIR(read_unaligned)
{
	unaligned(s, READ);
}

MEMORY_PAIR(read_segments)
{
	segments(s, READ);
}

PAIR(immed_sizes)
{
	sizes(s, WRITE_IMMED);
}

MEMORY_PAIR(immed_segments)
{
	segments(s, WRITE_IMMED);
}
