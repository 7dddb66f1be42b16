/* SPDX-License-Identifier: BSD-2-Clause */
/* Shared files, and the shareable memory that follows the control page. */
#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <sys/sysinfo.h>
#include <unistd.h>

#include "providers/shm/shm.h"

struct extent {
	struct adapl_span span;
	uint64_t place;
};

static void *map(int fd, size_t size, uint64_t offset)
{
	void *addr = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, (off_t)offset);

	return addr == MAP_FAILED ? NULL : addr;
}

/* A forked child has no use for a segment or a control page, and would keep it alive. */
static void *map_dontfork(int fd, size_t size)
{
	void *addr = map(fd, size, 0);

	if (addr)
		madvise(addr, size, MADV_DONTFORK);
	return addr;
}

/* Past the limit on file sizes, ftruncate() would raise a signal that ends the process. */
static int grow(int fd, uint64_t size)
{
	struct rlimit limit;

	if (!getrlimit(RLIMIT_FSIZE, &limit) && size > limit.rlim_cur)
		return EFBIG;
	return ftruncate(fd, (off_t)size) ? errno : 0;
}

int shm_create_file(const char *name, size_t size, void **addr)
{
	int fd = memfd_create(name, MFD_CLOEXEC | MFD_ALLOW_SEALING), err;

	if (fd < 0)
		return -errno;
	err = grow(fd, size);
	if (!err && fcntl(fd, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_SEAL))
		err = errno;
	if (!err) {
		*addr = map_dontfork(fd, size);
		if (*addr)
			return fd;
		err = errno;
	}
	close(fd);
	return -err;
}

/* Touching a page past the end of a file, or a huge page that cannot be had, raises SIGBUS. */
void *shm_map_file(int fd, size_t size)
{
	int seals = fcntl(fd, F_GET_SEALS);
	struct statfs system;
	struct stat status;

	/*
	 * The seals come first, since an untrusted peer's file system could block fstatfs() for
	 * ever.
	 */
	if (seals < 0 || fstatfs(fd, &system) || system.f_type != TMPFS_MAGIC)
		return NULL;
	if (!(seals & F_SEAL_SHRINK) || fstat(fd, &status) || status.st_size < (off_t)size)
		return NULL;
	return map_dontfork(fd, size);
}

/* The file is sparse, so the kernel would not refuse even what it could never provide. */
static bool fits_in_memory(size_t length)
{
	struct sysinfo info;

	return !sysinfo(&info) && length / info.mem_unit <= info.totalram + info.totalswap;
}

int shm_alloc_mem(struct soft_domain *domain, size_t length, void **addr)
{
	struct shm_device *dev = shm_device_of(domain);
	struct extent *extent;

	if (!shm_is_shared(dev) || length > SHM_MAX_FILE_SIZE - dev->control_size ||
	    !fits_in_memory(length) || grow(dev->control_fd, dev->control_size + length))
		return ENOMEM;
	/* Even after a failure: the file cannot shrink. */
	dev->control_size += length;
	extent = malloc(sizeof(*extent));
	if (!extent)
		return ENOMEM;
	extent->place = dev->control_size - length;
	extent->span = (struct adapl_span){ map(dev->control_fd, length, extent->place), length };
	if (extent->span.addr && adapl_span_add(&dev->extents, &extent->span)) {
		dev->control->allocated += length;
		*addr = extent->span.addr;
		return 0;
	}
	if (extent->span.addr)
		munmap(extent->span.addr, length);
	adapl_free(extent);
	return ENOMEM;
}

/* The one that holds all of the range. */
static struct extent *find_extent(struct shm_device *dev, void *addr, size_t length)
{
	struct adapl_span *span = adapl_span_find(&dev->extents, addr, 1);

	if (!span || length > span->length - ((uintptr_t)addr - (uintptr_t)span->addr))
		return NULL;
	return adapl_container_of(span, struct extent, span);
}

void shm_free_mem(struct soft_domain *domain, void *addr, size_t length)
{
	struct shm_device *dev = shm_device_of(domain);
	struct extent *extent = find_extent(dev, addr, length);

	madvise(addr, length, MADV_REMOVE);
	munmap(addr, length);
	dev->control->freed += length;
	adapl_span_remove(&dev->extents, &extent->span);
	adapl_free(extent);
}

uint64_t shm_locate(struct soft_domain *domain, void *addr, size_t length)
{
	const struct extent *extent = find_extent(shm_device_of(domain), addr, length);

	return extent ? extent->place + ((char *)addr - (char *)extent->span.addr) : 0;
}
