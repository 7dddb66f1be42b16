/* SPDX-License-Identifier: BSD-2-Clause */
/* Sockets for connection set-up. */
#include <unistd.h>

#include <anydapl/socket.h>

static void set_option(int fd, int level, int name, unsigned int value)
{
	setsockopt(fd, level, name, &value, sizeof(value));
}

static int close_failed(int fd)
{
	int err = errno;

	close(fd);
	return -err;
}

int adapl_socket_new(int family, int type)
{
	int fd = socket(family, type | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);

	if (fd < 0)
		return -errno;
	if (family == AF_INET6)
		set_option(fd, IPPROTO_IPV6, IPV6_V6ONLY, false);
	/* Also for a connect: the port that a connection happens to get may be a qualifier. */
	if (type == SOCK_STREAM)
		set_option(fd, SOL_SOCKET, SO_REUSEADDR, true);
	return fd;
}

static int bind_new(int type, union adapl_addr addr, uint16_t port)
{
	int fd = adapl_socket_new(addr.sa.sa_family, type);

	if (fd < 0)
		return fd;
	adapl_addr_set_port(&addr, port);
	if (type == SOCK_STREAM && !port)
		set_option(fd, IPPROTO_IP, IP_BIND_ADDRESS_NO_PORT, true);
	return bind(fd, &addr.sa, adapl_addr_size(&addr)) ? close_failed(fd) : fd;
}

int adapl_socket_bound(int type, const union adapl_addr *addr, uint16_t port)
{
	int fd = bind_new(type, addr ? *addr : (union adapl_addr){ .in6.sin6_family = AF_INET6 },
			  port);

	if (!addr && fd == -EAFNOSUPPORT)
		return bind_new(type, (union adapl_addr){ .in.sin_family = AF_INET }, port);
	return fd;
}

/* A socket on all addresses names IPv4 ones in the form of IPv6. */
static uint16_t split_name(union adapl_addr *addr)
{
	uint16_t port = adapl_addr_port(addr);

	if (addr->sa.sa_family == AF_INET6 && IN6_IS_ADDR_V4MAPPED(&addr->in6.sin6_addr)) {
		struct in_addr plain = { addr->in6.sin6_addr.s6_addr32[3] };

		memset(addr, 0, sizeof(*addr));
		addr->in.sin_family = AF_INET;
		addr->in.sin_addr = plain;
	}
	adapl_addr_set_port(addr, 0);
	return port;
}

uint16_t adapl_socket_local_name(int fd, union adapl_addr *addr)
{
	return getsockname(fd, &addr->sa, &(socklen_t){ sizeof(*addr) }) ? 0 : split_name(addr);
}

uint16_t adapl_socket_remote_name(int fd, union adapl_addr *addr)
{
	return getpeername(fd, &addr->sa, &(socklen_t){ sizeof(*addr) }) ? 0 : split_name(addr);
}

int adapl_socket_error(int fd)
{
	int err = 0;

	return getsockopt(fd, SOL_SOCKET, SO_ERROR, &err, &(socklen_t){ sizeof(err) }) ? errno :
											 err;
}

void adapl_socket_close(int fd)
{
	shutdown(fd, SHUT_RDWR);
	close(fd);
}
