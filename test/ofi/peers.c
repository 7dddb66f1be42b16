/* SPDX-License-Identifier: BSD-2-Clause */
/* The ofi provider's own cases. Most have a peer that uses bare libfabric, and can say anything. */
#include <errno.h>
#include <fcntl.h>
#include <stdatomic.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <rdma/fabric.h>
#include <rdma/fi_cm.h>
#include <rdma/fi_domain.h>
#include <rdma/fi_endpoint.h>
#include <rdma/fi_rma.h>

#include "providers/ofi/wire.h"
#include "test/conformance/fixture.h"

struct mock {
	struct fid_ep *ep;
	struct fid_cq *cq;
	struct fab_address target;
};

/* The next write's header goes, and its payload is kept back while `held` is its socket. */
static atomic_bool hold_next;
static atomic_int held = -1;
/* The thread that sent the header then does nothing more. */
static atomic_bool frozen;

/* NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name): the C library's differ. */
__attribute__((visibility("default"))) ssize_t send(int fd, const void *bytes, size_t size,
						    int flags)
{
	errno = EAGAIN;
	return fd == held ? -1 : sendto(fd, bytes, size, flags, NULL, 0);
}

__attribute__((visibility("default"))) ssize_t sendmsg(int fd, const struct msghdr *message,
						       int flags)
{
	ssize_t sent;

	if (!hold_next && fd != held)
		return syscall(SYS_sendmsg, fd, message, flags);
	sent = send(fd, message->msg_iov->iov_base, message->msg_iov->iov_len, flags);
	hold_next = false;
	held = fd;
	while (frozen)
		pause_a_moment();
	return sent;
}

static void let_run(const struct mock *mock)
{
	struct fi_cq_entry entry;

	for (int i = 0; i < 3; i++) {
		fi_cq_read(mock->cq, &entry, 1);
		pause_a_moment();
	}
}

static void note(const struct mock *mock, enum fab_note type)
{
	EQ(fi_writedata(mock->ep, NULL, 0, NULL, (uint64_t)(mock->target.id + type) << 32, 0,
			mock->target.mailbox, mock->target.key, NULL),
	   0);
	let_run(mock);
}

static void dial(struct mock *mock, struct contact to)
{
	static char mailbox[4096];
	const struct fab_greeting handshake = { FAB_MARK, FAB_VERSION, FAB_WILLING, 0 };
	uint8_t request[sizeof(handshake) + sizeof(struct fab_address)] = { 0 };
	struct fi_eq_cm_entry *answer = new_memory(KIB);
	struct fi_info *hints = fi_allocinfo(), *info;
	struct fid_fabric *fabric;
	struct fid_domain *domain;
	struct fid_eq *eq;
	struct fid_mr *mr;
	uint32_t type;

	hints->caps = FI_MSG | FI_RMA;
	hints->ep_attr->type = FI_EP_MSG;
	hints->fabric_attr->prov_name = strdup("tcp");
	EQ(fi_getinfo(FI_VERSION(1, 17), "127.0.0.1", NULL, FI_SOURCE, hints, &info), 0);
	EQ(fi_fabric(info->fabric_attr, &fabric, NULL), 0);
	EQ(fi_domain(fabric, info, &domain, NULL), 0);
	EQ(fi_eq_open(fabric, &(struct fi_eq_attr){ .wait_obj = FI_WAIT_FD }, &eq, NULL), 0);
	EQ(fi_cq_open(domain, &(struct fi_cq_attr){ .format = FI_CQ_FORMAT_CONTEXT }, &mock->cq,
		      NULL),
	   0);
	EQ(fi_mr_reg(domain, mailbox, sizeof(mailbox), FI_REMOTE_WRITE, 0, 0, 0, &mr, NULL), 0);
	EQ(fi_endpoint(domain, info, &mock->ep, NULL), 0);
	EQ(fi_ep_bind(mock->ep, &eq->fid, 0), 0);
	EQ(fi_ep_bind(mock->ep, &mock->cq->fid, FI_TRANSMIT | FI_RECV), 0);
	EQ(fi_enable(mock->ep), 0);
	memcpy(request, &handshake, sizeof(handshake));
	to.address.sin6_port = htons(to.qual);
	EQ(fi_connect(mock->ep, &to.address, request, sizeof(request)), 0);
	AT_LEAST(fi_eq_sread(eq, &type, answer, KIB, (int)(max_wait / 1000), 0), 1);
	memcpy(&mock->target, answer->data + sizeof(handshake), sizeof(mock->target));
	mock->target.id = le32toh(mock->target.id);
	mock->target.key = le32toh(mock->target.key);
	fi_freeinfo(hints);
	fi_freeinfo(info);
	note(mock, FAB_NOTE_NOTHING);
}

/* The active end's mock connects to the passive end's `ep`. */
static struct mock join_mock(struct side *s, DAT_EP_HANDLE ep)
{
	struct contact listener = exchange_contact(s, listen_on(s));
	struct mock mock = { 0 };

	if (s->active) {
		dial(&mock, listener);
	} else {
		OK(dat_cr_accept(expect_request(s->cr_evd), ep, 0, NULL));
		expect_connection(s->conn_evd, DAT_CONNECTION_EVENT_ESTABLISHED, ep);
	}
	return mock;
}

/* The fabric checks a key only as a write starts, and this one would end in freed memory. */
PROCESS_PAIR(mailbox_takes_no_bytes)
{
	DAT_EP_HANDLE brief = new_ep(s);
	struct mock first = join_mock(s, brief), second = join_mock(s, s->ep);

	if (s->active) {
		hold_next = true;
		EQ(fi_write(second.ep, new_memory(KIB), KIB, NULL, 0, first.target.mailbox,
			    first.target.key, NULL),
		   0);
		let_run(&second);
	}
	barrier(s);
	OK(dat_ep_free(brief));
	barrier(s);
	held = -1;
	if (s->active)
		let_run(&second);
	else
		expect_connection(s->conn_evd, DAT_CONNECTION_EVENT_BROKEN, s->ep);
	barrier(s);
}

PROCESS_PAIR(peer_holds_one_shared_receive)
{
	DAT_SRQ_ATTR attr = { .max_recv_dtos = 4, .max_recv_iov = 1 };
	struct buf buf = new_buf(s, 8);
	DAT_LMR_TRIPLET into = whole(buf);
	DAT_SRQ_PARAM param;
	DAT_SRQ_HANDLE srq;
	DAT_EP_HANDLE ep;
	struct mock mock;

	OK(dat_srq_create(s->ia, s->pz, &attr, &srq));
	OK(dat_ep_create_with_srq(s->ia, s->pz, s->recv_evd, s->request_evd, s->conn_evd, srq,
				  &s->ep_attr, &ep));
	for (int i = 0; i < 4; i++)
		OK(dat_srq_post_recv(srq, 1, &into, cookie(i)));
	mock = join_mock(s, ep);
	for (int i = 0; s->active && i < 4; i++)
		note(&mock, FAB_NOTE_WANT);
	barrier(s);
	OK(dat_srq_query(srq, DAT_SRQ_FIELD_ALL, &param));
	AT_LEAST(param.available_dto_count, 3);
	barrier(s);
}

/* The fabric's connections share a pool of requests, which a read that is freed twice spoils. */
PROCESS_PAIR(disconnect_amid_a_read_spares_other_connections)
{
	struct buf buf = new_buf(s, KIB), theirs = exchange_buf(s, buf);
	const uint64_t count = 16;

	join(s);
	hold_next = frozen = !s->active;
	barrier(s);
	if (s->active)
		OK(post_one(s->ep, READ, whole(buf), whole_remote(theirs), 1));
	while (frozen && held < 0)
		pause_a_moment();
	barrier(s);
	if (s->active) {
		OK(dat_ep_disconnect(s->ep, DAT_CLOSE_ABRUPT_FLAG));
		EQ_NAMED(DTO(expect_completion(s->request_evd, 1)).status, DAT_DTO_ERR_FLUSHED,
			 status_name);
	}
	barrier(s);
	held = -1;
	frozen = false;
	expect_ending(s->conn_evd, s->ep);
	renew_ep(s);
	join(s);
	/* Enough to go through the whole pool. */
	for (int round = 0; round < 300; round++) {
		for (uint64_t i = 0; i < count; i++)
			OK((s->active ? post_recv : post_send)(s->ep, local(buf, i, 1), i));
		for (uint64_t i = 0; i < count; i++)
			expect_done(s->active ? s->recv_evd : s->request_evd, i, 1);
	}
	barrier(s);
}

/* It has the address of a connection whose service point is gone, and no peer. */
CASE(fork_spares_the_programs_listener)
{
	struct side *a = open_side(), *b = connected_peer(a);
	struct sockaddr_in addr = { AF_INET, htons(b->qual), { htonl(INADDR_LOOPBACK) }, { 0 } };
	int fd = socket(AF_INET, SOCK_STREAM, 0);
	pid_t child;

	OK(dat_psp_free(b->psp));
	EQ(setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){ 1 }, sizeof(int)), 0);
	EQ(bind(fd, (struct sockaddr *)&addr, sizeof(addr)), 0);
	EQ(listen(fd, 1), 0);
	child = fork_child();
	if (!child)
		_exit(fcntl(fd, F_GETFD) < 0);
	expect_child_success(child);
	close(fd);
}
