/* SPDX-License-Identifier: BSD-2-Clause */
/* For the cleanup handlers of threads that can be cancelled. */
#ifndef DATR_UNWOUND_H
#define DATR_UNWOUND_H

#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/asan_interface.h>
#endif

/* AddressSanitizer does not unpoison the stack frames that a cancellation has unwound. */
static inline __attribute__((always_inline)) void forget_unwound_frames(void)
{
#ifdef __SANITIZE_ADDRESS__
	enum {
		DEPTH = 8192
	};

	ASAN_UNPOISON_MEMORY_REGION((char *)__builtin_frame_address(0) - DEPTH, DEPTH);
#endif
}

#endif
