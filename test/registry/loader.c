/* SPDX-License-Identifier: BSD-2-Clause */
/* Uses the registry as MPI libraries do: by dlopen(RTLD_LOCAL), and more than once. */
#include <dlfcn.h>
#include <stdio.h>

#include <dat2/dat_registry.h>

static int use(const char *library, char *name)
{
	void *registry = dlopen(library, RTLD_NOW | RTLD_LOCAL);
	DAT_EVD_HANDLE evd = DAT_HANDLE_NULL;
	DAT_IA_OPENV_FUNC ia_open;
	DAT_IA_CLOSE_FUNC ia_close;
	DAT_IA_HANDLE ia;
	DAT_RETURN ret;

	if (!registry) {
		puts(dlerror());
		return 1;
	}
	ia_open = dlsym(registry, "dat_ia_openv");
	ia_close = dlvsym(registry, "dat_ia_close", "DAT_2.0");
	ret = ia_open(name, 8, &evd, &ia, 2, 0, DAT_FALSE);
	if (!ret)
		ret = ia_close(ia, DAT_CLOSE_ABRUPT_FLAG);
	printf("%#x;", ret);
	return dlclose(registry);
}

int main(int argc, char **argv)
{
	if (argc != 3 || dlsym(RTLD_DEFAULT, "dat_ia_openv"))
		return 2;
	for (int round = 0; round < 2; round++)
		if (use(argv[1], argv[2]))
			return 1;
	return 0;
}
