/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * libdaplauto: one adapter with both links. Zones, keys and shared queues are those of its shm
 * device, so all that is left to do here is to choose a link for each connection.
 */
#include <errno.h>
#include <stdlib.h>

#include "providers/shm/shm.h"
#include "providers/tcp/tcp.h"

enum {
	/* Those of shm but `users`, since other users can come by tcp; then those that tcp adds. */
	FIRST_TCP_PARAM = SHM_PARAM_USERS,
	PARAMS = FIRST_TCP_PARAM + TCP_PARAM_IMMED,
	/* Polls in a row that shm may satisfy before the sockets get their system call. */
	SHM_STREAK = 16,
	PORT_TRIES = 16,
};

_Static_assert((int)PARAMS <= ADAPL_MAX_PARAMS, "too many parameters");
_Static_assert((int)SHM_PRIVATE_DATA <= TCP_PRIVATE_DATA, "shm sets the adapter's limit");

struct adapter {
	struct shm_device shm;
	struct tcp_device tcp;
	unsigned int streak;
	bool sleeps_on_sockets;
};

struct listener {
	struct adapl_listener base;
	struct adapl_listener *shm, *tcp;
};

static struct adapl_param params[PARAMS + 1];

static struct adapter *adapter_of(struct adapl_device *dev)
{
	return adapl_container_of(dev, struct adapter, shm.soft.dev);
}

/* A datagram endpoint is tcp's, and has a port of shm's beside it. */
static bool is_tcp(struct adapl_conn *conn)
{
	return soft_conn_of(conn)->link == &tcp_link || soft_is_datagram(conn);
}

static int open_device(struct adapl_ia *ia, const struct adapl_config *config,
		       struct adapl_device **out)
{
	struct adapter *adapter = calloc(1, sizeof(*adapter));
	struct adapl_config shm_config = *config;
	int err;

	if (!adapter)
		return ENOMEM;
	shm_config.where = config->netdev;
	shm_config.value[SHM_PARAM_USERS] = "same";
	adapter->shm.has_fallback = true;
	err = shm_device_init(&adapter->shm, ia, &shm_config);
	if (err)
		goto free_adapter;
	err = tcp_device_init(&adapter->tcp, &adapter->shm.soft, adapter->shm.wildcard, false,
			      config->value + FIRST_TCP_PARAM);
	if (!err) {
		*out = &adapter->shm.soft.dev;
		return 0;
	}
	shm_device_destroy(&adapter->shm);
free_adapter:
	adapl_free(adapter);
	return err;
}

static void close_device(struct adapl_device *dev)
{
	struct adapter *adapter = adapter_of(dev);

	tcp_device_destroy(&adapter->tcp);
	shm_device_destroy(&adapter->shm);
	adapl_free(adapter);
}

static int direct_pointer(struct adapl_conn *conn, const DAT_RMR_TRIPLET *remote,
			  DAT_MEM_PRIV_FLAGS access, void **pointer)
{
	return is_tcp(conn) ? EOPNOTSUPP : shm_direct_pointer(conn, remote, access, pointer);
}

/* shm first, so that a neighbour who is already trying does not find tcp alone. */
static int listen_at(struct adapl_device *dev, const union adapl_addr *addr, DAT_CONN_QUAL qual,
		     struct adapl_listener **out)
{
	struct listener *listener = calloc(1, sizeof(*listener));
	int err;

	if (!listener)
		return ENOMEM;
	/* A client that shm has refused does not try tcp, but one that finds no listener does. */
	err = shm_is_shared(shm_device_of(dev)) && shm_can_verify_peers(shm_device_of(dev)) ?
		      shm_listen(dev, addr, qual, &listener->shm) :
		      0;
	if (err)
		goto free_listener;
	err = tcp_listen(&adapter_of(dev)->tcp, addr, qual, &listener->tcp);
	if (!err) {
		*out = listener->tcp->whole = &listener->base;
		if (listener->shm)
			listener->shm->whole = *out;
		return 0;
	}
	if (listener->shm)
		shm_unlisten(listener->shm);
free_listener:
	adapl_free(listener);
	return err;
}

static void unlisten(struct adapl_listener *base)
{
	struct listener *listener = adapl_container_of(base, struct listener, base);

	tcp_unlisten(listener->tcp);
	if (listener->shm)
		shm_unlisten(listener->shm);
	adapl_free(listener);
}

/* With `dir=`, a neighbour in another network namespace has an address that is not ours. */
static int connect_to(struct adapl_qp *qp, const union adapl_addr *addr, DAT_CONN_QUAL qual,
		      struct adapl_private_data data, struct adapl_conn **conn)
{
	struct adapter *adapter = adapter_of(qp->pd->dev);

	if (shm_is_shared(&adapter->shm) && (*adapter->shm.dir || shm_is_local(addr))) {
		int err = shm_connect(qp, addr, qual, data, conn);

		if (err != ECONNREFUSED && err != ECONNABORTED && err != EHOSTUNREACH)
			return err;
	}
	return tcp_connect(&adapter->tcp, qp, addr, qual, data, conn);
}

static int accept_on(struct adapl_conn *conn, struct adapl_qp *qp, struct adapl_private_data data)
{
	return (is_tcp(conn) ? tcp_accept : shm_accept)(conn, qp, data);
}

static void reject(struct adapl_conn *conn, struct adapl_private_data data)
{
	(is_tcp(conn) ? tcp_reject : shm_reject)(conn, data);
}

static void disconnect(struct adapl_conn *conn)
{
	if (soft_is_datagram(conn))
		shm_disconnect(*soft_datagram_local(conn));
	(is_tcp(conn) ? tcp_disconnect : shm_disconnect)(conn);
}

static void free_conn(struct adapl_conn *conn)
{
	if (soft_is_datagram(conn))
		shm_free_conn(*soft_datagram_local(conn));
	(is_tcp(conn) ? tcp_free_conn : shm_free_conn)(conn);
}

/* Both ports have the endpoint's one number. */
static int open_datagram(struct adapl_qp *qp, struct adapl_conn **conn)
{
	int err = EADDRINUSE;

	for (int i = 0; i < PORT_TRIES && err == EADDRINUSE; i++) {
		err = tcp_open_datagram(&adapter_of(qp->pd->dev)->tcp, qp, conn);
		if (err)
			return err;
		err = shm_open_port(qp, soft_datagram_qpn(*conn), soft_datagram_local(*conn));
		if (err) {
			tcp_disconnect(*conn);
			tcp_free_conn(*conn);
		}
	}
	return err == EADDRINUSE ? EAGAIN : err;
}

static bool inject_send(struct adapl_conn *conn, const DAT_LMR_TRIPLET *local)
{
	return soft_conn_of(conn)->link != &tcp_link && shm_inject_send(conn, local);
}

static bool inject_write(struct adapl_conn *conn, const DAT_LMR_TRIPLET *local,
			 const DAT_RMR_TRIPLET *remote)
{
	return soft_conn_of(conn)->link != &tcp_link && shm_inject_write(conn, local, remote);
}

static void signal_requests(struct adapl_conn *conn)
{
	if (is_tcp(conn))
		tcp_signal(conn);
}

static bool poll_device(struct adapl_device *dev)
{
	struct adapter *adapter = adapter_of(dev);
	bool worked = shm_poll(dev);

	if (adapl_list_empty(&adapter->tcp.conns) || (worked && ++adapter->streak % SHM_STREAK))
		return worked;
	return tcp_poll(&adapter->tcp) || worked;
}

/*
 * No call sleeps on both a futex and a socket. While there are sockets the waiter takes those, and
 * neighbours ring the adapter's thread, which passes it on.
 */
static void arm(struct adapl_device *dev, enum adapl_sleeper whom)
{
	struct adapter *adapter = adapter_of(dev);

	tcp_arm(&adapter->tcp, whom);
	if (whom == ADAPL_WAKE_WAITER) {
		adapter->sleeps_on_sockets = !adapl_list_empty(&adapter->tcp.conns);
		if (adapter->sleeps_on_sockets)
			whom = ADAPL_WAKE_THREAD;
	}
	shm_arm(dev, whom);
}

static int sleep_on(struct adapl_device *dev, const struct timespec *timeout)
{
	struct adapter *adapter = adapter_of(dev);

	return adapter->sleeps_on_sockets ? tcp_sleep(&adapter->tcp, timeout) :
					    shm_sleep(dev, timeout);
}

static void wake(struct adapl_device *dev)
{
	struct adapter *adapter = adapter_of(dev);

	if (adapter->sleeps_on_sockets)
		tcp_wake(&adapter->tcp);
	else
		shm_wake(dev);
}

static uint16_t port_of(struct adapl_device *dev, DAT_CONN_QUAL qual)
{
	return tcp_port_of(&adapter_of(dev)->tcp, qual);
}

static void query_traffic(struct adapl_conn *conn, struct adapl_traffic *traffic)
{
	if (is_tcp(conn))
		traffic->link = "tcp";
	else
		shm_query_traffic(conn, traffic);
}

static const struct adapl_transport transport = {
	.abi = ADAPL_TRANSPORT_ABI,
	.name = "auto",
	.params = params,
	.open = open_device,
	.close = close_device,
	.alloc_pd = soft_alloc_pd,
	.free_pd = soft_free_pd,
	.reg_mr = shm_reg_mr,
	.dereg_mr = soft_dereg_mr,
	.alloc_mw = soft_alloc_mw,
	.free_mw = soft_free_mw,
	.alloc_mem = shm_alloc_mem,
	.free_mem = shm_free_mem,
	.direct_pointer = direct_pointer,
	.create_srq = soft_create_srq,
	.destroy_srq = soft_destroy_srq,
	.listen = listen_at,
	.unlisten = unlisten,
	.connect = connect_to,
	.accept = accept_on,
	.reject = reject,
	.disconnect = disconnect,
	.free_conn = free_conn,
	.open_datagram = open_datagram,
	.free_ah = soft_free_ah,
	.post = soft_post,
	.post_recv = soft_post_recv,
	.post_srq = soft_post_srq,
	.signal = signal_requests,
	.poll = poll_device,
	.arm = arm,
	.sleep = sleep_on,
	.wake = wake,
	.inject_send = inject_send,
	.inject_write = inject_write,
	.port_of = port_of,
	.query_traffic = query_traffic,
};

__attribute__((constructor)) static void join_params(void)
{
	memcpy(params, shm_params, FIRST_TCP_PARAM * sizeof(*params));
	memcpy(params + FIRST_TCP_PARAM, tcp_params, TCP_PARAM_IMMED * sizeof(*params));
}

void dat_provider_init(const DAT_PROVIDER_INFO *info, const char *instance_data)
{
	adapl_register(&transport, info, instance_data);
}

void dat_provider_fini(const DAT_PROVIDER_INFO *info)
{
	adapl_unregister(info);
}
