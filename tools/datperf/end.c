/* SPDX-License-Identifier: BSD-2-Clause */
/* Creates and frees the DAT objects of one end, and reports its failures. */
#include <err.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "tools/common/names.h"
#include "tools/common/server.h"
#include "tools/datperf/end.h"

enum {
	SPARE_EVENTS = 8
};

void perf_dat_failed(const char *call, DAT_RETURN ret)
{
	errx(EXIT_FAILURE, "%s: %s", call, tool_status_name(ret).text);
}

void perf_timed_out(const struct perf_end *end)
{
	errx(EXIT_FAILURE, "the %s has been silent for %g s", end->peer,
	     (double)end->timeout_ns / NS_PER_S);
}

void perf_peer_lost(const struct perf_end *end)
{
	errx(EXIT_FAILURE, "lost the connection to the %s", end->peer);
}

static bool attr_is(const DAT_PROVIDER_ATTR *attr, const char *name, const char *value)
{
	const char *found = dat_ext_provider_attr(attr, name);

	return found && !strcmp(found, value);
}

static void query(struct perf_end *end)
{
	DAT_PROVIDER_ATTR attr = { 0 };

	perf_check("dat_ia_query", dat_ia_query(end->ia, NULL, DAT_IA_FIELD_ALL, &end->ia_attr,
						DAT_PROVIDER_FIELD_ALL, &attr));
	/* Other vendors' providers have only the older flag. */
	end->immed_mode = dat_ext_provider_attr(&attr, DAT_ATTR_IMMED_DATA_MODE);
	if (!end->immed_mode)
		end->immed_mode =
			attr_is(&attr, DAT_IB_ATTR_IMMED_DATA, "TRUE") ? "native" : "none";
	end->features = (struct perf_features){
		.send_waits = attr_is(&attr, DAT_ATTR_SEND_WAITS, "TRUE"),
		.read = end->ia_attr.max_rdma_read_per_ep_in > 0 &&
			end->ia_attr.max_rdma_read_per_ep_out > 0,
		.immed = strcmp(end->immed_mode, "none") != 0,
	};
}

void perf_open(struct perf_end *end, const struct perf_options *options)
{
	DAT_EVD_HANDLE async_evd = DAT_HANDLE_NULL;
	DAT_RETURN ret = dat_ia_open(options->adapter, SPARE_EVENTS, &async_evd, &end->ia);

	if (ret != DAT_SUCCESS)
		errx(EXIT_FAILURE, "cannot open adapter %s: %s", options->adapter,
		     tool_status_name(ret).text);
	end->timeout_ns = options->timeout_ns;
	query(end);
	perf_check("dat_pz_create", dat_pz_create(end->ia, &end->pz));
	if (!options->host)
		tool_budget_init(&end->budget, options->max_memory);
}

static uint32_t at_least(uint32_t value, uint32_t least)
{
	return value > least ? value : least;
}

static uint32_t at_most(uint32_t value, uint32_t most)
{
	return value < most ? value : most;
}

static void check_limits(const DAT_IA_ATTR *attr, const struct perf_setup *setup)
{
	uint32_t max_size = at_most(attr->max_message_size, attr->max_rdma_size);

	if (setup->max_size > max_size)
		errx(EXIT_FAILURE, "size %u is above the adapter's limit of %u", setup->max_size,
		     max_size);
	if (perf_recv_depth(setup) > (uint32_t)attr->max_dto_per_ep)
		errx(EXIT_FAILURE, "a window of %u needs %u receives; the adapter's limit is %d",
		     setup->window, perf_recv_depth(setup), attr->max_dto_per_ep);
}

uint64_t perf_memory_needed(const struct perf_setup *setup)
{
	return (uint64_t)perf_offset(&(struct perf_end){ .setup = *setup }, PERF_BUFFERS) +
	       tool_queue_cost(setup->window + perf_recv_depth(setup), 1) + TOOL_CONNECTION_COST +
	       (uint64_t)setup->idle * TOOL_IDLE_CONNECTION_COST;
}

static void create_memory(struct perf_end *end)
{
	size_t length = perf_offset(end, PERF_BUFFERS);
	DAT_REGION_DESCRIPTION region = { 0 };
	DAT_LMR_HANDLE lmr;

	if (end->setup.adapter_memory)
		perf_check("dat_ext_mem_alloc", dat_ext_mem_alloc(end->ia, length, &region.for_va));
	else if (posix_memalign(&region.for_va, (size_t)getpagesize(), length))
		errx(EXIT_FAILURE, "cannot allocate %zu bytes", length);
	end->memory = region.for_va;
	perf_check("dat_lmr_create",
		   dat_lmr_create(end->ia, DAT_MEM_TYPE_VIRTUAL, region, length, end->pz,
				  DAT_MEM_PRIV_ALL_FLAG, DAT_VA_TYPE_VA, &lmr, &end->lmr_context,
				  &end->rmr_context, NULL, NULL));
	end->recv_segment = perf_segment(end, perf_buffer(end, PERF_RECV),
					 at_least(end->setup.max_size, PERF_CONTROL_SIZE));
}

static DAT_EVD_HANDLE create_evd(const struct perf_end *end, uint32_t length, DAT_EVD_FLAGS flags)
{
	DAT_EVD_HANDLE evd;

	perf_check("dat_evd_create",
		   dat_evd_create(end->ia, (DAT_COUNT)length, DAT_HANDLE_NULL, flags, &evd));
	return evd;
}

static DAT_EP_HANDLE create_ep(const struct perf_end *end, DAT_PZ_HANDLE pz, uint32_t requests,
			       uint32_t receives)
{
	const DAT_IA_ATTR *limits = &end->ia_attr;
	uint32_t reads = at_most(requests, at_most((uint32_t)limits->max_rdma_read_per_ep_in,
						   (uint32_t)limits->max_rdma_read_per_ep_out));
	DAT_EP_ATTR attr = {
		.service_type = DAT_SERVICE_TYPE_RC,
		.max_message_size = end->recv_segment.segment_length,
		.max_rdma_size = end->setup.max_size,
		.max_recv_dtos = (DAT_COUNT)receives,
		.max_request_dtos = (DAT_COUNT)requests,
		.max_recv_iov = 1,
		.max_request_iov = 1,
		.max_rdma_read_in = (DAT_COUNT)reads,
		.max_rdma_read_out = (DAT_COUNT)reads,
		.max_rdma_read_iov = 1,
		.max_rdma_write_iov = 1,
	};
	DAT_EP_HANDLE ep;

	perf_check("dat_ep_create", dat_ep_create(end->ia, pz, end->recv_evd, end->request_evd,
						  end->conn_evd, &attr, &ep));
	return ep;
}

DAT_EP_HANDLE perf_create_idle_ep(const struct perf_end *end)
{
	return create_ep(end, end->idle_pz, 1, 1);
}

void perf_create_resources(struct perf_end *end, const struct perf_setup *setup)
{
	uint32_t receives = perf_recv_depth(setup);

	check_limits(&end->ia_attr, setup);
	if (setup->idle) {
		tool_raise_descriptor_limit();
		perf_check("dat_pz_create", dat_pz_create(end->ia, &end->idle_pz));
	}
	end->setup = *setup;
	end->next_signal = 1;
	create_memory(end);
	end->recv_evd = create_evd(end, receives, DAT_EVD_DTO_FLAG);
	end->request_evd = create_evd(end, setup->window, DAT_EVD_DTO_FLAG);
	end->conn_evd = create_evd(end, setup->idle + SPARE_EVENTS, DAT_EVD_CONNECTION_FLAG);
	end->ep = create_ep(end, end->pz, setup->window, receives);
	for (uint32_t i = 0; i < receives; i++)
		perf_post_recv(end);
}

void perf_close(struct perf_end *end)
{
	perf_check("dat_ia_close", dat_ia_close(end->ia, DAT_CLOSE_ABRUPT_FLAG));
	if (!end->setup.adapter_memory)
		free(end->memory);
}
