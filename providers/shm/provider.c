/* SPDX-License-Identifier: BSD-2-Clause */
/* libdaplshm: its parameters, its device and its table of operations. */
#include <errno.h>
#include <linux/membarrier.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "providers/shm/ring.h"

enum {
	PARAM_SINGLE_COPY,
	PARAM_PTRACER,
	PARAM_USERS,
	PARAM_DIR,
	PARAM_IMMED,
	PARAMS
};

static const struct adapl_param params[PARAMS + 1] = {
	[PARAM_SINGLE_COPY] = { "single_copy", "on", "on|off",
				"copy between processes directly, where the kernel allows it" },
	[PARAM_PTRACER] = { "ptracer", "keep", "keep|any",
			    "any: let this user's processes attach to this one despite Yama" },
	[PARAM_USERS] = { "users", "same", "same|any", "whose processes may be connected with" },
	[PARAM_DIR] = { "dir", "", NULL,
			"meet in this directory instead of in the network namespace" },
	[PARAM_IMMED] = { "immed", "native", "native|emulated",
			  "emulated: behave as a device without immediate data" },
};

static bool is_set(const struct adapl_config *config, int param, const char *value)
{
	return !strcmp(config->value[param], value);
}

/* Without a /proc that numbers processes as we do, a stopped peer cannot be told from a slow one.
 */
static bool can_watch_peers(pid_t self)
{
	char link[16] = "";

	return readlink("/proc/self", link, sizeof(link) - 1) > 0 && strtol(link, NULL, 10) == self;
}

static int choose_address(struct shm_device *dev, struct adapl_ia *ia, const char *where)
{
	union adapl_addr *addr = &dev->soft.dev.addr;
	int err = where ? adapl_addr_resolve(where, true, addr) : 0;

	if (err) {
		adapl_log(ia, ADAPL_LOG_ERROR,
			  err == EADDRNOTAVAIL ?
				  "interface '%s' has no address" :
				  "'%s' is not an interface, an address or a known host",
			  where);
		return err;
	}
	dev->wildcard = !where || shm_is_wildcard(addr);
	if (dev->wildcard)
		addr->in = (struct sockaddr_in){ AF_INET, 0, { htonl(INADDR_LOOPBACK) }, { 0 } };
	return 0;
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
	return err ? EINVAL : 0;
}

static void configure(struct shm_device *dev, const struct adapl_config *config)
{
	struct adapl_device *base = &dev->soft.dev;

	dev->pid = getpid();
	dev->dir = config->value[PARAM_DIR];
	dev->any_user = is_set(config, PARAM_USERS, "any");
	dev->single_copy = is_set(config, PARAM_SINGLE_COPY, "on") && can_watch_peers(dev->pid);
	/* It fails only where there is no Yama to loosen. */
	if (is_set(config, PARAM_PTRACER, "any"))
		prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY, 0, 0, 0);
	dev->barrier = !syscall(SYS_membarrier, MEMBARRIER_CMD_REGISTER_GLOBAL_EXPEDITED, 0, 0);

	base->caps.max_conns = SHM_MAX_CONNS / 2;
	base->caps.max_private_data = SHM_PRIVATE_DATA;
	if (is_set(config, PARAM_IMMED, "emulated"))
		base->caps.immed_size = 0;
	dev->attrs[0] = (DAT_NAMED_ATTR){ "DAT_IB_DEVICE_NAME", "shm" };
	base->attrs = dev->attrs;
	base->num_attrs = 1;
}

static int create_board(struct shm_device *dev, struct adapl_ia *ia)
{
	void *board;
	int err;

	dev->board_fd = shm_create_file("anydapl-adapter", SHM_BOARD_SIZE, &board);
	if (dev->board_fd < 0) {
		adapl_log(ia, ADAPL_LOG_ERROR, "no shared memory for the adapter: %s",
			  strerror(-dev->board_fd));
		return -dev->board_fd;
	}
	dev->board = board;
	dev->board_size = SHM_BOARD_SIZE;
	err = soft_device_init(&dev->soft, ia, dev->board->keys);
	if (err) {
		munmap(board, SHM_BOARD_SIZE);
		close(dev->board_fd);
	}
	return err;
}

static int open_device(struct adapl_ia *ia, const struct adapl_config *config,
		       struct adapl_device **out)
{
	struct shm_device *dev = calloc(1, sizeof(*dev));
	int err = dev ? choose_address(dev, ia, config->where) : ENOMEM;

	if (!err)
		err = check_dir(ia, config->value[PARAM_DIR]);
	if (!err)
		err = create_board(dev, ia);
	if (err) {
		free(dev);
		return err;
	}
	dev->soft.revoke = shm_revoke;
	adapl_list_init(&dev->extents);
	adapl_list_init(&dev->peers);
	adapl_list_init(&dev->bulky);
	adapl_timer_init(&dev->sweep, shm_sweep);
	configure(dev, config);
	*out = &dev->soft.dev;
	return 0;
}

static void close_device(struct adapl_device *base)
{
	struct shm_device *dev = shm_device_of(base);

	adapl_timer_stop(&dev->sweep);
	soft_device_destroy(&dev->soft);
	munmap(dev->board, SHM_BOARD_SIZE);
	close(dev->board_fd);
	free(dev->conns);
	free(dev);
}

static const struct adapl_transport transport = {
	.abi = ADAPL_TRANSPORT_ABI,
	.name = "shm",
	.params = params,
	.open = open_device,
	.close = close_device,
	.alloc_pd = soft_alloc_pd,
	.free_pd = soft_free_pd,
	.reg_mr = shm_reg_mr,
	.dereg_mr = soft_dereg_mr,
	.alloc_mw = soft_alloc_mw,
	.free_mw = soft_free_mw,
	.alloc_mem = shm_alloc_mem,
	.free_mem = shm_free_mem,
	.direct_pointer = shm_direct_pointer,
	.create_srq = soft_create_srq,
	.destroy_srq = soft_destroy_srq,
	.listen = shm_listen,
	.unlisten = shm_unlisten,
	.connect = shm_connect,
	.accept = shm_accept,
	.reject = shm_reject,
	.disconnect = shm_disconnect,
	.free_conn = shm_free_conn,
	.open_datagram = shm_open_datagram,
	.free_ah = soft_free_ah,
	.post = soft_post,
	.post_recv = soft_post_recv,
	.post_srq = soft_post_srq,
	.poll = shm_poll,
	.arm = shm_arm,
	.sleep = shm_sleep,
	.wake = shm_wake,
};

void dat_provider_init(const DAT_PROVIDER_INFO *info, const char *instance_data)
{
	adapl_register(&transport, info, instance_data);
}

void dat_provider_fini(const DAT_PROVIDER_INFO *info)
{
	adapl_unregister(info);
}
