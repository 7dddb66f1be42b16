/* SPDX-License-Identifier: BSD-2-Clause */
/* Sockets: their ports, their options, and what the kernel knows of their peers. */
#include <errno.h>
#include <linux/net_tstamp.h>
#include <linux/sockios.h>
#include <linux/tcp.h>
#include <sys/ioctl.h>
#include <sys/param.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "providers/tcp/tcp.h"

/* Since Linux 6.15. */
#ifndef TCP_RTO_MAX_MS
#define TCP_RTO_MAX_MS 44
#endif

enum {
	/* The most seconds that it allows between two retransmissions or probes. */
	MAX_RTO = 120,
	REPORT_BATCH = 64,
};

uint16_t tcp_port_of(const struct tcp_device *dev, DAT_CONN_QUAL qual)
{
	/* Port 0 would mean any port. */
	return adapl_port_of(qual, dev->direct_ports ? 1 : IPPORT_RESERVED);
}

static void set_option(int fd, int level, int name, unsigned int value)
{
	setsockopt(fd, level, name, &value, sizeof(value));
}

/* The probes of an idle connection end early, because the kernel's long timers run late. */
void tcp_set_options(const struct tcp_device *dev, int fd)
{
	unsigned int idle = MAX(dev->timeout / 3, 1), interval = MAX(dev->timeout / 6, 1);

	set_option(fd, IPPROTO_TCP, TCP_NODELAY, true);
	set_option(fd, IPPROTO_TCP, TCP_KEEPIDLE, idle);
	set_option(fd, IPPROTO_TCP, TCP_KEEPINTVL, interval);
	set_option(fd, IPPROTO_TCP, TCP_KEEPCNT, MAX((dev->timeout * 5 / 6 - idle) / interval, 1));
	set_option(fd, SOL_SOCKET, SO_KEEPALIVE, true);
	set_option(fd, IPPROTO_TCP, TCP_RTO_MAX_MS, MIN(interval, MAX_RTO) * 1000);
}

int tcp_connect_socket(const struct tcp_device *dev, const union adapl_addr *addr, uint16_t port)
{
	const union adapl_addr *own = &dev->domain.dev->base.addr;
	union adapl_addr to = *addr;
	int fd = !dev->wildcard && own->sa.sa_family == to.sa.sa_family ?
			 adapl_socket_bound(SOCK_STREAM, own, 0) :
			 adapl_socket_new(to.sa.sa_family, SOCK_STREAM);
	int err;

	if (fd < 0)
		return fd;
	tcp_set_options(dev, fd);
	adapl_addr_set_port(&to, port);
	if (!connect(fd, &to.sa, adapl_addr_size(&to)) || errno == EINPROGRESS)
		return fd;
	err = errno;
	close(fd);
	return -err;
}

/* A frame should fit one TCP segment. */
uint32_t tcp_max_ulpdu(int fd)
{
	const int overhead = sizeof(tcp_be16) + sizeof(tcp_le32);
	int mss = 0;

	getsockopt(fd, IPPROTO_TCP, TCP_MAXSEG, &mss, &(socklen_t){ sizeof(mss) });
	return MIN(MAX(mss - mss % 4 - overhead, MPA_MIN_ULPDU), MPA_MAX_ULPDU);
}

uint32_t tcp_in_flight(int fd)
{
	int bytes = 0;

	ioctl(fd, SIOCOUTQ, &bytes);
	return bytes;
}

void tcp_report_acks(int fd)
{
	set_option(fd, SOL_SOCKET, SO_TIMESTAMPING,
		   SOF_TIMESTAMPING_TX_ACK | SOF_TIMESTAMPING_OPT_TSONLY);
}

bool tcp_clear_ack_reports(int fd)
{
	int count = 0;

	/* recvmsg() is a cancellation point. */
	while (count < REPORT_BATCH &&
	       syscall(SYS_recvmsg, fd, &(struct msghdr){ 0 }, MSG_ERRQUEUE) >= 0)
		count++;
	return count;
}

void tcp_uncork(int fd)
{
	set_option(fd, IPPROTO_TCP, TCP_NODELAY, true);
}

/*
 * TCP_USER_TIMEOUT would also give up on a live peer that keeps its window shut, as one does that
 * is stopped or has no receive. Such a peer answers every probe before the next is sent.
 */
bool tcp_is_silent(int fd, uint64_t time)
{
	struct tcp_info info = { 0 };

	getsockopt(fd, IPPROTO_TCP, TCP_INFO, &info, &(socklen_t){ sizeof(info) });
	return (info.tcpi_unacked || info.tcpi_probes > 1) &&
	       MIN(info.tcpi_last_ack_recv, info.tcpi_last_data_recv) * ADAPL_MS >= time;
}
