/* SPDX-License-Identifier: BSD-2-Clause */
/* Field 7 of an entry. dir=, single_copy= and users= have topics of their own. */
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include "test/shm/support.h"

CASE(unknown_key_is_named)
{
	FAILS(try_open("unknown-key"), DAT_INVALID_PARAMETER);
	expect_logged("anydapl: unknown-key: unknown parameter 'colour'; the shm provider takes "
		      "single_copy, ptracer, dir, immed, users");
}

CASE(bad_value_is_named)
{
	FAILS(try_open("bad-value"), DAT_INVALID_PARAMETER);
	expect_logged("parameter 'single_copy' takes on|off, not 'maybe'");
}

CASE(contradiction_is_named)
{
	FAILS(try_open("two-values"), DAT_INVALID_PARAMETER);
	expect_logged("parameter 'users' is both 'any' and 'same'");
}

CASE(extra_word_is_named)
{
	FAILS(try_open("extra-word"), DAT_INVALID_PARAMETER);
	expect_logged("unexpected 'more' in the parameters");
}

CASE(defaults_may_be_spelt_out)
{
	struct side *peer = open_named(s, "defaults");

	EQ_TEXT(attribute(peer, DAT_ATTR_IMMED_DATA_MODE), "native");
	EQ(immed_size(peer), 8);
	connect_sides(s, peer);
	expect_working(s, peer);
}

CASE(emulated_immediate_is_a_message)
{
	struct side *sender = open_named(s, "emulated");
	struct buf from = filled_buf(sender, 100, 1), to = new_buf(s, 100), value = new_buf(s, 4);

	EQ_TEXT(attribute(sender, DAT_ATTR_IMMED_DATA_MODE), "emulated");
	EQ(immed_size(sender), 4);
	connect_sides(sender, s);
	OK(post_recv(s->ep, whole(value), 1));
	OK(post_one(sender->ep, WRITE_IMMED, whole(from), whole_remote(to), 0x01020304));
	expect_done(s->recv_evd, 1, 4);
	expect_same(value.bytes, "\1\2\3\4", 4);
	expect_filled(to.bytes, to.size, 1);
}

static unsigned int loosenings;

static void see_loosening(const struct seccomp_data *call)
{
	loosenings += call->nr == SYS_prctl && call->args[0] == PR_SET_PTRACER &&
		      (unsigned long)call->args[1] == PR_SET_PTRACER_ANY;
}

static void open_plain(struct side *s)
{
	(void)s;
	OK(try_open("plain"));
}

static void open_traceable(struct side *s)
{
	(void)s;
	OK(try_open("traceable"));
}

CASE(yama_is_loosened_only_on_request)
{
	watch_calls(open_plain, s, see_loosening);
	EQ(loosenings, 0);
	watch_calls(open_traceable, s, see_loosening);
	EQ(loosenings, 1);
}
