/* SPDX-License-Identifier: BSD-2-Clause */
/* Records failures and interruptions. */
#include <err.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "tools/common/names.h"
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

/*
 * The same signal again ends the program at once. A signal that was inherited as ignored stays
 * ignored.
 */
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

void *dt_calloc(size_t count, size_t size)
{
	void *memory = calloc(count, size);

	if (!memory)
		errx(EXIT_FAILURE, "out of memory");
	return memory;
}
