/* SPDX-License-Identifier: BSD-2-Clause */
/* The active side: finding a listener's socket, and sending it a request. */
#include <errno.h>
#include <unistd.h>

#include "providers/shm/shm.h"

enum {
	/* Active ends get a port number to report, from the range that kernels use for that. */
	FIRST_PORT = 32768,
	PORTS = 16384,
};

static int try_name(const struct shm_device *dev, int fd, const union adapl_addr *addr,
		    DAT_CONN_QUAL qual)
{
	struct shm_name name;
	int err = shm_service_name(dev, addr, qual, &name);

	if (!err && connect(fd, (struct sockaddr *)&name.un, name.size))
		err = errno;
	if (err == EACCES) {
		adapl_log(dev->ia, ADAPL_LOG_WARN, "%s: %s", name.un.sun_path, strerror(err));
		return ECONNABORTED;
	}
	return err == ENOENT ? ECONNREFUSED : err;
}

/* A listener on that very address comes before one on all of this host's. */
static int connect_socket(const struct shm_device *dev, int fd, const union adapl_addr *addr,
			  DAT_CONN_QUAL qual)
{
	int err = try_name(dev, fd, addr, qual);

	if (err != ECONNREFUSED)
		return err;
	if (shm_is_local(addr))
		return try_name(dev, fd, NULL, qual);
	return adapl_addr_equal(addr, &dev->domain.dev->base.addr) ? ECONNREFUSED : EHOSTUNREACH;
}

static int request(struct shm_conn *conn, struct adapl_private_data data)
{
	void *segment;
	int fd = -1, err;

	if (!conn->datagram) {
		fd = shm_create_file("anydapl-connection", SHM_SEGMENT_SIZE, &segment);
		if (fd < 0)
			return shm_falls_back(shm_dev(conn), -fd) ? ECONNABORTED : -fd;
		shm_conn_map(conn, segment, 0);
	}
	err = shm_send_handshake(conn, SHM_REQUEST, fd, data);
	if (fd >= 0)
		close(fd);
	if (err == EPIPE || err == ECONNRESET)
		return ECONNABORTED;
	return err;
}

/* EAGAIN: the listener's backlog is full, and nothing has changed. */
static int connect_and_request(struct shm_conn *conn, struct adapl_private_data data)
{
	int fd = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0), err;

	if (fd < 0)
		return errno;
	err = connect_socket(shm_dev(conn), fd, &conn->soft.base.remote,
			     conn->soft.base.remote_port);
	if (err) {
		close(fd);
		return err;
	}
	err = shm_conn_set_socket(conn, fd);
	if (err)
		return err;
	shm_end_deferral(conn);
	conn->phase = SHM_CONNECTING;
	return request(conn, data);
}

/* After a failure the core calls shm_connect() again, and handles the error there. */
static bool resume_connect(struct shm_conn *conn, struct adapl_private_data data)
{
	int err = connect_and_request(conn, data);

	if (err == EAGAIN)
		return false;
	if (err)
		soft_end(&conn->soft, ADAPL_END_BUSY);
	return true;
}

/* With `dir=`, a process in another network namespace has an address that is not ours. */
static bool may_reach(const struct shm_device *dev, const union adapl_addr *addr)
{
	return shm_is_shared(dev) && (*dev->dir || shm_is_local(addr));
}

int shm_connect(struct soft_domain *domain, struct adapl_qp *qp, const union adapl_addr *addr,
		DAT_CONN_QUAL qual, struct adapl_private_data data, struct soft_conn **out)
{
	struct shm_device *dev = shm_device_of(domain);
	const union adapl_addr *own = &domain->dev->base.addr;
	struct adapl_conn *base;
	struct shm_conn *conn;
	int err;

	if (dev->shares_adapter && !may_reach(dev, addr))
		return EHOSTUNREACH;
	err = shm_conn_create(dev, qp, &conn);
	if (err)
		return err;
	conn->datagram = qp->datagram;
	base = &conn->soft.base;
	base->local = addr->sa.sa_family == own->sa.sa_family ? *own : *addr;
	adapl_addr_set_port(&base->local, 0);
	base->local_port = FIRST_PORT + conn->soft.self.conn % PORTS;
	base->remote = *addr;
	base->remote_port = qual;
	err = shm_assign_index(conn);
	if (!err)
		err = shm_must_queue(conn) ? EAGAIN : connect_and_request(conn, data);
	if (err == EAGAIN) {
		shm_defer(conn, data, resume_connect);
	} else if (err) {
		if (err == EHOSTUNREACH && !dev->shares_adapter)
			adapl_connect_explain(qp, "shm reaches only this host; use auto or tcp");
		soft_conn_destroy(&conn->soft);
		return err == ETOOMANYREFS ? EAGAIN : err;
	}
	*out = &conn->soft;
	return 0;
}
