/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * agent ADAPTER: makes the DAT calls that its standard input asks for; agent.py drives it.
 *
 * A request is the line "NAME SIZE NUMBER..." and then SIZE bytes of data. A reply has the same
 * form, with the type of the call's result as its name. Handles and addresses travel as numbers.
 */
#include <err.h>
#include <inttypes.h>
#include <netdb.h>
#include <stdio.h>
#include <stdlib.h>

#include <dat2/dat_anydapl.h>

#include "test/heap.h"

enum {
	ARENA_SIZE = 8 << 20,
	MAX_NUMBERS = 12,
	DEPTH = 128,
	MAX_DATAGRAM = 1024,
	MAX_ROUTES = 16,
};

enum operation {
	RECV,
	SRQ_RECV,
	SEND,
	SEND_INVALIDATE,
	WRITE,
	WRITE_IMMED,
	READ,
	FETCH_ADD,
	CMP_SWAP,
};

struct message {
	uint64_t number[MAX_NUMBERS];
	int count;
	void *data;
	size_t size;
};

#ifdef __SANITIZE_ADDRESS__
/* NOLINTNEXTLINE(*-reserved-identifier,cert-dcl*): GCC has no header for it. */
size_t __sanitizer_get_current_allocated_bytes(void);
#endif

static _Alignas(4096) char arena[ARENA_SIZE];
static DAT_IA_HANDLE ia;
static struct message in, out;
static DAT_IB_ADDR_HANDLE routes[MAX_ROUTES];

static uint64_t take(void)
{
	return in.number[in.count++];
}

static void *take_pointer(void)
{
	return (void *)(uintptr_t)take();
}

static DAT_LMR_TRIPLET take_local(void)
{
	DAT_LMR_TRIPLET local;

	local.virtual_address = take();
	local.segment_length = take();
	local.lmr_context = take();
	return local;
}

static void give(uint64_t number)
{
	out.number[out.count++] = number;
}

static void give_data(void *data, size_t size)
{
	out.data = data;
	out.size = size;
}

/* Where the arena is, whether this machine is big-endian, and the adapter's address. */
static DAT_RETURN do_hello(void)
{
	static char text[NI_MAXHOST];
	DAT_IA_ATTR attr;
	DAT_RETURN ret = dat_ia_query(ia, NULL, DAT_IA_FIELD_ALL, &attr, 0, NULL);

	if (ret)
		return ret;
	if (getnameinfo(attr.ia_address_ptr, sizeof(struct sockaddr_in6), text, sizeof(text), NULL,
			0, NI_NUMERICHOST))
		errx(EXIT_FAILURE, "the adapter's address is not an IP address");
	give((uintptr_t)arena);
	give(htonl(1) == 1);
	give_data(text, strlen(text));
	return ret;
}

/* The bytes allocated and not yet freed. */
static DAT_RETURN do_heap(void)
{
#ifdef __SANITIZE_ADDRESS__
	give(__sanitizer_get_current_allocated_bytes());
#else
	give(heap_in_use());
#endif
	return DAT_SUCCESS;
}

static DAT_RETURN do_poke(void)
{
	memcpy(take_pointer(), in.data, in.size);
	return DAT_SUCCESS;
}

static DAT_RETURN do_peek(void)
{
	void *address = take_pointer();

	give_data(address, take());
	return DAT_SUCCESS;
}

static DAT_RETURN do_pz(void)
{
	DAT_PZ_HANDLE pz = NULL;
	DAT_RETURN ret = dat_pz_create(ia, &pz);

	give((uintptr_t)pz);
	return ret;
}

static DAT_RETURN do_evd(void)
{
	DAT_EVD_HANDLE evd = NULL;
	DAT_RETURN ret = dat_evd_create(ia, 8 * DEPTH, NULL, take(), &evd);

	give((uintptr_t)evd);
	return ret;
}

static DAT_RETURN do_srq(void)
{
	DAT_SRQ_ATTR attr = { .max_recv_dtos = DEPTH, .max_recv_iov = 1 };
	DAT_SRQ_HANDLE srq = NULL;
	DAT_RETURN ret = dat_srq_create(ia, take_pointer(), &attr, &srq);

	give((uintptr_t)srq);
	return ret;
}

static DAT_RETURN do_lmr(void)
{
	DAT_PZ_HANDLE pz = take_pointer();
	DAT_REGION_DESCRIPTION region = { .for_va = take_pointer() };
	DAT_VLEN length = take();
	DAT_LMR_CONTEXT local_key = 0;
	DAT_RMR_CONTEXT remote_key = 0;
	DAT_LMR_HANDLE lmr = NULL;
	DAT_RETURN ret = dat_lmr_create(ia, DAT_MEM_TYPE_VIRTUAL, region, length, pz, take(),
					DAT_VA_TYPE_VA, &lmr, &local_key, &remote_key, NULL, NULL);

	give((uintptr_t)lmr);
	give(local_key);
	give(remote_key);
	return ret;
}

static DAT_RETURN do_lmr_free(void)
{
	return dat_lmr_free(take_pointer());
}

/* Makes a window for one endpoint, and binds it. */
static DAT_RETURN do_window(void)
{
	DAT_PZ_HANDLE pz = take_pointer();
	DAT_EP_HANDLE ep = take_pointer();
	DAT_LMR_HANDLE lmr = take_pointer();
	DAT_LMR_TRIPLET range = take_local();
	DAT_RMR_CONTEXT key = 0;
	DAT_RMR_HANDLE rmr;
	DAT_RETURN ret = dat_rmr_create_for_ep(pz, &rmr);

	if (!ret)
		ret = dat_rmr_bind(rmr, lmr, &range, take(), DAT_VA_TYPE_VA, ep,
				   (DAT_RMR_COOKIE){ 0 }, DAT_COMPLETION_DEFAULT_FLAG, &key);
	give(key);
	return ret;
}

static DAT_RETURN do_ep(void)
{
	DAT_PZ_HANDLE pz = take_pointer();
	DAT_EVD_HANDLE transfers = take_pointer();
	DAT_EVD_HANDLE connections = take_pointer();
	DAT_SRQ_HANDLE srq = take_pointer();
	DAT_COUNT reads = (DAT_COUNT)take();
	DAT_COUNT depth = (DAT_COUNT)take();
	DAT_EP_ATTR attr = {
		.max_message_size = ARENA_SIZE,
		.max_rdma_size = ARENA_SIZE,
		.max_recv_dtos = DEPTH,
		.max_request_dtos = depth,
		.max_recv_iov = 1,
		.max_request_iov = 1,
		.max_rdma_read_in = reads,
		.max_rdma_read_out = reads,
	};
	DAT_EP_HANDLE ep = NULL;
	DAT_RETURN ret;

	if (srq)
		ret = dat_ep_create_with_srq(ia, pz, transfers, transfers, connections, srq, &attr,
					     &ep);
	else
		ret = dat_ep_create(ia, pz, transfers, transfers, connections, &attr, &ep);
	give((uintptr_t)ep);
	return ret;
}

static DAT_RETURN do_datagram_ep(void)
{
	DAT_PZ_HANDLE pz = take_pointer();
	DAT_EVD_HANDLE transfers = take_pointer();
	DAT_EP_ATTR attr = {
		.service_type = (DAT_SERVICE_TYPE)DAT_IB_SERVICE_TYPE_UD,
		.max_message_size = MAX_DATAGRAM,
		.max_recv_dtos = DEPTH,
		.max_request_dtos = DEPTH,
		.max_recv_iov = 1,
		.max_request_iov = 1,
	};
	DAT_EP_HANDLE ep = NULL;
	DAT_RETURN ret = dat_ep_create(ia, pz, transfers, transfers, take_pointer(), &attr, &ep);

	give((uintptr_t)ep);
	return ret;
}

static DAT_RETURN do_datagram(void)
{
	DAT_EP_HANDLE ep = take_pointer();
	DAT_IB_ADDR_HANDLE *route = take_pointer();
	DAT_LMR_TRIPLET local = take_local();

	return dat_ib_post_send_ud(ep, 1, &local, route, (DAT_DTO_COOKIE){ 0 },
				   DAT_COMPLETION_DEFAULT_FLAG);
}

/* Qualifier 0 asks for any. */
static DAT_RETURN do_listen(void)
{
	DAT_EVD_HANDLE evd = take_pointer();
	DAT_CONN_QUAL qualifier = take();
	DAT_PSP_HANDLE psp;
	DAT_RETURN ret;

	if (qualifier)
		ret = dat_psp_create(ia, qualifier, evd, DAT_PSP_CONSUMER_FLAG, &psp);
	else
		ret = dat_psp_create_any(ia, &qualifier, evd, DAT_PSP_CONSUMER_FLAG, &psp);
	give(qualifier);
	return ret;
}

/* The data is an address as text, a NUL, and the private data. */
static DAT_RETURN do_connect(void)
{
	const struct addrinfo hints = { .ai_flags = AI_NUMERICHOST };
	DAT_EP_HANDLE ep = take_pointer();
	DAT_CONN_QUAL qualifier = take();
	char *host = in.data;
	size_t skip = strlen(host) + 1;
	struct addrinfo *found;
	DAT_RETURN ret;

	if (getaddrinfo(host, NULL, &hints, &found))
		errx(EXIT_FAILURE, "'%s' is not an address", host);
	ret = dat_ep_connect(ep, found->ai_addr, qualifier, take(), (DAT_COUNT)(in.size - skip),
			     host + skip, DAT_QOS_BEST_EFFORT, DAT_CONNECT_DEFAULT_FLAG);
	freeaddrinfo(found);
	return ret;
}

static DAT_RETURN do_accept(void)
{
	DAT_CR_HANDLE cr = take_pointer();

	return dat_cr_accept(cr, take_pointer(), (DAT_COUNT)in.size, in.data);
}

static DAT_RETURN do_reject(void)
{
	return dat_cr_reject(take_pointer(), (DAT_COUNT)in.size, in.data);
}

static DAT_RETURN do_disconnect(void)
{
	DAT_EP_HANDLE ep = take_pointer();

	return dat_ep_disconnect(ep, take() ? DAT_CLOSE_ABRUPT_FLAG : DAT_CLOSE_GRACEFUL_FLAG);
}

static DAT_RETURN do_post(void)
{
	DAT_HANDLE queue = take_pointer();
	enum operation operation = take();
	DAT_DTO_COOKIE cookie = { .as_64 = take() };
	DAT_COMPLETION_FLAGS flags = take();
	DAT_LMR_TRIPLET local = take_local();
	DAT_RMR_TRIPLET remote = { .virtual_address = take() };
	uint64_t first, second;

	remote.segment_length = local.segment_length;
	remote.rmr_context = take();
	first = take();
	second = take();
	switch (operation) {
	case RECV:
		return dat_ep_post_recv(queue, 1, &local, cookie, flags);
	case SRQ_RECV:
		return dat_srq_post_recv(queue, 1, &local, cookie);
	case SEND:
		return dat_ep_post_send(queue, 1, &local, cookie, flags);
	case SEND_INVALIDATE:
		return dat_ep_post_send_with_invalidate(queue, 1, &local, cookie, flags, DAT_TRUE,
							remote.rmr_context);
	case WRITE:
		return dat_ep_post_rdma_write(queue, 1, &local, cookie, &remote, flags);
	case WRITE_IMMED:
		return dat_ext_post_rdma_write_immed(queue, 1, &local, cookie, &remote, first,
						     flags);
	case READ:
		return dat_ep_post_rdma_read(queue, 1, &local, cookie, &remote, flags);
	case FETCH_ADD:
		return dat_ib_post_fetch_and_add(queue, first, &local, cookie, &remote, flags);
	case CMP_SWAP:
		return dat_ib_post_cmp_and_swap(queue, first, second, &local, cookie, &remote,
						flags);
	}
	errx(EXIT_FAILURE, "no operation has the number %d", operation);
}

static void give_completion(const DAT_EVENT *event)
{
	const DAT_DTO_COMPLETION_EVENT_DATA *dto = &event->event_data.dto_completion_event_data;
	DAT_UINT64 value = 0;

	if (dto->operation == DAT_DTO_RECEIVE_WITH_INVALIDATE)
		value = dto->rmr_context;
	else
		dat_ext_immed_data(event, NULL, &value);
	give((uintptr_t)dto->ep_handle);
	give(dto->user_cookie.as_64);
	give(dto->status);
	give(dto->transfered_length);
	give(value);
}

static DAT_RETURN give_request(const DAT_CR_ARRIVAL_EVENT_DATA *request)
{
	DAT_CR_PARAM param = { 0 };
	DAT_RETURN ret = dat_cr_query(request->cr_handle, DAT_CR_FIELD_ALL, &param);

	give((uintptr_t)request->cr_handle);
	give(request->conn_qual);
	give_data(param.private_data, param.private_data_size);
	return ret;
}

static void give_route(const DAT_EVENT *event)
{
	static unsigned int count;
	DAT_IB_ADDR_HANDLE *route = &routes[count++ % MAX_ROUTES];
	DAT_IB_EXTENSION_EVENT_DATA extension;

	memcpy(&extension, event->event_extension_data, sizeof(extension));
	*route = extension.remote_ah;
	give((uintptr_t)route);
	give(0);
	give(0);
	give(route->qpn);
}

/* Gives the members of agent.py's Event, in order, as far as they apply. */
static DAT_RETURN do_wait(void)
{
	DAT_EVD_HANDLE evd = take_pointer();
	DAT_EVENT event;
	const DAT_CONNECTION_EVENT_DATA *connection = &event.event_data.connect_event_data;
	DAT_COUNT more;
	DAT_RETURN ret = dat_evd_wait(evd, take(), 1, &event, &more);

	if (ret)
		return ret;
	give(event.event_number);
	switch ((int)event.event_number) {
	case DAT_DTO_COMPLETION_EVENT:
	case DAT_IB_DTO_EVENT:
		give_completion(&event);
		break;
	case DAT_RMR_BIND_COMPLETION_EVENT:
		give(0);
		give(0);
		give(event.event_data.rmr_completion_event_data.status);
		break;
	case DAT_CONNECTION_REQUEST_EVENT:
	case DAT_IB_UD_CONNECTION_REQUEST_EVENT:
		return give_request(&event.event_data.cr_arrival_event_data);
	default:
		give((uintptr_t)connection->ep_handle);
		give_data(connection->private_data, connection->private_data_size);
		if ((int)event.event_number == DAT_IB_UD_CONNECTION_EVENT_ESTABLISHED)
			give_route(&event);
	}
	return ret;
}

static const struct command {
	const char *name;
	DAT_RETURN (*run)(void);
} commands[] = {
	{ "accept", do_accept },
	{ "connect", do_connect },
	{ "datagram", do_datagram },
	{ "datagram_ep", do_datagram_ep },
	{ "disconnect", do_disconnect },
	{ "ep", do_ep },
	{ "evd", do_evd },
	{ "heap", do_heap },
	{ "hello", do_hello },
	{ "listen", do_listen },
	{ "lmr", do_lmr },
	{ "lmr_free", do_lmr_free },
	{ "peek", do_peek },
	{ "poke", do_poke },
	{ "post", do_post },
	{ "pz", do_pz },
	{ "reject", do_reject },
	{ "srq", do_srq },
	{ "wait", do_wait },
	{ "window", do_window },
};

static const struct command *read_request(char *line)
{
	static char data[ARENA_SIZE];
	const char *name = strsep(&line, " ");

	if (!line)
		errx(EXIT_FAILURE, "the request has no size");
	in = (struct message){ .data = data, .size = strtoull(line, &line, 10) };
	for (int i = 0; i < MAX_NUMBERS; i++)
		in.number[i] = strtoull(line, &line, 10);
	if (in.size >= sizeof(data) || fread(data, 1, in.size, stdin) != in.size)
		errx(EXIT_FAILURE, "%s: cannot read %zu bytes of data", name, in.size);
	for (size_t i = 0; i < sizeof(commands) / sizeof(*commands); i++)
		if (!strcmp(name, commands[i].name))
			return &commands[i];
	errx(EXIT_FAILURE, "no command is called '%s'", name);
}

static const char *type_name(DAT_RETURN ret)
{
	const char *type = "unknown", *subtype;

	dat_strerror(ret, &type, &subtype);
	return type;
}

static void write_reply(DAT_RETURN ret)
{
	printf("%s %zu", type_name(ret), out.size);
	for (int i = 0; i < out.count; i++)
		printf(" %" PRIu64, out.number[i]);
	putchar('\n');
	if (out.size)
		fwrite(out.data, 1, out.size, stdout);
	fflush(stdout);
	out = (struct message){ 0 };
}

int main(int argc, char **argv)
{
	DAT_EVD_HANDLE async_evd = DAT_HANDLE_NULL;
	DAT_RETURN ret;
	char line[512];

	if (argc != 2)
		errx(2, "usage: agent ADAPTER");
	ret = dat_ia_open(argv[1], DEPTH, &async_evd, &ia);
	if (ret)
		errx(EXIT_FAILURE, "dat_ia_open: %s", type_name(ret));
	while (fgets(line, sizeof(line), stdin))
		write_reply(read_request(line)->run());
	ret = dat_ia_close(ia, DAT_CLOSE_ABRUPT_FLAG);
	if (ret)
		errx(EXIT_FAILURE, "dat_ia_close: %s", type_name(ret));
	return EXIT_SUCCESS;
}
