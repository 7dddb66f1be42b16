/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Peers that are killed or stopped at random points. Each victim connects, transfers and
 * disconnects, and sets a timer for its own signal as it enters one of those stages. The survivor
 * shares its adapter and EVD between the victim and a bystander.
 */
#include <inttypes.h>
#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

#include "test/trials/traffic.h"

enum {
	STEPS = 100,
	TICK = 1000,
	DEATH_LIMIT = SECOND,
	/* For some hundred transfers with the bystander. Waiting for a victim would take for ever.
	 */
	DELAY_LIMIT = 5 * SECOND,
};

static const size_t most = MIB;

enum stage {
	CONNECTING,
	TRANSFERRING,
	DISCONNECTING,
	FINISHED,
	STAGES
};

struct round {
	int signal;
	bool victim_connects;
	enum stage aim;
	/* From the victim. */
	struct contact contact;
	atomic_bool listening;
	_Atomic enum stage stage;
	_Atomic uint64_t due;
	atomic_bool continued;
};

struct survivor {
	struct node *node;
	struct contact contact;
	struct flow *bystander;
	pid_t victim;
	unsigned int signalled[STAGES];
	uint64_t slowest;
};

static struct round *this_round;
/* This process's end of the round's connection, if it has come that far. */
static struct flow *current;

static void enter(enum stage stage)
{
	static const uint64_t longest[STAGES] = { 500, 8000, 250 };
	uint64_t delay;

	this_round->stage = stage;
	if (stage != this_round->aim)
		return;
	delay = 1 + draw_below(spread(draw(), 16) * longest[stage] / 16);
	this_round->due = now() + delay;
	signal_self(this_round->signal, delay);
}

static void arrived(struct flow *flow)
{
	CHECK(!current);
	current = flow;
}

static void arrived_at_victim(struct flow *flow)
{
	arrived(flow);
	enter(CONNECTING);
}

static bool has_started(const struct flow *flow)
{
	return flow->up || flow->ending;
}

static void run_victim(struct contact survivor)
{
	struct node *node = new_node(open_side(), most);

	node->polls = draw_below(2);
	node->faults = true;
	node->arrived = arrived_at_victim;
	if (this_round->victim_connects) {
		enter(CONNECTING);
		current = flow_connect(node, survivor);
	} else {
		this_round->contact = node_listen(node);
		this_round->listening = true;
	}
	while (!current)
		CHECK(serve(node, max_wait));
	serve_until(current, has_started);
	enter(TRANSFERRING);
	flow_run(current, STEPS);
	serve_until(current, flow_is_idle);
	enter(DISCONNECTING);
	flow_leave(current, draw_below(2) ? DAT_CLOSE_GRACEFUL_FLAG : DAT_CLOSE_ABRUPT_FLAG);
	serve_until(current, flow_is_over);
	close_side(node->side);
	enter(FINISHED);
	while (!this_round->continued)
		usleep(TICK);
	_exit(0);
}

static void run_bystander(struct contact survivor)
{
	struct node *node = new_node(open_side(), most);
	struct flow *flow = flow_connect(node, survivor);

	node->mirrors = true;
	if (!has(node->side, DAT_ATTR_PASSIVE_SENDS_FIRST))
		flow_run(flow, STEPS);
	while (!flow_is_over(flow))
		serve(node, max_wait);
	_exit(0);
}

static void work_with_bystander(struct survivor *me)
{
	flow_run(me->bystander, STEPS / 4);
	serve_until(me->bystander, flow_is_idle);
	EQ(me->bystander->ending, 0);
}

/* Serves the victim until it has stopped or ended, and returns its wait status. */
static int serve_victim(struct survivor *me, int options)
{
	uint64_t deadline = now() + max_wait;
	int status;

	while (waitpid(me->victim, &status, WNOHANG | options) != me->victim) {
		CHECK(now() < deadline);
		if (this_round->listening && !current && options) {
			current = flow_connect(me->node, this_round->contact);
			flow_run(current, STEPS);
		}
		serve(me->node, TICK);
	}
	return status;
}

static void arrived_at_survivor(struct flow *flow)
{
	arrived(flow);
	flow_run(flow, STEPS);
}

static void send_signal(struct survivor *me, int signal)
{
	int status;

	*this_round = (struct round){ .signal = signal,
				      .victim_connects = draw_below(2),
				      .aim = draw_below(FINISHED) };
	me->node->polls = draw_below(2);
	me->victim = spawn("the victim: ");
	if (!me->victim)
		run_victim(me->contact);
	status = serve_victim(me, WUNTRACED);
	if (signal == SIGKILL)
		CHECK(WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL);
	else
		CHECK(WIFSTOPPED(status));
	me->signalled[this_round->stage]++;
}

/* A connection request that the victim made just before it died may arrive only now. */
static void drain_victim(struct survivor *me)
{
	struct flow *flow;

	while (!current && serve(me->node, MOMENT))
		continue;
	flow = current;
	if (!flow)
		return;
	serve_until(flow, flow_is_over);
	flow_free(flow);
	current = NULL;
}

/* The limit runs from when the victim is seen to be dead, since dying takes a processor too. */
static void expect_death_reported(void)
{
	uint64_t dead = now();

	if (current) {
		serve_until(current, flow_is_over);
		BETWEEN(now() - dead, 0, DEATH_LIMIT);
	}
}

static void kill_one(struct survivor *me)
{
	send_signal(me, SIGKILL);
	expect_death_reported();
	me->slowest = MAX(me->slowest, now() - this_round->due);
}

static void resume_victim(struct survivor *me)
{
	this_round->continued = true;
	EQ(kill(me->victim, SIGCONT), 0);
	EQ(serve_victim(me, 0), 0);
}

/* Soft-iWARP fails a request that hits the peer's closed socket, which breaks the connection. */
static void expect_orderly_end(struct flow *flow)
{
	serve_until(flow, flow_is_over);
	if (has(flow->node->side, DAT_ATTR_PASSIVE_SENDS_FIRST) || !flow->requests.failed)
		EQ_NAMED(flow->ending, DAT_CONNECTION_EVENT_DISCONNECTED, event_name);
}

static void stop_one(struct survivor *me)
{
	uint64_t fate = draw_below(3), start;

	send_signal(me, SIGSTOP);
	start = now();
	if (current)
		flow_run(current, STEPS);
	work_with_bystander(me);
	if (fate == 0 && current) {
		flow_leave(current, DAT_CLOSE_ABRUPT_FLAG);
		serve_until(current, flow_is_over);
	}
	BETWEEN(now() - start, 0, DELAY_LIMIT);
	me->slowest = MAX(me->slowest, now() - start);
	if (fate == 1) {
		EQ(kill(me->victim, SIGKILL), 0);
		EQ(waitpid(me->victim, NULL, 0), me->victim);
		expect_death_reported();
		return;
	}
	resume_victim(me);
	if (fate == 2 && current)
		expect_orderly_end(current);
}

static pid_t spawn_bystander(struct survivor *me)
{
	pid_t child = spawn("the bystander: ");

	if (!child)
		run_bystander(me->contact);
	me->node->arrived = arrived;
	while (!current)
		CHECK(serve(me->node, max_wait));
	me->bystander = current;
	current = NULL;
	me->node->arrived = arrived_at_survivor;
	return child;
}

static void run_rounds(void (*play)(struct survivor *me), const char *measure)
{
	struct usage unopened, between;
	struct survivor me = { 0 };
	bool sees_files = watch_files();
	pid_t bystander;

	this_round = shared_memory(sizeof(*this_round));
	unopened = usage();
	me.node = new_node(open_side(), most);
	me.node->faults = true;
	me.contact = node_listen(me.node);
	bystander = spawn_bystander(&me);
	work_with_bystander(&me);
	between = usage();
	for (unsigned int i = 0; i < trial_size(24, 1000); i++) {
		trying("round %u", i);
		still_going();
		play(&me);
		work_with_bystander(&me);
		drain_victim(&me);
	}
	/* The bystander's allocated memory may be mapped by now. */
	between.shared_mappings++;
	expect_nothing_left(between);
	flow_leave(me.bystander, DAT_CLOSE_GRACEFUL_FLAG);
	serve_until(me.bystander, flow_is_over);
	flow_free(me.bystander);
	expect_child_success(bystander);
	close_side(me.node->side);
	expect_nothing_left(unopened);
	if (sees_files)
		expect_no_files();
	else
		report("no mount namespace, so files left behind would go unseen");
	report("signalled %u connecting, %u transferring, %u disconnecting and %u afterwards",
	       me.signalled[CONNECTING], me.signalled[TRANSFERRING], me.signalled[DISCONNECTING],
	       me.signalled[FINISHED]);
	report("%s: at most %" PRIu64 " ms", measure, me.slowest / 1000);
}

CASE(killed)
{
	run_rounds(kill_one, "from the signal until all was flushed");
}

CASE(stopped)
{
	run_rounds(stop_one, "work with a bystander while the victim was stopped");
}

/* The end of its stream is queued behind more data than the target buffers without a receive. */
PROCESS_PAIR(killed_far_ahead_of_its_target)
{
	struct buf buf = new_buf(s, size_limit(s, MIB));
	uint64_t start;

	need(s, DAT_ATTR_SEND_WAITS);
	join(s);
	for (uint64_t id = 0; s->active && id < 32; id++)
		OK(post_send(s->ep, whole(buf), id));
	/* Long enough for several probes, which a live peer must not notice. */
	usleep(SECOND);
	expect_empty(s->conn_evd);
	barrier(s);
	if (s->active)
		die();
	EQ(read(s->link, buf.bytes, 1), 0);
	start = now();
	expect_ending(s->conn_evd, s->ep);
	BETWEEN(now() - start, 0, DEATH_LIMIT);
}
