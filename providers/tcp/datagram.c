/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * Datagram endpoints, on UDP. Under TLS, the connection by which two of them resolve each other
 * exports a key for each direction (RFC 8446, 7.5). Datagrams are sealed with it by AES-GCM and
 * numbered, and a window of numbers rejects replays, as in ESP.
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

/* The receive state for one peer's datagrams. */
struct tcp_association {
	struct soft_secret secret; /* first, for compare(); `number` is the highest taken */
	uint64_t taken;		   /* bit i: `number` - i has been received */
	struct port *port;	   /* NULL once its endpoint has gone */
	struct adapl_worker *worker;
	bool resolved; /* or else a connection still refers to it */
};

/* Its worker's lock covers it. */
struct port {
	struct soft_port soft;
	EVP_CIPHER_CTX *context; /* NULL with security=none */
	void *associations;	 /* a tree, by id */
};

static struct port *port_of(struct soft_port *soft)
{
	return adapl_container_of(soft, struct port, soft);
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

static ssize_t send_sealed(struct soft_port *soft, struct soft_secret *secret,
			   const struct msghdr *message)
{
	struct sealed packet;
	const uint8_t *end;

	packet.id = secret->id;
	packet.number = htobe64(++secret->number);
	end = seal(port_of(soft)->context, secret, &packet, message);
	if (!end) {
		ERR_clear_error();
		errno = EIO;
		return -1;
	}
	/* sendto() is a cancellation point. */
	return syscall(SYS_sendto, soft->watch.fd, &packet, end - (uint8_t *)&packet, MSG_DONTWAIT,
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
static bool unseal(struct port *port, struct sealed *packet, size_t size)
{
	struct tcp_association **found =
		tfind(&(struct soft_secret){ .id = packet->id }, &port->associations, compare);
	uint64_t number = be64toh(packet->number);
	EVP_CIPHER_CTX *context = port->context;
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

static ssize_t receive_sealed(struct soft_port *soft, struct msghdr *message)
{
	const size_t overhead = offsetof(struct sealed, text) + TAG_SIZE;
	struct sealed packet;
	ssize_t size = recv(soft->watch.fd, &packet, sizeof(packet), MSG_DONTWAIT | MSG_TRUNC);
	size_t done = 0;

	if (size < 0)
		return size;
	if ((size_t)size < overhead || (size_t)size > sizeof(packet) ||
	    !unseal(port_of(soft), &packet, size - overhead))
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

	association->port = NULL;
	if (association->resolved)
		free_association(association);
}

static void close_port(struct soft_port *soft)
{
	struct port *port = port_of(soft);

	close(soft->watch.fd);
	tdestroy(port->associations, drop_association);
	adapl_library_enter();
	EVP_CIPHER_CTX_free(port->context);
	adapl_library_leave(NULL);
	adapl_free(port);
}

static const struct soft_port_ops plain_ops = { .close = close_port };
static const struct soft_port_ops sealed_ops = { send_sealed, receive_sealed, close_port };

static bool start_cipher(struct port *port)
{
	bool started;

	adapl_library_enter();
	port->context = EVP_CIPHER_CTX_new();
	started = port->context &&
		  EVP_CipherInit_ex(port->context, EVP_aes_128_gcm(), NULL, NULL, NULL, true);
	if (!started)
		ERR_clear_error();
	adapl_library_leave(NULL);
	return started;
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
	struct port *port = port_of(soft_port_for(&conn->soft));
	struct tcp_association *association = calloc(1, sizeof(*association)), **entry = NULL;
	SSL *ssl = conn->tls->ssl;

	if (!association)
		return false;
	association->port = port;
	association->worker = soft_worker(&conn->soft);
	if (export_secret(ssl, !SSL_is_server(ssl), &association->secret)) {
		adapl_worker_lock(association->worker);
		entry = tsearch(association, &port->associations, compare);
		adapl_worker_unlock(association->worker);
	}
	if (!entry || *entry != association) {
		free_association(association);
		return false;
	}
	conn->tls->association = association;
	return true;
}

void tcp_dissociate(struct tcp_association *association)
{
	adapl_worker_lock(association->worker);
	if (association->port)
		tdelete(association, &association->port->associations, compare);
	adapl_worker_unlock(association->worker);
	free_association(association);
}

/* Returns NULL on failure. */
static struct adapl_ah *create_ah(struct tcp_conn *conn, uint16_t port)
{
	union adapl_addr addr = conn->soft.base.remote;
	struct soft_secret secret = { 0 };
	struct tcp_tls *tls = conn->tls;
	struct adapl_ah *ah;

	if (tls && (!tls->association || !tls->association->port ||
		    !export_secret(tls->ssl, SSL_is_server(tls->ssl), &secret)))
		return NULL;
	adapl_addr_set_port(&addr, port);
	ah = soft_create_ah(&conn->soft, port, &addr.sa, adapl_addr_size(&addr), &secret);
	OPENSSL_cleanse(&secret, sizeof(secret));
	if (ah && tls) {
		tls->association->resolved = true;
		tls->association = NULL;
	}
	return ah;
}

void tcp_resolve(struct tcp_conn *conn, uint16_t port, struct adapl_private_data data)
{
	struct adapl_ah *ah = create_ah(conn, port);

	if (ah)
		soft_resolved(&conn->soft, ah, data);
	else
		soft_end(&conn->soft, ADAPL_END_REFUSED);
}

/* An endpoint's number is its UDP port. */
int tcp_open_port(struct soft_domain *domain, uint32_t qpn, struct soft_port **out)
{
	struct tcp_device *dev = tcp_device_of(domain);
	int fd =
		adapl_socket_bound(SOCK_DGRAM, dev->wildcard ? NULL : &domain->dev->base.addr, qpn);
	union adapl_addr name = { 0 };
	struct port *port;

	if (fd < 0) {
		adapl_log(dev->ia, ADAPL_LOG_ERROR, "no UDP socket for the endpoint: %s",
			  strerror(-fd));
		return -fd;
	}
	setsockopt(fd, SOL_SOCKET, SO_RCVBUF, &(int){ DATAGRAM_SPACE }, sizeof(int));
	port = calloc(1, sizeof(*port));
	if (!port) {
		close(fd);
		return ENOMEM;
	}
	port->soft = (struct soft_port){ dev->security ? &sealed_ops : &plain_ops, domain,
					 adapl_socket_local_name(fd, &name), .watch.fd = fd };
	if (dev->security && !start_cipher(port)) {
		close_port(&port->soft);
		return ENOMEM;
	}
	*out = &port->soft;
	return 0;
}
