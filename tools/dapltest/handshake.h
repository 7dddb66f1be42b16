/* SPDX-License-Identifier: BSD-2-Clause */
/* Makes connections. The two ends exchange a handshake in the private data. */
#ifndef DAPLTEST_HANDSHAKE_H
#define DAPLTEST_HANDSHAKE_H

#include "tools/common/server.h"
#include "tools/dapltest/scope.h"
#include "tools/dapltest/wait.h"

/* Raise it with any change to what the ends send each other, or to the buffers' layout. */
enum {
	DT_PROTOCOL_VERSION = 2
};

enum dt_purpose {
	DT_FOR_CONTROL,
	DT_FOR_DATA,
	/* In a refusal. */
	DT_UNEXPECTED,
	DT_BUSY,
	DT_QUITTING,
	DT_NO_MEMORY,
};

struct dt_handshake {
	uint32_t purpose;
	uint32_t reads; /* how many RDMA reads its sender can have under way, each way */
	uint32_t token; /* for data: of the session */
	DAT_RMR_CONTEXT context;
	union {
		DAT_VADDR address;
		uint64_t memory_limit; /* with DT_NO_MEMORY */
	};
};

struct dt_request {
	DAT_CR_HANDLE cr;
	struct tool_host host;
	struct dt_handshake handshake;
};

/* On return `handshake` holds the server's. */
bool dt_connect(const struct dt_waiter *waiter, DAT_EP_HANDLE ep, DAT_EVD_HANDLE evd, DAT_QOS qos,
		struct tool_location *server, struct dt_handshake *handshake);
/* If this fails, as it does for any other program or version, it has refused the request. */
bool dt_read_request(struct dt_status *status, const DAT_EVENT *event, struct dt_request *request);
/* Both consume the request. */
bool dt_accept(const struct dt_waiter *waiter, const struct dt_request *request, DAT_EP_HANDLE ep,
	       DAT_EVD_HANDLE evd, const struct dt_handshake *handshake);
void dt_refuse(const struct dt_request *request, enum dt_purpose why);
void dt_refuse_for_memory(const struct dt_request *request, uint64_t limit);

#endif
