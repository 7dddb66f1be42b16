/* SPDX-License-Identifier: BSD-2-Clause */
/* Maps IA handles, which are small numbers, to providers' objects. Readers take no lock. */
#include "dat/registry.h"

struct owner {
	/* NULL while the number is free. */
	struct datr_provider *provider;
	bool closing;
};

/* Only the pages in use take memory. Number 0 is DAT_HANDLE_NULL, and stays empty. */
_Atomic(DAT_IA_HANDLE) datr_ias[DATR_IA_LIMIT];
static struct owner owners[DATR_IA_LIMIT];
static atomic_ulong highest;

static unsigned long number_of(DAT_IA_HANDLE object)
{
	unsigned long last = highest;

	for (unsigned long number = 1; number <= last; number++)
		if (datr_ias[number] == object)
			return number;
	return 0;
}

DAT_IA_HANDLE datr_handle_add(DAT_IA_HANDLE object, struct datr_provider *provider)
{
	unsigned long number;

	datr_lock();
	/* The provider may have reused the memory of an IA whose close has not returned yet. */
	number = number_of(object);
	if (number && owners[number].closing)
		datr_ias[number] = NULL;

	number = 1;
	while (number < DATR_IA_LIMIT && owners[number].provider)
		number++;
	if (number < DATR_IA_LIMIT) {
		owners[number].provider = provider;
		datr_ias[number] = object;
		if (number > highest)
			highest = number;
	}
	datr_unlock();
	return number < DATR_IA_LIMIT ? DAT_UL_TO_IA_HANDLE(number) : DAT_HANDLE_NULL;
}

/*
 * The number stays valid during the close, which may fail, and in which the provider may look it
 * up.
 */
struct datr_provider *datr_handle_begin_close(DAT_IA_HANDLE handle)
{
	struct datr_provider *provider = NULL;
	struct owner *owner;

	if (!datr_is_number(handle))
		return NULL;
	owner = &owners[DAT_IA_HANDLE_TO_UL(handle)];
	datr_lock();
	if (owner->provider && !owner->closing) {
		owner->closing = true;
		provider = owner->provider;
	}
	datr_unlock();
	return provider;
}

void datr_handle_end_close(DAT_IA_HANDLE handle, bool closed)
{
	unsigned long number = DAT_IA_HANDLE_TO_UL(handle);

	datr_lock();
	owners[number].closing = false;
	if (closed) {
		datr_ias[number] = NULL;
		owners[number].provider = NULL;
	}
	datr_unlock();
}

DAT_RETURN dats_get_ia_handle(DAT_IA_HANDLE ia, DAT_IA_HANDLE *translated)
{
	DAT_IA_HANDLE other = datr_is_number(ia) ? datr_ia(ia) : DAT_UL_TO_IA_HANDLE(number_of(ia));

	if (!other)
		return datr_error(DAT_INVALID_HANDLE, DAT_INVALID_HANDLE_IA);
	if (!translated)
		return datr_error(DAT_INVALID_PARAMETER, DAT_INVALID_ARG2);
	*translated = other;
	return DAT_SUCCESS;
}
