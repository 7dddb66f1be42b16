/* SPDX-License-Identifier: BSD-2-Clause */
/* A peer that implements the shm protocol without the provider. */
#define FIXTURE_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <poll.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/un.h>
#include <unistd.h>

#include "test/shm/support.h"

union control {
	struct cmsghdr header;
	char space[CMSG_SPACE(sizeof(int))];
};

struct shm_handshake mock_handshake(enum shm_handshake_type type)
{
	const union adapl_addr loopback = { .in = { .sin_family = AF_INET,
						    .sin_addr = { htonl(INADDR_LOOPBACK) } } };

	return (struct shm_handshake){ .magic = SHM_MAGIC,
				       .version = SHM_VERSION,
				       .word_size = sizeof(void *),
				       .type = type,
				       .from = loopback,
				       .to = loopback };
}

static socklen_t name_of(DAT_CONN_QUAL qual, struct sockaddr_un *name)
{
	*name = (struct sockaddr_un){ .sun_family = AF_UNIX };
	return offsetof(struct sockaddr_un, sun_path) + 1 +
	       sprintf(name->sun_path + 1, "anydapl-127.0.0.1-%" PRIu64, (uint64_t)qual);
}

int mock_listen(DAT_CONN_QUAL qual)
{
	int fd = socket(AF_UNIX, SOCK_SEQPACKET, 0);
	struct sockaddr_un name;
	socklen_t size = name_of(qual, &name);

	EQ(bind(fd, (struct sockaddr *)&name, size), 0);
	EQ(listen(fd, 1), 0);
	return fd;
}

/* Unlike seteuid(), the system call changes only this thread, and not the adapter's. */
static void become(uid_t user)
{
	if (syscall(SYS_setresuid, -1, user, -1))
		skip("cannot become user %u: %s", user, strerror(errno));
}

int mock_connect_socket(struct side *to, uid_t user)
{
	int fd = socket(AF_UNIX, SOCK_SEQPACKET, 0);
	struct sockaddr_un name;
	socklen_t size = name_of(listen_on(to), &name);
	uid_t self = geteuid();

	become(user);
	EQ(connect(fd, (struct sockaddr *)&name, size), 0);
	become(self);
	return fd;
}

void mock_send(int socket, const void *bytes, size_t size, int file)
{
	union control control = { .header = { .cmsg_len = CMSG_LEN(sizeof(file)),
					      .cmsg_level = SOL_SOCKET,
					      .cmsg_type = SCM_RIGHTS } };
	struct iovec iov = { (void *)bytes, size };
	struct msghdr message = { .msg_iov = &iov, .msg_iovlen = 1 };

	if (file >= 0) {
		memcpy(CMSG_DATA(&control.header), &file, sizeof(file));
		message.msg_control = &control;
		message.msg_controllen = sizeof(control);
	}
	EQ(sendmsg(socket, &message, MSG_NOSIGNAL), size);
}

int mock_receive(int socket, struct shm_handshake *handshake)
{
	struct pollfd ready = { .fd = socket, .events = POLLIN };
	struct iovec iov = { handshake, sizeof(*handshake) };
	union control control;
	struct msghdr message = { .msg_iov = &iov,
				  .msg_iovlen = 1,
				  .msg_control = &control,
				  .msg_controllen = CMSG_LEN(sizeof(int)) };
	int file = -1;

	EQ(poll(&ready, 1, max_wait / 1000), 1);
	EQ(recvmsg(socket, &message, 0), sizeof(*handshake));
	if (CMSG_FIRSTHDR(&message))
		memcpy(&file, CMSG_DATA(&control.header), sizeof(file));
	return file;
}

int mock_file(size_t size, unsigned int flags, int seals)
{
	int file = memfd_create("mock", MFD_ALLOW_SEALING | flags);

	if (file < 0)
		skip("no such memfd: %s", strerror(errno));
	EQ(ftruncate(file, (off_t)size), 0);
	EQ(fcntl(file, F_ADD_SEALS, seals), 0);
	return file;
}

static void *map_and_close(int file, size_t size)
{
	void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);

	CHECK(memory != MAP_FAILED);
	close(file);
	return memory;
}

struct mock mock_connect(struct side *to, uid_t user)
{
	const struct shm_handshake request = mock_handshake(SHM_REQUEST);
	struct mock mock = { .socket = mock_connect_socket(to, user) };
	int file = mock_file(SHM_SEGMENT_SIZE, 0, F_SEAL_SHRINK);

	mock_send(mock.socket, &request, sizeof(request), file);
	mock.segment = map_and_close(file, SHM_SEGMENT_SIZE);
	OK(dat_cr_accept(expect_request(to->cr_evd), to->ep, 0, NULL));
	expect_connection(to->conn_evd, DAT_CONNECTION_EVENT_ESTABLISHED, to->ep);
	file = mock_receive(mock.socket, &mock.answer);
	EQ(mock.answer.type, SHM_ACCEPT);
	if (file >= 0)
		mock.control = map_and_close(file, SHM_CONTROL_SIZE);
	return mock;
}

void mock_close(struct mock mock)
{
	close(mock.socket);
	munmap(mock.segment, SHM_SEGMENT_SIZE);
	if (mock.control)
		munmap(mock.control, SHM_CONTROL_SIZE);
}
