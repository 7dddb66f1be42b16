/* SPDX-License-Identifier: BSD-2-Clause */
/* Many more processes than processors, each with a connection to every other. */
#include <unistd.h>

#include "test/trials/costs.h"
#include "test/trials/traffic.h"

enum {
	MAX_RANKS = 64,
	MOST = 4096,
};

enum phase {
	LISTENING,
	CONNECTING,
	WORKING,
	IDLING,
	LEAVING,
	PHASES
};

struct mesh {
	unsigned int ranks;
	struct contact contacts[MAX_RANKS];
	atomic_uint finished[PHASES];
	_Atomic uint64_t time[PHASES], operations;
	_Atomic uint64_t idle_load; /* millionths of a core */
};

static struct mesh *mesh;
static struct flow *flows[MAX_RANKS];
static unsigned int num_flows;

static void keep_flow(struct flow *flow)
{
	CHECK(num_flows < MAX_RANKS);
	flows[num_flows++] = flow;
}

/* A barrier, at which the other processes' requests are still answered. The watchdog bounds it. */
static void finish(struct node *node, enum phase phase)
{
	static uint64_t before;

	mesh->finished[phase]++;
	while (mesh->finished[phase] < mesh->ranks)
		serve(node, trial_size(MOMENT, 5 * MOMENT));
	mesh->time[phase] += cpu_time() - before;
	before = cpu_time();
}

static void serve_all(struct node *node, bool (*done)(const struct flow *flow), int ending)
{
	while (num_flows < mesh->ranks - 1)
		CHECK(serve(node, max_wait));
	for (unsigned int i = 0; i < num_flows; i++) {
		serve_until(flows[i], done);
		EQ_NAMED(flows[i]->ending, ending, event_name);
	}
}

static uint64_t idle_time(void)
{
	return trial_size(SECOND / 10, 2 * SECOND);
}

static void take_part(unsigned int rank)
{
	struct node *node = new_node(open_side(), MOST);
	long descriptors;

	node->arrived = keep_flow;
	mesh->contacts[rank] = node_listen(node);
	descriptors = usage().descriptors;
	finish(node, LISTENING);
	for (unsigned int i = 0; i < rank; i++)
		keep_flow(flow_connect(node, mesh->contacts[i]));
	serve_all(node, flow_is_idle, 0);
	finish(node, CONNECTING);
	for (unsigned int i = 0; i < num_flows; i++)
		flow_run(flows[i], trial_size(20, 100));
	serve_all(node, flow_is_idle, 0);
	finish(node, WORKING);
	mesh->operations += node->operations;
	BETWEEN(usage().descriptors - descriptors, 0, num_flows);
	usleep(idle_time());
	mesh->idle_load += (uint64_t)(idle_load(idle_time()) * 1000);
	finish(node, IDLING);
	for (unsigned int i = 0; i < num_flows; i++)
		if (flows[i]->active)
			flow_leave(flows[i], DAT_CLOSE_GRACEFUL_FLAG);
	serve_all(node, flow_is_over, DAT_CONNECTION_EVENT_DISCONNECTED);
	finish(node, LEAVING);
	close_side(node->side);
	_exit(0);
}

static struct costs measure(struct side *s, unsigned int ranks)
{
	const double pairs = ranks * (ranks - 1) / 2.0;
	pid_t children[MAX_RANKS];
	double load;

	(void)s;
	mesh = shared_memory(sizeof(*mesh));
	mesh->ranks = ranks;
	still_going();
	for (unsigned int rank = 0; rank < ranks; rank++)
		if (!(children[rank] = spawn("a rank: ")))
			take_part(rank);
	for (unsigned int rank = 0; rank < ranks; rank++)
		expect_child_success(children[rank]);
	load = (double)mesh->idle_load / 1000;
	report("%u idle processes: %.3f%% of a core in all", ranks, load / 10);
	if (full_size())
		CHECK(load < IDLE_LOAD);
	return (struct costs){ 3,
			       { "connecting", "an operation", "disconnecting" },
			       { (double)mesh->time[CONNECTING] / pairs,
				 (double)mesh->time[WORKING] / (double)mesh->operations,
				 (double)mesh->time[LEAVING] / pairs },
			       0 };
}

CASE(all_to_all)
{
	compare(s, "processes", trial_size(20, MAX_RANKS), measure);
}
