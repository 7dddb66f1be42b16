/* SPDX-License-Identifier: BSD-2-Clause */
/*
 * The table of drivers, as of rdma-core 65 and Linux 6.12. Some drivers report an OUI, and others a
 * PCI vendor; a device's name would be no better, since udev changes it.
 */
#include <infiniband/verbs.h>

#include "providers/verbs/driver.h"

static const struct vrb_driver drivers[] = {
	{
		/* mlx5, mlx4 and mthca */
		.vendor_id = 0x0002c9,
		.exact_errors = true,
		.always_flushes = true,
		.cancel_safe_posts = true,
		/* mlx5's set_bind_wr() */
		.max_window = UINT32_C(1) << 31,
	},
	{
		/* hfi1 and qib. A receive that is posted after an error is never flushed. */
		.vendor_id = 0x001175,
		.exact_errors = true,
	},
	{
		/* hns */
		.vendor_id = 0x19e5,
		/* check_inl_data_len() refuses more than the path's MTU, which can be this low. */
		.max_inline = 256,
	},
	{
		/* cxgb4 */
		.vendor_id = 0x1425,
		/* c4iw_poll_cq_one() has no case for FW_RI_SEND_WITH_SE among receives. */
		.fails_on_solicited = true,
	},
	{
		/* rxe: Soft-RoCE */
		.vendor_id = 0xffffff,
		.exact_errors = true,
		.always_flushes = true,
		.cancel_safe_posts = true,
		.srq_same_pd = true,
		.no_target_events = true,
		/* It passes on the kernel's flag, whose bit libibverbs uses for this. */
		.invalidated_flag = IBV_WC_IP_CSUM_OK,
	},
	{
		/* siw: Soft-iWARP */
		.vendor_id = 0x626d74,
		.completes_unordered = true,
		.needs_a_segment = true,
		.raises_sigpipe = true,
		.late_writes = true,
		.misses_first_bytes = true,
		.fails_at_close = true,
		.read_blocks_queue = true,
		/*
		 * libsiw takes mapping offset 0x90000 for SIW_INVAL_UOBJ_KEY, and refuses any queue
		 * that starts there. The first queue starts at 0 and lasts, so at this size none
		 * can.
		 */
		.padding_cq_size = 32767,
		.local_read_sink = true,
		.closes_at_once = true,
	},
};

const struct vrb_driver *vrb_driver_of(uint32_t vendor_id)
{
	static const struct vrb_driver unknown;

	for (size_t i = 0; i < sizeof(drivers) / sizeof(drivers[0]); i++)
		if (drivers[i].vendor_id == vendor_id)
			return &drivers[i];
	return &unknown;
}
