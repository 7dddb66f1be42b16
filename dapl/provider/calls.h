/* SPDX-License-Identifier: BSD-2-Clause */
/* The DAT calls of this folder. A query fills in everything, whatever its mask. */
#ifndef ADAPL_PROVIDER_CALLS_H
#define ADAPL_PROVIDER_CALLS_H

#include <stdarg.h>

#include <anydapl/transport.h>

/* counters.c */
DAT_RETURN adapl_counters_query(DAT_HANDLE handle, int id, DAT_UINT64 *out, bool reset);
DAT_RETURN adapl_counters_print(DAT_HANDLE handle, int id, bool reset);
DAT_RETURN adapl_counters_switch(DAT_IA_HANDLE handle, DAT_IA_COUNTER_TYPE type);

/* extension.c */
DAT_RETURN adapl_extension_op(DAT_HANDLE handle, DAT_EXTENDED_OP op, va_list args);

/* ia.c */
DAT_RETURN adapl_ia_open(DAT_NAME_PTR name, DAT_COUNT qlen, DAT_EVD_HANDLE *async_evd,
			 DAT_IA_HANDLE *out);
DAT_RETURN adapl_ia_close(DAT_IA_HANDLE handle, DAT_CLOSE_FLAGS flags);
DAT_RETURN adapl_ia_ha_related(DAT_IA_HANDLE handle, DAT_NAME_PTR name, DAT_BOOLEAN *related);

/* ia_query.c */
DAT_RETURN adapl_ia_query(DAT_IA_HANDLE handle, DAT_EVD_HANDLE *async_evd, DAT_IA_ATTR_MASK ia_mask,
			  DAT_IA_ATTR *ia_attr, DAT_PROVIDER_ATTR_MASK provider_mask,
			  DAT_PROVIDER_ATTR *provider_attr);

#endif
