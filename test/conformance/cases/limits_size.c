/* SPDX-License-Identifier: BSD-2-Clause */
/* The sizes and addresses that dat_ia_query() reports can be reached. */
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include "test/conformance/fixture.h"

#define PERIOD (4 * MIB)
#define MARK ((size_t)1000)

/* A size that would take longer than this to transfer is not tested in full. */
enum {
	MICROSECONDS = 2000000
};

/* How much of `wanted` each of two regions may be. */
static size_t reachable(const struct side *s, uint64_t wanted)
{
	struct rlimit locked;

	if (!has(s, DAT_ATTR_REGISTRATION_PINS))
		return MIN(wanted, SIZE_MAX / 16);
	EQ(getrlimit(RLIMIT_MEMLOCK, &locked), 0);
	return MIN(wanted, MIN(4 * PERIOD, locked.rlim_cur / 4));
}

/* Costs little memory, since all but its first and last few megabytes are the same pages. */
static struct buf huge_buf(const struct side *s, size_t size)
{
	uint8_t *bytes = mmap(NULL, size, PROT_READ | PROT_WRITE,
			      MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
	int fd = memfd_create("vast", MFD_CLOEXEC);

	CHECK(bytes != MAP_FAILED && fd >= 0 && !ftruncate(fd, PERIOD));
	for (size_t at = PERIOD; at + 2 * PERIOD < size; at += PERIOD)
		CHECK(mmap(bytes + at, PERIOD, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED, fd,
			   0) != MAP_FAILED);
	close(fd);
	return register_memory(s, bytes, size, DAT_MEM_PRIV_ALL_FLAG);
}

static void free_huge(struct buf buf)
{
	OK(dat_lmr_free(buf.lmr));
	EQ(munmap(buf.bytes, buf.size), 0);
}

/* Moves `size` bytes between regions that are a byte longer, and returns how long that took. */
static uint64_t move(const struct side *s, const struct side *peer, enum kind kind, size_t size,
		     bool is_limit)
{
	struct buf mine = huge_buf(s, size + 1), theirs = huge_buf(peer, size + 1);
	uint8_t *from = kind == READ ? theirs.bytes : mine.bytes;
	uint8_t *to = kind == READ ? mine.bytes : theirs.bytes;
	size_t mark = MIN(MARK, size / 2);
	uint64_t start = now();

	trying("a %s of %zu bytes", kind_name(kind), size);
	fill(from, mark, 1);
	fill(from + size - mark, mark, 2);
	to[size] = BLANK;
	tsan_synchronize(peer->ep);
	if (is_limit)
		FAILS(post_one(s->ep, kind, whole(mine), whole_remote(theirs), 1),
		      DAT_LENGTH_ERROR);
	if (kind == SEND)
		OK(post_recv(peer->ep, whole(theirs), 1));
	OK(post_one(s->ep, kind, local(mine, 0, size), remote(theirs, 0, size), 1));
	expect_done(s->request_evd, 1, size);
	if (kind == SEND)
		expect_done(peer->recv_evd, 1, size);
	expect_working(s, peer);
	expect_filled(to, mark, 1);
	expect_filled(to + size - mark, mark, 2);
	expect_blank(to + size, 1);
	free_huge(mine);
	free_huge(theirs);
	return now() - start;
}

static void move_most(struct side *s, enum kind kind, DAT_SEG_LENGTH *field)
{
	const uint64_t limit = *field;
	size_t most = reachable(s, MIN(limit, UINT32_MAX - 1)), size = MIN(most, PERIOD);
	struct side *peer = connected_peer(s);
	DAT_EP_HANDLE ep;

	if (limit < UINT32_MAX) {
		++*field;
		FAILS(dat_ep_create(s->ia, s->pz, NULL, NULL, NULL, &s->ep_attr, &ep),
		      DAT_INVALID_PARAMETER);
	}
	while (move(s, peer, kind, size, size == limit) < MICROSECONDS / 8 && size < most)
		size = MIN(8 * (uint64_t)size, most);
}

CASE(max_message_size)
{
	move_most(s, SEND, &s->ep_attr.max_message_size);
}

CASE(max_rdma_size_of_a_write)
{
	move_most(s, WRITE, &s->ep_attr.max_rdma_size);
}

CASE(max_rdma_size_of_a_read)
{
	need_kind(s, READ);
	move_most(s, READ, &s->ep_attr.max_rdma_size);
}

static void write_to_the_end(const struct side *s, const struct side *peer, struct buf target)
{
	struct buf from = filled_buf(s, MARK, 1);

	OK(post_write(s->ep, whole(from), remote(target, target.size - MARK, MARK), 1));
	expect_done(s->request_evd, 1, MARK);
	expect_working(s, peer);
	expect_filled(target.bytes + target.size - MARK, MARK, 1);
}

CASE(max_lmr_block_size)
{
	struct side *peer = connected_peer(s);
	struct buf target = huge_buf(peer, reachable(s, s->attr.max_lmr_block_size));

	write_to_the_end(s, peer, target);
	free_huge(target);
}

/* A process has no higher addresses than those of its first stack. */
CASE(max_addresses)
{
	struct side *peer = connected_peer(s);
	uint8_t stack[MARK];
	DAT_VADDR last = (uintptr_t)&stack[MARK - 1];
	struct buf target;

	if (last > s->attr.max_lmr_virtual_address || last > s->attr.max_rmr_target_address)
		skip("the stack lies above the highest address");
	target = register_memory(peer, stack, MARK, DAT_MEM_PRIV_ALL_FLAG);
	write_to_the_end(s, peer, target);
	OK(dat_lmr_free(target.lmr));
}
