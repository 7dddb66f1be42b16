/* SPDX-License-Identifier: BSD-2-Clause */
/* Another vendor's DAT 1.2 provider. Its table would have another layout, so it must not start. */
#include <stdlib.h>

#include <dat2/dat_registry.h>

void dat_provider_init(const DAT_PROVIDER_INFO *info, const char *instance_data)
{
	(void)info;
	(void)instance_data;
	abort();
}
