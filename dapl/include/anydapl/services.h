/* SPDX-License-Identifier: BSD-2-Clause */
/* What the core provides to transports: locks, event loops, messages and addresses. */
#ifndef ADAPL_SERVICES_H
#define ADAPL_SERVICES_H

#include <assert.h>
#include <errno.h>
#include <netinet/in.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>
#include <time.h>

#include "list.h"

#define ADAPL_API __attribute__((visibility("default")))
#define ADAPL_INLINE static inline __attribute__((always_inline))
/* Slow paths, kept out of the functions that a small message goes through. */
#define ADAPL_NOINLINE __attribute__((noinline))
#define ADAPL_COLD __attribute__((cold, noinline))
#define adapl_likely(x) __builtin_expect(!!(x), 1)
#define adapl_unlikely(x) __builtin_expect(!!(x), 0)

#define ADAPL_MS UINT64_C(1000000)
#define ADAPL_NEVER UINT64_MAX

/* For invariants, never for input. Without ADAPL_DEBUG the condition is only compiled. */
#ifdef ADAPL_DEBUG
#define adapl_assert(condition) assert(condition)
#else
#define adapl_assert(condition) ((void)sizeof(!(condition)))
#endif

struct adapl_ia;
struct adapl_worker;
/*
 * A thread, with the watches and timers that it runs. The adapter has one, and so has each worker.
 */
struct adapl_loop;

ADAPL_API struct adapl_loop *adapl_ia_loop(struct adapl_ia *ia);
ADAPL_API struct adapl_loop *adapl_worker_loop(struct adapl_worker *worker);
/* Less than ADAPL_MAX_WORKERS. */
ADAPL_API unsigned int adapl_worker_index(const struct adapl_worker *worker);

/* Only for a holder of the adapter's lock, who may take several workers' locks, or one twice. */
ADAPL_API void adapl_worker_lock(struct adapl_worker *worker);
ADAPL_API void adapl_worker_unlock(struct adapl_worker *worker);
/*
 * Whether this thread holds the lock. Without ADAPL_DEBUG, the second says only whether any thread
 * does.
 */
ADAPL_API bool adapl_ia_is_locked(const struct adapl_ia *ia);
ADAPL_API bool adapl_worker_is_locked(const struct adapl_worker *worker);

/* Nanoseconds on CLOCK_MONOTONIC. */
ADAPL_API uint64_t adapl_now(void);

/* Sleeps for some microseconds. It is no cancellation point. */
ADAPL_API void adapl_short_sleep(void);

/* The body of a spinning loop. */
static inline void adapl_cpu_relax(void)
{
#if defined(__x86_64__) || defined(__i386__)
	__builtin_ia32_pause();
#elif defined(__aarch64__)
	__asm__ volatile("yield");
#endif
}

/*
 * A descriptor that a loop watches, level-triggered, for epoll's `events`. The handler runs under
 * the loop's lock, and so must whoever adds, changes or removes it. The descriptor is closed in a
 * forked child. A handler may remove and free any watch. A handler gets only the events that are
 * currently requested, and EPOLLERR and EPOLLHUP.
 */
struct adapl_watch {
	int fd;
	uint32_t events;					   /* the core's */
	void (*ready)(struct adapl_watch *watch, uint32_t events); /* NULL: only wake the thread */
	struct adapl_loop *loop;				   /* the core's */
	struct adapl_list node;
};

ADAPL_API int adapl_watch_add(struct adapl_loop *loop, struct adapl_watch *watch, uint32_t events);
/* Makes no system call if `events` is unchanged. */
ADAPL_API void adapl_watch_modify(struct adapl_watch *watch, uint32_t events);
/* Needs the locks of both loops. A failure changes nothing. */
ADAPL_API int adapl_watch_move(struct adapl_loop *loop, struct adapl_watch *watch, uint32_t events);
/* Leaves the descriptor open. */
ADAPL_API void adapl_watch_remove(struct adapl_watch *watch);

enum {
	ADAPL_MAX_SPARE = 8
};

/* Whether the process could open `count` more descriptors, up to ADAPL_MAX_SPARE. */
ADAPL_API bool adapl_has_spare_descriptors(const struct adapl_ia *ia, unsigned int count);
/*
 * For an `open` whose library reports a lack of descriptors as a lack of devices. Returns 0 if
 * ADAPL_MAX_SPARE descriptors are free; otherwise logs an error and returns EMFILE.
 */
ADAPL_API int adapl_need_descriptors(const struct adapl_ia *ia);

/*
 * Use these in place of free() and realloc() under any of the core's locks, since a program may
 * replace those with functions that call DAT. In such a program the block is freed later, by a
 * thread that holds no lock.
 */
ADAPL_API bool adapl_defers_frees(void);
ADAPL_API void adapl_free(void *block);
ADAPL_API void *adapl_grow(void *block, size_t used, size_t size);
/*
 * A free() hook for a third-party library. It defers only between adapl_library_enter() and
 * adapl_library_leave(), which nest and go around calls to the library. `ia` may be NULL.
 */
ADAPL_API void adapl_library_free(void *block, const char *file, int line);
ADAPL_API void adapl_library_enter(void);
ADAPL_API void adapl_library_leave(struct adapl_ia *ia);

/* As calloc(), on cache lines of its own: for what one worker writes. */
ADAPL_API void *adapl_alloc_aligned(size_t size);

/* What gettid() gives in the adapter's thread, which starts after `open`. */
ADAPL_API pid_t adapl_thread_id(const struct adapl_ia *ia);

/* The thread takes none of the program's signals. Returns 0 or an errno value. */
ADAPL_API int adapl_start_thread(pthread_t *thread, void *(*body)(void *), void *argument);

/* For a non-blocking eventfd. Unlike write() and read(), these are no cancellation points. */
ADAPL_API void adapl_eventfd_raise(int fd);
ADAPL_API void adapl_eventfd_clear(int fd);
/*
 * Implements `sleep` for a transport that waits for `fd`, and whose `wake` raises the eventfd
 * `wake_fd`. `*readable`, unless NULL, is set to whether `fd` is readable.
 */
ADAPL_API int adapl_sleep_on(int fd, int wake_fd, const struct timespec *timeout, bool *readable);

/*
 * A one-shot timer, run under its loop's lock. Starting it again, under that lock, reschedules it.
 */
struct adapl_timer {
	void (*expired)(struct adapl_timer *timer);
	uint64_t due;
	struct adapl_list node;
};

ADAPL_API void adapl_timer_init(struct adapl_timer *timer, void (*expired)(struct adapl_timer *));
ADAPL_API void adapl_timer_start(struct adapl_loop *loop, struct adapl_timer *timer,
				 uint64_t delay);
/* Up to a sixteenth early, so that many timers of the same delay wake the thread only once. */
ADAPL_API void adapl_timer_start_roughly(struct adapl_loop *loop, struct adapl_timer *timer,
					 uint64_t delay);
ADAPL_API void adapl_timer_stop(struct adapl_timer *timer);

/* Around calls that may reach a cancellation point, as those of rdma-core and libfabric do. */
static inline int adapl_cancel_off(void)
{
	int state;

	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &state);
	return state;
}

static inline void adapl_cancel_restore(int state)
{
	pthread_setcancelstate(state, NULL);
}

/*
 * For the cancellation handler of a `post` that cannot keep clear of a cancellation point: the
 * request counts as posted, and the worker's lock is released.
 */
ADAPL_API void adapl_post_cancelled(struct adapl_worker *worker);

/*
 * With `offload`, the core polls for completions only on demand. Between these two calls, which
 * nest, the worker's thread polls even if no consumer does.
 */
ADAPL_API void adapl_interest_add(struct adapl_worker *worker);
ADAPL_API void adapl_interest_drop(struct adapl_worker *worker);
/* The same for all workers, under any lock of the adapter. */
ADAPL_API void adapl_ia_interest_add(struct adapl_ia *ia);
ADAPL_API void adapl_ia_interest_drop(struct adapl_ia *ia);

/* The rest of these need the worker's lock. */

/*
 * Whether the worker is in polling mode: a consumer is busy-polling, and arriving work wakes
 * nobody.
 */
ADAPL_API bool adapl_is_polled(const struct adapl_worker *worker);
/* The same, or the consumer has gone on polling since a time-out, and nobody waits. */
ADAPL_API bool adapl_expects_poll(const struct adapl_worker *worker);
/*
 * Reports that `poll` has served a peer's RDMA. If the consumer had stopped polling by then,
 * polling mode backs off.
 */
ADAPL_API void adapl_count_rdma(struct adapl_worker *worker);
/*
 * For `arm`: whether completions may wait for the consumer's next poll, since no waiter, descriptor
 * or agent needs them sooner. If so, `arm` is called again when that changes.
 */
ADAPL_API bool adapl_defer_completions(struct adapl_worker *worker);
/* Work remains that will cause no wake-up. Schedules another `poll`. */
ADAPL_API void adapl_poll_again(struct adapl_worker *worker);
/*
 * For a watch's handler, which has found that the consumer stopped polling some tens of
 * microseconds ago. The worker's thread takes over now, and not at its next sample. There is no
 * back-off if polling has served `break_even` RDMA requests, which saves as much time as was lost.
 */
ADAPL_API void adapl_poll_timed_out(struct adapl_worker *worker, unsigned int break_even);

/* The bits of DAPL_DBG_TYPE. Errors and warnings are on by default. */
enum adapl_log_type {
	ADAPL_LOG_ERROR = 0x1,
	ADAPL_LOG_WARN = 0x2,
	ADAPL_LOG_EVD = 0x4,
	ADAPL_LOG_CM = 0x8,
	ADAPL_LOG_EP = 0x10,
	ADAPL_LOG_UTIL = 0x20,
	ADAPL_LOG_DTO_ERROR = 0x80,
	ADAPL_LOG_SUMMARY = 0x1000,
};

/*
 * One line, after the adapter's name. It keeps errno, and is no cancellation point. An error or
 * warning in `open` that another adapter has printed is traced as ADAPL_LOG_UTIL instead.
 */
ADAPL_API void adapl_log(const struct adapl_ia *ia, enum adapl_log_type type, const char *format,
			 ...) __attribute__((format(printf, 3, 4)));
/*
 * For what a peer can cause again and again, under any lock of the adapter. A line is not repeated,
 * and at most ten different ones are printed in a minute. The rest are traced as ADAPL_LOG_CM.
 */
ADAPL_API void adapl_log_limited(struct adapl_ia *ia, enum adapl_log_type type, const char *format,
				 ...) __attribute__((format(printf, 3, 4)));

/* Whether an errno value means a lack of memory or descriptors. */
static inline bool adapl_is_shortage(int err)
{
	return err == ENOMEM || err == ENOBUFS || err == EMFILE || err == ENFILE;
}

union adapl_addr {
	struct sockaddr sa;
	struct sockaddr_in in;
	struct sockaddr_in6 in6;
};

struct adapl_addr_text {
	char text[INET6_ADDRSTRLEN];
};

/* The address alone, without its port. */
ADAPL_API struct adapl_addr_text adapl_addr_text(const union adapl_addr *addr);
ADAPL_API socklen_t adapl_addr_size(const union adapl_addr *addr);
ADAPL_API uint16_t adapl_addr_port(const union adapl_addr *addr);
ADAPL_API void adapl_addr_set_port(union adapl_addr *addr, uint16_t port);
ADAPL_API bool adapl_addr_is_loopback(const union adapl_addr *addr);
ADAPL_API bool adapl_addr_is_link_local(const union adapl_addr *addr);
ADAPL_API bool adapl_addr_is_wildcard(const union adapl_addr *addr);
/* Ports do not count. */
ADAPL_API bool adapl_addr_equal(const union adapl_addr *a, const union adapl_addr *b);
/*
 * The address of an interface, a number or a host name: IPv4 by preference, and for a name any
 * other before loopback. ENODEV: it is none of those. EADDRNOTAVAIL: the interface has no address,
 * or only link-local ones. Only a name with `dns` set is looked up.
 */
ADAPL_API int adapl_addr_resolve(const char *where, bool dns, union adapl_addr *addr);
/* The same for an adapter's own address, with names looked up and any failure logged. */
ADAPL_API int adapl_addr_lookup(const struct adapl_ia *ia, const char *where,
				union adapl_addr *addr);
/*
 * For an adapter that is given no address: the one that peers are most likely to reach, among those
 * that `usable`, which may be NULL, accepts. 127.0.0.1 if there is none. A failure is logged.
 */
ADAPL_API int adapl_addr_default(const struct adapl_ia *ia,
				 bool (*usable)(const union adapl_addr *addr, const void *context),
				 const void *context, union adapl_addr *addr);
/* The port for a qualifier: itself from `lowest`, which is not 0, to 65535, and else folded. */
ADAPL_API uint16_t adapl_port_of(uint64_t qual, uint16_t lowest);

#endif
