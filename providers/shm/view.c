/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Mappings of the memory that a peer has allocated. The peer uses no part of its file twice, and
 * freeing a part leaves our page tables for it in place. So whenever it has freed as much as it
 * still holds, we drop them all, and what is in use faults in again.
 */
#include <sys/mman.h>
#include <sys/param.h>

#include "providers/shm/shm.h"

/* Every view starts and ends at a multiple of this. */
static const uint64_t granule = 16 << 20;
/* Less than this is not worth the faults. */
static const uint64_t min_reclaimed = 64 << 20;

/* With an old size of zero, mremap() maps the same file again, and needs no descriptor for it. */
static char *duplicate(void *addr, size_t length)
{
	void *copy = mremap(addr, 0, length, MREMAP_MAYMOVE);

	return copy == MAP_FAILED ? NULL : copy;
}

/*
 * A duplicate starts at an offset that is mapped already. A later one is reached by mapping up to
 * it and keeping the end, in several steps if address space is short.
 */
static char *map_range(const struct shm_peer *peer, uint64_t start, size_t length)
{
	char *cursor = duplicate(peer->control, SHM_PAGE_ALIGN), *range = NULL;
	uint64_t left = start, step = start;

	if (!cursor)
		return NULL;
	while (left && step >= granule) {
		char *next = duplicate(cursor, step + SHM_PAGE_ALIGN);

		if (!next) {
			step = step / 2 / granule * granule;
			continue;
		}
		munmap(cursor, SHM_PAGE_ALIGN);
		munmap(next, step);
		cursor = next + step;
		left -= step;
		step = MIN(step, left);
	}
	if (!left)
		range = duplicate(cursor, length);
	munmap(cursor, SHM_PAGE_ALIGN);
	return range;
}

static void unmap_all(struct shm_views *views)
{
	for (size_t i = 0; i < views->count; i++)
		munmap(views->at[i].addr, views->at[i].length);
	adapl_free(views->at);
	*views = (struct shm_views){ 0 };
}

void shm_peer_unmap(struct shm_peer *peer)
{
	for (size_t i = 0; i < ADAPL_MAX_WORKERS; i++) {
		unmap_all(&peer->mappings[i].rdma_views);
		unmap_all(&peer->mappings[i].pointer_views);
	}
}

/* One call replaces the mapping, so other threads can go on using it. MADV_DONTNEED frees less. */
static void drop_page_tables(const struct shm_view *view)
{
	char *fresh = duplicate(view->addr, view->length);

	if (fresh && mremap(fresh, view->length, view->length, MREMAP_MAYMOVE | MREMAP_FIXED,
			    view->addr) == MAP_FAILED)
		munmap(fresh, view->length);
}

static void reclaim(const struct shm_conn *conn)
{
	uint64_t freed = conn->peer->control->freed, held = conn->peer->control->allocated - freed;

	if (freed - conn->mappings->reclaimed < MAX(held, min_reclaimed))
		return;
	conn->mappings->reclaimed = freed;
	unmap_all(&conn->mappings->rdma_views);
	for (size_t i = 0; i < conn->mappings->pointer_views.count; i++)
		drop_page_tables(&conn->mappings->pointer_views.at[i]);
}

static inline char *address_in(const struct shm_view *view, uint64_t place, uint64_t length)
{
	if (place < view->start || place + length > view->start + view->length)
		return NULL;
	return view->addr + (place - view->start);
}

/* Maps the aligned blocks of `size` that hold the range, as the view with that index. */
static char *insert(struct shm_peer *peer, struct shm_views *views, size_t index, uint64_t place,
		    uint64_t length, uint64_t size)
{
	struct shm_view view = { .start = place / size * size };
	uint64_t span = roundup(place + length, size) - view.start;
	struct shm_view *at =
		adapl_grow(views->at, views->count * sizeof(*at), (views->count + 1) * sizeof(*at));

	if (!at)
		return NULL;
	views->at = at;
	view.length = span;
	view.addr = view.length == span ? map_range(peer, view.start, view.length) : NULL;
	if (!view.addr)
		return NULL;
	memmove(at + index + 1, at + index, (views->count++ - index) * sizeof(*at));
	at[index] = view;
	return address_in(&view, place, length);
}

static bool is_allocated(uint64_t place)
{
	return place >= SHM_CONTROL_SIZE && place <= SHM_MAX_FILE_SIZE;
}

/* How many of the views start at or before `place`. */
static inline size_t rank(const struct shm_views *views, uint64_t place)
{
	size_t low = 0, high = views->count;

	while (low < high) {
		size_t middle = (low + high) / 2;

		if (views->at[middle].start <= place)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

static ADAPL_COLD char *add_rdma_view(const struct shm_conn *conn, uint64_t place, uint64_t length)
{
	struct shm_views *views = &conn->mappings->rdma_views;
	size_t index;

	if (!is_allocated(place))
		return NULL;
	reclaim(conn);
	index = rank(views, place);
	/* A view with the same start is too short, and would never be found again. */
	if (index && views->at[index - 1].start == place / granule * granule) {
		struct shm_view *old = &views->at[--index];

		munmap(old->addr, old->length);
		memmove(old, old + 1, (--views->count - index) * sizeof(*old));
	}
	return insert(conn->peer, views, index, place, length, granule);
}

char *shm_peer_map(const struct shm_conn *conn, uint64_t place, uint64_t length)
{
	size_t index = rank(&conn->mappings->rdma_views, place);
	char *addr =
		index ? address_in(&conn->mappings->rdma_views.at[index - 1], place, length) : NULL;

	return adapl_likely(addr) ? addr : add_rdma_view(conn, place, length);
}

/* These views are never unmapped. Each is twice the size of the last, so they stay few. */
char *shm_peer_pointer(const struct shm_conn *conn, uint64_t place, uint64_t length)
{
	struct shm_views *views = &conn->mappings->pointer_views;

	if (!is_allocated(place))
		return NULL;
	reclaim(conn);
	for (size_t i = views->count; i--;) {
		char *addr = address_in(&views->at[i], place, length);

		if (addr)
			return addr;
	}
	return insert(conn->peer, views, views->count, place, length, granule << views->count);
}
