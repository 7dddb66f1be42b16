/* SPDX-License-Identifier: BSD-2-Clause */
/* The link's parameters, and setting up its device. */
#include <errno.h>
#include <linux/membarrier.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "dapl/util/valgrind.h"
#include "providers/shm/proc.h"
#include "providers/shm/ring.h"
#include "providers/soft/user.h"

const struct adapl_param shm_params[SHM_PARAMS + 1] = {
	[SHM_PARAM_SINGLE_COPY] = { "single_copy", "on", "on|off",
				    "copy between processes directly, where the kernel allows it" },
	[SHM_PARAM_PTRACER] = { "ptracer", "keep", "keep|any",
				"any: let this user's processes attach to this one despite Yama" },
	[SHM_PARAM_DIR] = { "dir", "", NULL,
			    "meet in this directory instead of in the network namespace" },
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
	struct adapl_device *base = &dev->soft.dev;

	dev->dir = config->value[SHM_PARAM_DIR];
	dev->any_user = is_set(config, SHM_PARAM_USERS, "any");
	/* Valgrind would take what another process has written for uninitialised. */
	dev->single_copy = is_set(config, SHM_PARAM_SINGLE_COPY, "on") && dev->has_proc &&
			   !RUNNING_ON_VALGRIND;
	/* It fails only where there is no Yama to loosen. */
	if (is_set(config, SHM_PARAM_PTRACER, "any"))
		prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY, 0, 0, 0);
	dev->barrier = !syscall(SYS_membarrier, MEMBARRIER_CMD_REGISTER_GLOBAL_EXPEDITED, 0, 0);

	base->caps.max_conns = SHM_MAX_CONNS / 2;
	base->caps.max_private_data = SHM_PRIVATE_DATA;
	if (is_set(config, SHM_PARAM_IMMED, "emulated"))
		base->caps.immed_size = 0;
	dev->attrs[0] = (DAT_NAMED_ATTR){ "DAT_IB_DEVICE_NAME", "shm" };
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
	if (!dev->has_fallback || (err != EFBIG && err != EPERM && err != EACCES && err != ENOSYS))
		return false;
	adapl_log(dev->soft.dev.ia, dev->warned_of_files ? ADAPL_LOG_CM : ADAPL_LOG_WARN,
		  "using tcp in place of shared memory: cannot make a memfd: %s",
		  explain_file_error(err));
	dev->warned_of_files = true;
	return true;
}

/* With no file, the board still holds the keys and the waiter's futex for the other link. */
static int map_control(struct shm_device *dev)
{
	void *control;
	int fd = shm_create_file("anydapl-adapter", SHM_CONTROL_SIZE, &control);

	if (fd < 0 && !shm_falls_back(dev, -fd)) {
		adapl_log(dev->soft.dev.ia, ADAPL_LOG_ERROR, "no shared memory for the adapter: %s",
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

static int create_control(struct shm_device *dev, struct adapl_ia *ia)
{
	int err;

	dev->soft.dev.ia = ia;
	err = map_control(dev);
	if (err)
		return err;
	err = soft_device_init(&dev->soft, ia, dev->control->keys);
	if (err)
		unmap_control(dev);
	return err;
}

int shm_device_init(struct shm_device *dev, struct adapl_ia *ia, const struct adapl_config *config)
{
	int err = soft_choose_address(ia, config->where, &dev->soft.dev.addr, &dev->wildcard);

	if (!err)
		err = check_dir(ia, config->value[SHM_PARAM_DIR]);
	if (!err)
		err = soft_read_user_namespace();
	if (!err)
		err = create_control(dev, ia);
	if (err)
		return err;
	dev->soft.revoke = shm_revoke;
	dev->control->accept_credits = SHM_ACCEPT_CREDITS;
	adapl_list_init(&dev->peers);
	adapl_list_init(&dev->listeners);
	adapl_list_init(&dev->deferred);
	adapl_list_init(&dev->waiting);
	adapl_list_init(&dev->bulk_users);
	adapl_timer_init(&dev->trim, shm_trim);
	dev->pid = getpid();
	err = shm_proc_init(dev);
	if (err)
		shm_device_destroy(dev);
	else
		configure(dev, config);
	return err;
}

bool shm_can_verify_peers(struct shm_device *dev)
{
	uid_t own = geteuid();

	if (!soft_uid_is_ambiguous(own))
		return true;
	adapl_log(dev->soft.dev.ia, dev->warned_of_uid ? ADAPL_LOG_CM : ADAPL_LOG_WARN,
		  "%s: our user %u also stands for every unmapped user; run as another mapped id "
		  "(unshare --map-current-user), or mount /proc if this is no user namespace",
		  dev->has_fallback ? "using tcp in place of shared memory" : "refusing every peer",
		  own);
	dev->warned_of_uid = true;
	return false;
}

void shm_device_destroy(struct shm_device *dev)
{
	adapl_timer_stop(&dev->trim);
	shm_proc_destroy(dev);
	soft_device_destroy(&dev->soft);
	unmap_control(dev);
	adapl_free(dev->conns);
}
