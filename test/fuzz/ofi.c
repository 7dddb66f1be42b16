/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Fuzzes what the ofi link parses: the input is taken as a hello, as a rejection and as a packet.
 * What follows a packet's header is the engine's.
 */
#include <ctype.h>

#include <rdma/fabric.h>

#include "providers/ofi/wire.h"
#include "test/fuzz/fuzz.h"

static struct fab_hello own[2];
static struct fab_header headers[40];
static struct fab_table table;

/* Every third connection has ended. The secrets are fixed, so that inputs can be replayed. */
int LLVMFuzzerInitialize(int *argc, char ***argv)
{
	(void)argc, (void)argv;
	fab_init_hello(&own[0], "tcp", 65520, FI_SOCKADDR_IN);
	own[0].address_size = htole32(16);
	fab_init_hello(&own[1], "shm", 4080, FI_ADDR_STR);
	for (size_t i = 0; i < COUNT(headers); i++) {
		REQUIRE(!fab_table_add(&table, &headers[i]));
		memset(headers[i].secret, 'a' + (int)i, sizeof(headers[i].secret));
	}
	for (size_t i = 0; i < COUNT(headers); i += 3)
		fab_table_remove(&table, &headers[i]);
	return 0;
}

/* It goes into a log. */
static void check_text(const struct fab_mismatch *why)
{
	REQUIRE(*why->text && memchr(why->text, 0, sizeof(why->text)));
	for (const char *at = why->text; *at; at++)
		REQUIRE(isascii(*at) && isprint(*at));
}

static void check_rest(struct adapl_private_data rest, struct adapl_private_data all, size_t taken)
{
	REQUIRE(rest.bytes == (const uint8_t *)all.bytes + taken && rest.size == all.size - taken);
	REQUIRE(all.size >= taken && rest.size <= SOFT_CHANNEL_PRIVATE_DATA);
}

static void check_hello(struct adapl_private_data all, const struct fab_hello *mine)
{
	struct adapl_private_data data = all;
	struct fab_mismatch why = { "" };
	struct fab_hello peer;

	if (!fab_parse_hello(&data, mine, &peer, &why)) {
		check_text(&why);
		return;
	}
	check_rest(data, all, sizeof(peer));
	REQUIRE(!memcmp(peer.magic, mine->magic, sizeof(peer.magic)) &&
		peer.version == FAB_VERSION);
	REQUIRE(!strcmp(peer.fabric, mine->fabric) && peer.address_format == mine->address_format);
	REQUIRE(le32toh(peer.mtu) >= SOFT_MIN_MTU && !peer.address[FAB_MAX_ADDRESS - 1]);
	REQUIRE(!mine->address_size || peer.address_size == mine->address_size);
}

static void check_rejection(struct adapl_private_data all, const struct fab_hello *mine)
{
	struct adapl_private_data data = all;
	struct fab_mismatch why = { "" };

	if (fab_parse_rejection(&data, mine, &why))
		check_rest(data, all, sizeof(struct fab_rejection));
	else
		check_text(&why);
}

static void check_packet(const uint8_t *data, size_t size)
{
	const struct fab_header *expected = NULL;

	for (size_t i = 0; i < COUNT(headers); i++)
		if (i % 3 && size >= sizeof(*headers) &&
		    !memcmp(data, &headers[i], sizeof(*headers)))
			expected = &headers[i];
	REQUIRE(fab_table_find(&table, data, size) == expected);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	const struct adapl_private_data all = { data, size };

	for (size_t i = 0; i < COUNT(own); i++) {
		check_hello(all, &own[i]);
		check_rejection(all, &own[i]);
	}
	check_packet(data, size);
	return 0;
}
