/* SPDX-License-Identifier: BSD-2-Clause */
/* The link's parameters and its table, and its part of an adapter. */
#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

#include "providers/tcp/link.h"
#include "providers/tcp/tcp.h"

enum {
	/* The kernel counts the time between its probes in whole seconds. */
	MIN_TIMEOUT = 2,
	MAX_TIMEOUT = 86400,
};

/* How long closing an adapter waits for its peers. */
static const uint64_t close_limit = 2000 * ADAPL_MS;

static const struct adapl_param params[TCP_PARAMS + 1] = {
	[TCP_PARAM_SECURITY] = { "security", "tls", "tls|none",
				 "none: standard iWARP, in the clear and open to anybody" },
	[TCP_PARAM_KEY] = { "key", "", NULL, "the key's file, in place of ~/.config/anydapl/key" },
	[TCP_PARAM_CRC] = { "crc", "auto", "auto|on|off",
			    "whether to ask for CRCs; auto: only without TLS" },
	[TCP_PARAM_TIMEOUT] = { "timeout", "30", NULL,
				"seconds within which a silent peer breaks its connections" },
	[TCP_PARAM_LOWPORTS] = { "lowports", "fold", "fold|direct",
				 "direct: a qualifier below 1024 is that very port" },
	[TCP_PARAM_MPA] = { "mpa", "2", "1|2", "the revision of MPA that a connect asks for" },
	[TCP_PARAM_IMMED] = { "immed", "native", "native|emulated",
			      "emulated: for peers without the immediate data of RFC 7306" },
};

static bool uses_tls(const char *const *value)
{
	return !strcmp(value[TCP_PARAM_SECURITY], "tls");
}

static int configure(struct tcp_device *dev, const char *const *value)
{
	const char *text = value[TCP_PARAM_TIMEOUT];
	unsigned long timeout = strtoul(text, NULL, 10);

	if (text[strspn(text, "0123456789")] || timeout < MIN_TIMEOUT || timeout > MAX_TIMEOUT) {
		adapl_log(dev->ia, ADAPL_LOG_ERROR,
			  "parameter 'timeout' takes whole seconds from %d to %d, not '%s'",
			  MIN_TIMEOUT, MAX_TIMEOUT, text);
		return EINVAL;
	}
	dev->timeout = timeout;
	dev->crc = !strcmp(value[TCP_PARAM_CRC], "auto") ? !uses_tls(value) :
							   !strcmp(value[TCP_PARAM_CRC], "on");
	dev->direct_ports = !strcmp(value[TCP_PARAM_LOWPORTS], "direct");
	dev->enhanced = !strcmp(value[TCP_PARAM_MPA], "2");
	return 0;
}

/* Bound here, a wrong address is reported when the adapter opens and not at each use. */
static int check_address(struct tcp_device *dev)
{
	const union adapl_addr *addr = &dev->domain.dev->base.addr;
	int fd = adapl_socket_bound(SOCK_DGRAM, addr, 0);

	if (fd >= 0) {
		close(fd);
		return 0;
	}
	adapl_log(dev->ia, ADAPL_LOG_ERROR, "cannot use the address %s: %s",
		  adapl_addr_text(addr).text,
		  fd == -EADDRNOTAVAIL ? "it is not one of this host's" : strerror(-fd));
	return -fd;
}

static void describe(struct tcp_device *dev, const char *const *value)
{
	struct adapl_device *base = &dev->domain.dev->base;

	base->caps.max_private_data = MIN(base->caps.max_private_data, TCP_PRIVATE_DATA);
	if (!strcmp(value[TCP_PARAM_IMMED], "emulated"))
		base->caps.immed_size = 0;
	dev->attrs[0] = (DAT_NAMED_ATTR){ "DAT_IB_DEVICE_NAME", dev->domain.dev->name };
	base->attrs = dev->attrs;
	base->num_attrs = 1 + (dev->security ? tcp_describe_security(dev, dev->attrs + 1) : 0);
}

int tcp_context_init(struct tcp_context *context, struct adapl_loop *loop)
{
	context->loop = loop;
	adapl_list_init(&context->closing);
	context->batch = calloc(1, sizeof(*context->batch));
	return context->batch ? 0 : ENOMEM;
}

void tcp_context_destroy(struct tcp_device *dev, struct tcp_context *context)
{
	if (!dev->close_deadline && !adapl_list_empty(&context->closing))
		dev->close_deadline = adapl_now() + close_limit;
	tcp_finish_lingering(context, dev->close_deadline);
	adapl_free(context->batch);
}

static int init(struct tcp_device *dev, const struct soft_config *config)
{
	const char *const *value = config->entry.value;
	struct soft_device *soft = dev->domain.dev;
	int err = soft_choose_address(soft, config->entry.netdev, &dev->wildcard);

	if (!err)
		err = configure(dev, value);
	if (!err)
		err = dev->wildcard ? adapl_addr_default(dev->ia, NULL, NULL, &soft->base.addr) :
				      check_address(dev);
	if (!err && uses_tls(value))
		err = tcp_security_init(dev, value[TCP_PARAM_KEY], !config->shares_adapter);
	if (err)
		return err;
	err = tcp_context_init(&dev->setup, adapl_ia_loop(dev->ia));
	if (err)
		tcp_security_destroy(dev);
	else
		describe(dev, value);
	return err;
}

static int open_link(struct soft_device *soft, const struct soft_config *config,
		     struct soft_domain **out)
{
	struct tcp_device *dev = calloc(1, sizeof(*dev));
	int err;

	if (!dev)
		return ENOMEM;
	dev->domain.dev = soft;
	dev->ia = soft->base.ia;
	err = init(dev, config);
	if (err)
		adapl_free(dev);
	else
		*out = &dev->domain;
	return err;
}

static void close_link(struct soft_domain *domain)
{
	struct tcp_device *dev = tcp_device_of(domain);

	tcp_context_destroy(dev, &dev->setup);
	tcp_security_destroy(dev);
	adapl_free(dev);
}

static uint16_t port_of(struct soft_domain *domain, DAT_CONN_QUAL qual)
{
	return tcp_port_of(tcp_device_of(domain), qual);
}

const struct soft_link tcp_link = {
	.abi = ADAPL_TRANSPORT_ABI,
	.name = "tcp",
	.params = params,
	.open = open_link,
	.close = close_link,
	.listen = tcp_listen,
	.unlisten = tcp_unlisten,
	.connect = tcp_connect,
	.open_pollset = tcp_open_pollset,
	.close_pollset = tcp_close_pollset,
	.poll = tcp_poll,
	.arm = tcp_arm,
	.sleep = tcp_sleep,
	.wake = tcp_wake,
	.open_port = tcp_open_port,
	.port_of = port_of,
};
