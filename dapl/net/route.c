/* SPDX-License-Identifier: BSD-2-Clause */
/* Asking the kernel's routing tables for the source address of the default route. */
#include <errno.h>
#include <linux/rtnetlink.h>
#include <sys/socket.h>

#include "dapl/net/net.h"

struct request {
	struct nlmsghdr header;
	struct rtmsg route;
	struct rtattr attr;
	unsigned char destination[sizeof(struct in6_addr)];
};

static size_t size_of(int family)
{
	return family == AF_INET6 ? sizeof(struct in6_addr) : sizeof(struct in_addr);
}

/*
 * As `ip route get` does, for the first global address, 1.0.0.0 or 2000::. Unlike a dump of the
 * routes, that applies metrics, policy rules and the kernel's choice of a source. No packet leaves.
 */
static int send_query(int fd, int family)
{
	struct request request = {
		.header.nlmsg_len = offsetof(struct request, destination) + size_of(family),
		.header.nlmsg_type = RTM_GETROUTE,
		.header.nlmsg_flags = NLM_F_REQUEST,
		.route = { .rtm_family = family, .rtm_dst_len = 8 * size_of(family) },
		.attr = { RTA_LENGTH(size_of(family)), RTA_DST },
		.destination = { family == AF_INET6 ? 0x20 : 1 },
	};
	struct iovec iov = { &request, request.header.nlmsg_len };

	return sendmsg(fd, &(struct msghdr){ .msg_iov = &iov, .msg_iovlen = 1 }, 0) < 0 ? errno : 0;
}

int adapl_route_source(int fd, int family, union adapl_addr *addr)
{
	union {
		struct nlmsghdr header;
		char bytes[4096];
	} reply;
	const struct rtmsg *route = NLMSG_DATA(&reply.header);
	int left, err = send_query(fd, family);
	ssize_t size;

	if (err)
		return err;
	/* The kernel has answered by the time that the request is sent. */
	size = recv(fd, &reply, sizeof(reply), MSG_DONTWAIT);
	if (size < 0)
		return errno;
	if ((size_t)size < NLMSG_SPACE(sizeof(*route)) || reply.header.nlmsg_len > (size_t)size ||
	    reply.header.nlmsg_type != RTM_NEWROUTE || route->rtm_type != RTN_UNICAST)
		return ENETUNREACH;
	left = (int)RTM_PAYLOAD(&reply.header);
	for (const struct rtattr *attr = RTM_RTA(route); RTA_OK(attr, left);
	     attr = RTA_NEXT(attr, left)) {
		if (attr->rta_type != RTA_PREFSRC || RTA_PAYLOAD(attr) != size_of(family))
			continue;
		*addr = (union adapl_addr){ .in6.sin6_family = family };
		memcpy(family == AF_INET6 ? (void *)&addr->in6.sin6_addr : &addr->in.sin_addr,
		       RTA_DATA(attr), size_of(family));
		return 0;
	}
	return ENETUNREACH;
}
