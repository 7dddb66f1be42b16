/* SPDX-License-Identifier: BSD-2-Clause */
/* dat_extension_op(), with the two operations that work on an adapter that is not open. */
#include <stdarg.h>
#include <stdlib.h>

#include "dat/registry.h"

/* The handle of an open query is the provider's pointer. It holds a reference to the provider. */
struct query {
	struct query *next;
	DAT_HANDLE handle;
	struct datr_provider *provider;
};

static struct query *queries;

static void remember(struct query *query)
{
	datr_lock();
	query->next = queries;
	queries = query;
	datr_unlock();
}

static struct query *take(DAT_HANDLE handle)
{
	struct query **link = &queries, *query;

	datr_lock();
	while (*link && (*link)->handle != handle)
		link = &(*link)->next;
	query = *link;
	if (query)
		*link = query->next;
	datr_unlock();
	return query;
}

static inline DAT_RETURN call(const DAT_PROVIDER *table, DAT_HANDLE handle, DAT_EXTENDED_OP op,
			      va_list args)
{
	if (!table->handle_extendedop_func)
		return datr_error(DAT_NOT_IMPLEMENTED, DAT_NO_SUBTYPE);
	return table->handle_extendedop_func(handle, op, args);
}

/* The arguments of an open query. */
struct opening {
	struct datr_opener opener;
	struct query *query;
	DAT_EXTENDED_OP op;
	va_list args; /* those that follow the name */
};

/* The provider gets its name as the handle. */
static DAT_RETURN run_query(struct datr_opener *opener, struct datr_provider *provider)
{
	struct opening *opening = (struct opening *)opener;
	const DAT_PROVIDER *table = provider->table;
	DAT_HANDLE *handle;
	DAT_RETURN ret;
	va_list args;

	va_copy(args, opening->args);
	handle = va_arg(args, DAT_HANDLE *);
	va_end(args);
	if (!handle)
		return datr_error(DAT_INVALID_PARAMETER, DAT_INVALID_ARG2);
	va_copy(args, opening->args);
	ret = call(table, (DAT_HANDLE)table->device_name, opening->op, args);
	va_end(args);
	if (!ret)
		*opening->query = (struct query){ .handle = *handle, .provider = provider };
	return ret;
}

/* Out of line, as is close_query(), to keep the frame of the posting path small. */
__attribute__((noinline)) static DAT_RETURN open_query(const char *name, DAT_EXTENDED_OP op,
						       va_list args)
{
	struct opening opening = { .opener.open = run_query, .op = op };
	DAT_PROVIDER_INFO request;
	DAT_RETURN ret;

	if (!datr_make_request(&request, name, DAT_VERSION_MAJOR, DAT_VERSION_MINOR, DAT_FALSE))
		return datr_error(DAT_INVALID_PARAMETER, DAT_INVALID_ARG1);
	opening.query = malloc(sizeof(*opening.query));
	if (!opening.query)
		return datr_error(DAT_INSUFFICIENT_RESOURCES, DAT_RESOURCE_MEMORY);
	va_copy(opening.args, args);
	ret = datr_open(&opening.opener, &request);
	va_end(opening.args);
	if (ret)
		free(opening.query);
	else
		remember(opening.query);
	return ret;
}

__attribute__((noinline)) static DAT_RETURN close_query(DAT_HANDLE handle, DAT_EXTENDED_OP op,
							va_list args)
{
	struct query *query = take(handle);
	DAT_RETURN ret;

	if (!query)
		return datr_error(DAT_INVALID_HANDLE, DAT_INVALID_HANDLE_IA);
	ret = call(query->provider->table, handle, op, args);
	if (ret) {
		remember(query);
		return ret;
	}
	datr_provider_put(query->provider);
	free(query);
	return DAT_SUCCESS;
}

/* extension_supported is not consulted: adapters that emulate an extension do not claim it. */
DAT_RETURN dat_extension_op(DAT_HANDLE handle, DAT_EXTENDED_OP op, ...)
{
	DAT_HANDLE object = datr_ia_or_object(handle);
	DAT_RETURN ret;
	va_list args;

	va_start(args, op);
	if (op & DAT_OPEN_EXTENSION_BASE) {
		const char *name = va_arg(args, const char *);

		ret = open_query(name, op, args);
	} else if (op & DAT_CLOSE_EXTENSION_BASE) {
		ret = close_query(handle, op, args);
	} else if (object && DAT_HANDLE_TO_PROVIDER(object)) {
		ret = call(DAT_HANDLE_TO_PROVIDER(object), object, op, args);
	} else {
		ret = datr_error(DAT_INVALID_HANDLE, DAT_INVALID_HANDLE1);
	}
	va_end(args);
	return ret;
}
