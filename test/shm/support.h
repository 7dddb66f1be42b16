/* SPDX-License-Identifier: BSD-2-Clause */
/* Fixtures for the shm provider's own cases, beside those of the conformance suite. */
#ifndef SHM_SUPPORT_H
#define SHM_SUPPORT_H

#include <linux/seccomp.h>
#include <sys/resource.h>

#include "providers/shm/wire.h"
#include "test/conformance/fixture.h"

enum {
	OTHER_UID = 54321 /* a user id that is not ours */
};

/* support.c */

/* Opens one of the adapters in shmcheck.test, as the same end of a PAIR as `s`. */
struct side *open_named(const struct side *s, const char *name);
/* What dat_ia_open() says to that name. */
DAT_RETURN try_open(const char *name);
/* Either end has written this to its standard error, or soon does. */
__attribute__((format(printf, 1, 2))) void expect_logged(const char *format, ...);
/* Moves this thread, and those that it starts, to an empty network namespace, or skips. */
void leave_network(void);
/* Connects to an IPv4 address, and does not keep trying for long if nobody listens. */
void connect_briefly(const struct side *s, const char *address, DAT_CONN_QUAL qual);
size_t count_files(const char *pattern);
/* Counts the mappings whose line holds `text`, and gives the start of the last. */
size_t find_mappings(const char *text, void **start);
/* The bytes of bulk space that this process's only connection has in memory. */
size_t resident_bulk(void);
void await_bulk_release(void);
/* The other end's process. */
pid_t exchange_pid(const struct side *s);
/* Returns once every thread of that process has stopped. */
void await_stop(pid_t pid);
void stop_process(pid_t pid);
/* For this thread, and those that it starts. */
void drop_capabilities(void);
/* Leaves this process so many descriptors, and returns the limit that it had. */
struct rlimit limit_free_descriptors(int count);
/*
 * Runs `body` as the same end of a PAIR, on a new adapter in a PID namespace of its own, or
 * skips.
 */
void in_pid_namespace(const struct side *s, void (*body)(struct side *s));
/* Memory from dat_ext_mem_alloc(), registered with all rights. */
struct buf shareable_buf(const struct side *s, size_t size);

enum {
	/* Several of every piece that the provider cuts a transfer into, and not aligned. */
	LARGE = (5 << 20) + 13,
	/* A send, a write and a read, started by either end. */
	TRANSFERS = 6,
};

/* Both ends of a PAIR: transfer `number`, with every byte checked. `mine` is of LARGE bytes. */
void transfer(const struct side *s, DAT_EP_HANDLE ep, struct buf mine, unsigned int number,
	      size_t size);
/* All of them, at several sizes. */
void transfer_all(const struct side *s);
void keep_writing(const struct side *s, struct buf from, struct buf to);

/* calls.c */

/* This process's calls of cross-memory attach, and the bytes that they have moved. */
extern atomic_size_t attach_calls, attached_bytes;
/* Unless it is 0, refuse_attach() follows the call that brings the count to this. */
extern atomic_size_t refuse_after_calls;
/* The next process_vm_writev() calls this first, after the provider's last check. */
extern void (*_Atomic before_push)(void);
/* And this last, before it returns. */
extern void (*_Atomic after_push)(void);
void stop_self(void);
/* Both ends of a PAIR: skips unless the kernel lets them attach to each other. */
void need_attach(const struct side *s);
/* From now on a seccomp filter refuses that call, or cross-memory attach, to every thread. */
void refuse_call(unsigned int number, int error);
void refuse_attach(void);
void refuse_doorbells(void);
/* Runs `body` in a thread, and shows `see` each of its system calls before it is made. */
void watch_calls(void (*body)(struct side *s), struct side *s,
		 void (*see)(const struct seccomp_data *call));

/* mock.c: a raw peer, which can send anything. */

struct mock {
	int socket;
	struct shm_segment *segment;
	struct shm_control *control; /* the provider's, if it gave it */
	struct shm_handshake answer;
};

/* A valid request or reply. */
struct shm_handshake mock_handshake(enum shm_handshake_type type);
int mock_listen(DAT_CONN_QUAL qual);
int mock_connect_socket(struct side *to, uid_t user);
/* `file` may be -1. */
void mock_send(int socket, const void *bytes, size_t size, int file);
/* Returns the descriptor that came first with it, or -1. */
int mock_receive(int socket, struct shm_handshake *handshake);
int mock_file(size_t size, unsigned int flags, int seals);
/* Connects to `to->ep`. */
struct mock mock_connect(struct side *to, uid_t user);
void mock_close(struct mock mock);

#ifndef FIXTURE_SOURCE
#define open_named(...) AT(open_named(__VA_ARGS__))
#define expect_logged(...) AT(expect_logged(__VA_ARGS__))
#define await_bulk_release() AT(await_bulk_release())
#define await_stop(...) AT(await_stop(__VA_ARGS__))
#define stop_process(...) AT(stop_process(__VA_ARGS__))
#define transfer(...) AT(transfer(__VA_ARGS__))
#define transfer_all(...) AT(transfer_all(__VA_ARGS__))
#define watch_calls(...) AT(watch_calls(__VA_ARGS__))
#define mock_receive(...) AT(mock_receive(__VA_ARGS__))
#define mock_connect(...) AT(mock_connect(__VA_ARGS__))
#endif

#endif
