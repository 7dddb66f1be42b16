/* SPDX-License-Identifier: BSD-2-Clause */
/* inject: runs the life cycle once for each call that can fail, or for each descriptor limit. */
#include <dirent.h>
#include <dlfcn.h>
#include <err.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "test/conformance/runner.h"
#include "test/inject/inject.h"

enum {
	WATCHDOG_SECONDS = 60,
	/* Of a site that polls, only the first calls are failed. */
	POLLS = 8,
	/* A short run fails each site's first call, and one in this many of the rest. */
	SAMPLE = 8,
	/* Every limit up to the first is tried, and more while they are too low. */
	MIN_DESCRIPTORS = 40,
	MAX_DESCRIPTORS = 100,
	SHORT_CONNECT = 50000,
};

struct progress *progress;
struct plan *plan;
DAT_TIMEOUT max_wait = 10 * 1000000;

static char **adapters;
static struct rlimit usual_limit;
static bool limited, out_of_fds, reported;

bool failure_was_injected(void)
{
	return !reported && (plan->injected || limited);
}

void expect_injected(const char *what)
{
	if (!failure_was_injected())
		fail("%s %s", what,
		     reported ? "failed after the cause had gone" : "failed by itself");
	reported = true;
	plan->injected = true;
	limited = false;
	setrlimit(RLIMIT_NOFILE, &usual_limit);
}

DAT_TIMEOUT connect_timeout(void)
{
	return limited && out_of_fds ? SHORT_CONNECT : DAT_TIMEOUT_INFINITE;
}

static size_t count_entries(const char *path)
{
	DIR *directory = opendir(path);
	size_t count = 0;

	CHECK(directory);
	while (readdir(directory))
		count++;
	closedir(directory);
	return count;
}

/* `descriptors` is the limit on their numbers, or 0. */
static void run_trial(rlim_t descriptors)
{
	size_t files = count_entries("/proc/self/fd"), threads = count_entries("/proc/self/task");
	/* How many descriptors a library below the provider opens and never closes. */
	const char *kept = getenv("KEPT_DESCRIPTORS");
	/* A key that each trial has to make anew. */
	const char *key = getenv("REMOVED_KEY");

	if (key)
		unlink(key);
	alarm(WATCHDOG_SECONDS);
	limited = descriptors;
	/*
	 * The last limit has to be enough, so a slow handshake must not be taken for a lack of
	 * descriptors.
	 */
	out_of_fds = descriptors < MAX_DESCRIPTORS;
	if (limited)
		setrlimit(RLIMIT_NOFILE, &(struct rlimit){ descriptors, usual_limit.rlim_max });
	run_life_cycle(adapters[0], adapters[1]);
	setrlimit(RLIMIT_NOFILE, &usual_limit);
	expect_all_returned();
	/*
	 * A joined thread stays in /proc briefly, and a background thread closes an untrusted
	 * peer's socket.
	 */
	while (count_entries("/proc/self/task") != threads)
		usleep(100);
	EQ(count_entries("/proc/self/fd"), files + (kept ? strtoul(kept, NULL, 10) : 0));
}

/* Each trial has a process of its own, in which the libraries start afresh. */
static bool passes(const char *name, rlim_t descriptors)
{
	FILE *log = tmpfile();
	int status, c;
	pid_t child;

	fflush(stdout);
	plan->injected = false;
	child = log ? fork() : -1;
	if (!child) {
		dup2(fileno(log), STDERR_FILENO);
		fclose(log);
		run_trial(descriptors);
		/* Not _exit(): the leak checker is part of the test. */
		exit(EXIT_SUCCESS);
	}
	if (child < 0 || waitpid(child, &status, 0) < 0)
		err(EXIT_FAILURE, "cannot run a trial");
	if (status) {
		printf("%s: wait status %#x\n", name, status);
		for (rewind(log); (c = getc(log)) != EOF;)
			putchar(c);
	}
	fclose(log);
	return !status;
}

static bool fail_call(const struct site *site, unsigned int call)
{
	char name[256];
	Dl_info where;

	dladdr(site->address, &where);
	snprintf(name, sizeof(name), "%s(), call %u from %s+%#tx", site->function, call + 1,
		 basename(where.dli_fname), (char *)site->address - 1 - (char *)where.dli_fbase);
	plan->target_site = site->address;
	plan->calls_to_skip = (int)call;
	return passes(name, 0);
}

static bool fail_calls(bool all)
{
	unsigned int seed = 1, injected = 0, failures = 0;

	for (const struct site *site = plan->sites; site < plan->sites + plan->num_sites; site++) {
		unsigned int calls = site->polls ? MIN(site->calls, POLLS) : site->calls;

		for (unsigned int call = 0; call < calls; call++) {
			if (!all && call && rand_r(&seed) % SAMPLE)
				continue;
			failures += !fail_call(site, call);
			injected += plan->injected;
		}
	}
	printf("%u calls failed at %u sites, %u with a bad outcome\n", injected, plan->num_sites,
	       failures);
	return injected && !failures;
}

/* From no descriptor at all, up to as many as the whole life cycle needs. */
static bool exhaust_descriptors(void)
{
	unsigned int failures = 0, injected = 0;

	for (rlim_t limit = STDERR_FILENO + 1; limit <= MAX_DESCRIPTORS; limit++) {
		char name[64];

		if (limit > MIN_DESCRIPTORS && !plan->injected)
			break;
		snprintf(name, sizeof(name), "a limit of %ju descriptors", (uintmax_t)limit);
		failures += !passes(name, limit);
		injected += plan->injected;
	}
	printf("%u limits on descriptors made something fail, %u with a bad outcome\n", injected,
	       failures);
	if (plan->injected)
		printf("the last limit was still too low\n");
	return injected && !failures && !plan->injected;
}

int main(int argc, char **argv)
{
	static const char *const providers[] = { "libdaplshm.so.2", "libdapltcp.so.2",
						 "libdaplauto.so.2", "libdaplofi.so.2",
						 "libdaplverbs.so.2" };

	if (argc != 4)
		errx(2, "usage: inject some|all|descriptors ACTIVE-ADAPTER PASSIVE-ADAPTER");
	adapters = argv + 2;
	plan = mmap(NULL, sizeof(*plan), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	if (plan == MAP_FAILED || getrlimit(RLIMIT_NOFILE, &usual_limit))
		err(EXIT_FAILURE, "cannot prepare");
	for (size_t i = 0; i < COUNT(providers); i++)
		dlopen(providers[i], RTLD_NOW);
	rebind_libraries();

	plan->counting = true;
	if (!passes("with nothing failing", 0))
		return EXIT_FAILURE;
	plan->counting = false;
	if (!strcmp(argv[1], "descriptors"))
		return !exhaust_descriptors();
	return !fail_calls(!strcmp(argv[1], "all"));
}
