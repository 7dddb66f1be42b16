/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The fabrics, as of libfabric 2.6. Paths are under its prov/NAME/, except for man/. "Device" marks
 * a value that the source takes from the hardware or its headers, and so is a choice.
 */
#include <string.h>

#include <rdma/fabric.h>
#include <rdma/fi_errno.h>

#include "test/fabric/profile.h"

static const struct sim_profile profiles[] = {
	{
		.name = "efa",
		/* src/efa_prov_info.c efa_prov_info_alloc_for_rdm() */
		.mr_mode = FI_MR_VIRT_ADDR | FI_MR_ALLOCATED | FI_MR_PROV_KEY,
		.max_msg_size = SIZE_MAX,
		.tx_iov_limit = 4,
		.rx_iov_limit = 4,
		.can_order = true,
		.inject_size = 3928, /* device */
		.tx_size = 4096,     /* device */
		.rx_size = 8192,     /* device */
		/* src/efa_user_info.c; the prefix's size is a choice */
		.optional_mr_mode = FI_MR_LOCAL,
		.optional_mode = FI_MSG_PREFIX,
		.prefix_size = 176,
		/* src/efa_av.h struct efa_ep_addr */
		.addr_format = FI_ADDR_EFA,
		.address_size = 32,
		/* src/efa_av.c efa_av_insert_one() */
		.merges_addresses = true,
		/* man/fi_efa.7.md FI_EFA_INTER_MAX_MEDIUM_MESSAGE_SIZE */
		.eager_size = 65536,
		/* src/rdm/efa_rdm_cq.c, with shared memory on, as it is by default */
		.wait = SIM_WAIT_BLOCKING,
		/* src/efa_errno.h to_fi_errno() */
		.dead_peer_error = FI_EHOSTUNREACH,
	},
	{
		.name = "efa-direct",
		/* src/efa_prov_info.c efa_domain_attr and efa_prov_info_alloc() */
		.mode = FI_CONTEXT2,
		.mr_mode = FI_MR_LOCAL | FI_MR_VIRT_ADDR | FI_MR_ALLOCATED | FI_MR_PROV_KEY,
		.auto_progress = true,
		/* src/efa_prov_info.c efa_prov_info_set_tx_rx_attr(); all from the device */
		.max_msg_size = 8928,
		.eager_size = 8928,
		.inject_size = 32,
		.tx_size = 4096,
		.rx_size = 8192,
		.tx_iov_limit = 2,
		.rx_iov_limit = 1,
		/* src/efa_av.h struct efa_ep_addr */
		.addr_format = FI_ADDR_EFA,
		.address_size = 32,
		/* src/efa_av.c efa_av_insert_one() */
		.merges_addresses = true,
		/* src/efa_cq.c efa_cq_open() */
		.wait = SIM_WAIT_DESCRIPTOR,
		/* docs/efa_fabric_comparison.md, on FI_RM_ENABLED */
		.cq_overruns = true,
		/* src/efa_ep.c efa_ep_base_ops */
		.no_cancel = true,
		/* src/efa_errno.h to_fi_errno() */
		.dead_peer_error = FI_ECONNABORTED,
	},
	{
		.name = "cxi",
		/* src/cxip_info.c, its domain, transmit and receive attributes */
		.mr_mode = FI_MR_ALLOCATED | FI_MR_ENDPOINT,
		.optional_mr_mode = FI_MR_PROV_KEY,
		.tx_iov_limit = 1,
		.rx_iov_limit = 1,
		.addr_format = FI_ADDR_CXI,
		.address_size = 8,
		/* include/cxip.h CXIP_EP_MAX_MSG_SZ, CXIP_DEFAULT_TX_SIZE and those near them */
		.max_msg_size = UINT32_MAX,
		.tx_size = 1024,
		.rx_size = 1024,
		.eager_size = 16384,
		.can_order = true,
		.inject_size = 192, /* device */
		/* src/cxip_cq.c cxip_cq_verify_attr(), cxip_cq_signal() and proverr2errno() */
		.wait = SIM_WAIT_DESCRIPTOR,
		.no_signal = true,
		.dead_peer_error = FI_EHOSTUNREACH,
	},
	{
		.name = "opx",
		/* man/fi_opx.7.md, and src/fi_opx_ep.c of 1.22; 2.6 does without FI_CONTEXT2 */
		.mode = FI_CONTEXT2 | FI_ASYNC_IOV,
		/* src/fi_opx_ep.c fi_opx_alloc_default_tx_attr() and those near it */
		.max_msg_size = SIZE_MAX,
		.inject_size = 16,
		.tx_size = SIZE_MAX,
		.rx_size = SIZE_MAX,
		.tx_iov_limit = 1,
		.rx_iov_limit = 1,
		/* include/rdma/opx/fi_opx_addr.h struct fi_opx_addr */
		.addr_format = FI_ADDR_OPX,
		.address_size = 40,
		/* man/fi_opx.7.md FI_OPX_RZV_MIN_PAYLOAD_BYTES */
		.eager_size = 16384,
		/* src/fi_opx_cq.c, and include/rdma/opx/fi_opx_cq_ops_table.h */
		.wait = SIM_WAIT_IGNORED,
		.no_signal = true,
	},
	{
		.name = "psm3",
		/* src/psmx3_attr.c psmx3_tx_attr, psmx3_rx_attr and psmx3_ep_attr */
		.mode = FI_CONTEXT,
		.max_msg_size = 0xfffff000,
		.inject_size = 64,
		.tx_size = SIZE_MAX,
		.rx_size = SIZE_MAX,
		.tx_iov_limit = 13,
		.rx_iov_limit = 1,
		.can_order = true,
		/* src/psmx3.h struct psmx3_ep_name */
		.addr_format = FI_ADDR_PSMX3,
		.address_size = 32,
		.eager_size = 64000, /* device */
		/* src/psmx3_cq.c psmx3_cq_sreadfrom(), and src/psmx3_wait.c psmx3_wait_wait() */
		.wait = SIM_WAIT_PROGRESS_ONLY,
	},
};

const struct sim_profile *sim_find_profile(const char *name)
{
	for (size_t i = 0; i < sizeof(profiles) / sizeof(*profiles); i++)
		if (!strcmp(profiles[i].name, name))
			return &profiles[i];
	return NULL;
}
