/* SPDX-License-Identifier: BSD-2-Clause */
/* The entries that are worth trying on this machine, from its devices and interfaces. */
#include <err.h>
#include <glob.h>
#include <ifaddrs.h>
#include <net/if.h>
#include <netdb.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "tools/datinfo/datinfo.h"

#define DEVICES "/sys/class/infiniband/"
#define PLAIN "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_.:"

static void put_quoted(FILE *file, const char *text)
{
	fputc('"', file);
	for (; *text; text++)
		fprintf(file, *text == '"' || *text == '\\' ? "\\%c" : "%c", *text);
	fputc('"', file);
}

/* All eight fields, and nonthreadsafe, so that other registries can use it too. */
void info_put_entry(FILE *file, const char *name, const char *library, const char *parameters,
		    bool listed)
{
	if (name[strspn(name, PLAIN)])
		put_quoted(file, name);
	else
		fputs(name, file);
	fprintf(file, " u2.0 nonthreadsafe default %s anydapl.0.1 ", library);
	put_quoted(file, parameters);
	fprintf(file, " \"%s\"\n", listed ? "" : "unlisted");
}

static void put_entry(FILE *file, const char *name, const char *library, const char *parameters)
{
	info_put_entry(file, name, library, parameters, true);
}

/* These two take a port's directory. The rate is in Gb/s, and 0 if it is not known. */
static double rate_of(const char *port)
{
	char *path = info_format("%s/rate", port), text[64] = "";
	FILE *file = fopen(path, "r");

	free(path);
	if (!file)
		return 0;
	if (!fgets(text, sizeof(text), file))
		text[0] = '\0';
	fclose(file);
	return strtod(text, NULL);
}

/* Soft-RoCE and Soft-iWARP have no parent device. */
static bool is_hardware(const char *port)
{
	char *path = info_format("%s/../../device", port);
	bool has_parent = !access(path, F_OK);

	free(path);
	return has_parent;
}

static int compare_ports(const void *a, const void *b)
{
	const char *first = *(char *const *)a, *second = *(char *const *)b;
	double difference = rate_of(second) - rate_of(first);

	return difference ? (difference > 0) - (difference < 0) : strcmp(first, second);
}

static void propose_ports(FILE *file, const glob_t *ports, bool hardware)
{
	for (size_t i = 0; i < ports->gl_pathc; i++) {
		const char *device = ports->gl_pathv[i] + strlen(DEVICES), *port = basename(device);
		int length = (int)strcspn(device, "/");
		char *name, *parameters;

		if (is_hardware(ports->gl_pathv[i]) != hardware)
			continue;
		name = info_format("verbs-%.*s-%s", length, device, port);
		parameters = info_format("%.*s %s", length, device, port);
		put_entry(file, name, "libdaplverbs.so.2", parameters);
		free(parameters);
		free(name);
	}
}

/* A link-local address would mean nothing to a peer. */
static bool is_usable(const struct ifaddrs *entry)
{
	const struct sockaddr_in6 *in6 = (const struct sockaddr_in6 *)entry->ifa_addr;
	const struct sockaddr_in *in = (const struct sockaddr_in *)entry->ifa_addr;

	if (!entry->ifa_addr || !(entry->ifa_flags & IFF_UP))
		return false;
	if (entry->ifa_addr->sa_family == AF_INET)
		return ntohl(in->sin_addr.s_addr) >> 16 != (169 << 8 | 254);
	return entry->ifa_addr->sa_family == AF_INET6 && !IN6_IS_ADDR_LINKLOCAL(&in6->sin6_addr);
}

static void propose_interface(FILE *file, const struct ifaddrs *entry)
{
	char *name = info_format("tcp-%s", entry->ifa_name), address[NI_MAXHOST];
	const char *where = entry->ifa_name;

	/* In field 7 such a name would be taken for a port or a parameter. */
	if ((strchr(where, '=') || !where[strspn(where, "0123456789")]) &&
	    !getnameinfo(entry->ifa_addr, sizeof(struct sockaddr_in6), address, sizeof(address),
			 NULL, 0, NI_NUMERICHOST))
		where = address;
	put_entry(file, name, "libdapltcp.so.2", where);
	free(name);
}

static void propose_interfaces(FILE *file)
{
	struct ifaddrs *list;

	if (getifaddrs(&list))
		err(EXIT_FAILURE, "cannot list the interfaces");
	for (const struct ifaddrs *entry = list; entry; entry = entry->ifa_next) {
		const struct ifaddrs *first = list;

		if (!is_usable(entry))
			continue;
		while (first != entry &&
		       (!is_usable(first) || strcmp(first->ifa_name, entry->ifa_name) != 0))
			first = first->ifa_next;
		if (first == entry)
			propose_interface(file, entry);
	}
	freeifaddrs(list);
}

static void propose_fabric(FILE *file, const char *provider, const char *where)
{
	char *name = info_format(INFO_FABRIC_PREFIX "%s", provider);
	char *parameters = info_format("%sprovider=%s", where, provider);

	put_entry(file, name, "libdaplofi.so.2", parameters);
	free(parameters);
	free(name);
}

/* Starting libfabric takes time, so a provider is tried only if its kind of device is here. */
static void propose_hardware_fabrics(FILE *file, bool has_rdma_device)
{
	static const char *const providers[] = { "efa", "opx", "psm2" };

	if (!access("/sys/class/cxi", F_OK))
		propose_fabric(file, "cxi", "");
	for (size_t i = 0; has_rdma_device && i < sizeof(providers) / sizeof(providers[0]); i++)
		propose_fabric(file, providers[i], "");
}

/* These serve what another provider of ours serves better. shm reaches only this host. */
static void propose_other_fabrics(FILE *file, bool has_rdma_device)
{
	if (has_rdma_device) {
		propose_fabric(file, "verbs", "");
		propose_fabric(file, "psm3", "");
	}
	propose_fabric(file, "tcp", "");
	propose_fabric(file, "shm", "127.0.0.1 ");
}

/* Software devices are slower than auto. `verbs` takes any port, so it follows the last. */
static void propose_all(FILE *file)
{
	glob_t ports = { 0 };
	bool has_software = false;

	if (!glob(DEVICES "*/ports/*", 0, NULL, &ports))
		qsort(ports.gl_pathv, ports.gl_pathc, sizeof(*ports.gl_pathv), compare_ports);
	for (size_t i = 0; i < ports.gl_pathc; i++)
		has_software |= !is_hardware(ports.gl_pathv[i]);
	propose_ports(file, &ports, true);
	if (!has_software)
		put_entry(file, "verbs", "libdaplverbs.so.2", "");
	propose_hardware_fabrics(file, ports.gl_pathc);
	put_entry(file, "auto", "libdaplauto.so.2", "");
	put_entry(file, "shm", "libdaplshm.so.2", "");
	propose_interfaces(file);
	put_entry(file, "ofi", "libdaplofi.so.2", "");
	propose_other_fabrics(file, ports.gl_pathc);
	propose_ports(file, &ports, false);
	if (has_software)
		put_entry(file, "verbs", "libdaplverbs.so.2", "");
	globfree(&ports);
}

const DAT_EXT_CONF *info_read_proposals(void)
{
	FILE *file = fdopen(memfd_create("dat.conf", 0), "w");
	const DAT_EXT_CONF *conf;
	char *path;

	if (!file)
		err(EXIT_FAILURE, "cannot create a file in memory");
	propose_all(file);
	if (fflush(file))
		err(EXIT_FAILURE, "cannot write a file in memory");
	path = info_format("/proc/self/fd/%d", fileno(file));
	setenv("DAT_OVERRIDE", path, 1);
	conf = info_read_conf();
	if (conf->faults)
		errx(EXIT_FAILURE, "%s: %s", path, conf->faults->cause);
	free(path);
	fclose(file);
	return conf;
}
