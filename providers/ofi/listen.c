/* SPDX-License-Identifier: BSD-2-Clause */
/* The passive side: listening, and answering requests. */
#include <errno.h>
#include <stdlib.h>
#include <sys/epoll.h>

#include "providers/ofi/fab.h"

enum {
	MAX_ROUNDS = 64
};

static const struct adapl_private_data no_data;

static struct fab_listener *listener_of(struct adapl_list *node)
{
	return adapl_container_of(node, struct fab_listener, node);
}

static void read_requests(struct fab_listener *listener)
{
	/* A provider may take one read to accept a socket, and the next to find its request. */
	for (int round = 0; round < MAX_ROUNDS; round++)
		if (!fab_read_events(listener->dev, listener->eq) &&
		    fab_may_block(listener->dev, &listener->eq->fid) && round)
			return;
}

static void requests_ready(struct adapl_watch *watch, uint32_t events)
{
	struct fab_listener *listener = adapl_container_of(watch, struct fab_listener, watch);

	(void)events;
	read_requests(listener);
	fab_settle_soon(listener->dev);
}

static void put_listener(struct fab_listener *listener)
{
	if (--listener->refs)
		return;
	if (listener->watch.ready) {
		/* Refuses those that are still queued. */
		read_requests(listener);
		adapl_watch_remove(listener->dev->base.ia, &listener->watch);
	}
	if (listener->pep)
		fi_close(&listener->pep->fid);
	if (listener->eq)
		fi_close(&listener->eq->fid);
	fab_lib.freeinfo(listener->info);
	adapl_list_del(&listener->node);
	adapl_free(listener);
}

int fab_open_pep(struct fab_device *dev, struct fi_info *info, struct fid_pep **pep,
		 struct fab_listener *listener)
{
	int ret;

	errno = 0;
	ret = fi_passive_ep(dev->fabric, info, pep, listener);
	/* The tcp provider gives FI_EIO whatever has kept it from making a socket. */
	return ret == -FI_EIO && errno ? -errno : ret;
}

static int start(struct fab_listener *listener)
{
	struct fab_device *dev = listener->dev;
	struct fid_pep *pep;
	int ret;

	listener->info = fab_info_for(dev, &listener->addr, NULL);
	ret = listener->info ? fab_open_eq(dev, &listener->eq, &listener->watch.fd) : ENOMEM;
	if (!ret)
		ret = fab_open_pep(dev, listener->info, &pep, listener);
	if (ret)
		return fab_errno(ret);
	listener->pep = pep;
	ret = fi_pep_bind(pep, &listener->eq->fid, 0);
	if (!ret)
		ret = fi_listen(pep);
	if (!ret)
		ret = adapl_watch_add(dev->base.ia, &listener->watch, EPOLLIN);
	if (!ret)
		listener->watch.ready = requests_ready;
	return fab_errno(ret);
}

/* One that has been given up holds its port while it has requests to answer, so it serves again. */
static int find_or_start(struct fab_device *dev, const union adapl_addr *addr,
			 struct fab_listener **out)
{
	struct fab_listener *listener;
	int err;

	adapl_list_for_each(node, &dev->listeners) {
		*out = listener_of(node);
		if (memcmp(&(*out)->addr, addr, adapl_addr_size(addr)) != 0)
			continue;
		if ((*out)->open)
			return EADDRINUSE;
		(*out)->refs++;
		return 0;
	}
	*out = listener = malloc(sizeof(*listener));
	if (!listener)
		return ENOMEM;
	*listener = (struct fab_listener){ .dev = dev, .addr = *addr, .refs = 1 };
	adapl_list_add(&dev->listeners, &listener->node);
	err = start(listener);
	if (err)
		put_listener(listener);
	return err;
}

int fab_listen(struct adapl_device *base, const union adapl_addr *addr, DAT_CONN_QUAL qual,
	       struct adapl_listener **out)
{
	struct fab_device *dev = fab_device(base);
	union adapl_addr where = addr ? *addr : base->addr;
	struct fab_listener *listener;
	int err;

	adapl_addr_set_port(&where, adapl_port_of(qual, IPPORT_RESERVED));
	err = find_or_start(dev, &where, &listener);
	if (err) {
		if (err != EADDRINUSE)
			fab_log(dev, ERROR, "cannot listen on %s port %u: %s",
				adapl_addr_text(&where).text, adapl_addr_port(&where),
				strerror(err));
		return err;
	}
	listener->qual = qual;
	listener->open = true;
	/* Its descriptor means nothing until fi_trywait() has been called. */
	requests_ready(&listener->watch, EPOLLIN);
	*out = &listener->base;
	return 0;
}

void fab_unlisten(struct adapl_listener *base)
{
	struct fab_listener *listener = adapl_container_of(base, struct fab_listener, base);

	listener->open = false;
	put_listener(listener);
}

static void turn_away(struct fab_listener *listener, const struct fi_info *request,
		      enum fab_verdict verdict, struct adapl_private_data data)
{
	uint8_t greeting[FAB_MAX_GREETING];
	int ret = fi_reject(listener->pep, request->handle, greeting,
			    fab_write_greeting(NULL, verdict, data, greeting));

	if (ret)
		fab_log(listener->dev, CM, "the initiator missed its rejection: %s",
			fab_lib.strerror(-ret));
}

static void forget_request(struct fab_conn *conn)
{
	fab_lib.freeinfo(conn->request);
	conn->request = NULL;
	put_listener(conn->listener);
}

void fab_refuse(struct fab_conn *conn, enum fab_verdict verdict, struct adapl_private_data data)
{
	if (!conn->request)
		return;
	if (conn->request->handle)
		turn_away(conn->listener, conn->request, verdict, data);
	forget_request(conn);
}

static bool keep_request(struct fab_listener *listener, const struct fi_eq_cm_entry *entry,
			 size_t size)
{
	struct fab_conn *conn = fab_new_conn(listener->dev, FAB_ARRIVED);
	struct fi_info *info = entry->info;
	enum fab_verdict verdict;

	if (!conn)
		return false;
	fab_import_address(&conn->base.local, info->src_addr, info->src_addrlen);
	conn->base.remote_port =
		fab_import_address(&conn->base.remote, info->dest_addr, info->dest_addrlen);
	if (!fab_read_greeting(conn, entry->data, size, &verdict) || verdict != FAB_WILLING) {
		fab_log(conn->dev, WARN,
			"%s does not ask in version %d of the ofi provider's protocol",
			adapl_addr_text(&conn->base.remote).text, FAB_VERSION);
		fab_free_conn(&conn->base);
		return false;
	}
	conn->request = info;
	conn->listener = listener;
	listener->refs++;
	fab_stir(conn);
	return true;
}

void fab_request_arrived(const struct fi_eq_cm_entry *entry, size_t size)
{
	struct fab_listener *listener = entry->fid->context;

	if (listener->open && keep_request(listener, entry, size))
		return;
	turn_away(listener, entry->info, listener->open ? FAB_REFUSED : FAB_NO_LISTENER, no_data);
	fab_lib.freeinfo(entry->info);
}

void fab_report_request(struct fab_conn *conn)
{
	struct adapl_private_data data = { conn->data, conn->data_size };
	struct fab_listener *listener = conn->listener;

	conn->state = FAB_REQUESTED;
	conn->base.local_port = listener->qual;
	conn->data_size = 0;
	if (listener->open && adapl_conn_request(&listener->base, &conn->base, false, data))
		return;
	fab_refuse(conn, listener->open ? FAB_REFUSED : FAB_NO_LISTENER, no_data);
	fab_free_conn(&conn->base);
}

int fab_accept(struct adapl_conn *base, struct adapl_qp *qp, struct adapl_private_data data)
{
	struct fab_conn *conn = fab_conn(base);
	uint8_t greeting[FAB_MAX_GREETING];
	int ret = fab_open_endpoint(conn, qp, conn->request);

	if (ret)
		return fab_failed(conn->dev, "open an endpoint", ret);
	conn->state = FAB_ACCEPTING;
	adapl_list_add(&conn->dev->accepting, &conn->accepting_node);
	ret = fi_accept(conn->ep, greeting, fab_write_greeting(conn, FAB_WILLING, data, greeting));
	if (!ret)
		fab_remember_socket(conn, base->remote_port);
	forget_request(conn);
	conn->dev->events_due = true;
	adapl_poll_again(conn->dev->base.ia);
	return fab_errno(ret);
}

void fab_reject(struct adapl_conn *base, struct adapl_private_data data)
{
	fab_refuse(fab_conn(base), FAB_REJECTED, data);
}
