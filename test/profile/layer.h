/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Internals of the profile layer. The software driver gets every request signaled, under a number
 * of the layer's, and the layer writes the completions that the profile's driver would have.
 *
 * The provider no longer knows which software driver is below, so the layer also hides what
 * providers/verbs/driver.c lists for those. It leaves Soft-iWARP's races to test/guest/siw.sed, and
 * does nothing about `read_blocks_queue`, which needs both ends to read too much at once.
 */
#ifndef PROFILE_LAYER_H
#define PROFILE_LAYER_H

#include <pthread.h>
#include <sys/queue.h>

#include <rdma/rdma_cma.h>

#include "test/profile/profile.h"

#define PROFILE_EXPORT __attribute__((visibility("default")))
/* Marks a request's number. No address has this bit, so no receive's wr_id does. */
#define PROFILE_REQUEST (UINT64_C(1) << 63)

enum {
	PROFILE_LID = 7,
	PROFILE_FREED_KEYS = 64,
};

struct profile_completion {
	struct ibv_wc wc;
	struct profile_qp *qp;
	uint64_t frees; /* polling it frees the requests below this number; 0 for a receive */
	STAILQ_ENTRY(profile_completion) node;
};

struct profile_cq {
	struct ibv_cq *ibv;
	int size, count;
	bool lost;
	STAILQ_HEAD(profile_completions, profile_completion) completions;
	LIST_ENTRY(profile_cq) node;
};

struct profile_srq {
	struct ibv_srq *ibv;
	uint32_t depth, posted;
	LIST_ENTRY(profile_srq) node;
};

struct profile_request {
	uint64_t wr_id;
	bool signaled, done;
	struct ibv_wc wc;
};

struct profile_qp {
	struct ibv_qp *ibv;
	struct ibv_qp_cap cap;
	struct profile_cq *send_cq, *recv_cq;
	struct profile_srq *srq;
	/* A ring. Each count is at most the next. */
	struct profile_request *requests;
	uint64_t freed, reported, finished, posted;
	uint32_t receives;
	bool stopped; /* the program has asked for the error state */
	bool sq_failed, rq_failed, event_raised;
	LIST_ENTRY(profile_qp) node;
};

struct profile_context {
	struct ibv_context *ibv;
	struct ibv_context_ops ops; /* the software driver's */
	int (*query_port)(struct ibv_context *, uint8_t, struct ibv_port_attr *, size_t);
	struct ibv_device_attr limits;
	pthread_mutex_t lock;
	int cancel_state;
	/* The program watches `events_fd`, which on Soft-RoCE is an epoll set of the other two. */
	int async_fd, timer_fd, events_fd;
	struct ibv_cq *first_cq;
	uint32_t freed_keys[PROFILE_FREED_KEYS];
	unsigned int num_freed_keys;
	LIST_HEAD(, profile_cq) cqs;
	LIST_HEAD(, profile_srq) srqs;
	LIST_HEAD(, profile_qp) qps;
};

/* The calls that the layer interposes, with their symbols' versions. */
#define PROFILE_CALLS(X)                      \
	X(ibv_ack_async_event, "IBVERBS_1.1") \
	X(ibv_close_device, "IBVERBS_1.1")    \
	X(ibv_create_ah, "IBVERBS_1.1")       \
	X(ibv_create_cq, "IBVERBS_1.1")       \
	X(ibv_create_qp, "IBVERBS_1.1")       \
	X(ibv_create_srq, "IBVERBS_1.1")      \
	X(ibv_dereg_mr, "IBVERBS_1.1")        \
	X(ibv_destroy_cq, "IBVERBS_1.1")      \
	X(ibv_destroy_qp, "IBVERBS_1.1")      \
	X(ibv_destroy_srq, "IBVERBS_1.1")     \
	X(ibv_get_async_event, "IBVERBS_1.1") \
	X(ibv_get_device_list, "IBVERBS_1.1") \
	X(ibv_modify_qp, "IBVERBS_1.1")       \
	X(ibv_open_device, "IBVERBS_1.1")     \
	X(ibv_query_device, "IBVERBS_1.1")    \
	X(ibv_query_qp, "IBVERBS_1.1")        \
	X(ibv_reg_mr_iova2, "IBVERBS_1.8")    \
	X(ibv_resize_cq, "IBVERBS_1.1")       \
	X(rdma_accept, "RDMACM_1.0")          \
	X(rdma_bind_addr, "RDMACM_1.0")       \
	X(rdma_connect, "RDMACM_1.0")         \
	X(rdma_disconnect, "RDMACM_1.0")      \
	X(rdma_get_cm_event, "RDMACM_1.0")

#define PROFILE_POINTER(name, version) __typeof__(name) *(name);
extern struct profile_calls {
	PROFILE_CALLS(PROFILE_POINTER)
} profile_real;

extern const struct profile *profile;

/* profiles.c */
const struct profile *profile_named(const char *name, size_t length);

/* device.c */
/* Reports what on the real driver would crash the program or stop the adapter. */
__attribute__((noreturn)) void profile_fatal(const char *why);
void *profile_alloc(size_t count, size_t size);
/* Locks the context, with cancellation off. NULL: the profile is not for that device. */
struct profile_context *profile_lock(struct ibv_context *ibv);
void profile_unlock(struct profile_context *context);

/* port.c */
int profile_query_port(struct ibv_context *ibv, uint8_t port, struct ibv_port_attr *attr,
		       size_t size);
int profile_route(struct ibv_context *ibv, struct ibv_ah_attr *attr);

/* async.c */
void profile_open_events(struct profile_context *context);
void profile_close_events(struct profile_context *context);
void profile_watch_for_errors(struct profile_context *context);

/* cq.c */
struct profile_cq *profile_find_cq(struct profile_context *context, const struct ibv_cq *ibv);
int profile_poll_cq(struct ibv_cq *ibv, int count, struct ibv_wc *wc);
/* Takes in the software driver's completions for both queues. */
void profile_collect(struct profile_context *context, struct profile_qp *qp);
void profile_flush(struct profile_qp *qp);
void profile_discard(struct profile_qp *qp);

/* qp.c */
struct profile_qp *profile_find_qp(struct profile_context *context, uint32_t number);
struct profile_srq *profile_find_srq(struct profile_context *context, const struct ibv_srq *ibv);
/* Asks the kernel. */
bool profile_has_ended(const struct profile_qp *qp);

/* memory.c */
bool profile_names_freed_key(const struct profile_context *context, const struct ibv_send_wr *wr);

/* post.c */
int profile_post_send(struct ibv_qp *ibv, struct ibv_send_wr *wr, struct ibv_send_wr **bad);
int profile_bind_mw(struct ibv_qp *ibv, struct ibv_mw *mw, struct ibv_mw_bind *bind);
int profile_post_recv(struct ibv_qp *ibv, struct ibv_recv_wr *wr, struct ibv_recv_wr **bad);
int profile_post_srq_recv(struct ibv_srq *ibv, struct ibv_recv_wr *wr, struct ibv_recv_wr **bad);

/* cm.c */
bool profile_is_closing(const struct profile_qp *qp);
void profile_forget_connection(const struct profile_qp *qp);

#endif
