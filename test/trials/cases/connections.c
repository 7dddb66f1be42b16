/* SPDX-License-Identifier: BSD-2-Clause */
/* Many connections between two processes: what each costs, at work and when idle. */
#include <signal.h>
#include <unistd.h>

#include "test/shm/support.h"
#include "test/trials/costs.h"

enum {
	IDLE_PSS = 32 << 10,
	IDLE_PSS_WITH_TLS = 48 << 10,
	BATCH = 100,
	MESSAGE = 64,
};

static const char *end_name(const struct side *s)
{
	return s->active ? "client" : "server";
}

/* The connections of a PAIR, with default attributes. */
struct conn_set {
	struct side *s;
	unsigned int count;
	DAT_EP_HANDLE *eps;
	struct buf from, into;
};

static struct conn_set new_set(struct side *s, unsigned int count, size_t most)
{
	struct conn_set conn_set = { s, count, new_memory(count * sizeof(*conn_set.eps)),
				     filled_buf(s, most, 1), new_buf(s, most) };

	need_descriptors(count + 100);
	if (s->attr.max_eps < (DAT_COUNT)count + 1 || s->attr.max_evd_qlen < (DAT_COUNT)count)
		skip("max_eps or max_evd_qlen is below %u", count);
	OK(dat_evd_resize(s->conn_evd, (DAT_COUNT)count));
	return conn_set;
}

static void connect_set(struct conn_set *conn_set)
{
	struct side *s = conn_set->s;
	struct contact peer = exchange_contact(s, s->active ? 0 : listen_on(s));

	for (unsigned int first = 0; first < conn_set->count; first += BATCH) {
		unsigned int end = MIN(first + BATCH, conn_set->count);

		for (unsigned int i = first; i < end; i++) {
			OK(dat_ep_create(s->ia, s->pz, s->recv_evd, s->request_evd, s->conn_evd,
					 NULL, &conn_set->eps[i]));
			if (s->active)
				OK(connect_to(conn_set->eps[i], peer, 0, NULL));
		}
		barrier(s);
		for (unsigned int i = first; !s->active && i < end; i++)
			OK(dat_cr_accept(expect_request(s->cr_evd), conn_set->eps[i], 0, NULL));
		barrier(s);
		for (unsigned int i = first; i < end; i++)
			expect_event(s->conn_evd, DAT_CONNECTION_EVENT_ESTABLISHED);
	}
}

/* The client sends on each connection, in batches, and the server replies on the same. */
static void echo_on_each(const struct conn_set *conn_set, size_t size)
{
	const struct side *s = conn_set->s;
	DAT_LMR_TRIPLET from = local(conn_set->from, 0, size),
			into = local(conn_set->into, 0, size);

	for (unsigned int i = 0; i < conn_set->count; i++)
		OK(post_recv(conn_set->eps[i], into, 0));
	for (unsigned int first = 0; first < conn_set->count; first += BATCH) {
		unsigned int end = MIN(first + BATCH, conn_set->count);

		barrier(s);
		for (unsigned int i = first; s->active && i < end; i++)
			OK(post_send(conn_set->eps[i], from, 0));
		barrier(s);
		for (unsigned int i = first; !s->active && i < end; i++)
			OK(post_send(DTO(expect_done(s->recv_evd, 0, size)).ep_handle, from, 0));
		barrier(s);
		for (unsigned int i = first; i < end; i++) {
			expect_done(s->request_evd, 0, size);
			if (s->active)
				expect_done(s->recv_evd, 0, size);
		}
	}
	expect_filled(conn_set->into.bytes, size, 1);
}

static void free_set(const struct conn_set *conn_set)
{
	const struct side *s = conn_set->s;

	barrier(s);
	for (unsigned int i = 0; i < conn_set->count; i++) {
		if (s->active)
			OK(dat_ep_free(conn_set->eps[i]));
		else
			OK(dat_ep_free(CONNECTION(expect_event(s->conn_evd,
							       DAT_CONNECTION_EVENT_DISCONNECTED))
					       .ep_handle));
	}
	barrier(s);
}

static struct costs measure_connections(struct side *s, unsigned int count)
{
	const unsigned int polls = trial_size(1000, 100000), regions = trial_size(100, 10000);
	struct conn_set conn_set = new_set(s, count, MESSAGE);
	struct usage before = usage();
	struct costs costs = { 0 };

	start_clock(&costs);
	connect_set(&conn_set);
	charge(&costs, "connecting", count);
	echo_on_each(&conn_set, MESSAGE);
	echo_on_each(&conn_set, MESSAGE);
	charge(&costs, "an echo", 2 * (uint64_t)count);
	for (unsigned int i = 0; i < polls; i++)
		expect_empty(s->recv_evd);
	charge(&costs, "an empty poll", polls);
	for (unsigned int i = 0; i < regions; i++)
		OK(dat_lmr_free(
			register_memory(s, conn_set.into.bytes, MESSAGE, all_rights(s)).lmr));
	charge(&costs, "making and freeing an LMR", regions);
	free_set(&conn_set);
	charge(&costs, "disconnecting", count);
	/* The listener stays. */
	before.descriptors += 2;
	expect_nothing_left(before);
	return costs;
}

PROCESS_PAIR(costs)
{
	compare(s, end_name(s), trial_size(500, 10000), measure_connections);
}

/* Between local ends auto is shm. */
static bool encrypts(const struct side *s)
{
	return uses_tls(s) && (!strcmp(attribute(s, "DAT_IB_DEVICE_NAME"), "tcp") ||
			       attribute(s, "DAT_OFI_PROVIDER"));
}

static void expect_cheap_idling(const struct conn_set *conn_set, struct usage before)
{
	long count = conn_set->count, pss;
	struct usage idle;
	double load;

	barrier(conn_set->s);
	usleep(SECOND);
	barrier(conn_set->s);
	idle = usage();
	pss = (idle.pss - before.pss) / count;
	load = idle_load(trial_size(SECOND / 4, 5 * SECOND));
	report("%s, %ld idle connections: %ld descriptors, Pss %.1f KiB each, %.3f%% of a core",
	       end_name(conn_set->s), count, idle.descriptors - before.descriptors,
	       (double)pss / 1024, load / 10);
	barrier(conn_set->s);
	BETWEEN(idle.descriptors - before.descriptors, 0, count);
	CHECK(load < IDLE_LOAD);
	if (memory_is_measurable())
		BETWEEN(pss, 0, encrypts(conn_set->s) ? IDLE_PSS_WITH_TLS : IDLE_PSS);
}

static void idle_after(struct side *s, unsigned int count, unsigned int echoes, size_t largest)
{
	struct conn_set conn_set = new_set(s, count, size_limit(s, largest));
	struct conn_set first = conn_set;
	struct usage before;

	/* Leave out the costs that an adapter pays only once. */
	first.count = 1;
	connect_set(&first);
	echo_on_each(&first, first.from.size);
	if (largest > MESSAGE)
		usleep(SECOND);
	before = usage();
	connect_set(&conn_set);
	for (unsigned int i = 0; i < echoes; i++) {
		still_going();
		echo_on_each(&conn_set, i ? 8 : conn_set.from.size);
	}
	expect_cheap_idling(&conn_set, before);
}

PROCESS_PAIR(idle)
{
	idle_after(s, trial_size(500, 10000), 1, MESSAGE);
}

/* Enough to wrap any ring, and to grow any buffer. */
PROCESS_PAIR(idle_after_heavy_use)
{
	idle_after(s, trial_size(30, 1000), 300, 512 * KIB);
}

/* The server stops once it has accepted, and only then can the client see that. */
static void accept_unseen(const struct conn_set *conn_set, pid_t client)
{
	pid_t server = getpid(), child;
	DAT_CR_HANDLE requests[BATCH];

	for (unsigned int i = 0; i < conn_set->count; i++)
		requests[i] = expect_request(conn_set->s->cr_evd);
	stop_process(client);
	for (unsigned int i = 0; i < conn_set->count; i++)
		OK(dat_cr_accept(requests[i], conn_set->eps[i], 0, NULL));
	child = fork_child();
	if (!child) {
		stop_process(server);
		EQ(kill(client, SIGCONT), 0);
		_exit(0);
	}
	expect_child_success(child);
}

static void expect_on_each(const struct conn_set *conn_set, DAT_EVENT_NUMBER number)
{
	for (unsigned int i = 0; i < conn_set->count; i++)
		expect_event(conn_set->s->conn_evd, number);
}

/* As with dtestcm's server on a busy machine. Which of its threads runs first varies by round. */
PROCESS_PAIR(all_are_established_before_one_ends)
{
	struct conn_set conn_set = new_set(s, 8, MESSAGE);
	struct contact peer = exchange_contact(s, s->active ? 0 : listen_on(s));
	pid_t other = exchange_pid(s);

	join(s);
	sync_by_send(s);
	for (unsigned int round = 0; round < trial_size(20, 200); round++) {
		still_going();
		for (unsigned int i = 0; i < conn_set.count; i++)
			conn_set.eps[i] = new_ep(s);
		for (unsigned int i = 0; s->active && i < conn_set.count; i++)
			OK(connect_to(conn_set.eps[i], peer, 0, NULL));
		if (!s->active)
			accept_unseen(&conn_set, other);
		expect_on_each(&conn_set, DAT_CONNECTION_EVENT_ESTABLISHED);
		for (unsigned int i = 0; s->active && i < conn_set.count; i++)
			OK(dat_ep_disconnect(conn_set.eps[i], DAT_CLOSE_ABRUPT_FLAG));
		expect_on_each(&conn_set, DAT_CONNECTION_EVENT_DISCONNECTED);
		if (s->active)
			EQ(kill(other, SIGCONT), 0);
		barrier(s);
		for (unsigned int i = 0; i < conn_set.count; i++)
			OK(dat_ep_free(conn_set.eps[i]));
	}
}
