/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Wrappers that fail as the manual pages allow, and track memory. Left out are calls that cannot
 * fail on good arguments: close, munmap, shutdown, changing or removing an epoll entry, the clocks,
 * futexes, and reading or writing an eventfd.
 */
#define FIXTURE_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <ifaddrs.h>
#include <net/if.h>
#include <netdb.h>
#include <poll.h>
#include <search.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/file.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

#include "test/inject/inject.h"

enum {
	MAX_BLOCKS = 4096,
	SEND_BUFFER = 16 << 10,
};

/* What pthread_atfork() calls. */
int __register_atfork(void (*prepare)(void), void (*parent)(void), void (*child)(void), void *dso);

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static atomic_long mapped;
/* Inverted, so that the leak checker does not take these for references. */
static struct block {
	uintptr_t inverted;
	const void *site;
} blocks[MAX_BLOCKS];
static size_t num_blocks;

static struct site *find_site(const void *address)
{
	for (struct site *site = plan->sites; site < plan->sites + plan->num_sites; site++)
		if (site->address == address)
			return site;
	return NULL;
}

static void count_call(const void *address, const char *function, bool polls)
{
	struct site *site;

	pthread_mutex_lock(&mutex);
	site = find_site(address);
	if (!site) {
		CHECK(plan->num_sites < MAX_SITES);
		site = &plan->sites[plan->num_sites++];
		*site = (struct site){ .address = address, .function = function, .polls = polls };
	}
	site->calls++;
	pthread_mutex_unlock(&mutex);
}

static bool should_fail(const void *address, const char *function, int error, bool polls)
{
	if (plan->counting)
		count_call(address, function, polls);
	if (address != plan->target_site || plan->calls_to_skip-- != 0)
		return false;
	plan->injected = true;
	errno = error;
	return true;
}

#define CALLER __builtin_return_address(0)
#define SHOULD_FAIL(function, error) should_fail(CALLER, function, error, false)

static void *note_block(void *block, const void *site)
{
	pthread_mutex_lock(&mutex);
	CHECK(num_blocks < MAX_BLOCKS);
	/*
	 * Another library freed an earlier block at this address. Our free of the new one must not
	 * count for it.
	 */
	for (size_t i = 0; block && i < num_blocks; i++)
		if (blocks[i].inverted == ~(uintptr_t)block)
			blocks[i].inverted = 0;
	if (block)
		blocks[num_blocks++] = (struct block){ ~(uintptr_t)block, site };
	pthread_mutex_unlock(&mutex);
	return block;
}

static void *forget_block(void *block)
{
	pthread_mutex_lock(&mutex);
	for (size_t i = 0; i < num_blocks; i++)
		if (blocks[i].inverted == ~(uintptr_t)block)
			blocks[i] = blocks[--num_blocks];
	pthread_mutex_unlock(&mutex);
	return block;
}

void expect_all_returned(void)
{
	check_equal("bytes left mapped", mapped, 0);
	for (size_t i = 0; i < num_blocks; i++) {
		struct site *site = find_site(blocks[i].site);

		if (site && plan->counting)
			site->keeps = true;
		else if (!site || !site->keeps)
			FAIL("memory from %s() was not freed", site ? site->function : "a call");
	}
}

static void *our_malloc(size_t size)
{
	return SHOULD_FAIL("malloc", ENOMEM) ? NULL : note_block(malloc(size), CALLER);
}

static void *our_calloc(size_t count, size_t size)
{
	return SHOULD_FAIL("calloc", ENOMEM) ? NULL : note_block(calloc(count, size), CALLER);
}

static void *our_realloc(void *old, size_t size)
{
	return SHOULD_FAIL("realloc", ENOMEM) ?
		       NULL :
		       note_block(realloc(forget_block(old), size), CALLER);
}

static void *our_reallocarray(void *old, size_t count, size_t size)
{
	if (SHOULD_FAIL("reallocarray", ENOMEM))
		return NULL;
	return note_block(reallocarray(forget_block(old), count, size), CALLER);
}

static void *our_aligned_alloc(size_t alignment, size_t size)
{
	return SHOULD_FAIL("aligned_alloc", ENOMEM) ?
		       NULL :
		       note_block(aligned_alloc(alignment, size), CALLER);
}

static char *our_strdup(const char *text)
{
	return SHOULD_FAIL("strdup", ENOMEM) ? NULL : note_block(strdup(text), CALLER);
}

static void our_free(void *block)
{
	free(forget_block(block));
}

static void *note_mapping(void *address, size_t growth)
{
	mapped += address == MAP_FAILED ? 0 : (long)growth;
	return address;
}

static void *our_mmap(void *hint, size_t size, int protection, int flags, int fd, off_t offset)
{
	if (SHOULD_FAIL("mmap", ENOMEM))
		return MAP_FAILED;
	return note_mapping(mmap(hint, size, protection, flags, fd, offset),
			    flags & MAP_FIXED ? 0 : size);
}

static void *our_mremap(void *old, size_t old_size, size_t size, int flags)
{
	if (SHOULD_FAIL("mremap", ENOMEM))
		return MAP_FAILED;
	return note_mapping(mremap(old, old_size, size, flags), size - old_size);
}

static int our_munmap(void *address, size_t size)
{
	mapped -= (long)size;
	return munmap(address, size);
}

static int our_epoll_ctl(int set, int op, int fd, struct epoll_event *event)
{
	return op == EPOLL_CTL_ADD && SHOULD_FAIL("epoll_ctl", ENOMEM) ?
		       -1 :
		       epoll_ctl(set, op, fd, event);
}

/* The socket's buffer is made small, so that long messages also have to be queued. */
static int our_socket(int family, int type, int protocol)
{
	int fd = SHOULD_FAIL("socket", ENFILE) ? -1 : socket(family, type, protocol);

	if (fd >= 0 && family != AF_UNIX)
		setsockopt(fd, SOL_SOCKET, SO_SNDBUF, &(int){ SEND_BUFFER }, sizeof(int));
	return fd;
}

/* The libraries create no file this way, and so pass no mode. */
static int our_open(const char *path, int flags)
{
	return SHOULD_FAIL("open", ENFILE) ? -1 : open(path, flags);
}

/* Fail in the real dlopen(), so that dlerror() has a message. */
static void *our_dlopen(const char *path, int flags)
{
	return dlopen(SHOULD_FAIL("dlopen", ENOMEM) ? "/dev/null" : path, flags);
}

/* No name is looked up, whatever has failed before. */
static int our_getaddrinfo(const char *name, const char *service, const struct addrinfo *hints,
			   struct addrinfo **list)
{
	struct addrinfo numeric = *hints;

	numeric.ai_flags |= AI_NUMERICHOST;
	return SHOULD_FAIL("getaddrinfo", ENOMEM) ? EAI_MEMORY :
						    getaddrinfo(name, service, &numeric, list);
}

static long our_syscall(long number, long a, long b, long c, long d, long e, long f)
{
	static const struct {
		long number;
		const char *name;
		int error;
		bool polls;
	} raw[] = {
		{ SYS_epoll_pwait, "epoll_pwait", EINTR, true },
		{ SYS_membarrier, "membarrier", ENOMEM, false },
		{ SYS_ppoll, "ppoll", ENOMEM, true },
		{ SYS_recvfrom, "recvfrom", ENOMEM, true },
		{ SYS_recvmsg, "recvmsg", ENOMEM, true },
		{ SYS_sched_getattr, "sched_getattr", EPERM, false },
		{ SYS_sched_setattr, "sched_setattr", EPERM, false },
		{ SYS_sendmsg, "sendmsg", ENOBUFS, false },
		{ SYS_sendto, "sendto", ENOBUFS, false },
	};

	for (size_t i = 0; i < COUNT(raw); i++)
		if (raw[i].number == number &&
		    should_fail(CALLER, raw[i].name, raw[i].error, raw[i].polls))
			return -1;
	return syscall(number, a, b, c, d, e, f);
}

/* The rest, with what each returns, its errno, and whether it polls. */
#define PLAIN_CALLS(X)                              \
	X(__register_atfork, ENOMEM, ENOMEM, false) \
	X(accept4, -1, ENFILE, false)               \
	X(bind, -1, ENOMEM, false)                  \
	X(connect, -1, ENOBUFS, false)              \
	X(epoll_create1, -1, ENFILE, false)         \
	X(epoll_wait, -1, EINTR, true)              \
	X(eventfd, -1, ENFILE, false)               \
	X(fcntl, -1, ENOMEM, false)                 \
	X(flock, -1, ENOLCK, false)                 \
	X(fopen, 0, ENFILE, false)                  \
	X(fstat, -1, ENOMEM, false)                 \
	X(fstatfs, -1, ENOMEM, false)               \
	X(fsync, -1, EIO, false)                    \
	X(ftruncate, -1, ENOSPC, false)             \
	X(getifaddrs, -1, ENOMEM, false)            \
	X(getpeername, -1, ENOBUFS, false)          \
	X(getrandom, -1, EAGAIN, false)             \
	X(getsockname, -1, ENOBUFS, false)          \
	X(getsockopt, -1, ENOBUFS, false)           \
	X(if_nametoindex, 0, ENFILE, false)         \
	X(ioctl, -1, ENOMEM, true)                  \
	X(link, -1, ENOSPC, false)                  \
	X(listen, -1, ENOBUFS, false)               \
	X(madvise, -1, EAGAIN, false)               \
	X(memfd_create, -1, ENFILE, false)          \
	X(mkdir, -1, ENOSPC, false)                 \
	X(mkostemp, -1, ENFILE, false)              \
	X(poll, -1, ENOMEM, true)                   \
	X(ppoll, -1, ENOMEM, true)                  \
	X(process_vm_readv, -1, ENOMEM, false)      \
	X(process_vm_writev, -1, ENOMEM, false)     \
	X(pthread_create, EAGAIN, EAGAIN, false)    \
	X(readlink, -1, ENOMEM, false)              \
	X(recv, -1, ENOMEM, true)                   \
	X(recvmsg, -1, ENOMEM, false)               \
	X(sendmsg, -1, ENOBUFS, false)              \
	X(setsockopt, -1, ENOMEM, false)            \
	X(stat, -1, ENOMEM, false)                  \
	X(tsearch, 0, ENOMEM, false)

/* Calls of OpenSSL that allocate. Each returns 0 when it fails. */
#define OPENSSL_CALLS(X)            \
	X(BIO_meth_new)             \
	X(BIO_new)                  \
	X(EVP_CIPHER_CTX_new)       \
	X(EVP_CipherInit_ex)        \
	X(OPENSSL_hexstr2buf)       \
	X(OPENSSL_init_crypto)      \
	X(RAND_priv_bytes)          \
	X(SHA256)                   \
	X(SSL_CTX_new)              \
	X(SSL_CTX_set_ciphersuites) \
	X(SSL_new)                  \
	X(SSL_set_ex_data)          \
	X(SSL_write_ex)

/* All their arguments are words, and travel in registers. */
#define DEFINE(function, failure, error, polls)                                                \
	static long our_##function(long a, long b, long c, long d, long e, long f)             \
	{                                                                                      \
		void (*volatile real)(void) = (void (*)(void))(function);                      \
                                                                                               \
		if (should_fail(CALLER, #function, error, polls))                              \
			return failure;                                                        \
		return ((long (*)(long, long, long, long, long, long))real)(a, b, c, d, e, f); \
	}
PLAIN_CALLS(DEFINE)

/* The test is not linked with OpenSSL, which only some providers need. */
static void *in_openssl(const char *name)
{
	return dlsym(dlopen("libdapltcp.so.2", RTLD_NOW | RTLD_NOLOAD), name);
}

#define DEFINE_OPENSSL(function)                                                          \
	static long our_##function(long a, long b, long c, long d, long e, long f)        \
	{                                                                                 \
		long (*real)(long, long, long, long, long, long) = in_openssl(#function); \
                                                                                          \
		return SHOULD_FAIL(#function, ENOMEM) ? 0 : real(a, b, c, d, e, f);       \
	}
OPENSSL_CALLS(DEFINE_OPENSSL)

#define ENTRY(function)                                                       \
	{                                                                     \
		.name = #function, .stand_in = (void (*)(void))our_##function \
	}
#define PLAIN_ENTRY(function, ...) ENTRY(function),
#define OPENSSL_ENTRY(function) ENTRY(function),

void (*wrapper_for(const char *name))(void)
{
	static const struct {
		const char *name;
		void (*stand_in)(void);
	} table[] = { ENTRY(aligned_alloc),
		      ENTRY(calloc),
		      ENTRY(dlopen),
		      ENTRY(epoll_ctl),
		      ENTRY(free),
		      ENTRY(getaddrinfo),
		      ENTRY(malloc),
		      ENTRY(mmap),
		      ENTRY(mremap),
		      ENTRY(munmap),
		      ENTRY(open),
		      ENTRY(realloc),
		      ENTRY(reallocarray),
		      ENTRY(socket),
		      ENTRY(strdup),
		      ENTRY(syscall),
		      PLAIN_CALLS(PLAIN_ENTRY) OPENSSL_CALLS(OPENSSL_ENTRY) };

	for (size_t i = 0; i < COUNT(table); i++)
		if (!strcmp(table[i].name, name))
			return table[i].stand_in;
	return NULL;
}
