/* SPDX-License-Identifier: BSD-2-Clause */
/* Socket names: abstract ones, or files in the directory that `dir=` names. */
#include <errno.h>
#include <fcntl.h>
#include <ifaddrs.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "providers/shm/shm.h"

static int compose(const struct shm_device *dev, const char *what, uint64_t number,
		   struct shm_name *name)
{
	/* An abstract name starts with a zero byte, and a path ends with one. */
	char *path = name->un.sun_path + !*dev->dir;
	int length;

	name->un = (struct sockaddr_un){ .sun_family = AF_UNIX };
	length = snprintf(path, sizeof(name->un.sun_path) - 1, "%s%sanydapl-%s-%" PRIu64, dev->dir,
			  *dev->dir ? "/" : "", what, number);
	if ((size_t)length >= sizeof(name->un.sun_path) - 1) {
		adapl_log(dev->ia, ADAPL_LOG_ERROR, "dir=%s is too long for the name of a socket",
			  dev->dir);
		return ENAMETOOLONG;
	}
	name->size = offsetof(struct sockaddr_un, sun_path) + 1 + length;
	return 0;
}

int shm_service_name(const struct shm_device *dev, const union adapl_addr *addr, DAT_CONN_QUAL qual,
		     struct shm_name *name)
{
	return compose(dev, addr ? adapl_addr_text(addr).text : "any", qual, name);
}

int shm_port_name(const struct shm_device *dev, uint32_t qpn, struct shm_name *name)
{
	return compose(dev, "datagram", qpn, name);
}

/* A file outlives a process that was killed. */
static bool remove_if_stale(int type, const struct shm_name *name)
{
	int fd =
		name->un.sun_path[0] ? socket(AF_UNIX, type | SOCK_CLOEXEC | SOCK_NONBLOCK, 0) : -1;
	struct stat status;
	bool stale;

	if (fd < 0)
		return false;
	if (!connect(fd, (const struct sockaddr *)&name->un, name->size)) {
		shm_close_socket(fd);
		return false;
	}
	stale = errno == ECONNREFUSED;
	close(fd);
	return stale && !lstat(name->un.sun_path, &status) && S_ISSOCK(status.st_mode) &&
	       !unlink(name->un.sun_path);
}

int shm_lock_names(const struct shm_device *dev)
{
	int fd = *dev->dir ? open(dev->dir, O_RDONLY | O_DIRECTORY | O_CLOEXEC) : -1;
	uint64_t deadline = adapl_now() + 1000 * ADAPL_MS;

	/* A holder that is stopped must not keep everyone else from listening. */
	while (fd >= 0 && flock(fd, LOCK_EX | LOCK_NB) && errno == EWOULDBLOCK &&
	       adapl_now() < deadline)
		adapl_short_sleep();
	return fd;
}

static int try_bind(int fd, const struct shm_name *name)
{
	return bind(fd, (const struct sockaddr *)&name->un, name->size) ? errno : 0;
}

int shm_bind(const struct shm_device *dev, int type, const struct shm_name *name)
{
	int fd = socket(AF_UNIX, type | SOCK_CLOEXEC | SOCK_NONBLOCK, 0), err;

	if (fd < 0)
		return -errno;
	err = try_bind(fd, name);
	if (err == EADDRINUSE && remove_if_stale(type, name))
		err = try_bind(fd, name);
	if (err) {
		close(fd);
		return -err;
	}
	if (*dev->dir && dev->any_user)
		chmod(name->un.sun_path, 0666);
	return fd;
}

void shm_unbind(const struct shm_name *name)
{
	if (name->un.sun_path[0])
		unlink(name->un.sun_path);
}

/* Loopback counts even where its interface is down, as it is in a new network namespace. */
bool shm_is_local(const union adapl_addr *addr)
{
	struct ifaddrs *list;
	bool found = false;

	if (adapl_addr_is_loopback(addr) || adapl_addr_is_wildcard(addr))
		return true;
	if (getifaddrs(&list))
		return false;
	for (const struct ifaddrs *entry = list; entry && !found; entry = entry->ifa_next) {
		const union adapl_addr *local = (const union adapl_addr *)entry->ifa_addr;

		found = local && adapl_addr_equal(local, addr);
	}
	freeifaddrs(list);
	return found;
}
