/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Fuzzes the decoder of cm=socket's messages. Its buffer is no larger than the input, what it takes
 * is within the limits and survives encoding, and a verdict does not depend on how TCP cuts it up.
 */
#include <errno.h>
#include <string.h>

#include "providers/verbs/scm/wire.h"
#include "test/fuzz/fuzz.h"

int LLVMFuzzerInitialize(int *argc, char ***argv)
{
	(void)argc, (void)argv;
	return 0;
}

static int decode(const uint8_t *data, size_t size, struct vrb_scm_message *message)
{
	uint8_t *copy = malloc(size + !size);
	const char *fault = NULL;
	int err;

	REQUIRE(copy);
	err = vrb_scm_decode(memcpy(copy, data, size), size, message, &fault);
	free(copy);
	REQUIRE(!err || err == EAGAIN || err == EPROTO);
	REQUIRE((err == EPROTO) == (fault != NULL));
	return err;
}

static void check_message(const struct vrb_scm_message *message, const uint8_t *data, size_t size)
{
	uint8_t first[VRB_SCM_MAX_SIZE], second[VRB_SCM_MAX_SIZE];
	struct vrb_scm_message again;
	size_t encoded;

	REQUIRE(message->data_size <= VRB_SCM_MAX_DATA && message->mtu <= 5 &&
		message->qpn < 1 << 24);
	REQUIRE(!memcmp(message->data, data + size - message->data_size, message->data_size));
	encoded = vrb_scm_encode(message, first);
	REQUIRE(encoded == size || encoded + VRB_SCM_RETRY_PADDING == size);
	REQUIRE(!decode(first, encoded, &again));
	REQUIRE(vrb_scm_encode(&again, second) == encoded && !memcmp(first, second, encoded));
	for (size_t part = 0; part < encoded; part++)
		REQUIRE(decode(data, part, &again) == EAGAIN);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct vrb_scm_message message;
	int err = decode(data, size, &message);

	/* A connection's buffer is this long. */
	REQUIRE(err != EAGAIN || size < VRB_SCM_MAX_SIZE);
	if (!err)
		check_message(&message, data, size);
	return 0;
}
