/* SPDX-License-Identifier: BSD-2-Clause */
/* Messages, as DAPL_DBG_TYPE and DAPL_DBG_DEST select them. */
#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <syslog.h>
#include <unistd.h>

#include "dapl/object/ia.h"

enum {
	TO_STDERR = 1,
	TO_SYSLOG = 2,
};

/* The rate limit: so many different lines in so many seconds. */
enum {
	BURST = 10,
	PERIOD = 60,
};

static unsigned long types, destinations;

/* In any other model the loader would allocate it at first use, and abort if it could not. */
static _Thread_local struct adapl_failure *capturing __attribute__((tls_model("initial-exec")));

/* A value that is no number leaves the default, so that a typing error does not hide errors. */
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

bool adapl_log_wanted(enum adapl_log_type type)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;

	pthread_once(&once, read_settings);
	return types & type;
}

void adapl_log_emit(const struct adapl_instance *instance, enum adapl_log_type type, char *line)
{
	const char *name = instance->info.ia_name;
	int saved_errno = errno, cancel_state;
	char pid[16] = "";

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

/* FNV-1a. */
static uint64_t hash_of(const char *line)
{
	uint64_t hash = UINT64_C(0xcbf29ce484222325);

	for (; *line; line++)
		hash = (hash ^ (unsigned char)*line) * UINT64_C(0x100000001b3);
	return hash;
}

/* Programs try every entry of a long file, and most fail to open for the same few reasons. */
static bool is_first_with(const struct adapl_ia *ia, const char *line)
{
	/* The upper half is from the line's hash, and the lower from that of the adapter's name. */
	static _Atomic uint64_t history[ADAPL_LOG_HISTORY];
	uint64_t key = hash_of(line) << 32 | (uint32_t)hash_of(ia->instance->info.ia_name);

	for (size_t i = 0; i < ADAPL_LOG_HISTORY; i++) {
		uint64_t known = 0;

		if (atomic_compare_exchange_strong(&history[i], &known, key))
			return true;
		if (known >> 32 == key >> 32)
			return known == key;
	}
	return true;
}

void adapl_log_capture(struct adapl_failure *failure)
{
	capturing = failure;
}

/* Returns whether it has kept the line. */
static bool capture(const char *line)
{
	if (!capturing || capturing->cause[0])
		return false;
	(void)snprintf(capturing->cause, sizeof(capturing->cause), "%.*s",
		       (int)sizeof(capturing->cause) - 1, line);
	return true;
}

void adapl_log(const struct adapl_ia *ia, enum adapl_log_type type, const char *format, ...)
{
	char line[ADAPL_LOG_LINE];
	va_list args;

	if (!adapl_log_wanted(type))
		return;
	va_start(args, format);
	(void)vsnprintf(line, sizeof(line), format, args);
	va_end(args);
	if (type <= ADAPL_LOG_WARN && !ia->dev && !is_first_with(ia, line))
		type = ADAPL_LOG_UTIL;
	if (adapl_log_wanted(type) && (type > ADAPL_LOG_WARN || !capture(line)))
		adapl_log_emit(ia->instance, type, line);
}

static bool admit(const struct adapl_ia *ia, struct adapl_log_limit *limit,
		  enum adapl_log_type type, const char *line)
{
	uint64_t hash = hash_of(line), now = adapl_now();

	for (size_t i = 0; i < ADAPL_LOG_HISTORY; i++)
		if (limit->history[i] == hash)
			return false;
	if (now >= limit->period_end) {
		limit->period_end = now + 1000 * ADAPL_MS * PERIOD;
		limit->lines = 0;
	}
	if (limit->lines > BURST)
		return false;
	if (limit->lines++ == BURST) {
		adapl_log(
			ia, type,
			"more such messages are suppressed for up to %d s; DAPL_DBG_TYPE=0xb shows all",
			PERIOD);
		return false;
	}
	limit->history[limit->printed++ % ADAPL_LOG_HISTORY] = hash;
	return true;
}

void adapl_log_line(const struct adapl_ia *ia, struct adapl_log_limit *limit,
		    enum adapl_log_type type, char *line)
{
	bool prints = adapl_log_wanted(type);

	if (prints && type <= ADAPL_LOG_WARN) {
		pthread_mutex_lock(&limit->mutex);
		prints = admit(ia, limit, type, line);
		pthread_mutex_unlock(&limit->mutex);
	}
	if (prints)
		adapl_log_emit(ia->instance, type, line);
	else if (adapl_log_wanted(ADAPL_LOG_CM))
		adapl_log_emit(ia->instance, ADAPL_LOG_CM, line);
}

void adapl_log_limited(struct adapl_ia *ia, enum adapl_log_type type, const char *format, ...)
{
	char line[ADAPL_LOG_LINE];
	va_list args;

	va_start(args, format);
	(void)vsnprintf(line, sizeof(line), format, args);
	va_end(args);
	adapl_log_line(ia, &ia->log_limit, type, line);
}

const char *adapl_return_name(DAT_RETURN ret)
{
	const char *type = "an unknown error", *subtype;

	dat_strerror(ret, &type, &subtype);
	return type;
}
