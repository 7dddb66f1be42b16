/* SPDX-License-Identifier: BSD-2-Clause */
/* libdaplauto: which link serves which peer. It is shm where that can, and tcp otherwise. */
#include <stdlib.h>

#include <anydapl/soft/datagram.h>

#include "providers/shm/link.h"
#include "providers/tcp/link.h"

enum {
	/* Polls in a row that shm may satisfy before the sockets get their system call. */
	SHM_STREAK = 16,
	PORT_TRIES = 16,
};

struct domain {
	struct soft_domain soft;
	struct soft_domain *shm, *tcp;
};

struct pollset {
	struct soft_pollset soft;
	struct soft_pollset *shm, *tcp;
	unsigned int streak;
	bool sleeps_on_sockets;
};

struct listener {
	struct adapl_listener base;
	struct adapl_listener *shm, *tcp;
};

static struct adapl_param params[ADAPL_MAX_PARAMS + 1];

static struct domain *domain_of(struct soft_domain *soft)
{
	return adapl_container_of(soft, struct domain, soft);
}

static struct pollset *pollset_of(struct adapl_pollset *base)
{
	return adapl_container_of(base, struct pollset, soft.base);
}

static void add_params(const struct soft_link *link)
{
	for (const struct adapl_param *param = link->params; param->key; param++) {
		size_t i = 0;

		while (params[i].key && strcmp(params[i].key, param->key) != 0)
			i++;
		adapl_assert(i < ADAPL_MAX_PARAMS);
		/* Other users come by tcp, with the key. */
		if (!params[i].key && strcmp(param->key, "users") != 0)
			params[i] = *param;
	}
}

__attribute__((constructor)) static void join_params(void)
{
	add_params(&shm_link);
	add_params(&tcp_link);
}

/* tcp opens last, so that the adapter has its address and its attributes. */
static int open_links(struct soft_device *dev, const struct soft_config *config,
		      struct soft_domain **out)
{
	struct domain *domain = calloc(1, sizeof(*domain));
	struct soft_config shared = { config->entry, .shares_adapter = true };
	int err;

	if (!domain)
		return ENOMEM;
	shared.entry.where = config->entry.netdev;
	err = soft_open_link(&shm_link, dev, params, &shared, &domain->shm);
	if (err)
		goto free_domain;
	err = soft_open_link(&tcp_link, dev, params, &shared, &domain->tcp);
	if (!err) {
		*out = &domain->soft;
		return 0;
	}
	shm_link.close(domain->shm);
free_domain:
	adapl_free(domain);
	return err;
}

static void close_links(struct soft_domain *soft)
{
	struct domain *domain = domain_of(soft);

	tcp_link.close(domain->tcp);
	shm_link.close(domain->shm);
	adapl_free(domain);
}

/* shm first, so that a local client that is already trying does not find tcp alone. */
static int listen_at(struct soft_domain *soft, const union adapl_addr *addr, DAT_CONN_QUAL qual,
		     struct adapl_listener **out)
{
	struct listener *listener = calloc(1, sizeof(*listener));
	int err;

	if (!listener)
		return ENOMEM;
	err = shm_link.listen(domain_of(soft)->shm, addr, qual, &listener->shm);
	if (err && err != EOPNOTSUPP)
		goto free_listener;
	err = tcp_link.listen(domain_of(soft)->tcp, addr, qual, &listener->tcp);
	if (!err) {
		*out = listener->tcp->whole = &listener->base;
		if (listener->shm)
			listener->shm->whole = *out;
		return 0;
	}
	if (listener->shm)
		shm_link.unlisten(listener->shm);
free_listener:
	adapl_free(listener);
	return err;
}

static void unlisten(struct adapl_listener *base)
{
	struct listener *listener = adapl_container_of(base, struct listener, base);

	tcp_link.unlisten(listener->tcp);
	if (listener->shm)
		shm_link.unlisten(listener->shm);
	adapl_free(listener);
}

static int connect_to(struct soft_domain *soft, struct adapl_qp *qp, const union adapl_addr *addr,
		      DAT_CONN_QUAL qual, struct adapl_private_data data, struct soft_conn **conn)
{
	int err = shm_link.connect(domain_of(soft)->shm, qp, addr, qual, data, conn);

	if (err != ECONNREFUSED && err != ECONNABORTED && err != EHOSTUNREACH)
		return err;
	return tcp_link.connect(domain_of(soft)->tcp, qp, addr, qual, data, conn);
}

/* Both ports have the endpoint's one number, which has to be a UDP port. */
static int open_ports(struct soft_domain *soft, uint32_t qpn, struct soft_port **port)
{
	int err = EADDRINUSE;

	for (int i = 0; i < PORT_TRIES && err == EADDRINUSE; i++) {
		err = tcp_link.open_port(domain_of(soft)->tcp, qpn, port);
		if (err)
			return err;
		err = shm_link.open_port(domain_of(soft)->shm, (*port)->qpn, &(*port)->next);
		if (err)
			(*port)->ops->close(*port);
	}
	return err;
}

static int open_pollset(struct soft_domain *soft, struct adapl_worker *worker,
			struct soft_pollset **out)
{
	struct pollset *set = adapl_alloc_aligned(sizeof(*set));
	int err;

	if (!set)
		return ENOMEM;
	err = soft_open_pollset(domain_of(soft)->shm, worker, &set->shm);
	if (err)
		goto free_set;
	err = soft_open_pollset(domain_of(soft)->tcp, worker, &set->tcp);
	if (!err) {
		*out = &set->soft;
		return 0;
	}
	soft_close_pollset(set->shm);
free_set:
	adapl_free(set);
	return err;
}

static void close_pollset(struct soft_pollset *soft)
{
	struct pollset *set = pollset_of(&soft->base);

	soft_close_pollset(set->tcp);
	soft_close_pollset(set->shm);
	adapl_free(set);
}

static bool poll_links(struct adapl_pollset *base)
{
	struct pollset *set = pollset_of(base);
	bool worked = shm_link.poll(&set->shm->base);

	if (!set->tcp->num_conns || (worked && ++set->streak % SHM_STREAK))
		return worked;
	return tcp_link.poll(&set->tcp->base) || worked;
}

/*
 * No call sleeps on both a futex and a socket. While there are sockets the waiter sleeps on those,
 * and peers on shm wake the worker's thread, which wakes the waiter.
 */
static void arm(struct adapl_pollset *base, enum adapl_sleeper whom)
{
	struct pollset *set = pollset_of(base);

	tcp_link.arm(&set->tcp->base, whom);
	if (whom == ADAPL_WAKE_WAITER) {
		set->sleeps_on_sockets = set->tcp->num_conns;
		if (set->sleeps_on_sockets)
			whom = ADAPL_WAKE_THREAD;
	}
	shm_link.arm(&set->shm->base, whom);
}

static struct soft_pollset *waiters_set(struct adapl_pollset *base)
{
	return pollset_of(base)->sleeps_on_sockets ? pollset_of(base)->tcp : pollset_of(base)->shm;
}

static int sleep_on(struct adapl_pollset *base, const struct timespec *timeout)
{
	struct soft_pollset *set = waiters_set(base);

	return set->domain->link->sleep(&set->base, timeout);
}

static void wake(struct adapl_pollset *base)
{
	struct soft_pollset *set = waiters_set(base);

	set->domain->link->wake(&set->base);
}

static bool inject_send(struct adapl_conn *conn, const DAT_LMR_TRIPLET *local)
{
	const struct soft_link *link = soft_conn_of(conn)->domain->link;

	return link->inject_send && link->inject_send(conn, local);
}

static bool inject_write(struct adapl_conn *conn, const DAT_LMR_TRIPLET *local,
			 const DAT_RMR_TRIPLET *remote)
{
	const struct soft_link *link = soft_conn_of(conn)->domain->link;

	return link->inject_write && link->inject_write(conn, local, remote);
}

static uint16_t port_of(struct soft_domain *soft, DAT_CONN_QUAL qual)
{
	return tcp_link.port_of(domain_of(soft)->tcp, qual);
}

static void revoke_key(struct soft_domain *soft, uint32_t key)
{
	shm_link.revoke(domain_of(soft)->shm, key);
}

static int alloc_mem(struct soft_domain *soft, size_t length, void **addr)
{
	return shm_link.alloc_mem(domain_of(soft)->shm, length, addr);
}

static void free_mem(struct soft_domain *soft, void *addr, size_t length)
{
	shm_link.free_mem(domain_of(soft)->shm, addr, length);
}

static uint64_t locate(struct soft_domain *soft, void *addr, size_t length)
{
	return shm_link.locate(domain_of(soft)->shm, addr, length);
}

static const struct soft_link auto_link = {
	.abi = ADAPL_TRANSPORT_ABI,
	.name = "auto",
	.params = params,
	.open = open_links,
	.close = close_links,
	.listen = listen_at,
	.unlisten = unlisten,
	.connect = connect_to,
	.open_pollset = open_pollset,
	.close_pollset = close_pollset,
	.poll = poll_links,
	.arm = arm,
	.sleep = sleep_on,
	.wake = wake,
	.open_port = open_ports,
	.port_of = port_of,
	.inject_send = inject_send,
	.inject_write = inject_write,
	.revoke = revoke_key,
	.alloc_mem = alloc_mem,
	.free_mem = free_mem,
	.locate = locate,
};

void dat_provider_init(const DAT_PROVIDER_INFO *info, const char *instance_data)
{
	soft_register(&auto_link, info, instance_data);
}

void dat_provider_fini(const DAT_PROVIDER_INFO *info)
{
	adapl_unregister(info);
}
