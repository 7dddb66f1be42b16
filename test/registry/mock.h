/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * A provider that only opens, closes and answers. Its parameters control it: "noregister" fails
 * init, "noopen", "nodevice" and "internal" fail each open, "bare" leaves the optional slots NULL,
 * "untidy" makes fini do nothing and "partner=NAME" names its high-availability partner.
 */
#ifndef MOCK_H
#define MOCK_H

#include <stdatomic.h>

#include <dat2/dat_registry.h>

/* Takes a DAT_UINT64 and two pointers, through which it stores its handle and that value. */
#define MOCK_ECHO_OP 0x77

struct mock_state {
	atomic_int inits;
	atomic_int finis;
	atomic_int open_ias;
	/* Called, if set, within each init and within each close. */
	void (*in_init)(void);
	void (*in_close)(DAT_IA_HANDLE object);
};

extern struct mock_state mock __attribute__((visibility("default")));

#endif
