/* SPDX-License-Identifier: BSD-2-Clause */
/* One-sided put and get over any DAT 2.0 adapter. Link with -ldatrma; see dat_rma(7). */
#ifndef DAT_RMA_H
#define DAT_RMA_H

#include <stddef.h>
#include <sys/uio.h>

#include <dat2/udat.h>

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

/* An open adapter. One thread at a time may use it and its peers. */
typedef struct dat_rma DAT_RMA;
typedef struct dat_rma_peer DAT_RMA_PEER;

/* Needs no freeing, and is valid until its peer is disconnected. A zeroed request is complete. */
typedef struct dat_rma_request {
	DAT_RMA_PEER *peer;
	DAT_UINT64 sequence[2];
} DAT_RMA_REQUEST;

/* How many buffers one DAT_RMA can expose at a time. */
#define DAT_RMA_MAX_EXPOSED 256

/* The cause of this thread's last failure in this library, as a line of text. */
const char *dat_rma_error(void);

DAT_RETURN dat_rma_open(const char *adapter, DAT_RMA **rma);
/* Abandons unfinished requests, and frees every peer. */
DAT_RETURN dat_rma_close(DAT_RMA *rma);
const DAT_SOCK_ADDR *dat_rma_address(const DAT_RMA *rma);

/* Given a qualifier of 0, this picks one and stores it. */
DAT_RETURN dat_rma_listen(DAT_RMA *rma, DAT_CONN_QUAL *qualifier);
DAT_RETURN dat_rma_accept(DAT_RMA *rma, DAT_TIMEOUT timeout, DAT_RMA_PEER **peer);
/* Retries while nobody listens. A NULL host means this adapter's own address. */
DAT_RETURN dat_rma_connect(DAT_RMA *rma, const char *host, DAT_CONN_QUAL qualifier,
			   DAT_TIMEOUT timeout, DAT_RMA_PEER **peer);
/* Waits for the peer's requests, and frees the peer whatever the result. */
DAT_RETURN dat_rma_disconnect(DAT_RMA_PEER *peer, DAT_TIMEOUT timeout);

/* Lets every peer read and write a buffer, which must stay mapped until it is withdrawn. */
DAT_RETURN dat_rma_expose(DAT_RMA *rma, DAT_UINT32 tag, void *buffer, size_t length);
DAT_RETURN dat_rma_withdraw(DAT_RMA *rma, DAT_UINT32 tag);
/* Waits until the peer exposes a buffer with this tag. `length` may be NULL. */
DAT_RETURN dat_rma_find(DAT_RMA_PEER *peer, DAT_UINT32 tag, DAT_TIMEOUT timeout, DAT_VADDR *address,
			DAT_VLEN *length);

/*
 * None of these blocks. Local memory need not be registered, and must not be touched until the
 * request is complete. The remote range is contiguous, within one buffer that dat_rma_find()
 * returned. `request` may be NULL.
 */
DAT_RETURN dat_rma_put(DAT_RMA_PEER *peer, const void *local, size_t length, DAT_VADDR remote,
		       DAT_RMA_REQUEST *request);
DAT_RETURN dat_rma_get(DAT_RMA_PEER *peer, void *local, size_t length, DAT_VADDR remote,
		       DAT_RMA_REQUEST *request);
/* `count` blocks of `length` bytes, whose starts are `stride` bytes apart. */
DAT_RETURN dat_rma_put_strided(DAT_RMA_PEER *peer, const void *local, size_t length,
			       ptrdiff_t stride, size_t count, DAT_VADDR remote,
			       DAT_RMA_REQUEST *request);
DAT_RETURN dat_rma_get_strided(DAT_RMA_PEER *peer, void *local, size_t length, ptrdiff_t stride,
			       size_t count, DAT_VADDR remote, DAT_RMA_REQUEST *request);
/* The array itself is copied. */
DAT_RETURN dat_rma_putv(DAT_RMA_PEER *peer, const struct iovec *iov, size_t count, DAT_VADDR remote,
			DAT_RMA_REQUEST *request);
DAT_RETURN dat_rma_getv(DAT_RMA_PEER *peer, const struct iovec *iov, size_t count, DAT_VADDR remote,
			DAT_RMA_REQUEST *request);
/* The peer gets `value` once this and all earlier puts are visible there. `length` may be 0. */
DAT_RETURN dat_rma_put_notify(DAT_RMA_PEER *peer, const void *local, size_t length,
			      DAT_VADDR remote, DAT_UINT32 value, DAT_RMA_REQUEST *request);
/* Done when all earlier puts are visible at the peer, and all earlier gets have arrived. */
DAT_RETURN dat_rma_fence(DAT_RMA_PEER *peer, DAT_RMA_REQUEST *request);

DAT_RETURN dat_rma_wait(const DAT_RMA_REQUEST *request, DAT_TIMEOUT timeout);
/* Waits for all of them even if one fails, and gives the first failure. */
DAT_RETURN dat_rma_wait_all(const DAT_RMA_REQUEST *requests, size_t count, DAT_TIMEOUT timeout);
DAT_RETURN dat_rma_test(const DAT_RMA_REQUEST *request, DAT_BOOLEAN *done);
/* The oldest notification from one peer, or from any. */
DAT_RETURN dat_rma_wait_notify(DAT_RMA_PEER *peer, DAT_TIMEOUT timeout, DAT_UINT32 *value);
DAT_RETURN dat_rma_wait_notify_any(DAT_RMA *rma, DAT_TIMEOUT timeout, DAT_RMA_PEER **peer,
				   DAT_UINT32 *value);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif

#endif
