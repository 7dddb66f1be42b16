/* SPDX-License-Identifier: BSD-2-Clause */
/* Gathering a stream holds back no other send. */
#include <dlfcn.h>
#include <stdarg.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "test/conformance/fixture.h"

enum {
	MANY = 12,
	ROUNDS = 3,
};

static _Thread_local unsigned int sends;

/* The provider sends through this. */
/* NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name) */
__attribute__((visibility("default"), no_sanitize("address"))) long syscall(long number, ...)
{
	long (*real)(long, ...) = dlsym(RTLD_NEXT, "syscall");
	long arg[6];
	va_list list;

	va_start(list, number);
	for (size_t i = 0; i < COUNT(arg); i++)
		arg[i] = va_arg(list, long);
	va_end(list);
	sends += number == SYS_sendto;
	return real(number, arg[0], arg[1], arg[2], arg[3], arg[4], arg[5]);
}

/* Long enough for the provider to enter polling mode. */
static void keep_polling(const struct side *s)
{
	for (int i = 0; i < 1000; i++)
		expect_empty(s->recv_evd);
}

static void connect_receiver(struct side *s, int receives)
{
	struct side *peer = connected_peer(s);
	struct buf into = new_buf(peer, 8);

	while (receives--)
		OK(post_recv(peer->ep, whole(into), 0));
}

static void inject_send(DAT_EP_HANDLE ep, struct buf from)
{
	sends = 0;
	OK(post_send(ep, whole(from), 0));
	EQ(sends, 1);
}

static void reap(const struct side *s, int count)
{
	while (count--)
		EQ(DTO(poll_event(s->request_evd)).status, DAT_DTO_SUCCESS);
}

CASE(one_send_to_each_of_many_peers)
{
	struct buf from = filled_buf(s, 8, 1);
	DAT_EP_HANDLE eps[MANY];

	for (int i = 0; i < MANY; i++) {
		eps[i] = s->ep = new_ep(s);
		connect_receiver(s, ROUNDS);
	}
	for (int round = 0; round < ROUNDS; round++) {
		keep_polling(s);
		for (int i = 0; i < MANY; i++)
			inject_send(eps[i], from);
		reap(s, MANY);
	}
}

CASE(pair_of_sends_long_after_a_stream)
{
	struct buf from = filled_buf(s, 8, 1);

	connect_receiver(s, MANY + 2);
	keep_polling(s);
	for (int i = 0; i < MANY; i++)
		OK(post_send(s->ep, whole(from), 0));
	reap(s, MANY);
	keep_polling(s);
	inject_send(s->ep, from);
	inject_send(s->ep, from);
}
