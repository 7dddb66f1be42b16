/* SPDX-License-Identifier: BSD-2-Clause */
/* The DAT calls of this folder. A query fills in everything, whatever its mask. */
#ifndef ADAPL_EVENT_CALLS_H
#define ADAPL_EVENT_CALLS_H

#include <anydapl/transport.h>

/* cno.c */
DAT_RETURN adapl_cno_create(DAT_IA_HANDLE handle, DAT_OS_WAIT_PROXY_AGENT agent,
			    DAT_CNO_HANDLE *out);
DAT_RETURN adapl_cno_fd_create(DAT_IA_HANDLE handle, DAT_FD *fd, DAT_CNO_HANDLE *out);
DAT_RETURN adapl_cno_free(DAT_CNO_HANDLE handle);
DAT_RETURN adapl_cno_modify_agent(DAT_CNO_HANDLE handle, DAT_OS_WAIT_PROXY_AGENT agent);
DAT_RETURN adapl_cno_query(DAT_CNO_HANDLE handle, DAT_CNO_PARAM_MASK mask, DAT_CNO_PARAM *param);
DAT_RETURN adapl_cno_trigger(DAT_CNO_HANDLE handle, DAT_EVD_HANDLE *evd);
DAT_RETURN adapl_cno_wait(DAT_CNO_HANDLE handle, DAT_TIMEOUT timeout, DAT_EVD_HANDLE *evd);

/* dequeue.c */
DAT_RETURN adapl_evd_dequeue(DAT_EVD_HANDLE handle, DAT_EVENT *event);
DAT_RETURN adapl_evd_wait(DAT_EVD_HANDLE handle, DAT_TIMEOUT timeout, DAT_COUNT threshold,
			  DAT_EVENT *event, DAT_COUNT *nmore);

/* evd.c */
DAT_RETURN adapl_evd_create(DAT_IA_HANDLE handle, DAT_COUNT qlen, DAT_CNO_HANDLE cno_handle,
			    DAT_EVD_FLAGS flags, DAT_EVD_HANDLE *out);
DAT_RETURN adapl_evd_free(DAT_EVD_HANDLE handle);
DAT_RETURN adapl_evd_query(DAT_EVD_HANDLE handle, DAT_EVD_PARAM_MASK mask, DAT_EVD_PARAM *param);
DAT_RETURN adapl_evd_resize(DAT_EVD_HANDLE handle, DAT_COUNT qlen);
DAT_RETURN adapl_evd_modify_cno(DAT_EVD_HANDLE handle, DAT_CNO_HANDLE cno_handle);
DAT_RETURN adapl_evd_enable(DAT_EVD_HANDLE handle);
DAT_RETURN adapl_evd_disable(DAT_EVD_HANDLE handle);
DAT_RETURN adapl_evd_set_unwaitable(DAT_EVD_HANDLE handle);
DAT_RETURN adapl_evd_clear_unwaitable(DAT_EVD_HANDLE handle);

/* event.c */
DAT_RETURN adapl_evd_post_se(DAT_EVD_HANDLE handle, const DAT_EVENT *event);

#endif
