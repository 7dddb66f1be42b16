/* SPDX-License-Identifier: BSD-2-Clause */
/* The message for a connect that fails. MPI libraries ignore the event, and hang. */
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>

#include "dapl/cm/cm.h"

void adapl_failure_begin(const struct adapl_cm *cm)
{
	struct adapl_failure *failure = &cm->ep->obj.ia->failure;

	failure->cm = cm;
	failure->cause[0] = '\0';
	adapl_log_capture(failure);
}

void adapl_failure_end(struct adapl_ia *ia, int err)
{
	adapl_log_capture(NULL);
	if (err || !ia->failure.cause[0])
		return;
	adapl_log_limited(ia, ADAPL_LOG_WARN, "%s", ia->failure.cause);
	ia->failure.cause[0] = '\0';
}

bool adapl_conn_explain(struct adapl_conn *conn, const char *format, ...)
{
	const struct adapl_cm *cm = conn->cm;
	struct adapl_failure *failure;
	va_list args;

	if (!cm || cm->conn != conn || cm->passive || cm->phase != ADAPL_CM_PENDING)
		return false;
	failure = &cm->ep->obj.ia->failure;
	failure->cm = cm;
	va_start(args, format);
	(void)vsnprintf(failure->cause, sizeof(failure->cause), format, args);
	va_end(args);
	return true;
}

void adapl_connect_explain(struct adapl_qp *qp, const char *format, ...)
{
	struct adapl_failure *failure = &adapl_ep_of(qp)->obj.ia->failure;
	va_list args;

	va_start(args, format);
	(void)vsnprintf(failure->cause, sizeof(failure->cause), format, args);
	va_end(args);
}

void adapl_failure_log(const struct adapl_cm *cm, enum adapl_log_type type, const char *cause)
{
	struct adapl_ia *ia = cm->ep->obj.ia;
	uint64_t qual = cm->remote_port;
	uint16_t port = ia->ops->port_of ? ia->ops->port_of(ia->dev, qual) : 0;
	char line[ADAPL_LOG_LINE], service[48];

	if (!port)
		(void)snprintf(service, sizeof(service), "qualifier %" PRIu64, qual);
	else if (port == qual)
		(void)snprintf(service, sizeof(service), "port %u", port);
	else
		(void)snprintf(service, sizeof(service), "port %u (qualifier %" PRIu64 ")", port,
			       qual);
	if (ia->failure.cm == cm && ia->failure.cause[0])
		cause = ia->failure.cause;
	(void)snprintf(line, sizeof(line), "cannot connect to %s %s: %s",
		       adapl_addr_text(&cm->remote).text, service, cause);
	adapl_log_line(ia, &ia->failure.log_limit, type, line);
}
