/* SPDX-License-Identifier: BSD-2-Clause */
/* Programs written for hardware assume that any memory can be registered, and stays their own. */
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "test/conformance/fixture.h"

enum {
	SIZE = 70001
};

static uint8_t *map(size_t size, int sharing)
{
	void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, sharing | MAP_ANONYMOUS, -1, 0);

	CHECK(memory != MAP_FAILED);
	return memory;
}

/* Moves a pattern between the two ends' `buf` by each kind of request in turn. */
static void carry(const struct side *s, struct buf buf, uint64_t seed)
{
	struct buf theirs = exchange_buf(s, buf);

	for (enum kind kind = SEND; kind <= READ && supports(s, kind); kind++) {
		if (s->active != (kind == READ))
			fill(buf.bytes, buf.size, seed + kind);
		if (!s->active && kind == SEND)
			OK(post_recv(s->ep, whole(buf), kind));
		barrier(s);
		if (s->active)
			OK(post_one(s->ep, kind, whole(buf), whole_remote(theirs), kind));
		if (s->active || kind == SEND)
			expect_done(s->active ? s->request_evd : s->recv_evd, kind, buf.size);
		sync_by_send(s);
		expect_filled(buf.bytes, buf.size, seed + kind);
	}
}

static void register_and_carry(const struct side *s, uint8_t *memory, const char *what)
{
	struct buf buf;

	trying("%s", what);
	fill(memory, SIZE, 9);
	buf = register_memory(s, memory + 3, SIZE - 3, all_rights(s));
	expect_filled(memory, SIZE, 9);
	carry(s, buf, 1);
	OK(dat_lmr_free(buf.lmr));
	expect_filled(memory, 3, 9);
}

PAIR(heap_stack_static_and_mapped)
{
	static uint8_t global[2][SIZE];
	uint8_t stack[SIZE];

	join(s);
	register_and_carry(s, new_memory(SIZE), "the heap");
	register_and_carry(s, stack, "the stack");
	register_and_carry(s, global[s->active], "static data");
	register_and_carry(s, map(SIZE, MAP_PRIVATE), "a private mapping");
	register_and_carry(s, map(SIZE, MAP_SHARED), "a shared mapping");
}

PAIR(read_only_source)
{
	uint8_t *memory = map(SIZE, MAP_PRIVATE);
	struct buf buf;

	fill(memory, SIZE, 1);
	EQ(mprotect(memory, SIZE, PROT_READ), 0);
	buf = s->active ? register_memory(s, memory, SIZE, DAT_MEM_PRIV_LOCAL_READ_FLAG) :
			  new_buf(s, SIZE);
	if (!s->active)
		OK(post_recv(s->ep, whole(buf), 1));
	join(s);
	if (s->active)
		OK(post_send(s->ep, whole(buf), 1));
	expect_done(s->active ? s->request_evd : s->recv_evd, 1, SIZE);
	expect_filled(buf.bytes, SIZE, 1);
}

PAIR(overlapping_and_twice)
{
	struct buf first = new_buf(s, SIZE);
	struct buf buf[] = { first, register_memory(s, first.bytes, SIZE, all_rights(s)),
			     register_memory(s, first.bytes + 1001, 5000, all_rights(s)) };

	join(s);
	for (size_t i = 0; i < COUNT(buf); i++) {
		for (size_t j = i; j < COUNT(buf); j++)
			carry(s, buf[j], 10 * (i * COUNT(buf) + j));
		OK(dat_lmr_free(buf[i].lmr));
	}
}

/* A provider must not confuse the new pages with those that were registered at that address. */
PAIR(remapped_at_the_same_address)
{
	uint8_t *memory = map(SIZE, MAP_PRIVATE);

	join(s);
	register_and_carry(s, memory, "the first mapping");
	EQ(mmap(memory, SIZE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1,
		0),
	   memory);
	register_and_carry(s, memory, "the second mapping");
}

/* Copies the first line that starts with `key`, at or after the first that starts with `from`. */
static char *proc_line(const char *path, const char *from, const char *key)
{
	enum {
		LINE = 512
	};
	char *line = new_memory(LINE);
	FILE *file = fopen(path, "r");
	bool reached = false;

	CHECK(file);
	do {
		CHECK(fgets(line, LINE, file));
		reached = reached || !strncmp(line, from, strlen(from));
	} while (!reached || strncmp(line, key, strlen(key)) != 0);
	fclose(file);
	return line;
}

PAIR(registering_pins_and_touches_nothing)
{
	const size_t size = MIN(64 * MIB, s->attr.max_lmr_block_size), page = getpagesize();
	uint8_t *memory = map(size + 2 * page, MAP_PRIVATE) + page;
	unsigned char *resident = new_memory(size / page + 1);
	const char *range, *flags;
	char start[32];

	need_no_pinning(s);
	join(s);
	/* Guard pages keep the kernel from merging the mapping with its neighbours. */
	EQ(mprotect(memory - page, page, PROT_NONE), 0);
	EQ(mprotect(memory + size, page, PROT_NONE), 0);
	snprintf(start, sizeof(start), "%08lx-", (unsigned long)memory);
	range = proc_line("/proc/self/smaps", start, start);
	flags = proc_line("/proc/self/smaps", start, "VmFlags:");

	register_memory(s, memory, size, all_rights(s));
	EQ(mincore(memory, size, resident), 0);
	for (size_t i = 0; i < size / page; i++)
		EQ(resident[i] & 1, 0);
	EQ_TEXT(proc_line("/proc/self/smaps", start, start), range);
	EQ_TEXT(proc_line("/proc/self/smaps", start, "VmFlags:"), flags);
}

/*
 * While the child lives the pages are shared, and each transfer must still reach only the
 * parent.
 */
PROCESS_PAIR(fork_is_safe)
{
	struct buf buf = filled_buf(s, SIZE, 9);
	int done[2];
	pid_t child;

	need_no_pinning(s);
	join(s);
	EQ(pipe(done), 0);
	child = fork_child();
	if (!child) {
		close(done[1]);
		EQ(read(done[0], &child, 1), 0);
		expect_filled(buf.bytes, buf.size, 9);
		memset(buf.bytes, 0, buf.size);
		_exit(0);
	}
	carry(s, buf, 1);
	close(done[1]);
	expect_child_success(child);
	carry(s, buf, 20);
	expect_empty(s->conn_evd);
}

PAIR(system_is_safe)
{
	struct buf buf = new_buf(s, SIZE);

	join(s);
	carry(s, buf, 1);
	/* NOLINTNEXTLINE(cert-env33-c): the call is what is being tested. */
	EQ(system("exit 0"), 0);
	carry(s, buf, 20);
	expect_empty(s->conn_evd);
}

static void die_beside_a_child(struct side *s, bool dies)
{
	char byte;

	need_no_pinning(s);
	join(s);
	if (!dies) {
		expect_ending(s->conn_evd, s->ep);
		return;
	}
	/*
	 * The provider must keep track of an accepted connection after its service point is freed.
	 */
	if (s->psp)
		OK(dat_psp_free(s->psp));
	/* The child stays until the other side has finished. */
	if (!fork()) {
		alarm(2 * (max_wait / 1000000));
		_exit((int)read(s->link, &byte, 1));
	}
	die();
}

PROCESS_PAIR(forked_child_does_not_hide_a_death)
{
	die_beside_a_child(s, !s->active);
}

PROCESS_PAIR(forked_child_does_not_hide_an_initiators_death)
{
	die_beside_a_child(s, s->active);
}

CASE(forked_child_keeps_its_own_sockets_and_no_qualifier)
{
	struct sockaddr_in home = { AF_INET, .sin_addr = { htonl(INADDR_LOOPBACK) } };
	int own = socket(AF_INET, SOCK_STREAM, 0), link[2];
	pid_t child;
	char byte;

	need_no_pinning(s);
	listen_on(s);
	EQ(bind(own, (struct sockaddr *)&home, sizeof(home)), 0);
	EQ(socketpair(AF_UNIX, SOCK_STREAM, 0, link), 0);
	child = fork_child();
	if (!child) {
		close(link[0]);
		EQ(listen(own, 1), 0);
		EQ(write(link[1], "", 1), 1);
		_exit((int)read(link[1], &byte, 1));
	}
	close(link[1]);
	EQ(read(link[0], &byte, 1), 1);
	OK(dat_psp_free(s->psp));
	OK(dat_psp_create(s->ia, s->qual, s->cr_evd, DAT_PSP_CONSUMER_FLAG, &s->psp));
	close(link[0]);
	expect_child_success(child);
}
