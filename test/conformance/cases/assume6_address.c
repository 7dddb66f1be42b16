/* SPDX-License-Identifier: BSD-2-Clause */
/* Programs written for hardware keep 16 bytes of an address, and use any number as a qualifier. */
#include <stdlib.h>
#include <unistd.h>

#include "test/conformance/fixture.h"

static void accept_on(struct side *s, DAT_CONN_QUAL qual)
{
	DAT_EVENT event;

	if (!s->active) {
		event = expect_event(s->cr_evd, DAT_CONNECTION_REQUEST_EVENT);
		EQ(ARRIVAL(event).conn_qual, qual);
		OK(dat_cr_accept(ARRIVAL(event).cr_handle, s->ep, 0, NULL));
	}
	expect_connection(s->conn_evd, DAT_CONNECTION_EVENT_ESTABLISHED, s->ep);
	sync_by_send(s);
}

PAIR(sixteen_bytes_suffice_and_the_port_is_ignored)
{
	struct contact peer = exchange_contact(s, listen_on(s));
	struct sockaddr_in *address = malloc(sizeof(*address));

	CHECK(address);
	memcpy(address, &peer.address, sizeof(*address));
	EQ(address->sin_family, AF_INET);
	CHECK(address->sin_addr.s_addr != INADDR_ANY);
	/*
	 * The port in the address is that of this side's own listener, so using it would be
	 * noticed.
	 */
	address->sin_port = htons(s->qual);
	memset(address->sin_zero, BLANK, sizeof(address->sin_zero));
	if (s->active)
		OK(dat_ep_connect(s->ep, (DAT_IA_ADDRESS_PTR)address, peer.qual, max_wait, 0, NULL,
				  DAT_QOS_BEST_EFFORT, DAT_CONNECT_DEFAULT_FLAG));
	explicit_bzero(address, sizeof(*address));
	free(address);
	accept_on(s, s->qual);
}

/* A transport may map qualifiers to ports, so one may be in use by chance. */
static DAT_CONN_QUAL listen_near(struct side *s, DAT_CONN_QUAL qual)
{
	DAT_RETURN result;

	for (int attempt = 0;; attempt++, qual++) {
		result = dat_psp_create(s->ia, qual, s->cr_evd, DAT_PSP_CONSUMER_FLAG, &s->psp);
		if (DAT_GET_TYPE(result) != DAT_CONN_QUAL_IN_USE || attempt == 100)
			break;
	}
	OK(result);
	return qual;
}

PAIR(qualifiers_of_any_size)
{
	const DAT_CONN_QUAL pid = getpid();
	const DAT_CONN_QUAL near[] = { pid, 65536 + pid, 0xaffab1e + pid, (1ULL << 32) + pid,
				       UINT64_MAX - 100 - pid };
	struct contact peer;

	for (size_t i = 0; i < COUNT(near); i++) {
		trying("about %#llx", (unsigned long long)near[i]);
		if (!s->active)
			s->qual = listen_near(s, near[i]);
		peer = exchange_contact(s, s->qual);
		s->ep = new_ep(s);
		if (s->active)
			OK(connect_to(s->ep, peer, 0, NULL));
		accept_on(s, s->qual);
	}
}

PAIR(generated_qualifiers_fit_16_bits_and_differ)
{
	DAT_CONN_QUAL all[2][20];
	DAT_PSP_HANDLE psp;

	for (size_t i = 0; i < COUNT(*all); i++) {
		OK(dat_psp_create_any(s->ia, &all[0][i], s->cr_evd, DAT_PSP_CONSUMER_FLAG, &psp));
		BETWEEN(all[0][i], 1, UINT16_MAX);
	}
	exchange(s, all[0], all[1], sizeof(*all));
	for (size_t i = 0; i < COUNT(*all); i++)
		for (size_t j = 0; j < COUNT(*all); j++)
			CHECK(all[0][i] != all[1][j] && (i == j || all[0][i] != all[0][j]));
}
