/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * An adapter's use of TLS 1.3: the user's key is an external pre-shared key, and the only
 * authentication.
 */
#include <errno.h>
#include <openssl/err.h>
#include <stdlib.h>

#include "providers/tcp/tls.h"

/* A server accepts any identity. */
static const char psk_identity[] = "anydapl";

static unsigned int give_key(SSL *ssl, unsigned char *psk, unsigned int room)
{
	const struct tcp_conn *conn = SSL_get_app_data(ssl);

	if (room < TCP_KEY_SIZE)
		return 0;
	memcpy(psk, conn->dev->security->key.bytes, TCP_KEY_SIZE);
	return TCP_KEY_SIZE;
}

static unsigned int client_key(SSL *ssl, const char *hint, char *identity,
			       unsigned int identity_room, unsigned char *psk, unsigned int room)
{
	(void)hint;
	if (identity_room < sizeof(psk_identity))
		return 0;
	memcpy(identity, psk_identity, sizeof(psk_identity));
	return give_key(ssl, psk, room);
}

static unsigned int server_key(SSL *ssl, const char *identity, unsigned char *psk,
			       unsigned int room)
{
	(void)identity;
	return give_key(ssl, psk, room);
}

static long control_bio(BIO *bio, int command, long number, void *pointer)
{
	(void)bio, (void)number, (void)pointer;
	return command == BIO_CTRL_FLUSH;
}

/* The system's configuration may have set any of this otherwise. */
static bool configure(SSL_CTX *context)
{
	SSL_CTX_clear_options(context, SSL_OP_ENABLE_MIDDLEBOX_COMPAT | SSL_OP_ALLOW_NO_DHE_KEX);
	SSL_CTX_set_mode(context, SSL_MODE_RELEASE_BUFFERS);
	SSL_CTX_set_session_cache_mode(context, SSL_SESS_CACHE_OFF);
	SSL_CTX_set_psk_client_callback(context, client_key);
	SSL_CTX_set_psk_server_callback(context, server_key);
	/* P-384, which some systems prefer, is far slower. One that lacks these keeps its own. */
	if (!SSL_CTX_set1_groups_list(context, "X25519:P-256:P-384"))
		ERR_clear_error();
	/* A key that is given in this way goes with SHA-256. */
	return SSL_CTX_set_min_proto_version(context, TLS1_3_VERSION) &&
	       SSL_CTX_set_max_proto_version(context, 0) && SSL_CTX_set_num_tickets(context, 0) &&
	       SSL_CTX_set_ciphersuites(context,
					"TLS_AES_128_GCM_SHA256:TLS_CHACHA20_POLY1305_SHA256");
}

static void free_context(struct tcp_security *security)
{
	SSL_CTX_free(security->context);
	BIO_meth_free(security->method);
	security->context = NULL;
	security->method = NULL;
}

static bool make_context(struct tcp_security *security)
{
	security->context = SSL_CTX_new(TLS_method());
	security->method = BIO_meth_new(BIO_TYPE_SOURCE_SINK, "anydapl");
	if (security->context && security->method && configure(security->context) &&
	    BIO_meth_set_read(security->method, tcp_bio_read) &&
	    BIO_meth_set_write(security->method, tcp_bio_write) &&
	    BIO_meth_set_ctrl(security->method, control_bio))
		return true;
	free_context(security);
	return false;
}

static SSL *new_ssl(struct tcp_security *security, struct tcp_conn *conn)
{
	SSL *ssl = security->context || make_context(security) ? SSL_new(security->context) : NULL;
	BIO *bio = ssl && SSL_set_app_data(ssl, conn) ? BIO_new(security->method) : NULL;

	if (!bio) {
		SSL_free(ssl);
		return NULL;
	}
	BIO_set_data(bio, conn);
	BIO_set_init(bio, true);
	SSL_set_bio(ssl, bio, bio);
	return ssl;
}

SSL *tcp_new_ssl(struct tcp_conn *conn)
{
	struct tcp_security *security = conn->dev->security;
	const char *reason;
	SSL *ssl;

	if (tcp_key_get(&security->key)) {
		tcp_explain(conn, "%s", security->key.fault);
		return NULL;
	}
	ssl = new_ssl(security, conn);
	if (ssl)
		return ssl;
	reason = ERR_reason_error_string(ERR_peek_error());
	tcp_explain(conn, "OpenSSL cannot set up TLS 1.3: %s", reason ? reason : strerror(ENOMEM));
	ERR_clear_error();
	return NULL;
}

unsigned int tcp_describe_security(const struct tcp_device *dev, DAT_NAMED_ATTR *attrs)
{
	const struct tcp_key *key = &dev->security->key;

	attrs[0] = (DAT_NAMED_ATTR){ DAT_ATTR_SECURITY, "tls" };
	attrs[1] = (DAT_NAMED_ATTR){ DAT_ATTR_KEY_FILE, key->path };
	attrs[2] = (DAT_NAMED_ATTR){ DAT_ATTR_KEY_FINGERPRINT, key->fingerprint };
	attrs[3] = (DAT_NAMED_ATTR){ DAT_ATTR_KEY_FAULT, key->fault };
	return TCP_SECURITY_ATTRS;
}

/* A key that is there is read now, so that it can be reported. None is made before it is needed. */
static int find_key(struct tcp_key *key, const char *file, bool required)
{
	int err = tcp_key_name(key, file);

	if (err)
		return err;
	err = tcp_key_read(key);
	if (err == ENOENT && *key->path)
		*key->fault = '\0';
	return required && *key->fault ? err : 0;
}

/* OpenSSL takes this only before its first allocation, and a program's own choice must stand. */
static void defer_frees(void)
{
	void (*present)(void *, const char *, int);

	CRYPTO_get_mem_functions(NULL, NULL, &present);
	if (present == CRYPTO_free && adapl_defers_frees())
		CRYPTO_set_mem_functions(NULL, NULL, adapl_library_free);
}

int tcp_security_init(struct tcp_device *dev, const char *key_file, bool required)
{
	int err;

	defer_frees();
	/*
	 * OpenSSL's own clean-up would run at an exit, while our threads still use it. Starting it
	 * calls free() by way of the C library, so that is done before there is an LMR.
	 */
	if (OPENSSL_init_ssl(OPENSSL_INIT_NO_ATEXIT, NULL))
		dev->security = calloc(1, sizeof(*dev->security));
	if (!dev->security)
		return ENOMEM;
	adapl_library_enter();
	err = find_key(&dev->security->key, key_file, required);
	adapl_library_leave(NULL);
	if (!err)
		return 0;
	adapl_log(dev->ia, ADAPL_LOG_ERROR, "%s", dev->security->key.fault);
	tcp_security_destroy(dev);
	return adapl_is_shortage(err) ? err : EINVAL;
}

void tcp_security_destroy(struct tcp_device *dev)
{
	if (!dev->security)
		return;
	adapl_library_enter();
	free_context(dev->security);
	adapl_library_leave(NULL);
	OPENSSL_cleanse(dev->security->key.bytes, TCP_KEY_SIZE);
	adapl_free(dev->security);
	dev->security = NULL;
}
