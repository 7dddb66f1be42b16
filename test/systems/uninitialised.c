/* SPDX-License-Identifier: BSD-2-Clause */
/* For valgrind: what arrives in memory that was never initialised counts as initialised. */
#include <stdlib.h>

#include "test/conformance/fixture.h"

/* From a few bytes to what shm would have the kernel copy. */
static const size_t sizes[] = { 8, 3 * KIB, 200 * KIB };

static struct buf untouched_buf(const struct side *s, size_t size)
{
	void *bytes = malloc(size);

	CHECK(bytes);
	return register_memory(s, bytes, size, all_rights(s));
}

static void transfer(struct side *s, enum kind kind, size_t size)
{
	const bool receives = s->active == (kind == READ);
	struct buf mine = receives ? untouched_buf(s, size) : filled_buf(s, size, size);
	struct buf theirs = exchange_buf(s, mine);

	trying("a %s of %zu bytes", kind_name(kind), size);
	if (receives && kind == SEND)
		OK(post_recv(s->ep, whole(mine), 1));
	barrier(s);
	if (s->active)
		OK(post_one(s->ep, kind, whole(mine), whole_remote(theirs), 1));
	if (s->active || kind == SEND)
		expect_done(s->active ? s->request_evd : s->recv_evd, 1, size);
	barrier(s);
	if (!receives)
		return;
	expect_filled(mine.bytes, size, size);
	OK(dat_lmr_free(mine.lmr));
	free(mine.bytes);
}

PROCESS_PAIR(every_arrival_is_defined)
{
	join(s);
	for (enum kind kind = SEND; kind <= READ; kind++)
		for (size_t i = 0; i < COUNT(sizes); i++)
			transfer(s, kind, sizes[i]);
}
