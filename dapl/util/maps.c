/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Checking memory against /proc/self/maps. The file is opened for each check: a descriptor that was
 * kept would describe the parent after a fork, and threads cannot share its position.
 */
#include <errno.h>
#include <fcntl.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <unistd.h>

#include "dapl/util/access.h"

enum {
	/* The text can be read only from its start, so this bounds the cost. */
	MAX_LINES_SKIPPED = 1024,
	/* A longer name is not needed: the end of its file is found by a probe. */
	MAX_NAME = 512,
};

static const char path[] = "/proc/self/maps";

/* The kernel's struct procmap_query, which headers before Linux 6.11 lack. */
struct query {
	uint64_t size, query_flags, query_addr;
	uint64_t vma_start, vma_end, vma_flags, vma_page_size, vma_offset, inode;
	uint32_t dev_major, dev_minor, vma_name_size, build_id_size;
	uint64_t vma_name_addr, build_id_addr;
};

#define QUERY _IOWR('f', 17, struct query)

enum {
	VMA_READABLE = 0x1,
	VMA_WRITABLE = 0x2,
};

struct mapping {
	uint64_t start, end, offset, inode;
	bool readable, writable;
	char name[MAX_NAME];
};

/* Shared anonymous and System V memory have files that cannot be truncated. */
static bool has_fixed_size(const char *name)
{
	static const char *const prefixes[] = { "/dev/zero ", "/SYSV", "/anon_hugepage ",
						"[anon_shmem:" };

	for (size_t i = 0; i < sizeof(prefixes) / sizeof(*prefixes); i++)
		if (!strncmp(name, prefixes[i], strlen(prefixes[i])))
			return true;
	return false;
}

/* A page beyond the end of its file raises SIGBUS. */
static int check_file_size(const struct mapping *map, uintptr_t last)
{
	uint64_t offset = map->offset + (last - map->start);
	struct stat file;

	if (has_fixed_size(map->name))
		return 0;
	if (map->name[0] != '/' || stat(map->name, &file) || file.st_ino != map->inode)
		return adapl_probe_page(last, false, true);
	offset -= offset % (uint64_t)getpagesize();
	return S_ISREG(file.st_mode) && offset >= (uint64_t)file.st_size ? EFAULT : 0;
}

static int check_mapping(const struct adapl_access *access, const struct mapping *map)
{
	if (!map->writable && (access->writes || !map->readable))
		return EFAULT;
	if (!map->inode || access->within_file)
		return 0;
	return check_file_size(map, MIN(access->last, map->end - 1));
}

/* Returns the errno value of the call. */
static int query_mapping(int fd, uintptr_t addr, struct mapping *map)
{
	struct query query = { .size = sizeof(query), .query_addr = addr };

	if (ioctl(fd, QUERY, &query))
		return errno;
	*map = (struct mapping){
		.start = query.vma_start,
		.end = query.vma_end,
		.offset = query.vma_offset,
		.inode = query.inode,
		.readable = query.vma_flags & VMA_READABLE,
		.writable = query.vma_flags & VMA_WRITABLE,
	};
	if (!map->inode)
		return 0;
	/* Separately, since a name that does not fit fails the call. */
	query.vma_name_addr = (uintptr_t)map->name;
	query.vma_name_size = sizeof(map->name);
	ioctl(fd, QUERY, &query);
	return 0;
}

int adapl_maps_query(const struct adapl_access *access)
{
	static atomic_bool unsupported;
	int fd = unsupported ? -1 : open(path, O_RDONLY | O_CLOEXEC), err;
	struct mapping map = { .end = access->first };

	if (fd < 0)
		return EAGAIN;
	do {
		err = query_mapping(fd, map.end, &map);
		if (err == ENOTTY)
			unsupported = true;
		if (err)
			err = err == ENOENT ? EFAULT : EAGAIN;
		else
			err = check_mapping(access, &map);
	} while (!err && map.end <= access->last);
	close(fd);
	return err;
}

/* A line is "start-end rwxp offset major:minor inode name". */
static bool read_mapping(FILE *file, struct mapping *map)
{
	char line[MAX_NAME], *at;
	bool whole;

	if (!fgets(line, sizeof(line), file))
		return false;
	whole = strchr(line, '\n');
	for (int c = 0; !whole && c != '\n' && c != EOF;)
		c = getc(file);
	line[strcspn(line, "\n")] = '\0';
	map->start = strtoull(line, &at, 16);
	if (*at != '-')
		return false;
	map->end = strtoull(at + 1, &at, 16);
	if (strlen(at) < sizeof(" rwxp"))
		return false;
	map->readable = at[1] == 'r';
	map->writable = at[2] == 'w';
	map->offset = strtoull(at + sizeof(" rwxp"), &at, 16);
	at += strspn(at, " ");
	map->inode = strtoull(at + strcspn(at, " "), &at, 10);
	snprintf(map->name, sizeof(map->name), "%s", whole ? at + strspn(at, " ") : "");
	return true;
}

/* The text is no snapshot, so a gap in it proves nothing while other threads change mappings. */
static int check_lines(const struct adapl_access *access, FILE *file)
{
	uint64_t next = access->first;
	struct mapping map;

	for (int skipped = 0; skipped < MAX_LINES_SKIPPED && read_mapping(file, &map);) {
		int err;

		if (map.end <= next) {
			skipped++;
			continue;
		}
		if (map.start > next)
			break;
		err = check_mapping(access, &map);
		if (err || map.end > access->last)
			return err;
		next = map.end;
	}
	return EAGAIN;
}

int adapl_maps_read(const struct adapl_access *access)
{
	FILE *file = fopen(path, "re");
	int err;

	if (!file)
		return EAGAIN;
	err = check_lines(access, file);
	fclose(file);
	return err;
}
