/* SPDX-License-Identifier: BSD-2-Clause */
/* Waits for events. Each wait is bounded, and ends soon after any thread of the test fails. */
#ifndef DAPLTEST_WAIT_H
#define DAPLTEST_WAIT_H

#include "tools/common/clock.h"
#include "tools/dapltest/status.h"

enum {
	DT_SLICE_NS = NS_PER_S / 10
};

struct dt_waiter {
	struct dt_status *status;
	const char *peer; /* "client" or "server", for messages */
	uint64_t timeout_ns;
	bool poll;
	DAT_CNO_HANDLE cno; /* if the EVDs feed one */
};

/* Whether a wait or a dequeue ended with no event and no error. */
bool dt_is_nothing_yet(DAT_RETURN ret);
/* Returns false after a failure, and also after `ns` with no event, which is not a failure. */
bool dt_try_wait(const struct dt_waiter *waiter, DAT_EVD_HANDLE evd, uint64_t ns, DAT_EVENT *event);
/* `what` ends the sentence "waited 30 s for the server's ...". */
bool dt_wait(const struct dt_waiter *waiter, DAT_EVD_HANDLE evd, const char *what,
	     DAT_EVENT *event);
bool dt_fail_timeout(const struct dt_waiter *waiter, const char *what);
bool dt_wait_connection(const struct dt_waiter *waiter, DAT_EVD_HANDLE evd,
			DAT_EVENT_NUMBER wanted);
/* Fails unless the transfer succeeded. */
bool dt_wait_transfer(const struct dt_waiter *waiter, DAT_EVD_HANDLE evd, const char *what,
		      DAT_DTO_COMPLETION_EVENT_DATA *completion);
bool dt_completed(const struct dt_waiter *waiter, const DAT_EVENT *event);

#endif
