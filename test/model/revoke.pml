/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * shm's withdrawal of keys (providers/shm/revoke.c, push.h, attach.c and guard.h). No byte is
 * written through a key once it is withdrawn, no tail lands without its body, no write through
 * another key is cut short, and the owner never waits for a writer that is stopped, perhaps for
 * ever. The writer may sleep on a page fault for any time, and its program may close the socket.
 *
 * Each NO_ option leaves out one step, to show that the model needs it.
 */
#define KEYS 2
#define WRITES 3

/* When wait_for_push() ends without the push having ended. */
#ifdef NO_SWITCH
#define LEFT_STORES (stopped || asleep)
#else
#define LEFT_STORES (switched_out || asleep)
#endif

#ifdef NO_CALL_CHECK
#define OUTSIDE_CALL (stopped || asleep)
#else
#define OUTSIDE_CALL (stopped || asleep && !in_call)
#endif

#ifdef NO_EXIT_CHECK
#define EXITED hung_up
#else
#define EXITED (hung_up && dead)
#endif

bool live[KEYS] = true, freed[KEYS];
bool pusher, cancelling, body_length, tail_length;
byte push, push_key;
bool stopped, switched_out, in_call, interrupted, owner_done;
bool by_call, asleep, hung_up, dead;

/* A signal takes effect only outside a system call. A stop may end before the thread is out. */
active proctype signals() {
end:	do
	:: d_step { !stopped && !in_call -> stopped = true }
	:: d_step { stopped -> switched_out = true; interrupted = true }
	:: d_step { stopped -> stopped = false; switched_out = false }
	:: switched_out -> break
	:: d_step { !hung_up -> hung_up = true }
	:: d_step { !in_call -> dead = true; hung_up = true }; break
	od
}

inline page_fault() {
	if
	:: d_step { asleep = true; interrupted = true }; asleep = false
	:: skip
	fi
}

/* shm_push_begin() */
inline announce(how) {
	push_key = key;
	d_step { push = serial; by_call = how };
	if
	:: !pusher -> pusher = true
	:: else
	fi
}

/* shm_attach_write(). The kernel reads the lengths one by one. */
inline attach() {
	body_length = true;
	tail_length = true;
	announce(true);
	if
	:: live[key] ->
		page_fault();
		in_call = true;
		body = body_length;
		tail = tail_length;
		page_fault();
		assert(body || !tail);
		assert(!(body || tail) || !freed[key]);
		assert(body && tail || !live[key]);
		in_call = false
	:: else
	fi;
	push = 0
}

/* shm_store() */
inline store() {
	announce(false);
restart:
	interrupted = false;
	if
	:: live[key] ->
		page_fault();
		atomic {
			if
#ifndef NO_RESTART
			:: interrupted -> goto restart
#endif
			:: else -> assert(!freed[key])
			fi
		}
	:: else
	fi;
	push = 0
}

active proctype writer() provided (!stopped && !dead) {
	byte serial, key;
	bool body, tail;

	for (serial : 1 .. WRITES) {
		select (key : 0 .. KEYS - 1);
		if
#ifdef NO_CANCELLING
		:: attach()
#else
		:: !cancelling -> attach()
#endif
		:: store()
		fi
	}
}

/* stop_push() in revoke.c */
inline stop_push() {
	seen = push;
	if
	:: seen && push_key == key ->
		cancelling = true;
		if
#ifndef NO_ZEROING
		:: push == seen -> tail_length = false; body_length = false
#endif
		:: else
		fi;
		cancelling = false;
		push != seen || EXITED || (by_call -> OUTSIDE_CALL : LEFT_STORES)
	:: else
	fi
}

/* withdraw() and shm_revoke() */
active proctype owner() {
	byte key, seen;
	bool was_pusher;

	for (key : 0 .. KEYS - 1) {
		live[key] = false;
		d_step { was_pusher = pusher; pusher = false };
		if
		:: was_pusher ->
			stop_push();
#ifndef NO_RENEWED_BIT
			if
			:: push -> pusher = true
			:: else
			fi
#endif
		:: else
		fi;
		freed[key] = true
	}
	owner_done = true
}

active proctype never_waits_for_ever() {
	timeout -> assert(owner_done)
}
