/* SPDX-License-Identifier: BSD-2-Clause */
/* Faults of the device. These cases leave Soft-RoCE's interface down. */
#include <net/if.h>
#include <sys/ioctl.h>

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
