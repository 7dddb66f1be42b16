/* SPDX-License-Identifier: BSD-2-Clause */
/* What the link puts in front of private data and of packets. Numbers are little-endian. */
#ifndef FAB_WIRE_H
#define FAB_WIRE_H

#include <endian.h>
#include <string.h>

#include <anydapl/soft/channel.h>
#include <anydapl/soft/outer.h>

enum {
	FAB_MAGIC_SIZE = 11,
	FAB_VERSION = 4,
	FAB_MAX_NAME = 32,
	FAB_MAX_ADDRESS = 128,
	FAB_INSTANCE_SIZE = 8,
};

/* Names a connection to the endpoint that receives for it. Each packet starts with one. */
struct fab_header {
	uint32_t index;
	uint8_t secret[12];
};

/* Starts the private data of a request and of its acceptance. */
struct fab_hello {
	char magic[FAB_MAGIC_SIZE];
	uint8_t version;
	char fabric[FAB_MAX_NAME]; /* padded with zeros, of which there is at least one */
	uint32_t mtu;		   /* the longest packet, without its fab_header */
	uint32_t address_format;   /* libfabric's */
	uint32_t address_size;
	uint8_t address[FAB_MAX_ADDRESS]; /* padded likewise */
	/* Random. It differs between endpoints that have had the same address. */
	uint8_t instance[FAB_INSTANCE_SIZE];
	struct fab_header header;
};

/* Starts the private data of a rejection. */
struct fab_rejection {
	char magic[FAB_MAGIC_SIZE];
	uint8_t version;
	uint8_t by_consumer; /* else the rest is the sender's hello, to tell why */
};

struct fab_mismatch {
	char text[160];
};

void fab_init_hello(struct fab_hello *hello, const char *fabric, uint32_t mtu,
		    uint32_t address_format);
/* Moves `data` past the hello. False: the peer cannot talk to `own`, and `why` says so. */
bool fab_parse_hello(struct adapl_private_data *data, const struct fab_hello *own,
		     struct fab_hello *peer, struct fab_mismatch *why);

struct fab_rejection fab_rejection(bool by_consumer);
/* Leaves the consumer's part in `data`. False: no consumer of this provider sent it. */
bool fab_parse_rejection(struct adapl_private_data *data, const struct fab_hello *own,
			 struct fab_mismatch *why);

/* An endpoint's connections, by the index in their header. Empty when zeroed. */
struct fab_table {
	struct fab_header **headers;
	uint32_t size, count, next;
};

/* Fills in `header`, which stays where it is. Returns 0 or an errno value. */
int fab_table_add(struct fab_table *table, struct fab_header *header);
void fab_table_remove(struct fab_table *table, const struct fab_header *header);

/* The header that a packet starts with, or NULL if that is no connection's. */
static inline struct fab_header *fab_table_find(const struct fab_table *table, const void *packet,
						size_t length)
{
	struct fab_header got, *own;
	uint8_t difference = 0;

	if (length < sizeof(got))
		return NULL;
	memcpy(&got, packet, sizeof(got));
	own = le32toh(got.index) < table->size ? table->headers[le32toh(got.index)] : NULL;
	if (!own)
		return NULL;
	/* In constant time. */
	for (size_t i = 0; i < sizeof(got.secret); i++)
		difference |= got.secret[i] ^ own->secret[i];
	return difference ? NULL : own;
}

#endif
