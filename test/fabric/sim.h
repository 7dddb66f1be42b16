/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * "sim", a libfabric provider for tests. It carries untagged FI_EP_RDM messages over abstract Unix
 * sockets, under the rules and limits of a hardware fabric. Ask for provider=sim, and set:
 *
 *   FI_PROVIDER_PATH   test/fabric/.libs in the build directory
 *   FI_SIM_PROFILE     efa, efa-direct, cxi, opx or psm3; without it the provider offers nothing
 *   FI_SIM_SEED        seeds the reordering, the delays and FI_EAGAIN; 1 by default
 *   FI_SIM_VIOLATIONS  a file to which violations are also appended, for tests whose children
 *                      are expected to die
 *
 * A call that breaks a rule prints the rule, the profile and the seed, and aborts.
 */
#ifndef TEST_FABRIC_SIM_H
#define TEST_FABRIC_SIM_H

#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <sys/queue.h>

#include <rdma/fabric.h>
#include <rdma/fi_cm.h>
#include <rdma/fi_domain.h>
#include <rdma/fi_endpoint.h>
#include <rdma/fi_errno.h>

#include <anydapl/list.h>

#include "test/fabric/profile.h"

enum {
	SIM_MAX_IOV = 13,
	/* How many messages or completions may overtake another at one time. */
	SIM_WINDOW = 8,
};

struct sim_fabric {
	struct fid_fabric fid;
	atomic_uint domains;
};

struct sim_domain {
	struct fid_domain fid;
	struct sim_fabric *fabric;
	enum fi_threading threading;
	int mr_mode;
	atomic_uint callers;  /* threads in data transfer and completion calls */
	pthread_mutex_t lock; /* guards what follows, and every object of the domain */
	uint64_t random;
	uint64_t serial;
	unsigned int objects;
	LIST_HEAD(, sim_mr) regions;
	LIST_HEAD(, sim_ep) endpoints;
};

struct sim_mr {
	struct fid_mr fid;
	struct sim_domain *domain;
	LIST_ENTRY(sim_mr) link;
	uintptr_t start;
	size_t length;
	uint64_t access;
	struct sim_ep *ep;
	bool enabled;
	unsigned int operations;
};

struct sim_av {
	struct fid_av fid;
	struct sim_domain *domain;
	fi_addr_t first; /* not 0 in a map, whose values are no indexes */
	uint64_t *ids;	 /* 0 in a free slot */
	size_t slots;
	unsigned int endpoints;
};

/* A send or a receive, from its posting until its completion is read. */
struct sim_op {
	TAILQ_ENTRY(sim_op) link;
	struct sim_ep *ep;
	struct sim_queue *queue;
	uint64_t serial;
	uint64_t flags;
	void *context;
	size_t context_size;		 /* how much of the context is the provider's */
	const struct iovec *callers_iov; /* under FI_ASYNC_IOV */
	struct iovec iov[SIM_MAX_IOV];
	struct sim_mr *regions[SIM_MAX_IOV];
	size_t iov_count;
	size_t length; /* with the prefix, as is `done` */
	size_t done;
	size_t overflow;
	int error;
	char injected[];
};
TAILQ_HEAD(sim_ops, sim_op);

struct sim_cq {
	struct fid_cq fid;
	struct sim_domain *domain;
	size_t entry_size;
	size_t size;
	enum fi_wait_obj wait_obj;
	int epoll_fd;
	int event_fd;
	bool armed;
	atomic_bool signaled;
	struct sim_ops entries;
	size_t count;
	bool error_first; /* the first entry is an error, and FI_EAVAIL has been returned */
	unsigned int queues;
};

/* One direction of an endpoint. */
struct sim_queue {
	struct sim_cq *cq;
	uint64_t direction; /* FI_SEND or FI_RECV */
	uint64_t op_flags;
	bool selective;
	size_t size;
	size_t used;
	size_t iov_limit;
};

struct sim_ep {
	struct fid_ep fid;
	struct sim_domain *domain;
	LIST_ENTRY(sim_ep) link;
	uint64_t id;
	uint64_t mode;
	size_t prefix_size;
	bool ordered;
	bool enabled;
	bool stalled; /* refuses sends until the next progress */
	bool due;     /* has work that no socket will announce */
	struct sim_av *av;
	struct sim_queue tx, rx;
	struct sim_ops receives;
	unsigned int regions;
	int listener;
	int epoll_fd;
	LIST_HEAD(, sim_channel) channels;
	TAILQ_HEAD(sim_messages, sim_message) arrived;
	size_t arrived_count;
};

/* provider.c */
extern const struct sim_profile *sim_profile;
_Noreturn void sim_violation(const char *format, ...) __attribute__((format(printf, 1, 2)));
unsigned int sim_random(struct sim_domain *domain, size_t bound);
void sim_lock(struct sim_domain *domain);
void sim_unlock(struct sim_domain *domain);
/* Like sim_lock() and sim_unlock(), for the calls that the threading model covers. */
void sim_enter(struct sim_domain *domain);
void sim_leave(struct sim_domain *domain);
void sim_count_object(struct sim_domain *domain, int change);
int sim_no_bind(struct fid *fid, struct fid *other, uint64_t flags);
int sim_no_control(struct fid *fid, int command, void *argument);

/* info.c */
int sim_getinfo(uint32_t version, const char *node, const char *service, uint64_t flags,
		const struct fi_info *hints, struct fi_info **result);
const char *sim_mismatch(const struct fi_info *hints);

/* av.c */
int sim_av_open(struct fid_domain *fid, struct fi_av_attr *attr, struct fid_av **result,
		void *context);
int sim_write_address(uint64_t id, void *address, size_t *length);
uint64_t sim_av_id(const struct sim_av *av, fi_addr_t address);

/* mr.c */
extern struct fi_ops_mr sim_mr_ops;
struct sim_mr *sim_mr_check(const struct sim_op *op, const struct iovec *iov, void *desc);

/* cq.c */
int sim_cq_open(struct fid_domain *fid, struct fi_cq_attr *attr, struct fid_cq **result,
		void *context);
int sim_trywait(struct fid_fabric *fabric, struct fid **fids, int count);
void sim_complete(struct sim_op *op, int error);
void sim_cq_discard(struct sim_queue *queue);
void sim_set_due(struct sim_ep *ep);

/* endpoint.c */
int sim_ep_open(struct fid_domain *fid, struct fi_info *info, struct fid_ep **result,
		void *context);

/* post.c */
extern struct fi_ops_msg sim_msg_ops;
void sim_op_free(struct sim_op *op);
void sim_ops_free(struct sim_ops *ops);
size_t sim_op_slice(const struct sim_op *op, size_t length, struct iovec *slice);

/* wire.c */
int sim_wire_open(struct sim_ep *ep);
void sim_wire_close(struct sim_ep *ep);
int sim_wire_send(struct sim_op *op, uint64_t id);
void sim_wire_forget(struct sim_ep *ep, uint64_t id);
void sim_wire_progress(struct sim_ep *ep);

#endif
