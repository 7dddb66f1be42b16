/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Fuzzes the parameters of shm, tcp and auto adapters. Each text either opens, or is refused with
 * one line that says why. The adapter neither listens nor connects, and no name is looked up.
 */
#include <ctype.h>
#include <dlfcn.h>
#include <netdb.h>
#include <stdbool.h>
#include <string.h>

#include <dat2/dat_registry.h>

#include "test/fuzz/fuzz.h"

static struct provider {
	const char *library;
	DAT_PROVIDER_INIT_FUNC init;
	DAT_PROVIDER_FINI_FUNC fini;
} providers[] = {
	{ .library = "libdaplshm.so.2" },
	{ .library = "libdapltcp.so.2" },
	{ .library = "libdaplauto.so.2" },
};

static DAT_PROVIDER_INFO info = { "fuzzed", DAT_VERSION_MAJOR, DAT_VERSION_MINOR, DAT_TRUE };
static char messages[4096];
static FILE *message_file;

VISIBLE int getaddrinfo(const char *name, const char *service, const struct addrinfo *req,
			struct addrinfo **pai)
{
	static __typeof__(getaddrinfo) *real;
	struct addrinfo numeric = *req;

	if (!real)
		real = dlsym(RTLD_NEXT, "getaddrinfo");
	numeric.ai_flags |= AI_NUMERICHOST;
	return real(name, service, &numeric, pai);
}

int LLVMFuzzerInitialize(int *argc, char ***argv)
{
	(void)argc, (void)argv;
	setenv("DAT_OVERRIDE", "/dev/null", true);
	unsetenv("DAPL_DBG_TYPE");
	unsetenv("DAPL_DBG_DEST");
	for (size_t i = 0; i < COUNT(providers); i++) {
		void *library = dlopen(providers[i].library, RTLD_NOW);

		REQUIRE(library);
		providers[i].init = dlsym(library, DAT_PROVIDER_INIT_FUNC_STR);
		providers[i].fini = dlsym(library, DAT_PROVIDER_FINI_FUNC_STR);
	}
	message_file = fmemopen(messages, sizeof(messages), "w");
	REQUIRE(message_file);
	return 0;
}

/* Leaves what the library said in `messages`. */
static DAT_RETURN open_adapter(DAT_IA_HANDLE *ia)
{
	DAT_EVD_HANDLE async_evd = DAT_HANDLE_NULL;
	FILE *saved = stderr;
	DAT_RETURN ret;

	rewind(message_file);
	stderr = message_file;
	ret = dat_ia_open(info.ia_name, 1, &async_evd, ia);
	stderr = saved;
	fputc('\0', message_file);
	fflush(message_file);
	return ret;
}

static void check_open(DAT_IA_HANDLE ia)
{
	DAT_IA_ATTR attr;
	sa_family_t family;

	REQUIRE(dat_ia_query(ia, NULL, DAT_IA_FIELD_ALL, &attr, 0, NULL) == DAT_SUCCESS);
	family = attr.ia_address_ptr->sa_family;
	REQUIRE(family == AF_INET || family == AF_INET6);
	REQUIRE(dat_ia_close(ia, DAT_CLOSE_GRACEFUL_FLAG) == DAT_SUCCESS);
}

static void check_refusal(DAT_RETURN ret)
{
	const char *end = strchr(messages, '\n');

	REQUIRE(DAT_GET_TYPE(ret) == DAT_INVALID_PARAMETER ||
		DAT_GET_TYPE(ret) == DAT_INVALID_ADDRESS);
	REQUIRE(end && !end[1]);
	for (const char *c = messages; c < end; c++)
		REQUIRE(!iscntrl((unsigned char)*c));
}

static int lowest_free_descriptor(void)
{
	int fd = dup(STDERR_FILENO);

	close(fd);
	return fd;
}

/* The first byte chooses the provider. A line of dat.conf holds no line break. */
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	int descriptor = lowest_free_descriptor();
	const struct provider *provider;
	DAT_IA_HANDLE ia;
	DAT_RETURN ret;
	char *text;

	if (!size)
		return 0;
	provider = &providers[*data % COUNT(providers)];
	text = strndup((const char *)data + 1, size - 1);
	REQUIRE(text);
	text[strcspn(text, "\r\n")] = '\0';
	provider->init(&info, text);
	free(text);

	ret = open_adapter(&ia);
	if (ret)
		check_refusal(ret);
	else
		check_open(ia);
	provider->fini(&info);
	REQUIRE(lowest_free_descriptor() == descriptor);
	return 0;
}
