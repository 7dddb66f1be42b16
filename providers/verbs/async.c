/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The device's asynchronous events, and the faults that only a holder of the adapter's lock can
 * report. All workers' events come from one descriptor, and a worker that ends a connection cannot
 * wait for the adapter's thread to read it. So any thread reads and records them, and each is
 * handled later, under the lock of the object that it is for.
 */
#include <sys/eventfd.h>
#include <unistd.h>

#include "providers/verbs/verbs.h"

enum {
	QP_ERRORS =
		1 << IBV_EVENT_QP_FATAL | 1 << IBV_EVENT_QP_REQ_ERR | 1 << IBV_EVENT_QP_ACCESS_ERR,
};

void vrb_fault(struct vrb_device *dev, enum adapl_fault fault)
{
	if (fault == ADAPL_FAULT_FATAL ? atomic_exchange(&dev->gone, true) : dev->gone)
		return;
	if (fault == ADAPL_FAULT_FATAL)
		vrb_log(dev, ERROR, "%s has failed or was removed", dev->context->device->name);
	/* Pairs with the exchange in vrb_report_async(). */
	atomic_fetch_or(&dev->async.faults, 1U << fault);
	adapl_eventfd_raise(dev->async.pending_watch.fd);
}

static void enqueue_locked(struct vrb_async *async, struct adapl_list *list,
			   struct adapl_list *node)
{
	if (adapl_list_linked(node))
		return;
	adapl_list_add(list, node);
	adapl_eventfd_raise(async->pending_watch.fd);
}

static void enqueue(struct vrb_async *async, struct adapl_list *list, struct adapl_list *node)
{
	pthread_mutex_lock(&async->lock);
	enqueue_locked(async, list, node);
	pthread_mutex_unlock(&async->lock);
}

static struct adapl_list *dequeue(struct vrb_async *async, struct adapl_list *list)
{
	struct adapl_list *node;

	pthread_mutex_lock(&async->lock);
	node = adapl_list_empty(list) ? NULL : list->next;
	if (node)
		adapl_list_del(node);
	pthread_mutex_unlock(&async->lock);
	return node;
}

void vrb_fail_srq(struct vrb_device *dev, struct vrb_srq *srq)
{
	enqueue(&dev->async, &dev->async.failed_srqs, &srq->node);
}

void vrb_defer_to_adapter(struct vrb_conn *conn)
{
	enqueue(&conn->dev->async, &conn->dev->async.conns, &conn->async_node);
}

void vrb_cancel_async(struct vrb_device *dev, struct adapl_list *node)
{
	pthread_mutex_lock(&dev->async.lock);
	adapl_list_del(node);
	pthread_mutex_unlock(&dev->async.lock);
}

/* An object cannot be destroyed until its events are acknowledged. */
static void record_event(struct vrb_device *dev, const struct ibv_async_event *event)
{
	const char *name = ibv_event_type_str(event->event_type);
	struct vrb_async *async = &dev->async;
	struct vrb_conn *conn;
	struct vrb_srq *srq;

	switch (event->event_type) {
	case IBV_EVENT_QP_FATAL:
	case IBV_EVENT_QP_REQ_ERR:
	case IBV_EVENT_QP_ACCESS_ERR:
		vrb_log(dev, DTO_ERROR, "queue pair %u: %s", event->element.qp->qp_num, name);
		/* fallthrough */
	case IBV_EVENT_QP_LAST_WQE_REACHED:
	case IBV_EVENT_COMM_EST:
		conn = event->element.qp->qp_context;
		conn->events |= 1U << event->event_type;
		enqueue_locked(async, &async->conns, &conn->async_node);
		break;
	case IBV_EVENT_SRQ_ERR:
		vrb_log(dev, ERROR, "%s", name);
		srq = event->element.srq->srq_context;
		enqueue_locked(async, &async->failed_srqs, &srq->node);
		break;
	case IBV_EVENT_CQ_ERR:
		vrb_log(dev, ERROR, "%s", name);
		vrb_fault(dev, ADAPL_FAULT_INTERNAL);
		/* The queue can never be used again, and connections share it. */
		vrb_fault(dev, ADAPL_FAULT_FATAL);
		break;
	case IBV_EVENT_PORT_ERR:
		if (event->element.port_num != dev->port)
			break;
		vrb_log(dev, WARN, "port %u of %s went down", dev->port,
			dev->context->device->name);
		vrb_fault(dev, ADAPL_FAULT_PORT);
		break;
	case IBV_EVENT_DEVICE_FATAL:
		vrb_fault(dev, ADAPL_FAULT_FATAL);
		break;
	default:
		vrb_log(dev, UTIL, "device event: %s", name);
	}
}

/* On return all earlier events are recorded, even those that another thread has read. */
static void read_events(struct vrb_device *dev)
{
	struct ibv_async_event event;

	pthread_mutex_lock(&dev->async.lock);
	/* A device that is gone may refuse to destroy a queue pair, whose context is freed. */
	while (!dev->gone && !ibv_get_async_event(dev->context, &event)) {
		record_event(dev, &event);
		ibv_ack_async_event(&event);
	}
	if (errno == EIO)
		vrb_fault(dev, ADAPL_FAULT_FATAL);
	pthread_mutex_unlock(&dev->async.lock);
}

static void handle_events(struct vrb_conn *conn)
{
	struct vrb_device *dev = conn->dev;
	unsigned int events;

	vrb_assert_worker_locked(conn->set);
	pthread_mutex_lock(&dev->async.lock);
	events = conn->events;
	conn->events = 0;
	pthread_mutex_unlock(&dev->async.lock);

	for (unsigned int errors = events & QP_ERRORS; errors; errors &= errors - 1)
		if (!vrb_siw_defer_event(conn, __builtin_ctz(errors)))
			vrb_break(conn);
	if (events & 1U << IBV_EVENT_QP_LAST_WQE_REACHED) {
		conn->qp.last_wqe_reached = true;
		if (!dev->iwarp)
			vrb_break(conn);
	}
	if (events & 1U << IBV_EVENT_COMM_EST && conn->state == VRB_ACCEPTING &&
	    dev->cm->data_arrived)
		dev->cm->data_arrived(conn);
}

void vrb_poll_async(struct vrb_conn *conn)
{
	read_events(conn->dev);
	handle_events(conn);
}

static void report_conn(struct vrb_conn *conn)
{
	struct adapl_worker *worker = vrb_lock(conn);

	handle_events(conn);
	if (conn->broken && conn->state < VRB_ESTABLISHED)
		vrb_end(conn, ADAPL_END_BROKEN);
	vrb_report_failures(conn->set);
	vrb_unlock(worker);
}

static void end_all_work(struct vrb_device *dev)
{
	/* The descriptor of a removed device stays ready. */
	vrb_unwatch(&dev->async.device_watch);
	adapl_list_for_each(node, &dev->pollsets) {
		struct vrb_pollset *set = adapl_container_of(node, struct vrb_pollset, node);

		adapl_worker_lock(set->base.worker);
		vrb_unwatch(&set->channel_watch);
		vrb_break_all(set);
		vrb_report_failures(set);
		vrb_start_watchdog(set);
		adapl_worker_unlock(set->base.worker);
	}
}

void vrb_report_async(struct vrb_device *dev)
{
	struct vrb_async *async = &dev->async;
	unsigned int faults = atomic_exchange(&async->faults, 0);
	struct adapl_list *node;

	vrb_assert_adapter_locked(dev);
	if (faults & 1U << ADAPL_FAULT_FATAL)
		end_all_work(dev);
	while ((node = dequeue(async, &async->conns)))
		report_conn(adapl_container_of(node, struct vrb_conn, async_node));
	while ((node = dequeue(async, &async->failed_srqs)))
		adapl_srq_fault(&adapl_container_of(node, struct vrb_srq, node)->base);
	for (; faults; faults &= faults - 1)
		adapl_device_fault(&dev->base, __builtin_ctz(faults));
}

static void device_ready(struct adapl_watch *watch, uint32_t events)
{
	struct vrb_device *dev = adapl_container_of(watch, struct vrb_device, async.device_watch);

	(void)events;
	read_events(dev);
	vrb_report_async(dev);
}

static void pending_ready(struct adapl_watch *watch, uint32_t events)
{
	(void)events;
	adapl_eventfd_clear(watch->fd);
	vrb_report_async(adapl_container_of(watch, struct vrb_device, async.pending_watch));
}

int vrb_open_async(struct vrb_device *dev)
{
	struct adapl_loop *loop = vrb_adapter_loop(dev);
	struct vrb_async *async = &dev->async;
	int fd = eventfd(0, EFD_CLOEXEC), err;

	if (fd < 0)
		return vrb_failed(dev, "create an event descriptor", errno);
	adapl_list_init(&async->conns);
	adapl_list_init(&async->failed_srqs);
	err = vrb_watch(dev, loop, &async->pending_watch, fd, pending_ready);
	if (err) {
		close(fd);
		return err;
	}
	return vrb_watch(dev, loop, &async->device_watch, dev->context->async_fd, device_ready);
}

/* It is called even if vrb_open_async() failed or was not reached. */
void vrb_close_async(struct vrb_device *dev)
{
	struct vrb_async *async = &dev->async;

	if (!async->pending_watch.ready)
		return;
	adapl_assert(adapl_list_empty(&async->conns) && adapl_list_empty(&async->failed_srqs));
	vrb_unwatch(&async->device_watch);
	vrb_unwatch(&async->pending_watch);
	close(async->pending_watch.fd);
}
