/* SPDX-License-Identifier: BSD-2-Clause */
/* Prints the attributes of an adapter that docs/features.md may cite, a name and a value a line. */
#include <err.h>
#include <stdio.h>
#include <stdlib.h>

#include <dat2/dat_anydapl.h>

static void print_flag(const char *name, DAT_UINT64 value)
{
	printf("%s %s\n", name, value ? "TRUE" : "FALSE");
}

static void print_attributes(const DAT_IA_ATTR *ia, const DAT_PROVIDER_ATTR *provider)
{
	print_flag("extension_supported", ia->extension_supported == DAT_EXTENSION_IB);
	print_flag("max_rmrs", ia->max_rmrs);
	print_flag("rmr_scope_supported",
		   ia->max_rmrs && provider->rmr_scope_supported != DAT_RMR_SCOPE_PZ);
	print_flag("zb_supported", ia->zb_supported);
	print_flag("srq_supported", provider->srq_supported);
	print_flag("srq_watermarks_supported", provider->srq_watermarks_supported);
	print_flag("completion_flags_supported",
		   provider->completion_flags_supported & DAT_COMPLETION_SOLICITED_WAIT_FLAG);
	print_flag("ep_creator", provider->ep_creator != DAT_PSP_CREATES_EP_NEVER);
	print_flag("supports_multipath", provider->supports_multipath);
	print_flag("lmr_sync_req", provider->lmr_sync_req);
	print_flag("rdma_write_for_rdma_read_req", provider->rdma_write_for_rdma_read_req);
	printf("max_private_data_size %d\n", provider->max_private_data_size);
	for (DAT_COUNT i = 0; i < provider->num_provider_specific_attr; i++)
		printf("%s %s\n", provider->provider_specific_attr[i].name,
		       provider->provider_specific_attr[i].value);
}

int main(int argc, char **argv)
{
	DAT_EVD_HANDLE async_evd = DAT_HANDLE_NULL;
	DAT_PROVIDER_ATTR provider;
	DAT_IA_HANDLE ia;
	DAT_IA_ATTR attr;

	if (argc != 2)
		errx(EXIT_FAILURE, "usage: attributes ADAPTER");
	if (dat_ia_open(argv[1], 1, &async_evd, &ia) ||
	    dat_ia_query(ia, NULL, DAT_IA_FIELD_ALL, &attr, DAT_PROVIDER_FIELD_ALL, &provider))
		errx(EXIT_FAILURE, "cannot query the adapter '%s'", argv[1]);
	print_attributes(&attr, &provider);
	return dat_ia_close(ia, DAT_CLOSE_ABRUPT_FLAG) ? EXIT_FAILURE : EXIT_SUCCESS;
}
