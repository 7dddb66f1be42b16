/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The summary costs a post nothing. It takes an endpoint's counters at the end of each connection,
 * less what they were at its beginning.
 */
#include <inttypes.h>

#include "dapl/dto/ep.h"

#define COUNTER "%" PRIu64 " (%" PRIu64 " bytes)"

/* Returns NULL if no summary is wanted, or there is no room for another link. */
static struct adapl_link_summary *find_link(const struct adapl_ep *ep,
					    struct adapl_traffic *traffic)
{
	struct adapl_ia *ia = ep->obj.ia;

	if (!adapl_log_wanted(ADAPL_LOG_SUMMARY))
		return NULL;
	*traffic = (struct adapl_traffic){ .link = ia->ops->name };
	if (ia->ops->query_traffic)
		ia->ops->query_traffic(ep->cm.conn, traffic);
	for (size_t i = 0; i < ADAPL_MAX_LINKS; i++) {
		struct adapl_link_summary *link = &ia->summary.links[i];

		if (!link->traffic.link)
			link->traffic.link = traffic->link;
		if (!strcmp(link->traffic.link, traffic->link))
			return link;
	}
	return NULL;
}

static void begin(const struct adapl_ep *ep)
{
	struct adapl_traffic traffic;
	struct adapl_link_summary *link = find_link(ep, &traffic);

	if (!link)
		return;
	link->connections++;
	for (size_t i = 0; i < DCNT_EP_ALL_COUNTERS; i++)
		link->counters[i] -= ep->counters[i];
}

static void end(const struct adapl_ep *ep)
{
	struct adapl_traffic traffic;
	struct adapl_link_summary *link = find_link(ep, &traffic);

	if (!link)
		return;
	for (size_t i = 0; i < DCNT_EP_ALL_COUNTERS; i++)
		link->counters[i] += ep->counters[i];
	adapl_counter_add(&link->traffic.single_copy, traffic.single_copy);
	/* For example, a name that lists two paths replaces one that lists one. */
	if (traffic.other_path && (!link->traffic.other_path ||
				   strlen(traffic.other_path) > strlen(link->traffic.other_path)))
		link->traffic.other_path = traffic.other_path;
}

static void keep(const struct adapl_ep *ep, DAT_EP_COUNTERS counter)
{
	struct adapl_summary *summary = &ep->obj.ia->summary;
	DAT_UINT64 value = ep->counters[counter];
	struct adapl_link_summary *link;
	struct adapl_traffic traffic;

	if (counter == DCNT_EP_POST_SEND_UD)
		summary->datagrams_sent.count += value;
	else if (counter == DCNT_EP_POST_SEND_UD_DATA)
		summary->datagrams_sent.bytes += value;
	else if (counter == DCNT_EP_RECV_UD)
		summary->datagrams_received.count += value;
	else if (counter == DCNT_EP_RECV_UD_DATA)
		summary->datagrams_received.bytes += value;
	else if (ep->cm.phase == ADAPL_CM_UP && (link = find_link(ep, &traffic)))
		link->counters[counter] += value;
}

void adapl_summary_begin(const struct adapl_ep *ep)
{
	pthread_mutex_lock(&ep->obj.ia->summary.mutex);
	begin(ep);
	pthread_mutex_unlock(&ep->obj.ia->summary.mutex);
}

void adapl_summary_end(const struct adapl_ep *ep)
{
	pthread_mutex_lock(&ep->obj.ia->summary.mutex);
	end(ep);
	pthread_mutex_unlock(&ep->obj.ia->summary.mutex);
}

void adapl_summary_keep(const struct adapl_ep *ep, DAT_EP_COUNTERS counter)
{
	pthread_mutex_lock(&ep->obj.ia->summary.mutex);
	keep(ep, counter);
	pthread_mutex_unlock(&ep->obj.ia->summary.mutex);
}

void adapl_summary_keep_all(const struct adapl_ep *ep)
{
	for (DAT_EP_COUNTERS counter = 0; counter < DCNT_EP_ALL_COUNTERS; counter++)
		adapl_summary_keep(ep, counter);
}

/* Each count is followed by that of its bytes. */
static struct adapl_counter counter_of(const struct adapl_link_summary *link,
				       DAT_EP_COUNTERS counter)
{
	return (struct adapl_counter){ link->counters[counter], link->counters[counter + 1] };
}

static void print_link(const struct adapl_ia *ia, const struct adapl_link_summary *link)
{
	uint64_t atomics =
		link->counters[DCNT_EP_POST_CMP_SWAP] + link->counters[DCNT_EP_POST_FETCH_ADD];
	struct adapl_counter sends = counter_of(link, DCNT_EP_POST_SEND);
	struct adapl_counter writes = counter_of(link, DCNT_EP_POST_WRITE);
	struct adapl_counter reads = counter_of(link, DCNT_EP_POST_READ);
	struct adapl_counter receives = counter_of(link, DCNT_EP_RECV);
	struct adapl_counter all = { atomics, atomics * sizeof(uint64_t) };
	struct adapl_counter single = link->traffic.single_copy;

	adapl_counter_add(&writes, counter_of(link, DCNT_EP_POST_WRITE_IMM));
	adapl_counter_add(&receives, counter_of(link, DCNT_EP_RECV_RDMA_IMM));
	adapl_log(ia, ADAPL_LOG_SUMMARY,
		  "summary of %s: connections %" PRIu64 ", sends " COUNTER ", writes " COUNTER
		  ", reads " COUNTER ", atomics %" PRIu64 ", receives " COUNTER,
		  link->traffic.link, link->connections, sends.count, sends.bytes, writes.count,
		  writes.bytes, reads.count, reads.bytes, atomics, receives.count, receives.bytes);
	if (!link->traffic.other_path)
		return;
	adapl_counter_add(&all, sends);
	adapl_counter_add(&all, writes);
	adapl_counter_add(&all, reads);
	adapl_log(ia, ADAPL_LOG_SUMMARY,
		  "summary of %s: requests by single copy " COUNTER ", by %s " COUNTER,
		  link->traffic.link, single.count, single.bytes, link->traffic.other_path,
		  all.count - single.count, all.bytes - single.bytes);
}

void adapl_summary_print(struct adapl_ia *ia)
{
	struct adapl_summary *summary = &ia->summary;
	struct adapl_counter sent = summary->datagrams_sent, received = summary->datagrams_received;

	if (summary->printed)
		return;
	summary->printed = true;
	if (!summary->links->traffic.link)
		adapl_log(ia, ADAPL_LOG_SUMMARY, "summary: no connections");
	for (size_t i = 0; i < ADAPL_MAX_LINKS && summary->links[i].traffic.link; i++)
		print_link(ia, &summary->links[i]);
	if (sent.count || received.count)
		adapl_log(ia, ADAPL_LOG_SUMMARY,
			  "summary of datagrams: sends " COUNTER ", receives " COUNTER, sent.count,
			  sent.bytes, received.count, received.bytes);
}

void adapl_summary_add_open(struct adapl_ia *ia)
{
	adapl_list_for_each(node, &ia->objects[ADAPL_EP]) {
		const struct adapl_ep *ep = adapl_container_of(node, struct adapl_ep, obj.node);

		if (ep->cm.phase == ADAPL_CM_UP)
			adapl_summary_end(ep);
		else
			adapl_summary_keep_all(ep);
	}
}
