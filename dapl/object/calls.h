/* SPDX-License-Identifier: BSD-2-Clause */
/* The DAT calls of this folder. A query fills in everything, whatever its mask. */
#ifndef ADAPL_OBJECT_CALLS_H
#define ADAPL_OBJECT_CALLS_H

#include <anydapl/transport.h>

/* object.c */
DAT_RETURN adapl_set_consumer_context(DAT_HANDLE handle, DAT_CONTEXT context);
DAT_RETURN adapl_get_consumer_context(DAT_HANDLE handle, DAT_CONTEXT *context);
DAT_RETURN adapl_get_handle_type(DAT_HANDLE handle, DAT_HANDLE_TYPE *type);

#endif
