/* SPDX-License-Identifier: BSD-2-Clause */
/* Peers of another version, peers that send malformed data, and counts that wrap. */
#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include "test/shm/support.h"

static void expect_version_named(void)
{
	expect_logged("process %d speaks version %d of the shm protocol with %zu-bit words, "
		      "and we speak version %d",
		      getpid(), SHM_VERSION + 1, sizeof(void *) * 8, SHM_VERSION);
}

/* The refusal carries our version, for the other end's message. */
static void expect_refused(struct side *s, struct shm_handshake request, size_t size, int file)
{
	int socket = mock_connect_socket(s, geteuid());
	struct shm_handshake answer;

	mock_send(socket, &request, size, file);
	EQ(mock_receive(socket, &answer), -1);
	EQ(answer.type, SHM_REFUSE);
	EQ(answer.version, SHM_VERSION);
	expect_empty(s->cr_evd);
	close(socket);
}

static void expect_still_listening(struct side *s)
{
	struct side *peer = open_side();

	connect_sides(peer, s);
	expect_working(peer, s);
}

CASE(listener_names_another_version)
{
	struct shm_handshake request = mock_handshake(SHM_REQUEST);

	/* Only what precedes the type is the same in every version. */
	request.version++;
	expect_refused(s, request, offsetof(struct shm_handshake, type), -1);
	expect_version_named();
	expect_still_listening(s);
}

CASE(initiator_names_another_version)
{
	struct shm_handshake request, answer = mock_handshake(SHM_REFUSE);
	DAT_CONN_QUAL qual = (DAT_CONN_QUAL)getpid() << 32;
	int listener = mock_listen(qual), socket;

	OK(start_connect(s->ep, s, qual));
	socket = accept(listener, NULL, NULL);
	close(mock_receive(socket, &request));
	answer.version++;
	mock_send(socket, &answer, sizeof(answer), -1);
	close(socket);
	close(listener);
	expect_connection(s->conn_evd, DAT_CONNECTION_EVENT_NON_PEER_REJECTED, s->ep);
	expect_version_named();
}

/* The first attempts fill its backlog, and the rest are retried with ever longer pauses. */
CASE(busy_listener_is_tried_for_the_whole_timeout)
{
	static const DAT_TIMEOUT timeouts[] = { 1, 1, 500, 20000, 140000, 300000 };
	DAT_CONN_QUAL qual = (DAT_CONN_QUAL)getpid() << 32;
	int listener = mock_listen(qual);

	for (size_t i = 0; i < COUNT(timeouts); i++) {
		uint64_t start = now();

		OK(dat_ep_connect(s->ep, s->attr.ia_address_ptr, qual, timeouts[i], 0, NULL,
				  DAT_QOS_BEST_EFFORT, DAT_CONNECT_DEFAULT_FLAG));
		expect_connection(s->conn_evd, DAT_CONNECTION_EVENT_TIMED_OUT, s->ep);
		AT_LEAST(now() - start, timeouts[i]);
		OK(dat_ep_reset(s->ep));
	}
	close(listener);
}

CASE(bad_handshakes_are_refused)
{
	int file = mock_file(SHM_SEGMENT_SIZE, 0, F_SEAL_SHRINK);
	struct shm_handshake bad[6];

	for (size_t i = 0; i < COUNT(bad); i++)
		bad[i] = mock_handshake(SHM_REQUEST);
	bad[0].magic++;
	bad[1].word_size /= 2;
	bad[2].type = SHM_ACCEPT;
	bad[3].index = SHM_MAX_CONNS;
	bad[4].data_size = SHM_PRIVATE_DATA + 1;
	bad[5].from.sa.sa_family = AF_UNIX;
	for (size_t i = 0; i < COUNT(bad); i++) {
		trying("handshake %zu", i);
		expect_refused(s, bad[i], sizeof(bad[i]), file);
	}
	expect_refused(s, mock_handshake(SHM_REQUEST), sizeof(*bad) - 1, file);
	expect_still_listening(s);
}

/* Touching any of these could raise SIGBUS. */
CASE(unsafe_segments_are_refused)
{
	const struct shm_handshake request = mock_handshake(SHM_REQUEST);

	expect_refused(s, request, sizeof(request), -1);
	expect_refused(s, request, sizeof(request), mock_file(SHM_SEGMENT_SIZE, 0, 0));
	expect_refused(s, request, sizeof(request),
		       mock_file(SHM_SEGMENT_SIZE - 1, 0, F_SEAL_SHRINK));
	expect_still_listening(s);
}

struct bad_slot {
	const char *what;
	struct shm_head head;
	struct shm_detail detail;
};

static const struct bad_slot bad_slots[] = {
	{ "an unknown operation", { .op = 99 }, { 0 } },
	{ "a bind", { .op = ADAPL_OP_BIND }, { 0 } },
	{ "a short send that is long", { .op = SHM_OP_SHORT_SEND, .length = 49 }, { 0 } },
	{ "a send that claims to be in place", { .op = SHM_OP_PLACED_SEND, .length = 8 }, { 0 } },
	{ "too much in the slot", { .op = ADAPL_OP_SEND, .length = 17 }, { .total = 17 } },
	{ "a piece past its message",
	  { .op = ADAPL_OP_SEND, .length = 8 },
	  { .total = 8, .offset = UINT32_MAX - 3 } },
	{ "a piece past the bulk space",
	  { .op = ADAPL_OP_SEND, .length = 64, .flags = SHM_IN_BULK },
	  { .total = 64, .source = SHM_BULK_SIZE - 63 } },
	{ "a reference",
	  { .op = ADAPL_OP_SEND, .length = 8, .flags = SHM_BY_REFERENCE },
	  { .total = 64 } },
	{ "a write with no key", { .op = ADAPL_OP_WRITE, .length = 8 }, { .total = 8 } },
	{ "a short write with no key", { .op = SHM_OP_SHORT_WRITE, .length = 8 }, { 0 } },
	{ "a short write that is long",
	  { .op = SHM_OP_SHORT_WRITE, .length = SHM_SHORT_WRITE + 1 },
	  { 0 } },
	{ "a read with no key", { .op = ADAPL_OP_READ }, { .total = 8 } },
	{ "an atomic with no key", { .op = ADAPL_OP_FETCH_ADD }, { .total = 8 } },
	{ "an immediate that claims bytes it never wrote",
	  { .op = ADAPL_OP_WRITE_IMMED },
	  { .total = 1 << 30, .offset = 1 << 30 } },
};

CASE(bad_slots_break_the_connection)
{
	struct buf buf;

	s = open_named(s, "public");
	buf = new_buf(s, 64);
	for (size_t i = 0; i < COUNT(bad_slots); i++) {
		struct mock mock = mock_connect(s, OTHER_UID);
		struct shm_slot *slot = mock.segment->requests[0];

		trying("%s", bad_slots[i].what);
		OK(post_recv(s->ep, whole(buf), i));
		slot->head = bad_slots[i].head;
		slot->detail = bad_slots[i].detail;
		slot->detail.addr = (uintptr_t)buf.bytes;
		if (slot->head.op == SHM_OP_SHORT_WRITE && slot->head.length > SHM_SHORT_WRITE)
			slot->write.key = buf.rmr_context;
		slot->mark = 1;
		/* If the provider has seen the slot by itself, the socket is closed already. */
		send(mock.socket, "", 1, MSG_NOSIGNAL);
		expect_status(s->recv_evd, i, DAT_DTO_ERR_FLUSHED);
		expect_connection(s->conn_evd, DAT_CONNECTION_EVENT_BROKEN, s->ep);
		expect_blank(buf.bytes, buf.size);
		mock_close(mock);
		OK(dat_ep_reset(s->ep));
	}
}

/*
 * A slot carries the low 16 bits of its writer's consumed count. A stale one must not be taken for
 * new.
 */
CASE(stale_counts_complete_nothing)
{
	const uint64_t waiting = 10, taken = (1 << 16) - waiting;
	struct side *peer = connected_peer(s);
	struct buf mine = new_buf(s, 8), theirs = new_buf(peer, 8);

	OK(post_send(peer->ep, whole(theirs), 0));
	for (uint64_t id = 0; id < taken; id++) {
		OK(post_send(s->ep, whole(mine), id));
		OK(post_recv(peer->ep, whole(theirs), id));
		expect_done(peer->recv_evd, id, 8);
		expect_done(s->request_evd, id, 8);
	}
	for (uint64_t id = 0; id < waiting; id++)
		OK(post_send(s->ep, whole(mine), id));
	OK(post_recv(s->ep, whole(mine), 0));
	expect_done(s->recv_evd, 0, 8);
	expect_stays_empty(s->request_evd);
	for (uint64_t id = 0; id < waiting; id++) {
		OK(post_recv(peer->ep, whole(theirs), id));
		expect_done(s->request_evd, id, 8);
	}
}

/*
 * The receive would report bytes that never came, and an echo would show the buffer's old contents.
 */
CASE(message_with_a_gap_breaks_the_connection)
{
	struct shm_slot *slot;
	struct mock mock;

	s = open_named(s, "public");
	mock = mock_connect(s, OTHER_UID);
	OK(post_recv(s->ep, whole(new_buf(s, 4 * KIB)), 1));
	slot = mock.segment->requests[0];
	slot->head = (struct shm_head){ .op = ADAPL_OP_SEND, .length = 1 };
	slot->detail = (struct shm_detail){ .total = 4 * KIB, .offset = 4 * KIB - 1 };
	slot->mark = 1;
	send(mock.socket, "", 1, MSG_NOSIGNAL);
	expect_status(s->recv_evd, 1, DAT_DTO_ERR_FLUSHED);
	expect_connection(s->conn_evd, DAT_CONNECTION_EVENT_BROKEN, s->ep);
	mock_close(mock);
}
