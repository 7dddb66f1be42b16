/* SPDX-License-Identifier: BSD-2-Clause */
/* A worker's part of the link, and its table of connections. */
#include <sys/mman.h>

#include "providers/shm/ring.h"

/* It is mapped at its full size, so that it never moves, and only what is in use takes memory. */
static const size_t table_size = SHM_MAX_CONNS * sizeof(struct shm_conn *);

int shm_open_pollset(struct soft_domain *domain, struct adapl_worker *worker,
		     struct soft_pollset **out)
{
	struct shm_pollset *set = adapl_alloc_aligned(sizeof(*set));
	void *table;

	if (!set)
		return ENOMEM;
	table = mmap(NULL, table_size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	if (table == MAP_FAILED) {
		adapl_free(set);
		return ENOMEM;
	}
	set->conns = table;
	set->doorbells = &shm_device_of(domain)->control->workers[adapl_worker_index(worker)];
	adapl_list_init(&set->waiting);
	adapl_list_init(&set->bulk_users);
	adapl_timer_init(&set->trim, shm_trim);
	*out = &set->soft;
	return 0;
}

void shm_close_pollset(struct soft_pollset *soft)
{
	struct shm_pollset *set = shm_pollset_of(&soft->base);

	adapl_timer_stop(&set->trim);
	munmap((void *)set->conns, table_size);
	adapl_free(set);
}

int shm_assign_index(struct shm_conn *conn)
{
	struct shm_pollset *set = shm_set(conn);
	uint32_t index;

	adapl_worker_lock(soft_worker(&conn->soft));
	for (index = set->lowest_free; index < SHM_MAX_CONNS && set->conns[index];)
		index++;
	conn->indexed = index < SHM_MAX_CONNS;
	if (conn->indexed) {
		conn->index = index;
		set->conns[index] = conn;
		set->lowest_free = index + 1;
		set->conns_end = MAX(set->conns_end, index + 1);
	}
	adapl_worker_unlock(soft_worker(&conn->soft));
	return conn->indexed ? 0 : ENOMEM;
}

void shm_release_index(struct shm_conn *conn)
{
	struct shm_pollset *set = shm_set(conn);

	if (!conn->soft.established)
		adapl_worker_lock(soft_worker(&conn->soft));
	set->conns[conn->index] = NULL;
	set->lowest_free = MIN(set->lowest_free, conn->index);
	if (!conn->soft.established)
		adapl_worker_unlock(soft_worker(&conn->soft));
}
