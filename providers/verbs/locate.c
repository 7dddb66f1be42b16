/* SPDX-License-Identifier: BSD-2-Clause */
/* Finds the device, port and address that an adapter's parameters name, or logs why it cannot. */
#include <errno.h>
#include <ifaddrs.h>
#include <net/if.h>
#include <stdio.h>
#include <string.h>

#include "providers/verbs/verbs.h"

struct search {
	struct vrb_device *dev;
	const struct adapl_config *config;
	bool socket; /* cm=socket was asked for */
	/* No port has an address, so use cm=socket on an InfiniBand port. */
	bool socket_fallback;
	struct ibv_device **devices;
	struct ifaddrs *addresses;
	char names[256]; /* of all devices, for messages */
};

/* What the kernel's connection manager binds an address to. */
struct binding {
	char device[IBV_SYSFS_NAME_MAX];
	uint8_t port;
	uint16_t pkey_index;
};

bool vrb_owns(const struct vrb_device *dev, const struct rdma_cm_id *id)
{
	return id->verbs && !strcmp(id->verbs->device->name, dev->context->device->name);
}

static int binding_of(struct vrb_device *dev, union adapl_addr *addr, struct binding *binding)
{
	struct ibv_qp_attr attr = { .qp_state = IBV_QPS_INIT };
	struct rdma_cm_id *id;
	int mask, err = 0;

	if (rdma_create_id(dev->rdmacm.channel, &id, NULL, RDMA_PS_TCP))
		return errno;
	/* A loopback or wildcard address binds, but to no device. */
	if (rdma_bind_addr(id, &addr->sa) || (id->verbs && rdma_init_qp_attr(id, &attr, &mask))) {
		err = errno;
	} else if (!id->verbs) {
		err = ENODEV;
	} else {
		snprintf(binding->device, sizeof(binding->device), "%s", id->verbs->device->name);
		binding->port = id->port_num;
		binding->pkey_index = attr.pkey_index;
	}
	rdma_destroy_id(id);
	return err;
}

/* Only when it is needed: cm=socket works without the kernel's rdma_ucm. */
static int open_channel(struct vrb_device *dev)
{
	if (!dev->rdmacm.channel)
		dev->rdmacm.channel = rdma_create_event_channel();
	return dev->rdmacm.channel ?
		       0 :
		       vrb_failed(dev, "open the connection manager, rdma_ucm", errno);
}

static bool is_not_on_device(int err)
{
	return err == ENODEV || err == EADDRNOTAVAIL || err == ENOENT;
}

static bool copy_address(const struct ifaddrs *entry, int family, union adapl_addr *addr)
{
	if (!entry->ifa_addr || entry->ifa_addr->sa_family != family)
		return false;
	*addr = (union adapl_addr){ .sa.sa_family = family };
	memcpy(addr, entry->ifa_addr, adapl_addr_size(addr));
	return true;
}

/* Gives the adapter an address of its port. A link-local one would mean nothing to a peer. */
static int find_address(const struct search *search, int family)
{
	struct vrb_device *dev = search->dev;
	union adapl_addr *addr = &dev->base.addr;

	for (const struct ifaddrs *entry = search->addresses; entry; entry = entry->ifa_next) {
		struct binding binding = { .port = 0 };
		int err;

		if (!copy_address(entry, family, addr) || adapl_addr_is_link_local(addr))
			continue;
		err = binding_of(dev, addr, &binding);
		if (err && !is_not_on_device(err))
			return vrb_failed(dev, "bind an address", err);
		if (binding.port == dev->port &&
		    !strcmp(binding.device, dev->context->device->name)) {
			dev->pkey_index = binding.pkey_index;
			return 0;
		}
	}
	return EADDRNOTAVAIL;
}

/* efa and usnic report other transports. */
static bool supports_rc(const struct ibv_device *device)
{
	return device->transport_type == IBV_TRANSPORT_IB ||
	       device->transport_type == IBV_TRANSPORT_IWARP;
}

static int explain_no_rc(const struct vrb_device *dev, const struct ibv_device *device)
{
	vrb_log(dev, ERROR,
		"%s has no reliable connections; it is for the ofi provider, see dapl-ofi(7)",
		device->name);
	return ENODEV;
}

static int open_device(struct vrb_device *dev, struct ibv_device *device)
{
	int err;

	if (!supports_rc(device))
		return explain_no_rc(dev, device);
	dev->iwarp = device->transport_type == IBV_TRANSPORT_IWARP;
	errno = 0;
	dev->context = ibv_open_device(device);
	err = dev->context ? ibv_query_device(dev->context, &dev->limits) : vrb_errno();
	if (err)
		vrb_log(dev, ERROR, "cannot open %s: %s", device->name, strerror(err));
	return err;
}

static int check_port(struct vrb_device *dev)
{
	struct ibv_port_attr attr;
	int err = ibv_query_port(dev->context, dev->port, &attr);

	if (err)
		return vrb_failed(dev, "query the port", err);
	dev->roce = !dev->iwarp && attr.link_layer == IBV_LINK_LAYER_ETHERNET;
	return attr.state == IBV_PORT_ACTIVE ? 0 : ENETDOWN;
}

static bool uses_socket(const struct search *search)
{
	const struct vrb_device *dev = search->dev;

	return !dev->iwarp && (search->socket || (search->socket_fallback && !dev->roce));
}

static int find_any_address(const struct search *search)
{
	int err = open_channel(search->dev);

	if (!err)
		err = find_address(search, AF_INET);
	return err == EADDRNOTAVAIL ? find_address(search, AF_INET6) : err;
}

static bool is_unusable(int err)
{
	return err == ENETDOWN || err == EADDRNOTAVAIL;
}

/* Takes the first of these ports that is active, and has an address if it needs one. */
static int find_port(const struct search *search, unsigned int first, unsigned int last)
{
	struct vrb_device *dev = search->dev;
	unsigned int active = 0;

	for (unsigned int port = first; port <= last; port++) {
		int err;

		dev->port = port;
		err = check_port(dev);
		if (!err && !uses_socket(search))
			err = find_any_address(search);
		if (!is_unusable(err))
			return err;
		if (err == EADDRNOTAVAIL && !active)
			active = port;
	}
	dev->port = active ? active : first;
	return active ? EADDRNOTAVAIL : ENETDOWN;
}

static bool falls_back_to_socket(struct search *search, int err)
{
	search->socket_fallback =
		err == EADDRNOTAVAIL && !strcmp(search->config->value[VRB_PARAM_CM], "auto");
	return search->socket_fallback;
}

static int explain_port(const struct vrb_device *dev, int err)
{
	if (is_unusable(err))
		vrb_log(dev, ERROR, "port %u of %s %s", dev->port, dev->context->device->name,
			err == ENETDOWN ? "is down" : "has no IP address on its interface");
	return err;
}

static int by_device(struct search *search, struct ibv_device *device, unsigned int port)
{
	struct vrb_device *dev = search->dev;
	int err = open_device(dev, device);
	unsigned int first = port ? port : 1, last = port ? port : dev->limits.phys_port_cnt;

	if (err)
		return err;
	if (port > dev->limits.phys_port_cnt) {
		vrb_log(dev, ERROR, "%s has no port %u; its last is %u", device->name, port,
			dev->limits.phys_port_cnt);
		return ENODEV;
	}
	err = find_port(search, first, last);
	if (falls_back_to_socket(search, err))
		err = find_port(search, first, last);
	return explain_port(dev, err);
}

static int try_devices(const struct search *search)
{
	struct vrb_device *dev = search->dev;
	int err = ENETDOWN;

	for (struct ibv_device **device = search->devices; *device; device++) {
		int cause;

		if (!supports_rc(*device))
			continue;
		cause = open_device(dev, *device);
		if (!cause)
			cause = find_port(search, 1, dev->limits.phys_port_cnt);
		if (!cause)
			return 0;
		if (cause != ENETDOWN)
			err = cause;
		if (dev->context)
			ibv_close_device(dev->context);
		dev->context = NULL;
	}
	return err;
}

static int first_active(struct search *search)
{
	struct vrb_device *dev = search->dev;
	int err = try_devices(search);

	if (falls_back_to_socket(search, err))
		err = try_devices(search);
	if (is_unusable(err))
		vrb_log(dev, ERROR, "%s (devices: %s)",
			err == ENETDOWN ? "every RDMA port is down" :
					  "no active RDMA port has an IP address on its interface",
			search->names);
	return err;
}

static struct ibv_device *device_named(const struct search *search, const char *name)
{
	struct ibv_device **device = search->devices;

	while (*device && strcmp((*device)->name, name) != 0)
		device++;
	return *device;
}

/*
 * Stock files have dozens of entries for hardware that is not there, and programs try them all, so
 * the name of a device or an interface must not cause a DNS lookup.
 */
static bool may_be_host(const struct adapl_config *config)
{
	static const char *const interfaces[] = { "ib", "eth", "bond" };
	const char *name = config->where;

	if (config->port || strchr(name, '_'))
		return false;
	for (size_t i = 0; i < sizeof(interfaces) / sizeof(interfaces[0]); i++) {
		size_t stem = strlen(interfaces[i]);

		if (!strncmp(name, interfaces[i], stem) &&
		    !name[stem + strspn(name + stem, "0123456789.")])
			return false;
	}
	return true;
}

static const struct ifaddrs *interface_with(const struct search *search,
					    const union adapl_addr *addr)
{
	const struct ifaddrs *entry;
	union adapl_addr other;

	for (entry = search->addresses; entry; entry = entry->ifa_next)
		if (copy_address(entry, addr->sa.sa_family, &other) &&
		    adapl_addr_equal(&other, addr))
			break;
	return entry;
}

static int explain_address(const struct search *search, const union adapl_addr *addr)
{
	const struct ifaddrs *interface = interface_with(search, addr);
	const struct adapl_addr_text name = adapl_addr_text(addr);

	if (!interface) {
		vrb_log(search->dev, ERROR, "%s is not an address of this host", name.text);
		return EADDRNOTAVAIL;
	}
	if (!(interface->ifa_flags & IFF_RUNNING)) {
		vrb_log(search->dev, ERROR, "interface %s is down", interface->ifa_name);
		return ENETDOWN;
	}
	vrb_log(search->dev, ERROR, "no RDMA device serves %s on %s (devices: %s)", name.text,
		interface->ifa_name, search->names);
	return ENODEV;
}

static int by_address(const struct search *search, const struct adapl_config *config)
{
	struct vrb_device *dev = search->dev;
	int err = adapl_addr_resolve(config->where, may_be_host(config), &dev->base.addr);
	struct binding binding = { .port = 0 };
	struct ibv_device *device;

	if (err == EADDRNOTAVAIL)
		vrb_log(dev, ERROR, "interface %s has no IP address", config->where);
	else if (err == ENODEV)
		vrb_log(dev, ERROR, "no device, interface or host is named \"%s\" (devices: %s)",
			config->where, search->names);
	else if (err)
		vrb_failed(dev, "look up the address", err);
	if (!err)
		err = open_channel(dev);
	if (err)
		return err;

	err = binding_of(dev, &dev->base.addr, &binding);
	if (err && !is_not_on_device(err))
		return vrb_failed(dev, "bind the address", err);
	device = device_named(search, binding.device);
	if (!device)
		return explain_address(search, &dev->base.addr);
	dev->port = binding.port;
	dev->pkey_index = binding.pkey_index;
	err = open_device(dev, device);
	return err ? err : explain_port(dev, check_port(dev));
}

static bool any_supports_rc(struct ibv_device *const *devices)
{
	while (*devices && !supports_rc(*devices))
		devices++;
	return *devices;
}

static int choose_port(struct search *search)
{
	const struct adapl_config *config = search->config;
	struct ibv_device *named;
	size_t used = 0;

	for (struct ibv_device **device = search->devices; *device && used < sizeof(search->names);
	     device++)
		used += snprintf(search->names + used, sizeof(search->names) - used, "%s%s",
				 used ? ", " : "", (*device)->name);
	named = config->where ? device_named(search, config->where) : NULL;
	if (!named && !any_supports_rc(search->devices))
		return explain_no_rc(search->dev, *search->devices);
	if (!config->where)
		return first_active(search);
	return named ? by_device(search, named, config->port) : by_address(search, config);
}

/* The sockets' network need have no RDMA device, but an entry that names an address keeps it. */
static int choose_socket_address(const struct search *search)
{
	const struct adapl_config *config = search->config;
	struct adapl_device *base = &search->dev->base;

	if (config->netdev != config->where)
		return adapl_addr_lookup(base->ia, config->netdev, &base->addr);
	if (config->where && !device_named(search, config->where))
		return 0;
	return adapl_addr_default(base->ia, NULL, NULL, &base->addr);
}

static int choose(struct search *search)
{
	static atomic_flag warned = ATOMIC_FLAG_INIT;
	struct vrb_device *dev = search->dev;
	int err = choose_port(search);

	if (err)
		return err;
	if (uses_socket(search)) {
		dev->cm = &vrb_scm;
		return choose_socket_address(search);
	}
	if (search->socket && !atomic_flag_test_and_set(&warned))
		vrb_log(dev, WARN,
			"%s is an iWARP device, which connects only with cm=rdmacm; using that",
			dev->context->device->name);
	dev->cm = &vrb_rdmacm;
	return 0;
}

int vrb_locate(struct vrb_device *dev, const struct adapl_config *config)
{
	struct search search = {
		.dev = dev,
		.config = config,
		.socket = !strcmp(config->value[VRB_PARAM_CM], "socket"),
		.devices = ibv_get_device_list(NULL),
	};
	int err;

	/* ENOSYS: the kernel's RDMA modules are not loaded. */
	if (!search.devices && errno != ENOSYS)
		return vrb_failed(dev, "list the RDMA devices", errno);
	if (!search.devices || !*search.devices) {
		vrb_log(dev, ERROR, "this host has no RDMA device");
		err = ENODEV;
		goto free_devices;
	}
	if (getifaddrs(&search.addresses)) {
		err = vrb_failed(dev, "list this host's addresses", errno);
		goto free_devices;
	}
	err = choose(&search);
	freeifaddrs(search.addresses);
free_devices:
	if (dev->rdmacm.channel && dev->cm != &vrb_rdmacm)
		rdma_destroy_event_channel(dev->rdmacm.channel);
	if (search.devices)
		ibv_free_device_list(search.devices);
	return err;
}
