/* SPDX-License-Identifier: BSD-2-Clause */
/* The link's parameters and its table, and setting up its device. */
#include <errno.h>
#include <linux/membarrier.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <anydapl/valgrind.h>
#include "providers/shm/link.h"
#include "providers/shm/proc.h"
#include "providers/shm/shm.h"
#include "providers/shm/user.h"

static const struct adapl_param params[SHM_PARAMS + 1] = {
	[SHM_PARAM_SINGLE_COPY] = { "single_copy", "on", "on|off",
				    "copy between processes directly, where the kernel allows it" },
	[SHM_PARAM_PTRACER] = { "ptracer", "keep", "keep|any",
				"any: let this user's processes attach to this one despite Yama" },
	[SHM_PARAM_DIR] = { "dir", "", NULL,
			    "put sockets in this directory, not the abstract namespace" },
	[SHM_PARAM_IMMED] = { "immed", "native", "native|emulated",
			      "emulated: behave as a device without immediate data" },
	[SHM_PARAM_USERS] = { "users", "same", "same|any",
			      "whose processes may be connected with" },
};

static bool is_set(const struct adapl_config *config, int param, const char *value)
{
	return !strcmp(config->value[param], value);
}

static int check_dir(struct adapl_ia *ia, const char *dir)
{
	struct stat status;
	int err = 0;

	if (*dir && stat(dir, &status))
		err = errno;
	else if (*dir && !S_ISDIR(status.st_mode))
		err = ENOTDIR;
	if (err)
		adapl_log(ia, ADAPL_LOG_ERROR, "dir=%s: %s", dir, strerror(err));
	return err && err != ENOMEM ? EINVAL : err;
}

static void configure(struct shm_device *dev, const struct adapl_config *config)
{
	struct adapl_device *base = &dev->domain.dev->base;

	dev->dir = config->value[SHM_PARAM_DIR];
	dev->any_user = is_set(config, SHM_PARAM_USERS, "any");
	/* Valgrind would take what another process has written for uninitialised. */
	dev->single_copy = is_set(config, SHM_PARAM_SINGLE_COPY, "on") && dev->has_proc &&
			   !RUNNING_ON_VALGRIND;
	/* It fails only where there is no Yama to loosen. */
	if (is_set(config, SHM_PARAM_PTRACER, "any"))
		prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY, 0, 0, 0);
	dev->barrier = !syscall(SYS_membarrier, MEMBARRIER_CMD_REGISTER_GLOBAL_EXPEDITED, 0, 0);

	base->caps.max_conns = MIN(base->caps.max_conns, SHM_MAX_CONNS / 2);
	base->caps.max_private_data = MIN(base->caps.max_private_data, SHM_PRIVATE_DATA);
	if (is_set(config, SHM_PARAM_IMMED, "emulated"))
		base->caps.immed_size = 0;
	dev->attrs[0] = (DAT_NAMED_ATTR){ "DAT_IB_DEVICE_NAME", dev->domain.dev->name };
	dev->attrs[1] = (DAT_NAMED_ATTR){ DAT_ATTR_SECURITY, dev->any_user ? "none" : "user" };
	base->attrs = dev->attrs;
	base->num_attrs = 2;
}

static const char *explain_file_error(int err)
{
	return err == EFBIG ? "the limit on file sizes (ulimit -f) is too low" : strerror(err);
}

bool shm_falls_back(struct shm_device *dev, int err)
{
	if (!dev->shares_adapter ||
	    (err != EFBIG && err != EPERM && err != EACCES && err != ENOSYS))
		return false;
	adapl_log(dev->ia, dev->warned_of_files ? ADAPL_LOG_CM : ADAPL_LOG_WARN,
		  "using tcp in place of shared memory: cannot make a memfd: %s",
		  explain_file_error(err));
	dev->warned_of_files = true;
	return true;
}

/* With no file, the control page still holds the keys and the waiter's futex for the other link. */
static int map_control(struct shm_device *dev)
{
	void *control;
	int fd = shm_create_file("anydapl-adapter", SHM_CONTROL_SIZE, &control);

	if (fd < 0 && !shm_falls_back(dev, -fd)) {
		adapl_log(dev->ia, ADAPL_LOG_ERROR, "no shared memory for the adapter: %s",
			  explain_file_error(-fd));
		return -fd;
	}
	if (fd < 0)
		control = mmap(NULL, SHM_CONTROL_SIZE, PROT_READ | PROT_WRITE,
			       MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	if (control == MAP_FAILED)
		return errno;
	dev->control = control;
	dev->control_fd = fd < 0 ? -1 : fd;
	dev->control_size = SHM_CONTROL_SIZE;
	return 0;
}

static void unmap_control(struct shm_device *dev)
{
	munmap(dev->control, SHM_CONTROL_SIZE);
	if (shm_is_shared(dev))
		close(dev->control_fd);
}

static int init(struct shm_device *dev, const struct adapl_config *config)
{
	int err = soft_choose_address(dev->domain.dev, config->where, &dev->wildcard);

	if (!err)
		err = check_dir(dev->ia, config->value[SHM_PARAM_DIR]);
	if (!err)
		err = shm_read_user_namespace();
	if (!err)
		err = map_control(dev);
	if (err)
		return err;
	dev->control->accept_credits = SHM_ACCEPT_CREDITS;
	pthread_mutex_init(&dev->revoke_mutex, NULL);
	adapl_list_init(&dev->peers);
	adapl_list_init(&dev->listeners);
	adapl_list_init(&dev->deferred);
	dev->pid = getpid();
	err = shm_proc_init(dev);
	if (err)
		unmap_control(dev);
	else
		configure(dev, config);
	return err;
}

static int open_link(struct soft_device *soft, const struct soft_config *config,
		     struct soft_domain **out)
{
	struct shm_device *dev = calloc(1, sizeof(*dev));
	int err;

	if (!dev)
		return ENOMEM;
	dev->domain.dev = soft;
	dev->ia = soft->base.ia;
	dev->shares_adapter = config->shares_adapter;
	err = init(dev, &config->entry);
	if (err) {
		adapl_free(dev);
		return err;
	}
	soft->keys = dev->control->keys;
	*out = &dev->domain;
	return 0;
}

static void close_link(struct soft_domain *domain)
{
	struct shm_device *dev = shm_device_of(domain);

	shm_proc_destroy(dev);
	unmap_control(dev);
	adapl_free(dev);
}

bool shm_can_verify_peers(struct shm_device *dev)
{
	uid_t local = geteuid();

	if (!shm_uid_is_ambiguous(local))
		return true;
	adapl_log(dev->ia, dev->warned_of_uid ? ADAPL_LOG_CM : ADAPL_LOG_WARN,
		  "%s: our user %u also stands for every unmapped user; run as another mapped id "
		  "(unshare --map-current-user), or mount /proc if this is no user namespace",
		  dev->shares_adapter ? "using tcp in place of shared memory" :
					"refusing every peer",
		  local);
	dev->warned_of_uid = true;
	return false;
}

const struct soft_link shm_link = {
	.abi = ADAPL_TRANSPORT_ABI,
	.name = "shm",
	.params = params,
	.open = open_link,
	.close = close_link,
	.listen = shm_listen,
	.unlisten = shm_unlisten,
	.connect = shm_connect,
	.open_pollset = shm_open_pollset,
	.close_pollset = shm_close_pollset,
	.poll = shm_poll,
	.arm = shm_arm,
	.sleep = shm_sleep,
	.wake = shm_wake,
	.open_port = shm_open_port,
	.inject_send = shm_inject_send,
	.inject_write = shm_inject_write,
	.revoke = shm_revoke,
	.alloc_mem = shm_alloc_mem,
	.free_mem = shm_free_mem,
	.locate = shm_locate,
};
