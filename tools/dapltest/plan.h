/* SPDX-License-Identifier: BSD-2-Clause */
/* What a client asks of both ends. */
#ifndef DAPLTEST_PLAN_H
#define DAPLTEST_PLAN_H

#include <stdbool.h>
#include <stdint.h>

enum {
	DT_MAX_THREADS = 256,
	DT_MAX_ENDPOINTS = 16384, /* of all threads together */
	DT_MAX_PIPELINE = 1 << 16,
	DT_MAX_OPS = 100,
	DT_SYNC_OPS = 3,
	DT_MAX_SEGMENTS = 256,
	DT_MAX_BYTES = 1 << 30, /* of one operation */
};

/* The values of these travel between the ends. */
enum dt_test {
	DT_SERVER,
	DT_QUIT,
	DT_TRANSACTION,
	DT_PERFORMANCE,
	DT_LIMIT,
	DT_FUNCTION,
	DT_TESTS
};

enum dt_transfer {
	DT_SEND,
	DT_READ,
	DT_WRITE,
	DT_TRANSFERS
};

enum dt_op_flags {
	DT_BY_SERVER = 1 << 0,
	DT_REAP_LATE = 1 << 1,
	DT_SYNC = 1 << 2,	/* added for validation */
	DT_CHECKPOINT = 1 << 3, /* its sender first checks and refills its buffers */
};

enum dt_plan_flags {
	DT_VALIDATE = 1 << 0,
	DT_POLL = 1 << 1,
	DT_USE_CNO = 1 << 2,
	DT_USE_RSP = 1 << 3,
};

struct dt_op {
	uint32_t transfer;
	uint32_t flags;
	uint32_t segment_size;
	uint32_t segments;
};

/* Nothing but 32-bit words, since it is sent as an array of them. */
struct dt_plan {
	uint32_t test;
	uint32_t flags;
	uint32_t threads;
	uint32_t endpoints; /* of each thread */
	uint32_t iterations;
	uint32_t pipeline;
	uint32_t num_ops;
	struct dt_op ops[DT_MAX_OPS + DT_SYNC_OPS];
};

struct dt_op_name {
	char text[64];
};

extern const char *const dt_test_names[DT_TESTS];
extern const char *const dt_transfer_names[DT_TRANSFERS];

/* Why the plan cannot run, or NULL. */
const char *dt_plan_fault(const struct dt_plan *plan);
/* Appends the operations that validation needs to a plan with no fault. */
void dt_plan_complete(struct dt_plan *plan);
/* As on the command line. */
struct dt_op_name dt_op_name(const struct dt_op *op);

static inline uint32_t dt_op_bytes(const struct dt_op *op)
{
	return op->segment_size * op->segments;
}

#endif
