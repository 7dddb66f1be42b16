/* SPDX-License-Identifier: BSD-2-Clause */
/* Describes the adapters named, or lists all, in DAT 1.2 or with -DNEW in 2.0. */
#include <arpa/inet.h>
#include <stdio.h>

#ifdef NEW
#include <dat2/udat.h>
#define VA_TYPE DAT_VA_TYPE_VA,
#else
#include <dat/dat_registry.h>
#define VA_TYPE
#endif

static DAT_RETURN use(DAT_IA_HANDLE ia)
{
	DAT_PROVIDER_ATTR provider;
	DAT_IA_ATTR attr;
	DAT_REGION_DESCRIPTION region = { .for_va = &attr };
	DAT_LMR_HANDLE lmr;
	DAT_PZ_HANDLE pz;
	DAT_VLEN size;
	DAT_RETURN ret =
		dat_ia_query(ia, NULL, DAT_IA_FIELD_ALL, &attr, DAT_PROVIDER_FIELD_ALL, &provider);

	if (!ret)
		ret = dat_pz_create(ia, &pz);
	if (!ret)
		ret = dat_lmr_create(ia, DAT_MEM_TYPE_VIRTUAL, region, 100, pz,
				     DAT_MEM_PRIV_ALL_FLAG, VA_TYPE & lmr, NULL, NULL, &size, NULL);
	if (!ret)
		printf("%u.%u %s %d\n", provider.dapl_version_major, provider.dapl_version_minor,
		       inet_ntoa(((struct sockaddr_in *)attr.ia_address_ptr)->sin_addr), (int)size);
	return ret;
}

static int list(void)
{
	DAT_PROVIDER_INFO info[16], *pointers[16];
	DAT_COUNT count;

	for (int i = 0; i < 16; i++)
		pointers[i] = &info[i];
	if (dat_registry_list_providers(16, &count, pointers))
		return 1;
	for (int i = 0; i < count; i++)
		printf("%s %u.%u\n", info[i].ia_name, info[i].dapl_version_major,
		       info[i].dapl_version_minor);
	return 0;
}

int main(int argc, char **argv)
{
	for (int i = 1; i < argc; i++) {
		DAT_EVD_HANDLE async_evd = DAT_HANDLE_NULL;
		const char *type, *subtype;
		DAT_IA_HANDLE ia;
		DAT_RETURN ret = dat_ia_open(argv[i], 8, &async_evd, &ia);

		if (!ret)
			ret = use(ia);
		if (!ret)
			ret = dat_ia_close(ia, DAT_CLOSE_ABRUPT_FLAG);
		if (ret && !dat_strerror(ret, &type, &subtype))
			printf("%s %s\n", type, subtype);
	}
	return argc > 1 ? 0 : list();
}
