/* SPDX-License-Identifier: BSD-2-Clause */
/* An iWARP adapter's close takes a round trip, where Soft-iWARP's is over within the call. */
#include <errno.h>
#include <stdlib.h>
#include <time.h>

#include "test/profile/layer.h"

enum {
	ROUND_TRIP_NS = 10000000
};

struct connection {
	const struct rdma_cm_id *id;
	uint32_t qp_num;
	bool ended;
	uint64_t closes_at;
	LIST_ENTRY(connection) node;
};

static LIST_HEAD(, connection) connections;
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;

static void lock(void)
{
	pthread_mutex_lock(&mutex);
}

static void unlock(void)
{
	pthread_mutex_unlock(&mutex);
}

__attribute__((constructor)) static void survive_fork(void)
{
	pthread_atfork(lock, unlock, unlock);
}

static uint64_t now(void)
{
	struct timespec time;

	clock_gettime(CLOCK_MONOTONIC, &time);
	return time.tv_sec * UINT64_C(1000000000) + time.tv_nsec;
}

/* The newest comes first, so an identifier's address may be used again. */
static struct connection *with_id(const struct rdma_cm_id *id)
{
	struct connection *connection;

	LIST_FOREACH(connection, &connections, node)
		if (connection->id == id)
			break;
	return connection;
}

static struct connection *with_qp(uint32_t qp_num)
{
	struct connection *connection;

	LIST_FOREACH(connection, &connections, node)
		if (connection->qp_num == qp_num)
			break;
	return connection;
}

static void add_connection(const struct rdma_cm_id *id, uint32_t qp_num)
{
	struct connection *connection;

	if (!profile->iwarp)
		return;
	lock();
	connection = with_qp(qp_num);
	if (connection)
		LIST_REMOVE(connection, node);
	else
		connection = profile_alloc(1, sizeof(*connection));
	*connection = (struct connection){ .id = id, .qp_num = qp_num };
	LIST_INSERT_HEAD(&connections, connection, node);
	unlock();
}

void profile_forget_connection(const struct profile_qp *qp)
{
	struct connection *connection;

	lock();
	connection = with_qp(qp->ibv->qp_num);
	if (connection)
		LIST_REMOVE(connection, node);
	unlock();
	free(connection);
}

bool profile_is_closing(const struct profile_qp *qp)
{
	const struct connection *connection;
	bool closing;

	if (!profile->iwarp)
		return false;
	lock();
	connection = with_qp(qp->ibv->qp_num);
	closing = connection && !connection->ended && now() < connection->closes_at;
	unlock();
	return closing;
}

PROFILE_EXPORT int rdma_connect(struct rdma_cm_id *id, struct rdma_conn_param *conn_param)
{
	add_connection(id, conn_param->qp_num);
	return profile_real.rdma_connect(id, conn_param);
}

PROFILE_EXPORT int rdma_accept(struct rdma_cm_id *id, struct rdma_conn_param *conn_param)
{
	add_connection(id, conn_param->qp_num);
	return profile_real.rdma_accept(id, conn_param);
}

PROFILE_EXPORT int rdma_disconnect(struct rdma_cm_id *id)
{
	int result = profile_real.rdma_disconnect(id);
	struct connection *connection;

	lock();
	connection = with_id(id);
	if (connection && !result)
		connection->closes_at = now() + ROUND_TRIP_NS;
	unlock();
	return result;
}

PROFILE_EXPORT int rdma_get_cm_event(struct rdma_event_channel *channel,
				     struct rdma_cm_event **event)
{
	struct connection *connection;

	if (profile_control.hold_cm_events) {
		errno = EAGAIN;
		return -1;
	}
	if (profile_real.rdma_get_cm_event(channel, event))
		return -1;
	lock();
	connection = with_id((*event)->id);
	if (connection && (*event)->event == RDMA_CM_EVENT_DISCONNECTED)
		connection->ended = true;
	unlock();
	return 0;
}
