/* SPDX-License-Identifier: BSD-2-Clause */
/* Checking what a peer has sent. Nothing here calls libfabric. */
#include <ctype.h>
#include <stdio.h>
#include <sys/random.h>

#include <rdma/fabric.h>

#include "providers/ofi/wire.h"

enum {
	MIN_TABLE_SIZE = 16
};

static const char magic[] = SOFT_OUTER_MAGIC "ofi";
_Static_assert(sizeof(magic) == FAB_MAGIC_SIZE + 1, "the magic fills its field");

void fab_init_hello(struct fab_hello *hello, const char *fabric, uint32_t mtu,
		    uint32_t address_format)
{
	*hello = (struct fab_hello){ .version = FAB_VERSION,
				     .mtu = htole32(mtu),
				     .address_format = htole32(address_format) };
	memcpy(hello->magic, magic, FAB_MAGIC_SIZE);
	memcpy(hello->fabric, fabric, strnlen(fabric, FAB_MAX_NAME - 1));
}

#define mismatch(why, ...) (snprintf((why)->text, sizeof((why)->text), __VA_ARGS__), false)

/* Moves the first `size` bytes of `data`, which start with the magic and the version, to `to`. */
static bool take(struct adapl_private_data *data, void *to, size_t size, struct fab_mismatch *why)
{
	const uint8_t *bytes = data->bytes;

	if (data->size <= FAB_MAGIC_SIZE || memcmp(bytes, magic, FAB_MAGIC_SIZE) != 0)
		return mismatch(why, "the peer's adapter is not of the ofi provider");
	if (bytes[FAB_MAGIC_SIZE] != FAB_VERSION)
		return mismatch(why, "the peer has version %u of the ofi protocol, not %u",
				bytes[FAB_MAGIC_SIZE], FAB_VERSION);
	if (data->size < size)
		return mismatch(why, "the peer's handshake is too short");
	memcpy(to, bytes, size);
	*data = (struct adapl_private_data){ bytes + size, data->size - size };
	return true;
}

static bool is_name(const char *text)
{
	size_t length = 0;

	while (length < FAB_MAX_NAME && isascii(text[length]) && isgraph(text[length]))
		length++;
	return length < FAB_MAX_NAME && !text[length];
}

/* libfabric reads as many bytes as the format implies, and text up to its end. */
static bool is_well_formed(const struct fab_hello *hello)
{
	uint32_t size = le32toh(hello->address_size);

	if (!is_name(hello->fabric) || le32toh(hello->mtu) < SOFT_MIN_MTU || !size ||
	    size >= FAB_MAX_ADDRESS)
		return false;
	while (size < FAB_MAX_ADDRESS && !hello->address[size])
		size++;
	return size == FAB_MAX_ADDRESS;
}

bool fab_parse_hello(struct adapl_private_data *data, const struct fab_hello *own,
		     struct fab_hello *peer, struct fab_mismatch *why)
{
	if (!take(data, peer, sizeof(*peer), why))
		return false;
	if (!is_well_formed(peer) || data->size > SOFT_CHANNEL_PRIVATE_DATA)
		return mismatch(why, "the peer's handshake is malformed");
	if (strcmp(peer->fabric, own->fabric) != 0)
		return mismatch(why, "the peer is on the fabric '%s', and this adapter on '%s'",
				peer->fabric, own->fabric);
	if (peer->address_format != own->address_format ||
	    (le32toh(own->address_format) != FI_ADDR_STR &&
	     peer->address_size != own->address_size))
		return mismatch(why, "the peer has another family of address on the fabric '%s'",
				own->fabric);
	return true;
}

struct fab_rejection fab_rejection(bool by_consumer)
{
	struct fab_rejection rejection = { .version = FAB_VERSION, .by_consumer = by_consumer };

	memcpy(rejection.magic, magic, FAB_MAGIC_SIZE);
	return rejection;
}

bool fab_parse_rejection(struct adapl_private_data *data, const struct fab_hello *own,
			 struct fab_mismatch *why)
{
	struct fab_rejection rejection;
	struct fab_hello peer;

	if (!take(data, &rejection, sizeof(rejection), why))
		return false;
	if (rejection.by_consumer && data->size <= SOFT_CHANNEL_PRIVATE_DATA)
		return true;
	if (!fab_parse_hello(data, own, &peer, why))
		return false;
	return mismatch(why, "the peer has refused this adapter's handshake");
}

/* At most half full, so that a free slot is near. */
static int make_room(struct fab_table *table)
{
	uint32_t size = table->size ? 2 * table->size : MIN_TABLE_SIZE;
	const size_t each = sizeof(struct fab_header *);
	struct fab_header **headers;

	if (table->count < table->size / 2)
		return 0;
	headers = adapl_grow(table->headers, table->size * each, size * each);
	if (!headers)
		return ENOMEM;
	memset(headers + table->size, 0, (size - table->size) * each);
	table->headers = headers;
	table->size = size;
	return 0;
}

int fab_table_add(struct fab_table *table, struct fab_header *header)
{
	int err = getentropy(header->secret, sizeof(header->secret)) ? errno : make_room(table);

	if (err)
		return err;
	while (table->headers[table->next])
		table->next = (table->next + 1) % table->size;
	table->headers[table->next] = header;
	table->count++;
	header->index = htole32(table->next);
	return 0;
}

void fab_table_remove(struct fab_table *table, const struct fab_header *header)
{
	adapl_assert(table->headers[le32toh(header->index)] == header);
	table->headers[le32toh(header->index)] = NULL;
	table->count--;
}
