/* SPDX-License-Identifier: BSD-2-Clause */
/* Races between the end of a connection, or of a program, and the peer's learning of it. */
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "test/shm/support.h"

/* The receive for which the sender holds a credit has been flushed by the time of the post. */
CASE(send_after_the_peers_disconnect_fails)
{
	struct side *peer = open_side();
	struct buf from = new_buf(s, 8), into = new_buf(peer, 8);

	for (unsigned int round = 0; round < 200; round++) {
		trying("round %u", round);
		renew_ep(s);
		renew_ep(peer);
		OK(post_recv(peer->ep, whole(into), round));
		connect_sides(s, peer);
		OK(dat_ep_disconnect(peer->ep, DAT_CLOSE_ABRUPT_FLAG));
		OK(post_send(s->ep, whole(from), round));
		expect_status(peer->recv_evd, round, DAT_DTO_ERR_FLUSHED);
		expect_status(s->request_evd, round, DAT_DTO_ERR_FLUSHED);
		expect_ending(s->conn_evd, s->ep);
		expect_ending(peer->conn_evd, peer->ep);
	}
}

/* Shutting our own socket must not be taken for the death of a peer that is still writing. */
PROCESS_PAIR(failed_doorbell_lets_no_byte_land)
{
	const size_t size = 4 * MIB, watched = 4 * KIB;
	struct buf from = filled_buf(s, size, 1);
	uint8_t *memory = new_memory(size), *end = memory + size - watched;

	need_attach(s);
	if (!s->active)
		refuse_doorbells();
	for (unsigned int round = 0; round < 20; round++) {
		struct buf target = register_memory(s, memory, size, all_rights(s));
		struct buf theirs = exchange_buf(s, target);
		uint64_t deadline = now() + max_wait;
		DAT_EVENT event;

		trying("round %u", round);
		renew_ep(s);
		join(s);
		if (s->active) {
			while (dat_evd_dequeue(s->conn_evd, &event) != DAT_SUCCESS) {
				CHECK(now() < deadline);
				write_flagged(s->ep, whole(from), whole_remote(theirs), 0,
					      DAT_COMPLETION_SUPPRESS_FLAG);
			}
		} else {
			await_byte(end, from.bytes[size - watched]);
			OK(post_send(s->ep, local(from, 0, 8), 0));
			OK(dat_lmr_free(target.lmr));
			memset(end, BLANK, watched);
			OK(dat_ep_disconnect(s->ep, DAT_CLOSE_ABRUPT_FLAG));
			expect_ending(s->conn_evd, s->ep);
		}
		barrier(s);
		if (!s->active)
			expect_blank(end, watched);
	}
}

static uint64_t count_successes(DAT_EVD_HANDLE evd)
{
	uint64_t count = 0;
	DAT_EVENT event;

	while (dat_evd_dequeue(evd, &event) == DAT_SUCCESS)
		count += DTO(event).status == DAT_DTO_SUCCESS;
	return count;
}

static uint64_t send_until_refused(const struct side *s, struct buf buf)
{
	uint64_t deadline = now() + max_wait, sent = 0;

	for (;; sent++) {
		CHECK(now() < deadline);
		OK(post_send(s->ep, whole(buf), 0));
		if (DTO(poll_event(s->request_evd)).status != DAT_DTO_SUCCESS)
			return sent;
	}
}

/* A message that the peer had seen must succeed, and one that it never gets must not. */
PROCESS_PAIR(sends_that_race_with_a_disconnect_have_the_right_status)
{
	DAT_COUNT depth = set_depth(s, 4096);
	struct buf buf = new_buf(s, 8);

	for (unsigned int round = 0; round < 300; round++) {
		uint64_t seen = 20 + round, count, theirs;

		trying("round %u", round);
		still_going();
		renew_ep(s);
		for (DAT_COUNT i = 0; !s->active && i < depth; i++)
			OK(post_recv(s->ep, whole(buf), 0));
		join(s);
		if (s->active) {
			count = send_until_refused(s, buf);
		} else {
			for (uint64_t i = 0; i < seen; i++)
				poll_event(s->recv_evd);
			OK(dat_ep_disconnect(s->ep, DAT_CLOSE_ABRUPT_FLAG));
			count = seen + count_successes(s->recv_evd);
		}
		expect_ending(s->conn_evd, s->ep);
		exchange(s, &count, &theirs, sizeof(count));
		if (s->active)
			BETWEEN(count, seen, theirs);
	}
}

enum {
	IMAGE_LINK = 100
};

static uint8_t *map_fixed(void)
{
	void *memory = mmap((void *)0x30000000, 4 * KIB, PROT_READ | PROT_WRITE,
			    MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE, -1, 0);

	return memory == MAP_FAILED ? NULL : memory;
}

/* What the passive end becomes: a program with memory at the same address, and no adapter. */
__attribute__((constructor)) static void be_the_new_image(void)
{
	static const char landed[] = "bytes landed in the program that the target had become\n";
	const char *writer = getenv("SHMCHECK_WRITER");
	uint8_t *memory;
	char byte;

	if (!writer)
		return;
	memory = map_fixed();
	if (!memory || kill((pid_t)strtol(writer, NULL, 10), SIGCONT) ||
	    read(IMAGE_LINK, &byte, 1) < 0)
		_exit(2);
	_exit(*memory && write(STDERR_FILENO, landed, sizeof(landed) - 1));
}

PROCESS_PAIR(checked_write_misses_a_new_image)
{
	struct buf mine = register_memory(s, map_fixed(), 4 * KIB, all_rights(s)), theirs;
	pid_t other = exchange_pid(s);
	char setting[64];

	need_attach(s);
	join(s);
	theirs = exchange_buf(s, mine);
	if (s->active) {
		fill(mine.bytes, mine.size, 1);
		before_push = stop_self;
		OK(post_write(s->ep, whole(mine), whole_remote(theirs), 1));
		expect_ending(s->conn_evd, s->ep);
		return;
	}
	await_stop(other);
	snprintf(setting, sizeof(setting), "SHMCHECK_WRITER=%d", other);
	EQ(dup2(s->link, IMAGE_LINK), IMAGE_LINK);
	EQ(putenv(setting), 0);
	EQ(execl("/proc/self/exe", "shmcheck", (char *)NULL), 0);
}
