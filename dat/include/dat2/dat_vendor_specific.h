/* SPDX-License-Identifier: BSD-2-Clause */
/* Reserved for a vendor's additions. Ours are in <dat2/dat_anydapl.h>. */
#ifndef _DAT_VENDOR_SPECIFIC_H_
#define _DAT_VENDOR_SPECIFIC_H_

#include <dat2/dat_platform_specific.h>

#endif
