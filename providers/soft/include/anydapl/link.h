/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The software engine, and the table that a link gives it. The engine is a transport that does all
 * of RDMA: keys, request order, completion, placement, atomics, memory windows and shared receive
 * queues. A link sets up connections, carries messages, says what has arrived and how to sleep.
 *
 * Most links need only <anydapl/soft/channel.h> besides, where the engine also supplies the wire
 * format. A link with a format of its own uses soft/initiator.h and soft/target.h instead.
 *
 * Locks, errors and cancellation are as in <anydapl/transport.h>, for the operation of the same
 * name. A link embeds the structures here in its own, and zeroes them first.
 */
#ifndef SOFT_LINK_H
#define SOFT_LINK_H

#include <anydapl/soft/keys.h>

struct soft_conn;
struct soft_port;

/* An adapter. */
struct soft_device {
	struct adapl_device base;
	const char *name; /* of the link that it was opened with */
	/* SOFT_KEYS zeroed entries. The engine allocates them unless the link's `open` has. */
	struct soft_key *keys;
};

/* A link's part of an adapter. */
struct soft_domain {
	const struct soft_link *link;
	struct soft_device *dev;
	struct soft_pollset *_Atomic sets[ADAPL_MAX_WORKERS]; /* by the worker's index */
	/* Set by a link that has this one set up its connections. See <anydapl/soft/outer.h>. */
	struct soft_domain *outer;
	const struct soft_outer_ops *outer_ops;
};

/* A link's part of a worker. The engine fills it in after `open_pollset`. */
struct soft_pollset {
	struct adapl_pollset base;
	struct soft_domain *domain;
	struct adapl_loop *loop;
	unsigned int num_conns;	      /* that are established */
	struct adapl_list progress;   /* channels with something to send */
	_Atomic uint32_t *window_use; /* see soft_release_key() */
};

struct soft_config {
	struct adapl_config entry; /* its values are in the order of this link's parameters */
	/* Another link serves the peers that this one cannot, so declining a peer is no error. */
	bool shares_adapter;
};

struct soft_link {
	unsigned int abi; /* ADAPL_TRANSPORT_ABI */
	const char *name;
	const struct adapl_param *params;

	/* It sets the device's address, and lowers the capabilities that the link limits. */
	int (*open)(struct soft_device *dev, const struct soft_config *config,
		    struct soft_domain **domain);
	void (*close)(struct soft_domain *domain);

	int (*listen)(struct soft_domain *domain, const union adapl_addr *addr, DAT_CONN_QUAL qual,
		      struct adapl_listener **listener);
	void (*unlisten)(struct adapl_listener *listener);
	int (*connect)(struct soft_domain *domain, struct adapl_qp *qp,
		       const union adapl_addr *addr, DAT_CONN_QUAL qual,
		       struct adapl_private_data data, struct soft_conn **conn);

	/* All six or none. Without them the worker's thread does the work, in watch handlers. */
	int (*open_pollset)(struct soft_domain *domain, struct adapl_worker *worker,
			    struct soft_pollset **set);
	void (*close_pollset)(struct soft_pollset *set);
	bool (*poll)(struct adapl_pollset *set);
	void (*arm)(struct adapl_pollset *set, enum adapl_sleeper whom);
	int (*sleep)(struct adapl_pollset *set, const struct timespec *timeout);
	void (*wake)(struct adapl_pollset *set);

	/* The rest are optional. */

	/* For datagram endpoints. `qpn` is 0 for any number. EADDRINUSE: that one is taken. */
	int (*open_port)(struct soft_domain *domain, uint32_t qpn, struct soft_port **port);
	uint16_t (*port_of)(struct soft_domain *domain, DAT_CONN_QUAL qual);
	void (*forked)(struct soft_domain *domain);

	/* For a link whose initiators can place bytes themselves. */
	bool (*inject_send)(struct adapl_conn *conn, const DAT_LMR_TRIPLET *local);
	bool (*inject_write)(struct adapl_conn *conn, const DAT_LMR_TRIPLET *local,
			     const DAT_RMR_TRIPLET *remote);
	/* Returns once no peer can still be writing through `key`. */
	void (*revoke)(struct soft_domain *domain, uint32_t key);
	/* All three or none. `locate` gives a range's `place` for the key table, or 0. */
	int (*alloc_mem)(struct soft_domain *domain, size_t length, void **addr);
	void (*free_mem)(struct soft_domain *domain, void *addr, size_t length);
	uint64_t (*locate)(struct soft_domain *domain, void *addr, size_t length);
};

/* For dat_provider_init(). `link` must last until dat_provider_fini() calls adapl_unregister(). */
ADAPL_API void soft_register(const struct soft_link *link, const DAT_PROVIDER_INFO *info,
			     const char *instance_data);

/* Resolves `where`. If that is NULL or a wildcard, the address becomes the loopback one. */
ADAPL_API int soft_choose_address(struct soft_device *dev, const char *where, bool *wildcard);

/* A composite link, such as auto, calls these in place of its parts' own operations. */
/* Opens `link`. Its parameters are looked up by key in `config`, which is ordered as `params`. */
ADAPL_API int soft_open_link(const struct soft_link *link, struct soft_device *dev,
			     const struct adapl_param *params, const struct soft_config *config,
			     struct soft_domain **domain);
ADAPL_API int soft_open_pollset(struct soft_domain *domain, struct adapl_worker *worker,
				struct soft_pollset **set);
ADAPL_API void soft_close_pollset(struct soft_pollset *set);

/*
 * Every `revoke` has either this lock or the adapter's, so a holder of both knows that none is
 * running. It may be taken under any other lock.
 */
ADAPL_API void soft_lock_windows(struct soft_device *dev);
ADAPL_API void soft_unlock_windows(struct soft_device *dev);

static inline struct soft_pollset *soft_pollset_of(struct adapl_pollset *set)
{
	return adapl_container_of(set, struct soft_pollset, base);
}

#endif
