/* SPDX-License-Identifier: BSD-2-Clause */
/* Records failures, and names their causes. */
#include <err.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "tools/common/output.h"
#include "tools/dapltest/status.h"

static atomic_bool interrupted;

void dt_record(struct dt_status *status, const char *format, ...)
{
	char *reason, *none = NULL;
	va_list args;

	va_start(args, format);
	if (vasprintf(&reason, format, args) < 0)
		errx(EXIT_FAILURE, "out of memory");
	va_end(args);
	if (!atomic_compare_exchange_strong(&status->reason, &none, reason))
		free(reason);
}

void dt_record_call(struct dt_status *status, const char *call, DAT_RETURN ret)
{
	dt_record(status, "%s: %s", call, tool_status_name(ret).text);
}

bool dt_failed(struct dt_status *status)
{
	if (interrupted)
		dt_record(status, "interrupted");
	return status->reason;
}

void dt_clear(struct dt_status *status)
{
	free(atomic_exchange(&status->reason, NULL));
}

static void interrupt(int signal)
{
	(void)signal;
	interrupted = true;
}

/* The same signal again ends the program at once. One that came ignored stays so. */
void dt_catch_signals(void)
{
	static const int signals[] = { SIGINT, SIGTERM };
	struct sigaction action = { .sa_handler = interrupt,
				    .sa_flags = SA_RESETHAND | SA_RESTART };
	struct sigaction old;

	for (size_t i = 0; i < sizeof(signals) / sizeof(signals[0]); i++)
		if (!sigaction(signals[i], NULL, &old) && old.sa_handler != SIG_IGN)
			sigaction(signals[i], &action, NULL);
}

bool dt_interrupted(void)
{
	return interrupted;
}

#define NAME(constant) \
	case constant: \
		return #constant

const char *dt_event_name(DAT_EVENT_NUMBER event)
{
	switch (event) {
		NAME(DAT_CONNECTION_EVENT_ESTABLISHED);
		NAME(DAT_CONNECTION_EVENT_PEER_REJECTED);
		NAME(DAT_CONNECTION_EVENT_NON_PEER_REJECTED);
		NAME(DAT_CONNECTION_EVENT_ACCEPT_COMPLETION_ERROR);
		NAME(DAT_CONNECTION_EVENT_DISCONNECTED);
		NAME(DAT_CONNECTION_EVENT_BROKEN);
		NAME(DAT_CONNECTION_EVENT_TIMED_OUT);
		NAME(DAT_CONNECTION_EVENT_UNREACHABLE);
	default:
		return "an event of another kind";
	}
}

const char *dt_completion_name(DAT_DTO_COMPLETION_STATUS status)
{
	switch (status) {
		NAME(DAT_DTO_ERR_FLUSHED);
		NAME(DAT_DTO_ERR_LOCAL_LENGTH);
		NAME(DAT_DTO_ERR_LOCAL_EP);
		NAME(DAT_DTO_ERR_LOCAL_PROTECTION);
		NAME(DAT_DTO_ERR_BAD_RESPONSE);
		NAME(DAT_DTO_ERR_REMOTE_ACCESS);
		NAME(DAT_DTO_ERR_REMOTE_RESPONDER);
		NAME(DAT_DTO_ERR_TRANSPORT);
		NAME(DAT_DTO_ERR_RECEIVER_NOT_READY);
		NAME(DAT_DTO_ERR_PARTIAL_PACKET);
		NAME(DAT_DTO_ERR_LOCAL_MM_ERROR);
	default:
		return "an unknown status";
	}
}

void *dt_calloc(size_t count, size_t size)
{
	void *memory = calloc(count, size);

	if (!memory)
		errx(EXIT_FAILURE, "out of memory");
	return memory;
}
