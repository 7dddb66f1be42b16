/* SPDX-License-Identifier: BSD-2-Clause */
/* Cases that go wrong on purpose, so that runner.test can see the runner report each way. */
#include <signal.h>
#include <unistd.h>

#include "test/conformance/fixture.h"

CASE(wrong_return)
{
	OK(dat_pz_free(s->pz));
}

CASE(wrong_subtype)
{
	FAILS_WITH(dat_pz_free(s->pz), DAT_INVALID_STATE, DAT_INVALID_STATE_EVD_IN_USE);
}

CASE(wrong_data)
{
	struct buf buf = filled_buf(s, 100, 1);

	buf.bytes[42] = BLANK;
	expect_filled(buf.bytes, buf.size, 1);
}

PROCESS_PAIR(passive_crashes)
{
	if (!s->active)
		raise(SIGABRT);
	barrier(s);
}

CASE(hangs)
{
	pause();
}

PAIR(skips)
{
	if (!s->active)
		need(s, "NO_SUCH_FEATURE");
	barrier(s);
}

CASE(passes)
{
	expect_working(s, connected_peer(s));
}
