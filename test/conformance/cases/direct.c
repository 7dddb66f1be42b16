/* SPDX-License-Identifier: BSD-2-Clause */
/* Reaching a peer's allocated memory with loads and stores: by pointer, and within RDMA. */
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include "providers/shm/guard.h"
#include "test/conformance/window.h"

static DAT_RETURN try_pointer(const struct side *s, DAT_RMR_TRIPLET target,
			      DAT_MEM_PRIV_FLAGS access)
{
	void *pointer;

	return dat_ext_direct_pointer(s->ep, &target, access, &pointer);
}

static uint8_t *pointer_to(const struct side *s, DAT_RMR_TRIPLET target)
{
	void *pointer;

	OK(dat_ext_direct_pointer(s->ep, &target, REMOTE_RIGHTS, &pointer));
	return pointer;
}

static struct side *use_pointers(struct side *s)
{
	need(s, DAT_ATTR_DIRECT_POINTER);
	use_allocated_memory(s);
	return s;
}

CASE(is_offered_as_the_attribute_says)
{
	struct side *peer = connected_peer(s);

	use_allocated_memory(peer);
	FAILS(try_pointer(s, whole_remote(new_buf(peer, 8)), REMOTE_RIGHTS),
	      has(s, DAT_ATTR_DIRECT_POINTER) ? DAT_SUCCESS : DAT_MODEL_NOT_SUPPORTED);
}

PAIR(loads_and_stores_work_both_ways)
{
	struct buf buf = filled_buf(use_pointers(s), 20000, s->active);
	struct buf theirs = exchange_buf(s, buf);
	uint8_t *all, *part;

	join(s);
	all = pointer_to(s, whole_remote(theirs));
	part = pointer_to(s, remote(theirs, 5003, 9000));
	expect_filled(all, theirs.size, !s->active);
	barrier(s);
	fill(part, 9000, 2 + s->active);
	barrier(s);
	expect_filled(buf.bytes + 5003, 9000, 2 + !s->active);
	expect_filled(buf.bytes, 5003, s->active);
}

PAIR(pointer_survives_later_and_larger_allocations)
{
	struct buf first = new_buf(use_pointers(s), 100), theirs = exchange_buf(s, first);
	uint8_t *early;

	join(s);
	early = pointer_to(s, whole_remote(theirs));
	for (size_t size = MIB; size <= 64 * MIB; size *= 2) {
		struct buf buf;
		void *memory;

		OK(dat_ext_mem_alloc(s->ia, size, &memory));
		buf = register_memory(s, (uint8_t *)memory + size - 8, 8, all_rights(s));
		fill(pointer_to(s, whole_remote(exchange_buf(s, buf))), 8, size);
		fill(early, first.size, size);
		barrier(s);
		expect_filled(buf.bytes, 8, size);
		expect_filled(first.bytes, first.size, size);
	}
}

/* A pointer cannot be revoked, so what it points to must never be reused. */
PAIR(stale_pointer_reaches_no_later_allocation)
{
	struct buf old = new_buf(use_pointers(s), 64 * KIB), theirs = exchange_buf(s, old);
	uint8_t *stale, *fresh;

	join(s);
	stale = pointer_to(s, whole_remote(theirs));
	barrier(s);
	OK(dat_lmr_free(old.lmr));
	OK(dat_ext_mem_free(s->ia, old.bytes));
	fresh = new_buf(s, old.size).bytes;
	barrier(s);
	FAILS(try_pointer(s, whole_remote(theirs), REMOTE_RIGHTS), DAT_PRIVILEGES_VIOLATION);
	fill(stale, theirs.size, 1);
	barrier(s);
	expect_blank(fresh, old.size);
}

PROCESS_PAIR(pointer_outlives_the_peer)
{
	struct buf theirs = exchange_buf(s, filled_buf(use_pointers(s), 100, 1));
	uint8_t *pointer;

	join(s);
	pointer = pointer_to(s, whole_remote(theirs));
	barrier(s);
	if (!s->active)
		die();
	expect_ending(s->conn_evd, s->ep);
	fill(pointer, theirs.size, 2);
	expect_filled(pointer, theirs.size, 2);
}

CASE(key_range_and_rights_are_checked)
{
	struct side *peer = use_pointers(connected_peer(s));
	uint8_t *memory = (uint8_t *)memory_for(peer, 300) + 100;
	struct buf buf = register_memory(peer, memory, 100, DAT_MEM_PRIV_READ_FLAG), bad = buf;
	DAT_MEM_PRIV_FLAGS read = DAT_MEM_PRIV_REMOTE_READ_FLAG;

	OK(try_pointer(s, whole_remote(buf), read));
	FAILS(try_pointer(s, whole_remote(buf), REMOTE_RIGHTS), DAT_PRIVILEGES_VIOLATION);
	FAILS(try_pointer(s, remote(buf, 1, 100), read), DAT_PRIVILEGES_VIOLATION);
	bad.bytes--;
	FAILS(try_pointer(s, whole_remote(bad), read), DAT_PRIVILEGES_VIOLATION);
	bad = buf;
	bad.rmr_context = ~buf.rmr_context;
	FAILS(try_pointer(s, whole_remote(bad), read), DAT_PRIVILEGES_VIOLATION);
	bad = register_memory(peer, memory, 100, DAT_MEM_PRIV_WRITE_FLAG);
	FAILS(try_pointer(s, whole_remote(bad), read), DAT_PRIVILEGES_VIOLATION);
	expect_working(s, peer);
	OK(dat_pz_create(peer->ia, &peer->pz));
	FAILS(try_pointer(s, whole_remote(new_buf(peer, 8)), read), DAT_PRIVILEGES_VIOLATION);
}

CASE(through_a_window_while_it_is_bound)
{
	struct side *peer = use_pointers(connected_peer(s));
	DAT_RMR_HANDLE rmr = new_rmr(peer, DAT_RMR_SCOPE_ANY);
	struct buf buf = private_buf(peer, 10000);
	struct buf view = bind_window(peer, rmr, part_of(buf, 5001, 100), REMOTE_RIGHTS);

	fill(pointer_to(s, remote(view, 10, 90)), 90, 1);
	expect_filled(buf.bytes + 5011, 90, 1);
	FAILS(try_pointer(s, remote(view, 10, 91), REMOTE_RIGHTS), DAT_PRIVILEGES_VIOLATION);
	OK(dat_rmr_free(rmr));
	FAILS(try_pointer(s, whole_remote(view), REMOTE_RIGHTS), DAT_PRIVILEGES_VIOLATION);
}

CASE(heap_memory_cannot_be_reached)
{
	struct side *peer = connected_peer(s);

	use_allocated_memory(s);
	FAILS(try_pointer(s, whole_remote(new_buf(peer, 8)), REMOTE_RIGHTS),
	      DAT_MODEL_NOT_SUPPORTED);
	expect_working(s, peer);
}

CASE(refuses_bad_arguments)
{
	struct side *peer = open_side();
	DAT_RMR_TRIPLET target;
	void *pointer;

	use_allocated_memory(peer);
	target = whole_remote(new_buf(peer, 8));
	FAILS_WITH(try_pointer(s, target, REMOTE_RIGHTS), DAT_INVALID_STATE,
		   DAT_INVALID_STATE_EP_UNCONNECTED);
	connect_sides(s, peer);
	FAILS_WITH(dat_ext_direct_pointer(s->pz, &target, REMOTE_RIGHTS, &pointer),
		   DAT_INVALID_HANDLE, DAT_INVALID_HANDLE_EP);
	FAILS(dat_ext_direct_pointer(s->ep, NULL, REMOTE_RIGHTS, &pointer), DAT_INVALID_PARAMETER);
	FAILS(dat_ext_direct_pointer(s->ep, &target, REMOTE_RIGHTS, NULL), DAT_INVALID_PARAMETER);
	FAILS(try_pointer(s, target, DAT_MEM_PRIV_NONE_FLAG), DAT_INVALID_PARAMETER);
	FAILS(try_pointer(s, target, LOCAL_RIGHTS), DAT_INVALID_PARAMETER);
	OK(dat_ep_disconnect(s->ep, DAT_CLOSE_ABRUPT_FLAG));
	expect_connection(s->conn_evd, DAT_CONNECTION_EVENT_DISCONNECTED, s->ep);
	FAILS_WITH(try_pointer(s, target, REMOTE_RIGHTS), DAT_INVALID_STATE,
		   DAT_INVALID_STATE_EP_DISCONNECTED);
}

#define FORBID(number)                                       \
	BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, (number), 0, 1), \
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS)

/* These copy between processes or wake one. Any of them now ends the case with SIGSYS. */
static void forbid_system_calls_to_this_thread(void)
{
	struct sock_filter filter[] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
		FORBID(SYS_process_vm_readv),
		FORBID(SYS_process_vm_writev),
		FORBID(SYS_membarrier),
		FORBID(SYS_sendmsg),
		FORBID(SYS_sendto),
		FORBID(SYS_write),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
	};
	struct sock_fprog program = { COUNT(filter), filter };

	EQ(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0), 0);
	EQ(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program), 0);
}

struct traffic {
	struct side *s;
	struct buf mine, theirs;
};

static void *run_traffic(void *argument)
{
	static const enum kind kinds[] = { WRITE, READ, FETCH_ADD, CMP_SWAP };
	const struct traffic *t = argument;

	forbid_system_calls_to_this_thread();
	for (size_t i = 0; i < 50 * COUNT(kinds); i++) {
		enum kind kind = kinds[i % COUNT(kinds)];
		size_t size = kind >= FETCH_ADD ? 8 : MIN(t->mine.size, (size_t)8 << i / 12);

		if (!supports(t->s, kind))
			continue;
		OK(post_one(t->s->ep, kind, local(t->mine, 0, size), remote(t->theirs, 0, size),
			    0));
		EQ(DTO(poll_event(t->s->request_evd)).transfered_length, size);
	}
	return NULL;
}

PROCESS_PAIR(rdma_neither_wakes_the_peer_nor_copies_through_the_kernel)
{
	struct traffic t = { s, filled_buf(s, size_limit(s, 512 * KIB), 1), { 0 } };
	struct buf target = new_buf(use_pointers(s), t.mine.size);

	if (!shm_can_guard())
		skip("writes and atomics need x86-64 with AVX, and rseq from glibc 2.35");
	t.theirs = exchange_buf(s, target);
	join(s);
	if (s->active)
		EQ(pthread_join(start_thread(run_traffic, &t), NULL), 0);
	barrier(s);
	if (!s->active)
		expect_filled(target.bytes, target.size, 1);
}
