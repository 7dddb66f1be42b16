/* SPDX-License-Identifier: BSD-2-Clause */
/* Clients that reach a listener's socket and then send no request, on each link of the adapter. */
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <sys/resource.h>
#include <unistd.h>

#include <anydapl/socket.h>
#include "test/shm/support.h"
#include "test/trials/costs.h"

struct link {
	const char *adapter; /* one with this link alone */
	int (*open_socket)(struct side *to);
};

static int open_shm_socket(struct side *to)
{
	return mock_connect_socket(to, geteuid());
}

/*
 * Sends a first byte, without which the kernel defers the accept. It starts a ClientHello or a
 * Request.
 */
static int open_tcp_socket(struct side *to)
{
	struct sockaddr_in address = { .sin_family = AF_INET,
				       .sin_port = htons(listen_on(to)),
				       .sin_addr = { htonl(INADDR_LOOPBACK) } };
	int fd = socket(AF_INET, SOCK_STREAM, 0);

	EQ(connect(fd, (struct sockaddr *)&address, sizeof(address)), 0);
	EQ(write(fd, uses_tls(to) ? "\x16" : "M", 1), 1);
	return fd;
}

static bool is_dropped(int fd, uint64_t within)
{
	return poll(&(struct pollfd){ .fd = fd, .events = POLLRDHUP }, 1, (int)(within / 1000)) > 0;
}

static const struct link links[] = { { "shm", open_shm_socket }, { "tcp", open_tcp_socket } };

static bool has_link(const struct side *s, const struct link *link)
{
	const char *device = attribute(s, "DAT_IB_DEVICE_NAME");

	return device && (!strcmp(device, link->adapter) || !strcmp(device, "auto"));
}

static void on_each_link(struct side *s, void (*check)(struct side *s, const struct link *link))
{
	if (!has_link(s, &links[0]) && !has_link(s, &links[1]))
		skip("the adapter listens on no socket of its own");
	for (size_t i = 0; i < COUNT(links); i++) {
		struct side *listener = open_side();

		trying("%s", links[i].adapter);
		listen_on(listener);
		if (has_link(s, &links[i]))
			check(listener, &links[i]);
		close_side(listener);
	}
}

static void overfill(struct side *s, const struct link *link)
{
	const int extra = 100, count = ADAPL_MAX_PENDING + extra;
	int *clients = new_memory(count * sizeof(*clients));
	struct side *valid_client = open_named(s, link->adapter);
	long before = usage().descriptors;

	for (int i = 0; i < count; i++)
		clients[i] = link->open_socket(s);
	for (int i = 0; i < count; i++)
		EQ(is_dropped(clients[i], i < extra ? ADAPL_REQUEST_TIME * SECOND / 2 : 0),
		   i < extra);
	connect_sides(valid_client, s);
	expect_working(valid_client, s);
	/* The new client may briefly have been pending itself, and evicted one more. */
	for (int i = extra + 1; i < count; i++)
		CHECK(!is_dropped(clients[i], 0));
	/* Both ends are in this process. */
	BETWEEN(usage().descriptors - before, 0, count + ADAPL_MAX_PENDING + 2);
	for (int i = 0; i < count; i++)
		close(clients[i]);
	close_side(valid_client);
}

CASE(oldest_is_evicted_at_the_limit)
{
	on_each_link(s, overfill);
}

/* Once continued, the child opens that many connections that send nothing, and then a real one. */
static pid_t spawn_client(struct side *s, const struct link *link, int pending)
{
	struct sockaddr_in to = *(struct sockaddr_in *)s->attr.ia_address_ptr;
	pid_t child = spawn("the client: ");
	struct side *own;

	if (child) {
		await_stop(child);
		return child;
	}
	raise(SIGSTOP);
	for (int i = 0; i < pending; i++)
		link->open_socket(s);
	own = open_named(s, link->adapter);
	OK(dat_ep_connect(own->ep, (DAT_IA_ADDRESS_PTR)&to, s->qual, max_wait, 0, NULL,
			  DAT_QOS_BEST_EFFORT, DAT_CONNECT_DEFAULT_FLAG));
	expect_connection(own->conn_evd, DAT_CONNECTION_EVENT_PEER_REJECTED, own->ep);
	_exit(0);
}

static void fill_pending(struct side *s, const struct link *link)
{
	pid_t child = spawn_client(s, link, 50);
	struct rlimit usual = limit_free_descriptors(20);
	uint64_t start = now();

	EQ(kill(child, SIGCONT), 0);
	OK(dat_cr_reject(expect_request(s->cr_evd), 0, NULL));
	BETWEEN(now() - start, 0, ADAPL_REQUEST_TIME * SECOND / 2);
	EQ(setrlimit(RLIMIT_NOFILE, &usual), 0);
	expect_child_success(child);
}

CASE(pending_clients_are_evicted_when_descriptors_run_out)
{
	on_each_link(s, fill_pending);
}

static void starve(struct side *s, const struct link *link)
{
	pid_t child = spawn_client(s, link, 0);
	struct rlimit usual = limit_free_descriptors(0);

	forget_messages();
	EQ(kill(child, SIGCONT), 0);
	expect_logged("connection requests have to wait: %s", strerror(EMFILE));
	BETWEEN(idle_load(SECOND / 5), 0, 99);
	EQ(setrlimit(RLIMIT_NOFILE, &usual), 0);
	OK(dat_cr_reject(expect_request(s->cr_evd), 0, NULL));
	expect_child_success(child);
}

CASE(requests_wait_for_a_descriptor)
{
	on_each_link(s, starve);
}

/*
 * A listener in a child, with that many pending shm clients. It is stopped, and expects a request.
 */
static pid_t spawn_listener(struct side *shared, int *clients, int count)
{
	pid_t child = spawn("the stopped listener: ");
	int last;

	if (!child) {
		memcpy(shared, open_side(), sizeof(*shared));
		listen_on(shared);
		raise(SIGSTOP);
		max_wait += ADAPL_REQUEST_TIME * SECOND;
		OK(dat_cr_accept(expect_request(shared->cr_evd), shared->ep, 0, NULL));
		expect_event(shared->conn_evd, DAT_CONNECTION_EVENT_ESTABLISHED);
		_exit(0);
	}
	await_stop(child);
	EQ(kill(child, SIGCONT), 0);
	for (int i = 0; i < count; i++)
		clients[i] = open_shm_socket(shared);
	/* Once this one is refused, those before it have been admitted. */
	last = open_shm_socket(shared);
	mock_send(last, "", 1, -1);
	CHECK(is_dropped(last, max_wait));
	EQ(kill(child, SIGSTOP), 0);
	await_stop(child);
	return child;
}

static void send_request(int client)
{
	const struct shm_handshake request = mock_handshake(SHM_REQUEST);

	mock_send(client, &request, sizeof(request), mock_file(SHM_SEGMENT_SIZE, 0, F_SEAL_SHRINK));
}

static void expect_accepted(pid_t listener)
{
	EQ(kill(listener, SIGCONT), 0);
	expect_child_success(listener);
}

/* The listener sees too many clients at once, and only then the oldest one's request. */
CASE(oldest_is_read_before_it_is_evicted)
{
	struct side *shared = shared_memory(sizeof(*shared));
	int clients[ADAPL_MAX_PENDING - 1];
	pid_t listener;

	if (!has_link(s, &links[0]))
		skip("the adapter has no shm link");
	listener = spawn_listener(shared, clients, COUNT(clients));
	open_shm_socket(shared);
	open_shm_socket(shared);
	send_request(clients[0]);
	expect_accepted(listener);
}

/* All in one case, since the time has to pass. The stopped listener has its request in time. */
CASE(only_pending_clients_time_out)
{
	const uint64_t time = (uint64_t)ADAPL_REQUEST_TIME * SECOND;
	int clients[COUNT(links)], count = 0, on_time;
	pid_t stopped = 0;
	uint64_t start;

	if (has_link(s, &links[0])) {
		stopped = spawn_listener(shared_memory(sizeof(*s)), &on_time, 1);
		send_request(on_time);
	}
	start = now();
	for (size_t i = 0; i < COUNT(links); i++)
		if (has_link(s, &links[i]))
			clients[count++] = links[i].open_socket(s);
	if (!count)
		skip("the adapter listens on no socket of its own");
	usleep(time - SECOND / 2);
	for (int i = 0; i < count; i++)
		CHECK(!is_dropped(clients[i], 0) || now() - start >= time);
	for (int i = 0; i < count; i++)
		CHECK(is_dropped(clients[i], max_wait / 2));
	expect_empty(s->cr_evd);
	if (stopped)
		expect_accepted(stopped);
}
