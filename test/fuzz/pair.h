/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Two connected endpoints, and a link between them that misbehaves. The input is a list of steps:
 * one end posts, frees, or gets a turn to work, or the link alters what is on its way. So all
 * traffic starts out valid, and each end is the other's hostile peer.
 */
#ifndef FUZZ_PAIR_H
#define FUZZ_PAIR_H

#include <dat2/dat_anydapl.h>

#include "test/fuzz/cells.h"

enum {
	VARIANTS = 3,
	MAX_TARGETS = 8,
	MAX_POSTS = 512,
};

/* An open adapter whose thread has ended, so that one input always does the same. */
struct adapter {
	struct adapl_ia *core;
	DAT_IA_HANDLE ia;
	DAT_PZ_HANDLE pz, other_pz;
	DAT_EVD_HANDLE evd;
	DAT_LMR_HANDLE arena_lmr;
	DAT_LMR_CONTEXT arena_context;
	DAT_CONN_QUAL qual;
};

/* A region or a window that the peer knows of, and may or may not use. */
struct target {
	struct cell *cell;
	DAT_LMR_HANDLE lmr;
	DAT_RMR_HANDLE rmr;
	DAT_RMR_CONTEXT key;
};

struct post {
	struct cell *cell;
	bool is_recv, complete;
};

struct end {
	struct adapter *adapter;
	DAT_EP_HANDLE ep;
	DAT_SRQ_HANDLE srq;
	bool rejects;
	struct target targets[MAX_TARGETS];
	unsigned int num_targets;
	struct post posts[MAX_POSTS]; /* by cookie */
	unsigned int num_posts;
	unsigned int next[2]; /* by `is_recv`: no earlier post may complete any more */
};

/* pair.c */
/* The first connects to the second. */
extern struct end ends[2];
/* The next byte of the input, or 0 after its end. */
uint8_t take(void);
size_t take_length(void);
/* Changes a few of those bytes, often to a key or an address that means something. */
void alter(uint8_t *bytes, size_t size, bool big_endian);

/* adapter.c */
void adapter_open(struct adapter *adapter, const char *library, const char *parameters);
/* What the thread would do, once. Returns whether there was anything. */
bool adapter_serve(struct adapter *adapter);
void adapter_expire_timer(struct adapter *adapter);
void adapter_set_polled(struct adapter *adapter, bool polled);

/* end.c */
void end_open(struct end *end, struct adapter *adapter);
void end_post_recv(struct end *end);
void end_post_request(struct end *end, const struct end *peer);
void end_bind(struct end *end);
void end_revoke(struct end *end);
/* Works, and checks the events that result. Returns whether there was anything. */
bool end_turn(struct end *end);
/* Checks that every post has completed. */
void end_close(struct end *end);

/* Each target defines the rest. */
extern const char link_library[];
extern const char *const link_parameters[VARIANTS];
/* Returns where to connect to, in order to reach `qual`. */
DAT_CONN_QUAL link_open(const unsigned int variant[2], DAT_CONN_QUAL qual);
/* Passes on what is on its way, and returns whether there was any. */
bool link_carry(void);
void link_tamper(unsigned int sender);
void link_close(void);

#endif
