/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * How dapltest fails. A server must outlive a failing test, so nothing that DAT or a peer does
 * ends the program: a function records the reason in a status and returns false.
 */
#ifndef DAPLTEST_STATUS_H
#define DAPLTEST_STATUS_H

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>

#include <dat2/udat.h>

/* Shared by the threads of a test. It keeps the first reason, and ends the others' waits. */
struct dt_status {
	_Atomic(char *) reason;
};

__attribute__((format(printf, 2, 3))) void dt_record(struct dt_status *status, const char *format,
						     ...);
#define dt_fail(status, ...) (dt_record(status, __VA_ARGS__), false)
void dt_record_call(struct dt_status *status, const char *call, DAT_RETURN ret);
/* Also after SIGINT or SIGTERM, which become the reason. */
bool dt_failed(struct dt_status *status);
void dt_clear(struct dt_status *status);

static inline bool dt_check(struct dt_status *status, const char *call, DAT_RETURN ret)
{
	if (ret != DAT_SUCCESS)
		dt_record_call(status, call, ret);
	return ret == DAT_SUCCESS;
}

#define dt_call(status, function, ...) dt_check(status, #function, function(__VA_ARGS__))

void dt_catch_signals(void);
bool dt_interrupted(void);

/* For bookkeeping, not for buffers: the program ends if there is no memory. */
void *dt_calloc(size_t count, size_t size);

#endif
