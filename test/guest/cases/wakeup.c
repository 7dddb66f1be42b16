/* SPDX-License-Identifier: BSD-2-Clause */
/* Wake-up orders that a scheduler seldom picks, forced by interposing two system calls. */
#include <poll.h>
#include <stdatomic.h>
#include <sys/epoll.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "test/conformance/fixture.h"

static _Atomic enum step {
	IDLE,
	HOLD_THREAD,
	THREAD_HELD,
	HOLD_WAITER,
	THREAD_RUNS,
	THREAD_DONE,
} step;

static bool advance(enum step from)
{
	return atomic_compare_exchange_strong(&step, &from, from + 1);
}

static void await_step(enum step wanted)
{
	uint64_t deadline = now() + max_wait;

	while (step != wanted) {
		if (now() > deadline)
			fail("expected step %d, seen step %d", wanted, step);
		usleep(1000);
	}
}

/* An adapter's thread that has seen a descriptor ready, and is slow to act on it. */
__attribute__((visibility("default"))) int epoll_wait(int fd, struct epoll_event *events,
						      int maxevents, int timeout)
{
	static _Thread_local bool held;
	int count;

	if (held)
		advance(THREAD_RUNS);
	count = epoll_pwait(fd, events, maxevents, timeout, NULL);
	held = count > 0 && advance(HOLD_THREAD);
	if (held)
		await_step(THREAD_RUNS);
	return count;
}

/* A waiter that is woken, but runs only after that thread. The kernel then looks again. */
__attribute__((visibility("default"))) int ppoll(struct pollfd *fds, nfds_t nfds,
						 const struct timespec *timeout, const sigset_t *ss)
{
	struct timespec left = timeout ? *timeout : (struct timespec){ 0 };
	long ready = syscall(SYS_ppoll, fds, nfds, timeout ? &left : NULL, ss, _NSIG / 8);

	if (ready <= 0 || !advance(HOLD_WAITER))
		return (int)ready;
	await_step(THREAD_DONE);
	ready = poll(fds, nfds, 0);
	if (ready <= 0)
		fail("the adapter's thread took what woke the waiter");
	return (int)ready;
}

CASE(the_thread_leaves_a_waiter_its_notification)
{
	struct side *peer = connected_peer(s);
	struct buf out = filled_buf(peer, 8, 1), in = new_buf(s, 8);
	struct waiter *bystander, *waiter;

	/* On iWARP the initiator sends first. */
	expect_working(s, peer);
	OK(post_recv(s->ep, whole(in), 1));
	OK(post_recv(s->ep, whole(in), 2));
	/* This waiter does not poll, so the adapter's thread waits for completion events. */
	bystander = wait_on_evd(s->conn_evd, 1);
	pause_a_moment();
	step = HOLD_THREAD;
	OK(post_send(peer->ep, whole(out), 1));
	await_step(THREAD_HELD);
	expect_done(s->recv_evd, 1, in.size);

	waiter = wait_on_evd(s->recv_evd, 1);
	step = HOLD_WAITER;
	OK(post_send(peer->ep, whole(out), 2));
	await_step(THREAD_DONE);
	OK(wait_result(waiter));
	OK(dat_ep_disconnect(s->ep, DAT_CLOSE_ABRUPT_FLAG));
	OK(wait_result(bystander));
}
