/* SPDX-License-Identifier: BSD-2-Clause */
/* Reserved for a vendor's additions. */
#ifndef DAT_1_DAT_VENDOR_SPECIFIC_H
#define DAT_1_DAT_VENDOR_SPECIFIC_H

#include <dat/dat_platform_specific.h>

#endif
