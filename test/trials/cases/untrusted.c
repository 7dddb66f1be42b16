/* SPDX-License-Identifier: BSD-2-Clause */
/* An untrusted peer on shm: rejected, or admitted and then corrupting the shared segment. */
#include <errno.h>
#include <poll.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "test/shm/support.h"
#include "test/trials/trial.h"

enum {
	DEPTH = 8,
	TURNS = 200,
	PIECE = 40 << 10,
	SECRET = 0xc3,
	/* This many secret bytes in a row cannot occur by chance. */
	LEAK = 16,
};

/* The pieces of one block of memory. */
enum piece {
	GRANTED = 1,
	LOCAL = 3,
	PIECES = 5, /* the even ones hold secrets */
};

struct victim {
	struct side *side;
	uint8_t *block;
	struct buf granted, local;
	uint64_t posted[2], completed[2]; /* requests, then receives */
};

static void need_shm(const struct side *s)
{
	const char *device = attribute(s, "DAT_IB_DEVICE_NAME");

	if (!device || strcmp(device, "shm") != 0)
		skip("only shm knows its peers' users");
}

/* Changes the user of this thread only. */
static void become(uid_t user)
{
	if (syscall(SYS_setresuid, -1, user, -1))
		skip("cannot become user %u: %s", user, strerror(errno));
}

static void expect_told_nothing(int socket)
{
	char byte;

	EQ(poll(&(struct pollfd){ .fd = socket, .events = POLLIN }, 1, (int)(max_wait / 1000)), 1);
	EQ(recv(socket, &byte, sizeof(byte), 0), 0);
	close(socket);
}

CASE(client_learns_nothing)
{
	struct usage before;

	need_shm(s);
	listen_on(s);
	before = usage();
	for (unsigned int i = 0; i < trial_size(3, 1000); i++)
		expect_told_nothing(mock_connect_socket(s, OTHER_UID));
	forget_messages();
	expect_empty(s->cr_evd);
	expect_nothing_left(before);
	expect_working(s, connected_peer(s));
}

CASE(listener_learns_nothing)
{
	DAT_CONN_QUAL qual = unused_qual(s);
	uid_t self = geteuid();
	int listener;

	need_shm(s);
	become(OTHER_UID);
	listener = mock_listen(qual);
	become(self);
	FAILS(dat_psp_create(s->ia, qual, s->cr_evd, DAT_PSP_CONSUMER_FLAG, &s->psp),
	      DAT_CONN_QUAL_IN_USE);
	OK(start_connect(s->ep, s, qual));
	expect_told_nothing(accept(listener, NULL, NULL));
	expect_connection(s->conn_evd, DAT_CONNECTION_EVENT_NON_PEER_REJECTED, s->ep);
	expect_logged("whose user is %u", OTHER_UID);
	close(listener);
	OK(dat_psp_create(s->ia, qual, s->cr_evd, DAT_PSP_CONSUMER_FLAG, &s->psp));
}

static uint8_t *piece(const struct victim *victim, int number)
{
	return victim->block + (size_t)number * PIECE;
}

static struct victim new_victim(const struct side *s)
{
	struct victim victim = { open_named(s, "shm-public"),
				 .block = new_memory((size_t)PIECES * PIECE) };

	for (int i = 0; i < PIECES; i += 2)
		memset(piece(&victim, i), SECRET, PIECE);
	victim.granted =
		register_memory(victim.side, piece(&victim, GRANTED), PIECE, all_rights(s));
	victim.local =
		register_memory(victim.side, piece(&victim, LOCAL), PIECE,
				DAT_MEM_PRIV_LOCAL_READ_FLAG | DAT_MEM_PRIV_LOCAL_WRITE_FLAG);
	return victim;
}

/* Data from such a peer may be anything, but each request and receive completes once, in order. */
static void reap(struct victim *victim)
{
	const DAT_EVD_HANDLE evds[] = { victim->side->request_evd, victim->side->recv_evd };
	DAT_EVENT event;

	for (size_t i = 0; i < COUNT(evds); i++) {
		while (dat_evd_dequeue(evds[i], &event) == DAT_SUCCESS) {
			CHECK(victim->completed[i] < victim->posted[i]);
			EQ(DTO(event).user_cookie.as_64, victim->completed[i]++);
			if (i && event.event_number == DAT_DTO_COMPLETION_EVENT &&
			    DTO(event).status == DAT_DTO_SUCCESS)
				BETWEEN(DTO(event).transfered_length, 0, PIECE);
		}
	}
}

static void work(struct victim *victim, struct buf target)
{
	enum kind kind = draw_below(NUM_KINDS);
	size_t size = kind >= FETCH_ADD ? sizeof(uint64_t) : spread(draw(), PIECE);
	DAT_EP_HANDLE ep = victim->side->ep;

	reap(victim);
	while (victim->posted[1] - victim->completed[1] < DEPTH)
		OK(post_recv(ep, whole(victim->local), victim->posted[1]++));
	if (victim->posted[0] - victim->completed[0] < DEPTH)
		OK(post_one(ep, kind, local(victim->local, PIECE - size, size),
			    remote(target, PIECE - size, size), victim->posted[0]++));
}

static void expect_unharmed(struct victim *victim, const void *segment)
{
	struct side *s = victim->side;
	uint8_t secret[PIECE];

	expect_ending(s->conn_evd, s->ep);
	memset(secret, SECRET, sizeof(secret));
	CHECK(!memmem(segment, SHM_SEGMENT_SIZE, secret, LEAK));
	for (int i = 0; i < PIECES; i += 2)
		expect_same(piece(victim, i), secret, PIECE);
	reap(victim);
	EQ(victim->completed[0], victim->posted[0]);
	EQ(victim->completed[1], victim->posted[1]);
}

/* Mostly near the old value, where a check is likeliest to be off by a little. */
static uint32_t corrupt(uint32_t word)
{
	switch (draw_below(4)) {
	case 0:
		return word ^ 1U << draw_below(32);
	case 1:
		return word + spread(draw(), PIECE);
	case 2:
		return word - spread(draw(), PIECE);
	default:
		return draw_below(2) ? draw() : -draw_below(2);
	}
}

/* Does not know the layout: it occasionally corrupts a word that has just changed, or any other. */
static void corrupt_segment(uint32_t *words, uint32_t *seen, uint64_t odds)
{
	const size_t count = sizeof(struct shm_segment) / sizeof(*words);
	size_t any = draw_below(count);

	for (size_t i = 0; i < count; i++) {
		uint32_t word = __atomic_load_n(&words[i], __ATOMIC_RELAXED);

		if ((word != seen[i] || i == any) && !draw_below(odds))
			__atomic_store_n(&words[i], word = corrupt(word), __ATOMIC_RELAXED);
		seen[i] = word;
	}
}

/*
 * An untrusted peer's connection to the victim, through a relay that gets the segment's descriptor.
 */
static void *connect_untrusted(struct side *a, struct side *b, int relay[2])
{
	DAT_CONN_QUAL qual = unused_qual(a);
	struct shm_handshake handshake;
	uid_t self = geteuid();
	int listener, file;
	void *segment;

	become(OTHER_UID);
	listener = mock_listen(qual);
	become(self);
	OK(start_connect(a->ep, a, qual));
	relay[0] = accept(listener, NULL, NULL);
	close(listener);
	file = mock_receive(relay[0], &handshake);
	segment = mmap(NULL, SHM_SEGMENT_SIZE, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
	CHECK(segment != MAP_FAILED);
	relay[1] = mock_connect_socket(b, OTHER_UID);
	mock_send(relay[1], &handshake, sizeof(handshake), file);
	close(file);
	OK(dat_cr_accept(expect_request(b->cr_evd), b->ep, 0, NULL));
	EQ(mock_receive(relay[1], &handshake), -1);
	mock_send(relay[0], &handshake, sizeof(handshake), -1);
	expect_connection(a->conn_evd, DAT_CONNECTION_EVENT_ESTABLISHED, a->ep);
	expect_connection(b->conn_evd, DAT_CONNECTION_EVENT_ESTABLISHED, b->ep);
	return segment;
}

/* Another connection of the victim's adapter, whose remote end is `far`. */
static struct side *add_bystander(const struct victim *victim, struct side *far)
{
	struct side *own = memcpy(new_memory(sizeof(*own)), victim->side, sizeof(*own));

	own->conn_evd = new_evd(own, DEPTH, DAT_EVD_CONNECTION_FLAG);
	own->recv_evd = new_evd(own, DEPTH, DAT_EVD_DTO_FLAG);
	own->request_evd = new_evd(own, DEPTH, DAT_EVD_DTO_FLAG);
	own->ep = new_ep(own);
	connect_sides(own, far);
	return own;
}

/* Returns the number of iterations for which the connection lasted. */
static unsigned int relay_and_corrupt(struct victim ends[2], void *segment, const int relay[2])
{
	static uint32_t seen[sizeof(struct shm_segment) / sizeof(uint32_t)];
	uint64_t odds = spread(draw(), 256);
	unsigned int turn;

	memcpy(seen, segment, sizeof(seen));
	for (turn = 0; turn < TURNS; turn++) {
		unsigned int end = turn % 2;

		if (ep_state(ends[end].side->ep) != DAT_EP_STATE_CONNECTED)
			break;
		work(&ends[end], ends[!end].granted);
		corrupt_segment(segment, seen, odds);
		/* The doorbell; it may find the connection closed, or its socket full. */
		send(relay[!end], "", 1, MSG_NOSIGNAL | MSG_DONTWAIT);
	}
	return turn;
}

/*
 * The untrusted peer relays between two adapters, so it can corrupt real traffic in both
 * directions.
 */
CASE(corrupt_ring_breaks_only_its_own_connection)
{
	const unsigned int rounds = trial_size(100, 20000);
	unsigned int broken = 0, turns = 0;
	struct victim ends[2];
	struct side *bystander;
	struct usage before;

	need_shm(s);
	ends[0] = new_victim(s);
	ends[1] = new_victim(s);
	listen_on(ends[1].side);
	bystander = add_bystander(&ends[1], s);
	before = usage();
	for (unsigned int i = 0; i < rounds; i++) {
		int relay[2];
		void *segment = connect_untrusted(ends[0].side, ends[1].side, relay);
		unsigned int lasted;

		trying("round %u", i);
		still_going();
		lasted = relay_and_corrupt(ends, segment, relay);
		turns += lasted;
		broken += lasted < TURNS;
		expect_working(s, bystander);
		for (int end = 0; end < 2; end++) {
			close(relay[end]);
			expect_unharmed(&ends[end], segment);
			renew_ep(ends[end].side);
		}
		munmap(segment, SHM_SEGMENT_SIZE);
		forget_messages();
	}
	expect_nothing_left(before);
	report("%u of %u connections were broken, in %u turns", broken, rounds, turns);
	AT_LEAST(broken, 1);
}
