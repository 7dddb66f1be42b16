/* SPDX-License-Identifier: BSD-2-Clause */
/* Connections between the processes of two users. */
#include <errno.h>
#include <signal.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "test/shm/support.h"

/* The saved id stays, so that the process can end as it began. */
static void become(uid_t user)
{
	if (setresuid(user, user, -1))
		skip("cannot become user %u: %s", user, strerror(errno));
	prctl(PR_SET_PDEATHSIG, SIGKILL);
}

/* The active end is the stranger. Exactly one end does not admit the other. */
static void expect_refusal(struct side *s, bool admits)
{
	uid_t usual = getuid();
	pid_t other = exchange_pid(s);
	struct contact peer;

	s = open_named(s, admits ? "public" : "plain");
	if (s->active)
		become(STRANGER);
	peer = exchange_contact(s, s->active ? 0 : listen_on(s));
	if (s->active) {
		OK(connect_to(s->ep, peer, 0, NULL));
		expect_connection(s->conn_evd, DAT_CONNECTION_EVENT_NON_PEER_REJECTED, s->ep);
		become(usual);
	}
	meet(s);
	expect_empty(s->cr_evd);
	if (!admits)
		expect_logged("refusing process %d, whose user is %u; users=any at both ends",
			      other, s->active ? usual : STRANGER);
}

PROCESS_PAIR(listener_refuses_another)
{
	expect_refusal(s, s->active);
}

PROCESS_PAIR(initiator_refuses_another)
{
	expect_refusal(s, !s->active);
}

PROCESS_PAIR(another_gets_only_the_ring)
{
	uid_t usual = getuid();
	struct buf mine, theirs;
	DAT_RMR_TRIPLET word;
	void *pointer;

	s = open_named(s, "public");
	if (s->active)
		become(STRANGER);
	join(s);
	transfer_all(s);
	EQ(attach_calls, 0);

	mine = shareable_buf(s, 16);
	theirs = exchange_buf(s, mine);
	word = remote(theirs, 0, 8);
	FAILS(dat_ext_direct_pointer(s->ep, &word, DAT_MEM_PRIV_REMOTE_READ_FLAG, &pointer),
	      DAT_MODEL_NOT_SUPPORTED);
	OK(post_one(s->ep, FETCH_ADD, local(mine, 8, 8), word, 7));
	expect_done(s->request_evd, 7, 8);
	meet(s);
	EQ(*(uint64_t *)mine.bytes, 7);
	become(usual);
}

PROCESS_PAIR(target_checks_a_strangers_key)
{
	uid_t usual = getuid();
	struct buf mine, theirs;

	s = open_named(s, "public");
	if (s->active)
		become(STRANGER);
	join(s);
	mine = register_memory(s, new_memory(200), 100, all_rights(s));
	theirs = exchange_buf(s, mine);
	if (s->active) {
		fill(mine.bytes, mine.size, 1);
		OK(post_write(s->ep, whole(mine), remote(theirs, 1, 100), 1));
	}
	expect_connection(s->conn_evd, DAT_CONNECTION_EVENT_BROKEN, s->ep);
	if (!s->active)
		expect_blank(mine.bytes, 200);
	become(usual);
}

CASE(board_is_not_shown_to_another)
{
	struct mock mock = mock_connect(open_named(s, "public"), STRANGER);

	EQ(mock.board, NULL);
	mock_close(mock);
}
