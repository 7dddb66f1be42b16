/* SPDX-License-Identifier: BSD-2-Clause */
/* The operations of cm=socket, and the end of its connections. */
#include "providers/verbs/scm/scm.h"

enum {
	PORT_OFFSET = 1000,
	QKEY = 0x78654321,
};

/* A low port needs privileges, so unlike libdaploscm this maps it to a high one. */
uint16_t vrb_scm_port_of(DAT_CONN_QUAL qual)
{
	return adapl_port_of((uint16_t)(qual + PORT_OFFSET), IPPORT_RESERVED);
}

static void disconnect(struct vrb_conn *conn)
{
	if (conn->state == VRB_REQUESTED)
		vrb_scm_refuse(conn);
	else if (conn->state == VRB_ESTABLISHED)
		vrb_scm_send_prefix(conn, 0, VRB_SCM_DISCONNECT);
	vrb_scm_detach(conn);
	vrb_stop(conn);
	vrb_qp_destroy(conn);
}

const struct vrb_cm vrb_scm = {
	.name = "socket",
	.qkey = QKEY,
	.port_offset = PORT_OFFSET,
	.open = vrb_scm_choose_partition,
	.port_of = vrb_scm_port_of,
	.listen = vrb_scm_listen,
	.unlisten = vrb_scm_unlisten,
	.connect = vrb_scm_connect,
	.accept = vrb_scm_accept,
	.reject = vrb_scm_reject,
	.disconnect = disconnect,
};
