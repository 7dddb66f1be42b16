/* SPDX-License-Identifier: BSD-2-Clause */
/* Connecting, exposing and finding, and losing a peer. */
#include <netdb.h>

#include "test/rma/support.h"

PROCESS_PAIR(connect_by_address_before_the_listener_starts)
{
	DAT_CONN_QUAL mine = s->active ? 0 : unused_qual(s), theirs;
	char host[NI_MAXHOST];
	DAT_RMA_PEER *peer;
	DAT_RMA *rma;

	RMA(dat_rma_open(adapter_name, &rma));
	exchange(s, &mine, &theirs, sizeof(mine));
	CHECK(!getnameinfo(dat_rma_address(rma), sizeof(struct sockaddr_in6), host, sizeof(host),
			   NULL, 0, NI_NUMERICHOST));
	if (s->active)
		REFUSED(dat_rma_connect(rma, host, theirs, MOMENT, &peer), DAT_TIMEOUT_EXPIRED,
			"cannot connect");
	barrier(s);
	if (s->active) {
		RMA(dat_rma_connect(rma, host, theirs, max_wait, &peer));
		RMA(dat_rma_put_notify(peer, NULL, 0, 0, 1, NULL));
		RMA(dat_rma_disconnect(peer, max_wait));
	} else {
		/* Longer than a provider's own retries. */
		for (int i = 0; i < 35; i++)
			pause_a_moment();
		RMA(dat_rma_listen(rma, &mine));
		RMA(dat_rma_accept(rma, max_wait, &peer));
		expect_notification(peer, 1);
	}
	barrier(s);
	RMA(dat_rma_close(rma));
}

CASE(misuse)
{
	static char bytes[DAT_RMA_MAX_EXPOSED + 1];
	DAT_CONN_QUAL qualifier = 0;
	DAT_RMA_PEER *peer;
	DAT_RMA *rma;

	REFUSED(dat_rma_open("nowhere", &rma), DAT_PROVIDER_NOT_FOUND, "cannot open nowhere");
	REFUSED(dat_rma_open(adapter_name, NULL), DAT_INVALID_PARAMETER, "argument 2");
	RMA(dat_rma_open(adapter_name, &rma));
	FAILS(dat_rma_accept(rma, 0, &peer), DAT_INVALID_STATE);
	RMA(dat_rma_listen(rma, &qualifier));
	FAILS(dat_rma_listen(rma, &qualifier), DAT_INVALID_STATE);
	REFUSED(dat_rma_accept(rma, 1000, &peer), DAT_TIMEOUT_EXPIRED, "a peer to connect");
	REFUSED(dat_rma_connect(rma, "", 1, 0, &peer), DAT_INVALID_ADDRESS, "cannot resolve");

	FAILS(dat_rma_expose(rma, 0, bytes, 0), DAT_LENGTH_ERROR);
	REFUSED(dat_rma_withdraw(rma, 0), DAT_INVALID_PARAMETER, "no buffer with tag 0");
	for (uint32_t tag = 0; tag < DAT_RMA_MAX_EXPOSED; tag++)
		RMA(dat_rma_expose(rma, tag, &bytes[tag], 1));
	REFUSED(dat_rma_expose(rma, 5, bytes, 1), DAT_INVALID_PARAMETER, "exposed already");
	REFUSED(dat_rma_expose(rma, 999, bytes, 1), DAT_INSUFFICIENT_RESOURCES, "no more than 256");
	RMA(dat_rma_withdraw(rma, 5));
	RMA(dat_rma_expose(rma, 999, bytes, 1));
	RMA(dat_rma_close(rma));
}

PROCESS_PAIR(buffers_come_and_go)
{
	struct end end = pair_up(s, 8);
	uint8_t *later = new_memory(16);
	DAT_VADDR address;

	if (s->active)
		REFUSED(dat_rma_find(end.peer, 1, 1000, &address, NULL), DAT_TIMEOUT_EXPIRED,
			"tag 1");
	barrier(s);
	if (s->active) {
		RMA(dat_rma_find(end.peer, 1, max_wait, &address, NULL));
		FAILS(dat_rma_put(end.peer, "gone", 4, end.theirs, NULL), DAT_PRIVILEGES_VIOLATION);
		RMA(dat_rma_put(end.peer, "here", 5, address, NULL));
		flush(&end);
	} else {
		pause_a_moment();
		RMA(dat_rma_withdraw(end.rma, TAG));
		RMA(dat_rma_expose(end.rma, 1, later, 16));
	}
	barrier(s);
	if (!s->active)
		EQ_TEXT((char *)later, "here");
	part(s, &end);
}

PROCESS_PAIR(buffer_in_use_stays)
{
	struct end end = pair_up(s, 16);
	DAT_BOOLEAN done;

	faults.is_slow = true;
	RMA(dat_rma_get(end.peer, end.mine, 8, end.theirs + 8, &end.request));
	RMA(dat_rma_test(&end.request, &done));
	CHECK(!done);
	REFUSED(dat_rma_withdraw(end.rma, TAG), DAT_INVALID_STATE, "an unfinished request");
	faults.is_slow = false;
	RMA(dat_rma_wait(&end.request, max_wait));
	barrier(s);
	RMA(dat_rma_withdraw(end.rma, TAG));
	part(s, &end);
}

/* Neither of these uses the buffer in place yet: one is queued, and the other is packed. */
PROCESS_PAIR(buffer_that_will_be_used_stays)
{
	struct end end = pair_up(s, 16);
	uint8_t *other = new_memory(16);

	RMA(dat_rma_expose(end.rma, 1, other, 16));
	for (int queued = 0; queued < 2; queued++) {
		faults.is_slow = true;
		for (int i = 0; queued && i < 32; i++)
			RMA(dat_rma_put(end.peer, end.mine, 1, end.theirs + 8, NULL));
		RMA(queued ? dat_rma_put(end.peer, other, 4, end.theirs + 8, &end.request) :
			     dat_rma_get_strided(end.peer, other + 8, 2, -4, 2, end.theirs,
						 &end.request));
		REFUSED(dat_rma_withdraw(end.rma, 1), DAT_INVALID_STATE, "an unfinished request");
		faults.is_slow = false;
		RMA(dat_rma_wait(&end.request, max_wait));
	}
	RMA(dat_rma_withdraw(end.rma, 1));
	part(s, &end);
}

PROCESS_PAIR(withdrawn_buffer_is_safe)
{
	struct end end = pair_up(s, 8);
	DAT_RMA_REQUEST requests[2];
	DAT_RETURN ret;

	if (!s->active)
		RMA(dat_rma_withdraw(end.rma, TAG));
	barrier(s);
	if (s->active) {
		RMA(dat_rma_put(end.peer, "too late", 8, end.theirs, &requests[0]));
		ret = dat_rma_fence(end.peer, &requests[1]);
		if (!ret)
			ret = dat_rma_wait_all(requests, 2, max_wait);
		CHECK(DAT_GET_TYPE(ret) == DAT_PRIVILEGES_VIOLATION ||
		      DAT_GET_TYPE(ret) == DAT_ABORT);
	}
	barrier(s);
	expect_blank(end.mine, 8);
	part(s, &end);
}

/* Some of the requests are posted, some queued and some wait for credits. */
PROCESS_PAIR(death_fails_what_is_unfinished)
{
	struct end end = pair_up(s, 8);
	DAT_RMA_REQUEST requests[100];
	DAT_BOOLEAN done;

	for (size_t i = 0; s->active && i < COUNT(requests); i++)
		RMA(dat_rma_put_notify(end.peer, end.mine, 8, end.theirs, i, &requests[i]));
	barrier(s);
	if (!s->active)
		die();
	REFUSED(dat_rma_wait_all(requests, COUNT(requests), 3 * max_wait), DAT_ABORT, "has ended");
	FAILS(dat_rma_test(&requests[COUNT(requests) - 1], &done), DAT_ABORT);
	CHECK(done);
	FAILS(dat_rma_disconnect(end.peer, max_wait), DAT_ABORT);
	RMA(dat_rma_withdraw(end.rma, TAG));
	RMA(dat_rma_close(end.rma));
}

/* The passive end is a plain DAT program. */
PROCESS_PAIR(foreign_listener)
{
	static char newer[24] = "DRMA\0\2";
	struct contact listener = exchange_contact(s, listen_on(s));
	DAT_RMA_PEER *peer;
	DAT_RMA *rma;

	if (s->active) {
		RMA(dat_rma_open(adapter_name, &rma));
		REFUSED(dat_rma_connect(rma, NULL, listener.qual, max_wait, &peer),
			DAT_MODEL_NOT_SUPPORTED, "version 2 of the protocol, not 1");
		REFUSED(dat_rma_connect(rma, NULL, listener.qual, max_wait, &peer),
			DAT_MODEL_NOT_SUPPORTED, "does not use this library");
		RMA(dat_rma_close(rma));
	} else {
		OK(dat_cr_reject(expect_request(s->cr_evd), sizeof(newer), newer));
		OK(dat_cr_accept(expect_request(s->cr_evd), s->ep, 0, NULL));
	}
	barrier(s);
}

/* The active end is a plain DAT program at first, and is rejected. The listener keeps listening. */
PROCESS_PAIR(foreign_client)
{
	static char newer[24] = "DRMA\0\2";
	DAT_CONN_QUAL qualifier = 0;
	struct contact listener;
	DAT_RMA_PEER *peer;
	DAT_EVENT event;
	DAT_RMA *rma;

	RMA(dat_rma_open(adapter_name, &rma));
	RMA(dat_rma_listen(rma, &qualifier));
	listener = exchange_contact(s, qualifier);
	for (int size = 0; s->active && size <= (int)sizeof(newer); size += sizeof(newer)) {
		OK(connect_to(new_ep(s), listener, size, newer));
		event = expect_event(s->conn_evd, DAT_CONNECTION_EVENT_PEER_REJECTED);
		expect_same(CONNECTION(event).private_data, "DRMA\0\1", 6);
	}
	if (s->active)
		RMA(dat_rma_connect(rma, NULL, listener.qual, max_wait, &peer));
	else
		RMA(dat_rma_accept(rma, max_wait, &peer));
	barrier(s);
	RMA(dat_rma_close(rma));
}
