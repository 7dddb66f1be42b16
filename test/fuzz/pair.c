/* SPDX-License-Identifier: BSD-2-Clause */
/* Reads the input as steps for two ends and their link. */
#include <arpa/inet.h>
#include <string.h>

#include "test/fuzz/pair.h"

enum {
	MAX_ROUNDS = 24,
	/* A byte below this is a length, and one above it a number of pages. */
	FIRST_LONG = 236,
	PAGE = 4096,
};

enum step {
	SETTLE,
	TURN,
	CARRY,
	RECV,
	REQUEST,
	TAMPER,
	BIND,
	RARE,
	STEPS
};

struct end ends[2];
static struct adapter adapters[2][VARIANTS];
static const uint8_t *input, *input_end;

uint8_t take(void)
{
	return input < input_end ? *input++ : 0;
}

size_t take_length(void)
{
	size_t length = take();

	return length < FIRST_LONG ? length : (length - FIRST_LONG) * PAGE + take();
}

static const struct target *take_target(void)
{
	uint8_t choice = take();
	const struct end *end = &ends[choice & 1];

	return &end->targets[choice / 2 % end->num_targets];
}

static uint64_t take_value(uint64_t old, uint8_t how)
{
	const struct target *target;

	switch (how % 8) {
	case 0:
		return old ^ take();
	case 1:
		return old + (int8_t)take();
	case 2:
		return (int8_t)take();
	case 3:
		return old ^ UINT64_C(1) << take() % 64;
	case 4:
		return take_length();
	case 5:
		return take_target()->key;
	case 6:
		target = take_target();
		return (uintptr_t)target->cell->bytes + (int8_t)take();
	default:
		target = take_target();
		return (uintptr_t)target->cell->bytes + target->cell->size - take();
	}
}

void alter(uint8_t *bytes, size_t size, bool big_endian)
{
	uint8_t how = take();
	size_t width = (size_t)1 << how / 8 % 4, offset = take() * width;
	uint64_t value = 0;

	if (size < width)
		return;
	bytes += offset % (size - size % width);
	for (size_t i = 0; i < width; i++)
		value |= (uint64_t)bytes[big_endian ? width - 1 - i : i] << 8 * i;
	value = take_value(value, how);
	for (size_t i = 0; i < width; i++)
		bytes[big_endian ? width - 1 - i : i] = value >> 8 * i;
}

static void settle(void)
{
	for (int i = 0; i < MAX_ROUNDS; i++) {
		bool worked = end_turn(&ends[0]);

		worked |= link_carry();
		worked |= end_turn(&ends[1]);
		if (!link_carry() && !worked)
			return;
	}
}

static void rare_step(struct end *end)
{
	uint8_t choice = take();

	if (choice % 4 == 0)
		end_revoke(end);
	else if (choice % 4 == 1)
		adapter_set_polled(end->adapter, choice & 4);
	else if (choice % 4 == 2)
		adapter_expire_timer(end->adapter);
	else
		dat_ep_disconnect(end->ep,
				  choice & 4 ? DAT_CLOSE_GRACEFUL_FLAG : DAT_CLOSE_ABRUPT_FLAG);
}

static void step(enum step what, unsigned int who)
{
	struct end *end = &ends[who];

	if (what == SETTLE)
		settle();
	else if (what == TURN)
		end_turn(end);
	else if (what == CARRY)
		link_carry();
	else if (what == RECV)
		end_post_recv(end);
	else if (what == REQUEST)
		end_post_request(end, &ends[!who]);
	else if (what == TAMPER)
		link_tamper(who);
	else if (what == BIND)
		end_bind(end);
	else
		rare_step(end);
}

static void start(void)
{
	struct sockaddr_in loopback = { AF_INET, 0, { htonl(INADDR_LOOPBACK) }, { 0 } };
	uint8_t choice = take();
	const unsigned int variant[2] = { choice % VARIANTS, choice / VARIANTS % VARIANTS };

	for (unsigned int i = 0; i < 2; i++)
		end_open(&ends[i], &adapters[i][variant[i]]);
	REQUIRE(!dat_ep_connect(ends[0].ep, (struct sockaddr *)&loopback,
				link_open(variant, ends[1].adapter->qual), DAT_TIMEOUT_INFINITE, 5,
				(char[]){ "hello" }, DAT_QOS_BEST_EFFORT,
				DAT_CONNECT_DEFAULT_FLAG));
	/* Otherwise the steps begin with the greetings still to come. */
	if (choice < 192)
		settle();
}

static void finish(void)
{
	settle();
	ends[1].rejects = true;
	end_close(&ends[0]);
	link_close();
	end_close(&ends[1]);
	for (unsigned int i = 0; i < 2; i++)
		for (int round = 0; end_turn(&ends[i]); round++)
			REQUIRE(round < MAX_ROUNDS);
	cells_check();
}

int LLVMFuzzerInitialize(int *argc, char ***argv)
{
	(void)argc, (void)argv;
	setenv("DAT_OVERRIDE", "/dev/null", true);
	setenv("DAPL_DBG_DEST", "0", false);
	for (unsigned int i = 0; i < 2; i++)
		for (unsigned int variant = 0; variant < VARIANTS; variant++)
			adapter_open(&adapters[i][variant], link_library, link_parameters[variant]);
	return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	input = data;
	input_end = data + size;
	start();
	while (input < input_end) {
		uint8_t choice = take();

		step(choice / 2 % STEPS, choice & 1);
	}
	finish();
	return 0;
}
