/* SPDX-License-Identifier: BSD-2-Clause */
/* The calls for which only results need converting. */
#include "dat/v1/layer.h"

#define PLAIN(name, parameters, arguments)                                          \
	__attribute__((visibility("default"))) DAT1_RETURN plain_##name parameters; \
	DAT1_RETURN plain_##name parameters                                         \
	{                                                                           \
		return dat1_old_result(dat2.name arguments);                        \
	}                                                                           \
	DAT1_PUBLISH_AS(plain_##name, name);
#include "dat/v1/plain.h"

DAT1_RETURN dat1_cr_reject(DAT1_CR_HANDLE cr)
{
	return dat1_old_result(dat2.cr_reject(cr, 0, NULL));
}
DAT1_PUBLISH(cr_reject);

DAT1_RETURN dat1_strerror(DAT1_RETURN status, const char **type_name, const char **subtype_name)
{
	return dat1_old_result(dat2.strerror(dat1_new_result(status), type_name, subtype_name));
}
DAT1_PUBLISH(strerror);
