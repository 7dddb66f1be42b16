/* SPDX-License-Identifier: BSD-2-Clause */
/* Connections between the processes of two users. */
#include <errno.h>
#include <sched.h>
#include <signal.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/un.h>
#include <unistd.h>

#include "test/conformance/datagram.h"
#include "test/shm/support.h"

enum {
	NOBODY = 65534 /* the default overflow id */
};

/* The saved id stays, so that the process can end as it began. */
static void become(uid_t user)
{
	if (setresuid(user, user, -1))
		skip("cannot become user %u: %s", user, strerror(errno));
	prctl(PR_SET_PDEATHSIG, SIGKILL);
}

/* The active end is the other user. Exactly one end does not admit the other. */
static void expect_refusal(struct side *s, bool admits)
{
	uid_t usual = getuid();
	pid_t other = exchange_pid(s);
	struct contact peer;

	s = open_named(s, admits ? "public" : "plain");
	if (s->active)
		become(OTHER_UID);
	peer = exchange_contact(s, s->active ? 0 : listen_on(s));
	if (s->active) {
		OK(connect_to(s->ep, peer, 0, NULL));
		expect_connection(s->conn_evd, DAT_CONNECTION_EVENT_NON_PEER_REJECTED, s->ep);
		become(usual);
	}
	barrier(s);
	expect_empty(s->cr_evd);
	if (!admits)
		expect_logged("refusing process %d, whose user is %u; users=any at both ends",
			      other, s->active ? usual : OTHER_UID);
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
		become(OTHER_UID);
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
	barrier(s);
	EQ(*(uint64_t *)mine.bytes, 7);
	become(usual);
}

PROCESS_PAIR(target_checks_an_untrusted_peers_key)
{
	uid_t usual = getuid();
	struct buf mine, theirs;

	s = open_named(s, "public");
	if (s->active)
		become(OTHER_UID);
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

CASE(control_page_is_not_shared_with_another)
{
	struct mock mock = mock_connect(open_named(s, "public"), OTHER_UID);

	EQ(mock.control, NULL);
	mock_close(mock);
}

static struct side *open_without_proc(const struct side *s)
{
	struct side *opened;

	if (unshare(CLONE_NEWNS) || mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) ||
	    mount("none", "/proc", "tmpfs", 0, NULL))
		skip("cannot hide /proc: %s", strerror(errno));
	opened = open_named(s, "plain");
	EQ(umount("/proc"), 0);
	return opened;
}

PROCESS_PAIR(own_is_trusted_without_proc)
{
	join(open_without_proc(s));
}

/* Sends an empty datagram, as `user`, to this process's only datagram endpoint. */
static void send_to_own_port(uid_t user)
{
	static const char prefix[] = "\0anydapl-datagram-", header[] = { 'u', 'd', 1, 0 };
	uid_t usual = getuid();

	for (int fd = 0; fd < 1024; fd++) {
		struct sockaddr_un name = { 0 };
		socklen_t size = sizeof(name);

		if (getsockname(fd, (struct sockaddr *)&name, &size) ||
		    memcmp(name.sun_path, prefix, sizeof(prefix) - 1) != 0)
			continue;
		become(user);
		EQ(sendto(fd, header, sizeof(header), 0, (struct sockaddr *)&name, size),
		   sizeof(header));
		for (int i = 0; i < 10; i++)
			pause_a_moment();
		become(usual);
		return;
	}
	fail("found no datagram socket");
}

/* Without /proc, the user "nobody" cannot be told from an unmapped user. */
CASE(datagram_of_an_ambiguous_id_is_dropped)
{
	s = use_datagrams(open_without_proc(s));
	OK(post_recv(s->ep, whole(new_buf(s, GRH)), 1));
	send_to_own_port(NOBODY);
	expect_empty(s->recv_evd);
	send_to_own_port(getuid());
	expect_done(s->recv_evd, 1, GRH);
}
