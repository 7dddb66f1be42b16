/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * What an adapter's connections have carried, which ADAPL_LOG_SUMMARY prints at close or at exit.
 */
#ifndef ADAPL_SUMMARY_H
#define ADAPL_SUMMARY_H

#include <anydapl/transport.h>

enum {
	ADAPL_MAX_LINKS = 4
};

struct adapl_link_summary {
	struct adapl_traffic traffic; /* `link` is NULL while this is unused */
	uint64_t connections;
	DAT_UINT64 counters[DCNT_EP_ALL_COUNTERS];
};

struct adapl_summary {
	pthread_mutex_t mutex;
	struct adapl_link_summary links[ADAPL_MAX_LINKS];
	struct adapl_counter datagrams_sent, datagrams_received;
	bool printed;
};

#endif
