/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Random calls against a model of the rules. MODEL_SEEDS=FIRST[-LAST] chooses the runs, and
 * MODEL_TRACE=1 prints every step.
 */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "test/conformance/cases/model.h"

enum {
	STEPS = 1000,
	SEEDS = 12,
	SHARES = 4,
	/* Each step adds at most a request and its endpoint. */
	MAX_OBJECTS = 2 * STEPS,
};

/* SplitMix64, so that a seed means the same with any C library. */
size_t below(struct world *w, size_t limit)
{
	uint64_t z = w->random += 0x9e3779b97f4a7c15;

	z = (z ^ z >> 30) * 0xbf58476d1ce4e5b9;
	z = (z ^ z >> 27) * 0x94d049bb133111eb;
	return limit ? (z ^ z >> 31) % limit : 0;
}

bool one_in(struct world *w, size_t times)
{
	return !below(w, times);
}

struct object *add_object(struct world *w, enum object_type object_type, int adapter,
			  DAT_HANDLE handle)
{
	struct object *added = w->end;

	CHECK(w->end < w->objects + MAX_OBJECTS);
	for (struct object *o = w->objects; o < w->end; o++) {
		if (!handle || o->handle != handle)
			continue;
		if (o->live)
			FAIL("a new object has the handle of a live one");
		/* The handle has been reused, so this object stands for NULL from now on. */
		o->handle = NULL;
	}
	*added = (struct object){ object_type, adapter, handle, .live = handle };
	w->end++;
	return added;
}

bool is_valid(const struct object *o, enum object_type object_type, int adapter)
{
	return o->live && o->object_type == object_type &&
	       (adapter == ANY_ADAPTER || o->adapter == adapter);
}

struct object *pick_any(struct world *w)
{
	return &w->objects[below(w, w->end - w->objects)];
}

struct object *pick_live(struct world *w, enum object_type object_type, int adapter)
{
	struct object *chosen = w->objects;
	size_t seen = 0;

	for (struct object *o = w->objects; o < w->end; o++)
		if (is_valid(o, object_type, adapter) && one_in(w, ++seen))
			chosen = o;
	return chosen;
}

struct object *pick(struct world *w, enum object_type object_type, int adapter)
{
	struct object *any = pick_any(w);

	/* An endpoint may use another adapter's EVD, for connection events only. */
	if (!one_in(w, 16) || is_valid(any, EVD, ANY_ADAPTER))
		return pick_live(w, object_type, adapter);
	return any;
}

struct object *pick_ep(struct world *w, int adapter, DAT_EP_STATE state)
{
	struct object *chosen = pick(w, EP, adapter);
	size_t seen = 0;

	if (one_in(w, 8))
		return chosen;
	for (struct object *o = w->objects; o < w->end; o++)
		if (is_valid(o, EP, adapter) && o->state == state && one_in(w, ++seen))
			chosen = o;
	return chosen;
}

static uint32_t error_bit(DAT_RETURN ret)
{
	uint32_t number = DAT_GET_TYPE(ret) >> 16;

	return number < 32 ? UINT32_C(1) << number : 0;
}

void rule(struct world *w, bool broken, DAT_RETURN_TYPE type)
{
	if (broken)
		w->errors |= error_bit(type);
}

bool needs(struct world *w, const struct object *o, enum object_type object_type, int adapter)
{
	bool valid = is_valid(o, object_type, adapter);

	rule(w, !valid, DAT_INVALID_HANDLE);
	return valid;
}

/* DAT does not say which of several broken rules is reported. */
bool check_result(struct world *w, DAT_RETURN ret)
{
	uint32_t errors = w->errors;

	w->errors = 0;
	if (!(errors & error_bit(ret)))
		check_return("the call", ret, errors ? __builtin_ctz(errors) << 16 : DAT_SUCCESS,
			     ANY_SUBTYPE);
	return !errors;
}

/* Posts several requests, so that a disconnect finds work in flight. */
static void burst(struct world *w)
{
	for (int i = 0; i < DEPTH; i++)
		post_receive(w);
	for (int i = 0; i < 4 * DEPTH; i++)
		post_request(w);
	if (one_in(w, 4))
		disconnect_ep(w);
	else if (one_in(w, 16))
		free_object(w, pick_ep(w, ANY_ADAPTER, DAT_EP_STATE_CONNECTED), EP);
}

/* clang-format off */
#define STEP(function, weight) { #function, function, weight }
/* clang-format on */

static const struct step {
	const char *name;
	void (*take)(struct world *w);
	size_t weight;
} steps[] = {
	STEP(create_pz, 1),
	STEP(create_lmr, 8),
	STEP(create_rmr, 2),
	STEP(create_cno, 1),
	STEP(create_evd, 5),
	STEP(create_srq, 1),
	STEP(create_ep, 8),
	STEP(modify_ep, 4),
	STEP(attach_cno, 1),
	STEP(post_software_event, 1),
	STEP(free_something, 10),
	STEP(close_too_early, 1),
	STEP(create_psp, 2),
	STEP(create_rsp, 1),
	STEP(connect_ep, 8),
	STEP(accept_request, 10),
	STEP(reject_some_request, 1),
	STEP(disconnect_ep, 1),
	STEP(reset_ep, 5),
	STEP(post_receive, 8),
	STEP(post_shared_receive, 3),
	STEP(post_request, 20),
	STEP(burst, 8),
	STEP(bind_rmr, 4),
	STEP(catch_up, 2),
};

static const struct step *choose_step(struct world *w)
{
	const struct step *step;
	size_t total = 0, choice;

	for (step = steps; step < steps + COUNT(steps); step++)
		total += step->weight;
	choice = below(w, total);
	for (step = steps; choice >= step->weight; step++)
		choice -= step->weight;
	return step;
}

static void begin(struct world *w)
{
	void *arena = NULL;

	add_object(w, NOTHING, 0, NULL);
	for (int i = 0; i < ADAPTERS; i++)
		w->side[i] = open_bare();
	/* Memory that peers can map uses different code paths. */
	if (one_in(w, 3) && has(w->anchor, DAT_ATTR_DIRECT_POINTER))
		OK(dat_ext_mem_alloc(w->side[ADAPTERS - 1]->ia, ARENA, &arena));
	if (arena)
		w->arena = w->allocated = arena;
	fill(w->arena, ARENA, 0);
	fill(w->shadow, ARENA, 0);
}

/* Frees objects until none is left. An object is referenced only by objects of a later type. */
static void free_everything(struct world *w)
{
	for (enum object_type object_type = RSP; object_type > NOTHING; object_type--)
		for (struct object *o = w->objects; o < w->end; o++)
			if (is_valid(o, object_type, ANY_ADAPTER))
				free_object(w, o, object_type);
	for (struct object *o = w->objects; o < w->end; o++)
		CHECK(!o->live);
	if (w->allocated)
		OK(dat_ext_mem_free(w->side[ADAPTERS - 1]->ia, w->allocated));
}

static void end(struct world *w)
{
	bool graceful = one_in(w, 2);

	catch_up(w);
	expect_same(w->arena, w->shadow, ARENA);
	/* Some transports cannot close while a connection request of theirs is unanswered. */
	for (struct object *o = w->objects; o < w->end; o++)
		if (is_valid(o, CR, ANY_ADAPTER))
			reject_request(w, o);
	if (graceful)
		free_everything(w);
	for (int i = 0; i < ADAPTERS; i++) {
		OK(dat_ia_close(w->side[i]->ia,
				graceful ? DAT_CLOSE_GRACEFUL_FLAG : DAT_CLOSE_ABRUPT_FLAG));
		w->side[i]->ia = NULL;
	}
}

static void run(struct world w, uint64_t seed)
{
	bool trace = getenv("MODEL_TRACE");

	w.end = w.objects;
	w.random = seed;
	trying("seed %" PRIu64 ", the beginning", seed);
	begin(&w);
	for (int i = 0; i < STEPS; i++) {
		const struct step *step = choose_step(&w);

		trying("seed %" PRIu64 ", step %d: %s", seed, i, step->name);
		if (trace)
			fprintf(stderr, "step %d: %s\n", i, step->name);
		step->take(&w);
	}
	trying("seed %" PRIu64 ", the end", seed);
	end(&w);
}

static void choose_seeds(uint64_t *first, uint64_t *last)
{
	const char *text = getenv("MODEL_SEEDS");
	char *end;

	*first = 1;
	*last = SEEDS;
	if (!text)
		return;
	*first = *last = strtoul(text, &end, 10);
	if (*end == '-')
		*last = strtoul(end + 1, &end, 10);
	if (*end || !*first || *last < *first || *last > UINT32_MAX)
		FAIL("MODEL_SEEDS takes FIRST or FIRST-LAST, from 1 to %" PRIu32 ", not '%s'",
		     UINT32_MAX, text);
}

/* The seeds are divided among cases, so that each is short even on a slow device. */
static void run_share(const struct side *s, uint64_t share)
{
	const struct world empty = {
		.anchor = s,
		.objects = new_memory(MAX_OBJECTS * sizeof(struct object)),
		.arena = new_memory(ARENA),
		.shadow = new_memory(ARENA),
	};
	uint64_t first, last;

	need_merged(s, DAT_EVD_DEFAULT_FLAG & ~DAT_EVD_ASYNC_FLAG);
	need_segments(s, SEGMENTS);
	choose_seeds(&first, &last);
	for (uint64_t seed = first; seed <= last; seed++)
		if (seed % SHARES == share % SHARES)
			run(empty, seed);
}

CASE(random_calls_1)
{
	run_share(s, 1);
}

CASE(random_calls_2)
{
	run_share(s, 2);
}

CASE(random_calls_3)
{
	run_share(s, 3);
}

CASE(random_calls_4)
{
	run_share(s, 4);
}
