/* SPDX-License-Identifier: BSD-2-Clause */
/* Reserved for a vendor's user-level additions. */
#ifndef DAT_1_UDAT_VENDOR_SPECIFIC_H
#define DAT_1_UDAT_VENDOR_SPECIFIC_H

#include <dat/dat_vendor_specific.h>

#endif
