/* SPDX-License-Identifier: BSD-2-Clause */
/* Sends that the active end places in the receives of a passive end, which makes no call. */
#include <poll.h>
#include <signal.h>
#include <unistd.h>

#include "test/shm/support.h"

enum {
	SIZE = 1000
};

/* The passive end's thread has to take a first message, after which its receives are published. */
static struct buf send_first(struct side *s)
{
	struct buf first = s->active ? filled_buf(s, 1, 1) : new_buf(s, 1);
	const size_t size = (size_t)SHM_PUBLISHED_RECVS * SIZE;
	uint8_t byte;

	if (!s->active)
		OK(post_recv(s->ep, whole(first), 0));
	await_idle_adapters();
	barrier(s);
	if (s->active)
		OK(post_send(s->ep, whole(first), 0));
	fill(&byte, 1, 1);
	await_byte(first.bytes, byte);
	if (s->active || s->recv_evd)
		expect_done(s->active ? s->request_evd : s->recv_evd, 0, 1);
	return s->active ? filled_buf(s, size, 2) : new_buf(s, size);
}

static struct buf start_publishing(struct side *s)
{
	need_attach(s);
	join(s);
	return send_first(s);
}

static void post_receives(struct side *s, struct buf mine, unsigned int count)
{
	for (uint64_t id = 0; !s->active && id < count; id++)
		OK(post_recv(s->ep, local(mine, id * SIZE, SIZE), id));
	await_idle_adapters();
	barrier(s);
}

static void send_placed(struct side *s, struct buf mine, uint64_t id)
{
	size_t before = attached_bytes;

	OK(post_send(s->ep, local(mine, id * SIZE, SIZE), id));
	EQ(attached_bytes - before, SIZE);
	expect_done(s->request_evd, id, SIZE);
}

/* A doorbell would break the connection. */
PROCESS_PAIR(wakes_nobody)
{
	struct buf mine = start_publishing(s), flag = filled_buf(s, 8, 3 + s->active);
	struct buf their_flag = exchange_buf(s, flag);

	post_receives(s, mine, SHM_PUBLISHED_RECVS);
	if (s->active) {
		refuse_doorbells();
		for (uint64_t id = 0; id < SHM_PUBLISHED_RECVS; id++)
			send_placed(s, mine, id);
		OK(post_write(s->ep, whole(flag), whole_remote(their_flag), 0));
		expect_done(s->request_evd, 0, 8);
	}
	barrier(s);
	expect_filled(mine.bytes, mine.size, 2);
	expect_filled(flag.bytes, flag.size, 4);
	for (uint64_t id = 0; !s->active && id < SHM_PUBLISHED_RECVS; id++)
		expect_done(s->recv_evd, id, SIZE);
	barrier(s);
}

PROCESS_PAIR(receive_succeeds_after_its_region_is_freed)
{
	struct buf mine = start_publishing(s);

	post_receives(s, mine, 1);
	if (s->active)
		send_placed(s, mine, 0);
	barrier(s);
	if (!s->active) {
		OK(dat_lmr_free(mine.lmr));
		expect_done(s->recv_evd, 0, SIZE);
		expect_filled(mine.bytes, SIZE, 2);
	}
	barrier(s);
}

/* The first message does not fit its receive's first segment, and so goes through the ring. */
PROCESS_PAIR(pending_completion_keeps_no_bulk_space)
{
	struct buf mine = start_publishing(s), expected = filled_buf(s, mine.size, 2);
	DAT_LMR_TRIPLET halves[] = { local(mine, SIZE, 1), local(mine, SIZE + 1, SIZE) };

	if (!s->active)
		OK(dat_ep_post_recv(s->ep, 2, halves, (DAT_DTO_COOKIE){ .as_64 = 1 }, 0));
	post_receives(s, mine, 1);
	if (s->active) {
		OK(post_send(s->ep, local(mine, SIZE, SIZE), 1));
		AT_LEAST(resident_bulk(), SIZE);
	}
	await_same(mine.bytes + SIZE, expected.bytes + SIZE, SIZE);
	expect_done(s->active ? s->request_evd : s->recv_evd, 1, SIZE);
	await_idle_adapters();
	barrier(s);
	if (s->active) {
		send_placed(s, mine, 0);
		await_bulk_release();
	}
	barrier(s);
}

static void expect_refused(struct side *s, struct buf mine, DAT_DTO_COMPLETION_STATUS status)
{
	if (!s->active) {
		expect_status(s->recv_evd, 0, status);
		expect_blank(mine.bytes, mine.size);
	}
	expect_connection(s->conn_evd, DAT_CONNECTION_EVENT_BROKEN, s->ep);
}

PROCESS_PAIR(long_message_is_refused)
{
	struct buf mine = start_publishing(s);

	post_receives(s, mine, 1);
	if (s->active)
		OK(post_send(s->ep, local(mine, 0, SIZE + 1), 0));
	expect_refused(s, mine, DAT_DTO_ERR_LOCAL_LENGTH);
}

PROCESS_PAIR(stopped_sender_misses_a_freed_region)
{
	struct buf mine = start_publishing(s);
	pid_t other = exchange_pid(s);

	post_receives(s, mine, 1);
	if (s->active) {
		before_push = stop_self;
		OK(post_send(s->ep, local(mine, 0, SIZE), 0));
		EQ(attach_calls, 1);
	} else {
		await_stop(other);
		OK(dat_lmr_free(mine.lmr));
		EQ(kill(other, SIGCONT), 0);
	}
	expect_refused(s, mine, DAT_DTO_ERR_LOCAL_PROTECTION);
}

static void stay_runnable(void)
{
	for (uint64_t until = now() + MOMENT; now() < until;)
		continue;
}

/* The disconnect comes between the bytes and their slot. */
PROCESS_PAIR(disconnect_on_seeing_the_tail_loses_nothing)
{
	struct buf mine = start_publishing(s), expected = filled_buf(s, SIZE, 2);

	post_receives(s, mine, 1);
	if (s->active) {
		after_push = stay_runnable;
		send_placed(s, mine, 0);
	} else {
		await_byte(mine.bytes + SIZE - 1, expected.bytes[SIZE - 1]);
		OK(dat_ep_disconnect(s->ep, DAT_CLOSE_ABRUPT_FLAG));
		expect_done(s->recv_evd, 0, SIZE);
	}
	expect_connection(s->conn_evd, DAT_CONNECTION_EVENT_DISCONNECTED, s->ep);
}

PROCESS_PAIR(new_descriptor_gets_the_completion)
{
	struct buf mine = start_publishing(s);
	struct pollfd ready = { .events = POLLIN };
	DAT_CNO_HANDLE cno;

	post_receives(s, mine, 1);
	if (!s->active) {
		OK(dat_cno_fd_create(s->ia, &ready.fd, &cno));
		OK(dat_evd_modify_cno(s->recv_evd, cno));
	}
	barrier(s);
	if (s->active) {
		OK(post_send(s->ep, local(mine, 0, SIZE), 0));
	} else {
		EQ(poll(&ready, 1, (int)(max_wait / 1000)), 1);
		expect_done(s->recv_evd, 0, SIZE);
	}
	barrier(s);
}

static void let_waiter_sleep(void)
{
	usleep(5 * MOMENT);
}

/* The target stops deferring after the sender has chosen to place. */
PROCESS_PAIR(waiter_that_comes_meanwhile_is_woken)
{
	struct buf mine = start_publishing(s), expected = filled_buf(s, SIZE, 2);

	post_receives(s, mine, 1);
	if (s->active) {
		after_push = let_waiter_sleep;
		send_placed(s, mine, 0);
	} else {
		await_byte(mine.bytes + SIZE - 1, expected.bytes[SIZE - 1]);
		expect_done(s->recv_evd, 0, SIZE);
	}
	barrier(s);
}

PROCESS_PAIR(waiter_of_a_worker_that_merges_is_woken)
{
	struct buf mine = start_publishing(s);
	struct waiter *waiter = NULL;

	post_receives(s, mine, 1);
	if (!s->active) {
		DAT_CNO_HANDLE cno = new_cno(s);
		struct side other = *s;

		other.recv_evd = other.request_evd = new_evd(s, 8, DAT_EVD_DTO_FLAG);
		new_ep(&other);
		OK(dat_evd_modify_cno(other.recv_evd, cno));
		waiter = wait_on_cno(cno);
		OK(dat_evd_modify_cno(s->recv_evd, cno));
		await_idle_adapters();
	}
	barrier(s);
	if (s->active)
		OK(post_send(s->ep, local(mine, 0, SIZE), 0));
	else
		OK(wait_result(waiter));
	barrier(s);
}

PROCESS_PAIR(cno_trigger_names_the_evd)
{
	struct buf mine = start_publishing(s);
	DAT_CNO_HANDLE cno = new_cno(s);
	DAT_EVD_HANDLE triggered;

	OK(dat_evd_modify_cno(s->recv_evd, cno));
	post_receives(s, mine, 1);
	if (s->active)
		send_placed(s, mine, 0);
	barrier(s);
	if (!s->active) {
		OK(dat_cno_trigger(cno, &triggered));
		EQ(triggered, s->recv_evd);
	}
	barrier(s);
}

/* The first round makes `s` the connection that last had a placed send. */
PROCESS_PAIR(one_dequeue_finds_another_connections_send)
{
	struct buf mine = start_publishing(s);
	struct side other = *s;
	DAT_EVENT event;

	other.recv_evd = new_evd(s, 8, DAT_EVD_DTO_FLAG);
	other.ep = new_ep(&other);
	join_ep(s, other.ep);
	send_first(&other);
	post_receives(s, mine, 2);
	post_receives(&other, mine, 1);
	for (uint64_t id = 0; id < 2; id++) {
		if (s->active && id)
			send_placed(&other, mine, 0);
		if (s->active)
			send_placed(s, mine, id);
		barrier(s);
		if (!s->active)
			OK(dat_evd_dequeue(id ? other.recv_evd : s->recv_evd, &event));
		barrier(s);
	}
}

/* The target has room for one receive. A slot would come long after its bytes. */
static void repost_on_seeing_the_tail(struct side *s, struct buf mine)
{
	struct buf expected = filled_buf(s, SIZE, 2);

	post_receives(s, mine, 1);
	if (s->active) {
		after_push = stay_runnable;
		OK(post_send(s->ep, local(mine, 0, SIZE), 0));
		expect_done(s->request_evd, 0, SIZE);
	} else {
		await_byte(mine.bytes + SIZE - 1, expected.bytes[SIZE - 1]);
		OK(post_recv(s->ep, local(mine, SIZE, SIZE), 1));
		expect_stays_empty(s->conn_evd);
	}
	barrier(s);
}

PROCESS_PAIR(queue_without_an_evd_has_room)
{
	s->recv_evd = DAT_HANDLE_NULL;
	s->ep_attr.max_recv_dtos = 1;
	renew_ep(s);
	repost_on_seeing_the_tail(s, start_publishing(s));
}

PROCESS_PAIR(watermark_is_not_crossed)
{
	OK(dat_ep_set_watermark(s->ep, DAT_WATERMARK_INFINITE, 1));
	repost_on_seeing_the_tail(s, start_publishing(s));
}

PROCESS_PAIR(late_watermark_counts_no_filled_receive)
{
	struct buf mine = start_publishing(s);

	post_receives(s, mine, 2);
	for (uint64_t id = 0; id < 2; id++) {
		if (s->active)
			send_placed(s, mine, id);
		barrier(s);
		if (!s->active && !id)
			OK(dat_ep_set_watermark(s->ep, DAT_WATERMARK_INFINITE, 1));
		else if (!s->active)
			OK(post_recv(s->ep, local(mine, 0, SIZE), 2));
		expect_stays_empty(s->conn_evd);
		barrier(s);
	}
}
