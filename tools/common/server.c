/* SPDX-License-Identifier: BSD-2-Clause */
/* Finds a server by name, or starts one as a child process. */
#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "tools/common/clock.h"
#include "tools/common/server.h"

/* The child writes its location to a pipe, and holds the pipe open until it exits. */
static pid_t child;
static int child_pipe;

static socklen_t address_size(const struct sockaddr *address)
{
	return address->sa_family == AF_INET ? sizeof(struct sockaddr_in) :
					       sizeof(struct sockaddr_in6);
}

struct tool_host tool_host(const struct sockaddr *address)
{
	struct tool_host host = { "?" };

	if (address)
		getnameinfo(address, address_size(address), host.text, sizeof(host.text), NULL, 0,
			    NI_NUMERICHOST);
	return host;
}

struct tool_location tool_location(const struct sockaddr *address, DAT_CONN_QUAL qualifier)
{
	struct tool_location location = { .qualifier = qualifier };

	memcpy(&location.address, address, address_size(address));
	return location;
}

static bool is_loopback(const struct sockaddr *address)
{
	const struct sockaddr_in6 *in6 = (const struct sockaddr_in6 *)address;
	const struct sockaddr_in *in = (const struct sockaddr_in *)address;

	if (address->sa_family == AF_INET6)
		return IN6_IS_ADDR_LOOPBACK(&in6->sin6_addr);
	return address->sa_family == AF_INET &&
	       ntohl(in->sin_addr.s_addr) >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET;
}

/* A host's own name often maps to loopback as well as to the address that its server has. */
static unsigned int match_score(const struct sockaddr *address, const struct sockaddr *own)
{
	return 2 * (is_loopback(address) == is_loopback(own)) +
	       (address->sa_family == own->sa_family);
}

int tool_resolve(const char *host, const struct sockaddr *own, struct sockaddr_storage *address)
{
	struct addrinfo hints = { .ai_socktype = SOCK_STREAM }, *found, *best;
	int error = getaddrinfo(host, NULL, &hints, &found);

	if (error)
		return error;
	best = found;
	for (struct addrinfo *entry = found->ai_next; entry; entry = entry->ai_next)
		if (match_score(entry->ai_addr, own) > match_score(best->ai_addr, own))
			best = entry;
	memcpy(address, best->ai_addr, best->ai_addrlen);
	freeaddrinfo(found);
	return 0;
}

void tool_raise_descriptor_limit(void)
{
	struct rlimit limit;

	if (getrlimit(RLIMIT_NOFILE, &limit))
		return;
	limit.rlim_cur = limit.rlim_max;
	setrlimit(RLIMIT_NOFILE, &limit);
}

/* When the client fails, a server that is failing too gets a short time to print its error. */
static void abandon_child(void)
{
	if (child)
		tool_reap_server(NS_PER_S / 5);
}

bool tool_fork_server(void)
{
	int fds[2];

	signal(SIGCHLD, SIG_DFL); /* if inherited as ignored, the child's status would be lost */
	if (pipe2(fds, O_CLOEXEC))
		err(EXIT_FAILURE, "pipe");
	child = fork();
	if (child < 0)
		err(EXIT_FAILURE, "fork");
	close(fds[child ? 1 : 0]);
	child_pipe = fds[child ? 0 : 1];
	if (child)
		atexit(abandon_child);
	return !child;
}

void tool_announce_server(const struct tool_location *location)
{
	if (write(child_pipe, location, sizeof(*location)) != sizeof(*location))
		err(EXIT_FAILURE, "cannot reach the client");
}

/* Whether the child wrote or exited in time. */
static bool child_responds(uint64_t timeout_ns)
{
	struct pollfd pipe = { .fd = child_pipe, .events = POLLIN };

	return poll(&pipe, 1, (int)(timeout_ns / (NS_PER_S / 1000))) > 0;
}

const char *tool_await_server(uint64_t timeout_ns, struct tool_location *location)
{
	if (!child_responds(timeout_ns))
		return "the server did not start in time";
	if (read(child_pipe, location, sizeof(*location)) != sizeof(*location))
		return "the server did not start";
	return NULL;
}

const char *tool_reap_server(uint64_t timeout_ns)
{
	bool exited = child_responds(timeout_ns);
	pid_t pid = child;
	int status;

	child = 0;
	if (!exited)
		kill(pid, SIGKILL);
	if (waitpid(pid, &status, 0) < 0)
		return strerror(errno);
	if (!exited)
		return "the server did not exit in time";
	if (WIFSIGNALED(status))
		warnx("the server was ended by a signal: %s", strsignal(WTERMSIG(status)));
	return status ? "the server failed" : NULL;
}
