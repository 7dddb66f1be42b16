/* SPDX-License-Identifier: BSD-2-Clause */
/* Traces that take more than one line of code. None is on the path of a transfer that succeeds. */
#ifndef ADAPL_TRACE_H
#define ADAPL_TRACE_H

#include "dapl/dto/ep.h"
#include "dapl/memory/memory.h"

/* These say why a post is refused. The first returns `ret`. */
ADAPL_COLD DAT_RETURN adapl_refuse_post(const struct adapl_ia *ia, enum adapl_op op, DAT_RETURN ret,
					const char *format, ...)
	__attribute__((format(printf, 4, 5)));
/* For a first handle that adapl_worker_enter() did not take. */
ADAPL_COLD DAT_RETURN adapl_refuse_handle(DAT_HANDLE handle, enum adapl_op op,
					  DAT_RETURN_SUBTYPE subtype);
void adapl_trace_segment(const struct adapl_ia *ia, const DAT_LMR_TRIPLET *segment,
			 const char *fault);
/* For any status but success and a flush. */
void adapl_trace_failure(const struct adapl_ep *ep, const struct adapl_work *work,
			 DAT_DTO_COMPLETION_STATUS status);

#endif
