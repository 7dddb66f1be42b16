/* SPDX-License-Identifier: BSD-2-Clause */
/* Fuzzes the iWARP receive path: a relay on loopback that alters handshakes and frames. */
#include <arpa/inet.h>
#include <errno.h>
#include <isa-l/crc.h>
#include <netinet/tcp.h>
#include <string.h>
#include <sys/param.h>

#include "providers/tcp/wire.h"
#include "test/fuzz/pair.h"

enum {
	MAX_HELD = 64,
	MAX_FRAME = sizeof(tcp_be16) + UINT16_MAX + MPA_MAX_TRAILER,
	/* Makes a message of a few hundred bytes take several frames. */
	SMALL_MSS = 150,
};

/* A handshake, or a frame without its padding and CRC. */
struct unit {
	uint8_t *bytes;
	size_t size;
	bool handshake;
};

/* What one end sends. */
static struct stream {
	int fd;
	bool greeted, ended, passed_end;
	uint8_t in[2 * MAX_FRAME], out[MAX_FRAME];
	size_t in_size, out_start, out_end;
	struct unit held[MAX_HELD];
	unsigned int count;
} streams[2];

static int listeners[2] = { -1, -1 }, listener;
static struct sockaddr_in responder;
static bool small_frames;

const char link_library[] = "libdapltcp.so.2";
const char *const link_parameters[VARIANTS] = { "127.0.0.1 security=none crc=off",
						"127.0.0.1 security=none",
						"127.0.0.1 security=none crc=off mpa=1" };

static struct sockaddr_in loopback(uint16_t port)
{
	return (struct sockaddr_in){ AF_INET, htons(port), { htonl(INADDR_LOOPBACK) }, { 0 } };
}

/* Closing it resets it, so that no port is left waiting. */
static int new_socket(void)
{
	int fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);

	REQUIRE(fd >= 0);
	setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){ true }, sizeof(int));
	setsockopt(fd, SOL_SOCKET, SO_LINGER, &(struct linger){ true, 0 }, sizeof(struct linger));
	if (small_frames) {
		setsockopt(fd, IPPROTO_TCP, TCP_MAXSEG, &(int){ SMALL_MSS }, sizeof(int));
		setsockopt(fd, SOL_SOCKET, SO_RCVBUF, &(int){ 8192 }, sizeof(int));
	}
	return fd;
}

DAT_CONN_QUAL link_open(const unsigned int variant[2], DAT_CONN_QUAL qual)
{
	struct sockaddr_in name = loopback(0);

	(void)variant;
	small_frames = take() & 1;
	if (listeners[small_frames] < 0) {
		listeners[small_frames] = new_socket();
		REQUIRE(!bind(listeners[small_frames], (struct sockaddr *)&name, sizeof(name)));
		REQUIRE(!listen(listeners[small_frames], SOMAXCONN));
	}
	listener = listeners[small_frames];
	REQUIRE(!getsockname(listener, (struct sockaddr *)&name, &(socklen_t){ sizeof(name) }));
	responder = loopback(qual);
	for (struct stream *s = streams; s < streams + 2; s++) {
		s->fd = -1;
		s->greeted = s->ended = s->passed_end = false;
		s->in_size = s->out_start = s->out_end = 0;
	}
	return ntohs(name.sin_port);
}

static bool is_connected(void)
{
	if (streams[0].fd >= 0)
		return true;
	streams[0].fd = accept4(listener, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);
	if (streams[0].fd < 0)
		return false;
	streams[1].fd = new_socket();
	REQUIRE(!connect(streams[1].fd, (struct sockaddr *)&responder, sizeof(responder)) ||
		errno == EINPROGRESS);
	return true;
}

/* The new bytes are zero. A handshake's length is kept true, unless a later step alters it. */
static void resize(struct unit *unit, size_t size)
{
	unit->bytes = realloc(unit->bytes, size);
	REQUIRE(unit->bytes);
	if (size > unit->size)
		memset(unit->bytes + unit->size, 0, size - unit->size);
	unit->size = size;
	if (unit->handshake && size >= sizeof(struct mpa_header))
		((struct mpa_header *)unit->bytes)->length =
			htobe16(size - sizeof(struct mpa_header));
}

static struct unit *insert(struct stream *s, struct unit *at, struct unit copy)
{
	if (s->count == MAX_HELD)
		return NULL;
	memmove(at + 1, at, (s->held + s->count++ - at) * sizeof(*at));
	*at = (struct unit){ malloc(copy.size), copy.size, copy.handshake };
	REQUIRE(at->bytes);
	memcpy(at->bytes, copy.bytes, copy.size);
	return at;
}

static void drop(struct stream *s, struct unit *unit)
{
	free(unit->bytes);
	memmove(unit, unit + 1, (s->held + --s->count - unit) * sizeof(*unit));
}

static void collect(struct stream *s)
{
	size_t room = sizeof(s->in) - s->in_size, at = 0;
	ssize_t got = room && !s->ended ? recv(s->fd, s->in + s->in_size, room, 0) : 0;

	s->ended |= room && (!got || (got < 0 && errno != EAGAIN));
	s->in_size += MAX(got, 0);
	while (s->in_size - at >= sizeof(struct mpa_header)) {
		uint8_t *bytes = s->in + at;
		tcp_be16 length = s->greeted ? ((struct ddp_header *)bytes)->length :
					       ((struct mpa_header *)bytes)->length;
		size_t size =
			be16toh(length) + (s->greeted ? sizeof(length) : sizeof(struct mpa_header));
		size_t whole = s->greeted ? mpa_frame_size(length) : size;

		if (whole > s->in_size - at ||
		    !insert(s, s->held + s->count, (struct unit){ bytes, size, !s->greeted }))
			break;
		s->greeted = true;
		at += whole;
	}
	s->in_size -= at;
	memmove(s->in, s->in + at, s->in_size);
}

/* Moves the first unit to `out`, if that is free. A frame gets its true length and a good CRC. */
static bool load(struct stream *s)
{
	const struct unit *unit = s->held;

	if (s->out_start < s->out_end || !s->count)
		return s->out_start < s->out_end;
	memcpy(s->out, unit->bytes, unit->size);
	s->out_start = 0;
	s->out_end = unit->size;
	if (!unit->handshake) {
		tcp_be16 length = htobe16(unit->size - sizeof(length));
		int summed = (int)(mpa_frame_size(length) - sizeof(tcp_le32));

		*(tcp_be16 *)s->out = length;
		memset(s->out + unit->size, 0, summed - unit->size);
		*(tcp_le32 *)(s->out + summed) = htole32(~crc32_iscsi(s->out, summed, UINT32_MAX));
		s->out_end = summed + sizeof(tcp_le32);
	}
	drop(s, s->held);
	return true;
}

static int receiver_of(const struct stream *s)
{
	return streams[s == streams].fd;
}

static bool pass_on(struct stream *s, size_t most)
{
	size_t size = load(s) ? MIN(most, s->out_end - s->out_start) : 0;
	ssize_t sent = size ? send(receiver_of(s), s->out + s->out_start, size, MSG_NOSIGNAL) : 0;

	s->out_start += sent < 0 && errno != EAGAIN ? size : (size_t)MAX(sent, 0);
	return sent > 0;
}

bool link_carry(void)
{
	bool moved = false;

	for (struct stream *s = streams; s < streams + 2 && is_connected(); s++) {
		collect(s);
		while (pass_on(s, SIZE_MAX))
			moved = true;
		if (s->ended && !s->passed_end && !load(s)) {
			shutdown(receiver_of(s), SHUT_WR);
			s->passed_end = moved = true;
		}
	}
	return moved;
}

/* Makes two valid segments of one. */
static void split(struct stream *s, struct unit *first)
{
	struct ddp_header *header = (struct ddp_header *)first->bytes, *next;
	size_t start, length = take();
	struct unit *second;

	if (first->handshake || first->size < sizeof(*header) || !insert(s, first + 1, *first))
		return;
	start = ddp_header_size(header);
	length = first->size - start - MIN(length, first->size - start);
	second = first + 1;
	second->size -= length;
	memmove(second->bytes + start, second->bytes + start + length, second->size - start);
	next = (struct ddp_header *)second->bytes;
	if (header->ddp & DDP_TAGGED)
		next->to = htobe64(be64toh(header->to) + length);
	else
		next->offset = htobe32(be32toh(header->offset) + length);
	header->ddp &= ~DDP_LAST;
	first->size = start + length;
}

static void tamper_with_unit(struct stream *s, struct unit *unit, uint8_t how)
{
	if (how < 4)
		alter(unit->bytes, unit->size, true);
	else if (how == 4)
		resize(unit, sizeof(tcp_be16) + take_length() % UINT16_MAX);
	else if (how == 5)
		split(s, unit);
	else if (how == 6)
		insert(s, s->held + s->count, *unit);
	else
		drop(s, unit);
}

static void invent_frame(struct stream *s)
{
	uint8_t bytes[UINT8_MAX + sizeof(tcp_be16)] = { 0 };
	size_t size = sizeof(tcp_be16) + take() % 80;

	for (size_t i = sizeof(tcp_be16); i < size; i++)
		bytes[i] = take();
	insert(s, s->held + s->count, (struct unit){ bytes, size, false });
}

void link_tamper(unsigned int sender)
{
	struct stream *s = &streams[sender];
	uint8_t choice = take(), how = choice % 16;

	if (!is_connected())
		return;
	collect(s);
	if (how < 8 && s->count)
		tamper_with_unit(s, &s->held[choice / 16 % s->count], how);
	else if (how == 8 || how == 9)
		invent_frame(s);
	else if (how == 10 && load(s))
		alter(s->out + s->out_start, s->out_end - s->out_start, true);
	else if (how == 11)
		shutdown(receiver_of(s), SHUT_WR);
	else if (how == 12) /* resets it */
		(void)!connect(receiver_of(s), &(struct sockaddr){ .sa_family = AF_UNSPEC },
			       sizeof(struct sockaddr));
	else if (how > 12)
		pass_on(s, 1 + take());
}

void link_close(void)
{
	int fd;

	for (struct stream *s = streams; s < streams + 2; s++) {
		while (s->count)
			drop(s, s->held);
		if (s->fd >= 0)
			close(s->fd);
	}
	while ((fd = accept4(listener, NULL, NULL, SOCK_CLOEXEC)) >= 0)
		close(fd);
}
