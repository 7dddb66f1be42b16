/* SPDX-License-Identifier: BSD-2-Clause */
/* Checks the sim provider under FI_SIM_PROFILE. Each case runs in a child, since many must abort.
 */
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <rdma/fi_cm.h>
#include <rdma/fi_endpoint.h>
#include <rdma/fi_errno.h>

#include "test/fabric/profile.h"

#define CHECK(condition) check(condition, #condition, __LINE__)

enum {
	BUFFER_SIZE = 1 << 20,
	BATCH = 64,
	QUEUE_SIZE = 128,
	MAX_POLLS = 100000,
	SKIPPED = 77
};

struct node {
	struct fi_info *info;
	struct fid_fabric *fabric;
	struct fid_domain *domain;
	struct fid_av *av;
	struct fid_cq *cq;
	struct fid_ep *ep;
	struct fid_mr *mr;
	fi_addr_t peer;
	struct fi_context2 contexts[QUEUE_SIZE + 1];
	unsigned char buffer[BUFFER_SIZE];
};

static const struct sim_profile *profile;
static struct fi_info *hints;
static struct fi_cq_attr cq_attr = { .format = FI_CQ_FORMAT_MSG, .wait_obj = FI_WAIT_UNSPEC };
static struct node a, b;
static unsigned int refusals;

static void check(bool holds, const char *condition, int line)
{
	if (holds)
		return;
	fprintf(stderr, "line %d: %s\n", line, condition);
	_exit(1);
}

static void only_if(bool applies)
{
	if (!applies)
		_exit(SKIPPED);
}

static int get_info(struct fi_info **info)
{
	return fi_getinfo(FI_VERSION(1, 17), NULL, NULL, 0, hints, info);
}

static struct fid_mr *add_region(struct node *node, size_t length, uint64_t access, uint64_t key)
{
	struct fid_mr *mr;

	CHECK(!fi_mr_reg(node->domain, node->buffer, length, access, 0, key, 0, &mr, NULL));
	if (profile->mr_mode & FI_MR_ENDPOINT)
		CHECK(!fi_mr_bind(mr, &node->ep->fid, 0) && !fi_mr_enable(mr));
	return mr;
}

static void open_node(struct node *node)
{
	struct fi_av_attr av_attr = { .type = FI_AV_UNSPEC };

	CHECK(!get_info(&node->info));
	CHECK(!fi_fabric(node->info->fabric_attr, &node->fabric, NULL));
	CHECK(!fi_domain(node->fabric, node->info, &node->domain, NULL));
	CHECK(!fi_av_open(node->domain, &av_attr, &node->av, NULL));
	CHECK(!fi_cq_open(node->domain, &cq_attr, &node->cq, NULL));
	CHECK(!fi_endpoint(node->domain, node->info, &node->ep, NULL));
	CHECK(!fi_ep_bind(node->ep, &node->av->fid, 0));
	CHECK(!fi_ep_bind(node->ep, &node->cq->fid, FI_SEND | FI_RECV));
	CHECK(!fi_enable(node->ep));
	node->mr = add_region(node, BUFFER_SIZE, FI_SEND | FI_RECV, 1);
}

static void close_node(struct node *node)
{
	bool bound = profile->mr_mode & FI_MR_ENDPOINT;

	CHECK(!fi_close(bound ? &node->mr->fid : &node->ep->fid));
	CHECK(!fi_close(bound ? &node->ep->fid : &node->mr->fid));
	CHECK(!fi_close(&node->cq->fid) && !fi_close(&node->av->fid));
	CHECK(!fi_close(&node->domain->fid) && !fi_close(&node->fabric->fid));
	fi_freeinfo(node->info);
}

static void introduce(struct node *node, struct node *peer)
{
	char address[64];
	size_t length = profile->address_size - 1;

	CHECK(fi_getname(&peer->ep->fid, address, &length) == -FI_ETOOSMALL);
	CHECK(length == profile->address_size && !fi_getname(&peer->ep->fid, address, &length));
	CHECK(fi_av_insert(node->av, address, 1, &node->peer, 0, NULL) == 1);
}

static void open_pair(void)
{
	open_node(&a);
	open_node(&b);
	introduce(&a, &b);
}

static void progress(struct node *node)
{
	fi_cq_read(node->cq, NULL, 0);
}

/* Node a sends, and b receives. Slot n is the nth context, and the nth buffer of that length. */
static ssize_t try_post(struct node *node, size_t slot, size_t length)
{
	void *desc = node->mr ? fi_mr_desc(node->mr) : NULL;
	void *buffer = node->buffer + slot * length;

	if (node == &a)
		return fi_send(a.ep, buffer, length, desc, a.peer, &a.contexts[slot]);
	return fi_recv(b.ep, buffer, length, desc, FI_ADDR_UNSPEC, &b.contexts[slot]);
}

static bool again(struct node *node, ssize_t result)
{
	if (!result)
		return false;
	CHECK(result == -FI_EAGAIN && ++refusals < MAX_POLLS);
	progress(node);
	return true;
}

static void post(struct node *node, size_t slot, size_t length)
{
	while (again(node, try_post(node, slot, length)))
		;
}

/* Drives the node and, if given, its peer. The error is FI_EAGAIN if nothing completes. */
static struct fi_cq_err_entry reap(struct node *node, struct node *peer)
{
	struct fi_cq_err_entry entry = { 0 };

	for (int i = 0; i < 1000; i++) {
		ssize_t result = fi_cq_read(node->cq, &entry, 1);

		if (result == -FI_EAVAIL)
			result = fi_cq_readerr(node->cq, &entry, 0);
		if (result == 1)
			return entry;
		if (peer)
			progress(peer);
	}
	entry.err = FI_EAGAIN;
	return entry;
}

static bool refused(void)
{
	struct fi_info *info = NULL;
	int result = get_info(&info);

	fi_freeinfo(info);
	return result == -FI_ENODATA;
}

static void hints_lack_bits(void)
{
	const struct fi_info good = *hints;
	int mr_mode = hints->domain_attr->mr_mode;

	for (int bit = 0; bit < 64; bit++) {
		hints->mode = good.mode & ~(UINT64_C(1) << bit);
		CHECK(hints->mode == good.mode || refused());
		hints->mode = good.mode;
		hints->domain_attr->mr_mode = (int)(mr_mode & ~(UINT64_C(1) << bit));
		CHECK(hints->domain_attr->mr_mode == mr_mode || refused());
		hints->domain_attr->mr_mode = mr_mode;
	}
	hints->tx_attr->msg_order = FI_ORDER_SAS;
	CHECK(refused() == !profile->can_order);
	hints->tx_attr->msg_order = 0;
	hints->domain_attr->data_progress = FI_PROGRESS_AUTO;
	CHECK(refused() == !profile->auto_progress);
}

/* Returns how many messages were matched out of order. */
static int send_batches(void)
{
	int misplaced = 0, overtaken = 0;

	open_pair();
	for (int round = 0; round < 4; round++) {
		uint64_t seen = 0;

		for (int i = 0; i < BATCH; i++) {
			a.buffer[i] = i;
			post(&b, i, 1);
			post(&a, i, 1);
		}
		for (int i = 0; i < BATCH; i++) {
			struct fi_cq_err_entry entry = reap(&a, NULL);

			CHECK(!entry.err && !reap(&b, &a).err);
			overtaken += entry.op_context != &a.contexts[i];
		}
		for (int i = 0; i < BATCH; i++) {
			seen |= UINT64_C(1) << b.buffer[i];
			misplaced += b.buffer[i] != i;
		}
		CHECK(seen == UINT64_MAX);
	}
	CHECK(overtaken && refusals);
	close_node(&a);
	close_node(&b);
	return misplaced;
}

static void reorders(void)
{
	CHECK(send_batches() > 0);
}

static void keeps_order(void)
{
	only_if(profile->can_order);
	hints->tx_attr->msg_order = hints->rx_attr->msg_order = FI_ORDER_SAS;
	CHECK(send_batches() == 0);
}

static void long_message(void)
{
	size_t length = MIN(profile->max_msg_size, BUFFER_SIZE);

	open_pair();
	for (size_t i = 0; i < length; i++)
		a.buffer[i] = i % 251;
	post(&a, 0, length);
	post(&b, 0, length);
	CHECK(reap(&b, &a).len == length && !reap(&a, &b).err);
	CHECK(!memcmp(a.buffer, b.buffer, length));
	post(&a, 0, 10);
	post(&b, 0, 7);
	CHECK(reap(&b, &a).olen == 3);
}

static void prefix(void)
{
	size_t size = profile->prefix_size;

	only_if(profile->optional_mode & FI_MSG_PREFIX);
	hints->mode |= FI_MSG_PREFIX;
	open_pair();
	CHECK(a.info->ep_attr->msg_prefix_size == size);
	a.buffer[size] = 42;
	post(&a, 0, size + 1);
	post(&b, 0, size + 1);
	CHECK(reap(&b, &a).len == size + 1 && b.buffer[size] == 42 && a.buffer[0] && b.buffer[0]);
	post(&a, 1, size - 1);
}

static void full_queue(void)
{
	open_pair();
	for (int i = 0; i < QUEUE_SIZE; i++)
		post(&b, i, 1);
	for (int i = 0; i < BATCH; i++)
		CHECK(try_post(&b, QUEUE_SIZE, 1) == -FI_EAGAIN);
}

static void cancels(void)
{
	open_pair();
	post(&b, 0, 1);
	CHECK(fi_cancel(&b.ep->fid, b.contexts) == (profile->no_cancel ? -FI_ENOSYS : 0));
	CHECK(reap(&b, NULL).err == (profile->no_cancel ? FI_EAGAIN : FI_ECANCELED));
}

static void waits(void)
{
	struct pollfd event = { .events = POLLIN };
	bool sleeps = profile->wait != SIM_WAIT_PROGRESS_ONLY;
	struct fi_cq_msg_entry entry;
	struct fid *fid;

	open_pair();
	CHECK(fi_cq_signal(b.cq) == (profile->no_signal ? -FI_ENOSYS : 0));
	CHECK(fi_cq_sread(b.cq, &entry, 1, NULL, profile->no_signal ? 1 : -1) ==
	      (sleeps ? -FI_EAGAIN : -FI_ENOSYS));
	if (fi_control(&b.cq->fid, FI_GETWAIT, &event.fd)) {
		CHECK(profile->wait == SIM_WAIT_BLOCKING || profile->wait == SIM_WAIT_IGNORED);
		return;
	}
	fid = &b.cq->fid;
	post(&b, 0, 1);
	progress(&b);
	CHECK(!fi_trywait(b.fabric, &fid, 1) && !poll(&event, 1, 0));
	post(&a, 0, 1);
	CHECK(!reap(&a, NULL).err && poll(&event, 1, 0) == sleeps);
	CHECK(sleeps ? fi_cq_sread(b.cq, &entry, 1, NULL, -1) == 1 : !reap(&b, NULL).err);
}

/* Node b stands for a stopped process for as long as it is not driven. */
static int fill_stopped_peer(void)
{
	int pending = QUEUE_SIZE;

	open_pair();
	for (int i = 0; i < QUEUE_SIZE; i++)
		post(&a, i, BUFFER_SIZE / QUEUE_SIZE);
	while (!reap(&a, NULL).err)
		pending--;
	CHECK(pending > 0);
	return pending;
}

static void stopped_peer(void)
{
	int pending = fill_stopped_peer();

	for (int i = 0; i < QUEUE_SIZE; i++)
		post(&b, i, BUFFER_SIZE / QUEUE_SIZE);
	while (pending--)
		CHECK(!reap(&a, &b).err);
}

/* The child holds node b's sockets, first stopped and then dead. */
static void dead_peer(void)
{
	int pending = fill_stopped_peer(), status;
	pid_t child = fork();

	CHECK(child >= 0);
	if (!child) {
		prctl(PR_SET_PDEATHSIG, SIGKILL);
		raise(SIGSTOP);
		_exit(1);
	}
	CHECK(waitpid(child, &status, WUNTRACED) == child);
	close_node(&b);
	CHECK(reap(&a, NULL).err == FI_EAGAIN);
	CHECK(!kill(child, SIGKILL) && waitpid(child, &status, 0) == child);
	while (profile->dead_peer_error && pending--)
		CHECK(reap(&a, NULL).err == profile->dead_peer_error);
	CHECK(reap(&a, NULL).err == FI_EAGAIN);
}

static void keys(void)
{
	struct fid_mr *mr;
	int result;

	open_pair();
	result = fi_mr_reg(a.domain, a.buffer, 1, FI_SEND, 0, 1, 0, &mr, NULL);
	CHECK(profile->mr_mode & FI_MR_PROV_KEY ? !result && fi_mr_key(mr) != 1 :
						  result == -FI_ENOKEY);
}

static void open_with_contexts(void)
{
	only_if(profile->mode & (FI_CONTEXT | FI_CONTEXT2));
	open_pair();
}

static void context_changed(void)
{
	open_with_contexts();
	post(&a, 0, 1);
	CHECK(!!a.contexts->internal[7] == !!(profile->mode & FI_CONTEXT2));
	a.contexts->internal[3] = NULL;
	reap(&a, &b);
}

static void context_missing(void)
{
	open_with_contexts();
	fi_send(a.ep, a.buffer, 1, fi_mr_desc(a.mr), a.peer, NULL);
}

static void iov_changed(void)
{
	struct iovec iov = { a.buffer, 1 };

	only_if(profile->mode & FI_ASYNC_IOV);
	open_pair();
	while (again(&a, fi_sendv(a.ep, &iov, NULL, 1, a.peer, a.contexts)))
		;
	iov.iov_len++;
	reap(&a, &b);
}

static void many_segments(void)
{
	struct iovec iov[BATCH] = { 0 };

	open_pair();
	fi_sendv(a.ep, iov, NULL, profile->tx_iov_limit + 1, a.peer, a.contexts);
}

static void long_send(void)
{
	only_if(profile->max_msg_size < SIZE_MAX);
	open_pair();
	post(&a, 0, profile->max_msg_size + 1);
}

static void long_inject(void)
{
	open_pair();
	while (again(&a, fi_inject(a.ep, a.buffer, profile->inject_size, a.peer)))
		;
	post(&b, 0, BUFFER_SIZE);
	CHECK(reap(&b, &a).len == profile->inject_size && reap(&a, &b).err == FI_EAGAIN);
	fi_inject(a.ep, a.buffer, profile->inject_size + 1, a.peer);
}

static void no_descriptor(void)
{
	only_if((profile->mr_mode | profile->optional_mr_mode) & FI_MR_LOCAL);
	hints->domain_attr->mr_mode |= FI_MR_LOCAL;
	open_pair();
	a.mr = NULL;
	post(&a, 0, 1);
}

static void foreign_descriptor(void)
{
	open_pair();
	a.mr = b.mr;
	post(&a, 0, 1);
}

static void short_region(void)
{
	open_pair();
	a.mr = add_region(&a, 1, FI_SEND, 2);
	post(&a, 0, 2);
}

static void wrong_access(void)
{
	open_pair();
	a.mr = add_region(&a, 1, FI_RECV, 2);
	post(&a, 0, 1);
}

static void unbound_region(void)
{
	only_if(profile->mr_mode & FI_MR_ENDPOINT);
	open_pair();
	CHECK(!fi_mr_reg(a.domain, a.buffer, 1, FI_SEND, 0, 2, 0, &a.mr, NULL));
	post(&a, 0, 1);
}

static void endpoint_closed_early(void)
{
	only_if(profile->mr_mode & FI_MR_ENDPOINT);
	open_pair();
	fi_close(&a.ep->fid);
}

static void unmapped_region(void)
{
	void *page;

	only_if(profile->mr_mode & FI_MR_ALLOCATED);
	open_pair();
	page = mmap(NULL, 1, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	CHECK(!munmap(page, 1));
	fi_mr_reg(a.domain, page, 1, FI_SEND, 0, 2, 0, &a.mr, NULL);
}

static void region_closed_early(void)
{
	open_pair();
	post(&b, 0, 1);
	fi_close(&b.mr->fid);
}

static void address_removed_early(void)
{
	fill_stopped_peer();
	fi_av_remove(a.av, &a.peer, 1, 0);
}

static void removed_address(void)
{
	fi_addr_t first;

	open_pair();
	first = a.peer;
	introduce(&a, &b);
	CHECK((a.peer == first) == profile->merges_addresses);
	CHECK(!fi_av_remove(a.av, &a.peer, 1, 0));
	post(&a, 0, 1);
}

static void overrun(void)
{
	only_if(profile->cq_overruns);
	cq_attr.size = 1;
	open_pair();
	post(&a, 0, 1);
	post(&a, 1, 1);
}

static void no_wait_object(void)
{
	struct fid *fid;

	if (profile->wait != SIM_WAIT_BLOCKING && profile->wait != SIM_WAIT_IGNORED)
		cq_attr.wait_obj = FI_WAIT_NONE;
	open_pair();
	fid = &a.cq->fid;
	fi_trywait(a.fabric, &fid, 1);
}

static void *drive(void *node)
{
	for (;;)
		progress(node);
	return NULL;
}

/* Ends by the violation, or by the alarm. */
static void two_threads(void)
{
	pthread_t thread;

	open_pair();
	CHECK(!pthread_create(&thread, NULL, drive, &a));
	drive(&a);
}

static const struct test {
	const char *name;
	void (*run)(void);
	const char *violation;
} tests[] = {
	{ "hints that lack a bit", hints_lack_bits, NULL },
	{ "reordering and FI_EAGAIN", reorders, NULL },
	{ "order, if asked for", keeps_order, NULL },
	{ "long and truncated messages", long_message, NULL },
	{ "a full queue", full_queue, NULL },
	{ "cancelling", cancels, NULL },
	{ "waiting", waits, NULL },
	{ "a stopped peer", stopped_peer, NULL },
	{ "a dead peer", dead_peer, NULL },
	{ "keys", keys, NULL },
	{ "the prefix", prefix, "no room for the prefix" },
	{ "a changed context", context_changed, "a context was changed" },
	{ "no context", context_missing, "has no context" },
	{ "a changed iovec", iov_changed, "FI_ASYNC_IOV" },
	{ "too many segments", many_segments, "iov_limit" },
	{ "a long send", long_send, "max_msg_size" },
	{ "a long inject", long_inject, "inject_size" },
	{ "no descriptor", no_descriptor, "FI_MR_LOCAL" },
	{ "another domain's descriptor", foreign_descriptor, "no open region" },
	{ "a short region", short_region, "outside its region" },
	{ "the wrong access", wrong_access, "lacks FI_SEND" },
	{ "an unbound region", unbound_region, "not bound" },
	{ "an endpoint closed early", endpoint_closed_early, "before its regions" },
	{ "an unmapped region", unmapped_region, "FI_MR_ALLOCATED" },
	{ "a region closed early", region_closed_early, "a region is closed" },
	{ "an address removed early", address_removed_early, "with pending sends" },
	{ "a removed address", removed_address, "not in the address vector" },
	{ "an overrun", overrun, "overrun" },
	{ "no wait object", no_wait_object, "no wait descriptor" },
	{ "two threads", two_threads, "FI_THREAD_DOMAIN" },
};

static bool passes(const struct test *test)
{
	int log = memfd_create("stderr", 0), status;
	char output[8192] = "";
	bool passed;
	pid_t child;

	fflush(stdout);
	child = fork();
	CHECK(log >= 0 && child >= 0);
	if (!child) {
		dup2(log, STDERR_FILENO);
		/* A library that libfabric loads may have a handler, which writes a file. */
		signal(SIGABRT, SIG_DFL);
		prctl(PR_SET_DUMPABLE, 0);
		alarm(60);
		test->run();
		exit(0);
	}
	CHECK(waitpid(child, &status, 0) == child &&
	      pread(log, output, sizeof(output) - 1, 0) >= 0);
	close(log);
	if (WIFEXITED(status) && WEXITSTATUS(status) == SKIPPED)
		return true;
	if (test->violation)
		passed = WIFSIGNALED(status) && WTERMSIG(status) == SIGABRT &&
			 strstr(output, test->violation) && strstr(output, "FI_SIM_SEED=");
	else
		passed = !status;
	printf("%s: %s\n%s", passed ? "passed" : "FAILED", test->name, passed ? "" : output);
	return passed;
}

int main(void)
{
	const char *name = getenv("FI_SIM_PROFILE");
	struct fi_info *info;
	int failures = 0;

	profile = sim_find_profile(name ? name : "");
	hints = fi_allocinfo();
	CHECK(profile && hints);
	hints->caps = FI_MSG;
	hints->mode = profile->mode;
	hints->ep_attr->type = FI_EP_RDM;
	hints->tx_attr->size = hints->rx_attr->size = QUEUE_SIZE;
	hints->domain_attr->mr_mode = profile->mr_mode;
	hints->fabric_attr->prov_name = strdup("sim");
	/* Starts libfabric once for all the children. */
	CHECK(!get_info(&info));
	fi_freeinfo(info);
	for (size_t i = 0; i < sizeof(tests) / sizeof(*tests); i++)
		failures += !passes(&tests[i]);
	fi_freeinfo(hints);
	return !!failures;
}
