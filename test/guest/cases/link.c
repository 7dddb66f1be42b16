/* SPDX-License-Identifier: BSD-2-Clause */
/* Faults of the device. These cases leave Soft-RoCE's interface down, or the device gone. */
#include <net/if.h>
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

/* The removal waits until the adapter is closed. */
CASE(removal_breaks_connections)
{
	struct side *peer = connected_peer(s);
	pid_t child;

	OK(post_recv(s->ep, whole(new_buf(s, 8)), 1));
	child = fork_child();
	if (!child) {
		execlp("rdma", "rdma", "link", "delete", adapter_name, NULL);
		_exit(1);
	}
	expect_event(s->async_evd, DAT_ASYNC_ERROR_IA_CATASTROPHIC);
	expect_ending(s->conn_evd, s->ep);
	expect_status(s->recv_evd, 1, DAT_DTO_ERR_FLUSHED);
	close_side(peer);
	close_side(s);
	expect_child_success(child);
}
