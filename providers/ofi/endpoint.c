/* SPDX-License-Identifier: BSD-2-Clause */
/* A worker's endpoint on the fabric, and its buffers. */
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/random.h>

#include "providers/ofi/fab.h"

enum {
	/* Each sender that is stopped within a packet may hold one. */
	RECEIVE_BUFFERS = 64,
	RECEIVE_BYTES = 2 << 20,
	/* For a fabric that states no limit. */
	MAX_SENDS = 8192,
};

/* Buffers with one registration: those for receives, or one peer's share of those for sends. */
struct chunk {
	struct adapl_list node;
	uint8_t *memory;
	size_t size, count;
	struct fid_mr *mr;
	struct fab_buffer buffers[];
};

static void free_chunk(struct chunk *chunk)
{
	if (chunk->mr)
		fi_close(&chunk->mr->fid);
	munmap(chunk->memory, chunk->size);
	adapl_free(chunk);
}

static int register_chunk(struct fab_endpoint *endpoint, struct chunk *chunk)
{
	int mode = endpoint->domain->info->domain_attr->mr_mode, ret;
	struct fid_mr *mr;

	if (!(mode & FI_MR_LOCAL))
		return 0;
	ret = fi_mr_reg(endpoint->fi_domain, chunk->memory, chunk->size, FI_SEND | FI_RECV, 0,
			endpoint->next_key++, 0, &mr, NULL);
	if (ret)
		return ret;
	chunk->mr = mr;
	if (!(mode & FI_MR_ENDPOINT))
		return 0;
	ret = fi_mr_bind(mr, &endpoint->ep->fid, 0);
	return ret ? ret : fi_mr_enable(mr);
}

static int add_buffers(struct fab_endpoint *endpoint, size_t count, struct adapl_list *list)
{
	struct chunk *chunk = calloc(1, sizeof(*chunk) + count * sizeof(*chunk->buffers));
	size_t each = roundup(endpoint->domain->buffer_size, 64);
	int ret;

	if (!chunk)
		return -FI_ENOMEM;
	chunk->size = count * each;
	chunk->count = count;
	chunk->memory = mmap(NULL, chunk->size, PROT_READ | PROT_WRITE,
			     MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0);
	if (chunk->memory == MAP_FAILED) {
		adapl_free(chunk);
		return -FI_ENOMEM;
	}
	/* Before Linux 5.12, a copy on write would take a pinned page from the device. */
	madvise(chunk->memory, chunk->size, MADV_DONTFORK);
	ret = register_chunk(endpoint, chunk);
	if (ret) {
		free_chunk(chunk);
		return ret;
	}
	adapl_list_add(&endpoint->chunks, &chunk->node);
	endpoint->num_chunks++;
	for (size_t i = 0; i < count; i++) {
		struct fab_buffer *buffer = &chunk->buffers[i];

		buffer->bytes = chunk->memory + i * each;
		buffer->desc = chunk->mr ? fi_mr_desc(chunk->mr) : NULL;
		buffer->is_receive = list == &endpoint->unposted;
		adapl_list_add(list, &buffer->node);
	}
	return 0;
}

struct fab_buffer *fab_get_send_buffer(struct fab_endpoint *endpoint)
{
	struct fab_buffer *buffer;

	if (adapl_unlikely(adapl_list_empty(&endpoint->free_sends)) &&
	    add_buffers(endpoint, endpoint->domain->share, &endpoint->free_sends))
		return NULL;
	buffer = fab_first_buffer(&endpoint->free_sends);
	adapl_list_del(&buffer->node);
	return buffer;
}

static bool is_unused(const struct chunk *chunk)
{
	for (size_t i = 0; i < chunk->count; i++)
		if (chunk->buffers[i].is_receive || chunk->buffers[i].peer)
			return false;
	return true;
}

void fab_trim_buffers(struct fab_endpoint *endpoint)
{
	adapl_list_for_each(node, &endpoint->chunks) {
		struct chunk *chunk = adapl_container_of(node, struct chunk, node);

		if (!fab_has_grown(endpoint) || !is_unused(chunk))
			continue;
		for (size_t i = 0; i < chunk->count; i++)
			adapl_list_del(&chunk->buffers[i].node);
		adapl_list_del(node);
		endpoint->num_chunks--;
		free_chunk(chunk);
	}
}

ssize_t fab_post_receives(struct fab_endpoint *endpoint)
{
	while (!adapl_list_empty(&endpoint->unposted)) {
		struct fab_buffer *buffer = fab_first_buffer(&endpoint->unposted);
		ssize_t ret = fi_recv(endpoint->ep, buffer->bytes, endpoint->domain->buffer_size,
				      buffer->desc, FI_ADDR_UNSPEC, &buffer->context);

		if (ret)
			return ret;
		adapl_list_del(&buffer->node);
	}
	return 0;
}

static int open_cq(struct fab_endpoint *endpoint)
{
	/* efa-direct does not keep it from overflowing. */
	size_t size = MIN(endpoint->domain->info->tx_attr->size, MAX_SENDS) + RECEIVE_BUFFERS;
	struct fi_cq_attr attr = { .size = size,
				   .format = FI_CQ_FORMAT_MSG,
				   .wait_obj = FI_WAIT_FD };
	struct fid_cq *cq;
	int fd = -1, ret = -FI_ENOSYS;

	/* The descriptor of libfabric 1.17's net stays readable. */
	if (!fab_has_layer(endpoint->domain->info, "net"))
		ret = fi_cq_open(endpoint->fi_domain, &attr, &cq, NULL);
	if (!ret && !fi_control(&cq->fid, FI_GETWAIT, &fd))
		endpoint->wait_fd = fd;
	if (ret && !adapl_is_shortage(-ret)) {
		attr.wait_obj = FI_WAIT_NONE;
		ret = fi_cq_open(endpoint->fi_domain, &attr, &cq, NULL);
	}
	endpoint->cq = ret ? NULL : cq;
	return ret;
}

/* A call that fails may leave anything in its result, so each goes through a variable. */
static int open_queues(struct fab_endpoint *endpoint)
{
	struct fi_info *info = endpoint->domain->info;
	struct fi_av_attr av_attr = { .type = info->domain_attr->av_type };
	struct fid_fabric *fabric;
	struct fid_domain *domain;
	struct fid_av *av;
	int ret = fab_lib.fabric(info->fabric_attr, &fabric, NULL);

	if (ret)
		return ret;
	endpoint->fabric = fabric;
	ret = fi_domain(fabric, info, &domain, NULL);
	if (ret)
		return ret;
	endpoint->fi_domain = domain;
	ret = fi_av_open(domain, &av_attr, &av, NULL);
	if (ret)
		return ret;
	endpoint->av = av;
	return open_cq(endpoint);
}

static int enable(struct fab_endpoint *endpoint)
{
	size_t size = FAB_MAX_ADDRESS - 1;
	struct fid_ep *ep;
	int ret = fab_create_endpoint(endpoint->fi_domain, endpoint->domain->info, &ep);

	if (ret)
		return ret;
	endpoint->ep = ep;
	ret = fi_ep_bind(ep, &endpoint->av->fid, 0);
	if (!ret)
		ret = fi_ep_bind(ep, &endpoint->cq->fid, FI_TRANSMIT | FI_RECV);
	if (!ret)
		ret = fi_enable(ep);
	if (!ret)
		ret = fi_getname(&ep->fid, endpoint->hello.address, &size);
	endpoint->hello.address_size = htole32(size);
	return ret;
}

int fab_open_endpoint(struct fab_domain *domain, struct fab_endpoint **out)
{
	size_t receives = MIN(RECEIVE_BUFFERS, RECEIVE_BYTES / domain->buffer_size);
	struct fab_endpoint *endpoint;
	/* Some providers do not survive a lack of them. */
	int ret = adapl_need_descriptors(domain->ia);

	if (ret)
		return ret;
	endpoint = malloc(sizeof(*endpoint));
	if (!endpoint)
		return ENOMEM;
	*endpoint = (struct fab_endpoint){ .domain = domain,
					   .calls = fab_next_call_counter(),
					   .wait_fd = -1,
					   .inject_size = domain->info->tx_attr->inject_size,
					   .hello = domain->hello };
	memset(endpoint->hello.address, 0, FAB_MAX_ADDRESS);
	adapl_list_init(&endpoint->chunks);
	adapl_list_init(&endpoint->free_sends);
	adapl_list_init(&endpoint->unposted);
	adapl_list_init(&endpoint->peers);
	adapl_list_init(&endpoint->idle_peers);
	adapl_list_init(&endpoint->congested);
	ret = getentropy(endpoint->hello.instance, FAB_INSTANCE_SIZE) ? -errno : 0;
	if (!ret)
		ret = open_queues(endpoint);
	if (!ret)
		ret = enable(endpoint);
	if (!ret)
		ret = add_buffers(endpoint, MIN(receives, domain->info->rx_attr->size),
				  &endpoint->unposted);
	if (!ret)
		ret = add_buffers(endpoint, endpoint->domain->share, &endpoint->free_sends);
	if (!ret)
		ret = (int)fab_post_receives(endpoint);
	if (ret && ret != -FI_EAGAIN) {
		fab_destroy_endpoint(endpoint);
		return fab_failed(domain, "open an endpoint on the fabric", ret);
	}
	fab_shm_add(endpoint);
	*out = endpoint;
	return 0;
}

static void close_regions(struct fab_endpoint *endpoint)
{
	adapl_list_for_each(node, &endpoint->chunks) {
		struct chunk *chunk = adapl_container_of(node, struct chunk, node);

		if (chunk->mr)
			fi_close(&chunk->mr->fid);
		chunk->mr = NULL;
	}
}

/* Also undoes an open that failed at any step. */
void fab_destroy_endpoint(struct fab_endpoint *endpoint)
{
	/* fi_mr(3) closes an endpoint before the regions bound to it; cxi needs the reverse. */
	if (endpoint->ep && fi_close(&endpoint->ep->fid) == -FI_EBUSY) {
		close_regions(endpoint);
		fi_close(&endpoint->ep->fid);
	}
	adapl_list_for_each(node, &endpoint->chunks)
		free_chunk(adapl_container_of(node, struct chunk, node));
	if (endpoint->cq)
		fi_close(&endpoint->cq->fid);
	if (endpoint->av)
		fi_close(&endpoint->av->fid);
	if (endpoint->fi_domain)
		fi_close(&endpoint->fi_domain->fid);
	if (endpoint->fabric)
		fi_close(&endpoint->fabric->fid);
	fab_free_peers(endpoint);
	adapl_free(endpoint->conns.headers);
	adapl_free(endpoint);
}

void fab_close_endpoint(struct fab_endpoint *endpoint)
{
	if (endpoint->shm.listed)
		fab_shm_release(endpoint);
	else
		fab_destroy_endpoint(endpoint);
}
