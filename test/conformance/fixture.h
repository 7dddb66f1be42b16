/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * What cases are built from. A fixture that cannot do its job fails the case, and all that the
 * fixtures make is released when the case ends.
 */
#ifndef CONFORM_FIXTURE_H
#define CONFORM_FIXTURE_H

#include <pthread.h>
#include <stdatomic.h>
#include <sys/param.h>
#include <sys/types.h>

#include "test/conformance/harness.h"

#define COUNT(array) (sizeof(array) / sizeof((array)[0]))
#define KIB ((size_t)1024)
#define MIB (KIB * KIB)

/* Adapters and connections: side.c */

/* An open adapter with all that one end of a connection needs. */
struct side {
	DAT_IA_HANDLE ia; /* a case that closes it sets this to NULL, as close_side() does */
	DAT_IA_ATTR attr;
	DAT_PROVIDER_ATTR provider;
	DAT_PZ_HANDLE pz;
	DAT_EVD_HANDLE async_evd, cr_evd, conn_evd, recv_evd, request_evd;
	DAT_EP_ATTR ep_attr; /* for new_ep(); within the adapter's limits */
	DAT_EP_HANDLE ep;
	DAT_PSP_HANDLE psp; /* made by listen_on(), as is `qual` */
	DAT_CONN_QUAL qual;
	bool allocates; /* see use_allocated_memory() */
	/* In a PAIR: whether this end connects, and a socket to the other. */
	bool active;
	int link;
};

struct side *open_side(void);
/* Only the adapter, its attributes and its asynchronous EVD. */
struct side *open_bare(void);
void close_side(struct side *s);

/* A provider-specific attribute, or NULL. */
const char *attribute(const struct side *s, const char *name);
bool has(const struct side *s, const char *name);
/* Skips the case unless that attribute is TRUE. */
void need(const struct side *s, const char *name);
/* Skips the case if a transfer cannot have so many segments. */
void need_segments(const struct side *s, DAT_COUNT count);
/* Skips the case if registering pins memory. */
void need_no_pinning(const struct side *s);
/* Skips the case unless one EVD may take all of these streams. */
void need_merged(const struct side *s, DAT_EVD_FLAGS streams);

DAT_EVD_HANDLE new_evd(const struct side *s, DAT_COUNT length, DAT_EVD_FLAGS flags);
DAT_CNO_HANDLE new_cno(const struct side *s);
DAT_COUNT evd_length(DAT_EVD_HANDLE evd);
/* Another endpoint on the PZ, EVDs and attributes now in `s`. */
DAT_EP_HANDLE new_ep(const struct side *s);
/* Replaces `s->ep`, after a case has changed any of those. */
void renew_ep(struct side *s);
/*
 * Replaces `s->ep` and its two DTO EVDs with ones this deep, or as deep as allowed. Returns the
 * depth.
 */
DAT_COUNT set_depth(struct side *s, DAT_COUNT depth);
DAT_EP_STATE ep_state(DAT_EP_HANDLE ep);

/* Makes sure that `s` has a PSP. */
DAT_CONN_QUAL listen_on(struct side *s);
/* A qualifier that nothing listens on; it differs from call to call and process to process. */
DAT_CONN_QUAL unused_qual(const struct side *s);
DAT_RETURN start_connect(DAT_EP_HANDLE ep, const struct side *to, DAT_CONN_QUAL qual);
/* Starts to connect `ep`, and returns the request that `to` gets. */
DAT_CR_HANDLE request_from(DAT_EP_HANDLE ep, struct side *to);
/* These connect in one thread and take both ESTABLISHED events. `a` is the active side. */
void connect_eps(struct side *a, DAT_EP_HANDLE a_ep, struct side *b, DAT_EP_HANDLE b_ep);
void connect_sides(struct side *a, struct side *b);
/* Opens another side and connects `s` to it. */
struct side *connected_peer(struct side *s);

/* Memory: memory.c */

enum {
	BLANK = 0x5a
};

struct buf {
	uint8_t *bytes;
	size_t size;
	DAT_LMR_HANDLE lmr;
	DAT_LMR_CONTEXT lmr_context;
	DAT_RMR_CONTEXT rmr_context;
};

/* Heap memory full of BLANK. */
void *new_memory(size_t size);
/* Whether the provider has dat_ext_mem_alloc(). */
bool can_allocate(const struct side *s);
/* From here on the side's new memory comes from that call. Skips the case if there is none. */
void use_allocated_memory(struct side *s);
/* As new_memory(), from the heap or from the provider. */
void *memory_for(const struct side *s, size_t size);
/* As PAIR, with a third case in which both ends use allocated memory. */
#define MEMORY_PAIR(fn)                        \
	BODY(fn);                              \
	PROCESS_PAIR(fn##_in_allocated_memory) \
	{                                      \
		use_allocated_memory(s);       \
		case_##fn(s);                  \
	}                                      \
	REGISTER(fn, TWO_THREADS) REGISTER(fn, TWO_PROCESSES) BODY(fn)
/* Every local and remote right, with the atomic one if the provider has atomics. */
DAT_MEM_PRIV_FLAGS all_rights(const struct side *s);
struct buf register_memory(const struct side *s, void *bytes, size_t size,
			   DAT_MEM_PRIV_FLAGS rights);
/* New memory, registered with all rights. */
struct buf new_buf(const struct side *s, size_t size);
/* As new_buf(), holding the pattern `seed`. */
struct buf filled_buf(const struct side *s, size_t size, uint64_t seed);
DAT_LMR_TRIPLET local(struct buf buf, size_t offset, size_t length);
DAT_RMR_TRIPLET remote(struct buf buf, size_t offset, size_t length);
DAT_LMR_TRIPLET whole(struct buf buf);
DAT_RMR_TRIPLET whole_remote(struct buf buf);

/* A pattern depends on the seed and on the position, and none of its bytes is BLANK or 0. */
void fill(void *bytes, size_t size, uint64_t seed);
void expect_filled(const void *bytes, size_t size, uint64_t seed);
void expect_blank(const void *bytes, size_t size);
void expect_same(const void *seen, const void *expected, size_t size);
/* Spins, with no DAT call, until the byte has that value. */
void await_byte(const uint8_t *byte, uint8_t value);
/* Waits, with no DAT call, until all the bytes match, in whatever order they come. */
void await_same(const void *seen, const void *expected, size_t size);

/* Posting and events: events.c */

#define DTO(event) ((event).event_data.dto_completion_event_data)
#define CONNECTION(event) ((event).event_data.connect_event_data)
#define ARRIVAL(event) ((event).event_data.cr_arrival_event_data)
#define ASYNC(event) ((event).event_data.asynch_error_event_data)

DAT_IB_EXTENSION_EVENT_DATA extension_data(DAT_EVENT event);
DAT_DTO_COOKIE cookie(uint64_t value);
/* One segment and the default flags. */
DAT_RETURN post_recv(DAT_EP_HANDLE ep, DAT_LMR_TRIPLET into, uint64_t id);
DAT_RETURN post_send(DAT_EP_HANDLE ep, DAT_LMR_TRIPLET from, uint64_t id);
DAT_RETURN post_write(DAT_EP_HANDLE ep, DAT_LMR_TRIPLET from, DAT_RMR_TRIPLET to, uint64_t id);
DAT_RETURN post_read(DAT_EP_HANDLE ep, DAT_LMR_TRIPLET into, DAT_RMR_TRIPLET from, uint64_t id);
DAT_RETURN send_flagged(DAT_EP_HANDLE ep, DAT_LMR_TRIPLET from, uint64_t id,
			DAT_COMPLETION_FLAGS flags);
DAT_RETURN write_flagged(DAT_EP_HANDLE ep, DAT_LMR_TRIPLET from, DAT_RMR_TRIPLET to, uint64_t id,
			 DAT_COMPLETION_FLAGS flags);
DAT_RETURN post_software(DAT_EVD_HANDLE evd, void *pointer);

DAT_EVENT next_event(DAT_EVD_HANDLE evd);
/* As next_event(), by dat_evd_dequeue() alone. */
DAT_EVENT poll_event(DAT_EVD_HANDLE evd);
DAT_EVENT expect_event(DAT_EVD_HANDLE evd, int number);
DAT_EVENT expect_connection(DAT_EVD_HANDLE evd, int number, DAT_EP_HANDLE ep);
/* DISCONNECTED or BROKEN, where the transport decides which. */
void expect_ending(DAT_EVD_HANDLE evd, DAT_EP_HANDLE ep);
DAT_CR_HANDLE expect_request(DAT_EVD_HANDLE evd);
/* A plain or an extended completion: with any status, with this one, or successful. */
DAT_EVENT expect_completion(DAT_EVD_HANDLE evd, uint64_t id);
DAT_EVENT expect_status(DAT_EVD_HANDLE evd, uint64_t id, DAT_DTO_COMPLETION_STATUS status);
DAT_EVENT expect_done(DAT_EVD_HANDLE evd, uint64_t id, size_t length);
void expect_software(DAT_EVD_HANDLE evd, const void *pointer);
/* There is no event now; there is none after a pause either. */
void expect_empty(DAT_EVD_HANDLE evd);
void expect_stays_empty(DAT_EVD_HANDLE evd);
void expect_state(DAT_EP_HANDLE ep, DAT_EP_STATE state);

/* The completion is already there. */
void expect_flushed(DAT_EVD_HANDLE evd, uint64_t id);
/* Completions `first` to `last` come in order, and none succeeds after one has failed. */
void expect_all_completed(DAT_EVD_HANDLE evd, uint64_t first, uint64_t last);

/* Every kind of request, for cases that treat them alike: request.c */

enum kind {
	SEND,
	WRITE,
	READ,
	WRITE_IMMED,
	FETCH_ADD,
	CMP_SWAP,
	NUM_KINDS
};

const char *kind_name(enum kind kind);
bool supports(const struct side *s, enum kind kind);
void need_kind(const struct side *s, enum kind kind);
/* The bytes of immediate data that the provider carries. */
int immed_size(const struct side *s);
/* The most bytes, up to `wanted`, that any kind of request can move. */
size_t size_limit(const struct side *s, size_t wanted);
/* `id` is also the immediate, the addend, or the value swapped for a 0. A send ignores `target`. */
DAT_RETURN post(DAT_EP_HANDLE ep, enum kind kind, DAT_COUNT segments, DAT_LMR_TRIPLET *iov,
		DAT_RMR_TRIPLET target, uint64_t id, DAT_COMPLETION_FLAGS flags);
DAT_RETURN post_one(DAT_EP_HANDLE ep, enum kind kind, DAT_LMR_TRIPLET segment,
		    DAT_RMR_TRIPLET target, uint64_t id);
/*
 * Posts a send (cookie 0) that has no receive, and a read (cookie 1) that must wait behind it, both
 * of 8 bytes. Neither completes until the peer posts a receive.
 */
void stall_requests(const struct side *s, struct buf mine, struct buf theirs);
/* Sends one message from `a`, and checks that it is the next thing to complete on both sides. */
void expect_working(const struct side *a, const struct side *b);

/* The two ends of a PAIR: pair.c. Both must make the same calls in the same order. */

/* Gives the other end `size` bytes and takes as many from it. */
void exchange(const struct side *s, const void *mine, void *theirs, size_t size);
/* Returns once both ends have come here. It makes no DAT call. */
void barrier(const struct side *s);
/* The other end's buffer, good for remote(). */
struct buf exchange_buf(const struct side *s, struct buf mine);
/* Where the other end listens. */
struct contact {
	struct sockaddr_in6 address;
	DAT_CONN_QUAL qual;
};

struct contact exchange_contact(const struct side *s, DAT_CONN_QUAL mine);
DAT_RETURN connect_to(DAT_EP_HANDLE ep, struct contact to, DAT_COUNT size, void *private_data);
/* Connects the two ends, and returns when both have seen ESTABLISHED. */
void join_ep(struct side *s, DAT_EP_HANDLE ep);
void join(struct side *s);
/* As join(), and the passive end may then send at once on any transport. Post receives after it. */
void join_both_ways(struct side *s);
/* The active end sends a message, so that on return the passive one sees all that came before. */
void sync_by_send(const struct side *s);

/* ThreadSanitizer: tsan.c */

/*
 * For a function that reads memory while a transfer fills it, as programs for hardware do. A
 * suppression would be slow, and would miss once the reader's stack had left the history.
 */
#define SPINS_ON_MEMORY __attribute__((no_sanitize("thread")))

/*
 * ThreadSanitizer sees no ordering that passes through a peer, or through the fence before a
 * transfer's tail. Where DAT promises such an order, this tells it so, for the threads that move
 * the endpoint's data. exchange() and barrier() call it for `s->ep`. In other builds it does
 * nothing.
 */
void tsan_synchronize(DAT_EP_HANDLE ep);

/* Time, threads and children: threads.c */

/* Microseconds on the monotonic clock. */
uint64_t now(void);
/* Long enough that something which should not happen usually would have. */
enum {
	MOMENT = 20000
};
void pause_a_moment(void);
/* Microseconds that this process has run, on all its threads. */
uint64_t cpu_time(void);
/* Sleeps, and returns the thousandths of a core that this process took meanwhile. */
double mean_load(uint64_t time);
/*
 * The median over five parts of that time. In a virtual machine, a thread is now and then charged
 * for milliseconds in which the host had its processor.
 */
double median_load(uint64_t time);

/* Confines this thread, and those that it starts, to the processor that it is on. */
void use_one_processor(void);
pthread_t start_thread(void *(*function)(void *), void *argument);
/* As fork(), but the child cannot outlive the case. It must end with _exit(). */
pid_t fork_child(void);
void expect_child_success(pid_t child);

/* A thread in dat_evd_wait() or dat_cno_wait() with no time limit. */
struct waiter {
	pthread_t thread;
	atomic_int tid;
	atomic_bool returned;
	DAT_CNO_HANDLE cno;
	DAT_EVD_HANDLE evd; /* the one to wait on, or the one that the CNO gave */
	DAT_COUNT threshold, more;
	DAT_EVENT event;
	DAT_RETURN result;
};

/* Returns once each of the library's threads has been seen asleep. */
void await_idle_adapters(void);

/* These return once the thread sleeps. */
struct waiter *wait_on_evd(DAT_EVD_HANDLE evd, DAT_COUNT threshold);
struct waiter *wait_on_cno(DAT_CNO_HANDLE cno);
void expect_still_waiting(struct waiter *waiter);
/* Joins the thread, and returns what its call returned. */
DAT_RETURN wait_result(struct waiter *waiter);

#ifndef FIXTURE_SOURCE
#include "test/conformance/marks.h"
#endif

#endif
