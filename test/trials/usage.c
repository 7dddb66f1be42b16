/* SPDX-License-Identifier: BSD-2-Clause */
/* What this process holds of the system's resources. */
#define FIXTURE_SOURCE
#include <dirent.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mount.h>
#include <unistd.h>

#include "test/heap.h"
#include "test/trials/trial.h"

static long count_entries(const char *path)
{
	DIR *dir = opendir(path);
	long count = 0;

	CHECK(dir);
	for (const struct dirent *entry; (entry = readdir(dir));)
		count += strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0;
	closedir(dir);
	return count;
}

static long count_shared_mappings(void)
{
	FILE *maps = fopen("/proc/self/maps", "r");
	char rights[5];
	long count = 0;

	CHECK(maps);
	while (fscanf(maps, "%*s %4s%*[^\n]", rights) == 1)
		count += rights[3] == 's';
	fclose(maps);
	return count;
}

static long read_pss(void)
{
	FILE *rollup = fopen("/proc/self/smaps_rollup", "r");
	char line[256];
	long kib = 0;

	CHECK(rollup);
	while (fgets(line, sizeof(line), rollup))
		if (strstr(line, "Pss_Anon:") || strstr(line, "Pss_Shmem:"))
			kib += strtol(strchr(line, ':') + 1, NULL, 10);
	fclose(rollup);
	AT_LEAST(kib, 1);
	return kib * 1024;
}

struct usage usage(void)
{
	return (struct usage){ .descriptors = count_entries("/proc/self/fd"),
			       .threads = count_entries("/proc/self/task"),
			       .shared_mappings = count_shared_mappings(),
			       .pss = read_pss() };
}

/* A socket is closed in the background, and a joined thread stays in /proc briefly. */
void expect_nothing_left(struct usage before)
{
	uint64_t deadline = now() + max_wait;
	struct usage after;

	while ((after = usage()).descriptors > before.descriptors ||
	       after.threads > before.threads || after.shared_mappings > before.shared_mappings) {
		if (now() > deadline)
			fail("left behind: %ld descriptors, %ld threads, %ld shared mappings",
			     after.descriptors - before.descriptors, after.threads - before.threads,
			     after.shared_mappings - before.shared_mappings);
		usleep(1000);
	}
}

bool watch_files(void)
{
	return !unshare(CLONE_NEWNS) && !mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) &&
	       !mount("tmpfs", "/dev/shm", "tmpfs", 0, NULL) && !chdir("/dev/shm") &&
	       !setenv("TMPDIR", "/dev/shm", true);
}

void expect_no_files(void)
{
	EQ(count_entries("/dev/shm"), 0);
}

bool memory_is_measurable(void)
{
	return heap_in_use() > 0;
}
