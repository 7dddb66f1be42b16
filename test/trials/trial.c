/* SPDX-License-Identifier: BSD-2-Clause */
/* A trial's size and seed, its processes and its results. */
#define FIXTURE_SOURCE
#include <signal.h>
#include <stdarg.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <time.h>
#include <unistd.h>

#include "test/conformance/runner.h"
#include "test/trials/trial.h"

static uint64_t sequence;

__attribute__((constructor)) static void read_seed(void)
{
	const char *seed = getenv("TRIAL_SEED");

	for (; seed && *seed; seed++)
		sequence = hash64(sequence + (unsigned char)*seed);
}

bool full_size(void)
{
	const char *size = getenv("TRIAL_SIZE");

	return size && !strcmp(size, "full");
}

unsigned int trial_size(unsigned int brief, unsigned int full)
{
	return full_size() ? full : brief;
}

uint64_t hash64(uint64_t number)
{
	for (int i = 0; i < 3; i++)
		number = ((number ^ number >> 31) + 1) * 0x9e3779b97f4a7c15;
	return number ^ number >> 31;
}

uint64_t draw(void)
{
	return hash64(sequence++);
}

uint64_t draw_below(uint64_t limit)
{
	return draw() % limit;
}

uint64_t spread(uint64_t chance, uint64_t most)
{
	unsigned int bits = 64 - __builtin_clzll(most);

	return 1 + hash64(chance) % (most >> chance % bits);
}

pid_t spawn(const char *role)
{
	static struct progress own_progress;
	struct progress *watched = progress;
	uint64_t seed = draw();
	pid_t child = fork_child();

	if (!child) {
		sequence = seed;
		progress = &own_progress;
		take_place(false, role);
		progress = watched;
	}
	return child;
}

void *shared_memory(size_t size)
{
	void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);

	CHECK(memory != MAP_FAILED);
	return memory;
}

void signal_self(int signal, uint64_t delay)
{
	struct sigevent event = { .sigev_notify = SIGEV_SIGNAL, .sigev_signo = signal };
	struct itimerspec when = { .it_value = { (time_t)(delay / SECOND),
						 (long)(delay % SECOND * 1000) } };
	timer_t timer;

	EQ(timer_create(CLOCK_MONOTONIC, &event, &timer), 0);
	EQ(timer_settime(timer, 0, &when, NULL), 0);
}

void report(const char *format, ...)
{
	va_list args;

	va_start(args, format);
	vprintf(format, args);
	va_end(args);
	putchar('\n');
	fflush(stdout);
}

void forget_messages(void)
{
	EQ(ftruncate(STDERR_FILENO, 0), 0);
}

void need_descriptors(unsigned int count)
{
	struct rlimit limit;

	EQ(getrlimit(RLIMIT_NOFILE, &limit), 0);
	limit.rlim_cur = MAX(limit.rlim_cur, count);
	limit.rlim_max = MAX(limit.rlim_max, count);
	if (setrlimit(RLIMIT_NOFILE, &limit))
		skip("this process may not have %u descriptors", count);
}

bool uses_tls(const struct side *s)
{
	const char *security = attribute(s, DAT_ATTR_SECURITY);

	return security && !strcmp(security, "tls");
}
