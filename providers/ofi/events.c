/* SPDX-License-Identifier: BSD-2-Clause */
/* The connection manager's events. */
#include <errno.h>

#include "providers/ofi/fab.h"

enum {
	/* A provider may pad connection data, or bring another program's. */
	MAX_DATA = 1024,
	/* Bounds the time that a storm of requests can hold the adapter's lock. */
	MAX_EVENTS = 1 << 14,
};

enum adapl_end_reason fab_ending_of(int err)
{
	switch (err) {
	case ECONNREFUSED:
		return ADAPL_END_NO_LISTENER;
	case ETIMEDOUT:
	case EHOSTUNREACH:
	case EHOSTDOWN:
	case ENETUNREACH:
	case ENETDOWN:
	case ENODEV:
		return ADAPL_END_UNREACHABLE;
	default:
		return ADAPL_END_REFUSED;
	}
}

static void not_understood(struct fab_conn *conn)
{
	conn->connect_error = EPROTO;
	fab_end(conn, ADAPL_END_REFUSED);
}

static void connected(struct fab_conn *conn, const uint8_t *data, size_t size)
{
	enum fab_verdict verdict;

	if (conn->state == FAB_CONNECTING &&
	    (!fab_read_greeting(conn, data, size, &verdict) || verdict != FAB_WILLING)) {
		not_understood(conn);
		return;
	}
	conn->connected = true;
	fab_stir(conn);
}

static void hung_up(struct fab_conn *conn)
{
	conn->hung_up = true;
	fab_stir(conn);
}

static void attempt_failed(struct fab_conn *conn, const struct fi_eq_err_entry *entry)
{
	const uint8_t *data = entry->err_data;
	enum fab_verdict verdict;

	if (!data || !entry->err_data_size || *data != FAB_MARK) {
		conn->connect_error = entry->err;
		fab_end(conn, fab_ending_of(entry->err));
		return;
	}
	if (!fab_read_greeting(conn, data, entry->err_data_size, &verdict))
		not_understood(conn);
	else if (verdict == FAB_NO_LISTENER)
		fab_end(conn, ADAPL_END_NO_LISTENER);
	else
		fab_end(conn, verdict == FAB_REJECTED ? ADAPL_END_REJECTED : ADAPL_END_REFUSED);
}

static bool take_failure(struct fab_device *dev, struct fid_eq *eq)
{
	uint8_t data[MAX_DATA] = { 0 };
	struct fi_eq_err_entry entry = { .err_data = data, .err_data_size = sizeof(data) };
	struct fab_conn *conn;

	if (fi_eq_readerr(eq, &entry, 0) < 0)
		return false;
	fab_log(dev, CM, "a connection failed: %s", fab_lib.strerror(entry.err));
	if (!entry.fid || entry.fid->fclass != FI_CLASS_EP)
		return true;
	conn = entry.fid->context;
	if (conn->state == FAB_CONNECTING && !conn->connected)
		attempt_failed(conn, &entry);
	else if (conn->notes)
		hung_up(conn);
	else
		fab_end(conn, ADAPL_END_BROKEN);
	return true;
}

static bool take_event(struct fab_device *dev, struct fid_eq *eq)
{
	union {
		struct fi_eq_cm_entry entry;
		uint8_t room[sizeof(struct fi_eq_cm_entry) + MAX_DATA];
	} event;
	uint32_t type;
	ssize_t size = fi_eq_read(eq, &type, &event, sizeof(event), 0);

	if (size < 0)
		return size == -FI_EAVAIL && take_failure(dev, eq);
	size = MAX(size - (ssize_t)sizeof(event.entry), 0);
	if (type == FI_CONNREQ)
		fab_request_arrived(&event.entry, size);
	else if (type == FI_CONNECTED)
		connected(event.entry.fid->context, event.entry.data, size);
	else if (type == FI_SHUTDOWN)
		hung_up(event.entry.fid->context);
	return true;
}

bool fab_read_events(struct fab_device *dev, struct fid_eq *eq)
{
	int count = 0;

	while (count < MAX_EVENTS && take_event(dev, eq))
		count++;
	return count;
}
