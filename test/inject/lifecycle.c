/* SPDX-License-Identifier: BSD-2-Clause */
/* The life cycle: every kind of object, a connection with every kind of transfer, and datagrams. */
#include <time.h>

#include "test/inject/inject.h"

enum {
	/* Long enough to go by reference on shm, and in two frames on tcp. */
	LONG = 80 << 10,
	SHORT = 40,
	GRH = 40,
	PART = LONG + 4096,
	WAIT = 1000,
	/* The number of waits after which a datagram is taken as lost to the injected failure. */
	DATAGRAM_WAITS = 20,
};

/* Where each transfer starts and ends, in the memory of either end. */
enum part {
	SOURCE,
	SHORT_SEND,
	LONG_SEND,
	WRITTEN,
	FETCHED,
	WORD,
	PARTS
};

static struct end {
	DAT_IA_HANDLE ia;
	DAT_PZ_HANDLE pz;
	DAT_CNO_HANDLE cno;
	DAT_EVD_HANDLE evd;
	DAT_SRQ_HANDLE srq;
	DAT_RMR_HANDLE rmr;
	DAT_EP_HANDLE ep;
	struct buf heap, allocated;
	/* The state of the current connection attempt. */
	bool up, ended, corrupted;
	unsigned int pending;
	DAT_IB_ADDR_HANDLE address;
} active, passive;

static _Alignas(8) uint8_t memory[2][PARTS][PART];
static DAT_CONN_QUAL qual;
static uint8_t attempt;

static bool failed(DAT_RETURN ret, const char *call)
{
	/* dlopen() does not distinguish a lack of resources from other errors. */
	bool unloaded = DAT_GET_SUBTYPE(ret) == DAT_LIBRARY_NOT_LOADED;

	if (ret) {
		if (!unloaded)
			check_return(call, ret, DAT_INSUFFICIENT_RESOURCES, ANY_SUBTYPE);
		expect_injected(call);
	}
	return ret;
}

#define RETRY(call) while (AT(failed((call), #call)))
#define POST(end, call)           \
	do {                      \
		RETRY(call);      \
		(end)->pending++; \
	} while (0)

static bool offers(const char *feature)
{
	DAT_PROVIDER_ATTR attr;
	const char *value;

	OK(dat_ia_query(active.ia, NULL, 0, NULL, DAT_PROVIDER_FIELD_ALL, &attr));
	value = dat_ext_provider_attr(&attr, feature);
	return value && !strcmp(value, "TRUE");
}

static void register_buf(const struct end *end, struct buf *buf)
{
	RETRY(dat_lmr_create(end->ia, DAT_MEM_TYPE_VIRTUAL,
			     (DAT_REGION_DESCRIPTION){ .for_va = buf->bytes }, buf->size, end->pz,
			     DAT_MEM_PRIV_ALL_FLAG | DAT_IB_MEM_PRIV_REMOTE_ATOMIC, DAT_VA_TYPE_VA,
			     &buf->lmr, &buf->lmr_context, &buf->rmr_context, NULL, NULL));
}

static void open_end(struct end *end, char *name)
{
	DAT_SRQ_ATTR srq_attr = { .max_recv_dtos = 4, .max_recv_iov = 1 };
	DAT_EVD_HANDLE async_evd = DAT_HANDLE_NULL;
	DAT_PVOID allocated;
	DAT_FD fd;

	RETRY(dat_ia_open(name, 8, &async_evd, &end->ia));
	RETRY(dat_pz_create(end->ia, &end->pz));
	RETRY(dat_cno_fd_create(end->ia, &fd, &end->cno));
	RETRY(dat_evd_create(end->ia, 64, NULL,
			     DAT_EVD_CR_FLAG | DAT_EVD_CONNECTION_FLAG | DAT_EVD_DTO_FLAG |
				     DAT_EVD_RMR_BIND_FLAG | DAT_EVD_SOFTWARE_FLAG,
			     &end->evd));
	RETRY(dat_evd_post_se(end->evd, &(DAT_EVENT){ .event_number = DAT_SOFTWARE_EVENT }));
	RETRY(dat_srq_create(end->ia, end->pz, &srq_attr, &end->srq));
	RETRY(dat_srq_post_recv(end->srq, 0, NULL, (DAT_DTO_COOKIE){ 0 }));
	RETRY(dat_rmr_create(end->pz, &end->rmr));
	RETRY(dat_ext_mem_alloc(end->ia, PART, &allocated));
	end->heap = (struct buf){ .bytes = **memory, .size = sizeof(*memory) };
	end->heap.bytes += end == &passive ? sizeof(*memory) : 0;
	end->allocated = (struct buf){ .bytes = allocated, .size = PART };
	register_buf(end, &end->heap);
	register_buf(end, &end->allocated);
}

/* A graceful close shows that no failed call has left an object behind. */
static void close_end(const struct end *end)
{
	OK(dat_rmr_free(end->rmr));
	OK(dat_lmr_free(end->heap.lmr));
	OK(dat_lmr_free(end->allocated.lmr));
	OK(dat_ext_mem_free(end->ia, end->allocated.bytes));
	OK(dat_srq_free(end->srq));
	OK(dat_evd_free(end->evd));
	OK(dat_cno_free(end->cno));
	OK(dat_pz_free(end->pz));
	OK(dat_ia_close(end->ia, DAT_CLOSE_GRACEFUL_FLAG));
}

static uint8_t *bytes_of(const struct end *end, enum part part)
{
	return end->heap.bytes + (size_t)part * PART;
}

static DAT_LMR_TRIPLET *near(const struct end *end, enum part part, DAT_SEG_LENGTH length)
{
	static DAT_LMR_TRIPLET triplet;

	triplet =
		(DAT_LMR_TRIPLET){ (uintptr_t)bytes_of(end, part), length, end->heap.lmr_context };
	return &triplet;
}

static DAT_RMR_TRIPLET far(enum part part, DAT_SEG_LENGTH length)
{
	return (DAT_RMR_TRIPLET){ (uintptr_t)bytes_of(&passive, part), length,
				  passive.heap.rmr_context };
}

/* A request of an earlier attempt may come late. */
static void answer(DAT_CR_HANDLE cr)
{
	DAT_CR_PARAM param;

	OK(dat_cr_query(cr, DAT_CR_FIELD_ALL, &param));
	if (passive.ended || *(uint8_t *)param.private_data != attempt)
		OK(dat_cr_reject(cr, 0, NULL));
	else
		RETRY(dat_cr_accept(cr, passive.ep, 0, NULL));
}

static void take_event(struct end *end, const DAT_EVENT *event)
{
	DAT_IB_EXTENSION_EVENT_DATA extension;

	switch ((int)event->event_number) {
	case DAT_SOFTWARE_EVENT:
		break;
	case DAT_CONNECTION_REQUEST_EVENT:
	case DAT_IB_UD_CONNECTION_REQUEST_EVENT:
		answer(ARRIVAL(*event).cr_handle);
		break;
	case DAT_IB_UD_CONNECTION_EVENT_ESTABLISHED:
		memcpy(&extension, event->event_extension_data, sizeof(extension));
		end->address = extension.remote_ah;
		end->up = true;
		break;
	case DAT_CONNECTION_EVENT_ESTABLISHED:
		end->up = true;
		break;
	case DAT_RMR_BIND_COMPLETION_EVENT:
		CHECK(end->pending--);
		end->corrupted |= event->event_data.rmr_completion_event_data.status != 0;
		break;
	case DAT_DTO_COMPLETION_EVENT:
	case DAT_IB_DTO_EVENT:
		CHECK(end->pending--);
		end->corrupted |= DTO(*event).status != DAT_DTO_SUCCESS;
		break;
	default:
		end->ended = true;
	}
}

/* The passive end never waits, which leaves most of its work to its adapter's thread. */
static bool take_events(void)
{
	DAT_EVENT event;
	DAT_COUNT more;

	if (!dat_evd_dequeue(passive.evd, &event))
		take_event(&passive, &event);
	else if (!dat_evd_wait(active.evd, WAIT, 1, &event, &more))
		take_event(&active, &event);
	else
		return false;
	return true;
}

static bool has_failed(void)
{
	return active.ended || passive.ended || active.corrupted || passive.corrupted;
}

static bool both_up(void)
{
	return has_failed() || (active.up && passive.up);
}

static bool all_done(void)
{
	return has_failed() || (!active.pending && !passive.pending);
}

/*
 * An end that was connected gets a connection event by itself, and a completion for all that it
 * posted.
 */
static bool both_ended(void)
{
	return (!active.up || (active.ended && !active.pending)) &&
	       (!passive.up || (passive.ended && !passive.pending));
}

/* Returns false if anything has failed. */
static bool await(bool (*condition)(void))
{
	time_t deadline = time(NULL) + max_wait / 1000000;

	while (!condition()) {
		if (time(NULL) > deadline)
			fail("stuck; active and passive: up %d %d, ended %d %d, pending %u %u",
			     active.up, passive.up, active.ended, passive.ended, active.pending,
			     passive.pending);
		take_events();
	}
	return !has_failed();
}

static bool join_ends(DAT_SERVICE_TYPE type)
{
	DAT_IA_ATTR listener;
	DAT_EP_ATTR attr = {
		.service_type = type,
		.max_message_size = type == DAT_SERVICE_TYPE_RC ? LONG : SHORT + GRH,
		.max_rdma_size = LONG,
		.max_recv_dtos = 16,
		.max_request_dtos = 16,
		.max_recv_iov = 1,
		.max_request_iov = 1,
		.max_rdma_read_in = 2,
		.max_rdma_read_out = 2,
	};

	attempt++;
	memset(memory, 0, sizeof(memory));
	for (struct end *end = &active; end; end = end == &active ? &passive : NULL) {
		RETRY(dat_ep_create(end->ia, end->pz, end->evd, end->evd, end->evd, &attr,
				    &end->ep));
		end->up = end->ended = end->corrupted = false;
		end->pending = 0;
		memset(bytes_of(end, SOURCE), attempt, LONG);
	}
	OK(dat_ia_query(passive.ia, NULL, DAT_IA_FIELD_ALL, &listener, 0, NULL));
	RETRY(dat_ep_connect(active.ep, listener.ia_address_ptr, qual, connect_timeout(), 1,
			     &attempt, DAT_QOS_BEST_EFFORT, DAT_CONNECT_DEFAULT_FLAG));
	return AT(await(both_up));
}

static void post_requests(void)
{
	DAT_RMR_TRIPLET written = far(WRITTEN, LONG), source = far(SOURCE, LONG);
	DAT_RMR_TRIPLET word = far(WORD, sizeof(uint64_t));
	DAT_RMR_TRIPLET shared = { (uintptr_t)passive.allocated.bytes, SHORT,
				   passive.allocated.rmr_context };
	struct end *end = &active;
	DAT_DTO_COOKIE none = { 0 };
	DAT_RMR_CONTEXT key;

	POST(end,
	     dat_rmr_bind(end->rmr, end->heap.lmr, near(end, SOURCE, SHORT),
			  DAT_MEM_PRIV_REMOTE_READ_FLAG, DAT_VA_TYPE_VA, end->ep, none, 0, &key));
	POST(end, dat_ep_post_rdma_write(end->ep, 1, near(end, SOURCE, SHORT), none, &shared, 0));
	POST(end, dat_ep_post_rdma_read(end->ep, 1, near(end, FETCHED, LONG), none, &source, 0));
	if (offers(DAT_IB_ATTR_FETCH_AND_ADD))
		POST(end, dat_ib_post_fetch_and_add(end->ep, attempt, near(end, WORD, 8), none,
						    &word, 0));
	POST(end, dat_ib_post_rdma_write_immed(end->ep, 1, near(end, SOURCE, LONG), none, &written,
					       1, 0));
	POST(end, dat_ep_post_send(end->ep, 1, near(end, SOURCE, SHORT), none, 0));
	POST(end, dat_ep_post_send(end->ep, 1, near(end, SOURCE, LONG), none, 0));
}

static void expect_copy(const uint8_t *bytes, size_t length)
{
	CHECK(!memcmp(bytes, bytes_of(&active, SOURCE), length));
}

static bool exchange_all(void)
{
	DAT_DTO_COOKIE none = { 0 };

	if (!join_ends(DAT_SERVICE_TYPE_RC))
		return false;
	/* The receives come late, so that the messages have to wait somewhere. */
	post_requests();
	while (take_events())
		continue;
	POST(&passive, dat_ep_post_recv(passive.ep, 0, NULL, none, 0));
	POST(&passive, dat_ep_post_recv(passive.ep, 1, near(&passive, SHORT_SEND, SHORT), none, 0));
	POST(&passive, dat_ep_post_recv(passive.ep, 1, near(&passive, LONG_SEND, LONG), none, 0));
	if (!AT(await(all_done)))
		return false;
	AT(expect_copy(passive.allocated.bytes, SHORT));
	AT(expect_copy(bytes_of(&active, FETCHED), LONG));
	AT(expect_copy(bytes_of(&passive, WRITTEN), LONG));
	AT(expect_copy(bytes_of(&passive, SHORT_SEND), SHORT));
	AT(expect_copy(bytes_of(&passive, LONG_SEND), LONG));
	if (offers(DAT_IB_ATTR_FETCH_AND_ADD))
		EQ(*(uint64_t *)bytes_of(&passive, WORD), attempt);
	OK(dat_ep_disconnect(active.ep, DAT_CLOSE_GRACEFUL_FLAG));
	return true;
}

static bool done_or_injected(void)
{
	return all_done() || failure_was_injected();
}

static bool send_datagram(void)
{
	DAT_DTO_COOKIE none = { 0 };

	if (!join_ends((DAT_SERVICE_TYPE)DAT_IB_SERVICE_TYPE_UD))
		return false;
	POST(&passive, dat_ep_post_recv(passive.ep, 1, near(&passive, WORD, GRH + SHORT), none, 0));
	POST(&active, dat_ib_post_send_ud(active.ep, 1, near(&active, SOURCE, SHORT),
					  &active.address, none, 0));
	/*
	 * The datagram may be lost to an injected failure at the receiver, which has yet to happen.
	 */
	AT(await(done_or_injected));
	for (int waits = 0; !all_done() && failure_was_injected(); waits += !take_events())
		if (waits == DATAGRAM_WAITS)
			return false;
	if (!AT(await(all_done)))
		return false;
	AT(expect_copy(bytes_of(&passive, WORD) + GRH, SHORT));
	return true;
}

static void retry(bool (*use)(void), const char *name)
{
	for (bool worked = false; !worked;) {
		worked = use();
		if (use == exchange_all)
			AT(await(both_ended));
		if (!worked)
			expect_injected(name);
		OK(dat_ep_free(active.ep));
		OK(dat_ep_free(passive.ep));
		passive.ended = true;
		while (take_events())
			continue;
	}
}

void run_life_cycle(char *active_name, char *passive_name)
{
	DAT_PSP_HANDLE psp;

	open_end(&active, active_name);
	open_end(&passive, passive_name);
	RETRY(dat_psp_create_any(passive.ia, &qual, passive.evd, DAT_PSP_CONSUMER_FLAG, &psp));
	retry(exchange_all, "the connection");
	if (offers(DAT_IB_ATTR_UD))
		retry(send_datagram, "the datagram");
	OK(dat_psp_free(psp));
	close_end(&passive);
	close_end(&active);
}
