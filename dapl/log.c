/* SPDX-License-Identifier: BSD-2-Clause */
/* Messages, as DAPL_DBG_TYPE and DAPL_DBG_DEST select them. */
#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <syslog.h>
#include <unistd.h>

#include "dapl/ia.h"

enum {
	TO_STDERR = 1,
	TO_SYSLOG = 2,
};

static unsigned long types, destinations;

/* A value that is no number leaves the default, so that a slip does not hide errors. */
static unsigned long setting(const char *name, unsigned long fallback)
{
	const char *text = secure_getenv(name);
	unsigned long value;
	char *end;

	if (!text)
		return fallback;
	value = strtoul(text, &end, 0);
	return end == text || *end ? fallback : value;
}

static void read_settings(void)
{
	types = setting("DAPL_DBG_TYPE", ADAPL_LOG_ERROR | ADAPL_LOG_WARN);
	destinations = setting("DAPL_DBG_DEST", TO_STDERR);
}

static int priority(enum adapl_log_type type)
{
	if (type == ADAPL_LOG_ERROR)
		return LOG_ERR;
	return type == ADAPL_LOG_WARN ? LOG_WARNING : LOG_DEBUG;
}

void adapl_log(const struct adapl_ia *ia, enum adapl_log_type type, const char *format, ...)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	const char *name = ia->instance->info.ia_name;
	int saved_errno = errno, cancel_state;
	char line[1024], pid[16] = "";
	va_list args;

	pthread_once(&once, read_settings);
	if (!(types & type))
		return;
	va_start(args, format);
	(void)vsnprintf(line, sizeof(line), format, args);
	va_end(args);
	/* Parameters are quoted in messages, and a message stays one plain line. */
	for (char *c = line; *c; c++)
		if ((unsigned char)*c < ' ' || *c == '\x7f')
			*c = '?';
	/* The traces of a job's processes often share one terminal. */
	if (type > ADAPL_LOG_WARN)
		(void)snprintf(pid, sizeof(pid), "[%d]", getpid());

	cancel_state = adapl_cancel_off();
	if (destinations & TO_STDERR)
		(void)fprintf(stderr, "anydapl%s: %s: %s\n", pid, name, line);
	if (destinations & TO_SYSLOG)
		syslog(LOG_USER | priority(type), "anydapl%s: %s: %s", pid, name, line);
	adapl_cancel_restore(cancel_state);
	errno = saved_errno;
}
