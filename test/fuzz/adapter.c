/* SPDX-License-Identifier: BSD-2-Clause */
/* Adapters for fuzzing: the target ends their threads, and does that work when the input says. */
#include <dlfcn.h>
#include <sched.h>
#include <sys/eventfd.h>

#include <dat2/dat_registry.h>

#include "dapl/object/ia.h"
#include "test/fuzz/pair.h"

static void register_entry(const DAT_PROVIDER_INFO *info, const char *library,
			   const char *parameters)
{
	void *handle = dlopen(library, RTLD_NOW);

	REQUIRE(handle);
	((DAT_PROVIDER_INIT_FUNC)dlsym(handle, DAT_PROVIDER_INIT_FUNC_STR))(info, parameters);
}

/* The core does not export its own. One EVD serves all endpoints here, so there is one worker. */
static void lock(struct adapl_loop *loop)
{
	if (loop->worker) {
		while (!adapl_try_lock(&loop->worker->lock))
			sched_yield();
	} else {
		pthread_mutex_lock(&loop->ia->mutex);
		loop->ia->owner = pthread_self();
	}
}

static void unlock(struct adapl_loop *loop)
{
	if (loop->worker) {
		adapl_unlock(&loop->worker->lock);
	} else {
		loop->ia->owner = 0;
		pthread_mutex_unlock(&loop->ia->mutex);
	}
}

static struct adapl_worker *worker_of(const struct adapter *adapter)
{
	REQUIRE(adapter->core->num_workers == 2);
	return adapter->core->workers[1];
}

static void end_thread(struct adapl_loop *loop)
{
	lock(loop);
	loop->stopping = true;
	unlock(loop);
	REQUIRE(!eventfd_write(loop->wakeup.fd, 1));
	REQUIRE(!pthread_join(loop->thread, NULL));
}

void adapter_open(struct adapter *adapter, const char *library, const char *parameters)
{
	static unsigned int count;
	DAT_PROVIDER_INFO info = { "", DAT_VERSION_MAJOR, DAT_VERSION_MINOR, DAT_TRUE };
	DAT_EVD_HANDLE async_evd = DAT_EVD_ASYNC_EXISTS;
	DAT_PSP_HANDLE psp;

	snprintf(info.ia_name, sizeof(info.ia_name), "fuzzed%u", count++);
	register_entry(&info, library, parameters);
	REQUIRE(!dat_ia_open(info.ia_name, 1, &async_evd, &adapter->ia));
	REQUIRE(!dat_pz_create(adapter->ia, &adapter->pz));
	REQUIRE(!dat_pz_create(adapter->ia, &adapter->other_pz));
	REQUIRE(!dat_evd_create(adapter->ia, 2 * MAX_POSTS, NULL,
				DAT_EVD_CR_FLAG | DAT_EVD_CONNECTION_FLAG | DAT_EVD_DTO_FLAG |
					DAT_EVD_RMR_BIND_FLAG,
				&adapter->evd));
	REQUIRE(!dat_lmr_create(
		adapter->ia, DAT_MEM_TYPE_VIRTUAL, (DAT_REGION_DESCRIPTION){ .for_va = arena },
		ARENA_SIZE, adapter->pz,
		DAT_MEM_PRIV_LOCAL_READ_FLAG | DAT_MEM_PRIV_LOCAL_WRITE_FLAG, DAT_VA_TYPE_VA,
		&adapter->arena_lmr, &adapter->arena_context, NULL, NULL, NULL));
	REQUIRE(!dat_psp_create_any(adapter->ia, &adapter->qual, adapter->evd,
				    DAT_PSP_CONSUMER_FLAG, &psp));
	adapter->core = ((struct adapl_object *)adapter->pz)->ia;
	end_thread(&adapter->core->loop);
	end_thread(&worker_of(adapter)->loop);
}

static bool serve(struct adapl_loop *loop)
{
	int count = epoll_wait(loop->epoll_fd, loop->batch, ADAPL_WATCH_BATCH, 0);
	bool worked;

	lock(loop);
	loop->batch_size = count;
	for (int i = 0; i < count; i++) {
		struct adapl_watch *watch = loop->batch[i].data.ptr;

		if (watch && watch->ready)
			watch->ready(watch, loop->batch[i].events);
	}
	loop->batch_size = 0;
	worked = loop->worker ? loop->worker->poll(loop->worker->pollset) : loop->serve(loop);
	unlock(loop);
	return worked || count > 0;
}

bool adapter_serve(struct adapter *adapter)
{
	bool worked = serve(&adapter->core->loop);

	return serve(&worker_of(adapter)->loop) || worked;
}

static struct adapl_timer *earliest_timer(struct adapl_loop *loop)
{
	struct adapl_timer *timer = NULL;

	for (size_t i = 0; i < ADAPL_TIMER_BUCKETS && !timer; i++) {
		adapl_list_for_each(node, &loop->timers.buckets[i].timers) {
			struct adapl_timer *other =
				adapl_container_of(node, struct adapl_timer, node);

			if (!timer || other->due < timer->due)
				timer = other;
		}
	}
	return timer;
}

void adapter_expire_timer(struct adapter *adapter)
{
	struct adapl_loop *loop = &adapter->core->loop;
	struct adapl_timer *timer = earliest_timer(loop);
	struct adapl_timer *other = earliest_timer(&worker_of(adapter)->loop);

	if (!timer || (other && other->due < timer->due)) {
		timer = other;
		loop = &worker_of(adapter)->loop;
	}
	if (!timer)
		return;
	lock(loop);
	adapl_list_del(&timer->node);
	timer->expired(timer);
	unlock(loop);
}

void adapter_set_polled(struct adapter *adapter, bool polled)
{
	struct adapl_worker *worker = worker_of(adapter);

	lock(&worker->loop);
	/* In polling mode, only the thread would make the core arm again. */
	worker->progress.polled = true;
	worker->progress.unarmed = polled;
	adapter->core->ops->arm(worker->pollset, polled ? ADAPL_WAKE_NOBODY : ADAPL_WAKE_THREAD);
	unlock(&worker->loop);
}
