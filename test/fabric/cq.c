/* SPDX-License-Identifier: BSD-2-Clause */
/* Completion queues, which give their entries in a random order, and waiting for them. */
#include <errno.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/param.h>
#include <time.h>
#include <unistd.h>

#include "test/fabric/sim.h"

/* Only a caller that has been through fi_trywait() is woken. */
static void wake(struct sim_cq *cq)
{
	if (cq->armed)
		eventfd_write(cq->event_fd, 1);
	cq->armed = false;
}

void sim_set_due(struct sim_ep *ep)
{
	ep->due = true;
	wake(ep->tx.cq);
	wake(ep->rx.cq);
}

/* A failure has an entry even if success would have had none. */
void sim_complete(struct sim_op *op, int error)
{
	struct sim_cq *cq = op->queue->cq;

	if (!error && !(op->flags & FI_COMPLETION)) {
		sim_op_free(op);
		return;
	}
	op->error = error;
	TAILQ_INSERT_TAIL(&cq->entries, op, link);
	if (++cq->count > cq->size && sim_profile->cq_overruns)
		sim_violation("a completion queue of %zu entries is overrun", cq->size);
	wake(cq);
}

static void consume(struct sim_cq *cq, struct sim_op *op)
{
	if (op == TAILQ_FIRST(&cq->entries))
		cq->error_first = false;
	TAILQ_REMOVE(&cq->entries, op, link);
	cq->count--;
	sim_op_free(op);
}

void sim_cq_discard(struct sim_queue *queue)
{
	struct sim_op *next;

	for (struct sim_op *op = TAILQ_FIRST(&queue->cq->entries); op; op = next) {
		next = TAILQ_NEXT(op, link);
		if (op->queue == queue)
			consume(queue->cq, op);
	}
}

static bool serves(const struct sim_cq *cq, const struct sim_ep *ep)
{
	return ep->enabled && (ep->tx.cq == cq || ep->rx.cq == cq);
}

/* A send's entry has no length. */
static struct fi_cq_tagged_entry entry_of(const struct sim_op *op)
{
	return (struct fi_cq_tagged_entry){
		.op_context = op->context,
		.flags = FI_MSG | op->queue->direction,
		.len = op->queue->direction == FI_RECV ? op->done : 0,
	};
}

static ssize_t take_entries(struct sim_cq *cq, char *buffer, size_t count)
{
	size_t taken = 0;

	while (taken < count && cq->count && !cq->error_first) {
		struct sim_op *op = TAILQ_FIRST(&cq->entries);
		struct fi_cq_tagged_entry entry;

		for (size_t n = sim_random(cq->domain, MIN(cq->count, SIM_WINDOW)); n; n--)
			op = TAILQ_NEXT(op, link);
		if (op->error) {
			TAILQ_REMOVE(&cq->entries, op, link);
			TAILQ_INSERT_HEAD(&cq->entries, op, link);
			cq->error_first = true;
			break;
		}
		entry = entry_of(op);
		memcpy(buffer + taken++ * cq->entry_size, &entry, cq->entry_size);
		consume(cq, op);
	}
	if (taken)
		return (ssize_t)taken;
	if (cq->error_first)
		return -FI_EAVAIL;
	return cq->count ? 0 : -FI_EAGAIN;
}

static ssize_t cq_read(struct fid_cq *fid, void *buffer, size_t count)
{
	struct sim_cq *cq = adapl_container_of(fid, struct sim_cq, fid);
	struct sim_ep *ep;
	ssize_t result;

	sim_enter(cq->domain);
	LIST_FOREACH(ep, &cq->domain->endpoints, link)
		if (serves(cq, ep))
			sim_wire_progress(ep);
	result = take_entries(cq, buffer, count);
	sim_leave(cq->domain);
	return result;
}

static ssize_t cq_readerr(struct fid_cq *fid, struct fi_cq_err_entry *error, uint64_t flags)
{
	struct sim_cq *cq = adapl_container_of(fid, struct sim_cq, fid);
	ssize_t result = -FI_EAGAIN;

	(void)flags;
	sim_enter(cq->domain);
	if (cq->error_first) {
		struct sim_op *op = TAILQ_FIRST(&cq->entries);
		struct fi_cq_tagged_entry entry = entry_of(op);

		/* The caller's err_data is an input, which providers write through. */
		if (error->err_data_size)
			memset(error->err_data, 0, 1);
		memcpy(error, &entry, sizeof(entry));
		error->olen = op->overflow;
		error->err = error->prov_errno = op->error;
		error->err_data_size = 0;
		consume(cq, op);
		result = 1;
	}
	sim_leave(cq->domain);
	return result;
}

/* Returns whether the caller may sleep. */
static bool arm(struct sim_cq *cq)
{
	struct sim_ep *ep;
	eventfd_t events;
	bool idle;

	sim_enter(cq->domain);
	idle = !cq->count;
	LIST_FOREACH(ep, &cq->domain->endpoints, link)
		if (serves(cq, ep) && ep->due)
			idle = false;
	if (idle) {
		eventfd_read(cq->event_fd, &events);
		cq->armed = true;
	}
	sim_leave(cq->domain);
	return idle;
}

int sim_trywait(struct fid_fabric *fabric, struct fid **fids, int count)
{
	(void)fabric;
	for (int i = 0; i < count; i++) {
		struct sim_cq *cq = adapl_container_of(fids[i], struct sim_cq, fid.fid);

		if (fids[i]->fclass != FI_CLASS_CQ || cq->wait_obj != FI_WAIT_FD)
			sim_violation("fi_trywait on what has no wait descriptor");
		if (!arm(cq))
			return -FI_EAGAIN;
	}
	return 0;
}

static int64_t now_ms(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * INT64_C(1000) + now.tv_nsec / 1000000;
}

static ssize_t cq_sread(struct fid_cq *fid, void *buffer, size_t count, const void *condition,
			int timeout)
{
	struct sim_cq *cq = adapl_container_of(fid, struct sim_cq, fid);
	struct pollfd event = { .fd = cq->epoll_fd, .events = POLLIN };
	bool spins = sim_profile->wait == SIM_WAIT_IGNORED;
	int64_t deadline = now_ms() + timeout;

	(void)condition;
	if (sim_profile->wait == SIM_WAIT_PROGRESS_ONLY)
		return -FI_ENOSYS;
	if (cq->wait_obj == FI_WAIT_NONE && !spins)
		sim_violation("fi_cq_sread on a queue with FI_WAIT_NONE");
	for (;;) {
		ssize_t result = cq_read(fid, buffer, count);
		int left = timeout < 0 ? -1 : (int)MAX(deadline - now_ms(), 0);

		if (result != -FI_EAGAIN || !left || atomic_exchange(&cq->signaled, false))
			return result;
		if (!spins && arm(cq) && !cq->signaled)
			poll(&event, 1, left);
	}
}

static int cq_signal(struct fid_cq *fid)
{
	struct sim_cq *cq = adapl_container_of(fid, struct sim_cq, fid);

	if (sim_profile->no_signal)
		return -FI_ENOSYS;
	if (cq->wait_obj == FI_WAIT_NONE)
		sim_violation("fi_cq_signal on a queue with FI_WAIT_NONE");
	cq->signaled = true;
	eventfd_write(cq->event_fd, 1);
	return 0;
}

static const char *cq_strerror(struct fid_cq *fid, int error, const void *data, char *buffer,
			       size_t length)
{
	(void)fid;
	(void)data;
	if (buffer)
		snprintf(buffer, length, "%s", fi_strerror(error));
	return fi_strerror(error);
}

static int cq_control(struct fid *fid, int command, void *argument)
{
	struct sim_cq *cq = adapl_container_of(fid, struct sim_cq, fid.fid);

	if (cq->wait_obj != FI_WAIT_FD)
		return sim_profile->wait == SIM_WAIT_IGNORED ? -FI_ENOSYS : -FI_ENODATA;
	if (command == FI_GETWAIT)
		*(int *)argument = cq->epoll_fd;
	else if (command == FI_GETWAITOBJ)
		*(enum fi_wait_obj *)argument = cq->wait_obj;
	else
		return -FI_ENOSYS;
	return 0;
}

static int cq_close(struct fid *fid)
{
	struct sim_cq *cq = adapl_container_of(fid, struct sim_cq, fid.fid);

	if (cq->queues)
		sim_violation("a completion queue is closed before its endpoint");
	if (cq->epoll_fd >= 0)
		close(cq->epoll_fd);
	if (cq->event_fd >= 0)
		close(cq->event_fd);
	sim_count_object(cq->domain, -1);
	free(cq);
	return 0;
}

static struct fi_ops cq_fid_ops = {
	.size = sizeof(cq_fid_ops),
	.close = cq_close,
	.bind = sim_no_bind,
	.control = cq_control,
};

static struct fi_ops_cq cq_ops = {
	.size = sizeof(cq_ops),
	.read = cq_read,
	.readerr = cq_readerr,
	.sread = cq_sread,
	.signal = cq_signal,
	.strerror = cq_strerror,
};

static size_t entry_size(enum fi_cq_format format)
{
	switch (format) {
	case FI_CQ_FORMAT_MSG:
		return sizeof(struct fi_cq_msg_entry);
	case FI_CQ_FORMAT_DATA:
		return sizeof(struct fi_cq_data_entry);
	case FI_CQ_FORMAT_TAGGED:
		return sizeof(struct fi_cq_tagged_entry);
	default:
		return sizeof(struct fi_cq_entry);
	}
}

int sim_cq_open(struct fid_domain *fid, struct fi_cq_attr *attr, struct fid_cq **result,
		void *context)
{
	enum fi_wait_obj wait_obj = attr->wait_obj;
	struct epoll_event event = { .events = EPOLLIN };
	struct sim_cq *cq;

	if (sim_profile->wait == SIM_WAIT_IGNORED)
		wait_obj = FI_WAIT_NONE;
	else if (sim_profile->wait != SIM_WAIT_BLOCKING &&
		 (wait_obj == FI_WAIT_UNSPEC || wait_obj == FI_WAIT_FD))
		wait_obj = FI_WAIT_FD;
	else if (wait_obj != FI_WAIT_NONE && wait_obj != FI_WAIT_UNSPEC)
		return -FI_ENOSYS;

	cq = calloc(1, sizeof(*cq));
	if (!cq)
		return -FI_ENOMEM;
	cq->fid.fid = (struct fid){ FI_CLASS_CQ, context, &cq_fid_ops };
	cq->fid.ops = &cq_ops;
	cq->domain = adapl_container_of(fid, struct sim_domain, fid);
	cq->entry_size = entry_size(attr->format);
	cq->size = attr->size ? attr->size : sim_profile->tx_size + sim_profile->rx_size;
	cq->wait_obj = wait_obj;
	TAILQ_INIT(&cq->entries);
	sim_count_object(cq->domain, 1);
	cq->epoll_fd = epoll_create1(EPOLL_CLOEXEC);
	cq->event_fd = cq->epoll_fd < 0 ? -1 : eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
	if (cq->event_fd < 0 || epoll_ctl(cq->epoll_fd, EPOLL_CTL_ADD, cq->event_fd, &event)) {
		int error = errno;

		cq_close(&cq->fid.fid);
		return -error;
	}
	*result = &cq->fid;
	return 0;
}
