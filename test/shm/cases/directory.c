/* SPDX-License-Identifier: BSD-2-Clause */
/* Connecting through a directory, as containers do that share only a volume. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/un.h>
#include <unistd.h>

#include "test/shm/support.h"

static struct sockaddr_un file_of(DAT_CONN_QUAL qual)
{
	struct sockaddr_un name = { .sun_family = AF_UNIX };

	snprintf(name.sun_path, sizeof(name.sun_path), "%s/anydapl-127.0.0.1-%" PRIu64,
		 getenv("SOCKET_DIR"), (uint64_t)qual);
	return name;
}

static bool exists(DAT_CONN_QUAL qual)
{
	const struct sockaddr_un name = file_of(qual);

	return !access(name.sun_path, F_OK);
}

/* What a listener leaves when it is killed. */
static void leave_stale_file(DAT_CONN_QUAL qual)
{
	const struct sockaddr_un name = file_of(qual);
	int fd = socket(AF_UNIX, SOCK_SEQPACKET, 0);

	EQ(bind(fd, (const struct sockaddr *)&name, sizeof(name)), 0);
	close(fd);
}

static DAT_RETURN listen_at(struct side *s, DAT_CONN_QUAL qual)
{
	s->qual = qual;
	return dat_psp_create(s->ia, qual, s->cr_evd, DAT_PSP_CONSUMER_FLAG, &s->psp);
}

PROCESS_PAIR(without_it_namespaces_are_apart)
{
	struct contact peer;

	leave_network();
	s = open_named(s, "plain");
	peer = exchange_contact(s, s->active ? 0 : listen_on(s));
	if (s->active) {
		connect_briefly(s, "127.0.0.1", peer.qual);
		expect_connection(s->conn_evd, DAT_CONNECTION_EVENT_NON_PEER_REJECTED, s->ep);
	}
	barrier(s);
	expect_empty(s->cr_evd);
}

PROCESS_PAIR(joins_namespaces_despite_a_stale_file)
{
	leave_network();
	s = open_named(s, "directory");
	if (!s->active) {
		leave_stale_file(1);
		OK(listen_at(s, 1));
	}
	join(s);
	transfer_all(s);
	if (!s->active) {
		CHECK(exists(1));
		OK(dat_psp_free(s->psp));
		CHECK(!exists(1));
	}
}

CASE(stale_file_is_no_listener)
{
	s = open_named(s, "directory");
	leave_stale_file(2);
	connect_briefly(s, "127.0.0.1", 2);
	expect_connection(s->conn_evd, DAT_CONNECTION_EVENT_NON_PEER_REJECTED, s->ep);
}

CASE(live_and_foreign_files_are_kept)
{
	struct side *first = open_named(s, "directory"), *second = open_named(s, "directory");
	const struct sockaddr_un ordinary = file_of(4);

	OK(listen_at(first, 3));
	FAILS(listen_at(second, 3), DAT_CONN_QUAL_IN_USE);
	connect_sides(second, first);
	EQ(mknod(ordinary.sun_path, S_IFREG | 0600, 0), 0);
	FAILS(listen_at(second, 4), DAT_CONN_QUAL_IN_USE);
	CHECK(exists(4));
}

static struct side *competitor;
static pthread_t competitor_thread;

static void *listen_as_competitor(void *unused)
{
	FAILS(listen_at(competitor, 5), DAT_CONN_QUAL_IN_USE);
	return unused;
}

static void start_competitor_before_listen(const struct seccomp_data *call)
{
	if (call->nr != SYS_listen)
		return;
	competitor_thread = start_thread(listen_as_competitor, NULL);
	pause_a_moment();
}

static void listen_first(struct side *s)
{
	OK(listen_at(s, 5));
}

/* Between bind() and listen() a socket refuses connections, just as a stale one does. */
CASE(new_file_is_not_taken_for_stale)
{
	s = open_named(s, "directory");
	competitor = open_named(s, "directory");
	watch_calls(listen_first, s, start_competitor_before_listen);
	EQ(pthread_join(competitor_thread, NULL), 0);
	connect_sides(competitor, s);
}

CASE(bad_one_is_named)
{
	FAILS(try_open("missing-dir"), DAT_INVALID_PARAMETER);
	expect_logged("dir=%s/missing: No such file or directory", getenv("SOCKET_DIR"));
	FAILS(try_open("file-dir"), DAT_INVALID_PARAMETER);
	expect_logged("dir=%s: Not a directory", getenv("DAT_OVERRIDE"));
	FAILS(listen_at(open_named(s, "long-dir"), 1), DAT_INVALID_PARAMETER);
	expect_logged("0000 is too long for the name of a socket");
}
