/* SPDX-License-Identifier: BSD-2-Clause */
/* The poll time-out, on a timerfd. */
#include <sys/epoll.h>
#include <sys/timerfd.h>
#include <unistd.h>

#include <anydapl/soft/timeout.h>

/* Nanoseconds. Setting the timer takes several microseconds in a virtual machine. */
enum {
	EARLY_RESTART = 70000,
	LATE_RESTART = 100000,
	POLL_TIMEOUT = 130000,
};

/* Each request that is polled for saves waking a thread. */
enum {
	BREAK_EVEN = 4
};

static void set_timer(struct soft_poll_timer *timer, long delay)
{
	timerfd_settime(timer->watch.fd, 0, &(struct itimerspec){ .it_value.tv_nsec = delay },
			NULL);
}

static void restart_after(struct soft_poll_timer *timer, uint64_t now, uint64_t period)
{
	if (now - timer->set_at < period || !adapl_is_polled(timer->worker))
		return;
	timer->set_at = now;
	set_timer(timer, POLL_TIMEOUT);
}

void soft_poll_timer_restart(struct soft_poll_timer *timer, uint64_t now)
{
	restart_after(timer, now, LATE_RESTART);
}

void soft_poll_timer_restart_early(struct soft_poll_timer *timer)
{
	restart_after(timer, adapl_now(), EARLY_RESTART);
}

void soft_poll_timer_stop(struct soft_poll_timer *timer)
{
	if (timer->set_at)
		set_timer(timer, 0);
	timer->set_at = 0;
}

/* Setting the timer clears an expiry, so the read tells whether this one is still valid. */
static void expired(struct adapl_watch *watch, uint32_t events)
{
	struct soft_poll_timer *timer = adapl_container_of(watch, struct soft_poll_timer, watch);
	uint64_t expiries;

	(void)events;
	if (read(watch->fd, &expiries, sizeof(expiries)) < 0)
		return;
	timer->set_at = 0;
	adapl_poll_timed_out(timer->worker, BREAK_EVEN);
}

int soft_poll_timer_open(struct soft_poll_timer *timer, struct adapl_worker *worker)
{
	int fd = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC | TFD_NONBLOCK), err;

	if (fd < 0)
		return errno;
	*timer = (struct soft_poll_timer){ { .fd = fd, .ready = expired }, worker, 0 };
	err = adapl_watch_add(adapl_worker_loop(worker), &timer->watch, EPOLLIN);
	if (err)
		close(fd);
	return err;
}

void soft_poll_timer_close(struct soft_poll_timer *timer)
{
	adapl_watch_remove(&timer->watch);
	close(timer->watch.fd);
}
