/* SPDX-License-Identifier: BSD-2-Clause */
/* Fixtures for cases that run under a profile, or on a device as it is. */
#define FIXTURE_SOURCE
#include <dlfcn.h>
#include <stdlib.h>

#include "test/profile/support.h"

enum {
	SHALLOW = 40,
	/*
	 * Enough to fill a shallow queue again, and to exceed the longest run of unsignaled
	 * requests.
	 */
	EXCESS = 100,
	SPARE = 16,
};

struct profile_control *layer(void)
{
	struct profile_control *control = dlsym(RTLD_DEFAULT, "profile_control");

	if (!control && getenv("VERBS_PROFILE"))
		fail("VERBS_PROFILE is set, but libverbsprofile is not loaded");
	return control;
}

struct profile_control *need_layer(void)
{
	struct profile_control *control = layer();

	if (!control)
		skip("this needs a profile");
	return control;
}

bool is_iwarp(const struct side *s)
{
	return !strcmp(attribute(s, "DAT_VERBS_FABRIC"), "iWARP");
}

static size_t device_depth(const struct side *s)
{
	struct ibv_device **devices = ibv_get_device_list(NULL), **device = devices;
	struct ibv_device_attr attr;
	struct ibv_context *context;

	CHECK(devices);
	while (*device && strcmp((*device)->name, attribute(s, "DAT_IB_DEVICE_NAME")) != 0)
		device++;
	CHECK(*device);
	context = ibv_open_device(*device);
	CHECK(context);
	EQ(ibv_query_device(context, &attr), 0);
	ibv_close_device(context);
	ibv_free_device_list(devices);
	return MIN(MAX(attr.max_qp_wr, attr.max_srq_wr), MIN(attr.max_cqe, UINT16_MAX));
}

struct side *open_deep_side(size_t *count)
{
	struct profile_control *control = layer();
	struct side *s;

	if (control)
		control->max_depth = SHALLOW;
	s = open_side();
	*count = (control ? SHALLOW : device_depth(s)) + EXCESS;
	EQ(set_depth(s, (DAT_COUNT)*count + SPARE), *count + SPARE);
	return s;
}

struct side *deep_peer(struct side *s)
{
	struct side *peer = open_side();

	set_depth(peer, s->ep_attr.max_recv_dtos);
	connect_sides(s, peer);
	expect_working(s, peer);
	return peer;
}

void expect_orderly_end(struct side *s, struct side *peer, DAT_CLOSE_FLAGS flags)
{
	OK(dat_ep_disconnect(s->ep, flags));
	expect_connection(s->conn_evd, DAT_CONNECTION_EVENT_DISCONNECTED, s->ep);
	expect_connection(peer->conn_evd, DAT_CONNECTION_EVENT_DISCONNECTED, peer->ep);
}
