/* SPDX-License-Identifier: BSD-2-Clause */
/* What the files that use OpenSSL share. */
#ifndef TCP_TLS_H
#define TCP_TLS_H

#include <limits.h>
#include <openssl/ssl.h>

#include "providers/tcp/tcp.h"

enum {
	TCP_KEY_SIZE = 32,
	TCP_FINGERPRINT_DIGITS = 16,
	TCP_KNOWN_HELLOS = 1024,
};

struct tcp_key {
	char path[PATH_MAX]; /* empty for a user who has no home */
	bool is_default, loaded;
	uint8_t bytes[TCP_KEY_SIZE];
	char fingerprint[TCP_FINGERPRINT_DIGITS + 1];
	char fault[PATH_MAX + 256]; /* the cause of the last failure, with its remedy */
};

/* An adapter's. */
struct tcp_security {
	struct tcp_key key;
	/* These two are made for the first handshake. */
	SSL_CTX *context;
	BIO_METHOD *method;
	/* A ring: the first bytes of recent valid ClientHello randoms. */
	uint64_t hellos[TCP_KNOWN_HELLOS];
	unsigned int num_hellos;
};

/* A connection's. */
struct tcp_tls {
	SSL *ssl;
	const char *input; /* what OpenSSL has yet to take of the last read */
	size_t input_size;
	bool established;
	struct tcp_buffer request;	     /* MPA's, until then */
	uint32_t records;		     /* sent under the present traffic key */
	struct tcp_association *association; /* until its datagram endpoint has been resolved */
};

/* key.c: these return 0 or an errno value, and then leave a message in `fault`. */
/* `file` is empty for the default. */
int tcp_key_name(struct tcp_key *key, const char *file);
int tcp_key_read(struct tcp_key *key);
/* Reads it once, and makes it if there is none. */
int tcp_key_get(struct tcp_key *key);

/* security.c */
/* A new TLS connection whose BIO has `conn` as its data. On failure the cause has been given. */
SSL *tcp_new_ssl(struct tcp_conn *conn);

/* tls.c */
int tcp_bio_read(BIO *bio, char *bytes, int size);
int tcp_bio_write(BIO *bio, const char *bytes, int size);

/* datagram.c */
/* Lets the endpoint take the peer's datagrams. */
bool tcp_associate(struct tcp_conn *conn);
/* Undoes that, for an endpoint that was not resolved. */
void tcp_dissociate(struct tcp_association *association);

#endif
