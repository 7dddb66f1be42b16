/* SPDX-License-Identifier: BSD-2-Clause */
/* The wire of cm=socket, against a peer that is written out byte by byte from dapl-verbs(7). */
#include <arpa/inet.h>
#include <dlfcn.h>
#include <errno.h>
#include <poll.h>
#include <stdlib.h>
#include <unistd.h>

#include <infiniband/verbs.h>

#include "test/conformance/fixture.h"

enum {
	HEADER = 148,
	AT_VERSION = 1,
	AT_OP = 3,
	AT_SIZE = 17,
	AT_READS = 28,
	AT_MTU = 32,
	AT_QPN = 40,
	AT_GID = 44,
	AT_TYPE = 63,
	AT_ADDRESS = 64,
	PORT_OFFSET = 1000,
};

static const uint8_t ready[] = { 0, 9, 0, 5 }, disconnect_msg[] = { 0, 0, 0xde, 0xad };
static char hello[] = "hello", yes[] = "yes", no[] = "no", reference[] = "ofa-scm-rxe0";

struct message {
	uint8_t bytes[256];
	size_t size;
};

static struct ibv_qp_attr last_init, last_rtr, last_rts;

/* The path attributes are not on the wire, so they are intercepted on their way to the device. */
__attribute__((visibility("default"))) int ibv_modify_qp(struct ibv_qp *qp,
							 struct ibv_qp_attr *attr, int attr_mask)
{
	__typeof__(ibv_modify_qp) *real =
		dlsym(dlopen("libibverbs.so.1", RTLD_NOW | RTLD_NOLOAD), "ibv_modify_qp");
	__typeof__(ibv_modify_qp) *preloaded = dlsym(RTLD_NEXT, "ibv_modify_qp");
	static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

	/* Connections can be set up in several threads at once. */
	pthread_mutex_lock(&lock);
	if (attr->qp_state == IBV_QPS_INIT)
		last_init = *attr;
	else if (attr->qp_state == IBV_QPS_RTR)
		last_rtr = *attr;
	else if (attr->qp_state == IBV_QPS_RTS)
		last_rts = *attr;
	pthread_mutex_unlock(&lock);
	return (preloaded ? preloaded : real)(qp, attr, attr_mask);
}

static struct sockaddr_in address_of(const struct side *s, DAT_CONN_QUAL qual)
{
	struct sockaddr_in addr = *(const struct sockaddr_in *)s->attr.ia_address_ptr;

	if (strcmp(attribute(s, "DAT_VERBS_CM"), "socket") != 0)
		skip("the adapter does not have cm=socket");
	addr.sin_port = htons(qual + PORT_OFFSET);
	return addr;
}

static int connect_socket(struct side *s)
{
	struct sockaddr_in addr = address_of(s, listen_on(s));
	int fd = socket(AF_INET, SOCK_STREAM, 0);

	EQ(connect(fd, (struct sockaddr *)&addr, sizeof(addr)), 0);
	return fd;
}

static void put(int fd, const void *bytes, size_t size)
{
	EQ(send(fd, bytes, size, MSG_NOSIGNAL), size);
}

/* One read, as libdaploscm does. It is empty if the connection has ended. */
static struct message take(int fd)
{
	struct message message;
	ssize_t size;

	EQ(poll(&(struct pollfd){ .fd = fd, .events = POLLIN }, 1, (int)(max_wait / 1000)), 1);
	size = recv(fd, message.bytes, sizeof(message.bytes), 0);
	CHECK(size >= 0 || errno == ECONNRESET);
	message.size = MAX(size, 0);
	return message;
}

/* From a queue pair that does not exist, on the adapter's own port. */
static struct message message_of(const struct side *s, uint8_t op, const char *data)
{
	struct message message = {
		.bytes = { [AT_VERSION] = 9,
			   [AT_OP] = op,
			   [AT_SIZE] = strlen(data),
			   [AT_READS] = 2,
			   [AT_MTU] = IBV_MTU_512,
			   [AT_QPN + 1] = 0x0f,
			   [AT_TYPE] = IBV_QPT_RC },
		.size = HEADER + strlen(data),
	};

	EQ(inet_pton(AF_INET6, attribute(s, "DAT_IB_GID"), &message.bytes[AT_GID]), 1);
	memcpy(&message.bytes[HEADER], data, strlen(data));
	return message;
}

static DAT_CR_HANDLE expect_request_with(const struct side *s, const char *data)
{
	DAT_CR_HANDLE cr = expect_request(s->cr_evd);
	DAT_CR_PARAM param;

	OK(dat_cr_query(cr, DAT_CR_FIELD_ALL, &param));
	EQ(param.private_data_size, strlen(data));
	expect_same(param.private_data, data, strlen(data));
	return cr;
}

static struct message accepted(struct side *s, int fd, struct message request)
{
	put(fd, request.bytes, request.size);
	OK(dat_cr_accept(expect_request_with(s, "hello"), s->ep, 3, yes));
	return take(fd);
}

static void expect_header(const struct side *s, const struct message *message, uint8_t op, int fd,
			  const char *data)
{
	struct message expected = message_of(s, op, data);

	expected.bytes[AT_READS] = s->ep_attr.max_rdma_read_in;
	expected.bytes[AT_MTU] = message->bytes[AT_MTU];
	memcpy(&expected.bytes[AT_QPN], &message->bytes[AT_QPN], sizeof(uint32_t));
	EQ(getpeername(fd, (struct sockaddr *)&expected.bytes[AT_ADDRESS],
		       &(socklen_t){ sizeof(struct sockaddr_in) }),
	   0);
	EQ(message->size, expected.size);
	expect_same(message->bytes, expected.bytes, expected.size);
}

CASE(listener_replies_and_disconnects)
{
	int fd = connect_socket(s);
	struct message reply = accepted(s, fd, message_of(s, 1, "hello")), last;

	expect_header(s, &reply, 2, fd, "yes");
	EQ(reply.bytes[AT_MTU], IBV_MTU_512);
	EQ(last_rtr.path_mtu, IBV_MTU_512);
	EQ(last_rtr.dest_qp_num, 0x0f0000);
	EQ(last_rtr.rq_psn, 1);
	EQ(last_rtr.ah_attr.grh.hop_limit, 255);
	EQ(last_rts.sq_psn, 1);
	EQ(last_rts.max_rd_atomic, 2);
	expect_stays_empty(s->conn_evd);
	put(fd, ready, sizeof(ready));
	expect_connection(s->conn_evd, DAT_CONNECTION_EVENT_ESTABLISHED, s->ep);
	OK(dat_ep_disconnect(s->ep, DAT_CLOSE_ABRUPT_FLAG));
	last = take(fd);
	EQ(last.size, sizeof(disconnect_msg));
	expect_same(last.bytes, disconnect_msg, sizeof(disconnect_msg));
	EQ(take(fd).size, 0);
}

/* Returns the socket, with the request waiting on it. */
static int called(struct side *s)
{
	struct sockaddr_in addr = address_of(s, 0);
	int listener = socket(AF_INET, SOCK_STREAM, 0);

	addr.sin_port = 0;
	EQ(bind(listener, (struct sockaddr *)&addr, sizeof(addr)), 0);
	EQ(listen(listener, 1), 0);
	EQ(getsockname(listener, (struct sockaddr *)&addr, &(socklen_t){ sizeof(addr) }), 0);
	OK(dat_ep_connect(s->ep, s->attr.ia_address_ptr, ntohs(addr.sin_port) - PORT_OFFSET,
			  max_wait, 5, hello, DAT_QOS_BEST_EFFORT, DAT_CONNECT_DEFAULT_FLAG));
	EQ(poll(&(struct pollfd){ .fd = listener, .events = POLLIN }, 1, (int)(max_wait / 1000)),
	   1);
	return accept(listener, NULL, NULL);
}

CASE(initiator_requests_and_confirms)
{
	int fd = called(s);
	struct message request = take(fd), reply = message_of(s, 2, "yes"), confirmation;
	DAT_EVENT event;

	expect_header(s, &request, 1, fd, "hello");
	EQ(128 << request.bytes[AT_MTU], strtol(attribute(s, "DAT_IB_TRANSPORT_MTU"), NULL, 10));
	reply.bytes[AT_VERSION] = 10;
	put(fd, reply.bytes, reply.size);
	confirmation = take(fd);
	EQ(confirmation.size, 4);
	expect_same(confirmation.bytes, "\0\x0a\0\x05", 4);
	event = expect_connection(s->conn_evd, DAT_CONNECTION_EVENT_ESTABLISHED, s->ep);
	EQ(CONNECTION(event).private_data_size, 3);
	expect_same(CONNECTION(event).private_data, "yes", 3);
	put(fd, disconnect_msg, sizeof(disconnect_msg));
	expect_connection(s->conn_evd, DAT_CONNECTION_EVENT_DISCONNECTED, s->ep);
}

CASE(rejections_echo_the_request)
{
	for (uint8_t op = 3; op <= 4; op++) {
		struct message request = message_of(s, 1, "hello"), rejection;
		struct message expected = message_of(s, op, op == 3 ? "no" : "");
		struct side *listener = open_side();
		int fd = connect_socket(listener);
		DAT_CR_HANDLE cr;

		put(fd, request.bytes, request.size);
		cr = expect_request_with(listener, "hello");
		if (op == 3)
			OK(dat_cr_reject(cr, 2, no));
		else
			close_side(listener);
		rejection = take(fd);
		EQ(rejection.size, expected.size);
		expect_same(rejection.bytes, expected.bytes, expected.size);
		EQ(take(fd).size, 0);
	}
}

CASE(a_request_may_come_byte_by_byte)
{
	struct message request = message_of(s, 1, "hello");
	int fd = connect_socket(s);

	for (size_t i = 0; i < request.size; i++) {
		expect_empty(s->cr_evd);
		put(fd, &request.bytes[i], 1);
		usleep(500);
	}
	expect_request_with(s, "hello");
}

CASE(version_8_has_no_mtu)
{
	struct message request = message_of(s, 1, "hello");

	request.bytes[AT_VERSION] = 8;
	request.bytes[AT_MTU] = 0xff;
	EQ(accepted(s, connect_socket(s), request).bytes[AT_OP], 2);
	EQ(128 << last_rtr.path_mtu,
	   MIN(2048, strtol(attribute(s, "DAT_IB_TRANSPORT_MTU"), NULL, 10)));
}

static const struct damage {
	size_t at;
	uint8_t value;
	size_t extra;
} damages[] = {
	{ AT_VERSION, 7, 0 }, { AT_OP, 0, 0 },	     { AT_OP, 5, 0 },	{ AT_OP - 1, 'T', 0 },
	{ AT_SIZE, 69, 64 },  { AT_SIZE - 1, 1, 0 }, { AT_MTU, 6, 0 },	{ AT_QPN, 1, 0 },
	{ AT_TYPE, 3, 0 },    { AT_SIZE, 5, 1 },     { AT_SIZE, 5, 3 }, { AT_SIZE, 5, 100 },
};

static void put_damaged(int fd, struct message message, const struct damage *damage)
{
	trying("byte %zu as %u, and %zu bytes more", damage->at, damage->value, damage->extra);
	message.bytes[damage->at] = damage->value;
	put(fd, message.bytes, message.size + damage->extra);
}

CASE(a_malformed_request_ends_that_attempt_alone)
{
	struct message request = message_of(s, 1, "hello"), reply = message_of(s, 2, "");
	struct side *peer = connected_peer(s);
	int fd, slow = connect_socket(peer);

	put(slow, request.bytes, 100);
	for (size_t i = 0; i < COUNT(damages); i++) {
		fd = connect_socket(peer);
		put_damaged(fd, request, &damages[i]);
		EQ(take(fd).size, 0);
	}
	fd = connect_socket(peer);
	put(fd, reply.bytes, reply.size);
	EQ(take(fd).size, 0);
	expect_empty(peer->cr_evd);
	expect_working(s, peer);
	put(slow, request.bytes + 100, request.size - 100);
	expect_request_with(peer, "hello");
}

CASE(a_malformed_answer_ends_the_attempt)
{
	for (size_t i = 0; i < COUNT(damages); i++) {
		int fd = called(s);

		take(fd);
		put_damaged(fd, message_of(s, 2, "hello"), &damages[i]);
		expect_connection(s->conn_evd, DAT_CONNECTION_EVENT_NON_PEER_REJECTED, s->ep);
		OK(dat_ep_reset(s->ep));
	}
	expect_working(s, connected_peer(s));
}

CASE(only_ready_confirms_a_reply)
{
	int fd = connect_socket(s);

	accepted(s, fd, message_of(s, 1, "hello"));
	put(fd, disconnect_msg, sizeof(disconnect_msg));
	expect_connection(s->conn_evd, DAT_CONNECTION_EVENT_ACCEPT_COMPLETION_ERROR, s->ep);
	EQ(take(fd).size, 0);
}

CASE(pending_clients_are_evicted)
{
	struct side *peer = open_side();
	int oldest = connect_socket(peer);

	for (int i = 0; i < 256; i++)
		connect_socket(peer);
	connect_sides(s, peer);
	expect_working(s, peer);
	EQ(recv(oldest, &(char){ 0 }, 1, MSG_DONTWAIT), 0);
}

CASE(no_qualifier_needs_privileges)
{
	static const DAT_CONN_QUAL quals[] = { 1, 23, 64536, 65535, 0x10000 };
	struct side *peer = open_side();

	address_of(s, 0);
	EQ(setuid(65534), 0);
	for (size_t i = 0; i < COUNT(quals); i++) {
		OK(dat_psp_create(peer->ia, quals[i], peer->cr_evd, DAT_PSP_CONSUMER_FLAG,
				  &peer->psp));
		OK(start_connect(new_ep(s), peer, quals[i]));
		OK(dat_cr_reject(expect_request(peer->cr_evd), 0, NULL));
		expect_event(s->conn_evd, DAT_CONNECTION_EVENT_PEER_REJECTED);
	}
}

CASE(ports_confines_the_ports)
{
	CHECK(!setenv("ANYDAPL_PORTS", "7000-7000", 1));
	s = open_side();
	EQ(ntohs(address_of(s, listen_on(s)).sin_port), 7000);
	close(connect_socket(s));
}

CASE(variables_set_the_path)
{
	CHECK(!setenv("DAPL_IB_SL", "3", 1) && !setenv("DAPL_IB_MTU", "256", 1) &&
	      !setenv("DAPL_HOP_LIMIT", "7", 1) && !setenv("DAPL_TCLASS", "96", 1) &&
	      !setenv("DAPL_GLOBAL_ROUTING", "1", 1) && !setenv("DAPL_IB_PKEY", "0x7fff", 1) &&
	      !setenv("DAPL_ACK_RETRY", "10", 1) && !setenv("DAPL_ACK_TIMER", "18", 1));
	s = open_side();
	address_of(s, 0);
	expect_working(s, connected_peer(s));
	EQ(last_init.pkey_index, 0);
	EQ(last_rtr.path_mtu, IBV_MTU_256);
	EQ(last_rtr.ah_attr.sl, 3);
	EQ(last_rtr.ah_attr.is_global, 1);
	EQ(last_rtr.ah_attr.grh.hop_limit, 7);
	EQ(last_rtr.ah_attr.grh.traffic_class, 96);
	EQ(last_rts.retry_cnt, 7);
	EQ(last_rts.timeout, 18);
}

/* libdaploscm's second attempt has a longer header. The first is ended here, and the next relayed.
 */
CASE(libdaploscm_may_try_again)
{
	struct sockaddr_in addr = address_of(s, 6001);
	int listener = socket(AF_INET, SOCK_STREAM, 0), theirs, ours = connect_socket(s);
	struct message message;
	struct side *peer;

	if (access("/usr/bin/dapltest", X_OK))
		skip("dapl2-utils is not installed");
	adapter_name = reference;
	peer = open_side();
	EQ(bind(listener, (struct sockaddr *)&addr, sizeof(addr)), 0);
	EQ(listen(listener, 2), 0);
	OK(dat_ep_connect(peer->ep, s->attr.ia_address_ptr, 6001, max_wait, 5, hello,
			  DAT_QOS_BEST_EFFORT, DAT_CONNECT_DEFAULT_FLAG));
	theirs = accept(listener, NULL, NULL);
	EQ(take(theirs).size, HEADER + 5);
	EQ(setsockopt(theirs, SOL_SOCKET, SO_LINGER, &(struct linger){ 1, 0 },
		      sizeof(struct linger)),
	   0);
	close(theirs);
	theirs = accept(listener, NULL, NULL);
	message = take(theirs);
	EQ(message.size, HEADER + 2 + 5);
	message = accepted(s, ours, message);
	put(theirs, message.bytes, message.size);
	message = take(theirs);
	put(ours, message.bytes, message.size);
	expect_same(CONNECTION(expect_connection(peer->conn_evd, DAT_CONNECTION_EVENT_ESTABLISHED,
						 peer->ep))
			    .private_data,
		    "yes", 3);
	expect_connection(s->conn_evd, DAT_CONNECTION_EVENT_ESTABLISHED, s->ep);
	expect_working(peer, s);
}
