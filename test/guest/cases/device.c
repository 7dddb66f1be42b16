/* SPDX-License-Identifier: BSD-2-Clause */
/* What the verbs provider does to make a device follow DAT's rules, and its tuning variables. */
#include <arpa/inet.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/resource.h>

#include "test/conformance/fixture.h"

static bool is_iwarp(const struct side *s)
{
	return !strcmp(attribute(s, "DAT_VERBS_FABRIC"), "iWARP");
}

static void send_one(struct side *from, DAT_EP_HANDLE from_ep, struct side *to, DAT_EP_HANDLE to_ep,
		     size_t size)
{
	struct buf out = filled_buf(from, size, size), in = new_buf(to, size);

	OK(post_recv(to_ep, whole(in), 1));
	OK(post_send(from_ep, whole(out), 2));
	expect_done(to->recv_evd, 1, size);
	expect_done(from->request_evd, 2, size);
	expect_filled(in.bytes, size, size);
}

/* Together these queues exceed one completion queue on Soft-RoCE, and siw cannot resize one. */
CASE(completion_queues_grow)
{
	struct side *peer = open_side();
	DAT_EP_HANDLE ours[4], theirs[COUNT(ours)];
	struct buf buf = new_buf(s, 8);
	DAT_COUNT posted = 0;

	set_depth(s, 40000);
	for (size_t i = 0; i < COUNT(ours); i++) {
		s->ep_attr.max_recv_dtos = MIN(600 << (2 * i), s->attr.max_dto_per_ep);
		s->ep_attr.max_request_dtos = s->ep_attr.max_recv_dtos;
		ours[i] = new_ep(s);
		theirs[i] = new_ep(peer);
		connect_eps(s, ours[i], peer, theirs[i]);
	}
	for (size_t i = 0; i < COUNT(ours); i++) {
		send_one(s, ours[i], peer, theirs[i], 100);
		send_one(peer, theirs[i], s, ours[i], 100);
	}
	while (posted < s->ep_attr.max_recv_dtos)
		OK(post_recv(ours[3], whole(buf), posted++));
	OK(dat_ep_disconnect(ours[3], DAT_CLOSE_ABRUPT_FLAG));
	for (DAT_COUNT i = 0; i < posted; i++)
		expect_status(s->recv_evd, i, DAT_DTO_ERR_FLUSHED);
	send_one(s, ours[0], peer, theirs[0], 100);
	expect_empty(s->async_evd);
}

/* A software device's queues are mappings of its file. */
static size_t queue_bytes(void)
{
	FILE *maps = fopen("/proc/self/maps", "re");
	char line[512], *end;
	size_t total = 0;

	CHECK(maps);
	while (fgets(line, sizeof(line), maps)) {
		size_t start = strtoul(line, &end, 16);

		if (strstr(line, "/uverbs"))
			total += strtoul(end + 1, NULL, 16) - start;
	}
	fclose(maps);
	return total;
}

/* An adapter's queues count against ulimit -l, which is 8 MiB by default. */
PROCESS_PAIR(deep_queues_leave_locked_memory)
{
	size_t before = queue_bytes();

	need(s, DAT_ATTR_SEND_WAITS);
	set_depth(s, 50000);
	join(s);
	sync_by_send(s);
	BETWEEN(queue_bytes() - before, 0, 4 * MIB);
	barrier(s);
}

/* limits.max_pzs gets this far only on a fast machine. */
CASE(the_last_zone_can_be_made)
{
	DAT_PZ_HANDLE pz;

	if (s->attr.max_pzs > 1 << 17)
		skip("the device has too many protection domains");
	for (DAT_COUNT made = 1; made < s->attr.max_pzs; made++)
		OK(dat_pz_create(s->ia, &pz));
	FAILS(dat_pz_create(s->ia, &pz), DAT_INSUFFICIENT_RESOURCES);
}

/* iWARP's ports are TCP's too, but the connection manager does not know which of them are taken. */
CASE(connecting_passes_over_ports_that_tcp_holds)
{
	const struct rlimit descriptors = { 16384, 16384 };
	struct sockaddr_in addr = *(const struct sockaddr_in *)s->attr.ia_address_ptr;
	struct side *peer = open_side();

	if (!is_iwarp(s))
		skip("only iWARP shares its ports with TCP");
	EQ(setrlimit(RLIMIT_NOFILE, &descriptors), 0);
	/* Occupy a quarter of the ports that the connection manager chooses from. */
	for (uint16_t port = 32768; port < 61000; port += 4) {
		int fd = socket(AF_INET, SOCK_STREAM, 0);

		addr.sin_port = htons(port);
		CHECK(!bind(fd, (struct sockaddr *)&addr, sizeof(addr)) || errno == EADDRINUSE);
	}
	for (int i = 0; i < 40; i++) {
		DAT_EP_HANDLE ours = new_ep(s), theirs = new_ep(peer);

		connect_eps(s, ours, peer, theirs);
		send_one(s, ours, peer, theirs, 8);
	}
}

/* The reply arrives after the acknowledgements of all earlier requests. */
static void write_unsignaled(struct side *s, struct side *peer)
{
	struct buf out = filled_buf(s, 64, 1), in = new_buf(peer, 64);

	OK(post_recv(peer->ep, local(in, 0, 1), 1));
	for (int i = 0; i < 5; i++)
		OK(write_flagged(s->ep, whole(out), whole_remote(in), 10 + i,
				 DAT_COMPLETION_SUPPRESS_FLAG));
	OK(send_flagged(s->ep, local(out, 0, 1), 20, DAT_COMPLETION_SUPPRESS_FLAG));
	expect_done(peer->recv_evd, 1, 1);
	send_one(peer, peer->ep, s, s->ep, 8);
	pause_a_moment();
}

CASE(finished_unsignaled_work_is_not_flushed)
{
	write_unsignaled(s, connected_peer(s));
	OK(dat_ep_disconnect(s->ep, DAT_CLOSE_ABRUPT_FLAG));
	expect_connection(s->conn_evd, DAT_CONNECTION_EVENT_DISCONNECTED, s->ep);
	expect_empty(s->request_evd);
}

CASE(unfinished_unsignaled_work_is_flushed)
{
	struct buf out = filled_buf(s, 8, 1);

	need(s, DAT_ATTR_SEND_WAITS);
	write_unsignaled(s, connected_peer(s));
	OK(send_flagged(s->ep, whole(out), 30, DAT_COMPLETION_SUPPRESS_FLAG));
	OK(dat_ep_disconnect(s->ep, DAT_CLOSE_ABRUPT_FLAG));
	expect_status(s->request_evd, 30, DAT_DTO_ERR_FLUSHED);
	expect_empty(s->request_evd);
}

CASE(a_write_completes_after_an_earlier_read)
{
	struct side *peer = connected_peer(s);
	struct buf source = filled_buf(peer, MIB, 1), sink = new_buf(s, MIB);
	struct buf small = filled_buf(s, 8, 2), target = new_buf(peer, 8);

	OK(post_read(s->ep, whole(sink), whole_remote(source), 1));
	OK(post_write(s->ep, whole(small), whole_remote(target), 2));
	expect_done(s->request_evd, 1, MIB);
	expect_filled(sink.bytes, MIB, 1);
	expect_done(s->request_evd, 2, 8);
}

/* Unlike pipeline.reads_both_ways, this has no empty read for Soft-iWARP to answer wrongly. */
CASE(reads_beyond_the_limit_both_ways)
{
	struct side *ends[] = { s, open_side() };
	struct buf source[2], sink[2];
	const uint64_t count = 16;

	for (int end = 0; end < 2; end++) {
		ends[end]->ep_attr.max_rdma_read_in = ends[end]->ep_attr.max_rdma_read_out = 1;
		set_depth(ends[end], count);
		source[end] = filled_buf(ends[end], MIB, end);
		sink[end] = new_buf(ends[end], MIB);
	}
	connect_sides(ends[0], ends[1]);
	for (uint64_t i = 0; i < count; i++)
		for (int end = 0; end < 2; end++)
			OK(post_read(ends[end]->ep, whole(sink[end]), whole_remote(source[!end]),
				     i));
	for (int end = 0; end < 2; end++) {
		for (uint64_t i = 0; i < count; i++)
			expect_done(ends[end]->request_evd, i, MIB);
		expect_filled(sink[end].bytes, MIB, !end);
	}
}

/* On iWARP the kernel would block the caller until the peer answered. */
CASE(an_unanswered_attempt_can_be_abandoned)
{
	struct side *peer = open_side();
	DAT_CR_HANDLE cr = request_from(s->ep, peer);

	OK(dat_ep_free(s->ep));
	OK(dat_pz_free(s->pz));
	OK(dat_cr_reject(cr, 0, NULL));
	expect_stays_empty(s->conn_evd);
}

struct cancelled_post {
	DAT_EP_HANDLE ep;
	DAT_LMR_TRIPLET from;
};

static void *post_while_cancelled(void *argument)
{
	const struct cancelled_post *post_args = argument;

	pthread_cancel(pthread_self());
	post_send(post_args->ep, post_args->from, 2);
	pthread_testcancel();
	return NULL;
}

/* Software devices ring their doorbell with write(), which is a cancellation point. */
CASE(a_cancelled_post_loses_nothing)
{
	struct side *peer = connected_peer(s);
	struct buf out = filled_buf(s, 300, 1), in = new_buf(peer, 300);
	struct cancelled_post post_args = { s->ep, whole(out) };
	void *result;

	send_one(s, s->ep, peer, peer->ep, 8);
	pause_a_moment();
	OK(post_recv(peer->ep, whole(in), 1));
	EQ(pthread_join(start_thread(post_while_cancelled, &post_args), &result), 0);
	EQ(result, PTHREAD_CANCELED);
	expect_done(peer->recv_evd, 1, in.size);
	expect_filled(in.bytes, in.size, 1);
	expect_done(s->request_evd, 2, out.size);
	send_one(s, s->ep, peer, peer->ep, 8);
}

static void *wait_while_cancelled(void *evd)
{
	DAT_EVENT event;

	pthread_cancel(pthread_self());
	dat_evd_wait(evd, DAT_TIMEOUT_INFINITE, 1, &event, NULL);
	return NULL;
}

/*
 * The second wait reads the notification that woke the first, and read() is a cancellation point
 * too.
 */
CASE(a_cancelled_wait_leaves_the_adapter_usable)
{
	struct side *peer = connected_peer(s);
	struct buf out = filled_buf(peer, 8, 1), in = new_buf(s, 8);
	struct waiter *waiter;
	void *result;

	send_one(s, s->ep, peer, peer->ep, 8);
	OK(post_recv(s->ep, whole(in), 1));
	waiter = wait_on_evd(s->recv_evd, 1);
	OK(post_send(peer->ep, whole(out), 2));
	OK(wait_result(waiter));
	EQ(pthread_join(start_thread(wait_while_cancelled, s->recv_evd), &result), 0);
	EQ(result, PTHREAD_CANCELED);
	send_one(s, s->ep, peer, peer->ep, 8);
}

CASE(constants_can_be_sent)
{
	uint8_t *page =
		mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	struct side *peer = connected_peer(s);
	struct buf in = new_buf(peer, 4096), out;

	CHECK(page != MAP_FAILED);
	fill(page, 4096, 1);
	CHECK(!mprotect(page, 4096, PROT_READ));
	out = register_memory(s, page, 4096, DAT_MEM_PRIV_LOCAL_READ_FLAG);
	OK(post_recv(peer->ep, whole(in), 1));
	OK(post_send(s->ep, whole(out), 2));
	expect_done(peer->recv_evd, 1, 4096);
	expect_filled(in.bytes, 4096, 1);
}

CASE(loopback_means_the_adapter)
{
	struct sockaddr_in home = { AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK) };
	struct side *peer = open_side();

	OK(dat_ep_connect(s->ep, (struct sockaddr *)&home, listen_on(peer), max_wait, 0, NULL,
			  DAT_QOS_BEST_EFFORT, DAT_CONNECT_DEFAULT_FLAG));
	OK(dat_cr_reject(expect_request(peer->cr_evd), 0, NULL));
	expect_connection(s->conn_evd, DAT_CONNECTION_EVENT_PEER_REJECTED, s->ep);
}

static struct sockaddr_in6 ipv6_address(bool iwarp)
{
	struct sockaddr_in6 addr = { .sin6_family = AF_INET6, .sin6_port = htons(4006) };

	EQ(inet_pton(AF_INET6, iwarp ? "2001:db8:2::1" : "2001:db8:1::1", &addr.sin6_addr), 1);
	return addr;
}

CASE(ipv6_beside_ipv4)
{
	struct sockaddr_in6 ours = ipv6_address(is_iwarp(s)), other = ipv6_address(!is_iwarp(s));
	DAT_COMM comm = { AF_INET6, SOCK_STREAM, IPPROTO_TCP };
	struct side *peer = open_side();
	DAT_CSP_HANDLE csp;
	DAT_CR_PARAM param;
	DAT_CR_HANDLE cr;

	CHECK(dat_csp_create(peer->ia, &comm, (struct sockaddr *)&other, peer->cr_evd, &csp));
	OK(dat_csp_create(peer->ia, &comm, (struct sockaddr *)&ours, peer->cr_evd, &csp));
	OK(dat_ep_connect(s->ep, (struct sockaddr *)&ours, ntohs(ours.sin6_port), max_wait, 0, NULL,
			  DAT_QOS_BEST_EFFORT, DAT_CONNECT_DEFAULT_FLAG));
	cr = expect_request(peer->cr_evd);
	OK(dat_cr_query(cr, DAT_CR_FIELD_ALL, &param));
	EQ(param.remote_ia_address_ptr->sa_family, AF_INET6);
	OK(dat_cr_accept(cr, peer->ep, 0, NULL));
	expect_connection(s->conn_evd, DAT_CONNECTION_EVENT_ESTABLISHED, s->ep);
	expect_connection(peer->conn_evd, DAT_CONNECTION_EVENT_ESTABLISHED, peer->ep);
	send_one(s, s->ep, peer, peer->ep, 5000);
}

CASE(a_shared_queue_grows_in_use)
{
	DAT_SRQ_ATTR attr = { .max_recv_dtos = 4, .max_recv_iov = 1 };
	struct buf out = filled_buf(s, 8, 1), in;
	struct side *peer = open_side();
	DAT_COUNT depth = 200;
	DAT_LMR_TRIPLET into;
	DAT_SRQ_HANDLE srq;

	in = new_buf(peer, 8);
	into = whole(in);
	OK(dat_srq_create(peer->ia, peer->pz, &attr, &srq));
	OK(dat_ep_create_with_srq(peer->ia, peer->pz, peer->recv_evd, peer->request_evd,
				  peer->conn_evd, srq, &peer->ep_attr, &peer->ep));
	connect_sides(s, peer);
	for (DAT_COUNT i = 0; i < depth; i++) {
		if (i == attr.max_recv_dtos)
			OK(dat_srq_resize(srq, depth));
		OK(dat_srq_post_recv(srq, 1, &into, cookie(i)));
	}
	for (DAT_COUNT i = 0; i < depth; i++) {
		OK(post_send(s->ep, whole(out), i));
		expect_done(s->request_evd, i, 8);
		expect_done(peer->recv_evd, i, 8);
	}
}

static DAT_RMR_TRIPLET bind_all(struct side *s, DAT_RMR_HANDLE rmr, struct buf buf)
{
	DAT_RMR_TRIPLET window = whole_remote(buf);
	DAT_LMR_TRIPLET range = whole(buf);
	DAT_EVENT event;

	OK(dat_rmr_bind(rmr, buf.lmr, &range, DAT_MEM_PRIV_REMOTE_WRITE_FLAG, DAT_VA_TYPE_VA, s->ep,
			cookie(1), DAT_COMPLETION_DEFAULT_FLAG, &window.rmr_context));
	event = expect_event(s->request_evd, DAT_RMR_BIND_COMPLETION_EVENT);
	EQ(event.event_data.rmr_completion_event_data.status, DAT_RMR_BIND_SUCCESS);
	return window;
}

/*
 * A hardware key has only 8 bits that change, and a queue pair cannot be destroyed with a window
 * bound.
 */
CASE(windows_outlast_keys_and_connections)
{
	struct buf target = new_buf(s, 64), out;
	DAT_RMR_HANDLE rmrs[2];
	struct side *peer;

	if (!s->attr.max_rmrs)
		skip("max_rmrs is 0");
	OK(dat_rmr_create(s->pz, &rmrs[0]));
	OK(dat_rmr_create_for_ep(s->pz, &rmrs[1]));
	for (int connection = 0; connection < 2; connection++) {
		peer = connected_peer(s);
		out = filled_buf(peer, 64, connection);
		for (int i = 0; i < 540; i++) {
			OK(post_write(peer->ep, whole(out), bind_all(s, rmrs[i % 2], target), i));
			expect_done(peer->request_evd, i, 64);
		}
		expect_filled(target.bytes, 64, connection);
		OK(dat_ep_disconnect(s->ep, DAT_CLOSE_ABRUPT_FLAG));
		expect_connection(s->conn_evd, DAT_CONNECTION_EVENT_DISCONNECTED, s->ep);
		OK(dat_ep_reset(s->ep));
	}
}

/* Nothing polls here, so the first window has been replaced but still awaits its completion. */
CASE(a_freed_rmr_leaves_no_window_on_its_lmr)
{
	struct side *peer = connected_peer(s);
	struct buf target = new_buf(s, 64), out = filled_buf(peer, 64, 1), in = new_buf(peer, 8);
	struct buf note = filled_buf(s, 8, 2);
	DAT_LMR_TRIPLET range = whole(target);
	DAT_RMR_HANDLE rmr;

	if (is_iwarp(s))
		skip("Soft-iWARP has no windows");
	OK(dat_rmr_create_for_ep(s->pz, &rmr));
	OK(post_recv(peer->ep, whole(in), 1));
	for (int i = 0; i < 2; i++)
		OK(dat_rmr_bind(rmr, target.lmr, &range, DAT_MEM_PRIV_REMOTE_WRITE_FLAG,
				DAT_VA_TYPE_VA, s->ep, cookie(i), DAT_COMPLETION_DEFAULT_FLAG,
				NULL));
	OK(post_send(s->ep, whole(note), 2));
	expect_done(peer->recv_evd, 1, 8);
	OK(dat_rmr_free(rmr));
	OK(dat_lmr_free(target.lmr));
	OK(post_write(peer->ep, whole(out), whole_remote(target), 3));
	expect_status(peer->request_evd, 3, DAT_DTO_ERR_REMOTE_ACCESS);
	expect_blank(target.bytes, target.size);
}

static DAT_IB_ADDR_HANDLE find_datagram_peer(struct side *s, struct side *peer)
{
	DAT_IB_EXTENSION_EVENT_DATA found;
	DAT_EVENT event;

	s->ep_attr.service_type = peer->ep_attr.service_type = (int)DAT_IB_SERVICE_TYPE_UD;
	s->ep_attr.max_message_size = peer->ep_attr.max_message_size = 256;
	renew_ep(s);
	renew_ep(peer);
	OK(start_connect(s->ep, peer, listen_on(peer)));
	event = expect_event(peer->cr_evd, DAT_IB_UD_CONNECTION_REQUEST_EVENT);
	OK(dat_cr_accept(ARRIVAL(event).cr_handle, peer->ep, 0, NULL));
	event = expect_event(s->conn_evd, DAT_IB_UD_CONNECTION_EVENT_ESTABLISHED);
	memcpy(&found, event.event_extension_data, sizeof(found));
	return found.remote_ah;
}

static void send_datagram(struct side *s, DAT_IB_ADDR_HANDLE *to, struct buf out)
{
	DAT_LMR_TRIPLET from = whole(out);

	OK(dat_ib_post_send_ud(s->ep, 1, &from, to, cookie(9), DAT_COMPLETION_DEFAULT_FLAG));
	expect_done(s->request_evd, 9, out.size);
}

CASE(a_datagram_endpoint_survives_an_error)
{
	struct side *peer = open_side();
	struct buf out = filled_buf(s, 100, 1), lost = new_buf(peer, 140), in = new_buf(peer, 140);
	DAT_IB_ADDR_HANDLE to;

	need(s, "DAT_IB_UD");
	to = find_datagram_peer(s, peer);
	OK(post_recv(peer->ep, whole(lost), 1));
	OK(post_recv(peer->ep, whole(in), 2));
	OK(dat_lmr_free(lost.lmr));
	send_datagram(s, &to, out);
	CHECK(DTO(expect_completion(peer->recv_evd, 1)).status != DAT_DTO_SUCCESS);
	send_datagram(s, &to, out);
	expect_done(peer->recv_evd, 2, 140);
	expect_filled(in.bytes + 40, 100, 1);
}

CASE(rnr_retry_is_honoured)
{
	struct buf out;

	need(s, DAT_ATTR_SEND_WAITS);
	CHECK(!setenv("DAPL_RNR_RETRY", "1", 1));
	s = open_side();
	CHECK(!has(s, DAT_ATTR_SEND_WAITS));
	out = filled_buf(s, 8, 1);
	connected_peer(s);
	OK(post_send(s->ep, whole(out), 1));
	expect_status(s->request_evd, 1, DAT_DTO_ERR_RECEIVER_NOT_READY);
	expect_connection(s->conn_evd, DAT_CONNECTION_EVENT_BROKEN, s->ep);
}

CASE(any_inline_size_works)
{
	static const char *const settings[] = { "0", "64", "0x1000" };
	static const size_t sizes[] = { 1, 8, 9, 64, 65, 80, 81, 512, 513, 4096 };

	CHECK(!setenv("DAPL_CM_TOS", "32", 1) && !setenv("DAPL_ACK_TIMER", "20", 1));
	for (size_t i = 0; i < COUNT(settings); i++) {
		struct side *peer;

		CHECK(!setenv("DAPL_MAX_INLINE", settings[i], 1));
		s = open_side();
		peer = connected_peer(s);
		for (size_t j = 0; j < COUNT(sizes); j++)
			send_one(s, s->ep, peer, peer->ep, sizes[j]);
	}
}
