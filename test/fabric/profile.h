/* SPDX-License-Identifier: BSD-2-Clause */
#ifndef TEST_FABRIC_PROFILE_H
#define TEST_FABRIC_PROFILE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum sim_wait {
	SIM_WAIT_DESCRIPTOR,
	/* The descriptor is made readable only by progress, and fi_cq_sread() cannot sleep. */
	SIM_WAIT_PROGRESS_ONLY,
	/* FI_WAIT_UNSPEC gives fi_cq_sread(), and FI_WAIT_FD is refused. */
	SIM_WAIT_BLOCKING,
	/* Any wait object is accepted and none is made: fi_cq_sread() spins. */
	SIM_WAIT_IGNORED,
};

struct sim_profile {
	const char *name;
	uint64_t mode;
	int mr_mode;
	/* Bits that the fabric does without, but holds to if the hints offer them. */
	uint64_t optional_mode;
	int optional_mr_mode;
	size_t prefix_size;
	uint32_t addr_format;
	size_t address_size;
	size_t max_msg_size;
	size_t inject_size;
	/* A longer send completes only once the peer has matched it with a receive. */
	size_t eager_size;
	size_t tx_size, rx_size;
	size_t tx_iov_limit, rx_iov_limit;
	bool can_order; /* FI_ORDER_SAS, which is kept only if asked for */
	bool auto_progress;
	enum sim_wait wait;
	bool no_signal;
	bool no_cancel;
	bool cq_overruns;
	/* Inserting an address again gives the same entry, which one removal ends. */
	bool merges_addresses;
	/* How a send to a closed endpoint ends. With 0, it never does. */
	int dead_peer_error;
};

const struct sim_profile *sim_find_profile(const char *name);

#endif
