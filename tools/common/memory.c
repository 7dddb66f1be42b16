/* SPDX-License-Identifier: BSD-2-Clause */
/* Reads the memory limits of the machine and of control groups; see cgroups(7). */
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "tools/common/memory.h"
#include "tools/common/parse.h"

static void lower_to_file(uint64_t *limit, const char *path)
{
	FILE *file = fopen(path, "re");
	uint64_t value;
	char text[32];

	if (!file)
		return;
	if (fgets(text, sizeof(text), file) && tool_scan_number(text, &value) && value < *limit)
		*limit = value;
	fclose(file);
}

/* Every ancestor's limit applies too, and a container may see its own group as the root. */
static void lower_to_group(uint64_t *limit, const char *root, char *group, const char *name)
{
	for (char *end = strchr(group, 0); end; end = strrchr(group, '/')) {
		char path[PATH_MAX];

		*end = 0;
		if (snprintf(path, sizeof(path), "%s%s/%s", root, group, name) < (int)sizeof(path))
			lower_to_file(limit, path);
	}
}

uint64_t tool_usable_memory(void)
{
	uint64_t limit = (uint64_t)sysconf(_SC_PHYS_PAGES) * (uint64_t)getpagesize();
	FILE *groups = fopen("/proc/self/cgroup", "re");
	char line[PATH_MAX];

	if (!groups)
		return limit;
	while (fgets(line, sizeof(line), groups)) {
		char *rest = line, *controllers, *group;

		strsep(&rest, ":");
		controllers = strsep(&rest, ":");
		group = strsep(&rest, "\n");
		if (group && !*controllers)
			lower_to_group(&limit, "/sys/fs/cgroup", group, "memory.max");
		else if (group && !strcmp(controllers, "memory"))
			lower_to_group(&limit, "/sys/fs/cgroup/memory", group,
				       "memory.limit_in_bytes");
	}
	fclose(groups);
	return limit;
}
