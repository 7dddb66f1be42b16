/* SPDX-License-Identifier: BSD-2-Clause */
/* One end's consumer. Its memory is open only while a post or a grant allows the access. */
#include <string.h>
#include <sys/param.h>

#include "test/fuzz/pair.h"

enum {
	SMALL = 300,
	LARGE = 72 << 10,
	ALL_RIGHTS = DAT_MEM_PRIV_ALL_FLAG | DAT_IB_MEM_PRIV_REMOTE_ATOMIC,
};

enum request {
	SEND,
	SEND_INVALIDATE,
	WRITE,
	WRITE_IMMED,
	READ,
	FETCH_ADD,
	CMP_SWAP,
	REQUESTS
};

static void add_region(struct end *end, DAT_PZ_HANDLE pz, DAT_MEM_PRIV_FLAGS rights, size_t size,
		       enum cell_state state)
{
	struct target *target = &end->targets[end->num_targets++];
	DAT_LMR_CONTEXT context;

	*target = (struct target){ .cell = cell_new(size, state) };
	REQUIRE(!dat_lmr_create(end->adapter->ia, DAT_MEM_TYPE_VIRTUAL,
				(DAT_REGION_DESCRIPTION){ .for_va = target->cell->bytes }, size, pz,
				rights, DAT_VA_TYPE_VA, &target->lmr, &context, &target->key, NULL,
				NULL));
}

static void create_ep(struct end *end, bool shared, DAT_COUNT reads)
{
	const struct adapter *adapter = end->adapter;
	DAT_SRQ_ATTR srq_attr = { .max_recv_dtos = MAX_POSTS, .max_recv_iov = 2 };
	DAT_EVD_HANDLE evd = adapter->evd;
	DAT_EP_ATTR attr = {
		.service_type = DAT_SERVICE_TYPE_RC,
		.max_message_size = ARENA_SIZE,
		.max_rdma_size = ARENA_SIZE,
		.max_recv_dtos = MAX_POSTS,
		.max_request_dtos = MAX_POSTS,
		.max_recv_iov = 2,
		.max_request_iov = 2,
		.max_rdma_read_in = reads,
		.max_rdma_read_out = reads,
	};

	end->srq = NULL;
	if (!shared) {
		REQUIRE(!dat_ep_create(adapter->ia, adapter->pz, evd, evd, evd, &attr, &end->ep));
		return;
	}
	REQUIRE(!dat_srq_create(adapter->ia, adapter->pz, &srq_attr, &end->srq));
	REQUIRE(!dat_ep_create_with_srq(adapter->ia, adapter->pz, evd, evd, evd, end->srq, &attr,
					&end->ep));
}

void end_open(struct end *end, struct adapter *adapter)
{
	uint8_t choice = take();
	size_t size = choice & 1 ? LARGE : SMALL;

	end->adapter = adapter;
	end->num_targets = end->num_posts = end->next[false] = end->next[true] = 0;
	end->rejects = choice == UINT8_MAX;
	create_ep(end, (choice & 6) == 6, choice & 8 ? 1 : 4);
	add_region(end, adapter->pz, (DAT_MEM_PRIV_FLAGS)ALL_RIGHTS, size, WRITABLE);
	add_region(end, adapter->pz, DAT_MEM_PRIV_READ_FLAG, size, READABLE);
	add_region(end, adapter->other_pz, (DAT_MEM_PRIV_FLAGS)ALL_RIGHTS, SMALL, CLOSED);
	adapter_set_polled(adapter, choice & 16);
}

/* Describes a new cell as one segment or two, and returns how many. 0: there is no room. */
static DAT_COUNT prepare(struct end *end, size_t size, bool is_recv, enum cell_state state,
			 DAT_LMR_TRIPLET iov[2])
{
	struct cell *cell = end->num_posts < MAX_POSTS ? cell_new(size, state) : NULL;
	size_t second = size > sizeof(uint64_t) ? MIN(take(), size) : 0;

	if (!cell)
		return 0;
	end->posts[end->num_posts] = (struct post){ .cell = cell, .is_recv = is_recv };
	iov[0] = (DAT_LMR_TRIPLET){ (uintptr_t)cell->bytes, size - second,
				    end->adapter->arena_context };
	iov[1] = (DAT_LMR_TRIPLET){ iov[0].virtual_address + size - second, second,
				    end->adapter->arena_context };
	return second ? 2 : 1;
}

static DAT_DTO_COOKIE next_cookie(const struct end *end)
{
	return (DAT_DTO_COOKIE){ .as_64 = end->num_posts };
}

static void note_post(struct end *end, DAT_RETURN ret)
{
	if (ret)
		cell_close(end->posts[end->num_posts].cell);
	else
		end->num_posts++;
}

void end_post_recv(struct end *end)
{
	DAT_LMR_TRIPLET iov[2];
	DAT_COUNT count = prepare(end, take_length(), true, WRITABLE, iov);

	if (count && end->srq)
		note_post(end, dat_srq_post_recv(end->srq, count, iov, next_cookie(end)));
	else if (count)
		note_post(end, dat_ep_post_recv(end->ep, count, iov, next_cookie(end), 0));
}

static DAT_RETURN post(const struct end *end, enum request kind, DAT_COUNT count,
		       DAT_LMR_TRIPLET *iov, DAT_RMR_TRIPLET *far, DAT_COMPLETION_FLAGS flags)
{
	DAT_DTO_COOKIE cookie = next_cookie(end);

	switch (kind) {
	case SEND:
		return dat_ep_post_send(end->ep, count, iov, cookie, flags);
	case SEND_INVALIDATE:
		return dat_ep_post_send_with_invalidate(end->ep, count, iov, cookie, flags,
							DAT_TRUE, far->rmr_context);
	case WRITE:
		return dat_ep_post_rdma_write(end->ep, count, iov, cookie, far, flags);
	case WRITE_IMMED:
		return dat_ext_post_rdma_write_immed(end->ep, count, iov, cookie, far, 1, flags);
	case READ:
		return dat_ep_post_rdma_read(end->ep, count, iov, cookie, far, flags);
	case FETCH_ADD:
		return dat_ib_post_fetch_and_add(end->ep, 1, iov, cookie, far, flags);
	default:
		return dat_ib_post_cmp_and_swap(end->ep, 0, 1, iov, cookie, far, flags);
	}
}

void end_post_request(struct end *end, const struct end *peer)
{
	static const DAT_COMPLETION_FLAGS flags[] = { 0, 0, DAT_COMPLETION_SOLICITED_WAIT_FLAG,
						      DAT_COMPLETION_BARRIER_FENCE_FLAG };
	uint8_t choice = take(), place = take();
	enum request kind = choice % REQUESTS;
	const struct target *target = &peer->targets[place % MAX_TARGETS % peer->num_targets];
	size_t size = kind >= FETCH_ADD ? sizeof(uint64_t) : take_length();
	DAT_RMR_TRIPLET far = { (uintptr_t)target->cell->bytes + (place & -MAX_TARGETS), size,
				target->key };
	DAT_LMR_TRIPLET iov[2];
	DAT_COUNT count = prepare(end, size, false, kind >= READ ? WRITABLE : READABLE, iov);

	if (count)
		note_post(end, post(end, kind, count, iov, &far, flags[choice >> 6]));
}

void end_bind(struct end *end)
{
	struct target *target = &end->targets[end->num_targets];
	uint8_t choice = take();
	DAT_MEM_PRIV_FLAGS rights = DAT_MEM_PRIV_REMOTE_READ_FLAG;
	DAT_LMR_TRIPLET range;

	if (end->num_targets == MAX_TARGETS || end->num_posts == MAX_POSTS)
		return;
	if (!(choice & 1))
		rights |= DAT_MEM_PRIV_REMOTE_WRITE_FLAG;
	*target = (struct target){ .cell = cell_new(SMALL, choice & 1 ? READABLE : WRITABLE) };
	if (!target->cell)
		return;
	end->num_targets++;
	REQUIRE(!(choice & 2 ? dat_rmr_create_for_ep : dat_rmr_create)(end->adapter->pz,
								       &target->rmr));
	range = (DAT_LMR_TRIPLET){ (uintptr_t)target->cell->bytes, SMALL,
				   end->adapter->arena_context };
	end->posts[end->num_posts] = (struct post){ 0 };
	if (dat_rmr_bind(target->rmr, end->adapter->arena_lmr, &range, rights, DAT_VA_TYPE_VA,
			 end->ep, next_cookie(end), 0, &target->key))
		cell_close(target->cell);
	else
		end->num_posts++;
}

static void withdraw(struct target *target)
{
	if (target->lmr)
		REQUIRE(!dat_lmr_free(target->lmr));
	if (target->rmr)
		REQUIRE(!dat_rmr_free(target->rmr));
	target->lmr = target->rmr = NULL;
	cell_close(target->cell);
}

void end_revoke(struct end *end)
{
	withdraw(&end->targets[take() % end->num_targets]);
}

/* Once, and in the order of its queue. */
static struct post *complete(struct end *end, uint64_t cookie)
{
	struct post *post;

	REQUIRE(cookie < end->num_posts);
	post = &end->posts[cookie];
	REQUIRE(!post->complete && cookie >= end->next[post->is_recv]);
	end->next[post->is_recv] = cookie + 1;
	post->complete = true;
	if (post->cell)
		cell_close(post->cell);
	return post;
}

static void complete_transfer(struct end *end, const DAT_DTO_COMPLETION_EVENT_DATA *dto,
			      bool extended)
{
	const struct post *post = complete(end, dto->user_cookie.as_64);

	REQUIRE(dto->ep_handle == end->ep && post->cell);
	if (dto->status != DAT_DTO_SUCCESS || extended)
		return;
	REQUIRE(dto->transfered_length <= post->cell->size);
	if (dto->operation != DAT_DTO_RECEIVE_WITH_INVALIDATE)
		return;
	for (unsigned int i = 0; i < end->num_targets; i++) {
		if (end->targets[i].key == dto->rmr_context) {
			REQUIRE(!end->targets[i].lmr);
			cell_close(end->targets[i].cell);
		}
	}
}

static void answer(const struct end *end, DAT_CR_HANDLE cr)
{
	char data[DAT_NAME_MAX_LENGTH * 2];
	DAT_CR_PARAM param;

	REQUIRE(!dat_cr_query(cr, DAT_CR_FIELD_ALL, &param));
	REQUIRE((size_t)param.private_data_size <= sizeof(data));
	if (param.private_data_size)
		memcpy(data, param.private_data, param.private_data_size);
	if (end->rejects || dat_cr_accept(cr, end->ep, MIN(param.private_data_size, 8), data))
		REQUIRE(!dat_cr_reject(cr, 2, (char[]){ "no" }));
}

static void take_event(struct end *end, const DAT_EVENT *event)
{
	const DAT_EVENT_DATA *data = &event->event_data;

	switch ((int)event->event_number) {
	case DAT_DTO_COMPLETION_EVENT:
	case DAT_IB_DTO_EVENT:
		complete_transfer(end, &data->dto_completion_event_data,
				  event->event_number != DAT_DTO_COMPLETION_EVENT);
		break;
	case DAT_RMR_BIND_COMPLETION_EVENT:
		REQUIRE(!complete(end, data->rmr_completion_event_data.user_cookie.as_64)->cell);
		break;
	case DAT_CONNECTION_REQUEST_EVENT:
	case DAT_IB_UD_CONNECTION_REQUEST_EVENT:
		answer(end, data->cr_arrival_event_data.cr_handle);
		break;
	default:
		REQUIRE(data->connect_event_data.ep_handle == end->ep);
	}
}

bool end_turn(struct end *end)
{
	bool worked = adapter_serve(end->adapter);
	DAT_EVENT event;

	for (; !dat_evd_dequeue(end->adapter->evd, &event); worked = true)
		take_event(end, &event);
	return worked;
}

void end_close(struct end *end)
{
	DAT_EP_STATE state;

	end->rejects = true;
	dat_ep_disconnect(end->ep, DAT_CLOSE_ABRUPT_FLAG);
	end_turn(end);
	REQUIRE(!dat_ep_get_status(end->ep, &state, NULL, NULL));
	REQUIRE(state == DAT_EP_STATE_DISCONNECTED || state == DAT_EP_STATE_UNCONNECTED);
	/* Receives stay on a shared queue, and on an endpoint that nobody reached. */
	for (const struct post *post = end->posts; post < end->posts + end->num_posts; post++)
		REQUIRE(post->complete ||
			(post->is_recv && (end->srq || state == DAT_EP_STATE_UNCONNECTED)));
	for (unsigned int i = 0; i < end->num_targets; i++)
		withdraw(&end->targets[i]);
	REQUIRE(!dat_ep_free(end->ep));
	if (end->srq)
		REQUIRE(!dat_srq_free(end->srq));
}
