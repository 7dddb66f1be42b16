/* SPDX-License-Identifier: BSD-2-Clause */
/* The slow paths of waiting: sleeping, timing out and reporting errors. */
#include <err.h>
#include <sched.h>
#include <stdlib.h>

#include "tools/common/names.h"
#include "tools/datperf/timing.h"
#include "tools/datperf/transfer.h"

void perf_still_waiting(const struct perf_end *end, uint64_t *since)
{
	/* An earlier poll could make progress on the write that is being timed. */
	const uint64_t check_after_ns = NS_PER_S / 10;
	uint64_t now = tool_now();

	if (!*since)
		*since = now;
	if (now - *since > end->timeout_ns)
		perf_timed_out(end);
	if (now - *since > check_after_ns) {
		DAT_EVENT event;

		if (dat_evd_dequeue(end->conn_evd, &event) == DAT_SUCCESS)
			perf_peer_lost(end);
	}
	/* The peer may need this CPU. The spinning modes model programs that never yield it. */
	if (!perf_spins(&end->setup))
		sched_yield();
}

void perf_block(const struct perf_end *end, DAT_EVD_HANDLE evd, DAT_EVENT *event)
{
	DAT_COUNT more;
	DAT_RETURN ret;

	do
		ret = dat_evd_wait(evd, (DAT_TIMEOUT)(end->timeout_ns / NS_PER_US), 1, event,
				   &more);
	while (DAT_GET_TYPE(ret) == DAT_INTERRUPTED_CALL);
	if (DAT_GET_TYPE(ret) == DAT_TIMEOUT_EXPIRED)
		perf_timed_out(end);
	perf_check("dat_evd_wait", ret);
}

void perf_transfer_failed(const struct perf_end *end, DAT_DTO_COMPLETION_STATUS status)
{
	const char *name = tool_completion_name(status);

	if (status == DAT_DTO_ERR_FLUSHED || status == DAT_DTO_ERR_TRANSPORT)
		perf_peer_lost(end);
	if (name)
		errx(EXIT_FAILURE, "a transfer failed: %s", name);
	errx(EXIT_FAILURE, "a transfer failed with status %u", status);
}
