/* SPDX-License-Identifier: BSD-2-Clause */
/* The environment variables by which existing clusters tune their connections. */
#include <limits.h>
#include <stdlib.h>
#include <sys/param.h>

#include "providers/verbs/verbs.h"

struct variable {
	const char *name;
	int *value;
	int fallback, min, max;
	/* For one that changes the path: why it cannot do so on this adapter, or NULL. */
	const char *why_ignored;
};

/* Programs open several adapters, and should get only one warning for a variable. */
static bool first_warning(unsigned int index)
{
	static atomic_uint warned;

	return !(atomic_fetch_or_explicit(&warned, 1U << index, memory_order_relaxed) >> index & 1);
}

/* Job scripts have invalid values that OFA dapl accepted, so none makes the open fail. */
static void read_variable(const struct vrb_device *dev, const struct variable *variable,
			  unsigned int index)
{
	const char *const blanks = " \t\r\n", *text = secure_getenv(variable->name);
	long value;
	char *end;

	*variable->value = variable->fallback;
	if (!text || !text[strspn(text, blanks)])
		return;
	value = strtol(text, &end, 0);
	if (end[strspn(end, blanks)]) {
		if (first_warning(index))
			vrb_log(dev, WARN, "%s is ignored: \"%s\" is not a number", variable->name,
				text);
		return;
	}
	*variable->value = (int)MIN(MAX(value, variable->min), variable->max);
	if (variable->why_ignored && value && value != variable->fallback) {
		if (first_warning(index))
			vrb_log(dev, WARN, "%s is ignored: %s", variable->name,
				variable->why_ignored);
	} else if (*variable->value != value && first_warning(index)) {
		vrb_log(dev, WARN, "%s is %ld, outside %d to %d; using %d", variable->name, value,
			variable->min, variable->max, *variable->value);
	}
}

/* `first` numbers them for first_warning(). */
static void read_variables(const struct vrb_device *dev, const struct variable *variables,
			   unsigned int count, unsigned int first)
{
	for (unsigned int i = 0; i < count; i++)
		read_variable(dev, &variables[i], first + i);
}

/* The fields of a global route header. */
static void read_grh_settings(struct vrb_device *dev, const char *why_ignored, unsigned int first)
{
	struct vrb_settings *settings = &dev->settings;
	const struct variable variables[] = {
		{ "DAPL_HOP_LIMIT", &settings->hop_limit, UINT8_MAX, 0, UINT8_MAX, why_ignored },
		{ "DAPL_TCLASS", &settings->traffic_class, 0, 0, UINT8_MAX, why_ignored },
	};

	read_variables(dev, variables, sizeof(variables) / sizeof(variables[0]), first);
}

void vrb_read_settings(struct vrb_device *dev)
{
	const char *const needs_socket =
		dev->cm == &vrb_scm ?
			NULL :
			"it needs cm=socket; with cm=rdmacm the kernel chooses the path";
	const char *const needs_rdmacm =
		needs_socket ? NULL :
			       "it needs cm=rdmacm; cm=socket has DAPL_TCLASS and DAPL_IB_SL";
	struct vrb_settings *settings = &dev->settings;
	const struct variable variables[] = {
		{ "DAPL_MAX_INLINE", &settings->max_inline, 128, 0, UINT16_MAX, NULL },
		{ "DAPL_CM_TOS", &settings->tos, VRB_UNSET, 0, UINT8_MAX, needs_rdmacm },
		{ "DAPL_CM_ARP_TIMEOUT_MS", &settings->arp_timeout, 4000, 1, INT_MAX, NULL },
		{ "DAPL_CM_ARP_RETRY_COUNT", &settings->arp_retries, 15, 0, INT_MAX, NULL },
		{ "DAPL_CM_ROUTE_TIMEOUT_MS", &settings->route_timeout, 4000, 1, INT_MAX, NULL },
		{ "DAPL_CM_ROUTE_RETRY_COUNT", &settings->route_retries, 15, 0, INT_MAX, NULL },
		{ "DAPL_ACK_TIMER", &settings->ack_timer, VRB_UNSET, 0, 31, NULL },
		{ "DAPL_ACK_RETRY", &settings->ack_retry, 7, 0, 7, NULL },
		{ "DAPL_RNR_TIMER", &settings->rnr_timer, 12, 0, 31, NULL },
		{ "DAPL_RNR_RETRY", &settings->rnr_retry, VRB_RETRY_FOREVER, 0, 7, NULL },
		{ "DAPL_IB_PKEY", &settings->pkey, 0, 0, UINT16_MAX, needs_socket },
		{ "DAPL_IB_SL", &settings->sl, 0, 0, 15, needs_socket },
		{ "DAPL_IB_MTU", &settings->mtu, VRB_UNSET, 256, (int)dev->base.caps.mtu,
		  needs_socket },
		{ "DAPL_GLOBAL_ROUTING", &settings->global_routing, 0, 0, 1,
		  dev->grh_required ? NULL : needs_socket },
	};
	const unsigned int count = sizeof(variables) / sizeof(variables[0]);

	read_variables(dev, variables, count, 0);
	if (needs_socket || dev->grh_required || settings->global_routing)
		read_grh_settings(dev, needs_socket, count);
	else
		read_grh_settings(dev, "it needs DAPL_GLOBAL_ROUTING=1", count);
}
