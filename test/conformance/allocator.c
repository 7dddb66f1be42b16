/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * A program whose free() calls DAT, as MVAPICH2's does to empty its registration cache. A free
 * under the adapter's lock is a deadlock, so the runner's watchdog fails the case.
 */
#include <stdlib.h>

#include "test/conformance/fixture.h"

static _Atomic(DAT_LMR_HANDLE) watched;
static atomic_ulong calls;

#ifndef __SANITIZE_ADDRESS__
void __libc_free(void *block);

__attribute__((visibility("default"))) void free(void *ptr)
{
	static _Thread_local bool inside;
	DAT_LMR_HANDLE lmr = watched;
	DAT_LMR_PARAM param;

	__libc_free(ptr);
	if (!ptr || !lmr || inside)
		return;
	inside = true;
	calls += !dat_lmr_query(lmr, DAT_LMR_FIELD_ALL, &param);
	inside = false;
}
#endif

static void watch(const struct side *s)
{
#ifdef __SANITIZE_ADDRESS__
	skip("AddressSanitizer has its own free()");
#endif
	watched = new_buf(s, 1).lmr;
}

static void stop_watching(void)
{
	free(strdup("a call of the program's own"));
	watched = NULL;
	AT_LEAST(calls, 1);
}

static void transfer(struct side *s, size_t size)
{
	struct buf out = filled_buf(s, size, 1), in = new_buf(s, size), sink = new_buf(s, size);
	struct buf theirs = exchange_buf(s, out);

	/* The send comes before its receive. */
	OK(post_send(s->ep, whole(out), 1));
	barrier(s);
	OK(post_recv(s->ep, whole(in), 2));
	expect_done(s->recv_evd, 2, size);
	expect_done(s->request_evd, 1, size);
	OK(post_read(s->ep, whole(sink), whole_remote(theirs), 3));
	expect_done(s->request_evd, 3, size);
	expect_filled(in.bytes, size, 1);
	expect_filled(sink.bytes, size, 1);
	barrier(s);
	OK(dat_lmr_free(out.lmr));
}

PROCESS_PAIR(free_may_call_dat)
{
	watch(s);
	for (int round = 0; round < 2; round++) {
		join_both_ways(s);
		for (size_t size = 1; size <= 4 * MIB; size *= 8)
			transfer(s, size);
		barrier(s);
		if (s->active)
			OK(dat_ep_disconnect(s->ep, DAT_CLOSE_GRACEFUL_FLAG));
		expect_ending(s->conn_evd, s->ep);
		renew_ep(s);
	}
	stop_watching();
}
