/* SPDX-License-Identifier: BSD-2-Clause */
/* Fixtures that make and bind RMRs. */
#ifndef CONFORM_WINDOW_H
#define CONFORM_WINDOW_H

#include "test/conformance/fixture.h"

#define BIND(event) ((event).event_data.rmr_completion_event_data)
#define LOCAL_RIGHTS (DAT_MEM_PRIV_LOCAL_READ_FLAG | DAT_MEM_PRIV_LOCAL_WRITE_FLAG)
#define REMOTE_RIGHTS (DAT_MEM_PRIV_REMOTE_READ_FLAG | DAT_MEM_PRIV_REMOTE_WRITE_FLAG)

bool has_scope(const struct side *s, DAT_RMR_SCOPE scope);
/* Skips the case if the provider has no such RMR. DAT_RMR_SCOPE_ANY takes either. */
DAT_RMR_HANDLE new_rmr(const struct side *s, DAT_RMR_SCOPE scope);
/* New memory that a peer can reach only through a window. */
struct buf private_buf(const struct side *s, size_t size);
struct buf part_of(struct buf buf, size_t offset, size_t length);
/* Binds to all of `view`, and puts the window's key in it. An empty view unbinds. */
DAT_RETURN post_bind(DAT_EP_HANDLE ep, DAT_RMR_HANDLE rmr, struct buf *view,
		     DAT_MEM_PRIV_FLAGS rights, uint64_t id, DAT_COMPLETION_FLAGS flags);
void expect_bind(DAT_EVD_HANDLE evd, DAT_RMR_HANDLE rmr, uint64_t id,
		 DAT_DTO_COMPLETION_STATUS status);
/* As post_bind() on `s->ep`, and takes the completion. */
struct buf bind_window(const struct side *s, DAT_RMR_HANDLE rmr, struct buf view,
		       DAT_MEM_PRIV_FLAGS rights);
DAT_RMR_PARAM query_rmr(DAT_RMR_HANDLE rmr);

/*
 * For both ends of a PAIR. The active one posts a request to `target`, which breaks the connection,
 * and both reset their endpoints.
 */
void expect_denied(const struct side *s, enum kind kind, DAT_RMR_TRIPLET target);

#ifndef FIXTURE_SOURCE
#define new_rmr(...) AT(new_rmr(__VA_ARGS__))
#define private_buf(...) AT(private_buf(__VA_ARGS__))
#define expect_bind(...) AT(expect_bind(__VA_ARGS__))
#define bind_window(...) AT(bind_window(__VA_ARGS__))
#define query_rmr(...) AT(query_rmr(__VA_ARGS__))
#define expect_denied(...) AT(expect_denied(__VA_ARGS__))
#endif

#endif
