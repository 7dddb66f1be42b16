/* SPDX-License-Identifier: BSD-2-Clause */
/* Faults of the device. These cases leave an interface down, or the device removed. */
#include <net/if.h>
#include <spawn.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "test/conformance/fixture.h"

CASE(a_port_that_goes_down_is_reported)
{
	struct ifreq request = { .ifr_name = "roce0" };
	int fd = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);

	CHECK(fd >= 0 && !ioctl(fd, SIOCGIFFLAGS, &request));
	request.ifr_flags &= ~IFF_UP;
	CHECK(!ioctl(fd, SIOCSIFFLAGS, &request));
	EQ(ASYNC(expect_event(s->async_evd, DAT_ASYNC_ERROR_IA_CATASTROPHIC)).dat_handle, s->ia);
}

/* The command ends only when this process has, since librdmacm never closes a device. */
static void start_removal(const struct side *s)
{
	const char *device = attribute(s, "DAT_IB_DEVICE_NAME");
	const char *argv[] = { "rdma", "link", "delete", device, NULL };
	pid_t child;

	EQ(posix_spawnp(&child, argv[0], NULL, NULL, (char **)argv, environ), 0);
}

static void expect_removal(const struct side *s)
{
	DAT_EVENT event = expect_event(s->async_evd, DAT_ASYNC_ERROR_IA_CATASTROPHIC);

	EQ(ASYNC(event).dat_handle, s->ia);
	EQ(ASYNC(event).reason, DAT_IA_CATASTROPHIC_ERROR);
}

/* An adapter with a datagram endpoint that holds a receive, and a lookup that has no answer. */
static struct side *start_datagrams(struct side *server)
{
	struct side *s = open_side();

	s->ep_attr.service_type = (int)DAT_IB_SERVICE_TYPE_UD;
	s->ep_attr.max_message_size = 256;
	renew_ep(s);
	OK(post_recv(s->ep, whole(new_buf(s, 100)), 1));
	OK(dat_ep_connect(s->ep, server->attr.ia_address_ptr, listen_on(server),
			  DAT_TIMEOUT_INFINITE, 0, NULL, DAT_QOS_BEST_EFFORT,
			  DAT_CONNECT_DEFAULT_FLAG));
	expect_event(server->cr_evd, DAT_IB_UD_CONNECTION_REQUEST_EVENT);
	return s;
}

static void expect_datagrams_ended(struct side *s)
{
	expect_removal(s);
	expect_event(s->conn_evd, DAT_IB_UD_CONNECTION_ERROR_EVENT);
	expect_status(s->recv_evd, 1, DAT_DTO_ERR_FLUSHED);
	OK(post_recv(s->ep, whole(new_buf(s, 100)), 2));
	expect_status(s->recv_evd, 2, DAT_DTO_ERR_FLUSHED);
}

CASE(a_removed_device_ends_everything)
{
	struct side *peer = connected_peer(s), *idle = open_bare();
	struct side *datagrams = has(s, "DAT_IB_UD") ? start_datagrams(peer) : NULL;
	struct side second = *s;
	struct waiter *waiter;

	/* An endpoint with EVDs of its own has another worker. */
	second.recv_evd = second.request_evd = new_evd(s, 8, DAT_EVD_DTO_FLAG);
	second.conn_evd = new_evd(s, 8, DAT_EVD_CONNECTION_FLAG);
	second.ep = new_ep(&second);
	connected_peer(&second);
	OK(post_recv(second.ep, whole(new_buf(s, 8)), 3));
	OK(post_recv(s->ep, whole(new_buf(s, 8)), 1));
	OK(post_recv(peer->ep, whole(new_buf(peer, 8)), 2));
	waiter = wait_on_evd(s->recv_evd, 1);
	start_removal(s);

	OK(wait_result(waiter));
	EQ(DTO(waiter->event).status, DAT_DTO_ERR_FLUSHED);
	expect_status(peer->recv_evd, 2, DAT_DTO_ERR_FLUSHED);
	/* One end may see the other's disconnect first. */
	expect_ending(s->conn_evd, s->ep);
	expect_ending(peer->conn_evd, peer->ep);
	expect_status(second.recv_evd, 3, DAT_DTO_ERR_FLUSHED);
	expect_ending(second.conn_evd, second.ep);
	expect_removal(s);
	expect_removal(peer);
	expect_removal(idle);
	if (datagrams)
		expect_datagrams_ended(datagrams);

	OK(dat_ep_reset(s->ep));
	if (start_connect(s->ep, peer, peer->qual) == DAT_SUCCESS)
		expect_connection(s->conn_evd, DAT_CONNECTION_EVENT_UNREACHABLE, s->ep);
	expect_empty(s->async_evd);
	close_side(peer);
	close_side(s);
}
