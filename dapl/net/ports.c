/* SPDX-License-Identifier: BSD-2-Clause */
/* The range that generated qualifiers come from, which is the one that a firewall has to pass. */
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/param.h>
#include <unistd.h>

#include "dapl/net/net.h"

static const struct adapl_port_range kernel_default = { 32768, 60999 };

int adapl_ports_parse(const char *text, struct adapl_port_range *range)
{
	const char *const digits = "0123456789", *dash = text + strspn(text, digits);
	unsigned long low = strtoul(text, NULL, 10), high;

	if (*dash != '-' || dash[1 + strspn(dash + 1, digits)])
		return EINVAL;
	high = strtoul(dash + 1, NULL, 10);
	if (low < IPPORT_RESERVED || low > high || high > UINT16_MAX)
		return EINVAL;
	*range = (struct adapl_port_range){ low, high };
	return 0;
}

/* A sysctl has to be read in one call. Without /proc, the text is empty. */
static int read_sysctl(const char *path, char *text, size_t size)
{
	int fd = open(path, O_RDONLY | O_CLOEXEC);
	ssize_t length = fd < 0 ? -1 : read(fd, text, size - 1);
	int err = length < 0 ? errno : 0;

	if (fd >= 0)
		close(fd);
	text[MAX(length, 0)] = '\0';
	return adapl_is_shortage(err) ? err : 0;
}

int adapl_ports_get(const struct adapl_ia *ia, struct adapl_ports *ports)
{
	unsigned long low, high;
	char text[32], *rest;
	int err;

	ports->range = ia->ports;
	ports->reserved[0] = '\0';
	/* A site may well reserve the very ports that it gives to this library. */
	if (ports->range.low)
		return 0;
	err = read_sysctl("/proc/sys/net/ipv4/ip_local_port_range", text, sizeof(text));
	if (err)
		return err;
	low = strtoul(text, &rest, 10);
	high = strtoul(rest, NULL, 10);
	/* A qualifier below IPPORT_RESERVED maps to another port. */
	low = MAX(low, IPPORT_RESERVED);
	ports->range = low <= high ? (struct adapl_port_range){ low, high } : kernel_default;
	return read_sysctl("/proc/sys/net/ipv4/ip_local_reserved_ports", ports->reserved,
			   sizeof(ports->reserved));
}

bool adapl_port_is_reserved(const struct adapl_ports *ports, unsigned int port)
{
	const char *text = ports->reserved;
	char *end;

	do {
		unsigned long low = strtoul(text, &end, 10);
		unsigned long high = *end == '-' ? strtoul(end + 1, &end, 10) : low;

		if (port >= low && port <= high)
			return true;
		text = end + 1;
	} while (*end == ',');
	return false;
}
