/* SPDX-License-Identifier: BSD-2-Clause */
/* Checking a transport's table, so that its author gets a message and not a jump to NULL. */
#include <stdio.h>
#include <sys/param.h>

#include "dapl/provider/provider.h"

#define REQUIRE(member)                 \
	do {                            \
		if (!ops->member)       \
			return #member; \
	} while (0)

static const char *missing_op(const struct adapl_transport *ops)
{
	REQUIRE(name);
	REQUIRE(params);
	REQUIRE(open);
	REQUIRE(close);
	REQUIRE(open_pollset);
	REQUIRE(close_pollset);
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

/* There is no adapter yet to log for. */
bool adapl_adopt_ops(struct adapl_transport *ops, const struct adapl_transport *transport,
		     size_t size, const char *name)
{
	const char *missing;

	if (transport->abi != ADAPL_TRANSPORT_ABI) {
		(void)fprintf(
			stderr,
			"anydapl: %s: the provider is for transport interface %u, the core for %d\n",
			name, transport->abi, ADAPL_TRANSPORT_ABI);
		return false;
	}
	*ops = (struct adapl_transport){ 0 };
	memcpy(ops, transport, MIN(size, sizeof(*ops)));
	missing = missing_op(ops);
	if (missing)
		(void)fprintf(stderr, "anydapl: %s: the provider's table has no '%s'\n", name,
			      missing);
	return !missing;
}

static bool lacks_ops(const struct adapl_ia *ia, const char *capability, bool has_ops)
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

	if (caps->max_mws && lacks_ops(ia, "max_mws", ops->alloc_mw && ops->free_mw))
		caps->max_mws = 0;
	if (caps->max_srqs &&
	    lacks_ops(ia, "max_srqs", ops->create_srq && ops->destroy_srq && ops->post_srq))
		caps->max_srqs = 0;
	if (caps->datagrams && lacks_ops(ia, "datagrams", ops->open_datagram && ops->free_ah))
		caps->datagrams = false;
}
