/* SPDX-License-Identifier: BSD-2-Clause */
/* The engine as a transport: its table, its devices and its protection domains. */
#include <stdlib.h>

#include "providers/soft/engine.h"

static const struct adapl_caps engine_caps = {
	.max_conns = 1 << 16,
	.max_pds = 1 << 16,
	.max_mrs = SOFT_MAX_MRS,
	.max_mws = SOFT_MAX_MWS,
	.max_srqs = 1 << 16,
	.max_depth = ADAPL_MAX_DEPTH,
	.max_srq_depth = ADAPL_MAX_DEPTH,
	.max_sge = ADAPL_MAX_SGE,
	.max_read_sge = ADAPL_MAX_SGE,
	.max_reads_in = 128,
	.max_reads_out = 128,
	.max_message = UINT32_C(1) << 31,
	.max_private_data = ADAPL_MAX_PRIVATE_DATA,
	.mtu = SOFT_MTU,
	.immed_size = sizeof(uint64_t),
	.atomics = true,
	.solicited = true,
	.send_waits = true,
	.delivery_complete = true,
	.passive_sends_first = true,
	.tail_last = true,
	.private_data_exact = true,
};

int soft_choose_address(struct soft_device *dev, const char *where, bool *wildcard)
{
	union adapl_addr *addr = &dev->base.addr;
	int err = where ? adapl_addr_lookup(dev->base.ia, where, addr) : 0;

	if (err)
		return err;
	*wildcard = !where || adapl_addr_is_wildcard(addr);
	if (*wildcard)
		addr->in = (struct sockaddr_in){ AF_INET, 0, { htonl(INADDR_LOOPBACK) }, { 0 } };
	return 0;
}

int soft_open_link(const struct soft_link *link, struct soft_device *dev,
		   const struct adapl_param *params, const struct soft_config *config,
		   struct soft_domain **domain)
{
	struct soft_config own = *config;
	int err;

	for (size_t i = 0; link->params[i].key; i++) {
		own.entry.value[i] = link->params[i].fallback;
		for (size_t j = 0; params[j].key; j++)
			if (!strcmp(params[j].key, link->params[i].key))
				own.entry.value[i] = config->entry.value[j];
	}
	err = link->open(dev, &own, domain);
	if (err)
		return err;
	(*domain)->link = link;
	(*domain)->dev = dev;
	return 0;
}

static int open_device(struct adapl_ia *ia, const struct adapl_config *config,
		       struct adapl_device **out)
{
	struct soft_engine *engine = adapl_alloc_aligned(sizeof(*engine));
	const struct soft_link *link = config->context;
	int err;

	if (!engine)
		return ENOMEM;
	engine->dev.name = link->name;
	engine->dev.base.ia = ia;
	engine->dev.base.caps = engine_caps;
	engine->dev.base.caps.datagrams = link->open_port;
	err = soft_open_link(link, &engine->dev, link->params,
			     &(struct soft_config){ .entry = *config }, &engine->domain);
	if (err)
		goto free_engine;
	err = soft_keys_init(engine);
	if (!err) {
		*out = &engine->dev.base;
		return 0;
	}
	link->close(engine->domain);
free_engine:
	adapl_free(engine);
	return err;
}

static struct soft_domain *domain_of(struct adapl_device *dev)
{
	return soft_engine_of(dev)->domain;
}

static void close_device(struct adapl_device *dev)
{
	domain_of(dev)->link->close(domain_of(dev));
	soft_keys_destroy(soft_engine_of(dev));
	adapl_free(soft_engine_of(dev));
}

static int open_pollset(struct adapl_device *dev, struct adapl_worker *worker,
			struct adapl_pollset **out)
{
	struct soft_pollset *set;
	int err = soft_open_pollset(domain_of(dev), worker, &set);

	if (!err)
		*out = &set->base;
	return err;
}

static void close_pollset(struct adapl_pollset *set)
{
	soft_close_pollset(soft_pollset_of(set));
}

static int alloc_pd(struct adapl_device *dev, struct adapl_pd **out)
{
	struct soft_pd *pd = malloc(sizeof(*pd));

	if (!pd)
		return ENOMEM;
	pd->id = soft_new_id(soft_engine_of(dev));
	*out = &pd->pd;
	return 0;
}

static void free_pd(struct adapl_pd *pd)
{
	adapl_free(adapl_container_of(pd, struct soft_pd, pd));
}

static int alloc_mem(struct adapl_device *dev, size_t length, void **addr)
{
	return domain_of(dev)->link->alloc_mem(domain_of(dev), length, addr);
}

static void free_mem(struct adapl_device *dev, void *addr, size_t length)
{
	domain_of(dev)->link->free_mem(domain_of(dev), addr, length);
}

static int listen_at(struct adapl_device *dev, const union adapl_addr *addr, DAT_CONN_QUAL qual,
		     struct adapl_listener **listener)
{
	return domain_of(dev)->link->listen(domain_of(dev), addr, qual, listener);
}

static int connect_to(struct adapl_qp *qp, const union adapl_addr *addr, DAT_CONN_QUAL qual,
		      struct adapl_private_data data, struct adapl_conn **out)
{
	struct soft_domain *domain = domain_of(qp->pd->dev);
	struct soft_conn *conn;
	int err = domain->link->connect(domain, qp, addr, qual, data, &conn);

	if (!err)
		*out = &conn->base;
	return err;
}

static uint16_t port_of(struct adapl_device *dev, DAT_CONN_QUAL qual)
{
	return domain_of(dev)->link->port_of(domain_of(dev), qual);
}

static void forked(struct adapl_device *dev)
{
	domain_of(dev)->link->forked(domain_of(dev));
}

static void post_recv(struct adapl_conn *base, struct adapl_wr *wr)
{
	(void)wr;
	soft_conn_of(base)->ops->post_recv(soft_conn_of(base));
}

static void signal_requests(struct adapl_conn *base)
{
	struct soft_conn *conn = soft_conn_of(base);

	if (conn->ops->signal)
		conn->ops->signal(conn);
}

static int direct_pointer(struct adapl_conn *base, const DAT_RMR_TRIPLET *remote,
			  DAT_MEM_PRIV_FLAGS access, void **pointer)
{
	struct soft_conn *conn = soft_conn_of(base);

	return conn->ops->direct_pointer ?
		       conn->ops->direct_pointer(conn, remote, access, pointer) :
		       EOPNOTSUPP;
}

static void query_traffic(struct adapl_conn *base, struct adapl_traffic *traffic)
{
	struct soft_conn *conn = soft_conn_of(base);

	traffic->link = conn->domain->link->name;
	if (conn->ops->query_traffic)
		conn->ops->query_traffic(conn, traffic);
}

/* An operation that the link lacks stays NULL, so that the core names it. */
void soft_register(const struct soft_link *link, const DAT_PROVIDER_INFO *info,
		   const char *instance_data)
{
	const bool polls = link->open_pollset;
	const struct adapl_transport transport = {
		.abi = link->abi,
		.name = link->name,
		.params = link->params,
		.context = link,
		.open = link->open ? open_device : NULL,
		.close = link->close ? close_device : NULL,
		.open_pollset = open_pollset,
		.close_pollset = !polls || link->close_pollset ? close_pollset : NULL,
		.alloc_pd = alloc_pd,
		.free_pd = free_pd,
		.reg_mr = soft_reg_mr,
		.dereg_mr = soft_dereg_mr,
		.alloc_mw = soft_alloc_mw,
		.free_mw = soft_free_mw,
		.alloc_mem = link->alloc_mem ? alloc_mem : NULL,
		.free_mem = link->free_mem ? free_mem : NULL,
		.create_srq = soft_create_srq,
		.destroy_srq = soft_destroy_srq,
		.listen = link->listen ? listen_at : NULL,
		.unlisten = link->unlisten,
		.connect = link->connect ? connect_to : NULL,
		.accept = soft_accept,
		.reject = soft_reject,
		.free_conn = soft_free_conn,
		.open_datagram = soft_open_datagram,
		.free_ah = soft_free_ah,
		.port_of = link->port_of ? port_of : NULL,
		.disconnect = soft_disconnect,
		.post = soft_post,
		.post_recv = post_recv,
		.post_srq = soft_post_srq,
		.signal = signal_requests,
		.inject_send = link->inject_send,
		.inject_write = link->inject_write,
		.direct_pointer = link->alloc_mem ? direct_pointer : NULL,
		.query_traffic = query_traffic,
		.poll = polls ? link->poll : soft_default_poll,
		.arm = polls ? link->arm : soft_default_arm,
		.wake = polls ? link->wake : soft_default_wake,
		.sleep = polls ? link->sleep : soft_default_sleep,
		.forked = link->forked ? forked : NULL,
	};

	adapl_register(&transport, info, instance_data);
}
