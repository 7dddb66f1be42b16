/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * iWARP on the wire: MPA (RFC 5044 and 6581), DDP (RFC 5041) and RDMAP (RFC 5040 and 7306).
 * Frames lie at any alignment, and every integer but the CRC is big-endian.
 */
#ifndef TCP_WIRE_H
#define TCP_WIRE_H

#include <endian.h>
#include <stdint.h>

typedef uint16_t __attribute__((aligned(1), may_alias)) tcp_be16;
typedef uint32_t __attribute__((aligned(1), may_alias)) tcp_be32, tcp_le32;
typedef uint64_t __attribute__((aligned(1), may_alias)) tcp_be64;

#define TCP_WIRE __attribute__((packed, may_alias))

/* A Request or a Reply. The private data follows, and starts with the limits if it is enhanced. */
struct TCP_WIRE mpa_header {
	char key[16] __attribute__((nonstring));
	uint8_t flags;
	uint8_t revision;
	tcp_be16 length;
};

struct TCP_WIRE mpa_limits {
	tcp_be16 ird, ord;
};

enum {
	MPA_MARKERS = 0x80,
	MPA_CRC = 0x40,
	MPA_REJECT = 0x20,
	MPA_ENHANCED = 0x10,
	MPA_MAX_PRIVATE_DATA = 512,

	MPA_PEER_TO_PEER = 0x8000, /* these two beside the IRD */
	MPA_RTR_SEND = 0x4000,
	MPA_RTR_WRITE = 0x8000, /* these two beside the ORD */
	MPA_RTR_READ = 0x4000,
	MPA_LIMIT = 0x3fff, /* the mask; as a value, it leaves the limit to the consumers */

	MPA_MIN_ULPDU = 128,
	MPA_MAX_ULPDU = 64768,
	MPA_MAX_TRAILER = 3 + sizeof(tcp_le32),
};

/* The start of every later frame. A tagged one ends after `to`. */
struct TCP_WIRE ddp_header {
	tcp_be16 length; /* of what follows it, without the padding and the CRC */
	uint8_t ddp, rdmap;
	tcp_be32 stag;
	union {
		tcp_be64 to;
		struct TCP_WIRE {
			tcp_be32 queue, msn, offset;
		};
	};
};

enum {
	DDP_TAGGED = 0x80,
	DDP_LAST = 0x40,
	DDP_VERSION_MASK = 0x03,
	DDP_VERSION = 0x01,
	DDP_TAGGED_SIZE = 16,
	DDP_UNTAGGED_SIZE = 20,

	RDMAP_VERSION_MASK = 0xc0,
	RDMAP_VERSION = 0x40,
	RDMAP_OPCODE_MASK = 0x0f,
};

enum rdmap_opcode {
	RDMAP_WRITE,
	RDMAP_READ,
	RDMAP_READ_RESPONSE,
	RDMAP_SEND,
	RDMAP_SEND_INVALIDATE,
	RDMAP_SEND_SOLICITED,
	RDMAP_SEND_SOLICITED_INVALIDATE,
	RDMAP_TERMINATE,
	RDMAP_IMMEDIATE,
	RDMAP_IMMEDIATE_SOLICITED,
	RDMAP_ATOMIC,
	RDMAP_ATOMIC_RESPONSE,
	RDMAP_OPCODES
};

enum rdmap_queue {
	RDMAP_SENDS,
	RDMAP_REQUESTS,
	RDMAP_TERMINATES,
	RDMAP_ATOMIC_RESPONSES,
	RDMAP_QUEUES,
	RDMAP_TAGGED = RDMAP_QUEUES,
};

struct TCP_WIRE rdmap_read {
	tcp_be32 sink_stag;
	tcp_be64 sink_to;
	tcp_be32 length;
	tcp_be32 stag;
	tcp_be64 to;
};

enum {
	RDMAP_FETCH_ADD = 0,
	RDMAP_CMP_SWAP = 2,
	RDMAP_ATOMIC_MASK = 0x0f,
};

struct TCP_WIRE rdmap_atomic {
	tcp_be32 operation, id, stag;
	tcp_be64 to, value, mask, compare, compare_mask;
};

struct TCP_WIRE rdmap_atomic_response {
	tcp_be32 id;
	tcp_be64 value;
};

/*
 * What two ends of this provider tell each other in fields that iWARP leaves unchecked.
 *
 * An acknowledgement is an empty Write, and the first frame that either sends. Its STag is a
 * credit: the MSN of the first Send that would find no receive. Its offset is TCP_ACK_MAGIC above a
 * sequence number: the bytes of Write, Send and Immediate Data frames that have been placed.
 *
 * An empty Read whose sink offset is TCP_CREDIT_TO is answered only once there is a receive.
 */
#define TCP_ACK_MAGIC UINT32_C(0xda91ac01) /* the last byte is a version */
#define TCP_CREDIT_TO ((uint64_t)TCP_ACK_MAGIC << 32)

/* The header of the offending frame may follow, and then a Read's request. */
struct TCP_WIRE rdmap_terminate {
	tcp_be16 error, flags;
};

enum {
	TERMINATE_HAS_LENGTH = 0x8000,
	TERMINATE_HAS_HEADER = 0x4000,
	TERMINATE_HAS_READ = 0x2000,
};

/* A digit for the layer, one for the type of error, and two for its code. */
enum rdmap_error {
	TERMINATE_LOCAL = 0x0000,
	TERMINATE_STAG = 0x0100,
	TERMINATE_BOUNDS = 0x0101,
	TERMINATE_RIGHTS = 0x0102,
	TERMINATE_STREAM = 0x0103,
	TERMINATE_WRAP = 0x0104,
	TERMINATE_INVALIDATE = 0x0109,
	TERMINATE_RDMAP_VERSION = 0x0205,
	TERMINATE_OPCODE = 0x0206,
	TERMINATE_FATAL = 0x0207,
	TERMINATE_OTHER = 0x02ff,
	TERMINATE_TAGGED_STAG = 0x1100,
	TERMINATE_TAGGED_BOUNDS = 0x1101,
	TERMINATE_TAGGED_STREAM = 0x1102,
	TERMINATE_TAGGED_WRAP = 0x1103,
	TERMINATE_TAGGED_VERSION = 0x1104,
	TERMINATE_QUEUE = 0x1201,
	TERMINATE_NO_BUFFER = 0x1202,
	TERMINATE_MSN = 0x1203,
	TERMINATE_OFFSET = 0x1204,
	TERMINATE_TOO_LONG = 0x1205,
	TERMINATE_UNTAGGED_VERSION = 0x1206,
	TERMINATE_CRC = 0x2002,
	TERMINATE_IRD = 0x2006,
	TERMINATE_NO_RTR = 0x2007,
};

_Static_assert(sizeof(struct ddp_header) == DDP_UNTAGGED_SIZE, "DDP header");
_Static_assert(sizeof(struct rdmap_read) == 28, "Read Request");
_Static_assert(sizeof(struct rdmap_atomic) == 52, "Atomic Request");

static inline enum rdmap_opcode ddp_opcode(const struct ddp_header *header)
{
	return header->rdmap & RDMAP_OPCODE_MASK;
}

static inline uint32_t ddp_header_size(const struct ddp_header *header)
{
	return header->ddp & DDP_TAGGED ? DDP_TAGGED_SIZE : DDP_UNTAGGED_SIZE;
}

/* The size of the whole frame that starts with that length field. */
static inline uint32_t mpa_frame_size(tcp_be16 length)
{
	return (sizeof(length) + be16toh(length) + MPA_MAX_TRAILER) / 4 * 4;
}

#endif
