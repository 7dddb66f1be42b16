/* SPDX-License-Identifier: BSD-2-Clause */
/* Sends and receives control messages. */
#include <ctype.h>
#include <endian.h>
#include <stdio.h>
#include <stdlib.h>

#include "tools/dapltest/control.h"

/* The messages in the control's memory. A failure may occur while OUTBOX is still in use. */
enum {
	INBOXES = 3,
	OUTBOX = INBOXES,
	LAST_WORDS,
	SLOTS
};

static struct dt_message *slot(const struct dt_control *control, uint64_t index)
{
	return (struct dt_message *)control->memory.start + index;
}

/* Between host order and big-endian, either way. */
static void swap(struct dt_message *message, bool is_plan)
{
	message->type = htobe32(message->type);
	message->token = htobe32(message->token);
	message->qualifier = htobe64(message->qualifier);
	message->totals.requests = htobe64(message->totals.requests);
	for (int i = 0; i < DT_TRANSFERS; i++)
		message->totals.bytes[i] = htobe64(message->totals.bytes[i]);
	for (size_t i = 0; is_plan && i < sizeof(message->words) / sizeof(uint32_t); i++)
		message->words[i] = htobe32(message->words[i]);
}

static DAT_LMR_TRIPLET segment(const struct dt_control *control, uint64_t index)
{
	return dt_segment(&control->memory, index * sizeof(struct dt_message),
			  sizeof(struct dt_message));
}

static bool post_recv(struct dt_control *control, uint64_t index)
{
	DAT_LMR_TRIPLET inbox = segment(control, index);

	return dt_call(control->waiter.status, dat_ep_post_recv, control->ep, 1, &inbox,
		       (DAT_DTO_COOKIE){ .as_64 = index }, DAT_COMPLETION_DEFAULT_FLAG);
}

static bool post_send(struct dt_control *control, uint64_t index, const struct dt_message *message)
{
	DAT_LMR_TRIPLET outbox = segment(control, index);

	*slot(control, index) = *message;
	swap(slot(control, index), message->type == DT_PLAN);
	return dt_call(control->waiter.status, dat_ep_post_send, control->ep, 1, &outbox,
		       (DAT_DTO_COOKIE){ .as_64 = index }, DAT_COMPLETION_DEFAULT_FLAG);
}

bool dt_control_create(struct dt_control *control, struct dt_scope *scope)
{
	DAT_EP_ATTR attr = dt_ep_attr(scope, SLOTS - INBOXES, INBOXES);

	if (!dt_create_memory(scope, SLOTS * sizeof(struct dt_message), &control->memory) ||
	    !dt_create_evds(scope, &attr, 1, DAT_HANDLE_NULL, &control->evds) ||
	    !dt_create_ep(scope, &control->evds, &attr, &control->ep))
		return false;
	for (uint64_t i = 0; i < INBOXES; i++)
		if (!post_recv(control, i))
			return false;
	return true;
}

bool dt_control_send(struct dt_control *control, const struct dt_message *message)
{
	DAT_DTO_COMPLETION_EVENT_DATA completion;

	return post_send(control, OUTBOX, message) &&
	       dt_wait_transfer(&control->waiter, control->evds.request, "acknowledgement",
				&completion);
}

static bool take_failure(struct dt_control *control, struct dt_message *message)
{
	message->reason[sizeof(message->reason) - 1] = 0;
	for (char *c = message->reason; *c; c++)
		if (!isprint((unsigned char)*c))
			*c = '?';
	control->peer_failed = true;
	return dt_fail(control->waiter.status, "the %s failed: %s", control->waiter.peer,
		       message->reason);
}

static bool take(struct dt_control *control, const DAT_EVENT *event, struct dt_message *message)
{
	const DAT_DTO_COMPLETION_EVENT_DATA *data = &event->event_data.dto_completion_event_data;

	if (!dt_completed(&control->waiter, event))
		return false;
	control->may_send = true;
	if (data->user_cookie.as_64 >= INBOXES || data->transfered_length != sizeof(*message))
		return dt_fail(control->waiter.status, "a control message from the %s is malformed",
			       control->waiter.peer);
	*message = *slot(control, data->user_cookie.as_64);
	swap(message, be32toh(message->type) == DT_PLAN);
	if (message->type == DT_FAILED)
		return take_failure(control, message);
	return post_recv(control, data->user_cookie.as_64);
}

bool dt_control_receive(struct dt_control *control, struct dt_message *message)
{
	DAT_EVENT event;

	return dt_wait(&control->waiter, control->evds.recv, "next message", &event) &&
	       take(control, &event, message);
}

static bool out_of_turn(const struct dt_control *control, const struct dt_message *message)
{
	return dt_fail(control->waiter.status, "the %s sent message %u out of turn",
		       control->waiter.peer, message->type);
}

bool dt_control_expect(struct dt_control *control, enum dt_message_type type,
		       struct dt_message *message)
{
	return dt_control_receive(control, message) &&
	       (message->type == type || out_of_turn(control, message));
}

bool dt_control_check(struct dt_control *control)
{
	struct dt_message message;
	DAT_EVENT event;

	if (!dt_try_wait(&control->waiter, control->evds.recv, 0, &event))
		return !dt_failed(control->waiter.status);
	return take(control, &event, &message) && out_of_turn(control, &message);
}

/* The peer disconnects once it has read the reason. Closing before that could lose the message. */
static void await_hang_up(struct dt_control *control)
{
	uint64_t deadline = tool_now() + NS_PER_S;
	struct dt_message message;
	DAT_EVENT event;

	while (tool_now() < deadline && !dt_failed(control->waiter.status))
		if (dt_try_wait(&control->waiter, control->evds.recv, DT_SLICE_NS, &event))
			take(control, &event, &message);
}

void dt_control_abort(struct dt_control *control)
{
	struct dt_status *status = control->waiter.status, later = { 0 }, ignored = { 0 };
	struct dt_message message = { .type = DT_FAILED };

	if (!control->may_send || control->peer_failed)
		return;
	snprintf(message.reason, sizeof(message.reason), "%s", status->reason);
	control->waiter.status = &ignored;
	post_send(control, LAST_WORDS, &message);
	control->waiter.status = &later;
	await_hang_up(control);
	control->waiter.status = status;
	if (control->peer_failed) {
		char *own = atomic_exchange(&status->reason, NULL);

		dt_record(status, "%s; %s", own, later.reason);
		free(own);
	}
	dt_clear(&later);
	dt_clear(&ignored);
}
