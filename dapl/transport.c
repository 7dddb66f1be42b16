/* SPDX-License-Identifier: BSD-2-Clause */
/* Checking a transport's table, so that its author gets a message and not a jump to NULL. */
#include "dapl/ia.h"

#define REQUIRE(member)                 \
	do {                            \
		if (!ops->member)       \
			return #member; \
	} while (0)

const char *adapl_missing_op(const struct adapl_transport *ops)
{
	REQUIRE(name);
	REQUIRE(params);
	REQUIRE(open);
	REQUIRE(close);
	REQUIRE(alloc_pd);
	REQUIRE(free_pd);
	REQUIRE(reg_mr);
	REQUIRE(dereg_mr);
	REQUIRE(listen);
	REQUIRE(unlisten);
	REQUIRE(connect);
	REQUIRE(accept);
	REQUIRE(reject);
	REQUIRE(disconnect);
	REQUIRE(free_conn);
	REQUIRE(post);
	REQUIRE(post_recv);
	REQUIRE(poll);
	REQUIRE(arm);
	REQUIRE(sleep);
	REQUIRE(wake);
	if (ops->alloc_mem) {
		REQUIRE(free_mem);
		REQUIRE(direct_pointer);
	}
	return NULL;
}

static bool is_hollow(const struct adapl_ia *ia, const char *capability, bool has_ops)
{
	if (!has_ops)
		adapl_log(ia, ADAPL_LOG_WARN, "the provider sets '%s' but lacks its operations",
			  capability);
	return !has_ops;
}

void adapl_check_caps(struct adapl_ia *ia)
{
	const struct adapl_transport *ops = ia->ops;
	struct adapl_caps *caps = &ia->dev->caps;

	if (caps->max_mws && is_hollow(ia, "max_mws", ops->alloc_mw && ops->free_mw))
		caps->max_mws = 0;
	if (caps->max_srqs &&
	    is_hollow(ia, "max_srqs", ops->create_srq && ops->destroy_srq && ops->post_srq))
		caps->max_srqs = 0;
	if (caps->datagrams && is_hollow(ia, "datagrams", ops->open_datagram && ops->free_ah))
		caps->datagrams = false;
}
