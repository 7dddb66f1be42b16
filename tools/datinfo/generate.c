/* SPDX-License-Identifier: BSD-2-Clause */
/* Writes a dat.conf for this machine. Each entry is read back and tried before it is printed. */
#include <err.h>
#include <glob.h>
#include <ifaddrs.h>
#include <net/if.h>
#include <netdb.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>

#include "tools/common/output.h"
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
static void put_entry(FILE *file, const char *name, const char *library, const char *parameters)
{
	if (name[strspn(name, PLAIN)])
		put_quoted(file, name);
	else
		fputs(name, file);
	fprintf(file, " u2.0 nonthreadsafe default %s anydapl.0.1 ", library);
	put_quoted(file, parameters);
	fputs(" \"\"\n", file);
}

static void propose_ports(FILE *file)
{
	glob_t ports;

	if (glob(DEVICES "*/ports/*", 0, NULL, &ports))
		return;
	for (size_t i = 0; i < ports.gl_pathc; i++) {
		const char *device = ports.gl_pathv[i] + strlen(DEVICES), *port = basename(device);
		int length = (int)strcspn(device, "/");
		char *name = info_format("verbs-%.*s-%s", length, device, port);
		char *parameters = info_format("%.*s %s", length, device, port);

		put_entry(file, name, "libdaplverbs.so.2", parameters);
		free(parameters);
		free(name);
	}
	globfree(&ports);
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

/* Best first, since programs take the first that opens. */
static const DAT_EXT_CONF *read_proposals(void)
{
	FILE *file = fdopen(memfd_create("dat.conf", 0), "w");
	const DAT_EXT_CONF *conf;
	char *path;

	if (!file)
		err(EXIT_FAILURE, "cannot create a file in memory");
	put_entry(file, "verbs", "libdaplverbs.so.2", "");
	put_entry(file, "auto", "libdaplauto.so.2", "");
	propose_ports(file);
	put_entry(file, "shm", "libdaplshm.so.2", "");
	propose_interfaces(file);
	put_entry(file, "ofi", "libdaplofi.so.2", "");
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

/* The findings have only valid UTF-8, so the line is made from the entry itself. */
static void print_entry(const DAT_EXT_ENTRY *entry, json_object *result)
{
	if (info_is(result, "status", INFO_NOT_LOADED))
		return;
	if (!info_is(result, "status", INFO_OPENS)) {
		info_line("# Left out: %s", info_get(result, "reason"));
		fputs("# ", stdout);
	}
	put_entry(stdout, entry->info.ia_name, entry->library, entry->parameters);
}

bool info_generate(bool as_json, unsigned int seconds)
{
	const DAT_EXT_ENTRY *entry = read_proposals()->entries;
	json_object *report = info_survey((char *const[]){ NULL }, false, seconds);
	json_object *results = json_object_object_get(report, "entries");
	bool any = false;

	if (!as_json)
		puts("# The adapters of this machine, best first. See dat.conf(5).");
	for (size_t i = 0; i < info_length(results); i++, entry = entry->next) {
		json_object *result = json_object_array_get_idx(results, i);

		any |= info_is(result, "status", INFO_OPENS);
		if (!as_json)
			print_entry(entry, result);
	}
	info_set(report, "file", NULL);
	if (as_json)
		tool_json_print(report);
	json_object_put(report);
	if (!any)
		warnx("no provider opens on this machine");
	return any;
}
