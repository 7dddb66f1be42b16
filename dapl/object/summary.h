/* SPDX-License-Identifier: BSD-2-Clause */
/* What an adapter's connections have carried, which ADAPL_LOG_SUMMARY prints at close or at exit.
 */
#ifndef ADAPL_SUMMARY_H
#define ADAPL_SUMMARY_H

#include <anydapl/transport.h>

struct adapl_ep;

enum {
	ADAPL_MAX_LINKS = 4
};

struct adapl_link_summary {
	struct adapl_traffic traffic; /* `link` is NULL while this is unused */
	uint64_t connections;
	DAT_UINT64 counters[DCNT_EP_ALL_COUNTERS];
};

struct adapl_summary {
	struct adapl_link_summary links[ADAPL_MAX_LINKS];
	struct adapl_counter datagrams_sent, datagrams_received;
	bool printed;
};

/* An endpoint's own connection is established, and has been disconnected. */
void adapl_summary_begin(const struct adapl_ep *ep);
void adapl_summary_end(const struct adapl_ep *ep);
/* Before one of its counters is reset. */
void adapl_summary_keep(const struct adapl_ep *ep, DAT_EP_COUNTERS counter);
/* Before it is freed, with no connection. */
void adapl_summary_keep_all(const struct adapl_ep *ep);
/* Only the first call for an adapter prints. */
void adapl_summary_print(struct adapl_ia *ia);

#endif
