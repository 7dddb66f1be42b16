/* SPDX-License-Identifier: BSD-2-Clause */
/* A third party's transport that never opens, in the way that its parameter says. */
#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include <anydapl/transport.h>

static const struct adapl_param params[] = {
	{ "fate", "absent", "absent|crash|exit|hang|babble", "what becomes of an open" },
	{ .key = NULL },
};

static int open_device(struct adapl_ia *ia, const struct adapl_config *config,
		       struct adapl_device **dev)
{
	const char *fate = config->value[0];

	(void)dev;
	if (!strcmp(fate, "crash"))
		raise(SIGKILL);
	if (!strcmp(fate, "exit"))
		_exit(0);
	if (!strcmp(fate, "hang"))
		sleep(300);
	for (int i = 0; !strcmp(fate, "babble") && i < 10000; i++)
		puts("\033[31m\xff babble");
	adapl_log(ia, ADAPL_LOG_ERROR, "no acme device");
	return ENODEV;
}

/* The core requires these, and calls none of them unless an open succeeds. */
#define UNREACHED(op) .op = (__typeof__(transport.op))abort

static const struct adapl_transport transport = {
	.abi = ADAPL_TRANSPORT_ABI,
	.name = "acme",
	.params = params,
	.open = open_device,
	UNREACHED(close),
	UNREACHED(open_pollset),
	UNREACHED(close_pollset),
	UNREACHED(alloc_pd),
	UNREACHED(free_pd),
	UNREACHED(reg_mr),
	UNREACHED(dereg_mr),
	UNREACHED(listen),
	UNREACHED(unlisten),
	UNREACHED(connect),
	UNREACHED(accept),
	UNREACHED(reject),
	UNREACHED(disconnect),
	UNREACHED(free_conn),
	UNREACHED(post),
	UNREACHED(post_recv),
	UNREACHED(poll),
	UNREACHED(arm),
	UNREACHED(sleep),
	UNREACHED(wake),
};

void dat_provider_init(const DAT_PROVIDER_INFO *info, const char *instance_data)
{
	adapl_register(&transport, info, instance_data);
}

void dat_provider_fini(const DAT_PROVIDER_INFO *info)
{
	adapl_unregister(info);
}
