/* SPDX-License-Identifier: BSD-2-Clause */
/* Linked into a copy of dapltest (ld --wrap), to be the faulty or strict adapter that $FAULT names.
 */
#include <err.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include <dat2/udat.h>

#define WRAP(call) __typeof__(call) __real_##call, __wrap_##call

WRAP(dat_cno_wait);
WRAP(dat_cr_accept);
WRAP(dat_ep_connect);
WRAP(dat_ep_create);
WRAP(dat_ep_post_rdma_read);
WRAP(dat_ep_post_rdma_write);
WRAP(dat_ep_post_recv);
WRAP(dat_ep_post_send);
WRAP(dat_pz_free);
WRAP(dat_rsp_create);

enum {
	MAX_EPS = 64,
	MAX_SEGMENTS = 8,
	PADDED_SIZE = 56,
};

/* With --local, both ends see these counts, and make their endpoints in the same order. */
static struct counts {
	atomic_uint receives, sends;
} (*counts)[MAX_EPS];
static DAT_EP_HANDLE eps[MAX_EPS];
static unsigned int num_eps;
static pid_t client;

static bool fault(const char *name)
{
	const char *chosen = getenv("FAULT");

	return chosen && !strcmp(chosen, name);
}

__attribute__((constructor)) static void share_counts(void)
{
	client = getpid();
	counts = mmap(NULL, 2 * sizeof(*counts), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS,
		      -1, 0);
	if (counts == MAP_FAILED)
		err(EXIT_FAILURE, "mmap");
}

static struct counts *counts_of(DAT_EP_HANDLE ep, bool own)
{
	unsigned int i = 0;

	while (eps[i] != ep)
		i++;
	return &counts[(getpid() == client) == own][i];
}

DAT_RETURN __wrap_dat_ep_create(DAT_IA_HANDLE ia, DAT_PZ_HANDLE pz, DAT_EVD_HANDLE recv_evd,
				DAT_EVD_HANDLE request_evd, DAT_EVD_HANDLE connect_evd,
				const DAT_EP_ATTR *attr, DAT_EP_HANDLE *ep)
{
	DAT_RETURN ret;

	if (fault("three-eps") && ++num_eps > 3)
		return DAT_CLASS_ERROR | DAT_INSUFFICIENT_RESOURCES;
	ret = __real_dat_ep_create(ia, pz, recv_evd, request_evd, connect_evd, attr, ep);
	if (fault("hardware") && ret == DAT_SUCCESS)
		eps[num_eps++] = *ep;
	return ret;
}

/* A slow receiver exposes a sender that does not wait for it. */
DAT_RETURN __wrap_dat_ep_post_recv(DAT_EP_HANDLE ep, DAT_COUNT count, DAT_LMR_TRIPLET *local,
				   DAT_DTO_COOKIE cookie, DAT_COMPLETION_FLAGS flags)
{
	if (fault("hardware")) {
		usleep(500);
		counts_of(ep, true)->receives++;
	}
	return __real_dat_ep_post_recv(ep, count, local, cookie, flags);
}

static void check_send(DAT_EP_HANDLE ep)
{
	const struct counts *peer = counts_of(ep, false);

	if (getpid() != client && !peer->sends)
		errx(EXIT_FAILURE, "the passive side sent first");
	if (++counts_of(ep, true)->sends > peer->receives)
		errx(EXIT_FAILURE, "a send found no receive");
}

/*
 * Corrupts this end's third transfer of several segments: one bit, the last byte or the order.
 * Returns how many bytes it dropped.
 */
static DAT_SEG_LENGTH corrupt(DAT_COUNT count, DAT_LMR_TRIPLET **local, DAT_LMR_TRIPLET *copy)
{
	static atomic_uint transfers;

	if (count < 2 || count > MAX_SEGMENTS || ++transfers != 3)
		return 0;
	memcpy(copy, *local, (size_t)count * sizeof(*copy));
	if (fault("bit"))
		((char *)(uintptr_t)copy[1].virtual_address)[5] ^= 0x10;
	if (fault("order")) {
		copy[0] = (*local)[1];
		copy[1] = (*local)[0];
	}
	copy[count - 1].segment_length -= fault("short");
	*local = copy;
	return fault("short");
}

DAT_RETURN __wrap_dat_ep_post_send(DAT_EP_HANDLE ep, DAT_COUNT count, DAT_LMR_TRIPLET *local,
				   DAT_DTO_COOKIE cookie, DAT_COMPLETION_FLAGS flags)
{
	DAT_LMR_TRIPLET copy[MAX_SEGMENTS];

	if (fault("hardware"))
		check_send(ep);
	corrupt(count, &local, copy);
	return __real_dat_ep_post_send(ep, count, local, cookie, flags);
}

DAT_RETURN __wrap_dat_ep_post_rdma_write(DAT_EP_HANDLE ep, DAT_COUNT count, DAT_LMR_TRIPLET *local,
					 DAT_DTO_COOKIE cookie, const DAT_RMR_TRIPLET *remote,
					 DAT_COMPLETION_FLAGS flags)
{
	DAT_LMR_TRIPLET copy[MAX_SEGMENTS];

	corrupt(count, &local, copy);
	return __real_dat_ep_post_rdma_write(ep, count, local, cookie, remote, flags);
}

DAT_RETURN __wrap_dat_ep_post_rdma_read(DAT_EP_HANDLE ep, DAT_COUNT count, DAT_LMR_TRIPLET *local,
					DAT_DTO_COOKIE cookie, const DAT_RMR_TRIPLET *remote,
					DAT_COMPLETION_FLAGS flags)
{
	DAT_LMR_TRIPLET copy[MAX_SEGMENTS];
	DAT_RMR_TRIPLET from = *remote;

	from.segment_length -= corrupt(count, &local, copy);
	return __real_dat_ep_post_rdma_read(ep, count, local, cookie, &from, flags);
}

/* A handshake starts with 8 bytes of magic and a big-endian version of 4. */
static DAT_COUNT alter_handshake(unsigned char *copy, const void *handshake, DAT_COUNT size)
{
	memset(copy, 0xee, PADDED_SIZE);
	memcpy(copy, handshake, (size_t)size);
	if (fault("version"))
		copy[11] = 99;
	return fault("hardware") ? PADDED_SIZE : size;
}

DAT_RETURN __wrap_dat_ep_connect(DAT_EP_HANDLE ep, DAT_IA_ADDRESS_PTR address, DAT_CONN_QUAL qual,
				 DAT_TIMEOUT timeout, DAT_COUNT size, DAT_PVOID data, DAT_QOS qos,
				 DAT_CONNECT_FLAGS flags)
{
	unsigned char copy[PADDED_SIZE];

	size = alter_handshake(copy, data, size);
	return __real_dat_ep_connect(ep, address, qual, timeout, size, copy, qos, flags);
}

DAT_RETURN __wrap_dat_cr_accept(DAT_CR_HANDLE cr, DAT_EP_HANDLE ep, DAT_COUNT size, DAT_PVOID data)
{
	unsigned char copy[PADDED_SIZE];

	size = alter_handshake(copy, data, size);
	return __real_dat_cr_accept(cr, ep, size, copy);
}

DAT_RETURN __wrap_dat_cno_wait(DAT_CNO_HANDLE cno, DAT_TIMEOUT timeout, DAT_EVD_HANDLE *evd)
{
	if (fault("no-cno"))
		return DAT_CLASS_ERROR | DAT_NOT_IMPLEMENTED;
	return __real_dat_cno_wait(cno, timeout, evd);
}

DAT_RETURN __wrap_dat_rsp_create(DAT_IA_HANDLE ia, DAT_CONN_QUAL qualifier, DAT_EP_HANDLE ep,
				 DAT_EVD_HANDLE evd, DAT_RSP_HANDLE *rsp)
{
	if (fault("no-rsp"))
		return DAT_CLASS_ERROR | DAT_NOT_IMPLEMENTED;
	return __real_dat_rsp_create(ia, qualifier, ep, evd, rsp);
}

DAT_RETURN __wrap_dat_pz_free(DAT_PZ_HANDLE pz)
{
	if (fault("no-free"))
		return DAT_CLASS_ERROR | DAT_INTERNAL_ERROR;
	return __real_dat_pz_free(pz);
}
