/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * shm's sleep and wake protocol (providers/shm/doorbell.c), for one connection: a receiver never
 * sleeps on work that nobody will wake it for. The sender's store may wait in its processor's
 * buffer.
 *
 * With STALL the work is the sender's count of slots taken, for which it rings the doorbell only
 * when asked. With PLACE a receiver may defer completions, and a send that is placed then wakes
 * nobody. Each NO_ option leaves out one step, to show that the model needs it.
 */
#define MESSAGES 3

mtype = { POLLED, ARMED, RUNG, NOBODY, WAITER, THREAD };

byte buffered, published, taken;
mtype db_state = ARMED, sleeper = NOBODY, asleep = NOBODY;
bool rung, summary, stalled, defers, futex_woken, doorbell, sender_done;

inline fence() {
	d_step { published = published + buffered; buffered = 0 }
}

active proctype store_buffer() {
end:	do
	:: d_step { buffered > 0 -> buffered--; published++ }
	od
}

inline mark() {
	rung = true;
	summary = true
}

/* shm_ring_doorbell(), whose first atomic operation is a fence. */
inline ring() {
	fence();
	mark();
	if
	:: sleeper == NOBODY
	:: else ->
		d_step { first = (db_state == ARMED); db_state = (first -> RUNG : db_state) };
		if
		:: first ->
#ifndef NO_SECOND_MARK
			mark();
#endif
			if
			:: sleeper == WAITER -> futex_woken = (asleep == WAITER)
			:: sleeper == THREAD -> doorbell = true
			:: sleeper == NOBODY
			fi
		:: else
		fi
	fi
}

/* shm_notify_placed() */
inline notify_placed() {
#ifndef NO_PLACE_FENCE
	fence();
#endif
	if
	:: !rung -> mark()
	:: else
	fi;
#ifndef NO_SECOND_LOOK
	if
	:: !defers && db_state != POLLED -> ring()
	:: else
	fi
#endif
}

active proctype sender() {
	bool first, placed;
	byte i;

	for (i : 1 .. MESSAGES) {
		placed = defers;
		buffered++;
		if
		:: placed -> notify_placed()
		:: !placed && db_state == POLLED
		:: else ->
#ifdef STALL
#ifndef NO_STALL_FENCE
			fence();
#endif
			if
			:: stalled -> ring()
			:: else
			fi
#else
			ring()
#endif
		fi
	}
	fence();
	sender_done = true
}

/* shm_update_stalled() */
inline update_stalled() {
#ifdef STALL
	if
	:: !in_poll_set && !stalled -> stalled = true; taken = published
	:: else
	fi
#else
	skip
#endif
}

/* shm_poll() */
inline poll() {
	if
	:: in_poll_set -> taken = published
	:: else
	fi;
	if
	:: defers && summary && rung -> seen = true
	:: true ->
		d_step { seen = summary; summary = false };
		d_step { seen = seen && rung; rung = rung && !seen }
	fi;
	if
	:: seen ->
#ifndef NO_REARM
		if
		:: !in_poll_set -> db_state = ARMED
		:: else
		fi;
#endif
		taken = published;
		update_stalled()
	:: else
	fi
}

/* shm_arm(), and the poll that the core follows it with. */
inline arm(whom) {
	if
	:: in_poll_set ->
		db_state = ARMED;
#ifndef NO_BARRIER
		fence();
#endif
		in_poll_set = false;
		mark()
	:: else
	fi;
	sleeper = whom;
#ifdef PLACE
	if
	:: whom == THREAD -> defers = true
	:: defers = false
	fi;
#endif
	poll()
}

/* The receiver may also wake for its own reasons, so the model lets a sleep end at any time. */
active proctype receiver() {
	bool in_poll_set, seen;

	update_stalled();
	do
	:: true -> poll()
	:: sleeper = NOBODY; defers = false
	:: sleeper == NOBODY -> in_poll_set = true; db_state = POLLED
	:: !in_poll_set && stalled -> stalled = false; update_stalled()
	:: true -> arm(WAITER);
	   asleep = (summary -> NOBODY : WAITER);
	   d_step { asleep = NOBODY; futex_woken = false }
	:: true -> arm(THREAD);
	   asleep = THREAD;
	   asleep = NOBODY;
	   if
	   :: doorbell -> doorbell = false; mark()
	   :: else
	   fi
	od
}

active proctype no_lost_wake_up() {
end:	atomic {
		sender_done && (asleep == WAITER && !futex_woken || asleep == THREAD && !doorbell) ->
		assert(taken == MESSAGES || defers && rung && summary)
	}
}
