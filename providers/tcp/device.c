/* SPDX-License-Identifier: BSD-2-Clause */
/* The link's parameters, and its part of an adapter. */
#include <errno.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/timerfd.h>
#include <unistd.h>

#include "providers/tcp/tcp.h"

enum {
	/* The kernel counts the time between its probes in whole seconds. */
	MIN_TIMEOUT = 2,
	MAX_TIMEOUT = 86400,
};

const struct adapl_param tcp_params[TCP_PARAMS + 1] = {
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
	const union adapl_addr *addr = &dev->soft->dev.addr;
	int fd = tcp_bound_socket(SOCK_DGRAM, addr, 0);

	if (fd >= 0) {
		close(fd);
		return 0;
	}
	adapl_log(dev->ia, ADAPL_LOG_ERROR, "cannot use the address %s: %s",
		  adapl_addr_text(addr).text,
		  fd == -EADDRNOTAVAIL ? "it is not one of this host's" : strerror(-fd));
	return -fd;
}

/* The thread polls after every handler. */
static void wake_thread(struct adapl_watch *watch, uint32_t events)
{
	(void)watch, (void)events;
}

static int watch_idly(struct tcp_device *dev, struct adapl_watch *watch, int fd)
{
	int err = fd < 0 ? errno : 0;

	*watch = (struct adapl_watch){ .fd = fd, .ready = wake_thread };
	if (!err)
		err = adapl_watch_add(dev->ia, watch, 0);
	if (!err)
		return 0;
	adapl_log(dev->ia, ADAPL_LOG_ERROR, "no descriptors for the adapter: %s", strerror(err));
	if (fd >= 0)
		close(fd);
	return err;
}

static void unwatch(struct tcp_device *dev, struct adapl_watch *watch)
{
	adapl_watch_remove(dev->ia, watch);
	close(watch->fd);
}

static int open_descriptors(struct tcp_device *dev)
{
	int err = watch_idly(dev, &dev->set, epoll_create1(EPOLL_CLOEXEC));

	if (err)
		return err;
	err = watch_idly(dev, &dev->wakeup, eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK));
	if (err)
		goto close_set;
	err = watch_idly(dev, &dev->poll_timer,
			 timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC | TFD_NONBLOCK));
	if (!err) {
		dev->poll_timer.ready = tcp_take_timeout;
		adapl_watch_modify(dev->ia, &dev->poll_timer, EPOLLIN);
		return 0;
	}
	unwatch(dev, &dev->wakeup);
close_set:
	unwatch(dev, &dev->set);
	return err;
}

static void describe(struct tcp_device *dev, const char *name)
{
	struct adapl_device *base = &dev->soft->dev;

	dev->attrs[0] = (DAT_NAMED_ATTR){ "DAT_IB_DEVICE_NAME", name };
	base->attrs = dev->attrs;
	base->num_attrs = 1 + (dev->security ? tcp_describe_security(dev, dev->attrs + 1) : 0);
}

int tcp_device_init(struct tcp_device *dev, struct soft_device *soft, bool wildcard, bool alone,
		    const char *const *value)
{
	int err;

	*dev = (struct tcp_device){ .soft = soft, .ia = soft->dev.ia, .wildcard = wildcard };
	adapl_list_init(&dev->conns);
	adapl_list_init(&dev->starting);
	adapl_list_init(&dev->held);
	adapl_list_init(&dev->corked);
	adapl_list_init(&dev->closing);
	adapl_list_init(&dev->trim_list);
	adapl_timer_init(&dev->trim, tcp_trim);
	err = configure(dev, value);
	if (!err)
		err = wildcard ? adapl_addr_default(dev->ia, NULL, NULL, &soft->dev.addr) :
				 check_address(dev);
	if (!err && uses_tls(value))
		err = tcp_security_init(dev, value[TCP_PARAM_KEY], alone);
	if (err)
		return err;
	dev->batch = calloc(1, sizeof(*dev->batch));
	err = dev->batch ? open_descriptors(dev) : ENOMEM;
	if (err) {
		adapl_free(dev->batch);
		tcp_security_destroy(dev);
		return err;
	}
	describe(dev, alone ? "tcp" : "auto");
	return 0;
}

void tcp_device_destroy(struct tcp_device *dev)
{
	tcp_finish_lingering(dev);
	adapl_timer_stop(&dev->trim);
	unwatch(dev, &dev->poll_timer);
	unwatch(dev, &dev->wakeup);
	unwatch(dev, &dev->set);
	adapl_free(dev->batch);
	tcp_security_destroy(dev);
}
