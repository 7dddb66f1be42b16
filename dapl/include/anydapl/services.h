/* SPDX-License-Identifier: BSD-2-Clause */
/* What the core lends to transports: the adapter's thread, messages and addresses. */
#ifndef ADAPL_SERVICES_H
#define ADAPL_SERVICES_H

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

struct adapl_ia;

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
 * A descriptor that the adapter's thread watches, level-triggered, for epoll's `events`.
 * It is closed in a forked child. A handler may remove and free any watch. It is told only of the
 * events that are asked for when it runs, and of EPOLLERR and EPOLLHUP.
 */
struct adapl_watch {
	int fd;
	uint32_t events; /* the core's */
	void (*ready)(struct adapl_watch *watch, uint32_t events);
	struct adapl_list node;
};

ADAPL_API int adapl_watch_add(struct adapl_ia *ia, struct adapl_watch *watch, uint32_t events);
/* Makes no system call if `events` are those that it has. */
ADAPL_API void adapl_watch_modify(struct adapl_ia *ia, struct adapl_watch *watch, uint32_t events);
/* Leaves the descriptor open. */
ADAPL_API void adapl_watch_remove(struct adapl_ia *ia, struct adapl_watch *watch);

enum {
	ADAPL_MAX_SPARE = 8
};

/* Whether the process could open that many more now, up to ADAPL_MAX_SPARE. */
ADAPL_API bool adapl_has_spare_descriptors(const struct adapl_ia *ia, unsigned int count);
/*
 * For an `open` on a library that takes a lack of descriptors for a lack of devices. Returns 0 if
 * there are ADAPL_MAX_SPARE, and else logs that and returns EMFILE.
 */
ADAPL_API int adapl_need_descriptors(const struct adapl_ia *ia);

/*
 * In place of free() and realloc() under the adapter's lock, since a program's own may call DAT.
 * If it has its own, the block is freed only once some thread holds no such lock.
 */
ADAPL_API bool adapl_defers_frees(void);
ADAPL_API void adapl_free(void *block);
ADAPL_API void *adapl_grow(void *block, size_t used, size_t size);
/*
 * The same for a library that can be given a function in place of free(). That defers only between
 * the other two, which nest and go around calls to the library. `ia` may be NULL.
 */
ADAPL_API void adapl_library_free(void *block, const char *file, int line);
ADAPL_API void adapl_library_enter(void);
ADAPL_API void adapl_library_leave(struct adapl_ia *ia);

/* What gettid() gives in the adapter's thread, which starts after `open`. */
ADAPL_API pid_t adapl_thread_id(const struct adapl_ia *ia);

/* For a non-blocking eventfd. Unlike write() and read(), these are no cancellation points. */
ADAPL_API void adapl_eventfd_raise(int fd);
ADAPL_API void adapl_eventfd_clear(int fd);
/*
 * The whole of a `sleep` that waits for `fd`, where `wake` raises the eventfd `wake_fd`.
 * `readable`, which may be NULL, is told whether `fd` is.
 */
ADAPL_API int adapl_sleep_on(int fd, int wake_fd, const struct timespec *timeout, bool *readable);

/* A call that the adapter's thread makes once. Starting it again moves it. */
struct adapl_timer {
	void (*expired)(struct adapl_timer *timer);
	uint64_t due;
	struct adapl_list node;
};

ADAPL_API void adapl_timer_init(struct adapl_timer *timer, void (*expired)(struct adapl_timer *));
ADAPL_API void adapl_timer_start(struct adapl_ia *ia, struct adapl_timer *timer, uint64_t delay);
/* Up to a sixteenth early, so that many timers of the same delay wake the thread only once. */
ADAPL_API void adapl_timer_start_roughly(struct adapl_ia *ia, struct adapl_timer *timer,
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
 * request counts as posted, and the adapter's lock is released.
 */
ADAPL_API void adapl_post_cancelled(struct adapl_ia *ia);

/*
 * With `offload`, the core collects completions only when somebody wants them. Between these two,
 * which nest, the transport does.
 */
ADAPL_API void adapl_interest_add(struct adapl_ia *ia);
ADAPL_API void adapl_interest_drop(struct adapl_ia *ia);

/* Work is left that nothing from outside will announce: have someone call `poll` soon. */
ADAPL_API void adapl_poll_again(struct adapl_ia *ia);

/*
 * For a watch's handler, which has found that the consumer stopped polling some tens of
 * microseconds ago. The adapter's thread takes over now, and not at its next sample.
 */
ADAPL_API void adapl_poll_timed_out(struct adapl_ia *ia);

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
 * For what a peer can cause again and again; it needs the adapter's lock. A line is not repeated,
 * and at most ten different ones are printed in a minute. The rest are traced as ADAPL_LOG_CM.
 */
ADAPL_API void adapl_log_limited(struct adapl_ia *ia, enum adapl_log_type type, const char *format,
				 ...) __attribute__((format(printf, 3, 4)));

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
