/* SPDX-License-Identifier: BSD-2-Clause */
/* The registry's messages, as DAT_DBG_TYPE and DAT_DBG_DEST direct. */
#include <errno.h>
#include <limits.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <syslog.h>
#include <unistd.h>

#include "dat/registry.h"

#define MESSAGE_MAX (PATH_MAX + 1024)
#define CAUSE_HISTORY 16

enum {
	DEST_STDERR = 1,
	DEST_SYSLOG = 2
};

/* A value that is not a number leaves the default, so that a typo does not hide errors. */
static unsigned long setting(const char *name, unsigned long preset)
{
	const char *text = secure_getenv(name);
	unsigned long value;
	char *end;

	if (!text)
		return preset;
	value = strtoul(text, &end, 0);
	return end == text || *end ? preset : value;
}

static bool wanted(enum datr_log_type type)
{
	return setting("DAT_DBG_TYPE", DATR_LOG_ERROR) & type;
}

static void emit(enum datr_log_type type, const char *prefix, char *message)
{
	unsigned long dest = setting("DAT_DBG_DEST", DEST_STDERR);
	int cancel_state;

	/*
	 * Names come from files and callers, so replace control characters to keep the message on
	 * one line.
	 */
	for (char *c = message; *c; c++)
		if ((unsigned char)*c < ' ' || *c == '\x7f')
			*c = '?';
	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
	if (dest & DEST_STDERR)
		fprintf(stderr, "%s%s\n", prefix, message);
	if (dest & DEST_SYSLOG)
		syslog(type == DATR_LOG_ERROR ? LOG_ERR : LOG_DEBUG, "%s%s", prefix, message);
	pthread_setcancelstate(cancel_state, NULL);
}

void datr_log(enum datr_log_type type, const char *format, ...)
{
	char message[MESSAGE_MAX], prefix[32] = "libdat2: ";
	int saved_errno = errno;
	va_list args;

	if (!wanted(type))
		return;
	va_start(args, format);
	vsnprintf(message, sizeof(message), format, args);
	va_end(args);
	/* The traces of a job's processes often share one terminal. */
	if (type != DATR_LOG_ERROR)
		snprintf(prefix, sizeof(prefix), "libdat2[%d]: ", getpid());
	emit(type, prefix, message);
	errno = saved_errno;
}

void datr_log_fault(const char *path, unsigned int line, const char *cause)
{
	char message[MESSAGE_MAX];

	if (!path)
		path = "default dat.conf";
	if (!line) {
		datr_log(DATR_LOG_ERROR, "%s: %s", path, cause);
	} else if (wanted(DATR_LOG_ERROR)) {
		snprintf(message, sizeof(message), "%s:%u: %s", path, line, cause);
		emit(DATR_LOG_ERROR, "", message);
	}
}

bool datr_is_first_with(const char *name, const char *cause)
{
	static struct {
		char name[DAT_NAME_MAX_LENGTH];
		struct datr_text cause;
	} known[CAUSE_HISTORY];
	static size_t count;
	bool is_first;
	size_t i = 0;

	datr_lock();
	while (i < count && strcmp(known[i].cause.text, cause) != 0)
		i++;
	is_first = i == count || !strcmp(known[i].name, name);
	if (i == count && count < CAUSE_HISTORY) {
		snprintf(known[i].name, sizeof(known[i].name), "%s", name);
		snprintf(known[i].cause.text, sizeof(known[i].cause.text), "%s", cause);
		count++;
	}
	datr_unlock();
	return is_first;
}

struct datr_text datr_return_text(DAT_RETURN ret)
{
	const char *type, *subtype;
	struct datr_text out;

	dat_strerror(ret, &type, &subtype);
	snprintf(out.text, sizeof(out.text), "%s%s%s", type, DAT_GET_SUBTYPE(ret) ? " " : "",
		 DAT_GET_SUBTYPE(ret) ? subtype : "");
	return out;
}
