/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Fuzzes the shm ring reader by scribbling on a live segment. Ends of different users may find
 * anything in it. Ends of one user can write each other's memory anyway, and believe what they are
 * told about single copies, so for those the fields from `share_state` on are left alone.
 */
#include <errno.h>
#include <sys/syscall.h>

#include "dapl/dto/ep.h"
#include "providers/shm/shm.h"
#include "test/fuzz/pair.h"

static bool untrusted, attach_refused;

const char link_library[] = "libdaplshm.so.2";
const char *const link_parameters[VARIANTS] = { "127.0.0.1 users=any", "127.0.0.1 users=any",
						"127.0.0.1 users=any single_copy=off" };

/* This is how an end learns that its peer is another user's. */
VISIBLE uid_t geteuid(void)
{
	return syscall(SYS_geteuid) + untrusted;
}

VISIBLE ssize_t process_vm_readv(pid_t pid, const struct iovec *lvec, unsigned long liovcnt,
				 const struct iovec *rvec, unsigned long riovcnt,
				 unsigned long flags)
{
	errno = EPERM;
	return attach_refused ?
		       -1 :
		       syscall(SYS_process_vm_readv, pid, lvec, liovcnt, rvec, riovcnt, flags);
}

DAT_CONN_QUAL link_open(const unsigned int variant[2], DAT_CONN_QUAL qual)
{
	untrusted = variant[0] == 0;
	attach_refused = variant[1] == 0;
	return qual;
}

bool link_carry(void)
{
	return false;
}

static struct shm_slot *slot_at(const struct shm_writer *ring, uint32_t position)
{
	return &ring->slots[position % ring->size];
}

/* Publishes a copy of an earlier slot, as its writer would. */
static void repeat_slot(struct shm_conn *conn, struct shm_writer *ring, uint32_t age)
{
	struct shm_slot *slot = slot_at(ring, ring->position);

	memmove(slot, slot_at(ring, ring->position - 1 - age), sizeof(*slot));
	slot->mark = ++ring->position;
	if (!conn->soft.closed && conn->watch.fd >= 0)
		send(conn->watch.fd, "", 1, MSG_DONTWAIT | MSG_NOSIGNAL);
}

void link_tamper(unsigned int sender)
{
	struct adapl_conn *base = ((struct adapl_ep *)ends[sender].ep)->cm.conn;
	uint8_t choice = take(), how = choice % 8, age = choice / 16;
	struct shm_conn *conn = base ? shm_conn_of(soft_conn_of(base)) : NULL;
	struct shm_writer *ring;

	if (!conn || !conn->segment)
		return;
	ring = &conn->out[choice / 8 % SHM_RINGS];
	if (how < 4)
		alter((uint8_t *)slot_at(ring, ring->position - 1 - age), sizeof(struct shm_slot),
		      false);
	else if (how == 4)
		repeat_slot(conn, ring, age);
	else if (how < 7)
		alter((uint8_t *)conn->local,
		      untrusted ? sizeof(*conn->local) : offsetof(struct shm_side, share_state),
		      false);
	else if (age)
		attach_refused = true;
	else if (!conn->soft.closed && conn->watch.fd >= 0) /* as if it had died */
		shutdown(conn->watch.fd, SHUT_RDWR);
}

void link_close(void)
{
}
