/* SPDX-License-Identifier: BSD-2-Clause */
/* The text that says why a call failed. */
#include <stdarg.h>
#include <stdio.h>

#include "dat/rma/rma.h"

static _Thread_local char message[512];

const char *dat_rma_error(void)
{
	return message;
}

DAT_RETURN rma_error(DAT_RETURN ret, const char *format, ...)
{
	va_list args;

	va_start(args, format);
	vsnprintf(message, sizeof(message), format, args);
	va_end(args);
	return DAT_CLASS_ERROR | ret;
}

const char *rma_result_name(DAT_RETURN ret)
{
	const char *type = "an unknown error", *subtype;

	dat_strerror(DAT_GET_TYPE(ret), &type, &subtype);
	return type;
}

DAT_RETURN rma_check(DAT_RETURN ret, const char *doing)
{
	return ret ? rma_error(ret, "cannot %s: %s", doing, rma_result_name(ret)) : DAT_SUCCESS;
}

DAT_RETURN rma_null_argument(unsigned int position)
{
	return rma_error(DAT_INVALID_PARAMETER | (DAT_INVALID_ARG1 + position - 1),
			 "argument %u is NULL", position);
}

DAT_RETURN rma_no_memory(void)
{
	return rma_error(DAT_INSUFFICIENT_RESOURCES | DAT_RESOURCE_MEMORY, "out of memory");
}

DAT_RETURN rma_peer_error(const DAT_RMA_PEER *peer)
{
	return rma_error(peer->failure, "%s", peer->cause);
}
