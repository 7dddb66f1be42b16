/* SPDX-License-Identifier: BSD-2-Clause */
/* This host's interfaces: which are up, and whose address an adapter reports by default. */
#include <errno.h>
#include <fnmatch.h>
#include <ifaddrs.h>
#include <linux/ethtool.h>
#include <linux/if.h>
#include <linux/netlink.h>
#include <linux/sockios.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "dapl/net/net.h"

/* From best to worst. Within each, IPv4 comes before IPv6. */
enum rank {
	DEFAULT_ROUTE,
	ORDINARY,
	BRIDGE, /* it may hold the host's own port */
	INTERNAL,
	NONE,
};

struct search {
	bool (*usable)(const union adapl_addr *addr, const void *context);
	const void *context;
	int netlink;
	union adapl_addr source4, source6; /* of the default routes */
};

/* What container engines and hypervisors call the networks of their guests. */
static const char *const guest_networks[] = {
	"br-????????????", "cni*",    "docker*",  "flannel*", "incusbr*", "lxcbr*",
	"lxdbr*",	   "podman*", "vboxnet*", "virbr*",   "vmnet*",
};

/* IFF_RUNNING follows the carrier by up to a second. */
static bool is_up(const struct ifaddrs *entry)
{
	return entry->ifa_flags & IFF_UP && entry->ifa_flags & (IFF_RUNNING | IFF_LOWER_UP);
}

static bool is_guest_network(const char *name)
{
	for (size_t i = 0; i < sizeof(guest_networks) / sizeof(*guest_networks); i++)
		if (!fnmatch(guest_networks[i], name, 0))
			return true;
	return false;
}

/* sysfs would show the network namespace in which it was mounted. Any socket serves. */
static bool is_bridge(int fd, const char *name)
{
	struct ethtool_drvinfo info = { .cmd = ETHTOOL_GDRVINFO };
	struct ifreq request = { .ifr_data = &info };

	(void)snprintf(request.ifr_name, sizeof(request.ifr_name), "%s", name);
	return !ioctl(fd, SIOCETHTOOL, &request) && !strcmp(info.driver, "bridge");
}

static enum rank rank_of(const struct search *search, const struct ifaddrs *entry,
			 const union adapl_addr *addr)
{
	if (!is_up(entry) || adapl_addr_is_loopback(addr) || adapl_addr_is_link_local(addr) ||
	    (search->usable && !search->usable(addr, search->context)))
		return NONE;
	if (adapl_addr_equal(addr, &search->source4) || adapl_addr_equal(addr, &search->source6))
		return DEFAULT_ROUTE;
	/* An address on the loopback interface is often a service's, which many hosts have. */
	if (entry->ifa_flags & IFF_LOOPBACK || is_guest_network(entry->ifa_name))
		return INTERNAL;
	return is_bridge(search->netlink, entry->ifa_name) ? BRIDGE : ORDINARY;
}

static int choose(struct search *search, union adapl_addr *best)
{
	int err = adapl_route_source(search->netlink, AF_INET, &search->source4);
	unsigned int lowest = 2 * NONE;
	struct ifaddrs *list;

	if (!adapl_is_shortage(err))
		err = adapl_route_source(search->netlink, AF_INET6, &search->source6);
	if (adapl_is_shortage(err))
		return err;
	if (getifaddrs(&list))
		return errno;
	for (const struct ifaddrs *entry = list; entry; entry = entry->ifa_next) {
		union adapl_addr addr;
		unsigned int order;

		if (adapl_addr_import(&addr, entry->ifa_addr))
			continue;
		order = 2 * rank_of(search, entry, &addr) + (addr.sa.sa_family == AF_INET6);
		if (order < lowest) {
			lowest = order;
			*best = addr;
		}
	}
	freeifaddrs(list);
	return 0;
}

int adapl_addr_default(const struct adapl_ia *ia,
		       bool (*usable)(const union adapl_addr *addr, const void *context),
		       const void *context, union adapl_addr *addr)
{
	struct search search = { .usable = usable, .context = context };
	int err;

	*addr = (union adapl_addr){ .in6.sin6_family = AF_INET };
	addr->in.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
	search.netlink = socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC, NETLINK_ROUTE);
	err = search.netlink < 0 ? errno : choose(&search, addr);
	if (search.netlink >= 0)
		close(search.netlink);
	if (adapl_is_shortage(err)) {
		adapl_log(ia, ADAPL_LOG_ERROR, "cannot list this host's addresses: %s",
			  strerror(err));
		return err;
	}
	/* A sandbox may refuse netlink, and a job on one host still works. */
	if (err)
		adapl_log(ia, ADAPL_LOG_WARN,
			  "using 127.0.0.1, since this host's addresses cannot be listed: %s; "
			  "set ANYDAPL_INTERFACE to an address",
			  strerror(err));
	return 0;
}

int adapl_interface_check(const char *where)
{
	union adapl_addr addr, own;
	int err = adapl_addr_resolve(where, false, &addr);
	struct ifaddrs *list;

	if (err)
		return err;
	if (getifaddrs(&list))
		return errno;
	err = ENETDOWN;
	for (const struct ifaddrs *entry = list; entry; entry = entry->ifa_next)
		if (is_up(entry) && !adapl_addr_import(&own, entry->ifa_addr) &&
		    adapl_addr_equal(&own, &addr))
			err = 0;
	freeifaddrs(list);
	return err;
}
