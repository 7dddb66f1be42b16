/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * A connection's TLS. OpenSSL never sees the socket: it takes records from what was just read, and
 * adds its own to `out`. So a batch of records is still one system call, and no input is ever left
 * where epoll cannot see it.
 */
#include <errno.h>
#include <openssl/err.h>
#include <stdlib.h>

#include "providers/tcp/tls.h"

enum {
	/* Far below AES-GCM's limit for one key (RFC 8446, 5.5), which OpenSSL does not enforce. */
	RECORDS_PER_KEY = 1 << 16,
	MIN_READ = 256,
};

int tcp_bio_read(BIO *bio, char *bytes, int size)
{
	struct tcp_tls *tls = ((struct tcp_conn *)BIO_get_data(bio))->tls;
	size_t length = MIN((size_t)size, tls->input_size);

	BIO_clear_retry_flags(bio);
	if (!length) {
		BIO_set_retry_read(bio);
		return -1;
	}
	memcpy(bytes, tls->input, length);
	tls->input += length;
	tls->input_size -= length;
	return (int)length;
}

int tcp_bio_write(BIO *bio, const char *bytes, int size)
{
	return tcp_append(&((struct tcp_conn *)BIO_get_data(bio))->out, bytes, size) ? size : -1;
}

static bool start(struct tcp_conn *conn)
{
	conn->tls = calloc(1, sizeof(*conn->tls));
	if (conn->tls)
		conn->tls->ssl = tcp_new_ssl(conn);
	return conn->tls && conn->tls->ssl;
}

/*
 * SSL_get_error() would also heed errors that the program has left on this thread's queue, and
 * SSL_want_read() alone holds after a handshake has failed on a bad record or an alert too.
 */
static bool wants_input(const struct tcp_tls *tls)
{
	return SSL_want_read(tls->ssl) && BIO_should_read(SSL_get_rbio(tls->ssl));
}

bool tcp_tls_write(struct tcp_conn *conn, const void *bytes, size_t length)
{
	struct tcp_tls *tls = conn->tls;
	size_t written;
	bool done;

	adapl_library_enter();
	tls->records += length / SSL3_RT_MAX_PLAIN_LENGTH + 1;
	if (adapl_unlikely(tls->records > RECORDS_PER_KEY) &&
	    SSL_key_update(tls->ssl, SSL_KEY_UPDATE_NOT_REQUESTED))
		tls->records = 0;
	done = SSL_write_ex(tls->ssl, bytes, length, &written);
	if (adapl_unlikely(!done))
		ERR_clear_error();
	adapl_library_leave(conn->dev->ia);
	return done;
}

static void explain_handshake(struct tcp_conn *conn)
{
	const struct tcp_key *key = &conn->dev->security->key;
	unsigned long error = ERR_peek_error();
	const char *reason = ERR_reason_error_string(error);

	switch (ERR_GET_REASON(error)) {
	case SSL_R_BINDER_DOES_NOT_VERIFY:
	case SSL_R_SSLV3_ALERT_ILLEGAL_PARAMETER: /* what OpenSSL answers that with, at first */
	case SSL_R_TLSV1_ALERT_DECRYPT_ERROR:	  /* and from 3.5 on */
		tcp_explain(conn,
			    "the peer has another key than ours (%s); copy %s from one host to the "
			    "other with scp -p",
			    key->fingerprint, key->path);
		break;
	case SSL_R_TLSV1_ALERT_INTERNAL_ERROR:
		tcp_explain(conn, "the peer cannot use its key; datinfo on that host says why");
		break;
	default:
		tcp_explain(conn,
			    "the TLS handshake failed, so the peer has not shown the key %s: %s",
			    key->path, reason ? reason : "no key was used");
	}
}

/* Only a handshake that has resumed the key's session proves it; a certificate proves nothing. */
static int establish(struct tcp_conn *conn)
{
	struct tcp_tls *tls = conn->tls;
	size_t size = tcp_buffered(&tls->request);

	if (!SSL_session_reused(tls->ssl))
		return EPROTO;
	tls->established = true;
	if (SSL_is_server(tls->ssl))
		return 0;
	/* The peer's first datagram can overtake its Reply. */
	if (conn->mpa.datagram && !tcp_associate(conn))
		return ENOMEM;
	if (!tcp_tls_write(conn, tls->request.bytes, size))
		return ENOMEM;
	tcp_release(&tls->request);
	return 0;
}

/* The binder covers the random, so copies of one recorded ClientHello cannot fill a listener. */
static bool is_new_hello(struct tcp_security *security, const SSL *ssl)
{
	uint64_t random = 0;

	SSL_get_client_random(ssl, (uint8_t *)&random, sizeof(random));
	for (size_t i = 0; i < TCP_KNOWN_HELLOS; i++)
		if (security->hellos[i] == random)
			return false;
	security->hellos[security->num_hellos++ % TCP_KNOWN_HELLOS] = random;
	return true;
}

static int do_handshake(struct tcp_conn *conn)
{
	struct tcp_tls *tls = conn->tls;
	int err;

	if (SSL_do_handshake(tls->ssl) == 1)
		err = establish(conn);
	else
		err = wants_input(tls) ? 0 : EPROTO;
	if (err == EPROTO)
		explain_handshake(conn);
	ERR_clear_error();
	/* The binder in its ClientHello was good. */
	if (!err && !conn->client.authenticated && SSL_is_server(tls->ssl) &&
	    SSL_session_reused(tls->ssl))
		conn->client.authenticated =
			tls->established || is_new_hello(conn->dev->security, tls->ssl);
	return err;
}

static int start_client(struct tcp_conn *conn)
{
	if (!start(conn))
		return conn->tls ? EPROTO : ENOMEM;
	conn->tls->request = conn->out;
	conn->out = (struct tcp_buffer){ 0 };
	SSL_set_connect_state(conn->tls->ssl);
	return do_handshake(conn);
}

int tcp_tls_connect(struct tcp_conn *conn)
{
	int err;

	adapl_library_enter();
	err = start_client(conn);
	adapl_library_leave(conn->dev->ia);
	return err;
}

static int accept_client(struct tcp_conn *conn)
{
	if (start(conn)) {
		SSL_set_accept_state(conn->tls->ssl);
		return 0;
	}
	tcp_queue_alert(conn, SSL_AD_INTERNAL_ERROR);
	return EPROTO;
}

/* The peer's close_notify is no failure: the end of the stream follows. */
static int read_failure(const struct tcp_tls *tls)
{
	ERR_clear_error();
	return SSL_get_error(tls->ssl, 0) == SSL_ERROR_ZERO_RETURN ? 0 : EBADMSG;
}

static int read_record(struct tcp_conn *conn)
{
	struct tcp_buffer *in = &conn->in;
	struct tcp_tls *tls = conn->tls;
	size_t length;

	if (!tcp_reserve(in, MAX(tls->input_size, MIN_READ)))
		return ENOMEM;
	if (!SSL_read_ex(tls->ssl, in->bytes + in->end, in->size - in->end, &length))
		return wants_input(tls) ? 0 : read_failure(tls);
	in->end += length;
	return 0;
}

static bool has_records(const struct tcp_tls *tls)
{
	return !(SSL_get_shutdown(tls->ssl) & SSL_RECEIVED_SHUTDOWN) &&
	       (tls->input_size || SSL_pending(tls->ssl));
}

/*
 * OpenSSL would free its buffer after each record, and deferred frees cannot be reused. So it keeps
 * the buffer for a batch, and lets go of it in a last read that finds nothing.
 */
static int decrypt(struct tcp_conn *conn)
{
	struct tcp_tls *tls = conn->tls;
	int err = has_records(tls) ? read_record(conn) : 0;

	if (err || !has_records(tls))
		return err;
	SSL_clear_mode(tls->ssl, SSL_MODE_RELEASE_BUFFERS);
	/* From 3.2 on, only this tells the record layer. */
	SSL_set_mode(tls->ssl, 0);
	while (!err && has_records(tls))
		err = read_record(conn);
	SSL_set_mode(tls->ssl, SSL_MODE_RELEASE_BUFFERS);
	return err ? err : read_record(conn);
}

static int take_records(struct tcp_conn *conn, const char *bytes, size_t size)
{
	int err = conn->has_input ? 0 : tcp_check_first_byte(conn, *bytes);

	if (!err && !conn->tls)
		err = accept_client(conn);
	if (err)
		return err;
	conn->tls->input = bytes;
	conn->tls->input_size = size;
	if (adapl_unlikely(!conn->tls->established))
		err = do_handshake(conn);
	return err || !conn->tls->established ? err : decrypt(conn);
}

/* Anybody on the way can end the stream, but only the peer can send close_notify first. */
static bool is_cut_short(const struct tcp_conn *conn)
{
	/* Any other failure to send has ended it here, and is the cause to report. */
	return conn->tls && (!conn->error || conn->error == EPIPE) &&
	       !(SSL_get_shutdown(conn->tls->ssl) & SSL_RECEIVED_SHUTDOWN);
}

ssize_t tcp_tls_read(struct tcp_conn *conn, size_t most)
{
	struct tcp_batch *batch = conn->context->batch;
	struct tcp_buffer records = { .bytes = batch->copies, .size = sizeof(batch->copies) };
	ssize_t length = tcp_fill(&records, conn->watch.fd, most), sent = 0;
	size_t queued = tcp_buffered(&conn->out);
	int err;

	if ((!length || length == -EPIPE) && is_cut_short(conn))
		return -ECONNRESET;
	if (length <= 0)
		return length;
	adapl_library_enter();
	err = take_records(conn, records.bytes, length);
	adapl_library_leave(conn->dev->ia);
	/* A handshake message, or an alert. */
	if (tcp_buffered(&conn->out) != queued)
		sent = tcp_drain(&conn->out, conn->watch.fd, 0);
	if (err)
		return -err;
	return sent < 0 && conn->phase != TCP_UP ? sent : length;
}

void tcp_tls_close(struct tcp_conn *conn)
{
	adapl_library_enter();
	if (conn->tls && conn->tls->established && SSL_shutdown(conn->tls->ssl) < 0)
		ERR_clear_error();
	adapl_library_leave(NULL);
}

void tcp_tls_free(struct tcp_tls *tls)
{
	if (!tls)
		return;
	if (tls->association)
		tcp_dissociate(tls->association);
	adapl_library_enter();
	SSL_free(tls->ssl);
	adapl_library_leave(NULL);
	tcp_release(&tls->request);
	adapl_free(tls);
}
