/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * For a link that relies on another for connection set-up and teardown. Each outer connection
 * owns an inner one, which carries only private data and which the core does not know of. Requests
 * of datagram endpoints are the inner link's alone.
 */
#ifndef SOFT_OUTER_H
#define SOFT_OUTER_H

#include <anydapl/soft/conn.h>

/* Prefixes an inner connection's private data, so that a plain adapter detects the mismatch. */
#define SOFT_OUTER_MAGIC "\211anydapl"

/* These get the inner link's reports, with the locks that the core would have. */
struct soft_outer_ops {
	/*
	 * On false the inner link refuses the request, unless it has been rejected, and frees it.
	 */
	bool (*request)(struct adapl_listener *listener, struct soft_conn *inner,
			struct adapl_private_data data);
	void (*established)(struct soft_conn *outer, struct adapl_private_data data);
	/* The inner connection has been disconnected. */
	void (*ended)(struct soft_conn *outer, enum adapl_end_reason why,
		      struct adapl_private_data data);
};

/*
 * The first follows the inner link's `connect` for the endpoint of `outer`. In both, `qp` replaces
 * the endpoint's queues. It starts zeroed, and lasts as long as `inner`.
 */
ADAPL_API void soft_inner_attach(struct soft_conn *inner, struct soft_conn *outer,
				 struct adapl_qp *qp);
ADAPL_API int soft_inner_accept(struct soft_conn *inner, struct soft_conn *outer,
				struct adapl_qp *qp, struct adapl_private_data data);
ADAPL_API void soft_inner_reject(struct soft_conn *inner, struct adapl_private_data data);
/* It may be repeated. soft_conn_destroy() frees the connection. */
ADAPL_API void soft_inner_disconnect(struct soft_conn *inner);

#endif
