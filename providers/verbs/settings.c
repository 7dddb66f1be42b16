/* SPDX-License-Identifier: BSD-2-Clause */
/* The environment variables by which existing clusters tune their connections. */
#include <errno.h>
#include <limits.h>
#include <stdlib.h>

#include "providers/verbs/verbs.h"

struct variable {
	const char *name;
	int *value;
	int fallback, max;
};

static int read_variable(const struct vrb_device *dev, const struct variable *variable)
{
	const char *text = secure_getenv(variable->name);
	char *end;
	long value;

	*variable->value = variable->fallback;
	if (!text || !*text)
		return 0;
	value = strtol(text, &end, 0);
	if (*end || value < 0 || value > variable->max) {
		vrb_log(dev, ERROR, "%s is \"%s\", not a number from 0 to %d", variable->name, text,
			variable->max);
		return EINVAL;
	}
	*variable->value = (int)value;
	return 0;
}

int vrb_read_settings(struct vrb_device *dev)
{
	struct vrb_settings *settings = &dev->settings;
	const struct variable variables[] = {
		{ "DAPL_MAX_INLINE", &settings->max_inline, 128, UINT16_MAX },
		{ "DAPL_CM_TOS", &settings->tos, VRB_UNSET, UINT8_MAX },
		{ "DAPL_CM_ARP_TIMEOUT_MS", &settings->arp_timeout, 4000, INT_MAX },
		{ "DAPL_CM_ARP_RETRY_COUNT", &settings->arp_retries, 15, INT_MAX },
		{ "DAPL_CM_ROUTE_TIMEOUT_MS", &settings->route_timeout, 4000, INT_MAX },
		{ "DAPL_CM_ROUTE_RETRY_COUNT", &settings->route_retries, 15, INT_MAX },
		{ "DAPL_ACK_TIMER", &settings->ack_timer, VRB_UNSET, 31 },
		{ "DAPL_ACK_RETRY", &settings->ack_retry, 7, 7 },
		{ "DAPL_RNR_TIMER", &settings->rnr_timer, 12, 31 },
		{ "DAPL_RNR_RETRY", &settings->rnr_retry, VRB_RETRY_FOREVER, 7 },
	};
	int err = 0;

	for (size_t i = 0; !err && i < sizeof(variables) / sizeof(variables[0]); i++)
		err = read_variable(dev, &variables[i]);
	return err;
}
