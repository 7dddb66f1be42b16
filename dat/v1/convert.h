/* SPDX-License-Identifier: BSD-2-Clause */
/* How results and attributes correspond between DAT 1.2 and 2.0, in both directions. */
#ifndef DAT1_CONVERT_H
#define DAT1_CONVERT_H

#include <string.h>

#include <dat2/udat.h>

#include "dat/v1/renamed.h"

/* Version 2.0 inserted two subtypes, and gave one type another value. */
static inline DAT1_RETURN dat1_old_result(DAT_RETURN ret)
{
	DAT_UINT32 subtype = DAT_GET_SUBTYPE(ret);

	if (!ret)
		return DAT1_SUCCESS;
	if (DAT_GET_TYPE(ret) == DAT_NOT_IMPLEMENTED)
		ret = (ret & ~DAT_TYPE_MASK) | DAT1_NOT_IMPLEMENTED;
	if (subtype == DAT_INVALID_HANDLE_CSP || subtype == DAT_INVALID_STATE_SRQ_SHUTDOWN)
		return ret - subtype;
	return ret - (subtype > DAT_INVALID_HANDLE_CSP) -
	       (subtype > DAT_INVALID_STATE_SRQ_SHUTDOWN);
}

static inline DAT_RETURN dat1_new_result(DAT1_RETURN ret)
{
	DAT_UINT32 subtype = DAT1_GET_SUBTYPE(ret);

	if (DAT1_GET_TYPE(ret) == DAT1_NOT_IMPLEMENTED)
		ret |= DAT_NOT_IMPLEMENTED;
	if (subtype > DAT1_LIBRARY_NOT_LOADED)
		return ret | DAT_SUBTYPE_MASK;
	return ret + (subtype >= DAT1_INVALID_HANDLE1) + (subtype >= DAT1_PRIVILEGES_READ);
}

#define DAT1_RUN(object, first, last)                                             \
	(offsetof(__typeof__(object), last) + sizeof(__typeof__((object).last)) - \
	 offsetof(__typeof__(object), first))

/* Copies the members from `first` to `last`, which have the same layout in both versions. */
#define DAT1_COPY(to, from, first, last)                                                       \
	do {                                                                                   \
		_Static_assert(DAT1_RUN(*(to), first, last) == DAT1_RUN(*(from), first, last), \
			       "the versions differ");                                         \
		memcpy((char *)(to) + offsetof(__typeof__(*(to)), first),                      \
		       (const char *)(from) + offsetof(__typeof__(*(from)), first),            \
		       DAT1_RUN(*(to), first, last));                                          \
	} while (0)

/* All of an endpoint's attributes but the two sizes. */
#define DAT1_COPY_EP_ATTR(to, from)                                               \
	do {                                                                      \
		DAT1_COPY(to, from, service_type, service_type);                  \
		DAT1_COPY(to, from, qos, ep_transport_specific_count);            \
		DAT1_COPY(to, from, ep_transport_specific, ep_provider_specific); \
	} while (0)

#endif
