/* SPDX-License-Identifier: BSD-2-Clause */
/* Opening a link's poll set, and the one that stands in for a link that has only watches. */
#include <stdlib.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include <anydapl/soft/channel.h>

#include "providers/soft/engine.h"

struct default_pollset {
	struct soft_pollset soft;
	int wake_fd;
};

static struct default_pollset *default_of(struct adapl_pollset *set)
{
	return adapl_container_of(set, struct default_pollset, soft.base);
}

static int open_default(struct soft_pollset **out)
{
	struct default_pollset *set = calloc(1, sizeof(*set));
	int err;

	if (!set)
		return ENOMEM;
	set->wake_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
	if (set->wake_fd >= 0) {
		*out = &set->soft;
		return 0;
	}
	err = errno;
	adapl_free(set);
	return err;
}

bool soft_default_poll(struct adapl_pollset *set)
{
	return soft_channel_progress(soft_pollset_of(set), false);
}

void soft_default_arm(struct adapl_pollset *set, enum adapl_sleeper whom)
{
	(void)set, (void)whom;
}

int soft_default_sleep(struct adapl_pollset *set, const struct timespec *timeout)
{
	return adapl_sleep_on(-1, default_of(set)->wake_fd, timeout, NULL);
}

void soft_default_wake(struct adapl_pollset *set)
{
	adapl_eventfd_raise(default_of(set)->wake_fd);
}

int soft_open_pollset(struct soft_domain *domain, struct adapl_worker *worker,
		      struct soft_pollset **out)
{
	const struct soft_link *link = domain->link;
	unsigned int index = adapl_worker_index(worker);
	int err = link->open_pollset ? link->open_pollset(domain, worker, out) : open_default(out);
	struct soft_pollset *set;

	if (err)
		return err;
	set = *out;
	set->base.worker = worker;
	set->domain = domain;
	set->loop = adapl_worker_loop(worker);
	set->window_use = &soft_engine_of(&domain->dev->base)->window_use[index].count;
	adapl_list_init(&set->progress);
	domain->sets[index] = set;
	return 0;
}

void soft_close_pollset(struct soft_pollset *set)
{
	struct soft_domain *domain = set->domain;

	adapl_assert(!set->num_conns);
	/* A `revoke` on another worker may be reading the poll set. */
	soft_lock_windows(domain->dev);
	domain->sets[adapl_worker_index(set->base.worker)] = NULL;
	soft_unlock_windows(domain->dev);
	if (domain->link->open_pollset) {
		domain->link->close_pollset(set);
	} else {
		close(default_of(&set->base)->wake_fd);
		adapl_free(default_of(&set->base));
	}
}
