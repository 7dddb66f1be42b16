/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The poll time-out, for a link whose peers cannot wake the worker's thread. Nobody watches for the
 * work of a worker in polling mode, so its polls keep postponing a timer that wakes that thread.
 */
#ifndef SOFT_TIMEOUT_H
#define SOFT_TIMEOUT_H

#include <anydapl/services.h>

/* All of its functions need the worker's lock. */
struct soft_poll_timer {
	struct adapl_watch watch;
	struct adapl_worker *worker;
	uint64_t set_at; /* 0 if it is not running */
};

ADAPL_API int soft_poll_timer_open(struct soft_poll_timer *timer, struct adapl_worker *worker);
ADAPL_API void soft_poll_timer_close(struct soft_poll_timer *timer);
/* For each `poll` and `arm`. It makes a system call about every 100 us. */
ADAPL_API void soft_poll_timer_restart(struct soft_poll_timer *timer, uint64_t now);
/* Just after a send, when the system call delays nothing: no answer can have come yet. */
ADAPL_API void soft_poll_timer_restart_early(struct soft_poll_timer *timer);
/* Before work that may outlast the time-out. */
ADAPL_API void soft_poll_timer_stop(struct soft_poll_timer *timer);

#endif
