/* SPDX-License-Identifier: BSD-2-Clause */
/* Exposing buffers, and finding those of a peer. */
#include <endian.h>

#include "dat/rma/rma.h"

enum {
	FIRST_PAUSE = 100,
	LONGEST_PAUSE = 10000,
};

DAT_RETURN rma_register(DAT_RMA *rma, void *address, size_t length, DAT_MEM_PRIV_FLAGS rights,
			struct rma_region *region)
{
	const DAT_REGION_DESCRIPTION description = { .for_va = address };
	struct rma_region made = { .local = { (uintptr_t)address, length, 0 } };
	DAT_VADDR registered_address;
	DAT_VLEN registered_length;
	DAT_RETURN ret = dat_lmr_create(rma->ia, DAT_MEM_TYPE_VIRTUAL, description, length, rma->pz,
					rights, DAT_VA_TYPE_VA, &made.lmr, &made.local.key,
					&made.remote_key, &registered_length, &registered_address);

	if (!ret)
		*region = made;
	return ret;
}

const struct rma_region *rma_find_exposed(DAT_RMA *rma, const void *address, size_t length)
{
	if (rma_covers(&rma->recent->local, (uintptr_t)address, length))
		return rma->recent;
	for (size_t i = 0; i < rma->num_exposed; i++) {
		if (rma_covers(&rma->exposed[i].local, (uintptr_t)address, length)) {
			rma->recent = &rma->exposed[i];
			return rma->recent;
		}
	}
	return NULL;
}

static uint64_t check_of(const struct rma_entry *entry)
{
	const uint64_t words[] = { be64toh(entry->address), be64toh(entry->length),
				   be32toh(entry->key), be32toh(entry->tag) };
	uint64_t check = 1;

	for (size_t i = 0; i < sizeof(words) / sizeof(*words); i++) {
		check = (check ^ words[i]) * UINT64_C(0x9e3779b97f4a7c15);
		check ^= check >> 32;
	}
	return htobe64(check);
}

/* The index of the buffer with this tag, or else `num_exposed`. */
static size_t index_of(const DAT_RMA *rma, DAT_UINT32 tag)
{
	size_t i = 0;

	while (i < rma->num_exposed &&
	       !(rma->exposed[i].lmr && rma->directory[i].tag == htobe32(tag)))
		i++;
	return i;
}

DAT_RETURN dat_rma_expose(DAT_RMA *rma, DAT_UINT32 tag, void *buffer, size_t length)
{
	struct rma_entry entry;
	DAT_RETURN ret;
	size_t i = 0;

	if (!rma || !buffer)
		return rma_null_argument(rma ? 3 : 1);
	if (!length)
		return rma_error(DAT_LENGTH_ERROR, "an exposed buffer cannot be empty");
	if (index_of(rma, tag) < rma->num_exposed)
		return rma_error(DAT_INVALID_PARAMETER | DAT_INVALID_ARG2,
				 "a buffer with tag %u is exposed already", tag);
	while (i < rma->num_exposed && rma->exposed[i].lmr)
		i++;
	if (i == DAT_RMA_MAX_EXPOSED)
		return rma_error(DAT_INSUFFICIENT_RESOURCES | DAT_RESOURCE_MEMORY_REGION,
				 "no more than %d buffers can be exposed", DAT_RMA_MAX_EXPOSED);
	ret = rma_register(rma, buffer, length, DAT_MEM_PRIV_ALL_FLAG, &rma->exposed[i]);
	if (ret)
		return rma_check(ret, "register the buffer");
	rma->num_exposed = MAX(rma->num_exposed, i + 1);

	entry = (struct rma_entry){ htobe64((uintptr_t)buffer), htobe64(length),
				    htobe32(rma->exposed[i].remote_key), htobe32(tag), 0 };
	entry.check = check_of(&entry);
	/* Pairs with a peer's read: a peer that finds the buffer also sees its contents. */
	__atomic_thread_fence(__ATOMIC_RELEASE);
	rma->directory[i] = entry;
	return DAT_SUCCESS;
}

static bool is_in_use(const DAT_RMA *rma, const struct rma_region *region)
{
	const DAT_RMA_PEER *peer;

	TAILQ_FOREACH(peer, &rma->peers, link)
	if (rma_needs(peer, region))
		return true;
	return false;
}

DAT_RETURN dat_rma_withdraw(DAT_RMA *rma, DAT_UINT32 tag)
{
	DAT_RETURN ret;
	size_t i;

	if (!rma)
		return rma_null_argument(1);
	i = index_of(rma, tag);
	if (i == rma->num_exposed)
		return rma_error(DAT_INVALID_PARAMETER | DAT_INVALID_ARG2,
				 "no buffer with tag %u is exposed", tag);
	rma_poll(rma);
	if (is_in_use(rma, &rma->exposed[i]))
		return rma_error(DAT_INVALID_STATE | DAT_INVALID_STATE_LMR_IN_USE,
				 "an unfinished request uses the buffer with tag %u", tag);
	ret = dat_lmr_free(rma->exposed[i].lmr);
	if (ret)
		return rma_check(ret, "deregister the buffer");
	rma->directory[i] = (struct rma_entry){ 0 };
	rma->exposed[i] = (struct rma_region){ 0 };
	return DAT_SUCCESS;
}

/*
 * Replaces the list of the peer's buffers with the directory just read. Returns the one with `tag`.
 */
static const struct rma_range *update_directory(DAT_RMA_PEER *peer, DAT_UINT32 tag)
{
	const struct rma_range *found = NULL;

	peer->recent = (struct rma_range){ 0 };
	peer->num_known = 0;
	for (size_t i = 0; i < DAT_RMA_MAX_EXPOSED; i++) {
		const struct rma_entry *entry = &peer->entries[i];

		if (!entry->length || entry->check != check_of(entry))
			continue;
		if (be32toh(entry->tag) == tag)
			found = &peer->known[peer->num_known];
		peer->known[peer->num_known++] =
			(struct rma_range){ be64toh(entry->address), be64toh(entry->length),
					    be32toh(entry->key) };
	}
	return found;
}

static DAT_RETURN look_for(DAT_RMA_PEER *peer, DAT_UINT32 tag, struct rma_deadline *deadline,
			   const struct rma_range **found)
{
	for (DAT_TIMEOUT pause = FIRST_PAUSE;; pause = MIN(2 * pause, LONGEST_PAUSE)) {
		DAT_RMA_REQUEST request;
		DAT_RETURN ret = rma_read_directory(peer, &request);

		if (!ret)
			ret = rma_await(&request, deadline);
		if (ret)
			return ret;
		*found = update_directory(peer, tag);
		if (*found)
			return DAT_SUCCESS;
		if (!rma_remaining(deadline))
			return DAT_TIMEOUT_EXPIRED;
		rma_pause(peer->rma, pause, deadline);
	}
}

DAT_RETURN dat_rma_find(DAT_RMA_PEER *peer, DAT_UINT32 tag, DAT_TIMEOUT timeout, DAT_VADDR *address,
			DAT_VLEN *length)
{
	struct rma_deadline deadline = { .timeout = timeout };
	const struct rma_range *found;
	DAT_RETURN ret;

	if (!peer || !address)
		return rma_null_argument(peer ? 4 : 1);
	ret = look_for(peer, tag, &deadline, &found);
	if (DAT_GET_TYPE(ret) == DAT_TIMEOUT_EXPIRED)
		return rma_error(ret, "timed out looking for the peer's buffer with tag %u", tag);
	if (ret)
		return ret;
	*address = found->address;
	if (length)
		*length = found->length;
	return DAT_SUCCESS;
}
