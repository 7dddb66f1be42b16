/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Datagram endpoints, on UDP. Under TLS, the connection by which two of them meet exports a key for
 * each direction (RFC 8446, 7.5). Datagrams are sealed with it by AES-GCM and numbered, and a
 * window of numbers turns replays away, as in ESP.
 */
#include <errno.h>
#include <openssl/err.h>
#include <search.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "providers/tcp/tls.h"

enum {
	/* The kernel gives what net.core.rmem_max allows of this. */
	DATAGRAM_SPACE = 4 << 20,
	NONCE_SIZE = 12,
	TAG_SIZE = 16,
	REPLAY_WINDOW = 64,
};

static const char exporter_label[] = "EXPORTER-anydapl-datagram-1";

/* The first two fields are authenticated, and the number is the nonce. The tag follows the text. */
struct TCP_WIRE sealed {
	uint64_t id;
	tcp_be64 number;
	uint8_t text[SOFT_MAX_DATAGRAM + TAG_SIZE];
};

/* What takes one peer's datagrams. */
struct tcp_association {
	struct soft_secret secret; /* first, for compare(); `number` is the highest taken */
	uint64_t taken;		   /* bit i: `number` - i has been */
	struct cipher *cipher;	   /* NULL once its endpoint has gone */
	bool resolved;		   /* or else a connection still refers to it */
};

struct cipher {
	struct soft_cipher base;
	EVP_CIPHER_CTX *context;
	void *associations; /* a tree, by id */
};

static struct cipher *cipher_of(struct soft_cipher *base)
{
	return adapl_container_of(base, struct cipher, base);
}

static int compare(const void *left, const void *right)
{
	const struct soft_secret *a = left, *b = right;

	return (a->id > b->id) - (a->id < b->id);
}

static bool begin(EVP_CIPHER_CTX *context, const struct soft_secret *secret,
		  const struct sealed *packet, bool seals)
{
	uint8_t nonce[NONCE_SIZE] = { 0 };
	int length;

	memcpy(nonce + sizeof(nonce) - sizeof(packet->number), &packet->number,
	       sizeof(packet->number));
	return EVP_CipherInit_ex(context, NULL, NULL, secret->key, nonce, seals) &&
	       EVP_CipherUpdate(context, NULL, &length, (const uint8_t *)packet,
				offsetof(struct sealed, text));
}

/* Returns the end of the tag, or NULL. */
static uint8_t *seal(EVP_CIPHER_CTX *context, const struct soft_secret *secret,
		     struct sealed *packet, const struct msghdr *message)
{
	uint8_t *end = packet->text;
	int length;

	if (!begin(context, secret, packet, true))
		return NULL;
	for (size_t i = 0; i < message->msg_iovlen; i++, end += length)
		if (!EVP_CipherUpdate(context, end, &length, message->msg_iov[i].iov_base,
				      (int)message->msg_iov[i].iov_len))
			return NULL;
	if (!EVP_CipherFinal_ex(context, end, &length) ||
	    !EVP_CIPHER_CTX_ctrl(context, EVP_CTRL_AEAD_GET_TAG, TAG_SIZE, end))
		return NULL;
	return end + TAG_SIZE;
}

static ssize_t send_sealed(struct soft_cipher *base, int fd, struct soft_secret *secret,
			   const struct msghdr *message)
{
	struct sealed packet;
	const uint8_t *end;

	packet.id = secret->id;
	packet.number = htobe64(++secret->number);
	end = seal(cipher_of(base)->context, secret, &packet, message);
	if (!end) {
		ERR_clear_error();
		errno = EIO;
		return -1;
	}
	/* sendto() is a cancellation point. */
	return syscall(SYS_sendto, fd, &packet, end - (uint8_t *)&packet, MSG_DONTWAIT,
		       message->msg_name, message->msg_namelen);
}

static bool is_replay(const struct tcp_association *association, uint64_t number)
{
	uint64_t age = association->secret.number - number;

	return number <= association->secret.number &&
	       (age >= REPLAY_WINDOW || association->taken >> age & 1);
}

static void mark_taken(struct tcp_association *association, uint64_t number)
{
	uint64_t *highest = &association->secret.number;

	if (number > *highest) {
		association->taken = number - *highest < REPLAY_WINDOW ?
					     association->taken << (number - *highest) :
					     0;
		*highest = number;
	}
	association->taken |= UINT64_C(1) << (*highest - number);
}

/* Decrypts `size` bytes of text in place, and returns whether they are genuine and new. */
static bool unseal(struct cipher *cipher, struct sealed *packet, size_t size)
{
	struct tcp_association **found =
		tfind(&(struct soft_secret){ .id = packet->id }, &cipher->associations, compare);
	uint64_t number = be64toh(packet->number);
	EVP_CIPHER_CTX *context = cipher->context;
	uint8_t *tag = packet->text + size;
	int length;

	if (!found || is_replay(*found, number))
		return false;
	if (!begin(context, &(*found)->secret, packet, false) ||
	    !EVP_CipherUpdate(context, packet->text, &length, packet->text, (int)size) ||
	    !EVP_CIPHER_CTX_ctrl(context, EVP_CTRL_AEAD_SET_TAG, TAG_SIZE, tag) ||
	    EVP_CipherFinal_ex(context, tag, &length) <= 0) {
		ERR_clear_error();
		return false;
	}
	mark_taken(*found, number);
	return true;
}

static ssize_t receive_sealed(struct soft_cipher *base, int fd, const struct msghdr *message)
{
	const size_t overhead = offsetof(struct sealed, text) + TAG_SIZE;
	struct sealed packet;
	ssize_t size = recv(fd, &packet, sizeof(packet), MSG_DONTWAIT | MSG_TRUNC);
	size_t done = 0;

	if (size < 0)
		return size;
	if ((size_t)size < overhead || (size_t)size > sizeof(packet) ||
	    !unseal(cipher_of(base), &packet, size - overhead))
		return 0;
	for (size_t i = 0; i < message->msg_iovlen; i++) {
		size_t length = MIN(message->msg_iov[i].iov_len, size - overhead - done);

		memcpy(message->msg_iov[i].iov_base, packet.text + done, length);
		done += length;
	}
	return (ssize_t)done;
}

static void free_association(struct tcp_association *association)
{
	OPENSSL_cleanse(association, sizeof(*association));
	adapl_free(association);
}

static void drop_association(void *node)
{
	struct tcp_association *association = node;

	association->cipher = NULL;
	if (association->resolved)
		free_association(association);
}

static void destroy_cipher(struct soft_cipher *base)
{
	struct cipher *cipher = cipher_of(base);

	tdestroy(cipher->associations, drop_association);
	adapl_library_enter();
	EVP_CIPHER_CTX_free(cipher->context);
	adapl_library_leave(NULL);
	adapl_free(cipher);
}

static struct soft_cipher *new_cipher(void)
{
	struct cipher *cipher = calloc(1, sizeof(*cipher));

	if (!cipher)
		return NULL;
	cipher->base = (struct soft_cipher){ send_sealed, receive_sealed, destroy_cipher };
	cipher->context = EVP_CIPHER_CTX_new();
	if (cipher->context &&
	    EVP_CipherInit_ex(cipher->context, EVP_aes_128_gcm(), NULL, NULL, NULL, true))
		return &cipher->base;
	ERR_clear_error();
	destroy_cipher(&cipher->base);
	return NULL;
}

static bool export_secret(SSL *ssl, bool from_server, struct soft_secret *secret)
{
	const uint8_t direction = from_server;
	int result;

	secret->number = 0;
	adapl_library_enter();
	result = SSL_export_keying_material(
		ssl, (uint8_t *)secret, offsetof(struct soft_secret, number), exporter_label,
		strlen(exporter_label), &direction, sizeof(direction), true);
	adapl_library_leave(NULL);
	return result == 1;
}

bool tcp_associate(struct tcp_conn *conn)
{
	struct cipher *cipher = cipher_of(*soft_datagram_cipher(conn->soft.qp->datagram));
	struct tcp_association *association = calloc(1, sizeof(*association)), **entry = NULL;
	SSL *ssl = conn->tls->ssl;

	if (!association)
		return false;
	if (export_secret(ssl, !SSL_is_server(ssl), &association->secret))
		entry = tsearch(association, &cipher->associations, compare);
	if (!entry || *entry != association) {
		free_association(association);
		return false;
	}
	association->cipher = cipher;
	conn->tls->association = association;
	return true;
}

void tcp_dissociate(struct tcp_association *association)
{
	if (association->cipher)
		tdelete(association, &association->cipher->associations, compare);
	free_association(association);
}

static bool exchange_secrets(struct tcp_conn *conn, struct adapl_ah *ah)
{
	struct tcp_tls *tls = conn->tls;

	if ((!tls->association && !tcp_associate(conn)) || !tls->association->cipher ||
	    !export_secret(tls->ssl, SSL_is_server(tls->ssl), soft_ah_secret(ah)))
		return false;
	tls->association->resolved = true;
	tls->association = NULL;
	return true;
}

void tcp_resolve(struct tcp_conn *conn, uint16_t port, struct adapl_private_data data)
{
	union adapl_addr addr = conn->soft.conn.remote;
	struct adapl_ah *ah;

	adapl_addr_set_port(&addr, port);
	ah = soft_create_ah(port, &addr.sa, adapl_addr_size(&addr));
	if (ah && (!conn->tls || exchange_secrets(conn, ah))) {
		adapl_conn_resolved(&conn->soft.conn, ah, data);
		return;
	}
	if (ah)
		soft_free_ah(ah);
	tcp_end(conn, ADAPL_END_REFUSED);
}

/* An endpoint's number is its UDP port. */
static int open_port(struct tcp_device *dev, struct adapl_qp *qp, struct adapl_conn **conn)
{
	int fd = tcp_bound_socket(SOCK_DGRAM, dev->wildcard ? NULL : &dev->soft->dev.addr, 0), err;
	union adapl_addr name = { 0 };

	if (fd < 0) {
		adapl_log(dev->ia, ADAPL_LOG_ERROR, "no UDP socket for the endpoint: %s",
			  strerror(-fd));
		return fd == -EADDRINUSE ? EAGAIN : -fd;
	}
	setsockopt(fd, SOL_SOCKET, SO_RCVBUF, &(int){ DATAGRAM_SPACE }, sizeof(int));
	err = soft_datagram_open(dev->soft, qp, fd, tcp_local_name(fd, &name), SOFT_NETWORK, conn);
	if (err)
		close(fd);
	return err;
}

int tcp_open_datagram(struct tcp_device *dev, struct adapl_qp *qp, struct adapl_conn **conn)
{
	struct soft_cipher *cipher;
	int err;

	adapl_library_enter();
	cipher = dev->security ? new_cipher() : NULL;
	adapl_library_leave(NULL);
	err = dev->security && !cipher ? ENOMEM : open_port(dev, qp, conn);
	if (!err)
		*soft_datagram_cipher(*conn) = cipher;
	else if (cipher)
		destroy_cipher(cipher);
	return err;
}
