/* SPDX-License-Identifier: BSD-2-Clause */
/* Whether a connection's short writes are left to the target's thread; see offload.c. */
#ifndef SHM_OFFLOAD_H
#define SHM_OFFLOAD_H

#include <anydapl/services.h>

/* It starts zeroed. Times are those of adapl_now(), and positions those of the request ring. */
struct shm_offload {
	bool active;
	uint32_t pushes;
	uint64_t sampled_at, push_cost; /* of the last push that was timed */
	uint64_t period;		/* of the stream, while it was pushed */
	uint64_t due;			/* when pushes would have reached `position` */
	uint32_t position;
	uint64_t retry_at;
};

/* Precedes the push of a short write. Returns the time if that is to be timed, or else 0. */
uint64_t shm_time_push(struct shm_offload *offload);
/* Follows a push that was timed. */
void shm_consider_offload(struct shm_offload *offload, uint64_t push_began, uint32_t position);
/* While `active`: whether the next short write goes through the ring too. */
bool shm_keep_offloading(struct shm_offload *offload, uint32_t position);

#endif
