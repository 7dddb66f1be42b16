/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Stores into a peer's memory that cannot outlive their grant. Each is a restartable sequence
 * (rseq(2)) that starts by checking the grant: the kernel sends a thread that was stopped or
 * preempted inside one back to that check. Where there are none, no plain store is made.
 */
#ifndef SHM_GUARD_H
#define SHM_GUARD_H

#include <stddef.h>

#include "providers/shm/wire.h"

/* The grant is valid while `live` holds `stamp` and `closed` is SHM_OPEN. */
struct shm_guard {
	const _Atomic uint64_t *live;
	const _Atomic uint32_t *closed;
	uint64_t stamp;
};

enum {
	SHM_GUARD_BLOCK = 64
};

#if defined(__x86_64__) && __has_include(<sys/rseq.h>)
#include <sys/rseq.h>

static inline bool shm_can_guard(void)
{
	return __rseq_size && __builtin_cpu_supports("avx");
}

/*
 * Runs `code` if the grant is valid, and says so in %[ok]. The descriptor is cleared afterwards, as
 * rseq(2) asks.
 */
#define SHM_GUARDED(code)                      \
	".pushsection .data.rel.ro, \"aw\"\n"  \
	".balign 32\n"                         \
	"3: .long 0, 0\n"                      \
	".quad 1f, 2f - 1f, 4f\n"              \
	".popsection\n"                        \
	".pushsection .text.restart, \"ax\"\n" \
	".long %c[signature]\n"                \
	"4: jmp 0f\n"                          \
	".popsection\n"                        \
	"0: lea 3b(%%rip), %q[ok]\n"           \
	"mov %q[ok], %%fs:%c[cs](%[rseq])\n"   \
	"1: xor %k[ok], %k[ok]\n"              \
	"cmp %[stamp], %[live]\n"              \
	"jne 2f\n"                             \
	"cmp %k[ok], %[closed]\n"              \
	"jne 2f\n"                             \
	"inc %k[ok]\n" code "\n"               \
	"2: movq $0, %%fs:%c[cs](%[rseq])"

#define SHM_GUARD_INPUTS(guard)                                                               \
	[stamp] "r"((guard).stamp), [live] "m"(*(guard).live), [closed] "m"(*(guard).closed), \
		[rseq] "r"(__rseq_offset), [cs] "i"(offsetof(struct rseq, rseq_cs)),          \
		[signature] "i"(RSEQ_SIG)

_Static_assert(SHM_OPEN == 0, "the check compares it with zero");

/* One store of 1, 4 or 8 bytes. */
static inline bool shm_guarded_store(struct shm_guard guard, void *to, const void *from,
				     size_t width)
{
	uint64_t value = 0;
	uintptr_t ok;

	memcpy(&value, from, width);
	if (width == 8)
		__asm__ volatile(SHM_GUARDED("mov %q[value], (%[to])")
				 : [ok] "=&r"(ok)
				 : [to] "r"(to), [value] "r"(value), SHM_GUARD_INPUTS(guard)
				 : "cc", "memory");
	else if (width == 4)
		__asm__ volatile(SHM_GUARDED("mov %k[value], (%[to])")
				 : [ok] "=&r"(ok)
				 : [to] "r"(to), [value] "r"(value), SHM_GUARD_INPUTS(guard)
				 : "cc", "memory");
	else
		__asm__ volatile(SHM_GUARDED("mov %b[value], (%[to])")
				 : [ok] "=&r"(ok)
				 : [to] "r"(to), [value] "r"(value), SHM_GUARD_INPUTS(guard)
				 : "cc", "memory");
	return ok;
}

/* Whole blocks. A restart goes on from the block that was under way. */
static inline bool shm_guarded_blocks(struct shm_guard guard, char *to, const char *from,
				      size_t length)
{
	ptrdiff_t at = -(ptrdiff_t)length;
	uintptr_t ok;

	__asm__ volatile(SHM_GUARDED("test %[at], %[at]\n"
				     "jz 2f\n"
				     ".p2align 5\n"
				     "5: vmovups (%[from], %[at]), %%ymm0\n"
				     "vmovups 32(%[from], %[at]), %%ymm1\n"
				     "vmovups %%ymm0, (%[to], %[at])\n"
				     "vmovups %%ymm1, 32(%[to], %[at])\n"
				     "add $64, %[at]\n"
				     "jnz 5b") "\nvzeroupper"
			 : [ok] "=&r"(ok), [at] "+&r"(at)
			 : [to] "r"(to + length), [from] "r"(from + length), SHM_GUARD_INPUTS(guard)
			 : "cc", "memory", "xmm0", "xmm1", "xmm2", "xmm3", "xmm4", "xmm5", "xmm6",
			   "xmm7", "xmm8", "xmm9", "xmm10", "xmm11", "xmm12", "xmm13", "xmm14",
			   "xmm15");
	return ok;
}

/* `old` gives the addend or the value to compare with, and takes what was in the word. */
static inline bool shm_guarded_atomic(struct shm_guard guard, void *word, bool adds, uint64_t swap,
				      uint64_t *old)
{
	uint64_t value = *old;
	uintptr_t ok;

	if (adds)
		__asm__ volatile(SHM_GUARDED("lock xadd %[value], (%[word])")
				 : [ok] "=&r"(ok), [value] "+&r"(value)
				 : [word] "r"(word), SHM_GUARD_INPUTS(guard)
				 : "cc", "memory");
	else
		__asm__ volatile(SHM_GUARDED("lock cmpxchg %[swap], (%[word])")
				 : [ok] "=&r"(ok), "+&a"(value)
				 : [word] "r"(word), [swap] "r"(swap), SHM_GUARD_INPUTS(guard)
				 : "cc", "memory");
	*old = value;
	return ok;
}

#else

static inline bool shm_can_guard(void)
{
	return false;
}

static inline bool shm_guarded_store(struct shm_guard guard, void *to, const void *from,
				     size_t width)
{
	(void)guard, (void)to, (void)from, (void)width;
	return false;
}

static inline bool shm_guarded_blocks(struct shm_guard guard, char *to, const char *from,
				      size_t length)
{
	return shm_guarded_store(guard, to, from, length);
}

static inline bool shm_guarded_atomic(struct shm_guard guard, void *word, bool adds, uint64_t swap,
				      uint64_t *old)
{
	(void)guard, (void)word, (void)adds, (void)swap, (void)old;
	return false;
}

#endif

#endif
