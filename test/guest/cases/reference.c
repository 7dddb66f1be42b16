/* SPDX-License-Identifier: BSD-2-Clause */
/* Against libdaplofa or libdaploscm, which the adapter ofa-NAME runs on the same device as NAME. */
#include <stdio.h>
#include <unistd.h>

#include "test/conformance/fixture.h"

static struct side *open_reference(void)
{
	char *ours = adapter_name, theirs[DAT_NAME_MAX_LENGTH];
	struct side *s;

	snprintf(theirs, sizeof(theirs), "ofa-%s", ours);
	adapter_name = theirs;
	s = open_side();
	adapter_name = ours;
	EQ_TEXT(attribute(s, "DAT_IB_PROVIDER_NAME"), strstr(ours, "scm") ? "SCM" : "CMA");
	CHECK(!attribute(s, DAT_ATTR_IMMED_DATA_MODE));
	return s;
}

static DAT_CR_HANDLE request(struct side *from, struct side *to, DAT_CONN_QUAL listen,
			     DAT_CONN_QUAL connect)
{
	char question[] = "Who is there?";
	DAT_CR_HANDLE cr;
	DAT_CR_PARAM param;

	OK(dat_psp_create(to->ia, listen, to->cr_evd, DAT_PSP_CONSUMER_FLAG, &to->psp));
	OK(dat_ep_connect(from->ep, to->attr.ia_address_ptr, connect, max_wait, sizeof(question),
			  question, DAT_QOS_BEST_EFFORT, DAT_CONNECT_DEFAULT_FLAG));
	cr = expect_request(to->cr_evd);
	OK(dat_cr_query(cr, DAT_CR_FIELD_ALL, &param));
	AT_LEAST(param.private_data_size, sizeof(question));
	EQ_TEXT(param.private_data, question);
	return cr;
}

static void expect_answer(struct side *s, int number, const char *answer)
{
	DAT_EVENT event = expect_connection(s->conn_evd, number, s->ep);

	AT_LEAST(CONNECTION(event).private_data_size, strlen(answer) + 1);
	EQ_TEXT(CONNECTION(event).private_data, answer);
}

static void accepts(struct side *from, struct side *to, DAT_CONN_QUAL listen, DAT_CONN_QUAL connect)
{
	struct buf out = filled_buf(from, 100, 1), in = new_buf(to, 100);
	char answer[] = "Come in.";

	OK(post_recv(to->ep, whole(in), 1));
	OK(dat_cr_accept(request(from, to, listen, connect), to->ep, sizeof(answer), answer));
	expect_answer(from, DAT_CONNECTION_EVENT_ESTABLISHED, answer);
	expect_connection(to->conn_evd, DAT_CONNECTION_EVENT_ESTABLISHED, to->ep);
	OK(post_send(from->ep, whole(out), 2));
	expect_done(from->request_evd, 2, out.size);
	expect_done(to->recv_evd, 1, out.size);
	expect_filled(in.bytes, in.size, 1);
	OK(dat_ep_disconnect(from->ep, DAT_CLOSE_ABRUPT_FLAG));
	expect_connection(from->conn_evd, DAT_CONNECTION_EVENT_DISCONNECTED, from->ep);
	expect_connection(to->conn_evd, DAT_CONNECTION_EVENT_DISCONNECTED, to->ep);
}

static void rejects(struct side *from, struct side *to, DAT_CONN_QUAL qual)
{
	char answer[] = "Not today.";

	OK(dat_cr_reject(request(from, to, qual, qual), sizeof(answer), answer));
	expect_answer(from, DAT_CONNECTION_EVENT_PEER_REJECTED, answer);
}

CASE(large_qualifier_to_them)
{
	accepts(s, open_reference(), 0xaffab1e, 0xaffab1e);
}

CASE(large_qualifier_to_us)
{
	accepts(open_reference(), s, 0x123456789abc, 0x123456789abc);
}

CASE(folding_starts_above_16_bits)
{
	if (!strcmp(attribute(s, "DAT_VERBS_CM"), "socket"))
		skip("libdaploscm takes a qualifier's low 16 bits");
	accepts(open_reference(), s, 65536, 33534 + 65536 % 32001);
	accepts(open_side(), open_reference(), 65535, 65535);
}

CASE(they_reject)
{
	rejects(s, open_reference(), 4001);
}

CASE(we_reject)
{
	rejects(open_reference(), s, 4002);
}
