/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The poll time-out. Nobody watches the sockets of a consumer in polling mode, and iWARP has no
 * way for a peer to wake the adapter's thread. So polls keep putting off a timer that wakes it.
 */
#include <sys/timerfd.h>
#include <unistd.h>

#include "providers/tcp/tcp.h"

/* Nanoseconds. Setting the timer takes several microseconds in a virtual machine. */
enum {
	EARLY_RESTART = 70000,
	LATE_RESTART = 100000,
	POLL_TIMEOUT = 130000,
};

static void set_timer(struct tcp_device *dev, long delay)
{
	timerfd_settime(dev->poll_timer.fd, 0, &(struct itimerspec){ .it_value.tv_nsec = delay },
			NULL);
}

static void restart_after(struct tcp_device *dev, uint64_t now, uint64_t period)
{
	if (!dev->soft->dev.polled || now - dev->poll_timer_set < period)
		return;
	dev->poll_timer_set = now;
	set_timer(dev, POLL_TIMEOUT);
}

void tcp_restart_timeout(struct tcp_device *dev, uint64_t now)
{
	restart_after(dev, now, LATE_RESTART);
}

void tcp_restart_timeout_early(struct tcp_device *dev)
{
	restart_after(dev, adapl_now(), EARLY_RESTART);
}

void tcp_stop_timeout(struct tcp_device *dev)
{
	if (dev->poll_timer_set)
		set_timer(dev, 0);
	dev->poll_timer_set = 0;
}

/* Setting the timer clears an expiry, so the read tells whether this one still stands. */
void tcp_take_timeout(struct adapl_watch *watch, uint32_t events)
{
	struct tcp_device *dev = adapl_container_of(watch, struct tcp_device, poll_timer);
	uint64_t expiries;

	(void)events;
	if (read(watch->fd, &expiries, sizeof(expiries)) < 0)
		return;
	dev->poll_timer_set = 0;
	adapl_poll_timed_out(dev->ia);
}
