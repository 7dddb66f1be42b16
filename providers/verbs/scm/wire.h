/* SPDX-License-Identifier: BSD-2-Clause */
/* The messages of libdaploscm's handshake; dapl-verbs(7) has their layout. */
#ifndef VRB_SCM_WIRE_H
#define VRB_SCM_WIRE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum {
	VRB_SCM_VERSION = 9,
	VRB_SCM_HEADER_SIZE = 148,
	/* libdaploscm's second attempt at a request has this much more header. */
	VRB_SCM_RETRY_PADDING = 2,
	VRB_SCM_MAX_DATA = 68,
	VRB_SCM_MAX_SIZE = VRB_SCM_HEADER_SIZE + VRB_SCM_RETRY_PADDING + VRB_SCM_MAX_DATA,
	VRB_SCM_ADDRESS_SIZE = 28,
};

enum vrb_scm_op {
	VRB_SCM_REQUEST = 1,
	VRB_SCM_REPLY = 2,
	VRB_SCM_CONSUMER_REJECT = 3,
	VRB_SCM_PROVIDER_REJECT = 4,
	/* These two are sent as a version and an operation alone. */
	VRB_SCM_READY = 5,
	VRB_SCM_DISCONNECT = 0xdead,
};

/* How every message starts, in network byte order. */
struct vrb_scm_prefix {
	uint16_t version, op;
};

/* In host byte order. All describes the sender, except that a rejection echoes the request. */
struct vrb_scm_message {
	uint16_t version, op;
	uint8_t reads_in;
	uint8_t mtu; /* an enum ibv_mtu, or 0 if the sender's version has none */
	bool datagram;
	uint16_t lid;
	uint32_t qpn;
	uint8_t gid[16];
	uint8_t address[VRB_SCM_ADDRESS_SIZE]; /* of its socket */
	uint8_t data_size;
	uint8_t data[VRB_SCM_MAX_DATA];
};

/* Returns the size. */
size_t vrb_scm_encode(const struct vrb_scm_message *message, uint8_t bytes[VRB_SCM_MAX_SIZE]);
/*
 * Takes all that a peer has sent so far. Returns 0 for one whole message, EAGAIN if more must come,
 * or EPROTO with the reason in `fault`.
 */
int vrb_scm_decode(const uint8_t *bytes, size_t size, struct vrb_scm_message *message,
		   const char **fault);

#endif
