/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Another user sends a descriptor whose last close blocks, in each possible way. The passive end is
 * stopped meanwhile, so that the last reference is sure to be its own.
 */
#include <fcntl.h>
#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <sys/un.h>
#include <unistd.h>

#include "test/conformance/datagram.h"
#include "test/shm/support.h"

enum {
	/* Outlasts the case. */
	LINGER_SECONDS = 600,
	MAX_STUCK = 64,
	MAX_THREADS = MAX_STUCK + SHM_BACKLOG / 2,
};

/* Closing the result blocks on data that is never read, until `*other_end` is closed. */
static int lingering_socket(int *other_end)
{
	struct sockaddr_in addr = { .sin_family = AF_INET, .sin_addr = { htonl(INADDR_LOOPBACK) } };
	const struct linger linger = { true, LINGER_SECONDS };
	int listener = socket(AF_INET, SOCK_STREAM, 0), fd = socket(AF_INET, SOCK_STREAM, 0);
	static const char bytes[64 << 10];

	EQ(setsockopt(fd, SOL_SOCKET, SO_SNDBUF, &(int){ sizeof(bytes) }, sizeof(int)), 0);
	EQ(setsockopt(listener, SOL_SOCKET, SO_RCVBUF, &(int){ 1 }, sizeof(int)), 0);
	EQ(bind(listener, (struct sockaddr *)&addr, sizeof(addr)), 0);
	EQ(getsockname(listener, (struct sockaddr *)&addr, &(socklen_t){ sizeof(addr) }), 0);
	EQ(listen(listener, 1), 0);
	EQ(connect(fd, (struct sockaddr *)&addr, sizeof(addr)), 0);
	AT_LEAST(send(fd, bytes, sizeof(bytes), MSG_DONTWAIT), 16 * KIB);
	EQ(setsockopt(fd, SOL_SOCKET, SO_LINGER, &linger, sizeof(linger)), 0);
	*other_end = listener;
	return fd;
}

/* Returns the descriptor that, while open, keeps the sent one's close blocking. */
static int send_blocking_fd(int socket, const void *bytes, size_t size)
{
	int other_end, file = lingering_socket(&other_end);

	mock_send(socket, bytes, size, file);
	close(file);
	return other_end;
}

/* A copy of the passive end's address, for the mock to connect to. */
static struct side listener_of(struct side *s)
{
	DAT_CONN_QUAL qual = exchange_contact(s, listen_on(s)).qual;
	struct side listener = *s;

	listener.qual = qual;
	return listener;
}

static void send_request(struct side *s)
{
	const struct shm_handshake request = mock_handshake(SHM_REQUEST);
	struct side listener = listener_of(s);
	pid_t other = exchange_pid(s);

	if (s->active) {
		stop_process(other);
		send_blocking_fd(mock_connect_socket(&listener, OTHER_UID), &request,
				 sizeof(request));
		EQ(kill(other, SIGCONT), 0);
	}
	barrier(s);
}

/* The adapter's thread must handle the untrusted peer's request before it gets to this one. */
static void expect_service(struct side *s)
{
	join(s);
	sync_by_send(s);
}

PROCESS_PAIR(in_a_refused_request)
{
	send_request(s);
	expect_service(s);
}

PROCESS_PAIR(in_an_admitted_request)
{
	s = open_named(s, "public");
	send_request(s);
	expect_service(s);
}

/* A stopped listener queues few clients, so most connect before it stops and send afterwards. */
static void send_too_many_requests(struct side *s)
{
	const struct shm_handshake request = mock_handshake(SHM_REQUEST);
	struct side listener = listener_of(s);
	pid_t other = exchange_pid(s);
	struct shm_handshake answer;
	int early[MAX_STUCK], last;

	if (!s->active)
		return;
	for (size_t i = 0; i < COUNT(early); i++)
		early[i] = mock_connect_socket(&listener, OTHER_UID);
	/* Once this one is refused, those before it have been admitted. */
	last = mock_connect_socket(&listener, geteuid());
	mock_send(last, "", 1, -1);
	mock_receive(last, &answer);
	stop_process(other);
	for (size_t i = 0; i < COUNT(early); i++)
		send_blocking_fd(early[i], &request, sizeof(request));
	EQ(kill(other, SIGCONT), 0);
	for (size_t i = 0; i < COUNT(early); i++)
		mock_receive(early[i], &answer);
	for (int i = 0; i < SHM_BACKLOG; i++)
		send_blocking_fd(mock_connect_socket(&listener, OTHER_UID), &request,
				 sizeof(request));
}

/* Then clients are left waiting, and freeing the service point has to drop theirs. */
PROCESS_PAIR(too_many_hold_up_only_new_requests)
{
	s = open_named(s, "public");
	join(s);
	send_too_many_requests(s);
	barrier(s);
	if (!s->active) {
		uint64_t deadline = now() + max_wait;

		expect_logged("have to wait: another user has sent descriptors");
		OK(dat_psp_free(s->psp));
		/* The threads that close an empty socket exit by themselves. */
		while (count_files("/proc/self/task/*") > MAX_THREADS && now() < deadline)
			usleep(1000);
		BETWEEN(count_files("/proc/self/task/*"), MAX_STUCK, MAX_THREADS);
		OK(dat_psp_create(s->ia, s->qual, s->cr_evd, DAT_PSP_CONSUMER_FLAG, &s->psp));
	}
	sync_by_send(s);
}

static void ring_with_a_descriptor(struct side *s)
{
	const struct shm_handshake request = mock_handshake(SHM_REQUEST);
	struct shm_handshake answer;
	struct side listener = listener_of(s);
	pid_t other = exchange_pid(s);

	if (s->active) {
		int socket = mock_connect_socket(&listener, OTHER_UID);

		mock_send(socket, &request, sizeof(request),
			  mock_file(SHM_SEGMENT_SIZE, 0, F_SEAL_SHRINK));
		mock_receive(socket, &answer);
		stop_process(other);
		send_blocking_fd(socket, "", 1);
		EQ(kill(other, SIGCONT), 0);
	} else {
		OK(dat_cr_accept(expect_request(s->cr_evd), s->ep, 0, NULL));
		expect_connection(s->conn_evd, DAT_CONNECTION_EVENT_ESTABLISHED, s->ep);
		expect_connection(s->conn_evd, DAT_CONNECTION_EVENT_BROKEN, s->ep);
		renew_ep(s);
	}
}

PROCESS_PAIR(with_a_doorbell)
{
	s = open_named(s, "public");
	ring_with_a_descriptor(s);
	expect_service(s);
}

static int connect_port(uint32_t qpn)
{
	struct sockaddr_un name = { .sun_family = AF_UNIX };
	int length = sprintf(name.sun_path + 1, "anydapl-datagram-%" PRIu32, qpn);
	int fd = socket(AF_UNIX, SOCK_DGRAM, 0);

	EQ(connect(fd, (struct sockaddr *)&name,
		   offsetof(struct sockaddr_un, sun_path) + 1 + length),
	   0);
	return fd;
}

/* The first is read, and the endpoint is freed with the rest in its socket. */
PROCESS_PAIR(with_datagrams)
{
	DAT_IB_ADDR_HANDLE peer = resolve_pair(use_datagrams(s));
	pid_t other = exchange_pid(s);

	if (s->active) {
		stop_process(other);
		for (int i = 0; i < 8; i++)
			send_blocking_fd(connect_port(peer.qpn), "", 1);
		EQ(kill(other, SIGCONT), 0);
	}
	barrier(s);
	pause_a_moment();
	OK(dat_ep_free(s->ep));
	barrier(s);
}

PROCESS_PAIR(datagrams_behind_one_wait_and_are_not_lost)
{
	DAT_IB_ADDR_HANDLE peer = resolve_pair(use_datagrams(s));
	struct buf buf = new_buf(s, GRH + 8);
	pid_t other = exchange_pid(s);
	int blocker = -1;

	if (!s->active)
		OK(post_recv(s->ep, whole(buf), 1));
	barrier(s);
	if (s->active) {
		stop_process(other);
		blocker = send_blocking_fd(connect_port(peer.qpn), "", 1);
		OK(post_datagram(s, local(buf, 0, 8), peer, 1));
		expect_done(s->request_evd, 1, 8);
		EQ(kill(other, SIGCONT), 0);
	}
	barrier(s);
	for (int i = 0; i < 10; i++)
		pause_a_moment();
	expect_empty(s->recv_evd);
	barrier(s);
	if (s->active)
		close(blocker);
	else
		expect_done(s->recv_evd, 1, GRH + 8);
	barrier(s);
}
