/* SPDX-License-Identifier: BSD-2-Clause */
/* Programs include this for dat_registry_list_providers(). Providers register with DAT 2.0. */
#ifndef DAT_1_DAT_REGISTRY_H
#define DAT_1_DAT_REGISTRY_H

#include <dat/udat.h>

#endif
