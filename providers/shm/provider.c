/* SPDX-License-Identifier: BSD-2-Clause */
/* libdaplshm: an adapter with this link alone. */
#include "providers/shm/link.h"

void dat_provider_init(const DAT_PROVIDER_INFO *info, const char *instance_data)
{
	soft_register(&shm_link, info, instance_data);
}

void dat_provider_fini(const DAT_PROVIDER_INFO *info)
{
	adapl_unregister(info);
}
