/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Descriptors that have been sent and not received. The kernel limits them for each user, by the
 * sender's RLIMIT_NOFILE, and exempts root.
 */
#include <errno.h>
#include <signal.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "test/shm/support.h"

enum {
	/* Low, so that other tests of the same user are not held up by these. */
	LIMIT = 400,
	ATTEMPTS = 300,
	FIRST_OWN_USER = 1 << 15,
};

static void limit_descriptors(rlim_t count)
{
	struct rlimit limit;

	EQ(getrlimit(RLIMIT_NOFILE, &limit), 0);
	limit.rlim_cur = count;
	EQ(setrlimit(RLIMIT_NOFILE, &limit), 0);
}

/* The saved id stays, so that the process can end as it began. */
static void become_ordinary(const struct side *s, rlim_t descriptors)
{
	uint32_t mine = now(), theirs;
	uid_t user;

	/* A user of the case's own, so that nothing else adds to its count. */
	exchange(s, &mine, &theirs, sizeof(mine));
	user = FIRST_OWN_USER + (mine + theirs) % 16384;
	if (!geteuid() && setresuid(user, user, -1))
		skip("cannot become user %u: %s", user, strerror(errno));
	prctl(PR_SET_PDEATHSIG, SIGKILL);
	prctl(PR_SET_DUMPABLE, 1);
	limit_descriptors(descriptors);
	barrier(s);
}

static void end_as_usual(const struct side *s)
{
	uid_t real, effective, saved;

	barrier(s);
	EQ(getresuid(&real, &effective, &saved), 0);
	EQ(setresuid(saved, saved, -1), 0);
}

static void expect_direct_access(const struct side *s, struct buf theirs)
{
	DAT_RMR_TRIPLET range = whole_remote(theirs);
	void *pointer;

	OK(dat_ext_direct_pointer(s->ep, &range, DAT_MEM_PRIV_REMOTE_READ_FLAG, &pointer));
}

static void expect_bystanders_connect(void)
{
	struct side *a = open_side(), *b = connected_peer(a);

	expect_direct_access(a, shareable_buf(b, 8));
	expect_direct_access(b, shareable_buf(a, 8));
}

/* Each attempt is given up at once, which leaves its descriptors with the server. */
static void stop_the_server(struct side *s, unsigned int listeners)
{
	struct contact *contacts = new_memory(listeners * sizeof(*contacts));
	pid_t other = exchange_pid(s);

	for (unsigned int i = 0; i < listeners; i++) {
		s->psp = DAT_HANDLE_NULL;
		contacts[i] = exchange_contact(s, s->active ? 0 : listen_on(s));
	}
	if (s->active) {
		stop_process(other);
		for (unsigned int i = 0; i < 2 * ATTEMPTS; i++) {
			OK(connect_to(s->ep, contacts[i % listeners], 0, NULL));
			renew_ep(s);
		}
		expect_bystanders_connect();
		EQ(kill(other, SIGCONT), 0);
	}
	end_as_usual(s);
}

PROCESS_PAIR(stopped_server_holds_up_no_other)
{
	become_ordinary(s, LIMIT);
	stop_the_server(s, 1);
}

PROCESS_PAIR(nor_one_with_many_service_points)
{
	become_ordinary(s, LIMIT);
	stop_the_server(s, 20);
}

PROCESS_PAIR(nor_one_in_a_directory_that_admits_any_user)
{
	s = open_named(s, "public-dir");
	become_ordinary(s, LIMIT);
	stop_the_server(s, 1);
}

/* Connects so many new endpoints, each with its number as private data. */
static void start_many(struct side *s, struct contact to, unsigned int count)
{
	OK(dat_evd_resize(s->conn_evd, 2 * (DAT_COUNT)count));
	for (unsigned int i = 0; i < count; i++)
		OK(connect_to(new_ep(s), to, sizeof(i), &i));
}

static struct contact listen_for_many(struct side *s, unsigned int count)
{
	OK(dat_evd_resize(s->cr_evd, (DAT_COUNT)count));
	OK(dat_evd_resize(s->conn_evd, 2 * (DAT_COUNT)count));
	return exchange_contact(s, s->active ? 0 : listen_on(s));
}

static DAT_CR_HANDLE expect_numbered_request(const struct side *s, unsigned int number)
{
	DAT_CR_HANDLE cr = expect_request(s->cr_evd);
	DAT_CR_PARAM param;

	OK(dat_cr_query(cr, DAT_CR_FIELD_ALL, &param));
	EQ(param.private_data_size, sizeof(number));
	expect_same(param.private_data, &number, sizeof(number));
	return cr;
}

static void expect_many_established(struct side *s, unsigned int count, struct buf theirs)
{
	for (unsigned int i = 0; i < count; i++) {
		struct side one = *s;

		one.ep = CONNECTION(expect_event(s->conn_evd, DAT_CONNECTION_EVENT_ESTABLISHED))
				 .ep_handle;
		expect_direct_access(&one, theirs);
	}
}

PROCESS_PAIR(requests_that_waited_arrive_in_order)
{
	struct buf theirs = exchange_buf(s, shareable_buf(s, 8));
	struct contact server = listen_for_many(s, ATTEMPTS);
	pid_t other = exchange_pid(s);

	if (s->active) {
		stop_process(other);
		start_many(s, server, ATTEMPTS);
		EQ(kill(other, SIGCONT), 0);
	}
	for (unsigned int i = 0; !s->active && i < ATTEMPTS; i++)
		OK(dat_cr_accept(expect_numbered_request(s, i), new_ep(s), 0, NULL));
	expect_many_established(s, ATTEMPTS, theirs);
	barrier(s);
}

CASE(requests_that_waited_learn_that_the_server_has_gone)
{
	const unsigned int count = 10;
	struct contact server = { .qual = unused_qual(s) };
	int listener = mock_listen(server.qual);

	memcpy(&server.address, s->attr.ia_address_ptr, sizeof(struct sockaddr_in));
	start_many(s, server, count);
	expect_stays_empty(s->conn_evd);
	close(listener);
	for (unsigned int i = 0; i < count; i++)
		expect_event(s->conn_evd, DAT_CONNECTION_EVENT_NON_PEER_REJECTED);
}

/* Puts hundreds of descriptors in flight, until the result is closed. */
static int hold_in_flight(unsigned int hundreds)
{
	int pair[2], copies[100] = { 0 }, file = mock_file(0, 0, 0);
	union {
		struct cmsghdr header;
		char space[CMSG_SPACE(sizeof(copies))];
	} control = { .header = { .cmsg_len = CMSG_LEN(sizeof(copies)),
				  .cmsg_level = SOL_SOCKET,
				  .cmsg_type = SCM_RIGHTS } };
	const struct msghdr message = { .msg_control = &control,
					.msg_controllen = sizeof(control) };

	for (size_t i = 0; i < COUNT(copies); i++)
		copies[i] = file;
	memcpy(CMSG_DATA(&control.header), copies, sizeof(copies));
	EQ(socketpair(AF_UNIX, SOCK_SEQPACKET, 0, pair), 0);
	for (unsigned int i = 0; i < hundreds; i++)
		EQ(sendmsg(pair[0], &message, 0), 0);
	close(file);
	close(pair[0]);
	return pair[1];
}

/* The server has all the requests when the client stops, and answers them then. */
static void stop_the_client(struct side *s, bool hangs_up)
{
	const unsigned int count = LIMIT + 50;
	struct buf theirs = exchange_buf(s, shareable_buf(s, 8));
	DAT_CR_HANDLE *requests = new_memory(count * sizeof(*requests));
	pid_t other = exchange_pid(s);
	struct contact server;

	become_ordinary(s, count + 100);
	server = listen_for_many(s, count);
	if (s->active) {
		start_many(s, server, count);
	} else {
		int held;

		for (unsigned int i = 0; i < count; i++)
			requests[i] = expect_request(s->cr_evd);
		stop_process(other);
		/* Put descriptors in flight, as the user's other programs might have. */
		held = hold_in_flight(2);
		for (unsigned int i = 0; i < count; i++) {
			DAT_EP_HANDLE ep = new_ep(s);

			OK(dat_cr_accept(requests[i], ep, 0, NULL));
			if (hangs_up)
				OK(dat_ep_free(ep));
		}
		expect_bystanders_connect();
		close(held);
		EQ(kill(other, SIGCONT), 0);
	}
	if (!hangs_up)
		expect_many_established(s, count, theirs);
	end_as_usual(s);
}

PROCESS_PAIR(stopped_client_holds_up_no_other)
{
	stop_the_client(s, false);
}

PROCESS_PAIR(nor_one_whose_server_hangs_up)
{
	stop_the_client(s, true);
}

/* The count is raised under a higher limit, since other tests of the user add to it too. */
static int exhaust_the_count(void)
{
	int held;

	limit_descriptors((rlim_t)2 * LIMIT);
	held = hold_in_flight(LIMIT / 100 + 1);
	limit_descriptors(LIMIT);
	return held;
}

enum shortage {
	SENDING_REQUEST,
	RECEIVING_REQUEST,
	SENDING_ANSWER,
	RECEIVING_ANSWER,
	SHORTAGES
};

/*
 * Both ends call this at each step, and the one that makes the chosen step runs out of descriptors.
 */
static void run_short(const struct side *s, enum shortage step, enum shortage chosen, int *held)
{
	bool by_active = step == SENDING_REQUEST || step == RECEIVING_ANSWER;

	if (step == chosen && s->active == by_active) {
		if (step == SENDING_REQUEST || step == SENDING_ANSWER)
			*held = exhaust_the_count();
		else
			limit_free_descriptors(step == RECEIVING_REQUEST);
	}
	barrier(s);
}

static void recover(const struct side *s, int *held)
{
	expect_stays_empty(s->cr_evd);
	if (s->active)
		expect_empty(s->conn_evd);
	barrier(s);
	limit_descriptors(LIMIT);
	if (*held >= 0)
		close(*held);
}

static void connect_through(struct side *s, enum shortage shortage)
{
	struct contact server = exchange_contact(s, s->active ? 0 : listen_on(s));
	DAT_CR_HANDLE cr = DAT_HANDLE_NULL;
	int held = -1;

	trying("shortage %d", shortage);
	renew_ep(s);
	run_short(s, SENDING_REQUEST, shortage, &held);
	run_short(s, RECEIVING_REQUEST, shortage, &held);
	if (s->active)
		OK(connect_to(s->ep, server, 0, NULL));
	barrier(s);
	if (shortage < SENDING_ANSWER)
		recover(s, &held);
	if (!s->active)
		cr = expect_request(s->cr_evd);
	barrier(s);
	run_short(s, SENDING_ANSWER, shortage, &held);
	run_short(s, RECEIVING_ANSWER, shortage, &held);
	if (!s->active)
		OK(dat_cr_accept(cr, s->ep, 0, NULL));
	barrier(s);
	if (shortage >= SENDING_ANSWER)
		recover(s, &held);
	expect_connection(s->conn_evd, DAT_CONNECTION_EVENT_ESTABLISHED, s->ep);
	expect_direct_access(s, exchange_buf(s, shareable_buf(s, 8)));
	barrier(s);
	if (s->active)
		OK(dat_ep_disconnect(s->ep, DAT_CLOSE_ABRUPT_FLAG));
	expect_ending(s->conn_evd, s->ep);
}

static void connect_through_each(struct side *s)
{
	become_ordinary(s, LIMIT);
	for (enum shortage shortage = 0; shortage < SHORTAGES; shortage++)
		connect_through(s, shortage);
	end_as_usual(s);
}

PROCESS_PAIR(shortage_is_waited_out)
{
	connect_through_each(s);
}

PROCESS_PAIR(also_between_pid_namespaces)
{
	in_pid_namespace(s, connect_through_each);
}
