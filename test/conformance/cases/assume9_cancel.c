/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Programs written for hardware cancel waiting threads asynchronously, and go on with the
 * adapter.
 */
#include <sched.h>
#include <signal.h>
#include <stdlib.h>
#include <ucontext.h>

#include "dat/unwound.h"
#include "test/conformance/fixture.h"

/* A thread that waits once, for one software event that points to this structure. */
struct victim {
	DAT_EVD_HANDLE evd;
	DAT_CNO_HANDLE cno;
	bool on_cno, stepped;
	atomic_bool started, returned;
	DAT_EVENT event;
	DAT_EVD_HANDLE hint;
	DAT_RETURN result;
};

static void unwound(void *unused)
{
	(void)unused;
	forget_unwound_frames();
}

/* A thread's first call is long, and the cost of stepping grows with the square of the length. */
static void start_allocator(void)
{
	void *volatile block = malloc(1);

	free(block);
}

static void *wait_once(void *argument)
{
	struct victim *victim = argument;
	DAT_COUNT more;
	int type;

	pthread_cleanup_push(unwound, NULL);
	victim->started = true;
	if (victim->stepped) {
		start_allocator();
		raise(SIGTRAP);
	}
	pthread_setcanceltype(PTHREAD_CANCEL_ASYNCHRONOUS, NULL); /* NOLINT(cert-pos47-c) */
	if (victim->on_cno)
		victim->result = dat_cno_wait(victim->cno, max_wait, &victim->hint);
	else
		victim->result = dat_evd_wait(victim->evd, max_wait, 1, &victim->event, &more);
	pthread_setcanceltype(PTHREAD_CANCEL_DEFERRED, &type);
	victim->returned = true;
	pthread_cleanup_pop(0);
	EQ(type, PTHREAD_CANCEL_ASYNCHRONOUS);
	return NULL;
}

static void prepare(const struct side *s, struct victim *victim, DAT_EVD_FLAGS flags, bool on_cno)
{
	*victim = (struct victim){ .on_cno = on_cno };
	victim->cno = new_cno(s);
	OK(dat_evd_create(s->ia, 4, victim->cno, DAT_EVD_SOFTWARE_FLAG | flags, &victim->evd));
}

/* Either the cancelled thread got the event or trigger, or it is still queued, but never both. */
static void expect_nothing_lost(struct victim *victim)
{
	DAT_EVD_HANDLE hint;

	OK(victim->result);
	if (victim->event.evd_handle) {
		EQ_NAMED(victim->event.event_number, DAT_SOFTWARE_EVENT, event_name);
		EQ(victim->event.event_data.software_event_data.pointer, victim);
	} else {
		CHECK(victim->on_cno || !victim->returned);
		hint = victim->hint;
		if (!hint)
			OK(dat_cno_wait(victim->cno, 0, &hint));
		EQ(hint, victim->evd);
		FAILS(dat_cno_wait(victim->cno, 0, &hint), DAT_QUEUE_EMPTY);
		expect_software(victim->evd, victim);
	}
	expect_empty(victim->evd);
	OK(dat_evd_free(victim->evd));
	OK(dat_cno_free(victim->cno));
}

static void spin_for(unsigned int *seed, unsigned int most)
{
	for (volatile unsigned int turns = (unsigned int)rand_r(seed) % most; turns; turns--)
		continue;
}

/* The event and the cancellation come in either order, as the wait starts, spins or sleeps. */
static void race(const struct side *s, bool on_cno)
{
	struct victim *victim = new_memory(sizeof(*victim));
	uint64_t end = now() + 50 * (uint64_t)MOMENT;
	unsigned int seed = 1;

	need_merged(s, DAT_EVD_SOFTWARE_FLAG | DAT_EVD_DTO_FLAG);
	for (unsigned int round = 0; round < 64 || (round < 2000 && now() < end); round++) {
		bool event_first = round & 1;
		pthread_t thread;

		trying("round %u", round);
		prepare(s, victim, round & 2 ? DAT_EVD_DTO_FLAG : 0, on_cno);
		thread = start_thread(wait_once, victim);
		while (!victim->started) {
			expect_empty(s->recv_evd);
			sched_yield();
		}
		spin_for(&seed, round & 4 ? 400 : 100000);
		if (event_first)
			OK(post_software(victim->evd, victim));
		pthread_cancel(thread);
		if (!event_first)
			OK(post_software(victim->evd, victim));
		EQ(pthread_join(thread, NULL), 0);
		expect_nothing_lost(victim);
	}
}

CASE(evd_wait_races_its_event)
{
	race(s, false);
}

CASE(cno_wait_races_its_trigger)
{
	race(s, true);
}

/* ThreadSanitizer adds code to every function, which cannot be interrupted at each instruction. */
#if defined(__x86_64__) && !defined(__SANITIZE_THREAD__)

static struct victim stepped;
static atomic_uint steps_left;

/* With the trap flag set, the processor raises SIGTRAP after each instruction. */
static void step(int signal, siginfo_t *info, void *context)
{
	const greg_t trap_flag = 0x100;
	greg_t *flags = &((ucontext_t *)context)->uc_mcontext.gregs[REG_EFL];

	(void)signal, (void)info;
	*flags &= ~trap_flag;
	if (stepped.returned)
		return;
	if (steps_left--)
		*flags |= trap_flag;
	else
		pthread_cancel(pthread_self());
}

static void cancel_at_each_instruction(const struct side *s, bool on_cno)
{
	const struct sigaction action = { .sa_sigaction = step, .sa_flags = SA_SIGINFO };
	struct waiter *first = wait_on_evd(s->recv_evd, 1);
	unsigned int steps = 0;

	/* The first cancellation loads the unwinder, which a signal handler may not do. */
	EQ(pthread_cancel(first->thread), 0);
	wait_result(first);
	EQ(sigaction(SIGTRAP, &action, NULL), 0);
	/*
	 * The first round is not single-stepped, so that lazy symbol binding is over before the
	 * others.
	 */
	do {
		trying("instruction %u", steps);
		CHECK(steps < 10000);
		still_going();
		prepare(s, &stepped, 0, on_cno);
		stepped.stepped = steps;
		steps_left = steps;
		OK(post_software(stepped.evd, &stepped));
		EQ(pthread_join(start_thread(wait_once, &stepped), NULL), 0);
		expect_nothing_lost(&stepped);
	} while (!steps++ || !stepped.returned);
	if (steps == 2)
		skip("the trap flag has no effect, as under Valgrind");
}

CASE(evd_wait_at_each_instruction)
{
	cancel_at_each_instruction(s, false);
}

CASE(cno_wait_at_each_instruction)
{
	cancel_at_each_instruction(s, true);
}

#endif
