/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The passive end revokes access while the active one writes through it, or is stopped somewhere in
 * a write. Both ends use the same random numbers.
 */
#include <inttypes.h>
#include <signal.h>
#include <unistd.h>

#include "test/conformance/window.h"
#include "test/shm/support.h"
#include "test/trials/trial.h"

enum {
	/* Half of the time that shm would wait for a writer that it considers running. */
	PROMPTLY = 5 * SECOND,
	MAX_DEPTH = 8,
	MAX_DELAY = 2000,
};

enum way {
	FREE_LMR,
	FREE_EP,
	DISCONNECT,
	UNBIND,
	FREE_RMR,
	WAYS
};

struct race {
	enum way way;
	enum kind kind;
	size_t size;
	uint64_t depth, delay;
	bool stops, owner_polls;
	pid_t writer;
	struct buf region;
	DAT_RMR_HANDLE rmr;
};

static const char *const way_name[WAYS] = { "dat_lmr_free", "dat_ep_free", "dat_ep_disconnect",
					    "an unbind", "dat_rmr_free" };

static struct race draw_race(const struct side *s, size_t most)
{
	struct race race = { .kind = WRITE };

	race.way = draw_below(s->attr.max_rmrs ? WAYS : UNBIND);
	race.size = spread(draw(), most);
	race.depth = spread(draw(), MAX_DEPTH);
	race.delay = spread(draw(), MAX_DELAY);
	race.owner_polls = draw_below(2);
	if (!draw_below(8) && supports(s, FETCH_ADD) && race.way < UNBIND) {
		race.kind = FETCH_ADD;
		race.size = sizeof(uint64_t);
	}
	return race;
}

static void write_until_refused(struct side *s, const struct race *race, struct buf from)
{
	struct buf to = exchange_buf(s, from);
	uint64_t deadline = now() + max_wait, posted = 1, done = 1;

	if (race->stops)
		signal_self(SIGSTOP, race->delay);
	do {
		CHECK(now() < deadline);
		while (posted - done < race->depth)
			OK(post_one(s->ep, race->kind, local(from, 0, to.size), whole_remote(to),
				    posted++));
		done++;
	} while (DTO(poll_event(s->request_evd)).status == DAT_DTO_SUCCESS);
	for (; done < posted; done++)
		CHECK(DTO(expect_completion(s->request_evd, done)).status != DAT_DTO_SUCCESS);
	expect_ending(s->conn_evd, s->ep);
	expect_empty(s->request_evd);
}

static struct buf grant(struct side *s, struct race *race, void *memory)
{
	bool window = race->way >= UNBIND;

	race->region =
		register_memory(s, memory, race->size, window ? LOCAL_RIGHTS : all_rights(s));
	if (!window)
		return race->region;
	race->rmr = new_rmr(s, DAT_RMR_SCOPE_ANY);
	return bind_window(s, race->rmr, race->region, REMOTE_RIGHTS);
}

/* An owner that polls gets the writes through the ring, and one that sleeps gets them directly. */
static void let_it_write(const struct side *s, const struct race *race)
{
	uint64_t deadline = now() + max_wait;

	while (!race->stops && __atomic_load_n(race->region.bytes, __ATOMIC_RELAXED) == BLANK) {
		CHECK(now() < deadline);
		usleep(50);
	}
	deadline = now() + race->delay;
	if (!race->owner_polls)
		usleep(race->delay);
	while (now() < deadline)
		expect_empty(s->recv_evd);
	if (race->stops)
		await_stop(race->writer);
}

/* Hardware unbinds at once, and the write that it then refuses can flush the unbind itself. */
static void unbind(const struct side *s, const struct race *race)
{
	struct buf nothing = part_of(race->region, 0, 0);
	DAT_DTO_COMPLETION_STATUS status;

	OK(post_bind(s->ep, race->rmr, &nothing, 0, 1, DAT_COMPLETION_DEFAULT_FLAG));
	status = BIND(expect_event(s->request_evd, DAT_RMR_BIND_COMPLETION_EVENT)).status;
	if (status != DAT_DTO_ERR_FLUSHED || !has(s, DAT_ATTR_REGISTRATION_PINS))
		EQ_NAMED(status, DAT_RMR_BIND_SUCCESS, status_name);
}

static void revoke_access(struct side *s, struct race *race)
{
	switch (race->way) {
	case FREE_LMR:
		OK(dat_lmr_free(race->region.lmr));
		break;
	case FREE_EP:
		renew_ep(s);
		break;
	case DISCONNECT:
		OK(dat_ep_disconnect(s->ep, DAT_CLOSE_ABRUPT_FLAG));
		expect_ending(s->conn_evd, s->ep);
		break;
	case UNBIND:
		unbind(s, race);
		break;
	default:
		OK(dat_rmr_free(race->rmr));
	}
}

/* Returns how long the revocation took. */
static uint64_t own(struct side *s, struct race *race, void *memory)
{
	uint64_t time;

	exchange_buf(s, grant(s, race, memory));
	let_it_write(s, race);
	time = now();
	revoke_access(s, race);
	time = now() - time;
	memset(memory, BLANK, race->size);
	BETWEEN(time, 0, PROMPTLY);
	if (race->stops)
		EQ(kill(race->writer, SIGCONT), 0);
	if (race->way != FREE_EP && race->way != DISCONNECT)
		expect_ending(s->conn_evd, s->ep);
	if (race->way == UNBIND)
		OK(dat_rmr_free(race->rmr));
	if (race->way != FREE_LMR)
		OK(dat_lmr_free(race->region.lmr));
	return time;
}

static void run_races(struct side *s, bool stops)
{
	struct buf buf = new_buf(s, size_limit(s, 2 * MIB));
	pid_t other = exchange_pid(s);
	uint64_t time = 0, slowest = 0;

	for (unsigned int i = 0; i < trial_size(30, 1000); i++) {
		struct race race = draw_race(s, buf.size);

		trying("round %u: %s against a %s of %zu bytes", i, way_name[race.way],
		       kind_name(race.kind), race.size);
		still_going();
		race.stops = stops;
		race.writer = other;
		if (s->active)
			fill(buf.bytes, race.size, i);
		renew_ep(s);
		join_both_ways(s);
		if (s->active)
			write_until_refused(s, &race, buf);
		else
			time = own(s, &race, buf.bytes);
		slowest = MAX(slowest, time);
		barrier(s);
		if (s->active)
			continue;
		forget_messages();
		expect_blank(buf.bytes, buf.size);
	}
	if (!s->active)
		report("revoking took at most %" PRIu64 " ms", slowest / 1000);
}

PROCESS_PAIR(heap)
{
	run_races(s, false);
}

PROCESS_PAIR(heap_with_a_stopped_writer)
{
	run_races(s, true);
}

PROCESS_PAIR(allocated_memory)
{
	use_allocated_memory(s);
	run_races(s, false);
}

PROCESS_PAIR(allocated_memory_with_a_stopped_writer)
{
	use_allocated_memory(s);
	run_races(s, true);
}
