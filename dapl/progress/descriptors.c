/* SPDX-License-Identifier: BSD-2-Clause */
/* Finding out whether descriptors are about to run short. */
#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#include "dapl/object/ia.h"

bool adapl_has_spare_descriptors(const struct adapl_ia *ia, unsigned int count)
{
	int copies[ADAPL_MAX_SPARE];
	unsigned int made = 0;

	while (made < count && made < ADAPL_MAX_SPARE &&
	       (copies[made] = fcntl(ia->loop.epoll_fd, F_DUPFD_CLOEXEC, 0)) >= 0)
		made++;
	for (unsigned int i = 0; i < made; i++)
		close(copies[i]);
	return made == count;
}

int adapl_need_descriptors(const struct adapl_ia *ia)
{
	if (adapl_has_spare_descriptors(ia, ADAPL_MAX_SPARE))
		return 0;
	adapl_log(ia, ADAPL_LOG_ERROR, "fewer than %d descriptors are free; see ulimit -n",
		  ADAPL_MAX_SPARE);
	return EMFILE;
}
