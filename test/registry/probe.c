/* SPDX-License-Identifier: BSD-2-Clause */
/* For scripts: "list" prints the registry's names, and an open the parameters or the error. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <dat2/udat.h>

#define MAX_ADAPTERS 64

static int fail(DAT_RETURN ret)
{
	const char *type, *subtype;

	dat_strerror(ret, &type, &subtype);
	printf("%s %s\n", type, subtype);
	return 1;
}

static DAT_IA_HANDLE try_open(char *name)
{
	DAT_EVD_HANDLE evd = DAT_HANDLE_NULL;
	DAT_IA_HANDLE ia;

	return dat_ia_open(name, 8, &evd, &ia) ? DAT_HANDLE_NULL : ia;
}

/* With `opening`, it does as MPI libraries do, and prints only those that open. */
static int list_adapters(DAT_COUNT capacity, int opening)
{
	DAT_PROVIDER_INFO infos[MAX_ADAPTERS], *list[MAX_ADAPTERS];
	DAT_IA_HANDLE ias[MAX_ADAPTERS] = { 0 };
	DAT_COUNT count, printed = 0;
	DAT_RETURN ret;

	for (int i = 0; i < MAX_ADAPTERS; i++)
		list[i] = &infos[i];
	ret = dat_registry_list_providers(capacity < MAX_ADAPTERS ? capacity : MAX_ADAPTERS, &count,
					  list);
	if (ret)
		return fail(ret);
	for (int i = 0; i < count; i++) {
		if (opening)
			ias[i] = try_open(infos[i].ia_name);
		if (ias[i] || !opening)
			printf("%s%s", printed++ ? "," : "", infos[i].ia_name);
	}
	puts(printed ? "" : "-");
	for (int i = 0; i < count && !ret; i++)
		ret = ias[i] ? dat_ia_close(ias[i], DAT_CLOSE_ABRUPT_FLAG) : DAT_SUCCESS;
	return ret ? fail(ret) : 0;
}

static int open_adapter(char *name, DAT_BOOLEAN thread_safe)
{
	DAT_EVD_HANDLE evd = DAT_HANDLE_NULL;
	DAT_PROVIDER_ATTR attr = { 0 };
	DAT_IA_HANDLE ia;
	DAT_RETURN ret = dat_ia_openv(name, 8, &evd, &ia, 2, 0, thread_safe);

	if (!ret)
		ret = dat_ia_query(ia, NULL, 0, NULL, DAT_PROVIDER_FIELD_ALL, &attr);
	if (ret)
		return fail(ret);
	printf("[%s]\n", attr.num_provider_specific_attr ? attr.provider_specific_attr->value : "");
	ret = dat_ia_close(ia, DAT_CLOSE_ABRUPT_FLAG);
	return ret ? fail(ret) : 0;
}

int main(int argc, char **argv)
{
	if (argc == 2 && !strcmp(argv[1], "list"))
		return list_adapters(MAX_ADAPTERS, 0);
	if (argc == 3 && !strcmp(argv[1], "walk"))
		return list_adapters((DAT_COUNT)strtol(argv[2], NULL, 10), 1);
	if (argc >= 3 && !strcmp(argv[1], "open"))
		return open_adapter(argv[2], argc > 3 ? DAT_TRUE : DAT_FALSE);
	if (argc >= 3 && !strcmp(argv[1], "each")) {
		int status = 0;

		for (int i = 2; i < argc; i++)
			status |= open_adapter(argv[i], DAT_FALSE);
		return status;
	}
	fputs("usage: probe list | walk COUNT | open NAME [threadsafe] | each NAME...\n", stderr);
	return 2;
}
