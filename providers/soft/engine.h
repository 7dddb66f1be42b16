/* SPDX-License-Identifier: BSD-2-Clause */
/* What the engine's files share. A function named after a transport operation implements it. */
#ifndef SOFT_ENGINE_H
#define SOFT_ENGINE_H

#include <anydapl/soft/datagram.h>
#include <anydapl/soft/initiator.h>
#include <anydapl/soft/target.h>

struct soft_engine {
	struct soft_device dev;
	struct soft_domain *domain;
	bool owns_keys;
	uint32_t next_id;
	/* For new keys, under the adapter's lock. */
	struct adapl_list free_slots; /* least recently used first */
	uint32_t num_free, next_index;
	uint32_t secret;
	/* Covers binding a window, and withdrawing its key. */
	pthread_mutex_t windows_mutex;
	atomic_uint grants; /* the number ever published */
	struct {
		_Alignas(64) _Atomic uint32_t count;
	} window_use[ADAPL_MAX_WORKERS];
};

struct soft_pd {
	struct adapl_pd pd;
	uint32_t id;
};

static inline struct soft_engine *soft_engine_of(struct adapl_device *dev)
{
	return adapl_container_of(dev, struct soft_engine, dev.base);
}

static inline uint32_t soft_pd_id(struct adapl_pd *pd)
{
	return adapl_container_of(pd, struct soft_pd, pd)->id;
}

/* Never 0. It needs the adapter's lock. */
static inline uint32_t soft_new_id(struct soft_engine *engine)
{
	return ++engine->next_id ? engine->next_id : ++engine->next_id;
}

/* pollset.c: for a link with no poll set of its own. */
bool soft_default_poll(struct adapl_pollset *set);
void soft_default_arm(struct adapl_pollset *set, enum adapl_sleeper whom);
int soft_default_sleep(struct adapl_pollset *set, const struct timespec *timeout);
void soft_default_wake(struct adapl_pollset *set);

/* conn.c */
int soft_accept(struct adapl_conn *base, struct adapl_qp *qp, struct adapl_private_data data);
void soft_reject(struct adapl_conn *base, struct adapl_private_data data);
void soft_disconnect(struct adapl_conn *base);
void soft_free_conn(struct adapl_conn *base);
/*
 * The completion status for a fault that the peer reported, or DAT_DTO_SUCCESS for no known fault.
 */
DAT_DTO_COMPLETION_STATUS soft_fault_status(uint32_t fault);

/* initiator.c */
void soft_post(struct adapl_conn *base, struct adapl_wr *wr);

/* keys.c */
int soft_keys_init(struct soft_engine *engine);
void soft_keys_destroy(struct soft_engine *engine);
int soft_reg_mr(struct adapl_pd *pd, void *addr, size_t length, DAT_MEM_PRIV_FLAGS access,
		struct adapl_mr **mr);
void soft_dereg_mr(struct adapl_pd *pd, struct adapl_mr *mr);
int soft_alloc_mw(struct adapl_pd *pd, bool for_conn, struct adapl_mw **mw);
void soft_free_mw(struct adapl_mw *mw);
/* The key that a bind being posted will give its window. */
uint32_t soft_next_key(struct adapl_mw *mw);
bool soft_bind(struct soft_conn *conn, const struct adapl_wr *wr);
bool soft_invalidate(struct soft_conn *conn, uint32_t key);

/* srq.c */
int soft_create_srq(struct adapl_pd *pd, uint32_t depth, uint32_t max_sge, struct adapl_srq **out);
void soft_destroy_srq(struct adapl_srq *srq);
int soft_post_srq(struct adapl_srq *srq, struct adapl_wr *wr);

/* datagram.c */
int soft_open_datagram(struct adapl_qp *qp, struct adapl_conn **conn);
void soft_free_ah(struct adapl_ah *base);

#endif
