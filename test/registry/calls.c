/* SPDX-License-Identifier: BSD-2-Clause */
/* The calls that the registry answers itself, against the adapters of mock.conf. */
#include <limits.h>
#include <pthread.h>
#include <semaphore.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cmocka.h>
#include <dat2/dat_anydapl.h>

#include "test/registry/mock.h"

#define TEST(name) static void name(void **state __attribute__((unused)))
#define assert_ok(call) assert_int_equal(call, DAT_SUCCESS)
#define assert_error(call, type, subtype) \
	assert_int_equal(call, DAT_CLASS_ERROR | (type) | (subtype))
#define assert_bad_ia(call) assert_error(call, DAT_INVALID_HANDLE, DAT_INVALID_HANDLE_IA)
#define assert_bad_arg(call, n) assert_error(call, DAT_INVALID_PARAMETER, DAT_INVALID_ARG##n)
#define assert_not_found(call, subtype) assert_error(call, DAT_PROVIDER_NOT_FOUND, subtype)

#define NUM_LISTED 15
#define DEADLINE_SECONDS 300

static DAT_RETURN open_as(const char *name, int major, int minor, bool safe, DAT_IA_HANDLE *ia)
{
	DAT_EVD_HANDLE evd = DAT_HANDLE_NULL;

	return dat_ia_openv((char *)name, 8, &evd, ia, major, minor, safe ? DAT_TRUE : DAT_FALSE);
}

static DAT_IA_HANDLE must_open(const char *name)
{
	DAT_IA_HANDLE ia;

	assert_ok(open_as(name, 2, 0, false, &ia));
	return ia;
}

static DAT_RETURN close_ia(DAT_IA_HANDLE ia)
{
	return dat_ia_close(ia, DAT_CLOSE_ABRUPT_FLAG);
}

static bool open_and_close(const char *name)
{
	DAT_IA_HANDLE ia, object, back;

	return !open_as(name, 2, 0, false, &ia) && !dats_get_ia_handle(ia, &object) &&
	       !dats_get_ia_handle(object, &back) && back == ia && !close_ia(ia);
}

/* Every test must leave the provider stopped as often as it was started. */
static int check_balance(void **state __attribute__((unused)))
{
	bool balanced = mock.inits == mock.finis && !mock.open_ias;

	mock = (struct mock_state){ 0 };
	return balanced ? 0 : -1;
}

TEST(a_miss_says_what_was_wrong)
{
	DAT_IA_HANDLE ia;

	assert_not_found(open_as("nothing", 2, 0, false, &ia), DAT_NAME_NOT_REGISTERED);
	assert_not_found(open_as("", 2, 0, false, &ia), DAT_NAME_NOT_REGISTERED);
	assert_not_found(open_as("old", 2, 0, false, &ia), DAT_MAJOR_NOT_FOUND);
	assert_not_found(open_as("plain", 1, 0, false, &ia), DAT_MAJOR_NOT_FOUND);
	assert_not_found(open_as("plain", 2, 1, false, &ia), DAT_MINOR_NOT_FOUND);
	assert_not_found(open_as("plain", 2, 0, true, &ia), DAT_THREAD_SAFETY_NOT_FOUND);
	assert_not_found(open_as("both", 2, 1, true, &ia), DAT_THREAD_SAFETY_NOT_FOUND);
	assert_error(open_as("noopen", 2, 0, false, &ia), DAT_INSUFFICIENT_RESOURCES,
		     DAT_RESOURCE_TEVD);
}

static void assert_served(const char *name, int minor, bool safe, const char *by, bool as_safe)
{
	DAT_PROVIDER_ATTR attr = { 0 };
	DAT_IA_HANDLE ia;

	assert_ok(open_as(name, 2, minor, safe, &ia));
	assert_ok(dat_ia_query(ia, NULL, 0, NULL, DAT_PROVIDER_FIELD_ALL, &attr));
	assert_string_equal(attr.provider_specific_attr->value, by);
	assert_int_equal(attr.is_thread_safe, as_safe);
	assert_ok(close_ia(ia));
}

TEST(the_best_entry_serves)
{
	DAT_IA_HANDLE held = must_open("own");

	assert_served("safe", 0, false, "safe", true);
	assert_served("new", 0, false, "new", false);
	assert_served("both", 0, false, "both plain", false);
	assert_served("both", 0, true, "both safe", true);
	assert_served("both", 1, false, "both 2.1", false);
	assert_served("own", 0, false, "own", false);
	assert_served("own", 0, true, "own", true);
	assert_ok(close_ia(held));
}

TEST(open_checks_its_arguments)
{
	char name[DAT_NAME_MAX_LENGTH + 1] = "plain";
	DAT_EVD_HANDLE evd = DAT_UL_TO_IA_HANDLE(7);
	DAT_IA_HANDLE ia;

	assert_bad_arg(open_as(NULL, 2, 0, false, &ia), 1);
	assert_bad_ia(open_as(name, 2, 0, false, NULL));
	assert_bad_arg(dat_ia_open(name, 8, NULL, &ia), 3);
	assert_error(dat_ia_open(name, 8, &evd, &ia), DAT_INVALID_HANDLE,
		     DAT_INVALID_HANDLE_EVD_ASYNC);
	evd = DAT_EVD_ASYNC_EXISTS;
	assert_ok(dat_ia_open(name, 8, &evd, &ia));
	assert_ok(close_ia(ia));
	memset(name, 'x', DAT_NAME_MAX_LENGTH);
	assert_bad_arg(open_as(name, 2, 0, false, &ia), 1);
	assert_not_found(open_as(name + 1, 2, 0, false, &ia), DAT_NAME_NOT_REGISTERED);
}

TEST(a_provider_runs_from_first_open_to_last_close)
{
	DAT_IA_HANDLE first = must_open("plain"), second = must_open("plain");

	assert_int_equal(mock.inits, 1);
	assert_ok(close_ia(first));
	assert_error(dat_ia_close(second, DAT_CLOSE_GRACEFUL_FLAG), DAT_INVALID_STATE,
		     DAT_INVALID_STATE_IA_IN_USE);
	assert_int_equal(mock.finis, 0);
	assert_ok(close_ia(second));
	assert_int_equal(mock.finis, 1);
	assert_true(open_and_close("untidy"));
	assert_true(open_and_close("untidy"));
	assert_int_equal(mock.inits, 3);
}

TEST(handles_translate_both_ways)
{
	DAT_IA_HANDLE ia = must_open("plain"), object, back;

	assert_int_equal(DAT_IA_HANDLE_TO_UL(ia), 1);
	assert_ok(dats_get_ia_handle(ia, &object));
	assert_string_equal(DAT_HANDLE_TO_PROVIDER(object)->device_name, "plain");
	assert_ok(dats_get_ia_handle(object, &back));
	assert_ptr_equal(back, ia);
	assert_bad_ia(close_ia(object));
	assert_bad_ia(close_ia(DAT_HANDLE_NULL));
	assert_bad_ia(dats_get_ia_handle(DAT_HANDLE_NULL, &back));
	assert_bad_arg(dats_get_ia_handle(ia, NULL), 2);

	assert_ok(close_ia(ia));
	assert_bad_ia(close_ia(ia));
	assert_bad_ia(dat_ia_query(ia, NULL, 0, NULL, 0, NULL));
	assert_bad_ia(dats_get_ia_handle(ia, &back));
	assert_bad_ia(dats_get_ia_handle(object, &back));
}

TEST(thousands_can_be_open)
{
	const unsigned long count = 5000;

	for (unsigned long i = 1; i <= count; i++)
		assert_int_equal(DAT_IA_HANDLE_TO_UL(must_open("plain")), i);
	assert_ok(close_ia(DAT_UL_TO_IA_HANDLE(70)));
	assert_int_equal(DAT_IA_HANDLE_TO_UL(must_open("safe")), 70);
	for (unsigned long i = 1; i <= count; i++)
		assert_ok(close_ia(DAT_UL_TO_IA_HANDLE(i)));
}

static void reenter(DAT_IA_HANDLE object)
{
	DAT_IA_HANDLE ia;

	mock.in_close = NULL;
	assert_ok(dats_get_ia_handle(object, &ia));
	assert_bad_ia(close_ia(ia));
	assert_true(open_and_close("safe"));
}

TEST(no_lock_is_held_in_close)
{
	mock.in_close = reenter;
	assert_true(open_and_close("plain"));
	assert_int_equal(mock.inits, 2);
}

static void *churn(void *name)
{
	for (int i = 0; i < 5000; i++)
		if (!open_and_close(name))
			return name;
	return NULL;
}

TEST(threads_open_and_close_at_once)
{
	pthread_t threads[6];
	void *failed;

	for (int i = 0; i < 6; i++)
		assert_ok(pthread_create(&threads[i], NULL, churn,
					 (char *)(i % 2 ? "plain" : "safe")));
	for (int i = 0; i < 6; i++) {
		assert_ok(pthread_join(threads[i], &failed));
		assert_null(failed);
	}
}

static sem_t entered, released;

static void pause_init(void)
{
	mock.in_init = NULL;
	sem_post(&entered);
	sem_wait(&released);
}

static void *open_once(void *name)
{
	return open_and_close(name) ? NULL : name;
}

static pthread_t stop_a_thread_in_init(void)
{
	pthread_t thread;

	sem_init(&entered, 0, 0);
	sem_init(&released, 0, 0);
	mock.in_init = pause_init;
	assert_ok(pthread_create(&thread, NULL, open_once, (char *)"plain"));
	sem_wait(&entered);
	return thread;
}

TEST(a_child_forked_during_init_can_open)
{
	pthread_t thread = stop_a_thread_in_init();
	pid_t child = fork();
	int status;

	if (!child) {
		alarm(DEADLINE_SECONDS);
		_exit(!open_and_close("safe") || !open_and_close("plain"));
	}
	sem_post(&released);
	assert_ok(pthread_join(thread, NULL));
	assert_int_equal(waitpid(child, &status, 0), child);
	assert_int_equal(status, 0);
}

TEST(cancelling_an_open_leaves_the_registry_usable)
{
	pthread_t thread = stop_a_thread_in_init();

	assert_ok(pthread_cancel(thread));
	sem_post(&released);
	assert_ok(pthread_join(thread, NULL));
	assert_true(open_and_close("plain"));
}

TEST(a_program_can_register_a_provider)
{
	DAT_PROVIDER_INFO info = { "direct", 2, 0, DAT_TRUE };
	DAT_IA_HANDLE ia, object;
	DAT_PROVIDER *table, other = { 0 };
	DAT_COUNT count;

	dat_provider_init(&info, "");
	ia = must_open("direct");
	assert_ok(dats_get_ia_handle(ia, &object));
	table = DAT_HANDLE_TO_PROVIDER(object);
	assert_error(dat_registry_add_provider(&other, &info), DAT_PROVIDER_ALREADY_REGISTERED, 0);
	assert_error(dat_registry_remove_provider(table, &info), DAT_PROVIDER_IN_USE, 0);
	assert_not_found(dat_registry_remove_provider(&other, &info), DAT_NAME_NOT_REGISTERED);
	assert_bad_arg(dat_registry_add_provider(NULL, &info), 1);
	assert_bad_arg(dat_registry_add_provider(table, NULL), 2);
	assert_bad_arg(dat_registry_list_providers(0, &count, NULL), 1);
	assert_int_equal(count, NUM_LISTED);
	assert_ok(close_ia(ia));
	assert_int_equal(mock.finis, 0);
	dat_provider_fini(&info);
	assert_not_found(open_as("direct", 2, 0, false, &ia), DAT_NAME_NOT_REGISTERED);
}

TEST(a_short_list_is_filled)
{
	DAT_PROVIDER_INFO first, second, *list[] = { &first, &second, NULL };
	DAT_COUNT count;

	assert_ok(dat_registry_list_providers(2, &count, list));
	assert_int_equal(count, 2);
	assert_string_equal(first.ia_name, "plain");
	assert_string_equal(second.ia_name, "safe");
	assert_true(second.dapl_version_major == 2 && second.is_thread_safe &&
		    !first.is_thread_safe);
	assert_bad_arg(dat_registry_list_providers(-1, &count, list), 1);
	assert_bad_arg(dat_registry_list_providers(2, NULL, list), 2);
	assert_bad_arg(dat_registry_list_providers(2, &count, NULL), 3);
	assert_bad_arg(dat_registry_list_providers(3, &count, list), 3);
	assert_int_equal(mock.inits, 0);
}

TEST(extensions_reach_a_provider_that_claims_none)
{
	DAT_IA_HANDLE ia = must_open("plain"), bare = must_open("bare"), object, seen;
	DAT_UINT64 value;

	assert_ok(dats_get_ia_handle(ia, &object));
	assert_ok(dat_extension_op(ia, MOCK_ECHO_OP, UINT64_MAX, &seen, &value));
	assert_true(seen == object && value == UINT64_MAX);
	assert_ok(dat_extension_op(object, MOCK_ECHO_OP, UINT64_C(5), &seen, &value));
	assert_true(seen == object && value == 5);
	assert_error(dat_extension_op(bare, MOCK_ECHO_OP), DAT_NOT_IMPLEMENTED, 0);
	assert_error(dat_extension_op(NULL, MOCK_ECHO_OP), DAT_INVALID_HANDLE, DAT_INVALID_HANDLE1);
	assert_bad_ia(dat_ib_close_query(ia));
	assert_bad_ia(dat_ib_close_query(object));
	assert_ok(close_ia(bare));
	assert_ok(close_ia(ia));
	assert_error(dat_extension_op(ia, MOCK_ECHO_OP), DAT_INVALID_HANDLE, DAT_INVALID_HANDLE1);
}

TEST(an_open_query_holds_the_provider)
{
	DAT_PROVIDER_ATTR attr = { 0 };
	DAT_IA_HANDLE query;

	assert_ok(dat_ib_open_query("safe", &query, 0, NULL, DAT_PROVIDER_FIELD_ALL, &attr));
	assert_true(open_and_close("safe"));
	assert_string_equal(attr.provider_specific_attr->value, "safe");
	assert_int_equal(mock.finis, 0);
	assert_bad_ia(close_ia(query));
	assert_ok(dat_ib_close_query(query));
	assert_int_equal(mock.finis, 1);
	assert_bad_ia(dat_ib_close_query(query));

	assert_bad_arg(dat_ib_open_query(NULL, &query, 0, NULL, 0, NULL), 1);
	assert_bad_arg(dat_ib_open_query("safe", NULL, 0, NULL, 0, NULL), 2);
	assert_not_found(dat_ib_open_query("old", &query, 0, NULL, 0, NULL), DAT_MAJOR_NOT_FOUND);
	assert_error(dat_ib_open_query("bare", &query, 0, NULL, 0, NULL), DAT_NOT_IMPLEMENTED, 0);
}

static DAT_RETURN ask(const char *a, const char *b, DAT_HA_RELATIONSHIP *answer)
{
	return dat_registry_providers_related((char *)a, (char *)b, answer);
}

static void assert_relationship(const char *a, const char *b, DAT_HA_RELATIONSHIP expected)
{
	DAT_HA_RELATIONSHIP forward, backward;

	assert_ok(ask(a, b, &forward));
	assert_ok(ask(b, a, &backward));
	assert_int_equal(forward, expected);
	assert_int_equal(backward, expected);
}

TEST(both_adapters_are_asked_whether_they_are_related)
{
	DAT_IA_HANDLE held = must_open("left");
	DAT_HA_RELATIONSHIP answer;

	assert_relationship("left", "right", DAT_HA_TRUE);
	assert_relationship("left", "plain", DAT_HA_FALSE);
	assert_relationship("suitor", "plain", DAT_HA_CONFLICTING);
	assert_relationship("spare", "noopen", DAT_HA_TRUE);
	assert_relationship("bare", "noopen", DAT_HA_UNKNOWN);
	assert_not_found(ask("left", "nothing", &answer), DAT_NAME_NOT_REGISTERED);
	assert_bad_arg(ask(NULL, "left", &answer), 1);
	assert_bad_arg(ask("left", NULL, &answer), 2);
	assert_bad_arg(ask("left", "right", NULL), 3);
	assert_ok(close_ia(held));
}

TEST(every_result_has_a_name)
{
	const char *type, *subtype;

	for (DAT_RETURN ret = DAT_SUCCESS; ret <= DAT_COMM_NOT_SUPPORTED; ret += DAT_ABORT)
		assert_ok(dat_strerror(ret, &type, &subtype));
	assert_string_equal(type, "DAT_COMM_NOT_SUPPORTED");
	assert_string_equal(subtype, "");
	for (DAT_RETURN ret = DAT_NO_SUBTYPE; ret <= DAT_LIBRARY_NOT_LOADED; ret++)
		assert_ok(
			dat_strerror(DAT_CLASS_ERROR | DAT_NOT_IMPLEMENTED | ret, &type, &subtype));
	assert_string_equal(type, "DAT_NOT_IMPLEMENTED");
	assert_string_equal(subtype, "DAT_LIBRARY_NOT_LOADED");

	assert_bad_arg(dat_strerror(0x0fffffff, &type, &subtype), 1);
	assert_string_equal(type, "unknown type");
	assert_string_equal(subtype, "unknown subtype");
	assert_bad_arg(dat_strerror(DAT_ABORT, NULL, &subtype), 2);
	assert_ok(dat_strerror(DAT_ABORT, &type, NULL));
	assert_ok(dat_strerror_extension((DAT_IB_RETURN)DAT_QUEUE_FULL, &type));
	assert_string_equal(type, "DAT_QUEUE_FULL");
	assert_ok(dat_strerror_extension(DAT_IB_ERR, &type));
	assert_string_equal(type, "DAT_IB_ERR");
	assert_ok(dat_strerror_ext_status(DAT_IB_COLL_COMP_ERR, &type));
	assert_string_equal(type, "DAT_IB_COLL_COMP_ERR");
}

static const DAT_EXT_CONF *the_file(void)
{
	const DAT_EXT_CONF *conf;

	assert_ok(dat_ext_conf(&conf));
	return conf;
}

static const DAT_EXT_ENTRY *entry_given(const char *parameters)
{
	const DAT_EXT_ENTRY *entry = the_file()->entries;

	while (strcmp(entry->parameters, parameters) != 0)
		entry = entry->next;
	return entry;
}

TEST(the_file_can_be_examined)
{
	const DAT_EXT_ENTRY *spare = entry_given("nodevice");

	assert_string_equal(the_file()->path, getenv("DAT_OVERRIDE"));
	assert_null(the_file()->faults);
	assert_bad_arg(dat_ext_conf(NULL), 1);
	assert_int_equal(entry_given("plain")->use, DAT_EXT_ENTRY_LISTED);
	assert_int_equal(entry_given("off")->use, DAT_EXT_ENTRY_NONDEFAULT);
	assert_int_equal(entry_given("")->use, DAT_EXT_ENTRY_IMPLICIT);
	assert_int_equal(entry_given("")->line, 0);
	assert_int_equal(spare->use, DAT_EXT_ENTRY_SPARE);
	assert_int_equal(spare->line, 18);
	assert_string_equal(spare->info.ia_name, "plain");
	assert_string_equal(spare->library, "libmockprov.so.2");
	assert_string_equal(spare->provider_version, "acme.2.5");
}

TEST(one_entry_can_be_tried)
{
	const DAT_EXT_ENTRY *first = entry_given("plain"), *spare = entry_given("nodevice");
	DAT_EVD_HANDLE evd = DAT_HANDLE_NULL;
	DAT_IA_HANDLE ia, other;
	DAT_COUNT count;

	assert_error(dat_ext_entry_open(spare, 8, &evd, &ia), DAT_INVALID_ADDRESS,
		     DAT_INVALID_ADDRESS_UNREACHABLE);
	assert_ok(dat_ext_entry_open(first, 8, &evd, &ia));
	assert_error(dat_ext_entry_open(spare, 8, &evd, &other), DAT_PROVIDER_IN_USE, 0);
	assert_ok(close_ia(ia));
	assert_error(dat_ext_entry_params(first, 0, &count, NULL), DAT_NOT_IMPLEMENTED, 0);

	assert_bad_arg(dat_ext_entry_open(NULL, 8, &evd, &ia), 1);
	assert_bad_arg(dat_ext_entry_open(entry_given("off"), 8, &evd, &ia), 1);
	assert_bad_arg(dat_ext_entry_open(first, 8, NULL, &ia), 3);
	assert_bad_arg(dat_ext_entry_params(first, -1, &count, NULL), 2);
	assert_bad_arg(dat_ext_entry_params(first, 0, NULL, NULL), 3);
	assert_bad_arg(dat_ext_entry_params(first, 1, &count, NULL), 4);
}

TEST(the_fallback_serves_opens_and_queries_only)
{
	DAT_PROVIDER_ATTR attr = { 0 };
	DAT_HA_RELATIONSHIP relationship;
	DAT_EVD_HANDLE evd = DAT_HANDLE_NULL;
	DAT_IA_HANDLE ia;

	setenv("DAT_FALLBACK", "safe", 1);
	assert_ok(dat_ib_open_query("elsewhere", &ia, 0, NULL, DAT_PROVIDER_FIELD_ALL, &attr));
	assert_string_equal(attr.provider_specific_attr->value, "safe");
	assert_ok(dat_ib_close_query(ia));
	assert_not_found(
		dat_registry_providers_related((char *)"elsewhere", (char *)"plain", &relationship),
		DAT_NAME_NOT_REGISTERED);
	assert_int_not_equal(dat_ext_entry_open(entry_given("nodevice"), 8, &evd, &ia), 0);
	unsetenv("DAT_FALLBACK");
	assert_not_found(open_as("elsewhere", 2, 0, false, &ia), DAT_NAME_NOT_REGISTERED);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test_teardown(a_miss_says_what_was_wrong, check_balance),
		cmocka_unit_test_teardown(the_best_entry_serves, check_balance),
		cmocka_unit_test_teardown(open_checks_its_arguments, check_balance),
		cmocka_unit_test_teardown(a_provider_runs_from_first_open_to_last_close,
					  check_balance),
		cmocka_unit_test_teardown(handles_translate_both_ways, check_balance),
		cmocka_unit_test_teardown(thousands_can_be_open, check_balance),
		cmocka_unit_test_teardown(no_lock_is_held_in_close, check_balance),
		cmocka_unit_test_teardown(threads_open_and_close_at_once, check_balance),
		cmocka_unit_test_teardown(a_child_forked_during_init_can_open, check_balance),
		cmocka_unit_test_teardown(cancelling_an_open_leaves_the_registry_usable,
					  check_balance),
		cmocka_unit_test_teardown(a_program_can_register_a_provider, check_balance),
		cmocka_unit_test_teardown(a_short_list_is_filled, check_balance),
		cmocka_unit_test_teardown(extensions_reach_a_provider_that_claims_none,
					  check_balance),
		cmocka_unit_test_teardown(an_open_query_holds_the_provider, check_balance),
		cmocka_unit_test_teardown(both_adapters_are_asked_whether_they_are_related,
					  check_balance),
		cmocka_unit_test_teardown(every_result_has_a_name, check_balance),
		cmocka_unit_test_teardown(the_file_can_be_examined, check_balance),
		cmocka_unit_test_teardown(one_entry_can_be_tried, check_balance),
		cmocka_unit_test_teardown(the_fallback_serves_opens_and_queries_only,
					  check_balance),
	};
	const char *top = getenv("top_srcdir");
	char conf[PATH_MAX];

	snprintf(conf, sizeof(conf), "%s/test/registry/mock.conf", top ? top : ".");
	setenv("DAT_OVERRIDE", conf, 1);
	unsetenv("DAT_FALLBACK");
	alarm(DEADLINE_SECONDS);
	return cmocka_run_group_tests_name("registry", tests, NULL, NULL);
}
