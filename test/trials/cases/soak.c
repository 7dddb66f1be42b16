/* SPDX-License-Identifier: BSD-2-Clause */
/* A server, a client that stays and clients that come and go: no error, and flat memory. */
#include <inttypes.h>
#include <malloc.h>
#include <sys/wait.h>
#include <unistd.h>

#include "test/heap.h"
#include "test/trials/traffic.h"

enum {
	EPOCHS = 10,
	/* Pools and the allocator have grown to their working size by the end of this one. */
	WARM = 2,
	CLIENTS = 3,
	MAX_FLOWS = 4,
	/*
	 * A client sleeps this many times as long as it has run, so that together they take about a
	 * tenth of a core.
	 */
	REST = 60,
	HEAP_SLACK = 256 << 10,
	PSS_SLACK = 2 << 20,
};

static const size_t most = MIB;

struct shared {
	/* The last epoch whose time is up, and the last that each has measured itself after. */
	atomic_uint expired, resident_checked, server_checked;
	/* The last that the server has begun, and the last whose visitors have all ended. */
	atomic_uint begun, visitors_left;
	_Atomic uint64_t operations, bytes, connections;
};

static struct shared *shared;
static unsigned int open_flows;

/* Connections meanwhile depend on the provider's own progress. */
static void rest(void)
{
	static uint64_t before;
	uint64_t used = cpu_time() - before;

	before += used;
	if (full_size())
		usleep(MIN(used * REST, max_wait / 4));
}

static void burst(struct node *node, struct flow **flows, unsigned int count)
{
	node->polls = !draw_below(4);
	for (unsigned int i = 0; i < count; i++)
		flow_run(flows[i], spread(draw(), 64));
	for (unsigned int i = 0; i < count; i++) {
		serve_until(flows[i], flow_is_idle);
		EQ(flows[i]->ending, 0);
	}
	rest();
}

static void leave(struct flow *flow)
{
	flow_leave(flow, draw_below(2) ? DAT_CLOSE_GRACEFUL_FLAG : DAT_CLOSE_ABRUPT_FLAG);
	serve_until(flow, flow_is_over);
	EQ_NAMED(flow->ending, DAT_CONNECTION_EVENT_DISCONNECTED, event_name);
	flow_free(flow);
}

static void run_client_once(struct node *node, struct contact server)
{
	unsigned int count = 1 + draw_below(MAX_FLOWS);
	struct flow *flows[MAX_FLOWS];

	for (unsigned int i = 0; i < count; i++)
		flows[i] = flow_connect(node, server);
	for (uint64_t bursts = spread(draw(), 8); bursts; bursts--)
		burst(node, flows, count);
	for (unsigned int i = 0; i < count; i++)
		leave(flows[i]);
}

static void finish(const struct node *node)
{
	shared->operations += node->operations;
	shared->bytes += node->bytes;
	close_side(node->side);
	_exit(0);
}

static void run_client(struct contact server)
{
	struct node *node = new_node(open_side(), most);

	run_client_once(node, server);
	finish(node);
}

/* Compares resource usage after the epoch's connections have ended with that after the warm-up. */
static void check_usage(const char *who, unsigned int epoch)
{
	static struct usage warm;
	static long warm_heap;
	struct usage held;
	long heap;

	if (epoch > WARM)
		expect_nothing_left(warm);
	else
		usleep(trial_size(5 * MOMENT, SECOND));
	/* The other threads' tcaches still count, and on tcp grow by over 100 KiB. */
	heap = (long)heap_in_use();
	/* The allocator's free memory varies by megabytes. */
	malloc_trim(0);
	held = usage();
	if (epoch == WARM) {
		warm = held;
		warm_heap = heap;
	}
	if (full_size() || epoch == EPOCHS)
		report("%s after epoch %u: %ld descriptors, %ld KiB of heap, Pss %ld KiB", who,
		       epoch, held.descriptors, heap / 1024, held.pss / 1024);
	if (epoch > WARM && memory_is_measurable()) {
		BETWEEN(heap, 0, warm_heap + HEAP_SLACK);
		BETWEEN(held.pss, 0, warm.pss + PSS_SLACK);
	}
}

/* One adapter throughout, and one connection for each epoch beside those that it makes in it. */
static void run_resident(struct contact server)
{
	struct node *node = new_node(open_side(), most);

	for (unsigned int epoch = 1; epoch <= EPOCHS; epoch++) {
		struct flow *flow = flow_connect(node, server);

		do {
			burst(node, &flow, 1);
			if (!draw_below(8))
				run_client_once(node, server);
		} while (shared->expired < epoch);
		leave(flow);
		check_usage("client", epoch);
		shared->resident_checked = epoch;
		while (shared->server_checked < epoch)
			usleep(1000);
	}
	finish(node);
}

static void arrived(struct flow *flow)
{
	(void)flow;
	open_flows++;
	shared->connections++;
}

static void ended(struct flow *flow)
{
	EQ_NAMED(flow->ending, DAT_CONNECTION_EVENT_DISCONNECTED, event_name);
	flow_free(flow);
	open_flows--;
}

static unsigned int reap(void)
{
	int status;

	if (waitpid(-1, &status, WNOHANG) <= 0)
		return 0;
	EQ(status, 0);
	return 1;
}

/* The server cannot fork them: its threads may be holding locks of AddressSanitizer's. */
static void start_visitors(struct contact server)
{
	for (unsigned int epoch = 1; epoch <= EPOCHS; epoch++) {
		unsigned int running = 0;

		while (shared->begun < epoch)
			usleep(1000);
		while (shared->expired < epoch || running) {
			if (shared->expired < epoch && running < CLIENTS) {
				running++;
				if (!spawn("a visitor: "))
					run_client(server);
			} else {
				usleep(1000);
				running -= reap();
			}
		}
		shared->visitors_left = epoch;
	}
	while (shared->server_checked < EPOCHS)
		usleep(1000);
	_exit(0);
}

static void run_epoch(struct node *node, unsigned int epoch)
{
	uint64_t end = now() + (uint64_t)trial_size(SECOND, 1800 * SECOND) / EPOCHS;

	trying("epoch %u", epoch);
	shared->begun = epoch;
	while (shared->visitors_left < epoch || open_flows || shared->resident_checked < epoch) {
		if (now() < end)
			still_going();
		else
			shared->expired = epoch;
		if (!serve(node, MOMENT) || !draw_below(64))
			EQ(reap(), 0);
	}
	check_usage("server", epoch);
	shared->server_checked = epoch;
}

CASE(clients_come_and_go)
{
	struct node *node = new_node(s, most);
	struct contact own = node_listen(node);
	pid_t starter, resident;

	shared = shared_memory(sizeof(*shared));
	node->mirrors = true;
	node->arrived = arrived;
	node->ended = ended;
	starter = spawn("the visitors' parent: ");
	if (!starter)
		start_visitors(own);
	resident = spawn("the resident: ");
	if (!resident)
		run_resident(own);
	for (unsigned int epoch = 1; epoch <= EPOCHS; epoch++)
		run_epoch(node, epoch);
	expect_child_success(starter);
	expect_child_success(resident);
	expect_empty(s->async_evd);
	report("%" PRIu64 " connections, %" PRIu64 " operations, %" PRIu64 " MiB",
	       (uint64_t)shared->connections, shared->operations + node->operations,
	       (shared->bytes + node->bytes) / MIB);
}
