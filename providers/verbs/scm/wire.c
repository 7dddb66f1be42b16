/* SPDX-License-Identifier: BSD-2-Clause */
/* Encodes and decodes messages. The decoder's input comes from untrusted peers. */
#include <arpa/inet.h>
#include <assert.h>
#include <errno.h>
#include <string.h>

#include <infiniband/verbs.h>

#include "providers/verbs/scm/wire.h"

enum {
	/* Earlier ones have another layout. */
	OLDEST_VERSION = 8,
	FIRST_WITH_MTU = 9,
	MAX_QPN = 0xffffff,
};

/* What is unused here belongs to libdaploucm, which has the same structure. */
struct header {
	struct vrb_scm_prefix prefix;
	uint8_t unused_1[12];
	uint16_t data_size;
	uint8_t unused_2[10];
	uint8_t reads_in;
	uint8_t unused_3[3];
	uint8_t mtu;
	uint8_t unused_4[5];
	uint16_t lid;
	uint32_t qpn;
	uint8_t gid[16];
	uint8_t unused_5[3];
	uint8_t qp_type;
	uint8_t address[VRB_SCM_ADDRESS_SIZE];
	uint8_t unused_6[56];
};

static_assert(sizeof(struct header) == VRB_SCM_HEADER_SIZE, "the header has no padding");

size_t vrb_scm_encode(const struct vrb_scm_message *message, uint8_t bytes[VRB_SCM_MAX_SIZE])
{
	struct header header = {
		.prefix = { htons(message->version), htons(message->op) },
		.data_size = htons(message->data_size),
		.reads_in = message->reads_in,
		.mtu = message->mtu,
		.lid = htons(message->lid),
		.qpn = htonl(message->qpn),
		.qp_type = message->datagram ? IBV_QPT_UD : IBV_QPT_RC,
	};

	memcpy(header.gid, message->gid, sizeof(header.gid));
	memcpy(header.address, message->address, sizeof(header.address));
	memcpy(bytes, &header, sizeof(header));
	memcpy(bytes + sizeof(header), message->data, message->data_size);
	return sizeof(header) + message->data_size;
}

static const char *check_prefix(const struct vrb_scm_prefix *prefix)
{
	if (ntohs(prefix->op) < VRB_SCM_REQUEST || ntohs(prefix->op) > VRB_SCM_PROVIDER_REJECT)
		return "it is not in the protocol of cm=socket";
	return ntohs(prefix->version) < OLDEST_VERSION ? "its version is older than 8" : NULL;
}

static const char *check_header(const struct header *header)
{
	if (ntohs(header->data_size) > VRB_SCM_MAX_DATA)
		return "it has over 68 bytes of private data";
	if (header->qp_type != IBV_QPT_RC && header->qp_type != IBV_QPT_UD)
		return "its queue pair is of an unknown type";
	if (ntohl(header->qpn) > MAX_QPN)
		return "its queue pair number is out of range";
	return header->mtu > IBV_MTU_4096 ? "its MTU is out of range" : NULL;
}

int vrb_scm_decode(const uint8_t *bytes, size_t size, struct vrb_scm_message *message,
		   const char **fault)
{
	struct header header;
	size_t expected;

	if (size < sizeof(header.prefix))
		return EAGAIN;
	memcpy(&header.prefix, bytes, sizeof(header.prefix));
	*fault = check_prefix(&header.prefix);
	if (*fault)
		return EPROTO;
	if (size < sizeof(header))
		return EAGAIN;
	memcpy(&header, bytes, sizeof(header));
	if (ntohs(header.prefix.version) < FIRST_WITH_MTU)
		header.mtu = 0;
	*fault = check_header(&header);
	if (*fault)
		return EPROTO;
	expected = sizeof(header) + ntohs(header.data_size);
	if (size < expected)
		return EAGAIN;
	/* Only its length shows the padding. It is written in one call, so it arrives whole. */
	if (ntohs(header.prefix.op) == VRB_SCM_REQUEST && size > expected)
		expected += VRB_SCM_RETRY_PADDING;
	if (size != expected) {
		*fault = "other bytes follow it";
		return EPROTO;
	}

	*message = (struct vrb_scm_message){
		.version = ntohs(header.prefix.version),
		.op = ntohs(header.prefix.op),
		.reads_in = header.reads_in,
		.mtu = header.mtu,
		.datagram = header.qp_type == IBV_QPT_UD,
		.lid = ntohs(header.lid),
		.qpn = ntohl(header.qpn),
		.data_size = ntohs(header.data_size),
	};
	memcpy(message->gid, header.gid, sizeof(header.gid));
	memcpy(message->address, header.address, sizeof(header.address));
	memcpy(message->data, bytes + size - message->data_size, message->data_size);
	return 0;
}
