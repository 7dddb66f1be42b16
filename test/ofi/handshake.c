/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Peers that an ofi adapter must refuse, and packets that it must drop. These cases need the
 * entries of handshake.test. The mock is a socket that speaks MPA and a bare endpoint of libfabric.
 */
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

#include <rdma/fabric.h>
#include <rdma/fi_cm.h>
#include <rdma/fi_domain.h>
#include <rdma/fi_endpoint.h>

#include "providers/ofi/wire.h"
#include "test/conformance/fixture.h"

/* RFC 5044's request or reply. */
struct mpa {
	char key[16];
	uint8_t flags, revision;
	uint16_t length;
	struct fab_hello hello;
};

enum {
	MPA_REJECT = 0x20
};

struct mock {
	struct fid_fabric *fabric;
	struct fid_domain *domain;
	struct fid_av *av;
	struct fid_cq *cq;
	struct fid_ep *ep;
	struct fab_hello hello;
	int socket;
};

static struct side *open_named(const char *name)
{
	adapter_name = (char *)name;
	return open_side();
}

static int start_log(void)
{
	int fd = memfd_create("log", 0);

	AT_LEAST(dup2(fd, STDERR_FILENO), 0);
	return fd;
}

static void expect_logged(int log, const char *text)
{
	char seen[2048] = "";

	AT_LEAST(pread(log, seen, sizeof(seen) - 1, 0), 0);
	if (!strstr(seen, text))
		FAIL("'%s' is not in: %s", text, seen);
}

static void expect_refused(const char *from, const char *to, const char *client_says,
			   const char *server_says)
{
	struct side *client = open_named(from), *server = open_named(to);
	int log = start_log();

	OK(start_connect(client->ep, server, listen_on(server)));
	expect_connection(client->conn_evd, DAT_CONNECTION_EVENT_NON_PEER_REJECTED, client->ep);
	expect_empty(server->cr_evd);
	expect_logged(log, client_says);
	expect_logged(log, server_says);
}

#define NOT_OFI "the peer's adapter is not of the ofi provider"
#define IS_OFI "the peer's adapter is of another provider, such as ofi"

CASE(tcp_client_is_refused)
{
	expect_refused("tcp", "ofi", IS_OFI, "refused a connection from 127.0.0.1: " NOT_OFI);
}

CASE(tcp_server_refuses)
{
	expect_refused("ofi", "tcp", NOT_OFI, "refused a connection from 127.0.0.1: " IS_OFI);
}

CASE(another_fabric_is_refused)
{
	expect_refused("udp", "ofi", "and this adapter on 'udp;ofi_rxd'",
		       "127.0.0.1: the peer is on the fabric 'udp;ofi_rxd'");
}

static struct mock open_mock(const struct side *s)
{
	struct fi_info *hints = fi_allocinfo(), *info;
	struct mock mock = { .socket = socket(AF_INET, SOCK_STREAM, 0) };
	size_t size = FAB_MAX_ADDRESS;

	hints->caps = FI_MSG;
	hints->ep_attr->type = FI_EP_RDM;
	hints->domain_attr->data_progress = FI_PROGRESS_MANUAL;
	hints->fabric_attr->prov_name = strdup(attribute(s, "DAT_OFI_PROVIDER"));
	EQ(fi_getinfo(FI_VERSION(1, 17), "127.0.0.1", NULL, FI_SOURCE, hints, &info), 0);
	EQ(fi_fabric(info->fabric_attr, &mock.fabric, NULL), 0);
	EQ(fi_domain(mock.fabric, info, &mock.domain, NULL), 0);
	EQ(fi_av_open(mock.domain, &(struct fi_av_attr){ .type = FI_AV_TABLE }, &mock.av, NULL), 0);
	EQ(fi_cq_open(mock.domain, &(struct fi_cq_attr){ .format = FI_CQ_FORMAT_CONTEXT }, &mock.cq,
		      NULL),
	   0);
	EQ(fi_endpoint(mock.domain, info, &mock.ep, NULL), 0);
	EQ(fi_ep_bind(mock.ep, &mock.av->fid, 0), 0);
	EQ(fi_ep_bind(mock.ep, &mock.cq->fid, FI_TRANSMIT | FI_RECV), 0);
	EQ(fi_enable(mock.ep), 0);
	fab_init_hello(&mock.hello, info->fabric_attr->prov_name, SOFT_MIN_MTU, info->addr_format);
	EQ(fi_getname(&mock.ep->fid, mock.hello.address, &size), 0);
	mock.hello.address_size = htole32(size);
	fi_freeinfo(hints);
	fi_freeinfo(info);
	return mock;
}

static void close_fabric(const struct mock *mock)
{
	EQ(fi_close(&mock->ep->fid), 0);
	EQ(fi_close(&mock->cq->fid), 0);
	EQ(fi_close(&mock->av->fid), 0);
	EQ(fi_close(&mock->domain->fid), 0);
	EQ(fi_close(&mock->fabric->fid), 0);
}

static void send_request(const struct mock *mock, struct side *to)
{
	struct mpa request = { "", 0, 1, htons(sizeof(request.hello)), mock->hello };
	const struct sockaddr_in addr = { .sin_family = AF_INET,
					  .sin_port = htons(listen_on(to)),
					  .sin_addr = { htonl(INADDR_LOOPBACK) } };

	memcpy(request.key, "MPA ID Req Frame", sizeof(request.key));
	EQ(connect(mock->socket, (const struct sockaddr *)&addr, sizeof(addr)), 0);
	EQ(write(mock->socket, &request, sizeof(request)), sizeof(request));
}

static struct mpa read_reply(const struct mock *mock)
{
	struct mpa reply;

	EQ(recv(mock->socket, &reply, sizeof(reply), MSG_WAITALL), sizeof(reply));
	return reply;
}

static struct fab_hello join_mock(const struct mock *mock, struct side *s)
{
	send_request(mock, s);
	OK(dat_cr_accept(expect_request(s->cr_evd), s->ep, 0, NULL));
	expect_connection(s->conn_evd, DAT_CONNECTION_EVENT_ESTABLISHED, s->ep);
	return read_reply(mock).hello;
}

CASE(another_version_is_refused)
{
	struct side *server = open_named("open");
	struct mock mock = open_mock(server);
	int log = start_log();

	mock.hello.version = 200;
	send_request(&mock, server);
	CHECK(read_reply(&mock).flags & MPA_REJECT);
	expect_empty(server->cr_evd);
	expect_logged(log, "127.0.0.1: the peer has version 200 of the ofi protocol, not 4");
	close_fabric(&mock);
}

CASE(tcp_port_is_in_libfabrics_range)
{
	struct side *server = open_named("open");
	struct mock mock = open_mock(server);
	const struct fab_hello hello = join_mock(&mock, server);
	struct sockaddr_in addr;

	memcpy(&addr, hello.address, sizeof(addr));
	BETWEEN(ntohs(addr.sin_port), 20000, 20099);
	close_fabric(&mock);
}

/* The connection is over once the socket has closed and the server has seen that. */
static void leave(struct mock *mock, struct side *server)
{
	close(mock->socket);
	expect_ending(server->conn_evd, server->ep);
	renew_ep(server);
	mock->socket = socket(AF_INET, SOCK_STREAM, 0);
}

/* rxd would expect the past peer's sequence numbers, and so drop every packet. */
CASE(udp_refuses_a_new_peer_at_a_past_address)
{
	struct side *server = open_named("open-udp");
	struct mock mock = open_mock(server);
	int log = start_log();

	for (int i = 0; i < 2; i++) {
		join_mock(&mock, server);
		leave(&mock, server);
	}
	mock.hello.instance[0]++;
	send_request(&mock, server);
	OK(dat_cr_accept(expect_request(server->cr_evd), server->ep, 0, NULL));
	expect_connection(server->conn_evd, DAT_CONNECTION_EVENT_ACCEPT_COMPLETION_ERROR,
			  server->ep);
	expect_logged(log, "the peer at 127.0.0.1 has a past peer's address on the fabric");
	close_fabric(&mock);
}

/* What follows the header is no packet of the engine's, and breaks any connection that gets it. */
static void send_packet(const struct mock *mock, fi_addr_t to, struct fab_header header,
			size_t size)
{
	uint8_t *packet = new_memory(MAX(size, sizeof(header)));
	uint64_t deadline = now() + max_wait;
	struct fi_cq_entry entry;
	bool posted = false;

	memcpy(packet, &header, sizeof(header));
	do {
		CHECK(now() < deadline);
		posted = posted || !fi_send(mock->ep, packet, size, NULL, to, NULL);
	} while (fi_cq_read(mock->cq, &entry, 1) != 1);
}

CASE(packet_without_the_secret_is_dropped)
{
	struct side *server = open_named("open");
	struct mock mock = open_mock(server);
	const struct fab_hello hello = join_mock(&mock, server);
	struct fab_header wrong;
	fi_addr_t to;

	EQ(fi_av_insert(mock.av, hello.address, 1, &to, 0, NULL), 1);
	for (size_t i = 0; i < sizeof(wrong); i++) {
		wrong = hello.header;
		((uint8_t *)&wrong)[i] ^= 1;
		send_packet(&mock, to, wrong, 100);
		send_packet(&mock, to, hello.header, i);
	}
	/* More than there are receive buffers. */
	for (int i = 0; i < 200; i++)
		send_packet(&mock, to, wrong, 100);
	expect_stays_empty(server->conn_evd);
	send_packet(&mock, to, hello.header, 100);
	expect_connection(server->conn_evd, DAT_CONNECTION_EVENT_BROKEN, server->ep);
	close_fabric(&mock);
}

/* As if a firewall let through only the service point's port. */
CASE(peer_that_the_fabric_does_not_reach_breaks)
{
	struct side *server = open_named("open");
	struct buf buf = new_buf(server, 8);
	struct mock mock = open_mock(server);
	int log = start_log();

	close_fabric(&mock);
	join_mock(&mock, server);
	OK(post_send(server->ep, whole(buf), 1));
	expect_connection(server->conn_evd, DAT_CONNECTION_EVENT_BROKEN, server->ep);
	expect_status(server->request_evd, 1, DAT_DTO_ERR_FLUSHED);
	expect_logged(log, "the fabric does not reach the peer");
}
