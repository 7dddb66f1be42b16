/* SPDX-License-Identifier: BSD-2-Clause */
/* A connection's bytes, under TLS or in the clear, and telling a peer that expects the other. */
#include <errno.h>
#include <openssl/ssl.h>
#include <stdarg.h>
#include <stdio.h>

#include "providers/tcp/tcp.h"

void tcp_explain(struct tcp_conn *conn, const char *format, ...)
{
	char cause[1024];
	va_list args;

	va_start(args, format);
	(void)vsnprintf(cause, sizeof(cause), format, args);
	va_end(args);
	if (!soft_explain(&conn->soft, "%s", cause))
		adapl_log_limited(conn->dev->ia, ADAPL_LOG_WARN, "refusing %s: %s",
				  adapl_addr_text(&conn->soft.base.remote).text, cause);
}

void tcp_queue_alert(struct tcp_conn *conn, uint8_t description)
{
	const uint8_t record[] = { SSL3_RT_ALERT, 3, 3, 0, 2, SSL3_AL_FATAL, description };

	tcp_append(&conn->out, record, sizeof(record));
}

/* A listener answers in its own protocol, so that the client can name the mismatch too. */
int tcp_check_first_byte(struct tcp_conn *conn, char byte)
{
	static const struct mpa_header rejection = { "MPA ID Rep Frame", MPA_REJECT, 1, 0 };
	bool is_tls = byte == SSL3_RT_HANDSHAKE || byte == SSL3_RT_ALERT;
	bool listens = conn->phase == TCP_AWAITING_REQUEST;

	conn->has_input = true;
	if (is_tls == !!conn->dev->security)
		return 0;
	if (is_tls) {
		tcp_explain(conn,
			    "the peer speaks TLS, and this adapter has security=none; give both "
			    "the same setting");
		if (listens)
			tcp_append(&conn->out, &rejection, sizeof(rejection));
	} else {
		tcp_explain(conn,
			    "the peer speaks clear text, and this adapter has security=tls; "
			    "give both the same setting (an iWARP device needs security=none)");
		if (listens)
			tcp_queue_alert(conn, SSL_AD_PROTOCOL_VERSION);
	}
	return EPROTO;
}

ssize_t tcp_read(struct tcp_conn *conn, size_t most)
{
	ssize_t length;

	if (conn->dev->security)
		return tcp_tls_read(conn, most);
	length = tcp_fill(&conn->in, conn->watch.fd, most);
	if (adapl_likely(conn->has_input) || length <= 0 ||
	    !tcp_check_first_byte(conn, *conn->in.bytes))
		return length;
	tcp_drain(&conn->out, conn->watch.fd, 0);
	return -EPROTO;
}

bool tcp_queue(struct tcp_conn *conn, const void *bytes, size_t length)
{
	return conn->tls ? tcp_tls_write(conn, bytes, length) :
			   tcp_append(&conn->out, bytes, length);
}
