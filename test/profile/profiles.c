/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The drivers, as of rdma-core 65 and Linux 6.12. "u:" is rdma-core's providers/, and "k:" the
 * kernel's drivers/infiniband/. "Firmware" marks a value that neither states, and so is a choice.
 */
#include <errno.h>
#include <string.h>
#include <sys/param.h>

#include "test/profile/layer.h"

/* u:mlx5/verbs.c mlx5_calc_send_wqe() and mlx5_calc_sq_size(): the depth counts 64-byte blocks. */
static bool mlx5_fits(const struct ibv_qp_cap *cap)
{
	uint32_t inline_size = cap->max_inline_data ? roundup(cap->max_inline_data + 4, 16) : 0;
	uint64_t size = roundup(192 + MAX(16 * cap->max_send_sge, inline_size), 64);

	return cap->max_send_wr * size / 64 <= 32768;
}

static const struct profile profiles[] = {
	{
		.name = "mlx5",
		.vendor_id = 0x0002c9,
		/* k:hw/mlx5/main.c mlx5_ib_query_device(), before mlx5_ib_calc_max_qp_wr() */
		.max_qp_wr = 32768,
		.fits = mlx5_fits,
		.max_sge = 30,
		.max_inline = 512, /* firmware */
		.window_flag = true,
		.window_count = true,
		.windows = true,
		/* u:mlx5/qp.c set_bind_wr() */
		.max_window = UINT64_C(1) << 31,
	},
	{
		.name = "mlx4",
		.vendor_id = 0x0002c9,
		/* k:hw/mlx4/main.c mlx4_ib_query_device(), which never sets max_mw */
		.max_qp_wr = 16351,
		.window_flag = true,
		.windows = true,
		/* u:mlx4/verbs.c create_qp_ex() */
		.max_inline = 1024,
	},
	{
		.name = "bnxt_re",
		.vendor_id = 0x14e4,
		/* u:bnxt_re/verbs.c bnxt_re_get_sq_slots() and __bnxt_re_create_qp() */
		.max_sge = 6,
		.max_inline = 96,
		.keeps_errno = true,
		/* u:bnxt_re/verbs.c bnxt_re_create_cq() and bnxt_re_check_and_ring_cq_db() */
		.doubles_cqe = true,
		/* u:bnxt_re/verbs.c bnxt_re_resize_cq(), when the kernel's call fails */
		.resize_loses_cq = true,
		/* k:hw/bnxt_re/ib_verbs.c bnxt_re_query_device(); there is no alloc_mw */
		.window_flag = true,
		.window_count = true,
		/* u:bnxt_re/verbs.c bnxt_re_poll_err_scqe() and bnxt_re_poll_flush_wcs() */
		.error_names_oldest = true,
		.flushes_unsignaled = true,
	},
	{
		.name = "hfi1",
		.vendor_id = 0x001175,
		/* k:hw/hfi1/verbs.c hfi1_max_qp_wrs */
		.max_qp_wr = 16383,
		/* k:sw/rdmavt/qp.c rvt_create_qp() grants no inline data */
		.excess_inline = INLINE_IGNORED,
		/* k:sw/rdmavt/qp.c rvt_post_one_wr() */
		.checks_lkeys = true,
		/* libibverbs/cmd_fallback.c _execute_cmd_write() */
		.post_is_cancellable = true,
		/* u:hfi1verbs/verbs.c post_recv(), and k:sw/rdmavt/qp.c rvt_error_qp() */
		.loses_late_receives = true,
	},
	{
		.name = "irdma",
		.vendor_id = 0x8086,
		/* k:hw/irdma/defs.h IRDMA_MAX_QP_WRS, and verbs.c irdma_query_device(), for E810 */
		.max_qp_wr = 4063,
		.max_sge = 13,
		.max_inline = 101,
		.no_srq = true,
		.no_atomics = true,
		.window_flag = true,
		.window_count = true,
		.windows = true,
		/* u:irdma/uk.c irdma_uk_rdma_read(), _rdma_write() and _post_receive() */
		.takes_first_segment = true,
		/* u:irdma/uk.c irdma_uk_cq_poll_cmpl() */
		.error_names_oldest = true,
		.flushes_unsignaled = true,
		/* u:irdma/uverbs.c irdma_upost_recv() */
		.loses_late_receives = true,
	},
	{
		/* As above, less the windows, which Soft-iWARP cannot supply. */
		.name = "irdma-iwarp",
		.vendor_id = 0x8086,
		.iwarp = true,
		.max_qp_wr = 4063,
		.max_sge = 13,
		.max_inline = 101,
		.no_srq = true,
		.takes_first_segment = true,
		.error_names_oldest = true,
		.flushes_unsignaled = true,
		.loses_late_receives = true,
		/* u:irdma/uverbs.c get_cq_size() doubles it, and k:hw/irdma/ctrl.c then refuses */
		.max_cqe = 1048574,
		.usable_cqe = 524286,
		/* k:hw/irdma/verbs.c irdma_modify_qp() sets reset_tcp_conn */
		.error_state_resets = true,
	},
	{
		.name = "mana",
		/* k:hw/mana/main.c mana_ib_query_device(): no vendor, and max_cqe is max_qp_wr */
		.max_qp_wr = 2048, /* firmware */
		.max_cqe = 2048,
		.no_srq = true,
		.no_atomics = true,
		/* k:hw/mana/main.c mana_ib_query_port() */
		.no_max_msg_sz = true,
		/* u:mana/mana.c mana_ctx_ops, and qp.c mana_create_qp() */
		.no_query_qp = true,
		.no_datagrams = true,
		/* u:mana/wr.c mana_ib_post_send() and mana_ib_post_recv() */
		.max_inline = UINT32_MAX,
		.excess_inline = INLINE_IGNORED,
		.refusal = REFUSES_ONCE_SET,
		.refusal_error = EINVAL,
		/* u:mana/cq.c handle_error_cqe() and mana_flush_completions_in_err() */
		.flushes_only_after_error = true,
		.flushes_unsignaled = true,
	},
	{
		.name = "hns",
		.vendor_id = 0x19e5,
		/* u:hns/hns_roce_u_verbs.c get_max_inline_data(), and check_inl_data_len() */
		.max_inline = 32, /* firmware */
		.excess_inline = INLINE_LOWERED,
	},
	{
		.name = "erdma",
		.vendor_id = 0x1ded,
		.iwarp = true,
		/* k:hw/erdma/erdma_verbs.h, and erdma_verbs.c erdma_query_device() */
		.max_qp_wr = 8192,
		.max_sge = 1,
		.max_inline = 96,
		.no_srq = true,
		.window_count = true,
		/* u:erdma/erdma_verbs.c erdma_push_one_sqe() */
		.reads_first_segment = true,
		/* u:erdma/erdma_verbs.c erdma_post_send() and erdma_post_recv() */
		.refusal = REFUSES_ONCE_SET,
		.refusal_error = -EIO,
	},
	{
		.name = "cxgb4",
		.vendor_id = 0x1425,
		.iwarp = true,
		/* k:hw/cxgb4/provider.c c4iw_query_device(), and qp.c c4iw_create_qp() */
		.max_qp_wr = 8190,
		.depth_error = E2BIG,
		.max_cqe = 65518,
		.max_sge = 4,
		.max_inline = 256,
		.window_flag = true,
		/* u:cxgb4/qp.c c4iw_post_send() and c4iw_post_receive() */
		.refusal = REFUSES_ONCE_CLOSED,
		.refusal_error = -EINVAL,
		.fences_only_sends = true,
		/* Firmware. k:hw/cxgb4/qp.c build_rtr_msg() uses key 1 for its own empty write. */
		.refuses_key_0 = true,
		/* u:cxgb4/cq.c c4iw_poll_cq_one() and c4iw_flush_sq() */
		.fails_on_solicited = true,
		.flushes_unsignaled = true,
		/* k:hw/cxgb4/qp.c c4iw_modify_qp() and c4iw_destroy_qp() */
		.destroy_waits = true,
	},
	{
		.name = "qedr",
		.vendor_id = 0x1077,
		/* u:qedr/rdma_common.h and roce_common.h */
		.max_sge = 4,
		.max_inline = 256,
		/* k:hw/qedr/verbs.c qedr_query_device() and qedr_check_qp_attrs() */
		.window_count = true,
		.no_datagrams = true,
		/* u:qedr/qelr_verbs.c process_req() */
		.flushes_unsignaled = true,
		/* k:hw/qedr never raises IB_EVENT_QP_LAST_WQE_REACHED. */
		.no_last_wqe = true,
	},
	{
		.name = "ionic",
		.vendor_id = 0x1dd8, /* its PCI vendor; 6.12 has no kernel driver */
		/* u:ionic/ionic_verbs.c ionic_create_cq_ex() */
		.max_qp_wr = 65535,
		.max_cqe = 65535,
		.usable_cqe = 65435,
		.max_sge = 8,	   /* firmware */
		.max_inline = 224, /* firmware */
		.no_srq = true,
		/* u:ionic/ionic_verbs.c ionic_flush_qp(), ionic_poll_recv() and ionic_flush_send()
		 */
		.flushes_unpolled = true,
		.flushes_unsignaled = true,
	},
	{
		.name = "efa",
		.vendor_id = 0x1d0f,
		/* k:hw/efa/efa_main.c sets RDMA_NODE_UNSPECIFIED; u:efa/verbs.c efa_create_qp() */
		.no_connections = true,
	},
	{
		.name = "efa-alone",
		.vendor_id = 0x1d0f,
		.no_connections = true,
		.alone = true,
	},
};

const struct profile *profile_named(const char *name, size_t length)
{
	for (size_t i = 0; i < sizeof(profiles) / sizeof(profiles[0]); i++)
		if (strlen(profiles[i].name) == length && !strncmp(profiles[i].name, name, length))
			return &profiles[i];
	return NULL;
}
