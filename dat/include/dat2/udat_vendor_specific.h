/* SPDX-License-Identifier: BSD-2-Clause */
/* Reserved for a vendor's user-level additions. Ours are in <dat2/dat_anydapl.h>. */
#ifndef _UDAT_VENDOR_SPECIFIC_H_
#define _UDAT_VENDOR_SPECIFIC_H_

#include <dat2/dat_vendor_specific.h>

#endif
