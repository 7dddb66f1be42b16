/* SPDX-License-Identifier: BSD-2-Clause */
/* Fixtures that post work and check the events that come of it. */
#define FIXTURE_SOURCE
#include <inttypes.h>
#include <sched.h>

#include "test/conformance/fixture.h"

DAT_IB_EXTENSION_EVENT_DATA extension_data(DAT_EVENT event)
{
	DAT_IB_EXTENSION_EVENT_DATA data;

	memcpy(&data, event.event_extension_data, sizeof(data));
	return data;
}

DAT_DTO_COOKIE cookie(uint64_t value)
{
	return (DAT_DTO_COOKIE){ .as_64 = value };
}

DAT_RETURN post_recv(DAT_EP_HANDLE ep, DAT_LMR_TRIPLET into, uint64_t id)
{
	return dat_ep_post_recv(ep, 1, &into, cookie(id), DAT_COMPLETION_DEFAULT_FLAG);
}

DAT_RETURN send_flagged(DAT_EP_HANDLE ep, DAT_LMR_TRIPLET from, uint64_t id,
			DAT_COMPLETION_FLAGS flags)
{
	return dat_ep_post_send(ep, 1, &from, cookie(id), flags);
}

DAT_RETURN post_send(DAT_EP_HANDLE ep, DAT_LMR_TRIPLET from, uint64_t id)
{
	return send_flagged(ep, from, id, DAT_COMPLETION_DEFAULT_FLAG);
}

DAT_RETURN write_flagged(DAT_EP_HANDLE ep, DAT_LMR_TRIPLET from, DAT_RMR_TRIPLET to, uint64_t id,
			 DAT_COMPLETION_FLAGS flags)
{
	return dat_ep_post_rdma_write(ep, 1, &from, cookie(id), &to, flags);
}

DAT_RETURN post_write(DAT_EP_HANDLE ep, DAT_LMR_TRIPLET from, DAT_RMR_TRIPLET to, uint64_t id)
{
	return write_flagged(ep, from, to, id, DAT_COMPLETION_DEFAULT_FLAG);
}

DAT_RETURN post_read(DAT_EP_HANDLE ep, DAT_LMR_TRIPLET into, DAT_RMR_TRIPLET from, uint64_t id)
{
	return dat_ep_post_rdma_read(ep, 1, &into, cookie(id), &from, DAT_COMPLETION_DEFAULT_FLAG);
}

DAT_RETURN post_software(DAT_EVD_HANDLE evd, void *pointer)
{
	DAT_EVENT event = { .event_number = DAT_SOFTWARE_EVENT,
			    .event_data.software_event_data.pointer = pointer };

	return dat_evd_post_se(evd, &event);
}

static DAT_EVENT wait_for(DAT_EVD_HANDLE evd, const char *expected)
{
	DAT_EVENT event;
	DAT_COUNT more;
	DAT_RETURN result;

	/* A field that the provider leaves unset must not look right by luck. */
	memset(&event, BLANK, sizeof(event));
	result = dat_evd_wait(evd, max_wait, 1, &event, &more);
	if (DAT_GET_TYPE(result) == DAT_TIMEOUT_EXPIRED)
		fail("expected %s, seen no event in %u s", expected, max_wait / 1000000);
	check_return("dat_evd_wait", result, DAT_SUCCESS, ANY_SUBTYPE);
	return event;
}

DAT_EVENT next_event(DAT_EVD_HANDLE evd)
{
	return wait_for(evd, "an event");
}

DAT_EVENT poll_event(DAT_EVD_HANDLE evd)
{
	uint64_t deadline = now() + max_wait;
	DAT_RETURN result;
	DAT_EVENT event;

	for (unsigned int spins = 1;; spins++) {
		result = dat_evd_dequeue(evd, &event);
		if (DAT_GET_TYPE(result) != DAT_QUEUE_EMPTY)
			break;
		if (spins % 64)
			continue;
		if (now() > deadline)
			fail("expected an event, seen none in %u s of polling", max_wait / 1000000);
		sched_yield();
	}
	check_return("dat_evd_dequeue", result, DAT_SUCCESS, ANY_SUBTYPE);
	return event;
}

DAT_EVENT expect_event(DAT_EVD_HANDLE evd, int number)
{
	DAT_EVENT event = wait_for(evd, event_name(number));

	EQ_NAMED(event.event_number, number, event_name);
	return event;
}

DAT_EVENT expect_connection(DAT_EVD_HANDLE evd, int number, DAT_EP_HANDLE ep)
{
	DAT_EVENT event = expect_event(evd, number);

	EQ(CONNECTION(event).ep_handle, ep);
	return event;
}

void expect_ending(DAT_EVD_HANDLE evd, DAT_EP_HANDLE ep)
{
	static const char expected[] = "DAT_CONNECTION_EVENT_DISCONNECTED or _BROKEN";
	DAT_EVENT event = wait_for(evd, expected);

	if (event.event_number != DAT_CONNECTION_EVENT_DISCONNECTED &&
	    event.event_number != DAT_CONNECTION_EVENT_BROKEN)
		fail("expected %s, seen %s", expected, event_name(event.event_number));
	EQ(CONNECTION(event).ep_handle, ep);
}

DAT_CR_HANDLE expect_request(DAT_EVD_HANDLE evd)
{
	return ARRIVAL(expect_event(evd, DAT_CONNECTION_REQUEST_EVENT)).cr_handle;
}

static DAT_EVENT check_completion(DAT_EVENT event, uint64_t id)
{
	if ((int)event.event_number != DAT_IB_DTO_EVENT)
		EQ_NAMED(event.event_number, DAT_DTO_COMPLETION_EVENT, event_name);
	if (DTO(event).user_cookie.as_64 != id)
		fail("cookie: expected %" PRIu64 ", seen %" PRIu64 " with %s", id,
		     (uint64_t)DTO(event).user_cookie.as_64, status_name(DTO(event).status));
	return event;
}

DAT_EVENT expect_completion(DAT_EVD_HANDLE evd, uint64_t id)
{
	return check_completion(wait_for(evd, "a completion"), id);
}

void expect_flushed(DAT_EVD_HANDLE evd, uint64_t id)
{
	DAT_EVENT event;

	if (dat_evd_dequeue(evd, &event) != DAT_SUCCESS)
		fail("expected cookie %" PRIu64 " to be flushed by now, seen no event", id);
	check_completion(event, id);
	check_named("status", DTO(event).status, DAT_DTO_ERR_FLUSHED, status_name);
}

void expect_all_completed(DAT_EVD_HANDLE evd, uint64_t first, uint64_t last)
{
	bool failed = false;

	for (uint64_t id = first; id <= last; id++) {
		if (DTO(expect_completion(evd, id)).status != DAT_DTO_SUCCESS)
			failed = true;
		else if (failed)
			fail("cookie %" PRIu64 " succeeded after an earlier one had failed", id);
	}
}

DAT_EVENT expect_status(DAT_EVD_HANDLE evd, uint64_t id, DAT_DTO_COMPLETION_STATUS status)
{
	DAT_EVENT event = expect_completion(evd, id);

	check_named("status", DTO(event).status, status, status_name);
	return event;
}

DAT_EVENT expect_done(DAT_EVD_HANDLE evd, uint64_t id, size_t length)
{
	DAT_EVENT event = expect_status(evd, id, DAT_DTO_SUCCESS);

	check_equal("transfered_length", DTO(event).transfered_length, length);
	return event;
}

void expect_software(DAT_EVD_HANDLE evd, const void *pointer)
{
	DAT_EVENT event = expect_event(evd, DAT_SOFTWARE_EVENT);

	EQ(event.event_data.software_event_data.pointer, pointer);
}

void expect_empty(DAT_EVD_HANDLE evd)
{
	DAT_EVENT event;
	DAT_RETURN result = dat_evd_dequeue(evd, &event);

	if (result == DAT_SUCCESS && event.event_number == DAT_DTO_COMPLETION_EVENT)
		fail("expected no event, seen cookie %" PRIu64 " complete with %s",
		     (uint64_t)DTO(event).user_cookie.as_64, status_name(DTO(event).status));
	if (result == DAT_SUCCESS)
		fail("expected no event, seen %s", event_name(event.event_number));
	check_return("dat_evd_dequeue", result, DAT_QUEUE_EMPTY, ANY_SUBTYPE);
}

void expect_stays_empty(DAT_EVD_HANDLE evd)
{
	expect_empty(evd);
	pause_a_moment();
	expect_empty(evd);
}

void expect_state(DAT_EP_HANDLE ep, DAT_EP_STATE state)
{
	check_named("the endpoint's state", ep_state(ep), state, state_name);
}
