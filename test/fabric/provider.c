/* SPDX-License-Identifier: BSD-2-Clause */
/* The entry point, fabrics and domains. */
#include <fcntl.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "test/fabric/sim.h"

#include <rdma/providers/fi_prov.h>

const struct sim_profile *sim_profile;
static unsigned long long seed = 1;

void sim_violation(const char *format, ...)
{
	const char *path = getenv("FI_SIM_VIOLATIONS");
	char rule[200], line[300];
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(rule, sizeof(rule), format, arguments);
	va_end(arguments);
	snprintf(line, sizeof(line), "sim: violation: %s (FI_SIM_PROFILE=%s FI_SIM_SEED=%llu)\n",
		 rule, sim_profile ? sim_profile->name : "", seed);
	fputs(line, stderr);
	if (path)
		dprintf(open(path, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600), "%s", line);
	abort();
}

/* A linear congruential generator, with Knuth's constants. */
unsigned int sim_random(struct sim_domain *domain, size_t bound)
{
	domain->random = domain->random * 6364136223846793005U + 1442695040888963407U;
	return (domain->random >> 33) % bound;
}

void sim_lock(struct sim_domain *domain)
{
	pthread_mutex_lock(&domain->lock);
}

void sim_unlock(struct sim_domain *domain)
{
	pthread_mutex_unlock(&domain->lock);
}

void sim_enter(struct sim_domain *domain)
{
	if (domain->callers++ && domain->threading == FI_THREAD_DOMAIN)
		sim_violation("two threads are in a domain of FI_THREAD_DOMAIN");
	sim_lock(domain);
}

void sim_leave(struct sim_domain *domain)
{
	domain->callers--;
	sim_unlock(domain);
}

void sim_count_object(struct sim_domain *domain, int change)
{
	sim_lock(domain);
	domain->objects += change;
	sim_unlock(domain);
}

int sim_no_bind(struct fid *fid, struct fid *other, uint64_t flags)
{
	(void)fid;
	(void)other;
	(void)flags;
	return -FI_ENOSYS;
}

int sim_no_control(struct fid *fid, int command, void *argument)
{
	(void)fid;
	(void)command;
	(void)argument;
	return -FI_ENOSYS;
}

static int domain_close(struct fid *fid)
{
	struct sim_domain *domain = adapl_container_of(fid, struct sim_domain, fid.fid);

	if (domain->objects)
		sim_violation("a domain is closed before %u of its objects", domain->objects);
	domain->fabric->domains--;
	pthread_mutex_destroy(&domain->lock);
	free(domain);
	return 0;
}

static struct fi_ops domain_fid_ops = {
	.size = sizeof(domain_fid_ops),
	.close = domain_close,
	.bind = sim_no_bind,
	.control = sim_no_control,
};

static struct fi_ops_domain domain_ops = {
	.size = sizeof(domain_ops),
	.av_open = sim_av_open,
	.cq_open = sim_cq_open,
	.endpoint = sim_ep_open,
};

static int domain_open(struct fid_fabric *fid, struct fi_info *info, struct fid_domain **result,
		       void *context)
{
	struct sim_domain *domain = calloc(1, sizeof(*domain));

	if (!domain)
		return -FI_ENOMEM;
	domain->fid.fid = (struct fid){ FI_CLASS_DOMAIN, context, &domain_fid_ops };
	domain->fid.ops = &domain_ops;
	domain->fid.mr = &sim_mr_ops;
	domain->fabric = adapl_container_of(fid, struct sim_fabric, fid);
	domain->threading = info->domain_attr->threading;
	domain->mr_mode = info->domain_attr->mr_mode | sim_profile->mr_mode;
	domain->random = seed + ((uint64_t)domain->fabric->domains++ << 32);
	pthread_mutex_init(&domain->lock, NULL);
	*result = &domain->fid;
	return 0;
}

static int fabric_close(struct fid *fid)
{
	struct sim_fabric *fabric = adapl_container_of(fid, struct sim_fabric, fid.fid);

	if (fabric->domains)
		sim_violation("a fabric is closed before its domains");
	free(fabric);
	return 0;
}

static struct fi_ops fabric_fid_ops = {
	.size = sizeof(fabric_fid_ops),
	.close = fabric_close,
	.bind = sim_no_bind,
	.control = sim_no_control,
};

static struct fi_ops_fabric fabric_ops = {
	.size = sizeof(fabric_ops),
	.domain = domain_open,
	.trywait = sim_trywait,
};

static int fabric_open(struct fi_fabric_attr *attr, struct fid_fabric **result, void *context)
{
	struct sim_fabric *fabric = calloc(1, sizeof(*fabric));

	(void)attr;
	if (!fabric)
		return -FI_ENOMEM;
	fabric->fid.fid = (struct fid){ FI_CLASS_FABRIC, context, &fabric_fid_ops };
	fabric->fid.ops = &fabric_ops;
	*result = &fabric->fid;
	return 0;
}

static struct fi_provider provider = {
	.version = FI_VERSION(1, 0),
	.fi_version = FI_VERSION(FI_MAJOR_VERSION, FI_MINOR_VERSION),
	.name = "sim",
	.getinfo = sim_getinfo,
	.fabric = fabric_open,
};

__attribute__((visibility("default"))) struct fi_provider *fi_prov_ini(void);

struct fi_provider *fi_prov_ini(void)
{
	const char *name = getenv("FI_SIM_PROFILE");
	const char *number = getenv("FI_SIM_SEED");
	char *end;

	if (!name)
		return NULL;
	sim_profile = sim_find_profile(name);
	if (!sim_profile)
		sim_violation("there is no profile \"%s\"", name);
	if (number) {
		seed = strtoull(number, &end, 0);
		if (end == number || *end)
			sim_violation("the seed \"%s\" is not a number", number);
	}
	return &provider;
}
