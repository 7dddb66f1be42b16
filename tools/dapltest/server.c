/* SPDX-License-Identifier: BSD-2-Clause */
/* Listens for clients, and starts and reaps their sessions. */
#include <err.h>
#include <inttypes.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>

#include "tools/dapltest/ofa_lines.h"
#include "tools/dapltest/server.h"
#include "tools/dapltest/session.h"

enum {
	MAX_CLIENTS = 128,
	/* Before its plan is known: the control connection, and the thread that serves it. */
	CLIENT_COST = TOOL_CONNECTION_COST + TOOL_THREAD_COST,
};

struct client {
	struct dt_service *service; /* NULL while the place is free */
	pthread_t thread;
	struct dt_request request;
	struct tool_reservation reservation;
	struct dt_status status;
	enum dt_test test;
};

struct server {
	const struct dt_options *options;
	struct dt_status status;
	struct dt_scope scope;
	struct dt_adapter adapter;
	struct dt_service service;
	struct tool_budget budget;
	DAT_EVD_HANDLE evd;
	DAT_CONN_QUAL qualifier;
	struct client clients[MAX_CLIENTS];
	unsigned int active;
	uint64_t passed, failed, refused;
};

static void *serve(void *argument)
{
	struct client *client = argument;

	client->test =
		dt_serve(client->service, &client->request, &client->reservation, &client->status);
	tool_release(&client->reservation);
	return NULL;
}

static void start_client(struct server *server, const struct dt_request *request,
			 struct dt_status *refusal)
{
	struct client *client = server->clients;
	struct tool_shortage shortage;
	int error;

	while (client->service)
		client++;
	client->reservation = (struct tool_reservation){ .budget = &server->budget };
	if (!tool_reserve(&client->reservation, CLIENT_COST, &shortage)) {
		dt_refuse_for_memory(request, shortage.limit);
		dt_record(refusal, "%s", tool_describe_shortage(&shortage).text);
		return;
	}
	client->service = &server->service;
	client->request = *request;
	error = pthread_create(&client->thread, NULL, serve, client);
	if (error) {
		client->service = NULL;
		tool_release(&client->reservation);
		dt_refuse(request, DT_BUSY);
		dt_record(refusal, "cannot start a thread: %s", strerror(error));
		return;
	}
	server->active++;
	if (server->options->local)
		server->service.quitting = true;
	else
		dt_ofa_ready(server->options->adapter);
}

static void admit(struct server *server, const struct dt_request *request,
		  struct dt_status *refusal)
{
	if (request->handshake.purpose != DT_FOR_CONTROL) {
		dt_refuse(request, DT_UNEXPECTED);
		dt_record(refusal, "the connection belongs to no test here");
	} else if (server->service.quitting) {
		dt_refuse(request, DT_QUITTING);
		dt_record(refusal, "the server is quitting");
	} else if (server->active == MAX_CLIENTS) {
		dt_refuse(request, DT_BUSY);
		dt_record(refusal, "%d clients are being served", MAX_CLIENTS);
	} else {
		start_client(server, request, refusal);
	}
}

static void take_request(struct server *server, const DAT_EVENT *event)
{
	struct dt_status refusal = { 0 };
	struct dt_request request;

	if (dt_read_request(&refusal, event, &request))
		admit(server, &request, &refusal);
	if (refusal.reason && !server->options->local)
		dt_log("%s: refused: %s", request.host.text, refusal.reason);
	server->refused += !!refusal.reason;
	dt_clear(&refusal);
}

static void retire(struct server *server, struct client *client)
{
	const char *test = client->test < DT_TESTS ? dt_test_names[client->test] : "its";
	const char *reason = client->status.reason;

	if (reason)
		server->failed++;
	else
		server->passed++;
	if (!server->options->local)
		dt_log("%s: %s test %s%s", client->request.host.text, test,
		       reason ? "failed: " : "passed", reason ? reason : "");
	else if (reason)
		warnx("server: %s", reason);
	if (!server->options->local && !reason)
		dt_ofa_served(client->test);
	dt_clear(&client->status);
	client->service = NULL;
	server->active--;
}

static void reap_clients(struct server *server, int (*join)(pthread_t thread, void **result))
{
	for (struct client *client = server->clients; client < server->clients + MAX_CLIENTS;
	     client++)
		if (client->service && !join(client->thread, NULL))
			retire(server, client);
}

static bool start_listening(struct server *server)
{
	DAT_CONN_QUAL qualifier = server->options->qualifier;

	tool_budget_init(&server->budget, server->options->max_memory);
	server->scope.status = &server->status;
	if (!dt_open(&server->scope, server->options, &server->adapter) ||
	    !dt_create_evd(&server->scope, MAX_CLIENTS, DAT_EVD_CR_FLAG, DAT_HANDLE_NULL,
			   &server->evd) ||
	    !dt_listen_on(&server->scope, server->evd, &qualifier))
		return false;
	server->service.adapter = &server->adapter;
	server->service.timeout_ns = server->options->timeout_ns;
	server->qualifier = qualifier;
	return true;
}

/*
 * Being idle is no failure, and a signal is a way to stop: neither goes into the server's
 * status.
 */
static void serve_clients(struct server *server)
{
	while (!dt_interrupted() && (server->active || !server->service.quitting)) {
		DAT_TIMEOUT timeout = DT_SLICE_NS / NS_PER_US / (server->active ? 10 : 1);
		DAT_EVENT event;
		DAT_COUNT more;
		DAT_RETURN ret = dat_evd_wait(server->evd, timeout, 1, &event, &more);

		reap_clients(server, pthread_tryjoin_np);
		if (dt_is_nothing_yet(ret))
			continue;
		if (!dt_check(&server->status, "dat_evd_wait", ret))
			break;
		take_request(server, &event);
	}
	reap_clients(server, pthread_join);
}

/* A request that nobody has answered would keep the adapter from closing. */
static void stop_listening(struct server *server)
{
	DAT_EVENT event;

	server->service.quitting = true;
	if (dt_check(&server->status, "dat_psp_free",
		     dt_free(&server->scope, dt_latest(&server->scope))))
		while (dat_evd_dequeue(server->evd, &event) == DAT_SUCCESS)
			take_request(server, &event);
}

void dt_run_server(const struct dt_options *options)
{
	struct server server = { .options = options };
	struct dt_result result = { .name = dt_test_names[DT_SERVER] };

	if (start_listening(&server)) {
		dt_log("Service Point Ready - %s at %s, qualifier %" PRIu64, options->adapter,
		       tool_host(server.adapter.attr.ia_address_ptr).text, options->qualifier);
		dt_ofa_ready(options->adapter);
		serve_clients(&server);
		stop_listening(&server);
		dt_add_count(&result, "clients_passed", server.passed);
		dt_add_count(&result, "clients_failed", server.failed);
		dt_add_count(&result, "clients_refused", server.refused);
	}
	dt_close(&server.scope);
	dt_report(&result, &server.status);
	dt_ofa_server_exits(options->adapter);
}

int dt_run_local_server(const struct dt_options *options)
{
	struct server server = { .options = options };
	bool failed;

	prctl(PR_SET_PDEATHSIG, SIGKILL);
	if (start_listening(&server)) {
		struct tool_location location =
			tool_location(server.adapter.attr.ia_address_ptr, server.qualifier);

		tool_announce_server(&location);
		serve_clients(&server);
		stop_listening(&server);
	}
	dt_close(&server.scope);
	failed = server.status.reason || server.failed;
	if (server.status.reason)
		warnx("server: %s", server.status.reason);
	dt_clear(&server.status);
	return failed ? EXIT_FAILURE : EXIT_SUCCESS;
}
