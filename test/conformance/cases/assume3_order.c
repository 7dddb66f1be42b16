/* SPDX-License-Identifier: BSD-2-Clause */
/* Programs written for hardware assume that requests take effect in the order of posting. */
#include "test/conformance/fixture.h"

/* Sizes far enough apart that a provider would use a different path for each. */
static const size_t sizes[] = { 8, 3000, 40 * KIB, 400 * KIB };

#define LARGEST (sizes[COUNT(sizes) - 1])

/*
 * Two requests target the same memory, for each pair of sizes. The second one's data must remain.
 */
static void second_wins(struct side *s, enum kind first, enum kind second)
{
	struct buf early = filled_buf(s, LARGEST, 1), late = filled_buf(s, LARGEST, 2);
	struct buf target = new_buf(s, LARGEST), theirs = exchange_buf(s, target);

	join(s);
	for (size_t i = 0; i < COUNT(sizes) * COUNT(sizes); i++) {
		size_t a = size_limit(s, sizes[i / COUNT(sizes)]);
		size_t b = size_limit(s, sizes[i % COUNT(sizes)]);
		/* Both ranges end at the same byte, which the first request writes last. */
		size_t at_a = LARGEST - a, at_b = LARGEST - b;

		trying("%zu bytes, then %zu", a, b);
		memset(target.bytes, BLANK, target.size);
		if (!s->active && first == SEND)
			OK(post_recv(s->ep, local(target, at_a, a), 1));
		if (!s->active && second == SEND)
			OK(post_recv(s->ep, local(target, at_b, b), 2));
		barrier(s);
		if (s->active) {
			OK(post_one(s->ep, first, local(early, 0, a), remote(theirs, at_a, a), 1));
			OK(post_one(s->ep, second, local(late, 0, b), remote(theirs, at_b, b), 2));
		}
		if (s->active || first == SEND)
			expect_done(s->active ? s->request_evd : s->recv_evd, 1, a);
		if (s->active || second == SEND)
			expect_done(s->active ? s->request_evd : s->recv_evd, 2, b);
		sync_by_send(s);
		if (!s->active) {
			expect_filled(target.bytes + at_b, b, 2);
			expect_filled(target.bytes + at_a, a > b ? a - b : 0, 1);
		}
	}
}

MEMORY_PAIR(write_after_write)
{
	second_wins(s, WRITE, WRITE);
}

MEMORY_PAIR(write_after_send)
{
	second_wins(s, SEND, WRITE);
}

MEMORY_PAIR(send_after_write)
{
	second_wins(s, WRITE, SEND);
}

static void flag_follows(struct side *s, enum kind kind)
{
	struct buf data = new_buf(s, LARGEST), flag = new_buf(s, 1);
	struct buf their_data = exchange_buf(s, data), their_flag = exchange_buf(s, flag);

	join(s);
	for (uint8_t round = 0; round < 40; round++) {
		size_t size = size_limit(s, sizes[round % COUNT(sizes)]);

		trying("%zu bytes", size);
		if (s->active) {
			fill(data.bytes, size, round);
			*flag.bytes = round;
		} else if (kind == SEND) {
			OK(post_recv(s->ep, whole(data), 1));
		}
		barrier(s);
		if (s->active) {
			OK(post_one(s->ep, kind, local(data, 0, size), whole_remote(their_data),
				    1));
			OK(post_write(s->ep, whole(flag), whole_remote(their_flag), 2));
			expect_done(s->request_evd, 1, size);
			expect_done(s->request_evd, 2, 1);
		} else {
			await_byte(flag.bytes, round);
			tsan_synchronize(s->ep);
			expect_filled(data.bytes, size, round);
			if (kind == SEND)
				expect_done(s->recv_evd, 1, size);
		}
	}
}

MEMORY_PAIR(flag_after_write)
{
	flag_follows(s, WRITE);
}

MEMORY_PAIR(flag_after_send)
{
	flag_follows(s, SEND);
}

MEMORY_PAIR(read_after_write)
{
	struct buf buf = new_buf(s, LARGEST), back = new_buf(s, LARGEST);
	struct buf theirs = exchange_buf(s, buf);

	need_kind(s, READ);
	join(s);
	for (size_t i = 0; s->active && i < COUNT(sizes) * COUNT(sizes); i++) {
		size_t written = size_limit(s, sizes[i / COUNT(sizes)]);
		size_t read = size_limit(s, sizes[i % COUNT(sizes)]), both = MIN(written, read);

		trying("%zu bytes, then %zu", written, read);
		fill(buf.bytes + LARGEST - written, written, i);
		OK(post_write(s->ep, local(buf, LARGEST - written, written),
			      remote(theirs, LARGEST - written, written), 1));
		OK(post_read(s->ep, local(back, LARGEST - read, read),
			     remote(theirs, LARGEST - read, read), 2));
		expect_done(s->request_evd, 1, written);
		expect_done(s->request_evd, 2, read);
		expect_same(back.bytes + LARGEST - both, buf.bytes + LARGEST - both, both);
	}
}

MEMORY_PAIR(atomic_between_write_and_read)
{
	struct buf buf = new_buf(s, LARGEST), results = new_buf(s, 16);
	struct buf theirs = exchange_buf(s, buf);
	const uint64_t *result = (const uint64_t *)results.bytes;

	need_kind(s, FETCH_ADD);
	need_kind(s, READ);
	join(s);
	for (size_t i = 0; s->active && i < COUNT(sizes); i++) {
		size_t size = size_limit(s, sizes[i]) / 8 * 8;
		const uint64_t *last = (const uint64_t *)(buf.bytes + size) - 1;

		trying("%zu bytes", size);
		fill(buf.bytes, size, i);
		OK(post_write(s->ep, local(buf, 0, size), whole_remote(theirs), 0));
		OK(post_one(s->ep, FETCH_ADD, local(results, 0, 8), remote(theirs, size - 8, 8),
			    1));
		OK(post_read(s->ep, local(results, 8, 8), remote(theirs, size - 8, 8), 2));
		for (uint64_t id = 0; id < 3; id++)
			expect_status(s->request_evd, id, DAT_DTO_SUCCESS);
		EQ(result[0], *last);
		EQ(result[1], *last + 1);
	}
}
